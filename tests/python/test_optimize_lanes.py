"""Lanes that share a problem, as on a GPU, find the very bits that one lane finds."""

import sys
from pathlib import Path

import numpy as np
import pytest

from zono.optimize import Objective, minimize

# Its kinds of problem take the solver through all its phases.
HARD = Objective("""
real objective(const real* x, int n, GLOBAL const real* data) {
  real sum = 0, square = 0, product = 1, ridges = 0, valley = 0, misfit = 0;
  for (int i = 0; i < n; ++i) {
    sum += x[i], square += x[i] * x[i], product *= x[i];
    ridges += fabs(x[i] - 1 + (x[(i + 1) % n] - 1) / 2);
    valley += i == 0 ? pow(1 - x[0], 2) : 1e4 * pow(x[i] - x[i - 1] * x[i - 1], 2);
  }
  for (int t = 1; t <= 8; ++t) {
    misfit += pow(x[0] * exp(-t / x[1]) + sum - x[0] - x[1] - 900 * exp(-t / 5.0), 2);
  }
  const real kinds[] = {4 + sum + 1e5 * pow(square - 1, 2), pow(product - 3, 2), ridges, valley,
                        misfit, sum, sqrt(x[0]) + square};
  return kinds[(int)data[0]];
}""")
KINDS = 7


@pytest.mark.parametrize(
    ("method", "n", "lower", "dtype"),
    [("auto", 2, None, np.float32), ("auto", 5, -50, np.float64)],
)
def test_four_lanes_agree_with_one_in_either_order(method, n, lower, dtype, rng, monkeypatch):
    sizes = np.repeat([0, 1e-6, 1, 1, 30, 1e9], KINDS)[:, None]
    starts = dtype(sizes * rng.uniform(0, 2, (len(sizes), n)))
    kinds = dtype(np.arange(len(sizes))[:, None] % KINDS)

    def outcome():
        result = minimize(HARD, starts, data=kinds, lower=lower, method=method, device="cpu")
        return result.x, result.fun, result.status, result.nit, result.nfev

    expected = outcome()
    compiler = Path(__file__).with_name("compile_with_lanes.py")
    for is_falling in (0, 1):
        monkeypatch.setenv("CXX", f"{sys.executable} {compiler} -DZONO_LANES_FALL={is_falling}")
        np.testing.assert_equal(outcome(), expected)
