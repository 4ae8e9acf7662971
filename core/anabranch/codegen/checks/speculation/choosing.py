"""Chooses the statements at which a guess is worth making. `guessing.py` lists what is guessed at each."""

from __future__ import annotations

from collections.abc import Set

from anabranch import ir
from anabranch.codegen.analysis.intervals import static_bounds
from anabranch.codegen.analysis.pattern_matching import conjuncts, operands_of
from anabranch.ir import Opcode, Type

_KEEPS_SIZE = ir.COMPARISONS | set(map(Opcode, ("add", "sub", "mul", "wrap", "convert", "min", "max", "select")))
"""The operations through which an index is traced back. The operand of another, such as `%`, may well be huge."""


def guessable(body: ir.Region) -> set[ir.Statement]:
    """Return the checks, the counted loops that hold one, and the operations on indices that a guess makes cheaper."""
    checks = [statement for statement in body.walk() if isinstance(statement, ir.Check)]
    loops = [statement for statement in body.walk() if isinstance(statement, ir.Loop)]
    counted = [loop for loop in loops if isinstance(loop, ir.For) and not set(loop.body.walk()).isdisjoint(checks)]
    # The variable of a loop that counts down is `-1 - counter`, and so is its start.
    falling = {loop.counter for loop in counted if operands_of(loop.start, Opcode.SUB)}
    found: set[ir.Statement] = {*checks, *counted}
    tested = [part for check in checks for part, _ in conjuncts(check.condition, True)]
    for op in _sources([*tested, *(limit for loop in counted for limit in loop.args[:2])]):
        is_wrap = _is_plain_wrap(op, falling)
        if is_wrap or _clips_slice(op) or _is_long_cast(op):
            found.add(op)
        if is_wrap and (floor := _floor_under(op.args[0])):
            found.add(floor)
    # A clamp or a branch may leave an index no check. Its cast is still worth a guess if a loop repeats it.
    repeated = set(ir.Region([*loops]).walk())
    indices = [access.index for access in repeated if isinstance(access, ir.Access)]
    return found | {op for op in _sources(indices) if op in repeated and _is_long_cast(op)}


def _sources(pending: list[ir.Value]) -> set[ir.Op]:
    """Return the operations that these integers or comparisons are made by, as far back as `_KEEPS_SIZE` leads."""
    found: set[ir.Op] = set()
    while pending:
        value = pending.pop()
        if isinstance(value, ir.Op) and value not in found:
            found.add(value)
            if value.opcode in _KEEPS_SIZE and not value.args[-1].type.is_float:
                pending += value.args
    return found


def _is_long_cast(op: ir.Op) -> bool:
    return op.opcode is Opcode.SATURATE and op.type is Type.I64


def _is_plain_wrap(value: ir.Value, falling: Set[ir.Value] = frozenset()) -> bool:
    """Return whether this wraps an index that is not written to be negative, as `x[-k]` and `x[-1 - k]` are."""
    if not (wrap := operands_of(value, Opcode.WRAP)):
        return False
    index = wrap[0]
    if (total := operands_of(index, Opcode.ADD)) and static_bounds(total[1])[1] <= 0:
        index = total[0]
    leading, *subtracted = operands_of(index, Opcode.SUB) or (index,)
    return not falling.isdisjoint(subtracted) or (static_bounds(leading)[1] > 0 and not operands_of(index, Opcode.NEG))


def _clips_slice(op: ir.Op) -> bool:
    """Return whether this is `min(max(wrap(k, n), 0), n)`, which keeps an end of a slice inside its array."""
    raised = operands_of(op.args[0], Opcode.MAX) if op.opcode is Opcode.MIN else ()
    return bool(raised) and _is_plain_wrap(raised[0]) and operands_of(raised[0], Opcode.WRAP)[1] is op.args[1]


def _floor_under(index: ir.Value) -> ir.Op | None:
    """Return the floor, if an index is `int(floor(x))`."""
    (rounded,) = operands_of(index, Opcode.SATURATE) or (index,)
    return rounded if isinstance(rounded, ir.Op) and rounded.opcode is Opcode.FLOOR else None
