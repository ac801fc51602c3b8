"""`zono info`."""

import importlib.metadata

import zono
from zono import _zono
from zono.cli.conduct import printing

_LIBRARIES = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "cupy": "CuPy",
    "jax": "JAX",
    "pyvips": "pyvips",
    "tifffile": "tifffile",
    "nibabel": "nibabel",
}


def info() -> None:
    """Show the version, CUDA, devices, threads and the libraries found."""
    cuda = "with" if _zono.built_with_cuda() else "without"
    lines = [
        f"zono {zono.__version__}, built {cuda} CUDA",
        *(f"  {line}" for line in _zono.describe_cuda()),
        "devices:",
        *(f"  {device}: {_zono.describe(device)}" for device in _zono.devices()),
        *(f"  opencl:{index}: {name}" for index, name in enumerate(_zono.opencl_devices())),
        f"threads: {zono.get_num_threads()}",
        "libraries:",
        *(f"  {name}: {_installed_version(module)}" for module, name in _LIBRARIES.items()),
    ]
    with printing():
        print(*lines, sep="\n")


def _installed_version(module: str) -> str:
    """Without importing, which takes seconds. CuPy's packages are named like `cupy-cuda13x`."""
    for name in (module, f"{module}-cuda13x", f"{module}-cuda12x"):
        for distribution in importlib.metadata.distributions(name=name):
            return distribution.version
    return "not found"
