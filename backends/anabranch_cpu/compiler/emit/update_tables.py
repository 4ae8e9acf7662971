"""Update tables, in which a thread gathers its deferred atomics on scattered elements, such as a histogram's.

A table lies in the thread's scratch memory, and lasts from `image.ENTER` to `image.LEAVE`. It is a direct-mapped cache:
each *entry* holds what is still to be applied to one *line* of an array, and its *tag* is that line's number, or -1.
An entry reaches a few elements into the next line, so that a record never needs two. Only when an entry is evicted,
or the thread leaves, does each element that has changed get a real atomic. Where updates are too scattered for
that to pay, the table rests for a while, and they are made at once.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.atomics import identity, update, updated
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import Vector, literal, scalar_type
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import MOST_FIELDS, DeferredAtomic

_LINE_BYTES = 64
_ENTRY_BITS = 16, 3
"""The base-2 logarithm of the most entries that all the tables of a kernel have together."""
_FEWEST_ENTRY_BITS = 8, 1
_EVICTION_COST = 8
"""The cost of an eviction beyond its atomics, in what the table saves on one element's update."""
_MOST_WASTE = 4096, 16
_REST = 16
"""The number of records that pass a table by, for each unit of the waste that made it rest."""
_SCRAMBLER = 1237
"""The multiple of a line's high bits that is added to its low ones, so that the planes of a grid do not collide."""


