"""`image.dense_crf`."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import reference_crf as reference
from reference import assert_close
from shell import run_script
from zono.image import dense_crf

CASES = np.load(Path(__file__).parents[1] / "data" / "pydensecrf.npz")

# Weak terms, so that rounding does not grow from step to step.
GENTLE = {"iterations": 3, "weight_smooth": 0.7, "weight": 1.3, "sigma_space": 7.3}


def example(rng, spatial, labels, channels, dtype=np.float64):
    probabilities = rng.dirichlet(np.ones(max(labels, 2)), spatial)[..., :labels]
    return probabilities.astype(dtype), rng.uniform(0, 60, (*spatial, channels)).astype(dtype)


def test_matches_pydensecrf(device):
    result = dense_crf(CASES["probabilities"], CASES["image"], device=device)
    assert result.dtype == np.float32
    errors = abs(result.reshape(-1, 3).T - CASES["q_default"])
    assert np.median(errors) < 1e-5
    assert errors.mean() < 2e-4
    assert errors.max() < 0.03


@pytest.mark.parametrize(
    ("spatial", "labels", "channels"),
    [
        ((35, 131), 21, 3),  # Patches, with ragged ones on both edges.
        ((13, 17), 1, 1),
        ((13, 17), 2, 1),
        ((13, 17), 5, 2),
        ((13, 17), 32, 3),
        ((13, 27), 70, 3),  # More shared memory than a block gets unasked.
        ((13, 27), 300, 3),  # More than it can get.
        ((13, 17), 3, 9),  # The terms' tiles differ.
        ((5, 6, 7), 4, 3),
        ((300,), 3, 1),
        ((1, 1), 3, 3),
    ],
)
def test_follows_the_formula(device, dtype, rng, spatial, labels, channels):
    arrays = example(rng, spatial, labels, channels, dtype)
    result = dense_crf(*arrays, spatial_ndim=len(spatial), device=device, **GENTLE)
    assert result.dtype == dtype
    assert_close(result, reference.dense_crf(*arrays, **GENTLE))


@pytest.mark.parametrize("labels", [1, 6, 300])
def test_a_compatibility_and_a_sigma_for_each_axis(device, dtype, rng, labels):
    arrays = example(rng, (12, 23), labels, 2, dtype)
    options = GENTLE | {
        "compatibility": rng.normal(size=[max(labels, 2)] * 2).astype(dtype),
        "sigma_smooth": [1.1, 2.3],
        "sigma_space": [9, 4],
        "sigma_range": [11, 17],
    }
    assert_close(
        dense_crf(*arrays, device=device, **options), reference.dense_crf(*arrays, **options)
    )


@pytest.mark.parametrize("spatial", [(5, 7), (20, 130)])
def test_batches_and_layouts(device, rng, spatial):
    probabilities, images = example(rng, (3, *spatial), 4, 2)

    def expected(images):
        pairs = zip(probabilities, images, strict=True)
        return np.stack([reference.dense_crf(*pair, **GENTLE) for pair in pairs])

    def run(*arrays, **options):
        return dense_crf(*arrays, device=device, **GENTLE, **options)

    first = [np.moveaxis(array, -1, 1).copy() for array in (probabilities, images)]
    assert_close(run(probabilities, images), expected(images))
    assert_close(np.moveaxis(run(*first, channel_axis=1), 1, -1), expected(images))
    assert_close(run(probabilities, images[..., 0]), expected(images[..., :1]))
    assert_close(run(probabilities, images[0]), expected([images[0]] * 3))
    assert run(probabilities[:0], images[:0]).shape == (0, *spatial, 4)


def test_any_kind_of_array_and_strides(library, rng):
    probabilities, image = example(rng, (8, 18), 6, 3, np.float32)
    image = image.astype(np.uint8)
    arrays = library.array(probabilities)[:, ::2, ::2], library.array(image)[:, ::2]
    expected = reference.dense_crf(probabilities[:, ::2, ::2], image[:, ::2], **GENTLE)
    assert_close(library.numpy(dense_crf(*arrays, **GENTLE)), expected)


def test_no_iterations_give_the_clipped_probabilities(device):
    result = dense_crf([[[0, 0.5, 1.5, -0.5]]], [[0]], iterations=0, device=device)
    assert_allclose(result[0, 0], np.array([1e-5, 0.5, 1, 1e-5]) / 1.50002, rtol=1e-12)


def test_a_million_pixels_on_a_few_vertices(device):
    probabilities = np.broadcast_to(np.float32([0.3, 0.7]), (1000, 1000, 2))
    options = {"iterations": 1, "sigma_space": 1e9, "weight": 1, "weight_smooth": 0}
    result = dense_crf(probabilities, np.zeros((1000, 1000), np.uint8), device=device, **options)
    odds = np.array([0.3, 0.7]) * np.exp([0.3, 0.7])
    assert abs(result - odds / odds.sum()).max() < 1e-5


@given(st.integers(1, 9), st.integers(1, 40), st.integers(2, 9), st.integers(0, 2**32 - 1))
def test_renaming_the_labels_renames_the_result(device, height, width, labels, seed):
    rng = np.random.default_rng(seed)
    probabilities, image = example(rng, (height, width), labels, 3)
    order = rng.permutation(labels)
    result = dense_crf(probabilities, image, device=device)
    assert_allclose(result.sum(axis=-1), 1)
    renamed = dense_crf(probabilities[..., order], image, device=device)
    assert_allclose(renamed, result[..., order], atol=1e-9)


@pytest.mark.parametrize("iterations", [0, 1, 3])
@pytest.mark.parametrize("labels", [1, 2, 21])
def test_logits_give_the_logarithm_of_the_same(device, dtype, rng, labels, iterations):
    probabilities, image = example(rng, (13, 17), labels, 3, dtype)
    probabilities = probabilities.clip(1e-3, 0.999)
    there, back = (special.logit, special.expit) if labels == 1 else (np.log, np.exp)
    options = GENTLE | {"iterations": iterations}
    result = dense_crf(there(probabilities), image, logits=True, device=device, **options)
    assert_close(back(result), reference.dense_crf(probabilities, image, **options))


def test_logits_neither_underflow_nor_bring_back_a_forbidden_label(device, dtype):
    logits, image = np.tile(dtype([0, -5000, -np.inf]), (4, 5, 1)), np.zeros((4, 5), dtype)
    result = dense_crf(logits, image, logits=True, device=device)
    assert_allclose(result, np.broadcast_to([0, -5013, -np.inf], result.shape), atol=2)
    assert np.isneginf(dense_crf(logits[..., 2:], image, logits=True, device=device)).all()


@pytest.mark.parametrize(
    ("white", "offset", "kind"),
    [
        (1, 0, "f"),
        (1, -0.5, "d"),
        (255, 0, "f"),
        (255, -128, "d"),
        (4095, 9000, "d"),
        (65535, 0, "uint16"),
        (65535, -32768, "int16"),
        (2**32 - 1, 0, "uint32"),
    ],
)
def test_the_default_sigma_range_follows_white(device, rng, white, offset, kind):
    probabilities, photo = example(rng, (13, 17), 3, 3)
    photo = photo.astype(np.uint8)
    photo[0, 0] = 255
    image = (photo * (white / 255) + offset).astype(kind)
    expected = reference.dense_crf(probabilities, photo + offset * 255 / white, **GENTLE)
    assert_allclose(dense_crf(probabilities, image, device=device, **GENTLE), expected, atol=1e-5)


def test_a_dark_uint8_image_keeps_its_white(library, rng):
    probabilities, image = example(rng, (8, 9), 3, 3, np.float32)
    image = (image / 10).astype(np.uint8)
    result = dense_crf(library.array(probabilities), library.array(image), **GENTLE)
    assert_close(library.numpy(result), reference.dense_crf(probabilities, image, **GENTLE))


def with_bad(shape, index, value):
    array = np.ones(shape)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"probabilities": np.ones((4, 5))}, r"probabilities of shape \(4, 5\) has too few axes"),
        ({"probabilities": np.ones((4, 5, 0))}, "at least one label"),
        ({"probabilities": with_bad((4, 5, 2), (1, 2, 1), np.inf)}, r"probabilities\[1, 2, 1\]"),
        ({"probabilities": with_bad((4, 5, 2), (3, 0, 1), -0.6)}, r"ies\[3, 0, 1\].*logits=True"),
        ({"probabilities": with_bad((4, 5, 1), (3, 2, 0), 1.6)}, r"ies\[3, 2, 0\].*logits=True"),
        ({"probabilities": with_bad((4, 5, 1), (3, 2, 0), np.inf), "logits": True}, r"\[3, 2, 0\]"),
        ({"probabilities": with_bad((4, 5, 2), (1, 2, 1), np.nan), "logits": True}, r"\[1, 2, 1\]"),
        ({"probabilities": with_bad((4, 5, 2), (1, 2), -np.inf), "logits": True}, r"\[1, 2\], wh"),
        ({"image": with_bad((4, 5, 3), 0, -0.6)}, "no known scale: give sigma_range"),
        ({"image": with_bad((4, 5, 3), 0, 16)}, "no known scale: give sigma_range"),
        ({"sigma_range": []}, "sigma_range must be one number"),
        ({"image": np.ones((5, 4, 3))}, r"image must have the probabilities' shape \(4, 5\)"),
        ({"image": np.ones((4, 5, 15))}, "at most 16"),
        ({"image": with_bad((4, 5), (3, 1), np.nan)}, r"image\[3, 1\] is nan"),
        ({"compatibility": np.ones(2)}, r"compatibility must have shape \(2, 2\)"),
        ({"compatibility": [[0, np.nan], [0, 0]]}, r"compatibility\[0, 1\]"),
        ({"iterations": 100_001}, "iterations must be from 0 to 100000"),
        ({"sigma_smooth": 0}, "sigma_smooth must be positive"),
        ({"sigma_smooth": 1e-9}, "sigma_smooth is 1e-09"),
        ({"sigma_range": [1, 2]}, "sigma_range must be one number"),
        ({"weight": np.nan}, "weight must be finite"),
        ({"weight": 1e308, "compatibility": np.full((2, 2), 1e9)}, "not finite"),
        ({"channel_axis": 3}, "channel_axis is 3"),
    ],
)
def test_bad_arguments(device, change, message):
    arguments = {"probabilities": np.ones((4, 5, 2)), "image": np.ones((4, 5, 3))}
    with pytest.raises(ValueError, match=message):
        dense_crf(**arguments | change, device=device)
    assert_allclose(dense_crf(**arguments, device=device), 0.5)


def test_ctrl_c_ends_a_long_inference(device):
    run_script(f"""
        import signal, time, numpy as np, zono
        arrays = np.ones((500, 500, 21), np.float32), np.zeros((500, 500), np.float32)
        zono.image.dense_crf(*arrays, iterations=1, device="{device}")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        start = time.monotonic()
        try:
            zono.image.dense_crf(*arrays, iterations=100_000, device="{device}")
        except KeyboardInterrupt:
            assert time.monotonic() - start < 1.3
        else:
            raise AssertionError
    """)


def test_memory_stays_level_over_the_iterations():
    run_script("""
        import resource, numpy as np, zono
        arrays = np.ones((100, 100, 21), np.float32), np.zeros((100, 100), np.float32)
        def peak_kb(iterations):
            zono.image.dense_crf(*arrays, iterations=iterations, device="cpu")
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert peak_kb(5) + 20_000 > peak_kb(300)
    """)
