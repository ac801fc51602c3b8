"""Every traceable function under JAX's transforms, against its eager call."""

import numpy as np
import pytest

import shell
import zono
from calls import BOWL, chain
from samples import SAMPLES, every_differentiable, every_linear, every_sample, with_one

jax = pytest.importorskip("jax")
jnp = jax.numpy

FIRST_ONLY = "first derivatives only, in reverse mode"


@pytest.fixture(autouse=True)
def on_device(device):
    if device == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU support")
    with jax.default_device(jax.devices(device)[0]), jax.enable_x64(True):
        yield


def assert_same(found, expected, tolerance=1e-6):
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        np.testing.assert_allclose(one, other, tolerance, tolerance)


def arrays_of(sample, seed=0):
    return list(map(jnp.asarray, sample.arrays(seed)))


def stacked(rows):
    return tuple(jnp.stack(column) for column in zip(*rows, strict=True))


def loss_of(sample):
    return lambda *arrays: jnp.sin(sample.results(*arrays)[0]).sum()


@every_sample
@pytest.mark.parametrize("x64", [True, False])
def test_jit_gives_the_eager_results_by_one_custom_call(sample, x64):
    with jax.enable_x64(x64):
        arrays = arrays_of(sample)
        lowered = jax.jit(sample.results).lower(*arrays)
        assert lowered.as_text().count("custom_call @zono(") == sample.operators
        assert "callback" not in lowered.as_text()
        assert_same(lowered.compile()(*arrays), sample.results(*arrays), 1e-6 if x64 else 1e-4)


@every_sample
def test_vmap_is_the_stacked_loop(sample):
    items = [arrays_of(sample, seed) for seed in range(2)]
    expected = stacked(sample.results(*item) for item in items)
    assert_same(jax.vmap(sample.results)(*stacked(items)), expected)
    none = jax.vmap(sample.results)(*(each[:0] for each in stacked(items)))
    assert [each.shape for each in none] == [(0, *each.shape[1:]) for each in expected]

    # NumPy's arrays are constants.
    first = with_one(sample.results, sample.arrays(), 0)
    along_last = jnp.stack([item[0] for item in items], -1)
    assert_same(jax.vmap(first, -1)(along_last), stacked(first(item[0]) for item in items))


@every_differentiable
def test_gradients_are_those_of_pytorch(sample):
    torch = pytest.importorskip("torch")
    leaves = [torch.tensor(array, requires_grad=True) for array in sample.arrays()]
    sample.results(*leaves)[0].sin().sum().backward()
    expected = [leaves[place].grad.numpy() for place in sample.differentiable]
    gradient, arrays = jax.grad(loss_of(sample), sample.differentiable), arrays_of(sample)
    assert_same(gradient(*arrays), expected)
    rematerialised = jax.grad(jax.checkpoint(loss_of(sample)), sample.differentiable)
    assert_same(jax.jit(rematerialised)(*arrays), expected)
    twice = jax.vmap(gradient, (0, *[None] * (len(arrays) - 1)))
    assert_same(twice(jnp.stack([arrays[0]] * 2), *arrays[1:]), stacked([expected] * 2))


@every_linear
def test_a_linear_argument_has_every_derivative(sample):
    arrays = arrays_of(sample)
    linear, start = with_one(sample.function, arrays, sample.linear), arrays[sample.linear]
    direction = arrays_of(sample, 1)[sample.linear]
    assert_same(jax.jvp(linear, (start,), (direction,))[1], linear(direction))

    def loss(x):
        return jnp.square(linear(x)).sum() / 2

    expected = jax.grad(loss)(direction)
    assert_same(jnp.tensordot(jax.jit(jax.hessian(loss))(start), direction, start.ndim), expected)
    assert_same(jax.grad(lambda x: (jax.grad(loss)(x) * direction).sum())(start), expected)


def test_conjugate_gradients_on_a_filter(rng):
    values, positions = jnp.asarray(rng.normal(size=(2, 30, 2)))

    def system(x):
        return 9 * x + zono.lattice.gaussian_filter(x, positions, normalize=False)

    solution, _ = jax.scipy.sparse.linalg.cg(system, values, tol=1e-9)
    assert_same(system(solution), values)


@every_differentiable
def test_other_derivatives_are_refused(sample):
    arrays = arrays_of(sample)
    for place in set(sample.differentiable) - {sample.linear}:
        loss, start = with_one(loss_of(sample), arrays, place), arrays[place]
        for refused in (jax.jacfwd(loss), jax.jit(jax.jacfwd(loss)), jax.hessian(loss)):
            with pytest.raises(NotImplementedError, match=FIRST_ONLY):
                refused(start)
        with pytest.raises(NotImplementedError, match=FIRST_ONLY):
            jax.grad(lambda x, loss=loss: jax.grad(loss)(x).sum())(start)


@pytest.mark.parametrize("name", ["cdist", "filter_backward", "diffuse", "minimize"])
def test_an_argument_without_a_derivative_says_to_stop_it(name):
    loss, (first, *others) = loss_of(SAMPLES[name]), arrays_of(SAMPLES[name])
    with pytest.raises(TypeError, match="stop_gradient"):
        jax.grad(loss)(first, *others)
    assert not jax.grad(lambda x: loss(jax.lax.stop_gradient(x), *others))(first).any()


