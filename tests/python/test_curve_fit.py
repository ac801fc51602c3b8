import functools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import reference_fitting as reference
from reference_fitting import bell, relaxation
from zono.optimize import STATUS_MESSAGES, curve_fit

T = 10.0 * np.arange(1, 17)
LOSSES = [*reference.RHO, "poisson"]


@pytest.fixture
def fit(device, dtype):
    def in_type(model, xdata, ydata, p0, **options):
        if options.get("sigma") is not None:
            options["sigma"] = np.asarray(options["sigma"], dtype)
        curves = reference.Curves(model, xdata, ydata, p0).in_type(dtype)
        return curve_fit(*curves.arguments(), device=device, **options)

    return in_type


@pytest.fixture
def gain(dtype):
    """What a descent may still gain after a success."""
    return 1e-4 if dtype is np.float32 else 1e-9


def line(t, a, b):
    return a + b * t


@pytest.mark.parametrize(
    "make",
    [
        functools.partial(reference.peak, 300),
        functools.partial(reference.ivim, 300),
        functools.partial(reference.spot, 100),
        functools.partial(reference.lifetime, 50),
        functools.partial(reference.lifetime, 50, True),
        functools.partial(reference.spectrum, 5),
        functools.partial(reference.beam, 70),
        functools.partial(reference.beam, 200),
    ],
    ids=["peak", "ivim", "spot", "lifetime", "response", "spectrum", "block", "blocks"],
)
def test_a_success_is_a_minimum(make, fit, dtype, gain):
    curves = make().in_type(dtype)
    found = fit(*curves.arguments(), **curves.options)
    assert found.success.all()
    assert found.x.dtype == found.fun.dtype == found.cov.dtype == found.stderr.dtype == dtype
    for row, x in enumerate(np.atleast_2d(found.x)[:12]):
        assert curves.excess(x, row) <= gain


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("absolute_sigma", [False, True])
def test_loss_and_covariance_follow_their_formulas(loss, absolute_sigma, fit, dtype, gain, rng):
    y = rng.poisson(relaxation(T, 400, 40), (4, 16)).astype(float)
    y[:, 3] += 60
    sigma = None if loss == "poisson" else rng.uniform(2, 9, (4, 16)).astype(dtype)
    options = {"loss": loss, "f_scale": 1.5}
    found = fit(relaxation, T, y, [300, 60], sigma=sigma, absolute_sigma=absolute_sigma, **options)
    assert found.success.all()
    for k, x in enumerate(found.x.astype(float)):
        mean, slopes = relaxation(T, *x), reference.jacobian(relaxation, T, x)
        weights = 1 / mean
        if sigma is not None:
            options["sigma"] = sigma[k]
            weights = (
                reference.RHO_SLOPE[loss](((mean - y[k]) / sigma[k] / 1.5) ** 2) / sigma[k] ** 2
            )
        total = np.sum(reference.residuals(mean, y[k], **options) ** 2)
        scale = 1 if absolute_sigma or loss == "poisson" else total / 14
        cov = scale * np.linalg.inv(slopes.T * weights @ slopes)
        assert found.fun[k] == pytest.approx(total, rel=gain)
        np.testing.assert_allclose(found.cov[k], cov, 1e-3)
        np.testing.assert_allclose(found.stderr[k], np.sqrt(cov.diagonal()), 1e-3)
        assert reference.excess(relaxation, T, y[k], x, **options) <= gain


@pytest.mark.parametrize("p0", [(1, 1), (0, 50), (1e-3, 50), (1e-9, 50), (1e12, 50), (1, 1e4)])
def test_the_size_of_the_start_does_not_matter(p0, fit):
    curves = reference.decay(100)
    found = fit(relaxation, T, curves.ydata, p0)
    assert found.success.all()
    np.testing.assert_allclose(found.fun, fit(*curves.arguments()).fun, 1e-4)


