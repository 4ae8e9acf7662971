"""Tuples as symbolic values. One exists only while compiling, so one that is indexed at run time becomes a table."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend import limits
from anabranch.frontend.memory import indexing, tables
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.model import sealing, stand_ins, user_classes
from anabranch.frontend.model.dependencies import MISSING
from anabranch.frontend.model.records import field_names, is_record
from anabranch.frontend.numbers import comparison
from anabranch.frontend.numbers.promotion import NumberType, coerce, join, number_type, require_integer
from anabranch.frontend.numbers.representation import FALSE, Integer, Number, Scalar, constant_integer, known
from anabranch.frontend.values import instances, operator_dispatch
from anabranch.frontend.values.branch_results import either
from anabranch.frontend.values.containers.structs import Struct, shown_fields
from anabranch.frontend.values.host_objects import read_attribute
from anabranch.frontend.values.instances import own_member
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.methods import Method
from anabranch.frontend.values.ndarrays.array_values import LARGEST_ROW, SymbolicArray, as_index
from anabranch.frontend.values.scalars import enum_values
from anabranch.frontend.values.scalars.number_values import SymbolicNumber, bool_value, warn_if_subclass_is_lost
from anabranch.frontend.values.symbolic import Operation, Symbolic, Translator, lift

T = TypeVar("T")

_MOST_OUTLINED = 64
"""The debugger shows no longer tuple."""


class SymbolicTuple(Symbolic, host_types=[tuple]):
    """A tuple of symbolic values."""

    operator_hint = "tuples are not vectors: work on each item, as in `(a[0] + b[0], a[1] + b[1])`"

    def __init__(self, items: Iterable[Symbolic]) -> None:
        self.items = tuple(items)

    @classmethod
    def from_host(cls, cx: Translator, constant: tuple[object, ...], name: str) -> Symbolic:
        def make() -> Symbolic:
            items = tuple(tuple.__iter__(constant))
            if len(items) > limits.TUPLE_ITEMS:
                raise tables.too_large(
                    cx, f"`{name}` has {len(items)} items, and a tuple may have {limits.TUPLE_ITEMS}"
                )
            lifted = [lift(cx, item, name) for item in items]
            is_struct = hasattr(type(constant), "n_fields")
            return _StructSequence(lifted, constant) if is_struct else make_tuple(type(constant), lifted)

        return cx.lift_once(constant, make)

    def to_host(self) -> object:
        cls = min(user_classes.possible_classes(self.python_class), key=stand_ins.name_of)
        return tuple.__new__(cls, [item.to_host() for item in self.items])

    @property
    def python_class(self) -> type:
        return tuple

    def describe(self) -> str:
        return f"{super().describe()} of {len(self.items)}"

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        cx.step()
        shown = [item.format(cx, template) for item in self.items]
        return f"({', '.join(shown)}{',' * (len(shown) == 1)})"

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        if len(self.items) > _MOST_OUTLINED:
            return None
        outlines = [item.outline(cx, keep) for item in self.items]
        return None if None in outlines else outlines

    def as_number(self, cx: Translator, role: str = "this") -> Number:
        raise self.not_a_number(cx, role, "work on one element at a time, as in `a[i]`")

    def binary(self, cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if operation.symbol == "+" and isinstance(left, SymbolicTuple) and isinstance(right, SymbolicTuple):
            return SymbolicTuple(bounded(cx, left.items + right.items))
        if operation.symbol == "*" and (times := (right if self is left else left).constant_integer()) is not None:
            most = limits.TUPLE_ITEMS // max(len(self.items), 1) + 1
            return SymbolicTuple(bounded(cx, self.items * max(0, min(times, most))))
        return None

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if not (isinstance(left, SymbolicTuple) and isinstance(right, SymbolicTuple)):
            return None
        if symbol not in ("==", "!="):
            return bool_value(_are_ordered(cx, symbol, left.items, right.items))
        equal: ir.Value = FALSE
        if len(left.items) == len(right.items):
            cx.step()
            pairs = zip(left.items, right.items, strict=True)
            equal = _reduce(cx.and_, [_are_equal(cx, a, b) for a, b in pairs], empty=True)
        return bool_value(equal if symbol == "==" else cx.not_(equal))

    def truth(self, cx: Translator) -> ir.Value:
        return known(self.items)

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        if name not in ("count", "index") or own_member(cx, self, name) is not MISSING:
            return None
        return cx.frames[-1].invoke(list, [SymbolicTuple(self.items)]).method(cx, name)

    def length(self, cx: Translator) -> Symbolic:
        return SymbolicNumber(len(self.items))

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        if isinstance(index.host, slice):
            return SymbolicTuple(self.items[_constant_slice(cx, index.host)])
        role = "the index of a tuple"
        position = require_integer(cx, index.as_number(cx, role), role)
        constant = constant_integer(position)
        if not self.items or (constant is not None and not -len(self.items) <= constant < len(self.items)):
            raise cx.error(code="bad-subscript", message=f"the index is out of range for {self.describe()}")
        return self.choose(cx, position, spelling) if constant is None else self.items[constant]

    def choose(self, cx: Translator, index: Integer, name: str) -> Symbolic:
        """The item at an index that is known only at run time."""
        items = self.items
        if (table := _as_table(cx, items, name)) is not None:
            found = _contents(cx, indexing.select(cx, table, [as_index(cx, SymbolicNumber(index))]))
            member = enum_values.common_member(items)
            return found if member is None else member.with_parts([found])
        if (prototype := _common_structure(cx, items)) is not None:
            # Each column keeps a type of its own, as in rows of (offset, weight).
            columns = zip(*[prototype.parts_of(item) or () for item in items], strict=True)
            return prototype.with_parts([SymbolicTuple(column).choose(cx, index, name) for column in columns])
        position = indexing.position(cx, index, len(items), f"`{name}`")
        chosen = items[0]
        for number, item in enumerate(items[1:], 1):
            cx.step()
            chosen = either(cx, comparison.compare(cx, "==", position, number), _giving(item), _giving(chosen))
        return chosen

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        return _reduce(cx.or_, [_are_equal(cx, member, item) for member in self.items], empty=False)

    def iterate(self, cx: Translator) -> Sequence[Symbolic]:
        return self.items

    @property
    def parts(self) -> Sequence[Symbolic]:
        return self.items

    @property
    def structure(self) -> object:
        return self.python_class

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        return make_tuple(self.python_class, parts)

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        return other.items if isinstance(other, SymbolicTuple) else None

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        if not isinstance(other, SymbolicTuple) or len(self.items) != len(other.items):
            return None
        return make_tuple(user_classes.common_class(cx, self.python_class, other.python_class), self.items)

    def is_same(self, other: Symbolic) -> bool:
        return type(self) is type(other) is SymbolicTuple and self.items is other.parts


class SubclassTuple(Struct, SymbolicTuple):
    """A tuple of the user's subclass, such as a `NamedTuple`."""

    def __init__(self, cls: type, items: Iterable[Symbolic]) -> None:
        super().__init__(items)
        self._class = cls

    @property
    def python_class(self) -> type:
        return self._class

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        if (text := self.own_text(cx, template, conversion, spec)) is not None:
            return text
        if not hasattr(self._class, "_fields"):
            return super().format(cx, template, conversion, spec)
        cx.step()
        fields = dict(zip(field_names(self._class), self.items, strict=True))
        return shown_fields(cx, template, self._class.__name__, fields)

    def field(self, cx: Translator, name: str, spelling: str) -> Symbolic | None:
        if name == "_fields" and hasattr(self._class, name):
            return lift(cx, tuple(field_names(self._class)), spelling)
        position = user_classes.field_position(self.member(cx, name))
        return None if position is None else self.items[position]

    def class_attribute(self, cx: Translator, member: object, name: str, spelling: str) -> Symbolic:
        cls = self._class
        if cls.__dictoffset__ and (member is not MISSING or own_member(cx, self, "__getattr__") is not MISSING):
            hint = f"a kernel cannot see what an instance holds besides its items: give {cls.__name__} `__slots__ = ()`"
            raise self.no_attribute(cx, name, hint)
        return super().class_attribute(cx, member, name, spelling)

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        if name == "_replace" and hasattr(self._class, "_fields"):
            return Method(self, name, _replace)
        return super().method(cx, name)

    def iterate(self, cx: Translator) -> Sequence[Symbolic]:
        if (method := own_member(cx, self, "__iter__")) is MISSING:
            return self.items
        # As plain Python, it may do anything that needs no item's value. A stored function cannot be run so.
        items = None if stand_ins.is_marked(method) else instances.run_on_host(cx, self, "__iter__", sealing.items_of)
        if items is not None:
            return [_unsealed(cx, item) for item in bounded(cx, items)]
        try:
            return self.yielded(cx) or ()
        except CompileError as error:
            if error.code == "kernel-too-large":
                raise
            cause = f"{error.location}: {error.message}"
        user_classes.warn_ignored(cx, self._class, "__iter__", "write it in the kernel language", cause)
        return self.items


