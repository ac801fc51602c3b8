"""Sparse matrices of SLAM, finite elements, statistics and networks, as full float64 CSR."""

import itertools
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

import tests.python.reference_sparse as reference


def finished(matrix: Any) -> Any:
    matrix = sp.csr_array(matrix, dtype=np.float64)
    matrix.sum_duplicates()
    arrays = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sp.csr_array(arrays, matrix.shape)


def of_graph(n: int, first: Any, second: Any, block: int = 1) -> Any:
    """A shifted Laplacian, in which each entry becomes a full block."""
    is_edge = first != second
    matrix = reference.shifted(reference.laplacian(n, first[is_edge], second[is_edge]), 1e-2)
    return finished(matrix if block == 1 else sp.kron(matrix, np.eye(block) + 0.5, format="bsr"))


def normal_equations(columns: Any, values: Any, n: int) -> Any:
    """JᵀJ + I, where each row of J has these columns."""
    starts = columns.shape[1] * np.arange(len(columns) + 1)
    jacobian = sp.csr_array((values, columns.ravel(), starts), (len(columns), n))
    return finished(jacobian.T @ jacobian + sp.eye_array(n))


def solid(side: int = 32) -> Any:
    """Elasticity on shuffled nodes: six tetrahedra a cell, and three unknowns a node."""
    nodes = np.random.default_rng(0).permutation(side**3).reshape(side, side, side)
    steps = [step for step in itertools.product((0, 1), repeat=3) if any(step)]
    first = [nodes[: side - z, : side - y, : side - x].ravel() for z, y, x in steps]
    second = [nodes[z:, y:, x:].ravel() for z, y, x in steps]
    return of_graph(side**3, np.concatenate(first), np.concatenate(second), 3)


def poses(n: int = 100_000) -> Any:
    """A walk on a lattice. A pose joins the one before, and perhaps the last visit to its place."""
    rng = np.random.default_rng(0)
    headings = np.repeat(rng.integers(0, 4, n // 10 + 1), 10)[:n]
    places = np.cumsum(np.array([1 << 24, 1, -(1 << 24), -1])[headings])
    order = np.argsort(places, kind="stable")
    closes = (places[order[1:]] == places[order[:-1]]) & (rng.random(n - 1) < 0.3)
    first = np.concatenate([np.arange(n - 1), order[:-1][closes]])
    return of_graph(n, first, np.concatenate([np.arange(1, n), order[1:][closes]]), 6)


def bundle(cameras: int = 300, points: int = 60_000) -> Any:
    """Each point is seen by 4 cameras of 9 unknowns."""
    rng = np.random.default_rng(0)
    point = np.repeat(np.arange(points), 4)[:, None]
    camera = rng.integers(0, cameras, len(point))[:, None]
    views = np.hstack([9 * camera + np.arange(9), 9 * cameras + 3 * point + np.arange(3)])
    columns = np.repeat(views, 2, axis=0)
    return normal_equations(columns, rng.standard_normal(columns.size), 9 * cameras + 3 * points)


def crossed(users: int = 100_000, items: int = 2000) -> Any:
    """Random effects: each user rates five items, the first ones most often."""
    user = np.repeat(np.arange(users), 5)
    item = users + (items * np.random.default_rng(0).random(len(user)) ** 2).astype(int)
    return normal_equations(np.column_stack([user, item]), np.ones(2 * len(user)), users + items)


def field(side: int = 500, count: int = 20) -> Any:
    """A Markov field on a grid, with fixed effects that touch every point."""
    effects = sp.csr_array(np.random.default_rng(0).standard_normal((side**2, count)))
    prior = reference.shifted(reference.dirichlet(side, side), 1)
    corner = reference.shifted(effects.T @ effects, 1)
    return finished(sp.block_array([[prior, effects], [effects.T, corner]]))


def network(n: int = 500_000) -> Any:
    """Cables: the shortest tree through random points, and a fifth as many more."""
    rng = np.random.default_rng(0)
    points = rng.random((n, 2))
    lengths, nearest = KDTree(points).query(points, 6, workers=-1)
    first, second = np.repeat(np.arange(n), 5), nearest[:, 1:].ravel()
    candidates = sp.coo_array((lengths[:, 1:].ravel(), (first, second)), (n, n))
    tree = minimum_spanning_tree(candidates).tocoo()
    more = rng.choice(len(first), n // 5, replace=False)
    return of_graph(n, np.r_[tree.row, first[more]], np.r_[tree.col, second[more]])


def hubs(n: int = 50_000) -> Any:
    """A power law: each vertex joins two earlier ones, the first ones most often."""
    later = np.repeat(np.arange(1, n), 2)
    return of_graph(
        n, later, (later * np.random.default_rng(0).random(len(later)) ** 2).astype(int)
    )


def band(n: int = 1_000_000) -> Any:
    """Whittaker's smoother."""
    differences = sp.diags_array([1.0, -2, 1], offsets=[0, 1, 2], shape=(n - 2, n))
    return finished(reference.shifted(1e4 * (differences.T @ differences), 1))


def mesh(n: int = 500_000) -> Any:
    points = np.random.default_rng(0).random((n, 2))
    return finished(reference.shifted(reference.mesh_laplacian(points), 1e-4))


def kkt(side: int = 300) -> Any:
    """Steering the heat equation: states, controls and multipliers. It is quasi-definite."""
    n, identity = side**2, sp.eye_array(side**2)
    cost = np.r_[np.random.default_rng(0).random(n) < 0.5, np.full(n, 1e-2)] + 1e-6
    constraints = sp.hstack([reference.dirichlet(side, side), -identity])
    blocks = [[sp.diags_array(cost), constraints.T], [constraints, -1e-4 * identity]]
    return finished(sp.block_array(blocks))


def rock(side: int, contrast: float = 1e4) -> tuple[Any, Any]:
    """A and b for conduction between two faces of a block, a quarter of which conducts better."""
    noise = np.random.default_rng(0).standard_normal((side, side, side))
    grain = gaussian_filter(noise, 2.0, mode="wrap")
    conductivity = np.where(grain > np.quantile(grain, 0.75), 1, 1 / contrast)
    first, second = reference.grid_edges(side, side, side)
    weights = 2 / (1 / conductivity.flat[first] + 1 / conductivity.flat[second])
    hot, cold = np.zeros((2, side, side, side))
    hot[0], cold[-1] = 2 * conductivity[0], 2 * conductivity[-1]
    matrix = reference.laplacian(side**3, first, second, weights)
    return finished(matrix + sp.diags_array((hot + cold).ravel())), hot.ravel()
