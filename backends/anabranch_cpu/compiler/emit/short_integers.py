"""Emits integer operations in 16-bit lanes, where their ranges allow it. This doubles the speed on byte images."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.integer_instructions import INSTRUCTIONS, INTRINSICS
from anabranch_cpu.compiler.emit.lanes import mangled
from anabranch_cpu.compiler.emit.value_map import ValueMap

Opcode = ir.Opcode
_MODULAR = {Opcode(name): name for name in ("add", "sub", "mul", "and", "or", "xor", "select")}
# The first spelling is for signed lanes, and the second for unsigned ones.
_BY_CONSTANT = {opcode: INSTRUCTIONS[opcode] for opcode in (Opcode.SHL, Opcode.SHR, Opcode.QUOT, Opcode.REM)}
_ORDERED = {
    **{opcode: INSTRUCTIONS[opcode] for opcode in (Opcode.EQ, Opcode.NE, Opcode.LT, Opcode.LE)},
    **{opcode: INTRINSICS[opcode] for opcode in (Opcode.MIN, Opcode.MAX)},
    Opcode.ABS: ("abs", ""),
}


def emit_if_short(values: ValueMap, op: ir.Op) -> bool:
    """Emits a varying operation in 16 bits if it can, and returns whether it did. LLVM cancels needless casts."""
    if values.lanes.count * 2 != values.processor.vector_bytes or op.args[-1].type not in (ir.Type.I32, ir.Type.U32):
        return False
    last = op.args[-1]
    exact: list[ir.Value] = [op]
    if op.opcode not in _MODULAR:
        exact = [value for value in (op, *op.args) if value.type.is_integer]
    unsigned = not _all_within(exact, -(1 << 15), (1 << 15) - 1)
    if unsigned and not _all_within(exact, 0, (1 << 16) - 1):
        return False
    if op.opcode in _BY_CONSTANT and isinstance(last, ir.Const):
        is_shift = op.opcode in (Opcode.SHL, Opcode.SHR)
        name = _BY_CONSTANT[op.opcode][unsigned] if 0 < last.value < (16 if is_shift else 1 << 15) else ""
    else:
        name = _MODULAR.get(op.opcode) or _ORDERED.get(op.opcode, ("", ""))[unsigned]
    if name:
        operands = zip(*map(values.vector, op.args), strict=True)
        values.define(op, [_emit_part(values, op, name, unsigned, list(part)) for part in operands])
    return bool(name)


def _all_within(numbers: list[ir.Value], low: int, high: int) -> bool:
    return all(number.bounds and low <= number.bounds[0] and number.bounds[1] <= high for number in numbers)


def _emit_part(values: ValueMap, op: ir.Op, name: str, unsigned: bool, args: list[str]) -> str:
    f, lanes = values.f, values.lanes
    short, full = lanes.of("i16"), lanes.of("i32")
    flags = args.pop(0) if name == "select" else ""
    args = [f.value(f"trunc {full} {arg} to {short}") for arg in args]
    if flags:
        (result,) = lanes.blend(short, [flags], args[:1], args[1:])
    elif op.opcode in (Opcode.MIN, Opcode.MAX, Opcode.ABS):
        extra = [("i1", "false")] if op.opcode is Opcode.ABS else []
        result = f.call(short, f"llvm.{name}.{mangled(short)}", *((short, arg) for arg in args), *extra)
    else:
        result = f.value(f"{name} {short} {', '.join(args)}")
    if op.type is ir.Type.BOOL:
        return lanes.flags(result)
    return f.value(f"{'zext' if unsigned else 'sext'} {short} {result} to {full}")
