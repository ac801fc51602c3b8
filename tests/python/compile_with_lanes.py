"""Stands in for the host's compiler, and gives the solver the lanes of tests/data/lanes.h."""

import os
import re
import sys
from pathlib import Path

LANES = Path(__file__).resolve().parents[1] / "data/lanes.h"
OF_ONE_LANE = r"(?m)^(#define ZONO_LANES?|ZONO_FUNCTION \w+ zono_(sync|count|from_first_lane))\b.*$"

if __name__ == "__main__":
    source = Path(sys.argv[-3])
    text, removed = re.subn(OF_ONE_LANE, "", source.read_text())
    text, calls = re.subn(
        r"(?m)^  (zono_work\(&job, .*)$", r"zono_run_team([&] { real x[ZONO_N]; \1 });", text
    )
    assert (removed, calls) == (5, 1)
    source.write_text(LANES.read_text() + text)
    os.execvp("c++", ["c++", *sys.argv[1:]])
