"""Fast, exact numerical kernels for imaging, robotics and simulation, on GPU and CPU.

Functions take NumPy, PyTorch, CuPy or JAX arrays, compute where those live, and return the same
kind.
"""

from zono import _zono as _zono
from zono import align, geodesic, image, lattice, optimize, se3, so3, sparse, voronoi
from zono._deferred import deferred_errors, raise_deferred
from zono._errors import (
    AlignmentError,
    CompileError,
    ConvergenceError,
    DeviceError,
    NotPositiveDefiniteError,
)
from zono._runtime import devices, empty_cache, get_num_threads, set_num_threads

__version__: str = _zono.version()

__all__ = [
    "AlignmentError",
    "CompileError",
    "ConvergenceError",
    "DeviceError",
    "NotPositiveDefiniteError",
    "__version__",
    "align",
    "deferred_errors",
    "devices",
    "empty_cache",
    "geodesic",
    "get_num_threads",
    "image",
    "lattice",
    "optimize",
    "raise_deferred",
    "se3",
    "set_num_threads",
    "so3",
    "sparse",
    "voronoi",
]
