"""Runs clang-tidy on the sources of a build tree whose paths match one of the patterns.

Usage: python tools/tidy.py BUILD_TREE PATTERN...
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path


def precompile_headers(tree: Path) -> None:
    """Clang cannot read GCC's precompiled headers, but prefers its own where both exist."""
    for entry in json.loads((tree / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source.name == "cmake_pch.hxx.cxx":
            _, *words = shlex.split(entry["command"])
            flags = words[: words.index("-include")]
            header = source.with_suffix("")
            command = ["clang++-22", *flags, "-w", "-fpch-instantiate-templates", str(header)]
            subprocess.check_call([*command, "-o", f"{header}.pch"])


def main() -> int:
    tree, *patterns = sys.argv[1:]
    precompile_headers(Path(tree))
    return subprocess.call(["run-clang-tidy-22", "-quiet", "-p", tree, *patterns])


if __name__ == "__main__":
    sys.exit(main())