@pytest.mark.parametrize(("unit", "time"), [(1e-22, 1), (1e16, 1e-9), (1e-9, 1e12)])
def test_units_do_not_matter(unit, time, fit):
    curves = reference.decay(20)
    usual = fit(*curves.arguments())
    scaled = fit(relaxation, T * time, curves.ydata * unit, curves.p0 * [unit, time])
    assert scaled.success.all()
    np.testing.assert_allclose(scaled.x, usual.x * [unit, time], 2e-4)
    np.testing.assert_allclose(scaled.stderr, usual.stderr * [unit, time], 1e-3)


def test_exact_data_succeed(fit, dtype, rng):
    t = np.arange(32.0)
    truth = rng.uniform([50, 12, 2, -1], [150, 20, 4, 1], (200, 4)) * [1, 1, 1, 0]
    found = fit(bell, t, bell(t, *truth.T[..., None]), 1.1 * truth + [0, 0, 0, 1])
    assert found.success.all()
    np.testing.assert_allclose(found.x, truth, atol=500 * np.finfo(dtype).eps)


def test_a_curve_does_not_depend_on_its_batch(fit, rng):
    curves = reference.ivim(700)
    order = rng.permutation(700)[:333]
    whole = fit(*curves.arguments(), **curves.options)
    part = fit(curves.model, curves.xdata, curves.ydata[order], curves.p0, **curves.options)
    for name in ("x", "fun", "cov", "nit", "nfev", "status"):
        np.testing.assert_array_equal(getattr(whole, name)[order], getattr(part, name))


@pytest.mark.parametrize("how", ["y", "x", "sigma", "infinite sigma"])
def test_missing_samples_are_taken_out(how, fit):
    def clipped(t, s0, t2):
        return np.where(t > 0, relaxation(t, s0, t2), 0)

    y, kept = reference.decay(3).ydata, np.arange(16) % 3 > 0
    arrays = {"y": y.copy(), "x": np.tile(T, (3, 1)), "sigma": np.full((3, 16), 2.0)}
    arrays[how.split()[-1]][1, ~kept] = np.inf if "infinite" in how else np.nan
    found = fit(clipped, arrays["x"], arrays["y"], [1000, 80], sigma=arrays["sigma"])
    without = fit(relaxation, T[kept], y[1, kept], [1000, 80], sigma=2)
    whole = fit(relaxation, T, y[2], [1000, 80], sigma=2)
    for row, expected in ((1, without), (2, whole)):
        np.testing.assert_allclose(found.x[row], expected.x, 1e-4)
        np.testing.assert_allclose(found.stderr[row], expected.stderr, 1e-3)


def test_a_curve_that_cannot_be_fitted_fails_alone(fit):
    y, sigma = reference.decay(8).ydata, np.ones((8, 16))
    p0 = np.tile([1000.0, 80], (8, 1))
    y[1], y[2, 1:], y[3, 4] = np.nan, np.nan, np.inf
    sigma[4, 2], sigma[5, 2], p0[6, 1] = 0, -1, np.inf
    found = fit(relaxation, T, y, p0, sigma=sigma)
    np.testing.assert_array_equal(found.status, [0, 3, 3, 3, 3, 3, 3, 0])
    assert all(np.isnan(each[1:7]).all() for each in (found.x, found.cov, found.stderr))
    counts = np.array([[3, 2, 1], [3, -1, 1], [3, 2, 1]])
    found = fit(line, [0, 1, 2], counts, [[2, 0], [2, 0], [1, -1]], loss="poisson")
    np.testing.assert_array_equal(found.status, [0, 3, 3])


def test_a_minimum_on_a_bound_is_exact_and_a_fixed_parameter_has_no_error(fit):
    y = reference.decay(1).ydata[0]
    lower, upper = (
        [[0, 0], [0, 20], [0, 0], [0, 250]],
        [[512, 1e9], [1e9, 20], [1e30, 1e30], [1e4, 300]],
    )
    found = fit(relaxation, T, y, [0, 20], lower=lower, upper=upper)
    assert found.success.all()
    assert (found.x[0, 0], found.x[1, 1], found.x[3, 1]) == (512, 20, 250)
    np.testing.assert_allclose(found.x[2], fit(relaxation, T, y, [1000, 80]).x, 1e-4)
    alone = fit(lambda t, s0: relaxation(t, s0, 20), T, y, [1])
    np.testing.assert_allclose(found.cov[1], [[alone.cov[0, 0], 0], [0, 0]], 1e-4)
    assert (found.stderr[0] > 0).all()


