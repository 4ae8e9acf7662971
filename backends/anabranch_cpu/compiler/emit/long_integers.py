"""Emits division and conversion of 64-bit integer vectors, which most processors cannot do.

LLVM would unroll them lane by lane, which is slow to compile and to run. Large values are rare, so a vector of small
ones takes a short cut through floats or 32-bit lanes, and the rest take a loop. Each short cut returns its result, and
a predicate for the lanes in which that is wrong.
"""

from __future__ import annotations

from collections.abc import Callable

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.lanes import mangled, scalar_type
from anabranch_cpu.compiler.emit.value_map import StackSlots, ValueMap

_SMALL = 1 << 51
_BIAS = 0x4338000000000000
"""The bits of 1.5 * 2**52. Adding a small integer to them gives the bits of that float plus the integer."""

Scalar = Callable[[list[str]], str]


def lacks_instruction(values: ValueMap, op: ir.Op) -> bool:
    """Whether an operation on vectors needs `emit_long`."""
    types = (op.args[0].type, op.type)
    if not any(type.is_integer and type.bits == 64 for type in types):
        return False
    if op.opcode is ir.Opcode.CONVERT:
        return any(type.is_float for type in types) and not values.processor.converts_int64
    return op.opcode in (ir.Opcode.QUOT, ir.Opcode.REM)


def emit_long(values: ValueMap, op: ir.Op, scalar: Scalar) -> None:
    """Emits the short cut, and the loop that stands in for it. `scalar` emits the operation for one lane."""
    f, lanes = values.f, values.lanes
    operands = [values.vector(arg) for arg in op.args]
    shortcut = _divide if len(operands) == 2 else _to_float if op.type.is_float else _to_integer
    pairs = [shortcut(values, op, *part) for part in zip(*operands, strict=True)]
    result = StackSlots.like(values, op)
    result.write([f.value(f"freeze {lanes.type(op.type)} {value}") for value, _ in pairs])
    too_large = lanes.both(values.mask, [lanes.flags(large) for _, large in pairs])
    with f.when(lanes.any(too_large), likely=False):
        element, results = scalar_type(op.args[0].type), lanes.spill(scalar_type(op.type))
        spilled = [lanes.spill(element, operand) for operand in operands]
        with lanes.each_active(None) as lane:
            args = [
                values.scalar(arg) if values.uniformity.is_uniform(arg) else lanes.pick(element, array, lane)
                for arg, array in zip(op.args, spilled, strict=True)
            ]
            f.store(scalar_type(op.type), scalar(args), f.offset(scalar_type(op.type), results, lane))
        result.write(lanes.unspill(scalar_type(op.type), results))
    values.define(op, result.read())


def _outside(values: ValueMap, type: ir.Type, number: str, limit: int) -> str:
    """Returns a predicate for the lanes whose magnitude is `limit` or more."""
    f, longs = values.f, values.lanes.of("i64")
    if type.is_signed:
        number, limit = f.value(f"add {longs} {number}, splat (i64 {limit})"), 2 * limit
    return f.value(f"icmp uge {longs} {number}, splat (i64 {limit})")


def _divide(values: ValueMap, op: ir.Op, dividend: str, divisor: str) -> tuple[str, str]:
    f, longs, doubles = values.f, values.lanes.of("i64"), values.lanes.of("double")
    bias, float_bias = f"splat (i64 {_BIAS})", f"splat (double 0x{_BIAS:X})"

    def as_float(number: str) -> str:
        biased = f.value(f"bitcast {longs} {f.value(f'add {longs} {number}, {bias}')} to {doubles}")
        return f.value(f"fsub {doubles} {biased}, {float_bias}")

    ratio = f.value(f"fdiv {doubles} {as_float(dividend)}, {as_float(divisor)}")
    whole = f.call(doubles, f"llvm.trunc.{mangled(doubles)}", (doubles, ratio))
    bits = f.value(f"bitcast {doubles} {f.value(f'fadd {doubles} {whole}, {float_bias}')} to {longs}")
    result = f.value(f"sub {longs} {bits}, {bias}")
    if op.opcode is ir.Opcode.REM:
        result = f.value(f"sub {longs} {dividend}, {f.value(f'mul {longs} {result}, {divisor}')}")
    one, other = (_outside(values, op.type, number, _SMALL // 2) for number in (dividend, divisor))
    return result, f.value(f"or {values.lanes.predicate_type} {one}, {other}")


def _to_float(values: ValueMap, op: ir.Op, number: str) -> tuple[str, str]:
    f, lanes = values.f, values.lanes
    short = f.value(f"trunc {lanes.of('i64')} {number} to {lanes.of('i32')}")
    converted = f.value(f"sitofp {lanes.of('i32')} {short} to {lanes.type(op.type)}")
    return converted, _outside(values, op.args[0].type, number, 1 << 31)


def _to_integer(values: ValueMap, op: ir.Op, number: str) -> tuple[str, str]:
    f, lanes, source = values.f, values.lanes, op.args[0].type
    floats = lanes.type(source)
    short = f.value(f"fptosi {floats} {number} to {lanes.of('i32')}")
    size = f.call(floats, f"llvm.fabs.{mangled(floats)}", (floats, number))
    is_large = f.value(f"fcmp uge {floats} {size}, splat ({scalar_type(source)} {float(1 << 31)})")
    return f.value(f"sext {lanes.of('i32')} {short} to {lanes.of('i64')}"), is_large
