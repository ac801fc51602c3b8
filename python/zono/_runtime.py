"""Devices, threads and pooled memory."""

import os
import sys

from zono import _zono
from zono._arguments import integer

_settled_in: int | None = None
"""The process that last had its number of threads set."""


def devices() -> list[str]:
    """Return the devices that this process can compute on, such as ``["cpu", "cuda:0"]``.

    Those named ``"opencl:N"`` come last, and serve only an `optimize.Objective`.

    Examples:
        >>> zono.devices()[0]
        'cpu'
    """
    return [*_zono.devices(), *(f"opencl:{i}" for i in range(len(_zono.opencl_devices())))]


def get_num_threads() -> int:
    """Return the number of threads that a call on the CPU uses.

    Examples:
        >>> zono.get_num_threads() >= 1
        True
    """
    share_cores_among_workers()
    return _zono.num_threads()


def set_num_threads(n: int) -> None:
    """Use ``n`` threads, from 1 to 1024, on the CPU.

    The default is ``OMP_NUM_THREADS`` if that is set, and else the cores this process may use, up
    to its container's CPU quota. In a worker of PyTorch's ``DataLoader`` it is 1.

    Examples:
        >>> zono.set_num_threads(2)
        >>> zono.get_num_threads()
        2
    """
    global _settled_in
    _zono.set_num_threads(integer("the number of threads n", n, 1, 1024))
    _settled_in = os.getpid()


def share_cores_among_workers() -> None:
    """Give a ``DataLoader``'s worker one thread, as PyTorch does, unless it has chosen itself."""
    workers = sys.modules.get("torch.utils.data._utils.worker")
    if getattr(workers, "_worker_info", None) is not None and _settled_in != os.getpid():
        set_num_threads(1)


def empty_cache() -> None:
    """Give back the pooled memory that no live object uses.

    Examples:
        >>> zono.empty_cache()
    """
    _zono.empty_cache()
