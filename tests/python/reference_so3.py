"""Distances among rotations by brute force, in extended precision."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

TOLERANCE = {np.float32: 2e-6, np.float64: 1e-14}


def unit(q):
    q = np.asarray(q, np.longdouble)
    return q / np.sqrt((q * q).sum(axis=-1, keepdims=True))


def uniform(n, seed):
    rows = np.random.default_rng(seed).standard_normal((n, 4))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def clustered(n, seed):
    cluster = np.arange(n) % 64
    noise = np.random.default_rng(seed).standard_normal((n, 4))
    rows = uniform(64, 2)[cluster] + np.logspace(-3.5, -1.5, 64)[cluster, None] * noise
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def product(p, q):
    u, a, v, b = p[..., :3], p[..., 3:], q[..., :3], q[..., 3:]
    scalar = a * b - (u * v).sum(axis=-1, keepdims=True)
    return np.concatenate([a * v + b * u + np.cross(u, v), scalar], axis=-1)


def members(symmetry):
    if symmetry is None:
        return np.array([[0.0, 0, 0, 1]])
    return Rotation.create_group(symmetry).as_quat() if isinstance(symmetry, str) else symmetry


def from_chords(minus, plus, metric):
    near, far = np.minimum(minus, plus), np.maximum(minus, plus)
    if metric == "geodesic":
        return (4 * np.arctan2(near, far)).astype(np.float64)
    return ((near if metric == "pseudo" else minus) ** 2 / 2).astype(np.float64)


def distance(p, q, metric="geodesic", symmetry=None, symmetry_side="right"):
    p, q = unit(p), unit(q)
    least = np.inf
    for g in unit(members(symmetry)):
        image = product(q, g) if symmetry_side == "right" else product(g, q)
        chords = (np.sqrt(((p - sign * image) ** 2).sum(axis=-1)) for sign in (1, -1))
        least = np.minimum(least, from_chords(*chords, metric))
    return least


def cdist(p, q, **options):
    return distance(p[:, None], q[None], **options)


def box_distance(q, lower, upper, metric="geodesic"):
    """Tries each of the 81 faces, for rows of q that have no zero."""
    q, lower, upper = unit(q), lower.astype(np.longdouble), upper.astype(np.longdouble)
    least = np.full(len(q), np.inf)
    for face, sign in itertools.product(itertools.product(range(3), repeat=4), (1, -1)):
        fixed = np.choose(face, [0 * lower, lower, upper])
        free = q * np.equal(face, 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            x = fixed + sign * unit(free) * np.sqrt(1 - (fixed**2).sum(axis=1, keepdims=True))
        chords = (np.sqrt(((x - side * q) ** 2).sum(axis=1)) for side in (1, -1))
        is_inside = ((lower <= x) & (x <= upper)).all(axis=1)
        least = np.where(is_inside, np.minimum(least, from_chords(*chords, metric)), least)
    return least


def children(lower, upper):
    """The bounds of each box's children, (n, 16, 4)."""
    is_upper = (np.arange(16)[:, None] >> np.arange(4)) % 2 == 1
    lower, upper = lower[:, None], upper[:, None]
    middle = (lower + upper) / 2
    return np.where(is_upper, middle, lower), np.where(is_upper, upper, middle)
