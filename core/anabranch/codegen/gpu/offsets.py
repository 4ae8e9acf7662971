"""The pass "fold-offsets", which moves each array's offset out of its indices and into its buffer's pointer."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import TypeAlias

from anabranch import ir
from anabranch.codegen.checking_mode.interpreter import Interpreter
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.passes import Pass
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode, Type

Offset: TypeAlias = tuple[ir.Field, int]


def offset_folding_pass(kernel: ir.Kernel) -> tuple[Pass, Mapping[ir.Memory, tuple[ir.Field, int]]]:
    """The optional pass "fold-offsets" for a prepared kernel, which saves an addition at each access, and its offsets.

    An offset is a field and a factor. Unless `codegen.run_passes` returns the kernel that it was given, the backend
    must move the buffer's pointer on by that many elements, on the host or at the top of the function. An index may
    then be negative.
    """
    terms = _offset_terms(kernel)
    found: dict[ir.Memory, set[Offset | None]] = {}
    for access in kernel.body.walk():
        if isinstance(access, ir.Access) and access.memory.space is ir.Space.GLOBAL:
            found.setdefault(access.memory, set()).add(terms.get(access.index))
    offsets = {memory: only for memory, (only, *others) in found.items() if only and not others}

    class Folder(Rewriter):
        def rewrite_effect(self, old: ir.Statement) -> None:
            args = self.get_all(old.args)
            if isinstance(old, ir.Access) and old.memory in offsets:
                args = (self.without_offset(old.index), *args[1:])
            self.clone(old, args)

        def without_offset(self, old: ir.Value) -> ir.Value:
            if old not in terms:
                return self.get(old)
            if isinstance(old, ir.Op):
                return self.op(old.opcode, *map(self.without_offset, old.args))
            return ir.Const(0, old.type)

    class MovedPointers(Interpreter):
        """Adds each offset back, as the backend would."""

        def execute(self, statement: ir.Statement) -> None:
            if not isinstance(statement, ir.Access) or statement.memory not in offsets:
                super().execute(statement)
                return
            (field, factor), moved, index = offsets[statement.memory], copy.copy(statement), ir.Variable(Type.I64)
            self.define(index, self.get(statement.index).astype(Type.I64.dtype) + factor * int(self.get(field)))
            moved.args = (index, *statement.args[1:])
            super().execute(moved)
            if isinstance(statement, ir.Value) and isinstance(moved, ir.Value):
                self.define(statement, self.get(moved))

    def run(kernel: ir.Kernel, _: object) -> ir.Kernel:
        if offsets:
            kernel = Folder(kernel).run()
            remove_dead_code(kernel.body)
        return kernel

    return Pass("fold-offsets", run, optional=True, interpreter=MovedPointers), offsets


def _offset_terms(kernel: ir.Kernel) -> dict[ir.Value, Offset]:
    """Return the offset in each sum that has exactly one among its terms."""
    # Any field would be right, if what it leaves of a narrow index has 32 bits. The name finds those that are worth it.
    most = Type.I64.highest if kernel.wide else ir.NARROW_LIMIT
    terms: dict[ir.Value, Offset] = {
        field: (field, 1)
        for field in kernel.fields
        if field.name.endswith(".offset") and field.bounds and 0 <= field.bounds[0] <= field.bounds[1] <= most
    }
    for op in (each for each in kernel.body.walk() if isinstance(each, ir.Op)):
        match op.opcode, [terms.get(arg) for arg in op.args], op.args[-1]:
            case (Opcode.ADD | Opcode.SUB, [(field, factor), None], _) | (Opcode.ADD, [None, (field, factor)], _):
                terms[op] = field, factor
            case Opcode.MUL, [(field, 1), None], ir.Const(value=2):  # A complex number is two elements.
                terms[op] = field, 2
    return terms
