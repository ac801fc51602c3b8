"""Conjugate gradients from a start, and on systems for which the diagonal is too slow."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import reference_sparse as reference
from sparse_matrices import named, whittaker
from zono.sparse import solve


def residuals(matrix, x, b):
    return np.linalg.norm(b - matrix @ x, axis=0) / np.linalg.norm(b, axis=0)


def grains(rng, contrast, *extents):
    first, second = reference.grid_edges(*extents)
    resistance = np.where(rng.random(np.prod(extents)) < 0.25, 1, contrast)
    weights = 2 / (resistance[first] + resistance[second])
    held = np.arange(len(resistance)) < extents[-1]
    return reference.laplacian(len(held), first, second, weights) + sp.diags_array(
        held / resistance
    )


HARD = {
    "grains": lambda rng: grains(rng, 1e4, 20, 20, 20),
    "flat grains": lambda rng: grains(rng, 1e6, 70, 70),
    "chain": lambda rng: reference.dirichlet(20000),
    "mesh": lambda rng: named("mesh"),
    "photo": lambda rng: named("25 points"),
    "smoother": lambda rng: whittaker(3000, 1e6),
    "rescaled": lambda rng: (
        (units := sp.diags_array(rng.uniform(-3, 3, 1500) ** 3)) @ reference.dirichlet(1500) @ units
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_systems_reach_the_tolerance_and_repeat(name, device, rng):
    matrix = sp.csr_array(HARD[name](rng))
    b = matrix @ rng.random((matrix.shape[0], 2))
    x = solve(matrix, b, method="cg", device=device)
    assert residuals(matrix, x, b).max() <= 1e-10
    assert_array_equal(solve(matrix, b, method="cg", device=device), x)


def test_many_columns_share_one_multigrid(device, rng):
    matrix = reference.dirichlet(4000)
    b = rng.standard_normal((4000, 35)) * (np.arange(35) != 33)
    x = solve(matrix, b, method="cg", rtol=1e-8, device=device)
    assert (np.linalg.norm(b - matrix @ x, axis=0) <= 1e-8 * np.linalg.norm(b, axis=0)).all()


def test_a_start_that_passes_is_returned(device, rng):
    matrix = reference.dirichlet(30, 30)
    b = rng.standard_normal((900, 4)) * [1, 1, 0, 1e-200]
    exact = solve(matrix, b)
    start = exact * (1 + 1e-9) + [0, 1, 1, 1e200]
    x = solve(matrix, b, method="cg", rtol=1e-6, x0=start, device=device)
    assert_array_equal(x[:, 0], start[:, 0])
    assert_allclose(x * [1, 1, 1, 1e200], exact * [1, 1, 1, 1e200], atol=1e-3)
    assert_array_equal(x[:, 2], 0)
    assert_array_equal(
        solve(matrix, b, x0=start * np.nan, device=device), solve(matrix, b, device=device)
    )


@pytest.mark.parametrize(("start", "message"), [([1, np.nan], r"x0\[1\]"), ([1], "x0")])
def test_a_bad_start(start, message, device):
    with pytest.raises(ValueError, match=message):
        solve(sp.eye_array(2), [1, 1], method="cg", x0=start, device=device)