class _StructSequence(SymbolicTuple):
    """A constant such as `sys.float_info`: a tuple that is written in C, and has attributes."""

    def __init__(self, items: Iterable[Symbolic], original: object) -> None:
        super().__init__(items)
        self._original = original

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        return read_attribute(cx, self._original, name, spelling)


class _TableRow(SymbolicTuple):
    """A row of a constant tuple, chosen at run time. Its view lets it be indexed at run time in its turn."""

    def __init__(self, items: Iterable[Symbolic], view: StridedView) -> None:
        super().__init__(items)
        self._view = view

    def choose(self, cx: Translator, index: Integer, name: str) -> Symbolic:
        return _contents(cx, indexing.select(cx, self._view, [as_index(cx, SymbolicNumber(index))]))


def make_tuple(cls: type, items: Iterable[Symbolic]) -> SymbolicTuple:
    """A tuple of this class, which is `tuple` or a subclass."""
    return SymbolicTuple(items) if cls is tuple else SubclassTuple(cls, items)


def bounded(cx: Translator, items: Sequence[T]) -> Sequence[T]:
    """The items themselves. Raises `CompileError` if they are too many for a tuple."""
    if len(items) > limits.TUPLE_ITEMS:
        raise cx.error(code="kernel-too-large", message=f"a tuple may have at most {limits.TUPLE_ITEMS} items")
    return items


