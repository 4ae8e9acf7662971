"""Productions of indices: affine forms with known bounds, comparisons that flip inside a row, clamps and wraps."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anabranch_conformance.fuzzer.grammar.scope import BlockScope, InputArray
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, node, number

COMPARISONS = ("<", "<=", ">", ">=", "<", ">=", "==", "!=")
BOUNDARIES = (2**31, -(2**31), 2**32, 2**31, 2**63, -(2**63), 2**62, 2**24, 2**16, 2**53)
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "({0} + {1})": operator.add,
    "({0} - {1})": operator.sub,
    "({0} * {1})": operator.mul,
    "({0} // {1})": operator.floordiv,
    "({0} >> {1})": operator.rshift,
    "({0} << {1})": operator.lshift,
    "min({0}, {1})": min,
    "max({0}, {1})": max,
}


def combine(scope: BlockScope, template: str, left: SourceNode, right: SourceNode) -> SourceNode:
    """Applies a monotonic operation to two ints, and works out the result's bounds."""
    corners = [_MONOTONIC[template](a, b) for a in left.bounds for b in right.bounds]
    wraps = min(corners) < scope.rng.any_int[0] or max(corners) > scope.rng.any_int[1]
    return SourceNode(int, template, (left, right), scope.rng.any_int if wraps else (min(corners), max(corners)))


def near_boundary(scope: BlockScope) -> int:
    """Returns a number from which a row of items crosses a power of two."""
    distance = scope.rng.choice((0, 1, 2, scope.rng.randint(-20, 70), scope.rng.randint(-100, 200)))
    low, high = scope.rng.any_int
    return min(max(scope.rng.choice([each for each in BOUNDARIES if low <= each <= high + 1]) - distance, low), high)


def _modest(scope: BlockScope) -> SourceNode:
    """Returns a constant, a loop counter or another fixed int that is not huge."""
    rng = scope.rng
    if scope.counters and rng.chance(0.5):
        return rng.recent(scope.counters)
    modest = [value for value in scope.fixed if max(map(abs, value.bounds)) < 1000]
    if modest and rng.chance(0.4):
        return rng.choice(modest)
    return number(rng.choice((1, 1, 1, 2, 2, 3, 4, 7, 16, 33)))


def positive(scope: BlockScope) -> SourceNode:
    """Returns a positive divisor: a constant, or an int that is known only at run time."""
    known = [value for value in scope.fixed if value.bounds[0] > 0]
    if known and scope.rng.chance(0.6):
        return scope.rng.choice(known)
    return number(scope.rng.choice((1, 2, 2, 3, 4, 5, 8, 10, 16, 17, 32, 64, 100, 128, 150)))


def shifted(scope: BlockScope, value: SourceNode) -> SourceNode:
    return combine(scope, scope.rng.choice(("({0} + {1})", "({0} - {1})")), value, _modest(scope))


def scaled(scope: BlockScope, value: SourceNode) -> SourceNode:
    if scope.rng.chance(0.15):
        return combine(scope, "({0} << {1})", value, number(scope.rng.randint(1, 3)))
    factor = _modest(scope) if scope.rng.chance(0.3) else number(scope.rng.choice((2, 2, 3, 4, -1, -2, -3, 0, 5)))
    return combine(scope, "({0} * {1})", value, factor)


def mirrored(scope: BlockScope, value: SourceNode) -> SourceNode:
    top = number(value.bounds[1]) if abs(value.bounds[1]) < 1000 and scope.rng.chance(0.6) else _modest(scope)
    return combine(scope, "({0} - {1})", top, value)


def divided(scope: BlockScope, value: SourceNode) -> SourceNode:
    if scope.rng.chance(0.2):
        return combine(scope, "({0} >> {1})", value, number(scope.rng.choice((1, 2, 5, 31, 32))))
    divisor = positive(scope)
    return combine(scope, "({0} // {1})", value, negated(scope, divisor) if scope.rng.chance(0.15) else divisor)


