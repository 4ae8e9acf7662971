"""The thread that feeds a device. WebGPU has one queue, so the work of all of ours runs in the order it was given."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import anabranch as ab
from anabranch.spi import TimedMark, interrupt_safe
from anabranch_webgpu.driver.recorder import CommandRecorder


class WebGpuMark(TimedMark):
    """A mark that the worker settles when the device has finished the work before it.

    Nothing later is submitted until a mark is reached, so the host's clock then tells the device's time.
    """

    __slots__ = ("_gate", "_is_settled", "_problem", "reached_at")

    def __init__(self) -> None:
        # Ctrl-C inside an Event could leave it locked, and hang the worker.
        self._gate = interrupt_safe(threading.Lock())
        self._gate.acquire()
        self._is_settled = False
        self._problem: str | None = None
        self.reached_at = 0.0

    def settle(self, problem: str | None) -> None:
        """End every wait: with `DeviceLostError`, if there is a `problem`."""
        self.reached_at, self._problem, self._is_settled = time.perf_counter(), problem, True
        self._gate.release()

    def wait(self, timeout: float) -> bool:
        if not self._is_settled and timeout > 0 and self._gate.acquire(timeout=timeout):
            self._gate.release()
        if not self._is_settled:
            return False
        if self._problem is not None:
            raise ab.DeviceLostError(
                "queued work failed on the WebGPU device", code="webgpu-failed", note=self._problem
            )
        return True

    def seconds_since(self, start: TimedMark) -> float:
        assert isinstance(start, WebGpuMark)
        return self.reached_at - start.reached_at


class Worker:
    """The thread that runs all of a device's queued work, in order.

    Reading back and resuming a paused kernel both block, which a queue's methods may not do for long.
    """

    def __init__(self, recorder: CommandRecorder) -> None:
        self._recorder = recorder
        self._jobs: SimpleQueue[tuple[Callable[..., None], tuple[Any, ...]] | WebGpuMark | None] = SimpleQueue()
        self._problem: str | None = None
        """The first failure. No later work runs, and every later mark reports it."""
        self._thread = threading.Thread(target=self._run, name="anabranch-webgpu", daemon=True)
        self._thread.start()

    def post(self, action: Callable[..., None], *args: Any) -> None:
        """Queue a call for the thread to make."""
        self._jobs.put((action, args))

    def mark(self) -> WebGpuMark:
        """A mark behind all that has been posted."""
        mark = WebGpuMark()
        self._jobs.put(mark)
        return mark

    def stop(self) -> None:
        """Run what has been posted, and end the thread."""
        self._jobs.put(None)
        self._thread.join()

    def _run(self) -> None:
        while (job := self._jobs.get()) is not None:
            if isinstance(job, WebGpuMark):
                self._attempt(self._recorder.finish)
                job.settle(self._problem)
            else:
                self._attempt(job[0], *job[1])
            del job  # It may hold host memory.
            if self._jobs.empty():
                self._attempt(self._recorder.submit)

    def _attempt(self, action: Callable[..., None], *args: Any) -> None:
        if self._problem is None:
            try:
                action(*args)
            except Exception as error:
                self._problem = f"{type(error).__name__}: {error}"
