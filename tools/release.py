"""Builds the source distribution and the manylinux wheels into dist/, and checks the wheels."""

import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import wheel_checks
from commands import run

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build/release"
TOOLCHAIN = WORK / "toolchain"

PYTHONS = ("3.11", "3.12")
"""The second one's wheel has the stable ABI, and serves all later versions."""

CAPABILITIES = (75, 80, 90, 100, 120)
PTX_CAPABILITY = 90
TAG = f"manylinux_2_28_{platform.machine()}"


def make_environment(prefix: Path, packages: list[str]) -> None:
    stamp = prefix / "packages.txt"
    if not stamp.exists() or stamp.read_text().split() != packages:
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *channel, *packages)
        stamp.write_text("\n".join(packages))


def pinned_packages() -> list[str]:
    conda_platform = "linux-" + platform.machine().removeprefix("x86_")
    lines = (ROOT / "tools/release.txt").read_text().splitlines()
    return [line.replace("PLATFORM", conda_platform) for line in lines if not line.startswith("#")]


def link_flags(compiler: str) -> str:
    # Not libgcc: all libraries that an exception crosses must share one unwinder.
    flags = "-static-libstdc++"
    if platform.machine() != "x86_64":
        return flags
    source, targets = ROOT / "tools/highway_targets.cpp", WORK / "highway_targets.o"
    options = ["-O2", "-fPIC", "-fvisibility=hidden", f"-I{TOOLCHAIN}/include"]
    run(compiler, *options, "-c", source, "-o", targets)
    return f"{flags} {targets} -Wl,--as-needed"


def build_variables() -> dict[str, str]:
    compiler = str(TOOLCHAIN / f"bin/{platform.machine()}-conda-linux-gnu-g++")
    return os.environ | {
        "PATH": f"{TOOLCHAIN}/bin:{os.environ['PATH']}",
        "CMAKE_PREFIX_PATH": str(TOOLCHAIN),
        "CXX": compiler,
        "CUDAHOSTCXX": compiler,
        "CUDACXX": str(TOOLCHAIN / "bin/nvcc"),
        "CUDAARCHS": ";".join(f"{c}{'' if c == PTX_CAPABILITY else '-real'}" for c in CAPABILITIES),
        "ZONO_CUDA": "ON",
        "LDFLAGS": link_flags(compiler),
    }


def drop_toolchain_from_search_paths(wheel: Path) -> None:
    """Its compiler adds its own folder to each binary's, where a user's machine must not look."""
    with tempfile.TemporaryDirectory() as folder:
        run(sys.executable, "-m", "wheel", "unpack", "--dest", folder, wheel)
        (unpacked,) = Path(folder).iterdir()
        run("patchelf", "--remove-rpath", *unpacked.glob("zono/lib/*"))
        run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/lib", *unpacked.glob("zono/*.so"))
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", wheel.parent, unpacked)


def build_wheel(python: Path) -> Path:
    """All use one build tree, so only the first compiles the library."""
    plain, repaired = WORK / "plain", WORK / "repaired"
    for folder in (plain, repaired):
        shutil.rmtree(folder, ignore_errors=True)
    settings = [f"-Cbuild-dir={WORK / 'tree'}", f"-Ccmake.define.ZONO_CONDA_PREFIX={TOOLCHAIN}"]
    pip_wheel = ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(plain)]
    run(python, *pip_wheel, *settings, ROOT, env=build_variables())
    drop_toolchain_from_search_paths(*plain.iterdir())
    repair = ["auditwheel", "repair", "--plat", TAG, "--only-plat", "--wheel-dir", str(repaired)]
    run(
        *repair,
        *plain.iterdir(),
        env=os.environ | {"AUDITWHEEL_LD_LIBRARY_PATH": f"{TOOLCHAIN}/lib"},
    )
    (wheel,) = repaired.iterdir()
    return Path(shutil.copy(wheel, ROOT / "dist"))


def main() -> None:
    if shutil.which("micromamba") is None:
        sys.exit("make release needs micromamba on the path: see https://mamba.readthedocs.io")
    sdist = ["--quiet", "--sdist", "--no-isolation", "--skip-dependency-check"]
    run(sys.executable, "-m", "build", *sdist, "--outdir", ROOT / "dist", ROOT)
    make_environment(TOOLCHAIN, pinned_packages())
    wheels = {}
    for version in PYTHONS:
        print(f"Building for Python {version}; the first wheel takes most of an hour on two cores.")
        make_environment(WORK / version, [f"python={version}", "pip"])
        python = WORK / version / "bin/python"
        wheels[build_wheel(python)] = python
    expected = wheel_checks.Expected(TAG, CAPABILITIES, PTX_CAPABILITY)
    wheel_checks.check_all(wheels, expected, TOOLCHAIN / "bin/cuobjdump")


if __name__ == "__main__":
    main()
