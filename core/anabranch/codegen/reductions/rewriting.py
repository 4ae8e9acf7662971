"""Puts atomics in place of the updates that are reductions.

An item that is alone in updating an element must leave the very bits that its load and its store would have left.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

from anabranch import ir
from anabranch.codegen.reductions.steps import Step, Steps, steps_of
from anabranch.codegen.reductions.updates import Update, Updates
from anabranch.codegen.remarks import Remark
from anabranch.codegen.target import Target
from anabranch.ir import Type
from anabranch.ir.types import UNSIGNED_BY_SIZE

_COUNTS = "a reduction, which counts every item"
_RETRIES = f"{_COUNTS}, but slowly, as each retries until it succeeds; give the operand the array's dtype"
_OPERATORS = "it is not by `+`, `-`, `|`, `&`, `^`, `min` or `max`"


class Outcome(NamedTuple):
    """What became of a kernel's updates. There are no remarks if it has none."""

    remarks: list[Remark]
    warnings: list[Remark]


def make_reductions(
    kernel: ir.Kernel, target: Target, offsets: Collection[ir.Field], strides: Collection[ir.Field], *, one_item: bool
) -> Outcome:
    """Make each reduction of a kernel count every item. Regions change in place, and not at all for `one_item`."""
    updates, outcome = Updates(kernel, offsets, strides), Outcome([], [])
    obstacles = {update: update.obstacle or _other_use(updates, update) for update in updates.found}
    replacements: dict[ir.Statement, list[ir.Statement]] = {}
    # The updates of a choice among arrays share their operations, so they are rewritten together or not at all.
    by_value: dict[ir.Value, list[Update]] = {}
    for update in updates.found:
        by_value.setdefault(update.old, []).append(update)
    for old, together in by_value.items():
        first, steps = together[0], steps_of(together[0])
        obstacle = next(filter(None, map(obstacles.get, together)), None)
        if one_item or all(map(updates.is_made_by_one, together)):
            text = "a plain update, since only one item makes it"
        elif obstacle:
            text = f"not a reduction, since {obstacle}; items that meet here race"
        elif lack := _lack(first.store.memory.element, steps, target):
            text = f"not a reduction, since {lack}; items that meet here race"
            if not target.debug:  # which finds the race itself, if there is one
                outcome.warnings.append(Remark(first.store.where, _warning(first, lack)))
        elif steps is None:
            text = f"not a reduction, since {_OPERATORS}; items that meet here race"
        else:
            is_race = updates.is_made_by_all(first) and math.prod(kernel.group or (2,)) > 1
            replacements |= {statement: [] for statement in (*first.chain, updates.definitions[old])}
            for update in together:
                builder = _AtomicUpdate(update)
                text = builder.build(steps, is_race)
                replacements[update.store] = builder.current.statements
        outcome.remarks.append(Remark(first.store.where, text))
    for region in [kernel.body, *(region for statement in kernel.body.walk() for region in statement.regions)]:
        region.statements = [new for old in region.statements for new in replacements.get(old, [old])]
    return outcome


def _other_use(updates: Updates, update: Update) -> str | None:
    other = updates.other_use(update)
    if other is None:
        return None
    place = f" on line {other.where.lineno}" if other.where else ""
    return f"the element may also be {'read' if isinstance(other, ir.Load) else 'stored'}{place}"


def _lack(element: Type, steps: Steps | None, target: Target) -> str | None:
    """Return what the device lacks for an atomic update of such an element, if anything."""
    if element is Type.BOOL and steps and not steps.types and {step.kind for step in steps.steps} <= {"and", "or"}:
        return None
    if element.bits < 32:
        return f"no atomic works on {element.bits}-bit elements"
    if element.bits == 64 and "atomics64" not in target.capabilities:
        return "the device lacks the capability 'atomics64'"
    return None


def _warning(update: Update, lack: str) -> str:
    name = update.store.memory.name
    return (
        f"this update of `{name}` loses counts if several items make it, since {lack}. "
        f"Give `{name}` a 32-bit dtype, or leave the update to one item with `if ab.index() == 0:`"
    )


