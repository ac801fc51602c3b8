import functools
import math

import numpy as np
import pytest
from scipy import special

import reference_fitting as reference
import reference_optimize
from zono.optimize import Objective, curve_fit, minimize, minimize_scalar

NAMES = """negative abs sign floor square sqrt cbrt exp exp2 expm1 log log2 log10 log1p sinc sin cos
tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"""
UNARY = [getattr(np, name) for name in NAMES.split()]
UNARY += [special.erf, special.erfc, special.erfcx, special.expit, special.i0e]
BINARY = [
    np.add,
    np.subtract,
    np.divide,
    np.power,
    np.minimum,
    np.maximum,
    np.logaddexp,
    np.hypot,
    np.arctan2,
]
KNOTS, HEIGHTS = np.array([-1, 0.2, 0.5, 3]), np.array([2, -1, 4, 1.0])
MATRIX = np.random.default_rng(0).normal(size=(12, 12))

ARRAY_FUNCTIONS = [
    lambda v: v[::-1] * v[3] + v[[5, 0, 1] * 4],
    lambda v: v.reshape(3, 4).T.ravel() + len(v) * np.ones_like(v),
    lambda v: np.concatenate([v[7:], [1.5], v[:6] ** 2]),
    lambda v: np.stack([v[:6], -v[6:]], axis=1).reshape(-1),
    lambda v: v / v.sum() + np.mean(v) * v.max() - np.min(v),
    lambda v: (v.reshape(2, 3, 2).max(axis=1, keepdims=True) * v.reshape(2, 3, 2)).ravel(),
    lambda v: np.cumsum(v) + np.cumsum(v.reshape(3, 4), axis=0).ravel(),
    lambda v: np.diff(v, prepend=0) + np.concatenate([np.diff(v, 2), v[:2]]),
    lambda v: MATRIX @ v + v @ MATRIX * np.dot(v, v) / 50,
    lambda v: (v.reshape(4, 3) @ v[:9].reshape(3, 3)).ravel(),
    lambda v: np.convolve(v, [1, -2, 4, 3], "same") + np.convolve([1, 2, 5], v)[1:13],
    lambda v: np.convolve(v, np.arange(23.0), "valid") / 20,
    lambda v: np.exp(-v[:, None] * v[:3]).sum(axis=1),
    lambda v: np.exp(np.array(list(v)) * np.arange(12) / 9) + MATRIX @ np.array([*v[1:], 2]),
    lambda v: np.where((v > 0.5) & ~(v >= 0.8) | (v < 0.3), v, np.clip(2 * v, 0.7, 1.7)),
    lambda v: np.interp(5 * v - 2, KNOTS, HEIGHTS) + np.interp(v, KNOTS[1:], HEIGHTS[1:], left=7),
]


def values_of(functions, rows, device):
    """Each function of each row, from one program in which a datum chooses among them."""

    def chosen(x, data):
        results = [function(*data[0, 1:]) for function in functions]
        return functools.reduce(
            lambda rest, k: np.where(data[:, 0] == k, results[k], rest), range(len(results)), 0
        )

    choices = np.arange(len(functions), dtype=rows.dtype)[:, None, None]
    data = np.concatenate([choices + np.zeros_like(rows[:, :1]), rows + 0 * choices], axis=-1)
    start = np.zeros(1, rows.dtype)
    return minimize(Objective(chosen), start, data=data, maxiter=0, device=device).fun


def assert_values(functions, rows, device, rtol):
    found = values_of(functions, rows, device)
    for function, values in zip(functions, found, strict=True):
        with np.errstate(all="ignore"):
            expected = function(*rows.astype(float).T).astype(rows.dtype)
        # A minimisation reports NaN as infinity.
        expected, values = (np.where(np.isnan(each), np.inf, each) for each in (expected, values))
        floor = rtol if function is np.sinc else 10 * np.finfo(rows.dtype).tiny
        np.testing.assert_allclose(values, expected, rtol, floor, err_msg=function.__name__)


def test_elementwise_functions_have_numpys_values(compiling_device, dtype):
    sizes = np.array([0, 1e-20, 1e-3, 0.3, 0.9, 1, 2.5, 4.9, 7, 17, 19, 100, 800, 1e7, np.inf])
    x = np.concatenate([sizes, -sizes[1:], [np.nan]]).astype(dtype)
    close, loose = 16 * np.finfo(dtype).eps, 1e-5 if dtype is np.float32 else 1e-11
    assert_values(UNARY[:-4], x[:, None], compiling_device, close)
    assert_values(UNARY[-4:], x[:, None], compiling_device, loose)
    assert_values(BINARY, np.stack(np.meshgrid(x, x), -1).reshape(-1, 2), compiling_device, close)


