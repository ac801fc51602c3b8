"""What one cell holds, and which decimal mark a file's cells have."""

import enum
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal, TypeAlias

Mark: TypeAlias = Literal[".", ","]

_MISSING = frozenset(["", "NA", "N/A", "n/a", "NULL", "None", "#N/A"])
_TRUTHS = {"true": 1.0, "false": 0.0}
_MINUS = "\u2212"
# The last is the no-break space of the Windows code pages.
_GROUP_SPACES = " \u00a0\u2009\u202f\udca0"

# A byte of a code page is a surrogate here. Alone beside a number, it is a sign such as the euro's.
_LETTER = re.compile(r"[^\W\d_]|[\udc80-\udcff#]")
_SIGNS = r"[^\w\udc80-\udcff#]*+[\udc80-\udcff]?[^\w\udc80-\udcff#]*+"
_MARKED_NUMBER = re.compile(rf"{_SIGNS}\d[\d.,' ]*+(?:[eE][-+]?\d+)?{_SIGNS}")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#{3,}")


def _grammar(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}([{group}{_GROUP_SPACES}])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d*)?"
    plain = rf"(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][-+{_MINUS}]?\d+)?"
    return re.compile(rf"[-+{_MINUS}]?(?:{plain}|{grouped}|(?i:inf|infinity|nan))", re.ASCII)


def _to_python(mark: str, group: str) -> dict[int, int | None]:
    return str.maketrans(f"{mark}{_MINUS}dD", ".-ee", group + _GROUP_SPACES)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {".": _to_python(".", ","), ",": _to_python(",", ".")}


class Kind(enum.Enum):
    NUMBER = enum.auto()
    MISSING = enum.auto()

    FAULTY = enum.auto()
    """In the place of a number, but none: <0.1, 5%, #DIV/0!"""

    WORD = enum.auto()
    """Starts with a letter or #."""

    OTHER = enum.auto()
    """Such as 450nm or 2024-05-01."""


def read_cell(cell: str, mark: Mark) -> float | None:
    """NaN for a missing value, and None for what is no number with this decimal mark."""
    if mark == "." and cell.isascii() and "_" not in cell:
        try:  # Most cells are plain, and this is five times as quick as the grammar.
            return float(cell)
        except ValueError:
            pass
    cell = cell.strip()
    if cell in _MISSING:
        return math.nan
    if _GRAMMARS[mark].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[mark]))
    return _TRUTHS.get(cell.lower())


def kind_of(cell: str) -> Kind:
    cell = cell.strip()
    value = read_cell(cell, ".")
    if value is not None:
        return Kind.MISSING if math.isnan(value) else Kind.NUMBER
    if read_cell(cell, ",") is not None:
        return Kind.NUMBER
    narrow = unicodedata.normalize("NFKC", cell)  # Of full-width digits and points.
    if _MARKED_NUMBER.fullmatch(narrow) or _SPREADSHEET_ERROR.fullmatch(cell):
        return Kind.FAULTY
    return Kind.WORD if _LETTER.match(cell) else Kind.OTHER


def mark_fixed_by(cell: str) -> Mark | None:
    """The decimal mark of a cell that allows only one reading."""
    by_point, by_comma = read_cell(cell, "."), read_cell(cell, ",")
    if (by_point is None) == (by_comma is None):
        return None
    return "." if by_comma is None else ","


def choose_mark(cells: Iterable[tuple[int, str]], delimiter: str, stated: Mark | None) -> Mark:
    """The one decimal mark of a file, from its cells with their lines."""
    with_comma: tuple[int, str] | None = None
    has_point = False
    for line, cell in cells:
        if "." not in cell and "," not in cell:
            continue
        if (mark := mark_fixed_by(cell)) is not None:
            return mark
        if kind_of(cell) is Kind.NUMBER:
            has_point |= "." in cell
            with_comma = with_comma or ((line, cell) if "," in cell else None)
    if stated is not None or with_comma is None:
        return stated or "."
    if delimiter == ";" and not has_point:
        return ","
    line, cell = with_comma
    raise ValueError(
        f"line {line} has {cell.strip()!r}, whose comma may be a decimal mark or part thousands: "
        "pass --decimal comma or --decimal point"
    )
