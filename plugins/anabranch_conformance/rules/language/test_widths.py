"""Numbers on every device, however few its capabilities: the width of Python's, and how close floats must come."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import check_values
from anabranch_conformance.support.capabilities import FLOATS, require_dtypes
from anabranch_conformance.support.maths.measuring import assert_within

pytestmark = pytest.mark.usefixtures("device")

MOST_ULP = 4


def test_python_ints_have_64_bits_or_else_32(device):
    bits = 64 if "int64" in device.capabilities else 32
    lowest = -(2 ** (bits - 1))
    expected = {"low": lowest, "low - 1 > 0": True, "-low": lowest, "low // -1": lowest, "low % -1": 0}
    expected |= {f"one << {bits}": 0, f"low >> {bits - 1}": -1, "int(big) == low - 1": True, "int(-big)": lowest}
    check_values(expected, f"one = int(i32)\nlow = one << {bits - 1}", i32=np.int32(1), big=np.float32(2.0**70))


def test_python_floats_have_64_bits_or_else_32(device):
    """An argument is rounded on the host, so this needs no arithmetic."""

    @ab.kernel
    def same(out, a, b):
        out[0] = a == b

    same[1](out := np.full(1, 9, np.int32), 1.0, 1 + 2**-30)
    assert out[0] == ("float64" not in device.capabilities)


def test_32_bit_integers_keep_their_type_and_compare_exactly():
    expected = {"i32 + 2147483647": -(2**31), "u32 - 2 > 0": True, "-i32 < u32": True, "-i32 == -u32": False}
    expected |= {"-u32 >> 31": 1, "-i32 >> 31": -1, "-u32 // 2 == 2147483647": True, "-u32 > i": True}
    check_values(expected, i32=np.int32(1), u32=np.uint32(1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic_is_close_even_without_strict_math(device, dtype):
    require_dtypes(device, dtype)

    @ab.kernel
    def compute(out, a, b):
        i = ab.index()
        out[0, i], out[1, i], out[2, i], out[3, i] = a[i] + b[i], a[i] - b[i], a[i] * b[i], a[i] / b[i]
        out[4, i] = np.sqrt(abs(a[i]))

    random = np.random.default_rng(0)
    a, b = (random.standard_normal((2, 1000)) * 2.0 ** random.integers(-20, 20, (2, 1000))).astype(dtype)
    compute[a.size](out := np.zeros((5, a.size), dtype), a, b)
    expected = {"add": a + b, "subtract": a - b, "multiply": a * b, "divide": a / b, "sqrt": np.sqrt(abs(a))}
    for found, (name, wanted) in zip(out, expected.items(), strict=True):
        assert_within(MOST_ULP, name, [a, b], found, (wanted.astype(float), np.zeros(a.size)))


def test_float_division_floors_even_without_strict_math():
    expected = {"a // b": 2.0, "-a // b": -3.0, "a % b": 1.5, "-a % b": 0.5, "a % -b": -0.5, "np.fmod(-a, b)": -1.5}
    check_values(expected, a=np.float32(5.5), b=np.float32(2))
