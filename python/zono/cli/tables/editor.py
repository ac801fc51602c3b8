"""Writes a table again with other numbers in some of its columns."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from zono.cli.tables.lines import (
    SPACES,
    is_quoted,
    lines_of,
    marked_encoding,
    read_blocks,
    split,
    unquoted,
)
from zono.cli.tables.reader import Table
from zono.cli.tables.writer import as_text, quoted


def write_edited(
    table: Table,
    columns: Sequence[int],
    values: NDArray[np.float64],
    file: BinaryIO,
    delimiter: str,
) -> None:
    """Titles, comments, the other cells, line ends, the decimal mark and the encoding stay.

    A cell whose new value is NaN stays too.
    """
    encoding = marked_encoding(table.rows.path)
    writer = codecs.getwriter(encoding or "utf-8")(file, "surrogateescape")
    if encoding is not None:
        writer.write("\ufeff")
    for text in _edited_lines(table, columns, values, delimiter):
        writer.write(text)


def _edited_lines(
    table: Table, columns: Sequence[int], values: NDArray[np.float64], delimiter: str
) -> Iterator[str]:
    rows, mark = table.rows, table.decimal_mark(columns[:3])
    pending = zip(rows.lines(), values, strict=True)
    upcoming = next(pending, None)
    for line, text in lines_of(read_blocks(rows.path)):
        if upcoming is None or line != upcoming[0][0]:
            yield _other_line(table, line, text, delimiter)
            continue
        (_, data), numbers = upcoming
        cells = list(split(data, rows.delimiter))
        for column, number in zip(columns, numbers.tolist(), strict=True):
            if not np.isnan(number):
                cells[column] = repr(number).replace(".", mark)
        yield _joined(cells, delimiter) + text[len(data.rstrip("\r\n")) :]
        upcoming = next(pending, None)


def _other_line(table: Table, line: int, text: str, delimiter: str) -> str:
    cells = list(split(text, table.rows.delimiter))
    end = text[len(text.rstrip("\r\n")) :]
    header = next((header for header in table.headers if header.line == line), None)
    if header is not None and delimiter != table.rows.delimiter:
        return _joined((quoted(name, delimiter) for name in header.cells), delimiter) + end
    if table.rows.delimiter != SPACES:
        return table.rows.delimiter.join(map(_harmless, cells)) + end
    return text if cells == list(map(_harmless, cells)) else _joined(cells, SPACES) + end


def _harmless(cell: str) -> str:
    text = unquoted(cell)
    if as_text(text) == text:
        return cell
    return cell.replace('"', "\"'", 1) if is_quoted(cell) else as_text(cell)


def _joined(cells: Iterable[str], delimiter: str) -> str:
    safe = map(_harmless, cells)
    return delimiter.join(cell if is_quoted(cell) else quoted(cell, delimiter) for cell in safe)
