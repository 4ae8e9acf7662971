"""The oracle's versions of NumPy's functions and methods that take or make whole arrays.

NumPy itself works out where each element goes. Sums and products are those of numbers, in the order of the indices.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anabranch_conformance.oracle.arrays import (
    TrackedArray,
    as_array,
    common_type,
    elementwise,
    flattened,
    new_array,
    sample_of,
)
from anabranch_conformance.oracle.number_functions import Function, number_functions
from anabranch_conformance.oracle.numbers import FaultError, Numbers, UnspecifiedError
from anabranch_conformance.oracle.operators import operators

_VIEWS = ("reshape", "ravel", "transpose", "swapaxes", "squeeze", "diagonal")
_WIDER: dict[type, type] = {np.int32: np.int64, np.uint32: np.uint64}
_SKIPPING_NANS = ("sum", "prod", "mean", "min", "max")
_LINEAR_ALGEBRA = ("det", "inv", "solve", "cholesky", "svd", "eigh", "eigvalsh")


@functools.cache
def array_functions(numbers: Numbers) -> dict[Any, Function]:
    """Returns the oracle's version of each function by the real one, and of each method by its name."""
    made, reduced, products = _Constructors(numbers), _Reductions(numbers), _Products(numbers)
    methods: dict[str, Function] = {
        **{name: getattr(reduced, name) for name in ("sum", "prod", "mean", "any", "all")},
        **{name: functools.partial(reduced.extreme, name) for name in ("min", "max", "argmin", "argmax")},
        **{name: functools.partial(made.view, name) for name in _VIEWS},
        "astype": made.array,
        "copy": made.array,
        "dot": products.dot,
        "searchsorted": reduced.searchsorted,
        "trace": lambda a: reduced.sum(made.view("diagonal", a)),
    }
    fills = {"zeros": 0, "ones": 1, "empty": None}
    return {
        **methods,
        **{getattr(np, name): method for name, method in methods.items()},
        **{getattr(np, name): functools.partial(made.filled, fill) for name, fill in fills.items()},
        **{getattr(np, f"{name}_like"): functools.partial(made.like, fill) for name, fill in fills.items()},
        **{each: functools.partial(made.joined, each) for each in (np.stack, np.concatenate, np.hstack, np.vstack)},
        **{each: functools.partial(made.constant, each) for each in (np.eye, np.identity, np.arange)},
        **{getattr(np.linalg, name): functools.partial(products.by_numpy, name) for name in _LINEAR_ALGEBRA},
        **{getattr(np, f"nan{name}"): functools.partial(reduced.without_nans, name) for name in _SKIPPING_NANS},
        "fill": TrackedArray.assign,
        "flatten": lambda a: made.array(made.view("ravel", a)),
        np.array: made.array,
        np.asarray: lambda value, dtype=None: made.array(value, dtype) if dtype else as_array(numbers, value),
        np.cross: products.cross,
        np.diag: made.diag,
        np.full: made.full,
        np.full_like: lambda a, fill_value, dtype=None: made.like(fill_value, a, dtype),
        np.linalg.norm: reduced.norm,
        np.matmul: products.dot,
        np.outer: products.outer,
    }


class _Constructors:
    """The functions that make arrays, or arrange the elements of others."""

    def __init__(self, numbers: Numbers) -> None:
        self._numbers = numbers

    def _type(self, dtype: Any) -> type:
        is_pythons = isinstance(dtype, type) and dtype in (int, float, complex)  # A dtype may equal one of these.
        return self._numbers.default_type(dtype) if is_pythons else np.dtype(dtype).type

    def array(self, value: Any, dtype: Any = None) -> TrackedArray:
        shape, values, types = flattened(value)
        type_ = common_type(self._numbers, types) if dtype is None else self._type(dtype)
        return new_array(self._numbers, type_, shape, values)

    def filled(self, fill: Any, shape: Any, dtype: Any = float) -> TrackedArray:
        lengths = tuple(map(int, shape if isinstance(shape, tuple | list) else (shape,)))
        result = new_array(self._numbers, self._type(dtype), lengths)
        if fill is not None:
            result.assign(fill)
        return result

    def full(self, shape: Any, fill_value: Any, dtype: Any = None) -> TrackedArray:
        return self.filled(fill_value, shape, self.array(fill_value).dtype.type if dtype is None else dtype)

    def like(self, fill: Any, model: Any, dtype: Any = None) -> TrackedArray:
        model = as_array(self._numbers, model)
        return self.filled(fill, model.shape, model.dtype.type if dtype is None else dtype)

    def constant(self, function: Function, *arguments: Any, dtype: Any = None, **options: Any) -> TrackedArray:
        values = function(*arguments, **options)
        type_ = self._numbers.default_type(values.dtype.type) if dtype is None else self._type(dtype)
        return new_array(self._numbers, type_, values.shape, values.ravel().tolist())

    def view(self, name: str, a: Any, *arguments: Any) -> TrackedArray:
        """Returns a view, or a copy where NumPy would make one."""
        a = as_array(self._numbers, a)
        try:
            result = TrackedArray(a.allocation, getattr(a.addresses, name)(*arguments))
        except ValueError:
            raise FaultError from None
        return result if np.may_share_memory(result.addresses, a.addresses) else self.array(result)

    def diag(self, a: Any) -> TrackedArray:
        a = as_array(self._numbers, a)
        if a.ndim == 2:
            return self.view("diagonal", a)
        result = self.filled(0, (len(a), len(a)), a.dtype.type)
        self.view("diagonal", result).assign(a)
        return result

    def joined(self, function: Function, parts: Any, *arguments: Any, **options: Any) -> TrackedArray:
        arrays = [as_array(self._numbers, part) for part in parts]
        try:
            cells = function([_as_objects(each) for each in arrays], *arguments, **options)
        except ValueError:
            raise FaultError from None
        type_ = common_type(self._numbers, [each.allocation.type_ for each in arrays])
        return new_array(self._numbers, type_, cells.shape, cells.flat)


