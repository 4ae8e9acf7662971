"""The pass "sign-indices", which makes addresses as cheap as those of hand-written code."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode, Type


def sign_indices(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with signed sums in its narrow indices, where "define-overflow" had made them unsigned."""
    if kernel.wide:
        return kernel
    signed = _IndexSigner(kernel).run()
    remove_dead_code(signed.body)
    return signed


class _IndexSigner(Rewriter):
    """Makes the last addition of a narrow index a signed one, just ahead of its access.

    The compiler may then move a constant or a loop's counter into the address. It cannot overflow where the access is
    made: the sum lies within 2**30 of 0, and the term is from 0 to 2**30, so their difference has 32 bits too.
    """

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        return self.claim(super().rewrite_op(old), old.bounds)

    def rewrite_effect(self, old: ir.Statement) -> None:
        args = self.get_all(old.args)
        match old.index if isinstance(old, ir.Access) else None:
            case ir.Op(opcode=Opcode.CONVERT, type=Type.I32, args=(ir.Op(opcode=Opcode.ADD, type=Type.U32) as total,)):
                for term, rest in (total.args[::-1], total.args):
                    if _is_narrow(_signed(term)) or _is_narrow(term):
                        args = (self.add(self._steps(rest), self._as_signed(term)), *args[1:])
                        break
        self.clone(old, args)

    def _as_signed(self, old: ir.Value) -> ir.Value:
        return self.convert(self.get(_signed(old)), Type.I32)

    def _steps(self, old: ir.Value) -> ir.Value:
        """The rest of an index. A position times a stride is a distance within the array, so it cannot overflow."""
        if isinstance(old, ir.Op) and old.opcode is Opcode.MUL and _is_stride(old.args[1]):
            return self.mul(*map(self._as_signed, old.args))
        return self._as_signed(old)


def _is_stride(value: ir.Value) -> bool:
    while isinstance(value, ir.Op) and value.opcode is Opcode.CONVERT:
        (value,) = value.args
    return isinstance(value, ir.Field) and value.bounds == (-ir.NARROW_LIMIT, ir.NARROW_LIMIT)


def _is_narrow(value: ir.Value) -> bool:
    return value.bounds is not None and 0 <= value.bounds[0] <= value.bounds[1] <= ir.NARROW_LIMIT


def _signed(value: ir.Value) -> ir.Value:
    """The int32 from which a uint32 was converted, or else the value itself."""
    match value:
        case ir.Op(opcode=Opcode.CONVERT, args=(ir.Value(type=Type.I32) as source,)):
            return source
    return value
