"""Peers of the decomposition, of distances and of diffusion."""

import functools
from typing import Any

import numpy as np

from benchmarks.harness import Peer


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


def geometry_first(matrices: Any) -> Any:
    """A copy on the GPU, with the axes in agd's order."""
    import cupy

    return cupy.ascontiguousarray(cupy.moveaxis(cupy.asarray(matrices), (-2, -1), (0, 1)))


def agd_gpu_decomposition(matrices: Any) -> Peer:
    from agd.Eikonal import VoronoiDecomposition

    options = {"retry64_tol": 0} if matrices.dtype == np.float64 else {}
    run = functools.partial(VoronoiDecomposition, geometry_first(matrices), **options)
    return Peer(run, lambda terms: [array.T for array in terms])


def agd_distance(metric: Any, source: list[int], spacing: float, order: int) -> Peer:
    from agd import Eikonal, Metrics

    tensors, grid = geometry_first(metric), metric.shape[:-2]
    settings = {"model": f"Riemann{len(grid)}", "mode": "gpu", "verbosity": 0, "order": order}
    if order == 2:
        settings["factoringRadius"] = 20

    def run() -> Any:
        problem = Eikonal.dictIn(settings | {"exportValues": True})
        problem.SetRect([[-spacing / 2, (n - 0.5) * spacing] for n in grid], gridScale=spacing)
        problem["seed"] = [index * spacing for index in source]
        problem["metric"] = Metrics.Riemann(tensors)
        return problem.Run()["values"]

    return Peer(run)


def agd_diffusion(image: Any, tensors: Any, time: float) -> Peer:
    """Euler's steps, of half the length that it calls stable, since those are not."""
    import cupy
    from agd.Eikonal.HFM_CUDA import SellingAnisotropicDiffusion as diffusion

    rows, columns = np.tril_indices(image.ndim)
    start, packed = cupy.asarray(image), cupy.asarray(tensors[..., rows, columns], order="C")

    def run() -> Any:
        longest, scheme = diffusion.anisotropic_diffusion_scheme(packed)
        steps = int(np.ceil(2 * time / float(longest)))
        return diffusion.anisotropic_diffusion_steps(start, time / steps, steps, scheme)

    return Peer(run)
