"""Questions about types, special methods, dataclasses and enums give what plain Python gives, when stored too."""

import abc
import dataclasses
import enum
import functools
import math
import numbers
import operator
import pickle
import types
import typing
from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab
from anabranch.modules import pickling


class Pair(NamedTuple):
    x: int
    y: int

    def total(self, more=0):
        return self.x + self.y + more


class Rich(Pair):
    __slots__ = ()

    def __new__(cls, x, y=7):
        return super().__new__(cls, abs(x), y)

    def __iter__(self):
        yield self.x * 2
        yield from (self.y + 1, 5)
        for k in range(2):
            yield self.x + k

    def __reversed__(self):
        yield self.y - 1

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __add__(self, other):
        if not isinstance(other, Pair):
            return NotImplemented
        return self.__class__(self.x + other.x, self.y + other.y)

    def __neg__(self):
        return type(self)(self.y, self.x)

    def __index__(self):
        return self.x

    def __complex__(self):
        return complex(self.x, self.y)

    def __repr__(self):
        return f"<{type(self).__name__} {self.x:3d}>"


class Richer(Rich):
    __slots__ = ()

    def __new__(cls, x):
        return tuple.__new__(cls, (x, x))

    def __float__(self):
        return self.x + 0.25


class Ring(NamedTuple):
    data: np.ndarray

    def __getitem__(self, at):
        return self.data[at % 2]

    def __setitem__(self, at, value):
        self.data[at % 2] = value


class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...


@dataclass(frozen=True, order=True)
class Box(Shape):
    width: int
    height: int = 2
    label: str = field(default="box", compare=False, repr=False)
    SIDES: ClassVar[int] = 4

    def area(self):
        return self.width * self.height

    @property
    def double(self):
        return Box(2 * self.width, self.height)

    @functools.cached_property
    def rim(self):
        return 2 * (self.width + self.height)

    @classmethod
    def square(cls, side):
        return cls(side, side)

    @staticmethod
    def half(x):
        return x / 2

    def __mul__(self, factor):
        return replace(self, width=self.width * factor)

    __rmul__ = __mul__

    def __call__(self, t):
        return self.width + t

    def __iter__(self):
        yield self.width
        yield self.height

    def __len__(self):
        return self.width


@dataclass(frozen=True)
class Cell:
    size: float
    scale: InitVar[int] = 1
    inverse: float = field(init=False)
    corner: Pair = field(default_factory=lambda: Pair(1, 2))

    def __post_init__(self, scale):
        if self.size < 1:
            object.__setattr__(self, "size", 0.5)
        object.__setattr__(self, "inverse", scale / self.size)


@dataclass(frozen=True, kw_only=True)
class Tagged(Cell):
    tag: int

    def __post_init__(self, scale):
        super().__post_init__(scale * 2)
        object.__setattr__(self, "tag", self.tag + 100)


@functools.total_ordering
@dataclass(frozen=True, slots=True, init=False)
class Turn:
    angle: int

    def __init__(self, angle):
        object.__setattr__(self, "angle", angle % 3)

    def __eq__(self, other):
        return self.angle == other.angle if isinstance(other, Turn) else NotImplemented

    def __lt__(self, other):
        return self.angle < other.angle


@dataclass(frozen=True)
class Settings:
    gain: int
    unused: object

    @property
    def digits(self):
        return len(str(self.gain))


@dataclass
class Thawed:
    x: int


@dataclass(frozen=True)
class Body:
    place: np.ndarray
    speed: np.ndarray = field(default_factory=lambda: np.ones(2))

    def __iter__(self):
        return (2 * part for part in self.place)

    def moved(self):
        return replace(self, place=self.place + self.speed)


class Ray(NamedTuple):
    origin: np.ndarray
    length: float


def flown(steps):
    body, ray = Body(np.zeros(2)), Ray(np.zeros(2), 0.0)
    for k in range(steps):
        before, body = body, body.moved()
        body.speed[1] += k + 1
        ray = ray._replace(origin=ray.origin + before.place + 1) if k else Ray(2 * body.place, 1.0)
    return digits(body) + 100 * ray.origin.sum() + 10000 * body.speed[1]


