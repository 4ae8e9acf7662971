"""A subclass behaves as it does in Python, or is refused. It is never taken for its base in silence."""

import enum
import functools
import math
import operator
from typing import NamedTuple

import numpy as np
import pytest
from compiler_rig import translate

import anabranch as ab


class Side(enum.IntEnum):
    TOP = 3
    BOTTOM = 5

    @property
    def sign(self):
        return 1 if self is Side.TOP else -1

    def flipped(self):
        return Side.BOTTOM if self is Side.TOP else Side.TOP


class Right(enum.IntFlag):
    READ = 1
    WRITE = 2
    RUN = 4


class Gain(float, enum.Enum):
    HALF = 0.5


class Degrees(float):
    def __add__(self, other):
        return (float(self) + other) % 360

    __radd__ = __add__

    def __bool__(self):
        return float(self) != 360

    def item(self):
        return 7


class Pair(NamedTuple):
    x: int
    y: int


class Other(NamedTuple):
    x: int
    z: int


class Vector(Pair):
    __slots__ = ()
    AXES = 2

    def __abs__(self):
        return abs(self.x) + abs(self.y)

    def __bool__(self):
        return self.x != 0

    def __len__(self):
        return 9

    def __contains__(self, item):
        return self.x <= item <= self.y

    def __eq__(self, other):
        return self.x == other[0]

    def __lt__(self, other):
        return Pair(self.x < other.x, self.y < other.y)

    def __ge__(self, other):
        return self.x >= other

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __iadd__(self, other):
        return Vector(self.x + 10 * other.x, self.y)

    def __sub__(self, other):
        return NotImplemented

    def __neg__(self):
        return Vector(-self.x, self.y)

    def __int__(self):
        return self.y

    def __float__(self):
        return self.y / 2

    def __round__(self, digits=0):
        return self.x + digits

    def __floor__(self):
        return self.y - 1

    def __pow__(self, power):
        return self.x * power

    def __divmod__(self, other):
        return self.y, other

    def __call__(self, t, scale=1):
        return scale * (self.x + t * self.y)

    def __getattr__(self, name):
        return self.x if name == "red" else self.y

    def _replace(self, x):
        return Vector(x, x)

    @classmethod
    def diagonal(cls, length):
        return cls(length, length * cls.AXES)


class Special(Vector):
    __slots__ = ()

    def __radd__(self, other):
        return Vector(-1, -2)

    def __rsub__(self, other):
        return other.x - 100 * self.x


class Sized(Pair):
    def __len__(self):
        return self.x

    def __getitem__(self, index):
        return 100 + index

    def __init__(self, x, y):
        assert y != 99, "no 99"

    KIND = 1


class Bare(tuple):
    def __add__(self, other):
        return self[0] + other[0]

    def total(self):
        return self[0] + self[1]


class Backwards(Pair):
    def __iter__(self):
        return iter((self.y, self.x))


class Prying(Pair):
    def __getattribute__(self, name):
        return 0


class Doubled(functools.partial):
    def __call__(self, *args):
        return 2 * super().__call__(*args)


class Periodic(np.ndarray):
    def __getitem__(self, index):
        return super().__getitem__(index % len(self))


class Saturating(np.int32):
    def __add__(self, other):
        return min(int(self) + other, 9)


class Lenient(enum.Enum):
    ONE = 1

    def __eq__(self, other):
        return self.value == other


def value_of(side):
    return side.value


def added_in_place(a, b):
    a += b
    return a


NAMES = {
    **globals(),
    "ANGLE": Degrees(359.5),
    "FULL": Degrees(360),
    "BARE": Bare((4, 5)),
    "SIZED": Sized(1, 7),
    "VECTOR": Vector(2, 3),
    "DOUBLED": Doubled(max, 1),
    "PERIODIC": np.arange(3).view(Periodic),
    "MATRIX": np.arange(6).reshape(3, 2).view(np.matrix),
    "SATURATING": Saturating(8),
    "math": math,
    "operator": operator,
}

