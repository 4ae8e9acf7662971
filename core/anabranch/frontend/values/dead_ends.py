"""Paths that end in a fault. No item comes back from one, so it takes no part in a join."""

from __future__ import annotations

from anabranch import ir
from anabranch.frontend.values.symbolic import Symbolic, Translator

_MOST_SPECULATED = 16


class Never(Symbolic):
    """The result of a helper that always raises. The region of its call is then a dead end."""

    def describe(self) -> str:
        return "the result of a function that always raises"

    def truth(self, cx: Translator) -> ir.Value:
        return ir.Const(False, ir.Type.BOOL)


NEVER = Never()


def stop_unless(cx: Translator, holds: ir.Value, failing: ir.Region) -> None:
    """Emit a region that always faults, for the items for which a condition is false.

    If it does little more than fault, it becomes a plain check, which the optimiser can prove and learn from.
    """
    *ahead, last = failing.statements
    if isinstance(last, ir.Check) and is_cheap(ahead):
        last.args = (holds, *last.values)
        cx.current.statements += failing.statements
    else:
        cx.emit(ir.If(cx.not_(holds), failing, ir.Region(), unlikely=True))


def take_other(cx: Translator, condition: ir.Value, then: ir.Region, otherwise: ir.Region, then_faults: bool) -> None:
    """Emit a branch of which one side always faults. The other side follows it, so a barrier there is not divergent."""
    failing, other = (then, otherwise) if then_faults else (otherwise, then)
    stop_unless(cx, cx.not_(condition) if then_faults else condition, failing)
    cx.current.statements += other.statements
    if cx.is_dead_end(other):
        cx.end_path()


def is_cheap(statements: list[ir.Statement]) -> bool:
    """Whether running these where they are not needed costs less than a branch, and changes nothing."""
    is_basic = all(isinstance(each, ir.Op) and each.opcode in ir.BASIC for each in statements)
    return is_basic and len(statements) <= _MOST_SPECULATED