def test_open_parameters_have_infinite_errors_and_the_rest_theirs(fit):
    y = reference.decay(5).ydata
    plain = fit(relaxation, T, y, [1000, 80], absolute_sigma=True)
    for model in (
        lambda t, a, t2, b: relaxation(t, a + b, t2),
        lambda t, a, t2, b: relaxation(t, a * b, t2),
    ):
        found = fit(model, T, y, [900, 80, 2], absolute_sigma=True)
        assert (found.status == 7).all()
        assert np.isinf(found.stderr[:, [0, 2]]).all()
        np.testing.assert_allclose(found.stderr[:, 1], plain.stderr[:, 1], 1e-3)
    assert "open" in STATUS_MESSAGES[7]


def test_a_plateau_is_no_success(fit):
    found = fit(relaxation, T, [100 + T, 0 * T, np.eye(16)[0]], [1000, 80])
    assert not found.success.any()
    assert found.status[0] == found.status[1] == 7
    assert found.x[0, 0] == pytest.approx(100 + T.mean(), rel=1e-4)
    assert np.isfinite(found.stderr[0, 0])
    assert np.isinf(found.stderr[:2, 1]).all()


def test_the_condition_decides_what_is_singular(fit, dtype):
    t = np.linspace(-1, 1, 20)
    for spread, status in (
        ((5e-3, 0), (1e-6, 7)) if dtype is np.float32 else ((1e-6, 0), (1e-14, 7))
    ):
        found = fit(lambda t, a, b, e=spread: a + b * (1 + e * t), t, np.sin(3 * t), [1, 1])
        assert found.status == status


def test_without_a_spare_sample_only_absolute_errors_are_finite(fit):
    assert np.isinf(fit(line, [0, 1], [1, 3], [0, 0]).stderr).all()
    found = fit(line, [0, 1], [1, 3], [0, 0], absolute_sigma=True)
    np.testing.assert_allclose([found.x, found.stderr**2], [[1, 2], [1, 2]], 1e-5)


def test_limits_end_a_fit_early(fit):
    arguments = reference.decay(1).arguments()
    usual, cut, still = fit(*arguments), fit(*arguments, maxiter=1), fit(*arguments, maxiter=0)
    assert (cut.status, cut.nit, still.status, still.nfev) == (2, 1, 2, 1)
    assert usual.fun < cut.fun < still.fun
    assert np.isnan(cut.stderr).all()
    for loose in (fit(*arguments, xtol=0.1), fit(*arguments, ftol=0.1)):
        assert loose.success
        assert loose.nfev < usual.nfev
    assert fit(*arguments, xtol=0, ftol=0).success


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (lambda t, a, b: a * t**b, [2, 0.7]),
        (lambda t, tau, b: np.exp(-((t / tau) ** b)), [30, 0.6]),
        (lambda t, k, middle: 1 / (1 + np.exp(-k * (t - middle))), [12, 80.1]),
        (lambda t, a, t0: np.where(t > t0, a * np.sqrt(t - t0), 0), [2, 20.25]),
    ],
    ids=["power", "stretched", "logistic", "onset"],
)
def test_slopes_that_are_not_finite_have_no_say(model, truth, fit):
    t = np.concatenate([np.arange(0, 79), np.linspace(79.5, 80.5, 21)])
    with np.errstate(all="ignore"):
        y = model(t, *truth)
    found = fit(model, t, y, np.multiply(truth, [1.1, 1.001]))
    assert found.success
    np.testing.assert_allclose(found.x, truth, 1e-4)


def test_sparse_counts_fit_from_a_background_of_zero(fit, dtype, gain, rng):
    t = np.arange(40.0)
    y = rng.poisson(bell(t, 9, 20, 2, np.array([[0], [0.3]]).repeat(15, axis=0)))
    lower = [0, 0, 0.5, 0]
    found = fit(bell, t, y, [5, 19, 3, 0], loss="poisson", lower=lower)
    assert found.success.all()
    assert (found.x[:15, 3] == 0).mean() > 0.5
    for x, counts in zip(found.x, y, strict=True):
        assert reference.excess(bell, t, counts, x, lower, loss="poisson") <= gain