def negated(scope: BlockScope, value: SourceNode) -> SourceNode:
    return combine(scope, "({0} - {1})", number(0), value)


def periodic(scope: BlockScope, value: SourceNode) -> SourceNode:
    period = positive(scope)
    if scope.rng.chance(0.15):
        return SourceNode(int, "({0} % -{1})", (value, period), (1 - period.bounds[1], 0))
    return SourceNode(int, "({0} % {1})", (value, period), (0, period.bounds[1] - 1))


def masked(scope: BlockScope, value: SourceNode) -> SourceNode:
    mask = scope.rng.choice((1, 3, 7, 15, 31, 63, 127, 255, min(2**32 - 1, scope.rng.any_int[1])))
    return SourceNode(int, f"({{0}} & {mask})", (value,), (0, mask))


def limited(scope: BlockScope, value: SourceNode) -> SourceNode:
    return combine(scope, scope.rng.choice(("min({0}, {1})", "max({0}, {1})")), value, threshold(scope, value))


def folded(scope: BlockScope, value: SourceNode) -> SourceNode:
    distance = combine(scope, "({0} - {1})", value, threshold(scope, value))
    bounds = scope.rng.any_int if distance.bounds[0] == scope.rng.any_int[0] else (0, max(map(abs, distance.bounds)))
    return SourceNode(int, "abs({0})", (distance,), bounds)


def _huge(scope: BlockScope) -> SourceNode:
    huge = [value for value in scope.fixed if max(map(abs, value.bounds)) > 10_000]
    return scope.rng.choice(huge) if huge and scope.rng.chance(0.6) else number(near_boundary(scope))


def moved_far(scope: BlockScope, value: SourceNode) -> SourceNode:
    return combine(scope, scope.rng.choice(("({0} + {1})", "({0} + {1})", "({0} - {1})")), value, _huge(scope))


def scaled_far(scope: BlockScope, value: SourceNode) -> SourceNode:
    stride = near_boundary(scope) // scope.rng.choice((1, 3, 16, 40, 100))
    return combine(scope, "({0} * {1})", value, _huge(scope) if scope.rng.chance(0.3) else number(stride))


def there_and_back(scope: BlockScope, value: SourceNode) -> SourceNode:
    return SourceNode(int, "(({0} + {1}) - {1})", (value, _huge(scope)), value.bounds)


def wrapped_to_32_bits(scope: BlockScope, value: SourceNode) -> SourceNode:
    name, bounds = scope.rng.choice((("int32", (-(2**31), 2**31 - 1)), ("uint32", (0, 2**32 - 1))))
    if scope.rng.numbers.int_type is np.int32 or (bounds[0] <= value.bounds[0] and value.bounds[1] <= bounds[1]):
        bounds = value.bounds
    return SourceNode(int, f"int(np.{name}({{0}}))", (value,), bounds)


FAR_STEPS = (moved_far, scaled_far, there_and_back, wrapped_to_32_bits)
STEPS = {
    shifted: 14,
    scaled: 3,
    mirrored: 2,
    divided: 1.5,
    periodic: 1.5,
    masked: 0.5,
    limited: 1.5,
    folded: 1,
    moved_far: 3,
    scaled_far: 1,
    there_and_back: 1,
    wrapped_to_32_bits: 1.5,
}


def affine(scope: BlockScope, start: SourceNode | None = None) -> SourceNode:
    """Returns a run-time int, built in a few steps from the item's position or another fixed int."""
    rng = scope.rng
    if start is None:
        start = scope.coordinates[-1] if scope.coordinates and rng.chance(0.5) else rng.recent(scope.fixed)
    for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3))):
        start = rng.pick(STEPS)(scope, start)
    return start


