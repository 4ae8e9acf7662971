"""The threads that run spawned functions.

Only so many run at once, but one that waits for a child does not count, so nested spawns cannot deadlock. A worker's
own spawns go to the front of the queue, which keeps the waiting threads as few as the nesting is deep.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from queue import Empty, SimpleQueue

from anabranch.runtime.base import forking
from anabranch.spi import interrupt_safe

MOST_RUNNING = 32
IDLE_SECONDS = 1.0


class _Role(threading.local):
    """The calling thread's place in the pool."""

    is_worker = False
    waits = 0
    """How many children it is waiting for: more than one if it runs an event loop."""


class WorkerPool:
    """Threads that are started as jobs need them, and end when they have been idle for a while."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = interrupt_safe(threading.RLock())
        self._wakes: SimpleQueue[None] = SimpleQueue()
        """Wakes idle threads. A condition would not do: Ctrl-C inside its Python code can leave it locked or deaf."""
        self._jobs: deque[Callable[[], None]] = deque()
        self._running = 0
        self._idle = 0
        """Threads that will look at the queue before they do anything else."""
        self._role = _Role()

    def submit(self, job: Callable[[], None]) -> None:
        """Run a job, which must not raise."""
        with self._lock:
            (self._jobs.appendleft if self._role.is_worker else self._jobs.append)(job)
            self._staff()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """A block during which another thread may take the place of this one, if it is a worker."""
        try:
            self._count_wait(1)
            yield
        finally:
            self._count_wait(-1)

    def _count_wait(self, change: int) -> None:
        role = self._role
        if role.is_worker:
            with self._lock:
                self._running += bool(role.waits) - bool(role.waits + change)
                role.waits += change
                self._staff()

    def _startable(self) -> int:
        return max(min(len(self._jobs), MOST_RUNNING - self._running), 0)

    def _staff(self) -> None:
        while self._wakes.qsize() < min(self._startable(), self._idle):
            self._wakes.put(None)
        while self._idle < self._startable():
            threading.Thread(target=self._serve, name="anabranch-worker", daemon=True).start()
            self._idle += 1

    def _serve(self) -> None:
        self._role.is_worker = True
        while job := self._take():
            job()
            del job  # An idle thread must not keep a result alive.
            with self._lock:
                self._running -= 1
                self._idle += 1

    def _take(self) -> Callable[[], None] | None:
        """The next job, or None if there has been none for a while."""
        patient = True
        while True:
            with self._lock:
                if self._startable():
                    self._idle -= 1
                    self._running += 1
                    return self._jobs.popleft()
                if not patient:
                    self._idle -= 1
                    return None
            try:
                self._wakes.get(timeout=IDLE_SECONDS)
            except Empty:
                patient = False


pool = WorkerPool()
forking.in_child(pool.reset)
