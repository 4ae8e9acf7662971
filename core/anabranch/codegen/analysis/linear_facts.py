"""The facts about integers and conditions that hold at one place in a kernel.

An integer is written as a sum of other values times constants wherever that cannot have wrapped. A fact is a lower
limit on such a sum, so `j < w - 1` proves `j + 1 < w`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from anabranch.codegen.analysis.intervals import fits, hull, result_bounds, static_bounds
from anabranch.codegen.analysis.pattern_matching import implied_outcomes, operands_of, ordering
from anabranch.codegen.analysis.scoped_dict import ScopedDict
from anabranch.ir import COMPARISONS, Bounds, Const, Op, Opcode, Type, Value

_MOST_TERMS = 6
_UNLIMITED = -(1 << 256), 1 << 256
_LT, _LE, _SELECT = Opcode.LT, Opcode.LE, Opcode.SELECT  # Python 3.11 is slow to look up an enum's member.
_RELATED = frozenset({Opcode.MIN, Opcode.MAX, Opcode.MOD})
_LINEAR = frozenset({Opcode.ADD, Opcode.SUB, Opcode.NEG, Opcode.MUL, Opcode.CONVERT})


class LinearSum(NamedTuple):
    """The integer `constant + sum(factor * value)`, without wrapping. `terms` maps each value to its factor."""

    terms: dict[Value, int]
    constant: int = 0

    def plus(self, other: LinearSum, factor: int = 1) -> LinearSum:
        """Return `self + factor * other`."""
        terms = self.terms.copy()
        for value, weight in other.terms.items():
            terms[value] = total = terms.get(value, 0) + factor * weight
            if not total:
                del terms[value]
        return LinearSum(terms, self.constant + factor * other.constant)

    def times(self, factor: int) -> LinearSum:
        return LinearSum({}).plus(self, factor)


class LinearFacts:
    """The facts that hold at the place that a builder has reached. It never changes a value."""

    def __init__(self) -> None:
        self._sums: dict[Value, LinearSum] = {}
        self._plain_sums: dict[Value, LinearSum] = {}
        """The sums of the constants, and of the values that are only themselves, so that each is made once."""
        self._bounds: ScopedDict[Value, Bounds] = ScopedDict()
        self._limits: ScopedDict[frozenset[tuple[Value, int]], Bounds] = ScopedDict()
        """The bounds of each sum of several terms that something is known of, by its terms."""
        self._truths: ScopedDict[Value, bool] = ScopedDict()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, at the end of a `with` block, what was assumed in it."""
        marks = self._bounds.mark(), self._limits.mark(), self._truths.mark()
        yield
        self._bounds.undo(marks[0])
        self._limits.undo(marks[1])
        self._truths.undo(marks[2])

    def sum(self, value: Value) -> LinearSum:
        """Return an integer as a linear sum, which at worst is the value itself."""
        total = self._sums.get(value) or self._plain_sums.get(value)
        if total is None:
            total = LinearSum({}, int(value.value)) if isinstance(value, Const) else LinearSum({value: 1})
            self._plain_sums[value] = total
        return total

    def difference(self, a: Value, b: Value) -> LinearSum:
        """Return `a - b` as a linear sum."""
        return self.sum(a).plus(self.sum(b), -1)

    def bounds(self, value: Value) -> Bounds:
        """Return the bounds that an integer has here."""
        bounds = self._bounds.get(value) or value.bounds or static_bounds(value)
        if value not in self._sums:
            return bounds
        (low, high), (sum_low, sum_high) = bounds, self.sum_bounds(self._sums[value])
        return low if low > sum_low else sum_low, high if high < sum_high else sum_high

    def sum_bounds(self, total: LinearSum) -> Bounds:
        """Return the bounds that a linear sum has here."""
        terms, constant = total
        low = high = 0
        for value, factor in terms.items():
            least, most = self._bounds.get(value) or value.bounds or static_bounds(value)
            low += factor * (least if factor > 0 else most)
            high += factor * (most if factor > 0 else least)
        if len(terms) > 1 and (limits := self._limits.get(frozenset(terms.items()))):
            low, high = max(low, limits[0]), min(high, limits[1])
        return low + constant, high + constant

    def compare(self, opcode: Opcode, a: Value, b: Value) -> bool | None:
        """Return the outcome of an integer comparison, or None if it is not certain."""
        (a_low, a_high), (b_low, b_high) = self.bounds(a), self.bounds(b)
        low, high = self.sum_bounds(self.difference(b, a))
        low, high = max(low, b_low - a_high), min(high, b_high - a_low)
        if opcode is _LT or opcode is _LE:
            least = int(opcode is _LT)
            return True if low >= least else False if high < least else None
        if low > 0 or high < 0:
            return opcode is Opcode.NE
        return opcode is Opcode.EQ if low == high else None

    def truth(self, condition: Value) -> bool | None:
        """Return the outcome of a condition that is a constant or has been assumed, and otherwise None."""
        return bool(condition.value) if isinstance(condition, Const) else self._truths.get(condition)

    def assume(self, condition: Value, holds: bool) -> None:
        """Assume that a condition has the outcome `holds`, with all that this implies of its parts and operands."""
        pending = [(condition, holds)]
        while pending:
            condition, holds = pending.pop()
            if self.truth(condition) is not None:
                continue
            self._truths.set(condition, holds)
            pending += implied_outcomes(condition, holds)
            if order := ordering(condition, holds):
                self.assume_ordered(*order)
            elif isinstance(condition, Op) and condition.opcode in COMPARISONS and condition.args[0].type.is_integer:
                self._assume_equal(condition.args[0], condition.args[1], (condition.opcode is Opcode.EQ) == holds)

    def assume_ordered(self, a: Value, b: Value, gap: int = 0) -> None:
        """Assume that `a + gap <= b`."""
        (a_low, a_high), (b_low, b_high) = self.bounds(a), self.bounds(b)
        if b_high - gap < a_high:
            self._bounds.set(a, (a_low, b_high - gap))
        if a_low + gap > b_low:
            self._bounds.set(b, (a_low + gap, b_high))
        terms, constant = self.difference(b, a)
        floor = gap - constant
        if len(terms) > 1:
            key = frozenset(terms.items())
            low, high = self._limits.get(key, _UNLIMITED)
            if floor > low:
                self._limits.set(key, (floor, high))
                self._limits.set(frozenset([(value, -factor) for value, factor in terms.items()]), (-high, -floor))
        elif terms:
            ((value, factor),) = terms.items()
            low, high = self.bounds(value)
            limits = (max(low, -(-floor // factor)), high) if factor > 0 else (low, min(high, floor // factor))
            self._bounds.set(value, limits)

    def _assume_equal(self, a: Value, b: Value, equal: bool) -> None:
        for lesser, greater in ((a, b), (b, a)):
            if equal or self.compare(Opcode.LE, lesser, greater):
                self.assume_ordered(lesser, greater, gap=int(not equal))

    def define(self, op: Op) -> Bounds | None:
        """Record a new integer operation if it is a linear sum, and return the bounds that it has here, if any."""
        if op.opcode is _SELECT:
            condition, if_true, if_false = op.args
            return hull(self._bounds_if(condition, True, if_true), self._bounds_if(condition, False, if_false))
        if op.args[0].type.is_float:
            return None
        bounds = result_bounds(op.opcode, list(map(self.bounds, op.args)), op.type)
        total = self._as_sum(op) if op.opcode in _LINEAR else None
        if bounds is not None and total is not None:
            low, high = self.sum_bounds(total)
            bounds = max(low, bounds[0]), min(high, bounds[1])
        if bounds is None or not fits(bounds, op.type):
            return None
        if total is not None and len(total.terms) <= _MOST_TERMS:
            self._sums[op] = total
        blend = self._blend_bounds(*op.args) if op.opcode is Opcode.ADD else None
        return (max(blend[0], bounds[0]), min(blend[1], bounds[1])) if blend else bounds

    def _blend_bounds(self, one: Value, other: Value) -> Bounds | None:
        """Return bounds on `a * t + b * (n - t)`, for a constant `n` and weights that are not negative."""
        products = operands_of(one, Opcode.MUL), operands_of(other, Opcode.MUL)
        if not all(products) or isinstance(products[0][1], Const) or isinstance(products[1][1], Const):
            return None
        for (a, weight), (b, rest) in itertools.product(*(itertools.permutations(each) for each in products)):
            terms, whole = self.sum(weight).plus(self.sum(rest))
            if not terms and min(self.bounds(weight)[0], self.bounds(rest)[0]) >= 0:
                low, high = hull(self.bounds(a), self.bounds(b))
                return (low * whole, high * whole) if fits((low * whole, high * whole), one.type) else None
        return None

    def relate(self, op: Op) -> None:
        """Record how a new integer operation compares with its operands."""
        if op.opcode not in _RELATED:
            return
        if op.opcode is Opcode.MIN or op.opcode is Opcode.MAX:
            for arg in op.args:
                self.assume_ordered(*((op, arg) if op.opcode is Opcode.MIN else (arg, op)))
        elif self.bounds(op.args[1])[0] > 0:
            self.assume_ordered(op, op.args[1], gap=1)

    def _bounds_if(self, condition: Value, holds: bool, value: Value) -> Bounds:
        """Return the bounds that a value has where a condition has the outcome `holds`."""
        with self.scope():
            self.assume(condition, holds)
            if isinstance(value, Op) and value.opcode is Opcode.ADD and value.bounds is None:
                # It may wrap in general, and yet not where it is chosen: `i + n` for a negative `i`.
                bounds = result_bounds(Opcode.ADD, [self.bounds(arg) for arg in value.args], value.type)
                if bounds is not None and fits(bounds, value.type):
                    return bounds
            return self.bounds(value)

    def _as_sum(self, op: Op) -> LinearSum | None:
        first, last = op.args[0], op.args[-1]
        match op.opcode:
            case Opcode.ADD:
                return self.sum(first).plus(self.sum(last))
            case Opcode.SUB:
                return self.difference(first, last)
            case Opcode.NEG:
                return self.sum(first).times(-1)
            case Opcode.MUL if isinstance(last, Const):
                return self.sum(first).times(int(last.value))
            case Opcode.CONVERT if first.type is not Type.BOOL:
                return self.sum(first)
        return None
