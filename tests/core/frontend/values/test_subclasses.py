"""A subclass behaves as it does in Python, or warns, or is refused. It is never taken for its base in silence."""

import collections
import enum
import functools
import gc
import math
import operator
import pickle
import random
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from frontend_rig import translate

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

    @staticmethod
    def twice(a, b=0):
        return 2 * a + b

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


class Flattened(Pair):
    def __iter__(self):
        for part in (self.x, self.y, LAST):
            yield from part if isinstance(part, tuple) else [part]


class Counted(Pair):
    def __len__(self):
        return super().__len__() + 1


class Remade(Pair):
    @classmethod
    def _make(cls, items):
        x, y = items
        return cls(y, x)


class Shadowed(Pair):
    @property
    def x(self):
        return self[0] + 50


class Namesake(collections.namedtuple("Namesake", "x")):
    def __lt__(self, other):
        return 1

    def __gt__(self, other):
        return 2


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


@functools.wraps(random.uniform)
def midpoint(a, b):
    return (a + b) / 2


def digits(items):
    total = 0
    for item in items:
        total = 10 * total + item
    return total


def unpacked(items):
    a, b = items
    return 10 * a + b


def kept_through_a_loop(side, iterations):
    for _ in range(iterations):
        side = 3
    return len((0,) * side)


LAST = 1
NAMES = {
    **globals(),
    "ANGLE": Degrees(359.5),
    "FULL": Degrees(360),
    "BARE": Bare((4, 5)),
    "SIZED": Sized(1, 7),
    "VECTOR": Vector(2, 3),
    "DOUBLED": Doubled(max, 1),
    "RECORDS": np.arange(3).view(np.recarray),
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
    "digits(Backwards(i, 7)) + 100 * unpacked(Backwards(i, 7)) + divmod(*Backwards(2, i))[0] + max(Backwards(i, 1))",
    "digits(Backwards(i, 7) if i else Backwards(3, 4)) + Backwards(i, 7)._replace(x=5).y",
    "Remade(i, 7)._replace(x=5).x + Shadowed(i, 7).x + Vector(1, 2).twice(i) + Vector(1, 2)._replace(x=i).y",
    "(Namesake(i) < Namesake(1)) + RECORDS[i] + midpoint(i, 4)",
    "len((0,) * (Side.TOP if i else 3)) + kept_through_a_loop(Side.TOP, i) + Side.TOP.value",
    "digits(Flattened(Pair(i, 2), 3))",
    "len(Counted(i, 2))",
    "(Side.TOP if i else Side.BOTTOM).value + 10 * ((Side.TOP if i else Side.BOTTOM) is Side.TOP)",
    "Lenient.ONE == i",
]
NOT_STORED = {".red": "no attribute `red`", "Counted": "`Counted.__len__`"}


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


def stored(text, names=NAMES):
    """The original is gone by the time that the pickle is read, so the result holds stand-ins."""
    kernel = ab.kernel_from_source(text, names)
    content, function = pickle.dumps(kernel), kernel.__wrapped__
    del kernel
    gc.collect()
    loaded = pickle.loads(content)
    assert loaded.__wrapped__ is not function
    return loaded


def storing(expression):
    return f"def k(out):\n    i = ab.index()\n    out[i] = {expression}"


def agrees(kernel, expression):
    with ab.device("sim"):
        kernel[3](out := np.zeros(3))
    return out.tolist() == [float(eval(expression, NAMES, {"i": i})) for i in range(3)]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_stored_kernel_means_the_same_or_says_what_it_lacks(expression, tmp_path):
    loaded = stored(storing(expression))
    if words := next((words for part, words in NOT_STORED.items() if part in expression), None):
        with pytest.raises((ab.CompileError, RuntimeWarning), match=words):
            agrees(loaded, expression)
        return
    assert agrees(loaded, expression)
    module = ab.Module("again")
    module.add(loaded)
    module.export(tmp_path / "again.abm")
    assert agrees(ab.load_module(tmp_path / "again.abm")["k"], expression)


def test_a_callers_own_classes_meet_the_stored_ones():
    kernel = stored(
        """
        def k(out, special, vector, rights: ab.Const, side: ab.Const, angle=ANGLE):
            out[0], out[1] = (VECTOR + special).y, (vector + Special(1, 2)).y
            out[2], out[3] = (Special(1, 2) + special).y, ~(rights | Right.READ) + 10 * (Right.RUN in rights)
            out[4], out[5] = (side is Side.TOP) + 2 * (rights is Right.WRITE | Right.RUN), angle
        """
    )
    with ab.device("sim"), pytest.warns(RuntimeWarning, match="only the value of the argument angle"):
        kernel[1](out := np.zeros(6), Special(3, 4), Vector(5, 6), Right.WRITE | Right.RUN, Side.TOP)
    assert out.tolist() == [-2, -2, 6, 10, 3, 359.5]


