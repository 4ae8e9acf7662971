"""The pass "lower-operations", which expands the operations that a target lacks into those that it has.

To add an operation, give it an `Opcode` and an entry in `SIGNATURES` (`ir/opcodes.py`), a meaning (`ir/evaluation.py`)
and a case in `_OperationExpander.operation`. Raise `ir.VERSION` and name it in `SINCE_VERSION`, so that no older
backend meets it. Folding it (`optimise/constant_folding.py`) and bounding it (`analysis/intervals.py`) are optional.
"""

from __future__ import annotations

from collections.abc import Set

from anabranch import ir
from anabranch.codegen.analysis.intervals import static_bounds
from anabranch.codegen.rewriter import Rewriter
from anabranch.codegen.target import Target
from anabranch.ir import Opcode, Type, halves
from anabranch.ir.opcodes import SINCE_VERSION


def lower_operations(kernel: ir.Kernel, target: Target, keep: Set[str] | None = None) -> ir.Kernel:
    """Return the kernel with only basic operations and those in `keep`, which defaults to all that the target lists.

    A backend that listed some opcodes only in order to see them first calls this to lower them.
    """
    too_new = {opcode for opcode, version in SINCE_VERSION.items() if version > target.ir_version}
    keep = ir.BASIC | (target.operations if keep is None else keep) - too_new
    if all(op.opcode in keep for op in kernel.body.walk() if isinstance(op, ir.Op)):
        return kernel
    return _OperationExpander(kernel, target, keep).run()


class _OperationExpander(Rewriter):
    """Expands each operation that is not in `keep` as it is built, so one expansion may use another."""

    def __init__(self, kernel: ir.Kernel, target: Target, keep: Set[str]) -> None:
        super().__init__(kernel)
        self.capabilities = target.capabilities
        self.keep = keep

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        return self.claim(super().rewrite_op(old), old.bounds)

    def operation(self, opcode: Opcode, args: tuple[ir.Value, ...], type: Type) -> ir.Value:
        if opcode in self.keep:
            return super().operation(opcode, args, type)
        match opcode:
            case Opcode.FLOORDIV | Opcode.MOD:
                return self._floored(opcode, *args)
            case Opcode.SATURATE:
                return self._saturated(args[0], type)
            case Opcode.POPCOUNT:
                return self._popcount(args[0])
            case Opcode.COPYSIGN:
                return self._copysign(*args)
            case Opcode.WRAP:
                return self.select(self.lt(args[0], 0), self.add(*args), args[0])
            case Opcode.UNPACK_HALF:
                return halves.unpack_portably(self, args[0])
            case Opcode.PACK_HALF:
                return halves.pack_portably(self, args[0])
            case Opcode.MULADD:
                return self.add(self.mul(args[0], args[1]), args[2])
        return self._maths(opcode, args)

    def _maths(self, opcode: Opcode, args: tuple[ir.Value, ...]) -> ir.Value:
        from anabranch.codegen import maths  # slow to import, and many kernels need none

        outer, self.exact = self.exact, True
        result = maths.expand(
            self,
            opcode,
            args,
            has_fma=Opcode.FMA in self.keep,
            has_float64="float64" in self.capabilities,
            has_int64="int64" in self.capabilities,
            fast=self.kernel.math == "fast",
        )
        self.exact = outer
        return result

    def _floored(self, opcode: Opcode, a: ir.Value, b: ir.Value) -> ir.Value:
        """Return Python's `a // b` or `a % b`, made from division towards zero."""
        truncating = Opcode.QUOT if opcode is Opcode.FLOORDIV else Opcode.REM
        (a_low, _), (b_low, _) = static_bounds(a), static_bounds(b)
        if a_low >= 0 and b_low >= 0:
            return self.op(truncating, a, b)
        if b_low >= 0:
            # For a negative a, ~a is not negative, and a // b == ~(~a // b).
            sign = self.shr(a, a.type.bits - 1)
            quotient = self.xor(self.op(Opcode.QUOT, self.xor(a, sign), b), sign)
        else:
            quotient = self.op(Opcode.QUOT, a, b)
            remainder = self.sub(a, self.mul(quotient, b))
            rounded_up = self.and_(self.ne(remainder, 0), self.lt(self.xor(remainder, b), 0))
            quotient = self.select(rounded_up, self.sub(quotient, 1), quotient)
            quotient = self.select(self.eq(b, -1), self.neg(a), quotient)  # the one case that can overflow
        return quotient if opcode is Opcode.FLOORDIV else self.sub(a, self.mul(quotient, b))

    def _saturated(self, value: ir.Value, type: Type) -> ir.Value:
        # Both limits are powers of two or zero, so a float holds them exactly.
        too_high, too_low = self.ge(value, type.highest + 1), self.lt(value, type.lowest)
        inside = self.and_(self.ge(value, type.lowest), self.not_(too_high))
        converted = self.convert(self.select(inside, value, 0), type)
        return self.select(too_high, type.highest, self.select(too_low, type.lowest, converted))

    def _popcount(self, value: ir.Value) -> ir.Value:
        """Return the number of set bits, by adding neighbouring fields of doubling width."""
        unsigned = Type.U32 if value.type.bits == Type.U32.bits else Type.U64
        ones = unsigned.highest
        bits = self.convert(value, unsigned)
        pairs = self.sub(bits, self.and_(self.shr(bits, 1), ones // 3))
        nibbles = self.add(self.and_(pairs, ones // 5), self.and_(self.shr(pairs, 2), ones // 5))
        octets = self.and_(self.add(nibbles, self.shr(nibbles, 4)), ones // 17)
        return self.convert(self.shr(self.mul(octets, ones // 255), unsigned.bits - 8), value.type)

    def _copysign(self, magnitude: ir.Value, sign: ir.Value) -> ir.Value:
        negative = self.lt(self.bitcast(sign, Type.I32 if sign.type is Type.F32 else Type.I64), 0)
        size = self.abs(magnitude)
        return self.select(negative, self.neg(size), size)