def _as_objects(a: TrackedArray) -> Any:
    """Returns a NumPy array that holds the elements as they are."""
    return np.fromiter(a.values(), object, a.size).reshape(a.shape)


def _folded(numbers: Numbers, combine: Function, identity: Any, values: list[Any]) -> Any:
    """Combines values in order. A device need not start from the identity, which may change the sign of a zero."""
    result = functools.reduce(combine, values, identity)
    if values and not isinstance(result, int | np.integer) and repr(result) != repr(functools.reduce(combine, values)):
        numbers.refuse_approximate()
    return result


class _Reductions:
    """The functions that give a number for all of an array, or for each line along an axis."""

    def __init__(self, numbers: Numbers) -> None:
        self._numbers = numbers
        self._operators = operators(numbers)

    def _along(self, a: Any, axis: Any, keepdims: bool, fold: Callable[[list[Any], Any], Any]) -> Any:
        """Applies `fold` to each line of elements, and a 1 of their type."""
        a = as_array(self._numbers, a)
        axes = np.lib.array_utils.normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        kept = [each for each in range(a.ndim) if each not in axes]
        count, length = (math.prod(a.shape[each] for each in some) for some in (kept, axes))
        one = sample_of(self._numbers, a)
        results = [
            fold(list(line), one) for line in _as_objects(a).transpose(*kept, *sorted(axes)).reshape(count, length)
        ]
        shape = tuple(a.shape[each] if each in kept else 1 for each in range(a.ndim) if keepdims or each in kept)
        if not shape:
            return results[0]
        return new_array(self._numbers, type(results[0] if results else fold([one] * length, one)), shape, results)

    def _fold(self, name: str, start: int, values: list[Any], one: Any) -> Any:
        """Returns a sum or a product, for which NumPy widens integers."""
        type_ = _WIDER.get(type(one), type(one)) if "int64" in self._numbers.capabilities else type(one)
        type_ = self._numbers.int_type if type_ is bool else type_
        return _folded(self._numbers, self._operators[name], self._numbers.cast(type_, start), values)

    def sum(self, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._along(a, axis, keepdims, functools.partial(self._fold, "Add", 0))

    def prod(self, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._along(a, axis, keepdims, functools.partial(self._fold, "Mult", 1))

    def _as_float(self, value: Any) -> Any:
        is_whole = isinstance(value, int | np.integer)
        return self._numbers.cast(self._numbers.float_type, value) if is_whole else value

    def mean(self, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        def fold(values: list[Any], one: Any) -> Any:
            total = self._fold("Add", 0, [*map(self._as_float, values)], self._as_float(one))
            return self._operators["Div"](total, len(values))

        return self._along(a, axis, keepdims, fold)

    def norm(self, a: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
        def fold(values: list[Any], one: Any) -> Any:
            parts = [part for each in values for part in ((each.real, each.imag) if np.iscomplexobj(one) else (each,))]
            squares = [self._operators["Mult"](part, part) for part in map(self._as_float, parts)]
            return number_functions(self._numbers)[np.sqrt](self._fold("Add", 0, squares, self._as_float(one.real)))

        return self._along(a, axis, keepdims, fold)

    def any(self, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._along(a, axis, keepdims, lambda values, _: any(values))

    def all(self, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return self._along(a, axis, keepdims, lambda values, _: all(values))

    def extreme(self, name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        """Returns a minimum or a maximum, or its position."""

        def fold(values: list[Any], one: Any) -> Any:
            if not values and axis is not None and a.shape.count(0) > 1:
                raise UnspecifiedError("an empty array of extremes, each of no elements")
            if not values:
                raise FaultError
            at = int(getattr(np, f"arg{name[-3:]}")(np.array(values)))
            if name.startswith("arg"):
                return self._numbers.int_type(at)
            if len({math.copysign(1, each) for each in values if each == values[at]}) > 1:
                self._numbers.refuse_approximate()  # Either zero may be the result.
            return values[at]

        return self._along(a, axis, keepdims, fold)

    def without_nans(self, name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        """Returns a reduction of the elements that are not NaN. A minimum or a maximum of only NaNs is one."""
        is_extreme = name in ("min", "max")
        reduce = functools.partial(self.extreme, name) if is_extreme else getattr(self, name)

        def fold(values: list[Any], one: Any) -> Any:
            kept = [each for each in values if each == each] or values * is_extreme
            return reduce(new_array(self._numbers, type(one), len(kept), kept))

        return self._along(a, axis, keepdims, fold)

    def searchsorted(self, a: Any, v: Any, side: str = "left") -> Any:
        values = as_array(self._numbers, a).values()
        if not all(map(self._operators["LtE"], values, values[1:])):
            raise UnspecifiedError("a search in an array that is not sorted")
        is_past = self._operators["GtE" if side == "left" else "Gt"]

        def search(key: Any) -> Any:
            return self._numbers.int_type(sum(not is_past(each, key) for each in values))

        return elementwise(self._numbers, search, v)


class _Products:
    """The products of vectors and matrices, and linear algebra."""

    def __init__(self, numbers: Numbers) -> None:
        self._numbers = numbers
        self._add, self._sub, self._mul = (operators(numbers)[name] for name in ("Add", "Sub", "Mult"))

    def dot(self, a: Any, b: Any) -> Any:
        """Returns a product of matrices or vectors, or of stacks of matrices as `@` does."""
        numbers = self._numbers
        a, b = as_array(numbers, a), as_array(numbers, b)
        if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
            raise FaultError
        rows, columns = (a if b.ndim == 1 else a[..., None, :]), b
        if b.ndim > 1:
            columns = TrackedArray(b.allocation, b.addresses.swapaxes(-1, -2))
            columns = columns if a.ndim == 1 else columns[..., None, :, :]
        terms = elementwise(numbers, self._mul, rows, columns)
        zero, shape = numbers.cast(terms.allocation.type_, 0), terms.shape[:-1]
        sums = [_folded(numbers, self._add, zero, terms[at].values()) for at in np.ndindex(shape)]
        return new_array(numbers, type(zero), shape, sums) if shape else sums[0]

    def outer(self, a: Any, b: Any) -> Any:
        a, b = (as_array(self._numbers, each) for each in (a, b))
        column = TrackedArray(a.allocation, a.addresses.reshape(a.size, 1))
        return elementwise(self._numbers, self._mul, column, TrackedArray(b.allocation, b.addresses.ravel()))

    def cross(self, a: Any, b: Any) -> Any:
        a, b = (as_array(self._numbers, each) for each in (a, b))
        if not a.shape[-1] == b.shape[-1] == 3:
            raise FaultError

        def turned(orders: Sequence[list[int]]) -> Any:
            pair = (TrackedArray(v.allocation, v.addresses[..., at]) for v, at in zip((a, b), orders, strict=True))
            return elementwise(self._numbers, self._mul, *pair)

        orders = [1, 2, 0], [2, 0, 1]
        return elementwise(self._numbers, self._sub, turned(orders), turned(orders[::-1]))

    def by_numpy(self, name: str, *operands: Any, **options: Any) -> Any:
        """Calls a function of `np.linalg`. The signs of singular vectors and eigenvectors are NumPy's."""
        numbers = self._numbers
        numbers.refuse_approximate()
        arrays = [as_array(numbers, each) for each in operands]

        def convert(result: Any) -> Any:
            type_ = numbers.default_type(result.dtype.type, *(each.dtype.type for each in arrays))
            return new_array(numbers, type_, result.shape, result.flat) if result.ndim else numbers.cast(type_, result)

        try:
            found = getattr(np.linalg, name)(*(np.array(a.values()).reshape(a.shape) for a in arrays), **options)
        except np.linalg.LinAlgError as error:
            raise UnspecifiedError(f"a matrix for which NumPy has no result: {error}") from None
        return type(found)(*map(convert, found)) if isinstance(found, tuple) else convert(found)
