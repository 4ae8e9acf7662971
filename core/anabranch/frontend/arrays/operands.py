"""Turns the arguments of NumPy's functions into arrays, axes and shapes, and makes their results."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from anabranch import ir
from anabranch.frontend import limits
from anabranch.frontend.memory import indexing
from anabranch.frontend.numbers.promotion import require_integer
from anabranch.frontend.numbers.representation import Integer, Scalar
from anabranch.frontend.values.branch_results import either
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.lazy_arrays import Eager, Element, LazyArray, computed
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Index, Read, Shape, is_array_like
from anabranch.frontend.values.ndarrays.new_arrays import (
    constant_shape,
    cost_of,
    indices,
    is_unrolled,
    new_origin,
    small_shape,
)
from anabranch.frontend.values.ndarrays.small_arrays import SmallArray, as_items, item_at, of_items
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.scalars.number_values import SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

FALSE = SymbolicNumber(False)


def call(cx: Translator, function: object, *args: Symbolic | float) -> Symbolic:
    """The result of a function of the language."""
    return cx.frames[-1].invoke(function, [x if isinstance(x, Symbolic) else SymbolicNumber(x) for x in args])


def with_methods(handlers: dict[str, Handler]) -> dict[object, Handler]:
    """The handlers of NumPy's functions of these names, and of the methods that have the same names."""
    owners = (np, np.ndarray)
    return {getattr(owner, name): handlers[name] for name in handlers for owner in owners if hasattr(owner, name)}


def as_array(cx: Translator, value: Symbolic, dtype: elements.DType | None = None) -> ArrayValue:
    """An array itself, or else the array of a number or of a sequence, with this dtype if one is given."""
    if isinstance(value, ArrayValue):
        return value
    shape, found = _nested(cx, value)
    if dtype is None:
        dtype = common_dtype(cx, [elements.dtype_of(cx, item) for item in found] or [cx.float_type.dtype])
    converted = [elements.convert(cx, item, dtype) for item in found]
    return of_items(cx, new_origin(cx), as_items(converted, shape), dtype)


def _nested(cx: Translator, value: Symbolic) -> tuple[tuple[int, ...], list[Symbolic]]:
    """The shape of nested sequences, and their numbers."""
    if isinstance(value, ArrayValue):
        shape = constant_shape(cx, value.shape, f"the shape of `{value.name}`")
        cx.expect_steps(int(np.prod(shape)))
        return shape, [value.at(cx, index) for index in indices(shape)]
    if elements.is_element(value):
        return (), [value]
    if (items := value.iterate(cx) if is_array_like(value) else None) is None:
        hint = "write a list, as in `np.array([f(k) for k in range(3)])`"
        raise cx.error(code="bad-operand", message=f"{value.describe()} cannot be made into an array", hint=hint)
    rows = [_nested(cx, item) for item in items]
    if len(shapes := list(dict.fromkeys(shape for shape, _ in rows))) > 1:
        raise cx.error(code="bad-shape", message=f"the items have the shapes {shapes[0]} and {shapes[1]}")
    return (len(rows), *(shapes[0] if rows else ())), [number for _, numbers in rows for number in numbers]


def common_dtype(cx: Translator, dtypes: Sequence[elements.DType]) -> elements.DType:
    """NumPy's dtype for elements of all these, but for a width that `float_type` or the device rules out."""
    if len(distinct := set(dtypes)) == 1:
        return dtypes[0]
    with cx.scratch():
        zeros = [elements.convert(cx, SymbolicNumber(0), dtype) for dtype in sorted(distinct, key=str)]
        total = functools.reduce(functools.partial(call, cx, operator.add), zeros)
        return elements.dtype_of(cx, total)


def operand(cx: Translator, value: Symbolic) -> ArrayValue:
    """An argument as an array that is only read, with short extents as constants. A Python number stays weak."""
    if elements.is_element(value):
        return SmallArray(as_items([value], ()), elements.dtype_of(cx, value), new_origin(cx))
    array = as_array(cx, value)
    if not array.ndim and not isinstance(array, SmallArray):
        return operand(cx, array.at(cx, ()))
    for view, _ in array.reads:
        if any(not base.has_rows or (base.is_table and base.weak) for base in view.bases):
            message = f"`{view.name}` is a tuple or an np.matrix, whose arithmetic is not that of an array"
            raise cx.error(code="bad-operand", message=message, hint="convert it outside the kernel, with np.asarray")
    for extent in array.shape:
        cx.extents.pin_if_short(extent)
    return array


def shape_of(cx: Translator, array: ArrayValue) -> Shape:
    """An array's shape, with a Python int for each extent that is known."""
    return tuple(map(cx.extents.folded, array.shape))


