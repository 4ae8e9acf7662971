"""What symbolic bounds let a launch, a span or a loop leave out, proved by z3 for all sizes and parameters."""

import dataclasses

import pytest
import z3
from frontend_rig import NAMES, translate_function
from solving import Solver

from anabranch import codegen, frontend, ir
from anabranch.codegen.checks.speculation import branching, guessing
from anabranch.codegen.checks.speculation.choosing import guessable
from anabranch.codegen.checks.versioning import add_quick_version
from anabranch_cpu.compiler.plan.check_elimination.fast_path import build_fast_path
from anabranch_cpu.compiler.plan.check_elimination.interior import InteriorAnalysis
from anabranch_cpu.compiler.plan.check_elimination.span import SpanConditions
from anabranch_cpu.compiler.plan.plan_builder import PlanBuilder

FOR_BOTH = [
    "x[i + a] = 0",
    "x[i - 1] = 0",
    "x[b - i] = 0",
    "x[-i - 1] = 0",
    "x[3 * i + a - b] = 0",
    "x[a - 2 * i] = 0",
    "x[(i << 2) + a] = 0",
    "x[np.int32(i) + np.int32(a)] = 0",
    "x[np.int32(a) - 5 * np.int32(i)] = 0",
    "x[(i + a) // 3] = 0",
    "x[(i + a) // 100 + b] = 0",
    "x[(i + a) >> 7] = 0",
    "x[(i + a) % 5 + b] = 0",
    "x[(i + a) % 100 + b] = 0",
    "x[((i + a) & 127) + b] = 0",
    "x[min(max(i + a, 0), b)] = 0",
    "x[max(min(a - i, b), 7)] = 0",
    "x[a if i < b else i + 2] = 0",
    "x[i + 1 if a < b else i - 1] = 0",
    "if a <= i < b: x[i] = 0",
    "if not (i + a < 0 or i + a >= b): x[i + a] = 0",
    "if i != a: x[i + 1] = 0",
    "if a > 0 and i > b: x[i - a] = 0",
    "for k in range(a, b): x[i + k] = 0",
    "for k in range(a, b): x[i - 2 * k] = 0",
    "for k in range(a, b): x[min(k, 9) + max(k, -9) + k // 4] = 0",
    "for k in range(-3, 4):\n        for m in range(-2, 5): x[k * m + a] = 0",
    "assert not (i >= a or b < 0)\n    x[i] = 0",
]
FOR_LAUNCHES = [
    "x[np.uint32(i) + np.uint32(a)] = 0",
    "x[np.uint64(a) + np.uint64(i)] = 0",
    "x[min(max(data[i], 0), b)] = 0",
    "if 0 <= data[i] < b: x[data[i]] = 0",
    "if a < data[i] <= i: x[data[i]] = 0",
    "x[data[i] % 7 + a] = 0",
    "v = int(data[i])\n    x[v if 0 <= v < b else 0] = 0",
    "for k in range(max(data[i], 0), b): x[k] = 0",
]
FOR_SPANS = ["x[abs(i - a)] = 0", "x[abs(a - 2 * i)] = 0", "x[abs(np.int32(i) - np.int32(a))] = 0"]


def translated(body, **settings):
    text = f"def kernel(a, b, x, data):\n    i = ab.index()\n    {body}\n"
    scalar = frontend.ScalarType(ir.Type.I64, True)
    arrays = [frontend.ArrayType(ir.Type.I32, 1, slot, unit_stride=True) for slot in range(2)]
    kernel = translate_function(frontend.define(text, dict(NAMES)), [scalar, scalar, *arrays], **settings).kernel
    return codegen.simplify(codegen.simplify(kernel))


def checks_in(region):
    return sum(isinstance(statement, ir.Check) for statement in region.walk())


def share_loads(solver, one, other):
    for pair in zip(*([s for s in region.walk() if isinstance(s, ir.Load)] for region in (one, other)), strict=True):
        solver.assume(solver.term(pair[0]) == solver.term(pair[1]))


@pytest.mark.parametrize("without", [(), ("int64",)], ids=["64 bits", "32 bits"])
@pytest.mark.parametrize("body", FOR_BOTH + FOR_LAUNCHES)
def test_a_launch_that_passes_the_test_needs_no_check(body, without):
    if without:
        body = body.replace("uint64", "uint32")
    kernel = translated(body, without=without)
    choice, solver = add_quick_version(kernel).body.statements[-1], Solver()
    assert choice.chooses_version
    assert checks_in(choice.otherwise) == 0
    solver.assume(solver.term(kernel.index[0]) < solver.term(kernel.grid[0]), z3.Not(solver.term(choice.condition)))
    share_loads(solver, *choice.regions)
    solver.prove_alike(*choice.regions)


@pytest.mark.parametrize("low_thresholds", [False, True])
@pytest.mark.parametrize("body", FOR_BOTH + FOR_SPANS)
def test_an_item_in_the_span_needs_no_check_and_gets_the_same_index(body, low_thresholds):
    kernel = dataclasses.replace(translated(body), low_thresholds=low_thresholds)
    (column,), solver = kernel.index, Solver()
    begin, anchor, end = (ir.Variable(ir.Type.I64, (0, ir.NARROW_LIMIT + 64)) for _ in range(3))
    conditions = SpanConditions(PlanBuilder(kernel), begin, anchor, end)
    fast = build_fast_path(kernel, kernel.body, column, InteriorAnalysis(conditions, kernel.body, column).rewrites)
    assert checks_in(fast) == 0
    possible, start, limit = map(solver.term, conditions.span())
    solver.assume(possible, start <= solver.term(column), solver.term(column) < limit)
    solver.prove_alike(kernel.body, fast)


SETTLED_AHEAD = [
    "for k in range(data[i], data[i + 1]): x[k] = 0",
    "for k in range(data[i], b): x[k + 1] = 0",
    "for k in range(a, data[i]): x[k - 1] = 0",
    "for k in range(data[i]): x[a + 2 * k] = 0",
    "for k in range(data[i], b, 4): x[k] = 0",
    "for k in range(data[i], a, -1): x[k] = 0",
    "for k in range(data[i], b): x[min(k, a) + k // 4] = 0",
    "for k in range(data[i], b): x[np.int32(k) + np.int32(a)] = 0",
    "for k in range(b): x[a] = 0",
    "k = int(data[i])\n    assert 0 <= k < b and k + 2 < a\n    x[k + 1] = 0",
    "k = a + data[i]\n    assert k - 1 < b\n    x[k] = 0",
]


@pytest.mark.parametrize("without", [(), ("int64",)], ids=["64 bits", "32 bits"])
@pytest.mark.parametrize("body", SETTLED_AHEAD)
def test_while_the_guesses_ahead_of_a_loop_hold_it_needs_no_check(body, without):
    kernel = translated(body, without=without)
    copy, solver = guessing.guessed(codegen.Rewriter(kernel), kernel.body, guessable(kernel.body), False), Solver()
    guesses = [statement for statement in copy.walk() if isinstance(statement, guessing.Guess)]
    assert checks_in(copy) == 0
    assert set(guesses) <= set(copy.statements)
    solver.assume(*map(solver.term, branching._strongest([guess.args[0] for guess in guesses])))
    share_loads(solver, kernel.body, copy)
    solver.prove_alike(kernel.body, copy)
