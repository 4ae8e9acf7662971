"""The inputs and the result of a translation. The inputs are hashable, so that they can key a cache."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from anabranch import ir
from anabranch.frontend.model.constant_keys import constant_key
from anabranch.frontend.model.dependencies import Dependency
from anabranch.ir.print_log import Line


class ArrayType(NamedTuple):
    """An array argument."""

    element: ir.Type
    ndim: int
    slot: int
    """Its buffer. Slots count from 0 in order of first use, and arguments that share one share an element type."""
    may_alias: bool = False
    """Whether its buffer may overlap the buffer of another slot."""
    unit_stride: bool = False
    """Whether the last stride is one element."""
    empty: bool = True
    """Whether an extent may be 0. If not, the optimiser knows that index 0 is in range."""
    short_row: int = 0
    """If not 0, the last extent and also the stride before the last."""
    dtype: np.dtype[Any] | None = None
    """The dtype of halves or of complex numbers, whose `element` is the type of their bits or of their parts."""


class ScalarType(NamedTuple):
    """A number that is passed at each launch. A Python int is a weak `I64`, and a Python float a weak `F64`."""

    type: ir.Type
    weak: bool = False
    dtype: np.dtype[Any] | None = None
    """The dtype of a half, which is passed as an `F32`, or of a complex number, whose parts have the `type`."""
    kind: builtins.type | None = None
    """The class of a NumPy bool, or of a member of an enum, which is passed as its value."""


class TupleType(NamedTuple):
    """An argument that has members. `kind` is a class of tuples or of snapshots, or a frozen dataclass."""

    items: tuple[ArgumentType, ...]
    kind: type = tuple


class Constant:
    """An argument that is compiled in: a number, None, a string, a dtype, a function, a table, or a tuple of these."""

    __slots__ = ("key", "value")

    def __init__(self, value: object) -> None:
        self.value = value
        self.key = constant_key(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"Constant({self.value!r})"


ArgumentType: TypeAlias = ArrayType | ScalarType | TupleType | Constant


class Options(NamedTuple):
    """The options of a kernel that affect its IR."""

    group: tuple[int, ...] | None = None
    math: ir.MathMode = "default"
    float_type: ir.Type = ir.Type.F64
    checked: bool = True
    wide: bool = False
    short_row: int = 0
    """If not 0, the grid's last extent. The last two extents then multiply to at most `ir.NARROW_LIMIT`."""


Path: TypeAlias = tuple[int, ...]
"""An argument's position, followed by a position in each tuple that leads to a part of it."""


class FieldSource(NamedTuple):
    """The part of an argument that fills one field of the parameter block. Offsets and strides count elements."""

    path: Path
    part: Literal["value", "real", "imag", "offset", "extent", "stride", "is_long"]
    """The part "is_long" fills no field, but may be guarded: it is whether an extent is more than 1."""
    axis: int = 0


Sample: TypeAlias = Callable[[FieldSource], int]
"""Gives the value of an integer field in the launch that is being compiled for."""


class Guard(NamedTuple):
    """A field, and the value that it must have for a translation to serve a launch."""

    source: FieldSource
    value: int
    name: str
    """The field as the user would write it."""


class Translation(NamedTuple):
    """A kernel's IR, and what a launcher must know about it."""

    kernel: ir.Kernel
    fields: tuple[FieldSource, ...]
    """The fields between the grid's extents and the fault offset, in order."""
    reads: frozenset[Path]
    writes: frozenset[Path]
    dependencies: tuple[Dependency, ...]
    """Everything outside the kernel's arguments that was compiled in."""
    axes: tuple[int, ...] = ()
    """A group's size, or else 1, on each of the user's axes. The extents of those that are folded precede `fields`."""
    lines: tuple[Line, ...] = ()
    """The prints that go through the print log. If there are any, its key follows `fields`, and it has a slot."""
    guards: tuple[Guard, ...] = ()
    """The extents, strides and int arguments that were compiled in."""

    def changed(self) -> str | None:
        """The name of a dependency that no longer has the value that was compiled in, if there is one."""
        return next((dependency.name for dependency in self.dependencies if not dependency.holds()), None)
