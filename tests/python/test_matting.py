"""Photo smoothing and matting."""

from pathlib import Path

import numpy as np
import pytest
from skimage import data

import reference_sparse as reference
from zono.image import matte, photo_smooth

STORED = np.load(Path(__file__).parents[1] / "data/matting_images.npz")
PHOTO = data.astronaut()[40:190:2, 150:350:2]


def ring(height, width):
    y, x = np.mgrid[:height, :width]
    radius = np.hypot(y / height - 0.5, x / width - 0.5)
    return np.select([radius < 0.2, radius > 0.45], [1, 0], 0.5)


def test_stored_results(device, dtype):
    is_double = dtype == np.float64
    smooth = photo_smooth(
        (STORED["stylized"] / 255).astype(dtype), STORED["content"], device=device
    )
    alpha = matte((STORED["content"] / 255).astype(dtype), STORED["trimap"], device=device)
    assert smooth.dtype == alpha.dtype == dtype
    np.testing.assert_allclose(smooth, STORED["smooth"], atol=1e-6 if is_double else 1e-5)
    np.testing.assert_allclose(alpha, STORED["alpha"], atol=1e-5 if is_double else 1e-4)


@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
@pytest.mark.parametrize("lam", [1e-6, 1e-4, 10])
def test_smoothing_solves_its_system(channels, lam, device, rng):
    content = np.dstack([PHOTO, PHOTO[::-1]])[..., : channels[0] if channels else 1] / 255
    content = content.reshape(*PHOTO.shape[:2], *channels)
    stylized = rng.uniform(-100, 100, (*PHOTO.shape[:2], 5))
    found = photo_smooth(stylized, content, lam=lam, device=device)
    np.testing.assert_allclose(found, reference.photo_smooth(stylized, content, lam), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (2, 2), (3, 5)])
def test_smoothing_of_tiny_images(shape, device, rng):
    stylized, content = rng.random(shape), rng.random((*shape, 3))
    found = photo_smooth(stylized, content, device=device)
    np.testing.assert_allclose(found, reference.photo_smooth(stylized, content), atol=1e-7)


def test_a_grey_guide_in_three_channels(device, rng):
    content, stylized = np.repeat(PHOTO[..., :1], 3, axis=2), rng.random(PHOTO.shape)
    found = photo_smooth(stylized, content, lam=1e-6, device=device)
    np.testing.assert_allclose(
        found, reference.photo_smooth(stylized, content / 255, 1e-6), atol=1e-7
    )


def test_smoothing_keeps_flat_images_and_has_its_limits(device, rng):
    flat, stylized = np.full(PHOTO.shape, 0.7), rng.random(PHOTO.shape)
    np.testing.assert_allclose(photo_smooth(flat, PHOTO, device=device), flat, atol=1e-9)
    np.testing.assert_allclose(photo_smooth(stylized, PHOTO, lam=1e308, device=device), stylized)
    assert photo_smooth(stylized[..., :0], PHOTO, device=device).shape == (*PHOTO.shape[:2], 0)
    with pytest.raises(ValueError, match=r"lam.*too small"):
        photo_smooth(stylized, PHOTO, lam=1e-30, device=device)


def test_guides_are_scaled_but_the_stylized_image_is_not(device):
    expected = reference.photo_smooth(PHOTO[::-1], PHOTO / 255)
    for content in (PHOTO, PHOTO.astype(np.uint16) * 257, PHOTO.astype(np.float32)):
        found = photo_smooth(PHOTO[::-1], content, device=device)
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=1e-5 * 255)


@pytest.mark.parametrize(("white", "kind"), [(255, "d"), (1023, "int16"), (4095, "uint16")])
def test_a_guide_is_read_by_its_white(white, kind, device, rng):
    guide, trimap = (PHOTO * (white / 255)).astype(kind), ring(*PHOTO.shape[:2])
    alpha, smooth = matte(guide, trimap, device=device), photo_smooth(trimap, guide, device=device)
    np.testing.assert_allclose(alpha, reference.matte(guide / white, trimap), atol=1e-6)
    np.testing.assert_allclose(smooth, reference.photo_smooth(trimap, guide / white), atol=1e-6)


