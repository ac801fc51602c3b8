"""Which of a table's columns are its data."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from zono.cli.tables.cells import Kind, kind_of
from zono.cli.tables.rows import Row

# pandas gives these names to an index that it has written and read back, once or more often.
_OLD_INDEX = re.compile(r"Unnamed: 0(\.\d+)*")


class Survey(NamedTuple):
    """The columns that hold no numbers."""

    empty: set[int]
    words: set[int]


def survey_columns(rows: Iterable[Row], columns: Iterable[int]) -> Survey:
    """It reads on only while some column may still be empty or one of words."""
    candidates, filled, with_words = set(columns), set(), set()
    for row in rows:
        for column in [column for column in candidates if column < len(row.cells)]:
            cell = row.cells[column].strip()
            starts_like_a_word = cell[:1].isalpha() or cell.startswith("#")
            if not cell or (starts_like_a_word and column in with_words):
                continue
            filled.add(column)
            if (kind := kind_of(cell)) is Kind.WORD:
                with_words.add(column)
            elif kind is not Kind.MISSING and not starts_like_a_word:
                candidates.remove(column)
        if not candidates:
            break
    return Survey(empty=candidates - filled, words=candidates & with_words)


def index_columns(headers: Sequence[Row]) -> range:
    """The first columns, where pandas and R number the rows."""
    count = 0
    for names in zip(*(header.cells for header in headers), strict=True):
        if not any(map(_OLD_INDEX.fullmatch, names)) and (count > 0 or any(names)):
            break
        count += 1
    return range(count)


def choose_columns(
    columns: Sequence[int], headers: Sequence[Row], survey: Survey, *, allows_missing: bool
) -> list[int]:
    """Those of `columns` that are data. Where values may be missing, an empty one can be."""
    # Without a header, a word may be a mistyped number, unless it names its row.
    words = survey.words if headers else survey.words & {0}
    chosen = [column for column in columns if column not in words]

    def is_margin(column: int) -> bool:
        is_unnamed = bool(headers) and not any(header.cells[column] for header in headers)
        return column in survey.empty and (is_unnamed or not allows_missing)

    while chosen and is_margin(chosen[-1]):
        chosen.pop()
    while chosen and is_margin(chosen[0]) and not allows_missing:
        chosen.pop(0)
    return chosen


def find_column(name_or_number: str, headers: Sequence[Row], width: int) -> int | None:
    """By a header's name, in another letter case if need be, or else by its number from 1."""
    spellings: list[Callable[[str], str]] = [str, str.casefold]
    for header, spelling in itertools.product(headers, spellings):
        names, name = [spelling(cell) for cell in header.cells], spelling(name_or_number)
        if names.count(name) > 1:
            raise ValueError(f"line {header.line} names several columns {name_or_number!r}")
        if name in names:
            return names.index(name)
    is_number = re.fullmatch(r"[0-9]{1,9}", name_or_number) is not None
    return int(name_or_number) - 1 if is_number and 1 <= int(name_or_number) <= width else None
