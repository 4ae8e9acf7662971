"""LLVM's types and literals, and the operations on vectors and masks that the rest of the emitter is written with."""

from __future__ import annotations

import functools
import struct
from contextlib import AbstractContextManager
from typing import TypeAlias

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.plan_ir import ItemSchedule
from anabranch_cpu.processors import Processor

Vector: TypeAlias = list[str]
"""The LLVM values that hold one IR value: one for each part of a step."""


def scalar_type(type: ir.Type) -> str:
    """Returns LLVM's type for a value in a register."""
    if type.is_float:
        return "float" if type is ir.Type.F32 else "double"
    return "i1" if type is ir.Type.BOOL else f"i{type.bits}"


def stored_type(type: ir.Type) -> str:
    """Returns LLVM's type for an element in memory."""
    return "i8" if type is ir.Type.BOOL else scalar_type(type)


def mangled(type: str) -> str:
    """Returns a type as the names of intrinsics spell it."""
    return type.replace("float", "f32").replace("double", "f64").replace("<", "v").replace(" x ", "").rstrip(">")


def literal(constant: ir.Const) -> str:
    if constant.type.is_float:
        return "0x" + struct.pack(">d", constant.value).hex().upper()
    if constant.type is ir.Type.BOOL:
        return "true" if constant.value else "false"
    return signed(int(constant.value), constant.type.bits)


def signed(number: int, bits: int) -> str:
    """Returns the literal for the low bits of a number."""
    half = 1 << bits - 1
    return str((number + half) % (2 * half) - half)


