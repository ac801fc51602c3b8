"""A file as numbered lines, and a line as cells and a comment."""

import codecs
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import webencodings

from zono.cli.tables.strings import packed

Line: TypeAlias = tuple[int, str]
"""Its number from 1, and its text with the line end."""

SPACES = " "
"""The delimiter that stands for runs of spaces and tabs."""

QUOTED = r'"(?:[^"]|"")*+"'

LONG_LINE = 1 << 14
"""From so many characters on, a Python object for each cell would take too much memory."""

_BLOCK_BYTES = 1 << 16
_MOST_LINES_IN_QUOTES = 1000
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16le",
    codecs.BOM_UTF16_BE: "utf-16be",
}

_OPEN_QUOTE = re.compile(r'(?:^|[,;\t])"(?:[^"]|"")*+\Z')
# A spreadsheet's #N/A or #DIV/0! is a cell. So is a # inside a name, or between two tabs.
_HASH = r"#(?!N/A|[A-Z/0]+[!?])"
_WHOLE_LINE_COMMENT = re.compile(rf'\s*"?{_HASH}')
_LAST_COMMENT = re.compile(
    rf'(?:(?<=[\d."]) *{_HASH}|(?<=[\d."])\t+{_HASH}(?!\d|.*\t)|[ \t]+#[ \t](?=\D))[^"]*\Z'
)


def read_blocks(path: Path) -> Iterator[str]:
    """UTF-8, unless a byte-order mark says otherwise. Bytes of a code page pass as surrogates."""
    with path.open("rb") as file:
        raw = iter(functools.partial(file.read, _BLOCK_BYTES), b"")
        blocks, _ = webencodings.iter_decode(raw, "utf-8", "surrogateescape")
        for block in blocks:
            if "\0" in block:
                raise ValueError("is not text, or is UTF-16 without its byte-order mark")
            yield block


def marked_encoding(path: Path) -> str | None:
    """The encoding that the file's byte-order mark names, if it has one."""
    with path.open("rb") as file:
        start = file.read(3)
    return next((encoding for mark, encoding in _MARKS.items() if start.startswith(mark)), None)


def lines_of(blocks: Iterable[str]) -> Iterator[Line]:
    """A line end inside quotes is a part of its cell."""
    numbered = enumerate(split_lines(blocks), 1)
    for number, text in numbered:
        if '"' in text and text.count('"') % 2 == 1 and _opens_a_quote(text):
            text = _up_to_closing_quote(number, text, numbered)
        yield number, text


def split_lines(blocks: Iterable[str]) -> Iterator[str]:
    """At every line end, in quotes too."""
    return itertools.chain.from_iterable(_whole_lines(blocks))


def _whole_lines(blocks: Iterable[str]) -> Iterator[list[str]]:
    pieces: list[str] = []
    for block in blocks:
        pieces.append(block)
        if "\n" in block or "\r" in block:
            # The last line may go on in the next block, if only by the LF after its CR.
            *lines, last = _drained(pieces).splitlines(keepends=True)
            pieces.append(last)
            yield lines
    yield _drained(pieces).splitlines(keepends=True)


def _drained(pieces: list[str]) -> str:
    """Joins and frees them, since one line may be the whole file."""
    text = "".join(pieces)
    pieces.clear()
    return text


def _opens_a_quote(text: str) -> bool:
    return _OPEN_QUOTE.search(text) is not None and not text.lstrip().startswith("#")


def _up_to_closing_quote(number: int, text: str, following: Iterator[Line]) -> str:
    for _, more in itertools.islice(following, _MOST_LINES_IN_QUOTES):
        text += more
        if more.count('"') % 2 == 1:
            return text
    raise ValueError(f"line {number} opens a quote that is not closed")


def is_comment(text: str) -> bool:
    return _WHOLE_LINE_COMMENT.match(text) is not None


def without_last_comment(text: str) -> str:
    return _LAST_COMMENT.sub("", text)


def split(text: str, delimiter: str) -> Sequence[str]:
    """The cells as they are written, with their quotes."""
    end = len(text.rstrip(None if delimiter == SPACES else "\r\n"))
    if end >= LONG_LINE:
        return packed(found[1] for found in _cell_pattern(delimiter).finditer(text, 0, end))
    if delimiter == SPACES or '"' in text:
        return _cell_pattern(delimiter).findall(text, 0, end)
    return text[:end].split(delimiter)


@functools.cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    if delimiter == SPACES:
        return re.compile(rf"({QUOTED}(?![^ \t])|[^ \t]+)")
    return re.compile(rf"(?:^|{delimiter})( *{QUOTED} *(?={delimiter}|\Z)|[^{delimiter}]*)")


def is_quoted(cell: str) -> bool:
    return '"' in cell and re.fullmatch(rf" *{QUOTED} *", cell) is not None


def unquoted(cell: str) -> str:
    return cell.strip(" ")[1:-1].replace('""', '"') if is_quoted(cell) else cell
