"""Sharing memory with other libraries, with no copy: DLPack both ways, and NumPy's and CUDA's array interfaces."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from anabranch import dtypes
from anabranch.errors import CallSite, Error, UnsupportedError, user_site
from anabranch.runtime.arrays import transfers
from anabranch.runtime.arrays.storage import Lease, Storage
from anabranch.runtime.arrays.views import DType, View, require_dtype
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import Layout, Shape
from anabranch.runtime.discovery import device_state
from anabranch.runtime.discovery.device_state import DeviceLike
from anabranch.runtime.faults.records import DLPACK_HOST, is_host_addressed
from anabranch.runtime.handles.devices import Context, resolve
from anabranch.runtime.interop import cuda_interface, dlpack, producers
from anabranch.runtime.interop.dlpack import Described
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.memory import host_borrows
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.commands import SIGNAL
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.submission import current_lane, enqueue
from anabranch.spi import AddressedDriver, ExternalStreamDriver, MarkOptions

V = TypeVar("V", bound=View)

DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
_NO_ORDERING, _LEGACY_STREAM = -1, 1


def dlpack_device(context: Context) -> tuple[int, int]:
    """Where an export lies. Memory that has no address is exported as a copy on the host."""
    driver = context._engine.driver
    return driver.dlpack_device if isinstance(driver, AddressedDriver) else (DLPACK_HOST, 0)


def describe(view: View, lease: Lease) -> Described:
    """The view's memory, which stays valid while the result lives."""
    interface = {
        "version": 3,
        "data": (lease.context._pool.expose(lease) + view._byte_offset, view._storage.readonly),
        "shape": view._shape,
        "strides": tuple(stride * view._dtype.itemsize for stride in view._strides),
        "typestr": view._dtype.str,
    }
    return Described(interface, lease)


def export(
    view: View, stream: Any, max_version: tuple[int, int] | None, dl_device: tuple[int, int] | None, copy: bool | None
) -> object:
    """`__dlpack__`."""
    current.refuse_in_flow("handing an array to another library")
    context = view._lease().context
    here = dlpack_device(context)
    wanted = here if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if wanted != here or not isinstance(context._engine.driver, AddressedDriver):
        if wanted[0] != DLPACK_HOST or copy is False:
            raise UnsupportedError.also(BufferError)(
                f"an array on {context.device} cannot be shared with DLPack device {wanted}",
                code="cannot-share",
                hint="use .numpy() for a copy on the host",
            )
        return dlpack.produce(transfers.to_host(view), (DLPACK_HOST, 0), max_version, copied=True)
    if copy is None:  # A capsule of the older form could not say that it is read-only.
        copy = view._storage.readonly and (max_version is None or max_version[0] < 1)
    if copy:
        view = transfers.compact(view)
    lease = view._lease()
    _order_consumer(lease, view, stream)
    try:
        return dlpack.produce(describe(view, lease), here, max_version, copied=copy)
    except BufferError as error:
        raise UnsupportedError.also(BufferError)(str(error), code="cannot-share") from None


def _order_consumer(lease: Lease, view: View, stream: Any) -> None:
    """Put the consumer's work after ours, and the next use of the memory after the consumer's."""
    engine, driver = lease.engine, lease.engine.driver
    if is_host_addressed(driver) or not isinstance(driver, ExternalStreamDriver):
        transfers.fence(engine, view).synchronize()
    elif stream == _NO_ORDERING:
        lease.context._pool.note_consumer(lease, None)
    else:
        handle = _LEGACY_STREAM if stream is None else stream
        with contextlib.closing(driver.external_queue(handle)) as consumer:
            batch = transfers.fence(engine, view).batch
            if batch is not None and (mark := batch.mark) is not None:
                consumer.wait(mark)
        lease.context._pool.note_consumer(lease, handle)


def cuda_interface(view: View) -> dict[str, Any]:
    """`__cuda_array_interface__`. The consumer must hold the array, and wait for the stream that this names."""
    context = view._storage.context
    if dlpack_device(context)[0] != DLPACK_CUDA:
        raise AttributeError(f"an array on {context.device} has no __cuda_array_interface__")
    lease = view._lease()
    point = transfers.fence(lease.engine, view)
    stream = _own_stream(lease.engine)
    if stream is None:
        point.synchronize()
    else:
        current_lane(lease.engine).timeline.named_by.add(lease)
        context._pool.note_consumer(lease, None)
    interface = describe(view, lease).__array_interface__
    address = interface["data"][0] if view._size else 0
    return {**interface, "data": (address, view._storage.readonly), "stream": stream}


def _own_stream(engine: Engine) -> int | None:
    driver = engine.driver
    return (
        driver.stream_handle(current_lane(engine).timeline.queue) if isinstance(driver, ExternalStreamDriver) else None
    )


def borrow(context: Context, host: Host, kind: type[V], site: CallSite | None = None) -> V | None:
    """A view of host memory in place, or None if the device cannot use it as it is."""
    if not is_host_addressed(context._engine.driver):
        return None
    interface = host.__array_interface__
    host_borrows.await_turn(host, writing=not interface["data"][1], apart_from=context._pool)
    return _wrap(context, interface, host, kind, site)


