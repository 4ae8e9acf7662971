"""Comparisons of numbers, and Python's `min` and `max`."""

from __future__ import annotations

from anabranch import ir
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers.promotion import arithmetic_type, coerce, join, promote, to_float, type_of
from anabranch.frontend.numbers.python_constants import OPERATORS
from anabranch.frontend.numbers.representation import FALSE, TRUE, Number, Scalar, scalar
from anabranch.ir import Opcode, Type

_OPCODES = {"==": Opcode.EQ, "!=": Opcode.NE, "<": Opcode.LT, "<=": Opcode.LE}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def compare(cx: Emitter, symbol: str, a: Number, b: Number) -> ir.Value:
    """The truth of `a symbol b`."""
    floating = type_of(cx, a).is_float or type_of(cx, b).is_float
    if not isinstance(a, Scalar):
        if isinstance(b, Scalar):
            return compare(cx, _MIRRORED[symbol], b, a)
        return _known(symbol, to_float(cx, a), to_float(cx, b)) if floating else _known(symbol, a, b)
    if floating:
        type = promote(cx, a, b).type
        return _emit(cx, symbol, coerce(cx, a, type), coerce(cx, b, type))
    x = coerce(cx, a, arithmetic_type(cx, a).type)
    if isinstance(b, Scalar):
        return _compare_integers(cx, symbol, x, coerce(cx, b, arithmetic_type(cx, b).type))
    if x.type.lowest <= b <= x.type.highest:
        return _emit(cx, symbol, x, ir.Const(b, x.type))
    return _known(symbol, 0, b)


def extreme(cx: Emitter, symbol: str, a: Number, b: Number) -> Number:
    """Python's `min(a, b)` for "<" and `max(a, b)` for ">": the first, unless the second is beyond it."""
    if not isinstance(a, Scalar) and not isinstance(b, Scalar):
        if isinstance(a, float) or isinstance(b, float):
            a, b = to_float(cx, a), to_float(cx, b)
        chosen = b if OPERATORS[symbol](b, a) else a
        return chosen if type(a) is type(b) else int(chosen)
    common = join(cx, a, b)
    x, y = coerce(cx, a, common.type), coerce(cx, b, common.type)
    if common.type.is_float:
        value = cx.select(_emit(cx, symbol, y, x), y, x)
    elif common.type is Type.BOOL:
        value = cx.op(Opcode.AND if symbol == "<" else Opcode.OR, x, y)
    else:
        value = cx.op(Opcode.MIN if symbol == "<" else Opcode.MAX, x, y)
    return Scalar(value, True, provisional=True) if common.provisional else scalar(value, common.weak)


def _known(symbol: str, a: float, b: float) -> ir.Value:
    return TRUE if OPERATORS[symbol](a, b) else FALSE


def _emit(cx: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    return cx.op(_OPCODES[symbol], a, b) if symbol in _OPCODES else cx.op(_OPCODES[_MIRRORED[symbol]], b, a)


def _compare_integers(cx: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """Compare two integers exactly, whatever their types."""
    for type in (a.type, b.type, cx.int_type):
        if all(type.lowest <= value.type.lowest and value.type.highest <= type.highest for value in (a, b)):
            return _emit(cx, symbol, cx.convert(a, type), cx.convert(b, type))
    if b.type.is_signed:
        symbol, a, b = _MIRRORED[symbol], b, a
    return cx.select(cx.lt(a, 0), _known(symbol, -1, 0), _emit(cx, symbol, cx.convert(a, b.type), b))
