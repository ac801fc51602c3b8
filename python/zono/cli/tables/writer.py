"""The one writer of tables. Numbers keep all their digits, and text stays text."""

import codecs
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from zono.cli.tables.cells import Kind, kind_of

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": " ", ".xyz": " "}

_ROWS_AT_ONCE = 1 << 14
_STARTS_OF_FORMULAS = ("=", "+", "-", "@", "\t", "\r")


def write_table(
    file: BinaryIO,
    extension: str,
    columns: Sequence[NDArray[Any] | Iterable[str]],
    names: Sequence[str] = (),
    *,
    is_marked: bool = False,
) -> None:
    """A `.npy` gets the columns side by side, without their names. `is_marked` asks for a BOM."""
    if extension == ".npy":
        np.save(file, np.column_stack([np.asarray(column) for column in columns]))
        return
    delimiter = DELIMITERS[extension]
    rows: Iterator[Iterable[str]] = zip(
        *(_cells_of(column, delimiter) for column in columns), strict=True
    )
    if names:
        rows = itertools.chain([_cells_of(names, delimiter)], rows)
    if is_marked:
        file.write(codecs.BOM_UTF8)
    while lines := [f"{delimiter.join(row)}\n" for row in itertools.islice(rows, _ROWS_AT_ONCE)]:
        file.write("".join(lines).encode(errors="surrogateescape"))


def _cells_of(column: NDArray[Any] | Iterable[str], delimiter: str) -> Iterator[str]:
    if not isinstance(column, np.ndarray):
        return (quoted(as_text(text), delimiter) for text in column)
    starts = range(0, len(column), _ROWS_AT_ONCE)
    blocks = (column[start : start + _ROWS_AT_ONCE].tolist() for start in starts)
    return map(repr, itertools.chain.from_iterable(blocks))


def as_text(text: str) -> str:
    """A spreadsheet would run some text as a formula, unless an apostrophe comes first."""
    if not text.startswith(_STARTS_OF_FORMULAS):
        return text
    is_number = text[0] in "+-" and kind_of(text) in (Kind.NUMBER, Kind.MISSING)
    return text if is_number else f"'{text}"


def quoted(text: str, delimiter: str) -> str:
    """As `csv.writer` does, and also where runs of spaces would swallow the cell or split it."""
    is_lost_in_spaces = delimiter == " " and (not text or "\t" in text)
    if is_lost_in_spaces or any(mark in text for mark in (delimiter, '"', "\r", "\n")):
        return '"' + text.replace('"', '""') + '"'
    return text
