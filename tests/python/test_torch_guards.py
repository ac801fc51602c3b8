"""No tensor crashes the process, and no derivative is dropped: for every function."""

import numpy as np
import pytest

import shell
import zono
from calls import CALLS, random_rows
from zono.compat.mxnet import Permutohedral
from zono.compat.pydensecrf import densecrf, utils
from zono.image import bilateral
from zono.lattice import Lattice, gaussian_filter

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)

POSITIONS = np.random.default_rng(0).random((6, 2))
FIRST_ONLY = "first derivatives only, in reverse mode"


@pytest.fixture
def rows(device):
    return torch.tensor(random_rows(300), device=device)


@pytest.fixture
def values(device, rng):
    return torch.tensor(rng.normal(size=(6, 4)), device=device)


def f(values):
    return gaussian_filter(values, POSITIONS)


def moved(positions):
    return gaussian_filter(POSITIONS, positions)


# Each hands its argument to Zono untouched.
ENTRANCES = {
    "operation": f,
    "plain": lambda values: zono.so3.cdist(values, values),
    "object": Lattice,
    "option": lambda values: bilateral(np.ones((2, 2)), 1, 1, origin=values),
    "list": lambda values: f([values]),
    "mxnet": lambda values: Permutohedral(values, values),
    "unary": densecrf.ConstUnary,
    "helper": utils.unary_from_softmax,
}
every_entrance = pytest.mark.parametrize("enter", ENTRANCES.values(), ids=ENTRANCES)

# Those that are no operators.
EAGER = {name: ENTRANCES[name] for name in ("object", "option", "list", "unary", "helper")} | {
    "method": lambda values: zono.so3.Index(np.eye(4)).query_radius(values, 1),
    "callable": lambda values: zono.optimize.minimize(sum, values),
}
every_eager_entrance = pytest.mark.parametrize("enter", EAGER.values(), ids=EAGER)


@pytest.mark.parametrize(
    "name",
    ["gaussian_filter", "decompose", "cholesky", "cg", "so3.distance", "bilateral", "dense_crf"],
)
def test_autograds_tensor_of_zeros_is_zeros(name, rows):
    CALLS[name](rows.requires_grad_()).sgn().sum().backward()
    assert not rows.grad.any()


def test_the_tensor_of_zeros_as_an_argument(device):
    assert not f(torch._efficientzerotensor((6, 4), device=device)[:, 1:]).any()


@every_eager_entrance
def test_a_wrapper_subclass_is_refused(enter, values):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    with pytest.raises(TypeError, match="AsyncCollectiveTensor"):
        enter(AsyncCollectiveTensor(values))


def test_a_subclass_with_memory_and_a_mode_that_watches_work(values):
    from torch.utils.flop_counter import FlopCounterMode

    class Tagged(torch.Tensor):
        pass

    torch.testing.assert_close(f(torch.nn.Parameter(values)), f(values))
    torch.testing.assert_close(f(values.as_subclass(Tagged)).as_subclass(torch.Tensor), f(values))
    with FlopCounterMode(display=False), torch.device(values.device):
        watched = f(values)
    torch.testing.assert_close(watched, f(values))


@every_entrance
@pytest.mark.parametrize("left", [0, 100])
def test_freed_storage_is_refused(enter, values, left):
    views = values, values.T, values[3:]
    values.untyped_storage().resize_(left)
    for view in views:
        with pytest.raises(ValueError, match="freed"):
            enter(view)


def test_storage_that_is_freed_before_the_backward_pass(values):
    result, grad = f(values.requires_grad_()), torch.ones_like(values)
    grad.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match=r"grad needs .* freed"):
        result.backward(grad, retain_graph=True)
    values.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match=r"values needs .* freed"):
        result.sum().backward()


def test_a_sparse_matrix_whose_values_are_freed(device):
    matrix = torch.eye(3, device=device).to_sparse_coo()
    matrix._values().untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed"):
        zono.sparse.cholesky(matrix)


