"""Privatises the atomics that all items of a loop make on one element, and whose old values nobody uses.

Each lane has an accumulator of its own, and the element is updated once, when the loop ends.
"""

from __future__ import annotations

import math
from collections.abc import Set

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.atomics import update, updated
from anabranch_cpu.compiler.emit.lanes import scalar_type
from anabranch_cpu.compiler.emit.value_map import StackSlots, ValueMap


def find_privatisable(loop: ir.For, used: Set[ir.Value], mode: ir.MathMode) -> list[ir.Atomic]:
    """Returns the atomics of an item loop that can be privatised."""
    statements = list(loop.body.walk())
    unused = [atomic for atomic in statements if isinstance(atomic, ir.Atomic) and atomic not in used]
    if not unused:
        return []
    inside = {value for statement in (loop, *statements) for value in statement.defines()}

    def commutes(atomic: ir.Atomic, other: ir.Statement) -> bool:
        if other in unused and isinstance(other, ir.Atomic) and other.memory is atomic.memory:
            return other.kind == atomic.kind
        return not (other.effects.may_read(atomic.memory) or other.effects.may_change(atomic.memory))

    return [
        atomic
        for atomic in unused
        if atomic.index not in inside
        and atomic.kind not in ("exchange", "cas")
        and not (mode == "strict" and atomic.kind == "add" and atomic.type.is_float)
        and all(commutes(atomic, other) for other in statements)
    ]


class PrivatisedAtomic:
    """Emits the accumulators of one atomic. It is made ahead of the item loop, and flushed after it."""

    def __init__(self, values: ValueMap, atomic: ir.Atomic) -> None:
        self._values = values
        self._atomic = atomic
        self._accumulators = StackSlots(values, atomic.type, varies=True)
        self._accumulators.assign(_identity(atomic))
        self._reached = values.f.slot("i1", "false")
        """Whether any item has reached the atomic. Until one has, its index may be out of range."""

    def add(self) -> None:
        """Emits the update of the active lanes' accumulators, in place of the atomic."""
        values, before = self._values, self._accumulators.read()
        pairs = zip(before, values.vector(self._atomic.operands[0]), strict=True)
        after = [updated(values.f, self._atomic, old, [new], values.lanes) for old, new in pairs]
        vector = values.lanes.type(self._atomic.type)
        self._accumulators.write(
            after if values.mask is None else values.lanes.blend(vector, values.mask, after, before)
        )
        values.f.store("i1", "true", self._reached)

    def flush(self, base: str) -> None:
        """Emits the reduction of the accumulators, and the one real atomic."""
        f, lanes, atomic, element = self._values.f, self._values.lanes, self._atomic, scalar_type(self._atomic.type)
        with f.when(f.load("i1", self._reached)):
            total, accumulators = (
                f.slot(element, self._values.scalar(_identity(atomic))),
                lanes.spill(element, self._accumulators.read()),
            )
            with lanes.each_active(None) as lane:
                f.store(
                    element,
                    updated(f, atomic, f.load(element, total), [lanes.pick(element, accumulators, lane)]),
                    total,
                )
            update(f, atomic, Addresses(self._values, atomic, base).first(), [f.load(element, total)])


def _identity(atomic: ir.Atomic) -> ir.Const:
    type = atomic.type
    if type.is_float:
        return ir.Const({"add": -0.0, "min": math.inf, "max": -math.inf}[atomic.kind], type)
    return ir.Const({"min": type.highest, "max": type.lowest, "and": -1}.get(atomic.kind, 0), type)
