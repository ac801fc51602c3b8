"""Success means a minimum, for whole families of starts and curves."""

import functools

import dask.array as da
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import zono.dask
from reference_optimize import ROSENBROCK
from zono.optimize import Objective, minimize, minimize_scalar

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HEAD = "real objective(const real* x, int n, GLOBAL const real* data)"
TIMES = 10.0 * np.arange(1, 17)
DECAY = Objective(
    HEAD
    + """{
  real sum = 0, offset = ZONO_N > 2 ? x[ZONO_N - 1] : 0;
  for (int k = 0; k < 16; ++k) sum += pow(x[0] * exp(-10 * (k + 1) / x[1]) + offset - data[k], 2);
  return sum;
}"""
)
SATURATION = Objective(
    HEAD
    + """{
  real sum = 0;
  for (int k = 0; k < 16; ++k) {
    const real t = 10 * (k + 1), residual = x[0] * t / (x[1] + t) - data[k];
    sum += residual * residual;
  }
  return sum;
}"""
)
RIDGES = Objective(
    HEAD
    + """{
  real sum = 0, most = 0;
  for (int i = 0; i < n; ++i) {
    real along = 0;
    for (int j = 0; j < n; ++j) along += data[1 + i * n + j] * (x[j] - 1);
    sum += fabs(along);
    most = fmax(most, fabs(along));
  }
  return data[0] > 0 ? sum : most;
}"""
)
STEEP_VALLEY = Objective(
    HEAD
    + """{
  const real a = x[0] / data[0] - 5, b = x[1] / data[0] - 5;
  return data[1] * pow(b - a * a, 2) + pow(1 - a, 2);
}"""
)


@pytest.fixture(params=["auto", "chazan-miranker"])
def options(request, device):
    return {"method": request.param, "device": device}


def assert_honest(result, least, slack=0.0):
    is_solved = result.fun <= least + 1e-3 * np.abs(least) + slack
    assert np.mean(result.success & ~is_solved) <= 0.02
    assert np.mean(result.success & is_solved) >= 0.9


@functools.cache
def decays(has_offset):
    """Noisy curves, and the least sums of squares that SciPy finds from the truth."""
    rng = np.random.default_rng(0)
    truths = rng.uniform([500, 30, 0], [3000, 200, 1e-3], (100, 3))[:, : 2 + has_offset]

    def residuals(x, curve):
        return x[0] * np.exp(-TIMES / x[1]) + x[2:].sum() - curve

    curves = [residuals(truth, rng.normal(0, 20, 16)) for truth in truths]
    fits = [
        scipy.optimize.least_squares(residuals, truth, bounds=(0, np.inf), args=(curve,))
        for truth, curve in zip(truths, curves, strict=True)
    ]
    return np.array(curves), np.array([2 * fit.cost for fit in fits])


@pytest.mark.parametrize(
    "start",
    [
        (1, 1),
        (0, 50),
        (1e-3, 50),
        (1e-9, 50),
        (-1, 1),
        (0, 1e-3),
        (1, 1e9),
        (1e6, 1e6),
        (1e-6, 1e-6),
        (1e5, 1),
        (1e5, 10),
        (1e7, 1),
        (1e9, 1),
        (1e9, 1e-2),
        (1e12, 1),
        (1e12, 100),
        (1e5, 50),
        (1e12, 50),
    ],
    ids=str,
)
def test_a_start_of_any_size(start, options, dtype):
    curves, least = decays(False)
    assert_honest(minimize(DECAY, start, data=curves.astype(dtype), **options), least)


@pytest.mark.parametrize("start", [(1e5, 1, 1), (1e7, 1e6, 1), (1e9, 1e9, 1e9)], ids=str)
def test_a_start_far_too_large_within_bounds(start, options, dtype):
    curves, least = decays(True)
    assert_honest(minimize(DECAY, start, data=curves.astype(dtype), lower=0, **options), least)


@pytest.mark.parametrize("start", [(1e12, 1e6), (1e12, 1e12)], ids=str)
def test_a_huge_start_leaves_no_gaps_beside_a_bound(start, options, dtype):
    curves, least = decays(False)
    result = minimize(DECAY, start, data=curves.astype(dtype), lower=0, **options)
    assert_honest(result, least)


@pytest.mark.parametrize("start", [(0, 0), (1e3, 0), (1e5, 0), (1e7, 1e6), (1e9, 1e6)], ids=str)
def test_a_line_whose_parameters_make_up_for_each_other(start, options, dtype, rng):
    years = np.arange(2000, 2016)
    samples = rng.uniform(30, 200, (50, 1)) * (years - 1990) + rng.normal(0, 20, (50, 16))

    def squares(x, data):
        return ((x[:, :1] + x[:, 1:] * dtype(years) - data) ** 2).sum(axis=1)

    least = np.polyfit(years, samples.T, 1, full=True)[1]
    assert_honest(minimize(squares, start, data=dtype(samples), **options), least)