def import_from_device(obj: Any, device: DeviceLike, kind: type[V], *, in_place: bool = False) -> V:
    """A view of the device memory that `producers.take` gives, after its producer's pending work."""
    current.refuse_in_flow("importing another library's array")
    if producers.has_only_cuda_interface(obj):
        view = _import_cuda_interface(obj, device, kind)
    else:
        context = _context_for(producers.device_of(obj), device)
        context._engine.check_open()
        memory = producers.take(obj, _own_stream(context._engine), in_place=in_place)
        view = _aligned(_wrap(context, memory.__array_interface__, memory, kind))
    # Only the current stream waits for the producer. This passes that on to whichever stream uses the array.
    transfers.fence(view._lease().engine, view)
    return view


def _aligned(view: V | None) -> V:
    if view is None:
        message = "this memory is not aligned to its elements, or not in this machine's byte order"
        raise UnsupportedError.also(BufferError)(message, code="cannot-share")
    return view


def _import_cuda_interface(obj: Any, device: DeviceLike, kind: type[V]) -> V:
    """The interface does not say which GPU the memory is on, but only the right one's driver will borrow it."""
    interface, stream = cuda_interface.read(obj)
    refusal: Error = UnsupportedError.also(BufferError)(
        f"this {type(obj).__name__} is in CUDA memory, which {resolve(device).device} cannot use",
        code="cannot-share",
        hint="move it to the host first",
    )
    for context in _cuda_contexts(device):
        try:
            view = _aligned(_wrap(context, interface, obj, kind))
        except BufferError as error:
            refusal = error if isinstance(error, Error) else refusal
            continue
        if stream is not None:
            _follow(context._engine, stream)
        return view
    raise refusal


def _cuda_contexts(device: DeviceLike) -> Iterator[Context]:
    """The one that is named or current and then, unless one is named, those of the other GPUs."""
    first = resolve(device)
    if dlpack_device(first)[0] == DLPACK_CUDA:
        yield first
    for other in device_state.each_device() if device is None else ():
        is_candidate = other is not first.device and "dlpack" in other.capabilities and other._priority >= 0
        if is_candidate and dlpack_device(other.context)[0] == DLPACK_CUDA:
            yield other.context


def _follow(engine: Engine, stream: int) -> None:
    """Make the current stream wait for the work now on another library's."""
    assert isinstance(engine.driver, ExternalStreamDriver)
    producer = engine.driver.external_queue(stream)
    try:
        mark = producer.mark(MarkOptions())
    finally:
        producer.close()
    enqueue(engine, SIGNAL, (), (), user_site(), lambda batch: batch.timeline.queue.wait(mark), current_lane(engine))


def _context_for(where: tuple[int, int], device: DeviceLike) -> Context:
    context = resolve(device)
    if where[0] == _DLPACK_CUDA_MANAGED:  # Any GPU can use it.
        where = dlpack_device(context) if dlpack_device(context)[0] == DLPACK_CUDA else (DLPACK_CUDA, where[1])
    if dlpack_device(context) == where:
        return context
    for candidate in device_state.each_device() if device is None else ():
        if (
            "dlpack" in candidate.capabilities
            and candidate.index == where[1]
            and dlpack_device(candidate.context) == where
        ):
            return candidate.context
    message = f"memory on DLPack device {where} cannot be used on {context.device}"
    raise UnsupportedError.also(BufferError)(message, code="cannot-share", hint="move it to the host first")


@functools.lru_cache(maxsize=1024)
def _geometry(typestr: str, shape: Shape, steps: Shape | None) -> tuple[DType, Shape | None, int, int]:
    """The dtype; the strides, unless no view can have them; and the bounds, in bytes from the first element."""
    given = np.dtype(typestr)
    dtype = dtypes.resolve(given)
    size = dtype.itemsize
    if not given.isnative or (steps and any(step % size for step in steps)):
        return dtype, None, 0, 0
    strides = layouts.contiguous(shape).strides if steps is None else tuple(step // size for step in steps)
    low, high = layouts.bounds(Layout(0, shape, strides))
    return dtype, strides, low * size, high * size


def _wrap(
    context: Context, interface: dict[str, Any], owner: object, kind: type[V], site: CallSite | None = None
) -> V | None:
    (address, readonly), shape = interface["data"], interface["shape"]
    dtype, strides, low, high = _geometry(interface["typestr"], shape, interface["strides"])
    require_dtype(context, dtype)
    if 0 in shape:
        return kind._over(Storage(context._pool.lease(context, 0), readonly=readonly), dtype, layouts.contiguous(shape))
    if strides is None or address % dtype.itemsize:
        return None
    start, stop = address + low, address + high
    lease, base = context._pool.exposed_at(start, stop) or (_foreign_lease(context, start, stop, owner), start)
    layout = Layout((address - base) // dtype.itemsize, shape, strides)
    return kind._over(Storage(lease, readonly=readonly, made=site), dtype, layout)


def _foreign_lease(context: Context, start: int, stop: int, owner: object) -> Lease:
    engine = context._engine
    assert isinstance(engine.driver, AddressedDriver)
    engine.check_open()
    lease = Lease(context, engine, stop - start)
    lease.buffer, lease.foreign = engine.driver.borrow(start, stop - start), True
    lease.allocation.base, lease.allocation.owner = start, owner
    context._pool.admit(lease.allocation)
    return lease
