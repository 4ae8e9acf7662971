"""Memory and events that processes share."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass

from cupy.cuda import runtime

import anabranch as ab
from anabranch.spi import Mark, Queue, SharedEvent, interrupt_safe
from anabranch_cuda.driver.gpu import Gpu
from anabranch_cuda.driver.ipc_handles import Handle, Kind
from anabranch_cuda.driver.marks import CudaMark, is_complete
from anabranch_cuda.driver.queues import CudaQueue

_PAGE = 2 << 20
"""CUDA exports whole pages of this size, and would expose whatever else lay in them."""


@dataclass(eq=False)
class _Held:
    """CUDA's address or event, and how many of this process's objects use it."""

    handle: Handle
    value: int
    give_up: Callable[[int], object]
    holds: int = 1


class Shares:
    """All that this process has made or opened on one device. CUDA cannot open a process's own handles; this can."""

    def __init__(self, gpu: Gpu, deliver: Callable[[], None]) -> None:
        self.gpu = gpu
        self.deliver = deliver
        self._lock = interrupt_safe(threading.RLock())
        self._by_handle: dict[Handle, _Held] = {}
        self._by_address: dict[int, _Held] = {}

    def allocate(self, nbytes: int) -> int:
        address = self.gpu.allocate(nbytes + -nbytes % _PAGE)
        self._by_address[address] = self._made(address, runtime.ipcGetMemHandle, runtime.free, nbytes)
        return address

    def export(self, address: int) -> bytes:
        return self._by_address[address].handle.pack("array")

    def open_memory(self, packed: bytes) -> tuple[int, int]:
        held = self._opened("array", packed, runtime.ipcOpenMemHandle, runtime.ipcCloseMemHandle)
        self._by_address[held.value] = held
        return held.value, held.handle.nbytes

    def free(self, address: int) -> bool:
        """Whether the memory was shared, and so has been dealt with."""
        held = self._by_address.get(address)
        if held is not None and self.let_go(held):
            del self._by_address[address]
            self.gpu.free(held.give_up, address)
        return held is not None

    def new_event(self) -> SharedEvent:
        flags = runtime.eventInterprocess | runtime.eventDisableTiming
        event = self.gpu.call("make an event", runtime.eventCreateWithFlags, flags)
        return CudaSharedEvent(self, self._made(event, runtime.ipcGetEventHandle, runtime.eventDestroy))

    def open_event(self, packed: bytes) -> SharedEvent:
        return CudaSharedEvent(self, self._opened("event", packed, runtime.ipcOpenEventHandle, runtime.eventDestroy))

    def let_go(self, held: _Held) -> bool:
        """Whether that was the last hold."""
        with self._lock:
            held.holds -= 1
            if not held.holds:
                del self._by_handle[held.handle]
            return not held.holds

    def _made(
        self, value: int, export: Callable[[int], bytes], give_up: Callable[[int], object], nbytes: int = 0
    ) -> _Held:
        try:
            handle = Handle.new(self.gpu.call("share with other processes", export, value), nbytes)
        except ab.Error:
            self.gpu.free(give_up, value)
            raise
        self._by_handle[handle] = held = _Held(handle, value, give_up)
        return held

    def _opened(
        self, kind: Kind, packed: bytes, open: Callable[[bytes], int], give_up: Callable[[int], object]
    ) -> _Held:
        handle = Handle.unpack(kind, packed)
        if not handle.exporter_lives():
            raise handle.gone(kind)
        with self._lock:
            if held := self._by_handle.get(handle):
                held.holds += 1
                return held
            if handle.is_ours:
                raise handle.gone(kind)
            try:
                value = self.gpu.call(f"open an {kind}", open, handle.raw)
            except ab.DeviceLostError as error:
                raise (error if error.code == "cuda-lost" else handle.gone(kind, error.note)) from None
            self._by_handle[handle] = held = _Held(handle, value, give_up)
            return held


class CudaSharedEvent(SharedEvent):
    """Using it after its exporter has gone is undefined in CUDA, so every use looks first."""

    def __init__(self, shares: Shares, held: _Held) -> None:
        self._shares = shares
        self._gpu = shares.gpu
        self._held = held
        self._is_ours = held.handle.is_ours
        self._is_closed = False
        self._lock = interrupt_safe(threading.RLock())

    def export(self) -> bytes:
        return self._held.handle.pack("event")

    def record(self, queue: Queue) -> None:
        assert isinstance(queue, CudaQueue)
        self._check_exporter()
        self._gpu.call("record an event", runtime.eventRecord, self._held.value, queue.stream)

    def latest(self) -> Mark:
        return _SharedMark(self._shares.deliver, self)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._shares.let_go(self._held) and self._exporter_lives():
            self._gpu.release(self._held.give_up, self._held.value)

    def is_complete(self) -> bool:
        self._check_exporter()
        with self._lock:
            if self._is_closed:
                raise ab.ContextError("the context of this event is closed", code="closed-context")
            return bool(self._gpu.call("wait for an event", is_complete, self._held.value))

    def hold(self, stream: int) -> None:
        if self._exporter_lives():
            self._gpu.call("wait for an event", runtime.streamWaitEvent, stream, self._held.value)

    def _exporter_lives(self) -> bool:
        return self._is_ours or self._held.handle.exporter_lives()

    def _check_exporter(self) -> None:
        if not self._exporter_lives():
            raise self._held.handle.gone("event")


class _SharedMark(CudaMark):
    """It asks the event itself, and so may see a later record.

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
