"""The one protocol by which loops, comprehensions and functions such as `sum` go through anything that has items.

An iterable is walked: it describes itself to a `Walker` as counted loops and conditions, nested as it likes, and calls
a visitor for each item. The walker of a `for` statement emits those as IR, and `Collector` runs them while compiling.
Most iterables are also `Indexed`, which is what lets `zip` step several at once.
"""

from __future__ import annotations

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.control.exits import Exits
from anabranch.frontend.control.range_values import SymbolicRange, as_integer, int_value
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import FALSE
from anabranch.frontend.values.containers.list_values import SymbolicList
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple, bounded
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.ndarrays.array_values import LARGEST_ROW, SymbolicArray
from anabranch.frontend.values.ndarrays.ndarray import SMALL, ArrayValue
from anabranch.frontend.values.ndarrays.small_arrays import SmallArray
from anabranch.frontend.values.symbolic import Symbolic, Translator
from anabranch.frontend.values.unrolling import copy_of, loop_since

SHORT = 8
"""The most items of an array or a generator that are unrolled just because their number is a constant."""

Position: TypeAlias = Callable[[], ir.Value]
"""Emits the number of items that came before this one. Only an iterable that `is_indexed` knows it."""
Visit: TypeAlias = Callable[[Symbolic, Position], Exits]
"""Translates what is done with one item. In its exits, `CONTINUE` goes on to the next."""


class Indexed(NamedTuple):
    """The items of an iterable, by position."""

    size: ir.Value
    item: Callable[[ir.Value], Symbolic]
    """Emits the item at a position that is in range."""
    source: Symbolic
    unrolled: int | None = None
    """The most items that there can be, if each needs its own copy of the code, since they may differ in type."""
    uneven: ir.Value = FALSE
    """Whether running out of items is the fault of a `zip` that is strict."""
    span: SymbolicRange | None = None
    """The range that has the same items, if there is one."""


class Walker(ABC):
    """Whatever goes through an iterable. Each method gives exits in which `CONTINUE` means that it ran to its end."""

    def __init__(self, cx: Translator) -> None:
        self.cx = cx

    @abstractmethod
    def count(self, span: SymbolicRange, visit: Visit) -> Exits:
        """Visit the items of a range."""

    @abstractmethod
    def unroll(self, count: int, visit: Callable[[int], Exits]) -> Exits:
        """Visit each number below a constant, in its own copy of the code."""

    @abstractmethod
    def when(self, condition: ir.Value, visit: Callable[[], Exits]) -> Exits:
        """Visit an item only if a condition holds."""

    @abstractmethod
    def afterwards(self, exits: Exits, action: Callable[[], object]) -> Exits:
        """Do something if a loop ran to its end."""

    @abstractmethod
    def counter(self) -> Position:
        """A function that gives 0, 1, 2 and so on, each time that its code is run."""

    @contextmanager
    def holding(self, value: Symbolic) -> Generator[None]:
        """Keep the arrays in a value live for the length of a block."""
        yield

    def unroll_range(self, span: SymbolicRange, count: int, visit: Visit) -> Exits:
        """Visit the items of a range of known length, each in its own copy of the code."""
        cx = self.cx
        return self.unroll(count, lambda at: visit(span.at(cx, at), lambda: ir.Const(at, cx.int_type)))

    def walk(self, iterable: Symbolic, visit: Visit) -> Exits:
        """Visit the items of any iterable."""
        if isinstance(iterable, SymbolicRange):
            return self.count(iterable, visit)
        if isinstance(iterable, Iterator):
            iterable.begin(self.cx)
            return iterable.walk(self, visit)
        return self.over(indexed(self.cx, iterable), visit)

    def over(self, items: Indexed, visit: Visit) -> Exits:
        """Visit items in the order of their positions."""
        cx = self.cx

        def visit_copy(number: int) -> Exits:
            position = ir.Const(number, cx.int_type)
            return self.when(cx.lt(position, items.size), lambda: visit(items.item(position), lambda: position))

        with self.holding(items.source), _fixed_lengths(items.source):
            if items.unrolled is not None:
                exits = self.unroll(items.unrolled, visit_copy)
            elif items.span is not None:
                exits = self.count(items.span, visit)
            else:
                span = SymbolicRange.new(cx, int_value(items.size))
                exits = self.count(span, lambda _, position: visit(items.item(position()), position))
        if items.uneven is FALSE or not cx.checked:
            return exits
        return self.afterwards(exits, lambda: cx.frames[-1].invoke(_require_even, [int_value(items.uneven)]))


