"""Emits the integer operations that `widths.py` puts in 8- or 16-bit lanes, for speed on byte images."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.integer_instructions import INSTRUCTIONS, INTRINSICS
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector, mangled
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.emit.widths import Width, width_of

Opcode = ir.Opcode
_BYTE = Width(8, is_signed=False)


def emit_short(values: ValueMap, op: ir.Op, width: Width) -> None:
    """Emits a varying operation in lanes of this width."""
    lanes = values.lanes
    if addends := _saturated_addends(op):
        vector, pairs = lanes.of("i8"), zip(*(values.low_bits(addend, 8) for addend in addends), strict=True)
        name = f"llvm.uadd.sat.{mangled(vector)}"
        values.define(op, [lanes.f.call(vector, name, (vector, a), (vector, b)) for a, b in pairs], _BYTE)
        return
    operands = [values.vector(arg) if arg.type is ir.Type.BOOL else values.low_bits(arg, width.bits) for arg in op.args]
    parts = [_emit_part(lanes, op, width, list(part)) for part in zip(*operands, strict=True)]
    values.define(op, parts, width if op.type.is_integer else None)


def _saturated_addends(op: ir.Op) -> tuple[ir.Value, ...]:
    """Returns `a` and `b`, if the operation is `min(a + b, 255)` for bytes."""
    match op:
        case ir.Op(opcode=Opcode.MIN, args=(ir.Op(opcode=Opcode.ADD, args=addends), ir.Const(value=255))):
            return addends if width_of(*addends) == _BYTE else ()
    return ()


def _emit_part(lanes: Lanes, op: ir.Op, width: Width, args: Vector) -> str:
    f, opcode, element = lanes.f, op.opcode, f"i{width.bits}"
    vector, unsigned = lanes.of(element), not width.is_signed
    if opcode is Opcode.SELECT:
        return lanes.blend(vector, args[:1], args[1:2], args[2:])[0]
    if opcode is Opcode.CONVERT and op.args[0].type is ir.Type.BOOL:
        return f.value(f"zext {lanes.predicate_type} {lanes.predicate(args[0])} to {vector}")
    if opcode is Opcode.CONVERT or (opcode is Opcode.ABS and unsigned):
        return args[0]
    if opcode is Opcode.NEG:
        return f.value(f"sub {vector} zeroinitializer, {args[0]}")
    if opcode is Opcode.NOT:
        return f.value(f"xor {vector} {args[0]}, splat ({element} -1)")
    if opcode is Opcode.ABS:
        return f.call(vector, f"llvm.abs.{mangled(vector)}", (vector, args[0]), ("i1", "false"))
    if opcode in INTRINSICS:
        return f.call(vector, f"llvm.{INTRINSICS[opcode][unsigned]}.{mangled(vector)}", *((vector, a) for a in args))
    result = f.value(f"{INSTRUCTIONS[opcode][unsigned]} {vector} {', '.join(args)}")
    return lanes.flags(result) if op.type is ir.Type.BOOL else result
