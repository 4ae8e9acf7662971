"""Productions of expressions of a given type. Each has an exact result, and none is a compile-time constant."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import numpy as np

from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.scope import BlockScope, InputArray, OwnedCells
from anabranch_conformance.fuzzer.grammar.tree import (
    FLOAT_TYPES,
    INTEGER_TYPES,
    TYPES,
    SourceNode,
    cast_name,
    converted,
    loaded_type,
    node,
    number,
)
from anabranch_conformance.oracle.numbers import STORAGE_TYPES, Numbers, UnspecifiedError

Production = Callable[[BlockScope, type, int], SourceNode]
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


def expression(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    """Returns a random expression, nested at most `depth` deep."""
    if depth <= 0 or (scope.rng.small and scope.rng.is_large_enough()):
        return scope.rng.pick({named: 5, loaded: 3, repeated: 1})(scope, type_, 0)
    table = BOOL_PRODUCTIONS if type_ is bool else FLOAT_PRODUCTIONS if type_ in FLOAT_TYPES else INTEGER_PRODUCTIONS
    result = scope.rng.pick(table)(scope, type_, depth - 1)
    if len(str(result)) < 100:
        scope.seen.append(result)
    return result


def some_type(scope: BlockScope, among: tuple[type, ...] = TYPES) -> type:
    """Returns a type, mostly one that the kernel already has, so that not every kernel mixes all widths."""
    among = tuple(type_ for type_ in among if type_ in scope.rng.types)
    present = [type_ for type_ in (int, *(value.type_ for value in scope.values)) if type_ in among]
    return scope.rng.choice(present if present and scope.rng.chance(0.85) else among)


def condition(scope: BlockScope) -> SourceNode:
    if scope.rng.chance(0.15):
        return expression(scope.uniform_part(), bool, 1)
    return expression(scope, some_type(scope) if scope.rng.chance(0.07) else bool, scope.rng.choice((1, 1, 2)))


def literal(scope: BlockScope, type_: type) -> SourceNode:
    """Returns a Python constant that fits `type_`."""
    rng = scope.rng
    if type_ in FLOAT_TYPES:
        return node(float, rng.choice(_FLOAT_LITERALS if rng.numbers.rounds_exactly else _SHORT_LITERALS))
    low, high = scope.rng.numbers.limits.get(type_, (0, 1))
    value = indices.near_boundary(scope) if rng.chance(0.12) else rng.choice((0, 1, 1, 2, 3, -1, -4, 5, 31, 255, 1000))
    return number(min(max(value if low else abs(value), low), high))


def named(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    rng = scope.rng
    matching = [value for value in scope.values if value.type_ is type_]
    if matching and rng.chance(0.6 if type_ is int else 0.9):
        return rng.recent(matching)
    if type_ is bool:
        return indices.index_comparison(scope)
    return converted(type_, rng.recent(scope.values) if scope.values and rng.chance(0.2) else indices.affine(scope))


def repeated(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    matching = [value for value in scope.seen if value.type_ is type_]
    return scope.rng.recent(matching) if matching else named(scope, type_, depth)


def subscript(scope: BlockScope, source: InputArray, depth: int) -> list[SourceNode]:
    """Returns an index for each axis: affine, or computed from data."""
    parts = []
    for axis in range(len(source.shape)):
        length = indices.length_of(scope, source, axis)
        if depth > 0 and scope.rng.chance(0.4):
            parts.append(gathered(scope, length, depth - 1))
        else:
            parts.append(indices.confine(scope, indices.position(scope, source, axis), length))
    return parts


def gathered(scope: BlockScope, length: SourceNode, depth: int) -> SourceNode:
    """Returns an index under `length` that is computed from data."""
    value = expression(scope, some_type(scope, INTEGER_TYPES), depth)
    scope.rng.features["gathered"] += 1
    return (
        indices.confine(scope, value, length) if value.type_ is int else node(value.type_, "({0} % {1})", value, length)
    )


def placeholders(count: int, separator: str = ", ", start: int = 0) -> str:
    """Returns text such as "{0}, {1}", for a template."""
    return separator.join(f"{{{place}}}" for place in range(start, start + count))


def _some_source(scope: BlockScope, type_: type) -> InputArray:
    matching = [source for source in scope.sources if loaded_type(source.dtype) is type_]
    return scope.rng.choice(matching if matching and scope.rng.chance(0.8) else scope.sources)


def loaded(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    readable = [cells for cells in scope.cells if cells.readable]
    if readable and scope.rng.chance(0.3):
        return converted(type_, own_cell(scope, scope.rng.choice(readable)))
    source = _some_source(scope, type_)
    parts = subscript(scope, source, depth)
    template = f"{source.name}[{placeholders(len(parts), '][' if scope.rng.chance(0.1) else ', ')}]"
    result = converted(type_, node(loaded_type(source.dtype), template, *parts))
    scope.seen.append(result)
    return result


def guarded_load(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    source = _some_source(scope, type_)
    last = len(source.shape) - 1
    parts = [*subscript(scope, source, 0)[:last], indices.position(scope, source, last)]
    at, length = f"{{{last}}}", indices.length_of(scope, source, last)
    guard = scope.rng.choice((f"0 <= {at} < {length}", f"{at} < {length} and {at} >= -{length}"))
    value = f"{cast_name(type_)}({source.name}[{placeholders(len(parts))}])"
    return node(type_, f"({value} if {guard} else {{{last + 1}}})", *parts, expression(scope, type_, 0))


def own_cell(scope: BlockScope, cells: OwnedCells) -> SourceNode:
    """Returns an access to one of the item's own cells."""
    type_ = loaded_type(cells.dtype)
    if "{0}" not in cells.template:
        return node(type_, cells.template)
    slot = number(scope.rng.randrange(cells.slots))
    if scope.rng.chance(0.5):
        value = named(scope, int, 0)
        slot = (
            value
            if value.bounds[0] >= 0 and value.bounds[1] < cells.slots
            else node(int, f"({{0}} % {cells.slots})", value)
        )
    return node(type_, cells.template, slot)


