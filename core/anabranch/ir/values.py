"""Values, and the memory that they are loaded from. Each value is assigned once."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Literal, TypeAlias

from anabranch.ir.types import Type

Bounds: TypeAlias = tuple[int, int]


class Value:
    """A typed scalar that each item has. Values compare and hash by identity."""

    __slots__ = ("bounds", "type")

    def __init__(self, type: Type, bounds: Bounds | None = None) -> None:
        self.type = type
        self.bounds = bounds
        """For an integer, limits (inclusive) that hold for every item that computes it, if any are known."""


class Const(Value):
    """A literal. It needs no definition, and can be used anywhere."""

    __slots__ = ("value",)

    def __init__(self, value: float, type: Type) -> None:
        self.value = type.coerce(value)
        super().__init__(type, (int(self.value), int(self.value)) if type.is_integer else None)

    def __repr__(self) -> str:
        return f"{self.value!r}:{self.type}"


class Field(Value):
    """A member of the launch's parameter block: a scalar argument, an offset, an extent or a stride."""

    __slots__ = ("name",)

    def __init__(self, name: str, type: Type, bounds: Bounds | None = None) -> None:
        super().__init__(type, bounds)
        self.name = name


class Coordinate(Value):
    """On one axis, the item's place in the grid ("item") or in its group ("local"), or its group's place ("group")."""

    __slots__ = ("axis", "kind")

    def __init__(self, kind: Literal["item", "local", "group"], axis: int, type: Type, bounds: Bounds) -> None:
        super().__init__(type, bounds)
        self.kind = kind
        self.axis = axis


class Variable(Value):
    """A value that a control statement defines: a loop's counter, what a loop carries, or a result."""

    __slots__ = ()


class Space(enum.StrEnum):
    GLOBAL = "global"  # a buffer that the launch binds to a slot
    SHARED = "shared"  # one for each group, not initialised
    PRIVATE = "private"  # one for each item, not initialised
    CONSTANT = "constant"  # read-only, with its contents in the kernel


@dataclass(eq=False, slots=True)
class Memory:
    """A flat run of elements. A bool element is one byte: stored as 0 or 1, and true if it is not 0."""

    space: Space
    element: Type
    name: str
    size: int = 0
    """The number of elements; 0 for global memory, whose size only the launch knows."""
    data: bytes = b""
    """The contents of constant memory, little-endian."""
    may_alias: bool = False
    """Whether this global memory may overlap another that says the same. All others are disjoint."""
