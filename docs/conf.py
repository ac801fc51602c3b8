"""Sphinx builds the manual from the pages here, the docstrings, the headers and the commands."""

import subprocess
import sys
from pathlib import Path

from docutils import nodes
from docutils.parsers.rst import Directive
from sphinx.application import Sphinx
from typer.main import get_group

import zono
from zono.cli import app

project = "Zono"
release = zono.__version__

extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
default_role = "py:obj"

autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"

ROOT = Path(__file__).resolve().parents[1]
breathe_default_project = "zono"
breathe_projects = {"zono": ROOT / "build/doxygen/xml"}


def read_headers(sphinx: Sphinx) -> None:
    subprocess.run(["doxygen", "docs/Doxyfile"], cwd=ROOT, check=True)


class Commands(Directive):
    """A section with each command's help."""

    def run(self) -> list[nodes.Node]:
        sections: list[nodes.Node] = []
        for name in get_group(app).commands:
            command = [sys.executable, "-m", "zono", name, "--help"]
            text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            block = nodes.literal_block(text, text, language="text")
            sections.append(nodes.section("", nodes.title(text=f"zono {name}"), block, ids=[name]))
        return sections


def setup(sphinx: Sphinx) -> None:
    sphinx.connect("builder-inited", read_headers)
    sphinx.add_directive("commands", Commands)
