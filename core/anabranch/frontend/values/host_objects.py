"""Attributes of arrays, numbers, `NamedTuple`s and compile-time objects."""

from __future__ import annotations

import functools
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from anabranch.frontend.memory import indexing
from anabranch.frontend.memory.tables import lift
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.numbers import promotion
from anabranch.frontend.values.symbolic import NUMBER_CLASSES, Record, Subclassed, Thing, View, describe, tuple_class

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
    if isinstance(owner, Subclassed) and (name != "dtype" or user_classes.own(cx, owner, name) is not MISSING):
        owner = owner.original
    elif type(owner) in NUMBER_CLASSES:
        if name == "dtype":
            return promotion.type_of(cx, owner).dtype
        if name == "value" and user_classes.class_of(owner) is int:
            raise _missing(
                cx, owner, name, "an IntEnum that is passed or chosen at run time is its value: write int(x)"
            )
        raise _missing(cx, owner, name, "a number has `.dtype`, `.item()`, `.view(dtype)` and `.astype(dtype)`")
    elif isinstance(owner, tuple) and not hasattr(owner, "n_fields"):
        return _of_tuple(cx, owner, name, spelling)
    return lift(cx, _of_object(cx, owner, name, spelling), spelling)


def member_of(cx: Context, owner: Thing, name: str) -> Any:
    """What the class of a tuple has for `owner.name`, or `MISSING`."""
    if not isinstance(owner, Record):
        return MISSING
    if user_classes.own(cx, owner, "__getattribute__") is not MISSING:
        user_classes.pass_over(cx, owner.kind, "__getattribute__", "write properties instead")
    return user_classes.own(cx, owner, name)


def is_method(member: object) -> bool:
    return user_classes.is_descriptor(member) and not isinstance(member, user_classes.FIELD | property)


def _of_tuple(cx: Context, owner: tuple[Thing, ...], name: str, spelling: str) -> Thing:
    kind, member = tuple_class(owner), member_of(cx, owner, name)
    if isinstance(member, user_classes.FIELD):
        return member.__get__(owner)
    if isinstance(member, property):
        user_classes.pass_over_any(cx, type(member), ["__get__"], "use a plain property")
        return cx.frames[-1].invoke(member.fget, [owner])
    if user_classes.is_descriptor(member):
        hint = "call it at once" if callable(member) else "write it as a plain method or property"
        raise _missing(cx, owner, name, hint)
    if kind.__dictoffset__ and (member is not MISSING or user_classes.own(cx, owner, "__getattr__") is not MISSING):
        hint = f"a kernel cannot see what an instance holds besides its items: give {kind.__name__} `__slots__ = ()`"
        raise _missing(cx, owner, name, hint)
    if member is not MISSING:
        return lift(cx, member, spelling)
    if not hasattr(kind, name) and (found := user_classes.call(cx, owner, "__getattr__", name)) is not MISSING:
        return found
    fields = getattr(kind, "_fields", ())
    raise _missing(cx, owner, name, f"its fields are {', '.join(fields)}" if fields else None)


def _of_array(cx: Context, view: View, name: str) -> Thing:
    match name:
        case "shape":
            return view.shape
        case "ndim":
            return view.ndim
        case "size":
            return functools.reduce(functools.partial(indexing.multiply, cx), view.shape or (1,))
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
