"""What a released wheel must hold, and do in a fresh environment."""

import hashlib
import os
import re
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from commands import run

TOUR = Path(__file__).resolve().parents[1] / "examples/tour.py"
MOST_BYTES = 100_000_000
NOTICES = {"cccl", "cudart", "highway", "nanobind", "nvtx"}

ERRORS = """
import signal, numpy as np, zono

def raises(error, function, *arguments):
    try:
        function(*arguments)
    except error:
        return
    raise AssertionError(f"no {error.__name__}")

raises(ValueError, zono.so3.distance, [0.0, 0, 0, 0], [0.0, 0, 0, 1])
raises(zono.NotPositiveDefiniteError, zono.voronoi.decompose, -np.eye(2))
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
raises(KeyboardInterrupt, zono.image.diffuse, np.eye(1000), np.eye(2), 1e6)
"""
"""Exceptions cross the library's border in both directions."""

GRADIENTS = """
p = torch.tensor([0.1, 0, 0, 1], requires_grad=True)
zono.so3.distance(p, torch.tensor([0.0, 0, 0, 1])).backward()
distance = lambda p: zono.so3.distance(p, jax.numpy.array([0.0, 0, 0, 1]))
slopes = jax.jit(jax.grad(distance))(jax.numpy.array([0.1, 0, 0, 1]))
np.testing.assert_allclose(slopes, p.grad, atol=1e-6)
"""


@dataclass
class Expected:
    tag: str
    capabilities: tuple[int, ...]
    ptx_capability: int


def require(holds: bool, fault: str) -> None:
    if not holds:
        sys.exit(f"The wheel is faulty: {fault}")


def check_contents(wheel: Path, expected: Expected, cuobjdump: Path, unpacked: Path) -> str:
    """Returns a digest of the library."""
    require(wheel.stat().st_size < MOST_BYTES, "it is too large")
    require(wheel.stem.endswith(f"-{expected.tag}"), f"its tag is not {expected.tag}")
    glibc = re.search(r'"manylinux_2_(\d+)_', run("auditwheel", "show", wheel))
    require(glibc is not None and int(glibc[1]) <= 28, "it needs a newer glibc")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    notices = {path.parent.name for path in unpacked.glob("*.dist-info/licenses/*/*")}
    require(notices >= NOTICES, f"it lacks the notices of {NOTICES - notices}")
    (library,) = unpacked.glob("zono/lib/*")
    for listing, wanted in [
        ("elf", set(expected.capabilities)),
        ("ptx", {expected.ptx_capability}),
    ]:
        found = re.findall(r"sm_(\d+)", run(cuobjdump, f"--list-{listing}", library))
        require(set(map(int, found)) == wanted, f"it has {listing} for {set(found)}")
    for binary in [library, *unpacked.glob("zono/*.so")]:
        names = run("nm", "--dynamic", "--defined-only", "--just-symbols", binary).split()
        foreign = [name for name in names if "zono" not in name]
        require(not foreign, f"{binary.name} exports {foreign[:3]}")
        folders = run("patchelf", "--print-rpath", binary).replace(":", " ").split()
        is_inside = all(folder.startswith("$ORIGIN") for folder in folders)
        require(is_inside, f"{binary.name} looks for libraries in {folders}")
    return hashlib.sha256(library.read_bytes()).hexdigest()


def check_use(wheel: Path, base_python: Path, folder: Path) -> None:
    hidden = ("LD_LIBRARY_PATH", "CUDA_HOME", "CONDA_PREFIX", "PYTHONPATH")
    variables = {name: value for name, value in os.environ.items() if name not in hidden}

    def python(*arguments: str | Path) -> str:
        return run(folder / "bin/python", *arguments, cwd=folder, env=variables)

    run(base_python, "-m", "venv", folder)
    install = ["-m", "pip", "install", "--quiet", "--no-compile"]
    python(*install, "--no-deps", wheel, "numpy")
    python("-c", ERRORS)
    python(*install, wheel, "scikit-image")
    print(run(folder / "bin/zono", "info", env=variables), end="")
    python(TOUR, "tour.png")
    # These bring CUDA's libraries, so they come last.
    python(*install, "torch", "jax")
    for order in ("torch, jax, zono", "zono, jax, torch"):
        python("-c", f"import {order}\n{ERRORS}{GRADIENTS}")


def check_all(wheels: dict[Path, Path], expected: Expected, cuobjdump: Path) -> None:
    """`wheels` has an interpreter for each."""
    digests = set()
    for wheel, python in wheels.items():
        print(f"Checking {wheel.name}, {wheel.stat().st_size / 1e6:.1f} MB", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            digests.add(check_contents(wheel, expected, cuobjdump, Path(folder, "unpacked")))
            check_use(wheel, python, Path(folder, "environment"))
    require(len(digests) == 1, "the wheels' libraries differ")
