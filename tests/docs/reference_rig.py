"""Runs docs/interface_pages.py on the source, or on an edited copy of it."""

import runpy

from manual_pages import DOCS, ROOT

SCRIPT = runpy.run_path(str(DOCS / "interface_pages.py"))
Reference = SCRIPT["Reference"]


def edited_reference(folder, old, new):
    """The reference of a copy of the core and the manual, with a text replaced in the first file that has it."""
    paths = [*sorted(ROOT.glob("core/**/*.py")), *sorted(DOCS.glob("*.md"))]
    texts = {path: path.read_text(encoding="utf-8") for path in paths}
    edited = next(path for path in paths if old in texts[path])
    texts[edited] = texts[edited].replace(old, new)
    for path, text in texts.items():
        copy = folder / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text, encoding="utf-8")
    return Reference(folder)
