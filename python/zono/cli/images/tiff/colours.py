"""From a TIFF's samples to grey or RGB, other channels, and alpha."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from zono import _zono
from zono.cli.images.encoding import Encoding, as_samples
from zono.cli.images.reading import RefusalError
from zono.cli.images.tiff.pages import Page

_GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_RAW = (PHOTOMETRIC.MASK, PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_CMYK_INKS = 1


@dataclass(frozen=True)
class Colours:
    samples: NDArray[Any]
    photometric: int

    is_converted: bool = False
    """Whether the samples are no longer the file's."""


def as_values(page: Page, samples: NDArray[Any]) -> Colours:
    """For samples that stand for themselves, whatever they are shown as."""
    is_kept = page.photometric in (*_GREYS, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
    if page.photometric == PHOTOMETRIC.PALETTE:
        samples = samples.view(np.uint8) if samples.dtype == bool else samples
    elif samples.dtype == np.uint8 and page.bitspersample in range(2, 8):
        samples = np.rint(samples * np.float32(255 / (2**page.bitspersample - 1))).astype(np.uint8)
    return Colours(as_samples(samples), page.photometric if is_kept else PHOTOMETRIC.MINISBLACK)


def as_shown(page: Page, samples: NDArray[Any]) -> Colours:
    """The last axis is the samples of a pixel."""
    values = as_values(page, samples)
    samples = values.samples
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE if samples.dtype.kind == "u":
            white = samples.dtype.type(2 ** max(page.bitspersample, 8) - 1)
            return _with_extras(white - samples[..., :1], samples[..., 1:])
        case PHOTOMETRIC.PALETTE:
            return _with_extras(_looked_up(page.colormap, samples[..., 0]), samples[..., 1:])
        case PHOTOMETRIC.YCBCR:  # Its decoders have converted it.
            return replace(values, photometric=PHOTOMETRIC.RGB)
        case PHOTOMETRIC.SEPARATED if _has_cmyk(page, samples):
            return _with_extras(_to_srgb(samples[..., :4], "cmyk", page), samples[..., 4:])
        case PHOTOMETRIC.CIELAB | PHOTOMETRIC.ICCLAB:
            return _with_extras(_from_lab(page, samples[..., :3]), samples[..., 3:])
    if page.photometric not in (*_GREYS, *_RAW, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED):
        name = getattr(page.photometric, "name", page.photometric)
        raise RefusalError(f"has colours of the kind {name}: save it as grey or RGB")
    return values


def _with_extras(colours: NDArray[Any], extras: NDArray[Any]) -> Colours:
    photometric = PHOTOMETRIC.RGB if colours.shape[-1] == 3 else PHOTOMETRIC.MINISBLACK
    if extras.size > 0:
        colours = np.concatenate([colours, extras.astype(colours.dtype)], axis=-1)
    return Colours(colours, photometric, is_converted=True)


def _looked_up(colour_map: NDArray[np.uint16], indices: NDArray[Any]) -> NDArray[Any]:
    table: NDArray[Any] = colour_map.T
    if indices.itemsize == 1:  # Old programs put 8 bits into the table's 16.
        table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
    _zono.require_room(indices.size * table[0].nbytes)
    shades: NDArray[Any] = table[:, :1] if (table == table[:, :1]).all() else table
    return np.asarray(shades.take(indices, axis=0))


def _has_cmyk(page: Page, samples: NDArray[Any]) -> bool:
    """Other inks are channels."""
    is_cmyk = page.tags.valueof("InkSet", _CMYK_INKS) == _CMYK_INKS
    return bool(is_cmyk and samples.shape[-1] >= 4 and samples.dtype in (np.uint8, np.uint16))


def _from_lab(page: Page, samples: NDArray[Any]) -> NDArray[Any]:
    """Integers hold L up to their greatest, and a and b in 256ths of their range."""
    _zono.require_room(8 * samples.size)
    lab = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        size, levels = samples.itemsize, 2 ** (8 * samples.itemsize)
        lab[..., 0] = samples[..., 0].view(f"u{size}") * np.float32(100 / (levels - 1))
        is_signed = page.photometric == PHOTOMETRIC.CIELAB
        chroma = samples[..., 1:].view(f"i{size}") if is_signed else lab[..., 1:] - levels / 2
        lab[..., 1:] = chroma * np.float32(256 / levels)
    return _to_srgb(lab, "lab", page)


def _to_srgb(samples: NDArray[Any], interpretation: str, page: Page) -> NDArray[Any]:
    from zono.cli.images.vips import as_srgb, to_vips, vips_errors

    with vips_errors(f"its {interpretation.upper()} cannot be converted"):
        image = to_vips(samples, interpretation, page.iccprofile)
        converted = as_srgb(image, 8 if page.dtype.itemsize == 1 else 16).numpy()
    return np.reshape(converted, (*samples.shape[:-1], 3))


def alpha_place(page: Page, channels: int) -> int | None:
    """Among the converted samples, whose last are the extra ones."""
    kinds = enumerate(page.extrasamples, channels - len(page.extrasamples))
    return next((place for place, kind in kinds if kind in _ALPHAS and place > 0), None)


def unmultiplied(page: Page, colours: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    """Only the colours are premultiplied, and not the extra samples after them."""
    if EXTRASAMPLE.ASSOCALPHA not in page.extrasamples:
        return colours
    encoding = Encoding.of(colours.dtype)
    values, opacity = encoding.decode(colours).copy(), encoding.decode(alpha)
    own = values[..., : colours.shape[-1] + 1 - len(page.extrasamples)]
    np.divide(own, opacity, out=own, where=opacity != 0)
    return encoding.encode(values)
