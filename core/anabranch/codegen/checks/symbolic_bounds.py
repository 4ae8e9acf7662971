"""Symbolic bounds on a kernel's integers: limits that generated code works out ahead of the items.

`SymbolicBounds` has the arithmetic. `LaunchBounds` uses it over a whole launch, for `versioning.py`, and a backend may
use it over part of a row.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, hull, result_bounds, static_bounds
from anabranch.codegen.analysis.pattern_matching import conjuncts, ordering
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.ir import Opcode, Type

Preconditions: TypeAlias = dict[ir.Value, None]
"""Conditions on the launch's parameters alone, all of which must hold, as an ordered set."""
T = TypeVar("T")

_DEEPEST = 40
_LARGEST_FACTOR = 1 << 28
_MOST_STEPS = 5000
"""The most values that `LaunchBounds` derives for one kernel, since nested choices multiply the work."""
_LARGEST_USEFUL_BOUND = 1 << 16
"""The largest static bound that is used. One beyond it tells of the type, and no array would be long enough for it."""

OPEN = ir.Value(Type.I64)
"""The marker for a limit that is not known."""


class Affine(NamedTuple):
    """Symbolic bounds of an integer: for item `j` of a row, it lies from `slope * j + low` to `slope * j + high`."""

    slope: int
    """The growth from one item to the next. It is 0 for bounds that hold for all items alike."""
    low: ir.Value
    """The lower limit at `j = 0`, as a value that is computed ahead of the items."""
    high: ir.Value
    """The upper limit at `j = 0`, which is included."""

    @property
    def is_exact(self) -> bool:
        """Whether the two limits are one value, so that the integer is known exactly."""
        return self.low is self.high


UNBOUNDED = Affine(0, OPEN, OPEN)


