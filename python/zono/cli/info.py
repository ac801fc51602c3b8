"""`zono info`."""

import importlib.metadata

import zono
from zono import _zono

_LIBRARIES = {
    "numpy": "NumPy",
    "torch": "PyTorch",
    "cupy": "CuPy",
    "jax": "JAX",
    "pyvips": "pyvips",
}


def info() -> None:
    """Show the version, devices, threads and the libraries found."""
    print(f"zono {zono.__version__}, built {'with' if _zono.built_with_cuda() else 'without'} CUDA")
    print("devices:")
    for device in _zono.devices():
        print(f"  {device}: {_zono.describe(device)}")
    for index, name in enumerate(_zono.opencl_devices()):
        print(f"  opencl:{index}: {name}")
    print(f"threads: {zono.get_num_threads()}")
    print("libraries:")
    for module, name in _LIBRARIES.items():
        print(f"  {name}: {_installed_version(module)}")


def _installed_version(module: str) -> str:
    """Without importing, which takes seconds. CuPy's packages are named like `cupy-cuda13x`."""
    for name in (module, f"{module}-cuda13x", f"{module}-cuda12x"):
        for distribution in importlib.metadata.distributions(name=name):
            return distribution.version
    return "not found"
