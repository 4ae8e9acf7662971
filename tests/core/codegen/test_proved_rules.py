"""Each integer rewrite, interval rule and narrowing rule, on every input at a small width."""

import ast
import dataclasses
import functools
import inspect
import itertools
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from small_words import BINARY, LONG, SHORT, Run, Sketch, intervals, landmarks, numbers, operations_on, prove, shrunk

from anabranch import codegen, ir
from anabranch.codegen.analysis import accumulators, linear_facts, pattern_matching
from anabranch.codegen.analysis import intervals as interval_rules
from anabranch.codegen.c.define_overflow import define_overflow
from anabranch.codegen.optimise import narrowing, peephole
from anabranch.ir import Opcode, Type

COMPARISONS = sorted(ir.COMPARISONS)
PLAIN = codegen.Target(
    backend="plain",
    arch="",
    toolchain="",
    capabilities=frozenset({"int64"}),
    limits=codegen.Limits(group_size=1, shared_bytes=0, allocation_bytes=0),
)


def simplify(kernel):
    """Twice, since the second round starts from the bounds that the first found."""
    return codegen.simplify(codegen.simplify(kernel))


def narrow(kernel):
    return codegen.narrow_integers(codegen.simplify(kernel))


def each_operation(type, ends):
    """Every operation, on every pair of intervals. One of a single number becomes a constant."""
    for one, other in itertools.product(intervals(ends), repeat=2):
        b = Sketch()
        x, y = b.input(type, one), b.input(type, other)
        b.show(*(b.apply(opcode, x, y) for opcode in operations_on(type)))
        yield b


