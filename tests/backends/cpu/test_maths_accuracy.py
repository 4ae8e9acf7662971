"""Dense sweeps of the maths functions, and the exact results that users count on.

Run as a script, this prints the worst error of each function on as many points as its argument says.
"""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.support.maths import points
from anabranch_conformance.support.maths.decimals import NAMES
from anabranch_conformance.support.maths.measuring import assert_within, on_host, reference, run, ulp_errors
from anabranch_cpu.processors import Processor

FLOATS = ("float32", "float64")
POINTS = 200_000
LONG_DOUBLE_IS_WIDER = np.finfo(np.longdouble).nmant > 60

every_function = pytest.mark.parametrize("name", NAMES)
both_widths = pytest.mark.parametrize("dtype", FLOATS)


@pytest.fixture(autouse=True)
def on_cpu():
    with ab.device("cpu"):
        yield


def sweep(name, dtype, count, seed=1):
    """Arguments with their true values. There are fewer where only decimal arithmetic is precise enough."""
    quick = dtype == "float32" or (LONG_DOUBLE_IS_WIDER and name not in ("erf", "erfc"))
    spread = points.spread(name, dtype, count if quick else count // 50, seed)
    args = [np.concatenate(parts) for parts in zip(spread, points.special(name, dtype), strict=True)]
    if dtype == "float32" or not quick:
        return args, reference(name, args)
    return args, (on_host(name, args, np.longdouble), np.zeros(len(args[0])))


def apply(name, dtype, *args):
    return run(name, [np.array(arg, dtype, ndmin=1) for arg in np.broadcast_arrays(*args)])


@every_function
@both_widths
def test_within_four_ulp(name, dtype):
    args, want = sweep(name, dtype, POINTS)
    assert_within(0 if name == "fmod" else 4, name, args, run(name, args), want)


@every_function
@both_widths
def test_fast_mode_is_within_four_ulp_on_ordinary_arguments(name, dtype):
    random = np.random.default_rng(2)
    reach = 1 if name in ("asin", "acos", "atanh") else 30
    low = {"log": 0, "log2": 0, "log10": 0, "log1p": -1, "acosh": 1, "pow": 0}.get(name, -reach)
    args = [random.uniform(low, reach, 500).astype(dtype) for _ in range(2 if name in points.BINARY else 1)]
    assert_within(4, name, args, run(name, args, "fast"), reference(name, args))


@both_widths
def test_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(1.0, exponents)
    np.testing.assert_array_equal(apply("exp2", dtype, exponents), powers)
    np.testing.assert_array_equal(apply("pow", dtype, 2, exponents), powers)
    np.testing.assert_array_equal(apply("log2", dtype, powers), exponents)


@both_widths
def test_log10_of_a_power_of_ten_is_whole(dtype):
    last = int(np.log10(np.finfo(dtype).max))
    exponents = range(1 - last, last + 1)
    np.testing.assert_array_equal(apply("log10", dtype, [float(f"1e{k}") for k in exponents]), exponents)


@both_widths
def test_whole_powers_and_roots_are_exact(dtype):
    largest = 2 << np.finfo(dtype).nmant
    pairs = [(base, k) for base in range(-100, 101) for k in range(40) if abs(base) ** k <= largest]
    np.testing.assert_array_equal(apply("pow", dtype, *np.transpose(pairs)), [base**k for base, k in pairs])
    whole = np.arange(-255, 256)
    np.testing.assert_array_equal(apply("cbrt", dtype, whole**3), whole)
    np.testing.assert_array_equal(apply("pow", dtype, whole**2, 0.5), abs(whole))
    np.testing.assert_array_equal(apply("hypot", dtype, 3 * whole, 4 * whole), 5 * abs(whole))


@both_widths
def test_a_neutral_operand_changes_nothing(dtype):
    (x,) = points.spread("exp", dtype, 20_000)
    np.testing.assert_array_equal(apply("pow", dtype, x, 1), x)
    np.testing.assert_array_equal(apply("hypot", dtype, x, 0), abs(x))


@both_widths
@pytest.mark.parametrize(
    ("name", "x", "want"),
    [
        ("exp", 0, 1),
        ("log", 1, 0),
        ("log", math.e, 1),
        ("cos", 0, 1),
        ("cos", math.pi, -1),
        ("sin", math.pi / 2, 1),
        ("atan", 1, math.pi / 4),
        ("asin", 1, math.pi / 2),
        ("acos", -1, math.pi),
        ("tanh", 20, 1),
        ("erf", 6, 1),
    ],
)
def test_landmarks(name, x, want, dtype):
    assert apply(name, dtype, x)[0] == np.array(want, dtype)


@both_widths
@pytest.mark.parametrize(
    ("name", "centre", "reach"), [("sin", math.pi / 2, 1), ("cos", 0, 1), ("tanh", 12, 10), ("erf", 5, 3)]
)
def test_bounded_functions_never_pass_one(name, centre, reach, dtype):
    offsets = np.outer([1, 1e-3, 1e-7], np.linspace(-reach, reach, 50_001)).ravel()
    assert apply(name, dtype, centre + offsets).max() == 1
    assert abs(apply(name, dtype, -centre - offsets)).max() == 1


@pytest.mark.skipif(Processor.host().family != "x86_64", reason="only x86 has a level without fused multiply-add")
@pytest.mark.skipif("ANABRANCH_CPU_ARCH" in os.environ, reason="a level has been chosen already")
def test_all_of_this_holds_without_fused_multiply_add():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "not fast_mode"]
    environment = {**os.environ, "ANABRANCH_CPU_ARCH": "x86-64-v2"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def worst_error(name, dtype, count):
    args, want = sweep(name, dtype, count)
    return ulp_errors(run(name, args), *want).max()


if __name__ == "__main__":
    with ab.device("cpu"):
        for function in sys.argv[2:] or NAMES:
            print(
                f"{function:6}", *(f"{dtype} {worst_error(function, dtype, int(sys.argv[1])):.2f}" for dtype in FLOATS)
            )
