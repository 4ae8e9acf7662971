"""Result types are NumPy's, but for the listed departures. A type shows in where a value wraps or rounds."""

import math

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import ROW, check_values, refusal

pytestmark = [pytest.mark.usefixtures("device"), pytest.mark.needs("int64", "float64")]

THIRD32, THIRD64 = np.float32(1) / np.float32(3), 1 / 3
INT32_MAX = 2**31 - 1
ONES = {"f32": np.float32(1), "f64": np.float64(1), "i32": np.int32(1), "u32": np.uint32(1), "i64": np.int64(1)}


def float_types(float32=(), float64=(), weak=()):
    """Returns expectations for expressions that all equal one. A weak float yields to float32, and float64 does not."""
    expected = {f"({text}) / 3": THIRD32 for text in float32}
    expected |= {f"({text}) * f32 / 3": THIRD64 for text in float64}
    return expected | {f"({text}) / 3": THIRD64 for text in weak} | {f"({text}) * f32 / 3": THIRD32 for text in weak}


def integer_types(int32=(), int64=(), weak=()):
    """Returns expectations for expressions that all equal one."""
    expected = {f"({text}) + {INT32_MAX}": -(2**31) for text in int32}
    expected |= {f"({text}) * i32 + {INT32_MAX}": 2**31 for text in int64}
    expected |= {f"({text}) + {INT32_MAX}": 2**31 for text in weak}
    return expected | {f"({text}) * i32 + {INT32_MAX}": -(2**31) for text in weak}


@pytest.mark.needs("strict-math")
def test_float_results():
    float32 = ["f32 * 1.0", "f32 * 1", "f32 + (i - i)", "f32 * float(f64)", "f32 * True", "np.float32(f64)", "abs(f32)"]
    float32 += ["math.sqrt(f32)", "np.sqrt(f32)", "math.exp(f32 - 1)", "np.floor(f32)", "f32 ** 2", "math.fabs(f32)"]
    float64 = [
        "f32 * f64",
        "f32 * i32",
        "f32 * i64",
        "i32 * 1.0",
        "i32 / i32",
        "i32 / 1",
        "np.float64(1)",
        "np.sqrt(1.0)",
    ]
    float64 += ["np.sqrt(i32)", "np.sqrt(i - i + 1)"]
    weak = ["1.0", "float(f32)", "(i + 1) / (i + 1)", "int(i32) * 1.0", "math.sqrt(f64)", "math.sqrt(i32)"]
    check_values(float_types(float32, float64, weak), **ONES)


def test_integer_results():
    int32 = ["i32", "i32 * 1", "i32 + (i - i)", "i32 * True", "abs(i32)", "np.int32(i64)", "i32 << 0", "i32 // 1"]
    int64 = ["i64", "i32 * i64", "i32 * u32", "np.int64(1)", "np.minimum(i + 1, 1)"]
    weak = ["i - i + 1", "int(i32)", "round(f32)", "math.floor(f32)", "math.ceil(f64)", "(f32 > 0) * 1"]
    weak += ["len(ints) // ints.shape[0]", f"ab.grid_size() // {ROW}", "ints.ndim - 1"]
    check_values(integer_types(int32, int64, weak) | {"u32 - 2": 2**32 - 1, "-u32": 2**32 - 1}, **ONES)


@pytest.mark.needs("strict-math")
def test_a_literal_is_not_narrowed_on_its_way():
    expected = {"f64 * 0.1": 0.1, "f32 * 0.1": np.float32(0.1), "tenth * f64": 0.1, "f64 * (0.1 + 0.2)": 0.1 + 0.2}
    check_values(expected | {"f32 * 0.1 == 0.1": True, "f64 * 16777217": 16777217.0}, "tenth = 0.1", **ONES)


@pytest.mark.needs("strict-math")
def test_plain_scalar_arguments_are_weak_and_numpy_ones_are_not():
    @ab.kernel(math="strict")
    def scale(out, x, factor):
        out[0] = x[0] * factor

    out = np.zeros(1)
    for x, factor in [
        (np.float32(3), 0.1),
        (np.float32(3), np.float64(0.1)),
        (np.float64(3), 0.1),
        (np.int32(3), 2**20),
    ]:
        scale[1](out, np.array([x]), factor)
        assert out[0] == x * factor


def test_a_variable_has_the_type_last_assigned():
    prelude = "x = i32\nfirst = x + 2147483647\nx = int(x)\nsecond = x + 2147483647\nx = x / 2"
    check_values({"first": -(2**31), "second": 2**31, "x": 0.5}, prelude, **ONES)


def test_comparisons_of_integers_are_exact():
    expected = {
        "minus < u64": True,
        "minus == u64": False,
        "minus < u32": True,
        "u32 == minus": False,
        "u32 > -1": True,
    }
    expected |= {"u64 > 9223372036854775807": True, "minus < 2**40": True, "minus == int(u32)": False, "u64 > i": True}
    check_values(expected, minus=np.int32(-1), u32=np.uint32(2**32 - 1), u64=np.uint64(2**64 - 1))


@pytest.mark.needs("small-ints")
def test_small_integers_and_bools_compute_as_python_ints():
    expected = {"a - b": -197, "b * b * b * b * b": 200**5, "-a": -3, "~b": -201, "abs(low)": 128, "b << 40": 200 << 40}
    expected |= {"np.uint8(b) + np.uint8(b)": 400, "yes + yes": 2, "-yes": -1, "yes - (a < b) - yes": -1, "total": 600}
    prelude = "total = 0\nfor k in range(a):\n    total += b"
    check_values(expected, prelude, a=np.uint8(3), b=np.uint8(200), low=np.int8(-128), yes=np.True_)


