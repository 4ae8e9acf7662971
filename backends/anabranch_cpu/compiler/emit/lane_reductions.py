"""Emits the sum, the minimum or the maximum of the lanes of a step."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.atomics import identity
from anabranch_cpu.compiler.emit.lanes import mangled, scalar_type
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import LaneReduction


def emit_lane_reduction(values: ValueMap, reduction: LaneReduction, math: ir.MathMode) -> None:
    f, lanes, type = values.f, values.lanes, reduction.type
    kind: ir.AtomicKind = "min" if reduction.kind == "min" else "max" if reduction.kind == "max" else "add"
    element, vector = scalar_type(type), lanes.type(type)
    total, parts = values.scalar(reduction.args[0]), values.vector(reduction.args[1])
    if values.mask is not None:
        parts = lanes.blend(vector, values.mask, parts, values.vector(identity(kind, type)))
    verb = ("f" if type.is_float else "" if kind == "add" else "s" if type.is_signed else "u") + kind
    name = f"llvm.vector.reduce.{verb}.{mangled(vector)}"

    def combined(operands: str, one: str, other: str) -> str:
        if kind == "add":
            return f.value(f"{verb} {operands} {one}, {other}")
        function = f"llvm.{kind + 'num' if type.is_float else verb}.{mangled(operands)}"
        return f.call(operands, function, (operands, one), (operands, other), flags="nnan " * type.is_float)

    if verb == "fadd" and math != "fast":
        for part in parts:
            total = f.call(element, name, (element, total), (vector, part))
    else:
        while len(parts) > 1:
            parts = [combined(vector, *pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
        first, flags = ([(element, "-0.0")], "reassoc ") if verb == "fadd" else ([], "nnan " * type.is_float)
        total = combined(element, total, f.call(element, name, *first, (vector, parts[0]), flags=flags))
    values.define(reduction, [total])
