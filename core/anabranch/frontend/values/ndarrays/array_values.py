"""Arrays as symbolic values. Their loads, stores and bounds checks are in `frontend.memory`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.memory import indexing, tables
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers.promotion import coerce, require_integer, type_of
from anabranch.frontend.numbers.representation import Integer, constant_integer
from anabranch.frontend.values import joins
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Read
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Place, Symbolic, Translator

LARGEST_ROW = 256
"""The most items of a constant table that are held as a tuple."""


class SymbolicArray(ArrayValue, host_types=[np.ndarray]):
    """An array in memory, or a view of one."""

    is_reference = True

    def __init__(self, view: StridedView) -> None:
        self.view = view
        self.shape = view.shape
        self.dtype = view.dtype
        self.reads = (Read(view, aligned=True),)
        self._parts: list[Symbolic] | None = None

    @classmethod
    def from_host(cls, cx: Translator, constant: np.ndarray[Any, Any], name: str) -> Symbolic:
        return cx.lift_once(constant, lambda: SymbolicArray(tables.from_numpy(cx, cx.arrays, constant, name)))

    @property
    def name(self) -> str:
        return self.view.name

    def element_at(self, cx: Translator, index: Index) -> StridedView:
        """The 0-d view at an index that is not negative, and is in range."""
        return indexing.select(cx, self.view, index, checked=False)

    def at(self, cx: Translator, index: Index) -> Symbolic:
        return elements.load(cx, self.element_at(cx, index))

    def in_memory(self, cx: Translator) -> SymbolicArray:
        return self

    def viewed(self, cx: Translator, offset: Integer, shape: Index, strides: Index) -> SymbolicArray:
        """Another view of the same memory, which the current node takes."""
        cx.extents.note_joined(extent for extent in shape if extent not in self.shape)  # a jump may carry it out
        view = StridedView(self.view.bases, len(shape), (self.view.which, offset, *shape, *strides))
        return SymbolicArray(indexing.NamedView(view, cx.where.text if cx.where else self.name, len(shape)))

    def outline(self, cx: Translator, keep: Callable[[ir.Value], int]) -> object:
        view = self.view
        if len(view.bases) > 1 or view.bases[0].memory not in cx.memories:
            return None
        offset, *rest = [keep(coerce(cx, part, cx.index_type)) for part in (view.offset, *view.shape, *view.strides)]
        memory = cx.memories.index(view.bases[0].memory)
        layout = {"memory": memory, "offset": offset, "shape": rest[: view.ndim], "strides": rest[view.ndim :]}
        return elements.outlined(cx, layout, view.dtype)

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        if not all(part.is_number for part in index_parts(index)):
            return super().subscript(cx, index, spelling)
        return _element_or_row(cx, self._select(cx, index))

    def place(self, cx: Translator, index: Symbolic) -> Place:
        parts = index_parts(index)
        if len(parts) < self.ndim or not all(part.is_number for part in parts):
            return super().place(cx, index)
        return _Element(self._select(cx, index))

    def element(self, cx: Translator, index: Symbolic) -> StridedView:
        """The one element that an atomic names."""
        view, found = self.view, self._select(cx, index)
        if found.ndim:
            raise cx.error(
                code="bad-subscript", message=f"`{view.name}` needs {_indices(view.ndim)} to name an element"
            )
        return found

    def _select(self, cx: Translator, index: Symbolic) -> StridedView:
        indices = () if index.host is Ellipsis else index_parts(index)
        if len(indices) > self.ndim:
            raise too_many_indices(cx, self, len(indices))
        return indexing.select(cx, self.view, map(functools.partial(as_index, cx), indices))

    def iterate(self, cx: Translator) -> Sequence[Symbolic] | None:
        """The rows of a short constant table, which cannot change."""
        if self.view.ndim and all(base.is_table for base in self.view.bases):
            length = constant_integer(self.view.shape[0])
            if length is not None and length <= LARGEST_ROW:
                return self.unpack(cx, length)
        return None

    def unpack(self, cx: Translator, count: int) -> Sequence[Symbolic] | None:
        if not self.has_length(cx, count):
            return None
        return [_element_or_row(cx, indexing.select(cx, self.view, [row], checked=False)) for row in range(count)]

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
        return SymbolicArray(indexing.named_like(StridedView(self.view.bases, self.ndim, tuple(integers)), self.view))

    def parts_of(self, other: Symbolic) -> Sequence[Symbolic] | None:
        return other.parts if isinstance(other, SymbolicArray) else None

    def unify(self, cx: Translator, other: Symbolic) -> Symbolic | None:
        if not isinstance(other, SymbolicArray) or _array_type(self.view) != _array_type(other.view):
            return None
        bases = tuple(sorted({*self.view.bases, *other.view.bases}, key=lambda base: base.number))
        if self.shape != other.shape:
            cx.extents.note_joined((*self.shape, *other.shape))
        view = StridedView(bases, self.ndim, self.view.parts)
        return SymbolicArray(indexing.named_like(view, self.view) if self.name == other.name else view)


class _Element(NamedTuple):
    """An element of an array, as the target of an assignment."""

    view: StridedView

    def load(self, cx: Translator) -> Symbolic:
        return elements.load(cx, self.view)

    def store(self, cx: Translator, value: Symbolic) -> None:
        if not isinstance(value, ArrayValue):
            elements.store(cx, self.view, value)
        elif value.ndim:
            value.as_number(cx, f"an element of `{self.view.name}`")  # which refuses it
        else:
            elements.store(cx, self.view, value.item(cx))


def views_in(values: Iterable[Symbolic]) -> Iterator[StridedView]:
    """The arrays among the values, at any depth."""
    return (value.view for value in joins.walk(values) if isinstance(value, SymbolicArray))


def _indices(count: int) -> str:
    return f"{count} {'index' if count == 1 else 'indices'}"


def index_parts(index: Symbolic) -> Sequence[Symbolic]:
    """The indices that a subscript has between its commas."""
    parts = index.parts if issubclass(index.python_class, tuple) else None
    return (index,) if parts is None else parts


def too_many_indices(cx: Translator, array: ArrayValue, count: int) -> CompileError:
    return cx.error(
        code="bad-subscript",
        message=f"`{array.name}` is {array.describe()} here, but has {_indices(count)}",
        hint=None if array.ndim else "write `a[()]` for the element of a 0-d array",
    )


def as_index(cx: Translator, index: Symbolic) -> Integer:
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
