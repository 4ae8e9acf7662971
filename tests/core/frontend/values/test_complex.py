"""Complex numbers in kernels. The conformance suite has what may differ between backends."""

import cmath
import copy
import dataclasses
import itertools
import pickle
import sys

import numpy as np
import pytest
from frontend_rig import statements, target, translate

import anabranch as ab
from anabranch import codegen, ir
from anabranch_conformance.support.complex_numbers import from_parts, grid_of, hard_numbers, run_both, worst_error

TABLE = np.array([[1 + 2j, -3j], [0.5, 4 - 1j]], np.complex64)
WIDE_TABLE = np.array([0.1j, 2])


@pytest.fixture(autouse=True)
def on_sim():
    with ab.device("sim"):
        yield


def operators(z, w, x):
    products = z * w, z * z, z * w + x, x * z, z * -2, 1j * x, z / 2, z / -4, z * (x * 1j)
    sums = z + w, z - w, x + z, z - x, x - z, -2 * z - 1, 1 - x * z, x + 1j * x, x - 1j * x, -2 * z + -4 * w
    return *products, -z, +z, z.conjugate(), z == w, z != x, not z, z.real, z.imag, *sums


@pytest.mark.parametrize("math", ["strict", "default", "fast"])
def test_exact_operators_and_their_signs_of_zero(math):
    """By default the last sum may have other zeros, since both its terms are scaled. Under "fast", any result may."""
    numbers = grid_of([0.0, -0.0, 1.5, -2])
    columns = map(np.array, zip(*itertools.product(numbers, numbers, np.float32([0, 3, -1])), strict=True))
    got, expected = run_both(operators, *columns, math=math)
    np.testing.assert_array_equal(got, expected)
    rows = slice({"strict": None, "default": -1, "fast": 0}[math])
    np.testing.assert_array_equal(*[np.signbit(each[rows].view(np.float32)) for each in (got, expected)])


def everyday(z, w, x):
    total, walk = 0, z
    for k in range(int(abs(x) * 3)):
        total += walk * k
        walk = walk * 1j if walk.real > 0 else x
    powers = z**3, z**-2, z**0.5, z**w, z**x, abs(x) ** w, z ** int(x * 2), 1j ** int(x * 9), (z - z) ** 0
    tests = np.isfinite(z), cmath.isnan(z), cmath.isclose(z, z * 1.001, rel_tol=0.01), np.isclose(z, w), np.isreal(z)
    kinds = np.iscomplexobj(z), np.isrealobj(z), np.iscomplexobj(x), np.round(z, 1), np.logical_and(z, x > 0)
    parts = *kinds, np.real(z), np.imag(x), x.conjugate(), x.real, np.conj(z), np.angle(z, deg=True), *cmath.polar(z)
    made = complex(x, 2), complex(z, x), np.complex64(x), x.astype(np.complex64), cmath.rect(x, 2), cmath.sqrt(-abs(x))
    ufuncs = np.add(z, 1), np.divide(x, z), np.square(z), np.abs(z), np.where(x > 0, z, 1), np.rint(z * 4), np.sign(z)
    tables = TABLE[int(x > 0), 1], TABLE[0, 0], (1j, 2, w)[int(abs(x))], z or 1
    return total, walk, z / w, np.exp(-2j * x / 3), cmath.log(z, 2), *powers, *tests, *parts, *made, *ufuncs, *tables


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 2e-5), (np.complex128, 1e-13)])
def test_everyday_code_agrees_with_plain_python(dtype, tolerance):
    rng = np.random.default_rng(0)
    z, w = from_parts(*rng.uniform(-2, 2, (2, 2, 40)), dtype)
    got, expected = run_both(everyday, z, w, rng.uniform(-2.9, 2.9, 40).astype(z.real.dtype), dtype=dtype)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


FUNCTIONS = (
    *(np.exp, np.expm1, np.log, np.log2, np.log10, np.sqrt, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh),
    *(np.asin, np.acos, np.atan, np.asinh, np.acosh, np.atanh, np.abs, np.angle),
)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_stated_accuracy_holds_over_the_range_and_on_each_side_of_a_cut(dtype):
    """`float_type` must narrow nothing inside a function."""
    z = hard_numbers(dtype)
    got, _ = run_both(lambda z: [f(z) for f in FUNCTIONS], z, dtype=dtype, float_type=ab.float32)
    for function, results in zip(FUNCTIONS, got, strict=True):
        with np.errstate(all="ignore"):
            error, at = worst_error(results, function(z.astype(np.clongdouble)))
        assert error <= 6, f"{function.__name__}({z[at]}) is {results[at]}"


def test_division_overflows_only_with_its_result():
    numbers = grid_of([0, 1e-37, 1, -3, 1e25, 3e38])
    z, w = map(np.array, zip(*itertools.product(numbers, numbers[1:]), strict=True))
    (got,), _ = run_both(lambda z, w: [z / w], z, w)
    assert worst_error(got, z.astype(complex) / w)[0] <= 3


