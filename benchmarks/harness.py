"""Checks and times workloads through the public interface."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import zono


@dataclass
class Trial:
    """A workload with its inputs ready on one device."""

    run: Callable[[], Any]
    check: Callable[[Any], dict[str, float]]
    """Raises if the result is wrong; returns figures of accuracy to publish."""

    items: int
    peers: Mapping[str, Callable[[], Any]] = field(default_factory=dict)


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
    """Whether it runs on the CPU alone, where its quoted peers ran too."""


def to_device(array: Any, device: str) -> Any:
    if device == "cpu":
        return array
    import torch

    return torch.as_tensor(array, device=device)


def to_numpy(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


def wait_for(device: str) -> None:
    if device != "cpu":
        import torch

        torch.cuda.synchronize(device)


def median_ms(run: Callable[[], Any], device: str, seconds: float, least: int = 5) -> float:
    """Wall-clock time of whole calls, after a warm-up of a fifth of the time."""

    def sample(duration: float, least: int) -> list[float]:
        times: list[float] = []
        deadline = time.perf_counter() + duration
        while len(times) < least or time.perf_counter() < deadline:
            start = time.perf_counter()
            run()
            wait_for(device)
            times.append(time.perf_counter() - start)
        return times

    sample(seconds / 5, 1)
    return 1000 * statistics.median(sample(seconds, least))


def gpu_memory_mb(run: Callable[[], Any], device: str) -> float:
    """What a call takes from the GPU, outputs included: the pools keep their high-water mark."""
    import torch

    wait_for(device)
    zono.empty_cache()
    torch.cuda.empty_cache()
    before = torch.cuda.mem_get_info(device)[0]
    run()
    return float(before - torch.cuda.mem_get_info(device)[0]) / 1e6


def measure(workload: Workload, device: str, seconds: float) -> dict[str, Any]:
    trial = workload.prepare(device)
    accuracy = trial.check(trial.run())
    ms = median_ms(trial.run, device, seconds)
    peers = [
        {"name": name, "ms": median_ms(peer, device, seconds), "quoted": False}
        for name, peer in trial.peers.items()
    ]
    result = {
        "workload": workload.name,
        "device": device,
        "ms": ms,
        "items_per_second": 1000 * trial.items / ms,
        "accuracy": accuracy,
        "peers": peers,
    }
    if device != "cpu" or workload.is_for_cpu:
        peers += [
            {"name": name, "ms": ms, "quoted": True} for name, ms in workload.quoted_ms.items()
        ]
    if device != "cpu":
        result["target_ms"] = workload.target_ms
        result["floor_ms"] = workload.floor_ms
        result["memory_mb"] = gpu_memory_mb(trial.run, device)
    return result
