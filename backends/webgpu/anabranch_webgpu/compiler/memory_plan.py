"""Decides how each memory is declared, read and written.

WGSL has no 8- or 16-bit elements, no atomic floats, and no plain access to an array that has atomic ones.
"""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import NamedTuple

from anabranch.spi import ir
from anabranch_webgpu.binary import FIRST_BUFFER_BINDING, TABLES_BINDING

Space, Type = ir.Space, ir.Type

LARGEST_UNSPILLED = 12
"""llvmpipe takes seconds to compile a private array of a few hundred elements, so a larger one goes in a buffer."""

_ATOMIC_NAMES = {"add": "Add", "min": "Min", "max": "Max", "and": "And", "or": "Or", "xor": "Xor"}
_CAS = string.Template("""\
fn cas_$name(at: u32, expected: $type, value: $type) -> $type {
    var old = expected;
    loop {
        let found = atomicCompareExchangeWeak(&$name[at], expected, value);
        old = found.old_value;
        if found.exchanged || old != expected { break; }
    }
    return old;
}""")


def bitcast(text: str, source: ir.Type, target: ir.Type) -> str:
    """The expression that reinterprets `text` as another type of the same size."""
    return text if source is target else f"bitcast<{target}>({text})"


def from_words(low: str, high: str, type: ir.Type) -> str:
    """The expression for the 64-bit value that two u32 expressions make up."""
    return bitcast(f"u64({low}) | (u64({high}) << 32u)", Type.U64, type)


def to_words(value: str, type: ir.Type) -> tuple[str, str]:
    """The expressions for the low and the high u32 of a 64-bit value."""
    bits = bitcast(value, type, Type.U64)
    return f"u32({bits})", f"u32(({bits}) >> 32u)"


class Cells(NamedTuple):
    """The WGSL array that holds a memory. One cell is an element, several small ones, or half of a long one."""

    name: str
    type: ir.Type
    is_atomic: bool = False
    length: int = 0
    first: str = ""
    """Where the memory starts, if it shares the array with others."""

    @property
    def array(self) -> str:
        """The WGSL type of the array."""
        cell = f"atomic<{self.type}>" if self.is_atomic else str(self.type)
        return f"array<{cell}, {self.length}>" if self.length else f"array<{cell}>"

    def place(self, at: str) -> str:
        """The expression that names one cell."""
        return f"{self.name}[{self.first} + {at}]" if self.first else f"{self.name}[{at}]"

    def read(self, at: str) -> str:
        return f"atomicLoad(&{self.place(at)})" if self.is_atomic else self.place(at)

    def write(self, at: str, value: str) -> str:
        return f"atomicStore(&{self.place(at)}, {value});" if self.is_atomic else f"{self.place(at)} = {value};"


