"""Lints the files that changed since a commit, and runs the tests of their modules.

Usage: python tools/check.py BUILD_TREE COMMIT
"""

import re
import subprocess
import sys
from pathlib import Path

CPP_SUFFIXES = (".cpp", ".hpp", ".h", ".cu", ".cuh")
TESTS = Path("tests/python")

# The first pattern that a path has gives the starts of the names of its tests.
TESTS_OF_PATHS = {
    r"\.md$": ("docs",),
    r"zono/cli/": ("cli",),
    r"zono/dask/": ("dask",),
    r"crf|mean_field": ("crf", "pydensecrf"),
    r"matting": ("matting",),
    r"diffusion": ("diffusion",),
    r"bilateral|pixels": ("bilateral",),
    r"image": ("bilateral", "crf", "diffusion", "matting"),
    r"lattice|mxnet": ("lattice", "bilateral"),
    r"voronoi|agd": ("voronoi",),
    r"geodesic|skfmm|reference_grid|reference_fronts": (
        "geodesic",
        "paths",
        "fronts",
        "signed_distance",
    ),
    r"sparse|_matrix": ("sparse", "sksparse"),
    r"se3": ("se3",),
    r"so3": ("so3", "se3"),
    r"align": ("align",),
    r"optimize": ("optimize",),
    r"torch|tensor": ("torch",),
    r"^(bindings|cmake|include|python|src|tests)/": (
        "arrays",
        "process",
        "promises",
        "results",
        "table",
    ),
}


def lines_of(*command: str) -> list[str]:
    return subprocess.check_output(command, text=True).splitlines()


def changed_files(commit: str) -> list[str]:
    tracked = lines_of("git", "diff", "--name-only", "--diff-filter=d", commit, "--")
    return tracked + lines_of("git", "ls-files", "--others", "--exclude-standard")


def tests_of(path: str) -> list[str]:
    if Path(path).parent == TESTS and Path(path).name.startswith("test_"):
        return [path]
    names = next((names for words, names in TESTS_OF_PATHS.items() if re.search(words, path)), ())
    return [str(test) for name in names for test in TESTS.glob(f"test_{name}*.py")]


def sources_to_tidy(tree: str, paths: list[str]) -> set[str]:
    """clang-tidy reads a header only through a source, so each gets one that includes it."""
    source_of: dict[str, str] = {}
    for entry in "\n".join(lines_of("ninja", "-C", tree, "-t", "deps")).split("\n\n"):
        files = [line.strip() for line in entry.splitlines()[1:]]
        if files and files[0].endswith(".cpp"):
            source_of |= dict.fromkeys(files, files[0])
    return {source_of[file] for path in paths if (file := str(Path(path).resolve())) in source_of}


def commands_for(tree: str, paths: list[str]) -> list[list[str]]:
    commands = []
    if python := [path for path in paths if path.endswith((".py", ".pyi", ".md"))]:
        ruff = [sys.executable, "-m", "ruff"]
        commands += [[*ruff, "format", "--check", *python], [*ruff, "check", *python]]
        commands.append([sys.executable, "-m", "mypy"])
    if cpp := [path for path in paths if path.endswith(CPP_SUFFIXES)]:
        commands.append(["clang-format-19", "--dry-run", "--Werror", *cpp])
        commands.append(["ctest", "--test-dir", tree, "--output-on-failure"])
    if sources := sources_to_tidy(tree, cpp):
        commands.append([sys.executable, "tools/tidy.py", tree, *map(re.escape, sources)])
    if examples := [path for path in cpp if path.startswith("examples/")]:
        commands.append(["clang-tidy-22", "--quiet", *examples, "--", "-std=c++20", "-Iinclude"])
    if tests := sorted({test for path in paths for test in tests_of(path)}):
        commands.append(["make", "--old-file=build", "test-python", f"TESTS={' '.join(tests)}"])
    return commands


def main() -> int:
    tree, commit = sys.argv[1:]
    paths = changed_files(commit)
    print(f"{len(paths)} files have changed since {commit}.", flush=True)
    failures = [command for command in commands_for(tree, paths) if subprocess.call(command) != 0]
    for command in failures:
        print(f"Failed: {' '.join(command)}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
