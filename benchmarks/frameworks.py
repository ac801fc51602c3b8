"""Many small calls from PyTorch and JAX, beside what users of those libraries would write."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tests.python.reference_so3 as reference
import zono
from benchmarks.harness import Peer, Run, Trial, Workload, at_most, to_numpy
from zono.so3 import distance

PAIRS = 4096


def formula(p: Any, q: Any) -> Any:
    cosine = (p * q).sum(-1).abs() / (p.norm(dim=-1) * q.norm(dim=-1))
    return 2 * cosine.clamp(max=1).acos()


def quaternions(*shape: int) -> Any:
    return np.random.default_rng(0).normal(size=(2, *shape, 4)).astype(np.float32)


def tensors(arrays: Any, device: str, requires_grad: bool = False) -> list[Any]:
    import torch

    return [torch.tensor(array, device=device, requires_grad=requires_grad) for array in arrays]


def near(expected: Any, tolerance: float) -> Callable[[Any], dict[str, float]]:
    def check(found: Any) -> dict[str, float]:
        array = to_numpy(found) if hasattr(found, "grad_fn") else np.asarray(found)
        return at_most(tolerance, error=np.abs(array - expected).max())

    return check


def repeated(count: int, call: Run, block: Any = contextlib.nullcontext) -> Run:
    def run() -> Any:
        with block():
            for _ in range(count):
                result = call()
        return result

    return run


def replayed(work: Run) -> Run:
    import torch

    work()  # The peers need it.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def run(keeps_inputs: Run = work) -> Any:
        graph.replay()
        return result

    return run


def one_pair(block: Any, device: str) -> Trial:
    pair = quaternions()
    p, q = tensors(pair, device)
    expected = reference.distance(*pair)
    peer = Peer(repeated(1000, lambda: formula(p, q)))
    run = repeated(1000, lambda: distance(p, q), block)
    return Trial(run, near(expected, 2e-6), 1000, {"the formula": lambda: peer})


def graph_of_distances(device: str) -> Trial:
    pairs = quaternions(PAIRS)
    p, q = tensors(pairs, device)
    expected = reference.distance(*pairs)

    def peer() -> Peer:
        return Peer(replayed(repeated(100, lambda: formula(p, q))))

    run = replayed(repeated(100, lambda: distance(p, q)))
    return Trial(run, near(expected, 2e-6), 100 * PAIRS, {"the formula's graph": peer})


def graph_of_filters(device: str) -> Trial:
    import torch

    rng = np.random.default_rng(0)
    arrays = rng.random((PAIRS, 8), np.float32), 10 * rng.random((PAIRS, 3), np.float32)
    values, positions = tensors(arrays, device)
    lattice = zono.lattice.Lattice(positions)

    def work() -> Any:
        filtered = leaf = values.detach().requires_grad_()
        for _ in range(10):
            filtered = lattice.filter(filtered)
        return torch.autograd.grad(filtered.sum(), leaf)[0]

    expected = np.ones_like(arrays[0])
    for _ in range(10):
        expected = zono.lattice.gaussian_filter_backward(
            expected, *arrays, method="lattice", device="cpu"
        )[0]
    check = near(expected, 1e-3)
    return Trial(replayed(work), check, 10 * PAIRS, {"eager calls": lambda: Peer(work)})


def with_gradients(device: str) -> Trial:
    import torch

    p, q = tensors(quaternions(PAIRS), device, requires_grad=True)
    ones = torch.ones(PAIRS, device=device)

    def gradient_by(function: Any, p: Any = p, q: Any = q, grad: Any = ones) -> Any:
        return torch.autograd.grad(function(p, q), (p, q), grad)[0]

    expected = to_numpy(gradient_by(formula, p.double(), q.double(), ones.double()))
    peer = Peer(repeated(200, lambda: gradient_by(formula)))
    run = repeated(200, lambda: gradient_by(distance))
    return Trial(run, near(expected, 1e-4), 200 * PAIRS, {"the formula": lambda: peer})


def gradients_of_items(device: str) -> Trial:
    import torch

    (images,) = tensors([np.random.default_rng(0).random((32, 128, 128, 3), np.float32)], device)

    def loss(image: Any) -> Any:
        return zono.image.bilateral(image, 8, 0.5).square().sum()

    def loop() -> Any:
        leaves = [image.detach().requires_grad_() for image in images]
        return torch.stack([torch.autograd.grad(loss(leaf), leaf)[0] for leaf in leaves])

    run = functools.partial(torch.vmap(torch.func.grad(loss)), images)
    return Trial(run, near(to_numpy(loop()), 1e-3), len(images), {"a loop": lambda: Peer(loop)})


def on_one_thread(prepare: Callable[[str], Trial], device: str) -> Trial:
    """Autograd then keeps a GPU's backward pass on the caller's thread."""
    import torch

    trial = prepare(device)
    run = repeated(1, trial.run, lambda: torch.autograd.set_multithreading_enabled(False))
    return Trial(run, trial.check, trial.items)


def scan(device: str) -> Trial:
    import jax

    pairs = quaternions(1000)
    on_device = jax.device_put(tuple(pairs), jax.devices(device.partition(":")[0])[0])

    def scanned(function: Any) -> Run:
        def step(carry: None, pair: Any) -> tuple[None, Any]:
            return carry, function(*pair)

        compiled = jax.jit(lambda pairs: jax.lax.scan(step, None, pairs)[1])
        compiled(on_device).block_until_ready()  # On a GPU, the second run is slow too.
        return lambda: compiled(on_device).block_until_ready()

    def by_callback(p: Any, q: Any) -> Any:
        def on_host(p: Any, q: Any) -> Any:
            return distance(np.asarray(p), np.asarray(q), device="cpu")

        return jax.pure_callback(on_host, jax.ShapeDtypeStruct((), np.float32), p, q)

    check = near(reference.distance(*pairs), 2e-6)
    peers = {"pure_callback": lambda: Peer(scanned(by_callback))}
    return Trial(scanned(distance), check, 1000, peers)


def workloads() -> list[Workload]:
    bind, on_gpu = functools.partial, functools.partial(Workload, is_for_gpu=True)
    return [
        Workload(
            "Frameworks: 1000 distances of tensors", bind(one_pair, contextlib.nullcontext), 18
        ),
        on_gpu(
            "Frameworks: 1000 distances of tensors, deferred",
            bind(one_pair, zono.deferred_errors),
            9,
        ),
        on_gpu("Frameworks: graph of 100 distances", graph_of_distances, 0.3),
        on_gpu("Frameworks: graph of 10 filters", graph_of_filters, 0.5),
        on_gpu("Frameworks: 200 distances, gradients", with_gradients, 22),
        on_gpu("Frameworks: vmap(grad) of bilateral", gradients_of_items, 1.5),
        on_gpu(
            "Frameworks: 200 distances, gradients, one thread", bind(on_one_thread, with_gradients)
        ),
        on_gpu(
            "Frameworks: vmap(grad) of bilateral, one thread",
            bind(on_one_thread, gradients_of_items),
        ),
        Workload("Frameworks: scan of 1000 distances", scan, 25),
    ]


WORKLOADS = workloads()
