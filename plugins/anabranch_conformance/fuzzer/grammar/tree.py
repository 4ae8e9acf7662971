"""The text of a generated kernel, as a typed tree that can be shrunk."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

INTEGER_TYPES: tuple[type, ...] = (int, np.int32, np.uint32, np.int64, np.uint64)
FLOAT_TYPES: tuple[type, ...] = (float, np.float32, np.float64)
TYPES: tuple[type, ...] = (*INTEGER_TYPES, *FLOAT_TYPES, bool)
ANY_INT = (-(2**63), 2**63 - 1)


class StatementType:
    """The type of a node that is one statement."""


class BlockType:
    """The type of a node whose children are statements, one level further in."""


class ArrayType:
    """The base of the types of array expressions. Get one from `array_type`."""

    simplest: str
    """The shortest expression of this shape and dtype."""


@functools.cache
def array_type(simplest: str) -> type[ArrayType]:
    return type(simplest, (ArrayType,), {"simplest": simplest})


@dataclass(frozen=True)
class SourceNode:
    """An expression, a statement or a block.

    `template` has a numbered placeholder for each child. `bounds` holds for a Python int that never changes.
    """

    type_: type
    template: str
    children: tuple[SourceNode, ...] = ()
    bounds: tuple[int, int] = ANY_INT

    def __str__(self) -> str:
        if self.type_ is BlockType:
            return textwrap.indent("\n".join(map(str, self.children)) or "pass", "    ")
        return self.template.format(*self.children)

    def followed_by(self, text: str, child: SourceNode) -> SourceNode:
        """Returns a statement that goes on from this node with `text`, and then `child`."""
        return SourceNode(StatementType, f"{self.template}{text}{{{len(self.children)}}}", (*self.children, child))

    def walk(self) -> Iterator[SourceNode]:
        yield self
        for child in self.children:
            yield from child.walk()


def node(type_: type, template: str, *children: SourceNode) -> SourceNode:
    return SourceNode(type_, template, children)


def statement(template: str, *children: SourceNode) -> SourceNode:
    return SourceNode(StatementType, template, children)


def block(statements: Iterable[SourceNode]) -> SourceNode:
    return SourceNode(BlockType, "", tuple(statements))


def number(value: int) -> SourceNode:
    return SourceNode(int, f"({value})" if value < 0 else str(value), bounds=(value, value))


def cast_name(type_: type) -> str:
    """Returns the name that casts to `type_` in a kernel."""
    return (
        "np.bool_" if type_ is np.bool_ else f"np.{type_.__name__}" if issubclass(type_, np.generic) else type_.__name__
    )


def converted(type_: type, value: SourceNode) -> SourceNode:
    """Returns the value, in a cast unless it has that type already."""
    return value if value.type_ is type_ else node(type_, cast_name(type_) + "({0})", value)


def loaded_type(dtype: str) -> type:
    """Returns the type of what a kernel reads from an array."""
    resolved = np.dtype(dtype)
    return resolved.type if resolved.itemsize >= 4 else bool if resolved.kind == "b" else int