@contextmanager
def _fixed_lengths(source: Symbolic) -> Generator[None]:
    """Refuse a change to the length of any list whose items are being visited."""
    lists, pending = [], [source]
    for value in pending:
        if isinstance(value, SymbolicList):
            lists.append(value)
        pending += value.operands if isinstance(value, Iterator) else ()
    for each in lists:
        each.readers += 1
    try:
        yield
    finally:
        for each in lists:
            each.readers -= 1


def _require_even(uneven: bool) -> None:
    if uneven:
        raise ValueError("the arguments of zip(strict=True) differ in length")


class Iterator(Symbolic):
    """A value such as `zip(a, b)` or a generator, which gives its items once."""

    is_reference = True

    def __init__(self, cx: Translator, cls: type, *operands: Symbolic) -> None:
        self.operands = operands
        self._class = cls
        self.site = cx.site
        self._path = cx.inline_path
        self._uses: list[None] = []
        """An entry for each time that it has been begun. Copies that are made at a join share it."""

    @property
    def python_class(self) -> type:
        return self._class

    def describe(self) -> str:
        return "a generator" if self._class.__name__ == "generator" else f"the iterator of `{self._class.__name__}`"

    def begin(self, cx: Translator) -> None:
        """Note that its items are about to be taken. Raises `CompileError` if that may have happened before."""
        if self._uses or loop_since(cx, self._path) is not None:
            raise cx.error(
                code="bad-operand",
                message=f"{self.describe()} gives its items only once, and may have been used before",
                hint="write it again where it is used, or keep its items with tuple(...)",
            )
        self._uses.append(None)

    @property
    def is_indexed(self) -> bool:
        """Whether `indexed` may be called."""
        return True

    def indexed(self, cx: Translator) -> Indexed:
        """Its items by position."""
        raise NotImplementedError

    def walk(self, walker: Walker, visit: Visit) -> Exits:
        """Visit its items."""
        return walker.over(self.indexed(walker.cx), visit)

    def iterate(self, cx: Translator) -> Sequence[Symbolic]:
        return collect(cx, self)

    def length(self, cx: Translator) -> Symbolic:
        raise cx.error(code="bad-operand", message=f"{self.describe()} has no length", hint="write `sum(1 for _ in x)`")

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        raise self.not_subscriptable(cx, "keep its items with tuple(...), and index that")

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        return cx.frames[-1].invoke(_contains, [self, item]).truth(cx)

    @property
    def parts(self) -> Sequence[Symbolic]:
        return self.operands

    @property
    def structure(self) -> object:
        return id(self._uses)

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        other = copy.copy(self)
        other.operands = tuple(parts)
        return other


def _contains(items: Sequence[object], wanted: object) -> bool:
    return any(item == wanted for item in items)


def is_indexed(iterable: Symbolic) -> bool:
    """Whether the items of an iterable can be had by position without their number being known while compiling."""
    return not isinstance(iterable, Iterator) or iterable.is_indexed


def indexed(cx: Translator, iterable: Symbolic) -> Indexed:
    """The items of any iterable, by position. Those of an array or a list are read when their turn comes."""
    if isinstance(iterable, Iterator) and iterable.is_indexed:
        iterable.begin(cx)
        return iterable.indexed(cx)
    if isinstance(span := iterable, SymbolicRange):
        return Indexed(span.size(cx), lambda at: span.at(cx, as_integer(at)), span, span=span)
    if isinstance(iterable, SymbolicList):
        found = _of_sequence(cx, iterable, len(iterable))
        return found._replace(unrolled=None) if iterable.is_in_memory and len(iterable) > SMALL else found
    if isinstance(iterable, ArrayValue) and iterable.ndim:
        return _of_array(cx, iterable)
    if (items := iterable.iterate(cx)) is None:
        raise _not_iterable(cx, iterable)
    return _of_sequence(cx, SymbolicTuple(items), len(items))


