"""The handlers of the builtins that reduce an iterable: `sum`, `any`, `all`, `min`, `max`, `next` and their kin.

Each is a `for` loop in the kernel language, so it is unrolled or runs for any length, just as the user's own would.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.control.iteration import Iterator, collect, require_iterable
from anabranch.frontend.control.iterators import Elements
from anabranch.frontend.library.iterables import option
from anabranch.frontend.numbers import comparison
from anabranch.frontend.values import joins, operator_dispatch
from anabranch.frontend.values.branch_results import either
from anabranch.frontend.values.containers.list_values import SymbolicList
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import NONE, HostObject
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber, number_value, warn_if_subclass_is_lost
from anabranch.frontend.values.symbolic import Named, Operation, Symbolic, Translator, lift
from anabranch.frontend.values.unreadable import Unusable
from anabranch.frontend.values.unrolling import copy_of

_YES, _NO, _ONE = SymbolicNumber(True), SymbolicNumber(False), SymbolicNumber(1)


def _fold(items: Iterable[Any], step: Callable[[Any, Any], Any], result: Any) -> Any:
    for item in items:
        result = step(result, item)
    return result


def _has(items: Iterable[Any], truth: bool) -> bool:
    for item in items:  # noqa: SIM110
        if bool(item) == truth:
            return True
    return False


def _first(items: Iterable[Any], *default: Any) -> Any:
    for item in items:
        return item
    if not default:
        raise StopIteration("next() was given no items and no default")
    return default[0]


def _require_items(found: bool, name: str) -> None:
    if not found:
        raise ValueError(f"{name}() was given no items and no default")


def _through(cx: Translator, function: object, iterable: Symbolic, *args: Symbolic) -> Symbolic:
    """Call one of the functions above. An array expression is not computed first."""
    return cx.frames[-1].invoke(function, [Elements(cx, type(iter(())), require_iterable(cx, iterable)), *args])


class _Step(Symbolic):
    """The `step` of `_fold`, as a function of the front end."""

    is_callable = True

    def __init__(self, function: Callable[[Symbolic, Symbolic], Symbolic]) -> None:
        self._function = function

    def call(self, cx: Translator, args: list[Symbolic], named: Named) -> Symbolic:
        return self._function(*args)


@dataclass(frozen=True)
class _Total:
    """The lesson that a total changes its structure, as from a number to an array, so no loop can carry it."""

    site: Hashable
    array: tuple[tuple[int, ...], object] | None
    """Its shape and dtype, if it is an array."""


def _total(symbol: str, identity: object, cx: Translator, iterable: Symbolic, start: Symbolic) -> Symbolic:
    site, depth, operation = cx.site, cx.depth, Operation(symbol)
    lesson = next((each for each in cx.lessons if isinstance(each, _Total) and each.site == site), None)
    if lesson and lesson.array:
        blank = cx.frames[-1].invoke(identity, [lift(cx, part, "a total") for part in lesson.array])
        start = operator_dispatch.binary(cx, operation, start, blank)
    elif lesson:
        try:
            iterable = SymbolicTuple(collect(cx, iterable))
        except CompileError as error:
            hint = "give a `start` of the same type as the items" if error.code == "not-constant" else error.hint
            raise cx.error(error.code, error.message, hint) from None

    def step(total: Symbolic, item: Symbolic) -> Symbolic:
        result = operator_dispatch.binary(cx, operation, total, item).kept(cx)
        is_widened = not result.is_number and not lesson and cx.depth > depth  # so it will meet the start at a join
        if is_widened and isinstance(joins.attempt(lambda: joins.unify(cx, total, result)), Unusable):
            cx.learn(_Total(site, _array_type(cx, result) if total.is_number else None))
        return result

    return _through(cx, _fold, iterable, _Step(step), start)


def _sum(cx: Translator, iterable: Symbolic, /, start: Symbolic = ZERO) -> Symbolic:
    return _total("+", np.zeros, cx, iterable, start)


def _prod(cx: Translator, iterable: Symbolic, /, *, start: Symbolic = _ONE) -> Symbolic:
    return _total("*", np.ones, cx, iterable, start)


def _array_type(cx: Translator, value: Symbolic) -> tuple[tuple[int, ...], object] | None:
    if not isinstance(value, ArrayValue):
        return None
    return tuple([cx.constant(extent, "the shape of a total") for extent in value.shape]), value.dtype


class _Best(Symbolic):
    """The state of `min` or `max`: whether there has been an item, and the best one so far with its key.

    It starts with no parts, since their types are not known yet, and takes them from the state that it first meets.
    """

    def __init__(self, *parts: Symbolic) -> None:
        self._parts = parts

    @property
    def parts(self) -> Sequence[Symbolic]:
        return self._parts

    @property
    def structure(self) -> object:
        return len(self._parts)

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return _Best(*parts)

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        if other.parts or not self._parts:
            return other.parts
        return [_NO, *[joins.map_leaves(part, lambda value: ir.Const(0, value.type)) for part in self._parts[1:]]]

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        return self if self._parts else other


def _extreme(name: str, symbol: str) -> Handler:
    """The handler of `min` or `max`."""

    def extreme(
        cx: Translator, first: Symbolic, /, *rest: Symbolic, key: Symbolic = NONE, default: Symbolic | None = None
    ) -> Symbolic:
        if rest and default is not None:
            raise cx.error(code="bad-call", message=f"`{name}` takes a `default` only with one iterable")
        if not rest and first.is_number:
            message = f"`{name}` needs several numbers or an iterable, not {first.describe()}"
            raise cx.error(code="bad-operand", message=message)
        iterable = SymbolicTuple([each.kept(cx) for each in (first, *rest)]) if rest else first
        values = iterable.iterate(cx) if isinstance(iterable, SymbolicTuple | SymbolicList) else None
        if values and key.host is None and all(value.is_number for value in values):
            return _of_numbers(cx, symbol, values)
        best = _through(cx, _fold, iterable, _Step(functools.partial(_better, cx, symbol, key)), _Best())
        if best.parts:
            found, item = best.parts[:2]
            if default is not None:
                return either(cx, found.truth(cx), lambda: item, lambda: default)
            cx.frames[-1].invoke(_require_items, [found, HostObject(name)])
            return item
        if default is None:
            raise cx.error(code="bad-operand", message=f"`{name}` is given no items", hint="give it a `default=`")
        return default

    return extreme


def _of_numbers(cx: Translator, symbol: str, values: Sequence[Symbolic]) -> Symbolic:
    numbers = [value.as_number(cx) for value in values]
    for number in numbers:
        warn_if_subclass_is_lost(cx, number)
    return number_value(functools.reduce(functools.partial(comparison.extreme, cx, symbol), numbers))


def _better(cx: Translator, symbol: str, key: Symbolic, best: Symbolic, item: Symbolic) -> Symbolic:
    """The state after one more item, which replaces the best only if it is beyond it."""
    item = item.kept(cx)
    offered = _Best(_YES, item) if key.host is None else _Best(_YES, item, key.call(cx, [item], {}).kept(cx))
    if not best.parts:
        return offered
    is_beyond = operator_dispatch.compare(cx, symbol, offered.parts[-1], best.parts[-1]).truth(cx)
    found = best.parts[0].truth(cx)
    takes = is_beyond if isinstance(found, ir.Const) and found.value else cx.or_(cx.not_(found), is_beyond)
    return _Best(_YES, *(either(cx, takes, lambda: offered, lambda: best).parts or ())[1:])


def _sorted(cx: Translator, iterable: Symbolic, /, *, key: Symbolic = NONE, reverse: Symbolic = ZERO) -> Symbolic:
    """A network of exchanges between neighbours, which keeps equal items in order."""
    symbol, entries = ">" if option(cx, reverse, "reverse") else "<", []
    for position, item in enumerate(collect(cx, iterable)):
        with copy_of(cx, position):
            entries.append(SymbolicTuple([item] if key.host is None else [item, key.call(cx, [item], {}).kept(cx)]))
    cx.expect_steps(len(entries) ** 2)
    for turn in range(len(entries)):
        for at in range(turn % 2, len(entries) - 1, 2):
            entries[at : at + 2] = _in_order(cx, symbol, entries[at], entries[at + 1])
    return SymbolicList.new(cx, [entry.items[0] for entry in entries])


def _in_order(cx: Translator, symbol: str, a: SymbolicTuple, b: SymbolicTuple) -> list[SymbolicTuple]:
    swaps = operator_dispatch.compare(cx, symbol, b.items[-1], a.items[-1]).truth(cx)
    pair = either(cx, swaps, lambda: SymbolicTuple([b, a]), lambda: SymbolicTuple([a, b]))
    return [SymbolicTuple(entry.parts or ()) for entry in pair.parts or ()]


def _next(cx: Translator, iterator: Symbolic, default: Symbolic | None = None, /) -> Symbolic:
    if not isinstance(iterator, Iterator):
        message = f"`next` needs a generator or another iterator, not {iterator.describe()}"
        raise cx.error(code="bad-operand", message=message, hint="index it, as in `x[0]`")
    return _through(cx, _first, iterator, *([] if default is None else [default]))


def _all(cx: Translator, iterable: Symbolic, /) -> Symbolic:
    return cx.frames[-1].invoke(operator.not_, [_through(cx, _has, iterable, _NO)])


FUNCTIONS: dict[object, Handler] = {
    sum: _sum,
    math.prod: _prod,
    any: lambda cx, iterable, /: _through(cx, _has, iterable, _YES),
    all: _all,
    min: _extreme("min", "<"),
    max: _extreme("max", ">"),
    next: _next,
    sorted: _sorted,
}

TAKE_EVERY_ITEM = (sum, math.prod, min, max)
"""The functions for which a list comprehension does just what a generator does, and so needs no constant length."""
