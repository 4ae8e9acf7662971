"""Lazy arrays: expressions that are computed by whatever loop consumes them, or else when they are kept."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from anabranch.frontend.memory.polynomials import may_overlap
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Read, Shape
from anabranch.frontend.values.ndarrays.new_arrays import (
    Origin,
    allocate,
    constant_shape,
    indices,
    is_unrolled,
    new_origin,
    write_each,
)
from anabranch.frontend.values.ndarrays.small_arrays import (
    as_items,
    of_items,
)
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.symbolic import Symbolic, Translator

Element: TypeAlias = Callable[[Index], Symbolic]
"""Emits one element of an array."""


@dataclass(frozen=True)
class Eager:
    """The lesson that the expression at a site must be computed where it stands, since what it reads then changes."""

    site: Hashable


class LazyArray(ArrayValue):
    """An expression whose elements are computed where they are needed, so that it takes no memory."""

    def __init__(
        self,
        cx: Translator,
        shape: Shape,
        dtype: elements.DType,
        sample: Symbolic,
        at: Element,
        reads: Iterable[Read],
        cost: int,
    ) -> None:
        self.shape = shape
        self.dtype = dtype
        self.cost = cost
        self._sample = sample
        self._at = at
        self.reads = tuple(reads)
        self._origin = new_origin(cx)
        self._kept: ArrayValue | None = None

    @property
    def name(self) -> str:
        return self._origin.name

    def sample(self, cx: Translator) -> Symbolic:
        return self._sample

    def at(self, cx: Translator, index: Index) -> Symbolic:
        memories = [base.memory for view, _ in self.reads for base in view.bases]
        if any(may_overlap(memory, written) for written in cx.written[self._origin.since :] for memory in memories):
            cx.learn(Eager(self._origin.site))
        return self._at(index)

    def kept(self, cx: Translator) -> ArrayValue:
        if self._kept is None:
            shape = constant_shape(cx, self.shape, f"the shape of `{self.name}`")
            self._kept = computed(cx, self._origin, shape, self)
        return self._kept

    def in_memory(self, cx: Translator) -> ArrayValue:
        return self.kept(cx).in_memory(cx)

    def unpack(self, cx: Translator, count: int) -> Sequence[Symbolic] | None:
        if self.ndim > 1:
            whole = self.kept(cx)
            return whole.iterate(cx) or whole.unpack(cx, count)
        return [self.at(cx, [row]) for row in range(count)] if self.has_length(cx, count) else None


def computed(cx: Translator, origin: Origin, shape: Sequence[int], source: ArrayValue) -> ArrayValue:
    """A new array with the elements of another, of this shape."""
    at = functools.partial(source.at, cx)
    if is_unrolled(cx, tuple(shape), source.cost):
        return of_items(cx, origin, as_items(map(at, indices(shape)), shape), source.dtype)
    array = allocate(cx, origin, shape, source.dtype, source.sample(cx))
    write_each(cx, tuple(shape), lambda k: elements.store(cx, array.element_at(cx, k), at(k)), source.cost)
    return array
