"""NIfTI 1 and 2. nibabel reads the header and the voxels, but chooses nothing for a copy."""

import contextlib
import gzip
import logging
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import array_to_file
from numpy.typing import NDArray

from zono import _zono
from zono.cli.images.encoding import Encoding
from zono.cli.images.picture import Picture, voxel_size_of
from zono.cli.images.reading import Reading, require_few_pixels
from zono.cli.images.writing import warn_of_losses
from zono.cli.options import extension_of

# It logs the slips that it mends in a header.
logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)

_DAMAGED = "is damaged, cut short or not a NIfTI file"
_GZIP_SIGNATURE = b"\x1f\x8b"
_GREATEST_DEFLATION = 1032
_NO_EXTENSIONS = bytes(4)
_MOST_SPARE_BYTES = 2**26
"""Before the voxels, and after them."""

_BLOCK_BYTES = 2**24
_WIDER_TYPES = {"bool": np.uint8, "float16": np.float32}


@dataclass(frozen=True)
class NiftiHeader:
    fields: Any
    """nibabel's header, as it is stored."""

    extensions: bytes = _NO_EXTENSIONS
    """All between that and the voxels."""

    is_map: bool = False

    def geometry(self) -> list[str]:
        return ["affine"]

    def for_map(self) -> Self:
        fields = self.fields.copy()
        fields.set_intent("none")
        fields["cal_min"] = fields["cal_max"] = 0
        fields["descrip"] = fields["aux_file"] = b""
        return replace(self, fields=fields, extensions=_NO_EXTENSIONS, is_map=True)


def read(path: Path, reading: Reading) -> Picture:
    with _opening(path) as (file, most_bytes):
        header = _read_header(file)
        stored = header.fields
        mended = stored.copy()
        mended.check_fix()
        shape, dtype = _shape_of(stored), stored.get_data_dtype()
        if dtype.kind not in "iuf" and dtype.names is None:
            raise ValueError(f"holds {dtype.name}, not real numbers")
        if (size := math.prod(shape) * dtype.itemsize) > most_bytes - file.tell():
            raise ValueError(f"is cut short: its header counts {size} bytes of voxels")
        voxels = _read_voxels(file, size).view(dtype).reshape(shape, order="F")
        slope, intercept = (None, None) if dtype.names else stored.get_slope_inter()
        with np.errstate(all="ignore"):
            affine = mended.get_best_affine()

    pixels, array_axes = _arranged(voxels)
    frame_axes = int(len(shape) > 3 and shape[3] > 1)
    encoding = Encoding(pixels.dtype, slope=slope or 1.0, intercept=intercept or 0.0)
    space = pixels.shape[frame_axes:-1]
    return Picture(
        encoding.decode(pixels) if pixels.dtype.kind == "f" else pixels,
        encoding,
        frame_axes,
        voxel_size=voxel_size_of(stored["pixdim"][1 : 1 + len(space)].tolist(), space),
        affine=affine,
        array_axes=array_axes,
        header=header,
    )


