"""How every command reports, fails and stops."""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from types import FrameType
from typing import BinaryIO

import typer

from zono import DeviceError

unfinished_files: set[Path] = set()
"""Removed if a signal ends the process."""

# Besides Ctrl-C and kill: a closed terminal, Ctrl-\, and the notices of job schedulers.
_OTHER_ENDING_SIGNALS = (
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
)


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


@contextlib.contextmanager
def printing() -> Iterator[BinaryIO]:
    """Standard output. Print before other outputs replace their files, as this can fail too."""
    with blaming("standard output"):
        if sys.stdout is None:
            raise OSError(errno.EBADF, "is closed")
        try:
            yield sys.stdout.buffer
            sys.stdout.flush()
        except OSError as error:
            _discard_standard_output()
            if isinstance(error, BrokenPipeError):  # Its reader has seen enough, as head does.
                raise typer.Exit(1) from None
            raise


def _discard_standard_output() -> None:
    """Or Python would try again at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def run(command: Callable[[], None]) -> None:
    """Run on a thread, so that the main one is free to answer a signal while a codec is busy."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    for number in _OTHER_ENDING_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup asks to go on.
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
    except OSError as error:  # Commands blame their own files, so this is from printing --help.
        _discard_standard_output()
        report(f"{error.filename or 'standard output'}: {error.strerror}")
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