def _of_sequence(cx: Translator, sequence: Symbolic, length: int) -> Indexed:
    size = ir.Const(length, cx.int_type)
    return Indexed(size, lambda at: sequence.subscript(cx, int_value(at), "the items"), sequence, length)


def _of_array(cx: Translator, array: ArrayValue) -> Indexed:
    known = cx.extents.known(array.shape[0])
    size = coerce(cx, array.shape[0] if known is None else known, cx.int_type)
    is_table = isinstance(array, SymbolicArray) and all(base.is_table for base in array.view.bases)
    unrolled = constant_up_to(size, LARGEST_ROW if is_table or isinstance(array, SmallArray) else SHORT)
    if array.ndim > 1:
        rows = array.kept(cx)
        return Indexed(size, lambda at: rows.subscript(cx, int_value(at), array.name), rows, unrolled)
    elements = array.for_loop(cx) if unrolled is None else array

    def element(position: ir.Value) -> Symbolic:
        source = elements if isinstance(position, ir.Const) or unrolled is None else array.for_loop(cx)
        return source.at(cx, [as_integer(position)])

    return Indexed(size, element, array, unrolled)


def constant_up_to(size: ir.Value, most: int) -> int | None:
    """A number of items, if it is a constant that is no more than `most`."""
    return int(size.value) if isinstance(size, ir.Const) and size.value <= most else None


def require_iterable(cx: Translator, value: Symbolic) -> Symbolic:
    """The value itself. Raises `CompileError` if it plainly has no items."""
    if value.is_number or (isinstance(value, HostObject) and value.iterate(cx) is None):
        raise _not_iterable(cx, value)
    return value


def _not_iterable(cx: Translator, value: Symbolic) -> CompileError:
    """The error for going through a value that has no items."""
    hint = None
    if value.is_number:
        hint = "to count up to it, write range(n); ab.index() is a tuple only in a grid of several axes"
    elif isinstance(value.host, Iterable):
        hint = "make a tuple of its items outside the kernel, as in `tuple(x)` or `tuple(d.items())`"
    return cx.error(code="bad-operand", message=f"{value.describe()} cannot be looped over", hint=hint)


class Collector(Walker):
    """Goes through an iterable while compiling, so the number of its items must be known by then."""

    def over(self, items: Indexed, visit: Visit) -> Exits:
        count = self._known(items.size)
        return super().over(items._replace(size=ir.Const(count, self.cx.int_type), unrolled=count), visit)

    def count(self, span: SymbolicRange, visit: Visit) -> Exits:
        return self.unroll_range(span, self._known(span.size(self.cx)), visit)

    def unroll(self, count: int, visit: Callable[[int], Exits]) -> Exits:
        self.cx.expect_steps(count)
        for number in range(count):
            self.cx.step()
            with copy_of(self.cx, number):
                visit(number)
        return {}

    def when(self, condition: ir.Value, visit: Callable[[], Exits]) -> Exits:
        return visit() if self._known(condition) else {}

    def afterwards(self, exits: Exits, action: Callable[[], object]) -> Exits:
        action()
        return exits

    def counter(self) -> Position:
        numbers = itertools.count()
        return lambda: ir.Const(next(numbers), self.cx.int_type)

    def _known(self, value: ir.Value) -> int:
        hint = (
            "`for`, sum, min, max, any and all take any number of items from a generator or an array; "
            "to keep them, assign them to a list that is long enough, such as `[0.0] * 8`, and count them"
        )
        return self.cx.constant(as_integer(value), "the number of these items", hint)


def collect(cx: Translator, iterable: Symbolic) -> Sequence[Symbolic]:
    """All the items of any iterable."""
    if isinstance(iterable, SymbolicTuple | SymbolicList):
        return iterable.iterate(cx)
    items: list[Symbolic] = []
    where = cx.where

    def keep(item: Symbolic, position: Position) -> Exits:
        items.append(item.kept(cx))
        bounded(cx, items)
        return {}

    Collector(cx).walk(iterable, keep)
    cx.where = where
    return items