def test_python_ints_wrap_at_64_bits_and_when_they_meet_32():
    expected = {
        "top + 1": -(2**63),
        "top * 2": -2,
        "-(top + 1)": -(2**63),
        "(top + 1) // -1": -(2**63),
        "(top + 1) % -1": 0,
    }
    expected |= {"i32 + big": 6, "u32 * -big": 2**32 - 5, "i32 < big": True}
    check_values(expected, "top, big = int(high), int(i64) * 2**32 + 5", high=np.int64(2**63 - 1), **ONES)


@pytest.mark.needs("strict-math")
def test_floats_are_promoted_where_paths_meet():
    prelude = """
        if i >= 0:
            mixed, partly_weak, whole = f32, 1.0, 1
        else:
            mixed, partly_weak, whole = f64, f32, f32
        total = 0.0
        for k in range(i32):
            before = total + 0.1
            total = before * f32
    """
    float32 = ["partly_weak", "whole", "1.0 if i >= 0 else f32", "min(1.0, f32 + 1)", "0.0 * i or f32", "max(f32, 0)"]
    float64 = ["mixed", "f32 if i >= 0 else f64", "min(f32, f64 + 1)", "f64 and f32", "max(f32, i32 - 1)"]
    check_values(float_types(float32, float64) | {"total": np.float32(0.1)}, prelude, **ONES)


def test_integers_take_a_type_that_holds_both_where_paths_meet():
    prelude = """
        count = 0
        for k in range(i32):
            count += i32
        either = i32
        if i < 0:
            either = i
    """
    int32 = ["count", "1 if i >= 0 else i32", "max(i32, 0)", "i32 or 5"]
    int64 = ["i32 if i >= 0 else i64", "i32 if i >= 0 else u32", "min(i32, u32)"]
    weak = ["either", "min(i32, i + 1)", "i32 if i >= 0 else i", "i64 if i >= 0 else i"]
    held = {"min(-i32, u32)": -1, "max(-i32, -u32)": 2**32 - 1, "max(i32, (i + 1) << 40) >> 40 > 0": True}
    check_values(integer_types(int32, int64, weak) | held, prelude, **ONES)


def test_long_and_negative_shifts_give_zero_or_minus_one():
    expected = {
        "i32 << 32": 0,
        "i32 << -i32": 0,
        "-i32 >> 32": -1,
        "-i32 >> -i32": -1,
        "i32 >> -i32": 0,
        "-u32 >> 32": 0,
    }
    check_values(expected | {"i64 << 64": 0, "(i + 1) << (i + 64)": 0, "(-i - 1) >> (-i - 1)": -1}, **ONES)


def test_a_python_int_to_a_constant_negative_power_is_a_float():
    check_values(
        {"two ** -1": 0.5, "two ** -3": 0.125, "pow(-two, -2)": 0.25, "2 ** -1": 0.5}, "two = int(i32) + 1", **ONES
    )


@pytest.mark.needs("strict-math")
def test_division_and_comparison_convert_integers_to_float_first():
    expected = {"odd / 1": 2.0**53, "odd == 2.0**53": True, "odd > 2.0**53": False, "(odd + 2) / 3": (2.0**53 + 4) / 3}
    check_values(expected, "odd = int(i64) + 2**53", **ONES)


@pytest.mark.needs("strict-math")
def test_a_python_int_is_rounded_to_float32_once():
    check_values({"int(np.float32(past_a_tie))": 2**60 + 2**37}, "past_a_tie = int(i64) + 2**60 + 2**36", **ONES)


@pytest.mark.needs("ieee-specials")
def test_float_errors_raise_nothing():
    expected = {
        "1 / zero": math.inf,
        "-1.0 / float(zero)": -math.inf,
        "zero / zero": math.nan,
        "1 / int(zero)": math.inf,
    }
    expected |= {"math.sqrt(zero - 1)": math.nan, "math.log(zero)": -math.inf, "math.exp(zero + 1000)": math.inf}
    check_values(
        expected | {"(zero - 8) ** 0.5": math.nan, "1.0 % zero": math.nan, "1.0 // zero": math.inf}, zero=np.float64(0)
    )


@pytest.mark.needs("strict-math")
def test_float_type_narrows_only_what_nobody_asked_for():
    expected = {"(i - i + 1) / 3": THIRD32, "i32 / 3": THIRD32, "i32 * 0.1": np.float32(0.1), "f32 * i64 / 3": THIRD32}
    expected |= {"f64 / 3": THIRD64, "np.float64(i32) / 3": THIRD64, "f64 * 0.1": 0.1}
    check_values(expected, options={"float_type": ab.float32}, **ONES)


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = ~(i > 0)  # here",
        "out[i] = i32[i] + 2**31  # here",
        "out[i] = u32[i] + -1  # here",
        "out[i] = i + 2**64  # here",
        "out[i] = u64[i] + i32[i]  # here",
        "out[i] = i64[i] * u64[i]  # here",
        "out[i] = min(u64[i], i)  # here",
        "out[i] = u64[i] if i else i32[i]  # here",
    ],
)
def test_numbers_with_no_type_are_refused(body):
    refusal(body, u64=np.uint64(1), **ONES)
