"""`ab.Native`, and the `native=` option."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from anabranch.errors import CompileError

_FOLDER_OPTION = r"(?:-I|--include-path(?:=|$))\s*(.*)"


class Native:
    """Hand-written code for one backend.

    Args:
        source: The text, or the `Path` of a file. A relative path starts from the present working directory.
        entry: The name of the entry point, if it is not that of the Python function.
        options: Options for the backend's compiler, one to a string.
        shared_bytes: Shared memory to give each group at launch, beyond what the source declares.
    """

    __slots__ = ("_entry", "_options", "_shared_bytes", "_source")

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        entry: str | None = None,
        options: Iterable[str] = (),
        shared_bytes: int = 0,
    ) -> None:
        if not (entry is None or (isinstance(entry, str) and re.fullmatch(r"[A-Za-z_:][\w:<>,*\- ]*", entry))):
            raise _refusal(ValueError, f"entry must be the name of a function, not {entry!r}")
        if isinstance(shared_bytes, bool) or not hasattr(shared_bytes, "__index__") or shared_bytes < 0:
            raise _refusal(ValueError, f"shared_bytes must be an integer, zero or more, not {shared_bytes!r}")
        self._source = _checked_source(source)
        self._entry = entry
        self._options = tuple(_with_absolute_folders(_checked_options(options)))
        self._shared_bytes = int(shared_bytes)

    @property
    def source(self) -> str | os.PathLike[str]:
        return self._source

    @property
    def entry(self) -> str | None:
        return self._entry

    @property
    def options(self) -> tuple[str, ...]:
        return self._options

    @property
    def shared_bytes(self) -> int:
        return self._shared_bytes

    def __repr__(self) -> str:
        shown = f"{len(self._source)} characters" if isinstance(self._source, str) else os.fspath(self._source)
        return f"<Native {shown}>"


class FlatNative(Native):
    """Source whose headers are in place already, so that no file is read for it."""

    __slots__ = ()


Variants: TypeAlias = tuple[tuple[str, Native], ...]


def read_variants(given: object) -> Variants:
    """The `native=` option, as pairs of a backend's name and its code."""
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise TypeError(given)
    variants: dict[str, Native] = {}
    for key, code in given.items():
        if not (isinstance(key, str) and re.fullmatch(r"[^\s:]+", key.strip())):
            raise _refusal(ValueError, f"the keys of native are the names of backends, such as 'cuda', not {key!r}")
        variants[key.strip().lower()] = code if isinstance(code, Native) else Native(code)
    return tuple(variants.items())


def _checked_source(source: object) -> str | os.PathLike[str]:
    if isinstance(source, os.PathLike):
        from pathlib import Path

        return Path(os.fsdecode(source)).absolute()
    if not isinstance(source, str):
        raise _refusal(TypeError, f"native source must be a str or a Path, not {type(source).__name__}")
    if re.fullmatch(r"[^\n(){};#]*\.\w+", source):
        raise _refusal(ValueError, f"{source!r} is not source text", f"for a file, write pathlib.Path({source!r})")
    return source


def _checked_options(options: object) -> list[str]:
    listed = list(options) if isinstance(options, Iterable) and not isinstance(options, str) else [None]
    if not all(isinstance(option, str) and "\0" not in option for option in listed):
        raise _refusal(TypeError, f"options must be a sequence of strings, not {options!r}", 'write ["-DN=4"]')
    return listed  # type: ignore[return-value]


def _with_absolute_folders(options: list[str]) -> Iterator[str]:
    """The options, with one spelling for each folder of headers, which a later change of directory leaves alone."""
    remaining = iter(options)
    for option in remaining:
        found = re.fullmatch(_FOLDER_OPTION, option)
        yield "-I" + os.path.abspath(found[1] or next(remaining, "")) if found else option


def _refusal(builtin: type[Exception], message: str, hint: str | None = None) -> CompileError:
    return CompileError.also(builtin)(message, code="bad-option", hint=hint)