EXPRESSIONS = [
    "Side.TOP.value + value_of(Side.BOTTOM) * i + (Side.TOP, Side.BOTTOM)[1].value",
    "Side.TOP.sign + 10 * Side.TOP.flipped().sign + (Side.TOP.name == 'TOP')",
    "(Side.TOP is Side.TOP) + 2 * (Side.TOP is Side.BOTTOM) + 4 * (Side.TOP is None) + 8 * (i + 2 == Side.TOP)",
    "(Side.TOP if i else Side.BOTTOM) * 2 + (Side.TOP, Side.BOTTOM, 1)[i] + max(i * 2, Side.TOP)",
    "Gain.HALF.value + Gain.HALF * i",
    "~Right.READ + 10 * (7 - i & ~(Right.READ | Right.RUN)) + 100 * (Right.READ | Right.RUN).value",
    "(Right.READ in Right.READ | Right.RUN) + 2 * (Right.WRITE in Right.RUN) + 4 * len(Right.READ | Right.RUN)",
    "(ANGLE + i) + 1000 * (2 * i + ANGLE) + (1.0 + ANGLE) + ANGLE * 2 + ANGLE.item()",
    "(1 if FULL else 2) + 4 * bool(ANGLE) + np.add(ANGLE, 1.0)",
    "abs(Vector(i, -3)) + 10 * operator.abs(Vector(-i, 1))",
    "(1 if Vector(i, 1) else 2) + 4 * (not Vector(i, 1)) + 8 * bool(Vector(i - 1, 1))",
    "(Vector(i, 1) or Vector(1, 5)).y",
    "len(Vector(i, 1)) + 10 * len(Sized(i, 1)) + (100 if Sized(i, 1) else 200)",
    "(1 in Vector(i, 5)) + 2 * (1 not in Vector(i, 5))",
    "(Vector(i, 1) == (1, 2)) + 2 * ((1, 2) == Vector(i, 1)) + 4 * (Vector(i, 1) != Vector(i, 2))",
    "((Vector(i, 1), 2) == (Vector(1, 7), 2)) + 2 * (Vector(i, 1) in (Vector(0, 8), Vector(2, 9)))",
    "(Vector(i, 1) < Vector(1, 2)).x + 2 * (1 <= Vector(i, 0)) + 4 * operator.eq(Vector(i, 1), Vector(1, 2))",
    "operator.add(Vector(i, 1), Vector(2, 3)).x + operator.neg(Vector(i, 1)).x * 10",
    "added_in_place(Vector(i, 1), Vector(2, 3)).x + len(added_in_place(Pair(i, 1), Pair(2, 3)))",
    "(Vector(i, 1) + Special(2, 3)).y + (Special(i, 1) + Special(2, 3)).x + (Vector(i, 1) - Special(2, 3))",
    "int(Vector(1, i)) + float(Vector(1, i)) + round(Vector(i, 1)) + round(Vector(i, 1), 3) + math.floor(Vector(1, i))",
    "pow(Vector(i, 1), 3) + divmod(Vector(1, i), 7)[0] + Vector(1, 2)(i, scale=10)",
    "Vector(i, 7).red + 10 * Vector(1, i).green + Vector(1, 2).AXES + Vector(1, 2)._replace(x=i).y",
    "VECTOR.diagonal(i).y + Vector.diagonal(i).x + abs(VECTOR)",
    "Sized(i, 2).x + Sized(i, 2)[i] + SIZED.y + (SIZED if i else Sized(3, 4)).y",
    "(BARE + (i,)) + BARE.total() + BARE[i % 2]",
    "abs(Vector(1, i) if i else Special(4, 5)) + (Vector(1, i) if i else Pair(4, 5)).y",
    "(Pair(1, i) if i else Other(4, 5)).x",
    "Backwards(i, 7).x + Backwards(i, 7)[1] + MATRIX[i, 1]",
]