class UpdateTable:
    """Emits the functions of the table for one kind of atomic on one memory. It begins at `start` in the scratch."""

    def __init__(self, kernel: ir.Kernel, atomics: Sequence[DeferredAtomic], start: int, sharers: int) -> None:
        self._atomic = atomics[0]
        self._name = f"@updates{start}"
        self._element = scalar_type(self._atomic.type)
        self._tag = "i64" if kernel.wide else "i32"
        self._line = _LINE_BYTES // self._atomic.type.nbytes
        self._width = self._line + MOST_FIELDS * any(len(atomic.operands) > 1 for atomic in atomics)
        self._most_bits = max(kernel.threshold(*_ENTRY_BITS) - (sharers - 1).bit_length(), 1)
        self._fewest_bits = min(kernel.threshold(*_FEWEST_ENTRY_BITS), self._most_bits)
        self._most_waste = kernel.threshold(*_MOST_WASTE)
        self._updates = max(atomic.per_item for atomic in atomics)
        self._start, self._tags = start, start + _LINE_BYTES
        self._entries = self._tags + max(8 << self._most_bits, _LINE_BYTES)
        self.end = self._entries + (self._width * self._atomic.type.nbytes << self._most_bits)
        self.end += -self.end % _LINE_BYTES
        self.functions: dict[str, str] = {}
        """The text of each function that has been called, by its name."""

    def add(self, values: ValueMap, base: str, index: ir.Value, operands: Sequence[Vector]) -> None:
        """Emits the updates of the active lanes: each has a record, whose fields begin at its `index`."""
        f, lanes, index_type = values.f, values.lanes, scalar_type(index.type)
        items = lanes.count * lanes.parts
        indices = f.shared_slot(f"[{lanes.parts} x {lanes.of(index_type)}]", "indices")
        fields = f.shared_slot(f"[{len(operands) * lanes.parts} x {lanes.of(self._element)}]", "fields")
        lanes.fill(index_type, indices, values.vector(index))
        lanes.fill(self._element, fields, [part for operand in operands for part in operand])
        self._call_add(f, base, (index_type, indices), fields, (len(operands), items), lanes.bits(values.mask))

    def add_one(self, values: ValueMap, base: str, index: ir.Value, operands: Sequence[str]) -> None:
        """Emits the update of one record, at an index that all lanes share."""
        f, index_type = values.f, scalar_type(index.type)
        fields = f.slot(f"[{len(operands)} x {self._element}]")
        for at, operand in enumerate(operands):
            f.store(self._element, operand, f.offset(self._element, fields, at))
        self._call_add(f, base, (index_type, f.slot(index_type, values.scalar(index))), fields, (len(operands), 1), "1")

    def _call_add(
        self, f: FunctionWriter, base: str, indices: tuple[str, str], fields: str, shape: tuple[int, int], bits: str
    ) -> None:
        # A call keeps the kernel short, and costs little beside a loop over the lanes.
        name = f"{self._name}.add.{indices[0]}.{shape[0]}.{shape[1]}"
        if name not in self.functions:
            self._define_add(name, f, indices[0], *shape)
        f.do(f"call void {name}(ptr %scratch, ptr {base}, ptr {indices[1]}, ptr {fields}, i64 {bits})")

    def _define_add(self, name: str, caller: FunctionWriter, index_type: str, count: int, items: int) -> None:
        f, element = FunctionWriter(caller), self._element
        done = f.label("done")
        bits_at, waste_at, rest_at = self._header(f)

        def record_of(lane: str) -> tuple[str, list[str]]:
            index, first = (
                f.load(index_type, f.offset(index_type, "%indices", lane)),
                f.offset(element, "%fields", lane),
            )
            operands = [f.load(element, f.offset(element, first, field * items)) for field in range(count)]
            return index if index_type == "i64" else f.value(f"zext {index_type} {index} to i64"), operands

        rest = f.load("i64", rest_at)
        with f.when(f.value(f"icmp sgt i64 {rest}, 0"), likely=False):
            f.store("i64", f.value(f"sub i64 {rest}, {items}"), rest_at)
            with f.each_bit("%lanes") as lane:
                index, operands = record_of(lane)
                for field, operand in enumerate(operands):
                    update(f, self._atomic, f.offset(element, f.offset(element, "%base", index), field), [operand])
            f.leave(done)
        updates = f.value(f"mul i64 {f.call('i64', 'llvm.ctpop.i64', ('i64', '%lanes'))}, {count}")
        left = f.value(f"sub i64 {f.load('i64', waste_at)}, {updates}")
        f.store("i64", f.call("i64", "llvm.smax.i64", ("i64", left), ("i64", "0")), waste_at)
        bits = f.load("i64", bits_at)
        with f.each_bit("%lanes") as lane:
            self._add_record(f, bits, *record_of(lane))
        f.enter(done)
        self.functions[name] = f.function(name, "ptr %scratch, ptr %base, ptr %indices, ptr %fields, i64 %lanes")

    def _header(self, f: FunctionWriter) -> list[str]:
        """Returns the addresses of the table's three counts.

        They are the logarithm of its size, by how much its evictions have lately cost more than it saved, and how many
        more records pass it by.
        """
        return [f.offset("i8", "%scratch", self._start + 8 * word) for word in range(3)]

    def _add_record(self, f: FunctionWriter, bits: str, index: str, operands: list[str]) -> None:
        element, count, align = self._element, len(operands), self._atomic.type.nbytes
        line = f.value(f"lshr i64 {index}, {self._line.bit_length() - 1}")
        high = f.value(f"mul i64 {f.value(f'lshr i64 {line}, {bits}')}, {_SCRAMBLER}")
        last = f.value(f"sub i64 {f.value(f'shl i64 1, {bits}')}, 1")
        tag_at, entry = self._places(f, f.value(f"and i64 {f.value(f'add i64 {line}, {high}')}, {last}"))
        tag = line if self._tag == "i64" else f.value(f"trunc i64 {line} to i32")
        with f.when(f.value(f"icmp ne {self._tag} {f.load(self._tag, tag_at)}, {tag}"), likely=False):
            self._evict(f, "%base", tag_at, entry, counts=True)
            f.store(self._tag, tag, tag_at)
            f.store(f"<{self._width} x {element}>", self._identities(), entry, align=16)
        record, fields = f"<{count} x {element}>", "poison"
        for field, operand in enumerate(operands):
            fields = f.value(f"insertelement {record} {fields}, {element} {operand}, i32 {field}")
        at = f.offset(element, entry, f.value(f"and i64 {index}, {self._line - 1}"))
        f.store(record, updated(f, self._atomic, f.load(record, at, align), [fields], count), at, align)

    def _identities(self) -> str:
        return f"splat ({self._element} {literal(identity(self._atomic.kind, self._atomic.type))})"

    def _places(self, f: FunctionWriter, number: str) -> tuple[str, str]:
        """Returns the addresses of an entry's tag and of its elements."""
        tags, entries = (f.offset("i8", "%scratch", start) for start in (self._tags, self._entries))
        return f.offset(self._tag, tags, number), f.offset(f"[{self._width} x {self._element}]", entries, number)

    def _evict(self, f: FunctionWriter, base: str, tag_at: str, entry: str, *, counts: bool = False) -> None:
        """Emits the atomics for the elements of an entry that have changed, if it is in use."""
        element, width = self._element, self._width
        vector, words = f"<{width} x {element}>", f"<{width} x i{self._atomic.type.bits}>"
        tag = f.load(self._tag, tag_at)
        with f.when(f.value(f"icmp sge {self._tag} {tag}, 0")):
            held = f.value(f"bitcast {vector} {f.load(vector, entry, 16)} to {words}")
            differs = f.value(f"icmp ne {words} {held}, {f.value(f'bitcast {vector} {self._identities()} to {words}')}")
            changed = f.value(f"zext i{width} {f.value(f'bitcast <{width} x i1> {differs} to i{width}')} to i64")
            line = f.offset(f"[{self._line} x {element}]", base, tag, self._tag)
            with f.when(f.value(f"icmp ne i64 {changed}, 0")), f.each_bit(changed) as at:
                update(f, self._atomic, f.offset(element, line, at), [f.load(element, f.offset(element, entry, at))])
            if counts:
                self._count_eviction(f, f.call("i64", "llvm.ctpop.i64", ("i64", changed)))

    def _count_eviction(self, f: FunctionWriter, atomics: str) -> None:
        """Emits the test of whether the table pays, which it does if each real atomic stands for several updates."""
        _, waste_at, rest_at = self._header(f)
        cost = f.value(f"add i64 {f.value(f'mul i64 {atomics}, 2')}, {_EVICTION_COST}")
        waste = f.value(f"add i64 {f.load('i64', waste_at)}, {cost}")
        f.store("i64", waste, waste_at)
        with f.when(f.value(f"icmp sgt i64 {waste}, {self._most_waste}"), likely=False):
            f.store("i64", "0", waste_at)
            f.store("i64", str(self._most_waste * _REST), rest_at)

    def enter(self, f: FunctionWriter, items: str) -> None:
        """Emits the emptying of the table. A small launch uses only the start of it, and so has less to empty."""
        zeros = f.call("i64", "llvm.ctlz.i64", ("i64", items), ("i1", "false"))
        wanted = f.value(f"sub i64 {64 + (self._updates // self._line).bit_length() - 2}, {zeros}")
        bits = f.call("i64", "llvm.smax.i64", ("i64", wanted), ("i64", str(self._fewest_bits)))
        bits = f.call("i64", "llvm.smin.i64", ("i64", bits), ("i64", str(self._most_bits)))
        for count, at in zip((bits, "0", "0"), self._header(f), strict=True):
            f.store("i64", count, at)
        step = 1 << min(self._fewest_bits, 4)
        with f.counting(f.value(f"udiv i64 {f.value(f'shl i64 1, {bits}')}, {step}")) as number:
            tags, vector = f.offset("i8", "%scratch", self._tags), f"<{step} x {self._tag}>"
            f.store(vector, f"splat ({self._tag} -1)", f.offset(vector, tags, number), align=8)

    def leave(self, f: FunctionWriter, bases: Mapping[ir.Memory, str]) -> None:
        """Emits the eviction of every entry."""
        bits = f.load("i64", self._header(f)[0])
        with f.counting(f.value(f"shl i64 1, {bits}")) as number:
            self._evict(f, bases[self._atomic.memory], *self._places(f, number))


Tables: TypeAlias = dict[tuple[ir.Memory, ir.AtomicKind], UpdateTable]


def lay_out_tables(kernel: ir.Kernel, start: int) -> Tables:
    """Returns the tables that a plan needs, placed one after another in the scratch memory from `start`."""
    users: dict[tuple[ir.Memory, ir.AtomicKind], list[DeferredAtomic]] = {}
    for atomic in kernel.body.walk():
        if isinstance(atomic, DeferredAtomic) and not atomic.is_fixed:
            users.setdefault((atomic.memory, atomic.kind), []).append(atomic)
    tables = {}
    for key, atomics in users.items():
        tables[key] = UpdateTable(kernel, atomics, start, len(users))
        start = tables[key].end
    return tables
