"""What a decomposition is: exact, optimal, continuous and the same everywhere."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import reference_voronoi as reference
from reference_voronoi import by_offset, in_cone, stencil_distance, tied_matrices
from zono.voronoi import decompose, reconstruct, reduce

ROOT = Path(__file__).parents[2]
AGD = np.load(ROOT / "tests/data/agd_decompositions.npz")

each_dimension = pytest.mark.parametrize("d", range(1, 7))


def check(matrices, device):
    weights, offsets = decompose(matrices, device=device)
    reduction = reduce(matrices, device=device)
    reference.assert_optimal(matrices, weights, offsets, reduction)
    return weights, offsets, reduction


def stencils(matrices, device):
    return [by_offset(*pair) for pair in zip(*decompose(matrices, device=device), strict=True)]


@each_dimension
def test_random_matrices_get_a_certificate(d, dtype, device, rng):
    check(reference.random_matrices(rng, 3001, d).astype(dtype), device)


@each_dimension
@pytest.mark.parametrize("share", [1 / 3, 2 / 3, 1])
def test_ill_conditioned_matrices(d, share, dtype, device, rng):
    condition = (1e6 if dtype == np.float32 else 1e12) ** share
    check(reference.conditioned_matrices(rng, 2000, d, condition).astype(dtype), device)


@each_dimension
def test_axes_in_very_different_units(d, dtype, device, rng):
    """Small weights on long offsets, beside large weights."""
    units = (300 if dtype == np.float32 else 3e5) ** -rng.random((2000, d, 1))
    matrices = (reference.random_matrices(rng, 2000, d) + d * np.eye(d)) * (
        units * units.swapaxes(1, 2)
    )
    check(matrices.astype(dtype), device)


@each_dimension
@pytest.mark.parametrize("end", [-1, 1])
def test_any_overall_scale(d, end, dtype, device, rng):
    matrices = reference.random_matrices(rng, 200, d).astype(dtype)
    scale = dtype(2) ** (end * (np.finfo(dtype).maxexp - 28))
    weights, offsets, _ = check(matrices * scale, device)
    expected = decompose(matrices, device=device)
    np.testing.assert_array_equal(weights / scale, expected[0])
    np.testing.assert_array_equal(offsets, expected[1])


@each_dimension
def test_the_sum_is_a_linear_programs_optimum(d, device, rng):
    matrices = reference.random_matrices(rng, 3, d) + d * np.eye(d)
    offsets = reference.cube(d)
    for matrix, weights in zip(matrices, decompose(matrices, device=device)[0], strict=True):
        best = reference.best_weights(matrix, offsets, np.ones(len(offsets)))
        assert weights.sum() == pytest.approx(best.sum(), rel=1e-8)


@pytest.mark.parametrize(
    ("d", "vertex"),
    [(d, v) for d, forms in reference.EXCEPTIONS.items() for v in range(len(forms))],
)
def test_every_perfect_form_inside_and_on_its_faces(d, vertex, dtype, device, rng):
    given = rng.integers(1, 9, (600, len(reference.minimal_vectors(d, vertex))))
    given[300:] *= rng.random(given[300:].shape) < rng.uniform(0.3, 1, (300, 1))
    matrices = in_cone(rng, d, vertex, given)
    is_definite = np.linalg.det(matrices) > 0.5
    weights, _, reduction = check(matrices[is_definite].astype(dtype), device)
    np.testing.assert_array_equal(reduction.vertex[:300], vertex)
    np.testing.assert_allclose(weights.sum(axis=1), given[is_definite].sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize(("d", "vertex"), [(5, 0), (6, 1), (6, 2), (6, 4), (6, 5)])
def test_of_the_optimal_weights_the_highest_are_chosen(d, vertex, device, rng):
    vectors = reference.minimal_vectors(d, vertex)
    matrices = np.concatenate(
        [in_cone(rng, d, vertex, rng.random((15, len(vectors)))), tied_matrices(rng, 5, d)]
    )
    reduction = reduce(matrices, device=device)
    for i, found in enumerate(stencils(matrices, device)):
        inverse = np.linalg.inv(reduction.basis[i]).round().astype(int)
        offsets = reference.minimal_vectors(d, reduction.vertex[i]) @ inverse.T
        best = reference.best_weights(matrices[i], offsets, reference.heights(offsets))
        assert stencil_distance(found, by_offset(best, offsets)) < 1e-6


@each_dimension
def test_weights_are_continuous_along_a_line(d, device, rng):
    start, end = reference.random_matrices(rng, 2, d)
    steps = np.linspace(0, 1, 3000)[:, None, None]
    found = stencils(start + steps * (end - start), device)
    jumps = [stencil_distance(*pair) for pair in itertools.pairwise(found)]
    assert max(jumps) < 40 * np.abs(end - start).max() / 3000


@each_dimension
def test_weights_are_continuous_at_ties(d, device, rng):
    matrices = np.concatenate([tied_matrices(rng, 500, d), np.tile(np.eye(d), (100, 1, 1))])
    moved = matrices + 1e-9 * rng.uniform(-1, 1, matrices.shape)
    pairs = zip(stencils(matrices, device), stencils(moved, device), strict=True)
    assert max(stencil_distance(*pair) for pair in pairs) < 1e-7


@each_dimension
def test_ties_and_diagonal_matrices_are_exact(d, dtype, device, rng):
    matrices = tied_matrices(rng, 5000, d).astype(dtype)
    weights, offsets, _ = check(matrices, device)
    assert reference.relative_errors(matrices, weights, offsets).max() <= np.finfo(dtype).eps

    diagonals = rng.integers(1, 100, (200, d))
    weights, offsets, _ = check((diagonals[:, None] * np.eye(d)).astype(dtype), device)
    np.testing.assert_array_equal(weights[:, None] @ offsets**2, diagonals[:, None])
    np.testing.assert_array_equal(np.count_nonzero(weights, axis=1), d)


@pytest.mark.parametrize("d", range(2, 7))
def test_a_long_offset(d, dtype, device):
    matrix = np.eye(d, dtype=dtype)
    length = 1000 if dtype == np.float32 else 1_000_000
    matrix[:2, :2] = [[1, length], [length, length**2 + 1]]
    offsets = np.eye(d, dtype=int)
    offsets[0, 1] = length
    assert stencil_distance(*stencils(matrix[None], device), by_offset(np.ones(d), offsets)) == 0


@given(
    st.integers(1, 6).flatmap(lambda d: arrays(np.int8, (8, d, d), elements=st.integers(-30, 30)))
)
def test_any_integer_matrix(device, factors):
    factors = factors.astype(np.float64)
    check(factors @ factors.swapaxes(1, 2) + np.eye(factors.shape[1]), device)


@pytest.mark.parametrize("d", range(2, 7))
def test_agrees_with_agd(d, device):
    matrices = AGD[f"matrices{d}"]
    weights, _, reduction = check(matrices, device)
    np.testing.assert_allclose(weights.sum(axis=1), AGD[f"weights{d}"].sum(axis=1), rtol=1e-9)
    if d <= 4:
        theirs = map(by_offset, AGD[f"weights{d}"], AGD[f"offsets{d}"])
        assert max(map(stencil_distance, stencils(matrices, device), theirs)) < 1e-9
    if d >= 4:
        np.testing.assert_array_equal(reduction.vertex, AGD[f"vertex{d}"])
        np.testing.assert_allclose(reduction.objective, AGD[f"objective{d}"], rtol=1e-9)
        forms = reference.perfect_forms(d)[reduction.vertex]
        ours, theirs = (a.swapaxes(1, 2) @ forms @ a for a in (reduction.basis, AGD[f"basis{d}"]))
        np.testing.assert_array_equal(ours, theirs)


@each_dimension
def test_the_same_bits_on_every_device_and_in_every_batch(d, dtype, device, rng):
    parts = [
        reference.random_matrices(rng, 1500, d),
        reference.conditioned_matrices(rng, 1500, d, 1e6),
        tied_matrices(rng, 1500, d),
    ]
    matrices = np.concatenate(parts).astype(dtype)
    order = rng.permutation(len(matrices))[:4001]
    found = decompose(matrices[order], device=device)
    for array, expected in zip(found, decompose(matrices, device="cpu"), strict=True):
        np.testing.assert_array_equal(array, expected[order])


@pytest.mark.parametrize("d", [2, 3])
def test_the_hosts_vectors_give_the_bits_of_single_matrices(d, dtype, rng):
    parts = [reference.conditioned_matrices(rng, 200, d, limit) for limit in (10, 500, 1000)]
    matrices = rng.permutation(np.concatenate([*parts, tied_matrices(rng, 200, d)]))
    matrices /= abs(matrices).max(axis=(1, 2), keepdims=True)
    limits = np.finfo(dtype)
    scales = rng.choice([1, 3, limits.tiny / 4, limits.max / 2], (len(matrices), 1, 1))
    matrices = (matrices * scales).astype(dtype)
    alone = zip(*(decompose(matrix, device="cpu") for matrix in matrices), strict=True)
    for array, expected in zip(decompose(matrices, device="cpu"), alone, strict=True):
        assert array.tobytes() == np.array(expected).tobytes()


@each_dimension
def test_reconstruct_sums_outer_products(d, dtype, device, rng):
    weights, offsets = rng.normal(size=(3, 1, 7)).astype(dtype), rng.integers(-9, 9, (4, 7, d))
    expected = np.einsum("...k,...ki,...kj->...ij", weights, offsets, offsets)
    for offset_type in (np.int8, np.int32, np.int64, np.float32):
        found = reconstruct(weights, offsets.astype(offset_type), device=device)
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


def test_the_generator_reproduces_the_tables():
    command = [sys.executable, ROOT / "tools/voronoi_tables.py"]
    written = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert written == (ROOT / "src/voronoi/form_tables.hpp").read_text()
    orbits = [re.findall(r"\{(\d+), 0x", form) for form in written.split("struct")[4:]]
    neighbours = [sum(map(int, sizes)) for sizes in orbits]
    assert neighbours == [64, 10, 400, 15, 15, 21, 6336, 38124, 21, 621, 46, 21]