def _replace(cx: Translator, record: SubclassTuple, /, **changes: Symbolic) -> Symbolic:
    """The handler of a `NamedTuple`'s `_replace`."""
    fields, items = field_names(record.python_class), record.iterate(cx)
    if unknown := changes.keys() - set(fields):
        raise cx.error(code="bad-call", message=f"{record.describe()} has no field `{min(unknown)}`")
    if len(items) < len(fields):
        raise cx.error(code="bad-call", message=f"the `__iter__` of {record.describe()} gives too few items")
    changed = [changes.get(name, old).kept(cx) for name, old in zip(fields, items, strict=False)]
    return instances.call(cx, record, "_make", SymbolicTuple(changed)) or record.with_parts(changed)


def _unsealed(cx: Translator, item: object) -> Symbolic:
    """The value of an item that the user's `__iter__` gave: one that was sealed, or a constant of its own."""
    if type(item) is sealing.Sealed:
        item = item.sealed_item
    elif isinstance(item, tuple):
        return make_tuple(type(item), [_unsealed(cx, inner) for inner in tuple.__iter__(item)])
    return lift(cx, item, "__iter__")


def _are_equal(cx: Translator, a: Symbolic, b: Symbolic) -> ir.Value:
    return operator_dispatch.compare(cx, "==", a, b).truth(cx)


def _are_ordered(cx: Translator, symbol: str, left: Sequence[Symbolic], right: Sequence[Symbolic]) -> ir.Value:
    """Emit `<` or the like for two tuples: the first items that differ decide, or else the lengths."""
    result, deciding = comparison.compare(cx, symbol, len(left), len(right)), []
    for a, b in zip(left, right, strict=False):
        cx.step()
        equal = _are_equal(cx, a, b)
        if not (isinstance(equal, ir.Const) and equal.value):
            deciding.append((equal, operator_dispatch.compare(cx, symbol, a, b).truth(cx)))
            if isinstance(equal, ir.Const):
                break
    for equal, ordered in reversed(deciding):
        result = ordered if isinstance(equal, ir.Const) else cx.select(equal, result, ordered)
    return result


