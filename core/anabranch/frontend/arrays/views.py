"""The functions that rearrange an array's axes, and copy nothing where NumPy copies nothing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from anabranch import ir
from anabranch.frontend.arrays import subscripts
from anabranch.frontend.arrays.operands import (
    as_array,
    axes_argument,
    axis_argument,
    call,
    integer,
    items_of,
    shape_of,
    spelled,
    with_methods,
)
from anabranch.frontend.memory import indexing
from anabranch.frontend.numbers.promotion import coerce
from anabranch.frontend.numbers.representation import Scalar
from anabranch.frontend.values.host_objects import NONE
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.array_values import SymbolicArray
from anabranch.frontend.values.ndarrays.ndarray import ArrayValue, Shape
from anabranch.frontend.values.ndarrays.new_arrays import constant_shape
from anabranch.frontend.values.ndarrays.small_arrays import SmallArray
from anabranch.frontend.values.scalars.number_values import ZERO, SymbolicNumber
from anabranch.frontend.values.symbolic import Symbolic, Translator

_ALL = slice(None)


def _held(cx: Translator, value: Symbolic) -> SmallArray | SymbolicArray:
    array = as_array(cx, value).kept(cx)
    assert isinstance(array, SmallArray | SymbolicArray)
    return array


def _permuted(cx: Translator, array: SmallArray | SymbolicArray, axes: Sequence[int]) -> ArrayValue:
    if isinstance(array, SmallArray):
        return array.viewed(array.items(cx).transpose(axes))
    view = array.view
    return array.viewed(cx, view.offset, [view.shape[axis] for axis in axes], [view.strides[axis] for axis in axes])


def _transpose(cx: Translator, a: Symbolic, /, *order: Symbolic, axes: Symbolic = NONE) -> Symbolic:
    array = _held(cx, a)
    given = [item for each in order or [axes] if each.host is not None for item in items_of(cx, each)]
    permutation = [axis_argument(cx, axis, array.ndim) for axis in given] or list(range(array.ndim))[::-1]
    if sorted(permutation) != list(range(array.ndim)):
        raise cx.error(code="bad-call", message=f"the axes must name each of the array's {array.ndim} once")
    return _permuted(cx, array, permutation)


def _swap_axes(cx: Translator, a: Symbolic, axis1: Symbolic, axis2: Symbolic) -> Symbolic:
    array = _held(cx, a)
    first, second = (axis_argument(cx, axis, array.ndim) for axis in (axis1, axis2))
    return _permuted(cx, array, [{first: second, second: first}.get(axis, axis) for axis in range(array.ndim)])


def _flip(cx: Translator, m: Symbolic, axis: Symbolic = NONE) -> Symbolic:
    array = _held(cx, m)
    axes = axes_argument(cx, axis, array.ndim)
    return subscripts.view_of(cx, array, [slice(None, None, -1) if k in axes else _ALL for k in range(array.ndim)])


def _expand_dims(cx: Translator, a: Symbolic, axis: Symbolic) -> Symbolic:
    array = _held(cx, a)
    ndim = array.ndim + len(items_of(cx, axis))
    axes = axes_argument(cx, axis, ndim)
    return subscripts.view_of(cx, array, [None if k in axes else _ALL for k in range(ndim)])


def _squeeze(cx: Translator, a: Symbolic, axis: Symbolic = NONE) -> Symbolic:
    array = _held(cx, a)
    axes = axes_argument(cx, axis, array.ndim)
    lengths = constant_shape(cx, tuple([array.shape[k] for k in axes]), f"the shape of `{array.name}`")
    if axis.host is not None and set(lengths) - {1}:
        raise cx.error(code="bad-shape", message="only an axis of length 1 can be squeezed out")
    dropped = [k for k, length in zip(axes, lengths, strict=True) if length == 1]
    found = subscripts.view_of(cx, array, [0 if k in dropped else _ALL for k in range(array.ndim)])
    return found if found.ndim else found.in_memory(cx)


def diagonal(cx: Translator, a: Symbolic, offset: Symbolic = ZERO) -> ArrayValue:
    """The handler of `np.diagonal`."""
    array, k = _held(cx, a), cx.extent(offset, "the offset of a diagonal")
    if array.ndim != 2:
        raise cx.error(code="bad-operand", message=f"a diagonal needs a 2-D array, not {array.describe()}")
    if isinstance(array, SmallArray):
        return array.viewed(array.items(cx).diagonal(k))
    part = subscripts.view_of(cx, array, [slice(max(-k, 0), None), slice(max(k, 0), None)])
    assert isinstance(part, SymbolicArray)
    length = integer(cx, call(cx, min, *map(SymbolicNumber, shape_of(cx, part))), "a length")
    return part.viewed(cx, part.view.offset, [length], [indexing.add(cx, *part.view.strides)])


def _reshape(cx: Translator, a: Symbolic, /, *extents: Symbolic, shape: Symbolic = NONE) -> Symbolic:
    given = [item for each in extents or [shape] for item in items_of(cx, each)]
    return reshaped(cx, a, tuple([integer(cx, extent, "a shape") for extent in given]))


def reshaped(cx: Translator, value: Symbolic, shape: Shape) -> ArrayValue:
    """An array with another shape, of which one extent may be -1: a view if it can be, and otherwise a copy."""
    array = _held(cx, value)
    if isinstance(array, SymbolicArray) and array.ndim == 1:
        return _split(cx, array, shape)
    old = constant_shape(cx, array.shape, f"the shape of `{array.name}`")
    wanted = constant_shape(cx, shape, "the new shape")
    try:
        new = np.broadcast_to(False, old).reshape(wanted).shape
    except ValueError:
        message = f"an array of the shape {old} cannot be given the shape {wanted}"
        raise cx.error(code="bad-shape", message=message) from None
    if isinstance(array, SmallArray):
        items = array.items(cx)
        if np.may_share_memory(items, found := items.reshape(new)) or not items.size:
            return array.viewed(found) if new else array.viewed(found).in_memory(cx)
    elif (strides := _strides_for(old, constant_shape(cx, array.view.strides, "its layout"), new)) is not None:
        cx.extents.reshaped.update(base.path for base in array.view.bases)
        return array.viewed(cx, array.view.offset, new, strides)
    return reshaped(cx, call(cx, np.copy, array), new)


def _strides_for(shape: Sequence[int], strides: Sequence[int], new: Sequence[int]) -> list[int] | None:
    """The strides of a view with the new shape, if there is one."""
    runs: list[tuple[int, int]] = []  # the length and the stride of each run of axes that are evenly spaced
    for extent, stride in zip(shape, strides, strict=True):
        if runs and runs[-1][1] == extent * stride:
            runs[-1] = (runs[-1][0] * extent, stride)
        elif extent != 1:
            runs.append((extent, stride))
    found: list[int] = []
    left, stride = 1, 0
    for extent in new if 0 not in new else ():
        if left == 1 and extent != 1:
            left, stride = runs.pop(0)
        if left % extent:
            return None
        left //= extent
        found.append(left * stride)
    return found or [0] * len(new)


def _split(cx: Translator, array: SymbolicArray, shape: Shape) -> ArrayValue:
    """A view of a 1-D array with another shape, which needs no extent while compiling."""
    (length,) = shape_of(cx, array)
    rest = [extent for extent in shape if extent != -1]
    size = indexing.product(cx, rest)
    for extent in rest:
        indexing.require(cx, (0, "<=", extent), "a shape cannot have the negative extent {}", extent)
    if len(rest) < len(shape) - 1:
        raise cx.error(code="bad-shape", message="only one extent of a shape can be -1")
    if len(rest) < len(shape):
        divisor = cx.max(coerce(cx, size, cx.index_type), 1)
        free = Scalar(cx.op(ir.Opcode.QUOT, coerce(cx, length, cx.index_type), divisor), True)
        inferred = length if size == 1 else free if (known := cx.extents.known(free)) is None else known
        shape, size = (
            tuple([inferred if extent == -1 else extent for extent in shape]),
            indexing.multiply(cx, size, inferred),
        )
    message = f"an array of {{}} elements cannot be given the shape {spelled(shape)}, which has {{}}"
    indexing.require(cx, (length, "==", size), message, length, size)
    strides = [indexing.product(cx, shape[axis + 1 :], array.view.strides[0]) for axis in range(len(shape))]
    return array.viewed(cx, array.view.offset, shape, strides)


def _ravel(cx: Translator, a: Symbolic) -> Symbolic:
    """Unlike `reshape(-1)`, this copies whatever is not packed."""
    flat = reshaped(cx, a, (-1,))
    if isinstance(flat, SmallArray):
        is_packed = flat.items(cx).flags.c_contiguous
    else:
        assert isinstance(flat, SymbolicArray)
        is_packed = cx.constant(flat.view.strides[0], "its layout") == 1 or flat.shape == (1,)
    return flat if is_packed else call(cx, np.copy, flat)


FUNCTIONS: dict[object, Handler] = with_methods(
    {
        "transpose": _transpose,
        "matrix_transpose": lambda cx, x, /: _swap_axes(cx, x, SymbolicNumber(-1), SymbolicNumber(-2)),
        "swapaxes": _swap_axes,
        "flip": _flip,
        "expand_dims": _expand_dims,
        "squeeze": _squeeze,
        "diagonal": diagonal,
        "reshape": _reshape,
        "ravel": _ravel,
        "flatten": lambda cx, a, /: call(cx, np.copy, reshaped(cx, a, (-1,))),
        "shape": lambda cx, a: as_array(cx, a).attribute(cx, "shape", "np.shape"),
        "ndim": lambda cx, a: SymbolicNumber(as_array(cx, a).ndim),
        "size": lambda cx, a: SymbolicNumber(as_array(cx, a).size(cx)),
    }
)
