"""The interval rules, on random operands at their real width."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch import ir
from anabranch.codegen.analysis.intervals import fits, result_bounds
from anabranch.codegen.optimise.constant_folding import evaluate
from anabranch.ir import Opcode, Type

BINARY = [*map(Opcode, ("add", "sub", "mul", "min", "max", "and", "or", "xor", "shl", "shr"))]
DIVISIONS = [*map(Opcode, ("quot", "rem", "floordiv", "mod"))]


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