def _reduce(operation: Callable[[ir.Value, ir.Value], ir.Value], values: list[ir.Value], empty: bool) -> ir.Value:
    """Emit `all` or `any` of the values, which is a constant if any of them decides it."""
    if any(isinstance(value, ir.Const) and value.value != empty for value in values):
        return known(not empty)
    return functools.reduce(operation, values) if values else known(empty)


def _giving(value: Symbolic) -> Callable[[], Symbolic]:
    return lambda: value


def _constant_slice(cx: Translator, index: slice) -> slice:
    """The slice with plain ints for its limits."""
    given = (index.start, index.stop, index.step)
    ints = [
        part.constant_integer() if isinstance(part, Symbolic) else int(part) if isinstance(part, int) else None
        for part in given
    ]
    if ints[2] == 0 or any(part is not None and value is None for part, value in zip(given, ints, strict=True)):
        raise cx.error(code="not-constant", message="a slice of a tuple needs constant limits and a step that is not 0")
    return slice(*ints)


def _contents(cx: Translator, view: StridedView) -> Symbolic:
    """A part of a tuple's table as a number or a tuple again, unless it is large."""
    if view.ndim == 0:
        return SymbolicNumber(indexing.load(cx, view))
    shape = [constant_integer(extent) or 0 for extent in view.shape]
    if math.prod(shape) > LARGEST_ROW:
        return SymbolicArray(view)
    return _TableRow([_contents(cx, indexing.select(cx, view, [index])) for index in range(shape[0])], view)


def _as_table(cx: Translator, items: Sequence[Symbolic], name: str) -> StridedView | None:
    """The table of a tuple of constant numbers, or of equally long tuples of them."""
    shape = [len(items)]
    while (rows := _as_rows(items)) and all(type(item) is SymbolicTuple for item in items):
        shape.append(len(rows[0]))
        items = bounded(cx, [item for row in rows for item in row])
    numbers = [item.number for item in items if isinstance(item, SymbolicNumber)]
    if len(numbers) < len(items) or any(isinstance(n, Scalar) and not isinstance(n.value, ir.Const) for n in numbers):
        return None
    for number in numbers:
        warn_if_subclass_is_lost(cx, number)
    if len(shape) > 1 and len({number_type(cx, number) for number in numbers}) > 1 and shape[1] <= LARGEST_ROW:
        return None
    common = _common_type(cx, numbers)
    values = [coerce(cx, number, common.type) for number in numbers]
    contents = np.array([value.value for value in values if isinstance(value, ir.Const)], common.type.dtype)
    return tables.table(cx, cx.arrays, contents.reshape(shape), common.type, name, common.weak)


def _as_rows(items: Sequence[Symbolic]) -> list[tuple[Symbolic, ...]] | None:
    """The items of each item, if all are tuples of one length that is not 0."""
    rows = [item.items for item in items if isinstance(item, SymbolicTuple)]
    return rows if len(rows) == len(items) and all(row and len(row) == len(rows[0]) for row in rows) else None


def _common_structure(cx: Translator, items: Sequence[Symbolic]) -> Symbolic | None:
    """A value with the structure of each item, if all are tuples, dataclasses or members of an enum, of one class."""
    cls = items[0].python_class
    if any(item.python_class is not cls for item in items):
        return None
    if not (is_record(cls) or (issubclass(cls, enum.Enum) and not issubclass(cls, int | float | tuple))):
        return items[0] if _as_rows(items) else None
    prototype = items[0].unify(cx, items[0])
    return prototype if prototype and all(map(prototype.parts_of, items)) else None


def _common_type(cx: Translator, numbers: Sequence[Number]) -> NumberType:
    naturals = [number for number in numbers if isinstance(number, int) and type(number) is not bool and number >= 0]
    if len(naturals) == len(numbers) and max(naturals) > cx.int_type.highest:
        return NumberType(ir.Type.U64 if cx.int_type is ir.Type.I64 else ir.Type.U32, False)  # hash constants, say

    def widen(a: Number, b: Number) -> Number:
        common = join(cx, a, b)
        return Scalar(ir.Variable(common.type), common.weak)

    samples = {number_type(cx, number): number for number in numbers}
    strongest_first = [samples[own] for own in sorted(samples, key=lambda own: own.weak)]
    return number_type(cx, functools.reduce(widen, strongest_first))
