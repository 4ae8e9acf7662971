"""The engine: the scheduler of one context. It opens batches, and keeps its queues from growing without end."""

from __future__ import annotations

import weakref

from anabranch.runtime.base import reporting
from anabranch.runtime.scheduling.allocation import PendingFlow
from anabranch.runtime.scheduling.stream_state import StreamPool, StreamState
from anabranch.runtime.scheduling.timelines import BATCH_SIZE, DEPTH, Batch, Timeline, Work
from anabranch.runtime.scheduling.tracker import Tracker
from anabranch.spi import Driver, Target

_EAGER_BATCHES = 16
"""How many pieces of work get a mark each after a change of timeline, so that others wait for no more."""
_WORTH_A_POLL = 16
"""The most work that is entered in the access maps without first asking the driver whether it has finished."""
_MOST_REPORTED = 8192
"""The most reported work that may be unfinished. A queue's depth does not bound it, as a replay reports each step."""


class Engine(Tracker):
    """All of a context but its memory. It does not hold its `Context`, so that one which is dropped can be closed."""

    def __init__(self, device: str, driver: Driver, target: Target) -> None:
        super().__init__(device, driver, target)
        self.streams = StreamPool(self)
        self.pending_flows: set[weakref.ref[PendingFlow]] = set()
        """The flows that made arrays and have not run."""
        self.staged: list[tuple[Batch, int]] = []
        """Transfers that hold a large private copy of their data, with its size."""
        self._eager = 0

    def open_batch(self, stream: StreamState) -> Batch | None:
        """Begin a batch for the stream, under the lock. None means that `throttle` must come first."""
        if self.ended:
            self.check_not_ended()
        timeline, previous = stream.timeline, self.batch
        self.retire_if_empty()
        if timeline.unfinished:
            timeline.seal(timeline.unfinished[-1])
        if timeline.sealed_count >= timeline.issue_limit:
            return None
        if previous is None or previous.timeline is not timeline:
            if previous is not None and previous.mark is None and len(previous.work) - previous.indexed > _WORTH_A_POLL:
                return None
            self.end_batch()
            self.update_access_maps()
            self._eager = _EAGER_BATCHES
        self.busy[timeline] = None
        self.batch = stream.last = batch = timeline.begin(stream.id)
        batch.needs_slow_path = len(self.busy) > 1 or bool(self.pending_flows or reporting.active)
        if timeline.inline is not None and not batch.needs_slow_path:
            batch.is_light = len(timeline.unfinished) == 1
        if self._eager:
            self._eager -= 1
            batch.capacity = 1
        else:
            batch.capacity = timeline.issue_limit - batch.first
        return batch

    def throttle(self, timeline: Timeline) -> None:
        """Retire what has finished, and wait if the timeline is as deep as it may be. Called without the lock."""
        self.poll(timeline)
        with self.lock:
            # Taking turns lets a stream that has gone quiet drop out, so that the others need no ordering.
            other = next((other for other in self.busy if other is not timeline), None)
            if self.batch is not None and self.batch.timeline is not timeline:
                other = self.batch.timeline
            elif other is not None:
                self.busy[other] = self.busy.pop(other)
        if other is not None:
            self.poll(other, seal=True)
        while True:
            with self.lock:
                oldest = timeline.unfinished[0] if timeline.unfinished else None
                limit = (timeline.sealed_count // BATCH_SIZE + 1) * BATCH_SIZE
                if oldest is None or limit - oldest.first <= DEPTH:
                    timeline.issue_limit = limit
                    return
            with self.waiting("queue depth"):
                self.wait(oldest)

    def throttle_printing(self) -> None:
        """Wait if too many batches hold a copy of the print log. Called without the lock."""
        if (log := self.print_log) is not None and (batch := log.overdue()) is not None:
            with self.waiting("queue depth"):
                self.wait(batch)

    def deliver_reports(self, batch: Batch, work: Work) -> None:
        """Tell observers of new work, outside the lock. It waits if a replay has left too many steps unfinished."""
        self.notice_frees()
        reporting.deliver()
        if work[0].kind == "replay" and sum(len(b.reported or ()) for b in self.reported_batches()) > _MOST_REPORTED:
            with self.waiting("queue depth"):
                self.wait(batch)
