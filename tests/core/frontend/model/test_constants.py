"""What is known while compiling: globals, tables, functions and dtypes, and how a change to one is noticed."""

import enum
import functools
import operator
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest
from frontend_rig import Point, translate

import anabranch as ab
from anabranch import frontend


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vector(scale * self.x, scale * self.y)

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    @property
    def total(self):
        return self.x + self.y


class Mode(enum.Enum):
    CLAMP = "clamp"
    WRAP = "wrap"


def mix(seed, *counters, scale=2, dtype=np.float32):
    for counter in counters:
        seed = seed * scale + counter
    if dtype == np.float32:
        return dtype(seed) / 2
    return seed


def fold(function, values):
    result = values[0]
    for value in values[1:]:
        result = function(result, value)
    return result


NAMES = {
    **{value.__name__: value for value in (Vector, Mode, mix, fold, operator, sys)},
    "np": np,
    "STEPS": ((0, 1), (2, 3), (4, 5)),
    "TAPS": ((-1, 0.25), (0, 0.5), (1, 0.125)),
    "POINTS": (Point(1, 2.5), Point(2, 3.5), Point(3, 4.5)),
    "WIDE": tuple(tuple(range(row, row + 300)) for row in range(3)),
    "KEYS": (1, 2**63 + 5, 2**64 - 1),
    "GRID": np.arange(12, dtype=">i2").reshape(3, 4).T,
    "SIZE": np.int64(3),
    "thrice": functools.partial(operator.mul, 3),
    "cached": functools.cache(fold),
    "minus": lambda a, b: a - b,
}


EXPRESSIONS = [
    "STEPS[i][1] * 10 + STEPS[-1 - i][i % 2]",
    "minus(*STEPS[i])",
    "(7, 8, 9)[TAPS[i][0]] * TAPS[i][1]",
    "POINTS[i].y + POINTS[i].x",
    "WIDE[i][i * 100 + 7]",
    "KEYS[i] >> 60",
    "GRID[i + 1, i] + GRID[3][2] + GRID.shape[0]",
    "(i, 2.5, i * i)[i]",
    "len((0,) * (SIZE * 2) + (1,))",
    "(Vector(i, 1) + 2 * Vector(3, i)).dot(Vector(1, 10)) + Vector(i, 5)._replace(y=2).total",
    "mix(i) + mix(1, i, 3) + mix(1, *(i, 2.5), dtype=int, scale=3)",
    "fold(max, (i, 1)) + fold(operator.add, (i, 1, 2)) + fold(np.maximum, (i, 1.5)) + cached(minus, (i, 9))",
    "thrice(i)",
    "max(GRID[i]) + min(GRID[1]) + mix(1, *GRID[i])",
    "np.clip(i, min=1) + np.clip(i, max=1) + np.clip(i, min=0.5, max=1.5)",
    "np.int32(i + 1).item() * 2**40 + np.float32(0.1).item() * i",
    "1 if Mode.CLAMP is Mode.WRAP else 2 if out.dtype.kind in 'iu' else 3 if out.ndim == 2 else [4]",
    "np.iinfo(np.int8).max + np.finfo(out.dtype).eps + sys.float_info.dig",
    "np.uint64(i + 1) * 0x9E3779B97F4A7C15 & (1 << 64) - 1 >> 40",
    "(i in (0, 2)) + 2 * ((i, 1) == (1, 1)) + 4 * (i is None)",
]


def test_compile_time_values_mean_what_they_do_in_python(device):
    out = np.zeros((len(EXPRESSIONS), 3))
    stores = "".join(f"\n    out[{row}, i] = {expression}" for row, expression in enumerate(EXPRESSIONS))
    ab.kernel_from_source(f"def k(out):\n    i = ab.index(){stores}", NAMES)[3](out)
    with np.errstate(over="ignore"):
        expected = {text: [float(eval(text, NAMES, {"i": i, "out": out})) for i in range(3)] for text in EXPRESSIONS}
    assert dict(zip(EXPRESSIONS, out.tolist(), strict=True)) == expected


def test_tables_are_looped_over_and_arrays_are_unpacked(device):
    def walk(points, out):
        i = ab.index()
        x, y = points[i]
        first, second = points
        for dx, dy in moves:
            out[i] += dx * x + dy * y + first[0] * second[1]
        dx, *rest = moves[i]
        out[i] += 100 * dx + rest[0]

    moves, out = np.array([[1, 2], [3, 5], [0, -1]]), np.zeros(2, np.int32)
    ab.kernel(walk)[2](np.int32([[1, 2], [3, 4]]), out)
    assert out.tolist() == [4 + 12 + 12 + 102, 12 + 24 + 12 + 305]


def test_a_masked_array_is_no_table():
    with pytest.raises(ab.CompileError, match="masked"):
        translate("x[i] = M[i]", names={"M": np.ma.array([1.0, 2.0], mask=[0, 1])})


def test_intrinsics_take_their_documented_keywords(device):
    @ab.kernel(group=4)
    def count(out):
        ab.atomic_add(a=out, index=0, v=ab.group_sum(v=1))
        ab.atomic_cas(a=out, index=1, expected=0, v=9)

    count[4](out := np.zeros(2, np.int32))
    assert out.tolist() == [16, 9]


def test_a_known_variable_wraps_as_an_unknown_one_does(device):
    def scramble(seed):
        return (seed * 6364136223846793005 + 1) >> 33

    @ab.kernel
    def both(out, seed):
        out[0], out[1] = scramble(seed), scramble(12345)

    out = np.zeros(2, np.int64)
    both[1](out, 12345)
    assert out.tolist() == [((12345 * 6364136223846793005 + 1 + 2**63) % 2**64 - 2**63) >> 33] * 2


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda names: names.update(GAIN=3.0), "GAIN"),
        (lambda names: names.update(GAIN=2), "GAIN"),
        (lambda names: names.pop("GAIN"), "GAIN"),
        (lambda names: names.update(abs=operator.neg), "abs"),
        (lambda names: setattr(names["settings"], "bias", -0.0), "settings.bias"),
        (lambda names: names["TABLE"].fill(5), "TABLE"),
        (lambda names: names["PAIR"][1].fill(5), "PAIR"),
        (lambda names: setattr(names["helper"], "__defaults__", (9,)), "helper"),
        (lambda names: setattr(names["helper"].__closure__[0], "cell_contents", 9), "captured"),
        (lambda names: names.update(GAIN=float("2")), None),
        (lambda names: names.update(UNUSED=1), None),
    ],
)
def test_a_change_to_anything_that_was_used_is_named(change, name):
    prelude = """
        GAIN, UNUSED, TABLE, PAIR = 2.0, 0, np.arange(3), (1, np.arange(2))
        def make(captured):
            return lambda v, k=1: v * k + captured
        helper = make(4)
        helper.__name__ = "helper"
    """
    body = "x[i] = abs(GAIN * TABLE[i]) + settings.bias + helper(i) + PAIR[1][i]"
    translation = translate(body, prelude, names={"settings": types.SimpleNamespace(bias=0.0)})
    assert translation.changed() is None
    change(translation.dependencies[0].holder)
    assert translation.changed() == name


def test_constant_arguments_differ_when_they_would_compile_differently():
    values = [
        1,
        1.0,
        True,
        np.float32(1),
        np.int32(1),
        0.0,
        -0.0,
        float("nan"),
        (1,),
        (1.0,),
        max,
        np.ones(1),
        [],
        None,
    ]
    assert len({frontend.Constant(value) for value in values + values}) == len(values)
    assert frontend.Constant(float("nan")) == frontend.Constant(float("nan"))
