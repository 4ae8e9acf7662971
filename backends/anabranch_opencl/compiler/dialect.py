"""OpenCL C 1.2, as a dialect of the shared printer."""

from __future__ import annotations

import string
from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeAlias

from anabranch.spi import Target, codegen, ir
from anabranch_opencl.compiler import intel_early_exits
from anabranch_opencl.compiler.pocl_barriers import SEAL, seal_branches
from anabranch_opencl.discovery import features

Opcode, Space, Type = ir.Opcode, ir.Space, ir.Type
Offsets: TypeAlias = Mapping[ir.Memory, tuple[ir.Field, int]]
"""For each buffer whose indices lack their offset, the field and the factor by which its pointer must move."""

_IDS = {"item": "get_global_id", "local": "get_local_id", "group": "get_group_id"}
_EXTENDED_ATOMICS = ("min", "max", "and", "or", "xor")
_ATOMIC_NAMES: dict[ir.AtomicKind, str] = {
    "add": "add",
    "min": "min",
    "max": "max",
    "and": "and",
    "or": "or",
    "xor": "xor",
    "exchange": "xchg",
    "cas": "cmpxchg",
}
_MULADD = string.Template("""\
static inline $type muladd_$type($type a, $type b, $type c)
{
    #pragma OPENCL FP_CONTRACT ON
    return a * b + c;
}""")
# These two need no extension, since a half is only pointed to.
_HELPERS = {
    Opcode.UNPACK_HALF: """\
static inline int unpack_half(int bits)
{
    const ushort narrow = (ushort)bits;
    return as_int(vload_half(0, (const half *)&narrow));
}""",
    Opcode.PACK_HALF: """\
static inline int pack_half(int bits)
{
    ushort narrow;
    vstore_half_rte(as_float(bits), 0, (half *)&narrow);
    return narrow;
}""",
}


def _atomics() -> dict[tuple[ir.AtomicKind, ir.Type], str]:
    """The template of each atomic that OpenCL has, by its kind and type."""
    table: dict[tuple[ir.AtomicKind, ir.Type], str] = {}
    for prefix, bits, floating, integers in (
        ("atomic", "uint", Type.F32, (Type.I32, Type.U32)),
        ("atom", "ulong", Type.F64, (Type.I64, Type.U64)),
    ):
        for kind, name in _ATOMIC_NAMES.items():
            operands = ["{1}", "{2}"] if kind == "cas" else ["{1}"]
            table.update({(kind, type): f"{prefix}_{name}(&{{0}}, {', '.join(operands)})" for type in integers})
            if kind in ("exchange", "cas"):
                as_bits = ", ".join(f"as_{bits}({operand})" for operand in operands)
                table[kind, floating] = f"as_{{type}}({prefix}_{name}(({{space}} {bits} *)&{{0}}, {as_bits}))"
    return table


def extension_pragmas(target: Target) -> list[str]:
    """The lines that enable the target's extensions."""
    return [f"#pragma OPENCL EXTENSION {name} : enable" for name in target.features if name.startswith("cl_")]


class OpenClC(codegen.CDialect):
    """Spells one kernel as OpenCL C, with the workarounds that its target needs."""

    types: ClassVar = {
        Type.BOOL: "bool",
        Type.I8: "char",
        Type.I16: "short",
        Type.I32: "int",
        Type.I64: "long",
        Type.U8: "uchar",
        Type.U16: "ushort",
        Type.U32: "uint",
        Type.U64: "ulong",
        Type.F32: "float",
        Type.F64: "double",
    }
    suffixes: ClassVar = {Type.U32: "u", Type.I64: "L", Type.U64: "UL", Type.F32: "f"}
    operations: ClassVar[Mapping[ir.Opcode | tuple[ir.Opcode, ir.Type], str]] = {
        **codegen.CDialect.operations,
        Opcode.MIN: "min({0}, {1})",
        Opcode.MAX: "max({0}, {1})",
        Opcode.BITCAST: "as_{type}({0})",
        Opcode.POPCOUNT: "popcount({0})",
        Opcode.UNPACK_HALF: "unpack_half({0})",
        Opcode.PACK_HALF: "pack_half({0})",
        Opcode.MULADD: "muladd_{type}({0}, {1}, {2})",
    }
    atomics: ClassVar = _atomics()
    spaces: ClassVar = {Space.GLOBAL: "global", Space.SHARED: "local", Space.PRIVATE: "", Space.CONSTANT: "constant"}
    barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"

    def __init__(self, kernel: ir.Kernel, target: Target, offsets: Offsets | None = None) -> None:
        super().__init__(kernel, target)
        self._offsets = offsets or {}
        self._is_cpu = features.CPU in target.features
        self._hidden: set[ir.Value] = set()

    def adapt(self, kernel: ir.Kernel) -> ir.Kernel:
        sealing = codegen.Pass("seal-branches", lambda kernel, _: seal_branches(kernel))
        kernel = codegen.run_passes(kernel, self.target, [sealing] * self._is_cpu)
        if features.BOUNDS_LOOPS_BY_EXITS in self.target.features:
            self._hidden = intel_early_exits.misread_tests(kernel)
        return kernel

    def name(self, memory: ir.Memory) -> str:
        return memory.name if memory is SEAL else super().name(memory)

    def array(self, memory: ir.Memory) -> str:
        return "volatile " * (memory is SEAL) + super().array(memory)

    def coordinate(self, coordinate: ir.Coordinate) -> str:
        return f"{_IDS[coordinate.kind]}({self.kernel.ndim - 1 - coordinate.axis})"

    def heading(self) -> Sequence[str]:
        lines = [
            f"kernel void {codegen.entry_name(self.kernel.abi)}(",
            "    " + ",\n    ".join(self.parameters()) + ")",
        ]
        if self.kernel.group:
            x, y, z, *_ = *reversed(self.kernel.group), 1, 1
            lines.insert(0, f"__attribute__((reqd_work_group_size({x}, {y}, {z})))")
        return lines

    def frame(self, memories: Sequence[ir.Memory], body: Sequence[str]) -> list[str]:
        moves = [
            f"    {self.name(memory)} += {self.field(self.kernel.fields.index(field))}{f' * {factor}' * (factor != 1)};"
            for memory, (field, factor) in self._offsets.items()
        ]
        lines = super().frame(memories, [*moves, *body])
        return [*extension_pragmas(self.target), "#pragma OPENCL FP_CONTRACT OFF", "", *lines]

    def operation(self, op: ir.Op, operands: Sequence[str]) -> str:
        if op.opcode is Opcode.MULADD:
            # Not mad(), which may be as inaccurate as it likes, nor fma(), which is slow without the hardware.
            self.helpers[_MULADD.substitute(type=self.types[op.type])] = None
        if helper := _HELPERS.get(op.opcode):
            self.helpers[helper] = None
        expression = super().operation(op, operands)
        return intel_early_exits.HIDDEN.format(expression) if op in self._hidden else expression

    def has_atomic(self, atomic: ir.Atomic) -> bool:
        if atomic.type.bits == 64 and atomic.kind in _EXTENDED_ATOMICS:
            return super().has_atomic(atomic) and "cl_khr_int64_extended_atomics" in self.target.features
        return super().has_atomic(atomic)
