"""The one reader of `.npy` files."""

from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zono.cli.conduct import blaming
from zono.cli.options import TABLE_EXTENSIONS, require_extension


def read_array(path: Path) -> NDArray[Any]:
    """Map the file, so that a header which counts more than it holds costs no memory.

    Pickles are never loaded.
    """
    try:
        with np.errstate(over="raise"):
            array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, ArithmeticError, SyntaxError, TokenError, TypeError) as error:
        raise ValueError(f"is damaged, cut short or not a .npy file of numbers ({error})") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"holds {array.dtype}, not real numbers")
    return array


def read_rows(path: Path, *, allows_missing: bool = False) -> NDArray[Any]:
    """Read a `.npy` file or a table, as rows."""
    from zono.cli.table_reader import read_table

    is_array = require_extension(path, ".npy", *TABLE_EXTENSIONS) == ".npy"
    with blaming(path):
        rows = (
            read_array(path) if is_array else read_table(path, allows_missing=allows_missing).values
        )
        if rows.size == 0:
            raise ValueError("holds no numbers")
    return rows.reshape(-1, rows.shape[-1] if rows.ndim > 0 else 1)