def result(
    cx: Translator,
    shape: Shape,
    operands: Sequence[ArrayValue],
    make: Callable[..., Element],
    *,
    aligned: bool = False,
    dtype: elements.DType | None = None,
    loops: bool = False,
) -> Symbolic:
    """The result of a function of arrays: a number if it has no axes, a small array, or else a lazy one.

    `make` takes the operands, and gives the function that emits an element. `aligned` says that this reads only the
    elements that broadcasting pairs with it, and `loops` that it indexes them in a loop.
    """

    def element(is_looped: bool) -> Element:
        return make(*[array.for_loop(cx) if is_looped and array.ndim else array for array in operands])

    if not shape:
        return element(loops)(())
    fixed, sample, cost = small_shape(cx, shape), None, 0
    if fixed is None or not 0 < math.prod(fixed) <= 4:
        sampled = [_Sampled(cx, array) for array in operands]
        with cx.scratch() as region:
            sample = make(*sampled)([0] * len(shape))
        cost = cost_of(region) + sum(array.cost for array in sampled)
    if fixed is not None and 0 not in fixed and is_unrolled(cx, fixed, cost):
        items = as_items(map(element(loops), indices(fixed)), fixed)
        own = elements.dtype_of(cx, item_at(items, [0] * len(fixed))) if dtype is None else dtype
        return of_items(cx, new_origin(cx), items, own)
    assert sample is not None
    reads = [Read(view, aligned and paired) for array in operands for view, paired in array.reads]
    own = elements.dtype_of(cx, sample) if dtype is None else dtype
    lazy = LazyArray(cx, shape, own, sample, element(True), reads, cost)
    if Eager(cx.site) not in cx.lessons:
        return lazy
    for extent in shape:
        subject = f"`{lazy.name}` reads what this statement then writes, so it is computed first, and its shape"
        cx.constant(extent, subject, "make the call that writes in a statement of its own, before or after this one")
    return lazy.kept(cx)


class _Sampled(ArrayValue):
    """An array whose every element is another's sample, so that finding a type does not repeat that one's work.

    Its `cost` is that of all the elements that have been asked for.
    """

    def __init__(self, cx: Translator, array: ArrayValue) -> None:
        self.shape, self.dtype, self._sample = array.shape, array.dtype, array.sample(cx)
        self._each = array.cost

    def at(self, cx: Translator, index: Index) -> Symbolic:
        self.cost += self._each
        return self._sample


def reused(cx: Translator, array: ArrayValue) -> ArrayValue:
    """An operand whose elements are each read several times: computed first, if that saves work and fits."""
    is_chosen = any(len(view.bases) > 1 for view, _ in array.reads)  # so that each load asks which memory it is in
    if not is_chosen and not isinstance(array, LazyArray):
        return array
    has_loops = not is_unrolled(cx, (8,), array.cost)  # which is worth compiling its shape in
    extents = [cx.extents.peek(extent)[0] if has_loops else cx.extents.known(extent) for extent in array.shape]
    room = limits.PRIVATE_BYTES - sum(memory.nbytes for memory in cx.memories if memory.space is ir.Space.PRIVATE)
    fits = None not in extents and math.prod(filter(None, extents)) * array.dtype.itemsize <= room // 2
    if not fits:
        return array
    return computed(cx, new_origin(cx), constant_shape(cx, array.shape, "a shape"), array)


def pick(cx: Translator, position: Integer, candidates: Sequence[Symbolic]) -> Symbolic:
    """The candidate at a position that is in range."""
    if not isinstance(position, Scalar):
        return candidates[position]
    chosen = candidates[0]
    for number, candidate in enumerate(candidates[1:], 1):
        chosen = choose(cx, SymbolicNumber(Scalar(cx.eq(position.value, number), True)), candidate, chosen)
    return chosen


def choose(cx: Translator, condition: Symbolic, if_true: Symbolic, if_false: Symbolic) -> Symbolic:
    """One of two values that are computed already."""
    return either(cx, condition.truth(cx), lambda: if_true, lambda: if_false)


def integer(cx: Translator, value: Symbolic, role: str) -> Integer:
    """An argument as a Python int. `role` names it, for the error."""
    number = require_integer(cx, value.as_number(cx, role), role)
    if not isinstance(number, Scalar):
        return number
    known = cx.extents.known(number)
    return Scalar(cx.convert(number.value, cx.index_type), True) if known is None else known


def items_of(cx: Translator, value: Symbolic) -> Sequence[Symbolic]:
    """The items of an argument that may be one item or a sequence of them."""
    return (value.iterate(cx) if is_array_like(value) else None) or ([] if value.python_class is tuple else [value])


def shape_argument(cx: Translator, shape: Symbolic) -> Shape:
    """The extents of a shape that the user gave. A negative one is an error."""
    extents = tuple([integer(cx, extent, "a shape") for extent in items_of(cx, shape)])
    for extent in extents:
        indexing.require(cx, (0, "<=", extent), "a shape cannot have the negative extent {}", extent)
    return extents


def axis_argument(cx: Translator, axis: Symbolic, ndim: int) -> int:
    """One axis of an array, counted from the start."""
    number = cx.constant(integer(cx, axis, "an axis"), "an axis")
    if not -ndim <= number < ndim:
        raise cx.error(code="bad-call", message=f"a {ndim}-D array has no axis {number}")
    return number % ndim


def axes_argument(cx: Translator, axis: Symbolic, ndim: int) -> list[int]:
    """The axes that `axis=` names, in its order. None names them all."""
    axes = range(ndim) if axis.host is None else [axis_argument(cx, each, ndim) for each in items_of(cx, axis)]
    if len(set(axes)) < len(axes):
        raise cx.error(code="bad-call", message="an axis is named twice")
    return list(axes)


def flag(cx: Translator, value: Symbolic, name: str) -> bool:
    """An option that must be known while compiling."""
    return bool(cx.extent(call(cx, int, value), f"`{name}`"))


def optional_dtype(cx: Translator, dtype: Symbolic) -> elements.DType | None:
    return None if dtype.host is None else elements.resolve(cx, dtype)


def spelled(shape: Iterable[Integer]) -> str:
    """A shape as a message shows it. An extent that only the run knows is a question mark."""
    extents = [str(extent) if isinstance(extent, int) else "?" for extent in shape]
    return f"({', '.join(extents)}{',' * (len(extents) == 1)})"
