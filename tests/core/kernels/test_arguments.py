"""Binding, annotations, and the errors of a wrong launch."""

import enum
import sys
from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab
from anabranch import ir


@pytest.fixture(autouse=True)
def _on_cpu():
    with ab.device("cpu"):
        yield


@ab.kernel
def fill(out, value):
    out[ab.index()] = value


@ab.kernel
def digits(out, a, /, b, c=3, *rest, d, e=5):
    total = ((a * 10 + b) * 10 + c) * 100 + d * 10 + e
    for digit in rest:
        total = total * 10 + digit
    out[0] = total


def stored(annotation, value, dtype=np.float64):
    """What a parameter with this annotation holds, which must be the same at the first launch and the second."""
    kernel = ab.kernel_from_source(f"def store(out, value: {annotation}):\n    out[0] = value")
    out = ab.zeros(2, dtype)
    kernel[1](out, value)
    kernel[1](out[1:], value)
    first, second = out.numpy()
    assert first.tobytes() == second.tobytes()
    return first.item()


class Level(enum.IntEnum):
    HIGH = 9


class Pair(NamedTuple):
    first: object
    second: object


@pytest.mark.parametrize(
    ("args", "kwargs", "expected"),
    [
        ((1, 2), {"d": 4}, 12345),
        ((1,), {"e": 9, "d": 8, "c": 7, "b": 6}, 16789),
        ((1, 2, 0, 6, 7), {"d": 4}, 1204567),
    ],
)
def test_arguments_bind_as_in_python(args, kwargs, expected):
    out = ab.zeros(1, ab.int64)
    digits[1](out, *args, **kwargs)
    assert out.item() == expected


def test_parameters_may_have_any_names():
    @ab.kernel
    def awkward(self, grid, values, site=1, größe=2):
        self[0] = grid + values + site + größe

    out = ab.zeros(1, ab.int64)
    awkward[1](self=out, grid=10, values=20)
    assert out.item() == 33


def test_a_parameter_whose_default_is_none_is_optional():
    @ab.kernel
    def shifted(out, shift=None):
        out[0] = 1 if shift is None else 1 + shift[0]

    out = ab.zeros(2, ab.int64)
    shifted[1](out)
    shifted[1](out[1:], out)
    assert out.numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        ("ab.float32", 0.1, float(np.float32(0.1))),
        ("ab.float32", np.float64(0.1), float(np.float32(0.1))),
        ("ab.float32", 2**24 + 1, 2**24),
        ("ab.float32", -1e300, -np.inf),
        ("ab.float32", np.array(0.1), float(np.float32(0.1))),
        ("ab.float64", np.float32(0.1), float(np.float32(0.1))),
        ("float", True, 1),
        ("ab.int32", -2.9, -2),
        ("ab.int32", np.uint8(200), 200),
        ("ab.uint8", 255, 255),
        ("ab.int64", np.True_, 1),
        ("ab.uint64", 2**63, 2**63),
        ("int", Level.HIGH, 9),
        ("bool", 0.5, 1),
        ("bool", 256, 1),
        ("ab.Const[int]", np.int8(-3), -3),
        ("ab.Const[float]", 3, 3),
        ("ab.Const[ab.float32]", 0.1, float(np.float32(0.1))),
    ],
)
def test_an_annotation_converts_a_number(annotation, value, expected):
    assert stored(annotation, value) == expected


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8", "q"])
def test_numpy_scalars_arrive_whole(dtype):
    dtype = np.dtype(dtype)
    limits = (np.finfo if dtype.kind == "f" else np.iinfo)(dtype) if dtype.kind != "b" else None
    out = ab.zeros(1, dtype)
    for value in (limits.min, limits.max) if limits else (True, False):
        fill[1](out, dtype.type(value))
        assert out.item() == value


