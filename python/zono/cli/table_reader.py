"""The one reader of tables of numbers. No row is dropped, and every error names its line."""

import csv
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from clevercsv import Detector
from clevercsv.encoding import get_encoding
from numpy.typing import NDArray

from zono import _zono
from zono.cli.conduct import blaming, warn
from zono.cli.options import require_file

_MAX_ROWS = 10**7
_SAMPLE_ROWS = 20
# A spreadsheet's #N/A or #DIV/0! is a cell without a number, which must not hide its row.
_COMMENT = re.compile(r'^\s*"?#(?!N/A|[A-Z/0]+[!?]).*|(?<=[\d."])\s*#[^"]*$')
_BARE_DELIMITERS = re.compile(r'[\s,;"]*')
_SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")


class Table(NamedTuple):
    values: NDArray[np.float64]
    """(rows, columns)"""

    is_named: bool
    """Whether the columns were taken by name."""

    lines: Sequence[int]
    """Where the file has each row, from 1."""


def read_table(
    path: Path, names: Sequence[Sequence[str]] = (), *, allows_missing: bool = False
) -> Table:
    """Take the columns of the first set of `names` that the header has, or else all of them.

    With `allows_missing` an empty cell is NaN.
    """
    with blaming(path):
        lines = _read_lines(path)
        rows = [_COMMENT.sub("", line) if "#" in line else line for line in lines]
        delimiter = _detect_delimiter(rows)
        places = _find_data(rows, delimiter, allows_missing)
        first = _split(rows[places[0]], delimiter)
        if first == [str(column) for column in range(len(first))] and len(places) > 1:
            warn(path, f"line {places[0] + 1} is read as data, but may be a header of 0, 1, 2, ...")
        named = _find_columns(lines[: places[0]], delimiter, len(first), names)
        data = [_without_padded_quotes(rows[place]) for place in places]
        columns = named or (range(len(first)) if allows_missing else _filled_span(data, delimiter))
        layout = _Layout(delimiter, len(first), columns, allows_missing)
        numbers = [place + 1 for place in places]
        return Table(_parse(data, numbers, layout), named is not None, numbers)


def _read_lines(path: Path) -> list[str]:
    _zono.require_room(4 * require_file(path, most_gigabytes=1))
    encoding = get_encoding(path)
    if encoding is None:
        raise ValueError("is not a text file")
    # The guess rests on the file's start. A replaced character is no digit, so nothing is misread.
    return path.read_text(encoding, errors="replace").removeprefix("\ufeff").split("\n")