def test_counts_where_the_start_expects_next_to_none(fit, rng):
    t = np.linspace(0, 10, 50)
    y = rng.poisson(bell(t, 100, 5, 0.7, 0), (10, 50))
    found = fit(lambda t, *p: bell(t, *p, 0), t, y, [100, 7.8, 0.5], loss="poisson")
    np.testing.assert_allclose(found.x[:, 1], 5, atol=0.2)


def test_large_counts_keep_their_accuracy(fit, dtype, gain, rng):
    y = rng.poisson(relaxation(T, 5e6, 70), (5, 16))
    found = fit(relaxation, T, y, [1e6, 50], loss="poisson")
    assert found.success.all()
    for x, counts in zip(found.x, y, strict=True):
        assert reference.excess(relaxation, T, counts, x, loss="poisson") <= gain


def test_more_starts_find_a_frequency(fit, rng):
    def wave(t, a, rate):
        return a * np.sin(rate * t)

    t, rates = np.linspace(0, 6, 60), rng.uniform(1, 9, (20, 1))
    arguments = wave, t, wave(t, 2, rates) + rng.normal(0, 0.1, (20, 60)), [1, 0.6]
    bounds = {"lower": [0, 0.5], "upper": [np.inf, 10]}
    one, many = fit(*arguments, **bounds), fit(*arguments, **bounds, starts=32)
    np.testing.assert_allclose(many.x[:, 1:], rates, atol=0.03)
    assert (many.fun <= one.fun).all()
    assert (many.nfev >= one.nfev + 31).all()
    assert (many.stderr < 0.05).all()


def test_many_parameters(fit, rng):
    basis = np.cos(np.linspace(0, np.pi, 90)[:, None] * np.arange(20))
    y = rng.normal(size=(3, 90))
    found = fit(lambda _, *p: basis @ np.array(p), np.arange(90), y, np.zeros(20))
    assert found.success.all()
    np.testing.assert_allclose(found.x, np.linalg.lstsq(basis, y.T, None)[0].T, atol=1e-5)


def test_the_most_parameters_in_a_long_descent(device, rng):
    def lines(x, background, *triples):
        return background + sum(bell(x, *line, 0) for line in np.reshape(triples, (-1, 3)))

    x = np.linspace(0, 21, 300)
    truth = np.r_[1, np.c_[np.full(21, 5), np.arange(21) + 0.5, np.full(21, 0.2)].ravel()]
    y = lines(x, *truth) + 0.05 * rng.normal(size=(3, 300))
    options = {"loss": "soft_l1", "f_scale": 1e-3}
    found = curve_fit(lines, x, y, truth + 0.05, device=device, **options)
    assert found.success.all()
    assert found.nit.max() > 32  # A GPU pauses there.
    assert reference.excess(lines, x, y[0], found.x[0], **options) <= 1e-9


def test_predictors_of_every_kind(fit, rng):
    def plane(x, a, b):
        shared, own, known = x
        assert (shared.shape, own.shape, known.shape) == ((6,), (6,), (1,))
        return a * shared + b * own + known

    x = rng.random(6), rng.random((3, 1, 6)), rng.random((4, 1))
    found = fit(plane, x, 2 * x[0] + 3 * x[1] + x[2], [0, 0])
    assert found.cov.shape == (3, 4, 2, 2)
    np.testing.assert_allclose(found.x, np.broadcast_to([2, 3], (3, 4, 2)), 1e-4)
    rows = rng.random((2, 6))
    for model in (lambda x, a, b: a * x[0] + b * x[1], lambda x, *p: np.array(p) @ x):
        np.testing.assert_allclose(fit(model, rows, [2, 3] @ rows, [0, 0]).x, [2, 3], 1e-4)
    assert fit(lambda _, level: level, T, T, [[0], [1]]).x == pytest.approx(T.mean())
    assert fit(line, T, np.empty((0, 16)), [0, 0]).cov.shape == (0, 2, 2)


