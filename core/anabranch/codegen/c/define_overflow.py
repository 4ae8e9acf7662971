"""The pass "define-overflow", which removes the undefined behaviour that C gives some integer operations."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, result_bounds
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.ir import Opcode, Type
from anabranch.ir.types import UNSIGNED_BY_SIZE

_WRAPPING = frozenset({Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.NEG, Opcode.SHL})


def define_overflow(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with no signed overflow, no division that traps, and no shift out of range."""
    defined = _OverflowGuarder(kernel).run()
    remove_dead_code(defined.body)
    return defined


class _OverflowGuarder(Simplifier):
    """Guards each integer operation that is undefined in C for some operands, unless their bounds rule those out."""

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
            return self.convert(
                self.op(opcode, *[self.convert(arg, UNSIGNED_BY_SIZE[type.nbytes]) for arg in args]), type
            )
        return super().operation(opcode, args, type)

    def _safe_divisor(self, dividend: ir.Value, divisor: ir.Value) -> ir.Value:
        """Return the divisor, or 1 where the division would trap, since the IR leaves that result unspecified."""
        traps = self.eq(divisor, 0)
        if divisor.type.is_signed:
            traps = self.or_(traps, self.and_(self.eq(divisor, -1), self.eq(dividend, dividend.type.lowest)))
        return self.select(traps, 1, divisor)

    def _may_overflow(self, opcode: Opcode, args: tuple[ir.Value, ...], type: Type) -> bool:
        operands = [self.facts.bounds(arg) for arg in args]
        bounds = result_bounds(opcode, operands, type)
        return bounds is None or not fits(bounds, type) or (opcode is Opcode.SHL and operands[0][0] < 0)
