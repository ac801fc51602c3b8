"""`diffuse` and `enhance`."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft, ndimage

import reference_grid as reference
import zono
from zono.image import diffuse, enhance

AGD = np.load(Path(__file__).parents[1] / "data/agd_grids.npz")
SCHEMES = ("explicit", "implicit")


def assert_within_range(result, expected, image, tolerance=1e-4):
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert np.abs(result - expected).max() <= tolerance * np.ptp(image.astype(float))


def check(image, tensors, time, device, scheme="explicit"):
    tensors = np.asarray(tensors, image.dtype)
    result = diffuse(image, tensors, time, scheme=scheme, device=device)
    assert_within_range(result, reference.diffused(image, tensors, time, scheme), image)
    return result


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("grid", [(70, 131), (11, 19, 37), (1, 300), (9, 1, 8), (1, 1)])
@pytest.mark.parametrize("time", [0.01, 12])
def test_agrees_with_the_matrix_function(device, dtype, rng, scheme, grid, time):
    check(rng.random(grid).astype(dtype), reference.random_field(rng, grid), time, device, scheme)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("grid", [(41, 41), (15, 9, 10)], ids=str)
@pytest.mark.parametrize("ratio", [1, 100])
def test_a_thin_insulator_holds(device, dtype, scheme, grid, ratio):
    d, middle = len(grid), grid[0] // 2
    tensors = np.tile(np.linalg.inv(reference.along([3, 2, 1][:d], ratio)), (*grid, 1, 1))
    tensors[middle] = 1e-9 * np.eye(d)
    heat = (np.indices(grid)[0] < middle).astype(dtype)
    result = check(heat, tensors, 200, device, scheme)
    assert abs(result[middle + 1 :].sum()) < 1e-4 * heat.sum()


@pytest.mark.parametrize("grid", [(70, 45), (11, 19, 17)], ids=str)
@pytest.mark.parametrize("share", [0.005, 0.5])
def test_scattered_insulators_limit_the_edges_that_touch_them(device, dtype, rng, grid, share):
    conduction = np.where(rng.random(grid) < share, 10 ** rng.uniform(-5, 0, grid), 1)
    tensors = reference.random_field(rng, grid) * conduction[..., None, None]
    check(rng.random(grid).astype(dtype), tensors, 12, device)


@pytest.mark.parametrize("d", [2, 3])
def test_agrees_with_agd(device, d):
    image = AGD[f"image{d}"]
    result = diffuse(image, AGD[f"tensors{d}"], 0.5, device=device)
    assert_within_range(result, AGD[f"diffused{d}"], image, 3e-4)


@pytest.mark.parametrize("time", [30, 490, 5000])
def test_the_identity_gives_the_heat_equation_at_any_time(device, dtype, rng, time):
    image = (np.cumsum(rng.random((300, 400)) - 0.3, axis=1) + 200).astype(dtype)
    image[100:140] = image.max()
    rates = [2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in image.shape]
    decay = np.exp(-time * np.add.outer(*rates))
    expected = fft.idctn(decay * fft.dctn(image.astype(float)))
    assert_within_range(
        diffuse(image, np.eye(2, dtype=dtype), time, device=device), expected, image
    )


@pytest.mark.parametrize(("scheme", "time"), [("explicit", 2e6), ("implicit", 2e9)])
def test_the_longest_times_keep_the_tolerance(device, dtype, rng, scheme, time):
    grid = (12, 14)
    # Half of the image hardly conducts, so that it is still far from its mean.
    tensors = (
        reference.random_field(rng, grid) * np.where(np.arange(14) < 7, 1, 1 / time)[:, None, None]
    )
    check(rng.random(grid).astype(dtype), tensors, time, device, scheme)


@pytest.mark.parametrize("d", [2, 3])
def test_an_impulse_spreads_with_twice_the_tensor(device, dtype, d):
    tensor = np.linalg.inv(reference.along([3, 1, 2][:d], 20)).astype(dtype)
    impulse = np.zeros([61] * d, dtype)
    impulse[(30,) * d] = 1
    mass = diffuse(impulse, tensor, 3, device=device).ravel().astype(float)
    points = reference.all_points(impulse.shape) - 30
    assert mass.min() > -2e-5
    assert mass.sum() == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(points.T * mass @ points, 6 * tensor, atol=0.01)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("grid", "direction"),
    [
        ((90, 150), (1, 7)),
        ((90, 150), (-9, 10)),
        ((9, 700), (1, 300)),
        ((20, 30), (1, 1000)),
        ((20, 30, 40), (5, -7, 4)),
        ((8, 9, 60), (1, 2, 20)),
    ],
)
def test_long_offsets(device, dtype, rng, scheme, grid, direction):
    tensor = np.outer(direction, direction) + np.diag([0, 1, 1][: len(grid)])
    check(rng.random(grid).astype(dtype), tensor, 0.7, device, scheme)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_channel_is_right_in_its_own_range(device, dtype, rng, scheme):
    grid = (20, 70)
    image = (rng.random((*grid, 35)) * 10.0 ** np.arange(-17, 18)).astype(dtype)
    image[..., 17] += 1000
    tensors = reference.random_field(rng, grid).astype(dtype)
    result = diffuse(image, tensors, 2, scheme=scheme, device=device)
    expected = reference.diffused(image, tensors, 2, scheme)
    for channel in range(35):
        assert_within_range(*(a[..., channel] for a in (result, expected, image)))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 40), min_size=2, max_size=3), st.floats(0, 50), st.integers(1, 4))
def test_keeps_the_mean_and_the_range_and_repeats(device, dtype, grid, time, digits):
    rng = np.random.default_rng(0)
    image = (rng.random(grid) > 0.5).astype(dtype)
    tensors = reference.random_field(rng, grid, 10.0**digits, 0).astype(dtype)
    result = diffuse(image, tensors, time, device=device)
    rounding = 1e-6 if dtype == np.float32 else 1e-11
    assert result.mean(dtype=float) == pytest.approx(image.mean(dtype=float), abs=rounding)
    assert image.min() - 1e-4 <= result.min() <= result.max() <= image.max() + 1e-4
    np.testing.assert_array_equal(result, diffuse(image, tensors, time, device=device))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_no_time_and_constant_images_change_nothing(device, dtype, rng, scheme):
    tensor = np.array([[2, 1], [1, 3]], dtype)
    for image, time in (
        (rng.random((9, 8)) + 3, 0),
        (rng.normal(size=(9, 8)), 0),
        ([[0.1] * 8] * 9, 5),
    ):
        image = np.asarray(image, dtype)
        np.testing.assert_array_equal(
            diffuse(image, tensor, time, scheme=scheme, device=device), image
        )


def test_values_near_the_ends_of_the_type(device, dtype, rng):
    image = rng.uniform(-1, 1, (9, 8)).astype(dtype)
    expected = reference.diffused(image, np.eye(2), 1)
    for scale in (np.finfo(dtype).max, 1e3 * np.finfo(dtype).tiny):
        result = diffuse(image * dtype(scale), np.eye(2, dtype=dtype), 1, device=device)
        assert_within_range(result / dtype(scale), expected, image)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_indefinite_tensor_names_its_pixel(device, dtype, scheme):
    tensors = np.tile(np.eye(2, dtype=dtype), (9, 8, 1, 1))
    tensors[3, 5] = tensors[7, 1] = [[1, 2], [2, 1]]
    with pytest.raises(zono.NotPositiveDefiniteError, match=r"tensors\[3, 5\] is not") as caught:
        diffuse(np.ones((9, 8), dtype), tensors, 1, scheme=scheme, device=device)
    assert caught.value.index == 29
    tensors[8, 2, 0, 1] = np.nan
    with pytest.raises(ValueError, match=r"tensors\[8, 2, 0, 1\] is nan"):
        diffuse(np.ones((9, 8), dtype), tensors, 1, scheme=scheme, device=device)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": [[1, 2], [np.inf, 3]]}, r"image\[1, 0\] is inf"),
        ({"image": np.ones(5)}, "image must have 2 axes"),
        ({"tensors": np.eye(4)}, "tensors must .* d from 2 to 3"),
        ({"tensors": np.ones((4, 5, 2, 2))}, r"tensors must have shape \(5, 4, 2, 2\)"),
        ({"time": -1}, "time must be finite and not negative"),
        ({"time": np.nan}, "time must be finite"),
        ({"time": 3e6}, "time is too long.*1e7"),
        ({"time": 1e300}, "time is too long.*1e7"),
        ({"time": 3e9, "scheme": "implicit"}, "time is too long.*1e10"),
        ({"scheme": "euler"}, "scheme must be"),
    ],
)
def test_diffuse_refuses(device, dtype, changes, message):
    arguments = {"image": np.ones((5, 4), dtype), "tensors": np.eye(2, dtype=dtype), "time": 1}
    with pytest.raises(ValueError, match=message):
        diffuse(**arguments | changes, device=device)


def test_empty_images(device):
    for shape in ((0, 4), (3, 4, 0)):
        assert diffuse(np.ones(shape), np.eye(2), 1, device=device).shape == shape
        assert enhance(np.ones(shape), device=device).shape == shape


def test_every_kind_of_array(library, rng):
    image = rng.random((12, 10, 2), np.float32)
    tensors = reference.random_field(rng, (10, 12)).astype(np.float32)
    result = diffuse(library.array(image).swapaxes(0, 1), library.array(tensors), 1.5)
    turned = image.swapaxes(0, 1)
    assert_within_range(library.numpy(result), reference.diffused(turned, tensors, 1.5), turned)
    assert_within_range(library.numpy(enhance(library.array(image))), enhance(image), image, 1e-3)


@pytest.mark.parametrize("kind", ["coherence", "edge"])
@pytest.mark.parametrize("shape", [(72, 67, 1), (23, 32, 3), (14, 17, 16, 1), (3, 2, 5, 2)])
def test_enhance_follows_its_definition(device, dtype, rng, kind, shape):
    image = ndimage.gaussian_filter(rng.random(shape), 1) * [1, 0.3, 2][: shape[-1]]
    image = image.astype(dtype)
    result = enhance(image, kind=kind, device=device)
    assert_within_range(result, reference.enhanced(image, kind), image, 3e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": 0, "rho": 0, "updates": 1},
        {"sigma": 1.3, "rho": 30, "time": 3, "updates": 2},
        {"sigma": 1000, "rho": 1000, "updates": 1, "alpha": 1},
        {"contrast": 0.2, "alpha": 1e-6, "updates": 1},
    ],
)
@pytest.mark.parametrize("shape", [(24, 21), (21, 24)])
def test_enhance_takes_its_options(device, dtype, rng, options, shape):
    image = rng.random(shape).astype(dtype)
    expected = reference.enhanced(image[..., None], **options)[..., 0]
    assert_within_range(enhance(image, **options, device=device), expected, image)


@pytest.mark.parametrize("kind", ["coherence", "edge"])
@pytest.mark.parametrize("shape", [(40, 44, 1), (20, 24, 3), (12, 13, 14, 1)])
@pytest.mark.parametrize("height", [100, -1e30])
def test_enhance_leaves_the_rest_as_without_spikes(device, dtype, rng, kind, shape, height):
    stripes = np.indices(shape)[1] // 4 % 2
    image = (stripes + rng.normal(0, 0.1, shape)).astype(dtype)
    spikes = np.zeros(shape, bool)
    spikes[(0,) * len(shape)] = spikes[(6,) * (len(shape) - 1)][-1] = True
    result = enhance(np.where(spikes, dtype(height), image), kind=kind, device=device)
    assert np.abs(result - enhance(image, kind=kind, device=device))[~spikes].mean() < 0.002
    np.testing.assert_allclose(result[spikes], height, rtol=0.01)


def test_enhance_sets_aside_only_what_exceeds_the_range_of_the_rest(device, dtype, rng):
    image = rng.random((30, 30, 2)) * [1, 10]
    image[2::5, 2::5] += rng.uniform(-3, 3, (6, 6, 2))
    image = image.astype(dtype)
    assert_within_range(enhance(image, device=device), reference.enhanced(image), image, 3e-4)
    impulse = np.zeros((9, 9), dtype)
    impulse[4, 4] = 1
    assert enhance(impulse, kind="edge", device=device).max() < 0.9


def scattered_holes(rng, grid):
    """A block, the first pixel, and some others."""
    present = rng.random(grid) > 0.05
    present[tuple(slice(extent // 3, extent // 2) for extent in grid)] = present.flat[0] = False
    return present


@pytest.mark.parametrize("kind", ["coherence", "edge"])
@pytest.mark.parametrize("shape", [(70, 90, 1), (31, 33, 3), (12, 13, 14, 2)], ids=str)
@pytest.mark.parametrize("alpha", [0.01, 1e-5])
def test_absent_pixels_affect_nothing_and_stay(device, dtype, rng, kind, shape, alpha):
    image, present = 50 + rng.random(shape).astype(dtype), scattered_holes(rng, shape[:-1])
    options = {"kind": kind, "alpha": alpha, "present": present, "device": device}
    expected = enhance(image, **options)
    assert expected[present].std() < 0.95 * image[present].std()
    np.testing.assert_allclose(expected[present].mean(0), image[present].mean(0), 1e-5)
    for stored in (0, np.nan, -np.inf, np.finfo(dtype).min):
        image[~present] = stored
        result = enhance(image, **options)
        np.testing.assert_array_equal(result[present], expected[present])
        np.testing.assert_array_equal(result[~present], image[~present])
    image[present] = 200
    np.testing.assert_array_equal(enhance(image, **options), image)


@pytest.mark.parametrize("kind", ["coherence", "edge"])
@pytest.mark.parametrize("grid", [(40, 50), (12, 13, 14)], ids=str)
def test_the_image_ends_at_absent_pixels_as_at_its_border(device, dtype, rng, kind, grid):
    """Without blurs, which would mirror a border."""
    image = ndimage.gaussian_filter(rng.random(grid), 1).astype(dtype)
    image[(5,) * len(grid)] = 100
    options = {"kind": kind, "sigma": 0, "rho": 0, "updates": 1, "time": 2, "channel_axis": None}
    padded = np.pad(image, 3, constant_values=np.nan)
    result = enhance(padded, present=np.isfinite(padded), device=device, **options)
    expected = enhance(image, device=device, **options)
    np.testing.assert_allclose(result[np.isfinite(padded)], expected.ravel(), 1e-6, 2e-4)


def test_all_or_no_pixels_may_be_present(device, dtype, rng):
    image, everywhere = rng.random((20, 30)).astype(dtype), np.ones((20, 30), bool)
    result = enhance(image, present=everywhere, device=device)
    assert_within_range(result, enhance(image, device=device), image)
    image[0, 0] = image[3, 4] = np.nan
    np.testing.assert_array_equal(enhance(image, present=~everywhere, device=device), image)
    everywhere[0, 0] = False
    with pytest.raises(ValueError, match=r"image\[3, 4\] is nan"):
        enhance(image, present=everywhere, device=device)
    with pytest.raises(ValueError, match=r"present must have .*\(20, 30\)"):
        enhance(image, present=everywhere.T, device=device)


def test_enhance_finds_the_channels(device, rng):
    cube = rng.random((6, 7, 8))
    for unclear in (cube, cube[:3], cube[None]):
        with pytest.raises(ValueError, match="channel_axis"):
            enhance(unclear, device=device)
    planes = enhance(cube, channel_axis=-1, device=device)
    first = enhance(np.moveaxis(cube, -1, 0), channel_axis=0, device=device)
    np.testing.assert_array_equal(np.moveaxis(first, 0, -1), planes)
    volume = enhance(cube, channel_axis=None, device=device)
    np.testing.assert_array_equal(volume, enhance(cube[..., None], device=device)[..., 0])
    assert np.abs(volume - planes).max() > 0.01


@pytest.mark.parametrize("kind", ["coherence", "edge"])
def test_enhancing_a_constant_image_gives_it_back(device, dtype, kind):
    image = np.full((20, 30, 3), [0, 0.1, -7e20], dtype)
    np.testing.assert_array_equal(enhance(image, kind=kind, device=device), image)


def test_enhance_does_not_depend_on_the_units(device, rng):
    image = rng.random((30, 30), np.float32)
    for scale in (2.0**100, 2.0**-100):
        result = enhance(image * scale, device=device) / scale
        np.testing.assert_array_equal(result, enhance(image, device=device))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": [[1, np.nan]]}, r"image\[0, 1\] is nan"),
        ({"image": np.ones(5)}, "2 or 3 axes"),
        ({"channel_axis": -1}, "2 or 3 axes besides"),
        ({"image": np.ones((3, 3, 3)), "channel_axis": 3}, "channel_axis is 3"),
        ({"kind": "lines"}, "kind must be"),
        ({"updates": 0}, "updates must be from 1 to 100000"),
        ({"sigma": 1001}, "sigma must be from 0 to 1000"),
        ({"rho": -1}, "rho must be from 0 to 1000"),
        ({"alpha": 0}, "alpha must be above 0"),
        ({"contrast": np.nan}, "contrast must be finite"),
        ({"time": 1e12}, "time is too long"),
    ],
)
def test_enhance_refuses(device, changes, message):
    with pytest.raises(ValueError, match=message):
        enhance(**{"image": np.eye(5)} | changes, device=device)


@pytest.mark.parametrize("grid", [(37, 50), (9, 14, 21)], ids=str)
@pytest.mark.parametrize("scheme", ["explicit", "implicit"])
def test_spacing_turns_the_tensors_into_pixels(device, dtype, rng, grid, scheme):
    image, tensors = rng.random(grid).astype(dtype), reference.random_field(rng, grid).astype(dtype)
    for spacing in (np.full(len(grid), 0.7), rng.uniform(0.5, 3, len(grid))):
        expected = reference.diffused(image, tensors / np.outer(spacing, spacing), 3, scheme)
        result = diffuse(image, tensors, 3, scheme=scheme, spacing=spacing, device=device)
        np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize("grid", [(37, 50), (9, 14, 21)], ids=str)
@pytest.mark.parametrize("kind", ["coherence", "edge"])
def test_spacing_scales_the_blurs_and_gradients_of_enhance(device, dtype, rng, grid, kind):
    image, spacing = rng.random((*grid, 2)).astype(dtype), rng.uniform(0.5, 2, len(grid))
    options = {"kind": kind, "updates": 2, "spacing": spacing}
    result = enhance(image, **options, device=device)
    np.testing.assert_allclose(result, reference.enhanced(image, **options), atol=5e-4)


@pytest.mark.parametrize("time", [1e-3, 20, 240])
def test_bands_of_a_large_image_agree_with_float64(device, rng, time):
    image, tensors = (
        rng.random((301, 333, 2), np.float32),
        np.linalg.inv(reference.bumps(333, 2))[:301],
    )
    result = diffuse(image, tensors, time, device=device)
    np.testing.assert_allclose(result, diffuse(image.astype(float), tensors, time), atol=5e-5)
    assert result.mean(dtype=float) == pytest.approx(image.mean(dtype=float), abs=1e-6)


@pytest.mark.parametrize("grid", [(150, 131), (6001, 3), (2, 9001), (29, 27, 25), (2500, 3, 2)])
@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_smooth_and_rough_tensors_side_by_side(device, rng, grid, scale):
    directions = rng.normal(size=(*grid, len(grid)))
    directions.reshape(-1, len(grid))[4000:11000] = [1, 4.3, -2][: len(grid)]
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    tensors = directions[..., None] * directions[..., None, :] + 0.02 * np.eye(len(grid))
    check(rng.random(grid, np.float32), scale * tensors, 3 / scale, device)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (np.diag([1, 0]), "not positive definite"),
        (-np.eye(2), "not positive definite"),
        (np.ones((3, 3)), "not positive definite"),
        (np.diag([1, -1, 3]), "not positive definite"),
        ([[1, 0.2], [0, 1]], "symmetric"),
        ([[1, np.nan], [np.nan, 1]], "nan"),
    ],
)
def test_one_bad_tensor_for_all_pixels_is_refused(device, dtype, tensor, message):
    with pytest.raises((ValueError, zono.NotPositiveDefiniteError), match=message):
        diffuse(np.ones((16,) * len(tensor), dtype), dtype(tensor), 1, device=device)


@pytest.mark.parametrize("rho", [2, 300])
def test_enhance_blurs_a_long_line_as_one(device, dtype, rng, rho):
    image = rng.random((3, 8200)).astype(dtype)
    expected = reference.enhanced(image[..., None], rho=rho, updates=1)[..., 0]
    assert_within_range(enhance(image, rho=rho, updates=1, device=device), expected, image)


@pytest.mark.parametrize("spacing", [0, [1, 2, 3], np.nan, [1, 1e7]])
def test_a_wrong_spacing_is_refused(spacing):
    with pytest.raises(ValueError, match="spacing"):
        diffuse(np.ones((4, 4)), np.eye(2), 1, spacing=spacing)
    with pytest.raises(ValueError, match="spacing"):
        enhance(np.ones((4, 4)), spacing=spacing)
