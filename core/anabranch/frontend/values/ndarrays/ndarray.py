"""What every kind of array has in common: NumPy's attributes, methods and operators.

As in NumPy, an operator or a method stands for a function. Those are in `frontend.arrays`, and are reached by calling
them as a kernel would.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from anabranch import ir
from anabranch.frontend.memory import indexing
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.model.emitter import escape
from anabranch.frontend.model.sealing import Sealed
from anabranch.frontend.numbers.promotion import coerce, value_of
from anabranch.frontend.numbers.python_constants import OPERATORS
from anabranch.frontend.numbers.representation import Integer, Number, constant_integer
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.message_templates import Template
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.number_values import SCALAR_METHODS, SymbolicNumber
from anabranch.frontend.values.symbolic import Named, Operation, Place, Symbolic, Translator, lift

Shape: TypeAlias = tuple[Integer, ...]
Index: TypeAlias = Sequence[Integer]

SMALL = 64
"""The most elements of an array that is held in variables, and whose loops are unrolled."""

METHODS = """
    all any argmax argmin astype clip conj conjugate copy cumprod cumsum diagonal dot fill flatten max mean min prod
    ravel reshape round searchsorted squeeze std sum swapaxes trace transpose var
""".split()  # noqa: SIM905
_ATTRIBUTES = {"T": np.transpose, "mT": np.matrix_transpose, "real": np.real, "imag": np.imag}
_UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert, "abs": operator.abs}
_BINARY = {**OPERATORS, "@": operator.matmul}


class Read(NamedTuple):
    """Memory that an array's elements come from."""

    view: StridedView
    aligned: bool
    """Whether each element needs only the element that broadcasting pairs with it."""


