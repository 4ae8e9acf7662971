"""Python's operators on symbolic values of every kind.

Each is tried in one order: the methods of the user's classes, the left operand's kind, the right operand's kind, and
then the operands as numbers, which is where most errors come from.
"""

from __future__ import annotations

import operator

from anabranch import ir
from anabranch.frontend.numbers import arithmetic
from anabranch.frontend.numbers.representation import Scalar, known
from anabranch.frontend.values import instances
from anabranch.frontend.values.scalars import enum_values
from anabranch.frontend.values.scalars.number_values import SymbolicNumber, bool_value, compare_as_numbers, number_value
from anabranch.frontend.values.symbolic import Operation, Symbolic, Translator


def unary(cx: Translator, operation: Operation, operand: Symbolic, role: str) -> Symbolic:
    """The result of `-`, `+`, `~` or `abs`, once the caller has tried the method of the user's class."""
    return operand.unary(cx, operation) or number_value(operand.as_number(cx, role)).unary(cx, operation)


def binary(cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic:
    """The result of an arithmetic or bitwise operator."""
    symbol = operation.symbol
    result = (
        instances.operate(cx, symbol, left, right, operation.in_place)
        or left.binary(cx, operation, left, right)
        or right.binary(cx, operation, left, right)
    )
    if result is not None:
        return result
    if symbol == "@":
        return cx.frames[-1].invoke(operator.matmul, [left, right])
    if hint := left.operator_hint or right.operator_hint:
        message = f"`{symbol}` does not apply to {left.describe()} and {right.describe()}"
        raise cx.error(code="bad-operand", message=message, hint=hint)
    a, b = left.as_number(cx, f"`{symbol}`"), right.as_number(cx, f"`{symbol}`")
    return number_value(arithmetic.binary(cx, symbol, a, b, operation.literal))


def compare(cx: Translator, symbol: str, left: Symbolic, right: Symbolic, spelled: bool = False) -> Symbolic:
    """The result of any comparison, `is` and `in` included. `spelled` says that the source has this very operator."""
    if symbol in ("is", "is not", "in", "not in"):
        holds = _identical(cx, left, right) if symbol in ("is", "is not") else right.contains(cx, left)
        return bool_value(cx.not_(holds) if "not" in symbol else holds)
    result = (
        instances.operate(cx, symbol, left, right, spelled=spelled)
        or left.compare(cx, symbol, left, right)
        or right.compare(cx, symbol, left, right)
    )
    if result is not None:
        return result
    if symbol in ("==", "!=") and not (left.is_number and right.is_number):
        raise cx.error(code="bad-operand", message=f"{left.describe()} cannot be compared with {right.describe()}")
    return compare_as_numbers(cx, symbol, left, right)


def _identical(cx: Translator, left: Symbolic, right: Symbolic) -> ir.Value:
    if (same := enum_values.identical(cx, left, right)) is not None:
        return same
    for operand in (left, right):
        if (holds := operand.identical(left, right)) is not None:
            return known(holds)
    at_run_time = any(isinstance(x, SymbolicNumber) and isinstance(x.number, Scalar) for x in (left, right))
    raise cx.error(
        code="bad-operand",
        message="`is` compares only compile-time objects, such as None, dtypes and functions",
        hint="write `==`" if at_run_time else None,
    )
