"""All that a module file may name outside itself: the functions and types that are part of the kernel language."""

from __future__ import annotations

import builtins
import cmath
import collections.abc
import dataclasses
import itertools
import math
import numbers
import operator
import re
from typing import Any

import numpy as np

from anabranch import dtypes, language, random
from anabranch.frontend import SCALAR_METHODS, language_functions, plain_equivalent
from anabranch.modules import versions


def _is_internal(function: object) -> bool:
    """Whether only the front end calls a function that has a handler."""
    name, module = (str(getattr(function, part, "")) for part in ("__name__", "__module__"))
    is_of_list = getattr(function, "__objclass__", None) is list
    return name.startswith("_") or module.startswith("anabranch.frontend") or is_of_list


_LANGUAGE = (
    *(function for function in language_functions() if not _is_internal(function)),
    *(getattr(random, name) for name in random.__all__),
    *(value for value in vars(np).values() if isinstance(value, type) and issubclass(value, np.generic)),
    *(breakpoint, print),
    *(getattr(module, name) for module in (numbers, collections.abc) for name in module.__all__),
)
_HOMES = {
    "builtins": builtins,
    "math": math,
    "cmath": cmath,
    "itertools": itertools,
    "dataclasses": dataclasses,
    "numbers": numbers,
    "collections.abc": collections.abc,
    "operator": operator,
    "numpy": np,
    "numpy.ndarray": np.ndarray,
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

OPERATOR_METHODS = versions.FIRST_METHODS
"""The special methods that a class has among its `attributes`."""
TEXT_METHODS = ("__format__", "__str__", "__repr__")
LATER_METHODS = ("__index__", "__complex__", "__setitem__", "__reversed__", *TEXT_METHODS)
"""Those that it has among its `methods`."""
INITIALISERS = ("__new__", "__init__", "__post_init__")
_OF_ANY_VALUE = ("__class__", "__name__")

OVERRIDABLE = (*OPERATOR_METHODS, "_make", "_replace", *SCALAR_METHODS, "dtype")
"""The members that the front end supplies unless such a class has its own, whether or not any source spells them."""

TUPLE_MEMBERS = frozenset({"_asdict", "_field_defaults", "_fields"})
"""The members that every `NamedTuple` class has by itself, and that a file may not replace."""

NUMERIC_DTYPE = re.compile(r"[<>|][biufc][0-9]{1,2}")
MOST_FIELDS = 1024
_BFLOAT16 = "anabranch.bfloat16"  # Only a file that names it imports `ml_dtypes`.


def name_of(value: object) -> str | None:
    """The symbol of a function or a type of the language, such as "math.sqrt", or None for any other value."""
    if isinstance(value, type) and value.__name__ == "bfloat16" and issubclass(value, np.generic):
        return _BFLOAT16
    return _NAMES.get(id(plain_equivalent(value) or value))


def named(symbol: str) -> object | None:
    """The object of a symbol, or None if there is no such symbol."""
    return dtypes.bfloat16 if symbol == _BFLOAT16 else BY_NAME.get(symbol)


def spelling_of(dtype: np.dtype[Any]) -> str | None:
    """The text that a file has for a dtype, or None if it is not that of a number."""
    return "bfloat16" if dtypes.is_bfloat16(dtype) else dtype.str if NUMERIC_DTYPE.fullmatch(dtype.str) else None


def is_storable(name: str) -> bool:
    """Whether an attribute may be stored, and version 1 may spell it. One like `__globals__` or `_value_` may not."""
    return not (len(name) > 2 and name[0] == name[-1] == "_") or name in OPERATOR_METHODS


def is_special(name: str, is_outer: bool = True) -> bool:
    """Whether no stored text may spell a name, since through it a file could reach beyond the list above.

    `is_outer` says that it is a global, or follows one.
    """
    allowed = (*LATER_METHODS, *INITIALISERS, "__setattr__", *(() if is_outer else _OF_ANY_VALUE))
    return not is_storable(name) and name not in allowed