class ArrayValue(Symbolic):
    """An array: in memory, in variables, or not computed yet. One with no axes also serves as its number."""

    has_assignable_items = True

    shape: Shape
    dtype: elements.DType
    reads: Sequence[Read] = ()
    """The memory that `at` reads."""
    cost = 0
    """About how many statements `at` emits, besides loads."""

    def at(self, cx: Translator, index: Index) -> Symbolic:
        """One element. The index is not negative, and is in range."""
        raise NotImplementedError

    def sample(self, cx: Translator) -> Symbolic:
        """A number of the elements' type, for finding the type of a result. It may be of no use at run time."""
        with cx.scratch():
            return self.at(cx, [0] * self.ndim)

    def kept(self, cx: Translator) -> ArrayValue:
        return self

    def for_loop(self, cx: Translator) -> ArrayValue:
        """An array with the same elements, whose `at` takes indices that are known only at run time."""
        return self

    def in_memory(self, cx: Translator) -> ArrayValue:
        """This very array as a view of memory, so that it can be written."""
        raise NotImplementedError

    def item(self, cx: Translator) -> Symbolic:
        """The one element of an array that has just one."""
        for extent in self.shape:
            indexing.require(cx, (extent, "==", 1), "only an array of one element has an item")
        return self.at(cx, [0] * self.ndim)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def size(self, cx: Translator) -> Integer:
        return indexing.product(cx, self.shape)

    def to_host(self) -> object:
        return Sealed(self, np.ndarray)

    @property
    def python_class(self) -> type:
        return np.ndarray

    def describe(self) -> str:
        return f"a {self.ndim}-D {self.dtype} array"

    def format(self, cx: Translator, template: Template, conversion: str = "!s", spec: str = "") -> str:
        if not self.ndim:
            return self.at(cx, ()).format(cx, template, conversion, spec)
        shape = [cx.extents.peek(extent)[0] or 0 for extent in self.shape]
        if not 0 < math.prod(shape) <= SMALL:
            return super().format(cx, template, conversion, spec)
        for extent in self.shape:
            cx.extents.pin(extent)
        found = [self.at(cx, index) for index in itertools.product(*map(range, shape))]
        values = [value_of(cx, part.as_number(cx)) for item in found for part in item.parts or [item]]
        dtype = elements.dtype_of(cx, found[0])
        return template.compound(dtype, shape, values, conversion, spec)

    @property
    def is_number(self) -> bool:
        return not self.ndim and self.dtype.kind != "c"

    def as_number(self, cx: Translator, role: str = "this") -> Number:
        if not self.ndim:
            return self.item(cx).as_number(cx, role)
        raise self.not_a_number(cx, role, "take one element, as in `a[i]`, or reduce it, as in `a.sum()`")

    def truth(self, cx: Translator) -> ir.Value:
        if any(cx.extents.peek(extent)[0] != 1 for extent in self.shape):
            message = f"{self.describe()} is neither true nor false"
            raise cx.error(code="bad-operand", message=message, hint="write `a.any()` or `a.all()`, or use np.where")
        for extent in self.shape:
            cx.extents.pin(extent)
        return self.item(cx).truth(cx)

    def unary(self, cx: Translator, operation: Operation) -> Symbolic | None:
        if not self.ndim:
            return self.at(cx, ()).unary(cx, operation)
        return cx.frames[-1].invoke(_UNARY[operation.symbol], [self])

    def binary(self, cx: Translator, operation: Operation, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if not self._computes(left, right):
            if self.dtype.kind != "c" or self.ndim:
                return None
            operands = [unboxed(cx, x) for x in (left, right)]
            return cx.frames[-1].invoke(_BINARY[operation.symbol], operands)
        function = _BINARY[operation.symbol]
        if operation.in_place and self is left:
            return cx.frames[-1].invoke(update, [self, HostObject(function), right])
        return cx.frames[-1].invoke(function, [left, right])

    def compare(self, cx: Translator, symbol: str, left: Symbolic, right: Symbolic) -> Symbolic | None:
        if self._computes(left, right):
            return cx.frames[-1].invoke(OPERATORS[symbol], [left, right])
        operands = [unboxed(cx, x) for x in (left, right)]
        is_numeric = all(map(elements.is_element, operands))
        return cx.frames[-1].invoke(OPERATORS[symbol], operands) if is_numeric else None

    def _computes(self, *operands: Symbolic) -> bool:
        return self.ndim > 0 and all(is_array_like(x) or elements.is_element(x) for x in operands)

    def attribute(self, cx: Translator, name: str, spelling: str) -> Symbolic:
        if name in _ATTRIBUTES:
            return cx.frames[-1].invoke(_ATTRIBUTES[name], [self])
        match name:
            case "shape":
                return lift(cx, tuple(map(SymbolicNumber, self.shape)), spelling)
            case "ndim":
                return SymbolicNumber(self.ndim)
            case "size":
                return SymbolicNumber(self.size(cx))
            case "dtype":
                return HostObject(self.dtype)
            case "itemsize":
                return SymbolicNumber(self.dtype.itemsize)
        hint = (
            f"in a kernel, an array has shape, size, ndim, dtype, T, real, imag, and the methods {', '.join(METHODS)}"
        )
        raise self.no_attribute(cx, name, "call it at once" if name in METHODS else hint)

    def method(self, cx: Translator, name: str) -> Symbolic | None:
        if name == "item" or (not self.ndim and name in SCALAR_METHODS and name not in METHODS):
            return self.item(cx).method(cx, name)
        return _Method(self, getattr(np.ndarray, name)) if name in METHODS else None

    def length(self, cx: Translator) -> Symbolic:
        return SymbolicNumber(self.shape[0]) if self.ndim else super().length(cx)

    def subscript(self, cx: Translator, index: Symbolic, spelling: str) -> Symbolic:
        return cx.frames[-1].invoke(np.ndarray.__getitem__, [self, index])

    def place(self, cx: Translator, index: Symbolic) -> Place:
        return _Part(self.in_memory(cx), index)

    def contains(self, cx: Translator, item: Symbolic) -> ir.Value:
        invoke = cx.frames[-1].invoke
        return invoke(np.any, [invoke(operator.eq, [self, item])]).truth(cx)

    def has_length(self, cx: Translator, count: int) -> bool:
        """Whether it can be unpacked into that many variables. A length that differs only at run time is a fault."""
        if not self.ndim or (known := constant_integer(self.shape[0])) not in (None, count):
            return False
        if known is None and (cx.checked or cx.target.debug):
            length = coerce(cx, self.shape[0], cx.index_type)
            template = f"{{}} items of `{escape(self.name)}` cannot be unpacked into {count} variables"
            cx.fault_unless(cx.eq(length, count), "index", template, [length])
        return True

    @property
    def name(self) -> str:
        """What messages call it."""
        raise NotImplementedError


def update(array: object, function: object, operand: object) -> None:
    """The name under which `frontend.arrays` handles an operator that changes an array in place."""


def unboxed(cx: Translator, value: Symbolic) -> Symbolic:
    """The number in a 0-d array, and any other value as it is."""
    return value.item(cx) if isinstance(value, ArrayValue) and not value.ndim else value


def is_array_like(value: Symbolic) -> bool:
    """Whether NumPy would make an array of a value's items."""
    return issubclass(value.python_class, np.ndarray | tuple | list | range)


class _Method(Symbolic):
    """A method of `np.ndarray`, bound to an array."""

    is_callable = True

    def __init__(self, owner: ArrayValue, function: object) -> None:
        self._owner = owner
        self._function = function

    def call(self, cx: Translator, args: list[Symbolic], named: Named) -> Symbolic:
        return cx.frames[-1].invoke(self._function, [self._owner, *args], named)


class _Part(NamedTuple):
    """Any number of an array's elements, as the target of an assignment."""

    array: ArrayValue
    index_: Symbolic

    def load(self, cx: Translator) -> Symbolic:
        return self.array.subscript(cx, self.index_, self.array.name)

    def store(self, cx: Translator, value: Symbolic) -> None:
        cx.frames[-1].invoke(np.ndarray.__setitem__, [self.array, self.index_, value])
