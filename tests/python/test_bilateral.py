import numpy as np
import pytest
from skimage import data

import reference
from on_lattice import bilateral
from reference import assert_close


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (37, 53), (70, 171)])
def test_a_photograph(device, dtype, shape):
    image = data.astronaut()[: shape[0], 300 : 300 + shape[1]].astype(dtype)
    assert_close(bilateral(image, 4, 16, device=device), reference.bilateral(image, 4, 16))


def test_a_large_grey_photograph_of_bytes(device):
    image = data.camera()[:501, :499]
    result = bilateral(image, 3, 10, device=device)
    assert result.dtype == np.float32
    assert_close(result, reference.bilateral(image[..., None], 3, 10)[..., 0])


def test_sigmas_and_origin_for_each_axis(device, rng):
    image = rng.random((9, 12, 15, 2))
    settings = {"sigma_space": (1.5, 2, 3.5), "sigma_range": [0.3, 0.7], "origin": (4, -7, 100)}
    result = bilateral(image, **settings, spatial_ndim=3, device=device)
    assert_close(result, reference.bilateral(image, **settings))


@pytest.mark.parametrize("shape", [(50,), (6, 7, 8), (3, 4, 5, 6), (5, 9, 140)])
def test_without_a_channel_axis_all_axes_are_spatial(device, rng, shape):
    volume = rng.random(shape)
    result = bilateral(volume, 2, 0.3, channel_axis=None, device=device)
    assert_close(result, reference.bilateral(volume[..., None], 2, 0.3)[..., 0])


@pytest.mark.parametrize("channel_axis", [0, 1, 2, 3, -1, -3])
def test_batches_in_any_layout(device, rng, channel_axis):
    images = rng.random((4, 11, 135, 3))
    expected = np.stack([reference.bilateral(image, 2, 0.4) for image in images])
    moved = np.moveaxis(images, -1, channel_axis).copy()
    result = bilateral(moved, 2, 0.4, channel_axis=channel_axis, device=device)
    assert result.flags.c_contiguous
    assert_close(np.moveaxis(result, channel_axis, -1), expected)


@pytest.mark.parametrize("batch", [(), (1,), (2,)])
@pytest.mark.parametrize("channels", [(), (1,), (4,)])
@pytest.mark.parametrize("channels_first", [False, True])
def test_guides(device, rng, batch, channels, channels_first):
    images = rng.random((2, 10, 13, 3))
    guide = rng.random((*batch, 10, 13, *channels))
    guides = np.broadcast_to(
        guide if channels else guide[..., None], (2, 10, 13, *(channels or [1]))
    )
    expected = np.stack(
        [reference.bilateral(i, 2, 0.4, g) for i, g in zip(images, guides, strict=True)]
    )
    if channels_first:
        images, expected = np.moveaxis(images, -1, 1), np.moveaxis(expected, -1, 1)
        guide = np.moveaxis(guide, -1, -3) if channels else guide
    result = bilateral(
        images, 2, 0.4, guide=guide, channel_axis=1 if channels_first else -1, device=device
    )
    assert_close(result, expected)


def test_a_grey_image_with_a_colour_guide(device, rng):
    image, guide = rng.random((10, 13)), rng.random((10, 13, 3))
    expected = reference.bilateral(image[..., None], 2, 0.4, guide)[..., 0]
    assert_close(bilateral(image, 2, 0.4, guide=guide, device=device), expected)


def test_tiles_with_a_halo_equal_the_whole(device):
    image = data.astronaut()[:120, 200:330].astype(np.float64)
    halo = int(np.ceil(np.sqrt(6 * 6) * 3))
    tile = image[50 - halo : 70 + halo, 60 - halo : 90 + halo]
    result = bilateral(tile, 3, 20, origin=(50 - halo, 60 - halo), device=device)
    assert_close(
        result[halo:-halo, halo:-halo], bilateral(image, 3, 20, device=device)[50:70, 60:90]
    )


@pytest.mark.parametrize("shape", [(0, 0), (0, 5, 3), (5, 0, 3), (5, 5, 0), (0, 4, 4, 3)])
def test_empty_images(device, shape):
    assert bilateral(np.ones(shape), 1, 1, device=device).shape == shape


def with_nan(shape, index):
    array = np.ones(shape)
    array[index] = np.nan
    return array


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"sigma_space": 0}, ValueError, "sigma_space must be positive"),
        ({"sigma_range": -1}, ValueError, "sigma_range must be positive"),
        ({"sigma_range": np.nan}, ValueError, "sigma_range must be positive"),
        ({"sigma_space": np.inf}, ValueError, "sigma_space must be finite"),
        ({"sigma_space": [1, 2, 3]}, ValueError, "one for each of the 2 spatial axes"),
        ({"sigma_range": [1, 2]}, ValueError, "one for each of the 3 channels"),
        ({"sigma_space": [[1, 2]]}, ValueError, "sigma_space"),
        ({"sigma_space": "wide"}, TypeError, "sigma_space"),
        ({"sigma_space": 1e-7}, ValueError, "sigma_space .* 1e7"),
        ({"origin": 10**9}, ValueError, "sigma_space .* 1e7"),
        ({"origin": np.nan}, ValueError, "origin must be finite"),
        ({"sigma_range": 1e-8}, ValueError, r"image\[0, 0, 0\] .* 1e7 times sigma_range"),
        ({"image": np.ones(5)}, ValueError, "too few axes"),
        ({"image": np.ones((5, 6, 15))}, ValueError, "at most 16"),
        ({"image": with_nan((5, 6, 3), (4, 1, 2))}, ValueError, r"image\[4, 1, 2\] is nan"),
        ({"image": with_nan((3, 5, 6), (2, 4, 1)), "channel_axis": 0}, ValueError, r"\[2, 4, 1\]"),
        ({"guide": with_nan((5, 6), (4, 1))}, ValueError, r"guide\[4, 1\] is nan"),
        ({"guide": np.ones((6, 5))}, ValueError, "guide must have the image's shape"),
        ({"channel_axis": 3}, ValueError, "channel_axis is 3"),
        ({"channel_axis": "last"}, ValueError, "channel_axis"),
        ({"channel_axis": 1.0}, TypeError, "channel_axis"),
        ({"spatial_ndim": 3}, ValueError, "too few axes"),
        ({"spatial_ndim": 0}, ValueError, "spatial_ndim"),
        ({"spatial_ndim": 2**64}, ValueError, "spatial_ndim"),
    ],
)
def test_bad_input_is_named_and_the_next_call_works(device, change, error, message):
    good = {"image": np.ones((5, 6, 3)), "sigma_space": 2, "sigma_range": 1, "device": device}
    with pytest.raises(error, match=message):
        bilateral(**{**good, **change})
    assert_close(bilateral(**good), good["image"])
