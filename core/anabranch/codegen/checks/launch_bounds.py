"""The bounds that an integer has over a whole launch, as code on the launch's parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias, TypeVar

from anabranch import ir
from anabranch.codegen.analysis.intervals import static_bounds
from anabranch.codegen.analysis.linear_facts import conjuncts, ordering
from anabranch.codegen.checks.symbolic_bounds import OPEN, UNBOUNDED, Affine, SymbolicBounds
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.ir import Opcode

Needs: TypeAlias = dict[ir.Value, None]
"""Conditions on the parameters alone, all of which must hold."""
T = TypeVar("T")

_MOST_STEPS = 5000
"""Nested choices multiply the work, so it is rationed."""
_TELLING = 1 << 16
"""A static bound beyond this says more about the type than about the data, and no array would be long enough for it."""


class LaunchBounds(SymbolicBounds):
    """Items differ in which way they branch, so here a branch tightens the bounds of what its condition compares."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(Simplifier(kernel), (*kernel.index, *kernel.local_index, *kernel.group_index))
        self.not_negative: dict[ir.Value, Needs] = {}
        """The wraps that give their index as it is, provided that these hold."""
        self._kernel = kernel
        self._orders: list[tuple[ir.Value, ir.Value, int]] = []
        self._needs: Needs = {}
        self._needs_of: dict[ir.Value, Needs] = {}
        self._steps = 0

    def require(self, holds: ir.Value) -> None:
        if not (isinstance(holds, ir.Const) and holds.value):
            self._needs[holds] = None

    def meet(self, statement: ir.Statement) -> None:
        super().meet(statement)
        if isinstance(statement, ir.Op) and statement.opcode is Opcode.WRAP and not self.invariant(statement):
            is_known, needs = self._attempt(lambda: self._require_not_negative(statement.args[0]))
            if is_known:
                self.not_negative[statement] = needs

    def ensuring(self, condition: ir.Value) -> Needs | None:
        """What makes the condition hold for every item that gets here, if anything may."""
        is_proved, needs = self._attempt(lambda: not self.prove(condition))
        return needs if is_proved else None

    @contextmanager
    def given(self, condition: ir.Value, holds: bool) -> Iterator[None]:
        outer = self._orders, self._known, self._needs_of
        if orders := [order for conjunct in conjuncts(condition, holds) if (order := ordering(*conjunct))]:
            self._orders, self._known, self._needs_of = [*self._orders, *orders], {}, {}
        yield
        self._orders, self._known, self._needs_of = outer

    def _attempt(self, work: Callable[[], T]) -> tuple[T | None, Needs]:
        """The result and what it relies on, or None if that can never hold."""
        outer, needs = self._needs, Needs()
        self._needs = needs
        result = work()
        self._needs = outer
        return (None, {}) if not result or any(isinstance(need, ir.Const) for need in needs) else (result, needs)

    def _require_not_negative(self, value: ir.Value) -> bool:
        limits = self._limits(value)
        if limits.low is not OPEN:
            self.require_ordered(self.exactly(0), limits)
        return limits.low is not OPEN

    def _limits(self, value: ir.Value) -> Affine:
        found = super()._limits(value)
        self._needs.update(self._needs_of.get(value, ()))
        return found

    def _derive_limits(self, value: ir.Value) -> Affine:
        """The tightest of what its origin, the enclosing branches and its static bounds say."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            return UNBOUNDED
        sources: list[Callable[[], Affine | None]] = [partial(self.derive, value)]
        if not self.invariant(value):
            sources += [partial(self._by_static_bounds, value)]
            sources += [partial(self._by_order, value, *order) for order in self._orders if value in order[:2]]
        tightest, self._needs_of[value] = UNBOUNDED, {}
        for source in sources:
            found, needs = self._attempt(source)
            if found and found != UNBOUNDED:
                self._needs_of[value].update(needs)
                low = self._extreme(Opcode.MAX, tightest.low, found.low, one_will_do=True)
                tightest = Affine(0, low, self._extreme(Opcode.MIN, tightest.high, found.high, one_will_do=True))
        return tightest

    def _by_static_bounds(self, value: ir.Value) -> Affine:
        return Affine(
            0, *(self.exactly(bound).low if abs(bound) <= _TELLING else OPEN for bound in static_bounds(value))
        )

    def _by_order(self, value: ir.Value, lesser: ir.Value, greater: ir.Value, gap: int) -> Affine:
        if value is lesser:
            return Affine(0, OPEN, self._moved(self._limits(greater).high, -gap))
        return Affine(0, self._moved(self._limits(lesser).low, gap), OPEN)

    def derive(self, value: ir.Value) -> Affine | None:
        b = self.builder
        if isinstance(value, ir.Coordinate) and value.kind != "local":
            size = self._kernel.group[value.axis] if self._kernel.group and value.kind == "group" else 1
            return Affine(0, OPEN, b.op(Opcode.FLOORDIV, b.sub(self._kernel.grid[value.axis], 1), size))
        if self.invariant(value):
            # A parameter that could be anything is taken to be no larger than an extent, which leaves room to add.
            found = super().derive(value)
            is_modest = found and max(map(abs, self._extent(found))) <= b.index_type.highest // 4
            return found if is_modest else found and self.tamed(found, ir.NARROW_LIMIT)
        if alternatives := self.alternatives(value):
            return self._either(*alternatives)
        if isinstance(value, ir.Op) and value.opcode is Opcode.WRAP:
            return self._wrapped(value)
        if isinstance(value, ir.Op) and value.opcode is Opcode.MOD and static_bounds(value.args[1])[0] > 0:
            return Affine(0, OPEN, self._moved(self._limits(value.args[1]).high, -1))
        return super().derive(value)

    def _either(self, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> Affine:
        with self.given(condition, True):
            one = self._limits(if_true)
        with self.given(condition, False):
            return self._hull(one, self._limits(if_false))

    def _wrapped(self, wrap: ir.Op) -> Affine | None:
        if wrap in self.not_negative:
            self._needs.update(self.not_negative[wrap])
            return self._limits(wrap.args[0])
        b, (index, length) = self.builder, map(self.bounds, wrap.args)
        if not index or not length:
            return None
        from_end = self.add(Affine(0, index.low, b.min(index.high, -1)), length)
        self.require_within(from_end, wrap.type)
        return self._hull(from_end, Affine(0, b.max(index.low, 0), index.high))

    def _hull(self, one: Affine, other: Affine) -> Affine:
        low = self._extreme(Opcode.MIN, one.low, other.low, one_will_do=False)
        return Affine(0, low, self._extreme(Opcode.MAX, one.high, other.high, one_will_do=False))
