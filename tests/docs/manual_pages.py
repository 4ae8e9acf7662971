"""Reads the manual's pages and their fenced blocks.

A comment on the line above a fence says what the block is, if it is not an example to run:

    <!-- not run: needs a GPU -->
    <!-- listing: examples/tiny_backend/pyproject.toml -->
    <!-- output: of the example above -->

A listing is a copy of that file. The page's examples must print each line of an output, but for `...` and places.
"""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]

_FENCED = re.compile(
    r"^(?:<!-- (?P<mark>[a-z ]+): (?P<detail>[^\n]+) -->\n)?```(?P<language>[^\n]*)\n(?P<text>.*?)^```$", re.M | re.S
)


class Block(NamedTuple):
    language: str
    text: str
    line: int
    mark: str | None
    detail: str | None


def text_of(page):
    return (DOCS / page).read_text(encoding="utf-8")


def blocks_of(page):
    text = text_of(page)
    return [
        Block(line=text.count("\n", 0, found.start("text")) + 1, **found.groupdict())
        for found in _FENCED.finditer(text)
    ]


def first_cells(page):
    """What is in backticks in the first column of the page's tables."""
    cells = re.findall(r"^\|(.*?) \|", text_of(page), re.M)
    return [name for cell in cells for name in re.findall(r"`([^`]+)`", cell)]


def product_files():
    """The Python files that ship, less the rules of the conformance suite."""
    files = (path for folder in ("core", "backends", "plugins") for path in (ROOT / folder).rglob("*.py"))
    return [path for path in files if not path.name.startswith("test_")]
