"""Memory and events that processes share."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass

from cupy.cuda import runtime

import anabranch as ab
from anabranch.spi import Mark, Queue, SharedEvent, interrupt_safe
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.ipc_handles import HandleKind, IpcHandle
from anabranch_cuda.driver.marks import CudaMark, is_complete
from anabranch_cuda.driver.queues import CudaQueue

_PAGE = 2 << 20
"""CUDA exports whole pages of this size, and would expose whatever else lay in them."""


@dataclass(eq=False)
class _SharedResource:
    """CUDA's address or event, its handle, and how many of this process's objects hold it."""

    handle: IpcHandle
    value: int
    destroy: Callable[[int], object]
    holds: int = 1


class SharedResources:
    """The shared memory and events that this process has made or opened on one device.

    CUDA cannot open a process's own handles, so they are looked up here.
    """

    def __init__(self, gpu: Gpu, deliver: Callable[[], None]) -> None:
        self.gpu = gpu
        self.deliver = deliver
        self._lock = interrupt_safe(threading.RLock())
        self._by_handle: dict[IpcHandle, _SharedResource] = {}
        self._by_address: dict[int, _SharedResource] = {}

    def allocate(self, nbytes: int) -> int:
        """The address of new memory that can be exported."""
        address = self.gpu.allocate(nbytes + -nbytes % _PAGE)
        self._by_address[address] = self._register(address, runtime.ipcGetMemHandle, runtime.free, nbytes)
        return address

    def export(self, address: int) -> bytes:
        """The handle of shared memory."""
        return self._by_address[address].handle.pack("array")

    def open_memory(self, packed: bytes) -> tuple[int, int]:
        """The address and size of the memory that a handle names."""
        resource = self._open("array", packed, runtime.ipcOpenMemHandle, runtime.ipcCloseMemHandle)
        self._by_address[resource.value] = resource
        return resource.value, resource.handle.nbytes

    def free(self, address: int) -> bool:
        """Release one hold on the memory if it is shared, and return whether it is."""
        resource = self._by_address.get(address)
        if resource is not None and self.release_hold(resource):
            del self._by_address[address]
            self.gpu.free(resource.destroy, address)
        return resource is not None

    def new_event(self) -> SharedEvent:
        flags = runtime.eventInterprocess | runtime.eventDisableTiming
        event = self.gpu.call("make an event", runtime.eventCreateWithFlags, flags)
        return CudaSharedEvent(self, self._register(event, runtime.ipcGetEventHandle, runtime.eventDestroy))

    def open_event(self, packed: bytes) -> SharedEvent:
        return CudaSharedEvent(self, self._open("event", packed, runtime.ipcOpenEventHandle, runtime.eventDestroy))

    def release_hold(self, resource: _SharedResource) -> bool:
        """Count one hold fewer, and return whether that was the last."""
        with self._lock:
            resource.holds -= 1
            if not resource.holds:
                del self._by_handle[resource.handle]
            return not resource.holds

    def _register(
        self, value: int, export: Callable[[int], bytes], destroy: Callable[[int], object], nbytes: int = 0
    ) -> _SharedResource:
        """Give a new resource its handle, or destroy it if CUDA refuses."""
        try:
            handle = IpcHandle.new(self.gpu.call("share with other processes", export, value), nbytes)
        except ab.Error:
            self.gpu.free(destroy, value)
            raise
        self._by_handle[handle] = resource = _SharedResource(handle, value, destroy)
        return resource

    def _open(
        self, kind: HandleKind, packed: bytes, open: Callable[[bytes], int], destroy: Callable[[int], object]
    ) -> _SharedResource:
        """Take a hold on the resource that a handle names, and open it if this process has not yet."""
        handle = IpcHandle.unpack(kind, packed)
        if not handle.exporter_lives():
            raise handle.exporter_lost_error(kind)
        with self._lock:
            if resource := self._by_handle.get(handle):
                resource.holds += 1
                return resource
            if handle.is_ours:
                raise handle.exporter_lost_error(kind)
            try:
                value = self.gpu.call(f"open an {kind}", open, handle.raw)
            except ab.DeviceLostError as error:
                raise (error if error.code == "cuda-lost" else handle.exporter_lost_error(kind, error.note)) from None
            self._by_handle[handle] = resource = _SharedResource(handle, value, destroy)
            return resource


class CudaSharedEvent(SharedEvent):
    """An interprocess event. Using it after its exporter has gone is undefined in CUDA, so every use looks first."""

    def __init__(self, shared: SharedResources, resource: _SharedResource) -> None:
        self._shared = shared
        self._gpu = shared.gpu
        self._resource = resource
        self._is_ours = resource.handle.is_ours
        self._is_closed = False
        self._lock = interrupt_safe(threading.RLock())

    def export(self) -> bytes:
        return self._resource.handle.pack("event")

    def record(self, queue: Queue) -> None:
        assert isinstance(queue, CudaQueue)
        self._check_exporter()
        self._gpu.call("record an event", runtime.eventRecord, self._resource.value, queue.stream)

    def latest(self) -> Mark:
        return _SharedMark(self._shared.deliver, self)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._shared.release_hold(self._resource) and self._exporter_lives():
            self._gpu.release(self._resource.destroy, self._resource.value)

    def is_complete(self) -> bool:
        """Whether the event's latest record is done."""
        self._check_exporter()
        with self._lock:
            if self._is_closed:
                raise ab.ContextError("the context of this event is closed", code="closed-context")
            return bool(self._gpu.call("wait for an event", is_complete, self._resource.value))

    def hold(self, stream: int) -> None:
        """Make a stream wait for the latest record, unless the exporter has gone."""
        if self._exporter_lives():
            self._gpu.call("wait for an event", runtime.streamWaitEvent, stream, self._resource.value)

    def _exporter_lives(self) -> bool:
        return self._is_ours or self._resource.handle.exporter_lives()

    def _check_exporter(self) -> None:
        if not self._exporter_lives():
            raise self._resource.handle.exporter_lost_error("event")


class _SharedMark(CudaMark):
    """A mark that polls a shared event itself, and so may see a later record.

    A stream could pin down the present one, but would wait for ever if the recorder died, and so would every free.
    """

    __slots__ = ("_event", "_was_reached")

    def __init__(self, deliver: Callable[[], None], event: CudaSharedEvent) -> None:
        super().__init__(deliver)
        self._event = event
        self._was_reached = False

    def device_has_reached(self) -> bool:
        self._was_reached = self._was_reached or self._event.is_complete()
        return self._was_reached

    def hold(self, stream: int) -> None:
        self._event.hold(stream)