@pytest.mark.parametrize(
    ("annotation", "value", "code"),
    [
        ("ab.int32", 2**31, "argument-range"),
        ("ab.int32", np.int64(2**31), "argument-range"),
        ("ab.uint32", -1, "argument-range"),
        ("ab.uint8", 256, "argument-range"),
        ("ab.int64", float("nan"), "argument-range"),
        ("int", float("inf"), "argument-range"),
        pytest.param("float", 10**5000, "argument-range", id="huge"),
        ("ab.float32", "1.0", "argument-type"),
        ("ab.float32", (1.0,), "argument-type"),
        ("ab.float32", np.zeros(1), "argument-type"),
        ("ab.Const[int]", 2.5, "argument-type"),
        ("ab.Const[ab.uint8]", 300, "argument-type"),
        ("ab.Array[ab.float32]", np.zeros(()), "argument-type"),
        ("ab.Array", 1.0, "argument-type"),
    ],
)
def test_an_annotation_refuses_what_does_not_fit(annotation, value, code):
    with pytest.raises(ab.LaunchError, match="argument value") as caught:
        stored(annotation, value)
    assert caught.value.code == code


def test_a_python_float_too_large_for_float32_kernels_is_infinite():
    out = ab.zeros(1, ab.float32)
    fill.with_options(float_type=ab.float32)[1](out, 1e300)
    assert out.item() == np.inf


def test_constants_that_are_equal_but_differ_are_told_apart():
    @ab.kernel
    def invert(out, value: ab.Const):
        out[0] = np.float64(1) / value

    out = ab.zeros(1)
    for value, expected in [(0.0, np.inf), (-0.0, -np.inf), (2, 0.5), (4, 0.25), (0.0, np.inf)]:
        invert[1](out, value)
        assert out.item() == expected


def test_functions_and_tables_may_be_constants():
    @ab.kernel
    def apply(out, function: ab.Const, table: ab.Const):
        out[ab.index()] = function(table[ab.index()])

    out, table = ab.zeros(2), np.array([-1.0, 2.0])
    apply[2](out, abs, table)
    assert out.numpy().tolist() == [1, 2]
    table[0] = -5
    apply[2](out, abs, table)
    assert out.numpy().tolist() == [5, 2]


def released():
    array = ab.zeros(4)
    array.release()
    return array


