"""`compat.pydensecrf`, against the results of pydensecrf itself."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import zono
import zono.compat.pydensecrf.densecrf as dcrf
from zono.compat.pydensecrf import utils

CASES = dict(np.load(Path(__file__).parents[1] / "data" / "pydensecrf.npz"))
UNARY, FEATURES, IMAGE = CASES["unary"], CASES["features"], CASES["image"]
PIXEL_UNARY = utils.unary_from_softmax(np.moveaxis(CASES["probabilities"], -1, 0))


def assert_matches(result, expected):
    """But for a few pixels on the faces of simplices."""
    assert (result.dtype, result.shape) == (np.float32, expected.shape)
    errors = abs(result - expected)
    assert np.median(errors) < 1e-5
    assert errors.mean() < 2e-4
    assert errors.max() < 0.03


def model(device, unary=UNARY, compat=0.7, **options):
    crf = dcrf.DenseCRF(120, 3, device)
    crf.setUnaryEnergy(unary)
    crf.addPairwiseEnergy(FEATURES, compat, **options)
    return crf


@pytest.mark.parametrize(
    ("name", "gaussian", "bilateral", "steps"),
    [
        ("q_default", (3, 3), (80, 13, IMAGE, 10), 5),
        ("q_axes", ((1.7, 2.9), 2), ((11.3, 6.1), (17.3, 23.9, 29.1), IMAGE / 1, 4), 3),
    ],
)
def test_images(device, name, gaussian, bilateral, steps):
    crf = dcrf.DenseCRF2D(32, 24, 3, device=device)
    crf.setUnaryEnergy(PIXEL_UNARY)
    crf.addPairwiseGaussian(*gaussian, kernel=dcrf.FULL_KERNEL)
    crf.addPairwiseBilateral(*bilateral, normalization=dcrf.NORMALIZE_SYMMETRIC)
    assert_matches(crf.inference(steps), CASES[name])


@pytest.mark.parametrize("normalization", dcrf.NormalizationType)
@pytest.mark.parametrize("kind", ["scalar", "vector", "matrix"])
def test_normalizations_and_costs(device, normalization, kind):
    crf = model(device, compat=CASES.get(kind, 0.7), normalization=normalization)
    expected = CASES[f"q_{normalization.name}_{kind}"]
    assert_allclose(crf.inference(2), expected, atol=1e-5)
    state, *scratch = crf.startInference()
    for _ in range(2):
        crf.stepInference(state, *scratch)
    assert_allclose(state, expected, atol=1e-5)


def test_the_divergence(device):
    crf = model(device)
    state, *scratch = crf.startInference()
    for expected in CASES["kl"]:
        assert crf.klDivergence(state) == pytest.approx(expected, rel=1e-5)
        crf.stepInference(state, *scratch)


@pytest.mark.parametrize("terms", [2, 3, 5])
def test_terms_add_up(device, terms):
    crf = model(device, compat=0.7 / terms)
    for _ in range(terms - 1):
        crf.addPairwiseEnergy(FEATURES, 0.7 / terms)
    assert_allclose(crf.inference(2), CASES["q_NORMALIZE_SYMMETRIC_scalar"], atol=1e-5)


def test_a_term_over_pixels_beside_one_over_features(device, rng):
    image, unary = rng.uniform(0, 50, (33, 130, 3)), rng.uniform(0, 2, (3, 33 * 130))
    models = [dcrf.DenseCRF2D(130, 33, 3, device) for _ in range(2)]
    models[0].addPairwiseBilateral(8, 16, image, 1)
    features = utils.create_pairwise_bilateral((8, 8), 16, image, chdim=2)
    models[1].addPairwiseEnergy(features[[1, 0, 2, 3, 4]], 1)
    for crf in models:
        crf.addPairwiseGaussian(2, 1)
        crf.setUnaryEnergy(unary)
    assert_allclose(models[0].inference(2), models[1].inference(2), atol=1e-5)


def test_unaries_of_any_kind(library):
    expected = CASES["q_NORMALIZE_SYMMETRIC_scalar"]
    strided = library.array(UNARY.T.repeat(2, axis=0))[::2].T
    assert_allclose(library.numpy(model(None, strided).inference(2)), expected, atol=1e-5)


def test_the_ways_to_set_a_unary(device, rng):
    crf = dcrf.DenseCRF(120, 3, device)
    assert_allclose(crf.inference(2), 1 / 3, rtol=1e-6)
    weights = rng.normal(size=(3, 3))
    for assign, energies in [
        (lambda: crf.setUnaryEnergy(UNARY.astype(">f8")), UNARY),
        (lambda: crf.setUnaryEnergy(weights, FEATURES), weights @ FEATURES),
        (lambda: crf.setUnary(dcrf.ConstUnary(UNARY.tolist())), UNARY),
        (lambda: crf.setUnary(dcrf.LogisticUnary(weights, FEATURES)), weights @ FEATURES),
    ]:
        assign()
        assert_allclose(crf.inference(1), softmax(-energies, axis=0), atol=1e-6)


def test_an_infinite_energy_forbids_a_label(device):
    unary = UNARY.copy()
    unary[1, ::2] = np.inf
    crf = model(device, unary)
    result = crf.inference(3)
    assert_array_equal(result[1, ::2], 0)
    assert_allclose(result, model(device, unary.clip(max=200)).inference(3), atol=1e-6)
    assert np.isfinite(crf.klDivergence(result))


def with_bad(array, index, value):
    array = array.astype(np.float64)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("setUnaryEnergy", [UNARY.T], r"shape \(3, 120\), not \(120, 3\)"),
        ("setUnaryEnergy", [UNARY, FEATURES], r"\(labels, k\) and \(k, n\)"),
        ("setUnaryEnergy", [with_bad(UNARY, (2, 7), np.nan)], r"unary\[2, 7\] is nan"),
        ("setUnaryEnergy", [with_bad(UNARY, (1, 9), -np.inf)], r"unary\[1, 9\] is -inf"),
        ("setUnaryEnergy", [with_bad(UNARY, np.s_[:, 5], np.inf)], r"unary\[:, 5\] is all"),
        ("addPairwiseEnergy", [FEATURES.T, 1], r"shape \(d, 120\)"),
        ("addPairwiseEnergy", [with_bad(FEATURES, (0, 4), np.inf), 1], r"features\[0, 4\]"),
        ("addPairwiseEnergy", [FEATURES, [1, 2]], r"shape \(3,\)"),
        ("addPairwiseEnergy", [FEATURES, np.ones((3, 2))], r"shape \(3, 3\)"),
        ("addPairwiseEnergy", [FEATURES, np.nan], "must be finite"),
        ("addPairwiseEnergy", [FEATURES, 1, 1, 4], "normalization must be from 0 to 3"),
        ("addPairwiseGaussian", [(1, 2, 3), 1], "sxy must be one positive number or 2"),
        ("addPairwiseBilateral", [1, 1, np.ones((12, 10, 3)), 1], r"shape \(10, 12, 3\)"),
        ("stepInference", [np.ones((120, 3))], r"shape \(3, 120\)"),
        ("klDivergence", [with_bad(UNARY, (0, 1), np.nan)], r"Q\[0, 1\]"),
        ("inference", [-1], "niter must be from 0"),
    ],
)
def test_bad_arguments_change_nothing(device, method, arguments, message):
    crf = dcrf.DenseCRF2D(12, 10, 3, device)
    crf.setUnaryEnergy(UNARY)
    with pytest.raises(ValueError, match=message):
        getattr(crf, method)(*arguments)
    assert_allclose(crf.inference(1), softmax(-UNARY, axis=0), atol=1e-6)


def test_a_missing_device():
    with pytest.raises(zono.DeviceError):
        dcrf.DenseCRF(1, 1, "cuda:99")


def test_unaries_from_probabilities():
    probabilities = np.array([[[0.0, 0.25]], [[1.0, 0.75]]])
    for energies, expected in [
        (utils.unary_from_softmax(probabilities), [[1e-5, 0.25], [1, 0.75]]),
        (utils.unary_from_softmax(probabilities, 0.5, 0.3), [[0.3, 0.375], [0.75, 0.625]]),
        (utils.softmax_to_unary(probabilities), [[0, 0.25], [1, 0.75]]),
    ]:
        assert energies.dtype == np.float32
        assert_allclose(np.exp(-energies), expected, rtol=1e-6)


def test_unaries_from_labels():
    labels = np.uint8([[0, 2]])
    for energies, expected in [
        (utils.unary_from_labels(labels, 3, 0.8), [[1 / 3] * 3, [0.1, 0.8, 0.1]]),
        (utils.unary_from_labels(labels, 3, 1, zero_unsure=False), [[1, 0, 0], [0, 0, 1]]),
        (utils.compute_unary(labels, 3), [[1 / 3] * 3, [0.25, 0.5, 0.25]]),
    ]:
        assert energies.dtype == np.float32
        assert_allclose(np.exp(-energies).T, expected, rtol=1e-6)
    with pytest.raises(ValueError, match="from 0 to 1, not 2"):
        utils.unary_from_labels(labels, 2, 0.7, zero_unsure=False)


def test_features():
    places = [[0, 0, 0, 0.5, 0.5, 0.5], [0, 0.25, 0.5, 0, 0.25, 0.5]]
    grey = np.arange(6).reshape(2, 3)
    assert_array_equal(utils.create_pairwise_gaussian((2, 4), (2, 3)), places)
    assert_array_equal(
        utils.create_pairwise_bilateral((2, 4), 2, grey), [*places, grey.ravel() / 2]
    )
    features = utils.create_pairwise_bilateral((2, 4), (1, 2), np.dstack([grey, 4 * grey]), 2)
    assert features.dtype == np.float32
    assert_array_equal(features, [*places, grey.ravel(), 2 * grey.ravel()])


def test_a_short_sequence_scales_only_the_first_features(rng):
    image = rng.random((4, 5, 3))
    plain = utils.create_pairwise_bilateral((1, 1), 1, image, chdim=2)
    short = utils.create_pairwise_bilateral((2,), (0.25,), image, chdim=2)
    assert_array_equal(short, plain * np.float32([[0.5], [1], [4], [1], [1]]))
    with pytest.raises(ValueError, match="schan must be at most 3"):
        utils.create_pairwise_bilateral((1, 1), (1, 1, 1, 1), image, chdim=2)
