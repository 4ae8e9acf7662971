"""Values, and the memory that they are loaded from. Each value is assigned once."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Literal, TypeAlias

from anabranch.ir.types import Type

Bounds: TypeAlias = tuple[int, int]
"""The least and the greatest that an integer can be, both included."""


class Value:
    """A typed scalar that each item has. Values compare and hash by identity.

    It is a `Const`, a `Field`, a `Coordinate`, a `Variable` that a branch or loop defines, or a statement's own result.
    """

    __slots__ = ("bounds", "type")

    def __init__(self, type: Type, bounds: Bounds | None = None) -> None:
        self.type = type
        """The value's type."""
        self.bounds = bounds
        """The least and the greatest that an integer can be, wherever it is seen, or None if that is not known."""


class Const(Value):
    """A literal. It needs no definition, and can be used anywhere."""

    __slots__ = ("value",)

    def __init__(self, value: float, type: Type) -> None:
        self.value = type.coerce(value)
        """The Python number, as the type holds it."""
        self.type = type
        self.bounds = (int(self.value), int(self.value)) if type.is_integer else None

    def __repr__(self) -> str:
        return f"{self.value!r}:{self.type}"


class Field(Value):
    """A member of the launch's parameter block: a scalar argument, an offset, an extent or a stride."""

    __slots__ = ("name",)

    def __init__(self, name: str, type: Type, bounds: Bounds | None = None) -> None:
        super().__init__(type, bounds)
        self.name = name
        """A name for people to read."""


def promise(field: Field, bounds: Bounds) -> None:
    """Narrow the bounds that every launch must keep to. Unlike a claim, that holds wherever the field is seen."""
    field.bounds = bounds


class Coordinate(Value):
    """A position on one axis: of the item in the grid or in its group, or of its group in the grid."""

    __slots__ = ("axis", "kind")

    def __init__(self, kind: Literal["item", "local", "group"], axis: int, type: Type, bounds: Bounds) -> None:
        super().__init__(type, bounds)
        self.kind = kind
        """The position that is meant: "item" in the grid, "local" in the group, or that of the "group"."""
        self.axis = axis
        """The axis, counted from 0."""


class Variable(Value):
    """A value that a branch or a loop defines: a result, a loop's counter, or what a loop carries."""

    __slots__ = ()


class Space(enum.StrEnum):
    """An address space, which says where a `Memory` lives and which items see it."""

    GLOBAL = "global"
    """A buffer of the launch. Two slots touch the same bytes only if both say `may_alias`."""
    SHARED = "shared"
    """`size` elements for each group, not initialised."""
    PRIVATE = "private"
    """`size` elements for each item, not initialised."""
    CONSTANT = "constant"
    """A read-only table, whose contents are the little-endian bytes in `data`."""


@dataclass(eq=False, slots=True)
class Memory:
    """A flat array of elements in one `Space`. An array's strides and offset are already arithmetic on the index."""

    space: Space
    """The address space."""
    element: Type
    """The type of the elements."""
    name: str
    """A name for messages, which is not part of the generated code."""
    size: int = 0
    """The number of elements; 0 for global memory, whose size only the launch knows."""
    data: bytes = b""
    """The contents of constant memory, little-endian."""
    may_alias: bool = False
    """Whether this global memory may overlap another that says the same. All others are disjoint."""

    @property
    def nbytes(self) -> int:
        """The size in bytes of one group's or one item's copy, or of a table; 0 for global memory."""
        return self.size * self.element.nbytes
