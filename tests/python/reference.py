"""The operator of docs/lattice.md, step by step in NumPy, sharing nothing with the library."""

import numpy as np


def assert_close(actual, expected, scale=None, slack=1):
    """Within the documented bound for the type of `actual`, relative to the values' scale."""
    assert actual.shape == expected.shape
    scale = np.abs(expected).max(initial=0) if scale is None else scale
    bound = 1e-5 if actual.dtype == np.float32 else 1e-10
    np.testing.assert_allclose(actual, expected, rtol=0, atol=slack * bound * scale)


def embed(positions):
    n, d = positions.shape
    k = np.arange(d)
    c = positions.astype(np.float64) * np.sqrt(2 / (3 * (k + 1) * (k + 2)))
    y = np.empty((n, d + 1))
    running = np.zeros(n)
    for i in range(d, 0, -1):
        y[:, i] = running - i * c[:, i - 1]
        running = running + c[:, i - 1]
    y[:, 0] = running
    return y


def locate(positions):
    """Keys (n, D, D), weights (n, D) and ranks (n, D)."""
    y = embed(positions)
    size = y.shape[1]
    z = np.ceil(y - 0.5).astype(np.int64)
    rank = np.argsort(np.argsort(z - y, axis=1, kind="stable"), axis=1) + z.sum(1, keepdims=True)
    z -= rank // size
    rank %= size
    t = np.empty_like(y)
    np.put_along_axis(t, rank, y - z, axis=1)
    k = np.arange(size)[:, None]
    keys = size * z[:, None] + k - size * (rank[:, None] > size - 1 - k)
    weights = np.column_stack([1 - t[:, 0] + t[:, -1], (t[:, :-1] - t[:, 1:])[:, ::-1]])
    return keys, weights, rank


def gaussian_scale(d):
    return np.sqrt(d + 1) * (4 * np.pi / 3) ** (d / 2) / 2 ** (d + 1)


class Reference:
    def __init__(self, positions, queries=None, support=None):
        self.positions = positions.astype(np.float64)
        self.queries = self.positions if queries is None else queries.astype(np.float64)
        self.has_queries = queries is not None
        self.d = positions.shape[1]
        everything = positions if support is None else np.concatenate([positions, support])
        keys = locate(everything)[0].reshape(-1, self.d + 1)
        self._sorted = np.unique(self._as_bytes(keys))
        self.num_vertices = len(self._sorted)
        vertices = np.frombuffer(self._sorted.tobytes(), np.int64).reshape(-1, self.d + 1)
        steps = 1 - (self.d + 1) * np.eye(self.d + 1, dtype=np.int64)
        self._sides = [(self._find(vertices + e), self._find(vertices - e)) for e in steps]
        self._sources = self._corners(self.positions)
        self._readers = self._corners(self.queries)

    @staticmethod
    def _as_bytes(keys):
        return np.ascontiguousarray(keys).view(f"V{8 * keys.shape[-1]}")[..., 0]

    def _find(self, keys):
        """Absent vertices get the last row, which stays zero."""
        wanted = self._as_bytes(keys)
        index = np.minimum(np.searchsorted(self._sorted, wanted), self.num_vertices - 1)
        return np.where(self._sorted[index] == wanted, index, self.num_vertices)

    def _corners(self, points):
        keys, weights, rank = locate(points)
        return self._find(keys), weights, rank

    def _spread(self, corners, values, transposed=False):
        vertices, weights, _ = corners
        field = np.zeros((self.num_vertices + 1, values.shape[1]))
        np.add.at(field, vertices, weights[..., None] * values[:, None])
        field[-1] = 0
        for ahead, behind in self._sides[::-1] if transposed else self._sides:
            field[:-1] += (field[ahead] + field[behind]) / 2
        return field

    @staticmethod
    def _slice(corners, field):
        return np.einsum("nk,nkc->nc", corners[1], field[corners[0]])

    def apply(self, values):
        return self._slice(self._readers, self._spread(self._sources, values))

    def apply_transposed(self, grad):
        return self._slice(self._sources, self._spread(self._readers, grad, transposed=True))

    def _inverse_mass(self):
        mass = self.apply(np.ones((len(self.positions), 1)))
        return np.divide(1, mass, out=np.zeros_like(mass), where=mass != 0)

    def filter(self, values, normalize=True):
        return self.apply(values) * (self._inverse_mass() if normalize else gaussian_scale(self.d))

    def backward(self, grad, values, normalize=True, position_gradient="exact"):
        v, g = values.astype(np.float64), grad.astype(np.float64)
        if normalize:
            last = -np.sum(g * self.filter(v), axis=1)
            g = np.column_stack([g, last]) * self._inverse_mass()
            v = np.column_stack([v, np.ones(len(v))])
        else:
            g = g * gaussian_scale(self.d)
        if position_gradient == "exact":
            as_query = self._exact(self._readers, g, self._spread(self._sources, v))
            as_source = self._exact(self._sources, v, self._spread(self._readers, g, True))
        else:
            as_query = self._gaussian(self.apply, self.positions, v, self.queries, g)
            as_source = self._gaussian(self.apply_transposed, self.queries, g, self.positions, v)
        d_values = self.apply_transposed(g)[:, : values.shape[1]]
        if self.has_queries:
            return d_values, as_source, as_query
        return d_values, as_source + as_query, None

    def _exact(self, corners, signal, field):
        vertices, _, rank = corners
        h = np.einsum("nc,nkc->nk", signal, field[vertices])
        dy = np.take_along_axis(h, self.d - rank, 1)
        dy -= np.take_along_axis(h, (self.d + 1 - rank) % (self.d + 1), 1)
        return dy @ embed(np.eye(self.d)).T

    def _gaussian(self, kernel, others, their_signal, own, own_signal):
        plain = kernel(their_signal)
        moments = [
            kernel(others[:, [a]] * their_signal) - own[:, [a]] * plain for a in range(self.d)
        ]
        return np.einsum("nc,anc->na", own_signal, moments)


def pixel_positions(guide, sigma_space, sigma_range, origin=0):
    """For a guide of shape (*spatial, channels)."""
    indices = np.indices(guide.shape[:-1]).reshape(guide.ndim - 1, -1).T
    space = ((indices + np.asarray(origin)) / np.asarray(sigma_space))[:, ::-1]
    colour = guide.reshape(len(indices), -1).astype(np.float64) / np.asarray(sigma_range)
    return np.column_stack([space, colour])


def bilateral(image, sigma_space, sigma_range, guide=None, origin=0):
    """For an image and a guide of shape (*spatial, channels)."""
    positions = pixel_positions(image if guide is None else guide, sigma_space, sigma_range, origin)
    return Reference(positions).filter(image.reshape(len(positions), -1)).reshape(image.shape)


def exact_filter(values, positions, queries, normalize=True):
    """The sum that the lattice approximates, by brute force."""
    positions = positions.astype(np.float64)
    squares = np.sum(positions**2, axis=1)
    rows = []
    for query in queries.astype(np.float64):
        distances = squares - positions @ (2 * query) + query @ query
        near = np.flatnonzero(distances < 80)
        kernel = np.exp(-distances[near] / 2)
        rows.append(kernel @ values[near] / (kernel.sum() if normalize else 1))
    return np.array(rows)
