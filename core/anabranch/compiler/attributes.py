"""Attributes of arrays, numbers, `NamedTuple`s and compile-time objects."""

from __future__ import annotations

import functools
from types import FunctionType, ModuleType

import numpy as np

from anabranch.compiler import arrays, promotion
from anabranch.compiler.constants import lift
from anabranch.compiler.context import Context
from anabranch.compiler.dependencies import MISSING
from anabranch.compiler.things import NUMBER_CLASSES, Thing, View, describe

_STABLE_PACKAGES = ("anabranch", "builtins", "math", "numpy", "operator")


def _is_stable(module_name: object) -> bool:
    """Whether a module's names are taken never to change, so that launches need not check them."""
    return str(module_name).partition(".")[0] in _STABLE_PACKAGES


def is_library(function: FunctionType) -> bool:
    return _is_stable(function.__globals__.get("__name__"))


def attribute(cx: Context, owner: Thing, name: str, spelling: str) -> Thing:
    """`owner.name`, which the user spelled as `spelling`."""
    if isinstance(owner, View):
        return _of_array(cx, owner, name)
    if type(owner) in NUMBER_CLASSES:
        if name == "dtype":
            return promotion.type_of(cx, owner).dtype
        raise _missing(cx, owner, name, "a number has `.dtype`, `.item()`, `.view(dtype)` and `.astype(dtype)`")
    if isinstance(owner, tuple) and not hasattr(owner, "n_fields"):
        fields = getattr(owner, "_fields", ())
        if name in fields:
            return owner[fields.index(name)]
        raise _missing(cx, owner, name, f"its fields are {', '.join(fields)}" if fields else None)
    return lift(cx, _of_object(cx, owner, name, spelling), spelling)


def _of_array(cx: Context, view: View, name: str) -> Thing:
    match name:
        case "shape":
            return view.shape
        case "ndim":
            return view.ndim
        case "size":
            return functools.reduce(functools.partial(arrays.multiply, cx), view.shape or (1,))
        case "dtype":
            return view.element.dtype
    raise _missing(cx, view, name, "in a kernel, an array has `.shape`, `.size`, `.ndim` and `.dtype`; loop over it")


def _of_object(cx: Context, owner: object, name: str, spelling: str) -> object:
    stable = isinstance(owner, np.dtype | np.finfo | np.iinfo) or (
        isinstance(owner, ModuleType) and _is_stable(owner.__name__)
    )
    try:
        value = getattr(owner, name, MISSING) if stable else cx.dependencies.read(spelling, "attribute", owner, name)
    except Exception as error:
        raise cx.error(code="bad-attribute", message=f"`{spelling}` raised {type(error).__name__}: {error}") from error
    if value is MISSING:
        raise _missing(cx, owner, name, None)
    return value


def _missing(cx: Context, owner: Thing, name: str, hint: str | None) -> Exception:
    return cx.error(code="bad-attribute", message=f"{describe(owner)} has no attribute `{name}` here", hint=hint)
