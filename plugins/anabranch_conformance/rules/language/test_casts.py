"""Casts, stores and views of a scalar's bits."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import Case, Setting, check
from anabranch_conformance.oracle.numbers import UnspecifiedError, numbers_for
from anabranch_conformance.probing import ROW, check_expressions, check_values, result_arrays
from anabranch_conformance.samples import edge_values
from anabranch_conformance.support.capabilities import DTYPES, require_dtypes, supported_dtypes

pytestmark = pytest.mark.usefixtures("device")


def has_fixed_casts(device, value, targets):
    """Returns whether the conversions are specified. Without strict-math or ieee-specials, some to a float are open."""
    numbers = numbers_for(device.capabilities)
    try:
        with np.errstate(all="ignore"):
            for target in targets:
                numbers.cast(float, numbers.cast(np.dtype(target).type, value))
    except UnspecifiedError:
        return False
    return True


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts_and_stores_from(device, dtype):
    require_dtypes(device, dtype)
    targets = supported_dtypes(device)
    casts = ["int", "float", "bool", *(f"np.{np.dtype(target).type.__name__}" for target in targets)]
    lines = [f"to_{target}[i] = a[i]" for target in targets]
    lines += [f"ints[{row}, i], floats[{row}, i] = {cast}(a[i]), {cast}(a[i])" for row, cast in enumerate(casts)]
    ints, floats = result_arrays(len(casts), ROW)
    arguments = {
        "a": np.resize([value for value in edge_values(dtype) if has_fixed_casts(device, value, targets)], ROW),
        "ints": ints,
        "floats": floats,
        **{f"to_{target}": np.zeros(ROW, target) for target in targets},
    }
    source = "\n    ".join([f"def casts({', '.join(arguments)}):", "i = ab.index()", *lines]).replace(
        "np.bool(", "np.bool_("
    )
    check(Case(source, (ROW,), arguments))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_each_cast_on_its_own_from(device, dtype):
    """The last rule leaves a value out if any one of its casts is open on this device."""
    require_dtypes(device, dtype)
    casts = ["int", "float", "bool", "np.int8", "np.uint8", "np.int16", "np.uint16"]
    casts += [f"np.{target}" for target in supported_dtypes(device) if target[-2:] in ("32", "64")]
    check_expressions([f"{cast}(a)" for cast in casts], a=np.resize(edge_values(dtype), ROW))


@pytest.mark.parametrize("optimiser", ["on", "off"])
@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32"])
def test_a_widened_integer_compares_as_before(device, dtype, optimiser, monkeypatch):
    """The optimiser would compare it unwidened, and so hide a compiler that does so wrongly."""
    require_dtypes(device, dtype, "int64")
    monkeypatch.setenv("ANABRANCH_OPTIMISER", optimiser)
    limits = (0, -1, 1, 2**31 - 1, -(2**31), 2**32)
    tests = [f"np.int64(x) {symbol} {limit}" for symbol in ("<", ">=", ">", "==") for limit in limits]
    check_expressions([*tests, "np.uint64(x) > np.uint64(2**32)", "np.sign(np.int64(x))"], x=edge_values(dtype))


def test_a_local_index_compares_rightly_with_the_optimiser_off():
    """It may be a widened integer too."""
    source = "def fill(out):\n    row = ab.shared(3, np.int32)\n    row[ab.local_index()] = 1\n    out[ab.index()] = 1"
    check(Case(source, (6,), {"out": np.zeros(6, np.int32)}, (3,), Setting("off")))


@pytest.mark.needs("int64", "ieee-specials")
def test_floats_truncate_and_saturate():
    expected = {"np.int32(x)": -2, "np.uint32(x)": 0, "np.uint8(big)": 255, "np.int8(-big)": -128, "np.int32(nan)": 0}
    expected |= {"np.int32(big)": 2**31 - 1, "np.uint32(big)": 2**32 - 1, "int(big)": 2**63 - 1, "int(-big)": -(2**63)}
    expected |= {
        "np.uint64(big)": 2**64 - 1,
        "int(nan)": 0,
        "np.uint64(nan)": 0,
        "bool(nan)": True,
        "bool(x + 2.5)": True,
    }
    check_values(expected, x=np.float32(-2.75), big=np.float32(1e30), nan=np.float32("nan"))


@pytest.mark.needs("int64")
def test_integers_wrap():
    expected = {"np.uint8(a)": 44, "np.int8(a - 100)": -56, "np.uint16(-a)": 65236, "np.uint32(-a)": 2**32 - 300}
    expected |= {"np.int32(int(a) << 23)": -1778384896, "np.uint64(-a)": 2**64 - 300, "bool(int(a) << 32)": True}
    check_values(expected, a=np.int32(300))


@pytest.mark.parametrize("dtypes", [("float32", "int32", "uint32"), ("float64", "int64", "uint64")], ids="-".join)
def test_view_keeps_the_bits(device, dtypes):
    require_dtypes(device, *dtypes)
    columns = {f"a_{dtype}": np.resize(edge_values(dtype), ROW) for dtype in dtypes}
    check_expressions([f"{name}.view(np.{dtype})" for name in columns for dtype in dtypes], **columns)


@pytest.mark.needs("small-ints", "float64")
def test_a_cast_to_an_arrays_own_dtype():
    @ab.kernel
    def convert(out, like, x):
        i = ab.index()
        out[i] = like.dtype.type(x[i])

    x, out = np.array([-1.5, 300.7, 0.1]), np.zeros(3)
    convert[3](out, np.zeros(1, np.uint8), x)
    assert out.tolist() == [0, 255, 0]
    convert[3](out, np.zeros(1, np.float32), x)
    assert out.tolist() == x.astype(np.float32).tolist()