def chains(type):
    """Every operation on the result of every other, with every constant."""
    total = [opcode for opcode in operations_on(type) if opcode not in ir.COMPARISONS]
    for first, bounds in itertools.product(total, (None, (0, type.highest // 2))):
        b = Sketch()
        x, y = b.input(type, bounds), b.input(type)
        for inner in (b.apply(first, x, operand) for operand in (y, *numbers(type))):
            b.show(
                *(
                    b.apply(second, inner, other)
                    for second in BINARY
                    if second in operations_on(type)
                    for other in (x, *numbers(type))
                )
            )
        yield b


def recombinations(type):
    """`c * (x // d) + x % e`, with another term and a factor, whether or not it is `x`."""
    for bounds, factor in itertools.product((None, (0, 9), (max(type.lowest, -7), 7)), (1, 2)):
        b = Sketch()
        x, y = b.input(type, bounds), b.input(type, (0, 2))
        for c, d, e, dividend in itertools.product(range(1, 5), range(1, 5), range(1, 5), (x, y)):
            whole = b.mul(b.op(Opcode.FLOORDIV, x, d), c * factor)
            rest = b.mul(b.op(Opcode.MOD, dividend, e), factor)
            b.show(b.add(whole, rest), b.add(b.add(whole, y), b.add(rest, 1)))
        for mask, shift in itertools.product(range(-1, 8), range(3)):
            b.show(b.add(b.mul(b.shr(x, shift), mask + 1), b.and_(x, mask)))
        small = b.convert(b.input(Type.I32), type)
        b.show(b.add(b.add(b.mul(b.shr(x, 1), 2), small), b.and_(x, 1)))
        yield b


def choices(type):
    b = Sketch()
    x, y, z = (b.input(type) for _ in range(3))
    for opcode, left, right in itertools.product(COMPARISONS, (x, y), (x, y, 0, 1)):
        holds = b.op(opcode, left, right)
        for condition, one, other in itertools.product(
            (holds, b.not_(holds)), (x, y, z, b.add(x, y), b.add(x, 2)), (x, y, 1)
        ):
            b.show(b.select(condition, one, other))
        b.show(*(b.convert(b.select(holds, ir.Const(1, type), type.highest), wide) for wide in LONG))
    yield b


def logic(type):
    """Each operation on conditions, where nothing is known of them, and under each side of a branch on one."""
    b = Sketch()
    p, q, r = (b.lt(b.input(type, (0, 1)), 1) for _ in range(3))

    def show_all():
        operands = (p, q, b.not_(p), ir.Const(True, Type.BOOL), ir.Const(False, Type.BOOL))
        for one, other in itertools.product(operands, repeat=2):
            b.show(*(b.op(Opcode(name), one, other) for name in ("and", "or", "xor", "eq", "ne")))
            b.show(
                b.not_(one), b.select(p, one, other), b.select(r, one, other), b.convert(b.convert(one, type), Type.I64)
            )

    show_all()
    for guard in (p, b.not_(p), b.and_(p, q), b.or_(p, q), b.xor(p, q), b.not_(b.or_(q, b.not_(p)))):
        b.if_(guard, show_all, show_all)
    yield b


def conversions(type):
    for bounds in intervals(landmarks(type)):
        b = Sketch()
        x = b.input(type, bounds)
        for middle, last in itertools.product((*SHORT, *LONG), repeat=2):
            b.show(b.operation(Opcode.CONVERT, (b.convert(x, middle),), last))
            if type.bits == middle.bits == last.bits and bounds[0] < bounds[1]:
                b.show(b.bitcast(b.bitcast(x, middle), last))
        yield b


def through_floats(type):
    """Floats hold integers this small exactly, so only a wrong width on the way can change one."""
    for bounds in intervals(landmarks(type)):
        b = Sketch()
        x = b.input(type, bounds)
        for middle in (*SHORT, *LONG):
            real = b.convert(b.convert(x, middle), Type.F64)
            b.show(b.convert(real, middle), b.div(real, 4), b.div(real, 3))
        yield b


def invariants(type):
    """Operations in a loop that do not depend on it, whose bounds come from a guard or from the loop's own limits."""
    b = Sketch()
    x, count = b.input(type), b.input(Type.I64, (-2, 2))

    def guarded(k):
        real = b.convert(x, Type.F64)
        values = [b.add(x, 1), b.select(b.lt(count, 2), x, 0), b.convert(real, type), b.convert(b.sub(count, 1), type)]
        return [b.op(Opcode.QUOT, functools.reduce(b.xor, values, b.convert(k, type)), 3)]

    b.show(*b.for_(0, count, lambda k, total: b.if_(b.lt(x, 3), lambda: guarded(k), lambda: [total]), [x]))
    yield b


def guards(type):
    """What each comparison of sums implies of each other one, on both sides of a branch and after it."""
    for bounds in (None, (0, type.highest - 1), (type.lowest + 1, type.highest // 2)):
        for opcode, reach in itertools.product(COMPARISONS, range(6)):
            b = Sketch()
            x, y = b.input(type, bounds), b.input(type, bounds)
            terms = [x, b.add(x, 1), b.sub(x, 1), b.mul(x, 2), b.neg(x), b.sub(x, y)]

            def show_all(b=b, x=x, y=y, terms=terms):
                others = (y, b.add(y, 1), b.min(x, y), b.max(x, y), 0, 1, 2)
                b.show(*(b.op(each, term, other) for each in COMPARISONS for term in terms for other in others))
                b.show(b.add(x, 1), b.sub(y, x), b.abs(x), b.lt(b.op(Opcode.MOD, x, b.max(y, 1)), y))
                return [x]

            for other in (y, 1):
                b.show(*b.if_(b.op(opcode, terms[reach], other), show_all, show_all))
            b.show(*(b.op(each, x, y) for each in COMPARISONS))
            yield b


def loops(type):
    """Sums and replacements that go round loops, nested and under conditions."""
    counter_type = Type.I64 if type in LONG else Type.I32
    steps = [each for each in ((0, 1), (1, 2), (-1, 0), (-2, 1)) if each[0] >= type.lowest]
    for step, most, first in itertools.product(steps, (1, 2, 3), ((0, 0), (0, 2), (type.highest - 2, type.highest))):
        b = Sketch()
        x, count, init = b.input(type, step), b.input(counter_type, (-1, most)), b.input(type, first)

        def body(k, *totals, b=b, x=x, count=count):
            is_odd = b.eq(b.and_(k, 1), 1)
            plain, chosen, branched, nested, replaced, doubled, deep = totals
            for _ in range(9):
                deep = b.select(is_odd, b.add(deep, x), deep)
            return [
                b.add(x, plain),
                b.select(is_odd, b.add(chosen, x), chosen),
                *b.if_(is_odd, lambda: [b.op(Opcode.QUOT, x, 3), b.add(branched, x)][1:], lambda: [b.add(branched, 1)]),
                *b.for_(0, count, lambda _, inner: [b.add(inner, x)], [b.add(nested, 1)]),
                b.select(b.lt(replaced, 1), x, b.and_(replaced, 1)),
                b.add(doubled, doubled),
                deep,
            ]

        def extremes(_, top, least, b=b, x=x, count=count):
            return [
                *b.for_(0, count, lambda _, inner: [b.max(inner, x)], [top]),
                b.min(b.select(b.lt(x, 1), least, x), x),
            ]

        b.show(*b.for_(0, count, body, [init] * 7), *b.for_(0, count, extremes, [init] * 2))
        b.show(*b.for_(0, count, lambda _, is_set, b=b: [b.not_(is_set)], [b.lt(x, 1)]))
        b.show(*b.for_(count, b.add(count, 2), lambda k, _, b=b: [b.convert(k, type)], [init]))
        b.show(*b.while_(lambda v, b=b: b.lt(1, v), lambda v, b=b: [b.shr(v, 1)], [b.add(init, x)]))
        yield b


def blends(type):
    """Sums of two products whose weights add up to a constant, or nearly do, or may be negative."""
    ranges = [each for each in ((0, 1), (1, 2), (-1, 1), (0, type.highest)) if each[0] >= type.lowest]
    for weights, pixels, whole in itertools.product(ranges, ranges, (1, 2)):
        b = Sketch()
        x, y, weight = b.input(type, pixels), b.input(type, (0, 1)), b.input(type, weights)
        for rest in (b.sub(ir.Const(whole, type), weight), b.add(weight, whole)):
            b.show(b.add(b.mul(x, weight), b.mul(rest, y)))
        yield b


def walks(type):
    """A short integer that goes round a loop, and is widened where a guard has said more of it."""
    for short in SHORT:
        b = Sketch()
        x = b.input(short)

        def step(v, n, b=b):
            return [b.sub(v, 2), b.add(n, b.convert(v, type))]

        v, n = b.while_(lambda v, _, b=b: b.lt(1, v), step, [x, ir.Const(0, type)])
        b.show(
            n,
            b.lt(v, 0),
            *b.if_(b.le(0, v), lambda b=b, v=v: [b.op(Opcode.QUOT, b.convert(v, type), 3)], lambda n=n: [n]),
        )
        yield b


@contextmanager
def unreached_rules(*modules):
    """Gives a list, which afterwards holds each `return` in those modules that did not run."""
    returns = {
        module.__file__: {
            node.lineno: f"{module.__name__}:{node.lineno}: {ast.unparse(node)}"
            for node in ast.walk(ast.parse(inspect.getsource(module)))
            if isinstance(node, ast.Return)
        }
        for module in modules
    }
    left, outer, lines_of = [], sys.gettrace(), functools.cache(lambda code: {line for *_, line in code.co_lines()})

    def note(frame, *_):
        returns[frame.f_code.co_filename].pop(frame.f_lineno, None)
        return note

    def enter(frame, *_):
        waiting = returns.get(frame.f_code.co_filename)
        return note if waiting and not waiting.keys().isdisjoint(lines_of(frame.f_code)) else None

    sys.settrace(enter)
    try:
        yield left
    finally:
        sys.settrace(outer)
    left += [text for waiting in returns.values() for text in waiting.values()]


def each_operation_on_short_integers(type):
    return each_operation(type, numbers(type))


def each_operation_on_long_integers(type):
    return each_operation(type, landmarks(type))


def hoist(kernel):
    kernel = simplify(kernel)
    codegen.hoist_from_loops(kernel.body)
    return kernel


def narrow_some(kernel):
    """As a backend does, which leaves whole what would otherwise be held twice."""
    kernel = simplify(kernel)
    whole = codegen.long_integers(kernel.body)
    return simplify(codegen.narrow_integers(kernel, lambda value: value not in whole))


def narrow_nothing(kernel):
    return codegen.narrow_integers(dataclasses.replace(kernel, optimise=False))


def narrow_and_simplify(kernel):
    return simplify(narrow(kernel))


PROOFS = [
    (sketches, transform, type)
    for sketches, transform, types in (
        *((each, simplify, SHORT) for each in (each_operation_on_short_integers, chains, choices, logic, guards)),
        (blends, simplify, SHORT),
        *((each, simplify, SHORT + LONG) for each in (conversions, loops)),
        (recombinations, simplify, LONG),
        (through_floats, simplify, SHORT + LONG),
        (invariants, hoist, LONG),
        *(
            (each, narrow, LONG)
            for each in (each_operation_on_long_integers, conversions, through_floats, loops, walks)
        ),
        *((each, how, LONG) for each in (loops, walks) for how in (narrow_and_simplify, narrow_some, narrow_nothing)),
    )
    for type in types
]


@pytest.mark.parametrize(("sketches", "transform", "type"), PROOFS, ids=lambda each: getattr(each, "__name__", each))
def test_results_are_kept_and_bounds_are_true(sketches, transform, type):
    with shrunk():
        for sketch in sketches(type):
            prove(sketch, transform)


SAMPLED = {each_operation_on_short_integers: 17, each_operation_on_long_integers: 37, chains: 8, guards: 19}
"""Tracing is slow, so of these it follows only every so many sketches."""


def test_the_proofs_reach_every_rule():
    """A new rule fails this until some sketch above makes it fire."""
    with shrunk():
        samples = [
            (transform, sketch.finish())
            for sketches, transform, type in PROOFS
            if type.is_signed
            for sketch in itertools.islice(sketches(type), 0, None, SAMPLED.get(sketches, 1))
        ]
        with unreached_rules(
            peephole, interval_rules, linear_facts, pattern_matching, accumulators, narrowing
        ) as unproved:
            for transform, kernel in samples:
                transform(kernel)
    assert not unproved, "\n".join(unproved)


@pytest.mark.parametrize("type", SHORT)
def test_lowering_keeps_each_result_and_leaves_nothing_that_c_leaves_undefined(type):
    def lower(kernel):
        keep = {Opcode.POPCOUNT}
        return define_overflow(codegen.lower_operations(codegen.simplify(kernel), PLAIN, keep))

    with shrunk(4):  # A shift's count is masked, which needs a power of two.
        for sketch in each_operation(type, {type.lowest, type.lowest + 1, type.coerce(-1), 0, 1, 3, 4, type.highest}):
            prove(sketch, lower, like_c=True)


@pytest.mark.parametrize("type", [*SHORT, *LONG])
def test_bits_are_counted_by_masks(type):
    with shrunk(8):
        b = Sketch()
        b.show(b.op(Opcode.POPCOUNT, b.input(type)))
        lowered = prove(b, lambda kernel: codegen.lower_operations(kernel, PLAIN))
    assert all(op.opcode in ir.BASIC for op in lowered.body.walk() if isinstance(op, ir.Op))


@pytest.mark.parametrize("type", SHORT)
def test_a_value_grows_from_lane_to_lane_by_its_stride(type):
    with shrunk():
        for one, other in itertools.product(numbers(Type.I32), repeat=2):
            b = Sketch()
            lane, x, y = b.input(type, (0, 1)), b.input(type), b.input(type)
            moving = b.add(x, b.mul(lane, one)), b.add(y, b.mul(lane, other))
            values = [b.apply(opcode, moving[0], each) for opcode in operations_on(type) for each in (moving[1], other)]
            values += [b.select(b.lt(y, 1), *moving), *(b.convert(moving[0], each) for each in (*SHORT, *LONG))]
            kernel = b.finish()
            uniformity, run = codegen.Uniformity(kernel.body, {lane: 1}), Run(kernel, junk=0)
            for value in values:
                if (stride := uniformity.stride(value)) is not None:
                    first, second = (run.get(value)[run.get(lane) == each].astype(int) for each in (0, 1))
                    assert not np.any((second - first - stride) % (1 << value.type.bits)), (value.opcode, one, other)