class _AtomicUpdate(ir.Builder):
    """Builds the statements that replace the store of one update."""

    def __init__(self, update: Update) -> None:
        super().__init__()
        self.update = update
        self.element = update.store.memory.element
        self.where = update.store.where

    def build(self, found: Steps, is_race: bool) -> str:
        """Build the update, and return a remark on it. `is_race` says that it has no result today to keep."""
        element, (steps, types) = self.element, found
        kinds = {step.kind for step in steps}
        are_alike = all(type.is_float == element.is_float and type.bits >= element.bits for type in types)
        if element is Type.BOOL:
            for step in steps:
                self._set(step)
        elif not types and all(step.is_as_atomic for step in steps):
            self._apply(steps)
        elif are_alike and element.is_integer and kinds.isdisjoint(("min", "max")):
            self._apply(steps)  # the low bits of the result depend only on those of the operands
        elif are_alike and len(steps) == 1 and kinds <= {"min", "max"}:
            (self._float_extreme if element.is_float else self._integer_extreme)(steps[0])
        elif is_race and kinds == {"add"} and (element.is_float or element.is_signed):
            self._apply(steps)
        else:
            self._retry(ir.Const(0, element))
            return _RETRIES
        return _COUNTS

    def _atomic(self, kind: ir.AtomicKind, *operands: ir.Value) -> ir.Value:
        store = self.update.store
        atomic = self.atomic(kind, store.memory, store.index, *operands)
        atomic.subscript = store.subscript
        return atomic

    def _apply(self, steps: list[Step]) -> None:
        for step in steps:
            truncates = step.operand.type.is_float and self.element.is_integer
            operand = (self.saturate if truncates else self.convert)(step.operand, self.element)
            self._atomic(step.kind, self.neg(operand) if step.subtracts else operand)

    def _set(self, step: Step) -> None:
        """Build `|=` or `&=` on a bool, as a store: items that store the same value do not race."""
        store, value = self.update.store, step.kind == "or"

        def write() -> None:
            self.store(store.memory, store.index, value).subscript = store.subscript

        self.if_(step.operand if value else self.not_(step.operand), write)

    def _integer_extreme(self, step: Step) -> None:
        """Build a minimum or a maximum with an operand of another type, which as a rule fits the element's."""
        wide, element = step.operand.type, self.element
        fits: ir.Value = ir.Const(wide.lowest <= element.lowest and element.highest <= wide.highest, Type.BOOL)
        for low, high in (
            (max(element.lowest, wide.lowest), step.operand),
            (step.operand, min(element.highest, wide.highest)),
        ):
            fits = self.and_(fits, self.le(low, high))
        self.if_(self.not_(fits), lambda: self._retry(ir.Const(0, element)), lambda: self._apply([step]), unlikely=True)

    def _float_extreme(self, step: Step) -> None:
        """Build an atomic minimum or maximum, and mend its result where a NaN or a zero should have replaced it."""
        operand = self.convert(step.operand, self.element)
        old = self._atomic(step.kind, operand)

        def mend() -> None:
            self.if_(self._differ(old, self._as_written(old)), lambda: self._retry(old), unlikely=True)

        self.if_(self.not_(self.or_(self.lt(old, operand), self.lt(operand, old))), mend, unlikely=True)

    def _retry(self, guess: ir.Value) -> None:
        """Build the update as it was written, in a loop over "cas" that first expects `guess`."""

        def attempt(expected: ir.Value, _: ir.Value) -> list[ir.Value]:
            found = self._atomic("cas", expected, self._as_written(expected))
            return [found, self._differ(found, expected)]

        self.while_(lambda _, failed: failed, attempt, [guess, ir.Const(True, Type.BOOL)])

    def _as_written(self, old: ir.Value) -> ir.Value:
        """Return the value that the update would store over this one."""
        needed, copies = {self.update.store.value}, {self.update.old: old}
        for op in reversed(self.update.chain):
            needed.update(op.args if op in needed else ())
        for op in filter(needed.__contains__, self.update.chain):
            copies[op] = self.emit(ir.Op(op.opcode, tuple(copies.get(arg, arg) for arg in op.args), op.type, op.exact))
        return copies[self.update.store.value]

    def _differ(self, one: ir.Value, other: ir.Value) -> ir.Value:
        bits = UNSIGNED_BY_SIZE[self.element.nbytes]
        return self.ne(self.bitcast(one, bits), self.bitcast(other, bits))
