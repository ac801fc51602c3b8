"""Autograd, `torch.compile` and streams."""

import numpy as np
import pytest

import zono
from on_lattice import bilateral, gaussian_filter, gaussian_filter_backward
from reference import Reference, assert_close, pixel_positions
from zono.compat.mxnet import Permutohedral
from zono.lattice import Lattice

torch = pytest.importorskip("torch")


@pytest.fixture
def leaf(device, rng):
    def make(*shape, dtype=torch.float64):
        return torch.tensor(
            rng.normal(0, 0.7, shape), dtype=dtype, device=device, requires_grad=True
        )

    return make


def gradcheck(function, *inputs):
    # The GPU adds in an order that varies, which moves the last digit.
    assert torch.autograd.gradcheck(function, inputs, nondet_tol=1e-12)


@pytest.mark.parametrize("normalize", [True, False])
def test_gradcheck_of_the_filter(leaf, normalize):
    def run(values, positions, queries=None):
        return gaussian_filter(values, positions, queries=queries, normalize=normalize)

    gradcheck(run, leaf(12, 2), leaf(12, 3))
    gradcheck(run, leaf(2, 8, 1), leaf(8, 2), leaf(2, 5, 2))
    gradcheck(run, leaf(12, 2), leaf(12, 3).detach())
    gradcheck(run, leaf(12, 2).detach(), leaf(12, 3))
    gradcheck(run, leaf(12, 2).detach(), leaf(12, 2).detach(), leaf(5, 2))


@pytest.mark.parametrize("normalize", [True, False])
def test_gradcheck_of_a_lattice(leaf, normalize):
    lattice = Lattice(leaf(12, 2).detach())
    queries = leaf(2, 5, 2).detach()
    gradcheck(lambda values: lattice.filter(values, normalize=normalize), leaf(2, 12, 3))
    gradcheck(
        lambda values: lattice.filter(values, normalize=normalize, queries=queries), leaf(12, 3)
    )


def test_gradcheck_of_a_bilateral_filter(leaf):
    gradcheck(lambda image: bilateral(image, 1.7, [0.9, 1.3]), leaf(4, 5, 2))
    gradcheck(lambda image: bilateral(image, 1.7, 0.9, channel_axis=1), leaf(2, 2, 3, 4))
    gradcheck(lambda i, g: bilateral(i, 1.7, 0.9, guide=g), leaf(2, 3, 4, 2), leaf(3, 4))
    gradcheck(lambda i, g: bilateral(i, 1.7, 0.9, guide=g), leaf(3, 4).detach(), leaf(3, 4, 2))


def test_the_gradient_of_a_large_image_follows_its_patches(leaf, rng):
    image = leaf(40, 131, 2)
    grad = rng.normal(size=image.shape)
    bilateral(image, 3, 0.8).backward(torch.tensor(grad, device=image.device))
    pixels = image.numpy(force=True)
    lattice = Reference(pixel_positions(pixels, 3, 0.8))
    d_values, d_positions, _ = lattice.backward(grad.reshape(-1, 2), pixels.reshape(-1, 2))
    assert_close(image.grad.numpy(force=True).reshape(-1, 2), d_values + d_positions[:, 2:] / 0.8)


@pytest.mark.parametrize("channels", [1, 3, 6])
@pytest.mark.parametrize("moving", [(0,), (1,), (2,), (0, 1, 2)])
def test_the_gaussian_gradient_of_any_arguments(leaf, rng, channels, moving):
    leaves = [leaf(300, channels), leaf(300, 3), leaf(50, 3)]
    values, positions, queries = (t if i in moving else t.detach() for i, t in enumerate(leaves))
    arrays = [tensor.numpy(force=True) for tensor in leaves]
    grad = rng.normal(size=(50, channels))
    result = gaussian_filter(values, positions, queries=queries, position_gradient="gaussian")
    result.backward(torch.tensor(grad, device=result.device))
    lattice = Reference(*arrays[1:])
    assert_close(result.numpy(force=True), lattice.filter(arrays[0]))
    expected = lattice.backward(grad, arrays[0], True, "gaussian")
    for i in moving:
        assert_close(leaves[i].grad.numpy(force=True), expected[i])


