"""The text of source files. Earlier versions are kept, so that an edit does not take a function's source away."""

from __future__ import annotations

import contextlib
import linecache
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

Lines: TypeAlias = list[str]

_KEPT_VERSIONS = 8
_versions: dict[str, tuple[Lines, ...]] = {}


def candidates(function: FunctionType) -> Iterator[Lines]:
    """Each text that the function may have been compiled from, newest first."""
    code = function.__code__
    yield from versions(code.co_filename, function.__globals__)
    if typed_at_prompt := getattr(linecache, "_getlines_from_code", None):  # Python 3.13 files these by code object
        yield typed_at_prompt(code)
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        for argument in sys.orig_argv[1:]:
            yield split(argument.removeprefix("-c"))


def versions(filename: str, names: dict[str, Any]) -> tuple[Lines, ...]:
    """The texts that a file has been seen to have, newest first. `names` are its globals, which may name a loader."""
    if filename in linecache.cache:
        _keep(filename, linecache.getlines(filename, names))
        linecache.checkcache(filename)
    _keep(filename, linecache.getlines(filename, names))
    return _versions.get(filename, ())


def split(text: str) -> Lines:
    """Split text into lines as Python counts them; `str.splitlines` also breaks at form feeds and other separators."""
    return [line + "\n" for line in text.replace("\r\n", "\n").replace("\r", "\n").split("\n")]


def register(filename: str, lines: Lines) -> None:
    """Give text that is in no file a name, under which tracebacks and debuggers find it too."""
    linecache.cache[filename] = (sum(map(len, lines)), None, lines, filename)


def remember_helpers(function: FunctionType) -> None:
    """Keep the present text of every file with a function that this one may call, directly or not."""
    seen, pending = {function}, [function]
    while pending:
        for helper in _mentioned(pending.pop()):
            if helper not in seen:
                seen.add(helper)
                pending.append(helper)
    for helper in {helper.__code__.co_filename: helper for helper in seen}.values():
        versions(helper.__code__.co_filename, helper.__globals__)


def _mentioned(function: FunctionType) -> Iterator[FunctionType]:
    names = function.__code__.co_names
    pending = [*map(function.__globals__.get, names), *(function.__defaults__ or ()), *closure_of(function).values()]
    opened = set()
    while pending:
        value = pending.pop()
        if isinstance(value, FunctionType):
            yield value
        elif isinstance(value, ModuleType | type) and id(value) not in opened:
            opened.add(id(value))
            if getattr(value, "__name__", "").partition(".")[0] not in ("anabranch", "numpy"):
                pending += map(vars(value).get, names)


def closure_of(function: FunctionType) -> dict[str, object]:
    """The closure variables that have been assigned."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    return values


def _keep(filename: str, lines: Lines) -> None:
    known = _versions.get(filename, ())
    if lines and lines not in known:
        _versions[filename] = (lines, *known[: _KEPT_VERSIONS - 1])
