"""The methods, through callables, and the interface around them."""

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from zono.optimize import chazan_miranker, minimize, minimize_scalar

METHODS = ["auto", "chazan-miranker", "bfgs"]


@pytest.fixture(params=METHODS)
def options(request, device):
    return {"method": request.param, "device": device}


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


class Watched:
    """Keeps the points, and then spoils the caller's copy of them."""

    def __init__(self, function):
        self.function, self.seen = function, []

    def __call__(self, x, *arguments, **keywords):
        self.seen.append(x.copy())
        with np.errstate(all="ignore"):
            values = np.array(self.function(x, *arguments, **keywords))
        x[...] = np.nan
        return values

    @property
    def points(self):
        return np.concatenate(self.seen)


def test_a_batch_in_few_calls(options, dtype, rng):
    starts = rng.uniform(-2, 2, (3, 20, 2)).astype(dtype)
    function = Watched(rosenbrock)
    result = minimize(function, starts, **options)
    assert result.x.dtype == result.fun.dtype == function.points.dtype == dtype
    assert result.fun.shape == result.nit.shape == result.success.shape == (3, 20)
    assert_allclose(result.x, 1, atol=1e-6 if dtype == np.float64 else 3e-3)
    assert np.isin(result.status, [0, 6 * (options["method"] == "bfgs")]).all()
    assert_array_equal(result.fun.ravel(), rosenbrock(result.x.reshape(-1, 2)))
    assert result.nfev.sum() == len(function.points)
    assert len(function.seen) <= result.nfev.max()


@pytest.mark.parametrize(
    ("units", "factor", "shift"), [((1e-6, 1e6), 1, 0), (1, 1e-20, 0), (1, 1, -100)]
)
def test_units_do_not_matter(units, factor, shift, options):
    start = np.array([-1.2, 1]) / units
    result = minimize(lambda x: factor * rosenbrock(x * units) + shift, start, **options)
    assert_allclose(result.x * units, 1, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "start", "lower", "upper", "expected"),
    [
        (lambda x: x[:, 0] ** 2 - 3, [4], 0, 4, [0]),
        (lambda x: (x**2).sum(axis=1), [0.6, 20], 0, [0.6, 20], [0, 0]),
        (lambda x: -(x**2).sum(axis=1), [0.5, 0.5], [-1, -10], [10, 1], None),
        (
            lambda x: ((x - 3) ** 2).sum(axis=1),
            [9, 9, 9],
            [0.1, 2, -np.inf],
            [0.1, np.inf, 1],
            [0.1, 3, 1],
        ),
        (lambda x: x.sum(axis=1), [5, 5], [0.7, -1e3], [1e300, 7], None),
    ],
)
def test_bounds(function, start, lower, upper, expected, options, dtype):
    watched = Watched(function)
    result = minimize(watched, np.array(start, dtype), lower=lower, upper=upper, **options)
    is_free = np.not_equal(lower, upper)
    points = watched.points.astype(np.float64)
    assert (((points >= lower) & (points <= upper)) | ~is_free).all()
    if expected is None:
        is_at_bound = np.isclose(result.x, lower, rtol=1e-4) | np.isclose(
            result.x, upper, rtol=1e-4
        )
        assert is_at_bound[-1]
    else:
        assert_allclose(result.x, expected, atol=5e-3 if dtype == np.float32 else 1e-5)


@given(seed=st.integers(0, 2**32), n=st.integers(1, 5), method=st.sampled_from(METHODS))
def test_promises_on_wild_functions(seed, n, method, device):
    rng = np.random.default_rng(seed)
    centre, start = rng.normal(size=(2, n)) * 10.0 ** rng.integers(-3, 4, n)
    lower = np.where(rng.random(n) < 0.5, -np.inf, centre - rng.normal(size=n))
    upper = np.where(rng.random(n) < 0.5, np.inf, np.maximum(lower, centre) + rng.random(n))
    term = rng.choice(
        [np.abs, np.sqrt, np.log, np.exp, np.sin, np.floor, np.negative, np.reciprocal]
    )
    watched = Watched(lambda x: term(x - centre).sum(axis=1))
    options = {"lower": lower, "upper": upper, "maxiter": 15, "method": method, "device": device}
    result = minimize(watched, start, **options)
    points = watched.points
    assert np.isfinite(points).all()
    assert ((points >= lower) & (points <= upper)).all()
    assert_array_equal(points[0], start.clip(lower, upper))
    first, last = np.nan_to_num(
        watched(np.array([points[0], result.x])), nan=np.inf, posinf=np.inf, neginf=-np.inf
    )
    assert result.fun == last <= first
    assert (result.status == 3) == (not np.isfinite(first))


