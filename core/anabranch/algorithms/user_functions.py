"""The user's function in `reduce` and `scan`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from types import CellType, FunctionType
from typing import Any

from anabranch.algorithms.calls import Call
from anabranch.errors import Error

Operator = Callable[[Any, Any], Any]

_KEPT = 64
_seen: dict[Hashable, FunctionType] = {}


def operator_of(call: Call, fn: Operator) -> Operator:
    """The function for the kernels of a call."""
    if not callable(fn):
        message = f"{call.name} takes a function of two numbers first, not {type(fn).__name__}"
        raise Error.also(TypeError)(message, code="bad-argument", hint="write, say, `lambda a, b: a + b`")
    return first_alike(fn) if isinstance(fn, FunctionType) else fn


def first_alike(fn: FunctionType) -> FunctionType:
    """The function, or an earlier one that means the same.

    A lambda in a call is a new object each time, and would otherwise be translated each time.
    """
    if vars(fn):
        return fn
    meaning = _meaning(fn)
    if (earlier := _seen.get(meaning)) is not None and not vars(earlier) and _meaning(earlier) == meaning:
        return earlier
    if len(_seen) >= _KEPT:
        _seen.clear()
    _seen[meaning] = fn
    return fn


def _meaning(fn: FunctionType) -> Hashable:
    """A key made of identities. They stay valid since `_seen` holds the function, and are checked on each use."""
    cells = tuple(map(_contents, fn.__closure__ or ()))
    return id(fn.__code__), id(fn.__globals__), id(fn.__defaults__), id(fn.__kwdefaults__), cells


def _contents(cell: CellType) -> Hashable:
    try:
        value = cell.cell_contents
    except ValueError:  # not yet assigned
        return None
    return repr(value) if type(value) in (int, float) else id(value)
