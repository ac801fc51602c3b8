"""The one reader of `.npy` files."""

from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray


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