def under_fake_mode(function, values):
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        function(values)


def make_fx(**options):
    from torch.fx.experimental import proxy_tensor

    return lambda function, values: proxy_tensor.make_fx(lambda v: function(v), **options)(values)


TRACERS = {
    "FakeTensorMode": under_fake_mode,
    "FakeTensor": lambda function, values: function(
        torch._subclasses.FakeTensorMode().from_tensor(values)
    ),
    "functionalize": lambda function, values: torch.func.functionalize(function)(values),
    "make_fx": make_fx(),
    "make_fx ": make_fx(pre_dispatch=True),
    "jit.trace": lambda function, values: torch.jit.trace(lambda v: function(v), values),
    "vmap": lambda function, values: torch.vmap(function)(values[None]),
}


@every_eager_entrance
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_is_refused(tracer, enter, values):
    if tracer == "jit.trace" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no TorchScript")
    with pytest.raises(TypeError, match=tracer.strip()):
        TRACERS[tracer](enter, values)


@every_call
def test_a_constant_inside_a_transform(call, rows):
    expected = call(rows).double()
    ones = torch.ones_like(expected)
    found = torch.func.grad(lambda weights: (weights * call(rows * 1)).sum())(ones)
    torch.testing.assert_close(found, expected)
    _, found = torch.func.jvp(lambda weights: weights * call(rows * 1), (ones,), (ones,))
    torch.testing.assert_close(found, expected)


def test_an_object_outlives_the_transform_that_made_it(values):
    made = []

    def loss(weight):
        made.append(Lattice(2 * values.float()))
        return weight

    torch.func.grad(loss)(values.sum())
    torch.testing.assert_close(made[0].filter(values), Lattice(2 * values.float()).filter(values))


@pytest.mark.parametrize("name", [name for name in CALLS if name not in ("cholesky", "cg")])
def test_a_tangent_that_is_not_linear_is_refused(name, rows):
    call, ones = CALLS[name], torch.ones_like(rows)
    refusal = pytest.raises((NotImplementedError, TypeError), match=f"{FIRST_ONLY}|detach")
    with forward_ad.dual_level(), refusal:
        call(forward_ad.make_dual(rows, ones))
    with refusal:
        torch.func.jvp(call, (rows,), (ones,))


@pytest.mark.parametrize("name", ["plain", "object", "option", "list", "unary", "helper"])
def test_what_has_no_derivative_says_to_detach_at_any_depth(name, values):
    def inner_gradient(outer):
        def loss(weight):
            ENTRANCES[name](2 * outer)
            return weight

        return torch.func.grad(loss)(outer.sum())

    with pytest.raises(TypeError, match="detach"):
        torch.func.grad(inner_gradient)(values)
    with pytest.raises(TypeError, match="detach"):
        torch.func.jvp(inner_gradient, (values,), (values,))
    with forward_ad.dual_level(), pytest.raises(TypeError, match="detach"):
        ENTRANCES[name](forward_ad.make_dual(values, values))


def test_an_outer_gradient_passes_an_inner_transform(values):
    def inner_gradient(outer):
        return torch.func.grad(lambda weight: weight * f(outer).square().sum())(outer.new_ones(()))

    expected = torch.func.grad(lambda values: f(values).square().sum())(values)
    torch.testing.assert_close(torch.func.grad(inner_gradient)(values), expected)


def test_higher_derivatives_name_the_function(values):
    gradient = torch.func.grad(lambda positions: moved(positions).square().sum())
    with pytest.raises(NotImplementedError, match=f"gaussian_filter has {FIRST_ONLY}"):
        torch.func.jvp(gradient, (values,), (values,))
    with pytest.raises(NotImplementedError, match=f"gaussian_filter has {FIRST_ONLY}"):
        torch.func.grad(lambda values: gradient(values).sum())(values)
    result = moved(values.requires_grad_())
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match=FIRST_ONLY):
        result.backward(forward_ad.make_dual(result.detach(), result.detach()))