def test_a_stored_number_has_what_the_language_gives_to_all(tmp_path):
    module = ab.Module("numbers")
    module.add(ab.kernel_from_source("def k(out): out[0] = Side.TOP.item() + Gain.HALF.dtype.itemsize", NAMES))
    module.export(tmp_path / "numbers.abm")
    with ab.device("sim"):
        ab.load_module(tmp_path / "numbers.abm")["k"][1](out := np.zeros(1))
    assert out[0] == 11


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
        ("y = (Pair(i, 1) if i else Other(1, 2)).y", "do not share `y`"),
        ("y = Vector(i, 1) - Vector(1, 2)", "not implemented"),
        ("y = Sized(i, 1).KIND", "__slots__"),
        ("y = (Side.TOP if i else 5).value", r"write int\(x\)"),
        ("y = (Side.TOP if i else 5) is Side.TOP", "write `==`"),
    ],
)
def test_what_cannot_be_as_in_python_is_refused(line, words):
    with pytest.raises(ab.CompileError, match=words) as caught:
        translate(line, names=NAMES)
    assert caught.value.location.line.strip() == line


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("y = 1 if (Vector(i, 1) if i else Pair(1, 2)) else 0", "do not share `__(bool|len)__`"),
        ("y = Prying(i, 1).x", "`Prying.__getattribute__`"),
        ("y = ANGLE if i else 1.0", "own `__add__`"),
        ("y = (ANGLE, FULL)[i]", "own `__add__`"),
        ("y = min(ANGLE, x[i])", "own `__add__`"),
        ("y = DOUBLED(i)", "`Doubled.__call__`"),
        ("y = PERIODIC[i]", "`Periodic.__getitem__`"),
        ("y = MATRIX[i][0]", "np.matrix"),
        ("for y in MATRIX: pass", "np.matrix"),
        ("y = SATURATING + i", "`Saturating.__add__`"),
        ("y = Saturating(i)", "`Saturating.__add__`"),
    ],
)
def test_what_is_taken_for_its_base_warns_at_its_line(line, words):
    with pytest.warns(RuntimeWarning, match=words) as caught:
        translate(line, names=NAMES)
    assert {(warning.filename[:14], warning.lineno) for warning in caught} == {("<kernel source", 4)}


class Metres(float):
    """It and the classes below only wrap or check what their bases do, in Python that is outside the language."""

    def __add__(self, other):
        return Metres(super().__add__(other))

    __radd__ = __iadd__ = __add__

    def __neg__(self):
        return self.__class__(0 - self)

    def __eq__(self, other):
        return NotImplemented if other is None else float(self) == other

    def item(self):
        return super().__float__()


class Careful(Pair):
    def __init__(self, x, y):
        self.checked = x

    def __bool__(self):
        return any({*self})

    def __contains__(self, item):
        return super().__contains__(item)

    def __eq__(self, other):
        return super().__eq__(other)

    def __add__(self, other):
        return Pair(self.x + other.x, self.y + other.y)

    def __iadd__(self, other):
        return Pair(*eval("map(operator.add, self, other)"))

    def __mul__(self, factor):
        return Pair(*super().__mul__(factor)[:2])

    def _replace(self, **changes):
        return super()._replace(**changes)


class Floating(Pair):
    def __iter__(self):
        return map(float, super().__iter__())

    @classmethod
    def _make(cls, items):
        return super()._make(items)


class Shape(tuple):
    def __getitem__(self, index):
        return super().__getitem__(index)

    def __add__(self, other):
        return Shape(super().__add__(other))


class Counting(type):
    def __call__(cls, *args):
        return super().__call__(*args)


class Noted(property):
    def __get__(self, instance, owner=None):
        return super().__get__(instance, owner)


class Watched(Pair, metaclass=Counting):
    @Noted
    def total(self):
        return self.x + self.y


Patched = collections.namedtuple("Patched", "x y")
Patched.__new__ = lambda cls, x, y: tuple.__new__(cls, (x, y))
NAMES |= {kind.__name__: kind for kind in (Careful, Floating, Watched, Patched)}
NAMES |= {"LENGTH": Metres(2), "CAREFUL": Careful(1, 0), "SHAPE": Shape((4, 5, 6))}

WRAPPERS = {
    "LENGTH + i + (LENGTH == None)": "Metres.__add__",
    "i + LENGTH": "Metres.__radd__",
    "added_in_place(LENGTH, i)": "Metres.__iadd__",
    "-LENGTH": "Metres.__neg__",
    "LENGTH.item()": "Metres.item",
    "Careful(i, 1).x": "Careful.__init__",
    "1 if CAREFUL else 2": "Careful.__bool__",
    "i in CAREFUL": "Careful.__contains__",
    "((i, 0) == CAREFUL) + 2 * (CAREFUL in ((i, 0),)) + 4 * operator.eq(CAREFUL, (i, 0))": "Careful.__eq__",
    "added_in_place(CAREFUL, Pair(i, 1)).x": "Careful.__iadd__",
    "CAREFUL._replace(y=i).y": "Careful._replace",
    "digits(Floating(i, 7))": "Floating.__iter__",
    "Floating(1, 7)._replace(y=i).y": "Floating._make",
    "SHAPE[i]": "Shape.__getitem__",
    "len(SHAPE + (i,))": "Shape.__add__",
    "len((SHAPE if i else (1, 2, 3)) + (i,))": "do not share `__add__`",
}


