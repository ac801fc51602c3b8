"""The schemes of diffusion and distance, in NumPy and SciPy on top of the tested decomposition."""

import functools
import itertools
from fractions import Fraction

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import linalg

import zono


def random_field(rng, grid, condition=30.0, smoothness=2.0):
    """Positive definite matrices whose directions turn over `smoothness` points."""
    d = len(grid)
    factors = ndimage.gaussian_filter(rng.normal(size=(*grid, d, d)), [smoothness] * d + [0, 0])
    matrices = factors @ factors.swapaxes(-1, -2)
    return (
        matrices / np.trace(matrices, axis1=-1, axis2=-2)[..., None, None] + np.eye(d) / condition
    )


def random_medium(rng, grid, kind, dtype=float):
    """A metric, and a drift or None."""
    if kind == "cost":
        return rng.uniform(1, 2, grid).astype(dtype), None
    drift = rng.uniform(-0.3, 0.3, (*grid, len(grid))) if kind == "drift" else None
    return random_field(rng, grid).astype(dtype), drift


def along(direction, ratio):
    """The matrix with eigenvalue 1 along the direction and `ratio` across it."""
    unit = np.array(direction) / np.linalg.norm(direction)
    return ratio * np.eye(len(unit)) - (ratio - 1) * np.outer(unit, unit)


def bumps(n, d):
    """The metric of the surface z = 3/4 of the product of sin(3 pi x), on the unit cube."""
    angles = 3 * np.pi * ((np.arange(n) + 0.5) / n - 0.5)
    slopes = np.empty((*[n] * d, d), np.float32)
    for axis in range(d):
        factors = np.ix_(*[(np.cos if i == axis else np.sin)(angles) for i in range(d)])
        slopes[..., axis] = 2.25 * np.pi * np.prod(np.broadcast_arrays(*factors), axis=0)
    return slopes[..., :, None] * slopes[..., None, :] + np.eye(d, dtype=np.float32)


def all_points(grid):
    return np.indices(grid).reshape(len(grid), -1).T


def is_inside(points, grid):
    return np.all((points >= 0) & (points < grid), axis=-1)


def insulation(tensors, pixels, offsets):
    """The greatest weight of the edges from `pixels`, which are flat indices, along `offsets`."""
    points = all_points(tensors.shape[:-2])[pixels]
    limits = np.full(len(points), np.inf)
    eigenvalues = np.linalg.eigvalsh(tensors)
    if eigenvalues.max() <= 100 * eigenvalues.min() or not np.ptp(eigenvalues[..., 0]):
        return limits
    for offset in np.unique(offsets[offsets.any(axis=1)], axis=0):
        rows = np.all(offsets == offset, axis=1)
        for cube in touched_cubes(tuple(offset.tolist())):
            conduction = tensors[tuple((points[rows] + cube).T)] @ offset @ offset
            limits[rows] = np.minimum(limits[rows], 100 * conduction / float(offset @ offset) ** 2)
    return limits


def laplacian(tensors, grid):
    d, size = len(grid), np.prod(grid)
    matrices = np.broadcast_to(np.asarray(tensors, float), (*grid, d, d)).reshape(-1, d, d)
    weights, offsets = zono.voronoi.decompose(matrices, device="cpu")
    links = sparse.csr_array((size, size))
    for sign in (1, -1):
        ends = all_points(grid)[:, None] + sign * offsets
        inside = is_inside(ends, grid)
        places = np.nonzero(inside)[0], np.ravel_multi_index(ends[inside].T, grid)
        limits = insulation(matrices.reshape(*grid, d, d), places[0], sign * offsets[inside])
        links += sparse.coo_array((np.minimum(weights[inside], limits) / 2, places), links.shape)
    links += links.T
    return sparse.diags_array(links.sum(axis=1)) - links


def diffused(image, tensors, time, scheme="explicit"):
    grid = image.shape[: np.shape(tensors)[-1]]
    operator = time * laplacian(tensors, grid)
    columns = np.asarray(image, float).reshape(operator.shape[0], -1)
    if scheme == "implicit":
        result = linalg.spsolve((sparse.eye_array(len(columns)) + operator).tocsc(), columns)
    elif len(columns) > 300:
        result = linalg.expm_multiply(-operator, columns)
    else:
        rates, modes = np.linalg.eigh(operator.toarray())
        result = modes * np.exp(-rates.clip(0)) @ (modes.T @ columns)
    return result.reshape(image.shape)


def spikes_of(image):
    """What `enhance` sets aside. The image has a last axis of channels."""
    d = image.ndim - 1
    around = np.arange(3**d).reshape([3] * d + [1]) != 3**d // 2
    least = ndimage.minimum_filter(image, footprint=around, mode="constant", cval=np.inf)
    greatest = ndimage.maximum_filter(image, footprint=around, mode="constant", cval=-np.inf)
    clipped = image.clip(least, greatest)
    ranges = np.ptp(clipped, axis=tuple(range(d)))
    return np.where((abs(image - clipped) > ranges) & (ranges > 0), image - clipped, 0)


