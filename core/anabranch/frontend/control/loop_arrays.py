"""An optimisation that keeps a small private array in one memory, though a loop replaces it in each iteration.

After `F = product(F, M)` nothing can reach the old `F`, so the new one is copied over it. Every access then has one
memory, and the elements can become plain variables. Where an alias might tell, `allocation` picks a free memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from anabranch import ir
from anabranch.frontend.control.exits import Exit
from anabranch.frontend.control.variables import Locals, Variables
from anabranch.frontend.memory import indexing
from anabranch.frontend.memory.strided_views import BaseArray, StridedView
from anabranch.frontend.numbers.representation import constant_integer
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray, views_in
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unreadable import UNASSIGNED

_MOST_ELEMENTS = 64
"""The most elements that are copied. More would not stay in registers, so copying them would only cost time."""


class _Move(NamedTuple):
    """A copy of a new array over the old one that it replaces."""

    old: StridedView
    new: StridedView
    shape: tuple[int, ...]


def copy_back(frame: Locals, names: Iterable[str], entry: Variables, head: Variables, again: Exit) -> None:
    """After an iteration, give the carried variables back the arrays that they entered with, if nothing can tell."""
    cx = frame.cx
    if cx.target.debug:  # it would report the copy of an element that is unset
        return
    if not any(memory.space is ir.Space.PRIVATE for memory in cx.memories):
        return
    moves: list[_Move] = []
    restored = {name: _restore(cx, entry[name], head[name], again.variables[name], moves) for name in names}
    if not moves or sum(math.prod(move.shape) for move in moves) > _MOST_ELEMENTS:
        return
    olds, news = _bases(move.old for move in moves), _bases(move.new for move in moves)
    if set(news) <= set(_bases(views_in(frame.held(again.live, head)))):
        return  # arrays are only swapped, which copies nothing
    moved = {name: _restore(cx, entry[name], head[name], again.variables[name], None) for name in restored}
    others = _bases(views_in(frame.held(again.live, again.variables | moved)))
    if len(set(olds)) < len(olds) or len(set(news)) < len(news) or not {*olds, *news}.isdisjoint(others):
        return
    if isinstance(again.flag, ir.Const):
        _copy(cx, moves)
    else:  # an item that jumps out may take both arrays with it
        cx.if_(again.flag, lambda: _copy(cx, moves))
    again.variables.update(restored)


def _restore(cx: Translator, entry: Symbolic, head: Symbolic, again: Symbolic, moves: list[_Move] | None) -> Symbolic:
    """The value `again`, with the old array for each that can replace it. Without `moves`, those are dropped."""
    if head is again:
        return again
    if isinstance(head, SymbolicArray) and isinstance(again, SymbolicArray):
        shape = _common_shape(head.view, again.view) if head is entry else None
        if shape is None:
            return again
        if moves is None:
            return UNASSIGNED
        moves.append(_Move(head.view, again.view, shape))
        return head
    entries, heads, agains = again.parts_of(entry), again.parts_of(head), again.parts
    if again.is_reference or entries is None or heads is None or agains is None or len(heads) != len(agains):
        return again
    cx.step()
    return again.with_parts([_restore(cx, *parts, moves) for parts in zip(entries, heads, agains, strict=True)])


def _common_shape(old: StridedView, new: StridedView) -> tuple[int, ...] | None:
    """The shape of two private arrays that are alike."""
    if old.dtype != new.dtype:
        return None
    if any(base.memory.space is not ir.Space.PRIVATE for base in _bases((old, new))):
        return None
    extents = [constant_integer(extent) for extent in old.shape]
    shape = tuple([extent for extent in extents if extent is not None])
    return shape if list(shape) == extents == [constant_integer(extent) for extent in new.shape] else None


def _bases(views: Iterable[StridedView]) -> list[BaseArray]:
    return [base for view in views for base in view.origins]


def _copy(cx: Translator, moves: list[_Move]) -> None:
    def places_of(view: StridedView, shape: tuple[int, ...]) -> Iterator[StridedView]:
        return (indexing.select(cx, view, index) for index in itertools.product(*map(range, shape)))

    # All are read first, since one variable may take over the array of another.
    values = [elements.load(cx, place) for move in moves for place in places_of(move.new, move.shape)]
    places = [place for move in moves for place in places_of(move.old, move.shape)]
    for place, value in zip(places, values, strict=True):
        elements.store(cx, place, value)
