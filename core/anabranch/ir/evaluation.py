"""The meaning of each operation, as a function on NumPy scalars and arrays. It shares no code with the passes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from anabranch.ir.opcodes import MATHS, Opcode
from anabranch.ir.statements import Op
from anabranch.ir.types import Type

Varying: TypeAlias = Any
"""An array with an entry for each item, or one NumPy scalar for them all."""
Function: TypeAlias = Callable[..., Varying]

_JUNK = 0x7FFF_7FFF_7FFF_7FFF


def evaluator(op: Op) -> Function:
    """Return the function from an operation's operands to its result, on NumPy scalars and arrays.

    Call that function with NumPy's warnings off.
    """
    if op.opcode in _PLAIN:
        return _PLAIN[op.opcode]
    if op.opcode in _TYPED:
        return partial(_TYPED[op.opcode], op.type)
    maths = _MATHS[op.opcode]
    if op.type is Type.F64:
        return maths
    # NumPy's own float32 functions are several ULP out on some processors.
    return lambda *args: maths(*[arg.astype(np.float64) for arg in args]).astype(np.float32)


def _choose(condition: Varying, if_true: Varying, if_false: Varying) -> Varying:
    if type(condition) is np.ndarray:
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def _specified(condition: Varying, result: Varying, type: Type) -> Varying:
    """Return `result` where the IR specifies it, and elsewhere a number that nothing could rely on by luck."""
    return _choose(condition, result, type.dtype.type(_JUNK & type.highest))


def _quot(type: Type, a: Varying, b: Varying) -> Varying:
    return _specified(_divisible(type, a, b), (a - np.fmod(a, b)) // b, type)


def _rem(type: Type, a: Varying, b: Varying) -> Varying:
    return _specified(_divisible(type, a, b), np.fmod(a, b), type)


def _divisible(type: Type, a: Varying, b: Varying) -> Varying:
    return (b != 0) & ((a != type.lowest) | (b != -1))


def _floor_division(divide: Function, type: Type, a: Varying, b: Varying) -> Varying:
    return _specified(b != 0, divide(a, b), type)


def _shift(shift: Function, type: Type, a: Varying, count: Varying) -> Varying:
    return _specified((count >= 0) & (count < type.bits), shift(a, count), type)


def _fits(type: Type, whole: Varying) -> Varying:
    # Both limits are powers of two or zero, so any float type holds them exactly.
    return (whole >= float(type.lowest)) & (whole < float(type.highest + 1))


def _convert(type: Type, a: Varying) -> Varying:
    if a.dtype.kind == "f" and type.is_integer:
        return _specified(_fits(type, np.trunc(a)), a.astype(type.dtype), type)
    return a.astype(type.dtype)


def _saturate(type: Type, a: Varying) -> Varying:
    number = type.dtype.type
    limit = _choose(a > 0, number(type.highest), _choose(a < 0, number(type.lowest), number(0)))
    return _choose(_fits(type, np.trunc(a)), a.astype(type.dtype), limit)


def _popcount(type: Type, a: Varying) -> Varying:
    return np.bitwise_count(a.view(f"u{type.nbytes}")).astype(type.dtype)


def _each(scalar: Callable[..., float], arity: int) -> Function:
    """Return a function on arrays that applies a function of Python floats to each entry."""
    ufunc = np.frompyfunc(scalar, arity, 1)
    return lambda *args: np.asarray(ufunc(*args), np.float64)[()]


def _fused(type: Type, a: Any, b: Any, c: Any) -> float:
    """Return `a * b + c` as a float that gives the correctly rounded result when it is converted to `type`."""
    from fractions import Fraction  # slow to import, and seldom needed

    a, b, c = float(a), float(b), float(c)
    if not (math.isfinite(a) and math.isfinite(b)):
        return float(a * b + c)
    if not math.isfinite(c):
        return float(c)
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if not exact:
        return float(a * b + c)
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if type is Type.F32 and nearest != exact and not np.float64(nearest).view(np.int64) & 1:
        # Rounding to odd first makes the second rounding, to float32, the only one that counts.
        return math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return nearest


def _fma(type: Type, *args: Varying) -> Varying:
    return _each(partial(_fused, type), 3)(*args).astype(type.dtype)


_PLAIN: dict[Opcode, Function] = {
    Opcode.ADD: operator.add,
    Opcode.SUB: operator.sub,
    Opcode.MUL: operator.mul,
    Opcode.NEG: operator.neg,
    Opcode.ABS: operator.abs,
    Opcode.DIV: operator.truediv,
    Opcode.MIN: np.minimum,
    Opcode.MAX: np.maximum,
    Opcode.AND: operator.and_,
    Opcode.OR: operator.or_,
    Opcode.XOR: operator.xor,
    Opcode.NOT: operator.invert,
    Opcode.EQ: operator.eq,
    Opcode.NE: operator.ne,
    Opcode.LT: operator.lt,
    Opcode.LE: operator.le,
    Opcode.SELECT: _choose,
    Opcode.SQRT: np.sqrt,
    Opcode.FLOOR: np.floor,
    Opcode.CEIL: np.ceil,
    Opcode.TRUNC: np.trunc,
    Opcode.RINT: np.rint,
    Opcode.COPYSIGN: np.copysign,
    Opcode.WRAP: lambda index, length: _choose(index < 0, index + length, index),
    Opcode.UNPACK_HALF: lambda a: a.astype(np.uint16).view(np.float16).astype(np.float32).view(np.int32),
    Opcode.PACK_HALF: lambda a: a.view(np.float32).astype(np.float16).view(np.uint16).astype(np.int32),
    Opcode.MULADD: lambda a, b, c: a * b + c,
}

_TYPED: dict[Opcode, Function] = {
    Opcode.QUOT: _quot,
    Opcode.REM: _rem,
    Opcode.FLOORDIV: partial(_floor_division, operator.floordiv),
    Opcode.MOD: partial(_floor_division, operator.mod),
    Opcode.SHL: partial(_shift, operator.lshift),
    Opcode.SHR: partial(_shift, operator.rshift),
    Opcode.CONVERT: _convert,
    Opcode.BITCAST: lambda type, a: a.view(type.dtype),
    Opcode.SATURATE: _saturate,
    Opcode.POPCOUNT: _popcount,
    Opcode.FMA: _fma,
}

_MATHS: dict[Opcode, Function] = {
    **{opcode: getattr(np, opcode) for opcode in MATHS if hasattr(np, opcode)},
    Opcode.POW: np.float_power,  # `np.pow` takes a square root for 0.5, which differs at -0.0 and -inf
    Opcode.ERF: _each(math.erf, 1),
    Opcode.ERFC: _each(math.erfc, 1),
}