def test_problems_fail_alone(options):
    def function(x, data):
        return np.where(data[:, 1] == 0, (x[:, 0] - data[:, 0]) ** 2, x[:, 0])

    starts = [[1], [np.nan], [1], [1], [-np.inf]]
    data = [[2, 0], [2, 0], [np.nan, 0], [2, 1], [2, 0]]
    result = minimize(Watched(function), starts, data=data, **options)
    assert result.status.tolist() == [0, 3, 3, 4, 3]
    assert result.success.tolist() == [True, False, False, False, False]
    assert_allclose(result.x[[0, 1, 2, 4], 0], [2, np.nan, 1, -np.inf])
    assert result.nit[3] < 50


def test_minus_infinity_is_unbounded(options):
    result = minimize(lambda x: np.where(x[:, 0] > 2, -np.inf, -x[:, 0]), [1, 1], **options)
    assert (result.status, result.fun) == (4, -np.inf)
    assert result.x[0] > 2


def test_an_ignored_variable_stays_at_its_start(device):
    result = minimize(lambda x: rosenbrock(x[:, ::2]), [-1.2, 7.3, 1], device=device)
    assert result.success
    assert result.x[1] == 7.3
    assert_allclose(result.x[::2], 1, atol=1e-6)


def test_auto_hands_over_at_a_kink(device, rng):
    def function(x):
        return 10 * abs(x[:, 1] - x[:, 0] ** 2) + abs(1 - x[:, 0])

    starts = np.array([-1.2, 1]) + rng.uniform(-0.1, 0.1, (20, 2))
    alone = minimize(function, starts, method="bfgs", device=device)
    assert np.mean(alone.status == 6) > 0.5
    result = minimize(function, starts, device=device)
    assert result.success.all()
    assert (result.fun < 1e-6).all()


def test_target_and_maxiter(options):
    for maxiter in (0, 3):
        result = minimize(rosenbrock, [-1.2, 1], maxiter=maxiter, **options)
        assert (result.status, result.nit) == (2, maxiter)
    result = minimize(rosenbrock, [[-1.2, 1], [1, 1.01]], target=0.5, maxiter=2**63 - 1, **options)
    assert result.status.tolist() == [1, 1]
    assert 1e-6 < result.fun[0] <= 0.5
    assert result.nit[1] == 0


def test_history_and_callback(options):
    starts, states = np.array([[-1.2, 1], [1.01, 1], [np.nan, 0]]), []
    plain = minimize(rosenbrock, starts, **options)
    result = minimize(rosenbrock, starts, history=True, callback=states.append, **options)
    assert_array_equal(result.x, plain.x)
    assert plain.x_history is None
    assert result.x_history.shape == (3, result.nit.max() + 1, 2)
    assert_array_equal(result.x_history[:, 0], starts)
    assert_array_equal(result.x_history[:, 1:], np.stack([state.x for state in states], axis=1))
    assert_array_equal(
        result.fun_history[:2].ravel(), rosenbrock(result.x_history[:2].reshape(-1, 2))
    )
    assert (result.fun_history[1, result.nit[1] :] == result.fun[1]).all()

    def raising(state):
        raise StopIteration

    for callback, nit in [(lambda state: state.nit.max() == 2, 2), (raising, 1)]:
        stopped = minimize(rosenbrock, starts, callback=callback, **options)
        assert (stopped.status.tolist(), stopped.nit[0]) == ([5, 5, 3], nit)


def test_broadcasting_and_shared(device):
    def function(x, data, *, shared):
        values = ((x - data * shared) ** 2).sum(axis=1)
        shared[:] = np.nan
        return values

    data, upper = np.arange(3, dtype="f4").reshape(3, 1, 1), [[9], [1.5]]
    result = minimize(
        function, [1, 1], data=data, shared=np.float32([1, 2]), upper=upper, device=device
    )
    assert result.x.dtype == np.float32
    assert_allclose(result.x, np.minimum(data * [1, 2], upper), atol=2e-3)
    assert minimize(rosenbrock, np.ones((0, 5, 2)), history=True).x_history.shape == (0, 5, 1, 2)


def test_each_library(library):
    def function(x, data):
        library.numpy(x), library.numpy(data)
        return ((x - data) ** 2).sum(1)

    data = np.arange(6, dtype=np.float32).reshape(3, 2)
    result = minimize(function, library.array(np.ones(2, "f4")), data=data, lower=0.5, history=True)
    assert_allclose(library.numpy(result.x), data.clip(0.5), atol=2e-3)
    assert library.numpy(result.success).all()
    assert_array_equal(library.numpy(result.x_history)[:, 0], 1)