def test_special_values_are_numpys():
    def functions(z):
        return np.sqrt(z), np.log(z), abs(z), 1 / (z - z), np.isnan(z), np.isinf(z), np.isfinite(z), np.nan_to_num(z)

    got, expected = run_both(functions, grid_of([0.0, -0.0, 1, -4, np.inf, -np.inf, np.nan]))
    np.testing.assert_allclose(got.view(np.float32), expected.view(np.float32), rtol=1e-6)


def test_a_factor_of_zero_does_not_hide_a_nan():
    got, _ = run_both(lambda z, w: [np.exp(0 * z), w + (w + 0j * z)], from_parts([np.nan], [np.nan]), np.complex64([1]))
    assert np.isnan(got).all()


def test_powers_of_zero_and_functions_near_zero():
    def functions(z, zero):
        return zero**z, zero**-z, zero**zero, np.log1p(z) / z, np.expm1(z) / z, np.exp2(z), np.sign(zero)

    got, _ = run_both(functions, np.complex64([1e-9 + 2e-9j]), np.complex64([0]))
    np.testing.assert_allclose(got[:, 0], [0, complex(np.nan, np.nan), 1, 1, 1, 1, 0], rtol=1e-6)


def test_a_zero_dimensional_array_serves_as_its_number():
    def body(out, z, half):
        out[0], out[1], out[2] = z, z * 2j + abs(z) + np.exp(z), 1j * half + z.real
        out[3] = (half if out[0] else 1j) + complex(z) * (z == 1 + 2j)

    arguments = np.array(1 + 2j, np.complex64), np.array(1.5, np.float16)
    body(expected := np.zeros(4, np.complex64), *arguments)
    ab.kernel(body)[1](got := np.zeros(4, np.complex64), *arguments)
    np.testing.assert_allclose(got, expected, rtol=1e-6)


def test_constants_are_folded_in_double_precision():
    @ab.kernel(float_type=ab.float32)
    def fold(out):
        out[0], out[1], out[2] = cmath.exp(0.1j) / (1 + 3j), complex("2-1j") ** 0.3, cmath.rect(2, 0.1)

    fold[1](out := np.zeros(3, complex))
    np.testing.assert_allclose(out, [cmath.exp(0.1j) / (1 + 3j), (2 - 1j) ** 0.3, cmath.rect(2, 0.1)], rtol=1e-15)


TYPES = {
    "complex64": "c * 2; c + 1j; c * (i / 2); x[i] * 1j; c ** i; cmath.exp(c); cmath.sqrt(x[i]); complex(1, i) * c; "
    "c if i else 0; x[i] if i else 1j; np.where(i, c, 0.5); np.complex64(i); c.conjugate(); TABLE[i, 0]",
    "complex128": "c * n[i]; c + np.float64(1); n[i] * 1j; c if i else n[i]; np.exp(1j * i); np.add(1j, 1) * c; "
    "c.astype(complex); WIDE_TABLE[i]; (c if i else np.float64(1)).imag * c",
    "float32": "abs(c); c.real; np.angle(c); cmath.phase(c); x[i].imag; (c if i else 0).imag; abs(1j * i) * x[i]",
}


@pytest.mark.parametrize("name", TYPES)
def test_result_types_are_numpys(name):
    lines = [f"assert ({expression}).dtype == np.{name}, {expression!r}" for expression in TYPES[name].split("; ")]
    names = {"cmath": cmath, "TABLE": TABLE, "WIDE_TABLE": WIDE_TABLE}
    translation = translate("\n".join(["c = np.complex64(x[i], 1)", *lines]), names=names)
    assert [site.message for site in translation.kernel.sites if site.kind == "assert"] == []


def test_a_device_without_float64_narrows_python_complex_and_refuses_complex128():
    body = "x[i] = abs(np.exp(1j * i) * WIDE_TABLE[i] + complex(n[i], 2) ** 1.5)"
    translation = translate(body, arrays="xn", names={"WIDE_TABLE": WIDE_TABLE}, without=["float64"])
    assert ir.Type.F64 not in {op.type for op in statements(translation, ir.Op)}
    with pytest.raises(ab.UnsupportedError, match="complex128, which needs float64"):
        translate("np.complex128(i)", arrays="x", without=["float64"])


