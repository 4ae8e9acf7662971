"""Evaluates a kernel's indices over intervals, for many boxes of its grid at once.

An interval is two arrays of floats, with an element for each box. They hold integers exactly up to `_EXACT`, and
`_HUGE` stands for anything beyond. A bool is 0 or 1. A float has an interval only while it is sure to be finite.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from anabranch import ir
from anabranch.ir import Opcode

Interval: TypeAlias = tuple[Any, Any]
_Known: TypeAlias = dict[ir.Value, Interval]

_EXACT, _HUGE = 2.0**52, 2.0**70
_SMALLEST_FLOAT = 2.0**-60
"""The product of two floats above this does not underflow."""
_ROUNDING = 2.0**-20
"""More than the relative error of an operation on floats, in any math mode."""
_MOST_UNROLLED = 64
"""The most times that a statement is evaluated, so that each iteration of a short loop has intervals of its own."""

_ROUNDED = {Opcode.FLOOR: np.floor, Opcode.CEIL: np.ceil, Opcode.TRUNC: np.trunc, Opcode.RINT: np.rint}


def indices(
    kernel: ir.Kernel, given: Mapping[ir.Value, Interval], *, unroll: bool = False
) -> list[tuple[ir.Access, Interval, Any]]:
    """Each access to a buffer, with bounds on its index, and whether any item of each box may make it."""
    evaluator = _Evaluator()
    known = {value: kept for value, interval in given.items() if (kept := _typed(interval, value.type))}
    with np.errstate(all="ignore"):
        evaluator.run(kernel.body, known, np.True_, _MOST_UNROLLED if unroll else 0)
    return evaluator.found


class _Evaluator:
    """Walks the statements. What a condition or a check says of a value holds for the rest of its region."""

    def __init__(self) -> None:
        self.found: list[tuple[ir.Access, Interval, Any]] = []

    def run(self, region: ir.Region, known: _Known, reached: Any, unrolls: int) -> Any:
        """Evaluate a region for the boxes that may reach it, and return those that may reach its end."""
        for statement in region.statements:
            if isinstance(statement, ir.Op):
                operands = [_get(known, arg) for arg in statement.args]
                if None not in operands and (result := _operate(statement, operands)):
                    known[statement] = result
            elif isinstance(statement, ir.Access):
                if statement.memory.space is ir.Space.GLOBAL:
                    self.found.append((statement, _get(known, statement.index), reached))
            elif isinstance(statement, ir.Check):
                reached = reached & _assume(known, statement.condition, True)
            elif isinstance(statement, ir.If):
                reached = self._branch(statement, known, reached, unrolls)
            elif isinstance(statement, ir.For):
                self._count(statement, known, reached, unrolls)
            elif isinstance(statement, ir.While):
                self.run(statement.head, inside := dict(known), reached, unrolls)
                self.run(statement.body, inside, reached & _assume(inside, statement.condition, True), unrolls)
        return reached

    def _branch(self, branch: ir.If, known: _Known, reached: Any, unrolls: int) -> Any:
        ends, yields = [], []
        for region, truth in ((branch.then, True), (branch.otherwise, False)):
            inside = dict(known)
            ends.append(self.run(region, inside, reached & _assume(inside, branch.condition, truth), unrolls))
            yields.append([_get(inside, value) for value in region.yields])
        for result, one, other in zip(branch.results, *yields, strict=True):
            if one and other:
                known[result] = _either(ends[0], one, ends[1], other)
        return ends[0] | ends[1]

    def _count(self, loop: ir.For, known: _Known, reached: Any, unrolls: int) -> None:
        (first, last_start), (_, stop) = _get(known, loop.start), _get(known, loop.stop)
        trips = int(np.max(stop - first))
        if 0 < trips <= unrolls and np.all(first == last_start):
            counters, unrolls = [(first + trip, first + trip) for trip in range(trips)], unrolls // trips
        else:
            counters = [(first, np.maximum(stop - 1, first))]
        for counter in counters:
            self.run(loop.body, {**known, loop.counter: counter}, reached & (counter[0] < stop), unrolls)


def _get(known: _Known, value: ir.Value) -> Any:
    """A value's interval, or None for a float that may be anything."""
    if value in known:
        return known[value]
    if isinstance(value, ir.Const):
        return _typed((float(value.value),) * 2, value.type)
    return None if value.type.is_float else _outwards(*value.bounds or (value.type.lowest, value.type.highest))


