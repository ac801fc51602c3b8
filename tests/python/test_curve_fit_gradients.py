import numpy as np
import pytest

import reference_fitting as reference
from reference_fitting import relaxation
from zono.optimize import curve_fit

torch = pytest.importorskip("torch")

T = np.arange(1.0, 9)


def counts(rng, device, rows=2):
    noisy = rng.poisson(relaxation(T, 90, 4), (rows, 8)) + 1.0
    return torch.tensor(noisy, device=device, requires_grad=True)


def check(model, y, p0, t=T, **options):
    def fitted(ydata):
        fit = curve_fit(model, t, ydata, p0, ftol=0, **options)
        return fit.x, fit.fun

    assert torch.autograd.gradcheck(fitted, y, eps=1e-3, atol=1e-4, fast_mode=y.numel() > 20)


@pytest.mark.parametrize("loss", [*reference.RHO, "poisson"])
def test_gradients_use_the_full_hessian(loss, device, rng):
    sigma = None if loss == "poisson" else rng.uniform(1, 3, 8)
    check(relaxation, counts(rng, device), [80, 3], loss=loss, sigma=sigma, f_scale=2)


def test_gradients_pass_through_arrays_and_broadcasting(device, rng):
    def smoothed(t, a, tau):
        decay = np.convolve(np.exp(-t / tau), [0.2, 0.7, 0.1], "same")
        return a * decay / decay.sum() + np.cumsum(decay)

    check(smoothed, counts(rng, device, 1)[0], [[250, 3], [300, 4]])


@pytest.mark.parametrize("samples", [300, 40_000])
def test_gradients_of_a_long_curve(samples, device, rng):
    t = np.linspace(0, 1, samples)
    y = torch.tensor(rng.normal(size=samples), device=device, requires_grad=True)
    curve_fit(lambda t, a, b: a + b * t, t, y, [1, 1]).x[1].backward()
    np.testing.assert_allclose(y.grad.cpu(), np.linalg.pinv(np.vander(t, 2))[0], atol=1e-12)


def test_bounds_missing_samples_and_failures_give_zero(device, rng):
    check(relaxation, counts(rng, device), [80, 3], upper=[np.inf, 2])
    values = counts(rng, device, 3).detach().float()
    values[0, 2], values[1] = np.nan, np.nan
    values[2] = torch.arange(8)
    y = values.requires_grad_()
    fit = curve_fit(relaxation, T.astype("f4"), y, [80, 3])
    assert fit.status.tolist() == [0, 3, 7]
    (fit.x**2).sum().add(fit.fun.sum()).backward()
    assert (y.grad != 0).tolist() == [[k != 2 for k in range(8)], [False] * 8, [False] * 8]


@pytest.mark.parametrize("name", ["xdata", "p0", "sigma", "lower"])
def test_no_other_argument_has_a_gradient(name, rng):
    arguments = {"xdata": T, "p0": [80.0, 3], "sigma": T, "lower": [0.0, 0]}
    arguments[name] = torch.tensor(arguments[name], requires_grad=True)
    with pytest.raises(TypeError, match=f"no gradient reaches {name}"):
        curve_fit(relaxation, ydata=counts(rng, "cpu"), **arguments)