def test_mxnet_uses_the_gaussian_gradient(leaf):
    data, pos = leaf(1, 2, 30), leaf(1, 3, 30)
    Permutohedral(data, pos, normalize=True).sum().backward()
    rows = [tensor.numpy(force=True)[0].T for tensor in (data, pos)]
    expected = Reference(rows[1]).backward(np.ones((30, 2)), rows[0], True, "gaussian")
    assert_close(data.grad.numpy(force=True)[0].T, expected[0])
    assert_close(pos.grad.numpy(force=True)[0].T, expected[1])


def test_gradients_return_to_their_own_type(leaf):
    values, positions = leaf(20, 2, dtype=torch.bfloat16), leaf(20, 3).numpy(force=True)
    result = gaussian_filter(values, positions, queries=positions[:5].tolist())
    assert result.dtype == torch.float64
    result.sum().backward()
    assert values.grad.dtype == torch.bfloat16
    assert values.grad.float().sum().item() == pytest.approx(10, rel=0.02)


def test_torch_func_and_second_derivatives(leaf):
    values, positions = leaf(20, 2), leaf(20, 3)

    def loss(positions):
        return gaussian_filter(values.detach(), positions).square().sum()

    (expected,) = torch.autograd.grad(loss(positions), positions, create_graph=True)
    torch.testing.assert_close(torch.func.grad(loss)(positions.detach()), expected)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        expected.sum().backward()


def test_what_gets_no_gradient_refuses_to_lose_one(leaf):
    positions = leaf(5, 2)
    with pytest.raises(TypeError, match=r"positions.*detach"):
        Lattice(positions)
    with pytest.raises(TypeError, match=r"queries.*detach"):
        Lattice(positions.detach()).filter(leaf(5, 1), queries=positions)
    with pytest.raises(TypeError, match=r"origin.*detach"):
        bilateral(leaf(4, 4), 1, 1, origin=leaf())
    with torch.no_grad():
        assert not Lattice(positions).filter(leaf(5, 1)).requires_grad


def test_autograd_refuses_bad_arguments_but_lets_infinite_gradients_flow(leaf):
    """Loss scaling in mixed precision looks for gradients that have overflowed."""
    values, positions = leaf(300, 5), leaf(300, 2)
    result = gaussian_filter(values, positions)
    result.backward(torch.full_like(result, torch.inf))
    assert not values.grad.isfinite().any()

    bad = values.detach().clone()
    bad[299, 4] = bad[170, 3] = torch.nan
    with pytest.raises(ValueError, match=r"values\[170, 3\] is nan"):
        gaussian_filter(bad, positions)
    with pytest.raises(ValueError, match=r"queries\[170, 0\] is nan"):
        gaussian_filter(values, positions, queries=bad[:, 3:])
    with pytest.raises(ValueError, match=r"values\[170, 3\] is nan"):
        Lattice(positions.detach()).filter(bad.requires_grad_())


@pytest.mark.gpu
def test_work_that_autograd_left_running_keeps_its_memory(rng):
    values, positions, grad = (
        torch.tensor(a, device="cuda") for a in rng.normal(size=(3, 9000, 3))
    )
    expected = gaussian_filter_backward(grad, values, positions)[0]
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    leaf = values.clone().requires_grad_()
    torch.cuda.synchronize()
    with torch.cuda.stream(first):
        result = gaussian_filter(leaf, positions)
        torch.cuda._sleep(200_000_000)
        (found,) = torch.autograd.grad(result, leaf, grad)
    with torch.cuda.stream(second):
        gaussian_filter(grad, positions.flip(0))
    torch.cuda.synchronize()
    torch.testing.assert_close(found, expected)


def test_lazily_negated_and_sparse_tensors(leaf):
    positions = leaf(9, 2).detach()
    complex_values = torch.complex(positions, positions)
    result = gaussian_filter(complex_values.conj().imag, positions)
    torch.testing.assert_close(result, gaussian_filter(-positions, positions))
    with pytest.raises(TypeError, match="dense"):
        gaussian_filter(positions.to_sparse(), positions)


