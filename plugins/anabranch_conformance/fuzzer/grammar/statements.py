"""Statements. A variable keeps one type, loops always end, and an item writes only what is its own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.expressions import (
    condition,
    divisor,
    expression,
    holes,
    literal,
    own_cell,
    some_kind,
    subscript,
)
from anabranch_conformance.fuzzer.grammar.loops import loop_header
from anabranch_conformance.fuzzer.grammar.scope import Cells, Scope
from anabranch_conformance.fuzzer.grammar.tree import (
    FLOAT_KINDS,
    INTEGER_KINDS,
    Node,
    block,
    converted,
    kind_of,
    node,
    spelling,
    statement,
)

DEEPEST = 4


def statements(scope: Scope, count: int) -> list[Node]:
    return [scope.dice.pick(_available(scope))(scope) for _ in range(count)]


def body(scope: Scope) -> Node:
    """A nested block. What it declares flows into an outer variable, so that it is not dead code."""
    outer = list(scope.variables)
    lines = statements(scope, scope.dice.some(*(1, 1, 2, 2, 3) if scope.depth > 1 else (1, 2, 3, 4)))
    lines += [merge(scope.dice.choice(outer), inner) for inner in scope.variables[len(outer) :]]
    return block(lines)


def merge(variable: Node, value: Node) -> Node:
    return statement(f"{variable} {'^' if variable.kind is bool else '+'}= {{0}}", converted(variable.kind, value))


def _value(scope: Scope, kind: type) -> Node:
    return expression(scope, kind, scope.dice.choice((0, 1, 1, 2, 2, 3)))


def declaration(scope: Scope) -> Node:
    value = _value(scope, some_kind(scope))
    return statement(f"{scope.declare(value.kind)} = {{0}}", value)


def named_index(scope: Scope) -> Node:
    value = indices.affine(scope)
    return statement(f"{scope.fix('t', value.bounds)} = {{0}}", value)


def assignment(scope: Scope) -> Node:
    variable = scope.dice.choice(scope.variables)
    return statement(f"{variable} = {{0}}", _value(scope, variable.kind))


def _update(scope: Scope, target: Node) -> Node:
    kind = target.kind
    on_floats = "+++-*/" if scope.dice.numbers.rounds_exactly else "+++-*"
    symbol = scope.dice.choice("&|^" if kind is bool else on_floats if kind in FLOAT_KINDS else "++++--*^|%")
    if symbol == "%":
        value = divisor(scope, kind, 1)
    else:
        value = literal(scope, kind) if kind is not bool and scope.dice.chance(0.2) else _value(scope, kind)
    return target.followed_by(f" {symbol}= ", value)


def update(scope: Scope) -> Node:
    return _update(scope, scope.dice.choice(scope.variables))


def rotation(scope: Scope) -> Node:
    first = scope.dice.choice(scope.variables)
    second = scope.dice.choice([other for other in scope.variables if other.kind is first.kind])
    return statement(f"{first}, {second} = {{0}}, {first}", _value(scope, first.kind) if first is second else second)


def unpacking(scope: Scope) -> Node:
    if scope.helpers:
        helper = scope.helpers.pop(scope.dice.randrange(len(scope.helpers)))
        call, results = helper.call, helper.results
        arguments = [expression(scope, kind, 1) for kind in helper.parameters]
    else:
        kind = some_kind(scope, INTEGER_KINDS)
        call, results, arguments = "divmod({0}, {1})", (kind, kind), [_value(scope, kind), divisor(scope, kind, 0)]
    targets = ", ".join(str(scope.declare(kind)) for kind in results)
    return statement(f"{targets} = {call}" if results else call, *arguments)


def store_into(scope: Scope, cells: Cells, value: Node) -> Node:
    return own_cell(scope, cells).followed_by(" = ", value)


def store(scope: Scope) -> Node:
    cells = scope.dice.choice(scope.cells)
    if cells.readable and scope.dice.chance(0.35):
        return _update(scope, own_cell(scope, cells))
    return store_into(scope, cells, _value(scope, kind_of(cells.dtype) if scope.dice.chance(0.6) else some_kind(scope)))


def exact_addend(scope: Scope, kind: type) -> Node:
    """A value whose sums, least and greatest are the same in any order."""
    if kind in FLOAT_KINDS:
        return node(kind, spelling(kind) + "(({0} & 15) - 4)", expression(scope, int, 1))
    return expression(scope, kind, 1)


def atomic(scope: Scope) -> Node:
    tally = scope.dice.choice(scope.tallies)
    parts = subscript(scope, tally.array, 1)
    call = f"ab.atomic_{tally.operation}({tally.array.name}, ({holes(len(parts))}), {{{len(parts)}}})"
    return statement(call, *parts, exact_addend(scope, kind_of(tally.array.dtype)))


def branch(scope: Scope) -> Node:
    result = statement("if {0}:\n{1}", condition(scope), body(scope.inner()))
    if scope.dice.chance(0.2):
        result = result.followed_by("\nelif ", condition(scope.inner())).followed_by(":\n", body(scope.inner()))
    return result.followed_by("\nelse:\n", body(scope.inner())) if scope.dice.chance(0.45) else result


def two_way_declaration(scope: Scope) -> Node:
    kind = some_kind(scope)
    parts = condition(scope), _value(scope.inner(), kind), _value(scope.inner(), kind)
    variable = scope.declare(kind)
    return statement(f"if {{0}}:\n    {variable} = {{1}}\nelse:\n    {variable} = {{2}}", *parts)


def _ways_out(scope: Scope) -> list[Node]:
    ways = [statement("break"), statement("continue")] * (2 if scope.in_loop else 0)
    if scope.results:
        values = [expression(scope.inner(), kind, 1) for kind in scope.results]
        ways.append(statement(f"return {holes(len(values))}", *values))
    elif scope.results is not None:  # What was computed so far should still show.
        last_words = store_into(scope.inner(), scope.dice.choice(scope.cells), scope.dice.choice(scope.variables))
        ways.append(statement("{0}\nreturn", last_words))
    return ways


def bounds_guard(scope: Scope) -> Node:
    """The guard of a stencil, which alone keeps the accesses behind it in range."""
    dice = scope.dice
    source = dice.choice(scope.sources)
    axis = dice.choice((len(source.shape) - 1, dice.randrange(len(source.shape))))
    value, length = indices.position(scope, source, axis), indices.length_of(scope, source, axis)
    index, margin = scope.fix("t", value.bounds), dice.choice((0, 0, 1, 2))
    ways = _ways_out(scope) if scope.in_loop or dice.chance(0.15) else []
    leaves = bool(ways) and dice.chance(0.5)
    inside = scope if leaves else scope.inner()
    if value.bounds[0] < length.bounds[1] - margin > margin <= value.bounds[1]:
        inside.narrow(index, margin, length.bounds[1] - 1 - margin)
    if leaves:
        test = f"{index} < {margin} or {index} >= {length} - {margin}"
        return statement(f"{index} = {{0}}\nif {test}:\n{{1}}", value, block([dice.choice(ways)]))
    if inside.coordinates:
        inside.coordinates[max(axis - len(source.shape), -len(inside.coordinates))] = inside.fixed[-1]
    return statement(f"{index} = {{0}}\nif {margin} <= {index} < {length} - {margin}:\n{{1}}", value, body(inside))


def early_exit(scope: Scope) -> Node:
    test = condition(scope)
    if not scope.in_loop and not scope.results:  # Most items should get to the end of the kernel.
        test = node(bool, "(bool({0}) and {1})", test, expression(scope.inner(), bool, 1))
    inside = scope.inner(depth=DEEPEST)
    before = statements(inside, scope.dice.choice((0, 0, 1)))
    return statement("if {0}:\n{1}", test, block([*before, scope.dice.choice(_ways_out(inside))]))


def assertion(scope: Scope) -> Node:
    if scope.risks():
        return statement("assert {0} or {1}", condition(scope), condition(scope))
    value = indices.affine(scope)
    return statement(f"assert {value.bounds[0]} <= {{0}} <= {value.bounds[1]}", value)


def loop(scope: Scope) -> Node:
    header, inside = loop_header(scope)
    result = header.followed_by("\n", body(inside))
    return result.followed_by("\nelse:\n", body(scope.inner())) if scope.dice.chance(0.25) else result


def weighted_sum(scope: Scope) -> Node:
    """The loops of a filter or a dot product, which hold nothing else."""
    kind = some_kind(scope, (int, np.int32, np.float32, np.float64))
    outer, inside = loop_header(scope)
    headers = [outer]
    if inside.trips >= 3 and scope.dice.chance(0.5):
        header, inside = loop_header(inside)
        headers.append(header)
    term = node(kind, "({0} * {1})", expression(inside, kind, 1), expression(inside, kind, 0))
    total = scope.declare(kind)
    nest = statement(f"{total} += {{0}}", term)
    for header in reversed(headers):
        nest = header.followed_by("\n", block([nest]))
    return statement(f"{total} = {spelling(kind)}(0)\n{{0}}", nest)


def _available(scope: Scope) -> dict[Callable[[Scope], Node], float]:
    nests = scope.room_to_nest(DEEPEST)
    repeats = nests if scope.trips >= 2 else 0
    return {
        declaration: 2,
        named_index: 1,
        assignment: 2,
        update: 5,
        rotation: 0.5,
        unpacking: 1.5 if scope.helpers else 0.3,
        store: 4 if scope.cells else 0,
        atomic: 3 if scope.tallies else 0,
        assertion: 1 if scope.risk else 0.15,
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
