"""Tracks a context's unfinished work: waits for batches, retires them, and raises their faults.

One lock guards all of a context's bookkeeping, and is never held during a wait. Garbage collection and signal
handlers can run under it, so the runtime has no finalisers: weak references append to a list that is dealt with later.
A user's code that calls in from there is refused, since neither the bookkeeping nor a driver can be re-entered.
"""

from __future__ import annotations

import itertools
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from anabranch.errors import ContextError, user_site
from anabranch.runtime.base import reporting
from anabranch.runtime.base.float_mode import in_default_mode
from anabranch.runtime.faults.log import FaultLog, Taint, taints_on
from anabranch.runtime.scheduling import hazards
from anabranch.runtime.scheduling.timelines import DEPTH, Batch, Timeline, Work
from anabranch.runtime.scheduling.timing import WorkTimer
from anabranch.spi import Driver, Mark, Target, interrupt_safe
from anabranch.spi.observers import HostWaited

if TYPE_CHECKING:  # It is imported with the first kernel that prints.
    from anabranch.runtime.scheduling.print_log import PrintLog

Ending: TypeAlias = Literal["closed", "forked", "exited", "interrupted"]
"""Why a context takes no more work. The last two come at exit: with all work done, or after Ctrl-C with some left."""

_WAIT_SLICE = 0.05
"""How long a driver may block before Python gets a chance to notice Ctrl-C."""

_numbers = itertools.count(1)
_trackers: set[weakref.ref[Tracker]] = set()


