"""A method for `scipy.optimize.minimize`."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from zono._operands import as_array
from zono.optimize._minimize import minimize
from zono.optimize._result import STATUS_MESSAGES, Result

_OPTIONS = ("xtol", "ftol", "maxiter", "target", "beta", "q")
_UNUSED = ("jac", "hess", "hessp", "disp")


def chazan_miranker(
    fun: Callable[..., Any],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    tol: float | None = None,
    **options: Any,
) -> Any:
    """Pass this as ``method`` to ``scipy.optimize.minimize``.

    ``options`` may hold ``xtol``, ``ftol``, ``maxiter``, ``target``, ``beta`` and ``q`` of
    `minimize`; ``tol`` is the default of the first two. Derivatives are not used.

    Raises:
        ValueError: There are constraints other than bounds.

    Examples:
        >>> from scipy.optimize import minimize, rosen
        >>> minimize(rosen, [-1.2, 1], method=chazan_miranker).x.round(4)
        array([1., 1.])
    """
    from scipy.optimize import OptimizeResult, OptimizeWarning

    if constraints:
        raise ValueError("chazan_miranker takes bounds, but no constraints")
    if unknown := sorted(set(options) - {*_OPTIONS, *_UNUSED}):
        warnings.warn(f"unknown options: {', '.join(unknown)}", OptimizeWarning, stacklevel=3)
    settings: dict[str, Any] = {"xtol": tol, "ftol": tol}
    settings |= {name: value for name, value in options.items() if name in _OPTIONS}

    def as_scipy(result: Result) -> Any:
        return OptimizeResult(
            x=result.x, fun=float(result.fun), nit=int(result.nit), nfev=int(result.nfev)
        )

    def notify(state: Result) -> None:
        if callback is not None and _takes_a_result(callback):
            callback(intermediate_result=as_scipy(state))
        elif callback is not None:
            callback(state.x)

    start = np.atleast_1d(np.asarray(as_array("x0", x0), np.float64))
    lower, upper = _bounds_of(bounds, len(start))
    result = minimize(
        lambda points: [
            as_array("the result of fun", fun(point, *args)).item() for point in points
        ],
        start,
        lower=lower,
        upper=upper,
        method="chazan-miranker",
        callback=None if callback is None else notify,
        device="cpu",
        **settings,
    )
    status = int(result.status)
    outcome = {"status": status, "success": status <= 1, "message": STATUS_MESSAGES[status]}
    return OptimizeResult(as_scipy(result) | outcome)


def _takes_a_result(callback: Callable[..., Any]) -> bool:
    """SciPy tells the two kinds of callback apart by the name of the parameter."""
    try:
        return list(inspect.signature(callback).parameters) == ["intermediate_result"]
    except ValueError:  # Some built-in functions have no signature.
        return False


def _bounds_of(bounds: Any, n: int) -> tuple[Any, Any]:
    if bounds is None:
        return None, None
    if hasattr(bounds, "lb"):
        return bounds.lb, bounds.ub
    pairs = list(bounds)
    if len(pairs) not in (1, n):
        raise ValueError(f"bounds must have a pair for each of {n} variables, not {len(pairs)}")
    lower = [-np.inf if low is None else low for low, _ in pairs]
    return lower, [np.inf if high is None else high for _, high in pairs]
