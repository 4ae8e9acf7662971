"""Kernels in IPython: under its magics, and in modules that `%autoreload` updates."""

import json
import os
import subprocess
import sys

import pytest

SHELL = """
import json, os, pathlib, sys, time
import IPython

shell = IPython.InteractiveShell.instance()
library, results = pathlib.Path("library.py"), []
sys.path.insert(0, "")
shell.user_ns["results"] = results
for number, step in enumerate(json.loads(sys.argv[1])):
    if isinstance(step, list):
        library.write_text(library.read_text().replace(*step) if step[0] else step[1])
        os.utime(library, (time.time() + 10 * number,) * 2)
    else:
        shell.run_cell(step).raise_error()
pathlib.Path("results.json").write_text(json.dumps(results))
"""
START = """
import numpy as np
import anabranch as ab

def run(launch, *args):
    launch(out := np.zeros(1), *args)
    results.append(out[0])
"""
LIBRARY = """
from typing import NamedTuple

import anabranch as ab

BIAS = 0


class Box(NamedTuple):
    side: int

    def area(self):
        return self.side * 100


def helper(
    x,
):
    # A comment, so that its lines are not those of `ast.unparse`.
    if x > 0:
        pass
    return (x
        + 10)


@ab.kernel
def fill(out):
    out[0] = helper(1) + Box(1).area() + BIAS


def plain(out):
    out[0] = 5


wrapped = ab.kernel(plain)
"""


@pytest.fixture
def notebook(tmp_path):
    """Runs cells. A pair among them replaces one text with another in `library.py`. Gives what `run` found."""

    def run(*steps):
        environment = os.environ | {"IPYTHONDIR": str(tmp_path), "ANABRANCH_DEVICE": "sim"}
        command = [sys.executable, "-B", "-c", SHELL, json.dumps([START, *steps])]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "autoreload of" not in done.stderr
        return json.loads((tmp_path / "results.json").read_text())

    return run


def test_under_magics(notebook):
    def cell(magic, value):
        helper = f"def helper():\n    return {value}\n"
        return f"{magic}\n\n{helper}!true\n@ab.kernel\ndef fill(out):\n    out[0] = helper()\nrun(fill[1])"

    magics = ["%%time", "%%time", "%%timeit -n1 -r1", "%%capture", "%%prun -q", "%%prun -q y = 1", "%%capture\n%%time"]
    results = notebook(
        *(cell(magic, value) for value, magic in enumerate(magics)),
        "%%time\ndef early():\n    return 7",
        "%%time\ndef early2():\n    return 70",
        "%time late = lambda: 1",
        "def store(out, value):\n    out[0] = value",
        "%time run(ab.kernel(lambda out: store(out, early()))[1])",
        "if True:\n    %timeit -n 1 -r 1 run(ab.kernel(lambda out: store(out, early() + late()))[1])",
    )
    assert results == list(range(9))


@pytest.mark.parametrize("mode", ["2", "3"])
def test_autoreload(notebook, mode):
    launches = "run(fill[1]); run(kept); run(copy[1])"
    results = notebook(
        ["", LIBRARY],
        "from library import fill, wrapped",
        f"%load_ext autoreload\n%autoreload {mode}",
        "kept, copy = fill[1], fill.with_options(math='strict')",
        launches,
        ["+ 10)", "+ 20)"],
        launches,
        ["* 100", "* 200"],
        launches,
        ["+ 20)", "+ 30)"],
        ["helper(1)", "helper(2)"],
        launches,
        ["helper(2)", "helper(3)"],
        launches,
        ["+ 30)", "+ added())\n\n\ndef added():\n    return (40)"],
        launches,
        ["out[0] = 5", "out[0] = 6"],
        "run(wrapped[1])",
        ["@ab.kernel\ndef fill(out):", "@ab.kernel(group=1)\ndef fill(out, more: ab.Const[int] = 0):"],
        ["+ BIAS", "+ BIAS + len((0,) * more) + ab.group_size()"],
        "run(fill[1], 5)",
        ["def plain", "@ab.kernel\ndef new(out):\n    out[0] = BIAS\n\n\ndef plain"],
        "from library import new",
        ["BIAS = 0", "BIAS = 7"],
        "run(new[1])",
    )
    assert results == [value for value in (111, 121, 221, 232, 233, 243) for _ in range(3)] + [6, 249, 7]
