"""Arrays as symbolic values. Their loads, stores and bounds checks are in `frontend.memory`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from anabranch import ir
from anabranch.frontend.memory import indexing, tables
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.numbers.promotion import coerce, require_integer, type_of
from anabranch.frontend.numbers.representation import Integer, Number, constant_integer
from anabranch.frontend.values import elements, joins
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.number_values import SCALAR_METHODS, SymbolicNumber, compare_as_numbers
from anabranch.frontend.values.symbolic import Place, Symbolic, Translator, lift

LARGEST_ROW = 256
"""The most items of a constant table that are held as a tuple."""
ONE_AT_A_TIME = "work on one element at a time, as in `a[i]`"


class SymbolicArray(Symbolic, host_types=[np.ndarray]):
    """An array in memory, or a view of one. One with no axes also serves as the number that it holds."""

    has_assignable_items = True
    is_reference = True

    def __init__(self, view: StridedView) -> None:
        self.view = view
        self._parts: list[Symbolic] | None = None

    @classmethod
    def from_host(cls, cx: Translator, constant: np.ndarray[Any, Any], name: str) -> Symbolic:
        return cx.lift_once(constant, lambda: SymbolicArray(tables.from_numpy(cx, cx.arrays, constant, name)))

    def to_host(self) -> object:
        return Sealed(self, np.ndarray)

    @property
    def python_class(self) -> type:
        return np.ndarray

    def describe(self) -> str:
        return f"a {self.view.ndim}-D {self.view.dtype} array"

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        if self.view.ndim:
            return super().format(cx, template, conversion, spec)
        return SymbolicNumber(self.as_number(cx)).format(cx, template, conversion, spec)

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        view = self.view
        if len(view.bases) > 1 or view.bases[0].memory not in cx.memories:
            return None
        offset, *rest = [keep(coerce(cx, part, cx.index_type)) for part in (view.offset, *view.shape, *view.strides)]
        memory = cx.memories.index(view.bases[0].memory)
        return {"memory": memory, "offset": offset, "shape": rest[: view.ndim], "strides": rest[view.ndim :]}

    @property
    def is_number(self) -> bool:
        return not self.view.ndim

    def as_number(self, cx: Translator, role: str = "this") -> Number:
        if self.view.ndim:
            raise self.not_a_number(cx, role, ONE_AT_A_TIME)
        return indexing.load(cx, self.view)

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        is_numeric = all(isinstance(operand, SymbolicArray | SymbolicNumber) for operand in (left, right))
        return compare_as_numbers(cx, symbol, left, right) if is_numeric else None

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        view = self.view
        match name:
            case "shape":
                return lift(cx, tuple(map(SymbolicNumber, view.shape)), spelling)
            case "ndim":
                return SymbolicNumber(view.ndim)
            case "size":
                return SymbolicNumber(functools.reduce(functools.partial(indexing.multiply, cx), view.shape or (1,)))
            case "dtype":
                return HostObject(view.dtype)
        hint = "in a kernel, an array has `.shape`, `.size`, `.ndim` and `.dtype`; loop over it"
        raise self.no_attribute(cx, name, hint)

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        return (
            SymbolicNumber(self.as_number(cx)).method(cx, name) if self.is_number and name in SCALAR_METHODS else None
        )

    def length(self, cx: Translator) -> Symbolic:
        return SymbolicNumber(self.view.shape[0]) if self.view.ndim else super().length(cx)

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        return _element_or_row(cx, self._select(cx, index))

    def place(self, cx: Translator, index: Symbolic) -> Place:
        return _Element(self.element(cx, index))

    def element(self, cx: Translator, index: Symbolic) -> StridedView:
        """The one element that a store or an atomic names."""
        view, found = self.view, self._select(cx, index)
        if found.ndim:
            raise cx.error(
                code="bad-subscript",
                message=f"`{view.name}` needs {_indices(view.ndim)} to name an element",
                hint="write one element at a time, in a loop",
            )
        return found

    def _select(self, cx: Translator, index: Symbolic) -> StridedView:
        view, indices = self.view, index.parts
        if indices is None or not issubclass(index.python_class, tuple):
            indices = () if index.host is Ellipsis else (index,)
        if (count := len(indices)) > view.ndim:
            raise cx.error(
                code="bad-subscript",
                message=f"`{view.name}` is {self.describe()} here, but has {_indices(count)}",
                hint="write `a[()]` for the element of a 0-d array" if view.ndim == 0 else None,
            )
        return indexing.select(cx, view, map(functools.partial(as_index, cx), indices))

    def iterate(self, cx: Translator) -> Sequence[Symbolic] | None:
        """The rows of a short constant table, which cannot change."""
        if self.view.ndim and all(base.is_table for base in self.view.bases):
            length = constant_integer(self.view.shape[0])
            if length is not None and length <= LARGEST_ROW:
                return self.unpack(cx, length)
        return None

    def unpack(self, cx: Translator, count: int) -> Sequence[Symbolic] | None:
        """The elements or rows. A length that turns out at run time to differ is a fault."""
        view = self.view
        if not view.ndim or (known := constant_integer(view.shape[0])) not in (None, count):
            return None
        if known is None and (cx.checked or cx.target.debug):
            length = coerce(cx, view.shape[0], cx.index_type)
            template = f"{{}} items of `{escape(view.name)}` cannot be unpacked into {count} variables"
            cx.fault_unless(cx.eq(length, count), "index", template, [length])
        rows = [indexing.select(cx, view, [index]) for index in range(count)]
        return [_element_or_row(cx, row) for row in rows]

    @property
    def parts(self) -> Sequence[Symbolic]:
        if self._parts is None:
            self._parts = [SymbolicNumber(part) for part in self.view.parts]
        return self._parts

    @property
    def structure(self) -> object:
        return self.view.bases

    def with_parts(self, parts: Sequence[Symbolic]) -> Symbolic:
        integers = cast("list[Integer]", [part.number for part in parts if isinstance(part, SymbolicNumber)])
        return SymbolicArray(StridedView(self.view.bases, self.view.ndim, tuple(integers)))

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        return other.parts if isinstance(other, SymbolicArray) else None

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        if not isinstance(other, SymbolicArray) or _array_type(self.view) != _array_type(other.view):
            return None
        bases = tuple(sorted({*self.view.bases, *other.view.bases}, key=lambda base: base.number))
        return SymbolicArray(StridedView(bases, self.view.ndim, self.view.parts))


class _Element(NamedTuple):
    """An element of an array, as the target of an assignment."""

    view: StridedView

    def load(self, cx: Translator) -> Symbolic:
        return elements.load(cx, self.view)

    def store(self, cx: Translator, value: Symbolic) -> None:
        elements.store(cx, self.view, value)


def views_in(values: Iterable[Symbolic]) -> Iterator[StridedView]:
    """The arrays among the values, at any depth."""
    return (value.view for value in joins.walk(values) if isinstance(value, SymbolicArray))


def _indices(count: int) -> str:
    return f"{count} {'index' if count == 1 else 'indices'}"


def as_index(cx: Translator, index: Symbolic) -> Integer:
    if index.host is None or index.host is Ellipsis or type(index.host) is slice:
        raise cx.error(
            code="bad-subscript",
            message="an array in a kernel is indexed by integers only",
            hint="loop over a range of indices, or take the view before the launch",
        )
    number = index.as_number(cx, "an index")
    if type_of(cx, number) is ir.Type.BOOL:
        raise cx.error(code="bad-subscript", message="to NumPy, a bool index is a mask", hint="write int(x) for 0 or 1")
    return require_integer(cx, number, "an index")


def _element_or_row(cx: Translator, view: StridedView) -> Symbolic:
    if not view.ndim:
        return elements.load(cx, view)
    if view.ndim == 1 and not all(base.has_rows for base in view.bases):
        cx.warn(
            f"a row of the np.matrix `{view.name}` has one axis in a kernel, and two in Python; "
            "give both indices at once, as in `a[i, j]`, or convert it outside the kernel with np.asarray"
        )
    return SymbolicArray(view)


def _array_type(view: StridedView) -> tuple[elements.DType, int, bool]:
    return view.dtype, view.ndim, view.bases[0].weak
