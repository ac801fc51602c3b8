"""The public functions, and the loop around a Python callable."""

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from zono._arguments import choice, device_name, flag
from zono._kinds import Array, common_precision, is_tensor, is_traced, kind_of, refuse_tracers
from zono._operands import as_array, as_operand
from zono._ops import ops
from zono.optimize._objective import Objective, native_form
from zono.optimize._result import Result

_METHODS = ("auto", "chazan-miranker", "bfgs")


def minimize(
    objective: Objective | Callable[..., Array],
    x0: Array,
    *,
    data: Array = None,
    shared: Array = None,
    lower: Array = None,
    upper: Array = None,
    method: Literal["auto", "chazan-miranker", "bfgs"] = "auto",
    starts: int = 1,
    xtol: float | None = None,
    ftol: float | None = None,
    maxiter: int | None = None,
    target: float | None = None,
    history: bool = False,
    beta: float = 1.0,
    q: float = 0.1,
    callback: Callable[[Result], Any] | None = None,
    device: str | None = None,
) -> Result:
    """Minimise a function from each start. A problem that goes wrong fails alone, with a status.

    The objective never sees a point that is out of bounds or not finite, and its NaN counts as
    infinity.

    Args:
        objective: An `Objective`, or a callable that maps points ``(m, n)`` to values ``(m,)``.
            With ``data`` it is called as ``f(x, data)``, where row k belongs to ``x[k]``, and with
            ``shared`` it gets that as a keyword. Its arrays are fresh, and of the inputs' kind.
        x0: ``(..., n)``, with n up to 4096. It is clipped to the bounds.
        data: ``(..., p)``, a row for each problem.
        shared: ``(s,)``, the same for all problems. With ``x0`` and ``data`` it sets the precision.
        lower, upper: They broadcast with ``x0``, and may be infinite or equal.
        method: ``"bfgs"`` is quick on smooth problems, and ``"chazan-miranker"`` copes with kinks.
            ``"auto"`` starts with the first and hands over if that stalls.
        starts: Try so many starts: ``x0``, and others that are spread between finite bounds. The
            lowest result wins. It rules out ``history`` and ``callback``.
        xtol, ftol: A step is small if it moves each variable by at most ``xtol`` or gains at most
            ``ftol``, both relative. By default 1e-8 and 1e-12, or in float32 1e-5 and 1e-6.
        maxiter: By default 1000 n.
        target: A problem stops once its value is at most this.
        history: Keep the point and value of every iteration.
        beta: The first steps are ``beta / 10`` of each variable's size.
        q: In Chazan-Miranker, the most by which new vectors shrink in n iterations.
        callback: Gets the result so far after each iteration. Returning True or raising
            ``StopIteration`` stops all problems.
        device: Where to compute; by default where the arrays lie. An `Objective` also runs on
            ``"opencl"`` or ``"opencl:N"``.

    Raises:
        CompileError: The objective's text does not compile.
        ValueError: Shapes disagree, or a lower bound exceeds its upper one.

    Examples:
        >>> def misses(x, goals):
        ...     return ((x - goals) ** 2).sum(axis=1)
        >>> minimize(misses, [0, 0], data=[[1, 2], [3, 4]], upper=3).x.round(6).tolist()
        [[1.0, 2.0], [3.0, 3.0]]
    """
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable, not {callback!r}")
    settings = (choice("method", method, _METHODS), xtol, ftol, maxiter, target, beta, q, starts)
    values = {"x0": x0, "data": data, "shared": shared, "lower": lower, "upper": upper}
    return _minimize(objective, values, settings, device, flag("history", history), callback)


def minimize_scalar(
    objective: Objective | Callable[..., Array],
    bracket: Array,
    *,
    data: Array = None,
    shared: Array = None,
    xtol: float | None = None,
    device: str | None = None,
) -> Result:
    """Minimise a function of one variable on each closed interval, by Brent's method.

    Args:
        objective: As for `minimize`; a callable maps ``(m,)`` to ``(m,)``.
        bracket: ``(..., 2)``, the ends in either order. The result's ``x`` is ``(...)``.
        data, shared, xtol, device: As for `minimize`.

    Examples:
        >>> float(minimize_scalar(np.cos, [0, 6]).x.round(4))
        3.1416
    """
    values = {"bracket": bracket, "data": data, "shared": shared, "lower": None, "upper": None}
    return _minimize(objective, values, ("brent", xtol, None, None, None, 1.0, 1.0, 1), device)


