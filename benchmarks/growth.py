"""Time and memory at a usual size and at ten times that, awkward inputs included.

It prints the figures of docs/limits.md.
"""

import argparse
import ctypes
import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import zono
from benchmarks import matrices
from benchmarks.harness import gpu_memory_mb, median_ms, to_device
from tests.python import reference_align, reference_grid

USUAL = 250_000

BOWL = zono.optimize.Objective("""
    real objective(const real* x, int n, GLOBAL const real* data) {
      return pow(x[0] - data[0], 2) + pow(x[n - 1] - data[1], 2);
    }
""")

Arguments = tuple[Any, ...]


def uniform(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, np.float32)


def square(n: int, *item: int) -> Any:
    return uniform(math.isqrt(n), math.isqrt(n), *item)


def ramp(n: int) -> Any:
    """A smooth photograph, whose lattice grows with its area."""
    return 255 * np.sort(square(n, 3), axis=0)


def bumps(n: int) -> Any:
    return reference_grid.bumps(math.isqrt(n), 2)


def maze(n: int) -> Any:
    cost = square(n) + 1
    cost[1::2] = np.inf
    cost[1::4, -1] = cost[3::4, 0] = 1
    return cost


def shots(n: int) -> Arguments:
    """A batch of small grids."""
    return bumps(50**2), 49 * uniform(n // 50**2, 1, 2)


def distance_gradient(metric: Any, device: str) -> Any:
    import torch

    leaf = torch.as_tensor(metric).requires_grad_()
    return torch.autograd.grad(zono.geodesic.distance(leaf, [0, 0], device=device).sum(), leaf)


def disc(n: int) -> Any:
    axis = np.linspace(-1, 1, math.isqrt(n), dtype=np.float32)
    return np.hypot(axis, axis[:, None]) - 0.5


def chain(n: int) -> Any:
    return sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def star(n: int) -> Any:
    hub = sparse.coo_array((-np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n))
    return (hub + hub.T + sparse.diags_array(np.r_[n, np.full(n - 1, 2.0)])).tocsr()


def on_grid(n: int) -> Any:
    return sparse.kronsum(*[chain(math.isqrt(n))] * 2).tocsr()


def solve(matrix: Any, device: str, grid: tuple[int, int] | None = None) -> Any:
    ones = np.ones(matrix.shape[0])
    return zono.sparse.solve(matrix, ones, method="cholesky", grid=grid, device=device)


def small_grids(n: int) -> Arguments:
    matrix = on_grid(50**2)
    return matrix, matrix.data * (1 + uniform(n // 50**2, 1))


def factor_batch(matrix: Any, values: Any, device: str) -> Any:
    return zono.sparse.analyze(matrix, device=device).cholesky(values)


def variances(matrix: Any, device: str) -> Any:
    return zono.sparse.cholesky(matrix, device=device).inverse_diagonal()


def with_false_grid(matrix: Any, device: str) -> Any:
    return solve(matrix, device, grid=(100, matrix.shape[0] // 100))


def clouds(n: int) -> Arguments:
    pair = reference_align.synthetic_pair(0, n)
    return pair.source, np.concatenate([pair.target, [[1e12, 0, 0]]])


def nearly_aligned(n: int) -> Arguments:
    pair = reference_align.synthetic_pair(0, n)
    return pair.source @ pair.rotation.T + pair.translation + 0.01, pair.target


def query(rows: Any, device: str, **groups: Any) -> Any:
    return zono.so3.Index(rows, device=device, **groups).query(rows)


def misorientations(angles: Any, device: str) -> Any:
    rows = zono.so3.from_euler("ZXZ", angles, device=device)
    return zono.so3.relative(rows[1:], rows[:-1], device=device)


def nearly_equal(n: int, spread: float) -> Arguments:
    return ([0.1, 0.3, -0.5, 0.8] + spread * np.random.default_rng(0).random((n, 4)),)


def query_poses(rows: Any, device: str) -> Any:
    return zono.se3.Index(rows, device=device).query(rows + 1e-4)


def poses(n: int, place: float, turn: float) -> Arguments:
    """Spread so far about one pose."""
    return (np.array([place] * 3 + [turn] * 4) * (uniform(n, 7) - 0.5) + 0.5,)


def along_a_path(n: int) -> Arguments:
    t = np.linspace(0, 20, n)
    return (np.c_[t, np.sin(t), 0 * t, 0 * t, 0 * t, np.sin(t / 2), np.cos(t / 2)],)


def fit(rows: Any, device: str) -> Any:
    return zono.optimize.minimize(BOWL, rows[:, 2:], data=rows, maxiter=2**62, device=device)


def decay(t: Any, size: Any, rate: Any) -> Any:
    return size * np.exp(-rate * t)


def fit_decays(times: Any, curves: Any, device: str) -> Any:
    return zono.optimize.curve_fit(decay, times, curves, [1, 1], device=device)


def decays(curves: int, samples: int, size: float = 2) -> Arguments:
    times = np.linspace(0, 1, samples, dtype=np.float32)
    return times, decay(times, size, 3) + (uniform(curves, samples) - 0.5) / 10


gaussian_filter, image = zono.lattice.gaussian_filter, zono.image
CASES: dict[str, tuple[Callable[..., Any], Callable[[int], Arguments]]] = {
    "gaussian_filter": (gaussian_filter, lambda n: (uniform(n, 3), uniform(n, 3) * n ** (1 / 3))),
    "The same, equal points": (gaussian_filter, lambda n: (uniform(n, 3), 0 * uniform(n, 3))),
    "gaussian_filter, exact": (
        functools.partial(gaussian_filter, method="exact"),
        lambda n: (uniform(n, 3), uniform(n, 3) * n ** (1 / 3)),
    ),
    "bilateral": (image.bilateral, lambda n: (ramp(n), 8, 20)),
    "bilateral with a radius": (
        functools.partial(image.bilateral, radius=4),
        lambda n: (ramp(n), 2, 20),
    ),
    "foreground": (image.foreground, lambda n: (ramp(n), np.clip(10 * disc(n), 0, 1))),
    "dense_crf": (image.dense_crf, lambda n: (square(n, 8), ramp(n))),
    "decompose": (zono.voronoi.decompose, lambda n: (bumps(n),)),
    "diffuse": (image.diffuse, lambda n: (square(n), bumps(n), 1)),
    "The same at 250,000 pixels, 100 times the time": (
        image.diffuse,
        lambda n: (square(USUAL), bumps(USUAL), (n / USUAL) ** 2 / 2),
    ),
    "enhance": (image.enhance, lambda n: (square(n),)),
    "geodesic.distance": (zono.geodesic.distance, lambda n: (bumps(n), [0, 0])),
    "The same, a maze": (zono.geodesic.distance, lambda n: (maze(n), [0, 0])),
    "geodesic.distance, a batch of small grids": (zono.geodesic.distance, shots),
    "geodesic.distance with its gradient": (distance_gradient, lambda n: (bumps(n),)),
    "signed_distance": (zono.geodesic.signed_distance, lambda n: (disc(n),)),
    "The same, of noise": (zono.geodesic.signed_distance, lambda n: (square(n) - 0.5,)),
    "Cholesky, a 2-D grid": (solve, lambda n: (on_grid(n),)),
    "The same, a path": (solve, lambda n: (chain(n),)),
    "The same, a star": (solve, lambda n: (star(n),)),
    "The same, a diagonal": (solve, lambda n: (sparse.eye_array(n).tocsr(),)),
    "The same, a false grid": (with_false_grid, lambda n: (chain(n),)),
    "Cholesky, a pose graph": (solve, lambda n: (matrices.poses(n // 6),)),
    "Cholesky, a batch of small grids": (factor_batch, small_grids),
    "inverse_diagonal, a 2-D grid": (variances, lambda n: (on_grid(n),)),
    "ldl": (zono.sparse.ldl, lambda n: (matrices.kkt(math.isqrt(n // 3)),)),
    "Multigrid, a rock": (
        functools.partial(zono.sparse.solve, method="cg"),
        lambda n: matrices.rock(round(n ** (1 / 3))),
    ),
    "from_euler and relative": (misorientations, lambda n: (uniform(n, 3),)),
    "Index and query": (query, lambda n: (uniform(n, 4) - 0.5,)),
    "The same, within 1e-7 of each other": (query, functools.partial(nearly_equal, spread=1e-7)),
    "The same, within 1e-12": (query, functools.partial(nearly_equal, spread=1e-12)),
    "so3.Index and query, cubic on both sides": (
        functools.partial(query, symmetry="O", other_symmetry="O"),
        lambda n: (uniform(n, 4) - 0.5,),
    ),
    "Index of equal rows": (zono.so3.Index, lambda n: (np.ones((n, 4), np.float32),)),
    "se3.Index and query, one place": (query_poses, functools.partial(poses, place=0, turn=9)),
    "The same, one rotation": (query_poses, functools.partial(poses, place=9, turn=0)),
    "The same, along a path": (query_poses, along_a_path),
    "align.rigid, a tiny sigma and a far outlier": (
        functools.partial(zono.align.rigid, sigma=1e-4, check=False),
        clouds,
    ),
    "align.refine": (functools.partial(zono.align.refine, check=False), nearly_aligned),
    "minimize, a huge maxiter": (fit, lambda n: (uniform(n, 4),)),
    "curve_fit": (fit_decays, lambda n: decays(n, 8)),
    "The same, of noise alone": (fit_decays, lambda n: decays(n, 8, size=0)),
    "The same, one long curve": (fit_decays, lambda n: decays(1, n)),
}


def host_memory_mb(run: Callable[[], Any]) -> float:
    """By how much a call raises the peak of resident memory."""

    def peak() -> float:
        return float(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000

    zono.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak()
    run()
    return peak() - before


def measure(name: str, size: int, device: str) -> tuple[float, float]:
    function, make = CASES[name]
    arguments = [to_device(a, device) if isinstance(a, np.ndarray) else a for a in make(size)]
    run = functools.partial(function, *arguments, device=device)
    run()  # A first call imports and compiles.
    ms = median_ms(run, device, seconds=0.1)
    return ms, host_memory_mb(run) if device == "cpu" else gpu_memory_mb(run, device)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--device", action="append", help="default: the CPU and the first GPU")
    parser.add_argument("--match", default="", help="a pattern in the names of the rows to measure")
    arguments = parser.parse_args()
    devices = arguments.device or [d for d in ("cuda:0", "cpu") if d in zono.devices()]
    print("| |", *(f"{device}, ms | {device}, MB |" for device in devices))
    print("|---|" + "---:|" * 2 * len(devices))
    for name in filter(re.compile(arguments.match).search, CASES):
        cells = []
        for device in devices:
            figures = zip(
                *(measure(name, size, device) for size in (USUAL, 10 * USUAL)), strict=True
            )
            cells += [" to ".join(f"{float(f'{x:.2g}'):g}" for x in pair) for pair in figures]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