def matched(value):
    match value:
        case Box(1, height):
            return height
        case Box(width=width) | Pair(width, _):
            return 10 + width
        case Colour.GREEN | Side.TOP:
            return 20
        case Colour():
            return 30
    return 40


class Colour(enum.Enum):
    RED = 1
    GREEN = 20
    BLUE = 3
    CRIMSON = RED

    def plus(self, more):
        return self.value + more

    @property
    def warm(self):
        return self.name.startswith("R")

    def __lt__(self, other):
        return self.value < other.value


class Step(enum.Enum):
    UP = (0, 1)
    LEFT = (-1, 0)


class Word(enum.StrEnum):
    YES = "yes"
    NO = "no"


class Side(enum.IntEnum):
    TOP = 3
    BOTTOM = 5

    def flipped(self):
        return Side.BOTTOM if self is Side.TOP else Side.TOP


class Port(int, enum.Enum):
    def __new__(cls, number, code):
        made = int.__new__(cls, number)
        made._value_ = code
        return made

    WEB = 80, 0
    MAIL = 25, 1


class Right(enum.IntFlag):
    READ = 1
    WRITE = 2


class Style(enum.Flag):
    BOLD = 1
    WIDE = 2
    TALL = 8

    @property
    def plain(self):
        return not self


def colour(i):
    if i == 0:
        return Colour.RED
    return Colour.GREEN if i == 1 else Colour.BLUE


def style(i):
    found = Style(0)
    for k in range(i):
        found |= Style.TALL if k else Style.BOLD
    return found


def flipped(side, times):
    for _ in range(times):
        side = side.flipped()
    return side


def grown(box, times):
    for k in range(times):
        box = box * 2 if k else Box(box.height, box.width + 3)
    return box


def digits(items):
    total = 0
    for item in items:
        total = 10 * total + item
    return total


def bits(*tests):
    total = 0
    for test in tests:
        total = 2 * total + (1 if test else 0)
    return total


def stored_in(ring, at):
    ring[at] = 4
    ring[at + 2] += at
    return ring[at]


def count(times):
    total = 0
    for _ in range(times):
        total += 1
    return total


UNIT, SETTINGS = Box(1, 1), Settings(120, np.zeros(1 << 14))
LOOSE = types.SimpleNamespace(depth=3)
Real, Maybe = int | float, typing.Optional[Pair]  # noqa: UP045
NAMES = globals() | {each.__name__: each for each in (dataclasses, math, numbers, operator, Sequence)}

