"""Pairs of scans whose true pose is known, and how far a result is from it."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation


@dataclass
class Pair:
    source: np.ndarray
    target: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray

    def errors(self, rotation, translation):
        """In degrees, and in sizes of the target."""
        angle = Rotation.from_matrix(rotation @ self.rotation.T).magnitude()
        centroid = self.source.mean(axis=0, dtype=float)
        shift = (rotation - self.rotation) @ centroid + translation - self.translation
        return np.degrees(angle), np.linalg.norm(shift) / size_of(self.target)

    def is_solved_by(self, result):
        degrees, shift = self.errors(result.rotation, result.translation)
        return bool(degrees < 2 and shift < 0.02)


def size_of(points):
    return np.sqrt(points.var(axis=0, dtype=float).sum())


def score(source, target, result, sigma):
    moved = source.astype(float) @ result.rotation.T + result.translation
    return np.exp(-0.5 * (cKDTree(target).query(moved)[0] / sigma) ** 2).mean()


def directions(rng, count):
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def bumpy_body(rng):
    """Returns what samples its surface: a stretched sphere with bumps and dents."""
    centres, heights = directions(rng, 14), rng.uniform(-0.25, 0.45, 14)
    sharpness, stretch = rng.uniform(4, 16, 14), rng.uniform(0.7, 1.3, 3)

    def sample(count):
        rays = directions(rng, count)
        return stretch * rays * (1 + np.exp(sharpness * (rays @ centres.T - 1)) @ heights)[:, None]

    return sample


def boxes(rng):
    """The same for a union of five boxes with parallel sides."""
    centres, halves = rng.uniform(-0.5, 0.5, (5, 3)), rng.uniform(0.15, 0.6, (5, 3))
    areas = (halves.prod(axis=1, keepdims=True) / halves).ravel()

    def sample(count):
        box, axis = np.divmod(rng.choice(15, 6 * count, p=areas / areas.sum()), 3)
        local = rng.uniform(-1, 1, (len(box), 3))
        local[np.arange(len(box)), axis] = rng.choice([-1, 1], len(box))
        points = centres[box] + local * halves[box]
        is_hidden = np.all(np.abs(points[:, None] - centres) < halves - 1e-9, axis=2).any(axis=1)
        return points[~is_hidden][:count]

    return sample


def posed(source, target, rng, rotation, translation):
    """Shuffles and moves the source of a pair with this true pose."""
    turn, shift = Rotation.random(rng=rng).as_matrix(), rng.normal(size=3) * size_of(target)
    moved = (rng.permutation(source) - shift) @ turn
    return Pair(moved, target, rotation @ turn, rotation @ shift + translation)


def synthetic_pair(seed, count=3000, common=0.7, noise=0.01, clutter=0.2):
    """Two ends of a bumpy body if the seed is even, and else of boxes."""
    rng = np.random.default_rng(seed)
    sample = (boxes if seed % 2 else bumpy_body)(rng)
    views = []
    for side in directions(rng, 1) * [[1], [-1]]:
        points = sample(round(count * (2 - common)))
        points = rng.permutation(points[np.argsort(points @ side)[:count]])
        points += rng.normal(0, noise * size_of(points), points.shape)
        strays = round(clutter * count)
        points[:strays] = rng.uniform(points.min(axis=0), points.max(axis=0), (strays, 3))
        views.append(rng.permutation(points))
    return posed(*views, rng, np.eye(3), np.zeros(3))


def bunny_pairs(scans, rng, least_overlap, most_overlap=2):
    """Both ways round, and each in a random pose."""
    for i, j in itertools.permutations(range(len(scans["points"])), 2):
        if least_overlap <= scans["overlap"][i, j] < most_overlap:
            truth = np.linalg.solve(scans["poses"][j], scans["poses"][i])
            source, target = scans["points"][[i, j]].astype(float)
            yield posed(source, target, rng, truth[:3, :3], truth[:3, 3])
