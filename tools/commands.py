"""Running other programs."""

import subprocess
import sys
from pathlib import Path
from typing import Any


def run(*command: str | Path, **options: Any) -> str:
    """Returns what it printed. If it fails, this shows that and exits."""
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}\nThis failed: {' '.join(map(str, command))}")
    return str(result.stdout)
