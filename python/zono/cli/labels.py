"""Segmentations in files: images or arrays of labels, and arrays of probabilities."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from zono import _zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming, warn
from zono.cli.image_reader import read_image
from zono.cli.image_writer import require_room_for_shape, write_image
from zono.cli.options import require_file
from zono.cli.palette import Palette, read_indices, write_indices
from zono.cli.picture import FLOAT_BITS, Picture, format_of

_MAX_LABELS = 1024


@dataclass(frozen=True)
class Segmentation:
    probabilities: NDArray[Any]
    """(*spatial, labels), or logits. One channel beside two `values` is the second's."""

    values: NDArray[Any]
    """(labels, channels): what stands for each label in a file, with any alpha last."""

    source: Picture | None = None
    """The image that the values are from."""

    palette: Palette | None = None
    """If the values are indices into one."""


def read_segmentation(
    path: Path,
    spatial: tuple[int, ...],
    confidence: float,
    unknown: list[float] | None,
    channel_axis: int,
    logits: bool,
) -> Segmentation:
    """`spatial` is the photograph's shape, and `channel_axis` serves arrays of probabilities."""
    with blaming(path):
        if format_of(path) != "NumPy":
            if logits:
                raise ValueError("is an image of labels, but --logits needs a .npy")
            return _of_picture(path, spatial, confidence, unknown)
        require_file(path)
        array = read_array(path)
        if array.ndim == len(spatial) + 1:
            probabilities = np.moveaxis(array, channel_axis, -1)
        else:
            _require_size(array.shape, spatial)
            probabilities = array[..., None]
            if not logits:
                return _of_samples(path, probabilities, confidence, unknown)
        _require_size(probabilities.shape[:-1], spatial)
        if unknown is not None:
            raise ValueError("holds probabilities, so --unknown has no label to name")
        return Segmentation(probabilities, np.arange(max(probabilities.shape[-1], 2))[:, None])


def require_lossless(path: Path) -> None:
    if format_of(path) == "JPEG":
        raise Failure(f"{path}: JPEG would not keep the labels' values: use .png, .tif or .npy")


def require_room_for_labels(segmentation: Segmentation, path: Path) -> None:
    """Refuse, before any work, a format that cannot hold the result."""
    if format_of(path) != "NumPy":
        channels = _as_picture(segmentation.values, segmentation.source, path).pixels.shape[-1]
        require_room_for_shape((*segmentation.probabilities.shape[:-1], channels), path)


def write_labels(
    segmentation: Segmentation, labels: NDArray[Any], path: Path, file: BinaryIO
) -> None:
    samples = segmentation.values[labels]
    if format_of(path) == "NumPy":
        np.save(file, samples[..., 0] if samples.shape[-1] == 1 else samples)
    elif segmentation.palette is not None and segmentation.source is not None:
        write_indices(samples[..., 0], segmentation.palette, segmentation.source, path, file)
    else:
        write_image(_as_picture(samples, segmentation.source, path), path, file)


def _white(bits: int) -> int:
    return 65535 if bits == 16 else 255


def _require_size(shape: tuple[int, ...], spatial: tuple[int, ...]) -> None:
    if shape != spatial:
        raise ValueError(f"has the shape {shape}, but the image has {spatial}")


def _of_picture(
    path: Path, spatial: tuple[int, ...], confidence: float, unknown: list[float] | None
) -> Segmentation:
    picture = read_image(path)
    _require_size(picture.pixels.shape[:-1], spatial)
    if picture.has_palette:
        indices, palette = read_indices(path, picture)
        rough = _of_samples(path, indices[..., None], confidence, unknown, palette)
        return replace(rough, source=picture, palette=palette)
    if picture.file_format == "JPEG":
        warn(path, "JPEG blurs the edges of labels, and each shade counts as a label")
    samples: NDArray[Any] = picture.pixels
    if picture.alpha is not None:
        samples = np.concatenate([samples, picture.alpha], axis=-1)
    if picture.bits != FLOAT_BITS:
        white = _white(picture.bits)
        samples = np.rint(samples * white).astype(np.min_scalar_type(white))
    return replace(_of_samples(path, samples, confidence, unknown), source=picture)


def _of_samples(
    path: Path,
    samples: NDArray[Any],
    confidence: float,
    unknown: list[float] | None,
    palette: Palette | None = None,
) -> Segmentation:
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
    return Segmentation(table[places.reshape(samples.shape[:-1])], values[is_label])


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


def _as_picture(samples: NDArray[Any], source: Picture | None, path: Path) -> Picture:
    """Whole numbers keep their values, with the depth that they need."""
    is_whole = samples.min() >= 0 and samples.max() <= 65535 and not (samples % 1).any()
    if source is not None and source.bits != FLOAT_BITS:
        return replace(source, pixels=samples / np.float32(_white(source.bits)), alpha=None)
    if is_whole:
        bits = 8 if samples.max() <= 255 else 16
        return Picture(samples / np.float32(_white(bits)), bits=bits)
    if format_of(path) != "TIFF" or (samples.astype(np.float32) != samples).any():
        raise Failure(f"{path}: {format_of(path)} cannot hold the labels' values: use .npy")
    return Picture(samples.astype(np.float32))
