"""CUDA graphs, independent streams, and scratch from PyTorch's allocator."""

import gc

import numpy as np
import pytest

import zono
from calls import chain
from samples import SAMPLES, every, every_queued

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")]

A_WHILE = 10**9
"""In cycles of the GPU."""


def on_gpu(arrays):
    return [torch.tensor(array, device="cuda") for array in arrays]


def captured(function, *tensors):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = function(*tensors)
    return graph, results


@every_queued
def test_a_replay_reads_new_values_and_records_errors_anew(sample):
    tensors, fresh = on_gpu(sample.arrays()), on_gpu(sample.arrays(1))
    graph, results = captured(sample.results, *tensors)
    expected = sample.results(*fresh)
    zono.empty_cache()
    torch._foreach_copy_(tensors, fresh)
    graph.replay()
    torch.testing.assert_close(results, expected)
    zono.raise_deferred()
    tensors[0][1] = torch.nan
    for _ in range(2):
        graph.replay()
        with pytest.raises(ValueError, match=r"\[1(, .* is nan|\] is no (rotation|pose))"):
            zono.raise_deferred()


@every(lambda sample: not sample.needs_no_wait)
def test_a_function_that_must_wait_leaves_the_capture_whole(sample):
    def function(*tensors):
        with pytest.raises(zono.DeviceError, match=r"\w+ must wait .* capture"):
            sample.results(*tensors)
        return 2 * tensors[0]

    tensors = on_gpu(sample.arrays())
    graph, result = captured(function, *tensors)
    graph.replay()
    torch.testing.assert_close(result, 2 * tensors[0])


def test_methods_their_gradients_and_lists_are_captured(rng):
    (rows,) = on_gpu([rng.normal(size=(300, 4))])
    lattice, index = zono.lattice.Lattice(rows), zono.so3.Index(rows)
    factor = zono.sparse.cholesky(chain(300), device="cuda")

    def function(values):
        with zono.deferred_errors():
            leaf = values.detach().requires_grad_()
            angles = zono.so3.distance(
                factor.solve(lattice.filter(leaf)), [1, 2, 3, 4], symmetry="I"
            )
            return *torch.autograd.grad(angles.sum(), leaf), *index.query(values, 3)

    values = rows.clone()
    graph, results = captured(function, values)
    values.copy_(rows.flip(0))
    expected = function(values)
    graph.replay()
    torch.testing.assert_close(results, expected)


def test_cupy_captures_scratch_of_its_own(rng):
    cupy = pytest.importorskip("cupy")
    rows = cupy.asarray(rng.normal(size=(3000, 4)))
    lattice = zono.lattice.Lattice(rows)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with zono.deferred_errors():
            filtered = lattice.filter(rows)
            angles = zono.so3.distance(filtered, [0, 0, 0, 1], symmetry="O")
        graph = stream.end_capture()
        expected = zono.so3.distance(lattice.filter(rows), [0, 0, 0, 1], symmetry="O").get()
        for _ in range(2):
            zono.empty_cache()
            graph.launch(stream)
            np.testing.assert_allclose(angles.get(), expected, atol=1e-9)


@pytest.mark.parametrize(
    "call", [lambda p: zono.so3.cdist(p, p) * 2, lambda p: zono.image.bilateral(p, 1, 1) * 2]
)
def test_the_compilers_own_graphs(call):
    p, _ = on_gpu(SAMPLES["distance"].arrays())
    torch.compiler.reset()
    compiled = torch.compile(call, mode="reduce-overhead")
    for shift in range(3):
        torch.testing.assert_close(compiled(p + shift), call(p + shift))
    before = zono._zono.count_waits()
    compiled(p)
    assert zono._zono.count_waits() == before


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_stream_waits_for_another_only_to_change_an_object_that_they_share(library, rng):
    (sides,) = on_gpu([rng.normal(size=(500, 2))])
    convert = pytest.importorskip("cupy").asarray if library == "cupy" else torch.clone
    shared, other = (zono.sparse.cholesky(chain(500), device="cuda") for _ in range(2))
    expected, own_sides = shared.solve(sides), convert(sides)

    def use_streams(cycles):
        slow, quick = torch.cuda.Stream(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with zono.deferred_errors():
            with torch.cuda.stream(slow), stream_of(library, slow):
                torch.cuda._sleep(cycles)
                late = shared.solve(own_sides)
            with torch.cuda.stream(quick), stream_of(library, quick):
                early = other.solve(own_sides)
                quick.synchronize()
                was_independent = not slow.query()
                shared.refactor((2 if cycles else 1) * chain(500))
        return early, late, was_independent

    use_streams(0)  # Loading a kernel waits for the whole GPU.
    early, late, was_independent = use_streams(A_WHILE)
    assert was_independent
    for found in (early, late):
        torch.testing.assert_close(torch.as_tensor(found, device="cuda"), expected)


def stream_of(library, stream):
    if library == "torch":
        return torch.cuda.stream(stream)
    return pytest.importorskip("cupy").cuda.ExternalStream(stream.cuda_stream)


def test_an_object_that_is_dropped_keeps_its_memory_for_queued_work(rng):
    values, positions = on_gpu(rng.normal(size=(2, 9000, 3)))
    lattice = zono.lattice.Lattice(positions)
    expected = lattice.filter(values)
    with zono.deferred_errors():
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(A_WHILE)
            found = lattice.filter(values)
        del lattice
        zono.lattice.Lattice(positions.flip(0))
    torch.testing.assert_close(found, expected)


def test_scratch_and_tapes_count_as_pytorchs_memory():
    from torch.utils.checkpoint import checkpoint

    values, positions = (9 * torch.rand(10**5, 4, device="cuda") for _ in range(2))
    values.requires_grad_()
    gc.collect()
    before = torch.cuda.memory_allocated()
    result = zono.lattice.gaussian_filter(values, positions)
    assert torch.cuda.memory_allocated() - before > 2 * result.nbytes
    kept = [result, *torch.autograd.grad(result.sum(), values)]
    assert torch.cuda.memory_allocated() - before < (len(kept) + 0.5) * result.nbytes
    kept.append(checkpoint(zono.lattice.gaussian_filter, values, positions, use_reentrant=False))
    assert torch.cuda.memory_allocated() - before < (len(kept) + 0.5) * result.nbytes
