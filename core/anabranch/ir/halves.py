"""Converts between floats and the bits of 16-bit floats, with no branch.

Nothing here rounds in floating point or makes a subnormal, so neither a math mode nor a device that flushes can change
a result. The bits of a half are the low 16 of an `I32`, as a load of `U16` gives them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from anabranch import dtypes
from anabranch.ir.builder import Builder
from anabranch.ir.opcodes import Opcode
from anabranch.ir.types import Type
from anabranch.ir.values import Const, Value


class _Format(NamedTuple):
    """A binary floating-point format: the widths of the two fields below its sign bit."""

    exponent_bits: int
    fraction_bits: int

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def infinity(self) -> int:
        """The bits of infinity. Those of a NaN are greater, without the sign."""
        return (1 << self.exponent_bits) - 1 << self.fraction_bits


_FLOAT16, _BFLOAT16, _FLOAT32 = _Format(5, 10), _Format(8, 7), _Format(8, 23)
_HIGH_WORD = _Format(11, 20)
"""The upper half of a float64."""


def widen(b: Builder, bits: Value, dtype: np.dtype[Any]) -> Value:
    """Return the float32 that the bits of a half stand for."""
    return b.bitcast(b.shl(bits, 16) if dtypes.is_bfloat16(dtype) else b.op(Opcode.UNPACK_HALF, bits), Type.F32)


def narrow(b: Builder, value: Value, dtype: np.dtype[Any]) -> Value:
    """Return the bits of the half that is nearest to a number, with ties to even. A float64 needs 64-bit integers."""
    half = _BFLOAT16 if dtypes.is_bfloat16(dtype) else _FLOAT16
    if value.type is Type.F64:  # of the low word, all that matters is whether it breaks a tie
        whole = b.bitcast(value, Type.I64)
        sticky = b.convert(b.ne(b.convert(whole, Type.I32), 0), Type.I32)
        return _rounded(b, b.or_(b.convert(b.shr(whole, 32), Type.I32), sticky), _HIGH_WORD, half)
    if value.type.is_integer and half is _BFLOAT16:  # an integer that a float32 does not hold is far beyond float16
        value = _shortened(b, value)
    word = b.bitcast(b.convert(value, Type.F32), Type.I32)
    return b.op(Opcode.PACK_HALF, word) if half is _FLOAT16 else _rounded(b, word, _FLOAT32, half)


def unpack_portably(b: Builder, bits: Value) -> Value:
    """Return the result of `UNPACK_HALF`, made of basic operations."""
    half, size = _FLOAT16, b.and_(bits, 0x7FFF)
    moved = b.shl(size, _FLOAT32.fraction_bits - half.fraction_bits)
    normal = b.add(moved, _FLOAT32.bias - half.bias << _FLOAT32.fraction_bits)
    subnormal = b.bitcast(b.mul(b.convert(size, Type.F32), 2.0 ** (1 - half.bias - half.fraction_bits)), Type.I32)
    finite = b.select(b.lt(size, 1 << half.fraction_bits), subnormal, normal)
    unsigned = b.select(b.lt(size, half.infinity), finite, b.or_(moved, _FLOAT32.infinity))
    return b.or_(unsigned, b.shl(b.xor(bits, size), 16))


def pack_portably(b: Builder, word: Value) -> Value:
    """Return the result of `PACK_HALF`, made of basic operations."""
    return _rounded(b, word, _FLOAT32, _FLOAT16)


def _rounded(b: Builder, word: Value, source: _Format, half: _Format) -> Value:
    """Return the bits of the half that is nearest to a float of 32 bits."""
    size = b.and_(word, 0x7FFF_FFFF)
    dropped = source.fraction_bits - half.fraction_bits
    if source.bias == half.bias:
        rounded = _shift_to_nearest(b, size, Const(dropped, Type.I32))
    else:  # below the half's least normal exponent, the leading bit joins the fraction and more bits are dropped
        least = source.bias - half.bias + 1
        exponent = b.min(b.shr(size, source.fraction_bits), least)
        rebased = b.sub(size, b.shl(b.sub(exponent, 1), source.fraction_bits))
        count = b.min(b.sub(least + dropped, exponent), source.fraction_bits + 2)
        rounded = b.min(_shift_to_nearest(b, rebased, count), half.infinity)
    quiet_nan = half.infinity | 1 << half.fraction_bits - 1
    return b.or_(b.select(b.gt(size, source.infinity), quiet_nan, rounded), b.and_(b.shr(word, 16), 0x8000))


def _shift_to_nearest(b: Builder, bits: Value, count: Value) -> Value:
    """Return `bits / 2**count`, with ties to even."""
    under_half = b.sub(b.shl(1, b.sub(count, 1)), 1)
    return b.shr(b.add(b.add(bits, under_half), b.and_(b.shr(bits, count), 1)), count)


def _shortened(b: Builder, integer: Value) -> Value:
    """An integer, rounded to odd if it is long: to few enough bits for a float32, and two more than a bfloat16 has."""
    size = b.abs(b.convert(integer, Type.F32))
    dropped: Value = Const(0, integer.type)
    for length in range(24, integer.type.bits, 14):
        dropped = b.select(b.ge(size, 2.0**length), (1 << length - 10) - 1, dropped)
    return b.and_(b.or_(integer, b.add(b.and_(integer, dropped), dropped)), b.not_(dropped))


def nearest(number: float, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """The half that is nearest to a Python number, as a 0-d array."""
    if isinstance(number, int):  # rounding to odd first leaves the second rounding the only one that counts
        dropped = max(number.bit_length() - 32, 0)
        number = float((number >> dropped | bool(number & (1 << dropped) - 1)) << dropped)
    with np.errstate(over="ignore"):
        return dtypes.to_bfloat16(number) if dtypes.is_bfloat16(dtype) else np.asarray(number, dtype)
