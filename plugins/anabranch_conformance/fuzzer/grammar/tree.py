"""The text of a generated kernel, as a typed tree that can be shrunk."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

INTEGER_KINDS: tuple[type, ...] = (int, np.int32, np.uint32, np.int64, np.uint64)
FLOAT_KINDS: tuple[type, ...] = (float, np.float32, np.float64)
KINDS: tuple[type, ...] = (*INTEGER_KINDS, *FLOAT_KINDS, bool)
ANY_INT = (-(2**63), 2**63 - 1)


class Statement:
    """The kind of a node that is one statement."""


class Block:
    """The kind of a node whose children are statements, one level further in."""


@dataclass(frozen=True)
class Node:
    """`template` has a numbered hole for each child. `bounds` holds for a Python int that never changes."""

    kind: type
    template: str
    children: tuple[Node, ...] = ()
    bounds: tuple[int, int] = ANY_INT

    def __str__(self) -> str:
        if self.kind is Block:
            return textwrap.indent("\n".join(map(str, self.children)) or "pass", "    ")
        return self.template.format(*self.children)

    def followed_by(self, text: str, child: Node) -> Node:
        """A statement that goes on from this node with `text`, and then `child`."""
        return Node(Statement, f"{self.template}{text}{{{len(self.children)}}}", (*self.children, child))

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()


def node(kind: type, template: str, *children: Node) -> Node:
    return Node(kind, template, children)


def statement(template: str, *children: Node) -> Node:
    return Node(Statement, template, children)


def block(statements: Iterable[Node]) -> Node:
    return Node(Block, "", tuple(statements))


def number(value: int) -> Node:
    return Node(int, f"({value})" if value < 0 else str(value), bounds=(value, value))


def spelling(kind: type) -> str:
    """The name that casts to `kind` in a kernel."""
    return "np.bool_" if kind is np.bool_ else f"np.{kind.__name__}" if issubclass(kind, np.generic) else kind.__name__


def converted(kind: type, value: Node) -> Node:
    return value if value.kind is kind else node(kind, spelling(kind) + "({0})", value)


def kind_of(dtype: str) -> type:
    """The type of what a kernel reads from an array."""
    resolved = np.dtype(dtype)
    return resolved.type if resolved.itemsize >= 4 else bool if resolved.kind == "b" else int
