"""How every command reports, fails and stops."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from types import FrameType

import typer

from zono import DeviceError

unfinished_files: set[Path] = set()
"""Removed if a signal ends the process."""


class Failure(Exception):
    """Ends the work with one line that names a file and the cause, and perhaps a log."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def report(message: str) -> None:
    print(f"zono: {' '.join(message.splitlines())}", file=sys.stderr)


def warn(path: Path, message: str) -> None:
    report(f"warning: {path}: {message}")


@contextlib.contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Turn the errors that files and their contents cause into a `Failure`."""
    try:
        yield
    except OSError as error:
        raise Failure(f"{path}: {error.strerror or error}") from None
    except (ValueError, MemoryError) as error:
        raise Failure(f"{path}: {str(error) or 'out of memory'}") from None


def run(command: Callable[[], None]) -> None:
    """Run on a thread, so that the main one is free to answer a signal while a codec is busy."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    try:
        with ThreadPoolExecutor(1) as executor:
            outcome = executor.submit(command)
            # A signal that comes just before a wait, or to another thread, does not end that wait.
            while wait([outcome], timeout=0.05).not_done:
                pass
            outcome.result()
    except (Failure, DeviceError) as error:
        report(str(error))
        sys.stderr.write(error.log if isinstance(error, Failure) else "")
        sys.exit(1)


def _stop(number: int, frame: FrameType | None) -> None:
    for path in list(unfinished_files):
        path.unlink(missing_ok=True)
    os._exit(128 + number)


def for_each_file(pairs: Sequence[tuple[Path, Path]], work: Callable[[Path, Path], None]) -> None:
    """Call `work(source, target)` for each pair. A bad file is reported while the others go on."""
    from rich.console import Console
    from rich.progress import track

    has_failed = False
    is_shown = len(pairs) > 1 and sys.stderr.isatty()
    for source, target in track(pairs, console=Console(stderr=True), disable=not is_shown):
        try:
            work(source, target)
        except Failure as failure:
            report(str(failure))
            has_failed = True
    if has_failed:
        raise typer.Exit(1)
