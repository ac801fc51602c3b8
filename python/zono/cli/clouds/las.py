"""Clouds in LAS and LAZ."""

import copy
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from zono import _zono
from zono.cli.clouds.cloud import Cloud, Motion, Vectors
from zono.cli.conduct import warn

LAS_EXTENSIONS = (".las", ".laz")

_PROJECTION_USERS = ("LASF_Projection", "liblas")
_WKT_RECORD = 2112
_INDEX_USER = "copc"
_BEAM = ("x_t", "y_t", "z_t")  # The direction of a waveform.
_RECORD_COUNT = struct.Struct("<100xI")  # From the start of the file.
_LEAST_RECORD_BYTES = 54
_EXTENDED_RECORD = struct.Struct("<20xQ32x")  # Its header, with the length of what follows.


class LasCloud(Cloud):
    place_columns = range(3)

    def __init__(self, path: Path) -> None:
        self.path, self._las = path, _read_whole(path)
        self.names = list(self._las.point_format.dimension_names)
        self.places = np.asarray(self._las.xyz)

    def _read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        return np.stack([np.asarray(self._las[self.names[c]]) for c in columns], 1, dtype=float)

    def _colours(self) -> list[Vectors]:
        """In 8 bits. The standard asks for 16, but not all writers heed it."""
        sets = super()._colours()
        return [(used, rgb // 256 if rgb.max() > 255 else rgb) for used, rgb in sets]

    def _contents_besides(self, columns: Sequence[int]) -> list[str]:
        return [name for name in super()._contents_besides(columns) if np.any(self._las[name])]

    def _can_write(self, extension: str) -> bool:
        return extension in LAS_EXTENSIONS

    def _write_like_itself(self, motion: Motion, extension: str, file: BinaryIO) -> None:
        import laspy

        header = copy.deepcopy(self._las.header)
        header.offsets, steps = _quantised(motion.places, header.scales)
        self._replace_records(header, motion.target)
        las = laspy.LasData(
            header, laspy.PackedPointRecord(self._las.points.array.copy(), header.point_format)
        )
        las.X, las.Y, las.Z = steps.T
        directions = self._turned_normals(motion.rotation)
        if _BEAM[0] in self.names:
            beam = [self.names.index(name) for name in _BEAM]
            directions.append((beam, self._read(beam) @ motion.rotation.T))
        for columns, vectors in directions:
            for name, values in zip((self.names[c] for c in columns), vectors.T, strict=True):
                is_whole = np.asarray(las[name]).dtype.kind != "f"
                las[name] = np.rint(values) if is_whole else values
        las.write(file, do_compress=extension == ".laz")

    def _replace_records(self, header: Any, target: Cloud | None) -> None:
        """Drops those that describe the old places, and takes the target's coordinate system."""
        if any(record.user_id == _INDEX_USER for record in _records_of(header)):
            warn(self.path, "its COPC index does not hold for the moved points, and is left out")
        for records in filter(None, (header.vlrs, header.evlrs)):
            records[:] = [r for r in records if r.user_id not in (*_PROJECTION_USERS, _INDEX_USER)]
        given = _records_of(target._las.header) if isinstance(target, LasCloud) else ()
        if system := [record for record in given if record.user_id in _PROJECTION_USERS]:
            header.vlrs.extend(system)
            has_text = any(record.record_id == _WKT_RECORD for record in system)
            header.global_encoding.wkt = has_text and header.version.minor >= 4


def _records_of(header: Any) -> Iterable[Any]:
    return [*header.vlrs, *(header.evlrs or ())]


def _quantised(
    places: NDArray[Any], scales: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """New offsets, and the places in steps from them."""
    middle = (places.min(axis=0) + places.max(axis=0)) / 2
    offsets = np.round(middle / (1000 * scales)) * (1000 * scales)
    steps = np.rint((places - offsets) / scales)
    if abs(steps).max() >= 2**31:
        raise ValueError(f"the moved points span more than LAS holds at the scales {scales}")
    return offsets, steps.astype(np.int32)


def _read_whole(path: Path) -> Any:
    import laspy
    import lazrs

    try:
        _require_few_records(path)
        with laspy.open(path, read_evlrs=False) as reader:
            header = reader.header
            _require_uncut(path, header)
            _zono.require_room(header.point_count * 3 * (header.point_format.size + 24))
            reader.read_evlrs()
            return reader.read()
    except (laspy.LaspyException, lazrs.LazrsError, struct.error, EOFError) as error:
        raise ValueError(f"is damaged, cut short or no LAS file ({error})") from None


def _require_few_records(path: Path) -> None:
    """laspy would make as many empty ones as a damaged header counts."""
    with path.open("rb") as file:
        (count,) = _RECORD_COUNT.unpack(file.read(_RECORD_COUNT.size))
    if _LEAST_RECORD_BYTES * count > path.stat().st_size:
        raise ValueError(f"is damaged or no LAS file: it is too short for its {count} records")


def _require_uncut(path: Path, header: Any) -> None:
    """laspy would return what there is."""
    size, end = path.stat().st_size, header.offset_to_point_data
    if not header.are_points_compressed:
        end += header.point_count * header.point_format.size
    if size < end:
        raise ValueError(f"is cut short: it lacks some of its {header.point_count} points")
    end = header.start_of_first_evlr
    with path.open("rb") as file:
        for _ in range(header.number_of_evlrs):
            file.seek(min(end, size))
            (length,) = _EXTENDED_RECORD.unpack(file.read(_EXTENDED_RECORD.size))
            if size < (end := file.tell() + length):
                raise ValueError("is cut short in the records after its points")