def test_compiling_drops_no_derivative(values):
    def tangent(values):
        return torch.func.jvp(lambda x: f(x) + x, (values,), (torch.ones_like(values),))[1]

    torch.compiler.reset()
    twos = torch.full_like(values, 2)
    torch.testing.assert_close(torch.compile(tangent, backend="aot_eager")(values), twos)
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match=FIRST_ONLY):
        torch.compile(tangent, backend="aot_eager", fullgraph=True)(values)
    compiled = torch.compile(lambda x: f(x) + x, backend="aot_eager")
    compiled(values)
    torch.testing.assert_close(torch.func.jvp(compiled, (values,), (twos / 2,))[1], twos)
    with forward_ad.dual_level():
        dual = compiled(forward_ad.make_dual(values, twos / 2))
        torch.testing.assert_close(forward_ad.unpack_dual(dual).tangent, twos)
    listed = torch.compile(lambda v: gaussian_filter(v, [[v.sum()]] * 6), backend="aot_eager")
    with pytest.raises(TypeError, match="detach"):
        listed(values.requires_grad_())


def test_an_operator_drops_no_tangent(values):
    import zono.torch  # noqa: F401

    with forward_ad.dual_level():
        dual = forward_ad.make_dual(values, values)
        found = torch.ops.zono.gaussian_filter(
            dual, values, None, True, "exact", None, "auto", None, False
        )
        primal, tangent = forward_ad.unpack_dual(found)
        torch.testing.assert_close(tangent, primal)


@pytest.mark.parametrize("name", ["Lattice", "cholesky", "query"])
def test_a_function_without_an_operator_runs_inside_a_compiled_one(name, rows):
    call = CALLS[name]
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(call, backend="eager")(rows), call(rows))


def test_a_data_loaders_worker_has_one_thread_until_it_chooses(folder):
    (folder / "threads.py").write_text("""
import zono

class Counts:
    def __len__(self):
        return 1

    def __getitem__(self, index):
        zono.so3.cdist([[0, 0, 0, 1]], [[0, 0, 0, 1]])
        at_first = zono._zono.num_threads()
        zono.set_num_threads(3)
        return at_first, zono.get_num_threads()
""")
    script = """
        import torch, threads, zono
        zono.set_num_threads(5)
        for start in ("fork", "spawn"):
            options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": start}
            assert list(torch.utils.data.DataLoader(threads.Counts(), **options)) == [[1, 3]]
        assert zono.get_num_threads() == 5
    """
    shell.run_script(script, OMP_NUM_THREADS="4")


WITH_LISTS = {
    "paths": lambda: zono.geodesic.paths([[0, 1, 2]], [[1, 1, 1]], [[0, 2]])[0],
    "query": lambda: zono.so3.Index([[0, 0, 0, 1]]).query([[0, 1, 0, 1]])[0],
    "filter": lambda: Lattice([[0], [1]]).filter([[1], [2]]),
}


@pytest.mark.parametrize("call", WITH_LISTS.values(), ids=WITH_LISTS)
def test_what_is_not_traceable_takes_lists_in_a_compiled_function(call):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: x + torch.as_tensor(call()), backend="eager")
    np.testing.assert_array_equal(compiled(torch.zeros(())), call())


@pytest.mark.parametrize("call", ["so3.distance(q, q)", "se3.distance(t, t)", "sparse.solve(A, q)"])
def test_the_compiler_is_not_shown_the_modules_which_other_threads_may_change(call):
    script = f"""
import sys, scipy.sparse, torch
from torch._dynamo.variables.builder import VariableBuilder
from zono import se3, so3, sparse

seen, wrap = [], VariableBuilder._wrap
VariableBuilder._wrap = lambda self, value: seen.append(id(value)) or wrap(self, value)
q, t, A = torch.ones(3, 4), torch.ones(3, 7), scipy.sparse.eye_array(3)
torch.compile(lambda: {call} + 1, backend="eager")()
assert seen and id(sys.modules) not in seen
"""
    shell.run_script(script)
