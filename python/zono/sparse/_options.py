"""The arguments that analyses, factors and solves share."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from zono._arguments import choice, integer
from zono._kinds import Array, kind_of, type_name
from zono._operands import as_array

Triangle: TypeAlias = Literal["lower", "upper"] | None
Grid: TypeAlias = Sequence[int] | None
Ordering: TypeAlias = Literal["auto", "natural"] | Sequence[int] | Array


class Order(NamedTuple):
    """As native code takes it."""

    permutation: Array | None
    name: str
    grid: list[int]


def read_order(ordering: Ordering, grid: Grid) -> Order:
    if isinstance(ordering, str):
        return Order(None, choice("ordering", ordering, ("auto", "natural")), extents_of(grid))
    rows = as_array("ordering", ordering)
    if not holds_integers(rows):
        raise ValueError(f"ordering must be 'auto', 'natural' or a permutation, not {rows.dtype}")
    return Order(np.asarray(kind_of(rows).to_numpy(rows), np.int64), "auto", extents_of(grid))


def holds_integers(array: Array) -> bool:
    return "int" in type_name(array.dtype) or 0 in array.shape


def extents_of(grid: Any) -> list[int]:
    if grid is None:
        return []
    extents = as_array("grid", grid).tolist() if hasattr(grid, "tolist") else grid
    extents = extents if isinstance(extents, list | tuple) else [extents]
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"grid must have one to three extents, not {len(extents)}")
    return [integer("grid", extent, 0, 2**63 - 1) for extent in extents]
