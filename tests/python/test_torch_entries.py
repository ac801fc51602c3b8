"""Every traceable function under PyTorch's compilers and transforms, against its eager call."""

import dataclasses
import io
from pathlib import Path

import numpy as np
import pytest

import shell
import zono
from calls import BOWL, chain
from samples import SAMPLES, every_differentiable, every_linear, every_sample, with_one
from zono._table import OPERATIONS

torch = pytest.importorskip("torch")
func, forward_ad = torch.func, torch.autograd.forward_ad

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
FIRST_ONLY = "first derivatives only, in reverse mode"


def assert_same(found, expected):
    # A GPU's fronts vary within their tolerance.
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-6)


def tensors_of(sample, device, seed=0, size=6):
    return [torch.tensor(array, device=device) for array in sample.arrays(seed, size)]


def loss_of(sample):
    return lambda *tensors: sample.results(*tensors)[0].sin().sum()


def gradients_of(loss, sample, tensors):
    leaves = [t.detach().requires_grad_(i in sample.differentiable) for i, t in enumerate(tensors)]
    return torch.autograd.grad(loss(*leaves), [leaves[i] for i in sample.differentiable])


def stacked(rows):
    return tuple(torch.stack(column) for column in zip(*rows, strict=True))


class Calls(torch.utils._python_dispatch.TorchDispatchMode):
    """Lists the calls of Zono's operators."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "zono":
            self.seen.append((operator, args))
        return operator(*args, **(kwargs or {}))


def operators_called(sample, tensors):
    with Calls() as calls:
        sample.results(*tensors)
        if sample.differentiable:
            gradients_of(loss_of(sample), sample, tensors)
    return calls.seen


def test_every_traceable_entry_has_a_sample():
    seen = [operators_called(sample, tensors_of(sample, "cpu")) for sample in SAMPLES.values()]
    names = {operator.__name__.removesuffix(".default") for calls in seen for operator, _ in calls}
    assert names == {name for name, operation in OPERATIONS.items() if operation.is_traceable}


@pytest.mark.parametrize("constant", [np.ndarray.tolist, np.float32], ids=["list", "array"])
@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("gaussian_filter", 1),
        ("se3.distance", 1),
        ("guided", 0),
        ("learnt", 0),
        ("dense_crf", 1),
        ("photo_smooth", 1),
        ("matte", 0),
        ("matte", 1),
        ("foreground", 1),
        ("enhance, present", 0),
        ("signed_distance", 0),
    ],
)
def test_a_constant_beside_tensors_breaks_no_graph(name, place, constant, device):
    sample = SAMPLES[name]
    arguments = [t.float() if t.is_floating_point() else t for t in tensors_of(sample, device)]
    arguments[place] = constant(sample.arrays()[place])
    torch.compiler.reset()
    compiled = torch.compile(lambda: sample.results(*arguments)[0], backend="eager", fullgraph=True)
    torch.testing.assert_close(
        compiled(), torch.as_tensor(sample.results(*arguments)[0]).to(device)
    )


def test_schemas_only_gain_last_arguments_with_defaults():
    import zono.torch  # noqa: F401

    released = (Path(__file__).parents[1] / "data/schemas.txt").read_text().splitlines()
    assert len(released) > 20
    for old in map(torch._C.parse_schema, released):
        new = getattr(torch.ops.zono, old.name.removeprefix("zono::")).default._schema
        assert new.is_backward_compatible_with(old), old


@every_sample
def test_opcheck(sample, device):
    for operator, arguments in operators_called(sample, tensors_of(sample, device))[-2:]:
        if operator.__name__.removesuffix(".default").endswith("backward"):
            arguments = [a.detach() if torch.is_tensor(a) else a for a in arguments]
        utilities = "test_schema", "test_autograd_registration", "test_faketensor"
        torch.library.opcheck(operator, tuple(arguments), test_utils=utilities)


@every_sample
def test_one_graph_serves_all_sizes(sample, device):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(
        sample.function, fullgraph=not sample.breaks_graph, backend=counter, dynamic=True
    )
    counts = []
    for size in (9, 11):
        tensors = tensors_of(sample, device, size=size)
        check_compiled(compiled, sample, tensors)
        counts.append(counter.frame_count)
    assert counts[0] == counts[1] > 0


def check_compiled(compiled, sample, tensors):
    if sample.differentiable:
        loss = loss_of(dataclasses.replace(sample, function=compiled))
        assert_same(
            gradients_of(loss, sample, tensors), gradients_of(loss_of(sample), sample, tensors)
        )
    else:
        assert_same(compiled(*tensors), sample.function(*tensors))


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


@every_sample
def test_tracers_record_the_call(sample, device):
    from torch.fx.experimental.proxy_tensor import make_fx

    examples, tensors = tensors_of(sample, device), tensors_of(sample, device, seed=1)
    expected = sample.results(*tensors)
    assert_same(make_fx(lambda *given: sample.results(*given))(*examples)(*tensors), expected)
    assert_same(func.functionalize(sample.results)(*tensors), expected)
    saved = io.BytesIO()
    torch.export.save(torch.export.export(Module(sample.results), tuple(examples)), saved)
    assert_same(tuple(torch.export.load(saved).module()(*tensors)), expected)

    with torch._subclasses.FakeTensorMode() as mode:
        fakes = sample.results(*map(mode.from_tensor, tensors))
    metas = sample.results(*(tensor.to("meta") for tensor in tensors))
    for fake, meta, real in zip(fakes, metas, expected, strict=True):
        assert (fake.shape, fake.dtype, fake.device) == (real.shape, real.dtype, real.device)
        assert (meta.shape, meta.dtype, meta.is_meta) == (real.shape, real.dtype, True)


@every_sample
def test_a_wrapper_subclass_is_served(sample, device):
    from torch.testing._internal.two_tensor import TwoTensor

    first, second = tensors_of(sample, device), tensors_of(sample, device, seed=1)
    both = sample.results(*map(TwoTensor, first, second))
    assert_same(tuple(each.b for each in both), sample.results(*second))


def test_a_program_with_result_classes_loads_in_a_new_process(folder):
    def results(matrices, points):
        minimum = zono.optimize.minimize(BOWL, points[:, :2], data=points)
        return zono.voronoi.reduce(matrices), zono.align.rigid(points, points + 1), minimum

    examples = torch.eye(2).repeat(5, 1, 1), torch.tensor(np.random.default_rng(0).random((500, 3)))
    batch = {0: torch.export.Dim("batch")}
    program = torch.export.export(Module(results), examples, dynamic_shapes=((batch, None),))
    torch.export.save(program, "program.pt2")
    torch.save(examples[1], "points.pt")
    shell.run_script("""
        import torch, zono.torch
        run, points = torch.export.load("program.pt2").module(), torch.load("points.pt")
        reduction, alignment, minimum = run(3 * torch.eye(2).repeat(9, 1, 1), points)
        assert reduction.decompose()[0].sum() == 54
        assert alignment.score.shape == () and abs(alignment.translation - 1).max() < 1e-6
        assert minimum.time is None and abs(minimum.x - points[:, :2]).max() < 1e-6
    """)


@every_sample
def test_vmap_is_the_stacked_loop(sample, device):
    items = [tensors_of(sample, device, seed) for seed in range(2)]
    count = len(items[0])
    for mapped in {(0,), (count - 1,), tuple(range(count))}:
        if sample is SAMPLES["box_distance"] or sample is SAMPLES["child_distances"]:
            mapped = mapped if mapped != (2,) else (1, 2)  # Bounds must stay in order.
        rows = [[(item if i in mapped else items[0])[i] for i in range(count)] for item in items]
        axes = tuple(-1 if i in mapped else None for i in range(count))
        given = [
            torch.stack(c, -1) if i in mapped else c[0]
            for i, c in enumerate(zip(*rows, strict=True))
        ]
        expected = stacked(sample.results(*row) for row in rows)
        assert_same(torch.vmap(sample.results, axes)(*given), expected)
        none = [each[..., :0] if i in mapped else each for i, each in enumerate(given)]
        assert_same(torch.vmap(sample.results, axes)(*none), tuple(each[:0] for each in expected))
    nested = torch.vmap(torch.vmap(sample.results))(*(each[None] for each in stacked(items)))
    assert_same(tuple(each[0] for each in nested), stacked(sample.results(*item) for item in items))


@pytest.mark.parametrize("name", ["gaussian_filter", "distance", "decompose", "guided", "minimize"])
def test_a_function_with_batch_axes_is_mapped_in_one_call(name):
    sample = SAMPLES[name]
    items = stacked(tensors_of(sample, "cpu", seed) for seed in range(3))
    with Calls() as calls:
        torch.vmap(sample.results)(*items)
    assert len(calls.seen) == 1


def test_mapped_quaternions_are_not_taken_for_a_pose_matrix():
    rows = torch.eye(4)[[1, 2, 0, 3]]
    assert_same(torch.vmap(zono.so3.distance)(rows, rows), torch.zeros(4))


@every_differentiable
def test_each_item_has_its_own_gradient_of_shared_arguments(sample, device):
    items = [tensors_of(sample, device, seed) for seed in range(2)]
    shared = items[0][1:]
    expected = stacked(gradients_of(loss_of(sample), sample, [item[0], *shared]) for item in items)
    gradient = func.grad(loss_of(sample), sample.differentiable)
    firsts, axes = torch.stack([item[0] for item in items]), (0, *[None] * len(shared))
    assert_same(torch.vmap(gradient, axes)(firsts, *shared), expected)
    total = func.grad(lambda first: torch.vmap(loss_of(sample), axes)(first, *shared).sum())(firsts)
    assert_same(total, expected[0])


@every_differentiable
def test_jacobians(sample, device):
    tensors = tensors_of(sample, device)
    few = with_one(lambda *given: sample.results(*given)[0].flatten()[:3], tensors, 0)
    expected = torch.autograd.functional.jacobian(few, tensors[0])
    assert_same(func.jacrev(few)(tensors[0]), expected)
    assert_same(torch.autograd.functional.jacobian(few, tensors[0], vectorize=True), expected)


@every_linear
def test_a_linear_argument_has_every_derivative(sample, device):
    tensors = tensors_of(sample, device)
    check_linear(with_one(sample.function, tensors, sample.linear), tensors[sample.linear])


def check_linear(linear, start):
    direction = torch.randn(start.shape, generator=torch.Generator().manual_seed(0)).to(start)
    assert_same(func.jvp(linear, (start,), (direction,))[1], linear(direction))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(start, direction)
        assert_same(forward_ad.unpack_dual(linear(dual)).tangent, linear(direction))

    def loss(x):
        return linear(x).square().sum() / 2

    # The gradient of this loss is linear too, so it is its own product with the Hessian.
    expected = func.grad(loss)(direction)
    assert_same(torch.tensordot(func.hessian(loss)(start), direction, start.ndim), expected)
    leaf = start.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
    assert_same(torch.autograd.grad(gradient, leaf, direction)[0], expected)


def test_methods_serve_torch_func(device, rng):
    rows = torch.tensor(rng.normal(size=(3, 6, 4)), device=device)
    lattice, factor = zono.lattice.Lattice(rows[0]), zono.sparse.cholesky(chain(6), device=device)
    index = zono.so3.Index(rows[0])
    for linear in (lattice.filter, factor.solve, lambda b: zono.sparse.solve(chain(6), b)):
        check_linear(linear, rows[1])
        assert_same(torch.vmap(linear)(rows), torch.stack([linear(row) for row in rows]))
    assert_same(torch.vmap(index.query)(rows), index.query(rows))
    read = torch.vmap(lambda queries: lattice.filter(rows[0], queries=queries))(rows)
    assert_same(read, lattice.filter(rows[0], queries=rows))


@every_differentiable
def test_other_derivatives_are_refused(sample, device):
    tensors = tensors_of(sample, device)
    for place in set(sample.differentiable) - {sample.linear}:
        loss, start = with_one(loss_of(sample), tensors, place), tensors[place]
        with pytest.raises(NotImplementedError, match=FIRST_ONLY):
            func.jvp(loss, (start,), (start,))
        with pytest.raises(NotImplementedError, match=FIRST_ONLY):
            func.grad(lambda x, loss=loss: func.grad(loss)(x).sum())(start)


def test_a_linear_argument_has_no_second_derivative_beside_another_that_moves():
    values, positions = (t.requires_grad_() for t in tensors_of(SAMPLES["gaussian_filter"], "cpu"))
    loss = zono.lattice.gaussian_filter(values, positions).square().sum()
    (gradient,) = torch.autograd.grad(loss, values, create_graph=True)
    with pytest.raises(NotImplementedError, match=f"gaussian_filter has {FIRST_ONLY}"):
        gradient.sum().backward()


@pytest.mark.parametrize("name", ["cdist", "filter_backward", "diffuse", "minimize"])
def test_an_argument_without_a_derivative_says_to_detach(name):
    tensors = tensors_of(SAMPLES[name], "cpu")
    loss = with_one(loss_of(SAMPLES[name]), tensors, 0)
    with pytest.raises(TypeError, match="detach"):
        func.grad(loss)(tensors[0])
    with pytest.raises(TypeError, match="detach"):
        func.jvp(loss, (tensors[0],), (tensors[0],))
    with pytest.raises(TypeError, match="detach"):
        loss(tensors[0].requires_grad_())


def test_a_traced_option_is_refused_by_its_name():
    with pytest.raises(TypeError, match="time is mapped"):
        torch.vmap(lambda time: zono.image.diffuse(torch.ones(3, 3), np.eye(2), time))(
            torch.ones(2)
        )


@pytest.mark.parametrize(
    ("bad", "message"), [(torch.zeros(2, 4), r"p\[0, 0\] is 0"), (torch.ones(2, 3), "p must have")]
)
def test_a_compiled_graph_raises_the_eager_error(bad, message, device):
    torch.compiler.reset()
    compiled = torch.compile(
        lambda p: 2 * zono.so3.distance(p, p), fullgraph=True, backend="aot_eager"
    )
    with pytest.raises(ValueError, match=message):
        compiled(bad.to(device))


def test_transforms_inside_a_compiled_function(device):
    sample = SAMPLES["gaussian_filter"]
    items = stacked(tensors_of(sample, device, seed) for seed in range(2))
    gradients = torch.vmap(func.grad(loss_of(sample), (0, 1)))
    torch.compiler.reset()
    compiled = torch.compile(gradients, fullgraph=True, backend="aot_eager")
    assert_same(compiled(*items), gradients(*items))


@pytest.mark.parametrize("way", ["checkpoint", "save_on_cpu"])
def test_hooks_on_saved_tensors_leave_no_tape(way, device):
    from torch.utils.checkpoint import checkpoint

    sample = SAMPLES["gaussian_filter"]
    tensors, results = tensors_of(sample, device), []

    def loss(*leaves):
        if way == "checkpoint":
            results.append(checkpoint(sample.function, *leaves, use_reentrant=False))
        else:
            with torch.autograd.graph.save_on_cpu():
                results.append(sample.function(*leaves))
        assert results[0].grad_fn.record.tape is None
        return results[0].sin().sum()

    assert_same(gradients_of(loss, sample, tensors), gradients_of(loss_of(sample), sample, tensors))


@pytest.fixture
def deterministic():
    yield torch.use_deterministic_algorithms
    torch.use_deterministic_algorithms(False)


@every_sample
def test_a_call_repeats_its_bits_or_says_that_it_may_not(sample, device, deterministic):
    tensors = tensors_of(sample, device)
    deterministic(True)
    try:
        first = sample.results(*tensors)
    except RuntimeError:
        assert device == "cuda"
        deterministic(True, warn_only=True)
        with pytest.warns(UserWarning, match="does not have a deterministic implementation"):
            sample.results(*tensors)
    else:
        torch.testing.assert_close(sample.results(*tensors), first, rtol=0, atol=0)
