"""float16 and bfloat16, which are only stored: a number is read from a half's bits, and rounded to them once."""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch import ir
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers.promotion import to_float
from anabranch.frontend.numbers.representation import Number, Scalar
from anabranch.ir import Type, halves


def from_bits(cx: Emitter, bits: ir.Value, dtype: np.dtype[Any]) -> Scalar:
    """The float32 that a half stands for."""
    if isinstance(bits, ir.Const):
        return Scalar(ir.Const(float(np.uint16(bits.value).view(dtype)), Type.F32), False)
    return Scalar(halves.widen(cx, bits, dtype), False)


def to_bits(cx: Emitter, number: Number, dtype: np.dtype[Any]) -> ir.Value:
    """The bits of the half that is nearest to a number."""
    if isinstance(number, Scalar) and isinstance(number.value, ir.Const):
        number = number.value.value
    if not isinstance(number, Scalar):
        to_float(cx, number)  # refuses an int that no float holds
        return ir.Const(int(halves.nearest(number, dtype).view(np.uint16)), Type.I32)
    if number.value.type is Type.F64:
        cx.require(Type.I64, f"rounding a float64 to {dtype}")
    return halves.narrow(cx, number.value, dtype)
