"""What the front end alone decides about the functions of numbers: types, constants, modes, faults and errors."""

import math
from fractions import Fraction

import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab
from anabranch import ir
from anabranch.frontend.library.routines import floats

# A Python number takes the type of a float32 or an int32 that it meets, and a NumPy scalar does not.
TYPES = {
    "math.gamma(x[i])": "float32",
    "math.gamma(n[i]) * x[i]": "float32",
    "math.lgamma(np.float64(x[i])) * x[i]": "float32",
    "math.frexp(x[i])[1]": "int64",
    "math.frexp(x[i])[1] + n[i]": "int32",
    "np.frexp(x[i])[1]": "int32",
    "np.modf(n[i])[0] * x[i]": "float64",
    "np.ldexp(x[i], u[i])": "float32",
    "np.ldexp(1.0, i) * x[i]": "float64",
    "math.ldexp(1.0, n[i]) * x[i]": "float32",
    "np.logaddexp(x[i], 1)": "float32",
    "np.heaviside(n[i], x[i])": "float64",
    "np.float_power(x[i], 2)": "float64",
    "np.gcd(n[i], 6)": "int32",
    "np.gcd(i, 6) + n[i]": "int64",
    "math.gcd(u[i], n[i]) + n[i]": "int32",
    "math.isqrt(u[i])": "int64",
    "round(x[i], 1)": "float32",
    "round(i / 3, 1) * x[i]": "float32",
    "np.round(i / 3, 1) * x[i]": "float64",
    "round(n[i], -1)": "int32",
    "u[i].bit_length() + n[i]": "int32",
    "np.isclose(n[i], 1)": "bool",
}


@pytest.mark.parametrize(("expression", "dtype"), TYPES.items())
def test_result_types(expression, dtype):
    translate(f"if ({expression}).dtype != np.{dtype}:\n    wrong_type()")


def test_pythons_functions_of_constants_are_constants():
    size = "math.gcd(12, 18) + math.isqrt(17) + math.frexp(8.0)[1] + pow(3, -1, 7) + round(25, -1) + (5).bit_length()"
    (memory,) = [
        m for m in translate(f"p = ab.private({size}, np.int32)").kernel.memories if m.space is ir.Space.PRIVATE
    ]
    assert memory.size == 6 + 4 + 4 + 5 + 20 + 3


@pytest.mark.parametrize(
    ("expression", "code", "words"),
    [
        ("math.gcd(x[i], 2)", "bad-operand", "`gcd` needs an integer"),
        ("math.ldexp(x[i], x[i])", "bad-operand", "`ldexp` needs an integer"),
        ("pow(x[i], 2, 5)", "bad-operand", "`pow` needs an integer"),
        ("x[i].bit_length()", "bad-operand", "`bit_length` needs an integer"),
        ("math.gamma(None)", "bad-operand", "`gamma` needs a number"),
        ("math.gamma(x[i], 1)", "bad-call", "wrong arguments for `gamma`"),
        ("math.isclose(x[i], 1, 0.1)", "bad-call", "wrong arguments for `isclose`"),
        ("math.dist((1, 2), (x[i],))", "bad-shape", "not of 2 and 1"),
        ("np.nan_to_num(x[i], copy=False)", "bad-call", "cannot change its argument"),
    ],
)
def test_a_mistake_is_an_error_at_the_call(expression, code, words):
    with pytest.raises(ab.CompileError, match=words) as caught:
        translate(f"y = {expression}")
    assert (caught.value.code, caught.value.location.text) == (code, expression)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("math.isqrt(n[0] - 7)", "negative number -1"),
        ("pow(2, 2, n[0] - 6)", "modulus of `pow` is zero"),
        ("pow(4, -1, n[0])", "4 has no inverse modulo 6"),
        ("math.isclose(1, 2, abs_tol=-n[0])", "tolerance"),
    ],
)
def test_what_python_refuses_is_a_value_error_at_the_call(expression, words):
    kernel = ab.kernel_from_source(f"def refuse(n):\n    n[0] = {expression}\n")
    with ab.device("sim"), pytest.raises(ValueError, match=words) as caught:
        kernel[1](np.array([6]))
    assert isinstance(caught.value, ab.KernelError)
    assert caught.value.location.text == expression


