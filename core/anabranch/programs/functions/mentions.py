"""The names that a function's code mentions, and how it uses each. It reads bytecode, since there may be no source."""

from __future__ import annotations

import dis
import functools
from types import CodeType
from typing import Any, Literal, NamedTuple, TypeAlias

Use: TypeAlias = Literal["read", "measured", "tallied"]
"""A use that is "measured" takes only a shape or a dtype. One that is "tallied" only adds to a count or a log."""

_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME")
_CELLS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_READS = (*_GLOBALS, *_CELLS, "LOAD_ATTR", "BINARY_")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")
_USE_OF_ATTRIBUTE: dict[str, Use] = {
    **dict.fromkeys(("shape", "dtype", "ndim", "size"), "measured"),
    **dict.fromkeys(("append", "extend", "add"), "tallied"),
}


class Mentions(NamedTuple):
    """The names in some code, and in the functions and classes that it defines."""

    globals: dict[str, set[Use]]
    cells: dict[str, set[Use]]
    attributes: dict[str, set[Use]]
    """The names of attributes, and strings, which `getattr` may take."""
    dotted: set[tuple[str, str]]
    """Each `name.attribute`."""
    imports: set[tuple[int, str]]
    """The level and the name of each module that it imports."""


@functools.lru_cache(maxsize=1024)
def mentions_of(code: CodeType) -> Mentions:
    found = Mentions({}, {}, {}, set(), set())
    _read(code, found)
    return found


def _read(code: CodeType, found: Mentions) -> None:
    steps: list[Any] = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    # Only in `target += value` does a load have the same place in the source as a store.
    targets = {step.positions for step in steps if step.opname in _STORES and step.positions.col_offset is not None}
    updated = {step.positions for step in steps if step.opname.startswith(_READS) and step.positions in targets}
    items = {step.positions[::2] for step in steps if step.opname == "STORE_SUBSCR" and step.positions in updated}
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            found.imports.add((steps[at - 2].argval, step.argval))
        if step.opname not in (*_GLOBALS, *_CELLS, *_ATTRIBUTES):
            continue
        following = steps[at + 1]
        use: Use = "tallied" if step.positions in updated or step.positions[::2] in items else "read"
        if following.opname in _ATTRIBUTES:
            found.dotted.add((step.argval, following.argval))
            use = _USE_OF_ATTRIBUTE.get(following.argval, "read")
        names = found.globals if step.opname in _GLOBALS else found.cells if step.opname in _CELLS else found.attributes
        names.setdefault(step.argval, set()).add(use)
    constants = list(code.co_consts)
    for constant in constants:
        if isinstance(constant, CodeType):
            _read(constant, found)
        elif isinstance(constant, tuple | frozenset):
            constants += constant
        elif isinstance(constant, str) and constant.isidentifier():
            found.attributes.setdefault(constant, set()).add("read")