def _detect_delimiter(rows: Sequence[str]) -> str | None:
    """None stands for runs of spaces."""
    with_digits = (row[:2000] for row in rows if re.search(r"\d", row))
    sample = list(itertools.islice(with_digits, 2 * _SAMPLE_ROWS))
    sample = sample[len(sample) // 2 :]  # Titles lie in the first half.
    # Neither padding nor the decimal commas beside semicolons or tabs are to be taken for it.
    sample = [re.sub(r" *([\t,;]) *| +", lambda m: m[1] or " ", row.strip(" ")) for row in sample]
    offered = [mark for mark in ";\t" if all(mark in row for row in sample)] or list(";\t, ")
    dialect = Detector().detect("\n".join(sample), delimiters=offered) if sample else None
    return None if dialect is None else dialect.delimiter.strip(" ") or None


def _split(row: str, delimiter: str | None) -> list[str]:
    row = row if delimiter else " ".join(row.split())
    try:
        cells = next(csv.reader([row], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"is not a table ({error})") from None
    return [cell.strip() for cell in cells]


def _without_padded_quotes(row: str) -> str:
    """NumPy takes a quote after a space for a part of the cell."""
    return re.sub(r'(^|[,;\t]) +"', r'\1"', row) if '"' in row else row


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return cell.startswith("#")
    return True


def _find_data(rows: Sequence[str], delimiter: str | None, allows_missing: bool) -> list[int]:
    """The places of the rows from the first with a number on."""

    def counts(row: str) -> bool:
        if _BARE_DELIMITERS.fullmatch(row) is None:
            return True
        return allows_missing and (bool(row.strip()) or (delimiter == "\t" and "\t" in row))

    places = [place for place, row in enumerate(rows) if counts(row)]
    has_number = (any(map(_is_number, _split(rows[place], delimiter))) for place in places)
    start = next((index for index, found in enumerate(has_number) if found), None)
    if start is None:
        raise ValueError("has no row of numbers")
    while start > 0 and _BARE_DELIMITERS.fullmatch(rows[places[start - 1]]):
        start -= 1
    if len(places) - start > _MAX_ROWS:
        raise ValueError(f"has {len(places) - start} rows, but the limit for a table is 10^7")
    return places[start:]


def _find_columns(
    above: Sequence[str], delimiter: str | None, width: int, names: Sequence[Sequence[str]]
) -> list[int] | None:
    """Looks past a row of units or a remark between the header and the data."""
    for place in reversed(range(len(above))):
        text = above[place].lower().lstrip("#%/ ")
        header = _split(text, delimiter)
        header = header if len(header) == width else re.findall(r'[^\s,;"]+', text)
        for wanted in names:
            if not set(wanted) <= set(header):
                continue
            if len(header) == width and all(header.count(name) == 1 for name in wanted):
                return [header.index(name) for name in wanted]
            if set(header) == set(wanted) or len(header) == width:
                raise ValueError(
                    f"line {place + 1}: the header must name each of the {width} columns once"
                )
    return None


def _filled_span(rows: Sequence[str], delimiter: str | None) -> range:
    """Leaves out the columns at either side that are empty all the way down."""
    first = _split(rows[0], delimiter)
    start, stop = len(first), 0
    for row in rows:
        filled = [column for column, cell in enumerate(_split(row, delimiter)) if cell]
        start, stop = min([start, *filled]), max([stop - 1, *filled]) + 1
        if start == 0 and stop >= len(first):
            break
    return range(start, min(stop, len(first)))


@dataclass(frozen=True)
class _Layout:
    delimiter: str | None
    width: int
    columns: Sequence[int]
    allows_missing: bool
    has_decimal_commas: bool = False

    def load(self, rows: Sequence[str]) -> NDArray[np.float64] | None:
        """None if a row is bad."""
        if self.has_decimal_commas:
            rows = [row.translate(_SWAP_POINT_AND_COMMA) for row in rows]
        # A field for every column, because `usecols` lets a row be too long.
        wanted = set(self.columns)
        fields = [(str(i), "f8" if i in wanted else "U1") for i in range(self.width)]
        converters: Any = dict.fromkeys(wanted, _number_or_nan) if self.allows_missing else None
        try:
            records = np.loadtxt(
                rows, fields, None, self.delimiter, converters, quotechar='"', ndmin=1
            )
        except ValueError:
            return None
        values = np.stack([records[str(column)] for column in self.columns], axis=1)
        is_whole = len(values) == len(rows)  # An open quote joins rows.
        return values if is_whole and (self.allows_missing or np.isfinite(values).all()) else None

    def first_bad_row(self, rows: Sequence[str]) -> int:
        low, high = 0, len(rows)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.load(rows[low:middle]) is None else (middle, high)
        return low

    def fault_of(self, row: str) -> str:
        cells = _split(row, self.delimiter)
        if len(cells) != self.width:
            return f"has {len(cells)} cells, but the first row of data has {self.width}"
        alone = replace(self, delimiter=";", width=1, columns=[0])
        for column in self.columns:
            cell = cells[column]
            if alone.load([f'"{cell}"']) is None:
                fault = f"{cell[:40]!r}, which is no finite number" if cell else "nothing"
                return f"has in column {column + 1} {fault}"
        return "has a quote out of place"


def _number_or_nan(cell: str) -> float:
    return float(cell.strip() or "nan")


def _parse(rows: Sequence[str], lines: Sequence[int], layout: _Layout) -> NDArray[np.float64]:
    """All cells have the same decimal mark, or 1,234 beside 0.5 would be taken for 1.234."""
    layouts = [layout]
    if layout.delimiter in (";", "\t"):
        layouts.append(replace(layout, has_decimal_commas=True))
    for candidate in layouts:
        if (values := candidate.load(rows)) is not None:
            return values
    failures = [(candidate.first_bad_row(rows), candidate) for candidate in layouts]
    place, layout = max(failures, key=lambda failure: failure[0])
    raise ValueError(f"line {lines[place]} {layout.fault_of(rows[place])}")