EXPRESSIONS = [
    "bits(isinstance(i, int), isinstance(i, float), isinstance(i / 2, Real), isinstance(i, np.integer))",
    "bits(isinstance(x[i], float), isinstance(x[i], np.floating), isinstance(np.float64(i), float))",
    "bits(isinstance(x[i], numbers.Real), isinstance(x[i], numbers.Integral), isinstance(np.int32(i), int | None))",
    "bits(isinstance(x, np.ndarray), isinstance(x, (tuple, (list, int))), isinstance(x.shape, Sequence))",
    "bits(isinstance(None, Maybe), isinstance(Rich(i), Maybe), isinstance((1, 2), Pair), isinstance([i], list))",
    "bits(isinstance(flag, bool), isinstance(mask, bool), isinstance(x[i] > 0, (bool, np.bool_)), isinstance('', str))",
    "bits(isinstance(UNIT, Shape), isinstance(Box(i), Cell), isinstance(Tagged(i, tag=1), Cell), "
    "isinstance(1j, complex))",
    "bits(isinstance(LOOSE, types.SimpleNamespace), isinstance(LOOSE, Box), isinstance(Pair(i, "
    "1) if i else (1, 2), tuple))",
    "bits(type(x[i]) is np.float32, type(i) is int, type(x) is np.ndarray, type(Box(i)) is Box, type(UNIT) == Cell)",
    "type(x[i])(0.1) + type(i)(2.5) + issubclass(x.dtype.type, np.floating) + issubclass(Rich, (Box, Pair))",
    "bits(hasattr(x, 'shape'), hasattr(i, 'shape'), hasattr(x[i], 'dtype'), hasattr(Pair(i, 1), 'y'), hasattr(i, 'y'))",
    "bits(hasattr(Box(i), 'area'), hasattr(Box(i), 'y'), hasattr(Box(i), '__len__'), hasattr(Turn(i), '__len__'))",
    "bits(hasattr(LOOSE, 'depth'), hasattr(LOOSE, 'y'), callable(UNIT), callable(i), "
    "callable(bits), callable(Turn(1)))",
    "getattr(Pair(i, 4), 'y') + getattr(Box(i), 'z', 10) + getattr(LOOSE, 'depth', 0) + getattr(Box(i), 'area')()",
    "bits((i, 2) < (1, 3), (i, 2) <= (1, 2), (1, i) > (1,), (i, 'a') >= (1, 'a'), Pair(1, i) < (1, "
    "1), (x[i], 1) < (1, 0))",
    "digits(Rich(-i, 3)) + Rich(i) @ Rich(2) + (Rich(i) + Pair(1, 1)).y + (-Rich(i)).x + Richer(i).y",
    "(4, 5, 6)[Rich(i)] + count(Rich(i)) + operator.index(Rich(i)) + int(Rich(i)) + math.sqrt(Richer(i))",
    "complex(Rich(i)).imag + complex(Richer(i)).real + stored_in(Ring(ab.private(2, int)), i)",
    "digits(reversed(Rich(i))) + digits(reversed(Pair(i, 3))) + Pair._make((i, 2)).x + len(Pair(i, 1)._fields)",
    "(1, i, 1).count(1) + 10 * (2, 1, 0, 1).index(i) + (Pair(i, 2).total if i else Pair(3, 4).total)(100)",
    "Box(i).area() + Box(height=i, width=5).double.width + Box(i).rim + Box.square(i).height + "
    "Box(i).half(i) + Box(i).SIDES",
    "(3 * Box(i)).width + Box(i)(10) + digits(Box(i, 4)) + len(Box(i)) + bits(Box(i), Cell(i), 2 in Box(i, 1))",
    "bits(Box(i) == Box(1, 2, 'other'), Box(i) != Box(1), Box(i) < UNIT, UNIT <= Box(1, i), "
    "Box(i) == (1, 2), UNIT == None)",
    "grown(UNIT, i).width + (UNIT if i else Box(7)).width + (UNIT, Box(5), Box(i))[i].width + (UNIT * i).width",
    "replace(UNIT, height=i).height + digits(dataclasses.astuple(Turn(i))) + (Box(i).label == 'box') + UNIT(i)",
    "Cell(i).inverse + Cell(i, 3).inverse + Cell(i).corner.y + Tagged(2.0, tag=i).tag + Tagged(i, tag=1).inverse",
    "bits(Turn(i + 3) == Turn(1), Turn(i) != Turn(1), Turn(i) >= Turn(1), Turn(i) > Turn(1), Turn(i) == 1)",
    "flown(i) + sum(dataclasses.astuple(Body(np.array([i, 2.0])))[0])",
    "matched(Box(i)) + matched(Pair(i, 0)) * 100 + matched(colour(i)) * 1000 + matched(flipped(side, i))",
    "max(Box(i), UNIT).height + min((i, 2), (1, 3))[1] * 10 + sum(Box(i)) + sum(each.value for each in Colour)",
    "sorted([Box(2), Box(i), UNIT])[1].width + len(list(Rich(i))) + sum(a * b for a, b in zip(Box(i), Rich(2)))",
    "(Port.WEB if i else Port.MAIL).value + 10 * Port(i % 2) + (UNIT, Box(4, 5), Box(6))[i].height",
    "SETTINGS.gain + SETTINGS.digits + replace(SETTINGS, gain=i, unused=0).gain",
    "colour(i).value + colour(i).plus(100) + 1000 * colour(i).warm + (Colour.BLUE, Colour.RED, Colour.RED)[i].value",
    "bits(colour(i) is Colour.CRIMSON, colour(i) != Colour.GREEN, colour(i) == 1, colour(i) is None, colour(i))",
    "bits(colour(i) in (Colour.RED, Colour.BLUE), colour(i) == colour(2 - i), colour(i) < Colour.BLUE)",
    "bits(colour(i).name == 'RED', colour(i).name in ('BLUE', 'GREEN'), isinstance(colour(i), "
    "Colour), colour(i) is mode)",
    "Colour((3, 1, 20)[i]).value + Colour(20).value + Colour['BLUE'].value + len(Colour) + "
    "(mode if i else Colour.RED).value",
    "digits((Step.UP if i else Step.LEFT).value) + bits((Word.YES if i else Word.NO) == 'yes', Word('no') is Word.NO)",
    "flipped(side, i).value + flipped(Side.TOP, i) * 10 + Side(3 + 2 * (i % 2)).flipped().value + "
    "(Side.TOP, side)[i % 2].value",
    "bits(side is Side.BOTTOM, isinstance(side, Side), isinstance(side + 1, Side), flipped(side, i).name == 'TOP')",
    "(Side.TOP, Side.BOTTOM, Side.TOP)[i].value + bits(side is None, side == 5, isinstance(side, "
    "int), type(side) is Side)",
    "(Right.READ | Right(i)).value + (Right(i) & Right.WRITE).value * 10 + "
    "bits(Right.READ in Right(i), Right(i) in Right.READ)",
    "style(i).value + 16 * (~style(i)).value + 256 * (Style.BOLD ^ style(i) & styles).value + Style(i).value",
    "bits(style(i), style(i).plain, Style.TALL in style(i), style(i) in styles, "
    "style(i) == Style.BOLD, style(i) is Style(0))",
    "(Style.BOLD | Style.WIDE).value + (~Style.BOLD).value + bits(Style.BOLD in Style.WIDE, Style(0), styles != 3)",
]
ARGUMENTS = {
    "x": np.array([0.5, 1, 3], np.float32),
    "flag": True,
    "mask": np.True_,
    "mode": Colour.GREEN,
    "side": Side.BOTTOM,
    "styles": Style.BOLD | Style.WIDE,
}


