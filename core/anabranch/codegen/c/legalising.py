"""The last passes before printing. Afterwards the plain C spelling of each operation is defined, and means the same."""

from __future__ import annotations

from collections import Counter

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, result_bounds
from anabranch.codegen.c.dialect import CDialect
from anabranch.codegen.c.guard_grid import guard_grid
from anabranch.codegen.checks.lowering import lower_checks
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.narrowing import narrow_integers
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.codegen.passes import Pass, run_passes
from anabranch.codegen.pipeline import SIMPLIFY
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode, Type

_WRAPPING = frozenset({Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.NEG, Opcode.SHL})
_UNSIGNED = {4: Type.U32, 8: Type.U64}
"""By size in bytes."""


def legalise(dialect: CDialect) -> ir.Kernel:
    """The dialect's kernel, ready to print."""
    passes = (
        Pass("lower-checks", lambda kernel, _: lower_checks(kernel)),
        Pass("complete-operations", lambda kernel, _: _Completion(kernel, dialect).run()),
        Pass("guard-grid", lambda kernel, _: guard_grid(kernel)),
        SIMPLIFY,
        Pass("narrow-integers", lambda kernel, _: narrow_integers(kernel), optional=True),
        Pass("define-overflow", lambda kernel, _: _define_overflow(kernel)),
    )
    dialect.kernel = run_passes(dialect.kernel, dialect.target, passes)
    return dialect.adapt(dialect.kernel)


def _define_overflow(kernel: ir.Kernel) -> ir.Kernel:
    defined = _Defining(kernel).run()
    remove_dead_code(defined.body)
    return defined


def use_counts(region: ir.Region) -> Counter[ir.Value]:
    return Counter(value for statement in region.walk() for value in statement.uses())


class _Completion(Rewriter):
    """Spells out what a C-like language would otherwise do differently from one compiler to the next, or not at all."""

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
        """The operands of a product that may be fused into its one use."""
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
        index, operand = self.get_all(old.args)
        bits = _UNSIGNED[old.type.nbytes]

        def attempt(expected: ir.Value, _: ir.Value) -> list[ir.Value]:
            found = self.atomic("cas", old.memory, index, expected, self._updated(old.kind, expected, operand))
            return [found, self.ne(self.bitcast(found, bits), self.bitcast(expected, bits))]

        # The first attempt guesses zero, since a plain load would race with the other items' atomics.
        return self.while_(lambda _, failed: failed, attempt, [ir.Const(0, old.type), ir.Const(True, Type.BOOL)])[0]

    def _updated(self, kind: ir.AtomicKind, element: ir.Value, operand: ir.Value) -> ir.Value:
        if kind in ("min", "max"):
            wins = self.lt(operand, element) if kind == "min" else self.gt(operand, element)
            return self.select(wins, operand, element)
        return operand if kind == "exchange" else self.op(Opcode(kind), element, operand)


class _Defining(Simplifier):
    """Guards each integer operation that is undefined in C for some operands, unless their ranges rule those out."""

    def operation(self, opcode: Opcode, args: tuple[ir.Value, ...], type: Type) -> ir.Value:
        if not type.is_integer:
            return super().operation(opcode, args, type)
        if opcode in (Opcode.QUOT, Opcode.REM):
            args = (args[0], self._safe_divisor(*args))
        elif opcode in (Opcode.SHL, Opcode.SHR):
            args = (args[0], self.and_(args[1], type.bits - 1))
        elif opcode is Opcode.ABS:
            return self.max(args[0], self.neg(args[0])) if type.is_signed else args[0]
        if opcode in _WRAPPING and type.is_signed and self._may_overflow(opcode, args, type):
            return self.convert(self.op(opcode, *[self.convert(arg, _UNSIGNED[type.nbytes]) for arg in args]), type)
        return super().operation(opcode, args, type)

    def _safe_divisor(self, dividend: ir.Value, divisor: ir.Value) -> ir.Value:
        traps = self.eq(divisor, 0)
        if divisor.type.is_signed:
            traps = self.or_(traps, self.and_(self.eq(divisor, -1), self.eq(dividend, dividend.type.lowest)))
        return self.select(traps, 1, divisor)

    def _may_overflow(self, opcode: Opcode, args: tuple[ir.Value, ...], type: Type) -> bool:
        operands = [self.facts.bounds(arg) for arg in args]
        bounds = result_bounds(opcode, operands, type)
        return bounds is None or not fits(bounds, type) or (opcode is Opcode.SHL and operands[0][0] < 0)
