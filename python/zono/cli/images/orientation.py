"""The eight orientations of TIFF and EXIF."""

from typing import Any

from numpy.typing import NDArray

# Whether the stored rows and columns are reversed, before 5 to 8 exchange them.
_REVERSALS = {
    2: (False, True),
    3: (True, True),
    4: (True, False),
    6: (True, False),
    7: (True, True),
    8: (False, True),
}


def exchanges_axes(orientation: int) -> bool:
    return 5 <= orientation <= 8


def upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """A view of (..., rows, columns, channels)."""
    down, across = (-1 if is_reversed else 1 for is_reversed in _REVERSALS.get(orientation, (0, 0)))
    mirrored = pixels[..., ::down, ::across, :]
    return mirrored.swapaxes(-3, -2) if exchanges_axes(orientation) else mirrored


def as_stored(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Undoes `upright`. All but the quarter turns undo themselves."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))