def test_32_bits_are_enough():
    calls = "math.gamma(v) + math.lgamma(v) + math.ldexp(*math.frexp(v)) + math.nextafter(v, 0) + round(i / 3, i)"
    calls += " + math.isclose(v, 1) + math.lcm(i, 6) + math.isqrt(i) + pow(i, i, 7) + round(i, -i)"
    kernel = translate(f"v = x[i]\nx[i] = {calls}", arrays="x", without=("float64", "int64")).kernel
    assert {value.type.bits for value in kernel.body.walk() if isinstance(value, ir.Value)} <= {32, ir.Type.BOOL.bits}


def test_neither_fast_math_nor_a_narrow_float_type_costs_a_float64_its_digits():
    @ab.kernel(math="fast", float_type=ab.float32)
    def apply(out, x):
        i = ab.index()
        out[i, 0], out[i, 1] = math.gamma(x[i]), math.lgamma(x[i])
        out[i, 2], out[i, 3] = math.ldexp(x[i], -1070), math.remainder(x[i], 0.1)

    x = np.array([1e-310, 0.3, -4.5, 23, 170.5, -170.5])
    with ab.device("cpu"):
        apply[6](out := np.zeros((6, 4)), x)
    gammas = [math.inf, *map(math.gamma, x[1:])]
    np.testing.assert_allclose(out[:, :2].T, [gammas, [math.lgamma(v) for v in x]], rtol=1e-14)
    assert out[3, 0] == math.factorial(22)
    assert out[:, 2:].tolist() == [[math.ldexp(v, -1070), math.remainder(v, 0.1)] for v in x]


def test_lgamma_keeps_its_digits_near_its_zeros():
    @ab.kernel
    def apply(x):
        x[ab.index()] = math.lgamma(x[ab.index()])

    step = 2.0**-50
    with ab.device("sim"):
        apply[4](x := np.array([1, 2, 1 + step, 2 - step]))
    np.testing.assert_allclose(x, [0, 0, -np.euler_gamma * step, (np.euler_gamma - 1) * step], rtol=2e-15)


@pytest.mark.parametrize("device", ["sim", "cpu"])
def test_fma_rounds_once(device):
    fma = getattr(math, "fma", floats.fma)

    @ab.kernel(math="strict")
    def apply(out, x, y, z):
        i = ab.index()
        out[i] = fma(x[i], y[i], z[i])

    random = np.random.default_rng(0)
    # Products that are ties, tipped by a tiny addend; addends that cancel; and subnormal results that are nearly ties.
    x, y = np.ldexp(random.integers(1 << 26, 1 << 27, (2, 300)) | 1, -27)
    z = np.ldexp(random.integers(-3, 4, 300), random.integers(-200, 9, 300))
    z[100:200] = -(x * y)[100:200]
    x[200:], y[200:] = np.ldexp(1 + random.integers(-2, 3, (2, 100)) * 2.0**-52, [[-60], [-1015]])
    z[200:] = np.ldexp(random.integers(-999, 999, 100), -1074)
    with ab.device(device):
        apply[300](out := np.zeros(300), x, y, z)
    assert out.tolist() == [float(Fraction(a) * Fraction(b) + Fraction(c)) for a, b, c in zip(x, y, z, strict=True)]


def test_functions_that_are_a_few_steps_on_others_and_functions_of_rows():
    def apply(out, x, y):
        i = ab.index()
        out[i, 0], out[i, 1] = np.logaddexp2(x[i], y[i]), np.float_power(abs(x[i]), 0.25)
        out[i, 2], out[i, 3] = math.dist((x[i], 1), (y[i], 3)), math.dist(x, y)
        out[i, 4] = np.round(np.sinc(x), 2).sum() + np.frexp(y)[1].sum() + np.isclose(x, y).sum()

    x, y = np.array([0, 1.5, -2000, 3]), np.array([0, -0.25, -2001, 1e200])
    with ab.device("sim"):
        ab.kernel(apply)[4](out := np.zeros((4, 5)), x, y)
    expected = [np.logaddexp2(x, y), abs(x) ** 0.25, np.hypot(x - y, 2), np.full(4, 1e200), np.full(4, 0.79 + 675 + 1)]
    np.testing.assert_allclose(out.T, expected, rtol=1e-14)
