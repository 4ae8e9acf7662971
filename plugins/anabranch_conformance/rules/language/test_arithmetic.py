"""Each operation on each dtype, at the values where it tends to go wrong."""

import itertools

import numpy as np
import pytest

from anabranch_conformance.probing import check_expressions, check_values, result_arrays, usable
from anabranch_conformance.samples import edge_values
from anabranch_conformance.support.capabilities import FLOATS, INTEGERS, require_dtypes, supported_dtypes

pytestmark = pytest.mark.usefixtures("device")

COMPARISONS = [f"a {symbol} b" for symbol in ("<", "<=", ">", ">=", "==", "!=")]
CHOICES = ["min(a, b)", "max(a, b)", "a and b", "a or b", "a if a < b else b", "not a", "bool(a)"]


def every_pair(dtype):
    a, b = zip(*itertools.product(edge_values(dtype), repeat=2), strict=True)
    return {"a": np.array(a), "b": np.array(b)}


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators(device, dtype):
    require_dtypes(device, dtype)
    binary = [f"a {symbol} b" for symbol in ("+", "-", "*", "&", "|", "^", "<<", ">>")]
    dividing = ["a // divisor", "a % divisor", "divmod(a, divisor)[0]", "divmod(a, divisor)[1]"]
    others = ["-a", "+a", "~a", "abs(a)", "a ** (b & 63)", "pow(a, b & 3)", "np.bitwise_count(a)", "np.sign(a)"]
    others += ["np.minimum(a, b)", "np.maximum(a, b)", "np.clip(a, min(b, divisor), divisor)"]
    check_expressions(
        [*binary, *dividing, *others, *COMPARISONS, *CHOICES], "divisor = b + (b == 0)", **every_pair(dtype)
    )


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integer_operators_with_a_constant(device, dtype):
    """Compilers turn these into shifts, masks and multiplications."""
    require_dtypes(device, dtype)
    limits = np.iinfo(dtype)
    divisors = [1, 2, 3, 7, 8, 1000, limits.max // 4 + 1, min(limits.max, 2**63 - 1)]
    divisors += [-1, -2, -7, -8, limits.min] * (limits.min < 0)
    expressions = [f"a {symbol} {divisor}" for symbol in ("//", "%", "*") for divisor in divisors]
    expressions += [f"a {symbol} {count}" for symbol in ("<<", ">>") for count in (0, 1, 31, 32, 63, 64, 100)]
    expressions += [f"a ** {exponent}" for exponent in (0, 1, 2, 3, 13)]
    check_expressions(expressions, a=np.tile(edge_values(dtype), 5))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators(device, dtype):
    require_dtypes(device, dtype)
    binary = [f"a {symbol} b" for symbol in ("+", "-", "*", "/", "//", "%")]
    others = ["-a", "+a", "abs(a)", "divmod(a, b)[0]", "divmod(a, b)[1]", "a * b + a", "a - b * b"]
    check_expressions([*binary, *others, *COMPARISONS, *CHOICES], **every_pair(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators_with_a_constant(device, dtype):
    """What holds for real numbers does not hold for NaN, infinities and zeros."""
    require_dtypes(device, dtype)
    expressions = ["a + 0.0", "a - 0.0", "0.0 - a", "a * 0.0", "a * 1.0", "a * -1.0", "a - a", "a / a", "a == a"]
    expressions += ["a / 3.0", "a / 2.0", "a / 0.0", "a + 0.1 + 0.2", "a * 0.1 * 10.0", "not a < 1.0", "-(a - 1.0)"]
    expressions += ["a % 1.0", "a % -2.5", "a // 0.1", "a + 0", "min(a, 0.0 * a)"]
    check_expressions(expressions, a=np.tile(edge_values(dtype), 5))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_float_functions(device, dtype):
    require_dtypes(device, dtype)
    unary = [f"np.{name}(a)" for name in ("sqrt", "floor", "ceil", "trunc", "rint", "sign", "abs")]
    unary += [f"math.{name}(a)" for name in ("sqrt", "floor", "ceil", "trunc", "fabs")] + ["round(a)", "int(a)"]
    tests = [f"{module}.{name}(a)" for module in ("np", "math") for name in ("isnan", "isinf", "isfinite")]
    binary = [f"{module}.{name}(a, b)" for module in ("np", "math") for name in ("fmod", "copysign")]
    # NumPy leaves open which of two zeros these give, and adding zero hides it.
    selecting = [f"np.{name}(a, b) + 0" for name in ("minimum", "maximum", "fmin", "fmax")]
    check_expressions([*unary, *tests, *binary, *selecting, "np.clip(a, -abs(b), abs(b)) + 0"], **every_pair(dtype))


@pytest.mark.needs("small-ints")
def test_bool_operators():
    binary = [f"a {symbol} b" for symbol in ("+", "-", "*", "&", "|", "^", "<<", ">>")]
    columns = {name: np.tile(column, 40) for name, column in every_pair("bool").items()}
    check_expressions([*binary, "-a", "abs(a)", "a + a + a", *COMPARISONS, *CHOICES], **columns)


def mixed_expressions(left, right, name, widest):
    kinds = {np.dtype(left).kind, np.dtype(right).kind}
    expressions = [f"a {symbol} {name}" for symbol in ("<", ">=", "==")]
    if f"u{widest}" in (left, right) and {left, right} & {"int32", "int64"}:
        return expressions
    expressions += [f"a {symbol} {name}" for symbol in "+*/"] + [f"{name} - a"]
    if "f" not in kinds:
        expressions += [f"a // ({name} | 1)", f"{name} % (a | 1)", f"a ^ {name}", f"a >> ({name} % 70)"]
    return expressions


@pytest.mark.parametrize("left", ["bool", "int8", "int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_operands_of_two_dtypes(device, left):
    def some(dtype):
        values = edge_values(dtype)
        return random.choice(values[usable(values)], 200)

    require_dtypes(device, left)
    random, (whole, real) = np.random.default_rng(0), (array.dtype.name for array in result_arrays(0, 0))
    rights = [right for right in supported_dtypes(device) if right not in (left, "int8", "uint8", "uint16")]
    columns = {f"b_{right}": some(right) for right in rights}
    expressions = [text for right in rights for text in mixed_expressions(left, right, f"b_{right}", whole)]
    expressions += [f"a {symbol} {weak}" for symbol in ("+", "*", "/", "<", "==") for weak in ("whole", "real")]
    columns |= {"whole": some(whole), "real": some(real)}
    check_expressions(expressions, "whole, real = int(whole), float(real)", a=some(left), **columns)


def test_division_floors_where_c_would_truncate():
    expected = {"-a // b": -3, "-a % b": 1, "a // -b": -3, "a % -b": -1, "-a // -b": 2, "-a % -b": -3}
    check_values(expected, a=np.int32(11), b=np.int32(4))


def test_round_gives_an_int_with_ties_to_even():
    expected = {"round(x)": 2, "round(x + 1)": 4, "round(-x)": -2, "round(x - 2)": 0, "round(x) << 20": 2 << 20}
    check_values(expected, x=np.float32(2.5))


@pytest.mark.needs("ieee-specials")
def test_min_and_max_are_pythons():
    nan = float("nan")
    expected = {"min(nan, x)": nan, "min(x, nan)": 1.0, "max(nan, x)": nan, "max(x, nan)": 1.0, "min(x, nan, -x)": -1.0}
    expected |= {
        "np.minimum(x, nan)": nan,
        "np.fmin(nan, x)": 1.0,
        "min(x - x, -(x - x))": 0.0,
        "max(-(x - x), 0.0)": -0.0,
    }
    check_values(expected, x=np.float32(1), nan=np.float32(nan))
