"""Test functions, and how often a method solves them."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from zono.optimize import Objective, minimize

PROBLEMS = json.loads((Path(__file__).parents[1] / "data/test_functions.json").read_text())

ROSENBROCK = """
real objective(const real* x, int n, GLOBAL const real* data) {
  real sum = 0;
  for (int i = 0; i + 1 < n; ++i) {
    real bend = x[i + 1] - x[i] * x[i], gap = 1 - x[i];
    sum += 100 * bend * bend + gap * gap;
  }
  return sum;
}"""

PEAK = """
real objective(const real* x, int n, GLOBAL const real* data) {
  real sum = 0, rate = -1 / (2 * x[2] * x[2]);
  for (int t = 0; t < ZONO_P; ++t) {
    real residual = x[0] * exp((t - x[1]) * (t - x[1]) * rate) + x[3] - data[t];
    sum += residual * residual;
  }
  return sum;
}"""

QUARTIC = """
real objective(const real* x, int n, GLOBAL const real* data) {
  real sum = 0;
  for (int i = 0; i < n; ++i) {
    real e = x[i] - (3 + i);
    sum += (2 * i + 1) * (e * e) * (e * e);
    for (int j = i + 1; j < n; ++j) {
      real d = x[i] - x[j] + (j - i);
      sum += (d * d) * (d * d);
    }
  }
  return sum;
}"""

EXPONENTIAL = """
real objective(const real* x, int n, GLOBAL const real* data) { return exp(x[0]) - data[0] * x[0]; }
"""


def peak(x):
    a, m, s, b = x.T[:, :, None]
    return a * np.exp(-((np.arange(32) - m) ** 2) / (2 * s**2)) + b


def peak_fits(count):
    """Starts and samples, in float32."""
    rng = np.random.default_rng(2)
    truth = rng.uniform([50, 12, 2, 5], [150, 20, 4, 15], (count, 4))
    samples = peak(truth) + 2 * rng.standard_normal((count, 32))
    starts = truth * (1 + rng.uniform(-1, 1, (count, 4)) * [0.3, 0.1, 0.3, 0.3])
    return starts.astype(np.float32), samples.astype(np.float32)


def peak_excess(x, samples):
    """By what share the value at x exceeds the least, which Gauss and Newton find from there."""
    best = x = x.astype(np.float64)
    for _ in range(3):
        slopes = np.stack([peak(best + 1e-30j * unit).imag * 1e30 for unit in np.eye(4)], axis=1)
        gradient = slopes @ (peak(best) - samples)[..., None]
        best = best - (np.linalg.pinv(slopes @ slopes.swapaxes(1, 2)) @ gradient)[..., 0]
    found, least = (((peak(point) - samples) ** 2).sum(axis=1) for point in (x, best))
    # A false minimum leaves far more than the noise does.
    return np.where(found < 600, found / least - 1, np.inf)


@functools.cache
def joined(n):
    """All problems of one size in one text, to compile less. The data is: power, problem, units."""
    names = [name for name, problem in PROBLEMS.items() if len(problem["start"]) == n]
    parts = [
        PROBLEMS[name]["source"].replace("term(", f"term_{name}(").replace("objective(", f"{name}(")
        for name in names
    ]
    calls = [f"if (data[1] == {i}) return {name}(x, n, data);" for i, name in enumerate(names)]
    source = f"""{"".join(parts)}
    real objective(const real* z, int n, GLOBAL const real* data) {{
      real x[ZONO_N];
      for (int i = 0; i < n; ++i) x[i] = z[i] * data[2 + i];
      {" ".join(calls)}
      return NAN;
    }}"""
    return names, Objective(source)


def trials_of(name, number):
    problem = PROBLEMS[name]
    start, units = np.array(problem["start"]), np.array(problem["units"])
    trials = [("start", start), ("far", problem["far"]), ("units", start / units)]
    trials += [("jittered", x0) for x0 in problem["jittered"]]
    trials += [("absolute", start)] * problem["absolute"]
    for kind, x0 in trials:
        scales = units if kind == "units" else np.ones_like(units)
        yield name, kind, x0, [1 if kind == "absolute" else 2, number, *scales]


def try_all(method, device):
    """For each trial: its problem, its kind, whether it was solved, and its cost."""

    def try_size(n):
        names, objective = joined(n)
        trials = [trial for i, name in enumerate(names) for trial in trials_of(name, i)]
        _, _, starts, data = zip(*trials, strict=True)
        result = minimize(objective, starts, data=data, method=method, device=device)
        for (name, kind, *_), fun, nfev in zip(trials, result.fun, result.nfev, strict=True):
            minima = np.array(PROBLEMS[name]["minima"])
            is_near = (abs(fun - minima) <= 1e-5 * minima + 1e-10).any()
            yield name, kind, fun <= 1e-5 if kind == "absolute" else is_near, nfev

    sizes = {len(problem["start"]) for problem in PROBLEMS.values()}
    with ThreadPoolExecutor(4) as executor:
        outcomes = executor.map(lambda n: list(try_size(n)), sizes)
    return [outcome for some in outcomes for outcome in some]
