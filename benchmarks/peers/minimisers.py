"""Peers of minimisation. Optimistix has derivatives, by JAX."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.harness import Peer


def scipy_exponential(slopes: Any) -> Peer:
    """It needs a third point, lower than the two ends."""
    from scipy.optimize.elementwise import find_minimum

    bracket = -5.0, np.where(slopes < 1, -1.0, 1.0), 5.0
    return Peer(lambda: find_minimum(lambda x, c: np.exp(x) - c * x, bracket, args=(slopes,)))


def optimistix(
    method: str,
    tolerance: float,
    function: Callable[..., Any],
    device: str,
    *arrays: Any,
    **options: Any,
) -> Peer:
    """The arrays are the starts and any data, a row for each problem."""
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    solver = getattr(optimistix, method)(rtol=tolerance, atol=tolerance)

    def solve(start: Any, data: Any = None) -> Any:
        x = optimistix.minimise(
            function, solver, start, data, options, max_steps=1000, throw=False
        ).value
        return x, function(x, data)

    def as_result(found: Any) -> Any:
        return SimpleNamespace(x=np.asarray(found[0]), fun=np.asarray(found[1]))

    solve_all = jax.jit(jax.vmap(solve))
    on_device = jax.device_put(arrays, jax.devices(device.partition(":")[0])[0])
    return Peer(lambda: jax.block_until_ready(solve_all(*on_device)), as_result)


def rosenbrock(x: Any, _: None) -> Any:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def peak(x: Any, samples: Any) -> Any:
    import jax.numpy as jnp

    offsets = jnp.arange(len(samples), dtype=x.dtype) - x[1]
    return ((x[0] * jnp.exp(-(offsets**2) / (2 * x[2] ** 2)) + x[3] - samples) ** 2).sum()


def quartic(x: Any, _: None) -> Any:
    places = np.arange(len(x))
    errors = x - (3 + places)
    return ((2 * places + 1) * errors**4).sum() + ((errors[:, None] - errors) ** 4).sum() / 2


def exponential(x: Any, slope: Any) -> Any:
    import jax.numpy as jnp

    return jnp.exp(x) - slope * x
