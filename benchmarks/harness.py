"""Checks and times workloads through the public interface."""

import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import zono

Run = Callable[[], Any]


class Inaccurate(AssertionError):
    """An answer whose error is above what its workload allows."""

    def __init__(self, figures: dict[str, float], limit: float) -> None:
        super().__init__(f"{figures}, but at most {limit:.3g} is allowed")
        self.figures = figures


def at_most(limit: float, **errors: float) -> dict[str, float]:
    """The errors to publish, if they are within the limit."""
    figures = {name: float(error) for name, error in errors.items()}
    if not all(error <= limit for error in figures.values()):
        raise Inaccurate(figures, limit)
    return figures


@dataclass
class Peer:
    """Another way to do a trial's work, ready to be timed."""

    run: Run
    answer: Callable[[Any], Any] = lambda result: result
    """Gives its result the form of Zono's, for the same check. This is not timed."""


@dataclass
class Trial:
    """A workload with its inputs ready on one device."""

    run: Run
    check: Callable[[Any], dict[str, float]]
    """Raises if the result is wrong; returns figures of accuracy to publish."""

    items: int
    peers: Mapping[str, Callable[[], Peer]] = field(default_factory=dict)


@dataclass
class Workload:
    name: str
    prepare: Callable[[str], Trial]
    target_ms: float | None = None
    """On an H100, like the floor and the quoted times."""

    floor_ms: float | None = None
    """Inputs and outputs moved once."""

    quoted_ms: Mapping[str, float] = field(default_factory=dict)
    """Peers that are not timed in the run."""

    is_for_cpu: bool = False
    is_for_gpu: bool = False

    cpu_target_ms: float | None = None
    """On the 16 cores of an H100's host."""

    cpu_quoted_ms: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Settings:
    seconds: float
    """Spent on each measurement."""

    peers: str
    """The pattern in the names of those to time."""

    threads: Sequence[int]
    """The CPU is also timed with each of these numbers of threads."""

    scaled: str
    """The pattern in the names of the workloads for which it is."""


def to_device(array: Any, device: str) -> Any:
    if device == "cpu":
        return array
    import torch

    return torch.as_tensor(array, device=device)


def to_numpy(array: Any) -> Any:
    if isinstance(array, np.ndarray | np.generic):
        return array
    return array.get() if type(array).__module__ == "cupy" else array.numpy(force=True)


def wait_for(device: str) -> None:
    if device != "cpu":
        import torch

        torch.cuda.synchronize(device)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    usual = zono.get_num_threads()
    zono.set_num_threads(count)
    try:
        yield
    finally:
        zono.set_num_threads(usual)


def median_ms(run: Run, device: str, seconds: float) -> float:
    """Wall-clock time of whole calls, after the one that was checked and a fifth of the time more.

    A call that outlasts the time is not repeated.
    """

    def sample(duration: float, least: int) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + duration
        while len(times) < least or time.perf_counter() < deadline:
            start = time.perf_counter()
            run()
            wait_for(device)
            times.append(time.perf_counter() - start)
        return times

    last = sample(seconds / 5, 1)[-1]
    return 1000 * (last if last > seconds else statistics.median(sample(seconds, 3)))


def gpu_memory_mb(run: Run, device: str) -> float:
    """What a call takes from the GPU, outputs included: the pools keep their high-water mark."""
    import torch

    wait_for(device)
    zono.empty_cache()
    torch.cuda.empty_cache()
    before = torch.cuda.mem_get_info(device)[0]
    run()
    return float(before - torch.cuda.mem_get_info(device)[0]) / 1e6


def measure_scaling(run: Run, settings: Settings) -> dict[int, float]:
    times = {}
    for count in settings.threads:
        with using_threads(count):
            times[count] = median_ms(run, "cpu", settings.seconds)
    return times


def measure_peer(peer: Peer, trial: Trial, device: str, seconds: float) -> dict[str, Any]:
    """One that is less accurate than Zono must be is timed all the same, and marked."""
    try:
        accuracy, passes = trial.check(peer.answer(peer.run())), True
    except Inaccurate as miss:
        accuracy, passes = miss.figures, False
    return {"ms": median_ms(peer.run, device, seconds), "accuracy": accuracy, "passes": passes}


def measure(workload: Workload, device: str, settings: Settings) -> dict[str, Any]:
    trial = workload.prepare(device)
    accuracy = trial.check(trial.run())
    ms = median_ms(trial.run, device, settings.seconds)
    peers = [
        {"name": name, "quoted": False} | measure_peer(prepare(), trial, device, settings.seconds)
        for name, prepare in trial.peers.items()
        if re.search(settings.peers, name)
    ]
    quotes = workload.cpu_quoted_ms if device == "cpu" else workload.quoted_ms
    peers += [{"name": name, "ms": ms, "quoted": True} for name, ms in quotes.items()]
    result = {
        "workload": workload.name,
        "device": device,
        "ms": ms,
        "items_per_second": 1000 * trial.items / ms,
        "accuracy": accuracy,
        "peers": peers,
    }
    if device == "cpu":
        result["target_ms"] = workload.cpu_target_ms
        if re.search(settings.scaled, workload.name):
            result["ms_by_threads"] = measure_scaling(trial.run, settings)
    else:
        result["target_ms"] = workload.target_ms
        result["floor_ms"] = workload.floor_ms
        result["memory_mb"] = gpu_memory_mb(trial.run, device)
    return result
