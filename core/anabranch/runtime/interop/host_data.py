"""Reads the caller's data as a NumPy array: in order with queued work, and with nothing dropped on the way."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from anabranch import dtypes
from anabranch.errors import Error, UnsupportedError
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import DType
from anabranch.runtime.interop import frameworks, producers
from anabranch.runtime.memory import host_borrows

Host: TypeAlias = np.ndarray[Any, Any]
"""An array on the host."""

_SCALARS = (int, float, complex, str, bytes, np.generic)


def read(data: Any, dtype: DType | None = None) -> Host:
    """The data's values once the queued work that writes them is done. The result may be the data's own memory."""
    if type(data) is np.ndarray:
        host_borrows.await_turn(data, writing=False)
    elif not isinstance(data, _SCALARS):
        data = unwrapped(data)
        for part in _arrays_in(data) if isinstance(data, list | tuple) else (data,):
            refuse_masked(part)
            if host_borrows.busy_pools() and producers.offers_numpy(part):
                host_borrows.await_turn(converted(part), writing=False)
    return converted(data, dtype)


def converted(data: Any, dtype: DType | None = None) -> Host:
    """The data as `np.asarray` gives it, but rounded only once to bfloat16."""
    if dtype is None or not dtypes.is_bfloat16(dtype):
        return _asking_numpy(np.asarray, data, dtype)
    given = converted(data)
    if given.dtype == dtype:
        return given
    return dtypes.to_bfloat16(given if given.dtype.kind in "iuf" else converted(data, np.dtype(np.float64)))


def _asking_numpy(convert: Callable[..., Host], data: Any, dtype: DType | None = None) -> Host:
    """The result of one of NumPy's conversions, with its complaints as our errors."""
    try:
        return convert(data, dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        if isinstance(error, Error):
            raise
        frameworks.refuse_tracer(data)
        builtin = next(kind for kind in (TypeError, ValueError, OverflowError, RuntimeError) if isinstance(error, kind))
        raise Error.also(builtin)(f"this cannot be an array's data: {error}", code="bad-data") from None


def offered(obj: Any, *, in_place: bool = False) -> Host | None:
    """The array of an object that has DLPack or CUDA's array interface, or None if that is on a device.

    What its library will not share, such as Arrow's packed bools, is read-only if NumPy can get it in another way.
    """
    try:
        return producers.host_array(obj, in_place=in_place)
    except UnsupportedError as refusal:
        if frameworks.is_tensor(obj) or not producers.offers_numpy(obj):
            raise
        try:
            host = shown(obj).view()
        except Error:
            raise refusal from refusal.__cause__
    host.flags.writeable = False
    return host


def is_array_like(obj: Any) -> bool:
    """Whether NumPy gets an array from the object without iterating over it, and it is not a number or a class."""
    return not isinstance(obj, (*_SCALARS, type)) and producers.offers_numpy(obj)


def shown(obj: Any) -> Host:
    """The array that an array-like object gives NumPy, which may be a copy. A mask is kept."""
    host = _asking_numpy(np.asanyarray, obj)
    if frameworks.is_pandas_index(obj):
        host = host.view()
        host.flags.writeable = False
    return host


def is_own_memory(obj: Any, host: Host) -> bool:
    """Whether the array that an object gave NumPy is a view. If it is a copy, the next lies elsewhere."""
    first, second = host.__array_interface__, shown(obj).__array_interface__
    return not host.size or (first["data"][0], first["strides"]) == (second["data"][0], second["strides"])


def is_masked_array(data: object) -> bool:
    return isinstance(data, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def refuse_masked(data: Any) -> None:
    """Raise if it is a masked array that hides an element."""
    if is_masked_array(data) and not data.dtype.names and np.any(data.mask):
        hint = "pass its .filled(value), or its .data and its .mask as two arrays"
        raise Error.also(TypeError)("an Array cannot honour the mask of a masked array", code="bad-data", hint=hint)


def unwrapped(data: Any) -> Any:
    """A view of what NumPy could get only through DLPack, or not as PyTorch shows it; and otherwise the data."""
    if frameworks.is_tensor(data) or (hasattr(data, "__dlpack_device__") and not producers.offers_numpy(data)):
        host = producers.host_array(data)
        return data if host is None else host
    return data


def _arrays_in(items: Sequence[Any]) -> Iterator[Any]:
    """The arrays in nested lists. One number shows that its whole level is numbers, or else is ragged."""
    for _ in range(layouts.MAX_DIMENSIONS):
        if not items or isinstance(items[0], _SCALARS):
            return
        if not {list, tuple}.issuperset(map(type, items)):
            yield from (item for item in items if not isinstance(item, list | tuple))
            items = [item for item in items if isinstance(item, list | tuple)]
        if items and items[0] and isinstance(items[0][0], _SCALARS):
            return
        items = list(itertools.chain.from_iterable(items))
