"""The workloads of distances and diffusion: float32 fields on the device."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

import tests.python.reference_grid as reference
import zono
from benchmarks.harness import Trial, Workload, at_most, to_device, to_numpy
from benchmarks.peers import grids as peers

SAMPLE = 50_000

bumps = functools.lru_cache(maxsize=2)(reference.bumps)


def grid_name(n: int, d: int) -> str:
    return f"{n}{'⁰¹²³⁴'[d]}"


def noise(n: int, d: int) -> Any:
    return np.random.default_rng(0).random((n,) * d, np.float32)


def distance(n: int, d: int, device: str) -> Trial:
    metric, source = bumps(n, d), [n // 2] * d
    solve = functools.partial(zono.geodesic.distance, sources=[source], spacing=1 / n, order=1)
    wide = solve(metric.astype(float), device=device)
    points = np.random.default_rng(0).integers(n, size=(SAMPLE, d))
    points = points[np.any(points != source, axis=1)]
    assert np.abs(reference.left_sides(wide, metric, 1 / n, points=points) - 1).max() < 1e-6

    def check(result: Any) -> dict[str, float]:
        return at_most(1e-4, error=np.max(np.abs(to_numpy(result) - wide) / wide.clip(1e-300)))

    agd = functools.partial(peers.agd_distance, metric, source, 1 / n, 1)
    run = functools.partial(solve, to_device(metric, device))
    return Trial(run, check, n**d, {} if device == "cpu" else {"agd": agd})


def travel_time(n: int, device: str) -> Trial:
    """With a cost, as the peers on PyPI take no other metric."""
    cost, source = np.sqrt(np.linalg.det(bumps(n, 2).astype(float))), [n // 2] * 2
    metric = cost[..., None, None] ** 2 * np.eye(2)

    def check(result: Any) -> dict[str, float]:
        points = np.random.default_rng(0).integers(n, size=(SAMPLE, 2))
        points = points[np.any(points != source, axis=1)]
        residual = np.abs(reference.left_sides(result, metric, 1 / n, points=points) - 1).max()
        return at_most(1e-6, residual=residual)

    return Trial(
        functools.partial(
            zono.geodesic.distance, cost, [source], spacing=1 / n, order=1, device=device
        ),
        check,
        n**2,
        {"eikonalfm": functools.partial(peers.eikonalfm_distance, cost, source, 1 / n)},
    )


def diffusion(n: int, d: int, device: str) -> Trial:
    image, tensors = noise(n, d), np.linalg.inv(bumps(n, d))
    wide = zono.image.diffuse(image.astype(float), tensors, 20, device=device)

    def check(result: Any) -> dict[str, float]:
        return at_most(1e-4, error=np.abs(to_numpy(result) - wide).max())

    agd = functools.partial(peers.agd_diffusion, image, tensors, 20)
    arguments = to_device(image, device), to_device(tensors, device), 20
    run = functools.partial(zono.image.diffuse, *arguments)
    return Trial(run, check, n**d, {} if device == "cpu" else {"agd": agd})


def enhancement(n: int, d: int, device: str) -> Trial:
    image = ndimage.gaussian_filter(noise(n, d), 2)
    enhance = functools.partial(zono.image.enhance, channel_axis=None)

    def check(result: Any) -> dict[str, float]:
        wide = enhance(image.astype(float), device=device)
        error = np.abs(to_numpy(result) - wide).max() / np.ptp(image)
        assert error < 5e-4  # Five diffusions.
        return {"error": float(error)}

    return Trial(functools.partial(enhance, to_device(image, device)), check, n**d)


# What is run, n, d, the target and the floor.
FIGURES = (
    ("first-order distance", distance, 2048, 2, 8, 0.03),
    ("first-order distance", distance, 192, 3, 10, 0.10),
    ("first-order distance", distance, 40, 4, 10, 0.06),
    ("diffuse", diffusion, 2048, 2, 2, 0.03),
    ("diffuse", diffusion, 192, 3, 8, 0.10),
    ("enhance", enhancement, 2048, 2, 4, 0.01),
    ("enhance", enhancement, 192, 3, 15, 0.02),
)


def workloads() -> list[Workload]:
    bind = functools.partial
    plane, *others = (
        Workload(f"Fronts: {name}, {grid_name(n, d)}", bind(make, n, d), target, floor)
        for name, make, n, d, target, floor in FIGURES
    )
    by_cost = "Fronts: first-order distance by a cost, 2048², float64"
    return [
        replace(plane, cpu_target_ms=160, cpu_quoted_ms={"HFM": 11_700}),
        Workload(by_cost, bind(travel_time, 2048), is_for_cpu=True),
        *others,
    ]


WORKLOADS = workloads()
