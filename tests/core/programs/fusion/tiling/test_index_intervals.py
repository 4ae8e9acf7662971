"""The intervals of random expressions hold what the IR's own evaluator gives for each item."""

import random

import numpy as np
import pytest

from anabranch import ir
from anabranch.ir import Opcode, Type
from anabranch.ir.evaluation import evaluator
from anabranch.programs.fusion.tiling import intervals

ITEMS = np.arange(48)
FIRSTS = np.array([0, 1, 2, 5, 6, 16, 30, 31, 47])
LASTS = np.append(FIRSTS[1:], 48) - 1
INTEGERS = (Type.I32, Type.U32, Type.I64, Type.U64)
BINARY = "add sub mul min max floordiv quot mod rem shl shr and or xor"
NUMBERS = (0, 1, 2, 3, 7, 8, 31, -1, -5, -24, 2**31 - 3, -(2**31), 2**52 - 9, 2**53 + 1, 2**62 + 1, -(2**63))


class Expressions:
    """Builds operations with no folding, and knows each one's value in each item."""

    def __init__(self, seed):
        self.random, self.builder = random.Random(seed), ir.KernelBuilder("random", 1)
        self.values = {self.builder.index[0]: ITEMS}

    def op(self, name, type, *args):
        made = ir.Op(Opcode(name), args, type)
        self.builder.current.statements.append(made)
        with np.errstate(all="ignore"):
            self.values[made] = evaluator(made)(*(self.values[arg] for arg in args))
        return made

    def constant(self, number, type):
        made = ir.Const(number, type)
        self.values[made] = np.full(len(ITEMS), made.value, type.dtype)
        return made

    def condition(self, depth):
        kind = self.random.choice(["lt", "le", "lt", "le", "eq", "ne", "not", "and", "or"][: 9 if depth > 0 else 6])
        if kind in ("not", "and", "or"):
            return self.op(kind, Type.BOOL, *(self.condition(depth - 1) for _ in range(1 + (kind != "not"))))
        type = self.random.choice([Type.I64, Type.I64, *INTEGERS, Type.F32])
        return self.op(kind, Type.BOOL, self.number(type, depth - 1), self.number(type, depth - 1))

    def number(self, type, depth):
        choose, item = self.random.choice, self.builder.index[0]
        if depth <= 0:
            if self.random.random() < 0.5:
                return item if type is item.type else self.op("convert", type, item)
            return self.constant(choose((0.1, 0.5, -1.5, 3.0, 1e8, 1e-30) if type.is_float else NUMBERS), type)
        binary = "add sub mul div" if type.is_float else BINARY + " wrap wrap" * type.is_signed
        kind = choose([*binary.split(), "neg", "abs", "select", "convert", "floor" if type.is_float else "saturate"])
        if kind == "select":
            return self.op(kind, type, self.condition(depth - 1), *(self.number(type, depth - 1) for _ in range(2)))
        operand = choose(INTEGERS) if kind == "convert" else Type.F32 if kind == "saturate" else type
        depths = [depth - 1, choose([0, depth - 1])][: 1 + (kind in binary.split())]
        return self.op(kind, type, *(self.number(operand, each) for each in depths))


def bounds_of(builder, **options):
    given = {builder.index[0]: (FIRSTS * 1.0, LASTS * 1.0)}
    found = intervals.indices(builder.finish(), given, **options)
    return [[np.broadcast_to(each, FIRSTS.shape) for each in (*interval, reached)] for _, interval, reached in found]


@pytest.mark.parametrize("first_seed", range(0, 1200, 300))
def test_an_index_is_within_its_interval_in_each_item_that_reaches_it(first_seed):
    box, narrow = np.searchsorted(FIRSTS, ITEMS, "right") - 1, 0
    for seed in range(first_seed, first_seed + 300):
        made = Expressions(seed)
        b, index = made.builder, made.number(Type.I64, 3)
        limit = made.op(made.random.choice(["lt", "le"]), Type.BOOL, index, made.number(Type.I64, 1))
        condition = made.op(made.random.choice(["and", "or"]), Type.BOOL, limit, made.condition(1))
        data = b.buffer("data", Type.I32)
        b.emit(ir.If(condition, ir.Region([ir.Load(data, index)]), ir.Region([ir.Load(data, index)])))
        for truth, (low, high, reached) in zip((True, False), bounds_of(b), strict=True):
            for item in np.flatnonzero(made.values[condition] == truth):
                at, value = box[item], int(made.values[index][item])
                assert reached[at], seed
                assert float(low[at]) <= value <= float(high[at]), seed
            narrow += bool((high - low < 100).all())
    assert narrow > 80


def test_an_index_that_wraps_is_exact_in_a_box_that_does_not_hold_the_wrap():
    b = ir.KernelBuilder("periodic", 1)
    data = b.buffer("data", Type.I32)
    b.load(data, b.op(Opcode.MOD, b.add(b.index[0], 1), 48))
    b.load(data, b.op(Opcode.WRAP, b.sub(b.index[0], 1), 48))
    (after_low, after_high, _), (before_low, before_high, _) = bounds_of(b)
    assert (after_low.tolist(), after_high.tolist()) == (((FIRSTS + 1) % 48).tolist(), ((LASTS + 1) % 48).tolist())
    assert (before_low.tolist(), before_high.tolist()) == (((FIRSTS - 1) % 48).tolist(), ((LASTS - 1) % 48).tolist())


@pytest.mark.parametrize(("unroll", "expected"), [(False, [(0, 200)]), (True, [(0, 0), (100, 100), (200, 200)])])
def test_a_short_loop_has_an_interval_for_each_iteration_if_it_is_unrolled(unroll, expected):
    b = ir.KernelBuilder("planes", 1)
    data = b.buffer("data", Type.I32)
    b.for_(0, 3, lambda plane: [b.load(data, b.add(b.mul(plane, 100), b.index[0]))][:0])
    assert [(low[0], high[0]) for low, high, _ in bounds_of(b, unroll=unroll)] == expected
