"""The curve fits, each beside `minimize` with the same loss as C text.

The CPU fits a tenth of the curves, since that peer would take minutes for all.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import tests.python.reference_fitting as reference
from benchmarks.harness import Peer, Trial, Workload, at_most, to_device, to_numpy
from zono.optimize import Objective, curve_fit, minimize

MILLION = 10**6

TEXT = """
real objective(const real* p, int n, GLOBAL const real* y, GLOBAL const real* t) {{
  real sum = 0;
  {before}
  for (int k = 0; k < ZONO_P; ++k) {{
    real f;
    {mean};
    sum += {loss};
  }}
  return sum;
}}"""
SQUARES = "(f - y[k]) * (f - y[k])"
DEVIANCE = "f < 0 ? INFINITY : 2 * (f - y[k] + (y[k] > 0 ? y[k] * log(y[k] / f) : 0))"

PEAK = "real z = (t[k] - p[1]) / p[2]; f = p[0] * exp(-z * z / 2) + p[3]"
IVIM = "f = p[0] * (p[1] * exp(-t[k] * p[3]) + (1 - p[1]) * exp(-t[k] * p[2]))"
SPOT = """real u = t[k] - p[1], v = t[ZONO_P + k] - p[2], w = 2 * p[3] * p[3];
    f = p[0] / (M_PI * w) * exp(-(u * u + v * v) / w) + p[4]"""
DECAYS = "p[0] * exp(-t[k] / p[1]) + p[2] * exp(-t[k] / p[3])"
TAPS = ", ".join(map(str, reference.RESPONSE))
BEFORE_BLUR = f"const real taps[] = {{{TAPS}}}; real sharp[ZONO_P];"
BLURRED = f"""sharp[k] = {DECAYS}; f = p[4];
    for (int j = 0; j < 16 && j <= k; ++j) f += taps[j] * sharp[k - j]"""
LINES = """f = p[0] + p[1] * (t[k] - 1000);
    for (int j = 2; j < 14; j += 3) {
      real z = (t[k] - p[j + 1]) / p[j + 2];
      f += p[j] / (1 + z * z);
    }"""


def as_c_text(curves: reference.Curves, mean: str, before: str, device: str) -> Peer:
    _, xdata, ydata, p0 = curves.arguments(functools.partial(to_device, device=device))
    options = dict(curves.options)
    loss = DEVIANCE if options.pop("loss", None) else SQUARES
    objective = Objective(TEXT.format(before=before, mean=mean, loss=loss))
    shared = to_device(np.ravel(curves.xdata), device) if isinstance(xdata, tuple) else xdata
    return Peer(functools.partial(minimize, objective, p0, data=ydata, shared=shared, **options))


def by_scipy(curves: reference.Curves) -> Peer:
    import scipy.optimize

    model, xdata, ydata, p0 = curves.in_type(float).arguments()
    arguments = model, np.array(xdata), ydata.ravel(), p0.ravel()
    run = functools.partial(scipy.optimize.curve_fit, *arguments)
    return Peer(run, lambda fit: SimpleNamespace(x=fit[0], success=np.True_))


def trial_of(curves: reference.Curves, device: str, peers: dict[str, Callable[[], Peer]]) -> Trial:
    def check(fit: Any) -> dict[str, float]:
        success, x = np.atleast_1d(to_numpy(fit.success)), np.atleast_2d(to_numpy(fit.x))
        unsolved = at_most(0.001, unsolved=1 - success.mean())
        excess = max(curves.excess(x[row], row) for row in np.flatnonzero(success)[:20])
        return unsolved | at_most(1e-4 if curves.ydata.dtype == "f4" else 1e-9, excess=excess)

    arguments = curves.arguments(functools.partial(to_device, device=device))
    run = functools.partial(curve_fit, *arguments, **curves.options)
    return Trial(run, check, curves.ydata.size // curves.ydata.shape[-1], peers)


def many(
    make: Callable[[int], reference.Curves],
    count: int,
    mean: str,
    before: str = "",
    dtype: str = "f4",
) -> Callable[[str], Trial]:
    def prepare(device: str) -> Trial:
        curves = make(count // 10 if device == "cpu" else count).in_type(dtype)
        peer = functools.partial(as_c_text, curves, mean, before, device)
        return trial_of(curves, device, {"minimize": peer})

    return prepare


def one(make: Callable[[], reference.Curves], dtype: str) -> Callable[[str], Trial]:
    def prepare(device: str) -> Trial:
        curves = make().in_type(dtype)
        peers: dict[str, Callable[[], Peer]] = {"SciPy": functools.partial(by_scipy, curves)}
        return trial_of(curves, device, peers if device == "cpu" else {})

    return prepare


blurred_lifetime = functools.partial(reference.lifetime, has_response=True)

WORKLOADS = [
    Workload(
        "Curve fits: peak",
        many(reference.peak, MILLION, PEAK),
        0.7,
        0.09,
        {"Gpufit": 23.3},
    ),
    Workload(
        "Curve fits: peak, float64", many(reference.peak, MILLION, PEAK, dtype="f8"), 1.8, 0.17
    ),
    Workload("Curve fits: IVIM", many(reference.ivim, MILLION, IVIM), 1.5, 0.06),
    Workload("Curve fits: spot", many(reference.spot, MILLION, SPOT), 2.5, 0.12),
    Workload(
        "Curve fits: lifetime", many(reference.lifetime, 240_000, f"f = {DECAYS} + p[4]"), 2.5, 0.05
    ),
    Workload(
        "Curve fits: lifetime, response",
        many(blurred_lifetime, 240_000, BLURRED, BEFORE_BLUR),
        8,
        0.05,
    ),
    Workload("Curve fits: spectrum", many(reference.spectrum, 20_000, LINES), 2.5, 0.03),
    Workload("Curve fits: image", one(functools.partial(reference.beam, 2048), "f4"), 2, 0.02),
    Workload(
        "Curve fits: one peak", one(functools.partial(reference.peak, 1), "f8"), is_for_cpu=True
    ),
]
