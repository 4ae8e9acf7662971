"""Timelines and batches: a driver's queue, and the log of the work that is unfinished on it."""

from __future__ import annotations

import weakref
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from anabranch.errors import CallSite
from anabranch.runtime.base.drivers import is_host_addressed
from anabranch.runtime.faults.fault import StreamPosition
from anabranch.runtime.faults.records import RECORD_BYTES, FaultRing, zeros
from anabranch.spi import Buffer, Driver, InlineQueue, Mark, MarkOptions, Queue
from anabranch.spi.observers import WorkQueued

if TYPE_CHECKING:  # Work names them, and each of them refers back to batches.
    from anabranch.runtime.scheduling.allocation import Spans
    from anabranch.runtime.scheduling.commands import Command

BATCH_SIZE = 128
"""The most work in a batch. One ends at each multiple of this, which is when the core looks for what has finished."""
DEPTH = 8 * BATCH_SIZE
"""The most unfinished work on one queue. Each piece has a fault record of its own."""

Work: TypeAlias = "tuple[Command, Spans, Spans, CallSite | None, Any]"
"""A command, what it reads, what it writes, where it was submitted, and its arguments, which this keeps alive."""

_PLAIN_MARK = MarkOptions()


class ReportedWork(NamedTuple):
    """A piece of work that observers were told of, and that is not yet known to be done."""

    work: WorkQueued
    issued: float
    start: Mark | None
    end: Mark | None


class Batch:
    """Consecutive work of one stream, and the unit that is waited for.

    It is open while work is added, sealed once a mark is queued behind it, and retired (`done`) once that is reached.
    """

    __slots__ = (
        "capacity",
        "dependencies",
        "done",
        "end",
        "first",
        "has_own_fault_records",
        "indexed",
        "is_light",
        "last_read",
        "logged",
        "mark",
        "needs_slow_path",
        "number",
        "reported",
        "stream",
        "timeline",
        "uses_fault_ring",
        "work",
    )

    def __init__(self, timeline: Timeline, stream: int, number: int, first: int) -> None:
        self.timeline = timeline
        self.stream = stream
        """The id of its stream."""
        self.number = number
        self.first = self.end = first
        """How much work the timeline had before this batch and, once it is sealed, after it."""
        self.work: list[Work] = []
        self.capacity = 0
        """How long `work` may grow. Whatever needs the next submission's attention sets it to zero."""
        self.needs_slow_path = False
        """Whether its work can have a hazard with another timeline's, be refused, or be reported to observers."""
        self.is_light = False
        """Whether its work may be forgotten as soon as it is done without a fault, while the batch stays open.

        Such a batch is on an `InlineQueue`, and is the only unfinished one of its engine. Work on tainted memory stays.
        """
        self.uses_fault_ring = False
        """Whether any of its work writes its faults into the timeline's ring."""
        self.has_own_fault_records = False
        """Whether any of its work has fault records of its own, as the replay of a flow does."""
        self.last_read: tuple[Buffer, int, memoryview] | None = None
        """A copy to the host that follows all its work: that of the print log, if any of the work prints."""
        self.dependencies: tuple[Batch, ...] = ()
        """The batches of other timelines that it waits for."""
        self.reported: list[ReportedWork] | None = None
        """The pieces of its work that observers were told of."""
        self.mark: Mark | None = None
        """The driver's mark at its end, from when it is sealed until it is retired."""
        self.done = False
        self.indexed = self.logged = 0
        """How much of `work` has been entered in the access maps, and how much has been searched for faults."""

    @property
    def position(self) -> StreamPosition:
        return StreamPosition(self.stream, self.number)


class Timeline:
    """One queue of the driver, and its unfinished batches. Several streams may share one.

    All but `users` and `exports` is guarded by the engine's lock.
    """

    __slots__ = (
        "_allocated",
        "_driver",
        "awaited",
        "exports",
        "inline",
        "issue_limit",
        "last",
        "queue",
        "ring",
        "unfinished",
        "users",
    )

    def __init__(self, driver: Driver, queue: Queue) -> None:
        self._driver = driver
        self._allocated: FaultRing | None = None
        self.ring: FaultRing | None = None
        """Its fault records, once `ready_ring` has made them and they are sure to be zero."""
        self.queue = queue
        self.inline = queue if isinstance(queue, InlineQueue) and is_host_addressed(driver) else None
        """The queue again, if it may have light batches."""
        self.unfinished: deque[Batch] = deque()
        self.last: Batch | None = None
        self.issue_limit = BATCH_SIZE
        """How much work it may have in all before the engine must check its depth again."""
        self.awaited: dict[Timeline, Batch] = {}
        """The latest unfinished batch of each other timeline that this one has been told to wait for."""
        self.users: set[object] = set()
        """A weak reference to each stream that runs on it."""
        self.exports: weakref.WeakSet[object] = weakref.WeakSet()
        """The memory whose `__cuda_array_interface__` has named the queue, which must stay open while that lives."""

    def ready_ring(self) -> FaultRing:
        """`ring`, which is made on first use."""
        if self.ring is None:
            records = self._allocated = self._allocated or FaultRing(self._driver, DEPTH)
            self.queue.write(records.buffer, 0, zeros(DEPTH * RECORD_BYTES))
            self.ring = records
        return self.ring

    @property
    def sealed_count(self) -> int:
        """How many pieces of work have been sealed."""
        return 0 if self.last is None else self.last.end

    def begin(self, stream: int) -> Batch:
        """Start a batch. The one before must be sealed."""
        if self.ring is not None and self.ring.used:
            self.ring.wipe(self.queue)
        last = self.last
        batch = Batch(self, stream, 0, 0) if last is None else Batch(self, stream, last.number + 1, last.end)
        self.last = batch
        self.unfinished.append(batch)
        return batch

    def seal(self, batch: Batch) -> None:
        """End an open batch: queue the mark that tells when it is done."""
        if batch.mark is not None or batch.done:
            return
        batch.capacity = 0
        batch.end = batch.first + len(batch.work)
        if batch.uses_fault_ring:
            self.ready_ring().fetch(self.queue, batch.first % DEPTH, len(batch.work))
        if batch.last_read is not None:
            self.queue.read(*batch.last_read)
        batch.mark = self.queue.mark(_PLAIN_MARK)

    def follows(self, batch: Batch) -> bool:
        """Whether work queued now is already sure to run after `batch`."""
        if batch.done or batch.timeline is self:
            return True
        awaited = self.awaited.get(batch.timeline)
        return awaited is not None and awaited.number >= batch.number

    def wait_for(self, other: Batch, waiter: Batch) -> None:
        """Hold later work back, from within the open batch `waiter`, until a batch of another timeline is done."""
        if self.follows(other):
            return
        other.timeline.seal(other)
        assert other.mark is not None
        self.queue.wait(other.mark)
        waiter.dependencies += (other,)
        self.awaited[other.timeline] = other

    def close(self) -> None:
        """Give up the queue, whose work is done."""
        self.last = None
        try:
            self.queue.close()
        finally:
            if self._allocated is not None:
                self._driver.free(self._allocated.buffer)
