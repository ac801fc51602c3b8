"""Matrices to decompose, and checks on decompositions that share nothing with the library."""

import functools
import itertools

import numpy as np
from scipy import optimize

BOUNDS = {"float32": 2e-5, "float64": 1e-12}
NUM_WEIGHTS = {1: 1, 2: 3, 3: 6, 4: 12, 5: 15, 6: 21}

# For each vertex, the entries off the diagonal that are not 1.
EXCEPTIONS = {
    1: [{}],
    2: [{}],
    3: [{}],
    4: [{0: [30]}, {}],
    5: [{0: [40]}, {}, {0.5: [10, 20, 21, 43], -1: [30, 31, 32, 40, 41, 42]}],
    6: [
        {},
        {0: [10]},
        {0: [10, 20]},
        {0.5: [10, 32, 54]},
        {0.5: [10, 32, 42, 43, 52, 53, 54]},
        {0.5: [10, 32, 42, 43]},
        {0: [10, 54], 0.5: [20, 41, 50, 53]},
    ],
}


@functools.cache
def perfect_forms(d):
    forms = np.ones((len(EXCEPTIONS[d]), d, d)) + np.eye(d)
    for form, exceptions in zip(forms, EXCEPTIONS[d], strict=True):
        for value, places in exceptions.items():
            for i, j in (divmod(place, 10) for place in places):
                form[i, j] = form[j, i] = value
    return forms


@functools.cache
def cube(d, reach=2):
    """One of each pair of opposite vectors."""
    vectors = np.array(list(itertools.product(range(-reach, reach + 1), repeat=d)))
    return vectors[len(vectors) // 2 + 1 :]


@functools.cache
def minimal_vectors(d, vertex):
    return cube(d)[np.sum(cube(d) @ perfect_forms(d)[vertex] * cube(d), axis=1) == 2]


def random_matrices(rng, count, d):
    factors = rng.standard_normal((count, d, d))
    return factors @ factors.swapaxes(1, 2) + 0.1 * np.eye(d)


def conditioned_matrices(rng, count, d, condition):
    """Rotated at random, with the other eigenvalues spread between the two ends or at them."""
    rotations = np.linalg.qr(rng.standard_normal((count, d, d)))[0]
    powers = rng.uniform(-0.5, 1.5, (count, d)).clip(0, 1)
    powers[:, 0], powers[:, -1] = 1, 0
    matrices = rotations * condition ** -powers[:, None] @ rotations.swapaxes(1, 2)
    return (matrices + matrices.swapaxes(1, 2)) / 2


def random_bases(rng, count, d, shears):
    bases = np.tile(np.eye(d, dtype=np.int64), (count, 1, 1))
    for _ in range(shears if d > 1 else 0):
        i, j = rng.choice(d, 2, replace=False)
        bases[:, i] += rng.integers(-1, 2, (count, 1)) * bases[:, j]
    return bases


def in_cone(rng, d, vertex, weights):
    """Matrices with these weights on a form's minimal vectors, each in a basis of its own."""
    offsets = minimal_vectors(d, vertex) @ random_bases(rng, len(weights), d, 8)
    return np.einsum("nk,nki,nkj->nij", weights, offsets, offsets).astype(np.float64)


def tied_matrices(rng, count, d):
    factors = rng.integers(-1, 2, (count, d, d))
    return factors @ factors.swapaxes(1, 2) + np.eye(d)


def pack(matrices):
    return matrices[..., *np.tril_indices(matrices.shape[-1])]


def relative_errors(matrices, weights, offsets):
    """For each matrix, the greatest entry of the residual over the trace."""
    matrices, offsets = matrices.astype(np.longdouble), offsets.astype(np.longdouble)
    residuals = np.einsum("...k,...ki,...kj->...ij", weights, offsets, offsets) - matrices
    return np.abs(residuals).max(axis=(-1, -2)) / np.einsum("...ii", matrices)


def is_unimodular(basis):
    """By Euclid's algorithm on the rows, in Python's integers."""
    rows = basis.astype(object)
    while len(rows):
        while np.count_nonzero(rows[:, 0]) > 1:
            rows = rows[np.argsort([abs(entry) or np.inf for entry in rows[:, 0]])]
            rows[1:] -= np.outer(rows[1:, 0] // rows[0, 0], rows[0])
        if np.abs(rows[:, 0]).max() != 1:
            return False
        rows = rows[rows[:, 0] == 0, 1:]
    return True


def assert_optimal(matrices, weights, offsets, reduction):
    """The weights give the matrices back, and lie on minimal vectors of a perfect form."""
    d, bound = matrices.shape[-1], BOUNDS[matrices.dtype.name]
    assert weights.dtype == matrices.dtype
    assert offsets.shape == (len(matrices), NUM_WEIGHTS[d], d)
    assert not np.signbit(weights).any()
    assert relative_errors(matrices, weights, offsets).max() < bound
    assert all(is_unimodular(basis) for basis in reduction.basis[:50])
    vectors = offsets.astype(np.int64) @ reduction.basis.swapaxes(1, 2)
    norms = np.sum(vectors @ perfect_forms(d)[reduction.vertex] * vectors, axis=-1)
    assert np.all(norms[weights > 0] == 2)
    np.testing.assert_allclose(reduction.objective, 2 * weights.sum(axis=1), rtol=bound)


def by_offset(weights, offsets):
    """One decomposition, without its order and signs."""
    stencil = {}
    for weight, offset in zip(weights, offsets, strict=True):
        key = max(tuple(offset.tolist()), tuple((-offset).tolist()))
        stencil[key] = stencil.get(key, 0) + weight
    return stencil


def stencil_distance(first, second):
    return max(abs(first.get(key, 0) - second.get(key, 0)) for key in first | second)


def best_weights(matrix, offsets, gains):
    """The linear program: the weights on these offsets with the greatest sum of gains."""
    rays = pack(offsets[:, :, None] * offsets[:, None, :]).T
    solution = optimize.linprog(-gains, A_eq=rays, b_eq=pack(matrix), method="highs-ds")
    assert solution.success
    return solution.x


def heights(offsets):
    primes = [n for n in range(2, 308) if all(n % k for k in range(2, n))]
    return np.sqrt(primes)[offsets % 2 @ 2 ** np.arange(offsets.shape[1]) - 1] % 1