def test_exceptions_pass_and_a_callable_may_minimise(device):
    for error in (KeyError, StopIteration):

        def failing(x, error=error):
            raise error

        with pytest.raises(error):
            minimize(failing, [1], device=device)

    def outer(x):
        inner = minimize_scalar(lambda y, data: (y - data[:, 0]) ** 2 + y**2, [-9, 9], data=x)
        return inner.fun - x[:, 0]

    assert_allclose(minimize(outer, [3], device=device).x, 1, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"objective": lambda x: x}, ValueError, r"objective must have shape \(1,\)"),
        ({"objective": lambda x: 1.0}, ValueError, "objective must have shape"),
        ({"objective": lambda x: x[:, 0] * 1j}, TypeError, "objective"),
        ({"objective": "x * x"}, TypeError, "objective"),
        ({"x0": 1.0}, ValueError, "x0"),
        ({"x0": np.ones((3, 0))}, ValueError, "x0"),
        ({"x0": np.ones(4097)}, ValueError, "4096"),
        ({"x0": np.broadcast_to(1.0, (10**6, 4096))}, MemoryError, "needs"),
        ({"x0": np.ones((3, 2)), "data": np.ones((4, 1))}, ValueError, "data"),
        ({"shared": np.ones((2, 2))}, ValueError, "shared"),
        ({"lower": [0, 0, 0]}, ValueError, "lower"),
        ({"lower": [0, np.nan]}, ValueError, r"lower\[1\] is nan"),
        ({"upper": -np.inf}, ValueError, "upper"),
        ({"lower": [0, 2], "upper": 1}, ValueError, r"lower\[1\] is greater than upper"),
        ({"method": "powell"}, ValueError, "method"),
        ({"callback": 3}, TypeError, "callback"),
        ({"device": "opencl"}, ValueError, "callable"),
        *[({name: -1}, ValueError, name) for name in ("xtol", "ftol", "maxiter", "beta", "q")],
        ({"target": np.nan}, ValueError, "target"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        minimize(**{"objective": rosenbrock, "x0": [1, 2], "device": "cpu"} | changes)


def test_brent(device, dtype):
    slopes = np.geomspace(1e-3, 300, 50, dtype=dtype)
    function = Watched(lambda x, data: np.exp(x) - data[:, 0] * x)
    result = minimize_scalar(function, [5, -5], data=slopes[:, None], device=device)
    expected = np.log(slopes).clip(-5, 5)
    assert_allclose(result.x, expected, atol=1e-6 if dtype == np.float64 else 3e-3)
    assert (result.x[abs(expected) == 5] == expected[abs(expected) == 5]).all()
    assert result.success.all()
    assert abs(function.points).max() <= 5
    assert result.nfev.sum() == len(function.points) < 30 * 50


@pytest.mark.parametrize(
    ("function", "bracket", "x", "status"),
    [
        (lambda x: np.where(abs(x) < 1, x**2, 100), [-1, 1], 0, 0),
        (lambda x: x - np.log(x), [-9, 3], 1, 0),
        (lambda x: abs(x - 0.3), [0, 1], 0.3, 0),
        (lambda x: x, [2, 2], 2, 0),
        (lambda x: (x / 1e307 - 3) ** 2, [-1.7e308, 1.7e308], 3e307, 0),
        (lambda x: x * np.nan, [1, 2], 1, 3),
    ],
)
def test_brent_on_awkward_functions(function, bracket, x, status, device):
    result = minimize_scalar(Watched(function), bracket, device=device)
    assert result.x.shape == ()
    assert (result.x, result.status) == (pytest.approx(x, rel=1e-6, abs=1e-7), status)


@pytest.mark.parametrize("bracket", [[1, 2, 3], [0, np.inf], [np.nan, 1]])
def test_bad_brackets(bracket, device):
    with pytest.raises(ValueError, match="bracket"):
        minimize_scalar(np.cos, bracket, device=device)


def test_as_a_method_of_scipy():
    def run(**options):
        return scipy.optimize.minimize(
            lambda x, shift: scipy.optimize.rosen(x - shift),
            [0, 0],
            (1,),
            chazan_miranker,
            **options,
        )

    result = run()
    assert isinstance(result, scipy.optimize.OptimizeResult)
    assert result.success
    assert_allclose(result.x, 2, atol=1e-6)
    assert run(tol=1e-2).nfev < result.nfev
    for bounds in ([(None, 1.5), (None, None)], scipy.optimize.Bounds(-9, [1.5, 9])):
        assert_allclose(run(bounds=bounds).x, [1.5, 1.25], atol=1e-6)
    points, values = [], []
    assert run(callback=points.append, options={"maxiter": 3}).status == 2
    run(callback=lambda intermediate_result: values.append(intermediate_result.fun))
    assert np.shape(points) == (3, 2)
    assert values[-1] == result.fun
    with pytest.raises(ValueError, match="constraints"):
        run(constraints={"type": "eq", "fun": sum})