@contextlib.contextmanager
def _opening(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """The file's contents, and a bound on their size. Browsers unzip, and keep the name."""
    size = path.stat().st_size
    with path.open("rb") as file:
        try:
            if file.peek(2).startswith(_GZIP_SIGNATURE):
                yield cast(BinaryIO, gzip.GzipFile(fileobj=file)), _GREATEST_DEFLATION * size
            else:
                yield file, size
        except (HeaderDataError, gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{_DAMAGED} ({error})") from None


def _read_header(file: BinaryIO) -> NiftiHeader:
    block = b""
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        block += file.read(kind.sizeof_hdr - len(block))
        if len(block) == kind.sizeof_hdr and kind.single_magic + b"\0" in (block[344:], block[4:8]):
            fields = kind(block, check=False)
            start = max(float(fields["vox_offset"]), len(block) + len(_NO_EXTENSIONS))
            if not start <= _MOST_SPARE_BYTES:
                raise ValueError(f"has {start:.0f} bytes of header, but the limit is 2^26")
            return NiftiHeader(fields, file.read(int(start) - len(block)))
    raise ValueError(_DAMAGED)


def _shape_of(fields: Any) -> tuple[int, ...]:
    shape = tuple(map(int, fields.get_data_shape()))
    if not 2 <= fields["dim"][0] <= 7 or min(shape) < 1 or math.prod(shape[5:]) > 1:
        raise ValueError(f"has the shape {shape}, which is no image, volume or series")
    require_few_pixels(*shape[:4])
    return shape


def _read_voxels(file: BinaryIO, size: int) -> NDArray[np.uint8]:
    """nibabel would stop before gzip's checksum."""
    _zono.require_room(2 * size)
    voxels = np.empty(size, np.uint8)
    for first in range(0, size, _BLOCK_BYTES):
        block = voxels[first : first + _BLOCK_BYTES]
        if file.readinto(block) < len(block):  # type: ignore[attr-defined]
            raise ValueError(f"is cut short: its header counts {size} bytes of voxels")
    if len(file.read(_MOST_SPARE_BYTES)) == _MOST_SPARE_BYTES:
        raise ValueError(f"is damaged: it holds far more than the {size} bytes that it counts")
    return voxels


def _arranged(voxels: NDArray[Any]) -> tuple[NDArray[Any], tuple[int | None, ...]]:
    """A fourth axis is frames, and a fifth, or the fields of a colour, are channels."""
    space = voxels.shape[:3]
    frames, components = (*voxels.shape[3:], 1, 1)[:2]
    is_series = frames > 1
    channel_axis = is_series + len(space)
    axes: list[int | None] = list(range(is_series, channel_axis))
    axes += [0 if is_series else None, channel_axis if components > 1 else None, None, None]
    axes = axes[: voxels.ndim]
    if voxels.dtype.names is not None:
        if components > 1:
            raise ValueError("has both colours and a fifth axis")
        voxels = np.stack([voxels[name] for name in voxels.dtype.names], axis=-1)
        axes.append(channel_axis)
    pixels = np.moveaxis(voxels.reshape(*space, frames, -1), -2, 0)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return pixels if is_series else pixels[0], tuple(axes)


def require_writable(picture: Picture, path: Path) -> None:
    if not isinstance(picture.header, NiftiHeader):
        raise ValueError("NIfTI needs the header of a NIfTI input: use .tif or .npy")


def write(picture: Picture, path: Path, file: BinaryIO) -> None:
    header = cast(NiftiHeader, picture.header)
    fields, encoding = header.fields.copy(), picture.encoding
    if encoding.dtype.kind != "f" and np.isnan(picture.pixels).any():
        raise ValueError(f"{encoding.dtype} cannot hold the holes that remain: use .npy")
    samples = picture.samples()
    voxels = np.moveaxis(samples, 0, -2) if picture.frames else samples[..., None, :]
    if header.is_map:
        frames, channels = voxels.shape[-2:]
        rank = 5 if channels > 1 else 4 if frames > 1 else len(picture.space)
        _set_extents(fields, (*(*picture.space, 1)[:3], frames, channels)[:rank])
        fields.set_data_dtype(_WIDER_TYPES.get(samples.dtype.name, samples.dtype))
        fields.set_slope_inter(encoding.slope, encoding.intercept)
    if (dtype := fields.get_data_dtype()).names is not None:
        voxels = np.ascontiguousarray(voxels).view(dtype)
    fields["vox_offset"] = len(fields.binaryblock) + len(header.extensions)
    with _compressing(file, path) as out:
        out.write(fields.binaryblock + header.extensions)
        array_to_file(voxels.squeeze(), out, dtype, offset=None, nan2zero=False)
    warn_of_losses(path, ["palette"] * bool(picture.palette))


def _set_extents(fields: Any, shape: tuple[int, ...]) -> None:
    """nibabel would reset the sizes of the axes that go, and with them the qform's third."""
    sizes = fields["pixdim"].copy()
    fields.set_data_shape(shape)
    fields["pixdim"] = sizes


def _compressing(file: BinaryIO, path: Path) -> contextlib.AbstractContextManager[Any]:
    if extension_of(path) != ".nii.gz":
        return contextlib.nullcontext(file)
    # Without a name and a time, equal results are equal files.
    return gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)
