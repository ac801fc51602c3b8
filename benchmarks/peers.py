"""The peers that install from PyPI. Each function gets one ready, and returns the call to time.

They are imported late, so that a run which leaves a peer out does not need it.
"""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp

import zono
from benchmarks.harness import Run


def opencv_bilateral(image: Any, sigma_space: int, sigma_range: int) -> Run:
    import cv2

    window = 6 * sigma_space + 1
    return functools.partial(cv2.bilateralFilter, image, window, sigma_range, sigma_space)


def kornia_bilateral(image: Any, sigma_space: int, sigma_range: int) -> Run:
    from kornia.filters import bilateral_blur

    planes = image.permute(2, 0, 1)[None].contiguous()
    window, sigmas = (6 * sigma_space + 1,) * 2, (sigma_space,) * 2
    return functools.partial(
        bilateral_blur, planes, window, sigma_range, sigmas, color_distance_type="l2"
    )


def torch_attention(values: Any, positions: Any) -> Run:
    """A last column adds -|p|^2 / 2 to the scores. Its kernel takes widths of 8, 16, and so on."""
    import torch
    from torch.nn.functional import pad, scaled_dot_product_attention

    def widened(*columns: Any) -> Any:
        rows = torch.cat(columns, 1)
        return pad(rows, (0, -rows.shape[1] % 8))[None, None]

    centred = positions - positions.mean(0)
    halves = -centred.square().sum(1, keepdim=True) / 2
    arrays = widened(centred, torch.ones_like(halves)), widened(centred, halves), widened(values)
    return lambda: scaled_dot_product_attention(*arrays, scale=1)[0, 0, :, : values.shape[1]]


def agd_decomposition(matrices: Any) -> Run:
    from agd import Selling

    return functools.partial(Selling.Decomposition, np.moveaxis(matrices, 0, -1).copy())


def eikonalfm_distance(cost: Any, source: list[int], spacing: float) -> Run:
    import eikonalfm

    speed = 1 / cost.astype(float)
    return functools.partial(eikonalfm.fast_marching, speed, source, [spacing] * cost.ndim, 1)


def eikonalfm_factored(cost: Any, source: list[int], spacing: float) -> Run:
    """Its most accurate way: second order, with the cone factored out."""
    import eikonalfm

    speed, steps = 1 / cost, [spacing] * cost.ndim
    return lambda: (
        eikonalfm.factored_fast_marching(speed, source, steps, 2)
        * eikonalfm.distance(speed.shape, steps, source, indexing="ij")
    )


def skfmm_travel_time(cost: Any, source: list[int], spacing: float) -> Run:
    import skfmm

    level = np.ones(cost.shape)
    level[tuple(source)] = 0
    return functools.partial(skfmm.travel_time, level, 1 / cost, spacing, order=2)


def cholmod(matrix: Any, sides: Any, stage: str) -> Run:
    from sksparse.cholmod import cholesky

    lower = sp.csc_matrix(sp.tril(matrix))
    if stage == "whole":
        return lambda: cholesky(lower)(sides)
    factor = cholesky(lower)
    if stage == "refactor":
        return functools.partial(factor.cholesky_inplace, lower)
    return functools.partial(factor, sides)


def qdldl(matrix: Any, sides: Any) -> Run:
    from qdldl import Solver

    upper = sp.csc_matrix(sp.triu(matrix))
    solver = Solver(upper, upper=True)

    def run() -> Any:
        solver.update(upper, upper=True)
        return solver.solve(sides)

    return run


def pyamg(matrix: Any, sides: Any, rtol: float) -> Run:
    from pyamg import ruge_stuben_solver

    return lambda: ruge_stuben_solver(matrix).solve(sides, tol=rtol, accel="cg", maxiter=1000)


def pardiso_solve(matrix: Any, sides: Any) -> Run:
    import pypardiso

    positive_definite = 2
    upper = sp.csr_matrix(sp.triu(matrix))

    def run() -> Any:
        solver = pypardiso.PyPardisoSolver(mtype=positive_definite)
        solution = solver.solve(upper, sides)
        solver.free_memory(everything=True)
        return solution

    return run


def both_signs(rotations: Any) -> Any:
    """A tree in four dimensions needs these to find the nearest rotation."""
    return np.concatenate([rotations, -rotations])


def scipy_build(rotations: Any) -> Run:
    from scipy.spatial import cKDTree

    return lambda: cKDTree(both_signs(rotations), balanced_tree=False, compact_nodes=False)


def scipy_query(rotations: Any, queries: Any, k: int) -> Run:
    tree = scipy_build(rotations)()
    return functools.partial(tree.query, queries, k, workers=zono.get_num_threads())


def pykdtree_build(rotations: Any) -> Run:
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(both_signs(rotations))


def pykdtree_query(rotations: Any, queries: Any, k: int) -> Run:
    return functools.partial(pykdtree_build(rotations)().query, queries, k)


def torch_cdist(p: Any, q: Any) -> Run:
    import torch

    p, q = torch.as_tensor(p), torch.as_tensor(q)
    return lambda: (p @ q.T).abs_().clamp_(max=1).acos_().mul_(2)


def kiss_matcher(source: Any, target: Any, voxel: float) -> Run:
    from kiss_matcher import KISSMatcher, KISSMatcherConfig

    return lambda: KISSMatcher(KISSMatcherConfig(voxel)).estimate(source, target)


def small_gicp(source: Any, target: Any, initial: Any) -> Run:
    from small_gicp import align

    clouds = target.astype(np.float64), source.astype(np.float64)
    threads = zono.get_num_threads()
    return lambda: align(*clouds, initial, downsampling_resolution=0.1, num_threads=threads)


def optimistix_rosenbrock(starts: Any) -> Run:
    """BFGS on the CPU, with derivatives."""
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")

    def rosenbrock(x: Any, _: None) -> Any:
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    def solve(start: Any) -> Any:
        method = optimistix.BFGS(rtol=1e-8, atol=1e-8)
        return optimistix.minimise(rosenbrock, method, start, max_steps=1000, throw=False).value

    solve_all = jax.jit(jax.vmap(solve))
    return lambda: solve_all(starts).block_until_ready()


def scipy_exponential(slopes: Any) -> Run:
    """It needs a third point, lower than the two ends."""
    from scipy.optimize.elementwise import find_minimum

    bracket = -5.0, np.where(slopes < 1, -1.0, 1.0), 5.0
    return functools.partial(find_minimum, lambda x, c: np.exp(x) - c * x, bracket, args=(slopes,))