class SymbolicBounds(ABC):
    """The base for an analysis that bounds a kernel's integers by code that runs ahead of the items.

    This is interval arithmetic whose limits are values of `builder`, in its index type. The limits are true provided
    that every condition that was passed to `require` holds, so the generated code tests those conditions once, in place
    of each item's checks.

    A subclass says where the requirements go (`require`), and how the `varying` inputs range and what to make of
    choices (`derive`). It calls `meet` on each statement before it asks about it.
    """

    def __init__(self, builder: Simplifier, varying: Iterable[ir.Value]) -> None:
        """Begin an analysis. `varying` are the inputs that differ between the items, such as their coordinates."""
        self.builder = builder
        """The builder of the code that runs ahead of the items."""
        self._ceiling = min(builder.index_type.highest, 1 << 61)
        """The largest that a computed limit may be, so that adding the part with the slope cannot overflow."""
        self._invariants: dict[ir.Value, ir.Value | None] = dict.fromkeys(varying)
        self._sources: dict[ir.Value, ir.If | ir.For] = {}
        self._known: dict[ir.Value, Affine] = {}
        self._depth = 0

    @abstractmethod
    def require(self, holds: ir.Value) -> None:
        """Record a bool of the builder's, the same for all items, that must be true for the bounds to hold."""

    def require_ordered(self, lesser: Affine, greater: Affine, gap: int = 0) -> None:
        """Require `lesser + gap <= greater`, for a gap of 0 or 1. A subclass that has slopes must override this."""
        self.require((self.builder.lt if gap else self.builder.le)(lesser.high, greater.low))

    def meet(self, statement: ir.Statement) -> None:
        """Take note of the next statement, without its regions. An invariant operation is copied to the builder."""
        self._invariants.update(dict.fromkeys(statement.defines()))
        if isinstance(statement, ir.Op):
            args = [known for arg in statement.args if (known := self.invariant(arg))]
            # Float results may depend on how they are fused, so the kernel's own must be the only ones.
            if len(args) == len(statement.args) and not statement.type.is_float:
                self._invariants[statement] = self.builder.operation(statement.opcode, tuple(args), statement.type)
        elif isinstance(statement, ir.If):
            self._sources.update(dict.fromkeys(statement.results, statement))
        elif isinstance(statement, ir.For):
            self._sources[statement.counter] = statement

    def invariant(self, value: ir.Value) -> ir.Value | None:
        """Return the builder's copy of a value that all items share and that can be computed ahead, or else None."""
        return self._invariants[value] if value in self._invariants else self.builder.get(value)

    def alternatives(self, value: ir.Value) -> tuple[ir.Value, ...]:
        """Return (condition, if true, if false) for a select or the result of a branch, and otherwise `()`."""
        if isinstance(value, ir.Op):
            return value.args if value.opcode is Opcode.SELECT else ()
        source = self._sources.get(value)
        if not isinstance(source, ir.If):
            return ()
        position = source.results.index(value)
        return source.condition, source.then.yields[position], source.otherwise.yields[position]

    def prove(self, condition: ir.Value) -> list[tuple[ir.Value, bool]]:
        """Require as much of a condition as can be known ahead, and return the parts that are left.

        Each part comes with the outcome that it must have. If none is left, the requirements imply the condition.
        """
        left = []
        for part, outcome in conjuncts(condition, True):
            if known := self.invariant(part):
                self.require(known if outcome else self.builder.not_(known))
                continue
            order = ordering(part, outcome)
            lesser, greater = (self._limits(order[0]), self._limits(order[1])) if order else (UNBOUNDED, UNBOUNDED)
            if order and lesser.high is not OPEN and greater.low is not OPEN:
                self.require_ordered(lesser, greater, order[2])
            else:
                left.append((part, outcome))
        return left

    def bounds(self, value: ir.Value) -> Affine | None:
        """Return both limits of an integer, or None if either is unknown."""
        found = self._limits(value)
        return None if found.low is OPEN or found.high is OPEN else found

    def _limits(self, value: ir.Value) -> Affine:
        """Return an integer's limits, of which either may be `OPEN`, and remember them."""
        if value not in self._known:
            self._known[value] = UNBOUNDED
            if value.type.is_integer and self._depth < _DEEPEST:
                self._depth += 1
                self._known[value] = self._derive_limits(value)
                self._depth -= 1
        return self._known[value]

    def _derive_limits(self, value: ir.Value) -> Affine:
        """Return what `derive` finds, if it has both limits. Only `LaunchBounds` keeps one whose other side is open."""
        found = self.derive(value)
        return UNBOUNDED if found is None or found.low is OPEN or found.high is OPEN else found

    def derive(self, value: ir.Value) -> Affine | None:
        """Work out an integer's limits from those of its operands, or return None. `bounds` remembers the answer.

        Override it for the varying inputs, for choices and for special cases.
        """
        b, source = self.builder, self._sources.get(value)
        if known := self.invariant(value):
            converted = b.convert(known, b.index_type)
            if value.type.highest > b.index_type.highest:
                self.require(b.le(0, converted))
            return self.exactly(converted)
        if isinstance(source, ir.For):
            start, stop = self._limits(source.start), self._limits(source.stop)
            return Affine(start.slope, start.low, self._offset(stop.high, -1)) if start.slope == stop.slope else None
        if not isinstance(value, ir.Op) or not value.args[0].type.is_integer:
            return None
        first, second = value.args[0], value.args[-1]
        if value.opcode in (Opcode.MIN, Opcode.MAX):
            return self._clamped(value.opcode, self._limits(first), self._limits(second))
        if value.opcode is Opcode.CONVERT and fits((first.type.lowest, first.type.highest), value.type):
            return self._limits(first)
        one, other = self.bounds(first), self.bounds(second)
        found = one and other and self._unwrapped(value, one, other)
        if found and value.type is not b.index_type:
            self.require_within(found, value.type)
        return found

    def require_within(self, form: Affine, type: Type) -> None:
        """Require that an integer with these limits fits in a type."""
        index_type = self.builder.index_type
        self.require_ordered(self.exactly(max(type.lowest, index_type.lowest)), form)
        self.require_ordered(form, self.exactly(min(type.highest, index_type.highest)))

    def _clamped(self, opcode: Opcode, one: Affine, other: Affine) -> Affine | None:
        """Return limits on a minimum or a maximum. A minimum is no more than one operand, whatever the other is."""
        if one.slope != other.slope:
            return None
        low = self._extreme(opcode, one.low, other.low, either_suffices=opcode is Opcode.MAX)
        return Affine(one.slope, low, self._extreme(opcode, one.high, other.high, either_suffices=opcode is Opcode.MIN))

    def _extreme(self, opcode: Opcode, one: ir.Value, other: ir.Value, *, either_suffices: bool) -> ir.Value:
        """Return the minimum or maximum of two limits. It is open if either is, unless `either_suffices`."""
        if one is OPEN or other is OPEN:
            return (one if other is OPEN else other) if either_suffices else OPEN
        return self.builder.op(opcode, one, other)

    def _offset(self, limit: ir.Value, distance: int) -> ir.Value:
        """Return a limit plus a constant."""
        return OPEN if limit is OPEN else self.add(self.exactly(limit), self.exactly(distance)).low

    def _unwrapped(self, op: ir.Op, one: Affine, other: Affine) -> Affine | None:
        """Return limits on the operation's result in unbounded integers."""
        constant = int(op.args[-1].value) if isinstance(op.args[-1], ir.Const) else None
        match op.opcode:
            case Opcode.CONVERT:
                return one
            case Opcode.ADD:
                return self.add(one, other)
            case Opcode.SUB:
                return self.subtract(one, other)
            case Opcode.NEG:
                return self.scale(one, -1)
            case Opcode.MUL if constant is not None and abs(constant) <= _LARGEST_FACTOR:
                return self.scale(one, constant)
            case Opcode.SHL if constant is not None and 0 <= constant < _LARGEST_FACTOR.bit_length():
                return self.scale(one, 1 << constant)
            case Opcode.MUL if one.slope == other.slope == 0:
                return self._multiply(one, other)
            case Opcode.FLOORDIV | Opcode.MOD if other.slope == 0 and other.is_exact:
                return self.divide(op, one, other.low)
            case Opcode.AND if constant is not None and 0 < constant < 1 << 30 and constant & (constant + 1) == 0:
                return self.divide(op, one, self.exactly(constant + 1).low)
            case Opcode.SHR if constant is not None and 0 <= constant < 31:
                return self.divide(op, one, self.exactly(1 << constant).low)
        return None

    def divide(self, op: ir.Op, dividend: Affine, divisor: ir.Value) -> Affine | None:
        """Return limits on a floored quotient or its remainder, whichever `op` is, for a dividend with no slope.

        It requires that the divisor is positive.
        """
        b = self.builder
        self.require(b.gt(divisor, 0))
        period = b.max(divisor, 1)
        if op.opcode in (Opcode.FLOORDIV, Opcode.SHR):
            return Affine(0, *(b.op(Opcode.FLOORDIV, limit, period) for limit in (dividend.low, dividend.high)))
        if dividend.is_exact:
            return self.exactly(b.op(Opcode.MOD, dividend.low, period))
        return Affine(0, self.exactly(0).low, b.sub(period, 1))

    def exactly(self, value: ir.Value | int, slope: int = 0) -> Affine:
        """Return the limits of an integer that is exactly `slope * j + value`."""
        value = ir.as_value(value, self.builder.index_type)
        return Affine(slope, value, value)

    def add(self, one: Affine, other: Affine) -> Affine:
        """Return limits on the sum of two integers, requiring what keeps those limits from overflowing."""
        b, (one, other) = self.builder, self._safe_operands(Opcode.ADD, one, other, self._ceiling // 2)
        low = b.add(one.low, other.low)
        return Affine(
            one.slope + other.slope, low, low if one.is_exact and other.is_exact else b.add(one.high, other.high)
        )

    def subtract(self, one: Affine, other: Affine) -> Affine:
        """Return limits on the difference of two integers, requiring what keeps those limits from overflowing."""
        return self.add(one, self.scale(other, -1))

    def scale(self, form: Affine, factor: int) -> Affine:
        """Return limits on an integer times a constant, requiring what keeps those limits from overflowing."""
        b, form = self.builder, self.tamed(form, self._ceiling // max(abs(factor), 1))
        low = b.mul(form.low, factor)
        high = low if form.is_exact else b.mul(form.high, factor)
        return Affine(form.slope * factor, *((low, high) if factor >= 0 else (high, low)))

    def _multiply(self, one: Affine, other: Affine) -> Affine:
        b, (one, other) = self.builder, self._safe_operands(Opcode.MUL, one, other, math.isqrt(self._ceiling))
        if self._static_range(one)[0] >= 0 and self._static_range(other)[0] >= 0:
            return Affine(0, b.mul(one.low, other.low), b.mul(one.high, other.high))
        p, q, r, s = (b.mul(x, y) for x in (one.low, one.high) for y in (other.low, other.high))
        return Affine(0, b.min(b.min(p, q), b.min(r, s)), b.max(b.max(p, q), b.max(r, s)))

    def tamed(self, form: Affine, room: int) -> Affine:
        """Return the same limits, required to lie from `-room` to `room`, so that arithmetic on them cannot wrap."""
        b = self.builder

        def within(value: ir.Value) -> ir.Value:
            least, most = b.facts.bounds(value)
            if -room <= least and most <= room:
                return value
            clamped = b.max(b.min(value, room), -room)
            self.require(b.eq(clamped, value))
            return clamped

        low = within(form.low)
        return Affine(form.slope, low, low if form.is_exact else within(form.high))

    def _safe_operands(self, opcode: Opcode, one: Affine, other: Affine, most: int) -> tuple[Affine, Affine]:
        """Return two operands' limits, required to be within `most` if the operation might otherwise overflow."""
        reach = result_bounds(opcode, [self._static_range(one), self._static_range(other)], self.builder.index_type)
        if reach and -self._ceiling <= reach[0] and reach[1] <= self._ceiling:
            return one, other
        return self.tamed(one, most), self.tamed(other, most)

    def _static_range(self, form: Affine) -> ir.Bounds:
        """Return constant bounds that hold both limits, whatever the parameters are."""
        low = self.builder.facts.bounds(form.low)
        return low if form.is_exact else hull(low, self.builder.facts.bounds(form.high))


class LaunchBounds(SymbolicBounds):
    """The bounds that an integer has over a whole launch, as code on the launch's parameters.

    Items differ in which side of a branch they take, so here a branch tightens the bounds of what its condition
    compares. Each requirement is kept with the limit that needs it, so that only those of a successful proof are
    tested.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(Simplifier(kernel), (*kernel.index, *kernel.local_index, *kernel.group_index))
        self.not_negative: dict[ir.Value, Preconditions] = {}
        """The wraps that give their index as it is, each with the preconditions for that."""
        self._kernel = kernel
        self._orders: list[tuple[ir.Value, ir.Value, int]] = []
        self._preconditions: Preconditions = {}
        self._preconditions_of: dict[ir.Value, Preconditions] = {}
        self._steps = 0

    def require(self, holds: ir.Value) -> None:
        if not (isinstance(holds, ir.Const) and holds.value):
            self._preconditions[holds] = None

    def meet(self, statement: ir.Statement) -> None:
        super().meet(statement)
        if isinstance(statement, ir.Op) and statement.opcode is Opcode.WRAP and not self.invariant(statement):
            is_known, preconditions = self._attempt(lambda: self._require_not_negative(statement.args[0]))
            if is_known:
                self.not_negative[statement] = preconditions

    def preconditions_for(self, condition: ir.Value) -> Preconditions | None:
        """Return the preconditions under which a condition holds for every item that gets here, or None if none do."""
        is_proved, preconditions = self._attempt(lambda: not self.prove(condition))
        return preconditions if is_proved else None

    @contextmanager
    def assuming(self, condition: ir.Value, holds: bool) -> Iterator[None]:
        """Assume, within a `with` block, that a condition has the outcome `holds`."""
        outer = self._orders, self._known, self._preconditions_of
        if orders := [order for conjunct in conjuncts(condition, holds) if (order := ordering(*conjunct))]:
            self._orders, self._known, self._preconditions_of = [*self._orders, *orders], {}, {}
        yield
        self._orders, self._known, self._preconditions_of = outer

    def _attempt(self, work: Callable[[], T]) -> tuple[T | None, Preconditions]:
        """Run a proof, and return its result and its preconditions. The result is None if they can never hold."""
        outer, preconditions = self._preconditions, Preconditions()
        self._preconditions = preconditions
        result = work()
        self._preconditions = outer
        return (
            (None, {})
            if not result or any(isinstance(each, ir.Const) for each in preconditions)
            else (result, preconditions)
        )

    def _require_not_negative(self, value: ir.Value) -> bool:
        limits = self._limits(value)
        if limits.low is not OPEN:
            self.require_ordered(self.exactly(0), limits)
        return limits.low is not OPEN

    def _limits(self, value: ir.Value) -> Affine:
        found = super()._limits(value)
        self._preconditions.update(self._preconditions_of.get(value, ()))
        return found

    def _derive_limits(self, value: ir.Value) -> Affine:
        """Return the tightest limits that a value's operands, the enclosing branches and its static bounds give."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            return UNBOUNDED
        sources: list[Callable[[], Affine | None]] = [partial(self.derive, value)]
        if not self.invariant(value):
            sources += [partial(self._by_static_bounds, value)]
            sources += [partial(self._by_order, value, *order) for order in self._orders if value in order[:2]]
        tightest, self._preconditions_of[value] = UNBOUNDED, {}
        for source in sources:
            found, preconditions = self._attempt(source)
            if found and found != UNBOUNDED:
                self._preconditions_of[value].update(preconditions)
                low = self._extreme(Opcode.MAX, tightest.low, found.low, either_suffices=True)
                tightest = Affine(0, low, self._extreme(Opcode.MIN, tightest.high, found.high, either_suffices=True))
        return tightest

    def _by_static_bounds(self, value: ir.Value) -> Affine:
        return Affine(
            0,
            *(
                self.exactly(bound).low if abs(bound) <= _LARGEST_USEFUL_BOUND else OPEN
                for bound in static_bounds(value)
            ),
        )

    def _by_order(self, value: ir.Value, lesser: ir.Value, greater: ir.Value, gap: int) -> Affine:
        if value is lesser:
            return Affine(0, OPEN, self._offset(self._limits(greater).high, -gap))
        return Affine(0, self._offset(self._limits(lesser).low, gap), OPEN)

    def derive(self, value: ir.Value) -> Affine | None:
        b = self.builder
        if isinstance(value, ir.Coordinate) and value.kind != "local":
            size = self._kernel.group[value.axis] if self._kernel.group and value.kind == "group" else 1
            return Affine(0, OPEN, b.op(Opcode.FLOORDIV, b.sub(self._kernel.grid[value.axis], 1), size))
        if self.invariant(value):
            # A parameter that could be anything is taken to be no larger than an extent, so that sums of it fit.
            found = super().derive(value)
            is_modest = found and max(map(abs, self._static_range(found))) <= b.index_type.highest // 4
            return found if is_modest else found and self.tamed(found, ir.NARROW_LIMIT)
        if alternatives := self.alternatives(value):
            return self._either(*alternatives)
        if isinstance(value, ir.Op) and value.opcode is Opcode.WRAP:
            return self._wrapped(value)
        if isinstance(value, ir.Op) and value.opcode is Opcode.MOD and static_bounds(value.args[1])[0] > 0:
            return Affine(0, OPEN, self._offset(self._limits(value.args[1]).high, -1))
        return super().derive(value)

    def _either(self, condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> Affine:
        """Return the limits of a choice, each side of which may rely on the condition."""
        with self.assuming(condition, True):
            one = self._limits(if_true)
        with self.assuming(condition, False):
            return self._hull(one, self._limits(if_false))

    def _wrapped(self, wrap: ir.Op) -> Affine | None:
        if wrap in self.not_negative:
            self._preconditions.update(self.not_negative[wrap])
            return self._limits(wrap.args[0])
        b, (index, length) = self.builder, map(self.bounds, wrap.args)
        if not index or not length:
            return None
        from_end = self.add(Affine(0, index.low, b.min(index.high, -1)), length)
        self.require_within(from_end, wrap.type)
        return self._hull(from_end, Affine(0, b.max(index.low, 0), index.high))

    def _hull(self, one: Affine, other: Affine) -> Affine:
        low = self._extreme(Opcode.MIN, one.low, other.low, either_suffices=False)
        return Affine(0, low, self._extreme(Opcode.MAX, one.high, other.high, either_suffices=False))
