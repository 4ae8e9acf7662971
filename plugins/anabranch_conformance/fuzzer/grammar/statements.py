"""Productions of statements. A variable keeps one type, loops always end, and an item writes only what is its own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.expressions import (
    condition,
    divisor,
    expression,
    literal,
    own_cell,
    placeholders,
    some_type,
    subscript,
)
from anabranch_conformance.fuzzer.grammar.loops import loop_header
from anabranch_conformance.fuzzer.grammar.scope import BlockScope, OwnedCells
from anabranch_conformance.fuzzer.grammar.tree import (
    FLOAT_TYPES,
    INTEGER_TYPES,
    SourceNode,
    block,
    cast_name,
    converted,
    loaded_type,
    node,
    statement,
)

DEEPEST = 4


def statements(scope: BlockScope, count: int) -> list[SourceNode]:
    return [scope.rng.pick(_available(scope))(scope) for _ in range(count)]


def body(scope: BlockScope) -> SourceNode:
    """Returns a nested block. Its new variables flow into outer ones, so that they are not dead code."""
    outer = list(scope.variables)
    lines = statements(scope, scope.rng.some_count(*(1, 1, 2, 2, 3) if scope.depth > 1 else (1, 2, 3, 4)))
    lines += [merge(scope.rng.choice(outer), inner) for inner in scope.variables[len(outer) :]]
    return block(lines)


def merge(variable: SourceNode, value: SourceNode) -> SourceNode:
    """Returns a statement that folds a value into a variable."""
    return statement(f"{variable} {'^' if variable.type_ is bool else '+'}= {{0}}", converted(variable.type_, value))


def _value(scope: BlockScope, type_: type) -> SourceNode:
    return expression(scope, type_, scope.rng.choice((0, 1, 1, 2, 2, 3)))


def declaration(scope: BlockScope) -> SourceNode:
    value = _value(scope, some_type(scope))
    return statement(f"{scope.declare(value.type_)} = {{0}}", value)


def named_index(scope: BlockScope) -> SourceNode:
    value = indices.affine(scope)
    return statement(f"{scope.fix('t', value.bounds)} = {{0}}", value)


def assignment(scope: BlockScope) -> SourceNode:
    variable = scope.rng.choice(scope.variables)
    return statement(f"{variable} = {{0}}", _value(scope, variable.type_))


def _update(scope: BlockScope, target: SourceNode) -> SourceNode:
    type_ = target.type_
    on_floats = "+++-*/" if scope.rng.numbers.rounds_exactly else "+++-*"
    symbol = scope.rng.choice("&|^" if type_ is bool else on_floats if type_ in FLOAT_TYPES else "++++--*^|%")
    if symbol == "%":
        value = divisor(scope, type_, 1)
    else:
        value = literal(scope, type_) if type_ is not bool and scope.rng.chance(0.2) else _value(scope, type_)
    return target.followed_by(f" {symbol}= ", value)


def update(scope: BlockScope) -> SourceNode:
    return _update(scope, scope.rng.choice(scope.variables))


def rotation(scope: BlockScope) -> SourceNode:
    first = scope.rng.choice(scope.variables)
    second = scope.rng.choice([other for other in scope.variables if other.type_ is first.type_])
    return statement(f"{first}, {second} = {{0}}, {first}", _value(scope, first.type_) if first is second else second)


def unpacking(scope: BlockScope) -> SourceNode:
    if scope.helpers:
        helper = scope.helpers.pop(scope.rng.randrange(len(scope.helpers)))
        call, results = helper.call, helper.results
        arguments = [expression(scope, type_, 1) for type_ in helper.parameters]
    else:
        type_ = some_type(scope, INTEGER_TYPES)
        call, results, arguments = "divmod({0}, {1})", (type_, type_), [_value(scope, type_), divisor(scope, type_, 0)]
    targets = ", ".join(str(scope.declare(type_)) for type_ in results)
    return statement(f"{targets} = {call}" if results else call, *arguments)


def store_into(scope: BlockScope, cells: OwnedCells, value: SourceNode) -> SourceNode:
    return own_cell(scope, cells).followed_by(" = ", value)


def store(scope: BlockScope) -> SourceNode:
    cells = scope.rng.choice(scope.cells)
    if cells.readable and scope.rng.chance(0.35):
        return _update(scope, own_cell(scope, cells))
    return store_into(
        scope, cells, _value(scope, loaded_type(cells.dtype) if scope.rng.chance(0.6) else some_type(scope))
    )


def exact_addend(scope: BlockScope, type_: type) -> SourceNode:
    """Returns a value whose sums, least and greatest are the same in any order."""
    if type_ in FLOAT_TYPES:
        return node(type_, cast_name(type_) + "(({0} & 15) - 4)", expression(scope, int, 1))
    return expression(scope, type_, 1)


def atomic(scope: BlockScope) -> SourceNode:
    target = scope.rng.choice(scope.atomic_targets)
    parts = subscript(scope, target.array, 1)
    call = f"ab.atomic_{target.operation}({target.array.name}, ({placeholders(len(parts))}), {{{len(parts)}}})"
    return statement(call, *parts, exact_addend(scope, loaded_type(target.array.dtype)))


def branch(scope: BlockScope) -> SourceNode:
    result = statement("if {0}:\n{1}", condition(scope), body(scope.inner()))
    if scope.rng.chance(0.2):
        result = result.followed_by("\nelif ", condition(scope.inner())).followed_by(":\n", body(scope.inner()))
    return result.followed_by("\nelse:\n", body(scope.inner())) if scope.rng.chance(0.45) else result


def two_way_declaration(scope: BlockScope) -> SourceNode:
    type_ = some_type(scope)
    parts = condition(scope), _value(scope.inner(), type_), _value(scope.inner(), type_)
    variable = scope.declare(type_)
    return statement(f"if {{0}}:\n    {variable} = {{1}}\nelse:\n    {variable} = {{2}}", *parts)


def _jumps(scope: BlockScope) -> list[SourceNode]:
    """Returns the `break`, `continue` and `return` statements that may stand here."""
    jumps = [statement("break"), statement("continue")] * (2 if scope.in_loop else 0)
    if scope.results:
        values = [expression(scope.inner(), type_, 1) for type_ in scope.results]
        jumps.append(statement(f"return {placeholders(len(values))}", *values))
    elif scope.results is not None:  # What was computed so far should still show.
        last_store = store_into(scope.inner(), scope.rng.choice(scope.cells), scope.rng.choice(scope.variables))
        jumps.append(statement("{0}\nreturn", last_store))
    return jumps


def bounds_guard(scope: BlockScope) -> SourceNode:
    """Returns the guard of a stencil, which alone keeps the accesses behind it in range."""
    rng = scope.rng
    source = rng.choice(scope.sources)
    axis = rng.choice((len(source.shape) - 1, rng.randrange(len(source.shape))))
    value, length = indices.position(scope, source, axis), indices.length_of(scope, source, axis)
    index, margin = scope.fix("t", value.bounds), rng.choice((0, 0, 1, 2))
    jumps = _jumps(scope) if scope.in_loop or rng.chance(0.15) else []
    leaves = bool(jumps) and rng.chance(0.5)
    inside = scope if leaves else scope.inner()
    if value.bounds[0] < length.bounds[1] - margin > margin <= value.bounds[1]:
        inside.narrow(index, margin, length.bounds[1] - 1 - margin)
    if leaves:
        test = f"{index} < {margin} or {index} >= {length} - {margin}"
        return statement(f"{index} = {{0}}\nif {test}:\n{{1}}", value, block([rng.choice(jumps)]))
    if inside.coordinates:
        inside.coordinates[max(axis - len(source.shape), -len(inside.coordinates))] = inside.fixed[-1]
    return statement(f"{index} = {{0}}\nif {margin} <= {index} < {length} - {margin}:\n{{1}}", value, body(inside))


def early_exit(scope: BlockScope) -> SourceNode:
    test = condition(scope)
    if not scope.in_loop and not scope.results:  # Most items should get to the end of the kernel.
        test = node(bool, "(bool({0}) and {1})", test, expression(scope.inner(), bool, 1))
    inside = scope.inner(depth=DEEPEST)
    before = statements(inside, scope.rng.choice((0, 0, 1)))
    return statement("if {0}:\n{1}", test, block([*before, scope.rng.choice(_jumps(inside))]))


def assertion(scope: BlockScope) -> SourceNode:
    if scope.omits_guard():
        return statement("assert {0} or {1}", condition(scope), condition(scope))
    value = indices.affine(scope)
    return statement(f"assert {value.bounds[0]} <= {{0}} <= {value.bounds[1]}", value)


def loop(scope: BlockScope) -> SourceNode:
    header, inside = loop_header(scope)
    result = header.followed_by("\n", body(inside))
    return result.followed_by("\nelse:\n", body(scope.inner())) if scope.rng.chance(0.25) else result


def weighted_sum(scope: BlockScope) -> SourceNode:
    """Returns the loops of a filter or a dot product, which hold nothing else."""
    type_ = some_type(scope, (int, np.int32, np.float32, np.float64))
    outer, inside = loop_header(scope)
    headers = [outer]
    if inside.trip_budget >= 3 and scope.rng.chance(0.5):
        header, inside = loop_header(inside)
        headers.append(header)
    term = node(type_, "({0} * {1})", expression(inside, type_, 1), expression(inside, type_, 0))
    total = scope.declare(type_)
    nest = statement(f"{total} += {{0}}", term)
    for header in reversed(headers):
        nest = header.followed_by("\n", block([nest]))
    return statement(f"{total} = {cast_name(type_)}(0)\n{{0}}", nest)


def _available(scope: BlockScope) -> dict[Callable[[BlockScope], SourceNode], float]:
    """Returns the productions with their weights here. One that cannot be used has 0."""
    nests = scope.nesting_weight(DEEPEST)
    repeats = nests if scope.trip_budget >= 2 else 0
    return {
        declaration: 2,
        named_index: 1,
        assignment: 2,
        update: 5,
        rotation: 0.5,
        unpacking: 1.5 if scope.helpers else 0.3,
        store: 4 if scope.cells else 0,
        atomic: 3 if scope.atomic_targets else 0,
        assertion: 1 if scope.fault_chance else 0.15,
        two_way_declaration: 0.7,
        branch: 7 * nests,
        bounds_guard: 3 * nests,
        loop: 8 * repeats,
        weighted_sum: 2 * repeats,
        early_exit: 0
        if scope.depth >= DEEPEST
        else 5
        if scope.in_loop or scope.results
        else 0.6 * (scope.results == ()),
    }
