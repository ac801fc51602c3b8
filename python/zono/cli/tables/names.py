"""The column that `--id` takes out of a table."""

from collections.abc import Sequence
from typing import NamedTuple


class Names(NamedTuple):
    title: str

    cells: Sequence[str]
    """One a row, as it was typed."""

    is_marked: bool
    """Whether the file has a byte-order mark."""
