"""Memory and events that processes share. Both lie in files that have no path, so a killed process leaves nothing."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Literal, TypeAlias

import anabranch as ab
from anabranch.spi import HandleFormat, Mark, PolledMark, Queue, SharedEvent, interrupt_safe
from anabranch_cpu import native, system
from anabranch_cpu.programs import own_kernels
from anabranch_cpu.queues import CpuMark, CpuQueue

HandleKind: TypeAlias = Literal["array", "event"]

_HANDLE = HandleFormat("ii16s", "the cpu device")
"""The exporter's process and descriptor, and the random part of the file's name."""
_COUNTERS = 1024

_threads_lock = interrupt_safe(threading.RLock())
"""Held with an event's file lock, which excludes only other processes."""


class Segment:
    """A shared file, mapped until this object is collected."""

    def __init__(self, descriptor: int, name: str, handle: bytes) -> None:
        weakref.finalize(self, os.close, descriptor).atexit = False
        self.descriptor = descriptor
        self.name = name
        self.handle = handle
        self._pages = mmap.mmap(descriptor, 0)
        self.address = native.load().address(self._pages)
        self.nbytes = len(self._pages)
        # The finaliser holds the mapping through the interpreter's shutdown, when queued work may still use it.
        weakref.finalize(self, self._pages.close).atexit = False

    @classmethod
    def create(cls, kind: HandleKind, nbytes: int) -> Segment:
        """A new file of zeros, which other processes can open by its `handle`."""
        token = os.urandom(16)
        name = _file_name(kind, token)
        descriptor = system.create_shared_file(name, nbytes)
        return cls(descriptor, name, _HANDLE.pack(kind, os.getpid(), descriptor, token))

    @classmethod
    def open(cls, kind: HandleKind, handle: bytes) -> Segment:
        """The exporter's file. Raises `ValueError` for a bad handle, and `DeviceLostError` if the file is gone."""
        pid, theirs, token = _HANDLE.unpack(kind, handle)
        name = _file_name(kind, token)
        # The exporter may use the descriptor again at any moment, so the name is checked before and after.
        if not system.holds_shared_file(pid, theirs, name):
            raise _exporter_lost_error(kind, pid)
        try:
            segment = cls(os.open(system.shared_file_path(pid, theirs), os.O_RDWR), name, handle)
        except (OSError, ValueError) as error:
            raise _exporter_lost_error(kind, pid, f"the system said: {error}") from None
        if not system.holds_shared_file(os.getpid(), segment.descriptor, name):
            raise _exporter_lost_error(kind, pid)
        return segment


class _Counter(ctypes.Structure):
    """Counts one queue's records of an event. Those of different queues may finish in any order."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("finished", "recorded", "pid", "descriptor", "queue"))


class _EventState(ctypes.Structure):
    """The contents of an event's file: its counters, and the index of the one that has the latest record."""

    _fields_ = (("latest", ctypes.c_int64), ("counters", _Counter * _COUNTERS))


class CpuSharedEvent(SharedEvent):
    """An event whose records are counters in a shared file."""

    def __init__(self, segment: Segment) -> None:
        self._segment: Segment | None = segment

    @classmethod
    def create(cls) -> CpuSharedEvent:
        try:
            return cls(Segment.create("event", ctypes.sizeof(_EventState)))
        except OSError as error:
            raise ab.OutOfMemoryError(
                "the system refused the shared memory for an event", code="cpu-memory", note=f"it said: {error}"
            ) from None

    def export(self) -> bytes:
        assert self._segment is not None
        return self._segment.handle

    def record(self, queue: Queue) -> None:
        assert isinstance(queue, CpuQueue)
        with self._locked_state() as (segment, state):
            owner = os.getpid(), segment.descriptor, queue.address
            index = _usable_counter(state, owner)
            counter = state.counters[index]
            counter.pid, counter.descriptor, counter.queue = owner
            # The signal is queued first, so that no failure leaves a record that nothing will finish.
            number = max(counter.recorded, counter.finished) + 1
            queue.launch_holding(segment, own_kernels().signal, (ctypes.addressof(counter), number))
            counter.recorded, state.latest = number, index

    def latest(self) -> Mark:
        with self._locked_state() as (segment, state):
            return _SharedMark(segment, state.counters[state.latest])

    def close(self) -> None:
        self._segment = None  # marks and queued signals hold it for as long as they need it

    @contextlib.contextmanager
    def _locked_state(self) -> Iterator[tuple[Segment, _EventState]]:
        segment = self._segment
        assert segment is not None
        with _threads_lock, system.excluding_other_processes(segment.descriptor):
            yield segment, _EventState.from_address(segment.address)


class _SharedMark(PolledMark, CpuMark):
    """A record of a shared event. It is polled, since the recorder's death must end the wait too."""

    __slots__ = ("_descriptor", "_number", "_pid", "_segment", "_word")

    def __init__(self, segment: Segment, counter: _Counter) -> None:
        super().__init__()
        self._segment = segment
        self._word = ctypes.addressof(counter)
        self._number: int = counter.recorded
        self._pid: int = counter.pid
        self._descriptor: int = counter.descriptor

    def is_reached(self) -> bool:
        # A recorder lets go of the file only after it has signalled, so the order of these two looks matters.
        alive = self._recorder_lives()
        if native.load().reached(self._word, self._number):
            return True
        if not alive:
            raise ab.DeviceLostError(
                f"process {self._pid} recorded this event, and ended before its work was done", code="cpu-peer-lost"
            )
        return False

    def sleep_seconds(self, age: float, waited: float) -> float:
        """The back-off of the native `watch` kernel, through which a queue waits for the same record."""
        return min(native.FIRST_POLL_NS / 1e9 + waited / 4, native.LAST_POLL_NS / 1e9)

    def hold(self, queue: CpuQueue) -> None:
        if self._recorder_lives() and not native.load().reached(self._word, self._number):
            path = system.shared_file_path(self._pid, self._descriptor).encode() + b"\0"
            queue.launch_holding(self._segment, own_kernels().watch, (queue.address, self._word, self._number), path)

    def _recorder_lives(self) -> bool:
        return system.holds_shared_file(self._pid, self._descriptor, self._segment.name)


def _usable_counter(state: _EventState, owner: tuple[int, int, int]) -> int:
    """The index of a counter that is idle, or is already that of the owner: a process, descriptor and queue."""
    for index, counter in enumerate(state.counters):
        if counter.finished >= counter.recorded or (counter.pid, counter.descriptor, counter.queue) == owner:
            return index
    raise ab.OutOfMemoryError(
        f"{_COUNTERS} streams have unfinished records of this event", code="cpu-exhausted", hint="make a new event"
    )


def _file_name(kind: HandleKind, token: bytes) -> str:
    return f"anabranch-{kind}-{token.hex()}"


def _exporter_lost_error(kind: HandleKind, pid: int, note: str | None = None) -> ab.Error:
    return ab.DeviceLostError(
        f"process {pid} exported this {kind}, but has ended, has given it up, or is out of reach",
        code="cpu-peer-lost",
        note=note,
        hint="keep the exporter and its context open until the handle is opened, and run both as one user",
    )


def _renew_lock() -> None:
    global _threads_lock
    _threads_lock = interrupt_safe(threading.RLock())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
