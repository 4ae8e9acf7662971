"""Addresses: the index of an access as a linear sum, and whether two items can meet at two of them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from anabranch.transforms import boxes

Shape: TypeAlias = tuple[int, ...]
"""The extents of a grid, less those that are 1."""

_MOST_TRIED = 8
"""The most values of one unknown that are tried. With more, an equation is taken to have a solution."""


class Term(NamedTuple):
    """`factor * v`, for some integer `v` from `low` to `high`."""

    factor: int
    low: int
    high: int


class Address(NamedTuple):
    """The index of an element: `start`, plus a term for each axis of the grid, plus terms of other values."""

    start: int
    axes: tuple[Term, ...]
    others: tuple[Term, ...] = ()

    @property
    def factors(self) -> tuple[int, ...]:
        return tuple([term.factor for term in self.axes])

    def box(self, nbytes: int) -> boxes.Box:
        """The bytes of all the elements that it may be."""
        terms = [term for term in (*self.axes, *self.others) if term.factor]
        first = self.start + sum(min(factor * low, factor * high) for factor, low, high in terms)
        axes = [(abs(factor) * nbytes, high - low + 1) for factor, low, high in terms]
        return boxes.box(first * nbytes, [(1, nbytes), *axes])

    def over(self, shape: Shape, finer: Shape) -> Address:
        """The address, for a grid that has the same items in the same order, and splits some of the axes."""
        if shape == finer:
            return self
        axes: list[Term] = []
        for term, parts in zip(self.axes, splits(shape, finer) or (), strict=True):
            pairs = zip(row_major_strides(parts), parts, strict=True)
            axes += [term] if len(parts) == 1 else [Term(term.factor * stride, 0, count - 1) for stride, count in pairs]
        return self._replace(axes=tuple(axes))


def row_major_strides(shape: Shape) -> Shape:
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


@functools.lru_cache(maxsize=256)
def splits(shape: Shape, finer: Shape) -> tuple[Shape, ...] | None:
    """The consecutive axes of a finer grid that make up each axis of a grid, or None if they do not."""
    left, found = list(finer), []
    for extent in shape:
        parts: list[int] = []
        while left and math.prod(parts) < extent:
            parts.append(left.pop(0))
        if math.prod(parts) != extent:
            return None
        found.append(tuple(parts))
    return None if left else tuple(found)


def items_may_meet(one: Address, other: Address) -> bool:
    """Whether an item may use an element by one address that another item of the grid uses by the other."""
    return _may_meet(Address(0, *one[1:]), Address(other.start - one.start, *other[1:]))


@functools.lru_cache(maxsize=64)
def _may_meet(one: Address, other: Address) -> bool:
    free = [*one.others, *(term._replace(factor=-term.factor) for term in other.others)]
    distances = []
    for a, b in zip(one.axes, other.axes, strict=True):
        if a.factor == b.factor or a.low == a.high == b.low == b.high:
            distances.append(Term(a.factor, a.low - b.high, a.high - b.low))
            free.append(Term(a.factor - b.factor, b.low, b.low))
        else:
            free += [a, b._replace(factor=-b.factor)]
    # Where an axis moves neither address, or moves them unlike, any solution may be one for two different items.
    is_free = len(distances) < len(one.axes) or any(not factor and (low or high) for factor, low, high in distances)
    unknowns = [(term, True) for term in map(_positive, distances) if term.factor]
    unknowns += [(term, False) for term in _combined(free)]
    return _has_solution(sorted(unknowns, reverse=True), other.start, needs_distance=not is_free)


def _positive(term: Term) -> Term:
    return term if term.factor >= 0 else Term(-term.factor, -term.high, -term.low)


def _combined(terms: Sequence[Term]) -> Iterator[Term]:
    for factor, alike in itertools.groupby(sorted(map(_positive, terms)), lambda term: term.factor):
        _, lows, highs = zip(*alike, strict=True)
        if factor:
            yield Term(factor, sum(lows), sum(highs))


def _has_solution(unknowns: list[tuple[Term, bool]], total: int, needs_distance: bool) -> bool:
    """Whether terms, by falling factor, may add up to a total: if it `needs_distance`, with a marked one not zero."""
    if not unknowns:
        return not total and not needs_distance
    ((factor, low, high), is_marked), *rest = unknowns
    if total % math.gcd(factor, *(term.factor for term, _ in rest)):
        return False
    least, most = (sum(term.factor * term[end] for term, _ in rest) for end in (1, 2))
    first, last = max(low, -((most - total) // factor)), min(high, (total - least) // factor)
    return last - first >= _MOST_TRIED or any(
        _has_solution(rest, total - factor * value, needs_distance and not (is_marked and value))
        for value in range(first, last + 1)
    )


def unravelled(address: Address, shape: Shape) -> list[Address] | None:
    """The coordinates on a grid of the item whose row-major number is the address, if they are linear sums too."""
    found, left = [], address
    for stride in row_major_strides(shape):
        whole = [[not term.factor % stride for term in terms] for terms in left[1:]]
        upper, lower = (
            [
                tuple(term._replace(factor=term.factor // unit * (is_whole is wanted)) for term, is_whole in pairs)
                for pairs in (zip(*each, strict=True) for each in zip(left[1:], whole, strict=True))
            ]
            for wanted, unit in ((True, stride), (False, 1))
        )
        least, stop, _ = Address(left.start, *lower).box(1)
        if (start := least // stride) != (stop - 1) // stride:
            return None
        found.append(Address(start, *upper))
        left = Address(left.start - start * stride, *lower)
    return found
