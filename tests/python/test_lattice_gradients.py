"""`gaussian_filter_backward` against the formulas, and against finite differences."""

import numpy as np
import pytest

from on_lattice import gaussian_filter, gaussian_filter_backward
from reference import Reference, assert_close


@pytest.mark.parametrize(("d", "channels"), [(1, 1), (2, 2), (3, 4), (5, 21), (7, 3), (16, 1)])
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("kind", ["exact", "gaussian"])
@pytest.mark.parametrize("has_queries", [False, True])
def test_matches_the_formulas(device, dtype, rng, d, channels, normalize, kind, has_queries):
    positions = rng.normal(0, 2 / d, (270, d)).astype(dtype)
    queries = rng.normal(0, 2 / d, (150, d)).astype(dtype) if has_queries else None
    values = rng.normal(size=(270, channels)).astype(dtype)
    grad = rng.normal(size=(150 if has_queries else 270, channels)).astype(dtype)
    options = {"normalize": normalize, "position_gradient": kind}
    found = gaussian_filter_backward(
        grad, values, positions, queries=queries, device=device, **options
    )
    expected = Reference(positions, queries).backward(grad, values, **options)
    for gradient, wanted in zip(found, expected, strict=True):
        if wanted is None:
            assert gradient is None
        else:
            assert gradient.dtype == dtype
            assert_close(gradient, wanted, slack=3)


def test_the_gaussian_gradient_keeps_its_digits_far_from_the_origin(device, rng):
    positions = (rng.normal(size=(400, 2)) + rng.choice([-1e5, 1e5], (400, 1))).astype(np.float32)
    values, grad = rng.normal(size=(2, 400, 2)).astype(np.float32)
    found = gaussian_filter_backward(
        grad, values, positions, position_gradient="gaussian", device=device
    )
    assert_close(found[1], Reference(positions).backward(grad, values, True, "gaussian")[1])


@pytest.mark.parametrize(
    "batches", [((), (), ()), ((2,), (), ()), ((), (2,), ()), ((), (), (2,)), ((3, 1), (2,), (1,))]
)
def test_matches_finite_differences_through_broadcasting(device, rng, batches):
    shapes = [(30, 2), (30, 3), (20, 3)]
    arguments = [rng.normal(0, 0.7, (*b, *s)) for b, s in zip(batches, shapes, strict=True)]

    def run(values, positions, queries):
        return gaussian_filter(values, positions, queries=queries, device=device)

    grad = rng.normal(size=run(*arguments).shape)
    gradients = gaussian_filter_backward(grad, *arguments[:2], queries=arguments[2], device=device)
    for i, gradient in enumerate(gradients):
        assert gradient.shape == arguments[i].shape
        step = 1e-7 * rng.normal(size=gradient.shape)
        ahead, behind = (
            run(*arguments[:i], arguments[i] + sign * step, *arguments[i + 1 :]) for sign in (1, -1)
        )
        assert np.sum(grad * (ahead - behind)) / 2 == pytest.approx(
            np.sum(gradient * step), rel=1e-5
        )


@pytest.mark.parametrize("kind", ["exact", "gaussian"])
def test_a_query_that_finds_nothing_has_no_gradient(device, kind):
    gradients = gaussian_filter_backward(
        [[1.0]], [[2.0]], [[0.1, 0.2]], queries=[[50.0, 0]], position_gradient=kind, device=device
    )
    assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize(("n", "m", "channels"), [(0, 3, 2), (3, 0, 2), (3, 3, 0)])
def test_empty_input(device, n, m, channels):
    arguments = np.ones((n, channels)), np.ones((n, 2)), np.ones((m, 2))
    gradients = gaussian_filter_backward(
        np.ones((m, channels)), *arguments[:2], queries=arguments[2], device=device
    )
    for gradient, argument in zip(gradients, arguments, strict=True):
        np.testing.assert_array_equal(gradient, np.zeros_like(argument), strict=True)
