"""Every Python snippet of the manual runs; those of one page share their names."""

import re
from pathlib import Path

import pytest

import zono

ROOT = Path(__file__).parents[2]


def snippets(page):
    return re.findall(r"(?s)```python\n(.*?)```", page.read_text())


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if snippets(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page):
    pytest.importorskip("torch")
    threads = zono.get_num_threads()
    exec(compile("\n".join(snippets(page)), page.name, "exec"), {})
    zono.set_num_threads(threads)
