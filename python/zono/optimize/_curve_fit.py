"""The public `curve_fit`."""

import time
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from zono._kinds import (
    Array,
    Shape,
    common_precision,
    detached,
    is_traced,
    outside_compiler,
    refuse_gradient,
)
from zono._operands import as_operand
from zono._ops import ops
from zono.optimize._predictors import Predictors, as_numbers, require_broadcast
from zono.optimize._result import FitResult
from zono.optimize._tracing import Program, input_symbol, record

Loss = Literal["linear", "soft_l1", "huber", "cauchy", "poisson"]

_MOST_PARAMETERS = 64


def curve_fit(
    model: Callable[..., Array],
    xdata: Array,
    ydata: Array,
    p0: Array,
    *,
    sigma: Array = None,
    absolute_sigma: bool = False,
    lower: Array = None,
    upper: Array = None,
    loss: Loss = "linear",
    f_scale: float = 1.0,
    starts: int = 1,
    xtol: float | None = None,
    ftol: float | None = None,
    maxiter: int | None = None,
    device: str | None = None,
) -> FitResult:
    """Fit a model to each curve, by Levenberg-Marquardt. A curve that goes wrong fails alone.

    NaN in ``ydata``, ``xdata`` or ``sigma``, or an infinite ``sigma``, takes that sample out.
    Gradients reach ``ydata`` from the result's ``x`` and ``fun``.

    Args:
        model: ``model(xdata, *parameters)`` gives the m values of one curve, in NumPy's functions.
            It is called once, with symbolic arrays.
        xdata: It broadcasts to the batch plus ``(m,)``. A tuple holds several predictors, and one
            whose last axis is 1 is a known number for each curve. Beside a single curve, ``(k, m)``
            is k predictors.
        ydata: ``(..., m)``
        p0: ``(..., n)``, with n up to 64. It is clipped to the bounds.
        sigma: The noise of each sample. It broadcasts to the batch plus ``(m,)``.
        absolute_sigma: Take ``sigma`` as it is, and do not scale the covariance by the residuals.
        lower, upper: They broadcast with ``p0``, and may be infinite or equal.
        loss: ``"linear"`` is least squares; ``"soft_l1"``, ``"huber"`` and ``"cauchy"`` resist
            outliers; ``"poisson"`` is for counts.
        f_scale: The residual, in units of ``sigma``, from which those three give way.
        starts: Try so many starts: ``p0``, and others that are spread between finite bounds.
        xtol, ftol: A fit has converged if a step without damping would move each parameter by at
            most ``xtol`` or gain at most ``ftol``, both relative. By default the type's rounding,
            and 1e-12 (float32: 1e-6) times min(1, 256 / m).
        maxiter: By default 1000 n.
        device: Where to compute; by default where the arrays lie.

    Raises:
        TypeError: The model does something that cannot be traced. The message names its line.
        ValueError: Shapes disagree, or a lower bound exceeds its upper one.

    Examples:
        >>> t = np.array([10.0, 20, 40, 80])
        >>> fit = curve_fit(lambda t, a, t2: a * np.exp(-t / t2), t, [82, 67, 45, 20], [100, 30])
        >>> fit.x.round(), bool(fit.success)
        (array([100.,  50.]), True)
    """
    arrays = xdata, ydata, p0, sigma, {"lower": lower, "upper": upper}
    limits = absolute_sigma, starts, xtol, ftol, maxiter
    return outside_compiler(_fit, model, *arrays, (loss, f_scale), limits, device)


def _fit(
    model: Callable[..., Array],
    xdata: Array,
    ydata: Array,
    p0: Array,
    sigma: Array,
    bounds: dict[str, Array],
    loss: tuple[Any, ...],
    limits: tuple[Any, ...],
    device: str | None,
) -> FitResult:
    started = time.perf_counter()
    if not callable(model):
        raise TypeError(f"model must be callable, not {model!r:.60}")
    ydata, p0 = as_operand("ydata", ydata), as_operand("p0", p0)
    sigma = None if sigma is None else as_numbers("sigma", sigma)
    bounds = {name: as_operand(name, bound) for name, bound in bounds.items() if bound is not None}
    batch = batch_of(ydata, p0, bounds)
    predictors = Predictors(xdata, ydata)
    predictors.classify(batch)
    if sigma is not None:
        require_broadcast("sigma", sigma, (*batch, ydata.shape[-1]))
    precision = common_precision({"ydata": ydata, "p0": p0, "sigma": sigma, **predictors.arrays})
    program = _trace(model, predictors, p0.shape[-1], ydata.shape[-1], precision)

    curves: tuple[Any, ...] = (
        p0,
        *predictors.operands(precision),
        sigma,
        bounds.get("lower"),
        bounds.get("upper"),
        program.constants,
    )
    settings: tuple[Any, ...] = (program.text, *loss)
    plain = detached(ydata)
    arguments: tuple[Any, ...] = (plain, *curves, *settings, *limits, device)
    x, fun, nit, nfev, status, cov, stderr = ops.curve_fit(*arguments)
    if plain is not ydata:
        attached: tuple[Any, ...] = (ydata, *curves, x, fun, status, *settings, device)
        both = ops.curve_fit_fitted(*attached)
        x, fun = both[..., :-1], both[..., -1]
    seconds = None if is_traced(x) else time.perf_counter() - started
    return FitResult(x, fun, nit, nfev, status, seconds, cov=cov, stderr=stderr)


def batch_of(ydata: Array, p0: Array, bounds: dict[str, Array]) -> Shape:
    if ydata.ndim == 0 or ydata.shape[-1] == 0:
        raise ValueError(f"ydata must have shape (..., m) with m > 0, not {tuple(ydata.shape)}")
    if p0.ndim == 0 or not 1 <= p0.shape[-1] <= _MOST_PARAMETERS:
        raise ValueError(
            f"p0 must have shape (..., n) with n from 1 to {_MOST_PARAMETERS}, "
            f"not {tuple(p0.shape)}"
        )
    batch = tuple(ydata.shape[:-1])
    for name, array in {"p0": p0, **bounds}.items():
        if (own := tuple(array.shape[:-1])) and own != batch:
            try:
                batch = np.broadcast_shapes(batch, own)
            except ValueError:
                raise ValueError(
                    f"{name} has the batch shape {own}, which does not broadcast with {batch}"
                ) from None
    return batch


def _trace(
    model: Callable[..., Array], predictors: Predictors, count: int, samples: int, precision: str
) -> Program:
    for name, array in predictors.arrays.items():
        refuse_gradient(name, array)
    parameters = [input_symbol("parameter", (), j) for j in range(count)]
    xdata = predictors.symbolic(precision)
    text, constants = record("model", lambda: model(xdata, *parameters), int(samples))
    with np.errstate(over="ignore"):
        return Program(text, constants.astype(precision) if constants.size else None)