@functools.cache
def _operand_types(numbers: Numbers, types: tuple[type, ...], type_: type) -> list[tuple[type, type]]:
    pairs = []
    for left, right in itertools.product(types, types):
        try:
            if numbers.promote(left, right) is type_ and (left, right) != (bool, bool):
                pairs.append((left, right))
        except UnspecifiedError:
            continue
    return pairs


def _operands(scope: BlockScope, type_: type, depth: int) -> list[SourceNode]:
    """Returns two operands that arithmetic promotes to `type_`."""
    rng = scope.rng
    if rng.chance(0.3):
        return rng.sample([expression(scope, type_, depth), literal(scope, type_)], 2)
    left, right = rng.choice(_operand_types(rng.numbers, rng.types, type_)) if rng.chance(0.3) else (type_, type_)
    return [expression(scope, left, depth), expression(scope, right, rng.randint(0, depth))]


def arithmetic(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    return node(type_, f"({{0}} {scope.rng.choice('++--*')} {{1}})", *_operands(scope, type_, depth))


def bitwise(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    operands = [expression(scope, bool, depth) for _ in range(2)] if type_ is bool else _operands(scope, type_, depth)
    return node(type_, f"({{0}} {scope.rng.choice('&|^')} {{1}})", *operands)


def divisor(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    """Returns a divisor that is not zero, unless the kernel is meant to fault."""
    if scope.omits_guard():
        return expression(scope, type_, depth)
    if scope.rng.chance(0.4):
        return node(type_, "({0} | 1)", expression(scope, type_, depth))
    if scope.rng.numbers.limits[type_][0] < 0 and scope.rng.chance(0.25):
        return number(scope.rng.choice((-1, -2, -3, -8, -(2**31))))
    return indices.positive(scope)


def integer_division(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    template = scope.rng.choice(("({0} // {1})", "({0} % {1})") * 3 + ("divmod({0}, {1})[0]", "divmod({0}, {1})[1]"))
    return node(type_, template, expression(scope, type_, depth), divisor(scope, type_, depth))


def shift(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    count = number(scope.rng.choice((0, 1, 2, 3, 8, 16, 31, 32, 33, 63, 64)))
    if scope.rng.chance(0.5):
        count = node(type_, scope.rng.choice(("{0}", "({0} & 7)", "({0} % 70 - 2)")), expression(scope, type_, depth))
    return node(type_, scope.rng.choice(("({0} << {1})", "({0} >> {1})")), expression(scope, type_, depth), count)


def power(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    if scope.rng.chance(0.5):
        return node(type_, f"({{0}} ** {scope.rng.randint(0, 5)})", expression(scope, type_, depth))
    template = "({0} ** ({1} % 9 - 1))" if scope.omits_guard() else "({0} ** ({1} & 7))"
    return node(type_, template, expression(scope, type_, depth), expression(scope, type_, 0))


def unary(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    templates = ["(-{0})", "abs({0})"] + ["(~{0})"] * (type_ in INTEGER_TYPES)
    templates += ["np.sign({0})"] * issubclass(type_, np.generic)
    return node(type_, scope.rng.choice(templates), expression(scope, type_, depth))


def extreme(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    rng = scope.rng
    operands = [expression(scope, type_, depth), expression(scope, type_, 0)]
    if rng.chance(0.4):
        operands.insert(rng.randint(0, 2), converted(type_, literal(scope, type_)))
    if issubclass(type_, np.generic) and rng.chance(0.3):
        # Adding zero hides which zero was chosen, as NumPy leaves that open.
        return node(
            type_, f"(np.{rng.choice(('minimum', 'maximum', 'fmin', 'fmax'))}({{0}}, {{1}}) + 0)", *operands[:2]
        )
    return node(type_, f"{rng.choice(('min', 'max'))}({placeholders(len(operands))})", *operands)


def conditional(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    other = converted(type_, literal(scope, type_)) if scope.rng.chance(0.3) else expression(scope, type_, 0)
    arms = scope.rng.sample([expression(scope, type_, depth), other], 2)
    return node(type_, "({0} if {2} else {1})", *arms, expression(scope, bool, min(depth, 1)))


def short_circuit(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    template = scope.rng.choice(("({0} and {1})", "({0} or {1})"))
    return node(type_, template, expression(scope, type_, depth), expression(scope, type_, depth))


def conversion(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    rng = scope.rng
    value = expression(scope, some_type(scope, tuple(other for other in TYPES if other is not type_)), depth)
    names = [cast_name(type_)]
    if type_ is int:
        names += [cast_name(rng.choice(STORAGE_TYPES))]
        names += ["round", "math.floor", "math.ceil", "math.trunc"] * (value.type_ in FLOAT_TYPES)
        names += ["np.bitwise_count"] * (value.type_ in INTEGER_TYPES)
    return node(type_, rng.choice(names) + "({0})", value)


def reinterpreted(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    """Returns a view of an integer's bits.

    It is never of a computed float's, as the sign and payload of a NaN are open.
    """
    if not issubclass(type_, np.generic):
        return named(scope, type_, depth)
    other = scope.rng.choice((np.int32, np.uint32) if np.dtype(type_).itemsize == 4 else (np.int64, np.uint64))
    if other not in scope.rng.types:
        return named(scope, type_, depth)
    value = expression(scope, other, depth)
    # A signalling NaN makes fmin and fmax differ between C libraries, so the quiet bit is always set.
    quiet = f" | {1 << (np.finfo(type_).nmant - 1)}" if issubclass(type_, np.floating) else ""
    return node(type_, f"({{0}}{quiet}).view({cast_name(type_)})", value)


def called(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    helpers = [helper for helper in scope.helpers if len(helper.results) == 1]
    if not helpers:
        return arithmetic(scope, type_, depth) if type_ is not bool else comparison(scope, type_, depth)
    helper = scope.rng.choice(helpers)
    scope.helpers.remove(helper)  # Calls are inlined, so many would make a kernel slow to compile.
    arguments = [expression(scope, parameter, depth) for parameter in helper.parameters]
    return converted(type_, node(helper.results[0], helper.call, *arguments))


def float_division(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    if type_ in (float, scope.rng.numbers.float_type) and scope.rng.chance(0.2):
        whole = int if type_ is float else some_type(scope, INTEGER_TYPES[1:])
        return node(type_, "({0} / {1})", expression(scope, whole, depth), expression(scope, whole, 0))
    return node(type_, "({0} / {1})", *_operands(scope, type_, depth))


def float_remainder(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    fmod = "math.fmod({0}, {1})" if type_ is float else "np.fmod({0}, {1})"
    template = scope.rng.choice(("({0} // {1})", "({0} % {1})", fmod))
    return node(type_, template, expression(scope, type_, depth), expression(scope, type_, 0))


def float_function(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    templates = ["math.sqrt({0})", "math.sqrt(abs({0}))", "math.fabs({0})"] * (type_ is not np.float64)
    if type_ is not float:
        templates += [f"np.{name}({{0}})" for name in ("sqrt", "floor", "ceil", "trunc", "rint")]
        templates += ["np.copysign({0}, -1.0)"]
    templates = [each for each in templates if scope.rng.numbers.rounds_exactly or "sqrt" not in each]
    return node(type_, scope.rng.choice(templates), expression(scope, type_, depth))


def comparison(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    rng = scope.rng
    left = expression(scope, some_type(scope, TYPES[:-1]), depth)
    right = literal(scope, left.type_)
    if rng.chance(0.6):
        right = expression(scope, left.type_ if rng.chance(0.7) else some_type(scope), 0)
    first, second = rng.choices(indices.COMPARISONS, k=2)
    if rng.chance(0.12):
        return node(bool, f"({{0}} {first} {{1}} {second} {{2}})", right, left, expression(scope, left.type_, 0))
    return node(bool, f"({{0}} {first} {{1}})", left, right)


def on_the_index(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    return indices.index_comparison(scope) if type_ is bool else converted(type_, indices.affine(scope))


def negation(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    return node(bool, "(not {0})", expression(scope, some_type(scope) if scope.rng.chance(0.3) else bool, depth))


def classification(scope: BlockScope, type_: type, depth: int) -> SourceNode:
    function = f"{scope.rng.choice(('math', 'np'))}.{scope.rng.choice(('isnan', 'isinf', 'isfinite'))}"
    return node(bool, function + "({0})", expression(scope, some_type(scope, FLOAT_TYPES), depth))


INEXACT = (float_division, float_remainder)
"""The productions whose results are open without `strict-math`."""
_NUMBER_PRODUCTIONS: dict[Production, float] = {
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
INTEGER_PRODUCTIONS = {
    **_NUMBER_PRODUCTIONS,
    on_the_index: 2,
    bitwise: 2,
    integer_division: 2.5,
    shift: 1.5,
    power: 0.4,
}
FLOAT_PRODUCTIONS = {**_NUMBER_PRODUCTIONS, float_division: 2, float_function: 2, float_remainder: 0.3}
BOOL_PRODUCTIONS: dict[Production, float] = {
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
