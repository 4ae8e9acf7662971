"""Functions that recognise shapes in the IR: a given operation, the parts of a condition, and an ordering."""

from __future__ import annotations

from collections.abc import Iterator

from anabranch.ir import Op, Opcode, Value


def operands_of(value: Value, opcode: Opcode) -> tuple[Value, ...]:
    """Return the operands of a value if it is that operation, and otherwise `()`."""
    return value.args if isinstance(value, Op) and value.opcode is opcode else ()


def conjuncts(condition: Value, holds: bool) -> Iterator[tuple[Value, bool]]:
    """Yield the simple conditions, each with an outcome, that together mean that `condition` comes out as `holds`."""
    pending, seen = [(condition, holds)], set()
    while pending:
        conjunct = pending.pop()
        if conjunct not in seen:
            seen.add(conjunct)
            pending += (parts := implied_outcomes(*conjunct))
            if not parts:
                yield conjunct


def implied_outcomes(condition: Value, holds: bool) -> list[tuple[Value, bool]]:
    """Return the outcomes that a condition's operands must have if it comes out as `holds`, last operand first."""
    if isinstance(condition, Op) and condition.opcode is Opcode.NOT:
        return [(condition.args[0], not holds)]
    if isinstance(condition, Op) and condition.opcode is (Opcode.AND if holds else Opcode.OR):
        return [(part, holds) for part in reversed(condition.args)]
    return []


def ordering(condition: Value, holds: bool) -> tuple[Value, Value, int] | None:
    """Return the lesser, the greater and the least gap between them, if the condition orders two integers."""
    if isinstance(condition, Op) and condition.opcode in (Opcode.LT, Opcode.LE) and condition.args[0].type.is_integer:
        lesser, greater = condition.args if holds else condition.args[::-1]
        return lesser, greater, int((condition.opcode is Opcode.LT) == holds)
    return None