@pytest.mark.parametrize("start", [(1e7, 1e6), (1e9, 1e6), (1e12, 1e9), (1e5, 1e12)], ids=str)
def test_a_saturating_curve_from_where_it_is_a_line(start, device, dtype, rng):
    truths = rng.uniform([500, 30], [3000, 200], (100, 2))
    curves = truths[:, :1] * TIMES / (truths[:, 1:] + TIMES) + rng.normal(0, 20, (100, 16))

    def residuals(x, curve):
        return x[0] * TIMES / (x[1] + TIMES) - curve

    fits = [
        scipy.optimize.least_squares(residuals, truth, args=(curve,))
        for truth, curve in zip(truths, curves, strict=True)
    ]
    result = minimize(SATURATION, start, data=dtype(curves), lower=0, device=device)
    assert_honest(result, np.array([2 * fit.cost for fit in fits]))


@pytest.mark.parametrize("size", [100, 1000])
def test_a_long_bent_valley(size, options, dtype, rng):
    starts = dtype(rng.uniform(-2, 2, (100, 2)) * size)
    assert_honest(minimize(Objective(ROSENBROCK), starts, **options), 0, 1e-3)


@pytest.mark.parametrize("upper", [1e9, 1e20])
@pytest.mark.parametrize("start", [(1000, 80, 10), (1, 1, 1)], ids=str)
def test_a_distant_bound_acts_as_none(start, upper, options, dtype):
    curves, least = decays(True)
    result = minimize(DECAY, start, data=curves.astype(dtype), lower=0, upper=upper, **options)
    assert_honest(result, least)


def distances(x, data):
    return ((x - data) ** 2).sum(axis=1)


def test_a_start_on_the_near_bound_of_a_wide_box(options, dtype, rng):
    centres = rng.uniform(-2, 2.9, (30, 2)).astype(dtype)
    result = minimize(distances, [3, 3], data=centres, lower=-1e9, upper=3, **options)
    assert_allclose(result.x, centres, atol=1e-3)


@pytest.mark.parametrize("start", [0, 1])
def test_a_minimum_of_any_size(start, options, dtype):
    centres = dtype(10.0 ** np.arange(-12, 13)[:, None] * [1, -3])
    result = minimize(distances, [start] * 2, data=centres, **options)
    assert result.success.all()
    assert_allclose(result.x, centres, rtol=1e-3)


@pytest.mark.parametrize("method", ["auto", "chazan-miranker", "bfgs"])
@pytest.mark.parametrize("n", [2, 3])
def test_a_saddle_where_all_is_flat(n, method, device, dtype):
    products = dtype(np.outer([1, -1], 10.0 ** np.arange(-3, 7)).reshape(-1, 1))
    options = {"data": products, "method": method, "device": device}
    result = minimize(lambda x, data: (x.prod(axis=1) - data[:, 0]) ** 2, [0] * n, **options)
    assert_allclose(result.x.prod(axis=1), products[:, 0], rtol=1e-3)


def test_a_saddle_that_rises_along_every_axis(options, dtype, rng):
    def function(x, data):
        squares = (x**2).sum(axis=1)
        return squares - 2 * (x * data).sum(axis=1) ** 2 + squares**2

    downhill = rng.choice([-1, 1], (50, 5)) * rng.uniform(0.8, 1, (50, 5))
    downhill /= np.linalg.norm(downhill, axis=1, keepdims=True)
    assert_honest(minimize(function, [0] * 5, data=dtype(downhill), **options), -0.25)


@pytest.mark.parametrize("is_sum", [False, True])
def test_ridges(is_sum, options, rng):
    axes = np.linalg.qr(rng.normal(size=(50, 8, 8)))[0] if is_sum else np.tile(np.eye(8), (50, 1))
    data = np.column_stack([[is_sum] * 50, axes.reshape(50, 64)])
    starts = rng.uniform(-3, 3, (50, 8))
    assert_honest(minimize(RIDGES, np.float32(starts), data=np.float32(data), **options), 0, 0.01)


def test_a_local_minimum_is_not_left_for_what_lies_behind_a_hill(options):
    result = minimize(lambda x: (x**3 - 3 * x).sum(axis=1), [[1.0], [2.0]], **options)
    assert result.success.all()
    assert_allclose(result.x, 1, atol=1e-5)


def test_the_history_never_rises_during_an_excursion(options):
    def function(x):
        return (x[:, 0] * x[:, 1] - 1) ** 2

    result = minimize(function, [0, 0], history=True, **options)
    assert np.all(np.diff(result.fun_history) <= 0)
    assert result.fun_history[-1] == result.fun < 1e-12
    assert_allclose(function(result.x_history), result.fun_history)


def test_a_quadratic_takes_n_plus_four_iterations(rng):
    root, centre = rng.normal(size=(6, 6)), rng.normal(0, 10, 6)
    options = {"method": "chazan-miranker", "maxiter": 10}
    result = minimize(lambda x: (((x - centre) @ root) ** 2).sum(axis=1), np.ones(6), **options)
    assert_allclose(result.x, centre, atol=1e-4)