def test_scan_and_cond(rng):
    p, q = jnp.asarray(rng.normal(size=(2, 9, 4)))

    def total(p):
        def step(so_far, pair):
            angle = jax.lax.cond(so_far >= 0, zono.so3.distance, lambda p, q: p @ q, *pair)
            return so_far + angle, None

        return jax.lax.scan(step, 0.0, (p, q))[0]

    expected = jax.value_and_grad(lambda p: zono.so3.distance(p, q).sum())(p)
    assert_same(jax.jit(jax.value_and_grad(total))(p), expected)


def test_result_classes_are_pytrees():
    points = jnp.asarray(np.random.default_rng(0).random((500, 3)))
    assert jax.jit(zono.voronoi.reduce)(3 * jnp.eye(2)).decompose()[0].sum() == 6
    alignment = jax.jit(zono.align.rigid)(points, points + 1)
    assert alignment.score.shape == ()
    assert alignment.score == pytest.approx(1)
    assert alignment.success
    with pytest.raises(Exception, match="no pose can be trusted"):
        jax.jit(zono.align.rigid)(points, 1000 * points).transform.block_until_ready()
    minimum = jax.jit(lambda data: zono.optimize.minimize(BOWL, [0, 0], data=data))(points)
    assert minimum.time is None
    assert_same(minimum.x, points[:, :2])


def test_concrete_arrays_work_inside_a_trace(rng):
    rows = jnp.asarray(rng.normal(size=(6, 4)))

    def constant():
        return zono.lattice.Lattice(rows).filter(rows) + zono.sparse.solve(chain(6), rows)

    assert_same(jax.jit(lambda x: x * constant())(1.0), constant())


def test_what_cannot_be_traced_is_named(rng):
    rows = jnp.asarray(rng.normal(size=(6, 4)))
    refused = {
        "Lattice cannot": zono.lattice.Lattice,
        "Index.query cannot": zono.so3.Index(rows).query,
        "sparse.solve cannot": lambda b: zono.sparse.solve(chain(6), b),
        "geodesic.paths cannot": lambda d: zono.geodesic.paths(d, d, [0, 0]),
        "minimize with a callable": lambda x: zono.optimize.minimize(sum, x),
        "time is traced": lambda x: zono.image.diffuse(x, np.eye(2), x[0, 0]),
        "p is a list": lambda x: zono.so3.distance([x[0]], rows),
    }
    for message, function in refused.items():
        with pytest.raises(TypeError, match=message):
            jax.jit(function)(rows)


def test_errors():
    ones, bad = jnp.ones((2, 4)), jnp.ones((2, 4)).at[1, 2].set(jnp.nan)
    with pytest.raises(ValueError, match="q must have shape"):
        jax.eval_shape(zono.so3.distance, ones, ones[:, :3])
    with pytest.raises(ValueError, match="sigma_range must be positive"):
        jax.eval_shape(lambda x: zono.image.bilateral(x, 1, -1), ones)
    with pytest.raises(ValueError, match="device cannot be given"):
        jax.jit(lambda p: zono.so3.distance(p, p, device="cpu"))(ones)
    with pytest.raises(ValueError, match=r"q\[1, 2\] is nan"):
        jax.grad(lambda q: zono.so3.distance(ones, q).sum())(bad)

    compiled = jax.jit(zono.so3.distance)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"q\[1, 2\] is nan"):
        compiled(ones, bad).block_until_ready()
    with pytest.raises(ValueError, match=r"q\[1, 2\] is nan"), zono.deferred_errors():
        angles = compiled(ones, bad).block_until_ready()
    np.testing.assert_array_equal(angles, [0, np.nan])


def test_sharded_arrays_are_gathered_and_shard_map_keeps_them_apart(device):
    if device != "cpu":
        pytest.skip("it takes two devices")
    script = """
        import jax, numpy as np
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        from zono.lattice import gaussian_filter

        values, positions = np.random.default_rng(0).normal(size=(2, 8, 2)).astype("f")
        whole = gaussian_filter(values, positions)
        for kind in (AxisType.Auto, AxisType.Explicit):
            mesh = jax.make_mesh((2,), ("x",), axis_types=(kind,))
            spread = jax.device_put(values, NamedSharding(mesh, P("x")))
            found = jax.jit(gaussian_filter)(spread, positions)
            np.testing.assert_allclose(found, whole, atol=1e-5)

        mesh = jax.make_mesh((2,), ("x",), axis_types=(AxisType.Auto,))
        apart = jax.shard_map(gaussian_filter, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"))
        halves = lambda v, p: gaussian_filter(v.reshape(2, 4, 2), p).reshape(8, 2)
        arrays = values, positions[:4]
        found, expected = (
            jax.jit(jax.value_and_grad(lambda v, p: (f(v, p) ** 2).sum(), (0, 1)))(*arrays)
            for f in (apart, halves)
        )
        for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected)):
            np.testing.assert_allclose(one, other, atol=1e-4)
        np.testing.assert_allclose(apart(*arrays), halves(*arrays), atol=1e-5)
    """
    shell.run_script(script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
