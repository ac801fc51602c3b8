"""How the commands that solve many problems report those that failed."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zono.cli.conduct import Failure, warn

_CAUSES = {
    2: "ran out of iterations",
    3: "had no finite value at the start",
    4: "had no lower bound",
    6: "stalled",
    7: "left a parameter open",
}


def report_failures(path: Path, statuses: NDArray[Any], bad_start: str = _CAUSES[3]) -> None:
    """A warning, or a `Failure` if no problem succeeded."""
    counts = {status: np.count_nonzero(statuses == status) for status in _CAUSES}
    failures = sum(counts.values())
    if failures == 0:
        return
    words = _CAUSES | {3: bad_start}
    causes = ", ".join(
        f"{count} {words[status]} (status {status})" for status, count in counts.items() if count
    )
    message = f"{failures} of {len(statuses)} problems failed: {causes}"
    if failures == len(statuses):
        raise Failure(f"{path}: {message}")
    warn(path, message)
