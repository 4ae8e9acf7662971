"""Operations that a target lacks give the same results when they are expanded into basic ones."""

import itertools

import numpy as np
import pytest

from anabranch import codegen, ir
from anabranch.ir import Opcode, Type

EDGES = [0, 1, -1, 2, -2, 7, -7, 31, 2**31 - 1, -(2**31), 2**31, 2**32 - 1]
TARGET = codegen.Target(
    backend="plain",
    arch="plain",
    toolchain="",
    capabilities=frozenset({"float64", "int64"}),
    limits=codegen.Limits(group_size=64, shared_bytes=1024, allocation_bytes=1024),
)


def lowered_value(opcode, operands, type):
    """Return what an operation on constants gives once it is lowered to basic ones."""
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
