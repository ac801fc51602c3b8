"""The lines of a table that hold cells."""

import collections
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from zono.cli.tables.cells import Kind, kind_of
from zono.cli.tables.lines import (
    LONG_LINE,
    SPACES,
    Line,
    is_comment,
    lines_of,
    read_blocks,
    split,
    split_lines,
    unquoted,
    without_last_comment,
)
from zono.cli.tables.strings import packed

_SAMPLE_ROWS = 20
_SAMPLE_CELLS = 10_000
_MOST_LINES_OF_HEADER = 100
_NUMBERED = re.compile(r'\s*"?#\d')
_WHITE = " \t\r\n\f\x1a"  # With the marks that end a page, and a file under DOS.


class Row(NamedTuple):
    line: int
    cells: Sequence[str]

    text: str
    """Of a long row, only its two ends."""


def row_of(line: int, text: str, delimiter: str) -> Row:
    cells = split(text, delimiter)
    return Row(line, packed(map(unquoted, cells)) if '"' in text else cells, _ends_of(text))


def _ends_of(text: str) -> str:
    return text if len(text) < 2 * LONG_LINE else text[:LONG_LINE] + text[-LONG_LINE:]


def sample_of(rows: Iterable[Row]) -> list[Row]:
    """The first few, and fewer if they are long."""
    sample: list[Row] = []
    for row in rows:
        sample.append(row)
        if len(sample) >= min(_SAMPLE_ROWS, 2 + _SAMPLE_CELLS // (len(row.cells) + 1)):
            break
    return sample


def width_of_numbered_rows(lines: Iterable[Line], delimiter: str) -> int | None:
    """The length at which a line such as `#1,0.5` is a row, unless all such are comments."""
    widths = []
    for line, text in lines:
        if not text.strip() or (is_comment(text) and not _NUMBERED.match(text)):
            continue
        cells = row_of(line, without_last_comment(text), delimiter).cells
        if cells and kind_of(cells[0]) is Kind.NUMBER:
            return None
        widths.append(len(cells))
        if len(widths) > _MOST_LINES_OF_HEADER and not is_comment(text):
            break
    return statistics.mode(reversed(widths)) if widths else None


@dataclass(frozen=True)
class Rows:
    """A file's rows from some line on. Each pass reads it anew, so none is kept."""

    path: Path
    delimiter: str
    numbered_width: int | None

    counts_bare_delimiters: bool
    """Whether they are a row of missing values, or else an empty one."""

    first_line: int = 1

    def __iter__(self) -> Iterator[Row]:
        return (row_of(line, text, self.delimiter) for line, text in self.lines())

    def sample(self) -> list[Row]:
        return sample_of(self)

    def lines(self) -> Iterator[Line]:
        """The rows before they are split."""
        blank, first_line = self._blank(), self.first_line
        for line, text in lines_of(read_blocks(self.path)):
            if "#" in text:
                text = self.without_comment(text)
            if line >= first_line and text.lstrip(blank):
                yield line, text

    def count_lines(self, most: int) -> int:
        """How many the rows take, up to `most`. It is quick, as it looks only at their starts."""
        texts = itertools.islice(split_lines(read_blocks(self.path)), self.first_line - 1, None)
        starts = filter(None, map(str.lstrip, texts, itertools.repeat(self._blank())))
        may_be_numbered = self.numbered_width is not None
        rows = (1 for text in starts if text[0] != "#" or (may_be_numbered and text[1:2].isdigit()))
        return sum(itertools.islice(rows, most))

    def _blank(self) -> str:
        """The characters of an empty row."""
        if not self.counts_bare_delimiters:
            return _WHITE + ',;"'
        return _WHITE.replace("\t", "") if self.delimiter == "\t" else _WHITE

    def without_comment(self, text: str) -> str:
        kept = without_last_comment(text)
        if not is_comment(text):
            return kept
        is_row = _NUMBERED.match(text) and len(split(kept, self.delimiter)) == self.numbered_width
        return kept if is_row else ""

    def above(self) -> list[Row]:
        """The rows and comments before these, nearest first, and without a comment's mark."""
        lines = itertools.takewhile(
            lambda line: line[0] < self.first_line, lines_of(read_blocks(self.path))
        )
        filled = (line for line in lines if line[1].strip(_WHITE + ',;"'))
        nearest = collections.deque(filled, _MOST_LINES_OF_HEADER)
        return [Row(line, self._names_in(text), _ends_of(text)) for line, text in reversed(nearest)]

    def _names_in(self, text: str) -> Sequence[str]:
        # A # or % with nothing after it in its cell is that column's name.
        text = re.sub(r"^ *(?:#+|%|//) *+(?![,;\t])", "", text)
        names = row_of(0, text, self.delimiter).cells
        return packed(_with_units(names)) if self.delimiter == SPACES else names


def _with_units(words: Iterable[str]) -> Iterator[str]:
    """A word in brackets is a part of the name before it."""
    name = None
    for word in words:
        if name is not None and re.fullmatch(r"[\[(].*[\])]", word):
            name = f"{name} {word}"
            continue
        if name is not None:
            yield name
        name = word
    if name is not None:
        yield name
