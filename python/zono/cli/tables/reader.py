"""The one reader of tables."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zono.cli.options import TableOptions, require_file
from zono.cli.tables.cells import Mark
from zono.cli.tables.columns import (
    Content,
    choose_columns,
    compact,
    find_column,
    index_columns,
    survey_columns,
    without,
)
from zono.cli.tables.delimiter import detect_delimiter
from zono.cli.tables.header import find_headers, find_start, is_pandas_header, may_be_header
from zono.cli.tables.lines import lines_of, marked_encoding, read_blocks
from zono.cli.tables.names import Names
from zono.cli.tables.rows import Row, Rows, width_of_numbered_rows
from zono.cli.tables.strings import packed
from zono.cli.tables.values import find_mark, read_values

_MAX_ROWS = 10**7


@dataclass(frozen=True)
class Table:
    """A file whose layout is known. Its methods read it."""

    rows: Rows
    width: int

    headers: Sequence[Row]
    """The rows that have a name or a unit for each column, nearest to the data first."""

    id_column: int | None
    decimal: Mark | None

    def own_columns(self) -> Sequence[int]:
        """All but those that only tell the rows apart."""
        beyond_index = range(index_columns(self.headers).stop, self.width)
        return compact(column for column in beyond_index if column != self.id_column)

    def data_columns(self) -> Sequence[int]:
        columns = self.own_columns()
        contents = survey_columns(self.rows, columns, self.width)
        if not self.headers and contents[0] == Content.WORDS and len(self.rows.sample()) == 1:
            contents[0] = Content.EITHER  # In a lone row, it may as well be a mistyped number.
        allows_missing = self.rows.counts_bare_delimiters
        if chosen := choose_columns(columns, self.headers, contents, allows_missing=allows_missing):
            return chosen
        raise ValueError("has no column of numbers")

    def empty_columns(self) -> Sequence[int]:
        contents = survey_columns(self.rows, range(self.width), self.width)
        return compact(column for column in range(self.width) if contents[column] == Content.EMPTY)

    def decimal_mark(self, columns: Sequence[int]) -> Mark:
        others = without(self.own_columns(), columns, self.width)
        return find_mark(self.rows, columns, others, self.decimal)

    def read(self, columns: Sequence[int], *, allows_missing: bool = False) -> NDArray[np.float64]:
        mark = self.decimal_mark(columns)
        return read_values(self.rows, self.width, columns, mark, allows_missing=allows_missing)

    def read_names(self) -> Names | None:
        """Of a table whose values have been read, and whose rows are thus of full length."""
        if (column := self.id_column) is None:
            return None
        titles = (header.cells[column] for header in reversed(self.headers))
        return Names(
            next(filter(None, titles), "id"),
            packed(row.cells[column] for row in self.rows),
            is_marked=marked_encoding(self.rows.path) is not None,
        )

    def line_of(self, row: int) -> int:
        return next(itertools.islice(self.rows.lines(), row, None))[0]


def open_table(
    path: Path, options: TableOptions, *, allows_missing: bool = False, length: int | None = None
) -> Table:
    """`length` is the number of rows that the caller needs, if it knows."""
    size = require_file(path, most_gigabytes=1)
    delimiter = detect_delimiter(lines_of(read_blocks(path)), options.decimal)
    numbered_width = width_of_numbered_rows(lines_of(read_blocks(path)), delimiter)
    rows = Rows(path, delimiter, numbered_width, counts_bare_delimiters=allows_missing)
    rows = replace(rows, first_line=find_start(rows))
    # The first may yet turn out to be a header. A smaller file cannot have too many.
    count = rows.count_lines(most=_MAX_ROWS + 2) if size > 2 * _MAX_ROWS else 0
    _require_few(count - 1)

    headers = find_headers(rows.above(), rows.sample())
    if not headers and _starts_with_header(rows, options, length):
        rows, headers = _below_header(rows)
        count -= 1
    _require_few(count)

    width = len(rows.sample()[0].cells)
    id_column = None if options.id is None else find_column(options.id, headers, width)
    return Table(rows, width, headers, id_column, options.decimal)


def _require_few(count: int) -> None:
    if count > _MAX_ROWS:
        raise ValueError("has more than 10^7 rows, the limit for a table")


def _starts_with_header(rows: Rows, options: TableOptions, length: int | None) -> bool:
    """Whether the first row, which has numbers, is one."""
    if options.has_header is not None:
        return options.has_header
    is_lone = rows.count_lines(most=2) == 1
    first = next(iter(rows))
    if is_pandas_header(first):
        return True
    if is_lone or not may_be_header(first, replace(rows, first_line=first.line + 1)):
        return False
    if length is not None and (spare := sum(1 for _ in rows.lines()) - length) in (0, 1):
        return spare == 1
    raise ValueError(f"line {first.line} may be data, or a header of numbers: {options.remedy}")


def _below_header(rows: Rows) -> tuple[Rows, list[Row]]:
    header = next(iter(rows))
    below = replace(rows, first_line=header.line + 1)
    if not (sample := below.sample()):
        raise ValueError(f"has no row of numbers below its header in line {header.line}")
    if not (headers := find_headers([header], sample)):
        raise ValueError(f"line {header.line} is the header, but does not name each column once")
    return below, headers
