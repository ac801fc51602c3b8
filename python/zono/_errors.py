"""The exceptions that Zono adds to Python's own."""

from typing import Any

from numpy.linalg import LinAlgError


class DeviceError(RuntimeError):
    """A device is absent, cannot be used from this process, or failed."""

    __module__ = "zono"


class NotPositiveDefiniteError(LinAlgError):
    """A matrix is indefinite or singular; ``index`` says where."""

    __module__ = "zono"

    member: tuple[int, ...] = ()
    """In a batch of sparse matrices, the first that failed."""

    def __init__(self, message: str = "", index: int | None = None) -> None:
        super().__init__(message)
        self.index = index


class ConvergenceError(LinAlgError):
    """An iteration did not reach its tolerance."""

    __module__ = "zono"

    member: tuple[int, ...] = ()
    """In a batch of sparse matrices, the first that failed."""


class AlignmentError(RuntimeError):
    """No pose of two clouds can be trusted."""

    __module__ = "zono"

    result: Any = None
    """The best pose, as an `align.Alignment`; None if the call was traced."""


class CompileError(ValueError):
    """Source text did not compile; the message holds the compiler's log."""

    __module__ = "zono"
