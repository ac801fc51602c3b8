"""Positive definite matrices with all kinds of patterns."""

import functools

import numpy as np
import scipy.sparse as sp

import reference_sparse as reference
from reference_sparse import laplacian, permuted, shifted


def random_graph(rng, n, edges):
    return shifted(laplacian(n, *rng.integers(n, size=(2, edges)), rng.random(edges)), 0.01)


def tree(parents):
    return shifted(laplacian(len(parents) + 1, parents, np.arange(len(parents)) + 1), 0.01)


def dense(rng, n):
    root = rng.standard_normal((n, n))
    return shifted(sp.csr_array(root @ root.T), 1)


def torus(side):
    points = np.arange(side**2).reshape(side, side)
    ends = np.concatenate([np.roll(points, 1, axis).ravel() for axis in (0, 1)])
    return shifted(laplacian(side**2, np.tile(points.ravel(), 2), ends), 0.01)


def photo(rng, height, width):
    matrix, degrees = reference.matting_laplacian(rng.random((height, width, 3)))
    return (matrix + sp.diags_array(1e-4 * degrees)).tocsr()


def whittaker(n, lam):
    differences = sp.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(n - 2, n))
    return shifted(lam * (differences.T @ differences), 1)


def band(rng, n, reach):
    root = sp.diags_array(rng.random(reach + 1), offsets=range(reach + 1), shape=(n, n))
    return shifted(root @ root.T, 1)


def hubs(rng, n):
    later = np.repeat(np.arange(1, n), 2)
    return shifted(laplacian(n, later, (later * rng.random(len(later)) ** 2).astype(int)), 0.01)


def normal_equations(rng, many, few, own, shared):
    """Each of many blocks of `own` unknowns is measured together with 4 of a few shared ones."""
    first = np.repeat(np.arange(many), 4)
    second = (few * rng.random(len(first)) ** 2).astype(int)
    columns = np.hstack(
        [
            shared * second[:, None] + np.arange(shared),
            shared * few + own * first[:, None] + np.arange(own),
        ]
    )
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    jacobian = sp.csr_array((rng.standard_normal(columns.size), (rows, columns.ravel())))
    return shifted(jacobian.T @ jacobian, 1)


def with_dense_rows(rng, matrix, count):
    effects = sp.csr_array(rng.standard_normal((matrix.shape[0], count)))
    corner = shifted(effects.T @ effects, 1)
    return sp.block_array([[corner, effects.T], [effects, shifted(matrix, 1)]], format="csr")


MATRICES = {
    "one row": lambda rng: sp.csr_array([[4.0]]),
    "5 points": lambda rng: reference.weighted_grid(rng, 131, 97),
    "7 points": lambda rng: reference.weighted_grid(rng, 19, 23, 17),
    "25 points": lambda rng: photo(rng, 75, 110),
    "thin grid": lambda rng: reference.weighted_grid(rng, 3, 2000),
    "3 unknowns a point": lambda rng: sp.kron(reference.dirichlet(30, 41), dense(rng, 3)),
    "torus": lambda rng: torus(70),
    "mesh": lambda rng: shifted(reference.mesh_laplacian(rng.random((20000, 2))), 1e-4),
    "solid mesh": lambda rng: shifted(reference.mesh_laplacian(rng.random((4000, 3))), 1e-4),
    "diagonal": lambda rng: sp.diags_array(rng.uniform(1, 2, 5000)),
    "path": lambda rng: tree(np.arange(20000)),
    "shuffled path": lambda rng: permuted(rng, tree(np.arange(20000))),
    "star": lambda rng: permuted(rng, tree(np.zeros(5000, int))),
    "binary tree": lambda rng: tree(np.arange(9000) // 2),
    "random tree": lambda rng: tree(rng.integers(np.arange(9000) + 1)),
    "dust": lambda rng: random_graph(rng, 6000, 2500),
    "expander": lambda rng: random_graph(rng, 1500, 6000),
    "band": lambda rng: whittaker(10001, 1e4),
    "wide band": lambda rng: band(rng, 3000, 30),
    "blocks": lambda rng: permuted(rng, sp.kron(random_graph(rng, 1500, 2000), dense(rng, 6))),
    "hubs": lambda rng: hubs(rng, 5000),
    "bundle": lambda rng: normal_equations(rng, 4000, 12, 3, 9),
    "crossed": lambda rng: normal_equations(rng, 9000, 150, 1, 1),
    "field": lambda rng: with_dense_rows(rng, reference.weighted_grid(rng, 50, 60), 3),
    "arrow": lambda rng: with_dense_rows(rng, tree(np.arange(6000)), 5),
    "dense": lambda rng: dense(rng, 333),
    "cliques": lambda rng: permuted(
        rng, sp.block_diag([dense(rng, n) for n in (1, 63, 64, 65, 128, 129, 200)])
    ),
}


@functools.cache
def named(name):
    return sp.csr_array(MATRICES[name](np.random.default_rng(1)))


def with_signs(rng, matrix):
    """Quasi-definite: of two interleaved sets of rows, one gets the opposite of its block."""
    entries = matrix.tocoo()
    is_negative = rng.random(matrix.shape[0]) < 0.4
    flips = is_negative[entries.row] & is_negative[entries.col]
    return sp.csr_array((np.where(flips, -1, 1) * entries.data, entries.coords), matrix.shape)
