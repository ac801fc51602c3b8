"""Where results go, and writing them whole or not at all."""

import collections
import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import typer

from zono.cli.conduct import blaming, unfinished_files


def pair_with_outputs(sources: Sequence[Path], output: str) -> list[tuple[Path, Path]]:
    """One input may go to a file; else `output` is a folder that gets the inputs' names."""
    target = Path(output)
    with blaming(target):
        if len(sources) == 1 and not output.endswith(os.sep) and not target.is_dir():
            return [(sources[0], target)]
        name, count = collections.Counter(source.name for source in sources).most_common(1)[0]
        if count > 1:
            raise typer.BadParameter(f"{count} inputs are named {name}, and would share one output")
        if target.exists() and not target.is_dir():
            raise ValueError("is a file, but several inputs need a folder")
        target.mkdir(parents=True, exist_ok=True)
    return [(source, target / source.name) for source in sources]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` if the block ends well.

    Enter it before the work, so that a path that cannot be written fails at once.
    """
    with blaming(path):
        target = Path(os.path.realpath(path))  # A link keeps pointing to the result.
        if target.exists() and not target.is_file():
            raise ValueError("is not a regular file")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        temporary = target.with_name(f".zono-{secrets.token_hex(8)}.tmp")
        unfinished_files.add(temporary)
        try:
            with temporary.open("x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
            unfinished_files.discard(temporary)
