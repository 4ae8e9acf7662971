"""Reads the operations of an update as steps that an atomic could make."""

from __future__ import annotations

from typing import NamedTuple

from anabranch import ir
from anabranch.codegen.analysis.pattern_matching import operands_of
from anabranch.codegen.reductions.updates import Update
from anabranch.ir import Opcode

_KINDS: dict[Opcode, ir.AtomicKind] = {
    Opcode.ADD: "add",
    Opcode.SUB: "add",
    Opcode.AND: "and",
    Opcode.OR: "or",
    Opcode.XOR: "xor",
    Opcode.MIN: "min",
    Opcode.MAX: "max",
}


class Step(NamedTuple):
    """One combination of the element with an operand that does not depend on it."""

    kind: ir.AtomicKind
    operand: ir.Value
    subtracts: bool = False
    is_as_atomic: bool = True
    """False for a minimum or a maximum that chooses otherwise than an atomic does among NaNs and zeros."""


class Steps(NamedTuple):
    """The steps of an update in order, and the types that the element is converted to on the way."""

    steps: list[Step]
    types: set[ir.Type]


def steps_of(update: Update) -> Steps | None:
    """Return the steps of an update, or None if it is anything else, such as a product."""
    made = {update.old, *update.chain}
    value, found = update.store.value, Steps([], set())
    while value is not update.old:
        if not isinstance(value, ir.Op):
            return None
        operands = value.args[1:] if value.opcode is Opcode.SELECT else value.args
        earlier = [operand for operand in operands if operand in made]
        if len(earlier) != 1:
            return None
        if value.opcode in (Opcode.CONVERT, Opcode.SATURATE):
            found.types.add(value.type)
        elif step := _step(value, next((operand for operand in operands if operand not in made), value)):
            found.steps.insert(0, step)
        else:
            return None
        (value,) = earlier
    return found


def _step(op: ir.Op, operand: ir.Value) -> Step | None:
    if op.opcode is Opcode.SELECT:
        return _extreme(operand, *op.args)
    if op.opcode not in _KINDS or (op.opcode is Opcode.SUB and operand is op.args[0]):
        return None
    return Step(_KINDS[op.opcode], operand, op.opcode is Opcode.SUB)


def _extreme(operand: ir.Value, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> Step | None:
    """Return the step of a choice between two floats by their order: Python's `max`, or one of NumPy's."""
    compared = is_less = operands_of(condition, Opcode.LT)
    if either := operands_of(condition, Opcode.OR):
        tested = set(operands_of(either[1], Opcode.NE))
        compared = operands_of(either[0], Opcode.LE) if tested in ({if_true}, {if_false}) else ()
    if set(compared) != {if_true, if_false}:
        return None
    is_as_atomic = bool(is_less) and if_true is operand
    return Step("min" if compared[0] is if_true else "max", operand, is_as_atomic=is_as_atomic)
