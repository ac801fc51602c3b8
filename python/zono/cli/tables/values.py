"""The numbers in some columns of a table."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zono import _zono
from zono.cli.tables.cells import Kind, Mark, choose_mark, kind_of, mark_fixed_by, read_cell
from zono.cli.tables.lines import LONG_LINE, SPACES, Line, read_blocks
from zono.cli.tables.rows import Row, Rows, row_of

_CELLS_AT_ONCE = 1 << 14
_SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")


def find_mark(
    rows: Rows, columns: Sequence[int], others: Sequence[int], stated: Mark | None
) -> Mark:
    """The other columns may be anything, so they only settle what these leave open."""

    def cells_in(wanted: Sequence[int]) -> Iterator[tuple[int, str]]:
        yield from _cells_of(rows.sample(), wanted)
        if wanted and (stated == "," or _may_have_decimal_commas(rows)):
            yield from _cells_of(rows, wanted)

    hints = ((line, cell) for line, cell in cells_in(others) if mark_fixed_by(cell))
    return choose_mark(itertools.chain(cells_in(columns), hints), rows.delimiter, stated)


def _cells_of(rows: Iterable[Row], columns: Sequence[int]) -> Iterator[tuple[int, str]]:
    for line, cells, _ in rows:
        yield from ((line, cells[column]) for column in columns if column < len(cells))


def _may_have_decimal_commas(rows: Rows) -> bool:
    """A search of the text, which spares most files from being split into cells for this."""
    comma = r'"[^",\n]*\d,\d' if rows.delimiter == "," else r",(?<=\d,)"
    sign = re.compile(comma), re.compile(r"\.\d{3}\.\d")
    end_of_last = ""
    for block in read_blocks(rows.path):
        text, end_of_last = end_of_last + block, block[-50:]
        if any(pattern.search(text) for pattern in sign):
            return True
    return False


def read_values(
    rows: Rows, width: int, columns: Sequence[int], mark: Mark, *, allows_missing: bool
) -> NDArray[np.float64]:
    """(rows, columns). NumPy reads blocks of plain numbers, and the others go cell by cell."""
    blocks = []
    lines = rows.lines()
    # NumPy takes many times a line's size to read it.
    longest_for_numpy = max(LONG_LINE, rows.path.stat().st_size // 32)
    while block := list(itertools.islice(lines, max(_CELLS_AT_ONCE // width, 1))):
        is_short = len(block[0][1]) < longest_for_numpy
        values = _load_plain(block, rows.delimiter, width, columns, mark) if is_short else None
        if values is None or not (allows_missing or np.isfinite(values).all()):
            split_rows = (row_of(line, text, rows.delimiter) for line, text in block)
            numbers = (read_row(row, width, columns, mark, allows_missing) for row in split_rows)
            count = len(block) * len(columns)
            values = np.fromiter(itertools.chain.from_iterable(numbers), np.float64, count)
        blocks.append(values.reshape(len(block), len(columns)))
    _zono.require_room(sum(values.nbytes for values in blocks))
    return np.concatenate(blocks)


def _load_plain(
    block: Sequence[Line], delimiter: str, width: int, columns: Sequence[int], mark: Mark
) -> NDArray[np.float64] | None:
    texts = [text for _, text in block]
    if delimiter == SPACES and not all(map(str.isascii, texts)):
        return None  # NumPy would split a number at a no-break space.
    if mark == ",":
        texts = [text.translate(_SWAP_POINT_AND_COMMA) for text in texts]
        delimiter = delimiter.translate(_SWAP_POINT_AND_COMMA)
    # Unlike `usecols`, a converter that takes any text leaves the length of each row checked.
    skipped: Any = dict.fromkeys(set(range(width)).difference(columns), len)
    try:
        values = np.loadtxt(
            texts,
            comments=None,
            delimiter=None if delimiter == SPACES else delimiter,
            converters=skipped,
            quotechar='"',
            ndmin=2,
            encoding=None,
        )
    except ValueError:
        return None
    return values[:, columns] if values.shape == (len(block), width) else None


def read_row(
    row: Row, width: int, columns: Sequence[int], mark: Mark, allows_missing: bool
) -> Iterator[float]:
    if len(row.cells) != width:
        raise ValueError(
            f"line {row.line} has {len(row.cells)} cells, but the first row of data has {width}"
        )
    for column in columns:
        value = read_cell(row.cells[column], mark)
        if value is None or not (allows_missing or math.isfinite(value)):
            fault = _fault_of(row.cells[column].strip(), mark)
            raise ValueError(f"line {row.line} has in column {column + 1} {fault}")
        yield value


def _fault_of(cell: str, mark: Mark) -> str:
    if not cell:
        return "nothing"
    if mark_fixed_by(cell) is not None and read_cell(cell, mark) is None:
        return f"{cell[:40]!r}, but other cells have the decimal mark {mark!r}"
    if kind_of(cell) in (Kind.WORD, Kind.OTHER):
        return f"{cell[:40]!r}, which is no number (see --id for names, and --header)"
    return f"{cell[:40]!r}, which is no finite number"