def enhanced(
    image,
    kind="coherence",
    time=10.0,
    updates=5,
    sigma=0.5,
    rho=2.0,
    contrast=0.05,
    alpha=0.01,
    spacing=1.0,
):
    """The image has a last axis of channels."""
    image, d = np.asarray(image, float), image.ndim - 1

    steps = np.broadcast_to(spacing, d)

    def gate(gaps):
        return np.exp(-((contrast / gaps.clip(1e-100)) ** 2))

    spikes = spikes_of(image)
    image = image - spikes
    for _ in range(updates):
        smooth = ndimage.gaussian_filter(image, sigma / steps, axes=range(d))
        slopes = np.stack([ndimage.correlate1d(smooth, [-0.5, 0, 0.5], i) for i in range(d)], -1)
        slopes /= steps
        structure = ndimage.gaussian_filter(
            slopes.swapaxes(-1, -2) @ slopes, rho / steps, axes=range(d)
        )
        values, vectors = np.linalg.eigh(structure)
        values /= values.sum(axis=-1).max() or 1
        if kind == "coherence":
            values = alpha + (1 - alpha) * gate(values[..., -1:] - values)
        else:
            values = 1 - (1 - alpha) * gate(values - values[..., :1])
        tensors = vectors * values[..., None, :] @ vectors.swapaxes(-1, -2)
        image = diffused(image, tensors / np.outer(steps, steps), time / updates)
    return image + spikes


@functools.cache
def touched_cubes(offset):
    """The points whose closed unit cubes meet the segment from 0 to the offset."""
    touched = []
    for point in itertools.product(*[range(min(e, 0), max(e, 0) + 1) for e in offset]):
        spans = [
            sorted(Fraction(2 * p + side, 2 * e) for side in (-1, 1))
            for p, e in zip(point, offset, strict=True)
            if e != 0
        ]
        if max([0, *(low for low, _ in spans)]) <= min([1, *(high for _, high in spans)]):
            touched.append(point)
    return touched


def upwind_terms(distance, metric, spacing=1.0, walls=None, points=None):
    """The weight of each term of the points, and the lower distance at its usable ends."""
    grid, d = distance.shape, distance.ndim
    points = all_points(grid) if points is None else points
    matrices = np.asarray(metric[tuple(points.T)], float)
    if matrices.ndim == 1:
        matrices = np.where(np.isinf(matrices), 1, matrices)[:, None, None] ** 2 * np.eye(d)
    steps = np.broadcast_to(spacing, d)
    inverses = np.linalg.inv(matrices * np.outer(steps, steps))
    weights, offsets = zono.voronoi.decompose(inverses, device="cpu")
    lower = np.full(weights.shape, np.inf)
    for signed in (offsets, -offsets):
        ends = points[:, None] + signed
        usable = is_inside(ends, grid) & (weights > 1e-12 * weights.max(axis=1, keepdims=True))
        for offset in np.unique(signed[usable], axis=0).tolist() if walls is not None else ():
            rows, terms = np.nonzero(usable & np.all(signed == offset, axis=-1))
            for cube in touched_cubes(tuple(offset)):
                usable[rows, terms] &= ~walls[tuple((points[rows] + cube).T)]
        lower[usable] = np.minimum(lower[usable], distance[tuple(ends[usable].T)])
    return weights, lower


def left_sides(distance, metric, spacing=1.0, walls=None, points=None):
    """What the scheme sets to 1, at each of the points."""
    weights, lower = upwind_terms(distance, metric, spacing, walls, points)
    own = distance.ravel() if points is None else distance[tuple(points.T)]
    with np.errstate(invalid="ignore"):
        return np.sum(weights * np.fmax(own[:, None] - lower, 0) ** 2, axis=1)


def solved(metric, sources, spacing=1.0, walls=None, source_values=0.0):
    """The bare scheme's solution, by Jacobi's iteration. It may leave corners infinite."""
    sources = np.array(sources)
    grid = metric.shape[: sources.shape[1]]
    numbers = np.arange(np.prod(grid), dtype=float).reshape(grid)
    # The lower end of the numbers is one end of a term, and that of their negatives the other.
    weights, first = upwind_terms(numbers, metric, spacing, walls)
    second = -upwind_terms(-numbers, metric, spacing, walls)[1]
    ends = np.nan_to_num([first, second], posinf=-1, neginf=-1).astype(int)
    fixed = np.ravel_multi_index(sources.T, grid)
    distance = np.full(numbers.size + 1, np.inf)
    while True:
        lower = distance[ends].min(axis=0)
        order = np.argsort(lower, axis=1)
        lower, sorted_weights = (np.take_along_axis(a, order, 1) for a in (lower, weights))
        with np.errstate(invalid="ignore", divide="ignore"):
            gaps = lower - lower[:, :1]
            a, b, c = (np.cumsum(sorted_weights * gaps**power, axis=1) for power in range(3))
            roots = (b + np.sqrt(b * b - a * (c - 1))) / a
            new = lower[:, 0] + np.where(roots >= gaps, roots, np.inf).min(axis=1)
        np.minimum.at(new, fixed, source_values)
        if not np.any(new < distance[:-1] - 1e-13 * np.abs(np.nan_to_num(new, posinf=0))):
            return distance[:-1].reshape(grid)
        distance[:-1] = np.minimum(distance[:-1], new)
