"""Each operation against exact arithmetic, both as lanes and for an item that runs alone."""

import itertools
import math
import operator

import mpmath
import numpy as np
import pytest
from sim_rig import Rig, elementwise

from anabranch import ir
from anabranch.ir import Opcode, Type

INTEGERS = [Type.I32, Type.I64, Type.U32, Type.U64]
FLOATS = [Type.F32, Type.F64]
SPECIALS = [0.0, -0.0, 1.0, -1.5, 2.5, 0.1, 1e-45, 3e38, math.inf, -math.inf, math.nan]


def compute(opcode, result, *columns):
    """The results as lanes, which must have the same bits as those of lone items."""
    types = [Type.of(column.dtype) for column in columns]
    kernel = elementwise(lambda b, *args: b.operation(opcode, args, result), result, *types)
    rig, out = Rig(), np.zeros(len(columns[0]), result.dtype)
    rig.run(kernel, out.shape, *columns, out)
    for lane in range(0, len(out), 7):
        alone = np.zeros(1, result.dtype)
        rig.run(kernel, (1,), *[column[lane : lane + 1] for column in columns], alone)
        assert_same(alone, out[lane : lane + 1])
    return out


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    numbers = expected == expected
    assert actual[numbers].tobytes() == expected[numbers].tobytes()


def pairs(values, type):
    return [np.array(column, type.dtype) for column in zip(*itertools.product(values, repeat=2), strict=True)]


def edges(type):
    return sorted({type.coerce(n) for n in (0, 1, 4, 11, 31, 63, -1, -4, -11, type.lowest, type.highest)})


def quot(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("type", INTEGERS, ids=str)
def test_integer_operations_are_pythons_wrapped(type):
    def divisible(a, b):
        return b != 0 and (a, b) != (type.lowest, -1)

    for opcode, exact, defined in [
        *((Opcode(f.__name__.strip("_")), f, None) for f in (operator.add, operator.sub, operator.mul, min, max)),
        *((Opcode(f.__name__.strip("_")), f, None) for f in (operator.and_, operator.or_, operator.xor)),
        (Opcode.QUOT, quot, divisible),
        (Opcode.REM, lambda a, b: a - b * quot(a, b), divisible),
        (Opcode.FLOORDIV, operator.floordiv, lambda a, b: b != 0),
        (Opcode.MOD, operator.mod, lambda a, b: b != 0),
        (Opcode.SHL, operator.lshift, lambda a, b: 0 <= b < type.bits),
        (Opcode.SHR, operator.rshift, lambda a, b: 0 <= b < type.bits),
    ]:
        left, right = pairs(edges(type), type)
        for a, b, got in zip(left.tolist(), right.tolist(), compute(opcode, type, left, right).tolist(), strict=True):
            if defined is None or defined(a, b):
                assert got == type.coerce(exact(a, b)), (opcode, a, b)
            else:
                assert got > 1 << 30, "an unspecified result must not look plausible"


@pytest.mark.parametrize("type", INTEGERS, ids=str)
def test_unary_integer_operations(type):
    values = edges(type)
    for opcode, exact in [
        (Opcode.NEG, operator.neg),
        (Opcode.ABS, abs),
        (Opcode.NOT, operator.invert),
        (Opcode.POPCOUNT, lambda a: (a % (1 << type.bits)).bit_count()),
    ]:
        assert compute(opcode, type, np.array(values, type.dtype)).tolist() == [type.coerce(exact(a)) for a in values]


@pytest.mark.parametrize("type", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "copysign", "fmod"])
def test_float_arithmetic_is_numpys(type, name):
    left, right = pairs(SPECIALS, type)
    got = compute(Opcode(name), type, left, right)
    with np.errstate(all="ignore"):
        ufunc = getattr(np, {"sub": "subtract", "mul": "multiply", "div": "divide"}.get(name, name))
        assert_same(got, ufunc(left, right))


