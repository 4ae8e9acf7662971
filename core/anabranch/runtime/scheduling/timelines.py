"""A timeline is a driver's queue, with the log of its unfinished work in batches."""

from __future__ import annotations

import weakref
from collections import deque
from typing import TYPE_CHECKING, Any, TypeAlias

from anabranch.errors import CallSite
from anabranch.runtime.faults.records import RECORD_BYTES, Records, zeros
from anabranch.spi import Driver, Mark, MarkOptions, Queue

if TYPE_CHECKING:
    from anabranch.runtime.scheduling.commands import Operation
    from anabranch.runtime.scheduling.hazards import Spans
    from anabranch.runtime.scheduling.timing import Lap

BATCH_SIZE = 128
"""A batch ends at each multiple of this many pieces of work, which is when the core looks for what has finished."""
DEPTH = 8 * BATCH_SIZE
"""The most unfinished work on one queue. Each piece has a fault record of its own."""

Work: TypeAlias = "tuple[Operation, Spans, Spans, CallSite | None, Any]"
"""An operation, what it reads, what it writes, where it was submitted, and its arguments, which this keeps alive."""

_PLAIN_MARK = MarkOptions()


class Batch:
    """Consecutive work of one stream. Once it is sealed with a mark, it is the unit that is waited for."""

    __slots__ = (
        "careful",
        "checked",
        "done",
        "end",
        "first",
        "indexed",
        "laps",
        "mark",
        "needs",
        "number",
        "reviewed",
        "room",
        "stream",
        "suspect",
        "timeline",
        "work",
    )

    def __init__(self, timeline: Timeline, stream: int, number: int, first: int) -> None:
        self.timeline = timeline
        self.stream = stream
        self.number = number
        self.first = self.end = first
        """How much work the timeline had before this batch and, once it is sealed, after it."""
        self.work: list[Work] = []
        self.room = 0
        """How long `work` may grow. Whatever needs the next submission's attention sets it to zero."""
        self.careful = False
        """Whether its work can conflict with another timeline's, or must be looked at for another reason."""
        self.checked = False
        """Whether any of its work uses the timeline's fault records."""
        self.suspect = False
        """Whether any of its work has fault records of its own."""
        self.needs: tuple[Batch, ...] = ()
        """The batches of other timelines that it waits for."""
        self.laps: list[Lap] | None = None
        """Those of its pieces of work that observers were told of."""
        self.mark: Mark | None = None
        self.done = False
        self.indexed = self.reviewed = 0
        """How much of `work` has been entered in the access maps, and how much has been searched for faults."""


class Timeline:
    """All but `users` and `named_by` is guarded by the engine's lock."""

    __slots__ = (
        "_allocated",
        "_driver",
        "_records",
        "awaited",
        "horizon",
        "last",
        "named_by",
        "queue",
        "unfinished",
        "users",
    )

    def __init__(self, driver: Driver, queue: Queue) -> None:
        self._driver = driver
        self._allocated: Records | None = None
        self._records: Records | None = None
        """The same, once they are sure to be zero."""
        self.queue = queue
        self.unfinished: deque[Batch] = deque()
        self.last: Batch | None = None
        self.horizon = BATCH_SIZE
        """How much work it may have in all before the engine must see to its depth."""
        self.awaited: dict[Timeline, Batch] = {}
        """The latest unfinished batch of each other timeline that this one has been told to wait for."""
        self.users: set[object] = set()
        """A weak reference to each lane that runs on it."""
        self.named_by: weakref.WeakSet[object] = weakref.WeakSet()
        """The memory whose `__cuda_array_interface__` has named the queue, which must stay open while that lives."""

    @property
    def records(self) -> Records:
        if self._records is None:
            records = self._allocated = self._allocated or Records(self._driver, DEPTH)
            self.queue.write(records.buffer, 0, zeros(DEPTH * RECORD_BYTES))
            self._records = records
        return self._records

    @property
    def issued(self) -> int:
        """How much work has been sealed."""
        return 0 if self.last is None else self.last.end

    def begin(self, stream: int) -> Batch:
        """Start a batch. The one before is sealed."""
        if self._records is not None and self._records.used:
            self._records.wipe(self.queue)
        last = self.last
        batch = Batch(self, stream, 0, 0) if last is None else Batch(self, stream, last.number + 1, last.end)
        self.last = batch
        self.unfinished.append(batch)
        return batch

    def seal(self, batch: Batch) -> None:
        if batch.mark is not None or batch.done:
            return
        batch.room = 0
        batch.end = batch.first + len(batch.work)
        if batch.checked:
            self.records.fetch(self.queue, batch.first % DEPTH, len(batch.work))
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
        waiter.needs += (other,)
        self.awaited[other.timeline] = other

    def close(self) -> None:
        """Give up the queue, whose work is done."""
        self.last = None
        try:
            self.queue.close()
        finally:
            if self._allocated is not None:
                self._driver.free(self._allocated.buffer)
