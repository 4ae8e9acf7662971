"""Queues and marks: Python's side of `native/queue.ll`."""

from __future__ import annotations

import collections
import ctypes
from abc import abstractmethod
from collections.abc import Sequence

from anabranch.spi import InlineQueue, Mark, MarkOptions, TimedMark
from anabranch_cpu import native
from anabranch_cpu.native import structs
from anabranch_cpu.programs import CpuProgram, allocate_for, own_kernels
from anabranch_cpu.thread_pool import ThreadPool

ONCE = (1,)
"""The grid of a command that has no items."""

_LONGEST_WAIT_SECONDS = native.FOREVER // 10**9

_spare_sleepers: list[int] = []


class CpuMark(Mark):
    """A mark that a queue of this device can wait for."""

    __slots__ = ()

    @abstractmethod
    def hold(self, queue: CpuQueue) -> None:
        """Holds the queue's later work back until the mark is reached."""


class QueueMark(CpuMark):
    """A mark that is reached when a queue's count of completed commands reaches `target`."""

    __slots__ = ("_blocking", "_counter", "_native", "_target")

    def __init__(self, code: native.Native, counter: int, target: int, blocking: bool) -> None:
        self._native = code
        self._counter = counter
        self._target = target
        self._blocking = blocking

    def wait(self, timeout: float) -> bool:
        return _wait(self._native, self._counter, self._target, timeout, self._blocking)

    def hold(self, queue: CpuQueue) -> None:
        if not self.wait(0):
            queue.launch(own_kernels().hold, ONCE, (queue.address, self._counter, self._target), b"")


class _Timestamp:
    """A word to which the `stamp` kernel writes the time, in nanoseconds."""

    def __init__(self) -> None:
        self.address = allocate_for(self, 8)

    @property
    def time(self) -> int:
        return ctypes.c_int64.from_address(self.address).value


class TimedQueueMark(QueueMark, TimedMark):
    """A mark that comes right after a command which notes the time."""

    __slots__ = ("stamp",)
    stamp: _Timestamp

    def seconds_since(self, start: TimedMark) -> float:
        assert isinstance(start, TimedQueueMark)
        return (self.stamp.time - start.stamp.time) / 1e9


class CpuQueue(InlineQueue):
    """A queue, on which every command is a launch. `_record` is its `QueueStruct`, which lies at `address`."""

    __slots__ = ("_completed", "_copy", "_kept_alive", "_launch", "_native", "_pool", "_record", "address")

    def __init__(self, pool: ThreadPool) -> None:
        self._pool: ThreadPool | None = pool
        self._native = native.load()
        self._launch = self._native.launch
        self._copy = own_kernels().copy
        self._record = pool.acquire_queue()
        self._completed = ctypes.addressof(self._record.completed)
        self._kept_alive: collections.deque[tuple[int, object]] = collections.deque()
        """The objects that queued commands need, each after the count at which its command is complete."""
        self.address = ctypes.addressof(self._record)

    def launch(self, program: CpuProgram, grid: tuple[int, ...], buffers: Sequence[int], params: bytes) -> None:
        if not self._launch(program.address, grid, buffers, params, self.address):
            raise structs.exhausted()

    def run(self, program: CpuProgram, grid: tuple[int, ...], buffers: Sequence[int], params: bytes) -> bool:
        return self._launch(program.address, grid, buffers, params, self.address, True)

    def launch_holding(self, owner: object, program: CpuProgram, operands: Sequence[int], params: bytes = b"") -> None:
        """Launches one of the driver's kernels, and keeps `owner`, whose memory it uses, alive until it has run."""
        # Noted first, so that Ctrl-C cannot come between the launch and the note.
        self._kept_alive.append((self._record.submitted + 1, owner))
        self.launch(program, ONCE, operands, params)
        self._drop_finished()

    def copy(self, dst: int, dst_at: int, src: int, src_at: int, nbytes: int) -> None:
        self.launch(self._copy, (nbytes,), (dst + dst_at, src + src_at), b"")

    def write(self, dst: int, at: int, data: memoryview) -> None:
        self.copy(dst, at, self._native.address(data), 0, data.nbytes)

    def read(self, src: int, at: int, into: memoryview) -> None:
        self.copy(self._native.address(into), 0, src, at, into.nbytes)

    def mark(self, options: MarkOptions) -> Mark:
        if self._kept_alive:
            self._drop_finished()
        if not options.timing:
            return QueueMark(self._native, self._completed, self._record.submitted, options.blocking)
        stamp = _Timestamp()
        self.launch_holding(stamp, own_kernels().stamp, (stamp.address,))
        mark = TimedQueueMark(self._native, self._completed, self._record.submitted, options.blocking)
        mark.stamp = stamp
        return mark

    def wait(self, mark: Mark) -> None:
        assert isinstance(mark, CpuMark)
        mark.hold(self)

    def is_idle(self) -> bool:
        return self._native.idle(self.address)

    def wait_idle(self, timeout: float) -> bool:
        return _wait(self._native, self._completed, self._record.submitted, timeout, False)

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            self._drop_finished()
            pool.release_queue(self._record)

    def _drop_finished(self) -> None:
        """Drops what finished commands held. One that ran inline was never counted, and left the queue idle."""
        submitted = self._record.submitted
        while self._kept_alive and self._native.reached(self._completed, min(self._kept_alive[0][0], submitted)):
            self._kept_alive.popleft()


def _wait(code: native.Native, counter: int, target: int, timeout: float, blocking: bool) -> bool:
    """Returns whether the counter reaches the target within the timeout."""
    reached = code.reached(counter, target)
    if reached or timeout <= 0:
        return reached
    spin = 0 if blocking else native.WAIT_SPIN_NS
    sleeper = _take_sleeper()
    try:
        code.wait(counter, target, sleeper, spin, int(min(timeout, _LONGEST_WAIT_SECONDS) * 1e9))
    finally:
        _spare_sleepers.append(sleeper)
    return code.reached(counter, target)


def _take_sleeper() -> int:
    """Returns the address of a `SleeperStruct` that no other thread is using."""
    try:
        return _spare_sleepers.pop()
    except IndexError:
        (sleeper,) = structs.permanent(structs.SleeperStruct)
        sleeper.prepare()
        return ctypes.addressof(sleeper)
