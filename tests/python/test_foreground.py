"""`image.foreground`."""

import numpy as np
import pytest

from zono.image import foreground

torch = pytest.importorskip("torch")
reference = pytest.importorskip("reference_exact")


def disc(height, width):
    y, x = np.indices((height, width)) / max(height, width)
    return np.clip(4 - 12 * np.hypot(y - 0.3, x - 0.4), 0, 1)


@pytest.mark.parametrize(
    "shape", [(1, 1, 3), (1, 2, 1), (1, 70, 2), (33, 1, 1), (24, 48, 3), (49, 101, 5)]
)
@pytest.mark.parametrize("is_noisy", [False, True])
def test_it_follows_its_steps(shape, is_noisy, rng, device, dtype):
    image = rng.uniform(-100, 255, shape).astype(dtype)
    alpha = (rng.random(shape[:2]) if is_noisy else disc(*shape[:2])).astype(dtype)
    expected = reference.foreground(reference.wide(image), reference.wide(alpha))
    found = foreground(image, alpha, device=device)
    np.testing.assert_allclose(found, expected, 0, 255 * (1e-3 if dtype == np.float32 else 1e-9))
    np.testing.assert_array_equal(found[alpha == 1], image[alpha == 1])


def test_a_cut_out_has_no_fringe(device):
    alpha = disc(90, 120)[..., None]
    image = alpha * [200, 30, 30] + (1 - alpha) * [0, 255, 0]
    found = foreground(image, alpha[..., 0], device=device)
    assert np.abs(alpha * (found - [200, 30, 30])).max() < 5
    assert np.abs(alpha * (image - [200, 30, 30])).max() > 50


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_whole_alphas_are_scaled_unless_faint(kind, rng, device):
    image, top = rng.random((20, 30)), np.iinfo(kind).max
    alpha = np.round(top * disc(20, 30)).astype(kind)
    np.testing.assert_allclose(
        foreground(image, alpha, device=device), foreground(image, alpha / top)
    )
    assert np.isfinite(foreground(image, 0 * alpha, device=device)).all()
    with pytest.raises(ValueError, match="alpha is at most 2,"):
        foreground(image, alpha.clip(0, 2), device=device)


@pytest.mark.parametrize(
    ("image", "alpha", "message"),
    [
        (np.ones((2, 3)), np.full((2, 3), 1.5), r"alpha\[0, 0\] is 1.5"),
        (np.ones((1, 2)), [[1, np.nan]], r"alpha\[0, 1\] is nan"),
        ([[1, np.inf]], [[1, 1]], r"image\[0, 1\] is inf"),
        (np.ones((2, 3)), np.ones((3, 2)), "alpha must have shape"),
        (np.ones((0, 3)), np.ones((0, 3)), "at least 1 by 1"),
        (np.ones((2, 3, 4, 5)), np.ones((2, 3)), "image must have shape"),
    ],
)
def test_bad_arguments_are_named(image, alpha, message, device):
    with pytest.raises(ValueError, match=message):
        foreground(image, alpha, device=device)
