"""The C++ sources keep to the layers and folders of docs/architecture.md."""

import re
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "src"
KERNELS = {"lattice", "optimize", "so3", "sparse", "voronoi"}
APPLICATIONS = {"align", "geodesic", "image", "se3"}


@pytest.fixture(scope="module")
def sources():
    suffixes = (".cpp", ".hpp", ".h", ".cu", ".cuh")
    paths = [path for path in SOURCES.rglob("*") if path.suffix in suffixes]
    assert {path.relative_to(SOURCES).parts[0] for path in paths} == {
        "core",
        "ops",
        *KERNELS,
        *APPLICATIONS,
    }
    return {path.relative_to(SOURCES): path.read_text(encoding="utf-8") for path in paths}


def test_a_module_includes_only_those_below_it(sources):
    for path, text in sources.items():
        module = path.parts[0]
        allowed = {"zono", "core", module} | (KERNELS if module in APPLICATIONS else set())
        allowed |= KERNELS | APPLICATIONS if module == "ops" else set()
        assert set(re.findall(r'#include "(\w+)/', text)) <= allowed, path


def test_one_file_waits_for_the_gpu(sources):
    waiters = [p for p, text in sources.items() if re.search(r"cuda(?!Grid)\w+Synchronize", text)]
    assert waiters == [Path("core/cuda/wait.cpp")]


def test_what_only_nvcc_reads_lies_in_a_folder_cuda(sources):
    assert [p for p in sources if p.suffix in (".cu", ".cuh") and "cuda" not in p.parts] == []


@pytest.mark.parametrize(
    ("pattern", "folder"),
    [(r"__CUDA_ARCH__|__CUDACC__|ZONO_WITH_CUDA", "cuda"), (r"#include <hwy/", "cpu")],
)
def test_outside_core_one_folder_knows_each_device(pattern, folder, sources):
    users = [path for path, text in sources.items() if re.search(pattern, text)]
    assert users
    assert [path for path in users if not {"core", folder} & set(path.parts)] == []
