"""The map from IR values to the LLVM values that hold them, and the stack slots that carry them between blocks."""

from __future__ import annotations

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector, literal, scalar_type, signed
from anabranch_cpu.compiler.emit.widths import Width, width_of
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
        self.widths: dict[ir.Op, Width] = {}
        """The operations of the present item loop that are made in short lanes."""
        self._held: dict[ir.Value, Vector] = {}
        self._held_short: dict[ir.Value, Width | None] = {}

    def varies(self, value: ir.Value) -> bool:
        """Whether a value is held as vectors: it is neither uniform nor affine in the lane."""
        return self.uniformity.stride(value) is None

    def full_mask(self) -> Vector:
        return self.mask or [self.lanes.all_on] * self.lanes.parts

    def define(self, value: ir.Value, names: Vector, width: Width | None = None) -> None:
        """Records what holds a value. Vectors of a short `width` are extended only where something needs that."""
        self._held[value], self._held_short[value] = names, width

    def scalar(self, value: ir.Value) -> str:
        """Returns a value that has a stride, as the first lane has it."""
        return literal(value) if isinstance(value, ir.Const) else self._held[value][0]

    def vector(self, value: ir.Value) -> Vector:
        """Returns any value as vectors."""
        stride = self.uniformity.stride(value)
        if stride is not None:
            return self.lanes.spread(value.type, self.scalar(value), stride)
        return self.low_bits(value, value.type.bits) if self._held_short[value] else self._held[value]

    def low_bits(self, value: ir.Value, bits: int) -> Vector:
        """Returns an integer as vectors whose lanes have so many bits."""
        f, lanes, element = self.f, self.lanes, f"i{bits}"
        if isinstance(value, ir.Const):
            return [lanes.broadcast(element, signed(int(value.value), bits))] * lanes.parts
        if self.uniformity.is_uniform(value) and bits < 32 and lanes.are_short:
            return [self._repeated(value, bits)] * lanes.parts
        width = self._held_short[value] if self.varies(value) else None
        held, names = (width.bits, self._held[value]) if width else (value.type.bits, self.vector(value))
        if held == bits:
            return names
        cast = "trunc" if bits < held else "sext" if (width or value.type).is_signed else "zext"
        return [f.value(f"{cast} {lanes.of(f'i{held}')} {name} to {lanes.of(element)}") for name in names]

    def _repeated(self, value: ir.Value, bits: int) -> str:
        """Broadcasts a uniform integer's low bits in 32-bit words, since LLVM hoists no shorter broadcast."""
        f, words = self.f, Lanes(self.f, self.processor, ItemSchedule(self.lanes.count * bits // 32))
        low = f.value(
            f"zext i{bits} {f.value(f'trunc {scalar_type(value.type)} {self.scalar(value)} to i{bits}')} to i32"
        )
        word = words.broadcast("i32", f.value(f"mul i32 {low}, {0xFFFFFFFF // ((1 << bits) - 1)}"))
        return f.value(f"bitcast {words.of('i32')} {word} to {self.lanes.of(f'i{bits}')}")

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

    def __init__(self, values: ValueMap, type: ir.Type, varies: bool, width: Width | None = None) -> None:
        self._values = values
        self._varies = varies
        self._width = width
        self._type = values.lanes.type(type) if varies else scalar_type(type)
        if width:
            self._type = values.lanes.of(f"i{width.bits}")
        # Starting as undef keeps an enclosing loop from carrying what the slots held in its last iteration.
        self._slots = [values.f.slot(self._type, "undef") for _ in range(values.lanes.parts if varies else 1)]

    @classmethod
    def like(cls, values: ValueMap, variable: ir.Value) -> StackSlots:
        return cls(values, variable.type, values.varies(variable))

    @classmethod
    def shortest(cls, values: ValueMap, *variables: ir.Value) -> StackSlots:
        """Returns slots for each of these variables in turn, in short lanes if possible. Read them with `give`."""
        varies = values.varies(variables[0])
        width = width_of(*variables) if varies and values.lanes.are_short else None
        return cls(values, variables[0].type, varies, width)

    def give(self, variable: ir.Value) -> None:
        """Defines a variable as what the slots now hold."""
        self._values.define(variable, self.read(), self._width)

    def read(self) -> Vector:
        return [self._values.f.load(self._type, slot) for slot in self._slots]

    def write(self, names: Vector) -> None:
        for name, slot in zip(names, self._slots, strict=True):
            self._values.f.store(self._type, name, slot)

    def assign(self, value: ir.Value, mask: Vector | None = None) -> None:
        """Sets the lanes of `mask`, or all of them."""
        values = self._values
        if self._width:
            names = values.low_bits(value, self._width.bits)
        else:
            names = values.vector(value) if self._varies else [values.scalar(value)]
        self.write(names if mask is None else values.lanes.blend(self._type, mask, names, self.read()))
