"""The handlers of a list's methods."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.frontend.values.containers.list_values import SymbolicList
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.methods import Handler, run_handler
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

_LAST = SymbolicNumber(-1)


def append(cx: Translator, owner: SymbolicList, item: Symbolic, /) -> Symbolic:
    return _splice(cx, owner, len(owner), [item.kept(cx)])


def extend(cx: Translator, owner: SymbolicList, iterable: Symbolic, /) -> Symbolic:
    items = cx.frames[-1].invoke(tuple, [iterable]).parts or ()
    return _splice(cx, owner, len(owner), items)


def insert(cx: Translator, owner: SymbolicList, index: Symbolic, item: Symbolic, /) -> Symbolic:
    start = slice(cx.extent(index, "the index of `insert`"), None).indices(len(owner))[0]
    return _splice(cx, owner, start, [item.kept(cx), *owner.iterate(cx)[start:]])


def pop(cx: Translator, owner: SymbolicList, index: Symbolic = _LAST, /) -> Symbolic:
    position = cx.extent(index, "the index of `pop`")
    item = owner.subscript(cx, SymbolicNumber(position), owner.name)
    position %= len(owner)
    owner.splice(cx, position, owner.iterate(cx)[position + 1 :])
    return item


def reverse(cx: Translator, owner: SymbolicList, /) -> Symbolic:
    return _splice(cx, owner, 0, owner.iterate(cx)[::-1])


def sort(cx: Translator, owner: SymbolicList, /, **options: Symbolic) -> Symbolic:
    return _splice(cx, owner, 0, cx.frames[-1].invoke(sorted, [owner], options).iterate(cx) or ())


def copy(cx: Translator, owner: SymbolicList, /) -> Symbolic:
    return owner.new(cx, owner.iterate(cx))


def index(cx: Translator, owner: Symbolic, item: Symbolic, /) -> Symbolic:
    return cx.frames[-1].invoke(_index, [owner, item])


def count(cx: Translator, owner: Symbolic, item: Symbolic, /) -> Symbolic:
    return cx.frames[-1].invoke(_count, [owner, item])


def _index(items: Sequence[object], wanted: object) -> int:
    found = -1
    for position in reversed(tuple(range(len(items)))):
        if items[position] == wanted:
            found = position
    if found < 0:
        raise ValueError("the item is not in the list")
    return found


def _count(items: Sequence[object], wanted: object) -> int:
    return sum(item == wanted for item in items)


def _splice(cx: Translator, owner: SymbolicList, start: int, items: Sequence[Symbolic]) -> Symbolic:
    owner.splice(cx, start, items)
    return NONE


def _of_lists(handler: Handler) -> Handler:
    def checked(cx: Translator, owner: Symbolic, /, *args: Symbolic, **named: Symbolic) -> Symbolic:
        if not isinstance(owner, SymbolicList):
            raise cx.error(code="bad-call", message=f"`list.{handler.__name__}` needs a list, not {owner.describe()}")
        return run_handler(cx, handler, handler, [owner, *args], named)

    return checked


FUNCTIONS: dict[object, Handler] = {
    getattr(list, handler.__name__): _of_lists(handler)
    for handler in (append, copy, count, extend, index, insert, pop, reverse, sort)
}
