"""The functions that make arrays, and those that copy to and from the host without waiting."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from anabranch import dtypes
from anabranch.errors import Error, OutOfMemoryError, builtin_of, user_site
from anabranch.runtime.arrays import importing, transfers, views
from anabranch.runtime.arrays.array import Array, array_of, unwrapped, view_of
from anabranch.runtime.base import layouts
from anabranch.runtime.base.drivers import host_bytes
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.base.layouts import DType
from anabranch.runtime.handles.devices import DeviceLike, engine_of, resolve
from anabranch.runtime.handles.streams import Event, record_at
from anabranch.runtime.interop import frameworks, host_data, producers
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.submission import current_stream_state
from anabranch.spi import PinningDriver


@in_default_mode
def asarray(data: Any, dtype: Any = None, *, device: DeviceLike = None) -> Array:
    """Copy host data, which is read before this returns. An `Array` is copied only to change its dtype or device."""
    wanted = None if dtype is None else dtypes.resolve(dtype)
    if not isinstance(data, (Array, np.ndarray)) and producers.is_offered(data):
        host = host_data.offered(data)
        data = from_dlpack(data, device=device) if host is None else host
    if isinstance(data, Array):
        array = data.to(data.context if device is None else device)
        return array if wanted is None else array.astype(wanted, copy=False)
    host = data if type(data) is np.ndarray else host_data.read(data, wanted)
    return array_of(transfers.from_host(resolve(device), host, wanted))


def from_dlpack(obj: Any, *, device: DeviceLike = None) -> Array:
    """Use another library's memory in place. Host memory is copied if the device cannot reach it."""
    if isinstance(obj, Array):
        return asarray(obj, device=device)
    host = producers.host_array(obj)
    if host is None:
        view = importing.import_from_device(obj, device)
    else:
        host_data.refuse_masked(host)
        if (flow := current.recording()) is not None and flow.is_of_function:
            raise flow.refusal("importing another library's array", "foreign array")
        context = resolve(device)
        view = importing.borrow(context, host) or transfers.mirror(context, host)
    if view.signature.foreign:
        view.lease().allocation.on_write = frameworks.write_notifier(obj)
    # Finished work holds what it borrowed until it is retired, and a loop of imports must not pile that up.
    engine = engine_of(view.storage.context)
    engine.check_open()
    engine.poll(current_stream_state(engine).timeline, seal=True)
    return array_of(view)


def empty(shape: Any, dtype: Any = np.float64, *, device: DeviceLike = None, interprocess: bool = False) -> Array:
    """An array that is not initialised. An `interprocess` one can be exported to other processes."""
    context, extents = resolve(device), layouts.as_shape(shape)
    element = dtypes.resolve(dtype)
    return array_of(views.allocate(context, extents, element, interprocess=bool(interprocess), made=user_site()))


def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: DeviceLike = None) -> Array:
    """An array of one value, whose dtype it takes unless given another."""
    if dtype is None:
        dtype = (fill_value if isinstance(fill_value, Array) else host_data.read(fill_value)).dtype
    array = empty(shape, dtype, device=device)
    transfers.assign(view_of(array), unwrapped(fill_value))
    return array


def zeros(shape: Any, dtype: Any = np.float64, *, device: DeviceLike = None) -> Array:
    return full(shape, 0, dtypes.resolve(dtype), device=device)


def ones(shape: Any, dtype: Any = np.float64, *, device: DeviceLike = None) -> Array:
    return full(shape, 1, dtypes.resolve(dtype), device=device)


def _like(model: Any, dtype: Any, device: DeviceLike) -> tuple[layouts.Shape, DType, DeviceLike]:
    """The shape, dtype and place of a new array. What is not given is the model's."""
    if isinstance(model, Array):
        device = model.context if device is None else device
    else:
        model = host_data.converted(host_data.unwrapped(model.detach()) if frameworks.is_tensor(model) else model)
    return model.shape, model.dtype if dtype is None else dtype, device


def empty_like(model: Any, dtype: Any = None, *, device: DeviceLike = None) -> Array:
    shape, dtype, device = _like(model, dtype, device)
    return empty(shape, dtype, device=device)


def full_like(model: Any, fill_value: Any, dtype: Any = None, *, device: DeviceLike = None) -> Array:
    shape, dtype, device = _like(model, dtype, device)
    return full(shape, fill_value, dtype, device=device)


def zeros_like(model: Any, dtype: Any = None, *, device: DeviceLike = None) -> Array:
    return full_like(model, 0, dtype, device=device)


def ones_like(model: Any, dtype: Any = None, *, device: DeviceLike = None) -> Array:
    return full_like(model, 1, dtype, device=device)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: DeviceLike = None) -> Array:
    """The values of `np.arange`."""
    wanted = None if dtype is None else dtypes.resolve(dtype)
    context = resolve(device)
    try:
        values = np.arange(start, stop, step, dtype=wanted)
    except (TypeError, ValueError, OverflowError, ZeroDivisionError, MemoryError) as error:
        raise Error.also(builtin_of(error))(f"this range cannot be an array: {error}", code="bad-data") from None
    return array_of(transfers.from_host(context, values, borrow=True))


def pinned(shape: Any, dtype: Any = np.float64, *, device: DeviceLike = None) -> Host:
    """An uninitialised NumPy array that `ab.copy` moves to and from that device fastest."""
    extents, element = layouts.as_shape(shape), dtypes.resolve(dtype)
    engine = engine_of(resolve(device))
    engine.check_open()
    nbytes = math.prod(extents) * element.itemsize
    if 0 < nbytes <= sys.maxsize and isinstance(engine.driver, PinningDriver):
        return np.frombuffer(host_bytes(engine.driver, nbytes), element).reshape(extents)
    try:
        return np.empty(extents, element)
    except (MemoryError, ValueError):
        raise OutOfMemoryError(f"the host has no room for {nbytes:,} more bytes", code="out-of-memory") from None


def copy(dst: Array | Host, src: Array | Host) -> Event:
    """Queue `dst[...] = src` on the current stream. A host array is borrowed until the returned event is done."""
    if isinstance(dst, Array):
        transfers.assign(view_of(dst), unwrapped(src), borrow=True)
        event = Event(dst.context)
        flow = current.recording()
        if flow is None:
            return event.record()
        flow.after_run.append(event.record)
        return event
    if not isinstance(src, Array) or not isinstance(dst, np.ndarray):
        message = f"ab.copy cannot copy from {type(src).__name__} to {type(dst).__name__}"
        raise Error.also(TypeError)(message, code="bad-data", hint="one side is an Array, and the other may be NumPy's")
    if not dst.flags.writeable:
        raise Error.also(ValueError)("the destination is read-only", code="read-only-array")
    host_data.refuse_masked(dst)
    dst = np.asarray(dst)  # A masked array cannot be viewed as bytes.
    source = view_of(src)
    layouts.broadcast(source.layout, dst.shape)
    event = Event(src.context)
    if transfers.can_receive(dst, source):
        record_at(event, transfers.begin_download(source, dst, borrow=True))
    else:
        current.refuse_in_flow("reading an array back", "values")
        transfers.download(source, dst)
    return event