def test_subclasses_mean_what_they_do_in_python(device):
    out = np.zeros((len(EXPRESSIONS), 3))
    stores = "".join(f"\n    out[{row}, i] = {expression}" for row, expression in enumerate(EXPRESSIONS))
    ab.kernel_from_source(f"def k(out):\n    i = ab.index(){stores}", NAMES)[3](out)
    expected = {text: [float(eval(text, NAMES, {"i": i})) for i in range(3)] for text in EXPRESSIONS}
    assert dict(zip(EXPRESSIONS, out.tolist(), strict=True)) == expected


def test_arguments_keep_their_classes(device):
    @ab.kernel
    def run(out, side: ab.Const, vector, sized):
        out[0] = side.value * side.sign + 10 * abs(vector) + 100 * len(sized) + 1000 * sized.y

    out = np.zeros(1, np.int32)
    for side, expected in ((Side.TOP, 6433), (Side.BOTTOM, 6425)):
        run[1](out, side, Vector(1, -2), Sized(4, 6))
        assert out[0] == expected


def test_an_initialiser_runs(device):
    kernel = ab.kernel_from_source("def k(out, y):\n    out[0] = Sized(1, y).x", NAMES)
    with pytest.raises(ab.KernelError, match="no 99"):
        kernel[1](np.zeros(1, np.int32), 99)


def test_tuples_of_different_classes_still_meet_as_tuples():
    assert translate(
        "best = (0, 0)\nfor k in range(i):\n    best = Vector(k, 1)\nx[i], n[i] = best", names=NAMES
    ).writes


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("y = (Vector(i, 1) if i else (1, 2)) + Vector(1, 2)", "do not share `__add__`"),
        ("y = 1 if (Vector(i, 1) if i else Pair(1, 2)) else 0", "do not share `__bool__`"),
        ("y = (Pair(i, 1) if i else Other(1, 2)).y", "do not share `y`"),
        ("y = Vector(i, 1) - Vector(1, 2)", "not implemented"),
        ("a, c = Backwards(i, 1)", "own `__iter__`"),
        ("y = max(*Backwards(i, 1))", "own `__iter__`"),
        ("for y in Backwards(i, 1): pass", "own `__iter__`"),
        ("y = Prying(i, 1).x", "own `__getattribute__`"),
        ("y = Sized(i, 1).KIND", "__slots__"),
        ("y = ANGLE if i else 1.0", "own `__add__`"),
        ("y = (ANGLE, FULL)[i]", "own `__add__`"),
        ("y = min(ANGLE, x[i])", "own `__add__`"),
        ("y = (Side.TOP if i else Side.BOTTOM).value", r"write int\(x\)"),
        ("y = (Side.TOP if i else Side.BOTTOM) is Side.TOP", "write `==`"),
        ("y = Lenient.ONE == i", "cannot be compared"),
        ("y = DOUBLED(i)", "cannot be called"),
        ("y = PERIODIC[i]", "own `__getitem__`"),
        ("y = MATRIX[i][0]", "np.matrix"),
        ("for y in MATRIX: pass", "np.matrix"),
        ("y = SATURATING + i", "own `__add__`"),
        ("y = Saturating(i)", "cannot be called"),
    ],
)
def test_what_cannot_be_as_in_python_is_refused(line, words):
    with pytest.raises(ab.CompileError, match=words) as caught:
        translate(line, names=NAMES)
    assert caught.value.location.line.strip() == line


def test_an_argument_whose_items_come_in_another_order_is_refused():
    with ab.device("sim"), pytest.raises(ab.CompileError, match="own `__iter__`"):
        ab.kernel_from_source("def k(out, pair):\n    out[0] = pair.x")[1](np.zeros(1), Backwards(1, 2))


def test_print_shows_a_constant_as_python_does_and_warns_where_it_cannot(capsys):
    class Shown(Pair):
        def __repr__(self):
            return "shown"

    class Level(int, enum.Enum):
        LOW = 1

    @ab.kernel
    def show():
        print(Level.LOW, Shown(1, 2))

    with ab.device("sim"):
        with pytest.warns(RuntimeWarning, match=r"Shown\.__repr__"):
            show[1]()
        ab.synchronize()
    assert capsys.readouterr().out == "Level.LOW Shown(x=1, y=2)\n"
