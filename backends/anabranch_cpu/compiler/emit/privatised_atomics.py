"""Privatises the atomics whose old values nobody uses, so that a thread makes few real ones.

| The element is | Updates gather in | Until |
|---|---|---|
| The same throughout the launch | An accumulator for each lane | The call ends |
| The same throughout an item loop | An accumulator for each lane | That loop ends |
| Any other | The thread's table (`update_tables.py`) | The thread leaves the launch |

The first and the last need a `DeferredAtomic`. An item that is alone in adding floats to an element that all lanes
share adds them one by one, so that `total[0] += v` rounds as the plain update that it then is.
"""

from __future__ import annotations

from collections.abc import Callable, Set

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.addresses import Addresses
from anabranch_cpu.compiler.emit.atomics import across_lanes, active_operands, identity, update, updated
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import literal, scalar_type
from anabranch_cpu.compiler.emit.update_tables import UpdateTable
from anabranch_cpu.compiler.emit.value_map import ValueMap
from anabranch_cpu.compiler.plan_ir import DeferredAtomic, may_be_gathered

_NO_ITEM, _SEVERAL_ITEMS = "-1", "-2"


def find_privatisable(loop: ir.For, used: Set[ir.Value], mode: ir.MathMode) -> list[ir.Atomic]:
    """Returns the atomics of an item loop that can have accumulators."""
    statements = list(loop.body.walk())
    unused = dict.fromkeys(atomic for atomic in statements if isinstance(atomic, ir.Atomic) and atomic not in used)
    if not unused:
        return []
    inside = {value for statement in (loop, *statements) for value in statement.defines()}

    def commutes(atomic: ir.Atomic, other: ir.Statement) -> bool:
        if other in unused and isinstance(other, ir.Atomic) and other.memory is atomic.memory:
            return other.kind == atomic.kind
        return not (other.effects.may_read(atomic.memory) or other.effects.may_change(atomic.memory))

    def qualifies(atomic: ir.Atomic) -> bool:
        if isinstance(atomic, DeferredAtomic):
            return atomic.is_fixed or (atomic.index not in inside and len(atomic.operands) == 1)
        is_simple = atomic.index not in inside and may_be_gathered(atomic, mode)
        return is_simple and all(commutes(atomic, other) for other in statements)

    return list(filter(qualifies, unused))


class PrivatisedAtomic:
    """Emits the accumulators of one atomic. It is made ahead of the item loop, and flushed after it."""

    def __init__(self, values: ValueMap, atomic: ir.Atomic, item: ir.Value) -> None:
        self._values = values
        self._lanes = values.lanes
        self._atomic = atomic
        self._item = item
        self.lasts = isinstance(atomic, DeferredAtomic) and atomic.is_fixed
        """Whether it outlasts its item loop, and is flushed as the call ends."""
        # A lane may add millions of numbers, which float32 would round too coarsely.
        self._type = ir.Type.F64 if _adds_floats(atomic) else atomic.type
        f, self._vector = values.f, values.lanes.type(self._type)
        start = f"splat ({scalar_type(self._type)} {literal(identity(atomic.kind, self._type))})"
        self._accumulators = [f.slot(self._vector, start, once=self.lasts) for _ in range(values.lanes.parts)]
        self._address = f.slot("ptr", "null", once=self.lasts)
        """Null until an item has reached the atomic, since its index may be out of range until then."""
        self._owner = f.slot("i64", _NO_ITEM)

    def add(self, base: str) -> None:
        """Emits the update of the active lanes' accumulators, in place of the atomic."""
        values, atomic = self._values, self._atomic
        repeats = not isinstance(atomic, DeferredAtomic) or atomic.repeats
        if repeats and _adds_floats(atomic) and _may_be_one_lane(values):
            _either(
                values.f, self._is_first_item(), lambda: _update_alone(values, atomic, base), lambda: self._add(base)
            )
        else:
            self._add(base)

    def _is_first_item(self) -> str:
        """Returns whether one lane is active, and no other item of this run of the loop has been here."""
        f, lanes = self._values.f, self._lanes
        bits, owner = lanes.bits(self._values.mask), f.load("i64", self._owner)
        item = f.value(f"add i64 {self._values.scalar(self._item)}, {lanes.first(bits)}")
        is_new, is_same = (f.value(f"icmp eq i64 {owner}, {known}") for known in (_NO_ITEM, item))
        is_first = f.value(f"and i1 {_is_one_lane(self._values)}, {f.value(f'or i1 {is_new}, {is_same}')}")
        f.store("i64", f.value(f"select i1 {is_first}, i64 {item}, i64 {_SEVERAL_ITEMS}"), self._owner)
        return is_first

    def _add(self, base: str) -> None:
        values, f, atomic = self._values, self._values.f, self._atomic
        operands = active_operands(values, atomic, atomic.operands[0])
        for slot, operand in zip(self._accumulators, operands, strict=True):
            if self._type is not atomic.type:
                operand = f.value(f"fpext {self._lanes.type(atomic.type)} {operand} to {self._vector}")
            total = updated(f, atomic, f.load(self._vector, slot), [operand], self._lanes.count, self._type)
            f.store(self._vector, total, slot)
        f.store("ptr", Addresses(values, atomic, base).first(), self._address)

    def flush(self) -> None:
        """Emits the reduction of the accumulators, and the one real atomic."""
        f, atomic = self._values.f, self._atomic
        address = f.load("ptr", self._address)
        with f.when(f.value(f"icmp ne ptr {address}, null")):
            total = across_lanes(
                self._lanes, atomic, [f.load(self._vector, slot) for slot in self._accumulators], self._type
            )
            update(
                f,
                atomic,
                address,
                [total if self._type is atomic.type else f.value(f"fptrunc double {total} to float")],
            )


def emit_deferred(values: ValueMap, atomic: DeferredAtomic, base: str, table: UpdateTable) -> None:
    """Emits a deferred atomic that has no accumulators."""

    def add_totals() -> None:
        vectors = (active_operands(values, atomic, operand) for operand in atomic.operands)
        table.add_one(values, atomic, base, [across_lanes(values.lanes, atomic, each, atomic.type) for each in vectors])

    if not values.uniformity.is_uniform(atomic.index) or (values.lanes.is_one and not atomic.is_shared):
        table.add(values, atomic, base)
    elif atomic.is_shared and _adds_floats(atomic) and _may_be_one_lane(values):
        _either(values.f, _is_one_lane(values), lambda: _update_alone(values, atomic, base), add_totals)
    else:
        add_totals()


def _adds_floats(atomic: ir.Atomic) -> bool:
    return atomic.kind == "add" and atomic.type.is_float


def _may_be_one_lane(values: ValueMap) -> bool:
    return values.mask is not None or values.lanes.is_one


def _is_one_lane(values: ValueMap) -> str:
    count = values.f.call("i64", "llvm.ctpop.i64", ("i64", values.lanes.bits(values.mask)))
    return values.f.value(f"icmp eq i64 {count}, 1")


def _either(f: FunctionWriter, condition: str, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
    end = f.label("end")
    with f.when(condition, likely=False):
        then()
        f.leave(end)
    otherwise()
    f.enter(end)


def _update_alone(values: ValueMap, atomic: ir.Atomic, base: str) -> None:
    """Emits the real atomics of the one active lane."""
    f, first = values.f, Addresses(values, atomic, base).first()
    lane = values.lanes.first(values.lanes.bits(values.mask))
    for field, operand in enumerate(atomic.operands):
        update(f, atomic, f.offset(scalar_type(atomic.type), first, field), [values.in_lane(operand, lane)])
