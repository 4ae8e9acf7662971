"""Moves data: into a view from the host or another view, and out to the host."""

from __future__ import annotations

import ctypes
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from anabranch import dtypes
from anabranch.errors import CallSite, user_location, user_site
from anabranch.runtime.arrays import copy_kernels, views
from anabranch.runtime.arrays.views import View, common_engine, overlap, supports_dtype
from anabranch.runtime.base import layouts
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.base.layouts import DType
from anabranch.runtime.handles.devices import Context, pool_of
from anabranch.runtime.interop import host_data, self_overlap
from anabranch.runtime.interop.host_data import Host
from anabranch.runtime.memory import host_borrows
from anabranch.runtime.memory.lease import Lease
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.allocation import Spans
from anabranch.runtime.scheduling.commands import COPY, SIGNAL, UPLOAD, Readback
from anabranch.runtime.scheduling.completion import Completion
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.submission import current_stream_state, enqueue, submit
from anabranch.runtime.scheduling.timelines import Batch
from anabranch.spi import CopyCommand, PinningDriver

_SMALL = 64 << 10
"""The most bytes for which it is cheaper to copy host data than to wait until the device has read it."""
_Window = ctypes.c_char * _SMALL
"""Host memory from some address on, as a buffer. Only the part that a view covers is ever touched."""
_STAGING = 256 << 20
"""How many bytes of such copies, beyond the small ones, may wait in a context's queues."""
_LARGEST_PINNED = 64 << 20
"""The most bytes for which the pinned copy that a driver makes costs less than waiting for the stream."""


def assign(target: View, value: Any, *, borrow: bool = False) -> None:
    """Assign a view, host data or a number to a view. Host data is read before this returns, unless it is borrowed."""
    lease = target.writable_lease()
    if isinstance(value, View):
        if value.lease().context is not lease.context and current.recording() is None:
            layouts.broadcast(value.layout, target.shape)
            value = _carry(value, target)
        copy(target, value)
    else:
        _assign_from_host(target, lease, value, borrow)
    if lease.allocation.on_write is not None:
        lease.allocation.on_write()


@in_default_mode
def _assign_from_host(target: View, lease: Lease, value: Any, borrow: bool) -> None:
    if type(value) is np.ndarray and 0 in value.strides:
        layouts.broadcast(layouts.contiguous(value.shape), target.shape)
        value = value[self_overlap.unrepeated(value)]
    host = host_data.read(value, target.dtype)
    if host.shape and host.shape != target.shape:
        layouts.broadcast(layouts.contiguous(host.shape), target.shape)
    if not target.size:
        return
    if host.size == target.size and target.contiguous and current.recording() is None:
        _upload(target, lease, host, value, borrow)
    elif host.size == 1:
        copy_kernels.fill(target, host)
    else:
        # In a flow this upload happens now, so that each replay copies the values as they were recorded.
        staged = views.allocate(lease.context, host.shape, target.dtype, at_once=True)
        _upload(staged, staged.lease(), host, value, borrow and current.recording() is None)
        copy(target, staged)


def _carry(source: View, target: View) -> View:
    """A copy in the target's context, made through the host. It is converted where a device has both dtypes."""
    if source.dtype != target.dtype and supports_dtype(source.lease().context, target.dtype):
        source = compact(source, target.dtype)
    carried = views.allocate(target.lease().context, source.shape, source.dtype)
    assign(carried, to_host(source), borrow=True)
    return carried


def _upload(target: View, lease: Lease, host: Host, given: Any, borrow: bool) -> None:
    """Queue a write to a contiguous view. `host` may or may not be the memory of `given`."""
    engine, stream = lease.engine, current_stream_state(lease.engine)
    large = host.nbytes > _SMALL
    private = not host.flags.c_contiguous or (isinstance(given, np.ndarray) and given.dtype != host.dtype)
    in_place = (
        not private and (borrow or large) and not host_borrows.overlaps(host, target.span, pool_of(lease.context))
    )
    wait = in_place and not borrow and _would_start_now(engine, target)
    staged = not (in_place and (borrow or wait))
    if staged and large:
        _limit_staging(engine, host.nbytes)
    data = np.ascontiguousarray(host) if private or not staged else host.copy()
    reads = (host_borrows.span_of(data, pool_of(lease.context), lease),) if borrow and not staged else ()
    pinned = large and _admit_to_driver(engine, data, reads, (target.span,), "upload")
    args = lease.buffer, target.byte_offset, _bytes(data)
    batch = enqueue(engine, UPLOAD, reads, (target.span,), user_site(), args, stream)
    if wait:
        with engine.waiting("upload"):
            engine.wait(batch)
    elif pinned or (staged and large):
        _count_staging(engine, batch, host.nbytes)