def _minimize(
    objective: Objective | Callable[..., Array],
    values: dict[str, Any],
    settings: Sequence[Any],
    device: Any,
    history: bool = False,
    callback: Callable[[Result], Any] | None = None,
) -> Result:
    if not isinstance(objective, Objective) and not callable(objective):
        raise TypeError(f"objective must be an Objective or a callable, not {objective!r:.60}")
    is_stepwise = history or callback is not None
    is_one_call = isinstance(objective, Objective) and not is_stepwise
    if not is_one_call:
        refuse_tracers("minimize with a callable, a history or a callback", *values.values())
    elif isinstance(objective, Objective) and any(map(is_traced, values.values())):
        form = native_form(objective, values)
        traced: tuple[Any, ...] = (*values.values(), *settings, None, *form, device)
        return _result(ops.minimize(*traced), None)

    started = time.perf_counter()
    arrays = {
        name: None if value is None and name not in ("x0", "bracket") else as_operand(name, value)
        for name, value in values.items()
    }
    common_precision(arrays)  # Refuses what is not real, by the caller's name for it.
    device, opencl_device = _without_opencl(device, arrays)
    arguments: tuple[Any, ...] = (*arrays.values(), *settings, opencl_device)
    if isinstance(objective, Objective) and is_one_call:
        arguments += *native_form(objective, arrays), device
        return _result(ops.minimize(*arguments), started)
    arguments += is_stepwise, device
    like, native = ops.search_start(*arguments)
    given = [name for name in ("data", "shared") if arrays[name] is not None]
    runnable = native_form(objective, arrays) if isinstance(objective, Objective) else objective
    return _Search(runnable, native, like, given, started).run(history, callback)


def _without_opencl(device: Any, arrays: dict[str, Array]) -> tuple[str | None, int | None]:
    """An OpenCL device takes its arrays from the host."""
    name = device_name(device)
    chosen = os.environ.get("ZONO_DEVICE", "") if name is None else name
    if not chosen.startswith("opencl"):
        return name, None
    start_name, start = next(iter(arrays.items()))
    if name is None and (home := kind_of(start).device_of(start_name, start)) != "cpu":
        return home, None
    if (match := re.fullmatch(r"opencl(?::(\d{1,9}))?", chosen)) is None:
        raise ValueError(f"device must be 'opencl' or 'opencl:N', not {chosen!r}")
    return "cpu", int(match[1] or 0)


def _result(arrays: Sequence[Array], started: float | None) -> Result:
    x, fun, nit, nfev, status = arrays
    return Result(
        x, fun, nit, nfev, status, None if started is None else time.perf_counter() - started
    )


@dataclass
class _Search:
    objective: tuple[str, str, list[float]] | Callable[..., Array]
    """A `native_form`, or a plain callable."""

    native: Any
    like: Array
    """An empty array of the inputs' kind."""

    given: list[str]
    """Which of "data" and "shared" the objective takes."""

    started: float

    def run(self, history: bool, callback: Callable[[Result], Any] | None) -> Result:
        is_start = True
        while is_start or ops.search_resume(self.native):
            self._drive()
            if history:
                ops.search_record(self.native)
            if callback is not None and not is_start and self._is_stopped_by(callback):
                break
            is_start = False
        result = self._read()
        if history:
            result.x_history, result.fun_history = ops.search_history(self.native, self.like)
        return result

    def _drive(self) -> None:
        """Go on until all problems have finished or paused."""
        if isinstance(self.objective, tuple):
            ops.search_run(self.native, *self.objective)
            return
        while True:
            x, data, shared = ops.search_ask(self.native, self.like)
            if (count := len(x)) == 0:
                return
            keywords = {"shared": shared} if "shared" in self.given else {}
            values = self.objective(*([x, data] if "data" in self.given else [x]), **keywords)
            name = "the result of objective"
            array = as_array(name, values.detach() if is_tensor(values) else values)
            if tuple(array.shape) != (count,):
                raise ValueError(f"{name} must have shape ({count},), not {tuple(array.shape)}")
            if array.dtype is not x.dtype:
                common_precision({name: array})  # Refuses what is not real.
            ops.search_tell(self.native, array)

    def _is_stopped_by(self, callback: Callable[[Result], Any]) -> bool:
        try:
            return bool(callback(self._read()))
        except StopIteration:
            return True

    def _read(self) -> Result:
        return _result(ops.search_read(self.native, self.like), self.started)
