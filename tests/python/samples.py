"""A small call of every traceable function, for the tests that hold for all entries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import on_lattice
from calls import BOWL, growth
from zono import align, geodesic, image, lattice, optimize, se3, so3, voronoi
from zono.compat.mxnet import Permutohedral


@dataclass
class Sample:
    function: Callable
    """Of arrays of any kind. It returns one, or a tuple whose first is real."""

    make: Callable
    """NumPy's arrays, from a generator and a size of at least 5."""

    differentiable: tuple[int, ...] = ()
    linear: int | None = None
    needs_no_wait: bool = False
    has_items: bool = True
    """Whether the first array's first axis is one along which nothing mixes."""

    breaks_graph: bool = False
    operators: int = 1

    def arrays(self, seed=0, size=6):
        return list(self.make(np.random.default_rng(seed), size))

    def results(self, *arrays):
        found = self.function(*arrays)
        return found if isinstance(found, tuple) else (found,)


def normal(*shapes):
    """None stands for the size."""
    return lambda rng, n: [rng.normal(size=[n if e is None else e for e in s]) for s in shapes]


def uniform(*shapes):
    return lambda rng, n: [rng.random([n if e is None else e for e in s]) for s in shapes]


def definite(rng, *shape, d=2):
    factors = rng.normal(size=(*shape, d, d))
    return factors @ factors.swapaxes(-1, -2) + np.eye(d)


def boxes(rng, n):
    centres = rng.normal(0, 0.4, (n, 4))
    return rng.normal(size=(n, 4)), centres - 1, centres + 0.3


def sheets(rng, n):
    x, y = rng.normal(size=(2, 8 * n))
    sheet = np.stack([x, y, np.sin(2 * x) * np.cos(y + 0.5) + 0.3 * y * y], axis=1)
    return sheet, sheet[:, [1, 2, 0]] + 1


def reduction(matrices):
    found = voronoi.reduce(matrices)
    return found.objective, found.basis, found.vertex


def rigid(source, target):
    found = align.rigid(source, target, check=False)
    return found.transform, found.rotation, found.translation


def refined(source, target, initial):
    found = align.refine(source, target, initial, check=False)
    return found.transform, found.information


def turns(rng, n):
    matrices = np.linalg.qr(rng.normal(size=(n, 3, 3)))[0]
    return matrices * np.linalg.det(matrices)[:, None, None]


def poses(rng, n):
    matrices = np.tile(np.eye(4), (n, 1, 1))
    matrices[:, :3] = np.concatenate([turns(rng, n), rng.normal(size=(n, 3, 1))], axis=2)
    return matrices, rng.normal(size=7)


def minimum(x0, data):
    found = optimize.minimize(BOWL, x0, data=data, lower=-0.5)
    return found.x, found.status


def scalar_minimum(bracket, data):
    return optimize.minimize_scalar(BOWL, bracket, data=data).x


def fitted(ydata):
    fit = optimize.curve_fit(growth, np.linspace(0, 1, 5, dtype="f4"), ydata, [1, 1], ftol=0)
    return fit.x, fit.stderr, fit.status


def growing(rng, n):
    return [growth(np.linspace(0, 1, 5), 2, 1) + rng.normal(0, 0.05, (n, 5))]


ROWS, PAIRS = (None, 3), ((None, 4), (None, 4))
PICTURE, PLANE = (None, 5, 3), (None, 5)

