"""Brings the values of globals, closures, defaults and `Const` arguments into a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch import ir
from anabranch.frontend import limits
from anabranch.frontend.memory import indexing
from anabranch.frontend.model import user_classes
from anabranch.frontend.model.emitter import Context
from anabranch.frontend.numbers.promotion import element_type
from anabranch.frontend.values.symbolic import NUMBER_CLASSES, Origin, Subclassed, Thing, View, make_tuple, scalar
from anabranch.ir import Type

_NARROWER = {Type.I64: Type.I32, Type.U64: Type.U32}


def lift(cx: Context, value: Any, name: str) -> Thing:
    """The thing that a host value is in a kernel. `name` is what the user calls it."""
    if type(value) in NUMBER_CLASSES:
        return value
    if isinstance(value, np.generic) and not isinstance(value, str):
        if not user_classes.is_built_in(type(value)):
            advice = f"convert `{name}` outside the kernel, with np.{value.dtype.name}(x)"
            user_classes.pass_over_any(cx, type(value), user_classes.NUMBER_METHODS, advice)
        type_ = _constant_type(cx, np.asarray(value), name)
        small = type_.loaded is not type_
        return value.item() if small else scalar(ir.Const(value.item(), type_), weak=False)
    if isinstance(value, int | float):
        return Subclassed.of(value)
    if isinstance(value, tuple | np.ndarray) and not hasattr(type(value), "n_fields"):  # such as `sys.float_info`
        key = ("lifted", id(value))
        if key not in cx.memo:  # the value is kept too, so that its id stays its own
            cx.memo[key] = (value, _tuple(cx, value, name) if isinstance(value, tuple) else _array(cx, value, name))
        return cx.memo[key][1]
    return value


def table(cx: Context, contents: np.ndarray[Any, Any], element: Type, name: str, weak: bool = False) -> View:
    """A constant array. Its memory joins the kernel only if it is indexed at run time."""
    storage = element
    if (element.bits < 32 and not cx.supports(element)) or (element is Type.I64 and _fits(contents, Type.I32)):
        storage = Type.I32
    with np.errstate(over="ignore"):
        data = contents.astype(storage.dtype.newbyteorder("<")).tobytes() or bytes(storage.nbytes)
    key = ("table", storage, data)
    memory = cx.memo.setdefault(key, ir.Memory(ir.Space.CONSTANT, storage, name, len(data) // storage.nbytes, data))
    origin = cx.adopt(Origin(name, memory, element, contents.ndim))
    origin.weak = weak
    return indexing.whole(origin, contents.shape)


def _tuple(cx: Context, value: tuple[Any, ...], name: str) -> Thing:
    items = tuple(tuple.__iter__(value))
    if len(items) > limits.TUPLE_ITEMS:
        raise _too_large(cx, f"`{name}` has {len(items)} items, and a tuple may have {limits.TUPLE_ITEMS}")
    return make_tuple(type(value), [lift(cx, item, name) for item in items])


def _array(cx: Context, value: np.ndarray[Any, Any], name: str) -> View:
    if value.nbytes > limits.TABLE_BYTES:
        raise _too_large(cx, f"`{name}` has {value.nbytes} bytes, and a constant table may have 64 KiB")
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
        message = f"`{name}` is a masked array, and a table has no mask"
        raise cx.error(code="unsupported-type", message=message, hint="use its .filled()")
    if type(value) not in (np.ndarray, np.memmap, np.matrix, np.recarray):
        advice = f"convert `{name}` outside the kernel, with np.asarray(x)"
        user_classes.pass_over_any(cx, type(value), ("__getitem__", "__iter__", "__len__"), advice)
    element = _constant_type(cx, value, name)
    shape, dtype, data = cx.dependencies.read(name, "contents", value)
    view = table(cx, np.frombuffer(data, dtype).reshape(shape), element, name)
    view.origins[0].has_rows = not isinstance(value, np.matrix)
    return view


def _too_large(cx: Context, message: str) -> Exception:
    return cx.error(code="table-too-large", message=message, hint="pass it to the kernel as an array argument")


def _constant_type(cx: Context, value: np.ndarray[Any, Any], name: str) -> Type:
    """NumPy makes float64 and int64 without being asked, so constants give way to the kernel's own types."""
    type_ = element_type(cx, value.dtype)
    if type_ is Type.F64:
        return cx.float_type
    if type_ in _NARROWER and not cx.supports(type_):
        return _NARROWER[type_] if _fits(value, _NARROWER[type_]) else cx.require(type_, f"`{name}`")
    return type_


def _fits(values: np.ndarray[Any, Any], type_: Type) -> bool:
    return bool(np.all((values >= type_.lowest) & (values <= type_.highest)))