def reloaded(text, names=NAMES):
    """The original is forgotten by the time that the pickle is read, so the result holds stand-ins."""
    kernel = ab.kernel_from_source(text, names)
    content, function = pickle.dumps(kernel), kernel.__wrapped__
    pickling._sent.clear()
    loaded = pickle.loads(content)
    assert loaded.__wrapped__ is not function
    return loaded


def results(make, expressions):
    stores = "".join(f"\n    out[{row}, i] = {expression}" for row, expression in enumerate(expressions))
    out = np.zeros((len(expressions), 3))
    with ab.device("sim"):
        make(f"def k(out, {', '.join(ARGUMENTS)}):\n    i = ab.index(){stores}", NAMES)[3](out, **ARGUMENTS)
    return dict(zip(expressions, out.tolist(), strict=True))


def in_python(expressions):
    names = NAMES | ARGUMENTS | {"ab": types.SimpleNamespace(private=np.zeros)}
    return {text: [float(eval(text, names | {"i": i})) for i in range(3)] for text in expressions}


def test_it_is_python():
    assert results(ab.kernel_from_source, EXPRESSIONS) == in_python(EXPRESSIONS)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_a_stored_kernel_means_the_same(expression):
    assert results(reloaded, [expression]) == in_python([expression])


@pytest.mark.parametrize("make", [ab.kernel_from_source, reloaded])
def test_print(make, capsys):
    with ab.device("sim"):
        make("def k(i): print(Box(i), UNIT, Rich(i), (Rich(2), 1), Colour.RED, colour(i), Cell(2.0))", NAMES)[1](1)
        ab.synchronize()
    expected = f"{Box(1)} {UNIT} {Rich(1)} {(Rich(2), 1)} {Colour.RED} Colour(20) {Cell(2.0)}\n"
    assert capsys.readouterr().out == expected