def _outwards(low: int, high: int) -> Interval:
    return -_HUGE if low < -_EXACT else min(float(low), _EXACT), _HUGE if high > _EXACT else max(float(high), -_EXACT)


def _typed(interval: Interval, type: ir.Type) -> Interval | None:
    """An exact result as the type holds it: an integer that may have wrapped is any, and a float must be moderate."""
    low, high = interval
    if type.is_float:
        sizes = abs(low), abs(high)
        is_moderate = all(np.all((size == 0) | ((size > _SMALLEST_FLOAT) & (size < _EXACT))) for size in sizes)
        return interval if is_moderate else None
    fits = (low >= max(type.lowest, 1 - _EXACT)) & (high <= min(type.highest, _EXACT - 1))
    if np.all(fits):
        return interval
    lowest, highest = _outwards(type.lowest, type.highest)
    return np.where(fits, low, lowest), np.where(fits, high, highest)


def _either(may_be_one: Any, one: Interval, may_be_other: Any, other: Interval) -> Interval:
    low = np.minimum(np.where(may_be_one, one[0], other[0]), np.where(may_be_other, other[0], one[0]))
    return low, np.maximum(np.where(may_be_one, one[1], other[1]), np.where(may_be_other, other[1], one[1]))


def _assume(known: _Known, condition: ir.Value, truth: bool) -> Any:
    """Narrow what is known to the items for which a condition has this truth, and return the boxes with any."""
    possible = _get(known, condition)[truth] == truth
    known[condition] = (float(truth),) * 2
    if not isinstance(condition, ir.Op):
        return possible
    if condition.opcode is Opcode.NOT or condition.opcode is (Opcode.AND if truth else Opcode.OR):
        for part in condition.args:
            possible = possible & _assume(known, part, truth != (condition.opcode is Opcode.NOT))
    elif condition.opcode in (Opcode.LT, Opcode.LE) and condition.args[0].type.is_integer:
        less, greater = condition.args if truth else condition.args[::-1]
        gap = (condition.opcode is Opcode.LT) == truth
        (low, high), (other_low, other_high) = _get(known, less), _get(known, greater)
        known[less] = low, np.maximum(np.minimum(high, other_high - gap), low)
        known[greater] = np.minimum(np.maximum(other_low, low + gap), other_high), other_high
    return possible


def _operate(op: ir.Op, operands: Sequence[Any]) -> Interval | None:
    """Bounds on an operation's result, or None if nothing is known."""
    a, b = operands[0], operands[-1]
    match op.opcode:
        case Opcode.SELECT:
            return _either(a[1] == 1, operands[1], a[0] == 0, b)
        case Opcode.LT | Opcode.LE:
            compare = operator.lt if op.opcode is Opcode.LT else operator.le
            return 1.0 * compare(a[1], b[0]), 1.0 * compare(a[0], b[1])
        case Opcode.EQ | Opcode.NE:
            surely, possibly = 1.0 * ((a[0] == b[1]) & (a[1] == b[0])), 1.0 * ((a[0] <= b[1]) & (b[0] <= a[1]))
            return (surely, possibly) if op.opcode is Opcode.EQ else (1 - possibly, 1 - surely)
        case Opcode.NOT if op.type is ir.Type.BOOL:
            return 1 - a[1], 1 - a[0]
        case Opcode.MIN | Opcode.AND if op.opcode is Opcode.MIN or op.type is ir.Type.BOOL:
            return np.minimum(a[0], b[0]), np.minimum(a[1], b[1])
        case Opcode.MAX | Opcode.OR if op.opcode is Opcode.MAX or op.type is ir.Type.BOOL:
            return np.maximum(a[0], b[0]), np.maximum(a[1], b[1])
        case opcode if opcode in _ROUNDED:
            return _ROUNDED[opcode](a[0]), _ROUNDED[opcode](a[1])
    result = _arithmetic(op, a, b) if op.type.is_float else _arithmetic(op, a, b) or _on_integers(op, a, b)
    if result and op.type.is_float:
        # A sum that is rearranged or fused may lose as much as its operands would.
        sized = [result, *operands] if op.opcode in (Opcode.ADD, Opcode.SUB) else []
        error = functools.reduce(np.maximum, [abs(end) for each in sized for end in each], 0.0)
        result = result[0] - _ROUNDING * (abs(result[0]) + error), result[1] + _ROUNDING * (abs(result[1]) + error)
    return result and _typed(result, op.type)


