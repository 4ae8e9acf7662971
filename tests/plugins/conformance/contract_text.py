"""The sentences of the driver contract, as they stand in the manual and in the docstrings of `anabranch.spi`."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
MODULES = ("driver", "extensions", "native")
PAGES = {
    "interface.md": ("Hooks", "Building IR", "Helpers in `codegen`", "`CDialect`"),
    "writing-a-backend.md": (),
}
"""For each page, the sections that are not about what a backend must do, but about plugins or the core's helpers."""


def sentences(text):
    return [each for each in re.split(r"(?<=[.?]) (?=[A-Z`\"\[])|(?<=[.:]) - ", " ".join(text.split())) if each]


def of_module(name):
    """Each is named after its class, method or attribute."""

    def walk(node, path):
        subject = path
        for statement in node.body:
            match statement:
                case ast.Expr(ast.Constant(str() as text)):
                    yield from (f"{subject or name}: {sentence}" for sentence in sentences(text))
                case ast.ClassDef() | ast.FunctionDef():
                    yield from walk(statement, f"{path}.{statement.name}".lstrip("."))
                case ast.AnnAssign(ast.Name(target)) | ast.Assign([ast.Name(target)]):
                    subject = f"{path}.{target}".lstrip(".")

    return walk(ast.parse((ROOT / f"core/anabranch/spi/{name}.py").read_text(encoding="utf-8")), "")


def of_page(name):
    """A sentence in a table is named after the first cell of its row. Listings and the heads of tables are left out."""
    text = re.sub(r"(?s)```.*?```|<!--.*?-->", "", (ROOT / "docs" / name).read_text(encoding="utf-8"))
    text = re.sub(r"(?m)^(\|.*\n\|---.*|\*\*.*\*\*)$", "", re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text))
    for section in re.split(r"(?m)^#+ ", text)[1:]:
        heading, _, body = section.partition("\n")
        for block in [] if heading in PAGES[name] else re.split(r"\n\n|\n(?=\| |- )", body):
            if block.lstrip().startswith("|"):
                subject, *cells = block.strip().strip("| ").split(" | ")
                yield from (f"{subject}: {sentence}" for sentence in sentences("; ".join(cells)))
            else:
                yield from sentences(block.strip().removeprefix("- "))


def contract():
    """The sentences of each source, in order."""
    modules = {f"spi/{name}.py": [*of_module(name)] for name in MODULES}
    return modules | {name: [*of_page(name)] for name in PAGES}
