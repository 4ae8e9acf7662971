"""The sentences of the driver contract, as the manual gives them.

The reference pages are made from the docstrings of `anabranch.spi`, and tests/docs holds them to those.
"""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGES = {
    "interface.md": ("Hooks", "Observers", "Functions and modules", "Parts for a backend", "Helpers"),
    "interface-ir.md": ("Building IR", "Verifying, printing and storing"),
    "writing-a-backend.md": (),
}
"""For each page, the sections that are not about what a backend must do, but about plugins or the core's helpers."""

_NOT_PROSE = (
    r"(?ms)```.*?```|<!--.*?-->|^\|[^\n]*\n\|---[^\n]*|^(\*\*[^\n]*\*\*|Inherits from [^\n]*|(?<=\n\n)`[^`]*`)$"
)
"""Listings, comments, the heads of tables, captions, and the declarations in the reference."""
_MEMBER = re.compile(r"-   `(\w+)[^`]*`(?: \*\([a-z ]+\)\*)?(?:<br>| —)?")


def sentences(text):
    return [each for each in re.split(r"(?<=[.?]) (?=[A-Z`\"\[])", " ".join(text.split())) if each]


def of_section(text):
    """Each sentence, named after the first cell of its row in a table, or else after the name that it documents."""
    name = subject = ""
    for block in re.split(r"\n\n|\n(?=\| |- )", text):
        is_indented, block = block.startswith("    "), block.strip()
        if block.startswith("### "):
            name, block = block.strip("#` "), ""
        elif member := _MEMBER.match(block):
            subject, block = f"{name}.{member[1]}", block[member.end() :]
        elif block.startswith("|"):
            subject, *cells = block.strip("| ").split(" | ")
            block = "; ".join(cells)
        elif not is_indented:
            subject, block = name, block.removeprefix("- ")
        yield from (f"{subject}: {sentence}" if subject else sentence for sentence in sentences(block))


def of_page(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    text = re.sub(r"(?m)^(.+)\n-{3,}$", r"## \1", re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text))
    for section in re.split(r"(?m)^##? ", re.sub(_NOT_PROSE, "", text))[1:]:
        heading, _, body = section.partition("\n")
        if heading not in PAGES[page]:
            yield from of_section(body)


def contract():
    """Every sentence, in order."""
    return [sentence for page in PAGES for sentence in of_page(page)]
