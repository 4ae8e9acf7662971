"""An optimisation that keeps a small private array in one memory, though a loop replaces it in each pass.

After `F = product(F, M)` nothing can reach the old `F`, so the new one is copied over it. Every access then has one
memory, and the elements can become plain variables. Where an alias might tell, `allocation` picks a free memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from anabranch import ir
from anabranch.frontend.control.exits import Exit, Variables
from anabranch.frontend.memory import indexing
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.values.symbolic import Origin, Thing, View, constant_integer, make_tuple, tuple_class, views_in

if TYPE_CHECKING:
    from anabranch.frontend.syntax.statements import Frame

_MOST_ELEMENTS = 64
"""More would not stay in registers, so copying them would only cost time."""


class _Move(NamedTuple):
    old: View
    new: View
    shape: tuple[int, ...]


def copy_back(frame: Frame, names: Iterable[str], entry: Variables, head: Variables, again: Exit) -> None:
    """At the end of a pass, give the carried variables back the arrays that they entered with, if none can tell."""
    cx = frame.cx
    if cx.target.debug:  # it would report the copy of an element that is unset
        return
    if not any(memory.space is ir.Space.PRIVATE for memory in cx.memories):
        return
    moves: list[_Move] = []
    restored = {name: _restore(cx, entry[name], head[name], again.variables[name], moves) for name in names}
    if not moves or sum(math.prod(move.shape) for move in moves) > _MOST_ELEMENTS:
        return
    olds, news = _origins(move.old for move in moves), _origins(move.new for move in moves)
    if set(news) <= set(_origins(views_in(frame.held(again.live, head)))):
        return  # arrays are only swapped, which copies nothing
    moved = {name: _restore(cx, entry[name], head[name], again.variables[name], None) for name in restored}
    others = _origins(views_in(frame.held(again.live, again.variables | moved)))
    if len(set(olds)) < len(olds) or len(set(news)) < len(news) or not {*olds, *news}.isdisjoint(others):
        return
    if isinstance(again.flag, ir.Const):
        _copy(cx, moves)
    else:  # an item that jumps out may take both arrays with it
        cx.if_(again.flag, lambda: _copy(cx, moves))
    again.variables.update(restored)


def _restore(cx: Context, entry: Thing, head: Thing, again: Thing, moves: list[_Move] | None) -> Thing:
    """`again`, with the old array for each that could be copied over it. Without `moves`, those are left out."""
    if head is again:
        return again
    if all(isinstance(thing, tuple) for thing in (entry, head, again)) and len(head) == len(again):
        cx.step()
        parts = [_restore(cx, *part, moves) for part in zip(entry, head, again, strict=True)]
        return make_tuple(tuple_class(again), parts)
    shape = _common_shape(head, again) if head is entry else None
    if shape is None:
        return again
    if moves is None:
        return None
    moves.append(_Move(head, again, shape))
    return head


def _common_shape(old: Thing, new: Thing) -> tuple[int, ...] | None:
    """The shape of two private arrays that are alike."""
    if not (isinstance(old, View) and isinstance(new, View)) or old.element is not new.element:
        return None
    if any(origin.memory.space is not ir.Space.PRIVATE for origin in _origins((old, new))):
        return None
    extents = [constant_integer(extent) for extent in old.shape]
    shape = tuple([extent for extent in extents if extent is not None])
    return shape if list(shape) == extents == [constant_integer(extent) for extent in new.shape] else None


def _origins(views: Iterable[View]) -> list[Origin]:
    return [origin for view in views for origin in view.origins]


def _copy(cx: Context, moves: list[_Move]) -> None:
    def elements(view: View, shape: tuple[int, ...]) -> Iterator[View]:
        return (indexing.element(cx, view, index) for index in itertools.product(*map(range, shape)))

    # All are read first, since one variable may take over the array of another.
    values = [indexing.load(cx, place) for move in moves for place in elements(move.new, move.shape)]
    places = [place for move in moves for place in elements(move.old, move.shape)]
    for place, value in zip(places, values, strict=True):
        indexing.store(cx, place, value)
