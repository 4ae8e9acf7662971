"""The shared passes: that their arithmetic is sound, and that they find what they are meant to."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch import codegen, ir
from anabranch.codegen.analysis.intervals import fits, result_bounds
from anabranch.codegen.optimise.constant_folding import evaluate
from anabranch.ir import Opcode, Type

SITE = ir.Site("index", "out of range", None)
BINARY = [*map(Opcode, ("add", "sub", "mul", "min", "max", "and", "or", "xor", "shl", "shr"))]
DIVISIONS = [*map(Opcode, ("quot", "rem", "floordiv", "mod"))]
EDGES = [0, 1, -1, 2, -2, 7, -7, 31, 2**31 - 1, -(2**31), 2**31, 2**32 - 1]
TARGET = codegen.Target(
    backend="plain",
    arch="plain",
    toolchain="",
    capabilities=frozenset({"float64", "int64"}),
    limits=codegen.Limits(group_size=64, shared_bytes=1024, allocation_bytes=1024),
)


@settings(max_examples=1500)
@given(
    st.sampled_from([*BINARY, *DIVISIONS, Opcode.NEG, Opcode.NOT, Opcode.ABS]),
    st.lists(st.integers(-40, 40), min_size=6, max_size=6),
)
def test_a_result_lies_within_its_bounds(opcode, numbers):
    operands = [sorted(numbers[:3]), sorted(numbers[3:])][: 2 if opcode in BINARY + DIVISIONS else 1]
    bounds = result_bounds(opcode, [(low, high) for low, _, high in operands], Type.I64)
    if bounds is not None and fits(bounds, Type.I64):
        for values in itertools.product(*operands):
            assert bounds[0] <= evaluate(opcode, [ir.Const(v, Type.I64) for v in values], Type.I64).value <= bounds[1]


def lowered_value(opcode, operands, type):
    """What an operation on constants gives, by way of its lowering to basic ones."""
    b = ir.KernelBuilder("k", 1)
    b.store(b.buffer("out", type), 0, b.operation(opcode, tuple(operands), type))
    lowered = codegen.lower_operations(b.finish(), TARGET)
    assert all(op.opcode in ir.BASIC for op in lowered.body.walk() if isinstance(op, ir.Op))
    return codegen.simplify(lowered).body.statements[-1].value.value


@pytest.mark.parametrize("type", [Type.I32, Type.U32, Type.I64])
def test_floored_division_is_lowered_to_pythons(type):
    numbers = {type.coerce(number) for number in [*EDGES, type.lowest, type.highest]}
    for a, b in itertools.product(numbers, numbers - {0}):
        operands = [ir.Const(a, type), ir.Const(b, type)]
        assert lowered_value(Opcode.FLOORDIV, operands, type) == type.coerce(a // b)
        assert lowered_value(Opcode.MOD, operands, type) == a % b


@pytest.mark.parametrize("type", [Type.I32, Type.U32, Type.I64, Type.U64])
def test_saturation_and_bit_counts_are_lowered(type):
    for number in [0.0, -0.9, -1.5, 2.9, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, 2.0**64, -1e30, np.inf]:
        expected = int(min(max(number, type.lowest), type.highest))
        assert lowered_value(Opcode.SATURATE, [ir.Const(number, Type.F64)], type) == expected
    for number in EDGES:
        assert lowered_value(Opcode.POPCOUNT, [ir.Const(number, type)], type) == (number % 2**type.bits).bit_count()


class Sketch(ir.KernelBuilder):
    def __init__(self):
        super().__init__("k", 1)
        self.i = self.index[0]
        self.n = self.field("n", Type.I64, (1, self.limit))
        self.anything = self.field("anything", Type.I64)
        self.x = self.buffer("x", Type.I64)

    def check_index(self, index):
        self.check(self.and_(self.le(0, index), self.lt(index, self.n)), SITE)

    def left(self, kind):
        kernel = codegen.simplify(self.finish())
        ir.verify(kernel)
        return [statement for statement in kernel.body.walk() if isinstance(statement, kind)]


@pytest.mark.parametrize(("reach", "checks"), [(-2, 1), (-1, 0), (0, 0), (1, 0), (2, 1)])
def test_a_guard_proves_exactly_the_indices_that_it_covers(reach, checks):
    b = Sketch()
    b.if_(b.and_(b.lt(0, b.i), b.lt(b.i, b.sub(b.n, 1))), lambda: b.check_index(b.add(b.i, reach)))
    assert len(b.left(ir.Check)) == checks


def test_what_a_branch_learns_stays_in_it():
    b = Sketch()
    b.if_(b.lt(b.i, b.n), lambda: b.check_index(b.i))
    b.check_index(b.i)
    b.check_index(b.i)
    assert len(b.left(ir.Check)) == 1


def test_clamps_remainders_and_counters_need_no_check():
    b = Sketch()
    b.check_index(b.min(b.max(b.anything, 0), b.sub(b.n, 1)))
    b.check_index(b.op(Opcode.MOD, b.anything, b.n))
    b.for_(0, b.n, b.check_index)
    assert b.left(ir.Check) == []


def test_a_sum_that_may_wrap_proves_nothing():
    b = Sketch()
    b.check(b.lt(b.anything, b.add(b.anything, 1)), SITE)
    b.check(b.lt(b.n, b.add(b.n, 1)), SITE)
    assert len(b.left(ir.Check)) == 1


@pytest.mark.parametrize(("may_alias", "loads"), [(False, 1), (True, 2)])
def test_a_load_is_reused_unless_a_store_may_have_changed_it(may_alias, loads):
    b = Sketch()
    one, other = (b.buffer(name, Type.I64, may_alias=may_alias) for name in "ab")
    b.store(other, b.i, b.load(one, b.i))
    b.store(b.x, b.i, b.load(one, b.i))
    assert len(b.left(ir.Load)) == loads


def test_strides_follow_affine_arithmetic_and_are_lost_in_divergent_loops():
    b = Sketch()
    backwards = b.sub(b.n, b.mul(b.i, 3))
    (steady,) = b.for_(0, b.n, lambda _, total: [b.add(total, b.n)], [b.i])
    (growing,) = b.for_(0, b.n, lambda _, total: [b.add(total, b.i)], [b.n])
    (counted,) = b.for_(0, b.i, lambda _, total: [b.add(total, 1)], [b.n])
    values = [backwards, b.add(backwards, b.mul(b.i, 3)), b.mul(b.i, b.n), steady, growing, counted]
    uniformity = codegen.Uniformity(b.current, {b.i: 1})
    assert [uniformity.stride(value) for value in values] == [-3, 0, None, 1, None, None]


@pytest.mark.parametrize(("element", "type"), [(Type.U8, Type.I32), (Type.I32, Type.I64)])
def test_a_sum_is_narrowed_only_if_it_must_fit(element, type):
    b = Sketch()
    data = b.buffer("data", element)
    (total,) = b.for_(
        0, 1000, lambda k, total: [b.add(total, b.convert(b.load(data, k), Type.I64))], [ir.Const(0, Type.I64)]
    )
    b.store(b.x, b.i, total)
    narrowed = codegen.narrow_integers(codegen.simplify(b.finish()))
    ir.verify(narrowed)
    (loop,) = (statement for statement in narrowed.body.walk() if isinstance(statement, ir.For))
    assert [variable.type for variable in loop.carried] == [type]


@pytest.mark.parametrize("checked", [False, True])
def test_a_load_is_not_hoisted_past_its_check(checked):
    b = Sketch()
    source = b.buffer("source", Type.I64)

    def body(k):
        if checked:
            b.check_index(b.i)
        b.store(b.x, k, b.load(source, b.i))

    b.for_(0, b.anything, body)
    kernel = b.finish()
    codegen.hoist_from_loops(kernel.body)
    ir.verify(kernel)
    (loop,) = (statement for statement in kernel.body.walk() if isinstance(statement, ir.For))
    assert any(isinstance(statement, ir.Load) for statement in loop.body.walk()) == checked
    assert not any(isinstance(statement, ir.Load) for statement in kernel.body.statements)
