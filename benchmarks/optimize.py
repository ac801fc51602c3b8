"""The minimisation workloads. The objective is compiled by the call that is checked."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tests.python.reference_optimize as reference
from benchmarks.harness import Peer, Trial, Workload, at_most, to_device, to_numpy
from benchmarks.peers import minimisers as peers
from zono.optimize import Objective, minimize, minimize_scalar

MILLION = 10**6
STARTS = 65536
LOCAL_MINIMUM = 3.9858877696


def unsolved_share(is_solved: Any) -> dict[str, float]:
    return at_most(0.001, unsolved=1 - np.mean(is_solved))


def rosenbrock_function(x: Any) -> Any:
    return np.sum(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2, axis=1)


def traced_rosenbrock(device: str) -> Trial:
    text = rosenbrock("auto", device)
    run = functools.partial(minimize, Objective(rosenbrock_function), rosenbrock_starts(device))
    return Trial(run, text.check, text.items, {"its C text": lambda: Peer(text.run)})


def rosenbrock_starts(device: str, count: int = STARTS) -> Any:
    return to_device(np.random.default_rng(1).uniform(-2, 2, (count, 8)), device)


def by_optimistix(*arguments: Any, **options: Any) -> dict[str, Callable[[], Peer]]:
    return {"Optimistix": functools.partial(peers.optimistix, *arguments, **options)}


def rosenbrock(method: Any, device: str, count: int = STARTS) -> Trial:
    starts = rosenbrock_starts(device, count)

    def check(result: Any) -> dict[str, float]:
        fun = to_numpy(result.fun)
        return unsolved_share(np.minimum(fun, abs(fun - LOCAL_MINIMUM)) <= 1e-8)

    run = functools.partial(minimize, Objective(reference.ROSENBROCK), starts, method=method)
    others = by_optimistix("BFGS", 1e-8, peers.rosenbrock, device, to_numpy(starts))
    return Trial(run, check, len(starts), others if method == "auto" else {})


def fits(device: str) -> Trial:
    starts, samples = reference.peak_fits(MILLION)

    def check(result: Any) -> dict[str, float]:
        return unsolved_share(
            reference.peak_excess(to_numpy(result.x)[::50], samples[::50]) <= 1e-4
        )

    arrays = {"x0": to_device(starts, device), "data": to_device(samples, device)}
    run = functools.partial(minimize, Objective(reference.PEAK), **arrays)
    others = by_optimistix("BFGS", 1e-4, peers.peak, device, starts, samples)
    return Trial(run, check, MILLION, {} if device == "cpu" else others)


def quartic(n: int, method: Any, device: str) -> Trial:
    arguments = Objective(reference.QUARTIC), to_device(np.zeros(n), device)
    run = functools.partial(minimize, *arguments, method=method, target=1e-6)
    others = by_optimistix("BFGS", 1e-6, peers.quartic, device, np.zeros((1, n)))

    def check(result: Any) -> dict[str, float]:
        return unsolved_share(result.fun.item() <= 1e-6)

    return Trial(run, check, 1, others if method == "auto" else {})


def scalar(device: str) -> Trial:
    slopes = np.random.default_rng(3).uniform(0.1, 20, (MILLION, 1))
    bracket, data = to_device(np.array([-5.0, 5.0]), device), to_device(slopes, device)
    problems = peers.exponential, device, np.zeros(MILLION), slopes[:, 0]
    optimistix = by_optimistix("GoldenSearch", 1e-7, *problems, lower=-5.0, upper=5.0)
    scipy = {"SciPy": functools.partial(peers.scipy_exponential, slopes[:, 0])}
    return Trial(
        functools.partial(minimize_scalar, Objective(reference.EXPONENTIAL), bracket, data=data),
        lambda result: unsolved_share(abs(to_numpy(result.x) - np.log(slopes[:, 0])) <= 1e-6),
        MILLION,
        scipy if device == "cpu" else optimistix,
    )


def workloads() -> list[Workload]:
    bind = functools.partial
    searches = "chazan-miranker"
    return [
        Workload("Minimisation: Rosenbrock", bind(rosenbrock, "auto"), 1.5, 0.07),
        Workload("Minimisation: Rosenbrock, Chazan-Miranker", bind(rosenbrock, searches), 30, 0.7),
        Workload("Minimisation: Rosenbrock, traced", traced_rosenbrock, 2.5, 0.07),
        Workload("Minimisation: peaks", fits, 3, 0.4, {"Gpufit": 23.3}),
        Workload("Minimisation: quartic of 32", bind(quartic, 32, "auto"), 0.8, 0.44),
        Workload(
            "Minimisation: quartic of 32, Chazan-Miranker", bind(quartic, 32, searches), 15, 3.5
        ),
        Workload("Minimisation: quartic of 128", bind(quartic, 128, "auto"), 7, 5),
        Workload("Minimisation: scalar", scalar, 0.2, 0.02),
    ]


WORKLOADS = workloads()
