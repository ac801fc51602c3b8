"""Draws the manual's pictures, by running the snippets of the pages that show them."""

import contextlib
import re
from pathlib import Path
from typing import Any

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"

STYLE: dict[Any, Any] = {
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "savefig.dpi": 110,
    **dict.fromkeys(("axes.spines.top", "axes.spines.right"), False),
}


def main() -> None:
    for page in sorted(DOCS.glob("*.md")):
        text = page.read_text()
        if "(pictures/" in text:
            code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", text))
            with contextlib.chdir(DOCS / "pictures"), pyplot.rc_context(STYLE):
                exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
            pyplot.close("all")


if __name__ == "__main__":
    main()