class Lanes:
    """Emits operations on the vectors and masks of one item loop, whose steps have `parts` vectors of `count` lanes.

    A *predicate* is a vector of `i1`, as LLVM's instructions want. A *mask* is a `Vector` of *flags*, which is how
    bools are kept. With mask registers, flags are predicates. Without, each lane is an integer of all ones or all
    zeros, as wide as the data, since LLVM would pack and unpack a predicate at every block's edge.
    """

    def __init__(self, function: FunctionWriter, processor: Processor, schedule: ItemSchedule) -> None:
        self.f = function
        self.count = schedule.lanes
        self.parts = schedule.parts
        self.are_short = processor.needs_short_lanes(schedule.lanes)
        self.is_main = schedule.is_main
        self.is_one = schedule.items == 1
        bits = {8: 64, 2: 16, 1: 8}.get(processor.vector_bytes // schedule.lanes, 32)
        self._flag = "i1" if processor.has_mask_registers else f"i{bits}"
        self.mask_type = self.of(self._flag)
        self.predicate_type = self.of("i1")
        self.all_on = "splat (i1 true)" if self._flag == "i1" else f"splat ({self._flag} -1)"

    def of(self, element: str) -> str:
        """Returns the type of a vector of `element`."""
        return f"<{self.count} x {element}>"

    def type(self, type: ir.Type) -> str:
        return self.mask_type if type is ir.Type.BOOL else self.of(scalar_type(type))

    def broadcast(self, element: str, scalar: str) -> str:
        if not scalar.startswith("%"):
            return f"splat ({element} {scalar})"
        vector = self.of(element)
        first = self.f.value(f"insertelement {vector} poison, {element} {scalar}, i32 0")
        return self.f.value(f"shufflevector {vector} {first}, {vector} poison, {self.of('i32')} zeroinitializer")

    def spread(self, type: ir.Type, first: str, stride: int = 0) -> Vector:
        """Returns the vector that is `first` in the first lane, and grows by `stride` in each of the next."""
        element = scalar_type(type)
        if type is ir.Type.BOOL and self._flag != "i1":
            element, first = self._flag, self.f.value(f"sext i1 {first} to {self._flag}")
        start = self.broadcast(element, first)
        if not stride:
            return [start] * self.parts
        ramps = (self.ramp(type.bits, stride, part) for part in range(self.parts))
        return [self.f.value(f"add {self.of(element)} {start}, {ramp}") for ramp in ramps]

    def ramp(self, bits: int, stride: int, part: int) -> str:
        """Returns the constant that is `stride` times each lane's number, for one part."""
        numbers = range(part * self.count, (part + 1) * self.count)
        return "<" + ", ".join(f"i{bits} {signed(stride * number, bits)}" for number in numbers) + ">"

    def below(self, count: str, type: str, part: int = 0) -> str:
        """Returns a predicate for the lanes of one part whose numbers are under `count`, which fits in 32 bits."""
        if self.count == 64:  # One register compares so many only as bytes, and the count is at most 64 then.
            limit = self.broadcast("i8", self.f.value(f"trunc {type} {count} to i8"))
            return self.f.value(f"icmp slt {self.of('i8')} {self.ramp(8, 1, part)}, {limit}")
        limit = self.broadcast("i32", count if type == "i32" else self.f.value(f"trunc {type} {count} to i32"))
        return self.f.value(f"icmp slt {self.of('i32')} {self.ramp(32, 1, part)}, {limit}")

    def shuffle(self, vector: str, one: str, order: list[int], other: str = "zeroinitializer") -> str:
        return one if order == list(range(self.count)) else self.f.shuffle(vector, one, order, other)

    def transposed(self, vector: str, rows: list[str]) -> list[str]:
        """Transposes each square that a few vectors hold side by side, by swapping blocks of each size in turn."""
        count, rows, block = self.count, list(rows), 1
        while block < len(rows):
            upper = [count + at - block if at & block else at for at in range(count)]
            lower = [count + at if at & block else at + block for at in range(count)]
            for row in (row for row in range(len(rows)) if not row & block):
                one, other = rows[row], rows[row + block]
                rows[row], rows[row + block] = (self.shuffle(vector, one, order, other) for order in (upper, lower))
            block *= 2
        return rows

    def flags(self, predicate: str) -> str:
        """Converts a predicate to one part of a mask."""
        if self._flag == "i1":
            return predicate
        return self.f.value(f"sext {self.predicate_type} {predicate} to {self.mask_type}")

    def predicate(self, flags: str) -> str:
        """Converts one part of a mask to a predicate."""
        return flags if self._flag == "i1" else self.f.value(f"icmp slt {self.mask_type} {flags}, zeroinitializer")

    def predicates(self, mask: Vector | None) -> Vector:
        return ["splat (i1 true)"] * self.parts if mask is None else [self.predicate(flags) for flags in mask]

    def masked_load(self, kind: ir.Type, address: str, predicate: str) -> str:
        vector = self.of(stored_type(kind))
        args = ("ptr", address), ("i32", "1"), (self.predicate_type, predicate), (vector, "zeroinitializer")
        return self.f.call(vector, f"llvm.masked.load.{mangled(vector)}.p0", *args)

    def masked_store(self, kind: ir.Type, value: str, address: str, predicate: str) -> None:
        vector = self.of(stored_type(kind))
        args = (vector, value), ("ptr", address), ("i32", "1"), (self.predicate_type, predicate)
        self.f.call("void", f"llvm.masked.store.{mangled(vector)}.p0", *args)

    def both(self, mask: Vector | None, other: Vector) -> Vector:
        """Returns the lanes that are in both masks. A mask of None has every lane."""
        return other if mask is None else self.each("and", mask, other)

    def without(self, mask: Vector | None, other: Vector) -> Vector:
        """Returns the lanes of `mask` that are not in `other`."""
        return self.both(mask, self.each("xor", other, [self.all_on] * len(other)))

    def each(self, instruction: str, one: Vector, other: Vector) -> Vector:
        """Applies a binary instruction to two masks, part by part."""
        return [self.f.value(f"{instruction} {self.mask_type} {a}, {b}") for a, b in zip(one, other, strict=True)]

    def blend(self, vector: str, mask: Vector, one: Vector, other: Vector) -> Vector:
        """Returns `one` in the lanes of the mask, and `other` in the rest."""
        return [
            self.f.value(f"select {self.predicate_type} {self.predicate(flags)}, {vector} {a}, {vector} {b}")
            for flags, a, b in zip(mask, one, other, strict=True)
        ]

    def part_bits(self, flags: str) -> str:
        """Returns one part of a mask as an integer, with a bit for each lane."""
        return self.f.value(f"bitcast {self.predicate_type} {self.predicate(flags)} to i{self.count}")

    def any(self, mask: Vector) -> str:
        merged = functools.reduce(lambda a, b: self.f.value(f"or {self.mask_type} {a}, {b}"), mask)
        return self.f.value(f"icmp ne i{self.count} {self.part_bits(merged)}, 0")

    def all_of(self, flags: Vector, among: Vector | None = None) -> str:
        return self.f.value(f"xor i1 {self.any(self.without(among, flags))}, true")

    def bits(self, mask: Vector | None) -> str:
        """Returns the mask as an i64, with the first lane lowest."""
        if mask is None:
            return signed((1 << self.count * self.parts) - 1, 64)
        if self.count == 64:
            return self.part_bits(mask[0])
        total = "0"
        for part, flags in enumerate(mask):
            wide = self.f.value(f"zext i{self.count} {self.part_bits(flags)} to i64")
            total = self.f.value(f"or i64 {total}, {self.f.value(f'shl i64 {wide}, {part * self.count}')}")
        return total

    def first(self, bits: str) -> str:
        """Returns the number of the lowest bit that is set. There must be one."""
        return self.f.call("i64", "llvm.cttz.i64", ("i64", bits), ("i1", "true"))

    def spill(self, element: str, vector: Vector | None = None) -> str:
        """Returns a stack array with an element for each lane, so that lanes can be picked at run time."""
        array = self.f.slot(f"[{self.parts} x {self.of(element)}]")
        self.fill(element, array, vector or [])
        return array

    def fill(self, element: str, array: str, vector: Vector) -> None:
        for part, value in enumerate(vector):
            self.f.store(self.of(element), value, self.f.offset(self.of(element), array, part))

    def unspill(self, element: str, array: str) -> Vector:
        vector = self.of(element)
        return [self.f.load(vector, self.f.offset(vector, array, part)) for part in range(self.parts)]

    def pick(self, element: str, array: str, lane: str) -> str:
        return self.f.load(element, self.f.offset(element, array, lane))

    def each_active(self, mask: Vector | None) -> AbstractContextManager[str]:
        """Writes a loop over the active lanes, lowest first, and gives the lane's number. There must be one."""
        return self.f.counting(self.count * self.parts) if mask is None else self.f.each_bit(self.bits(mask))
