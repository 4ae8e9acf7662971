"""Lists, whose length is known while compiling.

A list holds its items as a tuple does. Code that runs exactly once for each making of the list changes them in place,
while compiling. Any other assignment needs its items in memory, which `list_storage` provides on the next attempt.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError, Error
from anabranch.frontend import limits
from anabranch.frontend.memory import indexing
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.numbers.promotion import require_integer
from anabranch.frontend.numbers.representation import Integer, constant_integer, known
from anabranch.frontend.values import joins
from anabranch.frontend.values.containers import list_storage
from anabranch.frontend.values.containers.list_storage import Cells
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple, bounded
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.methods import Method
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Operation, Place, Symbolic, Translator, lift
from anabranch.frontend.values.unreadable import Unusable
from anabranch.frontend.values.unrolling import loop_since

_METHODS = ("append", "copy", "count", "extend", "index", "insert", "pop", "reverse", "sort")
"""Each stands for that function of `list`, whose handler is in `library.list_methods`."""
_OUTSIDE = "outside the kernel"
"""The site of every list that is a constant."""


class SymbolicList(Symbolic, host_types=[list]):
    """A list. Unlike other symbolic values it may change, while it is the only one that stands for its list."""

    has_assignable_items = True
    operator_hint = "lists are not vectors: make an array of it, with np.array(x)"

    def __init__(self, cx: Translator, name: str, site: Hashable, items: Iterable[Symbolic] = ()) -> None:
        self.name = name
        self._sites = frozenset([site])
        """The places where it may have been made."""
        self._path = cx.inline_path
        self._home: ir.Region | None = None
        """The region in which it may change in place: the one that made it, until a join copies it."""
        self._items = list(items)
        """The items, of which those in `_cells` are only placeholders."""
        self._cells: list[Cells] = []
        self.readers = 0
        """How many loops are going through it."""

    @classmethod
    def new(cls, cx: Translator, items: Iterable[Symbolic]) -> SymbolicList:
        """The list that the current node makes."""
        frame = cx.frames[-1]
        made = cls(cx, frame.destinations.get(frame.node) or (cx.where.text if cx.where else "a list"), cx.site)
        made._home, made._cells = cx.current, list_storage.allocate(cx, cx.site, made.name)
        made.splice(cx, 0, list(items))
        return made

    @classmethod
    def from_host(cls, cx: Translator, constant: list[object], name: str) -> Symbolic | None:
        def make() -> Symbolic:
            items = cx.dependencies.computed(name, _watching(constant))
            return cls(cx, name, _OUTSIDE, [lift(cx, item, name) for item in items])

        if type(constant) is not list or len(constant) > limits.TUPLE_ITEMS:
            return None
        try:
            return cx.lift_once(constant, make)
        except Error:  # it can still be named, as in `names is None`
            return None

    def __len__(self) -> int:
        return len(self._items)

    def __bool__(self) -> bool:
        return True

    def to_host(self) -> object:
        return Sealed(self, list)

    @property
    def python_class(self) -> type:
        return list

    def describe(self) -> str:
        return f"a list of {len(self)}"

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        items = self.iterate(cx)
        shown = [item.format(cx, template) if item.host is MISSING else escape(repr(item.host)) for item in items]
        return f"[{', '.join(shown)}]"

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        return self._now(cx).outline(cx, keep)

    def binary(self, cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic | None:
        other, in_place = right if self is left else left, operation.in_place and self is left
        if operation.symbol == "+" and in_place and right.python_class is not np.ndarray:  # which makes an array
            cx.frames[-1].invoke(list.extend, [self, right])
            return self
        if operation.symbol == "+" and isinstance(left, SymbolicList) and isinstance(right, SymbolicList):
            return self.new(cx, [*left.iterate(cx), *right.iterate(cx)])
        if operation.symbol != "*" or not other.is_number:
            return None
        require_integer(cx, other.as_number(cx), "repeating a list")
        items = self.iterate(cx) * min(cx.extent(other, "the length of a list"), limits.TUPLE_ITEMS + 1)
        if in_place:
            self.splice(cx, 0, items)
        return self if in_place else self.new(cx, items)

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if isinstance(left, SymbolicList) and isinstance(right, SymbolicList):
            a, b = left._now(cx), right._now(cx)
            return a.compare(cx, symbol, a, b)
        return None

    def identical(self, left: Symbolic, right: Symbolic) -> bool | None:
        return True if left is right else None

    def truth(self, cx: Translator) -> ir.Value:
        return known(self._items)

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        hint = f"in a kernel, a list has the methods {', '.join(_METHODS)}"
        raise self.no_attribute(cx, name, "call it at once" if name in _METHODS else hint)

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        def call(cx: Translator, /, *args: Symbolic, **named: Symbolic) -> Symbolic:
            return cx.frames[-1].invoke(getattr(list, name), list(args), named)

        return Method(self, name, call) if name in _METHODS else None

    def length(self, cx: Translator) -> Symbolic:
        return SymbolicNumber(len(self))

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        if isinstance(index.host, slice):
            return self.new(cx, [self.item(cx, at) for at in self._sliced(cx, index.host)])
        position = self._position(cx, index)
        if isinstance(position, int):
            return self.item(cx, position)
        if (cells := self._indexable) is not None:
            return cells.load(cx, indexing.position(cx, position, len(self), f"`{spelling}`"))
        rows = [row for row in self._items if isinstance(row, SymbolicList) and row._sites == {_OUTSIDE}]
        if len(rows) == len(self) and len(set(map(len, rows))) == 1:  # one table serves all the rows of a constant
            row = SymbolicTuple([row._now(cx) for row in rows]).choose(cx, position, spelling)
            if isinstance(row, SymbolicTuple):
                return rows[0].with_parts(row.items)
        return self._now(cx).choose(cx, position, spelling)

    def place(self, cx: Translator, index: Symbolic) -> Place:
        return _Item(self, index)

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        return self._now(cx).contains(cx, item)

    def iterate(self, cx: Translator) -> list[Symbolic]:
        return [self.item(cx, position) for position in range(len(self))]

    @property
    def is_in_memory(self) -> bool:
        """Whether a run-time index costs only a load."""
        return self._indexable is not None

    def item(self, cx: Translator, position: int) -> Symbolic:
        """The item that is now at a position."""
        cells = self._cells_at(position)
        return self._items[position] if cells is None else cells.load(cx, position)

    def assign(self, cx: Translator, index: Symbolic, value: Symbolic) -> None:
        """Translate `self[index] = value`."""
        if isinstance(index.host, slice):
            self._assign_slice(cx, self._sliced(cx, index.host), value)
        elif isinstance(position := self._position(cx, index), int):
            self._set(cx, position, value.kept(cx))
        elif (cells := self._indexable) is not None and cells.holds(cx, value):
            cells.store(cx, indexing.position(cx, position, len(self), f"`{self.name}`"), value)
        else:
            self._learn(cx, range(len(self)), [value, *self.iterate(cx)])

    def splice(self, cx: Translator, start: int, items: Sequence[Symbolic]) -> None:
        """Replace the items from a position on."""
        if (length := start + len(items)) != len(self):
            if self.readers:
                message = f"the length of `{self.name}` cannot change while a loop goes through it"
                raise cx.error(code="not-constant", message=message, hint="loop over a copy, made with list(x)")
            if self._home is not cx.current:
                raise self._refusal(
                    cx,
                    f"the length of `{self.name}` must be known while compiling, so it cannot change here",
                    "make it as long as it can get, as in `[0.0] * 8`, assign its items, and count them in a variable",
                )
            self._items[length:] = []
            self._items += [NONE] * (length - len(self))
            bounded(cx, self._items)
        for position, item in enumerate(items, start):
            self._set(cx, position, item)

    def _assign_slice(self, cx: Translator, positions: range, value: Symbolic) -> None:
        if (items := value.iterate(cx)) is None or (positions.step != 1 and len(items) != len(positions)):
            message = f"{value.describe()} cannot be assigned to a slice of {len(positions)} items"
            raise cx.error(code="bad-operand", message=message)
        if len(items) != len(positions):
            self.splice(cx, positions.start, [*items, *self.iterate(cx)[positions.start + len(positions) :]])
        else:
            for position, item in zip(positions, items, strict=True):
                self._set(cx, position, item)

    def _set(self, cx: Translator, position: int, value: Symbolic) -> None:
        cells = self._cells_at(position)
        if cells is None and (self._home is cx.current or value is self._items[position]):
            self._items[position] = value
        elif cells is not None and cells.holds(cx, value):
            cells.store(cx, position, value)
        else:
            old = self._items[position] if cells is None else cells.sample
            self._learn(cx, range(position, position + 1), [value, old])

    def _learn(self, cx: Translator, positions: range, values: list[Symbolic]) -> None:
        """Ask for memory that holds these values at these positions. Until the next attempt, nothing is assigned."""
        unfit = next((value for value in values if not list_storage.is_storable(value)), None)
        if unfit is not None or _OUTSIDE in self._sites:
            raise self._refusal(
                cx,
                f"an item of `{self.name}` is assigned at run time, so it cannot be {(unfit or self).describe()}",
                "start with numbers, as in `[0.0] * 3`; keep arrays in variables, or as the rows of one array",
            )
        is_mixed = any(isinstance(joins.attempt(partial(joins.unify, cx, values[0], x)), Unusable) for x in values)
        if is_mixed or not list_storage.learn(cx, self._sites, positions, values):
            message = f"the items of `{self.name}` have no single type that holds {values[0].describe()}"
            raise self._refusal(cx, message, "start it with items of that type", "type-mismatch")

    def _refusal(self, cx: Translator, message: str, hint: str, code: str = "not-constant") -> CompileError:
        """The error for a change that can be made only in place. Unrolling a loop may yet allow it."""
        if _OUTSIDE in self._sites:
            message = f"`{self.name}` may be a list from outside the kernel, which is a constant"
            return cx.error("read-only-write", message, "change a copy, made with list(x), or pass an array")
        if (loop := loop_since(cx, self._path)) is not None:
            cx.learn(loop)
        return cx.error(code=code, message=message, hint=hint)

    def _now(self, cx: Translator) -> SymbolicTuple:
        return SymbolicTuple(self.iterate(cx))

    def _cells_at(self, position: int) -> Cells | None:
        return next((cells for cells in self._cells if position in cells.positions), None)

    @property
    def _indexable(self) -> Cells | None:
        """The cells that hold all the items, if any do."""
        first = self._cells_at(0)
        return first if first is not None and len(self) <= len(first.positions) else None

    def _position(self, cx: Translator, index: Symbolic) -> Integer:
        """An index, which counts from the start and is in range if it is a constant."""
        role = "the index of a list"
        position = require_integer(cx, index.as_number(cx, role), role)
        constant = constant_integer(position)
        if not self._items or (constant is not None and not -len(self) <= constant < len(self)):
            raise cx.error(code="bad-subscript", message=f"the index is out of range for {self.describe()}")
        return position if constant is None else constant % len(self)

    def _sliced(self, cx: Translator, index: slice) -> range:
        given = [lift(cx, part, "a slice") for part in (index.start, index.stop, index.step)]
        start, stop, step = [None if part.host is None else cx.extent(part, "a slice of a list") for part in given]
        if step == 0:
            raise cx.error(code="bad-subscript", message="the step of a slice cannot be 0")
        return range(len(self))[start:stop:step]

    @property
    def parts(self) -> Sequence[Symbolic]:
        return [*self._items, *(array for cells in self._cells for array in cells.arrays)]

    @property
    def structure(self) -> object:
        return self._sites, len(self), self._plan

    @property
    def _plan(self) -> list[tuple[range, Any]]:
        return [(cells.positions, cells.layout) for cells in self._cells]

    def with_parts(self, parts: Sequence[Symbolic]) -> SymbolicList:
        self._home = None
        other, arrays = copy.copy(self), iter(parts[len(self) :])
        other._items = list(parts[: len(self)])
        other._cells = [cells._replace(arrays=[next(arrays) for _ in cells.arrays]) for cells in self._cells]
        return other

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        is_alike = isinstance(other, SymbolicList) and len(other) == len(self) and other._plan == self._plan
        return other.parts if is_alike else None

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        if not isinstance(other, SymbolicList) or len(other) != len(self):
            return None
        sites = self._sites | other._sites
        if other._plan != self._plan:
            if _OUTSIDE in sites:
                message = "one path gives a list that is assigned to, and another a list from outside the kernel"
                raise cx.error(code="type-mismatch", message=message, hint="take a copy of that, with list(x)")
            for cells in (*self._cells, *other._cells):
                list_storage.learn(cx, sites, cells.positions, [cells.sample])
            return None
        both = self.with_parts(self.parts)
        both._sites, other._home = sites, None
        return both


class _Item(NamedTuple):
    """An item or a slice of a list, as the target of an assignment."""

    owner: SymbolicList
    key: Symbolic

    def load(self, cx: Translator) -> Symbolic:
        return self.owner.subscript(cx, self.key, self.owner.name)

    def store(self, cx: Translator, value: Symbolic) -> None:
        self.owner.assign(cx, self.key, value)


def _watching(items: list[object]) -> Callable[[], tuple[object, ...]]:
    """A function that gives the items of a list: as the same tuple, which is quick to check, until it is edited."""
    seen = tuple(items)
    return lambda: seen if len(items) == len(seen) and all(map(operator.is_, items, seen)) else tuple(items)