MISTAKES = {
    "too-few": (lambda out: fill[4](out), "argument-binding", "fill.. missing 1 required positional argument: 'value'"),
    "too-many": (lambda out: fill[4](out, 1.0, 2), "argument-binding", "takes 2 positional arguments but 3"),
    "twice": (lambda out: fill[4](out, 1.0, value=2), "argument-binding", "multiple values"),
    "unknown": (lambda out: fill[4](out, 1.0, stream=2), "argument-binding", "'stream'"),
    "list": (lambda out: fill[4]([0.0], 1.0), "argument-type", "out .* of type list"),
    "string": (lambda out: fill[4](out, "1"), "argument-type", "value .* of type str"),
    "none": (lambda out: fill[4](None, 1.0), "argument-type", "it is None"),
    "member": (lambda out: fill[4](out, Pair(1, (2, {}))), "argument-type", r"value.second\[1\]"),
    "masked": (lambda out: fill[4](np.ma.zeros(4), 1.0), "argument-type", "mask"),
    "timedelta": (lambda out: fill[4](out, np.timedelta64(1, "s")), "unsupported-dtype", "timedelta"),
    "objects": (lambda out: fill[4](np.zeros(4, object), 1.0), "unsupported-dtype", "object"),
    "big-int": (lambda out: fill[4](out, 2**63), "argument-range", "does not fit int64"),
    "no-grid": (lambda out: fill(out, 1.0), "no-grid", r"fill\[n\]"),
    "float-grid": (lambda out: fill[4.0](out, 1.0), "bad-grid", "integers"),
    "float-axis": (lambda out: fill[(4.0,)](out, 1.0), "bad-grid", "integers"),
    "bool-grid": (lambda out: fill[True](out, 1.0), "bad-grid", "integers"),
    "slice-grid": (lambda out: fill[:4](out, 1.0), "bad-grid", "integers"),
    "array-grid": (lambda out: fill[out](out, 1.0), "bad-grid", "integers"),
    "nested-grid": (lambda out: fill[(2, 2), (1, 1)](out, 1.0), "bad-grid", "integers"),
    "negative": (lambda out: fill[-1](out, 1.0), "bad-grid", "negative"),
    "no-axes": (lambda out: fill[()](out, 1.0), "bad-grid", "1 to 8"),
    "nine-axes": (lambda out: fill[(1,) * 9](out, 1.0), "bad-grid", "1 to 8"),
    "vast": (lambda out: fill[2**40, 2**40](out, 1.0), "bad-grid", "more than"),
    "partial": (lambda out: fill.with_options(group=3)[4](out, 1.0), "partial-group", r"cover\(4\)"),
    "group-axes": (lambda out: fill.with_options(group=(2, 2))[4](out, 1.0), "bad-grid", "dimensions"),
    "empty-grid": (lambda out: fill[0](out, "1"), "argument-type", "str"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_wrong_launch_is_an_error_at_the_users_line_and_changes_nothing(name):
    mistake, code, message = MISTAKES[name]
    out = ab.zeros(4)
    for grid in (1, 4, (4,)):  # What has been launched before must not let the mistake through.
        fill[grid](out, 0.0)
        fill[grid](out, 0)
    with pytest.raises(ab.Error, match=message) as caught:
        mistake(out)
    assert caught.value.code == code
    assert (caught.value.location.filename, caught.value.location.lineno) == (__file__, mistake.__code__.co_firstlineno)
    fill[1](out, 2.0)
    assert out.numpy().tolist() == [2, 0, 0, 0]


def test_a_grid_too_long_to_print_is_refused():
    for grid in (-(10**5000), (0, 10**5000)):
        with pytest.raises(ab.LaunchError):
            fill[grid]


def test_a_released_array_is_refused_whatever_the_grid():
    fill[4](ab.zeros(4), 1.0)
    for grid in (4, 0):
        with pytest.raises(ab.ScopeError):
            fill[grid](released(), 1.0)


def test_a_compile_error_points_into_the_kernel_and_shows_the_launch():
    @ab.kernel
    def wrong(out):
        out[0] = {}

    with pytest.raises(ab.CompileError) as caught:
        wrong[1](ab.zeros(1))
    assert caught.value.location.lineno == wrong.__wrapped__.__code__.co_firstlineno + 2
    assert str(caught.value).count("wrong[1](ab.zeros(1))") == 1


def test_a_fault_shows_the_launch_that_caused_it():
    out = ab.zeros(4)
    fill[4](out, 1.0)
    fill[5](out, 1.0)
    line = sys._getframe().f_lineno - 1
    fill[4](ab.zeros(4), 1.0)
    with pytest.raises(ab.KernelError, match=f"line {line}\n"):
        ab.synchronize()


def test_a_numpy_argument_is_not_copied_on_the_cpu():
    context = ab.Context("cpu", memory_limit=1 << 16)
    host = np.zeros((512, 512))
    with context:
        for view in (host, host.T, host[::-2, ::3]):
            fill[view.shape](view, 1.0)
    assert host.all()
    assert context.memory().peak < 1 << 16


def test_overlapping_arrays_whose_elements_do_not_line_up_may_only_be_read():
    @ab.kernel
    def subtract(a, b, out):
        out[0] = a[0] - b[0]

    raw, out = np.arange(9, dtype=np.uint8), np.zeros(1, np.int32)
    aligned, shifted = raw[:8].view(np.int32), raw[1:].view(np.int32)
    subtract[1](aligned, shifted, out)
    assert out[0] == aligned[0] - shifted[0]
    with pytest.raises(ab.LaunchError, match="do not line up"):
        subtract[1](aligned, out, shifted)
    assert raw.tolist() == list(range(9))


def test_a_grid_past_32_bits():
    @ab.kernel
    def last(out, n):
        i = ab.index()
        if i >= n - 1:
            out[0] = i

    out = ab.zeros(1, ab.int64)
    for n in (5, 2**31 + 3):
        last[n](out, n)
        assert out.item() == n - 1


def test_an_array_past_the_narrow_limit():
    @ab.kernel
    def measure(x, out):
        out[0] = x.shape[0] * 4 + int(x[x.shape[0] - 1])

    out = ab.zeros(1, ab.int64)
    for length in (3, ir.NARROW_LIMIT + 1, 2**40):
        measure[1](np.broadcast_to(np.int32(1), (length,)), out)
        assert out.item() == 4 * length + 1
