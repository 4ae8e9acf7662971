"""The addresses of the elements that the lanes use in one access."""

from __future__ import annotations

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.lanes import Vector, scalar_type, stored_type
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import has_small_stride


def split_offset(index: ir.Value) -> tuple[ir.Field, ir.Value] | None:
    """Returns a parameter, such as a view's offset, and the rest, if the index is their sum."""
    if isinstance(index, ir.Op) and index.opcode is ir.Opcode.ADD and index.type is ir.Type.I64:
        for one, other in zip(index.args, reversed(index.args), strict=True):
            if isinstance(one, ir.Field):
                return one, other
    return None


class Addresses:
    """Emits the addresses of one access, in the form that its caller needs.

    Private memory is interleaved: element `k` of every lane, then element `k + 1`.
    """

    def __init__(self, values: ValueMap, access: ir.Access, base: str) -> None:
        self.values = values
        self.f = values.f
        self.lanes = values.lanes
        self.base = base
        self.kind = access.memory.element
        self.element = stored_type(self.kind)
        self.vector = self.lanes.of(self.element)
        self.index_type = scalar_type(access.index.type)
        self.is_private = access.memory.space is ir.Space.PRIVATE
        self._index, self._memory = access.index, access.memory
        self._spacing = self.lanes.count * self.lanes.parts if self.is_private else 1
        stride = values.uniformity.stride(access.index)
        self.stride = None if not has_small_stride(access, stride) else 1 if self._spacing > 1 else stride
        """The distance in elements from one lane's to the next's, or None if they are scattered."""

    def first(self) -> str:
        """Returns the first lane's address. The access must have a stride."""
        if (parts := split_offset(self._index)) and (view_base := self.values.view_bases.get((self._memory, parts[0]))):
            return self.f.offset(self.element, view_base, self.values.scalar(parts[1]))
        index = self.values.scalar(self._index)
        if self._spacing > 1:
            index = self.f.value(f"mul {self.index_type} {index}, {self._spacing}")
        return self.f.offset(self.element, self.base, index, self.index_type)

    def indices(self) -> Vector:
        """Returns each lane's element index."""
        indices, type = self.values.vector(self._index), self.lanes.of(self.index_type)
        if self._spacing == 1:
            return indices
        scaled = (self.f.value(f"mul {type} {part}, splat ({self.index_type} {self._spacing})") for part in indices)
        bits = self._index.type.bits
        return [self.f.value(f"add {type} {part}, {self.lanes.ramp(bits, 1, at)}") for at, part in enumerate(scaled)]

    def spilled(self) -> str:
        """Stores the indices on the stack, for `in_lane`, and returns their address."""
        return self.lanes.spill(self.index_type, self.indices())

    def in_lane(self, spilled: str, lane: str) -> str:
        """Returns the address for a lane that is chosen at run time."""
        return self.f.offset(self.element, self.base, self.lanes.pick(self.index_type, spilled, lane), self.index_type)