TRIMAPS = {
    "ring": lambda rng, shape: ring(*shape),
    "scribbles": lambda rng, shape: rng.choice([0, 0.5, 1], shape, p=[0.002, 0.996, 0.002]),
    "specks": lambda rng, shape: rng.choice([0.05, 0.5, 0.95], shape, p=[0.48, 0.04, 0.48]),
    "corner": lambda rng, shape: np.pad(ring(20, 30), [(shape[0] - 20, 0), (shape[1] - 30, 0)]),
}


@pytest.mark.parametrize("kind", TRIMAPS)
@pytest.mark.parametrize("channels", [slice(None), 1])
def test_matting_solves_its_system(kind, channels, device, rng):
    image, trimap = PHOTO[..., channels], TRIMAPS[kind](rng, PHOTO.shape[:2])
    alpha = matte(image, trimap, device=device)
    np.testing.assert_allclose(alpha, reference.matte(image / 255, trimap), atol=1e-6)
    np.testing.assert_array_equal(alpha[trimap >= 0.9], 1)
    np.testing.assert_array_equal(alpha[trimap <= 0.1], 0)


def test_one_known_class_is_enough(device):
    trimap = np.full(PHOTO.shape[:2], 0.5)
    trimap[3, 4] = 1
    np.testing.assert_allclose(matte(PHOTO, trimap, device=device), 1, atol=1e-5)
    np.testing.assert_array_equal(matte(PHOTO, 1 - trimap, device=device), 0)


def test_the_limits_count_as_known_in_either_type(device, dtype):
    trimap = np.where(np.eye(3), 0.9, 0.1).astype(dtype)
    np.testing.assert_array_equal(matte(PHOTO[:3, :3] / 255, trimap, device=device), np.eye(3))


def test_each_library(library):
    content, trimap = library.array(STORED["content"]), library.array(STORED["trimap"])
    smooth = photo_smooth(library.array(STORED["stylized"]), content)
    np.testing.assert_allclose(library.numpy(smooth) / 255, STORED["smooth"], atol=1e-5)
    np.testing.assert_allclose(library.numpy(matte(content, trimap)), STORED["alpha"], atol=1e-4)


def with_value(array, index, value):
    array = np.array(array, np.float64)
    array[index] = value
    return array


GUIDE, MARKS = PHOTO[:8, :9] / 255, ring(8, 9)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (photo_smooth, (GUIDE[1:], GUIDE), "same height and width"),
        (photo_smooth, (GUIDE[0, 0], GUIDE), r"stylized must have shape"),
        (photo_smooth, (GUIDE[:0], GUIDE[:0]), "at least 1 by 1"),
        (photo_smooth, (GUIDE, np.dstack([GUIDE] * 2)), "1 to 4 channels"),
        (
            photo_smooth,
            (with_value(GUIDE, (7, 0, 1), np.inf), GUIDE),
            r"stylized\[7, 0, 1\] is inf",
        ),
        (photo_smooth, (GUIDE, with_value(GUIDE, (2, 8, 2), np.nan)), r"content\[2, 8, 2\] is nan"),
        (matte, (GUIDE[:2], MARKS[:2]), "at least 3 by 3"),
        (matte, (GUIDE, MARKS[..., None]), r"trimap must have shape \(8, 9\)"),
        (matte, (GUIDE, with_value(MARKS, (1, 2), 255)), r"trimap\[1, 2\] is 255"),
        (matte, (GUIDE, with_value(MARKS, (1, 2), np.nan)), r"trimap\[1, 2\] is nan"),
        (matte, (with_value(GUIDE, (0, 0, 0), np.nan), MARKS.round()), r"image\[0, 0, 0\] is nan"),
        (matte, (GUIDE, np.full((8, 9), 0.5)), "no known pixel"),
        (matte, (GUIDE, np.uint8(2 * MARKS)), "trimap is at most 2, .* 255 on the foreground"),
        (matte, (GUIDE, np.uint16(255 * MARKS)), "trimap is at most 255, .* 65535 on the fore"),
        (matte, (GUIDE, np.float32(MARKS / 10)), "trimap is at most 0.1"),
    ],
)
def test_bad_images(function, arguments, message, device):
    with pytest.raises(ValueError, match=message):
        function(*arguments, device=device)


@pytest.mark.parametrize("lam", [0, -1, np.nan, np.inf])
def test_bad_lam(lam):
    with pytest.raises(ValueError, match="lam must be positive"):
        photo_smooth(GUIDE, GUIDE, lam=lam)
