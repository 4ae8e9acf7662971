"""The functions of numbers that are written in the kernel language, against Python's own and NumPy's."""

import itertools
import math

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import differs
from anabranch_conformance.probing import usable
from anabranch_conformance.support.capabilities import FLOATS, require_dtypes
from anabranch_conformance.support.maths import points

# Each of these gives the very bits that it gives in plain Python.
EXACT = [
    *("np.frexp(x)[0]", "np.frexp(x)[1]", "np.ldexp(x, n)", "np.modf(x)[0]", "np.modf(x)[1]", "np.nextafter(x, y)"),
    *("np.heaviside(x, y)", "np.nan_to_num(x, nan=7.0, neginf=y)", "np.fix(x)", "np.isposinf(x)", "np.isneginf(x)"),
    *("np.isclose(x, y)", "np.isclose(x, y, 0.25, 0.5, equal_nan=True)", "math.remainder(x, y)", "x.is_integer()"),
]
ROUNDED = ["np.round(x, 2)", "round(x, -1)", "np.round(x, n)", "np.reciprocal(x)"]
ON_PYTHON_FLOATS = [
    "math.isclose(x, y)",
    "math.isclose(x, y, rel_tol=0.25, abs_tol=0.5)",
    "round(float(x), n % 40 - 20)",
]
# For each of these, the size below which its error is measured as if the result were that large.
APPROXIMATE = {
    "math.gamma(x)": "0",
    "math.lgamma(x)": "2 if x > 0 else 16",  # Python's own is not accurate near the zeros
    "np.logaddexp(x, y)": "1",
    "np.sinc(x)": "0",
}
ON_INTEGERS = [
    *("np.gcd(a, b)", "np.lcm(a, b)", "math.gcd(int(a >> 1), 360, int(b >> 1))", "math.lcm(int(a % 1000), -12)"),
    *("math.isqrt(max(a, b ^ b))", "int(a >> 1).bit_length()", "a.bit_count()", "round(int(a >> 2), int(b % 24) - 22)"),
    *(
        "np.round(a % 1000, -1)",
        "pow(int(a >> 1), int(b >> 1 & 0xFFFFFF), int(b >> 1) | 1)",
        "pow(int(a % 96) + 1, -3, 97)",
    ),
]


def on_device(expressions, dtype, **columns):
    loads = [f"{name} = {name}_column[i]" for name in columns]
    stores = [f"out[{row}, i] = {expression}" for row, expression in enumerate(expressions)]
    head = f"def functions(out, {', '.join(f'{name}_column' for name in columns)}):"
    out = np.zeros((len(expressions), len(next(iter(columns.values())))), dtype)
    ab.kernel_from_source("\n    ".join([head, "i = ab.index()", *loads, *stores]))[out.shape[1]](
        out, *columns.values()
    )
    return dict(zip(expressions, out, strict=True))


def in_python(expression, dtype, **columns):
    """Where Python raises an error, the value is what C99 gives."""
    function = eval(f"lambda {', '.join(columns)}: {expression}", {"np": np, "math": math})

    def value(x, *rest):
        try:
            return function(x, *rest)
        except (ValueError, OverflowError):
            if "lgamma" in expression:
                return math.inf
            return math.copysign(math.inf, x) if "gamma" in expression and x > -1 else math.nan

    with np.errstate(all="ignore"):
        return np.array([value(*row) for row in zip(*columns.values(), strict=True)]).astype(dtype)


def assert_none(wrong, expression, found, expected, columns):
    at = wrong.argmax()
    operands = ", ".join(f"{name} = {column[at]!r}" for name, column in columns.items())
    assert not wrong.any(), f"{expression} with {operands}: got {found[at]!r}, expected {expected[at]!r}"


def float_operands(dtype):
    random = np.random.default_rng(0)
    decimals = np.concatenate([np.arange(-2995, 3000, 70) / 1000, np.arange(-30, 30) / 2, [2.675, 1e-3, 25, 35, -0.05]])
    near = [decimals.astype(dtype), (decimals * (1 + 2.0 ** -random.integers(1, 40, len(decimals)))).astype(dtype)]
    parts = zip(points.special("fmod", dtype), points.spread("fmod", dtype, 300), near, strict=True)
    x, y = (np.concatenate(part) for part in parts)
    reach = random.choice([4, 30, 3 * np.finfo(dtype).maxexp], len(x))
    n = random.integers(-reach, reach).astype(np.int32)
    n[-len(decimals) :] = 22  # two digits, for Python's `round`
    kept = usable(x) & usable(y)
    if "ieee-specials" not in ab.current_device().capabilities:  # nor may a step on the way be special
        kept &= (abs(x) < 30) & (abs(x) > 1e-9) & (abs(y) < 1e9) & (abs(y) > 1e-9) & (abs(n) < 25)
    return {"x": x[kept], "y": y[kept], "n": n[kept]}


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_floats(device, dtype):
    require_dtypes(device, dtype)
    if dtype == "float64":
        require_dtypes(device, "int64")
    columns, info = float_operands(dtype), np.finfo(dtype)
    has_specials, is_strict = ("ieee-specials" in device.capabilities), ("strict-math" in device.capabilities)
    rounded = ROUNDED + ON_PYTHON_FLOATS * (dtype == "float64")
    for expression, found in on_device([*EXACT, *rounded, *APPROXIMATE], dtype, **columns).items():
        expected = in_python(expression, dtype, **columns)
        wrong = differs(found, expected)
        if expression in APPROXIMATE or (expression in rounded and not is_strict):
            floor = in_python(APPROXIMATE.get(expression, "0"), dtype, **columns) if has_specials else 16
            with np.errstate(all="ignore"):
                allowed = (16 if has_specials else 4096) * info.eps * np.maximum(abs(expected), floor + info.tiny)
                wrong &= ~(np.isfinite(expected) & (abs(found - expected) <= allowed))
        assert_none(wrong & usable(expected), expression, found, expected, columns)


@pytest.mark.parametrize("dtype", ["int32", "uint64"])
def test_functions_of_integers(device, dtype):
    require_dtypes(device, dtype)
    info, random = np.iinfo(dtype), np.random.default_rng(0)
    root = math.isqrt(info.max)
    edges = [0, 1, 2, 15, 25, 250, 360, (root - 1) ** 2, root**2 - 1, root**2, info.max - 1, info.max]
    edges += [-1, -15, -25, -360, info.min] * (info.min < 0)
    sized = random.integers(info.min, info.max, (200, 2), dtype) >> random.integers(0, info.bits, (200, 2), dtype)
    a, b = np.concatenate([np.array(list(itertools.product(edges, edges)), dtype), sized]).T.copy()
    for expression, found in on_device(ON_INTEGERS, dtype, a=a, b=b).items():
        expected = in_python(f"np.{dtype}({expression})", dtype, a=a, b=b)
        assert_none(found != expected, expression, found, expected, {"a": a, "b": b})