def _arithmetic(op: ir.Op, a: Interval, b: Interval) -> Interval | None:
    """Bounds on the exact result."""
    match op.opcode:
        case Opcode.ADD:
            return a[0] + b[0], a[1] + b[1]
        case Opcode.SUB:
            return a[0] - b[1], a[1] - b[0]
        case Opcode.MUL:
            return _corners(operator.mul, a, b)
        case Opcode.NEG:
            return -a[1], -a[0]
        case Opcode.ABS:
            return np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])
        case Opcode.CONVERT | Opcode.SATURATE:
            return a if op.type.is_float else (np.trunc(a[0]), np.trunc(a[1]))
        case Opcode.DIV if np.all(b[0] > 0):
            return _corners(operator.truediv, a, b)
    return None


def _on_integers(op: ir.Op, a: Interval, b: Interval) -> Interval | None:
    """Bounds on the result before it wraps. Where an operand leaves it unspecified, it is anything."""
    low, high = a
    match op.opcode:
        case Opcode.WRAP:
            return _either(low < 0, (low + b[0], np.minimum(high, -1) + b[1]), high >= 0, (np.maximum(low, 0), high))
        case Opcode.SHL | Opcode.SHR if np.all((b[0] >= 0) & (b[1] < op.type.bits)):
            scale = operator.mul if op.opcode is Opcode.SHL else np.floor_divide
            return _corners(scale, a, (2.0 ** b[0], 2.0 ** b[1]))
        case Opcode.FLOORDIV | Opcode.QUOT:
            is_known = (b[0] > 0) & ((op.opcode is Opcode.FLOORDIV) | (low >= 0))
            return _only_if(is_known, _corners(np.floor_divide, a, b))
        case Opcode.MOD | Opcode.REM:
            return _only_if((b[0] > 0) & ((op.opcode is Opcode.MOD) | (low >= 0)), _remainder(a, b))
        case Opcode.AND if op.type.is_integer:
            is_mask = (b[0] == b[1]) & (np.frexp(b[1] + 1)[0] == 0.5)
            masked = _either(is_mask, _remainder(a, (b[0] + 1, b[1] + 1)), ~is_mask, (0.0, b[1]))
            return _only_if(b[0] >= 0, masked)
    return None


def _remainder(a: Interval, b: Interval) -> Interval:
    is_monotonic = (b[0] == b[1]) & (np.floor_divide(a[0], b[0]) == np.floor_divide(a[1], b[0]))
    return np.where(is_monotonic, np.mod(a[0], b[0]), 0), np.where(is_monotonic, np.mod(a[1], b[0]), b[1] - 1)


def _only_if(is_known: Any, interval: Interval) -> Interval:
    return np.where(is_known, interval[0], -_HUGE), np.where(is_known, interval[1], _HUGE)


def _corners(function: Callable[[Any, Any], Any], a: Interval, b: Interval) -> Interval:
    corners = [function(one, other) for one in a for other in (b[:1] if b[0] is b[1] else b)]
    return functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)
