"""The snippets of the manual run. Those in Python share their names within a page."""

import doctest
import glob
import inspect
import re
import shlex
import textwrap
from pathlib import Path

import dask.array as da
import nibabel
import numpy as np
import pytest
import tifffile
from matplotlib import pyplot
from PIL import Image
from scipy import io, sparse

import reference_align
import shell
import zono
import zono.dask
from zono._table import OPERATIONS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


INTERNAL = ("MeanField", "Cloud.", "curve_fit.")


def snippets(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


@pytest.fixture
def _same_threads():
    threads = zono.get_num_threads()
    yield
    zono.set_num_threads(threads)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if snippets(page, "python")], ids=lambda page: page.name
)
@pytest.mark.usefixtures("folder", "_same_threads")
def test_python_runs_and_draws_the_pictures_of_its_page(page):
    pytest.importorskip("torch")
    if page.stem == "dask":
        pytest.importorskip("distributed")
    if page.stem == "jax":
        pytest.importorskip("jax")
    exec(compile("\n".join(snippets(page, "python")), page.name, "exec"), {"__name__": "__main__"})
    pyplot.close("all")
    shown = set(re.findall(r"\(pictures/(.*?)\)", page.read_text()))
    assert {path.name for path in Path().iterdir()} == shown
    assert all((page.parent / "pictures" / name).exists() for name in shown)


def public_calls():
    """Functions, and the classes that users construct."""
    modules = [zono, zono.dask, *(getattr(zono, name) for name in zono.__all__)]
    for module in filter(inspect.ismodule, modules):
        for name in module.__all__:
            member = getattr(module, name)
            is_made = name in ("Cloud", "Index", "Lattice", "Objective")
            if is_made or (callable(member) and not inspect.isclass(member)):
                yield pytest.param(module, member, id=f"{module.__name__}.{name}")


@pytest.mark.parametrize(("module", "member"), list(public_calls()))
@pytest.mark.usefixtures("_same_threads")
def test_each_docstring_shows_a_true_call(module, member):
    names = {"da": da, "np": np, "zono": zono, **vars(module)}
    example = doctest.DocTestParser().get_doctest(member.__doc__, names, member.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert failed == 0 < attempted


def row_of(operation):
    names = [f"`{slot.name.removeprefix('learnt_')}`" for slot in operation.operands]
    linear = "" if operation.linear is None else names[operation.linear]
    if operation.linear_beside != operation.linear:
        linear += f", beside a {names[operation.linear_beside]}"
    cells = [
        f"`{operation.title}`",
        "Yes" * operation.is_traceable,
        ", ".join(names[place] for place in operation.differentiable),
        linear,
        "Yes" * (not operation.waits),
        "Yes" * operation.varies_on_gpu,
    ]
    return f"| {' | '.join(cells)} |"


def test_the_table_of_functions_is_that_of_their_entries():
    lines = (ROOT / "docs/transforms.md").read_text().splitlines()
    listed = [each for each in OPERATIONS.values() if each.has_operator and not each.is_backward]
    rows = {row_of(each) for each in listed if not each.title.startswith(INTERNAL)}
    assert {line for line in lines if line.startswith("| `")} == rows


def test_cpp_is_part_of_an_example_that_ctest_runs():
    examples = "".join(path.read_text() for path in ROOT.glob("examples/cpp/*.cpp"))
    pages = [page for page in PAGES if page.stem != "architecture"]
    found = [snippet for page in pages for snippet in snippets(page, "cpp")]
    assert found
    assert all(textwrap.indent(snippet, "  ") in examples for snippet in found)


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_cpp_for_contributors_is_part_of_the_library(page):
    source = "".join("".join(path.read_text() for path in ROOT.glob("src/*/*pp")).split())
    for snippet in snippets(ROOT / page, "cpp"):
        assert "".join(snippet.split()) in source


def write_samples(rng):
    for name in ("photo.jpg", "stylized.png", "print.png"):
        Image.fromarray(rng.integers(256, size=(100, 30, 3), dtype=np.uint8)).save(name)
    for name, least in (("depth", 0), ("rough", 0), ("trimap", 0), ("map", 1)):
        Image.fromarray(np.uint8(127 * rng.integers(least, 3, (100, 30)))).save(f"{name}.png")
    Path("scans").mkdir()
    tifffile.imwrite("scans/a.tif", rng.random((5, 8, 8), np.float32))
    np.save("echoes.npy", np.tile([820, 670, 450, 200], (3, 2, 1)))
    tifffile.imwrite("cells.ome.tif", rng.random((5, 2, 8, 8)), metadata={"axes": "ZCYX"})
    nibabel.Nifti1Image(rng.random((3, 2, 2)), np.eye(4)).to_filename("brain.nii.gz")
    series = np.tile(np.int16([820, 670, 450, 200]), (3, 2, 2, 1))
    nibabel.Nifti1Image(series, np.eye(4)).to_filename("echoes.nii.gz")
    np.save("tensors.npy", np.eye(3))
    io.mmwrite("stiffness.mtx", sparse.eye(5))
    for name in ("loads", "poses", "goals", "curves"):
        np.savetxt(f"{name}.csv", zono.so3.grid(5), delimiter=",")
    Path("samples.csv").write_text("sample\tstart\tend\nA\t2,000\t1,500\n")
    header = "ply\nformat ascii 1.0\nelement vertex 2000\n"
    header += "".join(f"property float {name}\n" for name in "xyz") + "end_header"
    scan = reference_align.bumpy_body(rng)
    for name in ("scan1.ply", "scan2.ply"):
        np.savetxt(name, scan(2000), header=header, comments="")
    Path("decay.c").write_text("""
        real objective(const real* x, int n, GLOBAL const real* data) {
          return pow(x[0] - data[0], 2) + pow(x[0] * exp(-x[1]) - data[1], 2);
        }
    """)


@pytest.mark.usefixtures("folder")
def test_commands_run(rng):
    pytest.importorskip("pyvips")
    write_samples(rng)
    text = "".join(page.read_text() for page in PAGES)
    lines = set(re.findall(r"(?m)^    (?:\.venv/bin/)?zono (.*)", text))
    assert len(lines) > 10
    for line in sorted(lines):
        words = [found for word in shlex.split(line) for found in glob.glob(word) or [word]]  # noqa: PTH207
        result = shell.zono_command(*words)
        assert result.returncode == 0, (line, result.stderr)
