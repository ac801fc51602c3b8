"""The exceptions that Zono adds to Python's own."""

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


class CompileError(ValueError):
    """Source text did not compile; the message holds the compiler's log."""

    __module__ = "zono"
