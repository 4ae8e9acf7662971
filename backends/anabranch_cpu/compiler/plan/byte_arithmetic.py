"""The pass "shorten-integers": rewrites arithmetic on pixels so that the emitter finds more of it in 8 or 16 bits.

| As written | Becomes |
|---|---|
| A sum of bytes, compared with a constant or clamped to one | A sum that stops at 255 after each addition |
| `abs(a - b)` and `max(a - b, 0)`, for bytes | `max(a, b) - min(a, b)` and `max(a, b) - b` |
| A comparison with a long uniform value, such as a threshold | A comparison with that value clamped |
| `inside and cells[i, j]`, whose load is in a branch on `inside` | That branch's result, with no mask for `inside` |
"""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan_ir import ItemSchedule, lane_uniformity
from anabranch_cpu.processors import Processor

Opcode = ir.Opcode
_BYTE = 0, 255
_SHORT_RANGES = _BYTE, (-128, 127), (0, 65535), (-32768, 32767)


def shorten_integers(kernel: ir.Kernel, processor: Processor) -> ir.Kernel:
    """Returns the plan with the rewrites made in each item loop that has short lanes."""
    loops = {
        loop
        for loop in kernel.body.walk()
        if isinstance(loop, ir.For)
        and isinstance(loop.schedule, ItemSchedule)
        and processor.needs_short_lanes(loop.schedule.lanes)
    }
    if not loops:
        return kernel
    shortened = _Shortener(kernel, loops).run()
    codegen.remove_dead_code(shortened.body)
    return shortened


def _is_within(value: ir.Value, limits: ir.Bounds) -> bool:
    return value.bounds is not None and limits[0] <= value.bounds[0] and value.bounds[1] <= limits[1]


class _Shortener(codegen.Rewriter):
    """Copies a plan with its bounds, and rewrites the varying operations of `loops`."""

    def __init__(self, kernel: ir.Kernel, loops: set[ir.For]) -> None:
        super().__init__(kernel)
        self.loops = loops
        self.uniformity: codegen.Uniformity | None = None
        self.implied: dict[ir.Value, ir.Value] = {}
        """The condition of each branch whose result is false unless it is taken."""
        self.saturated: dict[ir.Value, ir.Value] = {}
        """The least of 255 and each old sum of bytes. Those that nothing uses are removed afterwards."""

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if old not in self.loops:
            return super().rewrite_for(old)
        self.uniformity = lane_uniformity(old)
        results = super().rewrite_for(old)
        self.uniformity = None
        return results

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        for result, otherwise in zip(old.results, old.otherwise.yields, strict=True):
            if result.type is ir.Type.BOOL and isinstance(otherwise, ir.Const) and not otherwise.value:
                self.implied[result] = old.condition
        return super().rewrite_if(old)

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        if old.opcode is Opcode.AND and self.implied.get(old.args[1]) is old.args[0]:
            return self.get(old.args[1])
        if not self.uniformity or self.uniformity.stride(old) is not None or not old.args[-1].type.is_integer:
            return self.claim(super().rewrite_op(old), old.bounds)
        if old.opcode in ir.COMPARISONS and (outcome := self._compare(old, self.uniformity)):
            return outcome
        new = self.claim(self._shorter(old) or super().rewrite_op(old), old.bounds)
        if not _is_within(old, _BYTE):
            self._note_saturated(old)
        return new

    def _byte(self, old: ir.Value) -> ir.Value | None:
        """Returns the least of 255 and an integer that is not negative, if bytes suffice to compute that."""
        return self.get(old) if _is_within(old, _BYTE) else self.saturated.get(old)

    def _note_saturated(self, old: ir.Op) -> None:
        operands = [self._byte(arg) for arg in old.args if arg.type.is_integer]
        if not (one := operands[0]) or not (other := operands[-1]):
            return
        if old.opcode is Opcode.ADD and _is_exact_sum(old):
            self.saturated[old] = self.claim(self.min(self.claim(self.add(one, other), (0, 510)), 255), _BYTE)
        elif old.opcode is Opcode.SELECT:
            self.saturated[old] = self.claim(self.select(self.get(old.args[0]), one, other), _BYTE)

    def _shorter(self, old: ir.Op) -> ir.Value | None:
        match old.opcode, old.args:
            case Opcode.MIN, (total, ir.Const() as limit) if total in self.saturated and _is_within(limit, _BYTE):
                return self.min(self.saturated[total], limit)
            case (Opcode.ABS, (ir.Op(opcode=Opcode.SUB) as change,)) | (
                Opcode.MAX,
                (ir.Op(opcode=Opcode.SUB) as change, ir.Const(value=0)),
            ) if old.type.is_signed and all(_is_within(arg, _BYTE) for arg in change.args):
                one, other = self.get_all(change.args)
                lesser = self.claim(self.min(one, other), _BYTE) if old.opcode is Opcode.ABS else other
                return self.sub(self.claim(self.max(one, other), _BYTE), lesser)
        return None

    def _compare(self, old: ir.Op, uniformity: codegen.Uniformity) -> ir.Value | None:
        """Returns a shorter comparison of a varying integer with a uniform one, if there is one."""
        is_swapped = uniformity.is_uniform(old.args[0])
        number, limit = reversed(old.args) if is_swapped else old.args

        def compare(one: ir.Value, other: ir.Value) -> ir.Value:
            return self.op(old.opcode, other, one) if is_swapped else self.op(old.opcode, one, other)

        if number in self.saturated and _is_within(limit, (0, 254)):
            return compare(self.saturated[number], self.get(limit))
        short = next((limits for limits in _SHORT_RANGES if _is_within(number, limits)), None)
        if not short or not uniformity.is_uniform(limit) or _is_within(limit, short) or short[0] < limit.type.lowest:
            return None
        (low, high), number, limit = short, self.get(number), self.get(limit)
        clamped = self.claim(self.min(self.claim(self.max(limit, low), (low, limit.type.highest)), high), short)
        if old.opcode in (Opcode.EQ, Opcode.NE):
            near, far = compare(number, clamped), compare(clamped, limit)
            return self.or_(near, far) if old.opcode is Opcode.NE else self.and_(near, far)
        # At one end, a limit that the clamp has moved must not equal the number, which is then kept off that end.
        is_upper = (old.opcode is Opcode.LT) != is_swapped
        end, inside = (ir.Const(each, limit.type) for each in ((high, high - 1) if is_upper else (low, low + 1)))
        nearest = self.claim(self.select(self.lt(end, limit) if is_upper else self.lt(limit, end), inside, end), short)
        return compare(self.claim((self.min if is_upper else self.max)(number, nearest), short), clamped)


def _is_exact_sum(op: ir.Op) -> bool:
    """Whether a sum of integers that are not negative cannot wrap."""
    return sum(arg.bounds[1] if arg.bounds else op.type.highest + 1 for arg in op.args) <= op.type.highest
