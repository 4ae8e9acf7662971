"""Maps streams onto driver queues, and picks each thread's or task's default stream."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from sys import modules
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from anabranch.errors import Error
from anabranch.runtime.base import event_loop
from anabranch.runtime.scheduling.timelines import Batch, Timeline
from anabranch.runtime.scheduling.tracker import Tracker
from anabranch.spi import Queue, QueueOptions

if TYPE_CHECKING:
    from asyncio import Task

Policy: TypeAlias = Literal["per-task", "per-thread", "single"]

SHARED_QUEUES = 16
"""The most queues that a context opens for the streams of its threads, tasks and scopes."""

_policy: Policy = "per-task"
_ids = itertools.count(1)


def stream_policy() -> Policy:
    """The policy that says who gets a stream of their own outside `with stream:`."""
    return _policy


def set_stream_policy(policy: Policy) -> None:
    """Give a stream to each asyncio task and thread ("per-task"), to each thread ("per-thread"), or one to all."""
    global _policy
    if not isinstance(policy, str) or policy not in get_args(Policy):
        hint = f"use one of {', '.join(map(repr, get_args(Policy)))}"
        raise Error.also(ValueError)(f"{policy!r} is not a stream policy", code="bad-policy", hint=hint)
    _policy = policy


class StreamState:
    """A stream as the scheduler sees it: an id, and the timeline that its work goes to.

    It does not hold its context, so that a context's own threads and tasks do not keep it alive.
    """

    __slots__ = ("__weakref__", "exposed", "handle", "id", "last", "retired", "timeline")

    def __init__(self, timeline: Timeline) -> None:
        self.id = next(_ids)
        self.timeline = timeline
        self.last: Batch | None = None
        self.exposed = False
        """Whether another library may queue work on it too."""
        self.retired = False
        """Whether its scope has ended. Code that inherited the stream then goes back to the one before."""
        self.handle: weakref.ref[Any] | None = None
        """The `Stream` through which users see it, while anyone holds that."""


class StreamPool:
    """The streams of one engine, and the timelines under them."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._shared: list[Timeline] = []
        self._dedicated: dict[weakref.ref[StreamState], tuple[Timeline, object]] = {}
        self._dropped: deque[weakref.ref[StreamState]] = deque()
        self._of_thread = threading.local()
        self._of_task: weakref.WeakKeyDictionary[Task[Any], StreamState] = weakref.WeakKeyDictionary()
        self._single: StreamState | None = None

    def by_policy(self) -> StreamState:
        """The calling thread's or task's default stream."""
        if _policy == "per-task":
            if "asyncio" in modules and event_loop.running_loop() and (task := event_loop.running_task()):
                return self._of_task.get(task) or self._new_for_task(task)
        elif _policy == "single":
            return self._single or self._new_single()
        try:
            stream: StreamState = self._of_thread.stream
        except AttributeError:
            stream = self._of_thread.stream = self.shared()
        return stream

    def _new_single(self) -> StreamState:
        stream = self.shared()
        with self._tracker.lock:
            self._single = self._single or stream
            return self._single

    def _new_for_task(self, task: Task[Any]) -> StreamState:
        stream = self._of_task[task] = self.shared()
        task.add_done_callback(partial(_forget, self._of_task))
        return stream

    def shared(self) -> StreamState:
        """A new stream on the least used of a bounded set of queues."""
        tracker = self._tracker
        tracker.check_open()
        if len(self._shared) < SHARED_QUEUES:
            # The work of a thread or task that has ended need not hold its queue, unless it is still running.
            for timeline in [timeline for timeline in self._shared if not timeline.users]:
                tracker.poll(timeline, seal=True)
        with tracker.lock:
            tracker.check_not_ended()
            if len(self._shared) < SHARED_QUEUES and all(any(_load(timeline)) for timeline in self._shared):
                self._shared.append(Timeline(tracker.driver, tracker.driver.queue(QueueOptions())))
            stream = StreamState(min(self._shared, key=_load))
            stream.timeline.users.add(weakref.ref(stream, stream.timeline.users.discard))
            return stream

    def dedicated(self, open_queue: Callable[[], Queue], owner: object = None) -> StreamState:
        """A new stream with a queue of its own. `owner` is kept alive as long as the queue."""
        self._tracker.check_open()
        self.reclaim()
        with self._tracker.lock:
            self._tracker.check_not_ended()
            stream = StreamState(Timeline(self._tracker.driver, open_queue()))
            self._dedicated[weakref.ref(stream, self._dropped.append)] = stream.timeline, owner
            return stream

    def reclaim(self) -> None:
        """Close the queues of a few streams that are gone, if their work is done."""
        for _ in range(min(len(self._dropped), SHARED_QUEUES)):
            with self._tracker.lock:
                if not self._dropped or self._tracker.ended:
                    return
                key = self._dropped[0]
                self._dropped.rotate(-1)
                timeline, _owner = self._dedicated[key]
            self._tracker.poll(timeline, seal=True)
            with self._tracker.lock:
                if timeline.unfinished or timeline.exports or key not in self._dropped or self._tracker.ended:
                    continue
                self._dropped.remove(key)
                del self._dedicated[key]
            timeline.close()  # It frees memory, which may wait for the whole device.

    def close(self, *, exported_too: bool = False) -> None:
        """Close the queues, but those that a live export names. All work is done, and the context has ended."""
        for timeline in list(self._shared):
            if exported_too or not timeline.exports:
                self._shared.remove(timeline)
                timeline.close()
        for key, (timeline, _owner) in list(self._dedicated.items()):
            if exported_too or not timeline.exports:
                del self._dedicated[key]
                timeline.close()


def _load(timeline: Timeline) -> tuple[int, int]:
    return len(timeline.users), len(timeline.unfinished)


def _forget(streams: weakref.WeakKeyDictionary[Task[Any], StreamState], task: Task[Any]) -> None:
    streams.pop(task, None)
