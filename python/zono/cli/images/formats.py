"""Picks an image's reader or writer by its extension, and imports only that one."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from zono.cli.conduct import Failure, blaming
from zono.cli.images.picture import Picture, map_of
from zono.cli.images.reading import Reading
from zono.cli.options import extension_of, require_extension, require_file

_GREY_TOLERANCE = 0.05  # A grey image that was saved as a colour JPEG has slight tints.


class Codec(Protocol):
    """A module that reads and writes a format. Its errors are `ValueError`s without the path."""

    def read(self, path: Path, reading: Reading) -> Picture: ...

    def require_writable(self, picture: Picture, path: Path) -> None: ...

    def write(self, picture: Picture, path: Path, file: BinaryIO) -> None: ...


@dataclass(frozen=True)
class Format:
    name: str
    module: str

    holds_any_number: bool = True
    """Else it holds shades from black to white."""

    is_lossy: bool = False

    is_array: bool = False
    """Whether its last axis may mean anything, such as the probabilities of labels."""

    def codec(self) -> Codec:
        return cast(Codec, importlib.import_module(f"zono.cli.images.{self.module}"))


PNG = Format("PNG", "photograph", holds_any_number=False)
JPEG = Format("JPEG", "photograph", holds_any_number=False, is_lossy=True)
_TIFF = Format("TIFF", "tiff")
_NIFTI = Format("NIfTI", "nifti", is_array=True)
NUMPY = Format("NumPy", "npy", is_array=True)

_FORMATS = {
    ".png": PNG,
    ".jpg": JPEG,
    ".jpeg": JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".nii": _NIFTI,
    ".nii.gz": _NIFTI,
    ".npy": NUMPY,
}

IMAGE_EXTENSIONS = tuple(extension for extension in _FORMATS if extension != ".npy")
"""Of the files that say which axis is which."""

MAP_EXTENSIONS = tuple(extension for extension in _FORMATS if _FORMATS[extension].holds_any_number)


def format_of(path: Path) -> Format:
    return _FORMATS[require_extension(path, *_FORMATS)]


def is_image(path: Path) -> bool:
    return extension_of(path) in IMAGE_EXTENSIONS


def read_image(
    path: Path, channel_axis: int | str | None = "auto", *, keeps_indices: bool = False
) -> Picture:
    """Read a file as a viewer shows it. See `Reading` for the options."""
    codec = format_of(path).codec()
    with blaming(path):
        require_file(path, most_gigabytes=4)
        return codec.read(path, Reading(channel_axis, keeps_indices))


def grey_of(picture: Picture, path: Path) -> NDArray[np.floating[Any]]:
    """The one channel of a picture that must be grey, although it may be saved as RGB."""
    values = picture.values()
    if picture.channels > 1 and (np.ptp(values, axis=-1) > _GREY_TOLERANCE).any():
        raise Failure(f"{path}: has colours, but must be black, grey and white")
    return values[..., 0]


def require_writable(picture: Picture, path: Path) -> None:
    """Refuse, before any work, a picture whose shape or values the format cannot hold."""
    codec = format_of(path).codec()
    with blaming(path):
        codec.require_writable(picture, path)


def write_image(picture: Picture, path: Path, file: BinaryIO) -> None:
    """Write to `file` in the format that `path` names, and warn about what that cannot keep."""
    with blaming(path):
        format_of(path).codec().write(picture, path, file)


def result_map(numbers: NDArray[Any], path: Path) -> Picture:
    """Of `numbers`, (*grid, channels), whose integers are small. Few viewers open 64 bits."""
    is_too_wide = numbers.dtype == np.int64 and format_of(path) != NUMPY
    return map_of(numbers.astype(np.int32) if is_too_wide else numbers)


def placed(picture: Picture, path: Path, inputs: dict[Path, Picture]) -> Picture:
    """Give a result that is bound for `path` the header of the first input of that format.

    One that says where its pixels are goes before one that does not.
    """
    fitting = [other for source, other in inputs.items() if format_of(source) == format_of(path)]
    headed = [other for other in fitting if other.header is not None]
    located = [other for other in headed if other.header and other.header.geometry()]
    model = next(iter(located + headed), picture)
    return picture if model.header is picture.header else picture.placed_like(model)
