"""Python's operators on things of every sort."""

from __future__ import annotations

import ast
import enum
import functools
from collections.abc import Callable
from types import FunctionType, ModuleType

import numpy as np

from anabranch import ir
from anabranch.frontend.memory.indexing import as_number
from anabranch.frontend.model import stand_ins, user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.numbers import arithmetic, comparison, promotion
from anabranch.frontend.syntax import unsupported
from anabranch.frontend.values import tuple_values
from anabranch.frontend.values.symbolic import (
    FALSE,
    NUMBER_CLASSES,
    TRUE,
    Scalar,
    Subclassed,
    Thing,
    View,
    describe,
    scalar,
)

_COMPARABLE = (str, type, np.dtype, np.ufunc, enum.Enum, FunctionType, ModuleType, type(None), type(len))


def binary(cx: Context, symbol: str, a: Thing, b: Thing, literal: bool = False, in_place: bool = False) -> Thing:
    if (result := user_classes.operate(cx, symbol, a, b, in_place)) is not MISSING:
        return result
    if symbol == "@":
        raise unsupported.syntax(cx, ast.MatMult())
    if type(a) not in NUMBER_CLASSES or type(b) not in NUMBER_CLASSES:
        if isinstance(a, tuple) or isinstance(b, tuple):
            return tuple_values.combine(cx, symbol, a, b)
        a, b = as_number(cx, a, f"`{symbol}`"), as_number(cx, b, f"`{symbol}`")
    return arithmetic.binary(cx, symbol, a, b, literal)


def truth(cx: Context, thing: Thing) -> ir.Value:
    for name in ("__bool__", "__len__") if isinstance(thing, tuple) else ("__bool__",):
        if (result := user_classes.call(cx, thing, name)) is not MISSING:
            return promotion.truth(cx, as_number(cx, result, f"the result of `{name}`"))
    if isinstance(thing, tuple):
        return _known(len(thing) > 0)
    if isinstance(thing, _COMPARABLE):
        return _known(bool(thing))
    return promotion.truth(cx, as_number(cx, thing, "a condition"))


def compare(cx: Context, symbol: str, a: Thing, b: Thing, spelled: bool = False) -> Thing:
    """Any comparison, `is` and `in` included. It gives a bool, unless an operand's own method gives something else."""
    result = user_classes.operate(cx, symbol, a, b, spelled=spelled) if symbol in user_classes.COMPARISONS else MISSING
    return scalar(_compare(cx, symbol, a, b)) if result is MISSING else result


def _equal_items(cx: Context, a: Thing, b: Thing) -> ir.Value:
    return truth(cx, compare(cx, "==", a, b))


def _compare(cx: Context, symbol: str, a: Thing, b: Thing) -> ir.Value:
    if symbol in ("is not", "not in"):
        return cx.not_(_compare(cx, "is" if symbol == "is not" else "in", a, b))
    if symbol == "is":
        return _identical(cx, a, b)
    if symbol == "in":
        return _contains(cx, a, b)
    if symbol in ("==", "!=") and not (_is_numeric(a) and _is_numeric(b)):
        equal = _equal(cx, a, b)
        return equal if symbol == "==" else cx.not_(equal)
    return comparison.compare(cx, symbol, as_number(cx, a, f"`{symbol}`"), as_number(cx, b, f"`{symbol}`"))


def _known(holds: object) -> ir.Value:
    return TRUE if holds else FALSE


def _is_numeric(thing: Thing) -> bool:
    return type(thing) in NUMBER_CLASSES or isinstance(thing, View)


def _combine(operation: Callable[[ir.Value, ir.Value], ir.Value], values: list[ir.Value], empty: bool) -> ir.Value:
    """`all` or `any` of the values, which is a constant if any of them decides it."""
    if any(isinstance(value, ir.Const) and value.value != empty for value in values):
        return _known(not empty)
    return functools.reduce(operation, values) if values else _known(empty)


def _equal(cx: Context, a: Thing, b: Thing) -> ir.Value:
    if isinstance(a, tuple) and isinstance(b, tuple):
        if len(a) != len(b):
            return FALSE
        cx.step()
        return _combine(cx.and_, [_equal_items(cx, x, y) for x, y in zip(a, b, strict=True)], empty=True)
    if isinstance(a, _COMPARABLE) and isinstance(b, _COMPARABLE):
        return _known(a == b or stand_ins.alike(a, b))
    if isinstance(a, _COMPARABLE) or isinstance(b, _COMPARABLE):
        known, other = (a, b) if isinstance(a, _COMPARABLE) else (b, a)
        if type(other) in NUMBER_CLASSES or isinstance(other, tuple):
            user_classes.pass_over_any(cx, type(known), ["__eq__"], "compare one of its attributes, such as `.value`")
            return FALSE
    raise cx.error(code="bad-operand", message=f"{describe(a)} cannot be compared with {describe(b)}")


def _identical(cx: Context, a: Thing, b: Thing) -> ir.Value:
    if isinstance(a, Subclassed) and isinstance(b, Subclassed):  # a plain int may have been any member of an IntEnum
        a, b = a.original, b.original
    if isinstance(a, _COMPARABLE) or isinstance(b, _COMPARABLE) or (isinstance(a, bool) and isinstance(b, bool)):
        return _known(a is b or stand_ins.alike(a, b))
    raise cx.error(
        code="bad-operand",
        message="`is` compares only compile-time objects, such as None, dtypes and functions",
        hint="write `==`" if isinstance(a, Scalar) or isinstance(b, Scalar) else None,
    )


def _contains(cx: Context, item: Thing, container: Thing) -> ir.Value:
    if (result := user_classes.call(cx, container, "__contains__", item)) is not MISSING:
        return truth(cx, result)
    if isinstance(item, str) and isinstance(container, str):
        return _known(item in container)
    if not isinstance(container, tuple):
        raise cx.error(
            code="bad-operand",
            message=f"`in` needs a tuple, not {describe(container)}",
            hint="compare with the limits, as in `0 <= i < n`, or search in a loop",
        )
    return _combine(cx.or_, [_equal_items(cx, member, item) for member in container], empty=False)