def test_all_arrays_but_the_bounds_set_the_type():
    t, y = T.astype("f4"), reference.decay(1).ydata.astype("f4")
    assert curve_fit(relaxation, t, y, [1000, 80], lower=np.zeros(2), sigma=[2]).x.dtype == "f4"
    assert curve_fit(relaxation, t, y, [1000, 80], sigma=2.0).x.dtype == "f4"
    assert curve_fit(lambda x, a: a * x[0] + x[1], (t, 0.5), y, [1]).x.dtype == "f4"
    assert curve_fit(relaxation, T, y, [1000, 80]).x.dtype == "f8"
    assert curve_fit(relaxation, t, y, [1000, 80], sigma=np.ones(16)).x.dtype == "f8"
    assert curve_fit(relaxation, t, y.astype("u2"), [1000, 80]).x.dtype == "f4"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"xdata": T[1:]}, r"xdata must broadcast to \(3, 16\)"),
        ({"xdata": (T, np.ones((2, 3, 16)))}, r"xdata\[1\] must broadcast"),
        ({"xdata": (T, np.ma.masked_less(T, 20))}, "masked"),
        ({"sigma": np.ones((2, 1, 1))}, "sigma must broadcast"),
        ({"p0": np.ones((2, 2))}, "p0 has the batch shape"),
        ({"p0": np.ones(65)}, "from 1 to 64"),
        ({"ydata": 1.0}, "ydata must have shape"),
        ({"lower": [1, 2, 3]}, "lower must broadcast"),
        ({"lower": [1, 2], "upper": 1}, r"lower\[1\] is greater"),
        ({"loss": "poisson", "sigma": 1}, "takes no sigma"),
        ({"loss": "l2"}, "loss must be"),
        ({"f_scale": 0}, "f_scale must be"),
        ({"starts": 0}, "at least 1"),
        ({"starts": 3, "lower": 0, "upper": np.inf}, "two finite bounds"),
        ({"model": lambda t, a, b: t[1:] * a}, r"must broadcast to \(16,\)"),
    ],
)
def test_wrong_calls_are_named(changes, message):
    usual = {"model": relaxation, "xdata": T, "ydata": np.ones((3, 16)), "p0": [1, 1]}
    with pytest.raises(ValueError, match=message):
        curve_fit(**usual | changes)


def test_the_certified_problems_of_nist(reference_data, fit, dtype, gain):
    problems = json.loads((reference_data / "optimize" / "nist.json").read_text())["problems"]
    failures = 0
    for name, problem in problems.items():
        names = ", ".join(f"b{k + 1}" for k in range(len(problem["parameters"])))
        model = eval(f"lambda x, {names}: {problem['model']}", dict(vars(np)))
        curves = reference.Curves(model, np.array(problem["x"]), problem["y"], problem["starts"])
        curves.xdata = tuple(curves.xdata) if curves.xdata.ndim == 2 else curves.xdata
        found = fit(*curves.arguments())
        if dtype is np.float32:
            assert found.success.any(), name
            excesses = [curves.in_type(dtype).excess(x, 0) for x in found.x[found.success]]
            assert name == "Lanczos1" or max(excesses) < 3e-4, name
            continue
        certified, errors = np.array(problem["parameters"]), np.array(problem["stderr"])
        x, stderr = found.x[found.success], found.stderr[found.success]
        failures += 2 - len(x)
        assert (abs(x - certified) <= 1e-3 * errors + 1e-7 * abs(certified)).all(), name
        assert name == "Lanczos1" or np.allclose(stderr, errors, 1e-3, 0), name
    assert failures <= 1


def test_the_cpu_needs_no_compiler():
    script = (
        "import numpy as np; from zono.optimize import *;"
        "print(curve_fit(lambda t, a: a * t, [1, 2], [3, 6], [1], device='cpu').x.round(),"
        " minimize(Objective(lambda x: (x[:, 0] - 2) ** 2), [0.0], device='cpu').x.round())"
    )
    bare = os.environ | {"PATH": "", "CXX": "/none", "OCL_ICD_VENDORS": "/none"}
    done = subprocess.run([sys.executable, "-c", script], env=bare, capture_output=True, check=True)
    assert done.stdout.split() == [b"[3.]", b"[2.]"]
