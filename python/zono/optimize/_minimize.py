"""The public functions, and the loop around a Python callable."""

import re
import time
from collections.abc import Callable
from typing import Any, Literal

from zono import _zono
from zono._arguments import choice, flag, integer, number
from zono._call import Call, Output, Typed, broadcast_shapes, device_name
from zono._kinds import Array, as_array, is_tensor
from zono.optimize._objective import Objective, load_nvrtc_from_wheel
from zono.optimize._result import Result

_METHODS = ("auto", "chazan-miranker", "bfgs")
_BRENT = len(_METHODS)


def minimize(
    objective: Objective | Callable[..., Array],
    x0: Array,
    *,
    data: Array = None,
    shared: Array = None,
    lower: Array = None,
    upper: Array = None,
    method: Literal["auto", "chazan-miranker", "bfgs"] = "auto",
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
    """
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable, not {callback!r}")
    settings = (
        _METHODS.index(choice("method", method, _METHODS)),
        _optional_number("xtol", xtol),
        _optional_number("ftol", ftol),
        None if maxiter is None else integer("maxiter", maxiter, 0, 2**63 - 1),
        _optional_number("target", target),
        number("beta", beta),
        number("q", q),
    )
    values = {"x0": x0, "data": data, "shared": shared, "lower": lower, "upper": upper}
    return _Minimization(objective, values, settings, device).run(
        flag("history", history), callback
    )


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
    """
    settings = (_BRENT, _optional_number("xtol", xtol), None, None, None, 1.0, 1.0)
    values = {"bracket": bracket, "data": data, "shared": shared, "lower": None, "upper": None}
    return _Minimization(objective, values, settings, device).run(False, None)


def _optional_number(name: str, value: Any) -> float | None:
    return None if value is None else number(name, value)


def _without_opencl(device: Any, start: Array) -> tuple[str | None, int | None]:
    """An OpenCL device takes its arrays from the host."""
    name = device_name(device)
    chosen = _zono.device_variable() if name is None else name
    if not chosen.startswith("opencl"):
        return name, None
    if name is None and Call({"x0": start}, "cpu").home != "cpu":
        return None, None
    if (match := re.fullmatch(r"opencl(?::(\d{1,9}))?", chosen)) is None:
        raise ValueError(f"device must be 'opencl' or 'opencl:N', not {chosen!r}")
    return "cpu", int(match[1] or 0)


class _Minimization:
    def __init__(
        self, objective: Any, values: dict[str, Any], settings: tuple[Any, ...], device: Any
    ) -> None:
        self._started = time.perf_counter()
        if not isinstance(objective, Objective) and not callable(objective):
            raise TypeError(f"objective must be an Objective or a callable, not {objective!r:.60}")
        self._objective = objective
        is_scalar = "bracket" in values
        arrays: dict[str, Array] = {
            name: None if value is None and name not in ("x0", "bracket") else as_array(name, value)
            for name, value in values.items()
        }
        start, self._data, self._shared, lower, upper = arrays.values()
        device, opencl_device = _without_opencl(device, start)
        self._call = Call(arrays, device, own_types={"lower": "float64", "upper": "float64"})
        self._options = _zono.MinimizeOptions(*settings, opencl_device)
        batched = [array for array in (start, self._data, lower, upper) if array is not None]
        self._batch = broadcast_shapes(*[tuple(array.shape[:-1]) for array in batched])
        self._point = () if is_scalar else tuple(start.shape[-1:])
        self._search: Any = None
        if isinstance(objective, Objective) and self._call.device != "cpu":
            load_nvrtc_from_wheel()

    def run(self, history: bool, callback: Callable[[Result], Any] | None) -> Result:
        is_stepwise = history or callback is not None
        if isinstance(self._objective, Objective) and not is_stepwise:
            return self._result(_zono.minimize, self._options, self._objective.source)
        self._call.run(_zono.start_search, [], self._options, is_stepwise)
        self._search = search = self._call.returned
        call = self._call.without_inputs()
        entries = 0
        while entries == 0 or search.resume():
            self._drive()
            entries += 1
            if history:
                search.record(call.context)
            if callback is not None and entries > 1 and self._is_stopped_by(callback):
                break
        result = self._result(search.read)
        if history:
            shapes = [(*self._batch, entries, *self._point), (*self._batch, entries)]
            result.x_history, result.fun_history = call.run(search.history, shapes)
        return result

    def _drive(self) -> None:
        """Go on until all problems have finished or paused."""
        search, call = self._search, self._call
        if isinstance(self._objective, Objective):
            search.run(call.context, self._objective.source)
            return
        while count := search.ask(call.context):
            shapes = [
                (count, *self._point),
                None if self._data is None else (count, self._data.shape[-1]),
                None if self._shared is None else tuple(self._shared.shape),
            ]
            x, data, shared = call.run(search.points, shapes)
            keywords = {} if shared is None else {"shared": shared}
            values = self._objective(*([x] if data is None else [x, data]), **keywords)
            name = "the result of objective"
            array = as_array(name, values.detach() if is_tensor(values) else values)
            if tuple(array.shape) != (count,):
                raise ValueError(f"{name} must have shape ({count},), not {tuple(array.shape)}")
            Call({name: array}, call.device, own_types={name: call.precision}).run(search.tell, [])

    def _is_stopped_by(self, callback: Callable[[Result], Any]) -> bool:
        try:
            return bool(callback(self._result(self._search.read)))
        except StopIteration:
            return True

    def _result(self, function: Any, *arguments: Any) -> Result:
        counts = Typed(self._batch, "int64")
        outputs: list[Output] = [self._batch + self._point, self._batch, counts, counts, counts]
        x, fun, nit, nfev, status = self._call.run(function, outputs, *arguments)
        return Result(x, fun, nit, nfev, status, time.perf_counter() - self._started)
