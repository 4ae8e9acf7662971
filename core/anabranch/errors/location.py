"""Places in the user's source, and the search of the stack for the user's own call."""

from __future__ import annotations

import functools
import itertools
import linecache
import sys
from contextvars import ContextVar
from types import CodeType
from typing import NamedTuple, TypeAlias

CallSite: TypeAlias = tuple[CodeType, int]
"""A code object and a bytecode offset: cheap enough to note at every launch, and resolved only for an error."""

fallback_site: ContextVar[CallSite | None] = ContextVar("anabranch.fallback_site", default=None)
"""The call that opened the active flow or scope, for errors raised with no frame of the user's on the stack."""

# Besides our own, these are the packages that call into the library on the user's behalf.
_library_packages = {"anabranch", "numpy", "torch"}
_library_packages |= {"asyncio", "concurrent", "contextlib", "copy", "functools", "multiprocessing", "pickle"}
_library_packages |= {"runpy", "threading"}


class Location(NamedTuple):
    """A place in the user's source: a span on one line. Columns count characters from zero."""

    filename: str
    """The name of the file."""
    lineno: int
    """The line's number, counted from 1."""
    column: int | None = None
    """The span's first column, or None for the start of the line."""
    end_column: int | None = None
    """The column after the span's last, or None for the end of the line."""
    line: str | None = None
    """The line's text as it was captured. If None, it is read from the file when shown."""

    @classmethod
    def from_bytes(cls, filename: str, lineno: int, start: int | None, end: int | None, line: str) -> Location:
        """Make a location from UTF-8 offsets, which is how `ast` and code objects count columns."""
        encoded = line.encode(errors="replace")
        column, end_column = (None if at is None else len(encoded[:at].decode(errors="ignore")) for at in (start, end))
        return cls(filename, lineno, column, end_column, line)

    @property
    def text(self) -> str:
        """The source that the span covers."""
        return self._whole_line()[self.column : self.end_column].strip()

    def render(self) -> str:
        """Return the file and line number, then the line with the span underlined."""
        heading = f'  File "{self.filename}", line {self.lineno}'
        line = self._whole_line().replace("\t", " ")
        if not line.strip():
            return heading
        indent = len(line) - len(line.lstrip())
        start = max(self.column or 0, indent)
        end = min(self.end_column or len(line), len(line))
        return f"{heading}\n    {line[indent:]}\n    {' ' * (start - indent)}{'^' * max(end - start, 1)}"

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}"

    def _whole_line(self) -> str:
        return (linecache.getline(self.filename, self.lineno) if self.line is None else self.line).rstrip()


def hide_package(name: str) -> None:
    """Count a top-level package, such as a backend's, as the library's, so that errors never point into it."""
    _library_packages.add(name)
    _is_library.cache_clear()


@functools.lru_cache(maxsize=4096)
def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _library_packages


def user_site() -> CallSite | None:
    """Return the innermost call that the user's own code made, or else the one that opened the active flow or scope."""
    frame = sys._getframe(1)
    while type(module := frame.f_globals.get("__name__")) is str and _is_library(module):
        if frame.f_back is None:
            return fallback_site.get()
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def locate(site: CallSite | None) -> Location | None:
    """Return the place in the source of a call site."""
    if site is None:
        return None
    code, offset = site
    lineno, end_lineno, start, end = next(itertools.islice(code.co_positions(), max(offset, 0) // 2, None))
    lineno = lineno or code.co_firstlineno
    line = linecache.getline(code.co_filename, lineno).rstrip()
    return Location.from_bytes(code.co_filename, lineno, start, end if end_lineno == lineno else None, line)


def user_location() -> Location | None:
    """Return the place in the source of the innermost call that the user's own code made."""
    return locate(user_site())
