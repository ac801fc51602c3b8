"""What a minimisation or a fit gives."""

from dataclasses import dataclass

from zono._kinds import Array
from zono._results import result_class

STATUS_MESSAGES = (
    "converged",
    "reached the target",
    "made maxiter iterations",
    "the start or its value is not finite",
    "unbounded",
    "stopped by the callback",
    "stalled",
    "the data leave a parameter open",
)
"""The meaning of each ``status``."""


@result_class()
@dataclass
class Result:
    """Every field but ``time`` has the batch's shape, and the kind and device of the inputs."""

    __module__ = "zono.optimize"

    x: Array
    """``(..., n)``: the best point."""

    fun: Array
    """Its value, which is never more than that of the start."""

    nit: Array
    """Iterations made."""

    nfev: Array
    """Points evaluated."""

    status: Array
    """An index into `STATUS_MESSAGES`."""

    time: float | None
    """Seconds for the whole call, a compilation included; None if it is traced."""

    x_history: Array = None
    """``(..., T + 1, n)``: the start and each iteration. A finished problem repeats its last."""

    fun_history: Array = None
    """``(..., T + 1)``"""

    @property
    def success(self) -> Array:
        """Whether the problem converged or reached the target."""
        return self.status <= 1


@result_class()
@dataclass
class FitResult(Result):
    """Status 3 also stands for wrong or too few samples, and ``x`` is then NaN."""

    __module__ = "zono.optimize"

    cov: Array = None
    """``(..., n, n)``: the covariance of ``x``. NaN after a failure, but for status 7."""

    stderr: Array = None
    """``(..., n)``: the roots of its diagonal. With status 7, infinite for the open parameters."""
