"""The `tune=` option."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from anabranch.errors import CompileError
from anabranch.kernels.grids import Grid, read_group


class Configuration(NamedTuple):
    """One way to run a kernel: values for some of its `Const` parameters, and perhaps a group."""

    constants: tuple[tuple[str, Any], ...]
    group: Grid | None
    sets_group: bool

    def as_given(self) -> dict[str, Any]:
        return {**({"group": self.group} if self.sets_group else {}), **dict(self.constants)}


def read_configurations(given: object) -> tuple[Configuration, ...]:
    if given is None:
        return ()
    listed = list(given) if isinstance(given, Iterable) else []
    if not listed or not all(isinstance(each, Mapping) and all(type(key) is str for key in each) for each in listed):
        raise ValueError(given)
    return tuple(map(_read, listed))


def _read(given: Mapping[str, Any]) -> Configuration:
    try:
        group = read_group(given.get("group"))
    except (TypeError, ValueError):
        message = f"a group in tune must be None, or one to eight positive integers, not {given['group']!r}"
        raise CompileError.also(ValueError)(message, code="bad-option") from None
    return Configuration(tuple(item for item in given.items() if item[0] != "group"), group, "group" in given)
