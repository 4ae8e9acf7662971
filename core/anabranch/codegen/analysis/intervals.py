"""Interval arithmetic on integer operations."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.ir import Bounds, Op, Opcode, Type, Value


def static_bounds(value: Value) -> Bounds:
    """Return an integer's recorded bounds, or else the range of its type."""
    return value.bounds or (value.type.lowest, value.type.highest)


def fits(bounds: Bounds, type: Type) -> bool:
    """Return whether a type holds every integer within the bounds."""
    return type.lowest <= bounds[0] and bounds[1] <= type.highest


def bounds_anywhere(op: Op) -> Bounds | None:
    """Return the bounds of an integer operation that follow from its operands' alone, and so hold wherever it is."""
    if op.opcode is Opcode.SELECT:
        return hull(static_bounds(op.args[1]), static_bounds(op.args[2]))
    bounds = result_bounds(op.opcode, [static_bounds(arg) for arg in op.args], op.type)
    return bounds if bounds is not None and fits(bounds, op.type) and not op.args[0].type.is_float else None


def hull(a: Bounds, b: Bounds) -> Bounds:
    """Return the narrowest bounds that include both."""
    return min(a[0], b[0]), max(a[1], b[1])


def result_bounds(opcode: Opcode, operands: Sequence[Bounds], type: Type) -> Bounds | None:
    """Return bounds on an operation's result before it wraps to `type`, or None if nothing is known."""
    (low, high), (other_low, other_high) = operands[0], operands[-1]
    match opcode:
        case Opcode.ADD:
            return low + other_low, high + other_high
        case Opcode.MUL:
            return _extremes([low * other_low, low * other_high, high * other_low, high * other_high])
        case Opcode.MIN:
            return min(low, other_low), min(high, other_high)
        case Opcode.MAX:
            return max(low, other_low), max(high, other_high)
        case Opcode.CONVERT | Opcode.BITCAST:
            return low, high
        case Opcode.SUB:
            return low - other_high, high - other_low
        case Opcode.NEG:
            return -high, -low
        case Opcode.NOT:
            return ~high, ~low
        case Opcode.ABS:
            return max(low, -high, 0), max(-low, high)
        case Opcode.AND | Opcode.OR | Opcode.XOR:
            return _bitwise(opcode, operands[0], operands[1])
        case Opcode.SHL if 0 <= other_low <= other_high < type.bits:
            return _extremes([a << b for a in (low, high) for b in (other_low, other_high)])
        case Opcode.SHR if 0 <= other_low <= other_high < type.bits:
            return _extremes([a >> b for a in (low, high) for b in (other_low, other_high)])
        case Opcode.FLOORDIV | Opcode.QUOT | Opcode.MOD | Opcode.REM:
            return _division(opcode, operands[0], operands[1])
        case Opcode.WRAP:
            from_end = low + other_low, min(high, -1) + other_high
            return (low, high) if low >= 0 else from_end if high < 0 else hull(from_end, (0, high))
        case Opcode.POPCOUNT:
            return 0, type.bits
    return None


def _extremes(corners: list[int]) -> Bounds:
    return min(corners), max(corners)


def _bitwise(opcode: Opcode, a: Bounds, b: Bounds) -> Bounds:
    masks = [high for low, high in (a, b) if low >= 0]
    if opcode is Opcode.AND and masks:
        return 0, min(masks)
    span = 1 << max((~limit if limit < 0 else limit).bit_length() for limit in (*a, *b))
    return 0 if len(masks) == 2 else -span, span - 1


def _division(opcode: Opcode, dividend: Bounds, divisor: Bounds) -> Bounds | None:
    low, high = dividend
    if min(divisor) < 1:
        return None
    if opcode is Opcode.FLOORDIV or (opcode is Opcode.QUOT and low >= 0):
        return _extremes([a // b for a in dividend for b in divisor])
    if opcode is Opcode.QUOT:
        return low, max(high, 0)
    largest = divisor[1] - 1
    if low >= 0:
        return 0, min(high, largest)
    return 0 if opcode is Opcode.MOD else -largest, largest
