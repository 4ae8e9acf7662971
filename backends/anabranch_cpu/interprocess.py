"""Memory and events that processes share. Both lie in files that have no path, so a killed process leaves nothing."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import struct
import threading
import time
import weakref
import zlib
from collections.abc import Iterator
from typing import Literal, TypeAlias

import anabranch as ab
from anabranch.spi import Mark, Queue, SharedEvent, interrupt_safe
from anabranch_cpu import native, system
from anabranch_cpu.programs import own_kernels
from anabranch_cpu.queues import CpuMark, CpuQueue

Kind: TypeAlias = Literal["array", "event"]

_HANDLE = struct.Struct("<5sii16s")
"""The kind, the exporter's process and descriptor, and the file's random name. A checksum follows."""
_LANES = 1024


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
    def create(cls, kind: Kind, nbytes: int) -> Segment:
        token = os.urandom(16)
        name = _file_name(kind, token)
        descriptor = system.create_shared_file(name, nbytes)
        return cls(descriptor, name, _sealed(_HANDLE.pack(kind.encode(), os.getpid(), descriptor, token)))

    @classmethod
    def open(cls, kind: Kind, handle: bytes) -> Segment:
        fields = handle[: _HANDLE.size]
        if len(fields) < _HANDLE.size or handle != _sealed(fields) or not fields.startswith(kind.encode()):
            raise ValueError(f"this is not the handle of an {kind} on the cpu device")
        _, pid, theirs, token = _HANDLE.unpack(fields)
        name = _file_name(kind, token)
        # The exporter may use the descriptor again at any moment, so the name is checked before and after.
        if not system.holds_shared_file(pid, theirs, name):
            raise _gone(kind, pid)
        try:
            segment = cls(os.open(system.shared_file_path(pid, theirs), os.O_RDWR), name, handle)
        except (OSError, ValueError) as error:
            raise _gone(kind, pid, f"the system said: {error}") from None
        if not system.holds_shared_file(os.getpid(), segment.descriptor, name):
            raise _gone(kind, pid)
        return segment


class _Lane(ctypes.Structure):
    """The records that one queue has made of an event. Those of different queues may finish in any order."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("finished", "recorded", "pid", "descriptor", "queue"))


class _Board(ctypes.Structure):
    _fields_ = (("latest", ctypes.c_int64), ("lanes", _Lane * _LANES))


class CpuSharedEvent(SharedEvent):
    # A file lock excludes only other processes.
    _threads_lock = interrupt_safe(threading.RLock())

    def __init__(self, segment: Segment) -> None:
        self._segment: Segment | None = segment

    @classmethod
    def create(cls) -> CpuSharedEvent:
        try:
            return cls(Segment.create("event", ctypes.sizeof(_Board)))
        except OSError as error:
            raise ab.OutOfMemoryError(
                "the system refused the shared memory for an event", code="cpu-memory", note=f"it said: {error}"
            ) from None

    def export(self) -> bytes:
        assert self._segment is not None
        return self._segment.handle

    def record(self, queue: Queue) -> None:
        assert isinstance(queue, CpuQueue)
        with self._board() as (segment, board):
            owner = os.getpid(), segment.descriptor, queue.address
            index = _usable_lane(board, owner)
            lane = board.lanes[index]
            lane.pid, lane.descriptor, lane.queue = owner
            # The signal is queued first, so that no failure leaves a record that nothing will finish.
            number = max(lane.recorded, lane.finished) + 1
            queue.launch_holding(segment, own_kernels().signal, (ctypes.addressof(lane), number))
            lane.recorded, board.latest = number, index

    def latest(self) -> Mark:
        with self._board() as (segment, board):
            return _SharedMark(segment, board.lanes[board.latest])

    def close(self) -> None:
        self._segment = None  # marks and queued signals hold it for as long as they need it

    @contextlib.contextmanager
    def _board(self) -> Iterator[tuple[Segment, _Board]]:
        segment = self._segment
        assert segment is not None
        with self._threads_lock, system.excluding_other_processes(segment.descriptor):
            yield segment, _Board.from_address(segment.address)


class _SharedMark(CpuMark):
    """A record of a shared event. It is polled, since the recorder's death must end the wait too."""

    __slots__ = ("_descriptor", "_number", "_pid", "_segment", "_word")

    def __init__(self, segment: Segment, lane: _Lane) -> None:
        self._segment = segment
        self._word = ctypes.addressof(lane)
        self._number: int = lane.recorded
        self._pid: int = lane.pid
        self._descriptor: int = lane.descriptor

    def wait(self, timeout: float) -> bool:
        start = time.monotonic()
        while True:
            # A recorder lets go of the file only after it has signalled, so the order of these two looks matters.
            alive = self._recorder_lives()
            if native.load().reached(self._word, self._number):
                return True
            if not alive:
                raise ab.DeviceLostError(
                    f"process {self._pid} recorded this event, and ended before its work was done", code="cpu-peer-lost"
                )
            waited = time.monotonic() - start
            if waited >= timeout:
                return False
            time.sleep(min(native.FIRST_POLL_NS / 1e9 + waited / 4, native.LAST_POLL_NS / 1e9, timeout - waited))

    def hold(self, queue: CpuQueue) -> None:
        if self._recorder_lives() and not native.load().reached(self._word, self._number):
            path = system.shared_file_path(self._pid, self._descriptor).encode() + b"\0"
            queue.launch_holding(self._segment, own_kernels().watch, (queue.address, self._word, self._number), path)

    def _recorder_lives(self) -> bool:
        return system.holds_shared_file(self._pid, self._descriptor, self._segment.name)


def _usable_lane(board: _Board, owner: tuple[int, int, int]) -> int:
    for index, lane in enumerate(board.lanes):
        if lane.finished >= lane.recorded or (lane.pid, lane.descriptor, lane.queue) == owner:
            return index
    raise ab.OutOfMemoryError(
        f"{_LANES} streams have unfinished records of this event", code="cpu-exhausted", hint="make a new event"
    )


def _file_name(kind: Kind, token: bytes) -> str:
    return f"anabranch-{kind}-{token.hex()}"


def _sealed(fields: bytes) -> bytes:
    return fields + zlib.crc32(fields).to_bytes(4, "little")


def _gone(kind: Kind, pid: int, note: str | None = None) -> ab.Error:
    return ab.DeviceLostError(
        f"process {pid} exported this {kind}, but has ended, has given it up, or is out of reach",
        code="cpu-peer-lost",
        note=note,
        hint="keep the exporter and its context open until the handle is opened, and run both as one user",
    )


def _renew_lock() -> None:
    CpuSharedEvent._threads_lock = interrupt_safe(threading.RLock())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