@pytest.mark.parametrize("width", [1e3, 1e9, 1e12, 1e20])
def test_brent_does_not_follow_the_width(width, device, dtype):
    def decay(x, data):
        return ((np.exp(-TIMES / x[:, None]) - np.exp(-TIMES / data)) ** 2).sum(axis=1)

    for function, minima in [
        (lambda x, data: x - data[:, 0] * np.log(x), np.geomspace(1e-6, 100, 30)),
        (decay, np.linspace(30, 200, 30)),
    ]:
        result = minimize_scalar(function, [0, width], data=dtype(minima[:, None]), device=device)
        assert result.success.all()
        assert_allclose(result.x, minima, rtol=1e-2 if dtype == np.float32 else 1e-6)


def test_shared_has_a_say_in_the_type(device):
    def function(x, *, shared):
        return (x[:, 0] - (shared[1] - shared[0])) ** 2

    times, starts = np.array([1.7e9, 1.7e9 + 30]), np.ones((4, 1), np.float32)
    lazy = zono.dask.minimize(function, da.from_array(starts, 2), shared=times, device=device)
    for x in (minimize(function, starts, shared=times, device=device).x, lazy.x):
        assert x.dtype == np.asarray(x).dtype == np.float64
        assert_allclose(x, 30)


def test_tables_may_have_the_names_of_the_c_library(compiling_device):
    text = f"""
    CONSTANT real times[2] = {{1, 2}};
    CONSTANT real time[2] = {{3, 4}};
    CONSTANT real index[2] = {{5, 6}};
    {HEAD} {{
      int k = (int)data[0];
      return pow(x[0] - times[k] - time[k] - index[k], 2);
    }}"""
    result = minimize(Objective(text), [0], data=[[0], [1]], device=compiling_device)
    assert_allclose(result.x[:, 0], [9, 12])


def test_a_far_valley_among_other_variables(device, dtype, rng):
    def squares(x, data):
        misfit = x[:, :1] * TIMES / (x[:, 1:2] + TIMES) - data
        return np.sum(misfit**2, axis=1) + 1e3 * np.sum((x[:, 2:] - [1, 2, 3]) ** 2, axis=1)

    truths = rng.uniform([500, 30], [3000, 200], (100, 2))
    curves = dtype(truths[:, :1] * TIMES / (truths[:, 1:] + TIMES))
    size = (1e7, 1e6) if dtype is np.float32 else (1e12, 1e12)
    start = [*size, 2.5, 2.5, 2.5]
    assert_honest(minimize(Objective(squares), start, data=curves, lower=0, device=device), 0, 1)


@pytest.mark.parametrize("start", [(1e7, 1e12), (1e9, 1e12), (1e12, 1), (1e12, 1e3)], ids=str)
def test_a_crawl_from_a_huge_start_is_cut_short(start, options, dtype, rng):
    truths = rng.uniform([500, 30], [3000, 200], (100, 2))
    curves = truths[:, :1] * TIMES / (truths[:, 1:] + TIMES) + rng.normal(0, 20, (100, 16))

    def residuals(x, curve):
        return x[0] * TIMES / (x[1] + TIMES) - curve

    least = [
        2 * scipy.optimize.least_squares(residuals, truth, args=(curve,)).cost
        for truth, curve in zip(truths, curves, strict=True)
    ]
    result = minimize(SATURATION, start, data=dtype(curves), lower=0, **options)
    assert_honest(result, np.array(least))


def test_a_crawl_towards_a_remote_minimum_goes_on(options, rng):
    starts = 1e9 * (5 + rng.uniform([-3, 4], [-2, 9], (20, 2)))
    for maxiter in [610, 650, 700, 800]:
        result = minimize(STEEP_VALLEY, starts, data=[1e9, 1e8], maxiter=maxiter, **options)
        assert np.mean(result.status == 2) > 0.5
        assert (result.fun[result.success] < 1e-6).all()
    result = minimize(STEEP_VALLEY, starts, data=[1e9, 1e8], maxiter=100_000, **options)
    assert_honest(result, 0, 1e-4)


@pytest.mark.parametrize("share", [0.01, 0.1, 1])
@pytest.mark.parametrize("n", [2, 5])
def test_a_heavy_penalty(n, share, options, dtype, rng):
    """The least of a linear function on a sphere, whose surface is a steep and bent valley."""
    penalised = Objective(
        HEAD
        + """{
  real height = 4, square = 0;
  for (int i = 0; i < n; ++i) height += x[i], square += x[i] * x[i];
  return height + data[0] * pow(square - 1, 2);
}"""
    )
    weight = share * (1e6 if dtype is np.float32 else 1e10)
    starts = dtype(rng.uniform(-2, 2, (100, n)))
    result = minimize(penalised, starts, data=dtype([weight]), maxiter=100_000, **options)
    assert_honest(result, 4 - np.sqrt(n))


@pytest.mark.parametrize("share", [1e-2, 1e-1, 1])
def test_a_steep_valley_far_from_0(share, options, dtype, rng):
    weight = share * (1e6 if dtype is np.float32 else 1e9)
    starts = dtype(5 + rng.uniform([-3, 4], [-2, 9], (100, 2)))
    result = minimize(STEEP_VALLEY, starts, data=dtype([1, weight]), maxiter=100_000, **options)
    assert_honest(result, 0, 1e-2)
