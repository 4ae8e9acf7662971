"""The private memory of the items of a list that are assigned in a loop, in a branch, or by a run-time index.

Which items those are, and what is stored in them, is found out too late, so it is a lesson for the next attempt at the
translation. That attempt gives each such item one type, as a variable has where paths meet.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from anabranch import ir
from anabranch.frontend.memory import allocation, indexing
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers.promotion import number_type
from anabranch.frontend.numbers.representation import Integer, Scalar
from anabranch.frontend.values import joins
from anabranch.frontend.values.joins import JoinLayout
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray, views_in
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

_serials = itertools.count()


@dataclass(frozen=True)
class _Assigned:
    """The lesson that a value of some type may be at any of some positions in the lists that a site makes."""

    site: Hashable
    positions: range
    type: Hashable
    value: Symbolic = field(compare=False)
    serial: int = field(compare=False, default_factory=lambda: next(_serials))


class Cells(NamedTuple):
    """Items of one type. They take one array for each number in that type."""

    positions: range
    sample: Symbolic
    """A value of the type, which is of no use at run time."""
    layout: JoinLayout
    arrays: Sequence[Symbolic]

    def load(self, cx: Translator, index: Integer) -> Symbolic:
        """The item at a position that is in range."""
        places = self._places(cx, index)

        def next_number(type: ir.Type) -> ir.Value:
            number = indexing.load(cx, next(places))
            assert isinstance(number, Scalar)
            return cx.convert(number.value, type)

        return joins.rebuild(self.sample, self.layout, next_number)

    def holds(self, cx: Translator, value: Symbolic) -> bool:
        """Whether the type need not widen for a value."""
        widened = joins.attempt(lambda: _layout(cx, _widen(cx, self.sample, value)))
        return is_storable(value) and widened == self.layout

    def store(self, cx: Translator, index: Integer, value: Symbolic) -> None:
        """Assign a value that it `holds` to a position that is in range."""
        for given, kept in zip(joins.walk([value]), joins.walk([self.sample]), strict=False):
            _refuse_rounding(cx, given, kept)
        numbers = list(joins.flatten(cx, value, self.layout, "an item of this list"))
        for place, number in zip(self._places(cx, index), numbers, strict=True):
            indexing.store(cx, place, Scalar(number, False))

    def _places(self, cx: Translator, index: Integer) -> Iterator[StridedView]:
        offset = index if len(self.positions) > 1 else 0
        return (indexing.select(cx, view, [offset]) for view in _views(self.arrays))


def is_storable(value: Symbolic) -> bool:
    """Whether a value is only numbers, and so can be copied to memory."""
    return all(
        isinstance(part, SymbolicNumber) if part.parts is None else not part.has_assignable_items
        for part in joins.walk([value])
    )


def learn(cx: Translator, sites: Iterable[Hashable], positions: range, values: Iterable[Symbolic]) -> bool:
    """Record that the lists from some sites may hold these values at these positions. Returns whether that is news."""
    types = {tuple([_type_of(cx, part) for part in joins.walk([value])]): value for value in values}
    lessons = [_Assigned(site, positions, type, value) for site in sites for type, value in types.items()]
    for lesson in lessons:
        cx.learn(lesson)
    return not cx.lessons.issuperset(lessons)


def allocate(cx: Translator, site: Hashable, name: str) -> list[Cells]:
    """The memory that the lessons call for, in a new list from a site. Its contents are not set."""
    lessons = [lesson for lesson in cx.lessons if isinstance(lesson, _Assigned) and lesson.site == site]
    # A constant takes the type of what it meets, but two constants that meet are a Python number for good.
    lessons.sort(key=lambda lesson: (_is_constant(lesson.value), lesson.serial))
    indexed = range(max((len(lesson.positions) for lesson in lessons if len(lesson.positions) > 1), default=0))
    samples: dict[range, Symbolic] = {}
    for lesson in lessons:
        positions = indexed if lesson.positions[0] in indexed else lesson.positions
        samples[positions] = _widen(cx, samples.get(positions, lesson.value), lesson.value)
    return [_cells(cx, site, name, each, samples[each]) for each in sorted(samples, key=lambda each: each.start)]


def _cells(cx: Translator, site: Hashable, name: str, positions: range, sample: Symbolic) -> Cells:
    layout = _layout(cx, sample)
    arrays: list[Symbolic] = []

    def live() -> Iterator[StridedView]:
        return views_in(value for frame in cx.frames for value in frame.live_values())

    def add_array(type: ir.Type) -> ir.Value:
        element, key = ir.Type.I32 if type is ir.Type.BOOL else type, (site, positions, len(arrays))
        view = allocation.new_array(cx, cx.arrays, ir.Space.PRIVATE, key, name, element.dtype, [len(positions)], live)
        arrays.append(SymbolicArray(view))
        return ir.Variable(type)

    return Cells(positions, joins.rebuild(sample, layout, add_array), layout, arrays)


def _views(arrays: Iterable[Symbolic]) -> list[StridedView]:
    return [array.view for array in arrays if isinstance(array, SymbolicArray)]


def _widen(cx: Translator, sample: Symbolic, value: Symbolic) -> Symbolic:
    return joins.rebuild(sample, joins.unify(cx, sample, value), ir.Variable)


def _layout(cx: Translator, sample: Symbolic) -> JoinLayout:
    return joins.settled(joins.initial_layout(cx, sample))


def _type_of(cx: Translator, value: Symbolic) -> Hashable:
    if isinstance(value, SymbolicNumber):
        return number_type(cx, value.number), _is_constant(value)
    return value.python_class, len(value.parts or ())


def _is_constant(value: Symbolic) -> bool:
    numbers = (part.number for part in joins.walk([value]) if isinstance(part, SymbolicNumber))
    return not any(isinstance(number, Scalar) and not number.provisional for number in numbers)


def _refuse_rounding(cx: Translator, given: Symbolic, kept: Symbolic) -> None:
    if isinstance(given, SymbolicNumber) and isinstance(kept, SymbolicNumber) and isinstance(given.number, Scalar):
        item = number_type(cx, kept.number)
        if given.number.value.type.is_integer and item.type is ir.Type.F32 and not item.weak:
            raise cx.error(
                code="type-mismatch",
                message=f"this item of a list may be a float32, which cannot hold {given.describe()} exactly",
                hint="keep the integers in a list of their own, or convert this one with np.float32(x)",
            )
