"""The tables and hooks by which a backend describes its C-like language to the printer."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from anabranch import ir
from anabranch.codegen.c.templates import fill
from anabranch.codegen.target import Target
from anabranch.ir import Opcode, Space, Type
from anabranch.ir.opcodes import SIGNATURES

_BITS_OF = {Type.F32: Type.U32, Type.F64: Type.U64}
_PREFIXES = {Space.GLOBAL: "buffer", Space.SHARED: "shared", Space.PRIVATE: "own", Space.CONSTANT: "table"}
_TABLE_ROW = 8
_INFIX = "add + sub - mul * div / quot / rem % and & or | xor ^ shl << shr >> eq == ne != lt < le <=".split()  # noqa: SIM905
_NAMED = ir.MATHS | set(map(Opcode, ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")))


def entry_name(abi: ir.Abi) -> str:
    """Return a name for the kernel's function that is safe in any language, and yet recognisable in a profiler."""
    return "_".join(["ab", *re.findall(r"[A-Za-z0-9]+", abi.name[:40]), "kernel"])


class CDialect(ABC):
    """The spellings of one C-like language, for `print_c`. One dialect is made for each kernel.

    A subclass must give `types`, `spaces`, `barrier`, `atomics`, `coordinate` and `heading`. The rest defaults to C99
    with GCC's hints. A table or an entry that a kernel needs and the dialect lacks is a `CompileError` that names it.
    Override a method where a template is not enough.

    In a template, `{0}` to `{2}` are operands, which get parentheses where they need them, and `{type}` is the result's
    type. Write a space on each side of a binary operator.
    """

    types: ClassVar[Mapping[Type, str]]
    """The name of each type."""
    suffixes: ClassVar[Mapping[Type, str]] = {Type.U32: "u", Type.I64: "LL", Type.U64: "ULL", Type.F32: "f"}
    """The suffix of a literal, for each type that has one."""
    operations: ClassVar[Mapping[Opcode | tuple[Opcode, Type], str]] = {
        **{Opcode(name): f"{{0}} {symbol} {{1}}" for name, symbol in zip(_INFIX[::2], _INFIX[1::2], strict=True)},
        **{opcode: f"{opcode}({', '.join(['{0}', '{1}', '{2}'][: SIGNATURES[opcode][0]])})" for opcode in _NAMED},
        Opcode.NEG: "-{0}",
        Opcode.NOT: "~{0}",
        Opcode.ABS: "fabs({0})",
        Opcode.SELECT: "{0} ? {1} : {2}",
        Opcode.CONVERT: "({type}){0}",
        (Opcode.AND, Type.BOOL): "{0} && {1}",
        (Opcode.OR, Type.BOOL): "{0} || {1}",
        (Opcode.XOR, Type.BOOL): "{0} != {1}",
        (Opcode.NOT, Type.BOOL): "!{0}",
    }
    """The template for each (opcode, type of the last operand), or else for each opcode.

    The defaults are C99's, with the functions of `<tgmath.h>`. They lack `BITCAST` and, beyond `ir.BASIC`, all but
    `ir.MATHS`, `COPYSIGN` and `FMA`. A missing `MIN` or `MAX` is made of `LT` and `SELECT`.
    """
    atomics: ClassVar[Mapping[tuple[ir.AtomicKind, Type], str]]
    """The template for each (kind, type) of atomic, whose value is the element's old one.

    `{0}` is the element, `{1}` and `{2}` are the operands, and `{space}` is the qualifier of the element's space. Only
    "cas" is needed: what is missing becomes a loop over it.
    """
    spaces: ClassVar[Mapping[Space, str]]
    """The qualifier of each address space, which may be empty."""
    barrier: ClassVar[str]
    """The statement that waits for the group, and orders both shared and global memory."""
    restrict: ClassVar[str] = "restrict"
    """The qualifier of a pointer that no other pointer aliases."""
    constant: ClassVar[str] = "const {type} {name} = {value};"
    """The declaration of a local that is assigned once, with `{type}`, `{name}` and `{value}`."""
    variable: ClassVar[str] = "{type} {name} = {value};"
    """The declaration of a local that may be assigned again, with `{type}`, `{name}` and `{value}`."""
    discard: ClassVar[str] = "(void){0};"
    """The statement that evaluates the expression `{0}`, and ignores its value."""
    unlikely: ClassVar[str] = "__builtin_expect({0}, 0)"
    """The condition `{0}`, with a hint that it is seldom true."""

    def __init__(self, kernel: ir.Kernel, target: Target) -> None:
        self.kernel = kernel
        """The kernel to print. `print_c` replaces it by the result of its own passes."""
        self.target = target
        """The target for which the kernel is compiled."""
        self.helpers: dict[str, None] = {}
        """The pieces of text that go above the kernel, as keys: once each, and in order. Any method may add one."""

    @abstractmethod
    def coordinate(self, coordinate: ir.Coordinate) -> str:
        """Return an expression, of any integer type, for an item's or a group's place on one axis.

        Without groups, an "item" coordinate may lie outside the grid, but must be below 2**31 unless the kernel is
        `wide`.
        """

    @abstractmethod
    def heading(self) -> Sequence[str]:
        """Return the lines that declare the kernel's function, up to its opening brace."""

    def adapt(self, kernel: ir.Kernel) -> ir.Kernel:
        """Return the kernel after a last pass of the dialect's own, which sees every loop that will be printed.

        The default makes no change.
        """
        return kernel

    def frame(self, memories: Sequence[ir.Memory], body: Sequence[str]) -> list[str]:
        """Return the lines of the whole text, given the body's lines and the memories other than buffers that it uses.

        The default is `helpers`, the type `Params`, the tables, and then the function, which declares its arrays.
        """
        heading = self.heading()
        tables = [self.table(memory) for memory in memories if memory.space is Space.CONSTANT]
        arrays = [f"    {self.array(memory)};" for memory in memories if memory.space is not Space.CONSTANT]
        above = [line for text in (*self.helpers, self.params_type(), *tables) for line in (text, "")]
        return [*above, *heading, "{", *arrays, *body, "}"]

    def params_type(self) -> str:
        """Return the definition of the struct `Params`, which has the size and the layout of the parameter block."""
        fields = self.kernel.fields
        members = [f"    {self.types[field.type]} f{position};" for position, field in enumerate(fields)]
        if self.kernel.abi.params_format.endswith("x"):
            members.append(f"    {self.types[Type.I32]} padding;")
        return "\n".join(["typedef struct {", *members, "} Params;"])

    def parameters(self) -> list[str]:
        """Return the function's parameters, for `heading`: a pointer for each buffer, and then `Params` by value."""
        pointers = []
        for memory, slot in zip(self.kernel.buffers, self.kernel.abi.slots, strict=True):
            pointer = f"{'const ' * (not slot.writes)}{self.types[self.stored(memory)]} *"
            name = self.name(memory) if memory.may_alias else f"{self.restrict} {self.name(memory)}"
            pointers.append(f"{self.spaces[Space.GLOBAL]} {pointer}{name}".lstrip())
        return [*pointers, "const Params p"]

    def field(self, position: int) -> str:
        """Return the expression for the field at this position in the parameter block."""
        return f"p.f{position}"

    def name(self, memory: ir.Memory) -> str:
        """Return the identifier of a memory."""
        peers = [other for other in self.kernel.memories if other.space is memory.space]
        return f"{_PREFIXES[memory.space]}{peers.index(memory)}"

    def stored(self, memory: ir.Memory) -> Type:
        """Return the type with which a memory's elements are declared.

        A bool is a `U8`. A table of floats holds their bits, since NaN has no portable literal.
        """
        element = Type.U8 if memory.element is Type.BOOL else memory.element
        return _BITS_OF.get(element, element) if memory.space is Space.CONSTANT else element

    def array(self, memory: ir.Memory) -> str:
        """Return the declaration of a shared, private or constant array, with no semicolon."""
        declaration = f"{self.types[self.stored(memory)]} {self.name(memory)}[{max(memory.size, 1)}]"
        return f"{self.spaces[memory.space]} {declaration}".lstrip()

    def table(self, memory: ir.Memory) -> str:
        """Return the definition of a constant memory, with its contents."""
        stored = self.stored(memory)
        numbers = np.frombuffer(memory.data, stored.dtype.newbyteorder("<")).tolist() or [0]
        literals = [self.literal(number, stored.loaded) for number in numbers]
        rows = [f"    {', '.join(literals[at : at + _TABLE_ROW])}," for at in range(0, len(literals), _TABLE_ROW)]
        return "\n".join([f"{self.array(memory)} = {{", *rows, "};"])

    def literal(self, number: float, type: Type) -> str:
        """Return the expression for a constant. A float that has no portable literal is made from its bits."""
        if type is Type.BOOL:
            return "true" if number else "false"
        suffix = self.suffixes.get(type, "")
        if type.is_integer:
            # The lowest number has no literal: the minus sign is an operator, and its operand would be too large.
            return f"{number + 1}{suffix} - 1" if type.is_signed and number == type.lowest else f"{number}{suffix}"
        scalar, limits = type.dtype.type(number), np.finfo(type.dtype)
        if number != 0 and not limits.smallest_normal <= abs(scalar) < limits.max:
            bits = _BITS_OF[type]
            return self.spell(Opcode.BITCAST, bits, type, self.literal(int(scalar.view(bits.dtype)), bits))
        shortest = float(np.format_float_scientific(scalar, unique=True))
        return f"{shortest if type.coerce(shortest) == number else number!r}{suffix}"

    def spell(self, opcode: Opcode, operand_type: Type, type: Type, *operands: str) -> str:
        """Return the expression for an opcode, from `operations`. `operand_type` is the last operand's type."""
        if template := self.operations.get((opcode, operand_type)) or self.operations.get(opcode):
            return fill(template, *operands, type=self.types[type])
        if opcode not in (Opcode.MIN, Opcode.MAX):
            raise KeyError((opcode, operand_type))
        less = self.spell(Opcode.LT, type, Type.BOOL, *operands)
        return self.spell(Opcode.SELECT, type, type, less, *(operands if opcode is Opcode.MIN else operands[::-1]))

    def operation(self, op: ir.Op, operands: Sequence[str]) -> str:
        """Return the expression for an operation, given those of its operands. The default is `spell`."""
        return self.spell(op.opcode, op.args[-1].type, op.type, *operands)

    def load(self, memory: ir.Memory, index: str) -> str:
        """Return the expression that reads one element."""
        element, stored = self._element(memory, index), self.stored(memory)
        if memory.element is Type.BOOL:
            return f"{element} != 0"
        if stored is not memory.element:
            return self.spell(Opcode.BITCAST, stored, memory.element, element)
        return element

    def store(self, memory: ir.Memory, index: str, value: str) -> str:
        """Return the statement that writes one element."""
        if self.stored(memory) is not memory.element.loaded:
            value = self.spell(Opcode.CONVERT, memory.element.loaded, self.stored(memory), value)
        return f"{self._element(memory, index)} = {value};"

    def _element(self, memory: ir.Memory, index: str) -> str:
        """Return the lvalue of an element.

        C assumes that pointers to different types do not overlap, but keeps volatile accesses in their order.
        """
        if not memory.may_alias or len({each.element for each in self.kernel.buffers if each.may_alias}) == 1:
            return f"{self.name(memory)}[{index}]"
        pointer = f"{self.spaces[memory.space]} volatile {self.types[self.stored(memory)]} *".lstrip()
        return f"(({pointer}){self.name(memory)})[{index}]"

    def has_atomic(self, atomic: ir.Atomic) -> bool:
        """Return whether `atomic` can spell this update. If not, it becomes a loop over "cas"."""
        return (atomic.kind, atomic.type) in self.atomics

    def atomic(self, atomic: ir.Atomic, index: str, operands: Sequence[str]) -> str:
        """Return the expression that makes an atomic update and gives the old value, from `atomics`."""
        memory, template = atomic.memory, self.atomics[atomic.kind, atomic.type]
        element = f"{self.name(memory)}[{index}]"
        return fill(template, element, *operands, type=self.types[atomic.type], space=self.spaces[memory.space])

    def collective(self, collective: ir.Collective, operand: str) -> str:
        """Return the expression for a collective, which all items of the group evaluate together.

        It is needed only if the target lists "collective".
        """
        raise NotImplementedError("collective")

    def own_statement(self, statement: ir.Statement, args: Sequence[str]) -> str:
        """Return the line for a statement that a pass of the backend's has added, which has no result and no region."""
        raise ir.MalformedKernelError(f"a {type(statement).__name__} must be lowered before it is printed")