@pytest.mark.parametrize(
    ("line", "message", "hint"),
    [
        ("x[i] = w", "a complex64 cannot be stored in `x`, whose dtype is float32", ".real"),
        ("x[i] += 1j", "a complex64 cannot be stored in `x`", "complex dtype"),
        ("float(w)", "`float` needs a real number, not a complex64", ".real"),
        ("np.float32(w)", "a cast needs a real number", ".real"),
        ("w < 1", "`<` needs a real number", "abs"),
        ("max(w, 1)", "needs a real number", "abs"),
        ("w // 2", "`//` does not apply to a complex64 and an int", "`**`"),
        ("x[w]", "an index needs a real number", ".real"),
        ("math.sqrt(w)", "needs real numbers", "cmath.sqrt"),
        ("w.angle", "no attribute `angle`", ".imag"),
        ("x[i].view(np.complex64)", "cannot be viewed as complex64", "complex(x, y)"),
    ],
)
def test_mistakes(line, message, hint):
    with pytest.raises(ab.CompileError) as caught:
        translate(f"w = x[i] * 1j\n{line}")
    assert message in caught.value.message
    assert hint in caught.value.hint
    assert line.startswith(caught.value.location.text.strip())


def test_a_complex_argument_is_refused_for_a_real_parameter():
    @ab.kernel
    def scale(out, factor: float):
        out[0] = factor

    with pytest.raises(ab.LaunchError, match="must be a real number"):
        scale[1](np.zeros(1), np.complex64(1j))


@pytest.mark.parametrize(
    ("term", "opcodes"),
    [
        ("x[k] * np.complex64(m[k, 0], m[k, 1])", "add add mul mul"),
        ("np.exp(1j * x[k])", "add add cos sin"),
        ("np.exp(-2j * np.pi * x[k] / 3) * x[i]", "add add cos div mul mul mul sin"),
    ],
)
def test_a_sum_costs_what_it_would_in_scalars(term, opcodes):
    body = f"total = 0\nfor k in range(n[0]):\n    total += {term}\nx[0], x[1] = total.real, total.imag"
    listing = dataclasses.replace(target(), operations=frozenset({*ir.Opcode, "check"}))
    kernel = codegen.prepare(translate(body).kernel, listing)
    floats = [op.opcode for op in kernel.body.walk() if isinstance(op, ir.Op) and op.type.is_float]
    assert sorted(floats) == opcodes.split()


def test_print_shows_what_python_does(capsys):
    def show(z, weak):
        print(z[0], weak, 1j * z[1].real, 2 - 1j, f"{z[0]:.2f}", (z[1], 1))

    z = np.complex64([0.1 - 2j, 3])
    show(z, 1.5j)
    expected = capsys.readouterr().out.replace("np.complex64", "")
    ab.kernel(show)[1](z, 1.5j)
    ab.synchronize()
    assert capsys.readouterr().out == expected


def test_the_debugger_shows_complex_numbers_and_halves(monkeypatch):
    @ab.kernel
    def stops(z, h, weak):
        value = z[1]
        breakpoint()
        z[0] = value + weak + h[0]

    seen = {}
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.update(copy.deepcopy(dict(sys._getframe(1).f_locals))))
    stops[1](ab.asarray(np.complex64([1, 2j, 3, 4j]))[::-2], ab.asarray(np.float16([1, 0.5]))[1:], 1 + 1j)
    ab.synchronize()
    assert (repr(seen["value"]), repr(seen["weak"])) == ("np.complex64(2j)", "(1+1j)")
    assert (seen["z"].tolist(), seen["h"].tolist()) == ([4j, 2j], [0.5])


def test_the_race_finder_names_a_complex_element():
    @ab.kernel
    def race(z):
        z[1] = ab.index() * 1j

    with pytest.raises(ab.KernelError, match=r"z\[1\]"):
        race[2](np.zeros(2, np.complex64))


TURN = 0.6 + 0.8j


@ab.kernel
def rotate(z, h, by: ab.complex64, shift: ab.Const[complex] = 2j):
    i = ab.index()
    z[i] = cmath.sqrt(z[i]) * TURN * by + TABLE[i % 2, 0] + shift + ab.bfloat16(h[i])
    h[i] = z[i].real


@pytest.mark.parametrize("way", ["pickled", "from a file", "checked"])
def test_a_kernel_travels_and_passes_the_checking_mode(way, tmp_path, monkeypatch):
    if way == "checked":
        monkeypatch.setenv("ANABRANCH_OPTIMISER", "check,low-thresholds")
        kernel = rotate.with_options()
    elif way == "pickled":
        kernel = pickle.loads(pickle.dumps(ab.kernel(rotate.__wrapped__)))
    else:
        module = ab.Module("turns")
        module.add(rotate)
        module.export(tmp_path / "turns.abm")
        kernel = ab.load_module(tmp_path / "turns.abm")["rotate"]
    z, h = from_parts(np.arange(40), np.ones(40))[1::2], np.arange(20, dtype=np.float16)
    expected = np.sqrt(z) * TURN * 1j + np.resize(TABLE[:, 0], 20) + 2j + h
    with ab.device("cpu" if way == "checked" else "sim"):
        kernel[20](z, h, 1j)
    np.testing.assert_allclose(z, expected, rtol=1e-6)
    assert h.tolist() == z.real.astype(np.float16).tolist()
