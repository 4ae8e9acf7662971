"""Small kernels that are all index arithmetic, on long rows.

A fast path for the interior of a row needs every guard, clamp and wrap of a kernel to settle at once. That is rare in
a large kernel, and common in these.
"""

from __future__ import annotations

from anabranch_conformance.generated import indices
from anabranch_conformance.generated.expressions import guarded_load, loaded
from anabranch_conformance.generated.loops import constant_range, sliding_range, uniform_range
from anabranch_conformance.generated.program import Draft, Program
from anabranch_conformance.generated.scope import Dice, Scope
from anabranch_conformance.generated.statements import named_index, store_into
from anabranch_conformance.generated.tree import Node, block, node, statement

_LAUNCHES = 6


def stencil_program(seed: int, *, may_fault: bool) -> Program:
    dice = Dice(2 * seed + may_fault)
    width = dice.randint(130, 330)
    grid = dice.choice(((width,), (width,), (width,), (2, width)))
    draft = Draft(dice, grid, may_fault=may_fault)
    scope, arguments = draft.scope, draft.arguments
    draft.name_position()
    arguments.add_int(-3, 3)
    arguments.add_int(1, dice.choice((3, 400)))
    arguments.add_int(-width, width)
    if dice.chance(0.4):
        arguments.add_huge_int()
    for _ in range(dice.randint(1, 2)):
        arguments.add_source(fill="shuffled")
    scope.risk *= 3
    scope.trips = 9
    draft.lines.append(statement(f"{scope.declare(int)} = {scope.coordinates[-1]}"))
    if dice.chance(0.25):
        scope.cells.append(arguments.add_cells(arguments.some_dtype(), readable=dice.chance(0.5)))
    draft.lines += _steps(scope, dice.choice((1, 1, 2, 3)))
    narrower = [(*grid[:-1], dice.choice((width, dice.randint(64, width)))) for _ in range(_LAUNCHES - 1)]
    return draft.finish([grid, *narrower])


def _steps(scope: Scope, count: int) -> list[Node]:
    nests = scope.room_to_nest(3)
    productions = {
        tap: 5,
        guarded_tap: 1.5,
        index_value: 3,
        named_index: 1,
        index_branch: 4 * nests,
        window: 4 * nests * (scope.trips >= 3),
        partial_result: 2 * len(scope.cells),
        index_assertion: 3 * scope.risk,
    }
    return [scope.dice.pick(productions)(scope) for _ in range(count)]


def _mix_in(scope: Scope, value: Node) -> Node:
    total = scope.variables[0]
    return statement(scope.dice.choice((f"{total} += {{0}}", f"{total} = 3 * {total} - {{0}}")), value)


def tap(scope: Scope) -> Node:
    return _mix_in(scope, loaded(scope, int, 0))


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
    return block([*_steps(scope, scope.dice.choice((0, 1, 1))), scope.dice.choice((tap, tap, index_value))(scope)])


def index_branch(scope: Scope) -> Node:
    if scope.in_loop and scope.dice.chance(0.3):
        return statement(f"if {{0}}:\n    {scope.dice.choice(('continue', 'continue', 'break'))}", _test(scope))
    result = statement("if {0}:\n{1}", _test(scope), _nested(scope.inner()))
    return result.followed_by("\nelse:\n", _nested(scope.inner())) if scope.dice.chance(0.4) else result


def window(scope: Scope) -> Node:
    trips = scope.dice.randint(2, min(scope.trips, 5))
    header, inside = scope.dice.choice((constant_range, uniform_range, sliding_range))(scope, trips)
    if scope.dice.chance(0.5):
        inside.coordinates[-1] = indices.combine("({0} + {1})", scope.coordinates[-1], inside.fixed[-1])
    return header.followed_by("\n", _nested(inside))