def test_voigts_profile_is_accurate_everywhere(compiling_device, dtype):
    grid = np.meshgrid(
        [0, 0.1, -0.354, 1, 3, -8, 12.7, 13, 30, 1e4], [0, 1e-6, 1, 7], [0, 1e-9, 0.01, 1, 9, 1e3]
    )
    rows = np.stack(grid, -1).reshape(-1, 3).astype(dtype)
    rtol = 1e-5 if dtype is np.float32 else 1e-11
    assert_values([special.voigt_profile], rows, compiling_device, rtol)


def assert_exact_slopes(model, t, truth, device, dtype=np.float64):
    """Exact data give back their parameters, and the covariance shows the Jacobian."""
    y = model(t, *truth).astype(dtype)
    fit = curve_fit(model, t.astype(dtype), y, list(truth), absolute_sigma=True, device=device)
    slopes = reference.jacobian(model, t, truth)
    assert fit.success
    assert fit.fun <= (30 * np.finfo(dtype).eps) ** 2 * np.sum(y**2)
    information = slopes.T @ slopes
    atol = (1e-6 if dtype is np.float64 else 1e-3) * information.max()
    np.testing.assert_allclose(np.linalg.inv(fit.cov), information, atol=atol)


def test_elementwise_functions_have_exact_slopes(device):
    functions = [
        *(lambda v, f=f: f(v + (f is np.arccosh)) for f in UNARY),
        *(lambda v, f=f: f(v, 1.1 - v * v) for f in BINARY),
        lambda v: special.erfcx(20 * v) + special.i0e(-40 * v) + v**-3 + v**0.5,
        lambda v: special.voigt_profile(9 * v - 4, v, 0.1 * v * v),
        lambda v: special.voigt_profile(v, 0.03 * v, v * v),
    ]

    def model(t, a, b):
        v = a * t + b
        return sum(np.where(np.arange(len(t)) // 3 == k, f(v), 0) for k, f in enumerate(functions))

    assert_exact_slopes(model, np.tile([0.05, 0.5, 0.9], len(functions)), [0.8, 0.04], device)


@pytest.mark.parametrize("first", range(0, len(ARRAY_FUNCTIONS), 4))
@pytest.mark.parametrize("repeats", [1, 200], ids=["short", "long"])
def test_array_functions_have_numpys_values_and_exact_slopes(first, repeats, device, dtype):
    def model(t, a, b):
        v = a * t[:12] ** 2 + b * t[:12]
        parts = np.concatenate([function(v) for function in ARRAY_FUNCTIONS[first : first + 4]])
        return (parts * np.ones((repeats, 1))).ravel()

    t = np.resize(np.linspace(0.1, 1, 12), 48 * repeats)
    assert_exact_slopes(model, t, [0.41, 0.52], device, dtype)


def test_array_functions_serve_an_objective(compiling_device, rng):
    rows = rng.random((5, 12))
    functions = [lambda *v, f=f: f(np.stack(v)) @ MATRIX[0] for f in ARRAY_FUNCTIONS]
    expected = [[function(*row) for row in rows] for function in functions]
    np.testing.assert_allclose(values_of(functions, rows, compiling_device), expected, 1e-12)


def test_a_traced_objective_runs_as_its_text_does(compiling_device, dtype, rng):
    def rosenbrock(x):
        return np.sum(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2, axis=1)

    starts = rng.uniform(0.5, 1.5, (70, 3)).astype(dtype)
    found = minimize(Objective(rosenbrock), starts, history=True, device=compiling_device)
    text = minimize(Objective(reference_optimize.ROSENBROCK), starts, device=compiling_device)
    assert found.success.all()
    np.testing.assert_allclose(found.x, text.x, atol=5e-3)
    np.testing.assert_allclose(found.fun_history[:, 0], rosenbrock(starts), 1e-5)


def test_an_objective_takes_data_shared_and_a_bracket(compiling_device):
    def distance(x, data, shared):
        assert (x.shape, data.shape, shared.shape) == ((1,), (1, 1), (2,))
        return (x - data[:, 0] * shared[1] - 0.25) ** 2

    arrays = {"data": [[1], [2]], "shared": [9, 3], "device": compiling_device}
    np.testing.assert_allclose(
        minimize_scalar(Objective(distance), [0, 9], **arrays).x, [3.25, 6.25]
    )


@pytest.mark.parametrize("kind", [Objective, lambda function: function], ids=["traced", "callable"])
def test_more_starts_find_the_lowest_valley(kind, device):
    def valleys(x, data):
        return np.sum(np.cos(6 * np.log(x)) + 0.1 * np.log(x / data) ** 2, axis=1)

    best = np.exp(np.array([[-7], [5], [11]]) * np.pi / 6)
    run = functools.partial(
        minimize, kind(valleys), [1.5], data=best, lower=1e-3, upper=1e3, device=device
    )
    one, many = run(), run(starts=40)
    np.testing.assert_allclose(many.x, best, 1e-4)
    assert (many.fun <= one.fun).all()
    assert (many.nfev > 10 * one.nfev).all()
    for wrong in ({"history": True}, {"upper": None}, {"upper": np.inf}):
        with pytest.raises(ValueError, match="starts"):
            run(starts=2, **wrong)


def test_the_function_runs_once_in_each_call_and_new_constants_compile_nothing(
    device, tmp_path, monkeypatch
):
    monkeypatch.setenv("ZONO_CACHE_DIR", str(tmp_path))
    calls, found = [], []
    for factor in (2.0, 1.0, 0.25):

        def model(t, a, factor=factor):
            calls.append(factor)
            return np.arcsinh(a * factor * t)

        found.append(curve_fit(model, [1, 2], np.arcsinh([1, 2]), [1], device=device).x[0])
    assert calls == [2, 1, 0.25]
    np.testing.assert_allclose(found, [0.5, 1, 4])
    assert len(list(tmp_path.iterdir())) == (device == "cuda")


def test_changes_in_place_leave_no_alias_silently_stale():
    total = np.zeros(3)

    def model(t, a):
        y = alias = total
        y += a * t
        same = y
        same *= 2
        t -= 1
        assert np.isnan(alias).all()
        return y + t

    x = np.array([1.0, 2, 3])
    assert curve_fit(model, x, [6, 13, 20], [1]).x == pytest.approx(3)
    np.testing.assert_array_equal(x, [1, 2, 3])


def test_views_that_do_not_overlap_change_alone():
    def bowl(x):
        a, b = x.T
        a -= 1
        b -= 2
        return a * a + b * b

    np.testing.assert_allclose(minimize(Objective(bowl), [0, 0]).x, [1, 2])


def test_a_shared_xdata_gives_its_numbers_to_any_function():
    def model(t, a, b):
        weights = np.zeros_like(t)
        weights[t > 2] = math.sqrt(t[-1]) + t.std()
        return a * special.gamma(np.asarray(t, float)) + b * weights + np.sort(t % 3)[t > 0]

    t = np.arange(1.0, 6)
    np.testing.assert_allclose(curve_fit(model, t, [model(t, 2, 3)] * 2, [1, 1]).x, [[2, 3]] * 2)
    with pytest.raises(TypeError, match="cannot be traced"):
        curve_fit(model, [t, t], [t, t], [1, 1])


def stale(t, a):
    y = a * t
    head = y[:1]
    y += 1
    return head + t


def filled(t, a):
    y = np.zeros(3)
    y[0] = a
    return y


@pytest.mark.parametrize(
    ("model", "operation", "text"),
    [
        (lambda t, a: t if a > 0 else -t, "`if`", "t if a > 0"),
        (lambda t, a: t * math.exp(a), "float()", "math.exp"),
        (lambda t, a: np.sort(a * t), "np.sort", "np.sort"),
        (lambda t, a: special.gamma(a * t), "gamma", "special.gamma"),
        (lambda t, a: (a * t) % 2, "remainder", "% 2"),
        (lambda t, a: (a * t).std(), ".std", "std()"),
        (lambda t, a: t[t > a], "indexing", "t[t > a]"),
        (lambda t, a: np.add.reduce(a * t), "add.reduce", "np.add"),
        (lambda t, a: np.asarray(a * t, float), "np.asarray", "float)"),
        (lambda t, a: a * t * 1j, "complex", "1j"),
        (stale, "changed in place", "head + t"),
        (filled, "float()", "y[0] = a"),
    ],
)
def test_what_cannot_be_traced_is_named_with_its_line(model, operation, text):
    with pytest.raises(
        TypeError, match=r"line \d+ of .*test_tracing.py.*np.where.*minimize"
    ) as raised:
        curve_fit(model, [1, 2, 3], [1, 2, 3], [1])
    assert operation in str(raised.value).partition("cannot be traced")[0]
    assert text in str(raised.value).partition("cannot be traced")[2]


def test_the_functions_own_exceptions_pass_through():
    with pytest.raises(KeyError):
        curve_fit(lambda t, a: {}["key"], [1], [1], [1])


def test_only_elementwise_work_may_be_long():
    t = np.arange(4097.0)
    with pytest.raises(ValueError, match="4096 entries"):
        curve_fit(lambda t, a: np.cumsum(a * t), t, t, [1])
    assert curve_fit(lambda t, a: np.cumsum(a + 0 * t), t[1:], t[1:], [3]).x == pytest.approx(1)
