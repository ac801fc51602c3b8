"""A model fitted at every pixel."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from skimage import data

import zono
from stops import Stop


def decay(times: Any, signal: Any, t2: Any) -> Any:
    return signal * np.exp(-times / t2)


def map_relaxation_times(device: str) -> Stop:
    """Twelve noisy echoes of a head phantom, masked outside it, give each pixel's decay time."""
    phantom = data.shepp_logan_phantom()
    times = np.linspace(10, 200, 12)
    echoes = np.exp(-times / (40 + 300 * phantom.clip(0, 0.5))[..., None])
    echoes += np.random.default_rng(0).normal(0, 0.03, echoes.shape)
    rows, columns = np.indices(phantom.shape) / 200 - 1
    echoes[np.hypot(rows / 0.92, columns / 0.69) > 1] = np.nan

    def compute() -> Any:
        fit = zono.optimize.curve_fit(decay, times, echoes, [1, 80], lower=0, device=device)
        return (
            colormaps["viridis"](np.nan_to_num(fit.x[..., 1]) / 190)[..., :3]
            * fit.success[..., None]
        )

    last_echo = 2.5 * np.nan_to_num(echoes[..., -1])
    return Stop(
        "The last of 12 simulated echoes", last_echo, "optimize.curve_fit at each pixel", compute
    )


STOPS = (map_relaxation_times,)
