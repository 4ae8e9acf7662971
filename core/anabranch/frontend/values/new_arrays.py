"""The arrays that a kernel computes: small ones in variables, and lazy ones that are not computed yet.

A small array is taken never to change, so that it can be plain values. If it turns out to be written, or to need an
address, the kernel is translated again, and the expression that made it then makes a private array instead.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from anabranch import ir
from anabranch.frontend import limits
from anabranch.frontend.memory import allocation
from anabranch.frontend.memory.polynomials import may_overlap
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import Integer, Scalar
from anabranch.frontend.values import elements, joins
from anabranch.frontend.values.array_values import SymbolicArray, views_in
from anabranch.frontend.values.ndarray import SMALL, ArrayValue, Index, Read, Shape
from anabranch.frontend.values.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

_FEW = 4
"""The most elements that are unrolled whatever each costs."""
_MOST_UNROLLED = 1100
"""The most statements of an expression that is unrolled: about those of a product of two 8 x 8 matrices."""
_MATHS_COST = 60

Items: TypeAlias = np.ndarray[Any, np.dtype[np.object_]]
"""Symbolic values in a NumPy array, which takes views of them."""
Element: TypeAlias = Callable[[Index], Symbolic]
"""Emits one element of an array."""


@dataclass(frozen=True)
class Addressed:
    """The lesson that the arrays which are made at a site must be in memory."""

    site: Hashable


@dataclass(frozen=True)
class Eager:
    """The lesson that the expression at a site must be computed where it stands, since what it reads then changes."""

    site: Hashable


class Origin(NamedTuple):
    """Where a small array comes from. Its views have the same origin."""

    site: Hashable
    name: str
    copied: frozenset[ir.Memory] = frozenset()
    """The memory of views that it stands for on some path. It is right only until that is written."""
    since: int = 0
    """The length of `cx.written` when it was last known to be right."""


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
        held = joins.walk(value for frame in cx.frames for value in frame.reachable_values())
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


def new_origin(cx: Translator) -> Origin:
    """The origin of an array that the current node makes."""
    frame = cx.frames[-1]
    name = frame.destinations.get(frame.node) or (cx.where.text if cx.where else "an array")
    return Origin(cx.site, name, since=len(cx.written))


def as_items(values: Iterable[Symbolic], shape: Sequence[int]) -> Items:
    return np.fromiter(values, object, math.prod(shape)).reshape(shape)


def item_at(items: Items, index: Index) -> Symbolic:
    """The item at an index that is constant."""
    found: Symbolic = items[cast("tuple[int, ...]", tuple(index))]
    return found


def indices(shape: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return itertools.product(*map(range, shape))


def constant_shape(cx: Translator, shape: Shape, subject: str) -> tuple[int, ...]:
    """A shape that is needed while compiling. `subject` names it, for the error."""
    return tuple([cx.constant(extent, subject) for extent in shape])


def small_shape(cx: Translator, shape: Shape) -> tuple[int, ...] | None:
    """The shape, if it is known and small."""
    known = [value for extent in shape if (value := cx.extents.known(extent)) is not None]
    return tuple(known) if len(known) == len(shape) and math.prod(known) <= SMALL else None


def is_unrolled(cx: Translator, shape: Shape, cost: int) -> bool:
    """Whether each element of a shape gets code of its own, if that takes about `cost` statements."""
    fixed = small_shape(cx, shape)
    return fixed is not None and (math.prod(fixed) <= _FEW or math.prod(fixed) * cost <= _MOST_UNROLLED)


def cost_of(region: ir.Region) -> int:
    """About how many statements a region comes to. A loop counts as too many to repeat."""
    return sum(
        _MOST_UNROLLED if isinstance(each, ir.Loop) else _MATHS_COST if each.opcode in ir.MATHS else 1
        for each in region.walk()
        if isinstance(each, ir.Loop | ir.Op)
    )


def of_items(cx: Translator, origin: Origin, items: Items, dtype: elements.DType) -> ArrayValue:
    """A new array of elements that are computed already."""
    cx.step()
    small = SmallArray(items, dtype, origin)
    return small if items.size <= SMALL and Addressed(origin.site) not in cx.lessons else small.stored(cx, origin)


def computed(cx: Translator, origin: Origin, shape: Sequence[int], source: ArrayValue) -> ArrayValue:
    """A new array with the elements of another, of this shape."""
    at = functools.partial(source.at, cx)
    if is_unrolled(cx, tuple(shape), source.cost):
        return of_items(cx, origin, as_items(map(at, indices(shape)), shape), source.dtype)
    array = allocate(cx, origin, shape, source.dtype, source.sample(cx))
    write_each(cx, tuple(shape), lambda k: elements.store(cx, array.element_at(cx, k), at(k)), source.cost)
    return array


def allocate(
    cx: Translator, origin: Origin, shape: Sequence[int], dtype: elements.DType, sample: Symbolic | None = None
) -> SymbolicArray:
    """A new private array, which is not initialised. Its elements are Python numbers if `sample` is one."""
    site, name = origin.site, origin.name
    if (size := math.prod(shape) * dtype.itemsize) > limits.PRIVATE_BYTES:
        raise cx.unsupported(
            code="private-limit",
            message=f"`{name}` has the shape {tuple(shape)} and takes {size} bytes for each item, "
            f"and the limit is {limits.PRIVATE_BYTES}",
            hint="reduce or store the expression where it is written, which needs no memory; "
            "or pass a scratch array with a row for each item, and store into that",
        )

    def live() -> Iterator[StridedView]:
        return views_in(value for frame in cx.frames for value in frame.live_values())

    cx.allocations[site, cx.current] += 1  # one expression may need several
    key = (site, cx.allocations[site, cx.current])
    array = SymbolicArray(allocation.new_array(cx, cx.arrays, ir.Space.PRIVATE, key, name, dtype, shape, live))
    for base in array.view.bases:
        base.weak = sample is not None and dtype.itemsize >= 4 and sample.python_class in (int, float, complex)
    return array


def write_each(cx: Translator, shape: Shape, write: Callable[[Index], object], cost: int = 0) -> None:
    """Write at each index of a shape, in row-major order: unrolled if it is small, and otherwise in loops.

    The caller knows that no write changes what a later one reads, so they are only logged at the end.
    """
    logged, written = len(cx.written), set[ir.Memory | None]()

    def nest(outer: tuple[Integer, ...]) -> None:
        rest = small_shape(cx, shape[len(outer) :])
        if rest is not None and (math.prod(rest) <= _FEW if outer else is_unrolled(cx, shape, cost)):
            for inner in indices(rest):
                write((*outer, *inner))
                written.update(cx.written[logged:])
                del cx.written[logged:]
        else:
            cx.for_(0, coerce(cx, shape[len(outer)], cx.index_type), lambda k: nest((*outer, Scalar(k, True))))

    nest(())
    cx.written += written


def check_copies(cx: Translator, values: Iterable[Symbolic]) -> None:
    """Check the small arrays among values that a loop's next iteration may read."""
    for value in joins.walk(values):
        if isinstance(value, SmallArray):
            value.check_copies(cx)
