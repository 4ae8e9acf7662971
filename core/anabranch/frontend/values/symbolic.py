"""What an expression stands for while a kernel is compiled.

A thing is a `Scalar`, a `View`, a tuple of things, or any other Python object, which is then a compile-time constant.
Python's own bools, ints and floats are the constants of the number rules.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.model.signature import Path

Thing: TypeAlias = Any

TRUE = ir.Const(True, ir.Type.BOOL)
FALSE = ir.Const(False, ir.Type.BOOL)


class Scalar:
    """A number in the IR. If `weak`, it is a Python number; otherwise a NumPy scalar. Bools are always weak."""

    __slots__ = ("provisional", "value", "weak")

    def __init__(self, value: ir.Value, weak: bool, provisional: bool = False) -> None:
        self.value = value
        self.weak = weak
        self.provisional = provisional
        """An int that entered a loop as a constant: until the loop's types settle, it is promoted as one."""


class Subclassed:
    """A constant of a subclass of int or float, such as an `IntEnum`: a plain number that knows its `original`."""

    original: Any

    @staticmethod
    def of(value: Thing) -> Thing:
        """The thing for a number of a subclass. Anything else stays as it is."""
        if type(value) in NUMBER_CLASSES or not isinstance(value, int | float):
            return value
        number = _Int(int.__int__(value)) if isinstance(value, int) else _Float(float.__float__(value))
        number.original = value
        return number


class _Int(Subclassed, int):
    pass


class _Float(Subclassed, float):
    pass


def original_of(thing: Thing) -> Thing:
    return thing.original if isinstance(thing, Subclassed) else thing


def plain(thing: Thing) -> Thing:
    """A number without its subclass. Anything else stays as it is."""
    return float(thing) if type(thing) is _Float else int(thing) if type(thing) is _Int else thing


Number: TypeAlias = Scalar | int | float
Integer: TypeAlias = Scalar | int
NUMBER_CLASSES = frozenset({Scalar, bool, int, float, _Int, _Float})


def scalar(value: ir.Value, weak: bool = True) -> Number:
    """The number that an IR value stands for: a Python constant, where it is one."""
    weak = weak or value.type is ir.Type.BOOL
    return value.value if weak and isinstance(value, ir.Const) else Scalar(value, weak)


class Origin:
    """An array that views are taken of: an argument, a shared or private array, or a table."""

    def __init__(self, name: str, memory: ir.Memory, element: ir.Type, ndim: int, path: Path | None = None) -> None:
        self.name = name
        self.memory = memory
        self.element = element
        """What the kernel sees. A table's memory may be of another type, which the device has."""
        self.ndim = ndim
        self.path = path
        self.weak = False
        """Whether its elements are Python numbers."""
        self.read_only = self.is_table
        self.has_rows = True
        """False for an `np.matrix`, whose rows are not what those of an array are."""
        self.number = 0
        """Tells it from the kernel's other origins."""

    @property
    def is_table(self) -> bool:
        return self.memory.space is ir.Space.CONSTANT


class View:
    """An array, or a part of one. Where paths meet, which of several origins it views may be known only at run time.

    `parts` holds its integers: the origin's number, the offset, the shape, the strides, and for a debug target the
    indices that led to it.
    """

    __slots__ = ("ndim", "origins", "parts")

    def __init__(self, origins: tuple[Origin, ...], ndim: int, parts: tuple[Integer, ...]) -> None:
        self.origins = origins
        self.ndim = ndim
        self.parts = parts

    @property
    def element(self) -> ir.Type:
        return self.origins[0].element

    @property
    def name(self) -> str:
        return " or ".join(dict.fromkeys(origin.name for origin in self.origins))

    @property
    def which(self) -> Integer:
        return self.parts[0]

    @property
    def offset(self) -> Integer:
        return self.parts[1]

    @property
    def shape(self) -> tuple[Integer, ...]:
        return self.parts[2 : 2 + self.ndim]

    @property
    def strides(self) -> tuple[Integer, ...]:
        return self.parts[2 + self.ndim : 2 + 2 * self.ndim]

    @property
    def indices(self) -> tuple[Integer, ...]:
        return self.parts[2 + 2 * self.ndim :]


class Unusable:
    """A variable that paths left in states that cannot be reconciled. Only reading it is an error."""

    def __init__(self, cause: CompileError | None = None) -> None:
        self.cause = cause
        """None if it is unassigned on some path."""


class Keywords:
    """A helper's `**` parameter, which can only be passed on."""

    def __init__(self, items: dict[str, Thing]) -> None:
        self.items = items


class Record(tuple[Thing, ...]):
    """A tuple of a subclass, such as a `NamedTuple`. It is no real `kind`, whose methods must not run on things."""

    kind: Any


def tuple_class(items: tuple[Thing, ...]) -> type:
    """`tuple`, or the subclass that it has in Python."""
    return items.kind if isinstance(items, Record) else tuple


def make_tuple(kind: type, items: Iterable[Thing]) -> tuple[Thing, ...]:
    if kind is tuple:
        return tuple(items)
    record = Record(items)
    record.kind = kind
    return record


def map_values(thing: Thing, replace: Callable[[ir.Value], ir.Value]) -> Thing:
    """The thing with each of its IR values replaced; the thing itself if none changes."""
    done: dict[int, Thing] = {}  # one tuple may occur in another very many times

    def visit(part: Thing) -> Thing:
        if isinstance(part, Scalar):
            value = replace(part.value)
            return part if value is part.value else Scalar(value, part.weak)
        if isinstance(part, View):
            parts = visit(part.parts)
            return part if parts is part.parts else View(part.origins, part.ndim, parts)
        if isinstance(part, tuple) and id(part) not in done:
            items = [visit(item) for item in part]
            same = all(map(operator.is_, items, part))
            done[id(part)] = part if same else make_tuple(tuple_class(part), items)
        return done.get(id(part), part)

    return visit(thing)


def views_in(things: Iterable[Thing]) -> Iterator[View]:
    """The arrays among the things, at any depth."""
    pending, seen = list(things), set()
    for thing in pending:
        if isinstance(thing, View):
            yield thing
        elif isinstance(thing, tuple | Keywords) and id(thing) not in seen:
            seen.add(id(thing))
            pending += thing.items.values() if isinstance(thing, Keywords) else thing


def constant_integer(thing: Thing) -> int | None:
    """The value of an integer that is known while compiling."""
    if isinstance(thing, Scalar) and isinstance(thing.value, ir.Const):
        thing = thing.value.value
    return int(thing) if isinstance(thing, int) else None


def describe(thing: Thing) -> str:
    """A phrase for a message, such as "a 2-D float32 array"."""
    if isinstance(thing, Scalar):
        type_ = thing.value.type
        python_name = "float" if type_.is_float else "int" if type_.is_integer else "bool"
        return _one(python_name if thing.weak else type_.value)
    if isinstance(thing, View):
        return f"a {thing.ndim}-D {thing.element.value} array"
    if isinstance(thing, tuple):
        return f"{_one(tuple_class(thing).__name__)} of {len(thing)}"
    if thing is None or thing is Ellipsis:
        return repr(thing)
    if isinstance(thing, np.dtype):
        return f"the dtype {thing}"
    if isinstance(thing, ModuleType):
        return f"the module `{thing.__name__}`"
    if callable(thing) and isinstance(name := getattr(thing, "__name__", None), str):
        return f"`{name}`"
    return _one(type(original_of(thing)).__name__)


def _one(noun: str) -> str:
    return f"{'an' if noun[:1].lower() in 'aeio' else 'a'} {noun}"
