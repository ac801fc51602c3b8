"""The inputs of `zono fit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zono._kinds import precision_of
from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming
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


def read_curves(path: Path, x: list[float] | Path | None, tables: TableOptions) -> Curves:
    rows, names = read_rows(path, tables, allows_missing=True)
    require_id(tables, [path], is_found=names is not None)
    batch = _shape_of(path, rows)[:-1]
    if x is None:
        if len(batch) > 1 or rows.shape[1] < 2:
            raise Failure(f"{path}: is no table with a column of x and one of a curve: pass --x")
        return Curves(rows[:, 0], rows[:, 1:].T, (rows.shape[1] - 1,))
    places = read_line(x, tables) if isinstance(x, Path) else np.array(x)
    if len(places) != rows.shape[1]:
        raise Failure(f"{path}: a curve has {rows.shape[1]} samples, but --x has {len(places)}")
    return Curves(_narrowed(places, precision_of(rows.dtype) == "float32"), rows, batch, names)


def _narrowed(x: NDArray[Any], is_narrow: bool) -> NDArray[Any]:
    """Narrow data keep their precision, unless float32 would move x, as it would times of day."""
    finite = x[np.isfinite(x)].astype(float)
    with np.errstate(over="ignore"):
        error = np.abs(finite.astype(np.float32) - finite).max(initial=0)
    is_safe = is_narrow and finite.size > 0 and error <= 1e-6 * np.ptp(finite)
    return x.astype(np.float32) if is_safe else x


def _shape_of(path: Path, rows: NDArray[Any]) -> tuple[int, ...]:
    with blaming(path):
        return read_array(path).shape if path.suffix.lower() == ".npy" else rows.shape


def read_mask(path: Path, batch: tuple[int, ...], tables: TableOptions) -> NDArray[np.bool_]:
    """For each curve, whether to fit it."""
    rows = read_rows(path, for_side_file(tables)).values
    shape = _shape_of(path, rows)
    if [extent for extent in shape if extent != 1] != [extent for extent in batch if extent != 1]:
        raise Failure(f"{path}: has shape {shape}, but the curves have {batch}")
    if np.isnan(rows).any():
        raise Failure(f"{path}: has NaN, but a mask is 0 or another number")
    is_wanted: NDArray[np.bool_] = rows.ravel() != 0
    return is_wanted
