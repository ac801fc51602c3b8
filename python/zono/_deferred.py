"""Errors that are raised later, so that calls need not wait for the GPU."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from zono import _zono
from zono._errors import DeviceError
from zono._kinds import is_capturing
from zono._loaded import loaded


@contextlib.contextmanager
def deferred_errors() -> Iterator[None]:
    """Let this thread's calls that need no wait queue their work and return.

    A bad value raises nothing in them: real results that depend on it are NaN or infinite. Leaving
    the outermost block calls `raise_deferred`, unless there is another exception or a CUDA graph is
    being captured. Wait for JAX's results before you leave it.

    Examples:
        >>> with zono.deferred_errors():
        ...     angle = zono.so3.distance([0, 0, 0, 1], [0, 0, 0, 1])
    """
    was_deferring = _zono.exchange_deferring(True)
    try:
        with jax_setting()(True) if loaded.jax is not None else contextlib.nullcontext():
            yield
    except BaseException:
        if not was_deferring and not is_capturing():
            with contextlib.suppress(Exception):  # Or they would surprise a later block.
                _zono.raise_deferred()
        raise
    finally:
        _zono.exchange_deferring(was_deferring)
    if not was_deferring and not is_capturing():
        _zono.raise_deferred()


def raise_deferred() -> None:
    """Wait for Zono's GPUs, raise the process's first deferred error, and forget all.

    Examples:
        >>> zono.raise_deferred()  # Nothing has failed.
    """
    if is_capturing():
        raise DeviceError(
            "raise_deferred must wait, so it cannot run during the capture of a graph"
        )
    _zono.raise_deferred()


@functools.cache
def jax_setting() -> Any:
    """Whether errors are deferred, in the form that is part of `jit`'s key."""
    return loaded.jax.make_user_context(False)