def _admit_to_driver(engine: Engine, host: Host, reads: Spans, writes: Spans, reason: str) -> bool:
    """Whether the driver stages this copy. If so, any waiting is done here, since a queue is called under the lock."""
    engine.check_open()
    if not isinstance(engine.driver, PinningDriver) or not engine.driver.will_stage(_bytes(host)):
        return False
    if not _can_stage(engine, host.nbytes) or host.nbytes > _LARGEST_PINNED:
        turn = enqueue(engine, SIGNAL, reads, writes, user_site(), lambda batch: None, current_stream_state(engine))
        with engine.waiting(reason):
            engine.wait(turn)
    return True


def _count_staging(engine: Engine, batch: Batch, nbytes: int) -> None:
    engine.seal(batch)
    engine.staged.append((batch, nbytes))


def _would_start_now(engine: Engine, target: View) -> bool:
    timeline = current_stream_state(engine).timeline
    engine.check_open()
    engine.poll(timeline, seal=True)
    with engine.lock:
        engine.update_access_maps()
        return not timeline.unfinished and not target.span[0].accesses.unfinished()


def _can_stage(engine: Engine, nbytes: int) -> bool:
    with engine.lock:
        engine.staged = [(batch, size) for batch, size in engine.staged if not batch.done]
        return not engine.staged or sum(size for _, size in engine.staged) + nbytes <= _STAGING


def _limit_staging(engine: Engine, nbytes: int) -> None:
    engine.check_open()
    while not _can_stage(engine, nbytes):
        for oldest, _ in engine.staged[:1]:
            with engine.waiting("upload"):
                engine.wait(oldest)


def _bytes(host: Host) -> memoryview:
    return host.reshape(-1).view(np.uint8).data


def copy(target: View, source: View) -> None:
    """Copy within a context, broadcasting and converting. Views that overlap act as if the source were read first."""
    common_engine((target, source))
    lease, origin = target.writable_lease(), source.lease()
    layout = layouts.broadcast(source.layout, target.shape)
    same_dtype = target.dtype == source.dtype
    if not target.size:
        return
    if overlap(target, source) or (lease is origin and not same_dtype):
        copy(target, compact(source))
    elif same_dtype and target.size == source.size and target.contiguous and source.contiguous:
        nbytes = target.size * target.dtype.itemsize
        command = CopyCommand(lease.buffer, target.byte_offset, origin.buffer, source.byte_offset, nbytes)
        submit(lease.engine, COPY, (source.span,), (target.span,), user_site(), command)
    else:
        if source.dtype.kind == "c" and target.dtype.kind not in "cb":
            _warn_of_lost_parts(source.dtype, target.dtype)
        copy_kernels.copy(target, source, layout)


def _warn_of_lost_parts(source: DType, target: DType) -> None:
    message, place = f"converting {source} to {target} discards the imaginary part", user_location()
    filename, lineno = ("<unknown>", 0) if place is None else (place.filename, place.lineno)
    warnings.warn_explicit(message, np.exceptions.ComplexWarning, filename, lineno)


def from_host(context: Context, host: Host, dtype: DType | None = None, *, borrow: bool = False) -> View:
    """A new view with a copy of host data."""
    result = views.allocate(context, host.shape, dtypes.resolve(host.dtype) if dtype is None else dtype)
    assign(result, host, borrow=borrow)
    return result


def mirror(context: Context, host: Host) -> View:
    """A copy that is read-only if the original is, and in which elements that share memory still do."""
    elements, layout = self_overlap.condensed(host)
    copied = from_host(context, elements)
    copied.storage.readonly = host.__array_interface__["data"][1]
    return copied.with_layout(layout)


def compact(source: View, dtype: DType | None = None) -> View:
    """A contiguous copy."""
    result = views.allocate(source.lease().context, source.shape, source.dtype if dtype is None else dtype)
    copy(result, source)
    return result