@pytest.mark.parametrize("make", [ab.kernel_from_source, stored])
@pytest.mark.parametrize(("expression", "words"), WRAPPERS.items())
def test_a_method_outside_the_language_is_ignored_with_a_warning(expression, words, make):
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert agrees(make(storing(expression), NAMES), expression)
    assert any(words in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("expression", "words"),
    [("Watched(i, 1).total", ["Counting.__call__", "Noted.__get__"]), ("Patched(i, 1).x", ["Patched.__new__"])],
)
def test_hooks_of_a_class_are_ignored_with_a_warning(expression, words):
    with pytest.warns(RuntimeWarning) as caught:
        assert agrees(ab.kernel_from_source(storing(expression), NAMES), expression)
    assert [str(warning.message).split("`")[1] for warning in caught] == words


@pytest.mark.parametrize(("line", "words"), [("y = CAREFUL * i", "super"), ("y = CAREFUL == (i, 0)", "super")])
def test_an_operator_of_a_named_tuple_is_never_ignored(line, words):
    with pytest.raises(ab.CompileError, match=words):
        translate(line, names=NAMES)


def test_nothing_stays_of_a_method_that_is_ignored():
    class Half(Pair):
        def __init__(self, x, y):
            scratch = ab.private(4, int)
            scratch[y[0]] = x[y[0]] = 1
            input(y)

    with pytest.warns(RuntimeWarning, match=r"Half.__init__` \(.*test_subclasses.py:\d+: `input`"):
        translation = translate("Half(x, n)", names={"Half": Half})
    plain = translate("pass")
    assert (translation.reads, translation.writes) == (frozenset(), frozenset())
    for part in (lambda kernel: list(kernel.body.walk()), lambda kernel: kernel.sites, lambda kernel: kernel.memories):
        assert len(part(translation.kernel)) == len(part(plain.kernel))


def test_an_error_shows_what_was_ignored_before_it():
    with pytest.raises(ab.CompileError) as caught:
        translate("x[i] = SHAPE + (1,)", names=NAMES)
    assert "cannot run `Shape.__add__`" in str(caught.value)


def test_a_global_that_an_iterator_reads_is_watched(monkeypatch):
    kernel = ab.kernel_from_source(storing(expression := "digits(Flattened(i, 3))"), NAMES)
    assert agrees(kernel, expression)
    monkeypatch.setitem(globals(), "LAST", (4, 5))
    assert agrees(kernel, expression)


@pytest.mark.parametrize("place", [np.array, ab.asarray])
def test_a_launch_takes_a_tuples_items_whatever_its_class_says(device, place):
    @ab.kernel
    def run(pair, sized):
        pair.x[0] = pair.y + 10 * sized.y[0] + 100 * len(sized)

    for size in (4, 5, 4):
        sized = tuple.__new__(Sized, (size, place(np.full(1, 3, np.int32))))
        run[1](Backwards(out := place(np.zeros(1, np.int32)), 2), sized)
        assert out.item() == 32 + 100 * size


def test_an_argument_of_any_tuple_class_keeps_it():
    with ab.device("sim"):
        kernel = ab.kernel_from_source("def k(out, a, b):\n    out[0] = a + b")
        kernel[1](out := np.zeros(1), Bare((1, np.zeros(1))), (3,))
    assert out[0] == 4


@pytest.mark.parametrize(
    ("number", "words", "convert"), [(Degrees(359), r"float\(...\)", float), (Saturating(8), r"np.int32\(", np.int32)]
)
def test_a_number_with_its_own_operators_is_passed_by_value_with_a_warning(number, words, convert):
    kernel, out = ab.kernel_from_source("def k(out, a):\n    out[0] = a + 2"), np.zeros(1)
    with ab.device("sim"):
        with pytest.warns(
            RuntimeWarning, match=rf"argument a, and not `\w+.__add__`; convert it with {words}"
        ) as caught:
            kernel[1](out, number)
        assert ([warning.filename for warning in caught], out[0]) == ([__file__], convert(number) + 2)
        for quiet in (number, convert(number), Side.TOP, Right.READ):
            kernel[1](out, quiet)
        ab.kernel_from_source("def k(out, a: float):\n    out[0] = a + 2")[1](out, number)
        ab.kernel_from_source("def k(out, a: ab.Const):\n    out[0] = a + 2")[1](out, Degrees(359))
    assert out[0] == 1


def test_print_shows_a_constant_as_python_does_and_warns_where_it_cannot(capsys):
    class Shown(Pair):
        def __repr__(self):
            return "shown".upper()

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
