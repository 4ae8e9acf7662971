"""Hints and warnings are true of the construct that they are given for, and work when they are followed."""

import collections
import dataclasses
import decimal
import enum
import itertools
import random
import re
import warnings
from typing import NamedTuple

import numba
import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab


class Side(enum.IntEnum):
    TOP = 1


@dataclasses.dataclass
class Box:
    side: int


class Clock(NamedTuple):
    time: np.ndarray


NAMES = {
    **{module.__name__: module for module in (collections, decimal, itertools, numba, random)},
    **{kind.__name__: kind for kind in (Side, Box, Clock)},
    "Triple": collections.namedtuple("Triple", "x y z"),
    "GENERATOR": np.random.default_rng(0),
}


def hint(body):
    with pytest.raises(ab.CompileError) as caught:
        translate(body, names=NAMES)
    return caught.value.hint


NESTED = "for r in range(m.shape[0]):\n for c in range(m.shape[1]):\n  x[0] = 2 * x[0] + m[r, c]"


@pytest.mark.parametrize(
    ("refused", "words", "followed"),
    [
        ("for k in numba.prange(2): x[k] = m[k, 1]", "write `range`", "for k in range(2): x[k] = m[k, 1]"),
        ("for r, c in np.ndindex(m.shape): x[0] = 2 * x[0] + m[r, c]", "inside another, with a `range`", NESTED),
        ("for at, v in np.ndenumerate(m): x[0] = 2 * x[0] + v", "inside another", NESTED),
        ("for v in np.nditer(m): x[0] = 2 * x[0] + v", "inside another", NESTED),
        ("for r, c in itertools.product(range(2), range(3)): x[0] = 2 * x[0] + m[r, c]", "inside another", NESTED),
        (
            "for k in itertools.count():\n x[0] += k\n if k == 3: break",
            "`while True`",
            "k = 0\nwhile True:\n x[0] += k\n if k == 3: break\n k += 1",
        ),
        (
            "for k in itertools.chain(range(2), (5,)): x[0] += k",
            "`for` loops",
            "for k in range(2): x[0] += k\nfor k in (5,): x[0] += k",
        ),
        ("x[0] = max(*m[1])", "`a, b, c = m[1]`, and write `a, b, c`", "a, b, c = m[1]\nx[0] = max(a, b, c)"),
        ("x[0] = Triple(*m[1]).z", "`a, b, c = m[1]`", "a, b, c = m[1]\nx[0] = Triple(a, b, c).z"),
        ("for v in m[1]: x[0] += v", "`range(len(a))`", "for k in range(len(m[1])): x[0] += m[1][k]"),
        ("x[0] = Side(int(m[0, 1])) == Side.TOP", "can be compared", "x[0] = int(m[0, 1]) == Side.TOP"),
    ],
)
def test_a_followed_hint_gives_what_python_gave(refused, words, followed):
    assert words in hint(refused)
    m, expected, found = np.arange(6.0).reshape(2, 3), np.zeros(2), np.zeros(2)
    exec(refused, NAMES | {"np": np, "m": m, "x": expected})
    with ab.device("sim"):
        ab.kernel_from_source("def k(x, m):\n " + followed.replace("\n", "\n "), NAMES)[1](found, m)
    assert found.tolist() == expected.tolist() != [0, 0]


@pytest.mark.parametrize(
    "call",
    [
        *("np.random.rand()", "np.random.normal(0, 1)", "np.random.randint(6)", "np.random.choice([1, 2])"),
        *("np.random.default_rng(i).random()", "np.random.RandomState(i)", "GENERATOR.uniform()"),
        *("random.random()", "random.gauss(0, 1)", "random.randrange(6)", "random.Random(i)"),
    ],
)
def test_random_numbers_are_sent_to_ab_random(call):
    spellings = re.findall(r"`(ab\.random\..*?)`", hint(f"x[i] = {call}"))
    out = np.zeros((3, 2000))
    stores = "".join(f"\n    out[{row}, i] = {spelling}" for row, spelling in enumerate(spellings))
    with ab.device("sim"):
        ab.kernel_from_source(f"def k(out, seed, n):\n    i = ab.index(){stores}")[2000](out, 42, 6)
    np.testing.assert_allclose([out.mean(axis=1), out.std(axis=1)], [[0.5, 0, 2.5], [0.29, 1, 1.71]], atol=0.1)


def test_only_a_class_that_groups_values_is_sent_to_namedtuple():
    assert "NamedTuple" in hint("y = Box(1)")
    for call in ("str(i)", "decimal.Decimal(1)", "collections.deque()", "np.ndarray(3)", "slice(2)", "Side(1)"):
        assert "NamedTuple" not in hint(f"y = {call}")


def launched(line, start):
    """What the line leaves in `t` and in the array that `t` was."""
    t, out = np.array(start), np.zeros(1)
    with ab.device("sim"):
        ab.kernel_from_source(f"def k(t, out, d):\n    {line}\n    out[0] = t")[1](t, out, 1)
    return out[0], t[()]


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"])
def test_updating_a_0_d_argument_warns_with_spellings_that_work(symbol):
    start, line = 14.0 if symbol == "/" else 14, f"t {symbol}= d + 2"
    new = eval(f"{start} {symbol} 3")
    with pytest.warns(RuntimeWarning, match="0-d array `t`") as caught:
        assert launched(line, start) == (new, start)
    (warning,) = caught
    assert (warning.filename[:14], warning.lineno) == ("<kernel source", 2)
    written, _, in_place, local, *atomic = re.findall("`(.*?)`", str(warning.message))
    assert written == line
    assert launched(local, start) == (new, start)
    assert len(atomic) == (symbol in "+-&|^")
    for spelling in (in_place, *atomic):
        assert launched(spelling, start) == (new, new)


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("advance(z)", "t += 1"),
        ("t, _ = z, 1\nt -= 1", "t -= 1"),
        ("t = Clock(z).time\nfor k in range(i):\n    t *= 0.5", "t *= 0.5"),
        ("for t in (z, z):\n    t += 2", "t += 2"),
        ("t = ab.private((), int)\nt[()] = 0\nt += 3", "t += 3"),
    ],
)
def test_a_0_d_array_warns_once_however_it_is_reached(body, line):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        translate(body, "def advance(t):\n    t += 1", names=NAMES)
    assert [str(warning.message).split("`")[1] for warning in caught] == [line]


def test_a_0_d_array_that_cannot_be_meant_to_change_does_not_warn():
    @ab.kernel
    def run(out, read_only: ab.In, number: float):
        read_only += 1
        number += 1
        out[0] = read_only * number

    with ab.device("sim"), warnings.catch_warnings(action="error"):
        run[1](out := np.zeros(1), np.array(1.0), np.array(2.0))
    assert out[0] == 6


def test_a_0_d_array_in_a_tuple_is_told_its_spelling():
    assert "`clock.time[()]`" in hint("clock = Clock(z)\nclock.time += 1")
    assert translate("clock = Clock(z)\nclock.time[()] += 1", names=NAMES).writes == {(5,)}
