"""The peers that install from PyPI. Each function gets one ready.

They are imported late, so that a run which leaves a peer out does not need it.
"""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.sparse as sp

import zono
from benchmarks.harness import Peer


def opencv_bilateral(image: Any, sigma_space: int, sigma_range: int) -> Peer:
    import cv2

    window = 6 * sigma_space + 1
    return Peer(functools.partial(cv2.bilateralFilter, image, window, sigma_range, sigma_space))


def kornia_bilateral(image: Any, sigma_space: int, sigma_range: int) -> Peer:
    from kornia.filters import bilateral_blur

    planes = image.permute(2, 0, 1)[None].contiguous()
    window, sigmas = (6 * sigma_space + 1,) * 2, (sigma_space,) * 2
    run = functools.partial(
        bilateral_blur, planes, window, sigma_range, sigmas, color_distance_type="l2"
    )
    return Peer(run, lambda planes: planes[0].permute(1, 2, 0))


def pymatting_alpha(image: Any, trimap: Any) -> Peer:
    from pymatting import estimate_alpha_cf

    return Peer(functools.partial(estimate_alpha_cf, image, trimap))


def pymatting_foreground(image: Any, alpha: Any) -> Peer:
    from pymatting import estimate_foreground_ml

    run = functools.partial(estimate_foreground_ml, image / np.float32(255), alpha)
    return Peer(run, lambda colours: 255 * colours)


def torch_attention(values: Any, positions: Any) -> Peer:
    """A last column adds -|p|^2 / 2 to the scores. Its kernel takes widths of 8, 16, and so on."""
    import torch
    from torch.nn.functional import pad, scaled_dot_product_attention

    def widened(*columns: Any) -> Any:
        rows = torch.cat(columns, 1)
        return pad(rows, (0, -rows.shape[1] % 8))[None, None]

    centred = positions - positions.mean(0)
    halves = -centred.square().sum(1, keepdim=True) / 2
    arrays = widened(centred, torch.ones_like(halves)), widened(centred, halves), widened(values)
    run = functools.partial(scaled_dot_product_attention, *arrays, scale=1)
    return Peer(run, lambda wide: wide[0, 0, :, : values.shape[1]])


def agd_decomposition(matrices: Any) -> Peer:
    from agd import Selling

    run = functools.partial(Selling.Decomposition, np.moveaxis(matrices, 0, -1).copy())
    return Peer(run, lambda terms: [array.T for array in terms])


def eikonalfm_distance(cost: Any, source: list[int], spacing: float) -> Peer:
    import eikonalfm

    speed = 1 / cost.astype(float)
    return Peer(functools.partial(eikonalfm.fast_marching, speed, source, [spacing] * cost.ndim, 1))


def eikonalfm_factored(cost: Any, source: list[int], spacing: float) -> Peer:
    """Its most accurate way: second order, with the cone factored out."""
    import eikonalfm

    speed, steps = 1 / cost, [spacing] * cost.ndim

    def run() -> Any:
        cone = eikonalfm.distance(speed.shape, steps, source, indexing="ij")
        return cone * eikonalfm.factored_fast_marching(speed, source, steps, 2)

    return Peer(run)


def skfmm_travel_time(cost: Any, source: list[int], spacing: float) -> Peer:
    import skfmm

    level = np.ones(cost.shape)
    level[tuple(source)] = 0
    return Peer(functools.partial(skfmm.travel_time, level, 1 / cost, spacing, order=2))


def cholmod(matrix: Any, sides: Any, stage: str) -> Peer:
    from sksparse.cholmod import cholesky

    lower = sp.csc_matrix(sp.tril(matrix))
    if stage == "whole":
        return Peer(lambda: cholesky(lower)(sides))
    factor = cholesky(lower)
    if stage == "refactor":
        run = functools.partial(factor.cholesky_inplace, lower)
        return Peer(run, lambda _: SimpleNamespace(solve=factor))
    return Peer(functools.partial(factor, sides))