def can_receive(host: Host, source: View) -> bool:
    """Whether the device can write the view's elements straight into this array."""
    return host.flags.c_contiguous and host.dtype == source.dtype and host.shape == source.shape


def begin_download(source: View, host: Host, *, borrow: bool = False) -> Completion:
    """Queue a read into an array that `can_receive` the view. If it is borrowed, other work may be using it."""
    current.refuse_in_flow("reading an array back", "values")
    lease = source.lease()
    pool = pool_of(lease.context)
    if borrow:
        host_borrows.await_turn(host, writing=True, apart_from=pool)
    direct = source.contiguous and not (borrow and host_borrows.overlaps(host, source.span, pool))
    packed = source if direct else compact(source)
    origin, readback = packed.lease(), Readback()
    args = (origin.buffer, packed.byte_offset, _bytes(host)) if source.size else None
    reads = (source.span,) if packed is source else (source.span, packed.span)
    writes = (host_borrows.span_of(host, pool, lease),) if borrow and source.size else ()
    pinned = host.nbytes > _SMALL and _admit_to_driver(lease.engine, host, reads, writes, "download")
    batch = enqueue(lease.engine, readback, reads, writes, user_site(), args, current_stream_state(lease.engine))
    if pinned:
        _count_staging(lease.engine, batch, host.nbytes)
    return Completion(lease.engine, batch, readback=readback)


def to_host(source: View) -> Host:
    """A fresh copy on the host. It waits, and raises faults."""
    host = _read_in_place(source, source.lease())
    if host is None:
        host = np.empty(source.shape, source.dtype)
        begin_download(source, host).synchronize()
    return host


def _read_in_place(source: View, lease: Lease) -> Host | None:
    """A copy of a small view of host memory, if the context has no work to wait for and no fault to raise."""
    engine, (allocation, start, stop) = lease.engine, source.span
    if not 0 < stop - start <= _SMALL or source.size > _SMALL or current.innermost().flow is not None:
        return None
    batch = engine.batch
    if batch is None or (batch.work and batch is not current_stream_state(engine).last):
        return None
    if engine.pending_flows or not engine.wait_lightly(batch) or allocation.taints:
        return None
    size, skipped = source.dtype.itemsize, start - allocation.base
    window: Any = _Window.from_address(engine.driver.address(lease.buffer) + skipped)  # type: ignore[attr-defined]
    steps = [stride * size for stride in source.strides] if source.size > 1 else None
    elements: Host = np.ndarray(source.shape, source.dtype, window, source.offset * size - skipped, steps)
    with engine.lock:  # No other thread's launch may write meanwhile.
        return elements.copy() if engine.batch is batch and batch.is_light and not batch.work else None


def download(source: View, host: Host) -> None:
    """Fill a writable array of any strides and dtype. It waits, and raises faults."""
    host_borrows.await_turn(host, writing=True)
    if can_receive(host, source):
        begin_download(source, host).synchronize()
    else:
        values = to_host(source)
        values = host_data.converted(values, host.dtype) if dtypes.is_bfloat16(host.dtype) else values
        np.copyto(host, values, casting="unsafe")


def fence(engine: Engine, view: View) -> Completion:
    """Make the current stream wait for all pending work on the view, which another library may then read or write."""
    return _hand_over(engine, (view.span,), (view.span,))


def settle(engine: Engine, used: Iterable[View], site: CallSite | None = None) -> None:
    """Wait for the current stream, and raise its faults and those that the views depend on."""
    if not engine.wait_lightly(current_stream_state(engine).last) or engine.has_work or engine.fault_log.tainted:
        settle_spans(engine, tuple([view.span for view in used]), site)


def settle_spans(engine: Engine, used: Spans, site: CallSite | None) -> None:
    """Like `settle`, for memory that has no views."""
    _hand_over(engine, used, (), site).synchronize()


def _hand_over(engine: Engine, reads: Spans, writes: Spans, site: CallSite | None = None) -> Completion:
    current.refuse_in_flow("handing an array to another library")
    readback = Readback()
    batch = enqueue(engine, readback, reads, writes, site or user_site(), None, current_stream_state(engine))
    return Completion(engine, batch, readback=readback)
