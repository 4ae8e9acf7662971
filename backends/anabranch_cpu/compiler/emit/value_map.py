"""The map from IR values to the LLVM values that hold them, and the stack slots that carry them between blocks."""

from __future__ import annotations

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector, literal, scalar_type
from anabranch_cpu.compiler.plan_ir import ItemSchedule
from anabranch_cpu.processors import Processor


class ValueMap:
    """The LLVM name of each IR value, with the vector shape and the mask of the code that is being written.

    A value with a stride is held as a scalar, that of the first lane. Only the others are held as vectors. Code runs
    only while some lane is active, so what is uniform can be loaded and stored with no mask.
    """

    def __init__(self, function: FunctionWriter, processor: Processor) -> None:
        self.f = function
        self.processor = processor
        self.lanes = Lanes(function, processor, ItemSchedule())
        self.uniformity = codegen.Uniformity(ir.Region(), {})
        self.mask: Vector | None = None
        """The active lanes, or None if all are."""
        self.view_bases: dict[tuple[ir.Memory, ir.Field], str] = {}
        """The address of each memory plus a view's offset. Computed once, it spares loops a sum and a register."""
        self._held: dict[ir.Value, Vector] = {}

    def varies(self, value: ir.Value) -> bool:
        """Whether a value is held as vectors: it is neither uniform nor affine in the lane."""
        return self.uniformity.stride(value) is None

    def full_mask(self) -> Vector:
        return self.mask or [self.lanes.all_on] * self.lanes.parts

    def define(self, value: ir.Value, names: Vector) -> None:
        self._held[value] = names

    def scalar(self, value: ir.Value) -> str:
        """Returns a value that has a stride, as the first lane has it."""
        return literal(value) if isinstance(value, ir.Const) else self._held[value][0]

    def vector(self, value: ir.Value) -> Vector:
        """Returns any value as vectors."""
        stride = self.uniformity.stride(value)
        return self._held[value] if stride is None else self.lanes.spread(value.type, self.scalar(value), stride)

    def in_lane(self, value: ir.Value, lane: str) -> str:
        """Returns a number as it is in a lane that is chosen at run time."""
        element, stride = scalar_type(value.type), self.uniformity.stride(value)
        if stride is None:
            return self.lanes.pick(element, self.lanes.spill(element, self.vector(value)), lane)
        if stride == 0:
            return self.scalar(value)
        number = lane if element == "i64" else self.f.value(f"trunc i64 {lane} to {element}")
        return self.f.value(f"add {element} {self.scalar(value)}, {self.f.value(f'mul {element} {number}, {stride}')}")


class StackSlots:
    """A mutable variable of the generated code, which holds a scalar or vectors across blocks."""

    def __init__(self, values: ValueMap, type: ir.Type, varies: bool) -> None:
        self._values = values
        self._varies = varies
        self._type = values.lanes.type(type) if varies else scalar_type(type)
        # Starting as undef keeps an enclosing loop from carrying what the slots held in its last iteration.
        self._slots = [values.f.slot(self._type, "undef") for _ in range(values.lanes.parts if varies else 1)]

    @classmethod
    def like(cls, values: ValueMap, variable: ir.Value) -> StackSlots:
        return cls(values, variable.type, values.varies(variable))

    def read(self) -> Vector:
        return [self._values.f.load(self._type, slot) for slot in self._slots]

    def write(self, names: Vector) -> None:
        for name, slot in zip(names, self._slots, strict=True):
            self._values.f.store(self._type, name, slot)

    def assign(self, value: ir.Value, mask: Vector | None = None) -> None:
        """Sets the lanes of `mask`, or all of them."""
        values = self._values
        names = values.vector(value) if self._varies else [values.scalar(value)]
        self.write(names if mask is None else values.lanes.blend(self._type, mask, names, self.read()))
