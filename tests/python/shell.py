"""Running the `zono` command, and scripts, in processes of their own."""

import contextlib
import io
import os
import shlex
import subprocess
import sys
import textwrap

import imagecodecs

from zono.cli import app
from zono.cli.conduct import Failure

COMMAND = [sys.executable, "-m", "zono"]

# All that run with NumPy 1.26 are.
HAS_OLD_CODECS = tuple(map(int, imagecodecs.__version__.split(".")[:3])) < (2026, 3, 6)

# A shell starts a background job with Ctrl-C ignored, which its children inherit.
HEEDS_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"


def zono_command(*arguments, under=(), **options):
    return subprocess.run([*under, *COMMAND, *arguments], capture_output=True, text=True, **options)


def succeed(*arguments, command, warning=None, prints=False):
    result = zono_command(command, *arguments)
    assert (result.returncode, bool(result.stdout)) == (0, prints), result.stderr
    assert warning in result.stderr if warning else result.stderr == ""
    return result.stdout


def fail(*arguments, naming, command, **options):
    result = zono_command(command, *arguments, **options)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in naming), line


def run_here(line):
    """In this process, which is a hundred times as quick. Returns the exit status."""
    return app(shlex.split(line), prog_name="zono", standalone_mode=False) or 0


def status_here(line):
    """The exit status, and what a process would have said on standard error."""
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            return run_here(line), errors.getvalue()
        except Failure as failure:  # A batch reports its own.
            return 1, str(failure)


def refused_here(line, *naming):
    status, message = status_here(line)
    assert status == 1
    assert all(word in message for word in naming), message


def run_script(script, prelude="", **variables):
    """It must end well and say nothing."""
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", HEEDS_CTRL_C + prelude + textwrap.dedent(script)],
        capture_output=True,
        text=True,
        timeout=120,
        env={**os.environ, **variables},
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
