import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import zono

# JAX would otherwise take most of the GPU's memory from the other libraries.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# PyTorch would start processes to compile in, and each would import it anew.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

HAS_GPU = "cuda:0" in zono._zono.devices()


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA GPU")
    config.addinivalue_line("markers", "alone: measures the whole GPU, so no other test may run")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("no CUDA GPU")


def on_gpu(value):
    return pytest.param(value, marks=pytest.mark.gpu)


@pytest.fixture(scope="session", params=["cpu", on_gpu("cuda")])
def device(request):
    return request.param


@pytest.fixture(scope="session", params=[np.float32, np.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """Keeps the tests' objectives out of the user's cache. The workers of one run share theirs."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZONO_CACHE_DIR", str(folder / "objectives"))
        yield


@pytest.fixture(scope="session", params=["cpu", "opencl", on_gpu("cuda")])
def compiling_device(request):
    if request.param == "opencl" and "opencl:0" not in zono.devices():
        pytest.skip("no OpenCL device")
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def reference_data():
    """Other people's data sets, which are not in the repository."""
    folder = os.environ.get("ZONO_REFERENCE_DATA")
    if folder is None or not Path(folder).is_dir():
        pytest.skip("ZONO_REFERENCE_DATA names no folder")
    return Path(folder)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@dataclass
class Library:
    """One array library on one device."""

    name: str
    device: str

    def array(self, values):
        if self.name == "torch":
            return pytest.importorskip("torch").tensor(values, device=self.device)
        if self.name == "cupy":
            return pytest.importorskip("cupy").asarray(values)
        if self.name == "jax":
            jax = pytest.importorskip("jax")
            if self.device == "cuda" and jax.default_backend() != "gpu":
                pytest.skip("JAX has no GPU support")
            return jax.device_put(values, jax.devices(self.device)[0])
        return np.array(values)

    def numpy(self, array):
        """Checks that the array is of this library and device."""
        example = self.array(np.zeros(1, np.float32))
        assert type(array) is type(example)
        assert getattr(array, "device", None) == getattr(example, "device", None)
        if self.name == "torch":
            return array.numpy(force=True)
        return array.get() if self.name == "cupy" else np.asarray(array)


@pytest.fixture(
    params=[
        "numpy-cpu",
        "torch-cpu",
        "jax-cpu",
        on_gpu("torch-cuda"),
        on_gpu("cupy-cuda"),
        on_gpu("jax-cuda"),
    ]
)
def library(request):
    return Library(*request.param.split("-"))
