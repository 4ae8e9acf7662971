"""The passes "count-loops" and "fuse-range-tests", on every input at a small width."""

import itertools

import pytest
from small_words import Sketch, prove, shrunk

from anabranch import ir
from anabranch.codegen.optimise.counted_loops import count_loops
from anabranch.codegen.optimise.range_tests import fuse_range_tests
from anabranch.ir import Opcode, Type


@pytest.mark.parametrize("type", [Type.I32, Type.U32])
@pytest.mark.parametrize("bounds", [None, (0, 3)])
def test_both_ends_of_a_range_are_tested_as_before(type, bounds):
    with shrunk():
        b = Sketch()
        k, j, n = b.input(type), b.input(type), b.input(type, bounds)
        parts = [
            b.le(0, k),
            b.le(0, n),
            b.le(1, k),
            b.lt(0, k),
            b.lt(k, n),
            b.le(k, n),
            b.lt(k, j),
            b.lt(n, k),
            b.le(k, 0),
        ]
        for one, two, three in [*itertools.combinations(parts, 3), *itertools.combinations(parts[::-1], 3)]:
            b.show(b.and_(b.and_(one, two), three), b.and_(one, b.or_(two, three)))
        fused = prove(b, fuse_range_tests)
    assert any(isinstance(op, ir.Op) and op.opcode is Opcode.CONVERT for op in fused.body.walk()) == type.is_signed


LOOPS = {
    "counts": (lambda b, k, total, n: b.lt(k, b.sub(n, 1)), 1, True),
    "takes longer steps": (lambda b, k, total, n: b.lt(k, b.min(n, 2)), 2, False),
    "includes its limit": (lambda b, k, total, n: b.le(k, b.min(n, 2)), 1, False),
    "has a limit that moves": (lambda b, k, total, n: b.lt(k, total), 1, False),
    "computes a limit that moves": (lambda b, k, total, n: b.lt(k, b.min(total, n)), 1, False),
}


@pytest.mark.parametrize(("test", "step", "is_counted"), LOOPS.values(), ids=LOOPS)
def test_a_while_loop_is_counted_only_if_it_goes_up_by_one_to_a_fixed_limit(test, step, is_counted):
    with shrunk():
        b = Sketch()
        start, first, n = (b.input(Type.I32) for _ in range(3))
        b.show(*b.while_(lambda t, k: test(b, k, t, n), lambda t, k: [b.xor(t, k), b.add(k, step)], [first, start]))
        counted = prove(b, count_loops)
    assert any(isinstance(statement, ir.For) for statement in counted.body.walk()) == is_counted
