"""Where each IR value lives in the generated code, and which lanes are running."""

from __future__ import annotations

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector, literal, scalar_type
from anabranch_cpu.compiler.plan_ir import ItemSchedule
from anabranch_cpu.processors import Processor


class ValueMap:
    """A value with a stride is held as a scalar, that of the first lane. Only the others are held as vectors.

    Code runs only while some lane is on, so what is uniform can be loaded and stored with no mask.
    """

    def __init__(self, function: FunctionWriter, processor: Processor) -> None:
        self.f = function
        self.processor = processor
        self.lanes = Lanes(function, processor, ItemSchedule())
        self.uniformity = codegen.Uniformity(ir.Region(), {})
        self.mask: Vector | None = None
        """The lanes that are on, or None if all are."""
        self.view_bases: dict[tuple[ir.Memory, ir.Field], str] = {}
        """Addresses that are worked out once for a call, which spares each loop an addition and a register."""
        self._held: dict[ir.Value, Vector] = {}

    def varies(self, value: ir.Value) -> bool:
        return self.uniformity.stride(value) is None

    def full_mask(self) -> Vector:
        return self.mask or [self.lanes.all_on] * self.lanes.parts

    def define(self, value: ir.Value, names: Vector) -> None:
        self._held[value] = names

    def scalar(self, value: ir.Value) -> str:
        return literal(value) if isinstance(value, ir.Const) else self._held[value][0]

    def vector(self, value: ir.Value) -> Vector:
        stride = self.uniformity.stride(value)
        return self._held[value] if stride is None else self.lanes.spread(value.type, self.scalar(value), stride)

    def in_lane(self, value: ir.Value, lane: str) -> str:
        """A number as the lane chosen at run time has it."""
        element, stride = scalar_type(value.type), self.uniformity.stride(value)
        if stride is None:
            return self.lanes.pick(element, self.lanes.spill(element, self.vector(value)), lane)
        if stride == 0:
            return self.scalar(value)
        number = lane if element == "i64" else self.f.value(f"trunc i64 {lane} to {element}")
        return self.f.value(f"add {element} {self.scalar(value)}, {self.f.value(f'mul {element} {number}, {stride}')}")


class StackSlots:
    """Holds a variable across blocks, as a scalar or as vectors."""

    def __init__(self, values: ValueMap, type: ir.Type, varies: bool) -> None:
        self._values = values
        self._varies = varies
        self._type = values.lanes.type(type) if varies else scalar_type(type)
        # Starting as undef keeps an enclosing loop from carrying what the cell held on its last pass.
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
        """Set the lanes of `mask`, or all."""
        values = self._values
        names = values.vector(value) if self._varies else [values.scalar(value)]
        self.write(names if mask is None else values.lanes.blend(self._type, mask, names, self.read()))
