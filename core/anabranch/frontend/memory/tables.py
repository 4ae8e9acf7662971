"""Constant tables: the arrays whose contents are compiled into a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch import ir
from anabranch.frontend import limits
from anabranch.frontend.memory.strided_views import ArrayRegistry, BaseArray, StridedView, whole
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.emitter import Emitter
from anabranch.frontend.numbers.promotion import complex_dtype, element_dtype, stored_type
from anabranch.ir import Type

_NARROWER = {Type.I64: Type.I32, Type.U64: Type.U32}


def table(
    cx: Emitter, registry: ArrayRegistry, contents: np.ndarray[Any, Any], element: Type, name: str, weak: bool = False
) -> StridedView:
    """A constant array."""
    base = registry.add(BaseArray(name, _memory(cx, registry, contents, element, name), element.dtype, contents.ndim))
    base.weak = weak
    return whole(base, contents.shape)


def _memory(
    cx: Emitter, registry: ArrayRegistry, contents: np.ndarray[Any, Any], element: Type, name: str
) -> ir.Memory:
    """The memory of a table, which joins the kernel only if it is indexed at run time."""
    storage = element
    if (element.bits < 32 and not cx.supports(element)) or (element is Type.I64 and _fits(contents, Type.I32)):
        storage = Type.I32
    with np.errstate(over="ignore"):
        data = contents.astype(storage.dtype.newbyteorder("<")).tobytes() or bytes(storage.nbytes)
    fresh = ir.Memory(ir.Space.CONSTANT, storage, name, len(data) // storage.nbytes, data)
    return registry.tables.setdefault((storage, data), fresh)


def from_numpy(cx: Emitter, registry: ArrayRegistry, value: np.ndarray[Any, Any], name: str) -> StridedView:
    """The table of a NumPy array that the kernel names. The kernel depends on its contents."""
    if value.nbytes > limits.TABLE_BYTES:
        raise too_large(cx, f"`{name}` has {value.nbytes} bytes, and a constant table may have 64 KiB")
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
        message = f"`{name}` is a masked array, and a table has no mask"
        raise cx.error(code="unsupported-type", message=message, hint="use its .filled()")
    if type(value) not in (np.ndarray, np.memmap, np.matrix, np.recarray):
        advice = f"convert `{name}` outside the kernel, with np.asarray(x)"
        user_classes.warn_if_defined(cx, type(value), ("__getitem__", "__iter__", "__len__"), advice)
    dtype = constant_dtype(cx, value, name)
    shape, given, data = cx.dependencies.read(name, "contents", value)
    element = stored_type(dtype)
    with np.errstate(over="ignore"):
        contents = np.frombuffer(data, given).astype(dtype).view(element.dtype)
    base = registry.add(BaseArray(name, _memory(cx, registry, contents, element, name), dtype, len(shape)))
    base.has_rows = not isinstance(value, np.matrix)
    return whole(base, shape)


def too_large(cx: Emitter, message: str) -> Exception:
    """The error for a constant that is too large to compile in."""
    return cx.error(code="table-too-large", message=message, hint="pass it to the kernel as an array argument")


def constant_dtype(cx: Emitter, value: np.ndarray[Any, Any], name: str) -> np.dtype[Any]:
    """The dtype of a NumPy constant. NumPy makes its widest types unasked, so those become the kernel's own types."""
    dtype = element_dtype(cx, value.dtype)
    type_ = stored_type(dtype)
    if type_ is Type.F64:
        return complex_dtype(cx.float_type) if dtype.kind == "c" else cx.float_type.dtype
    if type_ in _NARROWER and not cx.supports(type_):
        return (_NARROWER[type_] if _fits(value, _NARROWER[type_]) else cx.require(type_, f"`{name}`")).dtype
    return dtype


def _fits(values: np.ndarray[Any, Any], type_: Type) -> bool:
    return bool(np.all((values >= type_.lowest) & (values <= type_.highest)))