class MemoryPlan:
    """The cells of each memory that a kernel uses. An index is given as the text of a u32."""

    def __init__(
        self, kernel: ir.Kernel, helpers: dict[str, None], bindings: int, *, is_llvmpipe: bool, pauses: bool
    ) -> None:
        """`bindings` is how many storage buffers the device gives a kernel."""
        accesses = [statement for statement in kernel.body.walk() if isinstance(statement, ir.Access)]
        used = {access.memory for access in accesses}
        self._written = {access.memory for access in accesses if not isinstance(access, ir.Load)}
        self._updated = {access.memory for access in accesses if isinstance(access, ir.Atomic)}
        self._helpers = helpers
        self._is_llvmpipe = is_llvmpipe
        self.spilled_words = 0
        """How much of an item's private memory is kept in the scratch buffer, from the word `mine`."""
        self._buffers = kernel.buffers
        self.tables = bytearray()
        self.cells = {memory: self._place(memory, at) for at, memory in enumerate(kernel.memories) if memory in used}
        slots = [slot for slot, memory in enumerate(kernel.buffers) if memory in used]
        self.packed = self._pack(slots, bindings - bool(self.tables) - bool(pauses or self.spilled_words))
        self.slots = tuple(slot for slot in slots if slot not in self.packed[1:])

    def _pack(self, slots: list[int], available: int) -> tuple[int, ...]:
        """Put as few slots as need be in one array of words: the last, and inputs before outputs.

        A copy would not overlap what its original does, and an atomic needs cells of its own type.
        """
        memories = {slot: self._buffers[slot] for slot in reversed(slots) if len(slots) > available}
        free = [slot for slot, memory in memories.items() if not memory.may_alias and memory not in self._updated]
        packed = sorted(sorted(free, key=lambda slot: memories[slot] in self._written)[: len(slots) - available + 1])
        is_atomic = any(self.cells[memories[slot]].is_atomic for slot in packed)
        for position, slot in enumerate(packed):
            self.cells[memories[slot]] = Cells("packed_words", Type.U32, is_atomic, first=f"launch.start{position}")
        return tuple(packed)

    def _place(self, memory: ir.Memory, position: int) -> Cells:
        """The cells of one memory, before any slots are packed."""
        element, count = memory.element, max(memory.size, 1)
        if memory.space is Space.PRIVATE and self._is_llvmpipe and count > LARGEST_UNSPILLED:
            first, self.spilled_words = self.spilled_words, self.spilled_words + -(-count * element.nbytes // 4)
            return Cells("saved", Type.U32, first=f"mine + {first}u")
        if memory.space is Space.PRIVATE:
            return Cells(f"own{position}", element.loaded, length=count)
        if memory.space is Space.CONSTANT:
            # In a buffer, since a constant array is copied whole by each item that indexes it.
            first = len(self.tables) // 4
            self.tables += memory.data + bytes(4 - len(memory.data) % 4)
            return Cells("tables", Type.U32, first=f"{first}u")
        name, count = (f"shared{position}", count) if memory.space is Space.SHARED else (f"buffer{position}", 0)
        if memory in self._updated:
            return Cells(name, element if element.is_integer else Type.of(f"uint{element.bits}"), True, count)
        # WGSL takes two bindings not to overlap, but it neither caches nor drops an atomic access.
        if memory.may_alias:
            return Cells(name, Type.U32, True)
        if element.nbytes < 4:
            return Cells(name, Type.U32, memory in self._written, -(-count * element.nbytes // 4))
        return Cells(name, element, False, count)

    def global_declarations(self) -> list[str]:
        """The declarations of the buffers, the tables and the shared arrays.

        Every buffer is writable: one may be bound twice, and wgpu then needs the two to agree.
        """
        bound = [(FIRST_BUFFER_BINDING + slot, self.cells[self._buffers[slot]]) for slot in self.slots]
        lines = [f"@group(0) @binding({at}) var<storage, read_write> {c.name}: {c.array};" for at, c in bound]
        if self.tables:
            lines.append(f"@group(0) @binding({TABLES_BINDING}) var<storage, read> tables: array<u32>;")
        return lines + [
            f"var<workgroup> {c.name}: {c.array};" for m, c in self.cells.items() if m.space is Space.SHARED
        ]

    def private_declarations(self) -> list[str]:
        """The declarations of the private arrays that are not in the scratch buffer."""
        return [f"var {c.name}: {c.array};" for m, c in self.cells.items() if m.space is Space.PRIVATE and c.length]

    def load(self, memory: ir.Memory, at: str) -> str:
        """The expression that reads an element."""
        cells, element = self.cells[memory], memory.element
        if memory.space is Space.PRIVATE and cells.length:
            return cells.read(at)
        if element.bits == cells.type.bits:
            return bitcast(cells.read(at), cells.type, element)
        if element.bits == 64:
            return from_words(cells.read(f"2u * {at}"), cells.read(f"2u * {at} + 1u"), element)
        parts = 32 // element.bits
        return _low_part(f"{cells.read(f'{at} / {parts}u')} >> ({at} % {parts}u * {element.bits}u)", element)

    def store(self, memory: ir.Memory, at: str, value: str) -> str:
        """The statement that writes an element."""
        cells, element = self.cells[memory], memory.element
        if memory.space is Space.PRIVATE and cells.length:
            return cells.write(at, value if element is element.loaded else _low_part(f"u32({value})", element))
        if element.bits == cells.type.bits:
            return cells.write(at, bitcast(value, element, cells.type))
        if element.bits == 64:
            halves = " ".join(map(cells.write, (f"2u * {at}", f"2u * {at} + 1u"), to_words("whole", element)))
            return f"{{ let whole: {element} = {value}; {halves} }}"
        parts, ones = 32 // element.bits, (1 << element.bits) - 1
        word = cells.place(f"{at} / {parts}u")
        lets = f"let shift = {at} % {parts}u * {element.bits}u; let part = (u32({value}) & {ones}u) << shift;"
        if not cells.is_atomic:
            return f"{{ {lets} {word} = ({word} & ~({ones}u << shift)) | part; }}"
        # Neither step disturbs a neighbour in the word, or a bit that keeps its value.
        return f"{{ {lets} atomicAnd(&{word}, part | ~({ones}u << shift)); atomicOr(&{word}, part); }}"

    def atomic(self, atomic: ir.Atomic, at: str, operands: Sequence[str]) -> str:
        """The expression that updates an element, and gives its old value."""
        cells = self.cells[atomic.memory]
        values = ", ".join(bitcast(operand, atomic.type, cells.type) for operand in operands)
        if atomic.kind != "cas":
            old = f"atomic{_ATOMIC_NAMES.get(atomic.kind, 'Exchange')}(&{cells.name}[{at}], {values})"
        elif self._is_llvmpipe:  # Vulkan's never fails without cause, and a loop would count towards the cap.
            old = f"atomicCompareExchangeWeak(&{cells.name}[{at}], {values}).old_value"
        else:
            self._helpers[_CAS.substitute(name=cells.name, type=cells.type)] = None
            old = f"cas_{cells.name}({at}, {values})"
        return bitcast(old, cells.type, atomic.type)


def _low_part(word: str, element: ir.Type) -> str:
    """The small element in the low bits of a u32."""
    if element is Type.BOOL:
        return f"(({word}) & 255u) != 0u"
    if element.is_signed:
        return f"(i32(({word}) & {2 * element.highest + 1}u) ^ {-element.lowest}i) - {-element.lowest}i"
    return f"i32(({word}) & {element.highest}u)"
