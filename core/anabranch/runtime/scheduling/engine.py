"""The inside of a context: it opens batches, waits for them, and retires them.

One lock guards all of a context's bookkeeping, and is never held during a wait. Garbage collection and signal
handlers can run under it, so the library has no finalisers: weak references append to a list that is dealt with later.
A user's code that calls in from there is refused, since neither the bookkeeping nor a driver can be re-entered.
"""

from __future__ import annotations

import itertools
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from anabranch.errors import ContextError
from anabranch.runtime.base import interrupts, reporting
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.faults.log import Ledger, Taint
from anabranch.runtime.scheduling import hazards
from anabranch.runtime.scheduling.stream_state import Lane, Lanes
from anabranch.runtime.scheduling.timelines import BATCH_SIZE, DEPTH, Batch, Timeline, Work
from anabranch.runtime.scheduling.timing import Stopwatch
from anabranch.spi import Driver, Mark, interrupt_safe

if TYPE_CHECKING:
    from anabranch.runtime.arrays.storage import Unrun
    from anabranch.runtime.discovery.device_state import Device

Ending: TypeAlias = Literal["closed", "forked", "exited", "interrupted"]
"""The last two come at exit: with all work done, or after Ctrl-C with some left running."""

_WAIT_SLICE = 0.05
"""How long a driver may block before Python gets a chance to notice Ctrl-C."""
_EAGER_BATCHES = 16
"""After a change of timeline, this many pieces of work get a mark each, so that others wait for no more."""
_WORTH_A_POLL = 16
"""Before indexing more work than this, it pays to ask the driver whether that work has finished."""

_numbers = itertools.count(1)


