"""All that a module file may name outside itself: the functions and types that are part of the kernel language."""

from __future__ import annotations

import builtins
import math
import operator
import re

import numpy as np

from anabranch import language, random
from anabranch.frontend import LANGUAGE_FUNCTIONS, NUMBER_METHODS, SCALAR_METHODS

_LANGUAGE = (
    *LANGUAGE_FUNCTIONS,
    *(getattr(random, name) for name in random.__all__),
    *(value for value in vars(np).values() if isinstance(value, type) and issubclass(value, np.generic)),
    *(breakpoint, print, range),
)
_HOMES = {
    "builtins": builtins,
    "math": math,
    "operator": operator,
    "numpy": np,
    "numpy.linalg": np.linalg,
    "anabranch": language,
    "anabranch.random": random,
}
_IDS = frozenset(map(id, _LANGUAGE))

BY_NAME: dict[str, object] = {
    f"{home}.{name}": value
    for home, module in _HOMES.items()
    for name, value in vars(module).items()
    if id(value) in _IDS and not name.startswith("_")
}
"""The object for each symbol."""
# Of an object's several names, its own comes last and so is kept: `int64`, and not `intp`.
_NAMES = {
    id(value): name
    for name, value in sorted(
        BY_NAME.items(), key=lambda entry: entry[0].rpartition(".")[2] == getattr(entry[1], "__name__", None)
    )
}

OPERATOR_METHODS = (
    *NUMBER_METHODS,
    *("__getitem__", "__len__", "__contains__", "__iter__", "__call__", "__init__"),
)
"""The special methods that a kernel looks for in a subclass of tuple, int or float."""

OVERRIDABLE = (*OPERATOR_METHODS, "_make", "_replace", *SCALAR_METHODS, "dtype")
"""The members that the front end supplies unless such a class has its own, whether or not any source spells them."""

TUPLE_MEMBERS = frozenset({"_asdict", "_field_defaults", "_fields"})
"""The members that every `NamedTuple` class has by itself, and that a file may not replace."""

NUMERIC_DTYPE = re.compile(r"[<>|][biufc][0-9]{1,2}")


def name_of(value: object) -> str | None:
    """The symbol of a function or a type of the language, such as "math.sqrt", or None for any other value."""
    return _NAMES.get(id(value))


def is_special(name: str) -> bool:
    """Whether a name is like `__globals__` or `_value_`. Through those a file could reach beyond the list above."""
    return len(name) > 2 and name[0] == name[-1] == "_" and name not in OPERATOR_METHODS
