"""Expressions of a given type. Each has an exact result, and none is a compile-time constant."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import numpy as np

from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.scope import Cells, Scope, Source
from anabranch_conformance.fuzzer.grammar.tree import (
    FLOAT_KINDS,
    INTEGER_KINDS,
    KINDS,
    Node,
    converted,
    kind_of,
    node,
    number,
    spelling,
)
from anabranch_conformance.oracle.numbers import STORAGE_TYPES, Numbers, UnspecifiedError

Production = Callable[[Scope, type, int], Node]
_FLOAT_LITERALS = (
    "0.0",
    "(-0.0)",
    "0.1",
    "0.5",
    "1.0",
    "(-1.0)",
    "2.0",
    "3.0",
    "(-7.25)",
    "1e-3",
    "1e10",
    "2147483648.0",
)
_SHORT_LITERALS = ("0.0", "0.5", "1.0", "(-1.0)", "2.0", "3.0", "(-7.25)", "16.0")


def expression(scope: Scope, kind: type, depth: int) -> Node:
    if depth <= 0 or (scope.dice.small and scope.dice.is_spent()):
        return scope.dice.pick({named: 5, loaded: 3, repeated: 1})(scope, kind, 0)
    table = _BOOL if kind is bool else _FLOAT if kind in FLOAT_KINDS else _INTEGER
    result = scope.dice.pick(table)(scope, kind, depth - 1)
    if len(str(result)) < 100:
        scope.seen.append(result)
    return result


def some_kind(scope: Scope, among: tuple[type, ...] = KINDS) -> type:
    """Mostly a type that the kernel already has, so that not every kernel mixes all widths."""
    among = tuple(kind for kind in among if kind in scope.dice.kinds)
    present = [kind for kind in (int, *(value.kind for value in scope.values)) if kind in among]
    return scope.dice.choice(present if present and scope.dice.chance(0.85) else among)


def condition(scope: Scope) -> Node:
    if scope.dice.chance(0.15):
        return expression(scope.uniform_part(), bool, 1)
    return expression(scope, some_kind(scope) if scope.dice.chance(0.07) else bool, scope.dice.choice((1, 1, 2)))


def literal(scope: Scope, kind: type) -> Node:
    """A Python constant that fits `kind`."""
    dice = scope.dice
    if kind in FLOAT_KINDS:
        return node(float, dice.choice(_FLOAT_LITERALS if dice.numbers.rounds_exactly else _SHORT_LITERALS))
    low, high = scope.dice.numbers.limits.get(kind, (0, 1))
    value = (
        indices.near_boundary(scope) if dice.chance(0.12) else dice.choice((0, 1, 1, 2, 3, -1, -4, 5, 31, 255, 1000))
    )
    return number(min(max(value if low else abs(value), low), high))


def named(scope: Scope, kind: type, depth: int) -> Node:
    dice = scope.dice
    matching = [value for value in scope.values if value.kind is kind]
    if matching and dice.chance(0.6 if kind is int else 0.9):
        return dice.recent(matching)
    if kind is bool:
        return indices.index_comparison(scope)
    return converted(kind, dice.recent(scope.values) if scope.values and dice.chance(0.2) else indices.affine(scope))


def repeated(scope: Scope, kind: type, depth: int) -> Node:
    matching = [value for value in scope.seen if value.kind is kind]
    return scope.dice.recent(matching) if matching else named(scope, kind, depth)


def subscript(scope: Scope, source: Source, depth: int) -> list[Node]:
    """An index for each axis: affine, or computed from data."""
    parts = []
    for axis in range(len(source.shape)):
        length = indices.length_of(scope, source, axis)
        if depth > 0 and scope.dice.chance(0.4):
            parts.append(gathered(scope, length, depth - 1))
        else:
            parts.append(indices.confine(scope, indices.position(scope, source, axis), length))
    return parts


def gathered(scope: Scope, length: Node, depth: int) -> Node:
    value = expression(scope, some_kind(scope, INTEGER_KINDS), depth)
    scope.dice.used["gathered"] += 1
    return (
        indices.confine(scope, value, length) if value.kind is int else node(value.kind, "({0} % {1})", value, length)
    )


def holes(count: int, separator: str = ", ", start: int = 0) -> str:
    return separator.join(f"{{{hole}}}" for hole in range(start, start + count))


def _some_source(scope: Scope, kind: type) -> Source:
    matching = [source for source in scope.sources if kind_of(source.dtype) is kind]
    return scope.dice.choice(matching if matching and scope.dice.chance(0.8) else scope.sources)


def loaded(scope: Scope, kind: type, depth: int) -> Node:
    readable = [cells for cells in scope.cells if cells.readable]
    if readable and scope.dice.chance(0.3):
        return converted(kind, own_cell(scope, scope.dice.choice(readable)))
    source = _some_source(scope, kind)
    parts = subscript(scope, source, depth)
    template = f"{source.name}[{holes(len(parts), '][' if scope.dice.chance(0.1) else ', ')}]"
    result = converted(kind, node(kind_of(source.dtype), template, *parts))
    scope.seen.append(result)
    return result


def guarded_load(scope: Scope, kind: type, depth: int) -> Node:
    source = _some_source(scope, kind)
    last = len(source.shape) - 1
    parts = [*subscript(scope, source, 0)[:last], indices.position(scope, source, last)]
    at, length = f"{{{last}}}", indices.length_of(scope, source, last)
    guard = scope.dice.choice((f"0 <= {at} < {length}", f"{at} < {length} and {at} >= -{length}"))
    value = f"{spelling(kind)}({source.name}[{holes(len(parts))}])"
    return node(kind, f"({value} if {guard} else {{{last + 1}}})", *parts, expression(scope, kind, 0))


def own_cell(scope: Scope, cells: Cells) -> Node:
    kind = kind_of(cells.dtype)
    if "{0}" not in cells.template:
        return node(kind, cells.template)
    slot = number(scope.dice.randrange(cells.slots))
    if scope.dice.chance(0.5):
        value = named(scope, int, 0)
        slot = (
            value
            if value.bounds[0] >= 0 and value.bounds[1] < cells.slots
            else node(int, f"({{0}} % {cells.slots})", value)
        )
    return node(kind, cells.template, slot)


@functools.cache
def _operand_kinds(numbers: Numbers, kinds: tuple[type, ...], kind: type) -> list[tuple[type, type]]:
    pairs = []
    for left, right in itertools.product(kinds, kinds):
        try:
            if numbers.promote(left, right) is kind and (left, right) != (bool, bool):
                pairs.append((left, right))
        except UnspecifiedError:
            continue
    return pairs


def _operands(scope: Scope, kind: type, depth: int) -> list[Node]:
    """Two operands that arithmetic promotes to `kind`."""
    dice = scope.dice
    if dice.chance(0.3):
        return dice.sample([expression(scope, kind, depth), literal(scope, kind)], 2)
    left, right = dice.choice(_operand_kinds(dice.numbers, dice.kinds, kind)) if dice.chance(0.3) else (kind, kind)
    return [expression(scope, left, depth), expression(scope, right, dice.randint(0, depth))]


def arithmetic(scope: Scope, kind: type, depth: int) -> Node:
    return node(kind, f"({{0}} {scope.dice.choice('++--*')} {{1}})", *_operands(scope, kind, depth))


def bitwise(scope: Scope, kind: type, depth: int) -> Node:
    operands = [expression(scope, bool, depth) for _ in range(2)] if kind is bool else _operands(scope, kind, depth)
    return node(kind, f"({{0}} {scope.dice.choice('&|^')} {{1}})", *operands)


def divisor(scope: Scope, kind: type, depth: int) -> Node:
    if scope.risks():
        return expression(scope, kind, depth)
    if scope.dice.chance(0.4):
        return node(kind, "({0} | 1)", expression(scope, kind, depth))
    if scope.dice.numbers.limits[kind][0] < 0 and scope.dice.chance(0.25):
        return number(scope.dice.choice((-1, -2, -3, -8, -(2**31))))
    return indices.positive(scope)


def integer_division(scope: Scope, kind: type, depth: int) -> Node:
    template = scope.dice.choice(("({0} // {1})", "({0} % {1})") * 3 + ("divmod({0}, {1})[0]", "divmod({0}, {1})[1]"))
    return node(kind, template, expression(scope, kind, depth), divisor(scope, kind, depth))


def shift(scope: Scope, kind: type, depth: int) -> Node:
    count = number(scope.dice.choice((0, 1, 2, 3, 8, 16, 31, 32, 33, 63, 64)))
    if scope.dice.chance(0.5):
        count = node(kind, scope.dice.choice(("{0}", "({0} & 7)", "({0} % 70 - 2)")), expression(scope, kind, depth))
    return node(kind, scope.dice.choice(("({0} << {1})", "({0} >> {1})")), expression(scope, kind, depth), count)


def power(scope: Scope, kind: type, depth: int) -> Node:
    if scope.dice.chance(0.5):
        return node(kind, f"({{0}} ** {scope.dice.randint(0, 5)})", expression(scope, kind, depth))
    template = "({0} ** ({1} % 9 - 1))" if scope.risks() else "({0} ** ({1} & 7))"
    return node(kind, template, expression(scope, kind, depth), expression(scope, kind, 0))


def unary(scope: Scope, kind: type, depth: int) -> Node:
    templates = ["(-{0})", "abs({0})"] + ["(~{0})"] * (kind in INTEGER_KINDS)
    templates += ["np.sign({0})"] * issubclass(kind, np.generic)
    return node(kind, scope.dice.choice(templates), expression(scope, kind, depth))


def extreme(scope: Scope, kind: type, depth: int) -> Node:
    dice = scope.dice
    operands = [expression(scope, kind, depth), expression(scope, kind, 0)]
    if dice.chance(0.4):
        operands.insert(dice.randint(0, 2), converted(kind, literal(scope, kind)))
    if issubclass(kind, np.generic) and dice.chance(0.3):
        # Adding zero hides which zero was chosen, as NumPy leaves that open.
        return node(
            kind, f"(np.{dice.choice(('minimum', 'maximum', 'fmin', 'fmax'))}({{0}}, {{1}}) + 0)", *operands[:2]
        )
    return node(kind, f"{dice.choice(('min', 'max'))}({holes(len(operands))})", *operands)


def conditional(scope: Scope, kind: type, depth: int) -> Node:
    other = converted(kind, literal(scope, kind)) if scope.dice.chance(0.3) else expression(scope, kind, 0)
    arms = scope.dice.sample([expression(scope, kind, depth), other], 2)
    return node(kind, "({0} if {2} else {1})", *arms, expression(scope, bool, min(depth, 1)))


def short_circuit(scope: Scope, kind: type, depth: int) -> Node:
    template = scope.dice.choice(("({0} and {1})", "({0} or {1})"))
    return node(kind, template, expression(scope, kind, depth), expression(scope, kind, depth))


def conversion(scope: Scope, kind: type, depth: int) -> Node:
    dice = scope.dice
    value = expression(scope, some_kind(scope, tuple(other for other in KINDS if other is not kind)), depth)
    names = [spelling(kind)]
    if kind is int:
        names += [spelling(dice.choice(STORAGE_TYPES))]
        names += ["round", "math.floor", "math.ceil", "math.trunc"] * (value.kind in FLOAT_KINDS)
        names += ["np.bitwise_count"] * (value.kind in INTEGER_KINDS)
    return node(kind, dice.choice(names) + "({0})", value)


def reinterpreted(scope: Scope, kind: type, depth: int) -> Node:
    """Never the bits of a computed float, as the sign and payload of a NaN are open."""
    if not issubclass(kind, np.generic):
        return named(scope, kind, depth)
    other = scope.dice.choice((np.int32, np.uint32) if np.dtype(kind).itemsize == 4 else (np.int64, np.uint64))
    if other not in scope.dice.kinds:
        return named(scope, kind, depth)
    value = expression(scope, other, depth)
    # A signalling NaN makes fmin and fmax differ between C libraries, so the quiet bit is always set.
    quiet = f" | {1 << (np.finfo(kind).nmant - 1)}" if issubclass(kind, np.floating) else ""
    return node(kind, f"({{0}}{quiet}).view({spelling(kind)})", value)


def called(scope: Scope, kind: type, depth: int) -> Node:
    helpers = [helper for helper in scope.helpers if len(helper.results) == 1]
    if not helpers:
        return arithmetic(scope, kind, depth) if kind is not bool else comparison(scope, kind, depth)
    helper = scope.dice.choice(helpers)
    scope.helpers.remove(helper)  # Calls are inlined, so many would make a kernel slow to compile.
    arguments = [expression(scope, parameter, depth) for parameter in helper.parameters]
    return converted(kind, node(helper.results[0], helper.call, *arguments))


def float_division(scope: Scope, kind: type, depth: int) -> Node:
    if kind in (float, scope.dice.numbers.float_type) and scope.dice.chance(0.2):
        whole = int if kind is float else some_kind(scope, INTEGER_KINDS[1:])
        return node(kind, "({0} / {1})", expression(scope, whole, depth), expression(scope, whole, 0))
    return node(kind, "({0} / {1})", *_operands(scope, kind, depth))


def float_remainder(scope: Scope, kind: type, depth: int) -> Node:
    fmod = "math.fmod({0}, {1})" if kind is float else "np.fmod({0}, {1})"
    template = scope.dice.choice(("({0} // {1})", "({0} % {1})", fmod))
    return node(kind, template, expression(scope, kind, depth), expression(scope, kind, 0))


def float_function(scope: Scope, kind: type, depth: int) -> Node:
    templates = ["math.sqrt({0})", "math.sqrt(abs({0}))", "math.fabs({0})"] * (kind is not np.float64)
    if kind is not float:
        templates += [f"np.{name}({{0}})" for name in ("sqrt", "floor", "ceil", "trunc", "rint")]
        templates += ["np.copysign({0}, -1.0)"]
    templates = [each for each in templates if scope.dice.numbers.rounds_exactly or "sqrt" not in each]
    return node(kind, scope.dice.choice(templates), expression(scope, kind, depth))


def comparison(scope: Scope, kind: type, depth: int) -> Node:
    dice = scope.dice
    left = expression(scope, some_kind(scope, KINDS[:-1]), depth)
    right = literal(scope, left.kind)
    if dice.chance(0.6):
        right = expression(scope, left.kind if dice.chance(0.7) else some_kind(scope), 0)
    first, second = dice.choices(indices.COMPARISONS, k=2)
    if dice.chance(0.12):
        return node(bool, f"({{0}} {first} {{1}} {second} {{2}})", right, left, expression(scope, left.kind, 0))
    return node(bool, f"({{0}} {first} {{1}})", left, right)


def on_the_index(scope: Scope, kind: type, depth: int) -> Node:
    return indices.index_comparison(scope) if kind is bool else converted(kind, indices.affine(scope))


def negation(scope: Scope, kind: type, depth: int) -> Node:
    return node(bool, "(not {0})", expression(scope, some_kind(scope) if scope.dice.chance(0.3) else bool, depth))


def classification(scope: Scope, kind: type, depth: int) -> Node:
    function = f"{scope.dice.choice(('math', 'np'))}.{scope.dice.choice(('isnan', 'isinf', 'isfinite'))}"
    return node(bool, function + "({0})", expression(scope, some_kind(scope, FLOAT_KINDS), depth))


INEXACT = (float_division, float_remainder)
_NUMBER: dict[Production, float] = {
    arithmetic: 10,
    loaded: 5,
    guarded_load: 1.5,
    conditional: 2,
    extreme: 2,
    conversion: 2,
    unary: 1.5,
    called: 2,
    repeated: 1,
    short_circuit: 0.4,
    reinterpreted: 0.3,
}
_INTEGER = {**_NUMBER, on_the_index: 2, bitwise: 2, integer_division: 2.5, shift: 1.5, power: 0.4}
_FLOAT = {**_NUMBER, float_division: 2, float_function: 2, float_remainder: 0.3}
_BOOL: dict[Production, float] = {
    on_the_index: 8,
    comparison: 8,
    short_circuit: 3,
    negation: 1,
    bitwise: 0.7,
    loaded: 0.7,
    guarded_load: 0.3,
    conditional: 0.3,
    classification: 0.3,
    repeated: 1,
    called: 0.5,
}
