"""Devices, threads and pooled memory."""

from zono import _zono
from zono._arguments import integer


def devices() -> list[str]:
    """Return the devices that this process can compute on, such as ``["cpu", "cuda:0"]``.

    Those named ``"opencl:N"`` come last, and serve only an `optimize.Objective`.
    """
    return [*_zono.devices(), *(f"opencl:{i}" for i in range(len(_zono.opencl_devices())))]


def get_num_threads() -> int:
    """Return the number of threads that a call on the CPU uses."""
    count: int = _zono.num_threads()
    return count


def set_num_threads(n: int) -> None:
    """Use ``n`` threads, from 1 to 1024, on the CPU.

    The default is ``OMP_NUM_THREADS`` if that is set, and else the cores this process may use.
    """
    _zono.set_num_threads(integer("the number of threads n", n, 1, 1024))


def empty_cache() -> None:
    """Give back the pooled memory that no live object uses."""
    _zono.empty_cache()
