"""Runs queued work only when somebody waits, on the waiter's own thread, in the least helpful order that is legal.

A missing wait shows when later work runs before earlier work. So the scheduler mostly takes the newest work that can
run, on whichever queue, and leaves older work alone for as long as nothing needs it.
"""

from __future__ import annotations

import itertools
import random
import threading
import time
from collections import deque

import anabranch as ab
from anabranch import spi
from anabranch_sim.buffers import misuse
from anabranch_sim.work import Work

_SHUFFLED_SHARE = 0.15  # The share of waits that interleave the queues at random, instead of taking the newest work.
_DETOURS = 64  # The most turns that a wait gives to work that it does not need, which may be endless.
_POLL_ODDS = 0.25  # A poll seldom does anything, or else work would not be late.
_POLL_TURNS = 8
_HANDOVER = 0.005  # Seconds for which a poll tries to get a turn from another thread.


class Backlog:
    """The unfinished work of one queue, in order, and that queue's simulated clock."""

    def __init__(self) -> None:
        self.pending: deque[Work] = deque()
        self.clock = 0.0
        """The time at which a device that starts all work at once would have come this far. Timing marks read it."""

    def blocker(self) -> Mark | None:
        """Returns the mark that the first work is waiting for, if any."""
        first = self.pending[0]
        return first.mark if isinstance(first, Wait) and first.mark.time is None else None


class Mark(Work, spi.TimedMark):
    """A mark, which is queued as work and is reached when that is run."""

    def __init__(self, scheduler: Scheduler, backlog: Backlog) -> None:
        super().__init__()
        self.scheduler = scheduler
        self.backlog = backlog
        self.time: float | None = None
        """The queue's clock when the mark was reached, or None until then."""
        self.is_shuffled: bool | None = None
        """Whether waits for this mark pick queues at random. It is drawn when there is first a choice."""
        self.detours = _DETOURS
        """How many more turns a wait for this mark may give to work that it does not need."""

    def step(self) -> bool:
        self.time = self.backlog.clock
        return True

    def wait(self, timeout: float) -> bool:
        return self.time is not None or self.scheduler.run_until(self, timeout)

    def seconds_since(self, start: spi.TimedMark) -> float:
        if not isinstance(start, Mark) or start.time is None or self.time is None:
            raise misuse("the time was asked of a mark that is not reached")
        return self.time - start.time


class Wait(Work):
    """A command that holds its queue back until a mark is reached."""

    def __init__(self, backlog: Backlog, mark: Mark) -> None:
        super().__init__()
        self._backlog = backlog
        self.mark = mark

    def step(self) -> bool:
        self._backlog.clock = max(self._backlog.clock, self.mark.time or 0.0)
        return True


class Scheduler:
    """Chooses which queue's work runs next, and runs it a short turn at a time.

    Queueing takes no lock, so it never waits for a kernel. Only the thread that holds `_turn` takes work off.
    """

    def __init__(self, seed: int) -> None:
        self.backlogs: dict[Backlog, None] = {}
        self._order = random.Random(seed)
        self._polls = random.Random(self._order.random())
        self._numbers = itertools.count()
        self._turn = spi.interrupt_safe(threading.RLock())
        self._waiters: set[int] = set()

    def submit(self, backlog: Backlog, work: Work) -> None:
        work.number = next(self._numbers)
        for buffer in work.buffers:
            buffer.users[work] = backlog.pending
        backlog.pending.append(work)

    def run_until(self, mark: Mark, timeout: float) -> bool:
        """Runs work until the mark is reached or the time is up, and returns whether it is reached."""
        thread = threading.get_ident()
        if thread in self._waiters:
            return _refuse_reentry(timeout)
        if timeout <= 0 and self._polls.random() > _POLL_ODDS:
            return False
        deadline = time.monotonic() + timeout
        try:
            self._waiters.add(thread)
            for turn in itertools.count(1):
                if not self._take_turn(mark, max(deadline - time.monotonic(), _HANDOVER)) or mark.time is not None:
                    break
                if time.monotonic() >= deadline if timeout > 0 else turn == _POLL_TURNS:
                    break
        finally:
            self._waiters.discard(thread)
        return mark.time is not None

    def _take_turn(self, mark: Mark, timeout: float) -> bool:
        """Runs one turn of some work, and returns False if another thread kept the lock for all of `timeout`."""
        finished = True
        try:
            if not self._turn.acquire(timeout=min(timeout, threading.TIMEOUT_MAX)):
                return False
            if mark.time is None:
                finished = _step(self._choose(mark))
        finally:
            # Ctrl-C can come just before or just after the lock is taken. Only the owner's release succeeds.
            try:  # noqa: SIM105  (`suppress` is Python code, so Ctrl-C could come there too.)
                self._turn.release()
            except RuntimeError:
                pass
        if not finished and len(self._waiters) > 1:
            time.sleep(1e-4)  # Locks are not fair, and a long kernel must not shut other threads out.
        return True

    def _choose(self, mark: Mark) -> Backlog:
        """Returns the queue to run next, on behalf of a wait for `mark`."""
        needed = mark.backlog
        while (blocker := needed.blocker()) is not None:
            needed = blocker.backlog
        ready = [backlog for backlog in list(self.backlogs) if backlog.pending and backlog.blocker() is None]
        if len(ready) == 1 or not mark.detours:
            return needed
        if mark.is_shuffled is None:
            mark.is_shuffled = self._order.random() < _SHUFFLED_SHARE
        chosen = (
            self._order.choice(ready) if mark.is_shuffled else max(ready, key=lambda backlog: backlog.pending[0].number)
        )
        mark.detours -= chosen is not needed
        return chosen


def _step(backlog: Backlog) -> bool:
    """Runs one turn of a queue's first work, and returns whether that finished it."""
    work = backlog.pending[0]
    backlog.clock = max(backlog.clock, work.queued_at)
    started = time.perf_counter()
    finished = work.step()
    if work.buffers:
        backlog.clock += time.perf_counter() - started
    if finished:
        for buffer in work.buffers:
            buffer.users.pop(work, None)
        backlog.pending.popleft()
    return finished


def _refuse_reentry(timeout: float) -> bool:
    """Answers a wait from inside a turn, as at a debugger's prompt: a poll fails, and a longer wait raises."""
    if timeout <= 0:
        return False
    raise ab.Error.also(RuntimeError)(
        "the simulator cannot be waited for while it is stopped inside a kernel",
        code="sim-stopped",
        hint="at a breakpoint, use the kernel's own variables: its arrays are NumPy views there",
    )
