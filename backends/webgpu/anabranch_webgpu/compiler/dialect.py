"""WGSL, as a dialect of the shared printer."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from anabranch.spi import Target, codegen, ir
from anabranch_webgpu.binary import DEFAULT_GROUP_SIZE, HEADER_MEMBERS, LAUNCH_BINDING
from anabranch_webgpu.compiler import floats
from anabranch_webgpu.compiler.iteration_budget import WIDEST_VECTOR
from anabranch_webgpu.compiler.memory_plan import MemoryPlan, from_words
from anabranch_webgpu.compiler.pausing import PauseCells, make_pausable
from anabranch_webgpu.compiler.scratch import ScratchLayout
from anabranch_webgpu.discovery import targets

Opcode, Type = ir.Opcode, ir.Type


class Wgsl(codegen.CDialect):
    """Spells one kernel as WGSL. Its `memory`, `pauses` and `saved_bytes` are known once the kernel is printed."""

    types: ClassVar = {type: str(type) for type in Type}
    suffixes: ClassVar = {Type.I32: "i", Type.U32: "u", Type.I64: "li", Type.U64: "lu", Type.F32: "f", Type.F64: "lf"}
    operations: ClassVar[Mapping[ir.Opcode | tuple[ir.Opcode, ir.Type], str]] = {
        **codegen.CDialect.operations,
        Opcode.MIN: "min({0}, {1})",
        Opcode.MAX: "max({0}, {1})",
        Opcode.ABS: "abs({0})",
        Opcode.RINT: "round({0})",
        Opcode.SELECT: "select({2}, {1}, {0})",
        Opcode.CONVERT: "{type}({0})",
        Opcode.BITCAST: "bitcast<{type}>({0})",
        (Opcode.NEG, Type.U32): "0u - {0}",
        (Opcode.NEG, Type.U64): "0lu - {0}",
        (Opcode.AND, Type.BOOL): "{0} & {1}",
        (Opcode.OR, Type.BOOL): "{0} | {1}",
    }
    barrier = "storageBarrier(); workgroupBarrier();"
    constant = "let {name}: {type} = {value};"
    variable = "var {name}: {type} = {value};"
    discard = "_ = {0};"
    unlikely = "{0}"

    memory: MemoryPlan

    def __init__(self, kernel: ir.Kernel, target: Target) -> None:
        super().__init__(kernel, target)
        self.group_size = math.prod(kernel.group) if kernel.group else DEFAULT_GROUP_SIZE
        self.saved_bytes = 0
        self.pauses: PauseCells | None = None

    def adapt(self, kernel: ir.Kernel) -> ir.Kernel:
        is_llvmpipe = targets.is_llvmpipe(self.target)
        if is_llvmpipe:
            kernel, self.pauses = make_pausable(kernel, self.target)
        bindings = targets.most_buffers(self.target)
        self.memory = MemoryPlan(
            kernel, self.helpers, bindings, is_llvmpipe=is_llvmpipe, pauses=self.pauses is not None
        )
        return kernel

    def coordinate(self, coordinate: ir.Coordinate) -> str:
        """The expression for a coordinate. A workgroup is always one row, which no limit on other axes can refuse."""
        axis, group, type = coordinate.axis, self.kernel.group, coordinate.type
        first = f"launch.first{axis}"
        first = from_words(first, f"{first}_high", type) if self.kernel.wide else f"{type}({first})"
        place = f"({first} + {type}(workgroup.{'xyz'[self.kernel.ndim - 1 - axis]}))"
        if group is None:
            inner = " + ".join(f"launch.shift{later}" for later in range(axis + 1, self.kernel.ndim))
            local = f"{f'(rank >> ({inner}))' if inner else 'rank'} & ((1u << launch.shift{axis}) - 1u)"
            return f"({place} << launch.shift{axis}) + {type}({local})"
        local = f"{type}(rank / {math.prod(group[axis + 1 :])}u % {group[axis]}u)"
        local = self._widened(local, type)
        return {"group": place, "local": local, "item": f"{place} * {group[axis]} + {local}"}[coordinate.kind]

    def heading(self) -> Sequence[str]:
        return [
            f"@compute @workgroup_size({self.group_size})",
            f"fn {codegen.entry_name(self.kernel.abi)}(",
            "    @builtin(workgroup_id) workgroup: vec3<u32>,",
            "    @builtin(num_workgroups) workgroups: vec3<u32>,",
            "    @builtin(local_invocation_index) rank: u32,",
            ")",
        ]

    def frame(self, memories: Sequence[ir.Memory], body: Sequence[str]) -> list[str]:
        members = [f"{name}: u32" for name in HEADER_MEMBERS]
        packed = len(self.memory.packed)
        members += [f"start{position}: u32" for position in range(packed + packed % 2)]
        members += [f"f{position}: {field.type}" for position, field in enumerate(self.kernel.fields)]
        above = ["struct Launch {", *(f"    {member}," for member in members), "}", ""]
        above += [f"@group(0) @binding({LAUNCH_BINDING}) var<uniform> launch: Launch;"]
        above += self.memory.global_declarations()
        before = ["let zero = launch.zero;", *self.memory.private_declarations()]
        after: list[str] = []
        if self.pauses is not None or self.memory.spilled_words:
            scratch = ScratchLayout(self.memory, self.pauses, self.group_size)
            above.append(scratch.declaration)
            before += scratch.prologue()
            after += scratch.epilogue()
            self.saved_bytes = scratch.group_bytes
        above += [line for helper in self.helpers for line in ("", helper)]
        before, after = ([f"    {line}" for line in lines] for lines in (before, after))
        lines = [*before, *body, *after]
        if targets.is_llvmpipe(self.target) and self.group_size % WIDEST_VECTOR:
            # The spare lanes of a group's last vector touch no memory, but they would go round loops of their own.
            guard = f"    if (rank < {self.group_size}u + launch.zero) {{"
            lines = [guard, *(f"    {line}" for line in lines), "    }"]
        return [*above, "", *self.heading(), "{", *lines, "}"]

    def field(self, position: int) -> str:
        return f"launch.f{position}"

    def literal(self, number: float, type: ir.Type) -> str:
        text = super().literal(number, type)
        # A constant may not be infinite or NaN, and compilers drop a sum with zero without regard to signs.
        return self._hidden(text, type) if type.is_float and number == 0 else text

    def spell(self, opcode: ir.Opcode, operand_type: ir.Type, type: ir.Type, *operands: str) -> str:
        if opcode is Opcode.BITCAST and operands[0][0].isdigit():
            operands = (self._hidden(operands[0], operand_type),)
        if opcode is Opcode.CONVERT and operand_type.is_integer and type.is_integer:
            # Size and sign change apart, so that the operand's sign decides how it is extended.
            resized = Type.of(f"{operand_type.dtype.kind}{type.nbytes}")
            if resized not in (operand_type, type):
                operands = (f"{resized}({operands[0]})",)
        return super().spell(opcode, operand_type, type, *operands)

    def operation(self, op: ir.Op, operands: Sequence[str]) -> str:
        operands = list(operands)
        # WGSL computes with constants while it compiles, and refuses what overflows there.
        if all(isinstance(arg, ir.Const) for arg in op.args):
            operands[0] = self._hidden(operands[0], op.args[0].type)
        if op.opcode in (Opcode.SHL, Opcode.SHR):
            operands[1] = _unsigned(operands[1])
        if op.opcode in floats.ROUNDINGS and op.type is Type.F64:
            self.helpers |= dict.fromkeys([floats.hider(op.type), floats.ROUNDINGS_F64])
            return f"{op.opcode}_f64({operands[0]}, zero)"
        must_stay = floats.must_stay(op, self.kernel.math)
        if must_stay and floats.invites_algebra(op):
            operands[1] = self._hidden(operands[1], op.type)
        text = super().operation(op, operands)
        if op.opcode is Opcode.NE and op.args[0].type.is_float:  # WGSL's own is false for NaN.
            return f"!({self.spell(Opcode.EQ, op.args[0].type, op.type, *operands)})"
        if must_stay:
            return self._hidden(text, op.type)
        is_from_32_bits = op.opcode is Opcode.CONVERT and op.args[0].type in (Type.I32, Type.U32)
        return self._widened(text, op.type) if is_from_32_bits else text

    def _widened(self, text: str, type: ir.Type) -> str:
        """A 32-bit integer as `type`. If that is wider, Mesa 22 may get its sign wrong when it is compared."""
        return self._hidden(text, type) if type in (Type.I64, Type.U64) and targets.is_llvmpipe(self.target) else text

    def _hidden(self, text: str, type: ir.Type) -> str:
        """An expression with the same value, which the compiler cannot see through."""
        if type is Type.BOOL:
            return f"(({text}) != (zero != 0u))"
        self.helpers[floats.hider(type)] = None
        return f"hide_{type}({text}, zero)"

    def load(self, memory: ir.Memory, index: str) -> str:
        return self.memory.load(memory, _unsigned(index))

    def store(self, memory: ir.Memory, index: str, value: str) -> str:
        return self.memory.store(memory, _unsigned(index), value)

    def has_atomic(self, atomic: ir.Atomic) -> bool:
        return atomic.type.is_integer or atomic.kind in ("exchange", "cas")

    def atomic(self, atomic: ir.Atomic, index: str, operands: Sequence[str]) -> str:
        return self.memory.atomic(atomic, _unsigned(index), operands)


def _unsigned(integer: str) -> str:
    """An index or a shift's count as a u32. wgpu cannot convert a 64-bit literal."""
    literal = re.fullmatch(r"(-?\d+)l?[iu]", integer)
    return f"{int(literal[1]) % (1 << 32)}u" if literal else f"u32({integer})"
