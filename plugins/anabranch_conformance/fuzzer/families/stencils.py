"""Small kernels that are all index arithmetic, on long rows.

A fast path for the interior of a row needs every guard, clamp and wrap of a kernel to settle at once. That is rare in
a large kernel, and common in these.
"""

from __future__ import annotations

import numpy as np

from anabranch_conformance.fuzzer.builders.grammar_builder import GrammarBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.expressions import guarded_load, loaded, own_cell
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.loops import constant_range, sliding_range, uniform_range
from anabranch_conformance.fuzzer.grammar.scope import BlockScope
from anabranch_conformance.fuzzer.grammar.statements import named_index, store_into
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, converted, node, number, statement

_LAUNCHES = 8
_TESTS_AFTER_OVERFLOW = ("({0} < 0)", "({0} >= {1})", "({0} > 5)")
_VALUES_AFTER_OVERFLOW = ("{0}", "min({0}, {1})", "max({0}, 1000)", "abs({0})", "{0} >> 20", "{0} % 1000", "{0} // 100")


def generate(rng: KernelRandom) -> GeneratedKernel:
    width = rng.randint(130, 330)
    grid = rng.choice(((width,), (width,), (width,), (2, width)))
    builder = GrammarBuilder(rng, grid)
    scope, arguments = builder.scope, builder.arguments
    builder.name_position()
    arguments.add_int(-3, 3)
    arguments.add_int(1, rng.choice((3, 400)))
    arguments.add_int(-width, width)
    arguments.add_huge_int()
    for _ in range(rng.randint(1, 2)):
        arguments.add_source(fill="shuffled")
    scope.fault_chance *= 3
    scope.trip_budget = 9
    builder.lines.append(statement(f"{scope.declare(int)} = {scope.coordinates[-1]}"))
    scope.cells.append(arguments.add_cells(arguments.some_dtype(), readable=rng.chance(0.4)))
    builder.lines += _steps(scope, rng.some_count(0, 1, 1, 2))
    builder.lines.append(rng.choice((neighbour, tap, window, overflow if rng.small else window, index_branch))(scope))
    if scope.cells[0].readable:  # An item that ran twice would show here.
        builder.lines.append(own_cell(scope, scope.cells[0]).followed_by(" += ", scope.variables[0]))
    narrower = [
        (*grid[:-1], rng.choice((width, rng.randint(64, width)))) for _ in range(1 if rng.small else _LAUNCHES - 1)
    ]
    return builder.finish([grid, *narrower])


def _steps(scope: BlockScope, count: int) -> list[SourceNode]:
    nests = scope.nesting_weight(3)
    productions = {
        neighbour: 4,
        tap: 4,
        overflow: 3,
        guarded_tap: 1.5,
        index_value: 3,
        named_index: 1,
        index_branch: 4 * nests,
        window: 4 * nests * (scope.trip_budget >= 3),
        partial_result: 0.7,
        index_assertion: 3 * scope.fault_chance,
    }
    return [scope.rng.pick(productions)(scope) for _ in range(count)]


def _mix_in(scope: BlockScope, value: SourceNode) -> SourceNode:
    """Returns a statement that folds a value into the kernel's result."""
    total = scope.variables[0]
    return statement(scope.rng.choice((f"{total} += {{0}}", f"{total} = 3 * {total} - {{0}}")), value)


def tap(scope: BlockScope) -> SourceNode:
    return _mix_in(scope, loaded(scope, int, 0))


def _along_a_row(scope: BlockScope, at: SourceNode) -> SourceNode:
    source = scope.rng.choice(scope.sources)
    last = len(source.shape) - 1
    index = indices.confine(scope, at, indices.length_of(scope, source, last))
    return node(int, f"int({source.name}[{'-1, ' * last}{{0}}])", index)


def neighbour(scope: BlockScope) -> SourceNode:
    """Returns a read of a nearby element, which leaves its array for an item or two at an end of the row."""
    nearby = [value for value in scope.fixed if value.bounds == (-3, 3)]
    step = scope.rng.choice((number(-1), number(-1), number(1), *scope.counters, *nearby * 2))
    return _mix_in(scope, _along_a_row(scope, indices.combine(scope, "({0} + {1})", scope.coordinates[-1], step)))


def overflow(scope: BlockScope) -> SourceNode:
    """Returns a sum that may wrap in mid-row, as a Python int or in 32 bits, and then decides a branch or a value."""
    rng = scope.rng
    base = next(value for value in scope.fixed if value.bounds == rng.any_int)
    if rng.chance(0.5):
        base = converted(rng.choice((np.int32, np.int32, np.uint32)), base)
    wrapping = node(
        base.type_, rng.choice(("({0} + {1})", "({0} - {1})", "({0} + 2 * {1})")), base, scope.coordinates[-1]
    )
    if rng.chance(0.4):
        test = node(bool, rng.choice(_TESTS_AFTER_OVERFLOW), wrapping, base)
        return statement("if {0}:\n{1}", test, block([neighbour(scope.inner())]))
    value = node(int, f"int({rng.choice(_VALUES_AFTER_OVERFLOW)})", wrapping, base)
    return _mix_in(scope, _along_a_row(scope, value) if rng.chance(0.6) else value)


def guarded_tap(scope: BlockScope) -> SourceNode:
    return _mix_in(scope, guarded_load(scope, int, 0))


def index_value(scope: BlockScope) -> SourceNode:
    value = indices.affine(scope, indices.affine(scope))
    if scope.rng.chance(0.4):
        value = node(int, "({0} if {1} else {2})", value, indices.index_comparison(scope), indices.affine(scope))
    if scope.rng.chance(0.5):
        value = node(int, "({0} % {1})", value, indices.positive(scope))
    return _mix_in(scope, value)


def partial_result(scope: BlockScope) -> SourceNode:
    return store_into(scope, scope.cells[0], scope.variables[0])


def _test(scope: BlockScope) -> SourceNode:
    template = scope.rng.choice(("{0}", "{0}", "{0}", "(not {0})", "({0} and {1})", "({0} or {1})", "({0} & {1})"))
    return node(bool, template, *(indices.index_comparison(scope) for _ in range(template.count("{"))))


def index_assertion(scope: BlockScope) -> SourceNode:
    return statement("assert {0}", _test(scope))


def _nested(scope: BlockScope) -> SourceNode:
    return block(
        [*_steps(scope, scope.rng.some_count(0, 1, 1)), scope.rng.choice((neighbour, tap, tap, index_value))(scope)]
    )


def index_branch(scope: BlockScope) -> SourceNode:
    if scope.in_loop and scope.rng.chance(0.3):
        return statement(f"if {{0}}:\n    {scope.rng.choice(('continue', 'continue', 'break'))}", _test(scope))
    result = statement("if {0}:\n{1}", _test(scope), _nested(scope.inner()))
    return result.followed_by("\nelse:\n", _nested(scope.inner())) if scope.rng.chance(0.4) else result


def window(scope: BlockScope) -> SourceNode:
    trips = scope.rng.randint(2, min(scope.trip_budget, 5))
    header, inside = scope.rng.choice((constant_range, uniform_range, uniform_range, sliding_range))(scope, trips)
    if scope.rng.chance(0.5):
        inside.coordinates[-1] = indices.combine(scope, "({0} + {1})", scope.coordinates[-1], inside.fixed[-1])
    return header.followed_by("\n", _nested(inside))
