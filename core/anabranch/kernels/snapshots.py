"""Reads, at each launch, the attributes that a kernel uses of the ordinary object that is its `self`."""

from __future__ import annotations

import enum
import functools
import numbers
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np

from anabranch.frontend import MISSING, records, user_classes
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.interop import producers

_PASSED = frozenset({Array, np.ndarray, bool, int, float, np.float32, np.float64, np.int32, np.int64, type(None)})
_DEEPEST = 24
"""Past this depth, as in a list that holds itself, a value is left as it is."""
_VALUES = (type, enum.Enum, numbers.Number, tuple, list, dict, set, str, bytes, functools.partial)


class Snapshots:
    """Takes snapshots of the objects at one place: `self`, say, or `self.grid`.

    The first has no attributes. A translation adds those that it wants, so nothing else is ever read or copied.
    """

    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._classes: dict[type, type[records.Snapshot]] = {}
        self._inner: dict[str | int, Snapshots] = {}

    def take(self, value: Any) -> object:
        """A snapshot of an ordinary object, or of the items of a tuple or a list. Any other value is left as it is."""
        cls = self._classes.get(type(value))
        if cls is None or len(cls.wanted) != len(cls.names):
            if type(value) in (tuple, list):
                items = [self._inside(at, item, None) for at, item in enumerate(value)]
                return tuple(items) if type(value) is tuple else records.ListItems(items)
            if not _is_ordinary(type(value)) or producers.is_offered(value):
                return value
            cls = self._classes[type(value)] = _snapshot_class(type(value), cls.wanted if cls else set())
        items = [getattr(value, name, MISSING) for name in cls.names]
        if not _PASSED.issuperset(map(type, items)):
            items = [self._inside(name, item, value) for name, item in zip(cls.names, items, strict=True)]
        return cls(items)

    def _inside(self, key: str | int, item: object, owner: object) -> object:
        if type(item) in _PASSED or self._depth > _DEEPEST:
            return item
        if type(item) is MethodType and item.__self__ is owner:
            return records.OwnMethod([item.__func__])
        if producers.offers_numpy(item):
            return item
        return (self._inner.get(key) or self._inner.setdefault(key, Snapshots(self._depth + 1))).take(item)


def _is_ordinary(cls: type) -> bool:
    """Whether the instances of a class are nothing to a kernel but their attributes."""
    if user_classes.is_built_in(cls) or issubclass(cls, _VALUES) or records.is_record(cls):
        return cls is SimpleNamespace
    return cls.__module__.partition(".")[0] not in ("anabranch", "numba", "numpy", "typing")


def _snapshot_class(original: type, wanted: set[str]) -> type[records.Snapshot]:
    members = {"__slots__": (), "original": original, "names": tuple(sorted(wanted)), "wanted": wanted}
    return type(original.__name__, (records.Snapshot,), members)
