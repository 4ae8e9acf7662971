"""Operations on tuples. A tuple exists only while compiling, so one that is indexed at run time becomes a table."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from anabranch import ir
from anabranch.frontend import limits
from anabranch.frontend.memory import indexing, tables
from anabranch.frontend.model import sealing, user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import Context, escape
from anabranch.frontend.numbers.comparison import compare
from anabranch.frontend.numbers.promotion import Kind, coerce, join, kind_of
from anabranch.frontend.values.branch_results import either
from anabranch.frontend.values.symbolic import (
    NUMBER_CLASSES,
    Scalar,
    Thing,
    View,
    constant_integer,
    describe,
    make_tuple,
    plain,
    tuple_class,
)

_LARGEST_ROW = 256


class _Row(tuple[Thing, ...]):
    """A row of a constant tuple, chosen at run time. `view` lets it be indexed at run time in its turn."""

    view: View


def subscript(cx: Context, items: tuple[Thing, ...], index: Thing, name: str) -> Thing:
    if isinstance(index, slice):
        return _slice(cx, items, index)
    index = indexing.as_integer(cx, index, "the index of a tuple")
    known = constant_integer(index)
    if not items or (known is not None and not -len(items) <= known < len(items)):
        raise cx.error(code="bad-subscript", message=f"the index is out of range for {describe(items)}")
    if known is not None:
        return items[known]
    view = items.view if isinstance(items, _Row) else _as_table(cx, items, name)
    if view is not None:
        return _contents(cx, indexing.select(cx, view, index))
    if _is_rectangular(items) and len({tuple_class(item) for item in items}) == 1:
        columns = zip(*items, strict=True)  # each keeps a type of its own, as in rows of (offset, weight)
        return make_tuple(tuple_class(items[0]), [subscript(cx, column, index, name) for column in columns])
    position = indexing.position(cx, index, len(items), f"`{name}`")
    chosen = items[0]
    for number, item in enumerate(items[1:], 1):
        cx.step()
        chosen = either(cx, compare(cx, "==", position, number), _giving(item), _giving(chosen))
    return chosen


def iterated(cx: Context, thing: Thing) -> Thing:
    """A thing as it is looped over or unpacked. A short NumPy table cannot change, so it becomes a tuple of rows."""
    if isinstance(thing, tuple) and user_classes.own(cx, thing, "__iter__") is not MISSING:
        if (items := user_classes.hosted(cx, thing, "__iter__", sealing.items_of)) is not MISSING:
            return _lifted(cx, bounded(cx, items))
        advice = "name its fields, or write a method that returns a tuple"
        user_classes.pass_over(cx, tuple_class(thing), "__iter__", advice, "it does more than hand out the items")
    if isinstance(thing, View) and thing.ndim and all(origin.is_table for origin in thing.origins):
        length = constant_integer(thing.shape[0])
        if length is not None and length <= _LARGEST_ROW:
            return of_array(cx, thing, length)
    return thing


def _lifted(cx: Context, part: Thing) -> Thing:
    """Code on the host may have put constants of its own among the things."""
    if isinstance(part, tuple):
        return make_tuple(tuple_class(part), [_lifted(cx, item) for item in part])
    return tables.lift(cx, part, "__iter__")


def of_array(cx: Context, view: View, count: int) -> tuple[Thing, ...]:
    """The elements or rows of an array that is unpacked into `count` variables. Any other length is a fault."""
    if constant_integer(view.shape[0]) is None and (cx.checked or cx.target.debug):
        length = coerce(cx, view.shape[0], cx.index_type)
        template = f"{{}} items of `{escape(view.name)}` cannot be unpacked into {count} variables"
        cx.fault_unless(cx.eq(length, count), "index", template, [length])
    places = [indexing.select(cx, view, index) for index in range(count)]
    return tuple([element_or_row(cx, place) for place in places])


def element_or_row(cx: Context, place: View) -> Thing:
    if not place.ndim:
        return indexing.load(cx, place)
    if place.ndim == 1 and not all(origin.has_rows for origin in place.origins):
        cx.warn(
            f"a row of the np.matrix `{place.name}` has one axis in a kernel, and two in Python; "
            "give both indices at once, as in `a[i, j]`, or convert it outside the kernel with np.asarray"
        )
    return place


def combine(cx: Context, symbol: str, a: Thing, b: Thing) -> tuple[Thing, ...]:
    """`+` of two tuples, or `*` of a tuple and a constant."""
    if symbol == "+" and isinstance(a, tuple) and isinstance(b, tuple):
        return bounded(cx, [*a, *b])
    items, times = (a, constant_integer(b)) if isinstance(a, tuple) else (b, constant_integer(a))
    if symbol == "*" and times is not None:
        return bounded(cx, items * max(0, min(times, limits.TUPLE_ITEMS // max(len(items), 1) + 1)))
    raise cx.error(
        code="bad-operand",
        message=f"`{symbol}` does not apply to {describe(a)} and {describe(b)}",
        hint="tuples are not vectors: work on each item, as in `(a[0] + b[0], a[1] + b[1])`",
    )


def bounded(cx: Context, items: Sequence[Thing]) -> tuple[Thing, ...]:
    if len(items) > limits.TUPLE_ITEMS:
        raise cx.error(code="kernel-too-large", message=f"a tuple may have at most {limits.TUPLE_ITEMS} items")
    return tuple(items)


def _giving(thing: Thing) -> Callable[[], Thing]:
    return lambda: thing


def _slice(cx: Context, items: tuple[Thing, ...], index: slice) -> tuple[Thing, ...]:
    given = (index.start, index.stop, index.step)
    known = [constant_integer(part) for part in given]
    if known[2] == 0 or any(part is not None and value is None for part, value in zip(given, known, strict=True)):
        raise cx.error(code="not-constant", message="a slice of a tuple needs constant limits and a step that is not 0")
    return items[slice(*known)]


def _contents(cx: Context, view: View) -> Thing:
    if view.ndim == 0:
        return indexing.load(cx, view)
    shape = [constant_integer(extent) or 0 for extent in view.shape]
    if math.prod(shape) > _LARGEST_ROW:
        return view
    row = _Row(_contents(cx, indexing.select(cx, view, index)) for index in range(shape[0]))
    row.view = view
    return row


def _as_table(cx: Context, items: tuple[Thing, ...], name: str) -> View | None:
    """The table of a tuple of constant numbers, or of equally long tuples of them."""
    shape, leaves = [len(items)], list(items)
    while _is_rectangular(leaves) and all(type(leaf) is tuple for leaf in leaves):
        shape.append(len(leaves[0]))
        leaves = list(bounded(cx, [item for leaf in leaves for item in leaf]))
    if not all(_is_constant(leaf) for leaf in leaves):
        return None
    for leaf in leaves:
        user_classes.note_choice(cx, leaf)
    if len(shape) > 1 and len({kind_of(cx, leaf) for leaf in leaves}) > 1 and shape[1] <= _LARGEST_ROW:
        return None
    kind = _common_kind(cx, leaves)
    values = [coerce(cx, leaf, kind.type) for leaf in leaves]
    contents = np.array([value.value for value in values if isinstance(value, ir.Const)], kind.type.dtype)
    return tables.table(cx, contents.reshape(shape), kind.type, name, kind.weak)


def _is_rectangular(rows: Sequence[Thing]) -> bool:
    return all(isinstance(row, tuple) and row and len(row) == len(rows[0]) for row in rows)


def _is_constant(thing: Thing) -> bool:
    return isinstance(thing.value, ir.Const) if isinstance(thing, Scalar) else type(thing) in NUMBER_CLASSES


def _common_kind(cx: Context, numbers: Sequence[Thing]) -> Kind:
    if all(type(plain(number)) is int and number >= 0 for number in numbers) and max(numbers) > cx.int_type.highest:
        return Kind(ir.Type.U64 if cx.int_type is ir.Type.I64 else ir.Type.U32, False)  # hash constants, say

    def widen(a: Thing, b: Thing) -> Scalar:
        kind = join(cx, a, b)
        return Scalar(ir.Variable(kind.type), kind.weak)

    samples = {kind_of(cx, number): number for number in numbers}
    strongest_first = [samples[kind] for kind in sorted(samples, key=lambda kind: kind.weak)]
    return kind_of(cx, functools.reduce(widen, strongest_first))
