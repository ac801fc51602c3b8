"""One call of every function, for the promises that hold for all of them.

Each takes NumPy's or PyTorch's array of shape (n, 12) from 0 to 1, with n a multiple of 100, and
returns one array. What it derives from that stays on the array's device and stream.
"""

import numpy as np
from scipy import sparse

import on_lattice
import zono
from zono import align, geodesic, image, lattice, optimize, se3, so3, voronoi

BOWL = optimize.Objective("""
    real objective(const real* x, int n, GLOBAL const real* data) {
      return pow(x[0] - data[0], 2) + pow(x[n - 1] - data[1], 2);
    }
""")


def growth(t, size, rate):
    return size * np.exp(0.5 * rate * t)


def picture(rows):
    return rows.reshape(100, -1, 12)[..., :3]


def tensors(rows, d=2):
    factors = rows.reshape(100, -1, d, 12 // d) - 0.5
    return factors @ factors.swapaxes(-1, -2)


def chain(n):
    return sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def labels(rows):
    return image.dense_crf(rows.reshape(100, -1, 12), 255 * picture(rows), iterations=2)


def path(rows):
    cost = picture(rows)[..., 0] + 1
    slope = cost * 0 + (cost > 0).cumsum(0)
    return geodesic.paths(slope, cost, [[99, 0]])[0]


CALLS = {
    "gaussian_filter": lambda rows: on_lattice.gaussian_filter(rows, 9 * rows[:, :3]),
    "all pairs": lambda rows: lattice.gaussian_filter(rows[:4000], 9 * rows[:4000, :3]),
    "Lattice": lambda rows: lattice.Lattice(9 * rows[:, :3]).filter(rows),
    "decompose": lambda rows: voronoi.decompose(tensors(rows, 3))[0],
    "reduce": lambda rows: voronoi.reduce(tensors(rows)).objective,
    "cholesky": lambda rows: zono.sparse.solve(chain(len(rows)), rows, method="cholesky"),
    "cg": lambda rows: zono.sparse.solve(chain(len(rows)), rows[:, 0], method="cg"),
    "so3.distance": lambda rows: so3.distance(rows[:, :4], rows[:, 4:8], symmetry="O"),
    "cdist": lambda rows: so3.cdist(rows[:, :4], rows[:20, 4:8]),
    "box_distance": lambda rows: so3.box_distance(rows[:, :4], -rows[:, 4:8], 1 + rows[:, 8:]),
    "query": lambda rows: so3.Index(rows[:, :4]).query(rows[:, 4:8], 3)[0],
    "query_radius": lambda rows: so3.Index(rows[:, :4]).query_radius(rows[:50, 4:8], 0.1)[0],
    "from_euler": lambda rows: so3.from_euler("xyz", rows[:, :3]),
    "relative": lambda rows: so3.relative(rows[:, :4], rows[:, 4:8]),
    "se3.distance": lambda rows: se3.distance(rows[:, :7], rows[:, 5:]),
    "se3.query": lambda rows: se3.Index(rows[:, :7]).query(rows[:, 5:], 3)[0],
    "se3.query_radius": lambda rows: se3.Index(rows[:, :7]).query_radius(rows[:50, 5:], 0.5)[0],
    "curve_fit": lambda rows: optimize.curve_fit(growth, list(range(12)), rows + 1, [1, 0]).x,
    "minimize": lambda rows: optimize.minimize(BOWL, rows[:, 2:4], data=rows).x,
    "bilateral": lambda rows: image.bilateral(picture(rows), 5, 0.2),
    "window": lambda rows: image.bilateral(picture(rows), 1, 0.2),
    "foreground": lambda rows: image.foreground(picture(rows), picture(rows)[..., 1]),
    "dense_crf": labels,
    "photo_smooth": lambda rows: image.photo_smooth(picture(rows), picture(rows) ** 2),
    "matte": lambda rows: image.matte(picture(rows), picture(rows)[..., 1]),
    "diffuse": lambda rows: image.diffuse(picture(rows), tensors(rows), 2),
    "implicit": lambda rows: image.diffuse(picture(rows), tensors(rows), 2, scheme="implicit"),
    "enhance": lambda rows: image.enhance(picture(rows), updates=2),
    "geodesic.distance": lambda rows: geodesic.distance(tensors(rows), [[0, 0]]),
    "signed_distance": lambda rows: geodesic.signed_distance(picture(rows)[..., 0] - 0.5),
    "paths": path,
    "rigid": lambda rows: align.rigid(rows[:, :3], rows[:, :3] + 1, check=False).transform,
    "refine": lambda rows: (
        align.refine(rows[:, :3], align.Cloud(rows[:, :3]), check=False).transform
    ),
}


def random_rows(count=1000):
    return np.random.default_rng(0).random((count, 12))