SAMPLES = {
    "gaussian_filter": Sample(on_lattice.gaussian_filter, normal(ROWS, (None, 2)), (0, 1), 0),
    "queries": Sample(
        lambda v, p, q: lattice.gaussian_filter(v, p, queries=q, normalize=False),
        normal((2, None, 1), (None, 2), (4, 2)),
        (0, 1, 2),
        0,
    ),
    "filter_backward": Sample(
        lambda g, v, p: lattice.gaussian_filter_backward(g, v, p)[:2], normal(ROWS, ROWS, ROWS)
    ),
    "Permutohedral": Sample(Permutohedral, normal((1, 2, None), (1, 3, None)), (0,), 0),
    "decompose": Sample(
        voronoi.decompose, lambda rng, n: [definite(rng, n, d=3)], (0,), needs_no_wait=True
    ),
    "reduce": Sample(reduction, lambda rng, n: [definite(rng, n)], needs_no_wait=True),
    "reconstruct": Sample(
        voronoi.reconstruct,
        lambda rng, n: [rng.random((n, 3)), rng.integers(-3, 3, (n, 3, 2), np.int32)],
        needs_no_wait=True,
    ),
    "distance": Sample(
        lambda p, q: so3.distance(p, q, symmetry="O"), normal((None, 4), (4,)), (0, 1), None, True
    ),
    "cdist": Sample(
        lambda p, q: so3.cdist(p, q, symmetry=[[0, 0, 0, 1], [0, 0, 1, 0]]),
        normal((None, 4), (3, 4)),
        needs_no_wait=True,
    ),
    "box_distance": Sample(so3.box_distance, boxes, needs_no_wait=True),
    "child_distances": Sample(so3.child_distances, boxes, needs_no_wait=True),
    "from_matrix": Sample(so3.from_matrix, lambda rng, n: [turns(rng, n)], needs_no_wait=True),
    "from_euler": Sample(lambda a: so3.from_euler("ZXZ", a), normal(ROWS), needs_no_wait=True),
    "relative": Sample(so3.relative, normal((None, 4), (4,)), needs_no_wait=True),
    "se3.distance": Sample(
        lambda p, q: se3.distance(p, q, weight=0.5, symmetry="D2"), poses, needs_no_wait=True
    ),
    "bilateral": Sample(lambda i: image.bilateral(i, 5, 0.4), uniform(PICTURE), (0,)),
    "window": Sample(
        lambda i: image.bilateral(i, 1, 0.4), uniform((3, *PICTURE)), (0,), None, True
    ),
    "guided": Sample(
        lambda i, g, w: image.bilateral(i, (2, 1), 0.4, guide=g, weights=w, channel_axis=1),
        uniform((3, 2, None, 5), PLANE, PLANE),
        (0, 1, 2),
        0,
        needs_no_wait=True,
    ),
    "learnt": Sample(lambda i, s: image.bilateral(i, 1, s + 0.2), uniform(PICTURE, (3,)), (0, 1)),
    "dense_crf": Sample(
        lambda p, i, c: image.dense_crf(
            p, i, compatibility=c, sigma_range=0.5, iterations=2, weight=1
        ),
        uniform(PICTURE, PLANE, (3, 3)),
        (0, 1, 2),
    ),
    "white": Sample(lambda p, i: image.dense_crf(p, i, iterations=1), uniform(PICTURE, PLANE)),
    "photo_smooth": Sample(image.photo_smooth, uniform(PLANE, PICTURE)),
    "matte": Sample(image.matte, uniform(PICTURE, PLANE)),
    "foreground": Sample(
        image.foreground, uniform(PICTURE, PLANE), needs_no_wait=True, has_items=False
    ),
    "diffuse": Sample(
        lambda i, t: image.diffuse(i, t, 0.5), lambda rng, n: [rng.random((n, 5)), definite(rng)]
    ),
    "enhance": Sample(lambda i: image.enhance(i, updates=1), uniform(PICTURE)),
    "enhance, present": Sample(
        lambda i, p: image.enhance(i, updates=1, present=p),
        lambda rng, n: [rng.random((n, 5)), rng.random((n, 5)) < 0.8],
    ),
    "geodesic": Sample(
        lambda m, w: geodesic.distance(m, [[0, 0], [4, 4]], walls=w, source_values=[0, 0.5]),
        lambda rng, n: [definite(rng, n, 5), np.eye(n, 5, 1, bool) & (rng.random((n, 5)) < 0.3)],
    ),
    "geodesic, at": Sample(
        lambda c, at, w: geodesic.distance(c, [0.5, 1], at=at, drift=w, return_nearest=True),
        lambda rng, n: [1 + rng.random((n, 5)) / 4, rng.uniform(0, 4, (3, 2)), rng.random(2) / 4],
        (0, 1, 2),
        has_items=False,
    ),
    "signed_distance": Sample(
        lambda level, values: geodesic.signed_distance(level, extend=values),
        normal((None, 5), (None, 5)),
    ),
    "rigid": Sample(rigid, sheets),
    "refine": Sample(refined, lambda rng, n: [*sheets(rng, n), np.eye(4)[[1, 2, 0, 3]]]),
    "curve_fit": Sample(fitted, growing, (0,), breaks_graph=True, operators=2),
    "minimize": Sample(minimum, normal((None, 2), (None, 2))),
    "minimize_scalar": Sample(
        scalar_minimum, lambda rng, n: [rng.random((n, 2)) * [-9, 9], rng.normal(size=(n, 2))]
    ),
}


def every(keep=lambda sample: True):
    chosen = {name: sample for name, sample in SAMPLES.items() if keep(sample)}
    return pytest.mark.parametrize("sample", chosen.values(), ids=chosen)


every_sample = every()
every_differentiable = every(lambda sample: sample.differentiable)
every_linear = every(lambda sample: sample.linear is not None)
every_queued = every(lambda sample: sample.needs_no_wait)


def with_one(function, arrays, place):
    """As a function of one of its arrays."""
    return lambda array: function(*arrays[:place], array, *arrays[place + 1 :])
