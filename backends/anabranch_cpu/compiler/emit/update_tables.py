"""Update tables, in which a thread gathers its deferred atomics on scattered elements, such as a histogram's.

A table lies in the thread's scratch memory, as `table_memory.py` says, and lasts from `image.ENTER` to `image.LEAVE`.
A short main loop makes plain updates by itself when the table's window holds them all. Any others go to a function.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.atomics import across_lanes, active_operands, update, updated
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lane_readers import lane_reader
from anabranch_cpu.compiler.emit.lanes import Vector, scalar_type
from anabranch_cpu.compiler.emit.table_memory import OVERHANG, TableMemory
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import DeferredAtomic, ItemSchedule

_LONGEST_INLINING_LOOP = 150
"""The most statements of a loop that makes updates by itself. A longer one has many registers to save around a miss."""
_UNROLLED_LANES = 8


class UpdateTable:
    """Emits the updates of the table for one kind of atomic on one memory."""

    def __init__(
        self, kernel: ir.Kernel, atomics: Sequence[DeferredAtomic], memory: TableMemory, bases: Mapping[ir.Memory, str]
    ) -> None:
        self._atomic, self._index = atomics[0], "i64" if kernel.wide else "i32"
        self._name = f"@updates{memory.end}"
        self._element = scalar_type(self._atomic.type)
        self._memory = memory
        effects = kernel.body.effects()
        self._unchanging = {array: base for array, base in bases.items() if not effects.may_change(array)}
        self._inlined = _in_short_main_loops(kernel)
        self.end = self._memory.end
        self.functions: dict[str, str] = {}
        """The text of each function that has been called, by its name."""

    def add(self, values: ValueMap, atomic: DeferredAtomic, base: str) -> None:
        """Emits the updates of the active lanes: each has a record, whose fields begin at its index."""
        f, lanes = values.f, values.lanes
        if lanes.is_one:
            self.add_one(values, atomic, base, [values.in_lane(operand, "0") for operand in atomic.operands])
            return
        done, items = f.label("done"), lanes.count * lanes.parts
        is_run = values.uniformity.stride(atomic.index) == len(atomic.operands) == 1 and items <= OVERHANG
        if atomic in self._inlined:
            (self._add_run if is_run else self._add_scattered)(values, atomic, done)
        indices = f.shared_slot(f"[{lanes.parts} x {lanes.of(self._index)}]", "indices")
        fields = f.shared_slot(f"[{len(atomic.operands) * lanes.parts} x {lanes.of(self._element)}]", "fields")
        lanes.fill(self._index, indices, self._indices(values, atomic.index))
        lanes.fill(self._element, fields, [part for operand in atomic.operands for part in values.vector(operand)])
        self._call_add(f, atomic, base, indices, fields, items, lanes.bits(values.mask))
        f.enter(done)

    def add_one(self, values: ValueMap, atomic: DeferredAtomic, base: str, operands: Sequence[str]) -> None:
        """Emits the update of one record, at an index that all lanes share."""
        f = values.f
        done, index = f.label("done"), _as_long(f, scalar_type(atomic.index.type), values.scalar(atomic.index))
        if atomic in self._inlined:
            with f.when(self._memory.is_in_window(f, index), likely=True):
                self._update(f, self._memory.in_window(f, index), operands)
                f.leave(done)
        indices = f.slot(self._index, index if self._index == "i64" else f.value(f"trunc i64 {index} to i32"))
        fields = f.slot(f"[{len(operands)} x {self._element}]")
        for at, operand in enumerate(operands):
            f.store(self._element, operand, f.offset(self._element, fields, at))
        self._call_add(f, atomic, base, indices, fields, 1, "1")
        f.enter(done)

    def _add_run(self, values: ValueMap, atomic: DeferredAtomic, done: str) -> None:
        """Emits the update of consecutive elements as vectors, and a jump to `done`, if they are in the window."""
        f, vector = values.f, values.lanes.of(self._element)
        index, align = _as_long(f, scalar_type(atomic.index.type), values.scalar(atomic.index)), atomic.type.nbytes
        with f.when(self._memory.is_in_window(f, index), likely=True):
            first = self._memory.in_window(f, index)
            for part, operand in enumerate(active_operands(values, atomic, atomic.operands[0])):
                at = f.offset(vector, first, part)
                f.store(vector, updated(f, atomic, f.load(vector, at, align), [operand], values.lanes.count), at, align)
            f.leave(done)

    def _add_scattered(self, values: ValueMap, atomic: DeferredAtomic, done: str) -> None:
        """Emits the update of each active lane in turn, and a jump to `done`, if all are in the window."""
        f, lanes, index_type = values.f, values.lanes, scalar_type(atomic.index.type)
        items = lanes.count * lanes.parts
        with f.when(self._are_in_window(values, atomic.index), likely=True):
            origin = self._memory.get(f, "origin")
            index, *operands = (lane_reader(values, value, self._unchanging) for value in atomic.args)

            def add_lane(lane: str, further: int = 0) -> None:
                at = f.offset(self._element, origin, _as_long(f, index_type, index(lane, further)))
                self._update(f, at, [operand(lane, further) for operand in operands])

            if values.mask is not None:
                with f.when(f.value(f"xor i1 {lanes.all_of(values.mask)}, true")):
                    with lanes.each_active(values.mask) as lane:
                        add_lane(lane)
                    f.leave(done)
            if len(operands) == 1:
                # With sorted keys, each lane would wait for the update of the one before.
                first = index("0", 0)
                pairs = zip(values.vector(atomic.index), lanes.spread(atomic.index.type, first), strict=True)
                same = [lanes.flags(f.value(f"icmp eq {lanes.of(index_type)} {a}, {b}")) for a, b in pairs]
                with f.when(lanes.all_of(same), likely=False):
                    total = across_lanes(lanes, atomic, values.vector(atomic.operands[0]), atomic.type)
                    self._update(f, f.offset(self._element, origin, _as_long(f, index_type, first)), [total])
                    f.leave(done)
            unrolled = math.gcd(items, _UNROLLED_LANES if len(operands) == 1 else 2)
            with f.counting(items // unrolled) as number:
                lane = f.value(f"mul i64 {number}, {unrolled}")
                for further in range(unrolled):
                    add_lane(lane, further)
            f.leave(done)

    def _are_in_window(self, values: ValueMap, index: ir.Value) -> str:
        """Returns whether the window holds the index of every active lane."""
        f, lanes, type, parts = values.f, values.lanes, self._index, self._indices(values, index)
        limits = [self._memory.get(f, "low"), self._memory.get(f, "count")]
        if type != "i64":
            limits = [f.value(f"trunc i64 {limit} to {type}") for limit in limits]
        low, count = (lanes.broadcast(type, limit) for limit in limits)
        distances = (f.value(f"sub {lanes.of(type)} {part}, {low}") for part in parts)
        inside = [lanes.flags(f.value(f"icmp ult {lanes.of(type)} {distance}, {count}")) for distance in distances]
        return lanes.all_of(inside, among=values.mask)

    def _indices(self, values: ValueMap, index: ir.Value) -> Vector:
        """Returns the lanes' indices in the launch's width, so that one function serves for all."""
        old, new = values.lanes.type(index.type), values.lanes.of(self._index)
        verb = "zext" if self._index == "i64" else "trunc"
        return [
            part if old == new else values.f.value(f"{verb} {old} {part} to {new}") for part in values.vector(index)
        ]

    def _update(self, f: FunctionWriter, at: str, operands: Sequence[str]) -> None:
        """Emits the plain update of a record in the table."""
        element, count, align = self._element, len(operands), self._atomic.type.nbytes
        if count == 1:
            f.store(element, updated(f, self._atomic, f.load(element, at), list(operands)), at)
            return
        record, fields = f"<{count} x {element}>", "poison"
        for field, operand in enumerate(operands):
            fields = f.value(f"insertelement {record} {fields}, {element} {operand}, i32 {field}")
        f.store(record, updated(f, self._atomic, f.load(record, at, align), [fields], count), at, align)

    def _call_add(
        self, f: FunctionWriter, atomic: DeferredAtomic, base: str, indices: str, fields: str, items: int, bits: str
    ) -> None:
        name = f"{self._name}.add.{len(atomic.operands)}"
        if name not in self.functions:
            self._define_add(name, FunctionWriter(f), len(atomic.operands))
        f.do(f"call void {name}(ptr %scratch, ptr {base}, ptr {indices}, ptr {fields}, i64 {items}, i64 {bits})")

    def _define_add(self, name: str, f: FunctionWriter, count: int) -> None:
        """Defines the function that makes the updates of any lanes, whichever form the table has."""
        element, memory, done = self._element, self._memory, f.label("done")

        def index_of(lane: str) -> str:
            return _as_long(f, self._index, f.load(self._index, f.offset(self._index, "%indices", lane)))

        def operands_of(lane: str) -> list[str]:
            places = (f.value(f"add i64 {lane}, {f.value(f'mul i64 %items, {field}')}") for field in range(count))
            return [f.load(element, f.offset(element, "%fields", place)) for place in places]

        waiting, outgrown, cache = f.slot("i64", "%lanes"), f.label("outgrown"), f.label("cache")
        f.leave_unless(f.value(f"icmp eq i64 {memory.get(f, 'is_cache')}, 0"), cache)
        with f.each_bit("%lanes") as lane:
            index = index_of(lane)
            with f.when(f.value(f"xor i1 {memory.is_in_window(f, index)}, true"), likely=False):
                f.store("i64", f.value(f"and i64 %lanes, {f.value(f'shl i64 -1, {lane}')}"), waiting)
                memory.widen(f, index, outgrown)
            self._update(f, memory.in_window(f, index), operands_of(lane))
        f.jump(done)
        f.place(outgrown)
        self._call_apply(f, "%base")
        memory.become_cache(f)
        f.enter(cache)
        lanes, rest = f.load("i64", waiting), memory.get(f, "rest")
        with f.when(f.value(f"icmp sgt i64 {rest}, 0"), likely=False):
            memory.set(f, "rest", f.value(f"sub i64 {rest}, %items"))
            with f.each_bit(lanes) as lane:
                first = f.offset(element, "%base", index_of(lane))
                for field, operand in enumerate(operands_of(lane)):
                    update(f, self._atomic, f.offset(element, first, field), [operand])
            f.leave(done)
        saved = f.value(f"mul i64 {f.call('i64', 'llvm.ctpop.i64', ('i64', lanes))}, {count}")
        left = f.value(f"sub i64 {memory.get(f, 'waste')}, {saved}")
        memory.set(f, "waste", f.call("i64", "llvm.smax.i64", ("i64", left), ("i64", "0")))
        bits = memory.get(f, "bits")
        with f.each_bit(lanes) as lane:
            self._update(f, memory.in_cache(f, "%base", bits, index_of(lane)), operands_of(lane))
        f.enter(done)
        parameters = "ptr %scratch, ptr %base, ptr %indices, ptr %fields, i64 %items, i64 %lanes"
        self.functions[name] = f.function(name, parameters)

    def _call_apply(self, f: FunctionWriter, base: str) -> None:
        name = f"{self._name}.apply"
        if name not in self.functions:
            self._memory.apply(callee := FunctionWriter(f), "%base")
            self.functions[name] = callee.function(name, "ptr %scratch, ptr %base")
        f.do(f"call void {name}(ptr %scratch, ptr {base})")

    def enter(self, f: FunctionWriter, items: str) -> None:
        """Emits the emptying of the table, for a launch of so many items."""
        self._memory.open(f, items)

    def leave(self, f: FunctionWriter, bases: Mapping[ir.Memory, str]) -> None:
        """Emits the atomics for all that the table holds."""
        self._call_apply(f, bases[self._atomic.memory])


def _as_long(f: FunctionWriter, type: str, index: str) -> str:
    return index if type == "i64" else f.value(f"zext {type} {index} to i64")


def _in_short_main_loops(kernel: ir.Kernel) -> set[ir.Statement]:
    found: set[ir.Statement] = set()
    for loop in kernel.body.walk():
        if isinstance(loop, ir.For) and isinstance(loop.schedule, ItemSchedule) and loop.schedule.is_main:
            statements = list(loop.body.walk())
            if len(statements) <= _LONGEST_INLINING_LOOP:
                found.update(statements)
    return found


Tables: TypeAlias = dict[tuple[ir.Memory, ir.AtomicKind], UpdateTable]


def lay_out_tables(kernel: ir.Kernel, start: int, bases: Mapping[ir.Memory, str]) -> Tables:
    """Returns the tables that a plan needs, placed one after another in the scratch memory from `start`."""
    users: dict[tuple[ir.Memory, ir.AtomicKind], list[DeferredAtomic]] = {}
    for atomic in kernel.body.walk():
        if isinstance(atomic, DeferredAtomic) and not atomic.is_fixed:
            users.setdefault((atomic.memory, atomic.kind), []).append(atomic)
    tables = {}
    for key, atomics in users.items():
        tables[key] = UpdateTable(kernel, atomics, TableMemory(kernel, atomics, start, len(users)), bases)
        start = tables[key].end
    return tables
