"""Emits a `WorklistAppend`, for branch compaction: a compress and one store, or else a loop over the chosen lanes."""

from __future__ import annotations

from anabranch_cpu.compiler.emit.lanes import mangled
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import WorklistAppend


def emit_append(values: ValueMap, append: WorklistAppend, base: str) -> None:
    f, lanes, (number, condition) = values.f, values.lanes, append.operands
    chosen, entries = lanes.both(values.mask, values.vector(condition)), f.offset("i32", base, 1)
    if not values.processor.compresses(lanes.count):
        with f.when(lanes.any(chosen)), lanes.each_active(chosen) as lane:
            length = f.load("i32", base)
            f.store("i32", values.in_lane(number, lane), f.offset("i32", entries, length, "i32"))
            f.store("i32", f.value(f"add i32 {length}, 1"), base)
        return
    # Whether any lane is chosen is hard to predict, so a whole vector is stored either way.
    vector, length = lanes.of("i32"), f.load("i32", base)
    for part, flags in zip(values.vector(number), chosen, strict=True):
        args = (vector, part), (lanes.predicate_type, flags), (vector, part)
        packed = f.call(vector, f"llvm.experimental.vector.compress.{mangled(vector)}", *args)
        f.store(vector, packed, f.offset("i32", entries, length, "i32"), align=4)
        bits = f.value(f"zext i{lanes.count} {lanes.part_bits(flags)} to i64")
        count = f.value(f"trunc i64 {f.call('i64', 'llvm.ctpop.i64', ('i64', bits))} to i32")
        length = f.value(f"add i32 {length}, {count}")
    f.store("i32", length, base)
