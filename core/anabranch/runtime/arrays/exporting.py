"""Shares our memory with other libraries, with no copy: through DLPack, and CUDA's array interface."""

from __future__ import annotations

import contextlib
from typing import Any

from anabranch.errors import UnsupportedError
from anabranch.runtime.arrays import transfers
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base.drivers import DLPACK_HOST, is_host_addressed
from anabranch.runtime.handles.devices import Context, engine_of, pool_of
from anabranch.runtime.interop import dlpack
from anabranch.runtime.interop.dlpack import ArrayInterface
from anabranch.runtime.memory.lease import Lease
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.submission import current_stream_state
from anabranch.spi import AddressedDriver, ExternalStreamDriver

DLPACK_CUDA = 2
_NO_ORDERING, _LEGACY_STREAM = -1, 1


def dlpack_device(context: Context) -> tuple[int, int]:
    """The DLPack device of a context's exports. Memory that has no address is exported as a copy on the host."""
    driver = engine_of(context).driver
    return driver.dlpack_device if isinstance(driver, AddressedDriver) else (DLPACK_HOST, 0)


def describe(view: View, lease: Lease) -> ArrayInterface:
    """The view's memory, which stays valid while the result lives."""
    interface = {
        "version": 3,
        "data": (pool_of(lease.context).expose(lease) + view.byte_offset, view.storage.readonly),
        "shape": view.shape,
        "strides": tuple(stride * view.dtype.itemsize for stride in view.strides),
        "typestr": view.dtype.str,
    }
    return ArrayInterface(interface, view.dtype, lease)


def export(
    view: View, stream: Any, max_version: tuple[int, int] | None, dl_device: tuple[int, int] | None, copy: bool | None
) -> object:
    """The capsule that `__dlpack__` returns."""
    current.refuse_in_flow("handing an array to another library")
    context = view.lease().context
    here = dlpack_device(context)
    wanted = here if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if wanted != here or not isinstance(engine_of(context).driver, AddressedDriver):
        if wanted[0] != DLPACK_HOST or copy is False:
            raise UnsupportedError.also(BufferError)(
                f"an array on {context.device} cannot be shared with DLPack device {wanted}",
                code="cannot-share",
                hint="use .numpy() for a copy on the host",
            )
        return dlpack.produce(transfers.to_host(view), (DLPACK_HOST, 0), max_version, copied=True)
    if copy is None:  # A capsule of the older form could not say that it is read-only.
        copy = view.storage.readonly and (max_version is None or max_version[0] < 1)
    if copy:
        view = transfers.compact(view)
    lease = view.lease()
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
        pool_of(lease.context).note_consumer(lease, None)
    else:
        handle = _LEGACY_STREAM if stream is None else stream
        with contextlib.closing(driver.external_queue(handle)) as consumer:
            batch = transfers.fence(engine, view).batch
            if batch is not None and (mark := batch.mark) is not None:
                consumer.wait(mark)
        pool_of(lease.context).note_consumer(lease, handle)


def cuda_array_interface(view: View) -> dict[str, Any]:
    """The value of `__cuda_array_interface__`. The consumer must hold the array, and wait for the stream it names."""
    context = view.storage.context
    if dlpack_device(context)[0] != DLPACK_CUDA:
        raise AttributeError(f"an array on {context.device} has no __cuda_array_interface__")
    lease = view.lease()
    completion = transfers.fence(lease.engine, view)
    stream = stream_handle(lease.engine)
    if stream is None:
        completion.synchronize()
    else:
        current_stream_state(lease.engine).timeline.exports.add(lease)
        pool_of(context).note_consumer(lease, None)
    interface = describe(view, lease).__array_interface__
    address = interface["data"][0] if view.size else 0
    return {**interface, "data": (address, view.storage.readonly), "stream": stream}


def stream_handle(engine: Engine) -> int | None:
    """The current stream as other libraries know it, if they can use it."""
    driver = engine.driver
    return (
        driver.stream_handle(current_stream_state(engine).timeline.queue)
        if isinstance(driver, ExternalStreamDriver)
        else None
    )