class Engine:
    def __init__(self, device: Device, driver: Driver) -> None:
        self.number = next(_numbers)
        self.device = device
        self.driver = driver
        self.target = device._target
        self.renew_lock()
        self.ended: Ending | None = None
        self.lanes = Lanes(self)
        self.ledger = Ledger()
        self.stopwatch = Stopwatch(self)
        self.look_at_memory: Callable[[], object] = bool
        """The pool's way of noticing frees, for the observers' sake."""
        self.batch: Batch | None = None
        """Where work was last submitted. Only its timeline can have work that is not yet in the access maps."""
        self.busy: dict[Timeline, None] = {}
        """The timelines with unfinished work."""
        self.unrun: set[weakref.ref[Unrun]] = set()
        """The flows that made arrays and have not run."""
        self.staged: list[tuple[Batch, int]] = []
        """Transfers that hold a large private copy of their data, with its size."""
        self.overdue: list[Batch] = []
        """The last work of each timeline that was unfinished at the latest Ctrl-C."""
        self._eager = 0
        interrupts.watch(self)

    def renew_lock(self) -> None:
        self.lock = interrupt_safe(threading.RLock())  # Only because this kind knows its owner.
        self.is_reentered: Callable[[], bool] = self.lock._is_owned  # type: ignore[attr-defined]

    def check_open(self, *, waiting: bool = False) -> None:
        """Raise unless the caller may use the engine. During exit all work is done, so waiting is still allowed."""
        if self.is_reentered():
            raise ContextError(
                f"a finaliser or signal handler used a context on {self.device} in the middle of another call to it",
                code="reentrant-call",
                hint="clean up in a `with` block or a close() method; only array.release() is safe at any moment",
            )
        if self.ended and not (waiting and self.ended == "exited"):
            self.check_not_ended()

    def check_not_ended(self) -> None:
        if self.ended is None:
            return
        if self.ended in ("exited", "interrupted") and threading.current_thread() is not threading.main_thread():
            raise SystemExit  # A daemon thread, which this stops without a word.
        if self.ended == "forked":
            message = f"this object belongs to a context on {self.device} of the parent process"
            raise ContextError(message, code="forked", hint="make it again in the child, or start the child with spawn")
        cause = "is closed" if self.ended == "closed" else "was closed when the interpreter began to exit"
        raise ContextError(f"this context on {self.device} {cause}", code="closed-context", hint="use a new ab.Context")

    def end(self, ending: Ending) -> None:
        """Refuse all further work."""
        with self.lock:
            self.ended = self.ended or ending
            self.interrupt_batch()

    def interrupt_batch(self) -> None:
        """Send the next submission through `open_batch`."""
        if self.batch is not None:
            self.batch.room = 0

    def open_batch(self, lane: Lane) -> Batch | None:
        """Begin a batch for the lane, under the lock. None means that `make_room` must come first."""
        if self.ended:
            self.check_not_ended()
        timeline, previous = lane.timeline, self.batch
        if timeline.unfinished:
            timeline.seal(timeline.unfinished[-1])
        if timeline.issued >= timeline.horizon:
            return None
        if previous is None or previous.timeline is not timeline:
            if previous is not None and previous.mark is None and len(previous.work) - previous.indexed > _WORTH_A_POLL:
                return None
            self.interrupt_batch()
            self.index()
            self._eager = _EAGER_BATCHES
        self.busy[timeline] = None
        self.batch = lane.last = batch = timeline.begin(lane.id)
        batch.careful = len(self.busy) > 1 or bool(self.unrun or reporting.active)
        if self._eager:
            self._eager -= 1
            batch.room = 1
        else:
            batch.room = timeline.horizon - batch.first
        return batch

    def make_room(self, timeline: Timeline) -> None:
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
                horizon = (timeline.issued // BATCH_SIZE + 1) * BATCH_SIZE
                if oldest is None or horizon - oldest.first <= DEPTH:
                    timeline.horizon = horizon
                    return
            with reporting.Waiting(self, "queue depth"):
                self.wait(oldest)

    def index(self) -> None:
        """Bring the access maps up to date, under the lock."""
        if self.batch is None:
            return
        behind = []
        for batch in reversed(self.batch.timeline.unfinished):
            if batch.indexed < len(batch.work):
                behind.append(batch)
            elif batch.work:
                break
        for batch in reversed(behind):
            hazards.index(batch)

    def seal(self, batch: Batch) -> Mark | None:
        """The mark at the batch's end, or None if it is known to be done."""
        if batch.mark is None and not batch.done:
            with self.lock:
                batch.timeline.seal(batch)
        return batch.mark

    def wait(self, batch: Batch, deadline: float | None = None) -> bool:
        """Whether the batch is done by the deadline, on the monotonic clock. It raises no fault."""
        mark = batch.mark or self.seal(batch)
        if mark is not None:
            if not wait_for_mark(mark, deadline):
                return False
            finished: list[list[Work]] = []  # Dropped after the lock, since that can run other libraries' deleters.
            with self.lock:
                self._retire(batch, finished)
            if reporting.posted:
                reporting.deliver()
        return True

    def poll(self, timeline: Timeline, *, seal: bool = False) -> None:
        """Retire the timeline's finished batches, the open one included if `seal`."""
        with self.lock:
            batches = [batch for batch in timeline.unfinished if seal or batch.mark is not None]
        if batches and not self.wait(batches[-1], 0.0):
            for batch in batches[:-1]:
                if not self.wait(batch, 0.0):
                    return

    def drain(self) -> None:
        """Wait for all the work submitted so far."""
        batches = []
        with self.lock:
            for timeline in tuple(self.busy):
                if timeline.unfinished:
                    batches.append(timeline.unfinished[-1])
                    timeline.seal(batches[-1])
        for batch in batches:
            self.wait(batch)

    def raise_faults(self, batches: Iterable[Batch] | None, met: Sequence[Taint] = ()) -> None:
        """Raise what a wait for these finished batches, or for everything, has to report."""
        if self.ledger.uncollected or met:
            with self.lock:
                error = self.ledger.collect(batches, met)
            if error is not None:
                try:
                    raise error
                finally:
                    del error  # Else the traceback and this frame form a cycle that holds the user's arrays.

    def _retire(self, reached: Batch, finished: list[list[Work]]) -> None:
        """Retire a finished batch, after all that came before it on its timeline and all that those waited for."""
        unfinished = reached.timeline.unfinished
        if unfinished and unfinished[0] is reached and not reached.needs:
            finished.append(self._retire_oldest(reached))
            return
        goals = [reached]
        while goals:
            unfinished = goals[-1].timeline.unfinished
            if not unfinished or unfinished[0].number > goals[-1].number:
                goals.pop()
                continue
            batch = unfinished[0]
            needed = [need for need in batch.needs if not need.done] if batch.needs else None
            if needed:
                goals += needed
            else:
                finished.append(self._retire_oldest(batch))

    def _retire_oldest(self, batch: Batch) -> list[Work]:
        timeline, work = batch.timeline, batch.work
        faulted = batch.checked and timeline.records.any_claimed(batch.first % DEPTH, len(work))
        if faulted or batch.suspect or self.ledger.tainted:
            for position in range(batch.reviewed, len(work)):
                work[position][0].review(self.ledger, batch, position, work[position])
                batch.reviewed = position + 1
        if batch.laps:
            self.stopwatch.finish(batch)
        for need in batch.needs:
            if timeline.awaited.get(need.timeline) is need:
                del timeline.awaited[need.timeline]
        batch.done = True
        del timeline.unfinished[0]
        if not timeline.unfinished:
            self.busy.pop(timeline, None)
        batch.mark, batch.needs, batch.work = None, (), []
        return work


@in_default_mode  # A driver may run work on the thread that waits for it.
def wait_for_mark(mark: Mark, deadline: float | None) -> bool:
    """Whether the mark is reached by the deadline, on the monotonic clock. A deadline in the past only polls."""
    try:
        if deadline is None:
            while not mark.wait(_WAIT_SLICE):
                pass
            return True
        while not mark.wait(min(max(deadline - time.monotonic(), 0.0), _WAIT_SLICE)):
            if time.monotonic() >= deadline:
                return False
        return True
    except KeyboardInterrupt:
        interrupts.note()
        raise
