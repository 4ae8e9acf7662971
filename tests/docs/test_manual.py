"""The Python blocks of each page run, in order, as one file. manual_pages.py says how to mark one that cannot."""

import ast
import os
import re
import subprocess
import sys

import needs
import pytest
from manual_pages import DOCS, PAGES, blocks_of


def examples_of(page):
    return [block for block in blocks_of(page) if block.language == "python" and block.mark is None]


def script_of(page):
    """Each line keeps its number, so a traceback points into the page."""
    script = ""
    for block in examples_of(page):
        script += "\n" * (block.line - 1 - script.count("\n")) + block.text
    return script


def lines_of(output):
    """Without the names of files, the numbers of lines, and which item faulted first."""
    return set(re.sub(r'File ".*"|line \d+|item \(.*\)', "", output).splitlines())


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path):
    """In a process of its own, since what `sim` reports depends on the work that it has had."""
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page), encoding="utf-8")
    runner = "import runpy, sys, anabranch; runpy.run_path(sys.argv[1]); anabranch.synchronize()"
    environment = {**os.environ, "ANABRANCH_DEVICE": "cpu"}
    command = [sys.executable, "-c", runner, script]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    missing = re.search("(ModuleNotFound|BackendUnavailable)Error: .*", run.stderr)
    needs.that(not missing, missing and missing[0])
    assert run.returncode == 0, run.stderr
    shown = "".join(block.text for block in blocks_of(page) if block.mark == "output")
    assert lines_of(shown) - {"..."} <= lines_of(run.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_block_is_well_formed(page):
    for block in blocks_of(page):
        place = f"{page.name}:{block.line}"
        assert " " not in block.language, f"{place}: plain MkDocs takes only a language after a fence"
        assert block.mark in (None, "not run", "listing", "output"), place
        if block.mark == "listing":
            assert block.text == (DOCS / block.detail).read_text(encoding="utf-8"), place
        elif block.language == "python":
            ast.parse(block.text, place)
