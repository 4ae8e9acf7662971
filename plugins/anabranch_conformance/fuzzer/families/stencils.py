"""Small kernels that are all index arithmetic, on long rows.

A fast path for the interior of a row needs every guard, clamp and wrap of a kernel to settle at once. That is rare in
a large kernel, and common in these.
"""

from __future__ import annotations

from collections.abc import Set

import numpy as np

from anabranch_conformance.fuzzer.generated_kernel import Draft, Program
from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.expressions import guarded_load, loaded, own_cell
from anabranch_conformance.fuzzer.grammar.loops import constant_range, sliding_range, uniform_range
from anabranch_conformance.fuzzer.grammar.scope import Dice, Scope
from anabranch_conformance.fuzzer.grammar.statements import named_index, store_into
from anabranch_conformance.fuzzer.grammar.tree import Node, block, converted, node, number, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES

_LAUNCHES = 8
_TESTS_AFTER_OVERFLOW = ("({0} < 0)", "({0} >= {1})", "({0} > 5)")
_VALUES_AFTER_OVERFLOW = ("{0}", "min({0}, {1})", "max({0}, 1000)", "abs({0})", "{0} >> 20", "{0} % 1000", "{0} // 100")


def stencil_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    dice = Dice(2 * seed + may_fault, capabilities, small)
    width = dice.randint(130, 330)
    grid = dice.choice(((width,), (width,), (width,), (2, width)))
    draft = Draft(dice, grid, may_fault=may_fault)
    scope, arguments = draft.scope, draft.arguments
    draft.name_position()
    arguments.add_int(-3, 3)
    arguments.add_int(1, dice.choice((3, 400)))
    arguments.add_int(-width, width)
    arguments.add_huge_int()
    for _ in range(dice.randint(1, 2)):
        arguments.add_source(fill="shuffled")
    scope.risk *= 3
    scope.trips = 9
    draft.lines.append(statement(f"{scope.declare(int)} = {scope.coordinates[-1]}"))
    scope.cells.append(arguments.add_cells(arguments.some_dtype(), readable=dice.chance(0.4)))
    draft.lines += _steps(scope, dice.some(0, 1, 1, 2))
    draft.lines.append(dice.choice((neighbour, tap, window, overflow if small else window, index_branch))(scope))
    if scope.cells[0].readable:  # An item that ran twice would show here.
        draft.lines.append(own_cell(scope, scope.cells[0]).followed_by(" += ", scope.variables[0]))
    narrower = [
        (*grid[:-1], dice.choice((width, dice.randint(64, width)))) for _ in range(1 if small else _LAUNCHES - 1)
    ]
    return draft.finish([grid, *narrower])


def _steps(scope: Scope, count: int) -> list[Node]:
    nests = scope.room_to_nest(3)
    productions = {
        neighbour: 4,
        tap: 4,
        overflow: 3,
        guarded_tap: 1.5,
        index_value: 3,
        named_index: 1,
        index_branch: 4 * nests,
        window: 4 * nests * (scope.trips >= 3),
        partial_result: 0.7,
        index_assertion: 3 * scope.risk,
    }
    return [scope.dice.pick(productions)(scope) for _ in range(count)]


def _mix_in(scope: Scope, value: Node) -> Node:
    total = scope.variables[0]
    return statement(scope.dice.choice((f"{total} += {{0}}", f"{total} = 3 * {total} - {{0}}")), value)


def tap(scope: Scope) -> Node:
    return _mix_in(scope, loaded(scope, int, 0))


def _along_a_row(scope: Scope, at: Node) -> Node:
    source = scope.dice.choice(scope.sources)
    last = len(source.shape) - 1
    index = indices.confine(scope, at, indices.length_of(scope, source, last))
    return node(int, f"int({source.name}[{'-1, ' * last}{{0}}])", index)


def neighbour(scope: Scope) -> Node:
    """The plainest access of all, which leaves its array for an item or two at an end of the row."""
    nearby = [value for value in scope.fixed if value.bounds == (-3, 3)]
    step = scope.dice.choice((number(-1), number(-1), number(1), *scope.counters, *nearby * 2))
    return _mix_in(scope, _along_a_row(scope, indices.combine(scope, "({0} + {1})", scope.coordinates[-1], step)))


def overflow(scope: Scope) -> Node:
    """A sum that may wrap in the middle of the row, as a Python int or in 32 bits, and then decides something."""
    dice = scope.dice
    base = next(value for value in scope.fixed if value.bounds == dice.any_int)
    if dice.chance(0.5):
        base = converted(dice.choice((np.int32, np.int32, np.uint32)), base)
    wrapping = node(
        base.kind, dice.choice(("({0} + {1})", "({0} - {1})", "({0} + 2 * {1})")), base, scope.coordinates[-1]
    )
    if dice.chance(0.4):
        test = node(bool, dice.choice(_TESTS_AFTER_OVERFLOW), wrapping, base)
        return statement("if {0}:\n{1}", test, block([neighbour(scope.inner())]))
    value = node(int, f"int({dice.choice(_VALUES_AFTER_OVERFLOW)})", wrapping, base)
    return _mix_in(scope, _along_a_row(scope, value) if dice.chance(0.6) else value)


def guarded_tap(scope: Scope) -> Node:
    return _mix_in(scope, guarded_load(scope, int, 0))


def index_value(scope: Scope) -> Node:
    value = indices.affine(scope, indices.affine(scope))
    if scope.dice.chance(0.4):
        value = node(int, "({0} if {1} else {2})", value, indices.index_comparison(scope), indices.affine(scope))
    if scope.dice.chance(0.5):
        value = node(int, "({0} % {1})", value, indices.positive(scope))
    return _mix_in(scope, value)


def partial_result(scope: Scope) -> Node:
    return store_into(scope, scope.cells[0], scope.variables[0])


def _test(scope: Scope) -> Node:
    template = scope.dice.choice(("{0}", "{0}", "{0}", "(not {0})", "({0} and {1})", "({0} or {1})", "({0} & {1})"))
    return node(bool, template, *(indices.index_comparison(scope) for _ in range(template.count("{"))))


def index_assertion(scope: Scope) -> Node:
    return statement("assert {0}", _test(scope))


def _nested(scope: Scope) -> Node:
    return block(
        [*_steps(scope, scope.dice.some(0, 1, 1)), scope.dice.choice((neighbour, tap, tap, index_value))(scope)]
    )


def index_branch(scope: Scope) -> Node:
    if scope.in_loop and scope.dice.chance(0.3):
        return statement(f"if {{0}}:\n    {scope.dice.choice(('continue', 'continue', 'break'))}", _test(scope))
    result = statement("if {0}:\n{1}", _test(scope), _nested(scope.inner()))
    return result.followed_by("\nelse:\n", _nested(scope.inner())) if scope.dice.chance(0.4) else result


def window(scope: Scope) -> Node:
    trips = scope.dice.randint(2, min(scope.trips, 5))
    header, inside = scope.dice.choice((constant_range, uniform_range, uniform_range, sliding_range))(scope, trips)
    if scope.dice.chance(0.5):
        inside.coordinates[-1] = indices.combine(scope, "({0} + {1})", scope.coordinates[-1], inside.fixed[-1])
    return header.followed_by("\n", _nested(inside))
