"""The pass "complete-operations", which spells out what C compilers would each do differently, or not at all."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.analysis.uses import use_counts
from anabranch.codegen.c.dialect import CDialect
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode, Type
from anabranch.ir.types import UNSIGNED_BY_SIZE


def complete_operations(kernel: ir.Kernel, dialect: CDialect) -> ir.Kernel:
    """Return the kernel with its multiply-adds fused, and the atomics that the dialect lacks built from "cas".

    Stores to shared and private arrays that are never read are dropped.
    """
    return _OperationCompleter(kernel, dialect).run()


class _OperationCompleter(Rewriter):
    """The rewriter behind `complete_operations`."""

    def __init__(self, kernel: ir.Kernel, dialect: CDialect) -> None:
        super().__init__(kernel)
        self.fuse = kernel.math != "strict" and Opcode.MULADD in dialect.target.operations
        self.has_atomic = dialect.has_atomic
        self.uses = use_counts(kernel.body)
        self.effects = kernel.body.effects()

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        if self.fuse and old.opcode in (Opcode.ADD, Opcode.SUB) and old.type.is_float and not old.exact:
            first, second = old.args
            negated = self.neg if old.opcode is Opcode.SUB else lambda value: value
            if factors := self._factors(first):
                return self.op(Opcode.MULADD, *factors, negated(self.get(second)))
            if factors := self._factors(second):
                return self.op(Opcode.MULADD, negated(factors[0]), factors[1], self.get(first))
        return super().rewrite_op(old)

    def _factors(self, old: ir.Value) -> tuple[ir.Value, ...]:
        """Return the operands of a product that may be fused into its one use, and otherwise `()`."""
        if isinstance(old, ir.Op) and old.opcode is Opcode.MUL and not old.exact and self.uses[old] == 1:
            return self.get_all(old.args)
        return ()

    def rewrite_effect(self, old: ir.Statement) -> None:
        if isinstance(old, ir.Atomic) and not self.has_atomic(old):
            self.new[old] = self._by_compare_exchange(old)
        # Compilers warn of an array that is written and never read.
        elif not isinstance(old, ir.Store) or old.memory.space is ir.Space.GLOBAL or self.effects.may_read(old.memory):
            super().rewrite_effect(old)

    def _by_compare_exchange(self, old: ir.Atomic) -> ir.Value:
        """Append a loop over "cas" that makes an atomic update, and return the element's old value."""
        index, operand = self.get_all(old.args)
        bits = UNSIGNED_BY_SIZE[old.type.nbytes]

        def attempt(expected: ir.Value, _: ir.Value) -> list[ir.Value]:
            found = self.atomic("cas", old.memory, index, expected, self._updated(old.kind, expected, operand))
            return [found, self.ne(self.bitcast(found, bits), self.bitcast(expected, bits))]

        # The first attempt expects zero, since a plain load would race with the other items' atomics.
        return self.while_(lambda _, failed: failed, attempt, [ir.Const(0, old.type), ir.Const(True, Type.BOOL)])[0]

    def _updated(self, kind: ir.AtomicKind, element: ir.Value, operand: ir.Value) -> ir.Value:
        """Return the value that an atomic of this kind leaves in the element."""
        if kind in ("min", "max"):
            wins = self.lt(operand, element) if kind == "min" else self.gt(operand, element)
            return self.select(wins, operand, element)
        return operand if kind == "exchange" else self.op(Opcode(kind), element, operand)
