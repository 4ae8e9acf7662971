"""Streams, whose work is done by threads, and events."""

import mmap
import os
import threading
import time
from collections import deque

from cupy_stand_in import state
from cupy_stand_in.memory import memory_file
from cupy_stand_in.state import CUDARuntimeError, changed, require

LEGACY = 1
streams, events = {}, {}
_IDLE_SECONDS = 0.5


class Stream:
    def __init__(self, gpu, priority=0):
        self.gpu, self.priority = gpu, priority
        self.work = deque()
        self.issued = self.finished = 0
        self.has_thread = self.is_destroyed = False
        self.capture = None
        """The work recorded so far, while it is being captured."""
        self.is_spoiled = False

    def add(self, action):
        """An action may return a status, which is sticky."""
        if self.capture is not None:
            if self.is_spoiled:
                raise CUDARuntimeError(901)
            self.capture.append(action)
            return
        self.work.append(action)
        self.issued += 1
        if not self.has_thread:
            self.has_thread = True
            self.gpu.streams.append(self)
            threading.Thread(target=self._run, name="stand-in stream", daemon=True).start()
        changed.notify_all()

    def point(self):
        """A test of whether the work so far is done."""
        issued = self.issued
        return lambda: self.finished >= issued

    def wait_for(self, is_reached):
        def wait():
            with changed:
                while not is_reached() and not self.gpu.sticky:
                    changed.wait(0.005)  # Another process cannot notify.

        self.add(wait)

    def synchronize(self):
        is_reached = self.point()
        changed.wait_for(lambda: is_reached() or self.gpu.sticky)

    def _run(self):
        while True:
            with changed:
                changed.wait_for(lambda: self.work or self.is_destroyed, _IDLE_SECONDS)
                if not self.work:
                    self.has_thread = False
                    self.gpu.streams.remove(self)
                    return
                action = self.work.popleft()
            try:
                status = None if self.gpu.sticky else action()
            except state.Violation:
                status = state.LAUNCH_FAILED
            del action
            with changed:
                self.gpu.sticky = self.gpu.sticky or status or 0
                self.finished += 1
                changed.notify_all()


def stream(handle):
    if handle in (0, LEGACY):
        return streams.setdefault((LEGACY, state.current()), Stream(state.current()))
    require(handle != 2, "the per-thread stream was used, though it differs from thread to thread")
    return state.owned(state.look_up(streams, handle, "stream"), "a stream")


def synchronize_device(call):
    """As freeing and loading may."""
    gpu = state.current()
    is_captured = any(each.capture is not None and each.gpu is gpu for each in streams.values())
    require(not is_captured, f"{call} may synchronise the device, and a stream is being captured")
    points = [each.point() for each in gpu.streams]
    changed.wait_for(lambda: gpu.sticky or all(is_reached() for is_reached in points))


class Event:
    def __init__(self, gpu, flags):
        self.gpu, self.flags = gpu, flags
        self.times = None

    def record(self, on):
        self.times = times = []
        on.add(lambda: times.append(time.perf_counter()))

    def latest(self):
        times = self.times
        return lambda: times is None or bool(times)


class SharedEvent(Event):
    """Its file holds a count of records, and then a ring of the numbers of those that are done."""

    def __init__(self, gpu, flags, descriptor=None):
        super().__init__(gpu, flags)
        self.is_exported = descriptor is None
        self.descriptor = memory_file("event") if descriptor is None else descriptor
        os.ftruncate(self.descriptor, mmap.PAGESIZE)
        self.words = memoryview(mmap.mmap(self.descriptor, 0)).cast("q")

    def record(self, on):
        words = self.words
        words[0] = number = words[0] + 1
        on.add(lambda: words.__setitem__(self._slot(number), number))

    def latest(self):
        words, number = self.words, self.words[0]
        return lambda: words[self._slot(number)] >= number

    def _slot(self, number):
        return 1 + number % (len(self.words) - 1)
