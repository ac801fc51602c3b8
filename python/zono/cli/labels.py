"""Segmentations in files: images or arrays of labels, and arrays of probabilities."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zono import _zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming, warn
from zono.cli.images.encoding import Encoding
from zono.cli.images.formats import NUMPY, format_of, placed, read_image
from zono.cli.images.picture import Palette, Picture, map_of
from zono.cli.options import require_file

_MAX_LABELS = 1024


@dataclass(frozen=True)
class Segmentation:
    probabilities: NDArray[Any]
    """(*grid, labels), or logits. One channel beside two `values` is the second's."""

    values: NDArray[Any]
    """(labels, channels): what stands for each label in a file, with any alpha last."""

    source: Picture
    """What the result is like."""

    are_indices: bool = False
    """Whether the values only count the channels of the file, and so have no type there."""

    def blank(self, path: Path, inputs: dict[Path, Picture]) -> Picture:
        """The result, before it has its labels."""
        picture, target = self.source, format_of(path)
        keeps_type = target.is_array or (target.holds_any_number and picture.header is not None)
        if target != NUMPY and (self.are_indices or not keeps_type):
            picture = replace(picture, encoding=self._narrowed(path))
        return self.painted(placed(picture, path, inputs), None)

    def painted(self, blank: Picture, labels: NDArray[Any] | None) -> Picture:
        values = self.values
        if not blank.encoding.is_rescaled:
            values = values.astype(blank.encoding.dtype)
        shape = (*self.probabilities.shape[:-1], values.shape[-1])
        samples = np.broadcast_to(values[0], shape) if labels is None else values[labels]
        if blank.alpha is None:
            return replace(blank, pixels=samples)
        return replace(blank, pixels=samples[..., :-1], alpha=samples[..., -1:])

    def _narrowed(self, path: Path) -> Encoding:
        """Whole numbers keep their values, with the depth that they need."""
        values, encoding = self.values, self.source.encoding
        if encoding.dtype in (np.uint8, np.uint16):
            return encoding
        if values.min() >= 0 and values.max() <= 65535 and not (values % 1).any():
            return Encoding(np.min_scalar_type(int(values.max())))
        if not format_of(path).holds_any_number:
            name = format_of(path).name
            raise Failure(f"{path}: {name} cannot hold the labels' values: use .tif or .npy")
        return encoding


def require_lossless(path: Path) -> None:
    if format_of(path).is_lossy:
        raise Failure(f"{path}: JPEG would not keep the labels' values: use .png, .tif or .npy")


def read_segmentation(
    path: Path,
    image: Picture,
    confidence: float,
    unknown: list[float] | None,
    channel_axis: int | str | None,
    logits: bool,
) -> Segmentation:
    with blaming(path):
        if logits and not format_of(path).is_array:
            raise ValueError("is an image of labels, but --logits needs a .npy or NIfTI")
        read = _read_array if format_of(path) == NUMPY else _read_picture
        source, holds_probabilities = read(path, image, channel_axis)
        if source.grid != image.grid:
            raise ValueError(f"has the shape {source.grid}, but the image has {image.grid}")
        numbers = source.in_own_units()
        if logits or holds_probabilities:
            if unknown is not None:
                raise ValueError("holds probabilities, so --unknown has no label to name")
            indices = np.arange(max(source.channels, 2))[:, None]
            model = map_of(np.broadcast_to(indices[0], (*source.grid, 1))).placed_like(source)
            return Segmentation(numbers, indices, model, are_indices=True)
        if source.is_lossy:
            warn(path, "JPEG blurs the edges of labels, and each shade counts as a label")
        samples = numbers if source.alpha is None else source.samples()
        probabilities, values = _of_samples(path, samples, confidence, unknown, source.palette)
        model = replace(source, encoding=source.encoding.unscaled())
        return Segmentation(probabilities, values, model)


def _read_array(path: Path, image: Picture, channel_axis: int | str | None) -> tuple[Picture, bool]:
    """The labels, and whether its channels are their probabilities."""
    require_file(path)
    array = read_array(path)
    if array.ndim != len(image.grid) + 1:
        return map_of(array[..., None], image.frame_axes), False
    axis = channel_axis if isinstance(channel_axis, int) else -1
    return map_of(np.moveaxis(array, axis, -1), image.frame_axes), True


