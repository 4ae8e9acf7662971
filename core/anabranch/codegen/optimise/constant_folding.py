"""Constant folding: computes the operations whose operands are all constants."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from anabranch.ir import Const, Opcode, Type

_EXACT_FLOAT = 1 << 53


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# Rounding a float64 result to float32 gives the correctly rounded float32 one for each of these.
_FUNCTIONS: dict[Opcode, Callable[..., Any]] = {
    Opcode.ADD: operator.add,
    Opcode.SUB: operator.sub,
    Opcode.MUL: operator.mul,
    Opcode.DIV: operator.truediv,
    Opcode.NEG: operator.neg,
    Opcode.ABS: abs,
    Opcode.SQRT: math.sqrt,
    Opcode.COPYSIGN: math.copysign,
    Opcode.QUOT: _quotient,
    Opcode.REM: lambda a, b: a - b * _quotient(a, b),
    Opcode.FLOORDIV: operator.floordiv,
    Opcode.MOD: operator.mod,
    Opcode.WRAP: lambda index, length: index + length if index < 0 else index,
    Opcode.MIN: min,
    Opcode.MAX: max,
    Opcode.AND: operator.and_,
    Opcode.OR: operator.or_,
    Opcode.XOR: operator.xor,
    Opcode.NOT: lambda a: not a if isinstance(a, bool) else ~a,
    Opcode.SHL: lambda a, b: a << min(b, 64),
    Opcode.SHR: operator.rshift,
    Opcode.EQ: operator.eq,
    Opcode.NE: operator.ne,
    Opcode.LT: operator.lt,
    Opcode.LE: operator.le,
}
TOTAL_ON_INTEGERS = frozenset({*_FUNCTIONS, Opcode.POPCOUNT, Opcode.BITCAST, Opcode.CONVERT})
"""The opcodes for which, on integers, `evaluate` returns None only where the IR leaves the result unspecified."""


def evaluate(opcode: Opcode, args: Sequence[Const], type: Type) -> Const | None:
    """Return an operation's result, or None for what is left to run time: maths functions, NaNs and undefined cases."""
    operands = [arg.value for arg in args]
    first = operands[0]
    if any(operand != operand for operand in operands):
        return None
    try:
        if opcode in _FUNCTIONS:
            result = _FUNCTIONS[opcode](*operands)
        elif opcode is Opcode.POPCOUNT:
            result = (int(first) % (1 << type.bits)).bit_count()
        elif opcode is Opcode.BITCAST:
            result = args[0].type.dtype.type(first).view(type.dtype).item()
        elif opcode is Opcode.SATURATE:
            result = min(max(first, type.lowest), type.highest)
        elif opcode is Opcode.CONVERT and not (type is Type.F32 and abs(first) > _EXACT_FLOAT):
            result = first
        else:
            return None
        return Const(result, type) if result == result else None
    except (ArithmeticError, ValueError):
        return None
