"""`raise` is a fault of the class that it names, and a fault's message shows numbers as Python would."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import read_after_fault
from anabranch_conformance.probing import ROW

pytestmark = pytest.mark.usefixtures("device")


class TooHotError(OverflowError):
    pass


def give_up(n):
    raise TooHotError(f"gave up on {n}")


def position(n):
    for k in range(3):
        if n == k:
            return k + 0.5
    raise LookupError


def classify(n, v):
    if n < 3:
        y = position(n)
    elif n == 3:
        raise ValueError(f"{v} is {v:.2e}, {v > 1} for {n:03d}")
    elif n == 4:
        give_up(n)
    else:
        y = v if n != 5 else give_up(-n)
    return y


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return error


@ab.kernel
def classifying(kinds, x, out):
    i = ab.index()
    out[i] = classify(kinds[i], x[i])


@pytest.mark.parametrize(
    ("kind", "builtin"), [(-1, LookupError), (3, ValueError), (4, OverflowError), (5, OverflowError)]
)
def test_a_raise_stops_its_item_with_the_words_of_python(kind, builtin):
    kinds, x = np.resize(np.int32([0, 1, 2, 6]), ROW), np.linspace(0.1, 9, ROW, dtype=np.float32)
    kinds[37] = kind
    expected = [outcome(classify, *pair) for pair in zip(kinds, x, strict=True)]
    raised, expected[37] = expected[37], 0
    out = ab.zeros(ROW, np.float32)
    classifying[ROW](ab.asarray(kinds), ab.asarray(x), out)
    with pytest.raises(builtin) as caught:
        ab.synchronize()
    error = caught.value
    assert isinstance(error, ab.KernelError)
    assert (error.code, error.item, error.location.text[:6]) == ("raised", 37, "raise ")
    assert error.message == f"{type(raised).__name__}: {raised}".removesuffix(": ")
    np.testing.assert_array_equal(read_after_fault(out), np.float32(expected))


@ab.kernel(group=8)
def summing(x, out):
    i = ab.index()
    if x[i] < 0:
        raise ValueError(x[i], -x[i])
    out[i] = ab.group_sum(x[i])


def test_a_raise_ahead_of_a_barrier_is_not_divergent_and_shows_floats_exactly(device):
    dtype = np.float64 if {"float64", "int64"} <= device.capabilities else np.float32
    x, out = np.ones(16, dtype), np.zeros(16, dtype)
    summing[16](x, out)
    assert (out == 8).all()
    x[11] = -1 / 3
    with pytest.raises(ValueError, match=f"ValueError: {x[11]!s}, {-x[11]!s} ") as caught:
        summing[16](x, out)
    assert (caught.value.item, caught.value.values) == (11, (x[11], -x[11]))