def test_a_member_keeps_its_class_past_a_break():
    source = """
def k(out, side):
    i = ab.index()
    for j in (1, 2):
        if i == j:
            break
        side = Side.BOTTOM if (lambda: i == 2)() else side
    out[i] = isinstance(side, Side), side.value
"""
    out = np.zeros((3, 2), np.int32)
    with ab.device("sim"):
        ab.kernel_from_source(source, NAMES)[3](out, Side.TOP)
    assert out.tolist() == [[1, Side.TOP], [1, Side.TOP], [1, Side.BOTTOM]]


@pytest.mark.parametrize("expression", ["Colour(i)", "Side(i)", "Style(i)"])
def test_a_value_that_no_member_has_is_a_fault(expression):
    kernel = ab.kernel_from_source(f"def k(i, out): out[0] = {expression}.value", NAMES)
    with ab.device("sim"), pytest.raises(ValueError, match=f"4 is not a valid {expression[:-3]}") as caught:
        kernel[1](4, np.zeros(1))
    assert isinstance(caught.value, ab.KernelError)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("y = isinstance(Rich(i) if i else Pair(1, 2), Rich)", "`Pair` or `Rich` depending on the path"),
        ("y = type(Rich(i) if i else (1, 2))", "depending on the path"),
        ("y = isinstance(x[i] > 0, bool)", r"\(bool, np.bool_\)"),
        ("y = isinstance(x, ab.Array)", "test for np.ndarray"),
        ("y = isinstance(x, x.dtype)", "x.dtype == dtype"),
        ("y = getattr(Box(i), 'depth')", "its fields are width, height, label"),
        ("y = getattr(bits, '__globals__')", "cannot read `__globals__`"),
        ("y = hasattr(x, i)", "constant string"),
        ("y = Thawed(i)", r"frozen=True"),
        ("y = Box()", "missing a required argument: 'width'"),
        ("y = replace(Box(i), depth=1)", "unexpected keyword argument 'depth'"),
        ("y = replace(Pair(i, 1), x=1)", "needs a frozen dataclass"),
        ("y = Box(i) if i else Cell(1)", "one path gives a Box and another gives a Cell"),
        ("y = Cell(i) < Cell(1)", "needs a number, not a Cell"),
        ("y = Cell(i) + 1", "give its class a method"),
        ("Box(i).width = 3", "cannot change a Box"),
        ("y = Colour.RED if i else Word.NO", "one path gives a Colour"),
        ("y = colour(i) + 1", "needs a number, not a Colour"),
        ("y = Step(i)", "not all numbers"),
        ("y = Word('maybe')", "not a valid Word"),
    ],
)
def test_what_cannot_be_as_in_python_is_refused(line, words):
    with pytest.raises(ab.CompileError, match=words) as caught:
        translate(line, names=NAMES)
    assert caught.value.location.line.strip() == line


def test_a_stored_kernel_does_not_guess_what_was_not_stored():
    names = NAMES | {"NAME": "depth", "Rounds": typing.SupportsRound}
    for expression, words in (("hasattr(LOOSE, NAME)", "as a literal"), ("isinstance(1.5, Rounds)", "other classes")):
        kernel = reloaded(f"def k(out): out[0] = {expression}", names)
        with ab.device("sim"), pytest.raises(ab.CompileError, match=words):
            kernel[1](np.zeros(1))


def test_a_stored_default_can_be_passed():
    with ab.device("sim"):
        reloaded("def k(out, boxes=(UNIT,)): out[0] = boxes[0].area()")[1](out := np.zeros(1))
    assert out[0] == 1


def test_a_later_attribute_is_seen(monkeypatch):
    kernel = ab.kernel_from_source("def k(out): out[0] = hasattr(LOOSE, 'z') + 2 * hasattr(Box(1), 'z')", NAMES)
    seen, out = [], np.zeros(1)
    for owner in (Turn, LOOSE, Box):
        monkeypatch.setattr(owner, "z", 1, raising=False)
        with ab.device("sim"):
            kernel[1](out)
        seen.append(out[0])
    assert seen == [0, 1, 3]
