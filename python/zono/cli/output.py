"""Where results go, and writing them whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from zono.cli.conduct import Failure, blaming, printing, unfinished_files


def refuse_losses(
    inputs: Iterable[Path | None], outputs: Iterable[Path | None], overwrite: bool
) -> None:
    """Refuse outputs that would replace an input, or one another."""
    originals = {_identity(path): path for path in inputs if path is not None}
    places = set()
    for output in (path for path in outputs if path is not None):
        place = os.path.realpath(output)
        if place in places:
            raise Failure(f"{output}: two results would share this file, even with --overwrite")
        places.add(place)
        identity = _identity(Path(place))
        if identity is not None and identity in originals and not overwrite:
            raise Failure(
                f"{output}: would replace the input {originals[identity]}: "
                "pass --overwrite to allow that"
            )


def _identity(path: Path) -> tuple[int, int] | None:
    """What `samefile` compares, so that a batch need not compare each pair."""
    try:
        status = path.stat()
    except OSError:  # Whoever opens the file says why.
        return None
    return status.st_dev, status.st_ino


def pair_with_outputs(
    sources: Sequence[Path], output: str, overwrite: bool, *others: Path | None
) -> list[tuple[Path, Path]]:
    """One input may go to a file; else `output` is a folder that gets the inputs' names."""
    target = Path(output)
    with blaming(target):
        is_folder = len(sources) > 1 or output.endswith(os.sep) or target.is_dir()
        targets = [target / source.name if is_folder else target for source in sources]
        refuse_losses([*sources, *others], targets, overwrite)
        if is_folder and target.exists() and not target.is_dir():
            raise ValueError("is a file, but several inputs need a folder")
        if is_folder:
            target.mkdir(parents=True, exist_ok=True)
    return list(zip(sources, targets, strict=True))


def replacing_or_printing(path: Path | None) -> contextlib.AbstractContextManager[BinaryIO]:
    return printing() if path is None else replacing(path)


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
