"""A kernel's source is found wherever people keep it, and is never some other text."""

import doctest
import functools
import importlib
import itertools
import linecache
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import anabranch as ab
from anabranch import frontend

HEAD = "import anabranch as ab\n"
FILL = "def fill(out):\n    out[ab.index()] = 7\n"
RUN = "import numpy as np\nout = np.zeros(1)\nab.kernel(fill)[1](out)\nprint(out[0])\n"
_numbers = itertools.count()


@pytest.fixture(autouse=True)
def _on_the_simulator():
    with ab.device("sim"):
        yield


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Saves text as a new module, in a folder with an awkward name, and imports it."""
    folder = tmp_path / "größe {0}"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def save_and_import(data):
        name = f"saved_{next(_numbers)}"
        (folder / f"{name}.py").write_bytes(data if isinstance(data, bytes) else data.encode())
        importlib.invalidate_caches()
        return importlib.import_module(name)

    return save_and_import


def result(function):
    out = np.zeros(1)
    (function if isinstance(function, ab.Kernel) else ab.kernel(function))[1](out)
    return out[0]


def edit(module, old, new):
    with open(module.__file__, "r+", encoding="utf-8") as file:
        text = file.read().replace(old, new) + "# edited\n"
        file.seek(0)
        file.write(text)
        file.truncate()
    linecache.clearcache()


def python(*arguments, stdin=None):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60, check=False)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "data",
    [
        (HEAD + FILL).replace("\n", "\r\n"),
        (HEAD + FILL).replace("\n", "\r"),
        HEAD + FILL.replace("    ", "\t"),
        "\ufeff" + FILL + HEAD,
        f"# coding: latin-1\n{HEAD}def fill(out):\n    größe = 7  # é\n    out[0] = größe".encode("latin-1"),
        f"{HEAD}\f\ndef fill(out):\n    '\u2028'\n    out[0] = 7",
        "# coding: shift_jis\r\ndef fill(out):\r\n\t表 = 7  # ソ\r\n\tout[0] = 表".encode("shift_jis"),
        "def fill(out):\n    \ufb01ve = 5\n    out[0] = five + 2",
        "def fill(out): out[0] = 7",
        "def fill(\n    out,\n):\n    '''Doc\nstring'''\n# comment\n    out[0] = (\n3 +\n4)\n    return\n    '''\nx'''",
        "def fill(out):\n    out[0] = 3 + \\\n4\n    if 0:\n        pass\n",
        "if True:\n  if True:\n    def fill(out):\n      out[0] = 7\n  else:\n    pass",
        "def fill(out):\n    out[0] = 1\ndef fill(out):\n    out[0] = 7",
        "class Outer:\n    @staticmethod\n    def fill(out):\n        __k = 7\n        out[0] = __k\nfill = Outer.fill",
        "class Outer:\n    def make(self, __k):\n        def fill(__out):\n            __out[0] = __k\n"
        "        return fill\nfill = Outer().make(7)",
        "def same(f): return f\n@same\n\n@(\nsame)\ndef fill(out):\n    out[0] = 7",
        "from numpy import dtype\nfrom math import pi as D\nD = dtype('f4')\ndef fill(out):\n    out[0] = D.type(7)",
        "from numpy import float32\nimport numpy\nnp = numpy\n"
        "def fill(out):\n    out[0] = np.clip(numpy.sqrt(float32(49)), a_min=0, a_max=9)",
        "one, six = lambda: 1, lambda: 6\ndef fill(out):\n    out[0] = one() + six()",
        "add = lambda a: lambda b: a + b\nplus = add(3)\ndef fill(out):\n    out[0] = plus(4)",
        "fs = (lambda a, b: a - b, lambda b, a: a - b)\ndef fill(out):\n    out[0] = fs[1](2, 9)",
    ],
)
def test_as_people_save_them(load, data):
    assert result(load(data).fill) == 7


def test_in_a_zip_file(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as bundle:
        bundle.writestr("zipped_kernels.py", HEAD + FILL)
    monkeypatch.syspath_prepend(tmp_path / "bundle.zip")
    assert result(importlib.import_module("zipped_kernels").fill) == 7


def test_in_a_test_whose_asserts_were_rewritten():
    def fill(out):
        assert len(out) == 1, "one"
        out[0] = 7 if len(out) < 2 else -1

    assert result(fill) == 7


def test_a_wrapper_is_compiled_with_what_it_wraps():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            function(*args, **kwargs)
            args[0][0] *= 2

        return wrapper

    @ab.kernel
    @doubled
    def fill(out, *, value: ab.int32 = 7):
        out[0] = value

    assert result(fill) == 14


def test_edits_after_the_definition_change_nothing(load):
    helpers = load("def seven():\n    return 7\n")
    text = f"import {helpers.__name__} as h\n@ab.kernel\ndef fill(out):\n    out[0] = h.seven() + later()\n"
    module = load(HEAD + text + "def later():\n    return 10\n")
    edit(helpers, "7", "8")
    edit(module, "10", "20")
    assert result(module.fill) == 17


@pytest.mark.parametrize(("old", "new"), [("7", "8"), ("<", ">"), ("def fill", "\ndef fill"), ("break", "pass")])
def test_an_edit_before_the_definition_is_noticed(load, old, new):
    module = load("def fill(out):\n    while out[0] < 7:\n        out[0] = 7\n        break\n")
    edit(module, old, new)
    with pytest.raises(ab.CompileError, match="kernel_from_source"):
        ab.kernel(module.fill)


def test_a_reloaded_module_gives_its_new_source(load):
    module = load(HEAD + FILL)
    old = module.fill
    assert result(old) == 7
    edit(module, "7", "88")
    assert (result(importlib.reload(module).fill), result(old)) == (88, 7)


def test_exec_never_borrows_the_source_of_a_file_with_its_name(load):
    names = {"ab": ab}
    exec(compile(HEAD + FILL.replace("7", "8"), load(HEAD + FILL).__file__, "exec"), names)
    with pytest.raises(ab.CompileError, match="kernel_from_source") as caught:
        ab.kernel(names["fill"])
    assert caught.value.location.filename == __file__


def test_in_a_notebook_cell(monkeypatch):
    lines = FILL.splitlines(keepends=True)
    monkeypatch.setitem(linecache.cache, "<ipython-input-1-abc>", (len(FILL), None, lines, "<ipython-input-1-abc>"))
    names = {"ab": ab}
    exec(compile(FILL, "<ipython-input-1-abc>", "exec"), names)
    assert result(names["fill"]) == 7


def test_in_ipython(tmp_path, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)  # IPython warns if that is another Python's.
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [
        HEAD + "import asyncio\ndef seven(): return 6",
        "%pwd\nawait asyncio.sleep(0)\ndef fill(out):\n    out[0] = seven()\nkernel = ab.kernel(fill)",
        RUN,
        "def seven(): return 7",
        "kernel[1](out)\nprint(out[0])",
        "%%capture\ndef fill(out):\n    out[0] = 8",
        RUN,
    ]
    script = f"import IPython\nfor cell in {cells!r}:\n    IPython.InteractiveShell.instance().run_cell(cell, True)"
    assert python("-c", script).split() == ["6.0", "7.0", "8.0"]


def test_in_a_doctest():
    examples = ">>> def fill(out):\n...     out[0] = 7\n>>> float(result(fill))\n7.0"
    test = doctest.DocTestParser().get_doctest(examples, {"result": result}, "page", "page.md", 0)
    assert doctest.DocTestRunner(verbose=False).run(test) == (0, 2)


def test_a_failed_assert_is_a_fault_under_python_o(tmp_path):
    (script := tmp_path / "größe.py").write_text(f"{HEAD}{FILL}    assert out[0] == 8, 'acht'\n{RUN}")
    assert "assertion failed: acht" in python("-O", str(script))


def test_on_the_command_line_and_with_asserts_stripped():
    assert python("-OO", "-c", HEAD + FILL + "    'doc'\n    assert out[0] == 7\n" + RUN) == "7.0\n"


def test_on_standard_input_the_error_says_what_to_do():
    assert "ab.kernel_from_source" in python("-", stdin=HEAD + FILL + RUN)


def test_postponed_annotations_see_local_names(load):
    module = load(
        f"from __future__ import annotations\n{HEAD}from anabranch import frontend\n"
        "def make(F):\n    def k(a: F, b: ab.Array[F], c: 'ab.Const[int]', d: ab.In[F], e, f: str): pass\n"
        "    return frontend.capture(k)\n"
    )
    assert list(module.make(np.int8).annotations.values()) == [
        ("scalar", np.int8),
        ("array", np.int8),
        ("const", int),
        ("in", np.int8),
        ("any", None),
        ("any", None),
    ]


def test_an_annotation_that_cannot_be_evaluated():
    with pytest.raises(ab.CompileError, match="Missing"):
        ab.kernel_from_source("def k(a: 'Missing'): pass")


@pytest.mark.parametrize("value", [len, 3, functools.partial(max, 1), str])
def test_only_functions_are_kernels(value):
    with pytest.raises(ab.CompileError, match="Python function"):
        frontend.capture(value)
