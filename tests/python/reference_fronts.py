"""Distances that are known in closed form."""

import numpy as np


def places(grid):
    """`(*grid, d)`"""
    return np.moveaxis(np.indices(grid), 0, -1).astype(float)


def travel(moves, matrix=None, drift=None):
    """The T with |move - T drift| = T in a constant matrix."""
    d = moves.shape[-1]
    matrix = np.eye(d) if matrix is None else matrix
    drift = np.zeros(d) if drift is None else np.asarray(drift)
    slack, push = 1 - drift @ matrix @ drift, moves @ (matrix @ drift)
    squares = np.einsum("...i,ij,...j", moves, matrix, moves)
    return (np.sqrt(push**2 + slack * squares) - push) / slack


def ramp_cost(n, d):
    """1 / (1 + 2 x) on n^d points of the unit cube."""
    column = 1 / (1 + 2 * np.linspace(0, 1, n))
    return np.ascontiguousarray(np.broadcast_to(column.reshape(n, *[1] * (d - 1)), (n,) * d))


def ramp_time(n, source, points):
    """It holds where the ray stays inside, as it does below x = 0.8."""
    start, ends = np.divide(source, n - 1), points / (n - 1)
    costs = 1 / (1 + 2 * ends[..., 0]) / (1 + 2 * start[0])
    return np.arccosh(1 + 2 * np.sum((ends - start) ** 2, axis=-1) * costs) / 2


def scattered(rng, grid, tries, period=None):
    """Positions that lie at least 8 apart."""
    kept = []
    for position in rng.uniform(0, np.subtract(grid, 1), (tries, len(grid))):
        if all(travel(shortest(position - other, period)) >= 8 for other in kept):
            kept.append(position)
    return np.array(kept)


def shortest(moves, period):
    return moves if period is None else moves - period * np.rint(moves / period)
