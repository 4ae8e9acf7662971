"""Hints and warnings are true of the construct that they are given for, and work when they are followed."""

import collections
import dataclasses
import decimal
import functools
import itertools
import math
import random
import re
import textwrap
import warnings
from typing import NamedTuple

import numba.cuda
import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab


@dataclasses.dataclass(frozen=True)
class Frozen:
    x: int


class Plain:
    pass


@dataclasses.dataclass
class Box:
    side: int


class Clock(NamedTuple):
    time: np.ndarray


NAMES = {
    **{
        module.__name__: module
        for module in (collections, dataclasses, decimal, functools, itertools, math, numba, random)
    },
    **{kind.__name__: kind for kind in (Frozen, Box, Plain, Clock)},
    "Triple": collections.namedtuple("Triple", "x y z"),
    "LIST": [1, 2],
    "GENERATOR": np.random.default_rng(0),
}


def hint(body):
    with pytest.raises(ab.CompileError) as caught:
        translate(body, names=NAMES)
    return caught.value.hint


A, B = np.float64([3, -1, 0, 4, 1.5, 9]), np.float64([2, 7, 1, 8, 2, 8])
SETUP = "weights, shift, start, stop, n, x, f = b, 2, 1, 3, 2, a[1], max"


def digest(value):
    if isinstance(value, (int, float, np.generic)):
        return value + 0.5
    total = 0.0
    for item in value:
        total = 3 * total + (item[0] - 2 * item[1] if isinstance(item, tuple) else item)
    return total


def in_python(body):
    names = NAMES | {"np": np, "a": A.copy(), "b": B.copy()}
    exec(f"{SETUP}\n{body}", names)
    return digest(names["y"])


def in_a_kernel(body):
    lines, out = textwrap.indent(f"{SETUP}\n{body}\nout[0] = digest(y)", "    "), np.zeros(1)
    with ab.device("sim"):
        ab.kernel_from_source(f"def k(a, b, out):\n{lines}", NAMES | {"digest": digest})[1](A.copy(), B.copy(), out)
    return out[0]


def hint_in_a_kernel(body):
    with pytest.raises(ab.CompileError) as caught:
        in_a_kernel(body)
    return caught.value.hint


@pytest.mark.parametrize(
    "call",
    [
        *(
            "np.argsort(a)",
            "np.sort(a)",
            "np.median(a)",
            "np.diff(a)",
            "np.ptp(a)",
            "np.flatnonzero(a)",
        ),
        *("np.roll(a, shift)", "np.average(a, weights=weights)", "np.array_equal(a, b)", "math.fsum(a)"),
        *("itertools.accumulate(a)", "itertools.chain(a, b)", "itertools.chain.from_iterable((a, b))"),
        *("itertools.islice(a, start, stop)", "itertools.pairwise(a)", "itertools.repeat(x, n)"),
        "a[slice(start, stop)]",
    ],
)
def test_the_expression_in_a_hint_gives_what_python_gave(call):
    spelling = re.search("`(.*?)`", hint_in_a_kernel(f"y = {call}"))[1]
    assert in_a_kernel(f"y = {spelling}") == pytest.approx(in_python(f"y = {call}"))


COUNTED = "l, y = [0.0] * 8, 0\nfor x in a:\n if x > 1:\n  l[y] = x\n  y += 1\ny += l[y - 1]"


