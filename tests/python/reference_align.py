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


def bare(shape, rng, count=4000, noise=0.004):
    """Samples of a surface that has a symmetry."""
    u, v = rng.uniform(-1, 1, (2, count))
    if shape in ("box", "corridor"):
        halves = np.array([1, 0.7, 0.45] if shape == "box" else [2, 0.4, 0.5])
        areas = halves.prod() / halves * [shape == "box", 1, 1]
        points = rng.uniform(-1, 1, (count, 3))
        faces = rng.choice(3, count, p=areas / areas.sum())
        points[np.arange(count), faces] = rng.choice([-1, 1], count)
        points *= halves
    else:
        points = {
            "plane": np.c_[u, 0.7 * v, 0 * u],
            "sphere": directions(rng, count),
            "pipe": np.c_[0.5 * np.cos(np.pi * u), 0.5 * np.sin(np.pi * u), 1.5 * v],
            "corner": np.c_[u, np.maximum(v, 0), np.minimum(v, 0)],
        }[shape]
    return points + rng.normal(0, noise, points.shape)


def guess_for(pair, rng, degrees=10, sizes=0.1):
    """The true pose after a turn about the source's centroid, and a shift."""
    axis, way = directions(rng, 2)
    turn, centroid = Rotation.from_rotvec(np.radians(degrees) * axis), pair.source.mean(axis=0)
    shift = sizes * min(size_of(pair.source), size_of(pair.target)) * way
    guess = np.eye(4)
    guess[:3, :3] = pair.rotation @ turn.as_matrix()
    guess[:3, 3] = pair.rotation @ (centroid - turn.apply(centroid) + shift) + pair.translation
    return guess


def furnished_room(rng):
    """Returns what scans it from some place: a laser all round, or a camera's narrow view."""
    room = rng.uniform([2, 2, 1.2], [5, 4, 1.6])
    halves = rng.uniform([0.15, 0.15, 0.2], [0.8, 0.5, 1], (14, 3))
    places = np.c_[rng.uniform(-1, 1, (14, 2)) * room[:2], halves[:, 2] - room[2]]
    turns = Rotation.from_rotvec(
        rng.uniform(0, 3, (14, 1)) * rng.integers(2, size=(14, 1)) * [0, 0, 1]
    )
    balls = np.c_[rng.uniform(-1, 1, (5, 3)) * room, rng.uniform(0.15, 0.45, 5)]

    def scan(origin, heading, count, view=(np.pi, 1)):
        around, up = (rng.uniform(-half, half, count) for half in view)
        rays = np.c_[
            np.cos(around + heading) * np.cos(up), np.sin(around + heading) * np.cos(up), np.sin(up)
        ]
        ranges = ((np.sign(rays) * room - origin) / rays).min(axis=1)
        for place, half, turn in zip(places, halves, turns.as_matrix(), strict=True):
            middle, reach = (place - origin) @ turn / (rays @ turn), half / abs(rays @ turn)
            near, far = (middle - reach).max(axis=1), (middle + reach).min(axis=1)
            ranges = np.where((near > 0.3) & (near < np.minimum(far, ranges)), near, ranges)
        for *centre, radius in balls:
            along = rays @ (centre - origin)
            square = along**2 + radius**2 - np.sum((centre - origin) ** 2)
            near = along - np.sqrt(abs(square))
            ranges = np.where((square > 0) & (near > 0.3) & (near < ranges), near, ranges)
        return origin + rays * (ranges + rng.normal(0, 0.002, count) * (1 + ranges))[:, None]

    return scan


def room_pair(seed, count=15_000, is_camera=False):
    rng = np.random.default_rng(seed)
    scan, heading = furnished_room(rng), rng.uniform(0, 7)
    origins = rng.uniform(-1, 1, (2, 3)) * ([0.4, 0.4, 0.1] if is_camera else [1.2, 1.2, 0.1]) + [
        0,
        0,
        0.3,
    ]
    view = (0.7, 0.55) if is_camera else (np.pi, 1)
    scans = [scan(origin, heading + rng.uniform(-0.2, 0.2), count, view) for origin in origins]
    return posed(*scans, rng, np.eye(3), np.zeros(3))
