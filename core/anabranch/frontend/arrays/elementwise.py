"""Maps the functions of numbers, and the operators, over arrays."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from anabranch.frontend.arrays import broadcasting, stores
from anabranch.frontend.arrays.operands import as_array, call, operand, optional_dtype, result, reused, shape_of
from anabranch.frontend.numbers.python_constants import OPERATORS
from anabranch.frontend.values.containers.tuple_values import SymbolicTuple
from anabranch.frontend.values.host_objects import NONE, HostObject
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray
from anabranch.frontend.values.ndarrays.lazy_arrays import Element
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Shape, is_array_like, unboxed
from anabranch.frontend.values.ndarrays.small_arrays import SmallArray, as_items
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.symbolic import Named, Symbolic, Translator

_NUMPY = (
    np.where,
    np.clip,
    np.round,
    np.around,
    np.isclose,
    np.sinc,
    np.angle,
    np.nan_to_num,
    np.fix,
    np.iscomplex,
    np.isreal,
    np.isposinf,
    np.isneginf,
)
"""NumPy's elementwise functions that are not ufuncs."""
_PYTHON = (*OPERATORS.values(), operator.neg, operator.pos, operator.invert, operator.abs, abs, pow, divmod, round)

# Keyed by identity, because a callee need not be hashable.
_OF_NUMPY = set(map(id, _NUMPY))
_OF_PYTHON = set(map(id, _PYTHON))
_METHODS = {
    id(np.ndarray.clip): np.clip,
    id(np.ndarray.round): np.round,
    **dict.fromkeys(map(id, (np.ndarray.conj, np.ndarray.conjugate)), np.conjugate),
}


def call_on_arrays(cx: Translator, function: object, args: list[Symbolic], named: Named) -> Symbolic | None:
    """The result of a function of numbers that is given arrays. None if it is another function, or is given none."""
    if id(function) in _METHODS:
        return cx.frames[-1].invoke(_METHODS[id(function)], args, named)
    given = [*args, *named.values()]
    if not any(map(is_array_like, given)):
        return None
    # A real 0-d array serves as its number by itself.
    if any(isinstance(x, ArrayValue) and not x.ndim and x.dtype.kind == "c" for x in args) and _is_of_numbers(function):
        return cx.frames[-1].invoke(function, [unboxed(cx, value) for value in args], named)
    if (function is np.real or function is np.imag) and len(given) == 1:
        return _part(cx, function, as_array(cx, given[0]))
    if isinstance(function, type) and issubclass(function, np.generic) and len(args) == len(given) == 1:
        return None if args[0].is_number else call(cx, np.asarray, args[0], HostObject(function))
    if id(function) in _OF_NUMPY or (isinstance(function, np.ufunc) and not function.signature):
        if not any(not isinstance(value, ArrayValue) or value.ndim for value in given if is_array_like(value)):
            return None
        return _call_numpy(cx, function, args, dict(named))
    if not any(isinstance(value, ArrayValue) and value.ndim for value in given):
        return None
    if id(function) in _OF_PYTHON or getattr(function, "__module__", None) in ("math", "cmath"):
        return (
            None if getattr(function, "__name__", "") in ("prod", "fsum", "dist") else _map(cx, function, args, named)
        )
    return None


def _is_of_numbers(function: object) -> bool:
    return (
        id(function) in _OF_NUMPY | _OF_PYTHON
        or isinstance(function, np.ufunc)
        or function is complex
        or getattr(function, "__module__", None) == "cmath"
    )


def _part(cx: Translator, function: object, array: ArrayValue) -> Symbolic:
    """The result of `np.real` or `np.imag`, which is a view if the array is complex."""
    if array.dtype.kind != "c":
        return array if function is np.real else call(cx, np.zeros_like, array)
    if isinstance(array, SymbolicArray):
        return SymbolicArray(elements.part_views(cx, array.view)[function is np.imag])
    if not isinstance(array, SmallArray):
        return map_over(cx, functools.partial(call, cx, function), [array])
    items = array.items(cx)
    parts = as_items([call(cx, function, number) for number in items.ravel().tolist()], items.shape)
    return SmallArray(parts, np.finfo(array.dtype).dtype, array.origin)


def _call_numpy(cx: Translator, function: object, args: list[Symbolic], named: Named) -> Symbolic:
    out, dtype = named.pop("out", NONE), optional_dtype(cx, named.pop("dtype", NONE))
    if isinstance(function, np.ufunc) and len(args) == function.nin + 1 and out.host is None:
        *args, out = args
    if function is np.where and len(args) == 1:
        message = "the shape of `np.where(condition)` depends on data"
        raise cx.error(code="not-constant", message=message, hint="loop over the elements, and test each with `if`")
    if dtype is not None:
        args = [call(cx, np.asarray, arg, HostObject(dtype)) for arg in args]
    found = _map(cx, function, args, named)
    return found if out.host is None else stores.write_result(cx, out, found)


def _map(cx: Translator, function: object, args: list[Symbolic], named: Named) -> Symbolic:
    given = [*args, *named.values()]
    places = [at for at, value in enumerate(given) if is_array_like(value)]
    arrays = [operand(cx, given[at]) for at in places]
    if (function is operator.invert or function is np.invert) and arrays[0].dtype == np.bool_:
        function = np.logical_not

    def apply(*numbers: Symbolic) -> Symbolic:
        values = list(given)
        for at, number in zip(places, numbers, strict=True):
            values[at] = number
        return cx.frames[-1].invoke(function, values[: len(args)], dict(zip(named, values[len(args) :], strict=True)))

    count = 2 if function is divmod else function.nout if isinstance(function, np.ufunc) else 1
    if count == 1:
        return map_over(cx, apply, arrays)

    def part(which: int) -> Symbolic:
        return map_over(cx, lambda *numbers: (apply(*numbers).parts or ())[which], arrays).kept(cx)

    return SymbolicTuple(map(part, range(count)))


def _stretches(cx: Translator, array: ArrayValue, shape: Shape) -> bool:
    return array.ndim < len(shape) or shape_of(cx, array).count(1) > shape.count(1)


def map_over(
    cx: Translator, apply: Callable[..., Symbolic], arrays: Sequence[ArrayValue], dtype: elements.DType | None = None
) -> Symbolic:
    """The array of a function's results on the elements of some operands, broadcast."""
    shape = broadcasting.common_shape(cx, [shape_of(cx, array) for array in arrays])
    arrays = [reused(cx, array) if _stretches(cx, array, shape) else array for array in arrays]

    def make(*operands: ArrayValue) -> Element:
        readers = [broadcasting.stretched(cx, array, shape) for array in operands]
        return lambda index: apply(*[read(index) for read in readers])

    return result(cx, shape, arrays, make, aligned=True, dtype=dtype)
