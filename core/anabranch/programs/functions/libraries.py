"""Tells the user's objects, which are watched part by part, from libraries', which are compared whole."""

from __future__ import annotations

import inspect
import pickle
import sys
from collections.abc import Hashable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from anabranch.frontend.model.dependencies import is_stable
from anabranch.programs.functions import trees

SCALARS = (int, float, complex, str, bytes)


def is_users(module_name: object, own_package: str) -> bool:
    """Whether a module is the user's, or of a library of kernels. `own_package` is that of the fused function."""
    name = str(module_name)
    package = name.partition(".")[0]
    if is_stable(name) or (package != own_package and package.startswith("anabranch_")):
        return False
    if package in (own_package, "__main__"):
        return True
    names = getattr(sys.modules.get(name), "__dict__", {})
    is_installed = "-packages" in str(names.get("__file__"))
    return package not in sys.stdlib_module_names and (not is_installed or any(map(_is_ours, list(names.values()))))


def is_known_by_identity(value: object) -> bool:
    """Whether a value is code, or a handle such as a device, so that it means the same while it is the same object."""
    is_code = inspect.isroutine(value) or isinstance(value, type | np.ufunc | ModuleType)
    return is_code or _is_ours(value) or (callable(value) and hasattr(value, "__wrapped__"))


def has_equality(kind: Any) -> bool:
    """Whether a class compares its instances by value."""
    return kind.__eq__ is not object.__eq__


def _is_ours(value: object) -> bool:
    module = value.__name__ if type(value) is ModuleType else type(value).__module__
    return str(module).partition(".")[0] == "anabranch"


def measures_of(array: Any) -> Hashable:
    return np.shape(array), getattr(array, "dtype", None)


def state_of(value: Any) -> Hashable:
    """All that can be seen of a library's object, such as a table or a random generator; or None."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, value.tobytes()
    if isinstance(value, SCALARS):
        base: Any = next(base for base in SCALARS if isinstance(value, base))
        return trees.plain_key(base.__getnewargs__(value))
    try:
        return None if isinstance(value, Iterator) else pickle.dumps(value)
    except Exception:
        return None
