"""The hint for an argument that a launch cannot take works when it is followed."""

import dataclasses
import fractions
import types
from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab


@pytest.fixture(autouse=True)
def _on_cpu():
    with ab.device("cpu"):
        yield


@ab.kernel
def double(x):
    x[ab.index()] *= 2


@ab.kernel
def double_array(x: ab.Array):
    x[ab.index()] *= 2


def hint_for(kernel, *args):
    with pytest.raises(ab.LaunchError) as caught:
        kernel[1](*args)
    return caught.value.hint


ARRAY_LIKES = {
    "range": lambda: range(1, 3),
    "list": lambda: [1, 2],
}


@pytest.mark.parametrize("kernel", [double, double_array])
@pytest.mark.parametrize("kind", ARRAY_LIKES)
def test_what_numpy_takes_is_told_to_become_an_array(kernel, kind):
    data = ARRAY_LIKES[kind]()
    assert hint_for(kernel, data).startswith("make it an array with ab.asarray(...)")
    converted = ab.asarray(data)
    kernel[converted.shape](converted)
    assert converted.numpy().ravel().tolist() == [2, 4]


@dataclasses.dataclass
class Record:
    value: object


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: object


class Fields(NamedTuple):
    value: object


@pytest.mark.parametrize(
    ("value", "words", "parameter", "mended", "expression"),
    [
        (b"\3", "np.frombuffer(..., np.uint8)", "x", lambda x: np.frombuffer(x, np.uint8), "x[0]"),
        (fractions.Fraction(3), "float(...)", "x", float, "x"),
        ({"value": 3}, "NamedTuple", "x", lambda x: Fields(**x), "x.value"),
        (Record(np.array([3])), "frozen=True", "x", lambda x: Frozen(x.value), "x.value[0]"),
        (types.SimpleNamespace(value=np.array([3])), "in a NamedTuple", "x", lambda x: Fields(x.value), "x.value[0]"),
        (Record(3), "only constants", "x: ab.Const", lambda x: x, "x.value"),
        ("up", "ab.Const", "x: ab.Const", lambda x: x, "3 if x == 'up' else 0"),
        (None, "ab.Const", "x: ab.Const", lambda x: x, "3 if x is None else 0"),
        (abs, "ab.Const", "x: ab.Const", lambda x: x, "x(-3)"),
    ],
)
def test_other_values(value, words, parameter, mended, expression):
    out = np.zeros(1)
    assert words in hint_for(ab.kernel_from_source(f"def use(out, x):\n    out[0] = {expression}"), out, value)
    ab.kernel_from_source(f"def use(out, {parameter}):\n    out[0] = {expression}")[1](out, mended(value))
    assert out[0] == 3


def test_a_member_of_a_tuple_cannot_be_annotated():
    assert "as an argument of its own" in hint_for(double, (1, "up"))


@pytest.mark.parametrize("wrap", [np.asarray, ab.from_dlpack])
def test_a_read_only_array_is_told_to_be_copied(wrap):
    frozen = wrap(np.frombuffer(bytes([1]), np.uint8))
    assert hint_for(double, frozen) == "pass its .copy()"
    double[1](copied := frozen.copy())
    assert copied.item() == 2
