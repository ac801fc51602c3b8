"""The workloads of second order, batches, labels and level sets: float32 fields on the device."""

import functools
from typing import Any

import numpy as np
from scipy import ndimage

import tests.python.reference_fronts as exact
from benchmarks.grids import bumps, grid_name
from benchmarks.harness import Peer, Trial, Workload, at_most, to_device, to_numpy
from benchmarks.peers import grids as peers
from zono import geodesic


def surface(n: int, device: str) -> Trial:
    metric, source = bumps(n, 2), [n // 2] * 2
    solve = functools.partial(geodesic.distance, sources=source, spacing=1 / n)
    wide = solve(metric.astype(float), device=device)
    assert np.abs(solve(metric, order=1, device=device) - wide).max() < 0.01 * wide.max()

    def check(result: Any) -> dict[str, float]:
        return at_most(1e-4, error=np.abs(to_numpy(result) - wide).max() / wide.max())

    agd = functools.partial(peers.agd_distance, metric, source, 1 / n, 2)
    run = functools.partial(solve, to_device(metric, device))
    return Trial(run, check, n**2, {} if device == "cpu" else {"agd": agd})


def ramp_source(n: int, d: int) -> list[int]:
    return [n // 10] + [n // 2] * (d - 1)


def ramp_error(result: Any) -> float:
    """Below x = 0.8, as a share of the greatest distance."""
    n, d = len(result), result.ndim
    expected = exact.ramp_time(n, ramp_source(n, d), exact.places(result.shape))
    return float(np.abs(result - expected)[: int(0.8 * (n - 1))].max() / expected.max())


def ramp_peers(n: int, d: int) -> dict[str, Any]:
    arguments = exact.ramp_cost(n, d), ramp_source(n, d), 1 / (n - 1)
    return {
        "eikonalfm": functools.partial(peers.eikonalfm_factored, *arguments),
        "scikit-fmm": functools.partial(peers.skfmm_travel_time, *arguments),
    }


def ramp(n: int, d: int, order: Any, device: str) -> Trial:
    rivals = ramp_peers(n, d) if device == "cpu" and order == 2 else {}

    def check(result: Any) -> dict[str, float]:
        limit = (3 / n**2 + 1e-6 if order == 2 else 4 / n) * d
        return at_most(limit, error=ramp_error(to_numpy(result)))

    cost = to_device(exact.ramp_cost(n, d).astype(np.float32), device)
    run = functools.partial(
        geodesic.distance, cost, ramp_source(n, d), spacing=1 / (n - 1), order=order
    )
    return Trial(run, check, n**d, rivals)


def shots(n: int, count: int, device: str) -> Trial:
    import torch

    columns = np.arange(count) * (n // count)
    sources = np.column_stack([0 * columns, columns])[:, None].astype(float)
    receivers = np.column_stack([0 * columns + n - 1, columns]).astype(float)
    cost = torch.tensor(exact.ramp_cost(n, 2), dtype=torch.float32, device=device).requires_grad_()
    starts, at = torch.tensor(sources, device=device), torch.tensor(receivers, device=device)

    def run() -> Any:
        times = geodesic.distance(cost, starts, spacing=1 / (n - 1), at=at)
        return times.detach(), torch.autograd.grad(times.square().sum(), cost)[0]

    def check(result: Any) -> dict[str, float]:
        times, gradient = map(to_numpy, result)
        expected = np.array([exact.ramp_time(n, source[0], receivers) for source in sources])
        error = np.abs(times - expected).max() / expected.max()
        assert error < 1e-3
        # The times are homogeneous in the cost.
        np.testing.assert_allclose(
            np.sum(gradient * to_numpy(cost.detach())), 2 * np.sum(times**2), rtol=1e-4
        )
        return {"error": float(error)}

    return Trial(run, check, count * n**2)


def sensitivity(n: int, d: int, is_matrix: bool, device: str) -> Trial:
    """The gradient of the sum of all distances."""
    import torch

    given = bumps(n, d) if is_matrix else exact.ramp_cost(n, d)
    metric = torch.tensor(given, dtype=torch.float32, device=device)
    leaf, weights = metric.clone().requires_grad_(), (2 if is_matrix else 1) * metric
    solve = functools.partial(geodesic.distance, sources=ramp_source(n, d), spacing=1 / n)
    total = float(solve(metric).double().sum())

    def run() -> Any:
        # Distances are homogeneous in the metric, so by Euler's identity these have their sum.
        return torch.autograd.grad(solve(leaf).sum(), leaf)[0] * weights

    def check(terms: Any) -> dict[str, float]:
        return at_most(1e-4, error=abs(float(terms.double().sum()) / total - 1))

    return Trial(run, check, n**d, {"the distance alone": lambda: Peer(lambda: solve(metric))})


def segmentation(device: str) -> Trial:
    rng, grid = np.random.default_rng(0), (1080, 1920)
    cost, sources = 1 + 9 * rng.random(grid, np.float32), rng.integers(grid, size=(1000, 2))

    def check(result: Any) -> dict[str, float]:
        found, nearest = map(to_numpy, result)
        alone = geodesic.distance(cost, sources[0], limit=2 * found.max(), device=device)
        error = np.abs(alone - found)[nearest == 0].mean() / cost.mean()
        assert error < 0.25
        assert not found[tuple(sources.T)].any()
        return {"error": float(error)}

    arguments = to_device(cost, device), to_device(sources.astype(float), device)
    run = functools.partial(geodesic.distance, *arguments, return_nearest=True)
    return Trial(run, check, cost.size)


def neighbourhood(n: int, device: str) -> Trial:
    """A thousandth of the points, in a cost whose least values tell nothing of a front's speed."""
    cost = np.random.default_rng(0).lognormal(0, 1.5, (n, n)).astype(np.float32)
    sources = [[n // 2, n // 2], [n // 3, n // 2]]
    solve = functools.partial(geodesic.distance, to_device(cost, device), sources)
    whole = to_numpy(solve())
    limit = float(np.quantile(whole, 0.001))

    def check(result: Any) -> dict[str, float]:
        found = np.minimum(to_numpy(result), limit)
        return at_most(1e-6, error=np.abs(found - np.minimum(whole, limit)).max() / limit)

    return Trial(lambda: solve(limit=limit), check, n**2, {"no limit": lambda: Peer(solve)})


def narrow_band(n: int, radius: float, limit: float, device: str) -> Trial:
    squares = sum(np.ix_(*[(np.arange(n, dtype=np.float32) - (n - 1) / 2) ** 2] * 3))
    level, expected = to_device(squares - radius**2, device), np.sqrt(squares) - radius

    def check(result: Any) -> dict[str, float]:
        found = to_numpy(result)
        error = np.abs(found - expected)[np.abs(expected) < limit - 0.1].max()
        figures = at_most(0.15, error=error)
        assert np.isinf(found[np.abs(expected) > limit + 0.1]).all()
        return figures

    def band_of(distances: Any) -> Any:
        found = to_numpy(distances)
        return np.where(np.abs(found) <= limit + 1, found, np.inf)

    def two_transforms() -> Peer:
        transform, inside = ndimage.distance_transform_edt, level < 0
        if device != "cpu":
            import cupy
            import cupyx.scipy.ndimage

            transform, inside = cupyx.scipy.ndimage.distance_transform_edt, cupy.from_dlpack(inside)
        return Peer(lambda: transform(~inside) - transform(inside), band_of)

    run = functools.partial(geodesic.signed_distance, level, limit=limit)
    return Trial(run, check, n**3, {"SciPy" if device == "cpu" else "CuPy": two_transforms})


WORKLOADS = [
    Workload("Fronts: distance, 2048²", functools.partial(surface, 2048), 16, 0.03),
    Workload("Fronts: 64 shots and their gradient", functools.partial(shots, 256, 64), 12),
    Workload("Fronts: a cost's gradient, 1024²", functools.partial(sensitivity, 1024, 2, False)),
    Workload("Fronts: a metric's gradient, 96³", functools.partial(sensitivity, 96, 3, True)),
    Workload("Fronts: 1000 sources and their labels", segmentation, 2.5),
    Workload("Fronts: within a limit, 2048²", functools.partial(neighbourhood, 2048)),
    Workload("Fronts: narrow band, 256³", functools.partial(narrow_band, 256, 80, 8), 2, 0.05),
    *(
        Workload(f"Ramp: {grid_name(n, d)}, order {order}", functools.partial(ramp, n, d, order))
        for n, d in ((128, 2), (512, 2), (2048, 2), (129, 3))
        for order in (1, 2)
    ),
]
