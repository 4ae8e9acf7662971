"""CUDA C, as a dialect of the shared printer.

A kernel's parameters are the place of its first block on each of x, y and z, the `report`, a pointer for each buffer,
and the parameter block. The first three let one grid be run as several launches. The report is where a fault record is
written: the host's mirror of the fault buffer, or else that buffer itself.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from anabranch.spi import Target, codegen, ir
from anabranch_cuda.binary import BLOCK_SIZE, Entry
from anabranch_cuda.compiler import device_functions
from anabranch_cuda.compiler.vectors import VectorAccess

Opcode, Space, Type = ir.Opcode, ir.Space, ir.Type

_STATIC_SHARED_BYTES = 48 << 10
_ALIGNMENT = 16
"""The alignment of shared arrays, which lets the compiler join neighbouring loads."""
_ULL = "unsigned long long"
_TO_BITS = {Type.F32: "__float_as_uint({})", Type.F64: f"({_ULL})__double_as_longlong({{}})"}
_FROM_BITS = {Type.F32: "__uint_as_float({})", Type.F64: "__longlong_as_double((long long){})"}
_UNFUSABLE = {(Opcode.MUL, Type.F32): "__fmul_rn", (Opcode.MUL, Type.F64): "__dmul_rn"}
_DIVISIONS = {(Opcode.DIV, Type.F32): "__fdiv_rn", (Opcode.DIV, Type.F64): "__ddiv_rn"}
_ROUNDED = {(Opcode.DIV, Type.F32): "__fdiv_rn", (Opcode.SQRT, Type.F32): "__fsqrt_rn"}
_IN_PTX = {Type.I32: ("s32", "r"), Type.U32: ("u32", "r"), Type.I64: ("s64", "l"), Type.U64: ("u64", "l")}
_IN_PTX |= {Type.F32: ("f32", "f"), Type.F64: ("f64", "d")}
"""The name of each type in PTX, and the letter for its registers."""
_HELPERS = {Opcode.UNPACK_HALF: device_functions.UNPACK_HALF, Opcode.PACK_HALF: device_functions.PACK_HALF}
_APPROXIMATE = {
    (Opcode.DIV, Type.F32): "__fdividef",
    (Opcode.EXP, Type.F32): "__expf",
    (Opcode.SIN, Type.F32): "__sinf",
    (Opcode.COS, Type.F32): "__cosf",
}


def _operations() -> dict[ir.Opcode | tuple[ir.Opcode, ir.Type], str]:
    """The template of each operation, where float32 and counts of bits have functions of their own."""
    table = {**codegen.CDialect.operations, Opcode.MULADD: "fma({0}, {1}, {2})"}
    table |= {Opcode.MIN: "min({0}, {1})", Opcode.MAX: "max({0}, {1})"}
    table |= {Opcode.UNPACK_HALF: "unpack_half({0})", Opcode.PACK_HALF: "pack_half({0})"}
    rounding = {Opcode.SQRT, Opcode.FLOOR, Opcode.CEIL, Opcode.TRUNC, Opcode.RINT}
    for opcode in ir.MATHS | rounding | {Opcode.ABS, Opcode.COPYSIGN, Opcode.FMA, Opcode.MULADD}:
        table[opcode, Type.F32] = table[opcode].replace("(", "f(", 1)
    for type in (Type.I32, Type.U32):
        table[Opcode.POPCOUNT, type] = "({type})__popc((unsigned){0})"
    for type in (Type.I64, Type.U64):
        table[Opcode.POPCOUNT, type] = f"({{type}})__popcll(({_ULL}){{0}})"
    return table


def _atomics() -> dict[tuple[ir.AtomicKind, ir.Type], str]:
    """The template of each atomic that CUDA has, by its kind and type."""
    names: dict[ir.AtomicKind, str] = {"add": "Add", "and": "And", "or": "Or", "xor": "Xor", "exchange": "Exch"}
    names |= {"cas": "CAS", "min": "Min", "max": "Max"}
    table: dict[tuple[ir.AtomicKind, ir.Type], str] = {}
    for kind, name in names.items():
        operands = ["{1}", "{2}"] if kind == "cas" else ["{1}"]
        for type in (Type.I32, Type.U32, Type.I64, Type.U64):
            table[kind, type] = f"atomic{name}(&{{0}}, {', '.join(operands)})"
        if kind not in ("min", "max"):  # The others have no signed form, and need none.
            unsigned = ", ".join(f"({_ULL}){operand}" for operand in operands)
            table[kind, Type.I64] = f"(long long)atomic{name}(({_ULL} *)&{{0}}, {unsigned})"
        for type, bits in ((Type.F32, "unsigned"), (Type.F64, _ULL)):
            if kind == "add":
                table[kind, type] = "atomicAdd(&{0}, {1})"
            elif kind in ("exchange", "cas"):
                as_bits = ", ".join(map(_TO_BITS[type].format, operands))
                table[kind, type] = _FROM_BITS[type].format(f"atomic{name}(({bits} *)&{{0}}, {as_bits})")
    return table


class Preamble:
    """What the entries of one module share, above their functions."""

    def __init__(self) -> None:
        self.texts: dict[str, None] = {}
        self.tables: dict[ir.Memory, str] = {}
        """The name of each constant memory."""


class CudaC(codegen.CDialect):
    """Spells one entry of a kernel as a function of CUDA C."""

    types: ClassVar = {
        Type.BOOL: "bool",
        Type.I8: "signed char",
        Type.I16: "short",
        Type.I32: "int",
        Type.I64: "long long",
        Type.U8: "unsigned char",
        Type.U16: "unsigned short",
        Type.U32: "unsigned",
        Type.U64: _ULL,
        Type.F32: "float",
        Type.F64: "double",
    }
    operations: ClassVar[Mapping[ir.Opcode | tuple[ir.Opcode, ir.Type], str]] = _operations()
    atomics: ClassVar = _atomics()
    # Tables are in global memory: constant memory is small, and slow unless a whole warp reads one element.
    spaces: ClassVar = {
        Space.GLOBAL: "",
        Space.SHARED: f"__shared__ __align__({_ALIGNMENT})",
        Space.PRIVATE: "",
        Space.CONSTANT: "static __device__ const",
    }
    barrier = "__syncthreads();"
    restrict = "__restrict__"

    def __init__(self, kernel: ir.Kernel, target: Target, entry: Entry, preamble: Preamble) -> None:
        super().__init__(kernel, target)
        self.entry = entry
        """The entry that is printed, which then gets its `shared_bytes`."""
        self.helpers, self._tables = preamble.texts, preamble.tables
        self._coarse_axis = kernel.local_index[0].axis if entry.items_per_thread > 1 else None
        self._vectors = {each.cells for each in kernel.body.walk() if isinstance(each, VectorAccess)}
        self._dynamic_offsets: dict[ir.Memory, int] = {}

    def coordinate(self, coordinate: ir.Coordinate) -> str:
        kernel, axis = self.kernel, coordinate.axis
        letter = "xyz"[kernel.ndim - 1 - axis]
        if kernel.wide:
            block = f"(first_{letter} + blockIdx.{letter})"
        else:  # A narrow grid fits on x in one launch.
            block = "blockIdx.x" if letter == "x" else f"((unsigned)first_{letter} + blockIdx.{letter})"
        if kernel.group is None:
            items = f" * {self.entry.items_per_thread}" * (axis == self._coarse_axis)
            length, thread = f"blockDim.{letter}", f"threadIdx.{letter}"
            if coordinate.kind == "local":
                return length
            if items and self.entry.masks:
                return f"({block} * {length} + {thread}){items}"
            return f"{block} * {length}{items} + {thread}"
        # A group is one row of threads whatever its shape, since a block may have only 64 on z.
        size, inner = kernel.group[axis], math.prod(kernel.group[axis + 1 :])
        local = "threadIdx.x" + f" / {inner}" * (inner > 1) + f" % {size}" * (axis > 0)
        return {"local": local, "group": block, "item": f"{block} * {size} + {local}"}[coordinate.kind]

    def heading(self) -> Sequence[str]:
        # The bound makes the compiler keep to the registers that a whole block can have.
        threads = math.prod(self.kernel.group or (BLOCK_SIZE,))
        return [
            f'extern "C" __global__ void __launch_bounds__({threads}) {self.entry.symbol}(',
            "    long long first_x, long long first_y, long long first_z, unsigned *report,",
            "    " + ",\n    ".join(self.parameters()) + ")",
        ]

    def parameters(self) -> list[str]:
        parameters = super().parameters()
        if self.kernel.faults is not None:  # The report may be the same memory.
            parameters[-2] = parameters[-2].replace(f"{self.restrict} ", "")
        if not any(isinstance(statement, ir.Barrier | ir.Collective) for statement in self.kernel.body.walk()):
            return parameters
        # A restricted pointer would let the compiler keep a value across a barrier at which another item changes it.
        return [text if text.startswith("const ") else text.replace(f"{self.restrict} ", "") for text in parameters]

    def frame(self, memories: Sequence[ir.Memory], body: Sequence[str]) -> list[str]:
        sizes = {each: max(each.size, 1) * each.element.nbytes for each in memories if each.space is Space.SHARED}
        padded = sum(size + -size % _ALIGNMENT for size in sizes.values())
        if padded + device_functions.GROUP_CELLS_BYTES > _STATIC_SHARED_BYTES:
            self.helpers[f"extern __shared__ __align__({_ALIGNMENT}) unsigned char dynamic_shared[];"] = None
            for memory in sorted(sizes, key=lambda each: -each.element.nbytes):  # Then none needs padding.
                self._dynamic_offsets[memory] = self.entry.shared_bytes
                self.entry = self.entry._replace(shared_bytes=self.entry.shared_bytes + sizes[memory])
        tables = [self.table(memory) for memory in memories if memory.space is Space.CONSTANT]
        self.helpers |= dict.fromkeys([self.params_type(), *tables])
        arrays = [f"    {self.array(memory)};" for memory in memories if memory.space is not Space.CONSTANT]
        if self._coarse_axis is not None:  # All its loops are off the hot path, and unrolling them is slow to compile.
            body = [re.sub(r"^( *)for \(", r"\1#pragma unroll 1\n\g<0>", line) for line in body]
        return [*self.heading(), "{", *arrays, *body, "}"]

    def name(self, memory: ir.Memory) -> str:
        if memory.space is Space.CONSTANT:
            return self._tables.setdefault(memory, f"table{len(self._tables)}")
        return super().name(memory)

    def array(self, memory: ir.Memory) -> str:
        if memory in self._vectors:
            return f"__align__({memory.nbytes}) {super().array(memory)}"
        if memory not in self._dynamic_offsets:
            return super().array(memory)
        element = self.types[self.stored(memory)]
        return f"{element} *const {self.name(memory)} = ({element} *)(dynamic_shared + {self._dynamic_offsets[memory]})"

    def spell(self, opcode: ir.Opcode, operand_type: ir.Type, type: ir.Type, *operands: str) -> str:
        if opcode is not Opcode.BITCAST:
            return super().spell(opcode, operand_type, type, *operands)
        if type is Type.F64:
            return f"__longlong_as_double({super().spell(Opcode.CONVERT, operand_type, Type.I64, *operands)})"
        if type is Type.F32:
            return f"__uint_as_float({super().spell(Opcode.CONVERT, operand_type, Type.U32, *operands)})"
        to_bits = {Type.F32: "__float_as_uint({})", Type.F64: "__double_as_longlong({})"}.get(operand_type, "{}")
        return super().spell(Opcode.CONVERT, operand_type, type, to_bits.format(*operands))

    def operation(self, op: ir.Op, operands: Sequence[str]) -> str:
        if op.opcode is Opcode.SATURATE:
            return self._saturated(op.args[0].type, op.type, operands[0])
        if helper := _HELPERS.get(op.opcode):
            self.helpers[helper] = None
        if op.opcode is Opcode.DIV and isinstance(op.args[1], ir.Const) and op.args[1].value == 0:
            special = _DIVISIONS  # NVRTC warns of the operator, though infinity and NaN are what is wanted.
        elif self.kernel.math == "fast":
            special = _ROUNDED if op.exact else _APPROXIMATE
        else:  # Strict source then means the same to someone who builds it with other options.
            special = _UNFUSABLE if self.kernel.math == "strict" else {}
        function = special.get((op.opcode, op.type))
        return f"{function}({', '.join(operands)})" if function else super().operation(op, operands)

    def _saturated(self, real: ir.Type, integer: ir.Type, operand: str) -> str:
        (source, number), (to, whole) = _IN_PTX[real], _IN_PTX[integer]
        words = {"real": self.types[real], "integer": self.types[integer], "number": number, "whole": whole}
        self.helpers[device_functions.SATURATE.format(source=source, to=to, **words)] = None
        return f"saturate_{to}({operand})"

    def store(self, memory: ir.Memory, index: str, value: str) -> str:
        return f"report[{index}] = {value};" if memory is self.kernel.faults else super().store(memory, index, value)

    def own_statement(self, statement: ir.Statement, args: Sequence[str]) -> str:
        if not isinstance(statement, VectorAccess):
            return super().own_statement(statement, args)
        self.helpers[device_functions.VECTOR] = None
        type = f"Vector<{self.types[self.stored(statement.memory)]}, {statement.cells.size}>"
        pointers = self.name(statement.cells), f"&{self.name(statement.memory)}[{args[0]}]"
        source, target = pointers if statement.is_store else pointers[::-1]
        return f"*({type} *){target} = *(const {type} *){source};"

    def atomic(self, atomic: ir.Atomic, index: str, operands: Sequence[str]) -> str:
        if atomic.memory is self.kernel.faults:
            self.helpers[device_functions.CLAIM_RECORD] = None
            return f"claim_record(&{self.name(atomic.memory)}[{index}], &report[{index}], {operands[1]})"
        flushes = (atomic.kind, atomic.type, atomic.memory.space) == ("add", Type.F32, Space.GLOBAL)
        if not flushes or self.kernel.math == "fast":
            return super().atomic(atomic, index, operands)
        self.helpers[device_functions.ATOMIC_ADD_FLOAT] = None
        return f"atomic_add_float(&{self.name(atomic.memory)}[{index}], {operands[0]})"

    def collective(self, collective: ir.Collective, operand: str) -> str:
        self.helpers |= dict.fromkeys([device_functions.GROUP_CELLS, device_functions.GROUP_OPERATIONS])
        kind, type = collective.kind, collective.type
        operator = {"min": "Min", "max": "Max"}.get(kind, "Sum")
        # Only unsigned sums wrap.
        working = {Type.I32: Type.U32, Type.I64: Type.U64}.get(type, type) if operator == "Sum" else type
        size, running = math.prod(self.kernel.group or ()), self.literal(kind == "cumsum", Type.BOOL)
        call = f"over_group<{operator}, {size}, {running}>({self.spell(Opcode.CONVERT, type, working, operand)})"
        return call if working is type else f"({self.types[type]}){call}"