def threshold(scope: BlockScope, value: SourceNode) -> SourceNode:
    """Returns an int that `value` is likely to cross."""
    rng = scope.rng
    low, high = value.bounds
    crossed = [other for other in scope.fixed if other.bounds[0] <= high and low <= other.bounds[1]]
    if crossed and rng.chance(0.35):
        other = rng.choice(crossed)
        return shifted(scope, other) if rng.chance(0.4) else other
    if high - low > 10**9:
        return number(rng.choice((0, near_boundary(scope))))
    return number(rng.choice((low, min(low + 1, high), high, rng.randint(low, high), rng.randint(low, high))))


def index_comparison(scope: BlockScope) -> SourceNode:
    """Returns a comparison of indices.

    It is often a near repeat of an earlier one, from which it may or may not follow.
    """
    rng = scope.rng
    if scope.compared and rng.chance(0.35):
        left, right = rng.sample(rng.choice(scope.compared), 2)
        if rng.chance(0.4) and not is_constant(right):
            right = shifted(scope, right)
    else:
        left = affine(scope)
        right = threshold(scope, left)
        scope.compared.append((left, right))
    return node(bool, f"({{0}} {rng.choice(COMPARISONS)} {{1}})", left, right)


def is_constant(value: SourceNode) -> bool:
    return value.template.strip("(-)").isdigit()


def length_of(scope: BlockScope, source: InputArray, axis: int) -> SourceNode:
    """Returns an int that is positive, and no more than the length of that axis."""
    length = source.shape[axis]
    spellings = [str(length)] + [f"len({source.name})"] * (axis == 0)
    spellings += [f"{source.name}.shape[{axis}]"] * (0 if source.is_table else 3)
    spellings += [value.template for value in scope.fixed if value.bounds[0] > 0 and value.bounds[1] == length]
    return SourceNode(int, scope.rng.choice(spellings), bounds=(1, length))


_CLAMPS = (
    "min(max({0}, 0), {1} - 1)",
    "min(max({0}, 0), {1} - 1)",
    "max(min({0}, {1} - 1), 0)",
    "max(-{1}, min({0}, {1} - 1))",
    "int(np.clip({0}, 0, {1} - 1))",
    "({0} if 0 <= {0} < {1} else 0)",
    "(0 if {0} < 0 else {1} - 1 if {0} >= {1} else {0})",
)
_WRAPS = ("({0} % {1})", "({0} % {1})", "(({0} + {1}) % {1})", "({0} % {1} - {1})", "({0} % -{1})")


def clamped(scope: BlockScope, value: SourceNode, length: SourceNode) -> SourceNode:
    low, high = value.bounds
    templates: tuple[str, ...] = _CLAMPS
    if low >= 0:
        templates += ("min({0}, {1} - 1)", "({0} if {0} < {1} else -1)") * 2
    if high < length.bounds[1]:
        templates += ("max({0}, 0)",) * 4
    if low > scope.rng.any_int[0]:
        templates += ("min(abs({0}), {1} - 1)",)
    return node(int, scope.rng.choice(templates), value, length)


def wrapped(scope: BlockScope, value: SourceNode, length: SourceNode) -> SourceNode:
    return node(int, scope.rng.choice(_WRAPS), value, length)


def confine(scope: BlockScope, value: SourceNode, length: SourceNode) -> SourceNode:
    """Returns an index from `value` that is in range, unless the kernel is meant to fault."""
    size = length.bounds[1]
    fits = -size <= value.bounds[0] and value.bounds[1] < size
    if (fits and scope.rng.chance(0.85)) or scope.omits_guard():
        return value
    index = scope.rng.pick({clamped: 3, wrapped: 2})(scope, value, length)
    return replace(index, bounds=(-size, size - 1))


def position(scope: BlockScope, source: InputArray, axis: int) -> SourceNode:
    """Returns an index for that axis, perhaps out of range. It mostly follows the matching axis of the grid."""
    from_end = len(source.shape) - axis
    if from_end <= len(scope.coordinates) and scope.rng.chance(0.75):
        return affine(scope, scope.coordinates[-from_end])
    return affine(scope.uniform_part() if scope.rng.chance(0.3) else scope)
