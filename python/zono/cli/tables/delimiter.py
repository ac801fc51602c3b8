"""What separates a table's cells."""

import itertools
import re
from collections.abc import Iterable, Sequence

from clevercsv import Detector

from zono.cli.tables.cells import Kind, Mark, kind_of, read_cell
from zono.cli.tables.lines import (
    LONG_LINE,
    QUOTED,
    SPACES,
    Line,
    is_comment,
    split,
    without_last_comment,
)

_HEAD_LINES = 200
_SAMPLE_LINES = 10


def detect_delimiter(lines: Iterable[Line], decimal: Mark | None) -> str:
    head = _head_of(lines)
    rows = [text for _, text in head if not is_comment(text)]
    rows = [text for text in rows if re.search(r"\d", text)] or rows or [text for _, text in head]
    # Titles lie in the first half.
    sample = [without_last_comment(text) for text in rows[len(rows) // 2 :][-_SAMPLE_LINES:]]
    if _has_decimal_commas(head, sample, decimal):
        return SPACES
    sample = [_simplified(text) for text in sample]
    offered = [mark for mark in ";\t" if all(mark in text for text in sample)] or list(";\t, ")
    dialect = Detector().detect("\n".join(sample), delimiters=offered) if any(sample) else None
    return (dialect and dialect.delimiter) or SPACES


def _head_of(lines: Iterable[Line]) -> list[Line]:
    """The first lines that are not blank, with the last of each run of comments."""
    filled = ((line, _first_cells(text)) for line, text in lines if text.strip())
    head: list[Line] = []
    for line in filled:
        if head and is_comment(head[-1][1]) and is_comment(line[1]):
            head.pop()
        head.append(line)
        if len(head) == _HEAD_LINES:
            break
    return head


def _first_cells(text: str) -> str:
    if len(text) < LONG_LINE:
        return text
    end = max(text.rfind(mark, 0, LONG_LINE) for mark in ";\t, ")
    return text[: end if end > 0 else LONG_LINE]


def _simplified(text: str) -> str:
    """Without padding and what stands in quotes, which mislead the detector, or surrogates."""
    text = re.sub(rf"{QUOTED}|[\udc80-\udcff]", "a", text).strip(" \r\n")[:300]
    return re.sub(r" *([\t,;]) *| +", lambda found: found[1] or " ", text)


def _are_numbers(text: str, delimiter: str) -> bool:
    cells = split(text, delimiter)
    return all(kind_of(cell) in (Kind.NUMBER, Kind.MISSING) and cell[-1:] != "," for cell in cells)


def _has_decimal_commas(head: Sequence[Line], sample: Sequence[str], decimal: Mark | None) -> bool:
    """Whether the commas of rows such as 1,5 or 1,5 250,25 lie inside of numbers."""
    if not any("," in text for text in sample) or any("\t" in text for text in sample):
        return False
    if not all(_are_numbers(text, SPACES) for text in sample):
        return False
    if not all(_are_numbers(text, ",") for text in sample):
        return True
    above = list(itertools.takewhile(lambda line: not _are_numbers(line[1], ","), head))
    name = above[-1][1].strip() if above else ""
    if "," in re.sub(QUOTED, "", name):
        return False
    is_remark = is_comment(name) and len(name.lstrip("#").split()) != 1
    has_spaces = any(len(split(text, SPACES)) > 1 for text in sample)
    if decimal is None and (has_spaces or (name and not is_remark)):
        line, text = next(line for line in head[len(above) :] if "," in line[1])
        raise ValueError(
            f"line {line} is {text.strip()[:40]!r}, where a comma may be a decimal mark or "
            "separate cells: pass --decimal comma or --decimal point"
        )
    cells = (cell for text in sample for cell in split(text, SPACES))
    return decimal == "," and all(read_cell(cell, ",") is not None for cell in cells)
