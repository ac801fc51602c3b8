"""Where a table's data starts, and which rows name its columns."""

import itertools
import re
from collections.abc import Iterable, Sequence

from zono.cli.tables.cells import Kind, kind_of
from zono.cli.tables.lines import is_comment
from zono.cli.tables.rows import Row, sample_of
from zono.cli.tables.strings import packed

_NUMERIC = (Kind.NUMBER, Kind.FAULTY)
_TEXT = (Kind.WORD, Kind.OTHER)
# No missing values, but a row of them is no header either. As data, it gets its error.
_PLACEHOLDERS = frozenset(["null", "none", "na", "n.a.", "?", "."])


def find_start(rows: Iterable[Row]) -> int:
    """The line of the first row of data. The rows are passed twice."""
    first_line, has_numbers = _first_numbers(rows)
    start, is_below_names = None, False
    for row in itertools.takewhile(lambda row: row.line < first_line, rows):
        fits = len(row.cells) == len(has_numbers)
        is_data = fits and _is_gap(row, has_numbers, is_below_names)
        start = (start or row.line) if is_data else None
        is_below_names |= fits
    return start or first_line


def _first_numbers(rows: Iterable[Row]) -> tuple[int, bytes]:
    """The line of the first row that is no label, and for each column whether it has numbers."""
    sample = sample_of(itertools.dropwhile(_is_label, rows))
    if not sample:
        raise ValueError("has no row of numbers")
    columns = itertools.zip_longest(*(row.cells for row in sample), fillvalue="")
    has_numbers = bytes(any(kind_of(cell) in _NUMERIC for cell in cells) for cells in columns)
    return sample[0].line, has_numbers[: len(sample[0].cells)]


def column_of(rows: Iterable[Row], column: int) -> Iterable[str]:
    return (row.cells[column].strip() for row in rows if column < len(row.cells))


def _is_label(row: Row) -> bool:
    if any(kind_of(cell) in _NUMERIC for cell in row.cells):
        return False
    return not any(map(str.strip, row.cells)) or any(kind_of(cell) in _TEXT for cell in row.cells)


def _is_gap(row: Row, has_numbers: bytes, is_below_names: bool) -> bool:
    """Whether it is a row of data with no value in the columns of numbers."""
    cells = itertools.compress(row.cells, has_numbers) if any(has_numbers) else row.cells
    is_filled = False
    for cell in map(str.strip, cells):
        if kind_of(cell) is not Kind.MISSING and cell not in _PLACEHOLDERS:
            return False
        is_filled |= bool(cell)
    return is_filled or is_below_names or not any(map(str.strip, row.cells))


def find_headers(above: Sequence[Row], sample: Sequence[Row]) -> list[Row]:
    """Those of the rows above that have a name or a unit for each column of the data's first rows.

    The others are titles and remarks. Row names that the header skips get an empty name.
    """
    width = len(sample[0].cells)
    filled = width
    while filled > 1 and not any(column_of(sample, filled - 1)):
        filled -= 1
    headers = []
    for row in above:
        names = packed(map(str.strip, row.cells))
        if width == 1 and not is_comment(row.text):
            names = [" ".join(names)]
        if len(names) == filled - 1 and _has_row_names(row, sample):
            names = packed(itertools.chain([""], names))
        is_padded_title = filled > 1 and not any(names[1:])
        if len(names) >= filled and not any(names[width:]) and not is_padded_title:
            padded = itertools.chain(names, itertools.repeat(""))
            headers.append(row._replace(cells=packed(itertools.islice(padded, width))))
    return headers


def _has_row_names(header: Row, sample: Sequence[Row]) -> bool:
    """R writes them in a first column that has no name."""
    if is_comment(header.text) or sample[0].line - header.line > 1:
        return False
    is_first_quoted = all(row.text.lstrip().startswith('"') for row in sample)
    if len(header.cells) == 1:  # Or a title above a table that has every cell in quotes.
        return is_first_quoted and not all(row.text.rstrip().endswith('"') for row in sample)
    return is_first_quoted or _counts_from(1, list(column_of(sample, 0)))


def _counts_from(first: int, cells: Sequence[str]) -> bool:
    return bool(cells) and all(cell.strip() == str(n) for n, cell in enumerate(cells, first))


def is_pandas_header(row: Row) -> bool:
    """What pandas writes above its index and columns that have no names."""
    return not row.cells[0].strip() and _counts_from(0, row.cells[1:])


def may_be_header(first: Row, below: Iterable[Row]) -> bool:
    """Whether a first row with numbers looks as much like a header as like data."""
    rows = iter(below)
    if (second := next(rows, None)) is None:
        return False
    rows = itertools.chain([second], rows)
    cells = first.cells if first.cells[-1].strip() else first.cells[:-1]
    if _counts_from(0, cells):
        return len(cells) > 2 or not any(_is_whole(cell) for row in rows for cell in row.cells)
    if first.cells[0].strip() and kind_of(first.cells[0]) is not Kind.WORD:
        return False
    labels = column_of(rows, 0)
    if kind_of(second.cells[0]) in _TEXT:
        return not any(kind_of(label) is Kind.NUMBER for label in labels)
    return _are_rising_whole_numbers(labels)


def _is_whole(cell: str) -> bool:
    return re.fullmatch(r"\s*[-+]?[0-9]{1,30}\s*", cell) is not None


def _are_rising_whole_numbers(cells: Iterable[str]) -> bool:
    last = None
    for cell in cells:
        if not _is_whole(cell) or (last is not None and int(cell) <= last):
            return False
        last = int(cell)
    return True
