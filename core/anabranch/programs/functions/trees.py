"""Arguments and results as trees: tuples, lists, dicts and dataclasses, with arrays and other values as leaves."""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from types import EllipsisType, NoneType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from anabranch.frontend import constant_key, records
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.interop import host_data, producers

_SIMPLE = frozenset({NoneType, bool, int, float, complex, str, bytes, EllipsisType})
_MAPPINGS = (dict, collections.OrderedDict, collections.Counter, collections.defaultdict)


class Node(NamedTuple):
    """A container, less what it holds."""

    kind: Any
    keys: tuple[Any, ...]
    """Its indices, its keys or the names of its attributes."""
    children: tuple[Node | None, ...]
    """None stands for a leaf."""
    detail: Hashable = None
    """What else tells it from others: keys such as 1 and 1.0, and the factory of a `defaultdict`."""


def is_plain(value: object) -> bool:
    """Whether a value can never change, holds no array, and has a `plain_key`."""
    if type(value) in _SIMPLE or isinstance(value, np.number | np.bool_ | np.dtype | enum.Enum | range):
        return True
    if type(value) is slice:
        return all(map(is_plain, (value.start, value.stop, value.step)))
    return (type(value) is tuple or type(value) is frozenset) and all(map(is_plain, value))


def plain_key(value: Any) -> Hashable:
    """A key that is equal for plain values that mean the same, which 1, 1.0 and True do not, nor 0.0 and -0.0."""
    kind: Any = type(value)
    if kind is slice or kind is range:
        return kind, plain_key((value.start, value.stop, value.step))
    if kind in (tuple, frozenset, list, set):
        return kind, *map(plain_key, value)
    return constant_key(value) if is_plain(value) else object()


def is_foreign(value: object) -> bool:
    """Whether a leaf is another library's array, as a launch would take it."""
    if isinstance(value, Array) or type(value) in _SIMPLE or callable(value):
        return False
    return isinstance(value, np.ndarray) or producers.is_offered(value) or host_data.is_array_like(value)


def entries(value: Any) -> dict[Any, Any] | None:
    """What a container holds, or None for a leaf."""
    kind = type(value)
    if kind is list or isinstance(value, tuple):
        return dict(enumerate(value if kind is list else tuple.__iter__(value)))
    if kind in _MAPPINGS:
        return dict(value.items())
    if kind is SimpleNamespace or (dataclasses.is_dataclass(kind) and not is_foreign(value)):
        fields = [name for name in records.field_names(kind) if hasattr(value, name)]
        return {name: getattr(value, name) for name in fields} | getattr(value, "__dict__", {})
    return None


def has_attributes(kind: type) -> bool:
    """Whether the entries of such a container are attributes, and not items."""
    return not issubclass(kind, tuple | list | dict)


def flatten(value: object, leaves: list[Any], whole: Container[int] = ()) -> Node | None:
    """The structure of a value, whose leaves are added to the list. The objects with the ids in `whole` are leaves."""
    held = None if type(value) in _SIMPLE or isinstance(value, Array) or id(value) in whole else entries(value)
    if held is None:
        leaves.append(value)
        return None
    detail = (*map(constant_key, held), getattr(value, "default_factory", None)) if isinstance(value, dict) else None
    return Node(type(value), tuple(held), tuple([flatten(item, leaves, whole) for item in held.values()]), detail)


def is_unchanged(value: object, node: Node | None, leaves: Iterator[Any]) -> bool:
    """Whether a value still has this structure and the next leaves, whatever its cached properties have added."""
    if node is None:
        return value is next(leaves)
    held = entries(value) if type(value) is node.kind else None
    if held is None or tuple(keys := list(held))[: len(node.keys)] != node.keys:
        return False
    added = [getattr(node.kind, str(key), None) for key in keys[len(node.keys) :]]
    return all(isinstance(member, functools.cached_property) for member in added) and all(
        is_unchanged(item, child, leaves) for item, child in zip(held.values(), node.children, strict=False)
    )


def rebuild(node: Node | None, leaves: Iterator[Any]) -> Any:
    """A value of this structure, with the next leaves. No initialiser of a user's class runs."""
    return next(leaves) if node is None else builder(node)([rebuild(child, leaves) for child in node.children])


def builder(node: Node) -> Callable[[Sequence[Any]], Any]:
    """A function that makes the container from what it holds."""
    kind, keys, _, detail = node

    def build(items: Sequence[Any]) -> Any:
        if kind is list:
            return list(items)
        if issubclass(kind, tuple):
            try:
                return tuple.__new__(kind, items)
            except TypeError:  # The class is written in C, as `torch.Size` is.
                return kind(items)
        if kind in _MAPPINGS:
            factory: Any = detail[-1:] if kind is collections.defaultdict else ()  # type: ignore[index]
            return kind(*factory, dict(zip(keys, items, strict=True)))
        made = kind() if kind is SimpleNamespace else object.__new__(kind)
        for key, item in zip(keys, items, strict=True):
            object.__setattr__(made, key, item)
        return made

    return build
