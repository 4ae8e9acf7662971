"""One GPU's primary context, through which every call to CUDA goes."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from cupy.cuda import driver, runtime

import anabranch as ab
from anabranch.spi import interrupt_safe
from anabranch_cuda.driver.error_translation import CUDA_ERRORS, translate_error
from anabranch_cuda.driver.stacks import ThreadStacks


class Gpu:
    """One GPU's primary context, and the state that the driver's parts share.

    A thread's current context is also CuPy's and PyTorch's current device, so a call leaves it as it was.
    """

    def __init__(self, index: int) -> None:
        self.index = index
        self.context, self.processors = _start(index)
        self.capture_lock = interrupt_safe(threading.RLock())
        """Held while a stream is captured, and by the calls that may synchronise the device and so spoil a capture."""
        self.spare_events: dict[int, list[int]] = {}
        """Events that can be recorded again, by their flags."""
        self.discarded: deque[tuple[Callable[[int], object], int]] = deque()
        """Resources for `sweep` to destroy. The garbage collector, which may run in a forked child, makes no call."""
        self.open_queues: dict[int, int] = {}
        """The stream of each queue, by the queue's id. While `streams_lock` is held, none of them is destroyed."""
        self.streams_lock = interrupt_safe(threading.RLock())
        self.mirrors: dict[int, int] = {}
        """The address at which kernels reach the host's mirror of a buffer of fault records, by the buffer."""
        self.stacks = ThreadStacks(index)

    def in_context(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function with the context current. Errors are CuPy's."""
        previous = driver.ctxGetCurrent()
        if previous == self.context:
            return function(*args)
        try:
            driver.ctxSetCurrent(self.context)
            return function(*args)
        finally:
            if previous or self.index:  # To have no context means device 0, so that one can stay.
                driver.ctxSetCurrent(previous)

    def call(self, action: str, function: Callable[..., Any], *args: Any) -> Any:
        """As `in_context`, with the library's errors. `action` completes "CUDA could not ..."."""
        try:
            return self.in_context(function, *args)
        except CUDA_ERRORS as error:
            raise translate_error(error, action) from None

    def allocate(self, nbytes: int) -> int:
        """The address of new device memory. If there is too little, the threads' stacks are shrunk first."""
        action = f"allocate {nbytes:,} bytes"
        try:
            return int(self.call(action, runtime.malloc, nbytes))
        except ab.OutOfMemoryError:
            self.free(self.stacks.shrink, 0)
            return int(self.call(action, runtime.malloc, nbytes))

    def release(self, function: Callable[[int], object], handle: int) -> None:
        """Destroy a resource with `function`. That fails only on a lost device, which the next wait reports."""
        with contextlib.suppress(ab.DeviceLostError):
            self.call("give up a resource", function, handle)

    def free(self, function: Callable[[int], object], handle: int) -> None:
        """As `release`, for a function that may wait for the whole device."""
        with self.capture_lock:
            self.release(function, handle)

    def sweep(self) -> None:
        """Destroy the `discarded` resources. It may wait for the whole device."""
        with self.capture_lock:
            while self.discarded:
                self.release(*self.discarded.popleft())


def _start(index: int) -> tuple[int, int]:
    """The primary context, and the number of multiprocessors. Another thread opens it, so the caller's device stays."""
    outcome: list[Any] = []

    def start() -> None:
        try:
            runtime.setDevice(index)
            runtime.free(0)  # This makes sure that the context exists.
            processors = runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, index)
            outcome.append((driver.ctxGetCurrent(), processors))
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=start, name="anabranch-cuda-start")
    thread.start()
    thread.join()
    if isinstance(outcome[0], Exception):
        raise ab.BackendUnavailableError(
            f"CUDA could not open GPU {index}",
            code="no-cuda-device",
            note=str(outcome[0]),
            hint="see in nvidia-smi whether another process has filled it, or holds it in exclusive mode",
        )
    context, processors = outcome[0]
    return context, processors