@pytest.mark.parametrize(
    ("refused", "words", "followed"),
    [
        (
            "y = 0\nfor x in np.nditer(a): y = 2 * y + x",
            "ndenumerate",
            "y = 0\nfor _, x in np.ndenumerate(a): y = 2 * y + x",
        ),
        (
            "for y in itertools.count():\n if a[y] > 3: break",
            "`while True`",
            "y = 0\nwhile True:\n if a[y] > 3: break\n y += 1",
        ),
        (
            "y = zip(range(8), itertools.cycle(a))",
            "a[k % len(a)]",
            "y = zip(range(8), (a[k % len(a)] for k in range(8)))",
        ),
        ("y = itertools.starmap(f, zip(a, b))", "f(*arguments)", "y = (f(*arguments) for arguments in zip(a, b))"),
        ("y = itertools.compress(b, a)", "`for` loops", "y = (x for x, keep in zip(b, a) if keep)"),
        ("y = functools.reduce(f, a, 0)", "total = f(total, x)", "y = 0\nfor x in a: y = f(y, x)"),
        (
            "match bool(x):\n case True: y = 2\n case _: y = 3",
            "1 for True",
            "match bool(x):\n case 1: y = 2\n case _: y = 3",
        ),
        ("y = next(iter(a))", "index it", "y = a[0]"),
        ("y = np.polyval(a, 2)", "a loop over the elements", "y = 0\nfor x in a: y = 2 * y + x"),
        ("y = {0: 5, 1: 6}[start]", "a list or a tuple for integer keys", "y = [5, 6][start]"),
        ("y = dict(x=1, y=2, z=x)['z']", "NamedTuple", "y = Triple(x=1, y=2, z=x).z"),
        ("s = {1, 2}\ny = n in s", "a tuple or a list", "s = [1, 2]\ny = n in s"),
        ("l = [1, 2, 3]\ndel l[1]\ny = l", "`pop`", "y = [1, 2, 3]\ny.pop(1)"),
        ("try: y = 1 // int(a[2])\nexcept ZeroDivisionError: y = 7", "`if`", "y = 1 // int(a[2]) if a[2] else 7"),
        ("with np.errstate(all='ignore'): y = 1 / a[2]", "without np.errstate", "y = 1 / a[2]"),
        ("def g():\n yield from a\ny = g()", "generator expression", "def g():\n return (x for x in a)\ny = g()"),
        ("l = [x for x in a if x > 1]\ny = len(l) + l[-1]", "long enough", COUNTED),
        ("l = []\nfor x in a:\n if x > 1: l.append(x)\ny = len(l) + l[-1]", "as long as it can get", COUNTED),
        (
            "l = [1, 2]\nfor x in l:\n if len(l) < 3: l.append(5)\ny = l",
            "list(x)",
            "y = [1, 2]\nfor x in list(y):\n if len(y) < 3: y.append(5)",
        ),
        (
            "g = (x for x in a)\ny = sum(g) + 0 * sum(g)",
            "tuple(...)",
            "g = tuple(x for x in a)\ny = sum(g) + 0 * sum(g)",
        ),
        ("any((y := x) > 3 for x in a)", "`for` loop", "y = 0\nfor x in a:\n y = x\n if x > 3: break"),
        ("l = [a, b]\nif x: l[0] = b\ny = l[0]", "in variables", "y = a\nif x: y = b"),
        (
            "def g():\n c = 0\n def h():\n  nonlocal c\n  c += 1\n  return c\n return [h() for _ in a]\ny = g()",
            "`c = [0]`, and assign `c[0]`",
            "def g():\n c = [0]\n def h():\n  c[0] += 1\n  return c[0]\n return [h() for _ in a]\ny = g()",
        ),
        (
            "l = []\ndef g(v): l.append(lambda: v)\ng(x)\ny = l[0]()",
            "v=v",
            "l = []\ndef g(v): l.append(lambda v=v: v)\ng(x)\ny = l[0]()",
        ),
    ],
)
def test_a_followed_hint_gives_what_python_gave(refused, words, followed):
    assert words in hint_in_a_kernel(refused)
    assert in_a_kernel(followed) == pytest.approx(in_python(refused))


@pytest.mark.parametrize(
    ("refused", "words", "followed", "expected"),
    [
        ("y = (1, 2)\ny[0] = 5", "a list or an array", "y = [1, 2]\ny[0] = 5", (5, 2)),
        ("p = Triple(0, 2, 3)\np.x = 1", "p = p._replace(x=1)", "p = Triple(0, 2, 3)\ny = p._replace(x=1)", (1, 2, 3)),
        ("p = Frozen(0)\np.x = 1", "dataclasses.replace(p, x=1)", "y = dataclasses.replace(Frozen(0), x=1).x", 1),
        ("LIST[0] = 5", "list(x)", "y = list(LIST)\ny[0] = 5", (5, 2)),
        (
            "y = reversed(zip(a, b))",
            "reversed(a), reversed(b)",
            "y = zip(reversed(a), reversed(b))",
            [*zip(A, B, strict=True)][::-1],
        ),
        ("y = len(x for x in a if x)", "sum(1 for _ in x)", "y = sum(1 for _ in (x for x in a if x))", 5),
        ("p, q = np.ones(3)", "a[:2]", "p, y = np.ones(3)[:2]", 1),
        ("y = ab.zeros(2)", "np.zeros", "y = np.zeros(2)", (0, 0)),
        ("y = ab.algorithms.sum(a)", "np.sum", "y = np.sum(a)", 16.5),
        ("y = numba.cuda.grid(1)", "ab.index()", "y = ab.index()", 0),
    ],
)
def test_a_followed_hint_does_what_was_meant(refused, words, followed, expected):
    assert words in hint_in_a_kernel(refused)
    assert in_a_kernel(followed) == pytest.approx(digest(expected))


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
    assert "NamedTuple" in hint("y = Plain()")
    assert "frozen=True" in hint("y = Box(1)")
    for call in ("str(i)", "decimal.Decimal(1)", "collections.deque()", "np.ndarray(3)", "slice(2)"):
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