def qdldl(matrix: Any, sides: Any) -> Peer:
    from qdldl import Solver

    upper = sp.csc_matrix(sp.triu(matrix))
    solver = Solver(upper, upper=True)

    def run() -> Any:
        solver.update(upper, upper=True)
        return solver.solve(sides)

    return Peer(run)


def pyamg(matrix: Any, sides: Any, rtol: float) -> Peer:
    from pyamg import ruge_stuben_solver

    return Peer(lambda: ruge_stuben_solver(matrix).solve(sides, tol=rtol, accel="cg", maxiter=1000))


def pardiso_solve(matrix: Any, sides: Any) -> Peer:
    import pypardiso

    positive_definite = 2
    upper = sp.csr_matrix(sp.triu(matrix))

    def run() -> Any:
        solver = pypardiso.PyPardisoSolver(mtype=positive_definite)
        solution = solver.solve(upper, sides)
        solver.free_memory(everything=True)
        return solution

    return Peer(run)


def both_signs(rotations: Any) -> Any:
    """A tree in four dimensions needs these to find the nearest rotation."""
    return np.concatenate([rotations, -rotations])


def as_angles(found: Any) -> tuple[Any, Any]:
    """A tree measures chords between unit quaternions, and gives one neighbour no axis."""
    chords, indices = (array.reshape(len(array), -1) for array in found)
    return 4 * np.arcsin(chords / 2), indices


def as_index(tree: Any) -> Any:
    return SimpleNamespace(query=lambda queries: as_angles(tree.query(queries)))


def scipy_build(rotations: Any) -> Peer:
    from scipy.spatial import cKDTree

    fastest = {"balanced_tree": False, "compact_nodes": False}
    return Peer(lambda: cKDTree(both_signs(rotations), **fastest), as_index)


def scipy_query(rotations: Any, queries: Any, k: int) -> Peer:
    tree = scipy_build(rotations).run()
    return Peer(
        functools.partial(tree.query, queries, k, workers=zono.get_num_threads()), as_angles
    )


def pykdtree_build(rotations: Any) -> Peer:
    from pykdtree.kdtree import KDTree

    return Peer(lambda: KDTree(both_signs(rotations)), as_index)


def pykdtree_query(rotations: Any, queries: Any, k: int) -> Peer:
    return Peer(functools.partial(pykdtree_build(rotations).run().query, queries, k), as_angles)


def torch_cdist(p: Any, q: Any) -> Peer:
    import torch

    p, q = torch.as_tensor(p), torch.as_tensor(q)
    return Peer(lambda: (p @ q.T).abs_().clamp_(max=1).acos_().mul_(2))


def kiss_matcher(source: Any, target: Any, voxel: float) -> Peer:
    from kiss_matcher import KISSMatcher, KISSMatcherConfig

    return Peer(lambda: KISSMatcher(KISSMatcherConfig(voxel)).estimate(source, target))


def small_gicp(source: Any, target: Any, initial: Any) -> Peer:
    from small_gicp import align

    def as_alignment(result: Any) -> Any:
        pose = result.T_target_source
        return SimpleNamespace(rotation=pose[:3, :3], translation=pose[:3, 3])

    clouds = target.astype(np.float64), source.astype(np.float64)
    settings = {"downsampling_resolution": 0.1, "num_threads": zono.get_num_threads()}
    return Peer(functools.partial(align, *clouds, initial, **settings), as_alignment)


def optimistix_rosenbrock(starts: Any) -> Peer:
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
    return Peer(
        lambda: solve_all(starts).block_until_ready(),
        lambda x: SimpleNamespace(fun=np.array([rosenbrock(row, None) for row in np.asarray(x)])),
    )


def scipy_exponential(slopes: Any) -> Peer:
    """It needs a third point, lower than the two ends."""
    from scipy.optimize.elementwise import find_minimum

    bracket = -5.0, np.where(slopes < 1, -1.0, 1.0), 5.0
    return Peer(lambda: find_minimum(lambda x, c: np.exp(x) - c * x, bracket, args=(slopes,)))