class Tracker:
    """The half of an `Engine` that deals with work once it has been submitted. It owns the lock."""

    lock: threading.RLock

    def __init__(self, device: str, driver: Driver, target: Target) -> None:
        self.number = next(_numbers)
        """The context's number in observers' reports."""
        self.device = device
        """The device's name in messages, such as "cuda:0"."""
        self.driver = driver
        self.target = target
        self.renew_lock()
        self.ended: Ending | None = None
        self.fault_log = FaultLog()
        self.print_log: PrintLog | None = None
        self.timer = WorkTimer(device, self.number, "timing" in target.capabilities)
        self.notice_frees: Callable[[], object] = bool
        """Has the pool take back freed memory, so that observers hear of it in time. The pool sets it."""
        self.batch: Batch | None = None
        """Where work was last submitted. Only its timeline can have work that is not yet in the access maps."""
        self.busy: dict[Timeline, None] = {}
        """The timelines with unfinished work."""
        self.interrupted_batches: list[Batch] = []
        """The last work of each timeline that was unfinished at the latest Ctrl-C."""
        _trackers.add(weakref.ref(self, _trackers.discard))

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
            self.end_batch()

    def end_batch(self) -> None:
        """Let the open batch take no more work, so that the next submission opens another."""
        if self.batch is not None:
            self.batch.capacity = 0

    def update_access_maps(self) -> None:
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
            hazards.enter_accesses(batch)

    def seal(self, batch: Batch) -> Mark | None:
        """Seal the batch, and return the mark at its end, or None if it is known to be done."""
        if batch.mark is None and not batch.done:
            with self.lock:
                batch.timeline.seal(batch)
        return batch.mark

    def wait(self, batch: Batch, deadline: float | None = None) -> bool:
        """Wait for the batch until the deadline, on the monotonic clock, and say if it is done. It raises no fault."""
        mark = batch.mark or self.seal(batch)
        if mark is not None:
            if not wait_for_mark(mark, deadline):
                return False
            finished: list[list[Work]] = []  # Dropped after the lock, since that can run other libraries' deleters.
            with self.lock:
                self._retire(batch, finished)
            if reporting.posted:
                reporting.deliver()
        if (log := self.print_log) is not None:
            try:
                log.write_out()
            except (OSError, ValueError):
                if not self.ended:  # A closed standard output must not keep a context from closing.
                    raise
        return True

    @property
    def has_work(self) -> bool:
        """Whether any work may be unfinished."""
        batch = self.batch
        return bool(self.busy) and (batch is None or not batch.is_light or bool(batch.work))

    def wait_lightly(self, batch: Batch | None) -> bool:
        """Try to wait for a light batch without ending it. True means that it is done, with nothing to raise or report.

        Otherwise the caller waits in the usual way.
        """
        if batch is None or not batch.is_light or reporting.active or self.ended or self.is_reentered():
            return False
        if batch.work:
            queue = batch.timeline.inline
            try:
                if batch is not self.batch or queue is None or not queue.wait_idle(_WAIT_SLICE):
                    return False
            except KeyboardInterrupt:
                note_interrupt()
                raise
            with self.lock:
                _finished = batch.work  # Dropped after the lock, as in `wait`.
                if not (batch.is_light and batch.capacity and self.forget_finished(batch)):
                    return False
        return batch.is_light and not self.fault_log.uncollected

    def forget_finished(self, batch: Batch) -> bool:
        """Drop the work of an open light batch, under the lock, if it is all done and has nothing to do with faults."""
        timeline, work = batch.timeline, batch.work
        if timeline.inline is None or not timeline.inline.is_idle() or batch.indexed:
            return False
        if timeline.ring is not None and timeline.ring.any_claimed(batch.first % DEPTH, len(work)):
            return False
        if self.fault_log.tainted and any(taints_on(reads + writes) for _, reads, writes, _, _ in work):
            return False
        batch.work = []
        return True

    def waiting(self, reason: str) -> _Waiting:
        """A `with` block around a wait, which observers then hear of."""
        return _Waiting(self, reason)

    def reported_batches(self) -> list[Batch]:
        """The unfinished batches with work that observers were told of."""
        with self.lock:
            return [batch for timeline in self.busy for batch in timeline.unfinished if batch.reported]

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

    def raise_faults(self, batch: Batch | None, taints: Sequence[Taint] = ()) -> None:
        """Raise the faults of a wait for this finished batch, or for everything, that read memory with `taints`."""
        if self.fault_log.uncollected or taints:
            with self.lock:
                error = self.fault_log.collect(None if batch is None else batch.position, taints)
            if error is not None:
                try:
                    raise error
                finally:
                    del error  # Else the traceback and this frame form a cycle that holds the user's arrays.

    def retire_if_empty(self) -> None:
        """Retire the latest batch, under the lock, if it is light and its work is all forgotten. It needs no mark."""
        if (batch := self.batch) is not None and batch.is_light and not (batch.work or batch.done):
            batch.capacity = 0
            self._retire_oldest(batch)

    def _retire(self, reached: Batch, finished: list[list[Work]]) -> None:
        """Retire a finished batch, after all that came before it on its timeline and all that those waited for."""
        unfinished = reached.timeline.unfinished
        if unfinished and unfinished[0] is reached and not reached.dependencies:
            finished.append(self._retire_oldest(reached))
            return
        goals = [reached]
        while goals:
            unfinished = goals[-1].timeline.unfinished
            if not unfinished or unfinished[0].number > goals[-1].number:
                goals.pop()
                continue
            batch = unfinished[0]
            needed = [need for need in batch.dependencies if not need.done] if batch.dependencies else None
            if needed:
                goals += needed
            else:
                finished.append(self._retire_oldest(batch))

    def _retire_oldest(self, batch: Batch) -> list[Work]:
        timeline, work = batch.timeline, batch.work
        faulted = batch.uses_fault_ring and timeline.ready_ring().any_claimed(batch.first % DEPTH, len(work))
        if faulted or batch.has_own_fault_records or self.fault_log.tainted:
            batch.is_light = False
            for position in range(batch.logged, len(work)):
                work[position][0].log_faults(self.fault_log, batch, position, work[position])
                batch.logged = position + 1
        if batch.reported:
            self.timer.finish(batch)
        for need in batch.dependencies:
            if timeline.awaited.get(need.timeline) is need:
                del timeline.awaited[need.timeline]
        batch.done = True
        del timeline.unfinished[0]
        if not timeline.unfinished:
            self.busy.pop(timeline, None)
        batch.mark, batch.dependencies, batch.work = None, (), []
        return work


@in_default_mode  # A driver may run work on the thread that waits for it.
def wait_for_mark(mark: Mark, deadline: float | None) -> bool:
    """Wait for the mark until the deadline, on the monotonic clock, and say if it is reached. A past one only polls."""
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
        note_interrupt()
        raise


def note_interrupt() -> None:
    """Note that the user has given up on the work now unfinished. This takes no lock: the caller may hold any."""
    for reference in list(_trackers):
        if (tracker := reference()) is not None:
            last = (timeline.last for timeline in list(tracker.busy))
            tracker.interrupted_batches = [batch for batch in last if batch is not None]
            tracker.end_batch()  # Later work must not join what was given up on.


class _Waiting:
    """Reports to observers how long its `with` block took."""

    __slots__ = ("_reason", "_start", "_tracker")

    def __init__(self, tracker: Tracker, reason: str) -> None:
        self._tracker = tracker
        self._reason = reason
        self._start = time.perf_counter()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if reporting.is_wanted():
            tracker, end = self._tracker, time.perf_counter()
            tracker.notice_frees()
            reporting.posted.append(
                HostWaited(
                    self._reason, tracker.device, tracker.number, self._start, end, reporting.origin(user_site())
                )
            )
            reporting.deliver()
