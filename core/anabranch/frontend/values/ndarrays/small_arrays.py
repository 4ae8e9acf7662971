"""Small arrays, whose elements are variables.

One is taken never to change, so that it can be plain values. If it turns out to be written, or to need an address, the
kernel is translated again, and the expression that made it then makes a private array instead.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from anabranch import ir
from anabranch.frontend.memory.polynomials import may_overlap
from anabranch.frontend.values import joins
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray
from anabranch.frontend.values.ndarrays.ndarray import SMALL, ArrayValue, Index
from anabranch.frontend.values.ndarrays.new_arrays import (
    Origin,
    allocate,
    indices,
)
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

Items: TypeAlias = np.ndarray[Any, np.dtype[np.object_]]
"""Symbolic values in a NumPy array, which takes views of them."""


@dataclass(frozen=True)
class Addressed:
    """The lesson that the arrays which are made at a site must be in memory."""

    site: Hashable


class SmallArray(ArrayValue):
    """An array whose elements are variables."""

    def __init__(self, items: Items, dtype: elements.DType, origin: Origin) -> None:
        self.shape = items.shape
        self.dtype = dtype
        self.origin = origin
        self._items = items

    @property
    def name(self) -> str:
        return self.origin.name

    def items(self, cx: Translator) -> Items:
        """The elements, to be read here."""
        self.check_copies(cx)
        return self._items

    def viewed(self, items: Items) -> SmallArray:
        """A view of this array, which has these of its elements."""
        return SmallArray(items, self.dtype, self.origin)

    def check_copies(self, cx: Translator) -> None:
        """Give up holding it in variables, if it may stand for a view whose memory has changed."""
        copied, since = self.origin.copied, self.origin.since
        if copied and any(may_overlap(memory, written) for written in cx.written[since:] for memory in copied):
            _move_to_memory(cx, self.origin.site)

    def claim_unshared(self, cx: Translator, is_rebound: bool) -> bool:
        """Whether nothing seems to reach this array but a variable that `is_rebound`, so that a new one can replace it.

        A loop's next iteration may yet bring an alias, so `check_unshared` has the last word.
        """
        waiting = [value for caller in cx.frames[:-1] for value in caller.operands]
        held = joins.walk([*waiting, *(value for frame in cx.frames for value in frame.reachable_values())])
        sites = Counter(value.origin.site for value in held if isinstance(value, SmallArray))
        others = set(sites - Counter([self.origin.site] * is_rebound))
        if self.origin.copied or not others.isdisjoint(_joined_with(cx, self.origin.site)):
            return False
        cx.unshared.append((self.origin.site, others))
        return True

    def at(self, cx: Translator, index: Index) -> Symbolic:
        if not self._items.size:  # so this is in a loop that never runs
            return elements.convert(cx, SymbolicNumber(1), self.dtype)
        return item_at(self.items(cx), index)

    def for_loop(self, cx: Translator) -> SymbolicArray:
        return self.stored(cx, self.origin._replace(site=cx.site))

    def stored(self, cx: Translator, origin: Origin) -> SymbolicArray:
        """A copy in the private memory of an origin."""
        array = allocate(cx, origin, self._items.shape, self.dtype, self.sample(cx))
        for index in indices(self._items.shape):
            elements.store(cx, array.element_at(cx, index), self.at(cx, index))
        return array

    def in_memory(self, cx: Translator) -> SymbolicArray:
        _move_to_memory(cx, self.origin.site)
        return self.for_loop(cx)  # which serves until this attempt is dropped

    def iterate(self, cx: Translator) -> Sequence[Symbolic]:
        return [self.viewed(row) if self.ndim > 1 else row for row in self.items(cx)]

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        outlines = [row.outline(cx, keep) for row in self.iterate(cx)]
        return None if None in outlines else outlines

    @property
    def parts(self) -> Sequence[Symbolic]:
        return self._items.ravel().tolist()

    @property
    def structure(self) -> object:
        return self.shape, self.dtype, self.origin.copied

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return self.viewed(as_items(parts, self._items.shape))

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        return other.parts if isinstance(other, SmallArray) and other.shape == self.shape else None

    def adopt(self, cx: Translator, other: Symbolic) -> Symbolic:
        if not isinstance(other, SymbolicArray):
            return other
        return self.with_parts([other.at(cx, index) for index in indices(self._items.shape)])

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        if not isinstance(other, ArrayValue) or other.ndim != self.ndim:
            return None
        if tuple([cx.constant(extent, "the shape of an array that meets another") for extent in other.shape]) != (
            self.shape
        ):
            return None
        self.check_copies(cx)
        copied = self.origin.copied
        if isinstance(other, SmallArray):
            other.check_copies(cx)
            copied |= other.origin.copied
            sites = _joined_with(cx, self.origin.site) | _joined_with(cx, other.origin.site)
            cx.joined_sites.update(dict.fromkeys(sites, sites))
        else:
            copied |= {base.memory for read in other.reads for base in read.view.bases}
            cx.has_copied_views = True
        dtype = self.dtype
        if other.dtype != dtype:
            first = self.sample(cx)
            dtype = elements.dtype_of(cx, joins.rebuild(first, joins.unify(cx, first, other.sample(cx)), ir.Variable))
        return SmallArray(self._items, dtype, self.origin._replace(copied=copied, since=len(cx.written)))


def _joined_with(cx: Translator, site: Hashable) -> set[Hashable]:
    return cx.joined_sites.get(site, {site})


def _move_to_memory(cx: Translator, site: Hashable) -> None:
    assert Addressed(site) not in cx.lessons, "an array of that site would be in memory already"
    for each in _joined_with(cx, site):
        cx.learn(Addressed(each))


def check_unshared(cx: Translator) -> None:
    """Check, once all joins are known, the arrays that were taken to have no alias."""
    for site, others in cx.unshared:
        if not others.isdisjoint(_joined_with(cx, site)):
            _move_to_memory(cx, site)


def as_items(values: Iterable[Symbolic], shape: Sequence[int]) -> Items:
    return np.fromiter(values, object, math.prod(shape)).reshape(shape)


def item_at(items: Items, index: Index) -> Symbolic:
    """The item at an index that is constant."""
    found: Symbolic = items[cast("tuple[int, ...]", tuple(index))]
    return found


def of_items(cx: Translator, origin: Origin, items: Items, dtype: elements.DType) -> ArrayValue:
    """A new array of elements that are computed already."""
    cx.step()
    small = SmallArray(items, dtype, origin)
    return small if items.size <= SMALL and Addressed(origin.site) not in cx.lessons else small.stored(cx, origin)


def check_copies(cx: Translator, values: Iterable[Symbolic]) -> None:
    """Check the small arrays among values that a loop's next iteration may read."""
    for value in joins.walk(values):
        if isinstance(value, SmallArray):
            value.check_copies(cx)
