"""The inputs of `zono fit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zono import _zono
from zono._kinds import precision_of
from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming
from zono.cli.images.formats import is_image, read_image, result_map
from zono.cli.images.picture import Picture
from zono.cli.options import TableOptions
from zono.cli.row_reader import for_side_file, read_line, read_rows, require_id
from zono.cli.tables.names import Names


@dataclass
class Curves:
    x: NDArray[Any]

    rows: NDArray[Any]
    """A curve in each."""

    batch: tuple[int, ...]
    """How the file arranges them."""

    names: Names | None = None

    picture: Picture | None = None
    """If they run through one. `batch` is then its shape, with 1 for their own axis."""

    def map_of(self, numbers: NDArray[Any], path: Path) -> Picture:
        """A number for each curve, where the file has that."""
        if self.picture is None:
            return result_map(numbers.reshape(*self.batch, 1), path)
        return result_map(numbers.reshape(self.batch), path).placed_like(self.picture)


def read_curves(path: Path, x: list[float] | Path | None, tables: TableOptions) -> Curves:
    if is_image(path):
        require_id(tables, [path], is_found=False)
        return _through_picture(path, x, tables)
    rows, names = read_rows(path, tables, allows_missing=True)
    require_id(tables, [path], is_found=names is not None)
    batch = _shape_of(path, rows)[:-1]
    if x is None:
        if len(batch) > 1 or rows.shape[1] < 2:
            raise Failure(f"{path}: is no table with a column of x and one of a curve: pass --x")
        return Curves(rows[:, 0], rows[:, 1:].T, (rows.shape[1] - 1,))
    places = _read_places(x, tables)
    if len(places) != rows.shape[1]:
        raise Failure(f"{path}: a curve has {rows.shape[1]} samples, but --x has {len(places)}")
    return Curves(_narrowed(places, rows), rows, batch, names)


def _read_places(x: list[float] | Path, tables: TableOptions) -> NDArray[Any]:
    return read_line(x, tables) if isinstance(x, Path) else np.array(x)


def _through_picture(path: Path, x: list[float] | Path | None, tables: TableOptions) -> Curves:
    if x is None:
        raise Failure(f"{path}: is a series of images, which does not say what x is: pass --x")
    places, picture = _read_places(x, tables), read_image(path)
    with blaming(path):
        axis = _axis_of_curves(picture, len(places))
        numbers, absent = picture.in_own_units(), picture.absent()
        if absent is not None:
            numbers = np.where(absent[..., None], picture.encoding.precision(np.nan), numbers)
        _zono.require_room(numbers.nbytes)
        rows = np.moveaxis(numbers, axis, -1).reshape(-1, len(places))
    batch = (*numbers.shape[:axis], 1, *numbers.shape[axis + 1 :])
    return Curves(_narrowed(places, rows), rows, batch, picture=picture)


def _axis_of_curves(picture: Picture, samples: int) -> int:
    """Frames if there are any. A stack that has none may hold its series as slices or channels."""
    axes = dict.fromkeys(reversed(range(picture.frame_axes)), "frames")
    if not axes and picture.array_axes is None:
        axes = {0: "slices"} if len(picture.space) == 3 else {}
        axes |= {len(picture.grid): "channels"} if picture.channels > 1 else {}
    if not axes:
        raise ValueError(f"is one image of the shape {picture.space}, but must be a series")
    shape = picture.pixels.shape
    if not (fitting := [axis for axis in axes if shape[axis] == samples]):
        counts = " and ".join(f"{shape[axis]} {name}" for axis, name in axes.items())
        raise ValueError(f"has {counts}, but --x has {samples} numbers")
    return fitting[0]


def _narrowed(x: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Narrow data keep their precision, unless float32 would move x, as it would times of day."""
    finite = x[np.isfinite(x)].astype(float)
    with np.errstate(over="ignore"):
        error = np.abs(finite.astype(np.float32) - finite).max(initial=0)
    is_narrow = precision_of(rows.dtype) == "float32"
    is_safe = is_narrow and finite.size > 0 and error <= 1e-6 * np.ptp(finite)
    return x.astype(np.float32) if is_safe else x


def _shape_of(path: Path, rows: NDArray[Any]) -> tuple[int, ...]:
    with blaming(path):
        return read_array(path).shape if path.suffix.lower() == ".npy" else rows.shape


def read_mask(path: Path, data: Path, curves: Curves, tables: TableOptions) -> NDArray[np.bool_]:
    """For each curve, whether to fit it. One mask may serve all channels."""
    if is_image(path):
        picture = read_image(path, keeps_indices=True)
        with blaming(f"{data} with the mask {path}"):
            (curves.picture or picture).require_same_place(picture)
        numbers, absent = picture.in_own_units(), picture.absent()
        is_wanted = np.asarray((numbers != 0).any(axis=-1))
        if absent is not None:
            is_wanted &= ~absent
    else:
        rows = read_rows(path, for_side_file(tables)).values
        if np.isnan(rows).any():
            raise Failure(f"{path}: has NaN, but a mask is 0 or another number")
        is_wanted = (rows != 0).reshape(_shape_of(path, rows))
    shape, batch = _squeezed(is_wanted.shape), curves.batch
    if shape == _squeezed(batch):
        return is_wanted.ravel()
    if curves.picture is not None and shape == _squeezed(batch[:-1]):
        return is_wanted.repeat(batch[-1])
    raise Failure(f"{path}: has shape {is_wanted.shape}, but the curves have {_squeezed(batch)}")


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(extent for extent in shape if extent != 1)
