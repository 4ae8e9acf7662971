"""Finds the text of code that IPython compiled under a made-up name, or with made-up line numbers."""

from __future__ import annotations

import ast
import contextlib
import linecache
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from anabranch.frontend.source import ast_recovery, texts
from anabranch.frontend.source.texts import Lines

_MAGIC_CALLS = ("run_cell_magic", "run_line_magic")
_MOST_OPTION_WORDS = 12


def texts_of_magics(code: CodeType) -> Iterator[Lines]:
    """The texts that magics such as `%%time` ran, newest first. IPython keeps only the cells that call them."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_shell() if get_shell and code.co_filename.startswith("<") else None
    if shell is not None:
        for entry in reversed(list(linecache.cache.values())):
            if len(entry) == 4:  # the others are not loaded yet
                yield from map(texts.split, _given_to_magics(shell, "".join(entry[2]), code.co_name.strip("<>")))


def _given_to_magics(shell: Any, cell: str, name: str) -> Iterator[str]:
    if name not in cell or "get_ipython().run_" not in cell:
        return
    try:
        with ast_recovery.silenced():
            calls = [node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError):
        return
    for call in calls:
        strings = [arg.value for arg in call.args if isinstance(arg, ast.Constant) and isinstance(arg.value, str)]
        if getattr(call.func, "attr", None) in _MAGIC_CALLS and len(strings) > 1:
            for snippet in _snippets(*strings[1:3]):
                if name in snippet and (text := _as_python(shell, snippet)):
                    yield text
                    yield from _given_to_magics(shell, text, name)


def _snippets(line: str, body: str = "") -> Iterator[str]:
    """Each text that a magic may have run.

    Each magic has its own options, so code may start at any word of the line. `%%prun` joins that to the body.
    """
    yield body
    for word in list(re.finditer(r"\S+", line))[:_MOST_OPTION_WORDS]:
        yield line[word.start() :]
        if body:
            yield f"{line[word.start() :]}\n{body}"


def _as_python(shell: Any, snippet: str) -> str:
    with contextlib.suppress(SyntaxError, RuntimeError):
        return str(shell.input_transformer_manager.transform_cell(snippet))
    return ""


def files_of_patch(function: FunctionType) -> Iterator[tuple[str, Lines]]:
    """The files from which `%autoreload` may have taken a function, to compile it alone."""
    if "IPython.extensions.autoreload" not in sys.modules:
        return
    filename = function.__code__.co_filename
    if filename == "<string>":  # a function that is new to its module
        filename = str(function.__globals__.get("__file__", filename))
    for lines in texts.versions(filename, function.__globals__):
        yield filename, lines
