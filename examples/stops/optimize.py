"""A model fitted at every pixel."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from skimage import data

import zono
from stops import Stop

DECAY = zono.optimize.Objective("""
real objective(const real* x, int n, GLOBAL const real* echoes, GLOBAL const real* times) {
  real sum = 0;
  for (int k = 0; k < ZONO_P; ++k) {
    real residual = x[0] * exp(-times[k] / x[1]) - echoes[k];
    sum += residual * residual;
  }
  return sum;
}""")


def map_relaxation_times(device: str) -> Stop:
    """Twelve noisy echoes of a head phantom, masked outside it, give each pixel's decay time."""
    phantom = data.shepp_logan_phantom()
    times = np.linspace(10, 200, 12)
    echoes = np.exp(-times / (40 + 300 * phantom.clip(0, 0.5))[..., None])
    echoes += np.random.default_rng(0).normal(0, 0.03, echoes.shape)
    rows, columns = np.indices(phantom.shape) / 200 - 1
    echoes[np.hypot(rows / 0.92, columns / 0.69) > 1] = np.nan

    def compute() -> Any:
        fit = zono.optimize.minimize(
            DECAY, [1, 80], data=echoes.astype(np.float32), shared=times, lower=0, device=device
        )
        return colormaps["viridis"](fit.x[..., 1] / 190)[..., :3] * fit.success[..., None]

    last_echo = 2.5 * np.nan_to_num(echoes[..., -1])
    return Stop(
        "The last of 12 simulated echoes", last_echo, "optimize.minimize at each pixel", compute
    )


STOPS = (map_relaxation_times,)