def model(values, positions, image):
    smooth = bilateral(image, (2, 3), 0.9, guide=image.mean(-1))
    mxnet = Permutohedral(values.T[None], positions.T[None])
    filtered = gaussian_filter(values.sin(), positions, queries=[[0.1, 0.2, 0.3]], normalize=False)
    return smooth.square().sum() + mxnet.square().sum() + filtered.square().sum()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.parametrize(("backend", "dynamic"), [("aot_eager", True), ("inductor", False)])
def test_compiles_into_one_graph(leaf, backend, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend=backend, dynamic=dynamic)
    for n in (20, 33) if dynamic else (20,):
        inputs = leaf(n, 2), leaf(n, 3), leaf(6, n, 2)
        result, expected = compiled(*inputs), model(*inputs)
        torch.testing.assert_close(result, expected)
        torch.testing.assert_close(
            torch.autograd.grad(result, inputs), torch.autograd.grad(expected, inputs)
        )


def test_a_lattice_runs_eagerly_inside_a_compiled_function(leaf):
    lattice, values = Lattice(leaf(9, 2).detach()), leaf(9, 2)
    compiled = torch.compile(lambda values: lattice.filter(2 * values) + 1, backend="aot_eager")
    torch.testing.assert_close(compiled(values), lattice.filter(2 * values) + 1)


def test_opcheck(leaf):
    inputs = leaf(9, 2), leaf(9, 3), None
    gaussian_filter(*inputs[:2])  # The operators are defined on first need.
    report = torch.library.opcheck(
        torch.ops.zono.gaussian_filter, (*inputs, True, "exact", None, "auto", None, True)
    )
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.gpu
def test_waits_for_a_slow_producer_on_a_side_stream(rng):
    values, positions = rng.normal(size=(2, 500, 3))
    ready = torch.tensor(np.stack([values, positions]), device="cuda")
    late = torch.full_like(ready, torch.nan)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late.copy_(ready)
        result = gaussian_filter(*late)
    assert_close(result.numpy(force=True), Reference(positions).filter(values))


@pytest.mark.gpu
def test_what_the_gpu_cannot_hold_is_a_memory_error():
    one = torch.ones(1, 2, device="cuda")
    endless = one.expand(10**12, 2)
    with pytest.raises(MemoryError):
        gaussian_filter(endless, endless)
    with pytest.raises(MemoryError):
        Lattice(endless)
    with pytest.raises(MemoryError, match="cuda:0"):
        gaussian_filter(endless, endless, queries=one)
    with pytest.raises(ValueError, match="positions lies on cpu"):
        gaussian_filter(one, one.cpu())
    torch.testing.assert_close(gaussian_filter(one, one), one)


@pytest.mark.parametrize(("sigma", "waits"), [(1, False), (8, True)])
def test_a_compiled_filter_is_kept_out_of_cuda_graphs_only_if_it_waits(sigma, waits, leaf):
    from torch._dynamo.backends.common import aot_autograd

    tags = []

    def note_tags(graph, examples):
        targets = [node.target for node in graph.graph.nodes]
        tags.extend(target.tags for target in targets if "bilateral" in str(target))
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    torch.compiler.reset()
    compiled = torch.compile(zono.image.bilateral, backend=aot_autograd(fw_compiler=note_tags))
    compiled(leaf(5, 6), sigma, 1).sum().backward()
    assert [torch.Tag.cudagraph_unsafe in each for each in tags] == [waits, waits]


@pytest.mark.gpu
def test_exact_filters_are_deterministic(rng):
    image = torch.tensor(rng.random((300, 200, 3)), device="cuda")
    rows = image.reshape(-1, 3)
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.equal(*(zono.image.bilateral(image, 1, 1) for _ in range(2)))
        assert torch.equal(*(gaussian_filter(rows, 50 * rows, method="exact") for _ in range(2)))
        with pytest.raises(RuntimeError, match="deterministic"):
            zono.image.bilateral(image, 8, 1)
    finally:
        torch.use_deterministic_algorithms(False)
