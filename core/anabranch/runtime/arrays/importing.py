"""Uses other libraries' memory in place: through DLPack, and NumPy's and CUDA's array interfaces."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from anabranch import dtypes
from anabranch.errors import CallSite, Error, UnsupportedError, user_site
from anabranch.runtime.arrays import transfers
from anabranch.runtime.arrays.exporting import DLPACK_CUDA, dlpack_device, stream_handle
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.arrays.views import View, require_dtype
from anabranch.runtime.base import layouts
from anabranch.runtime.base.drivers import is_host_addressed
from anabranch.runtime.base.layouts import DType, Layout, Shape
from anabranch.runtime.discovery import device_state
from anabranch.runtime.handles.devices import Context, DeviceLike, device_of, engine_of, pool_of, resolve, state_of
from anabranch.runtime.interop import cuda_interface, producers
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.memory import host_borrows
from anabranch.runtime.memory.lease import Lease
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.commands import SIGNAL
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.submission import current_stream_state, enqueue
from anabranch.spi import AddressedDriver, ExternalStreamDriver, MarkOptions

_DLPACK_CUDA_MANAGED = 13


def borrow(context: Context, host: Host, site: CallSite | None = None) -> View | None:
    """A view of host memory in place, or None if the device cannot use it as it is."""
    if not is_host_addressed(engine_of(context).driver):
        return None
    interface = host.__array_interface__
    host_borrows.await_turn(host, writing=not interface["data"][1], apart_from=pool_of(context))
    return _wrap(context, interface, host.dtype, host, site)


def import_from_device(obj: Any, device: DeviceLike, *, in_place: bool = False) -> View:
    """A view of the device memory that `producers.take` gives, after its producer's pending work."""
    current.refuse_in_flow("importing another library's array", "foreign array")
    if producers.has_only_cuda_interface(obj):
        view = _import_cuda_interface(obj, device)
    else:
        context = _context_for(producers.dlpack_device_of(obj), device)
        engine_of(context).check_open()
        memory = producers.take(obj, stream_handle(engine_of(context)), in_place=in_place)
        view = _aligned(_wrap(context, memory.__array_interface__, memory.dtype, memory))
    # Only the current stream waits for the producer. This passes that on to whichever stream uses the array.
    transfers.fence(view.lease().engine, view)
    return view


def _aligned(view: View | None) -> View:
    if view is None:
        message = "this memory is not aligned to its elements, or not in this machine's byte order"
        raise UnsupportedError.also(BufferError)(message, code="cannot-share")
    return view


def _import_cuda_interface(obj: Any, device: DeviceLike) -> View:
    """A view of `__cuda_array_interface__` memory. That names no GPU, but only the right one will borrow it."""
    interface, dtype, stream = cuda_interface.read(obj)
    refusal: Error = UnsupportedError.also(BufferError)(
        f"this {type(obj).__name__} is in CUDA memory, which {resolve(device).device} cannot use",
        code="cannot-share",
        hint="move it to the host first",
    )
    for context in _cuda_contexts(device):
        try:
            view = _aligned(_wrap(context, interface, dtype, obj))
        except BufferError as error:
            refusal = error if isinstance(error, Error) else refusal
            continue
        if stream is not None:
            _follow(engine_of(context), stream)
        return view
    raise refusal


def _cuda_contexts(device: DeviceLike) -> Iterator[Context]:
    """The contexts to try: the one that is named or current and then, unless one is named, those of the other GPUs."""
    first = resolve(device)
    if dlpack_device(first)[0] == DLPACK_CUDA:
        yield first
    for other in map(device_of, device_state.each_device()) if device is None else ():
        is_candidate = other is not first.device and "dlpack" in other.capabilities and state_of(other).priority >= 0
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
    enqueue(
        engine, SIGNAL, (), (), user_site(), lambda batch: batch.timeline.queue.wait(mark), current_stream_state(engine)
    )


def _context_for(where: tuple[int, int], device: DeviceLike) -> Context:
    context = resolve(device)
    if where[0] == _DLPACK_CUDA_MANAGED:  # Any GPU can use it.
        where = dlpack_device(context) if dlpack_device(context)[0] == DLPACK_CUDA else (DLPACK_CUDA, where[1])
    if dlpack_device(context) == where:
        return context
    for candidate in map(device_of, device_state.each_device()) if device is None else ():
        if (
            "dlpack" in candidate.capabilities
            and candidate.index == where[1]
            and dlpack_device(candidate.context) == where
        ):
            return candidate.context
    message = f"memory on DLPack device {where} cannot be used on {context.device}"
    raise UnsupportedError.also(BufferError)(message, code="cannot-share", hint="move it to the host first")


@functools.lru_cache(maxsize=1024)
def _geometry(given: DType, shape: Shape, steps: Shape | None) -> tuple[DType, Shape | None, int, int]:
    """The dtype; the strides, unless no view can have them; and the bounds, in bytes from the first element."""
    dtype = dtypes.resolve(given)
    size = dtype.itemsize
    if not given.isnative or (steps and any(step % size for step in steps)):
        return dtype, None, 0, 0
    strides = layouts.contiguous(shape).strides if steps is None else tuple(step // size for step in steps)
    low, high = layouts.bounds(Layout(0, shape, strides))
    return dtype, strides, low * size, high * size


def _wrap(
    context: Context, interface: dict[str, Any], given: DType, owner: object, site: CallSite | None = None
) -> View | None:
    (address, readonly), shape = interface["data"], interface["shape"]
    dtype, strides, low, high = _geometry(given, shape, interface["strides"])
    require_dtype(context, dtype)
    if 0 in shape:
        return View(Storage(pool_of(context).lease(context, 0), readonly=readonly), dtype, layouts.contiguous(shape))
    if strides is None or address % dtype.itemsize:
        return None
    start, stop = address + low, address + high
    lease, base = pool_of(context).exposed_at(start, stop) or (_foreign_lease(context, start, stop, owner), start)
    layout = Layout((address - base) // dtype.itemsize, shape, strides)
    return View(Storage(lease, readonly=readonly, made=site), dtype, layout)


def _foreign_lease(context: Context, start: int, stop: int, owner: object) -> Lease:
    engine = engine_of(context)
    assert isinstance(engine.driver, AddressedDriver)
    engine.check_open()
    lease = Lease(context, engine, stop - start)
    lease.buffer, lease.foreign = engine.driver.borrow(start, stop - start), True
    lease.allocation.base, lease.allocation.owner = start, owner
    pool_of(context).admit(lease.allocation)
    return lease
