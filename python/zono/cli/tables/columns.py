"""Which of a table's columns are its data."""

import array
import enum
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from zono.cli.tables.cells import Kind, kind_of
from zono.cli.tables.rows import Row

# pandas gives these names to an index that it has written and read back, once or more often.
_OLD_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")


class Content(enum.IntEnum):
    """Of a column. It is the greatest of its cells'."""

    EMPTY = 0

    EITHER = 1
    """Such as NA or True, which may stand among words or among numbers."""

    WORDS = 2
    NUMBERS = 3


def compact(columns: Iterable[int]) -> Sequence[int]:
    """A list would take ten times as much, and a table may have millions of columns."""
    return array.array("i", columns)


def without(columns: Iterable[int], unwanted: Iterable[int], width: int) -> Sequence[int]:
    is_wanted = bytearray([True]) * width
    for column in unwanted:
        is_wanted[column] = False
    return compact(column for column in columns if is_wanted[column])


def survey_columns(rows: Iterable[Row], columns: Sequence[int], width: int) -> bytearray:
    """The `Content` of each of these columns. It reads on only until all have shown a number."""
    contents = bytearray(width)
    for row in rows:
        has_new_numbers = False
        for column in columns:
            cell = row.cells[column].strip() if column < len(row.cells) else ""
            if cell and not (contents[column] == Content.WORDS and _starts_like_a_word(cell)):
                contents[column] = max(contents[column], _content_of(cell))
                has_new_numbers |= contents[column] == Content.NUMBERS
        if has_new_numbers:
            columns = compact(column for column in columns if contents[column] != Content.NUMBERS)
        if not columns:
            break
    return contents


def _starts_like_a_word(cell: str) -> bool:
    return cell[0].isalpha() or cell[0] == "#"


def _content_of(cell: str) -> Content:
    if (kind := kind_of(cell)) is Kind.WORD:
        return Content.WORDS
    return Content.EITHER if kind is Kind.MISSING or _starts_like_a_word(cell) else Content.NUMBERS


def index_columns(headers: Sequence[Row]) -> range:
    """The first columns, where pandas and R number the rows."""
    count = 0
    for names in zip(*(header.cells for header in headers), strict=True):
        if not any(map(_OLD_INDEX.fullmatch, names)) and (count > 0 or any(names)):
            break
        count += 1
    return range(count)


def choose_columns(
    columns: Sequence[int], headers: Sequence[Row], contents: Sequence[int], *, allows_missing: bool
) -> Sequence[int]:
    """Those of `columns` that are data. Where values may be missing, an empty one can be."""

    def is_label(column: int) -> bool:
        # Without a header, a word may be a mistyped number, unless it names its row.
        return contents[column] == Content.WORDS and (bool(headers) or column == 0)

    def is_margin(column: int) -> bool:
        is_unnamed = bool(headers) and not any(header.cells[column] for header in headers)
        return contents[column] == Content.EMPTY and (is_unnamed or not allows_missing)

    chosen = compact(itertools.filterfalse(is_label, columns))
    start, end = 0, len(chosen)
    while start < end and is_margin(chosen[end - 1]):
        end -= 1
    while start < end and is_margin(chosen[start]) and not allows_missing:
        start += 1
    return chosen[start:end]


def find_column(name_or_number: str, headers: Sequence[Row], width: int) -> int | None:
    """By a header's name, in another letter case if need be, or else by its number from 1."""
    spellings: list[Callable[[str], str]] = [str, str.casefold]
    for header, spelling in itertools.product(headers, spellings):
        names, wanted = map(spelling, header.cells), spelling(name_or_number)
        found = compact(column for column, name in enumerate(names) if name == wanted)
        if len(found) > 1:
            raise ValueError(f"line {header.line} names several columns {name_or_number!r}")
        if found:
            return found[0]
    is_number = re.fullmatch(r"[0-9]{1,9}", name_or_number) is not None
    return int(name_or_number) - 1 if is_number and 1 <= int(name_or_number) <= width else None