@pytest.mark.parametrize("source", FLOATS, ids=str)
@pytest.mark.parametrize("type", INTEGERS, ids=str)
def test_floats_saturate_and_convert(source, type):
    values = np.array([*SPECIALS, -0.9, -1.0, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, -(2.0**63), 2.0**64], source.dtype)
    saturated, converted = (compute(opcode, type, values).tolist() for opcode in (Opcode.SATURATE, Opcode.CONVERT))
    for x, clamped, plain in zip(values.tolist(), saturated, converted, strict=True):
        assert clamped == (0 if math.isnan(x) else int(min(max(x, type.lowest), type.highest)))
        if type.lowest - 1 < x < type.highest + 1:
            assert plain == int(x)
        else:
            assert plain not in (0, type.lowest, type.highest)


def test_a_long_integer_is_rounded_to_float32_once():
    values = np.array([2**60 + 2**36 + 1, 2**60 + 2**36], np.int64)
    assert compute(Opcode.CONVERT, Type.F32, values).tolist() == [2.0**60 + 2.0**37, 2.0**60]


@pytest.mark.parametrize(
    ("type", "a", "b", "c", "expected"),
    [
        (Type.F64, 0.1, 10.0, -1.0, 2.0**-54),
        (Type.F64, 1e308, 10.0, -math.inf, -math.inf),
        (Type.F64, 1e308, -10.0, 1.0, -math.inf),
        (Type.F64, 1e308, 2.0, -1e308, 1e308),
        (Type.F64, -0.0, 1.0, -0.0, -0.0),
        (Type.F32, 1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80, 1 + 2.0**-11 + 2.0**-23),
    ],
)
def test_fma_rounds_once(type, a, b, c, expected):
    columns = [np.full(2, x, type.dtype) for x in (a, b, c)]
    assert_same(compute(Opcode.FMA, type, *columns), np.full(2, expected, type.dtype))


@pytest.mark.parametrize("type", FLOATS, ids=str)
@pytest.mark.parametrize("opcode", sorted(ir.MATHS))
def test_maths_is_within_the_documented_bounds(type, opcode):
    ulps = 4 if (opcode, type) == (Opcode.ERFC, Type.F64) else 2
    exact = {"exp2": lambda x: 2**x, "log2": lambda x: mpmath.log(x, 2), "pow": mpmath.power}.get(opcode)
    exact = exact or getattr(mpmath, opcode)
    low, high = (0.001, 0.999) if opcode in ("asin", "acos", "atanh") else (1.001, 8.0)
    arity = 2 if opcode in ("fmod", "pow", "atan2", "hypot") else 1
    columns = np.random.default_rng(0).uniform(low, high, (arity, 20)).astype(type.dtype)
    with mpmath.workprec(120):
        for got, args in zip(compute(opcode, type, *columns), columns.T.tolist(), strict=True):
            assert abs(float(got) - exact(*map(mpmath.mpf, args))) <= ulps * float(np.spacing(abs(got))), args
    compute(opcode, type, *pairs(SPECIALS, type)[:arity])  # A warning would fail the test.


def test_a_uniform_power_of_one_half_is_not_a_square_root():
    out = np.zeros(2)
    kernel = elementwise(lambda b, x: b.op(Opcode.POW, x, 0.5), Type.F64, Type.F64)
    Rig().run(kernel, (2,), np.array([-0.0, -math.inf]), out)
    assert_same(out, np.array([0.0, math.inf]))


def test_small_elements_widen_and_wrap_and_any_byte_is_a_bool():
    out = np.zeros(3, np.uint8)
    Rig().run(elementwise(lambda b, x: b.mul(x, 3), Type.U8, Type.I8), (3,), np.array([-128, -1, 100], np.int8), out)
    assert out.tolist() == [128, 253, 44]
    flags = np.array([0, 1, 200], np.uint8).view(bool)
    Rig().run(elementwise(lambda b, x: b.xor(x, True), Type.BOOL, Type.BOOL), (3,), flags, out.view(bool))
    assert out.tolist() == [1, 0, 0]