def _read_picture(
    path: Path, image: Picture, channel_axis: int | str | None
) -> tuple[Picture, bool]:
    """The same. Many programs give a volume of labels a last axis of 1."""
    picture = read_image(path, channel_axis, keeps_indices=True)
    if len(picture.array_axes or ()) <= len(picture.space):
        return picture, False
    if picture.frames:
        by_label = np.moveaxis(picture.pixels, 0, -1).reshape(*picture.space, -1)
        return replace(picture, pixels=by_label, frame_axes=0), True
    return picture, bool((picture.in_own_units() % 1).any())


def _of_samples(
    path: Path,
    samples: NDArray[Any],
    confidence: float,
    unknown: list[float] | None,
    palette: Palette | None,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The probabilities and the values of a `Segmentation`."""
    values, places = _distinct_rows(samples.reshape(-1, samples.shape[-1]))
    if unknown is None:
        is_label = np.ones(len(values), bool)
    elif palette is None:
        is_label = ~_matches(values, unknown)
    else:
        is_label = ~_matches_in_palette(values[:, 0], palette, unknown)
    if not is_label.any():
        raise ValueError("has no label but the unknown one")
    if unknown is not None and is_label.all():
        examples = "; ".join(",".join(map(str, value)) for value in values[:8])
        warn(path, f"no pixel has the value of --unknown; its values include {examples}")
    count = int(is_label.sum())
    if count > 1 and confidence * count <= 1:
        raise ValueError(
            f"has {count} labels, so --confidence must be above 1/{count}, not {confidence}: "
            "a pixel's label would be no likelier than the others"
        )
    table = np.full((len(values), count), 1 / count, np.float32)
    table[is_label] = np.where(np.eye(count), confidence, (1 - confidence) / max(count - 1, 1))
    _zono.require_room(table[0].nbytes * len(places))
    return table[places.reshape(samples.shape[:-1])], values[is_label]


def _distinct_rows(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The rows in ascending order, and each one's place among them; faster than NumPy's way."""
    if not np.isfinite(rows).all():
        raise ValueError("has a label that is not a finite number")
    places = np.zeros(len(rows), np.intp)
    for column in rows.T:
        levels, ranks = np.unique(column, return_inverse=True)
        _, firsts, places = np.unique(
            places * len(levels) + ranks, return_index=True, return_inverse=True
        )
        if len(firsts) > _MAX_LABELS:
            raise ValueError(
                f"has over {_MAX_LABELS} distinct values, the limit for labels: "
                "was it resized smoothly, or saved with loss? Probabilities need an axis of labels"
            )
    return rows[firsts], places


def _matches(values: NDArray[Any], wanted: list[float]) -> NDArray[np.bool_]:
    """One number is a grey. Alpha counts only if it is given."""
    channels = values.shape[1]
    colours = 1 if channels < 3 else 3
    if len(wanted) not in (1, colours, channels):
        raise ValueError(f"has {channels} channels, but --unknown has {len(wanted)} numbers")
    target = np.array(wanted, values.dtype if values.dtype.kind == "f" else None)
    is_equal: NDArray[np.bool_] = (values[:, : max(colours, len(wanted))] == target).all(axis=1)
    return is_equal


def _matches_in_palette(
    indices: NDArray[Any], palette: Palette, wanted: list[float]
) -> NDArray[np.bool_]:
    """Several numbers are a colour. One is an index or a grey, whichever the image has."""
    by_colour = _matches(palette.rgba()[indices], wanted)
    by_index: NDArray[np.bool_] = indices == wanted[0]
    if len(wanted) > 1 or not by_index.any():
        return by_colour
    if by_colour.any() and (by_colour != by_index).any():
        number = f"{wanted[0]:g}"
        colour = ",".join(map(str, palette.rgba()[int(wanted[0]), :3]))
        raise ValueError(
            f"--unknown {number} may be the index {number}, of the colour {colour}, or the grey of "
            f"the index {indices[by_colour & ~by_index][0]}: give the colour as three numbers"
        )
    return by_index
