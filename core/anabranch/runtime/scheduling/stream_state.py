"""A lane is the inside of a stream. This gives lanes their timelines, and threads and tasks their lanes."""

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
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.timelines import Batch, Timeline
from anabranch.spi import Queue, QueueOptions

if TYPE_CHECKING:
    from asyncio import Task

    from anabranch.runtime.handles.streams import Stream
    from anabranch.runtime.scheduling.engine import Engine

Policy: TypeAlias = Literal["per-task", "per-thread", "single"]

SHARED_QUEUES = 16
"""The most queues that a context opens for the streams of its threads, tasks and scopes."""

_policy: Policy = "per-task"
_ids = itertools.count(1)


def stream_policy() -> Policy:
    """Who gets a stream of their own outside `with stream:`."""
    return _policy


def set_stream_policy(policy: Policy) -> None:
    """Give a stream to each asyncio task and thread ("per-task"), to each thread ("per-thread"), or one to all."""
    global _policy
    if not isinstance(policy, str) or policy not in get_args(Policy):
        hint = f"use one of {', '.join(map(repr, get_args(Policy)))}"
        raise Error.also(ValueError)(f"{policy!r} is not a stream policy", code="bad-policy", hint=hint)
    _policy = policy


class Lane:
    """It does not hold its context, so that a context's own threads and tasks do not keep it alive."""

    __slots__ = ("__weakref__", "exposed", "handle", "id", "last", "timeline")

    def __init__(self, timeline: Timeline) -> None:
        self.id = next(_ids)
        self.timeline = timeline
        self.last: Batch | None = None
        self.exposed = False
        """Whether another library may queue work on it too."""
        self.handle: weakref.ref[Stream] | None = None


class Lanes:
    """The timelines of one engine."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._shared: list[Timeline] = []
        self._dedicated: dict[weakref.ref[Lane], tuple[Timeline, object]] = {}
        self._dropped: deque[weakref.ref[Lane]] = deque()
        self._of_thread = threading.local()
        self._of_task: weakref.WeakKeyDictionary[Task[Any], Lane] = weakref.WeakKeyDictionary()
        self._single: Lane | None = None

    def by_policy(self) -> Lane:
        if _policy == "per-task":
            if "asyncio" in modules and current.running_loop() and (task := current.running_task()):
                return self._of_task.get(task) or self._new_for_task(task)
        elif _policy == "single":
            return self._single or self._new_single()
        try:
            lane: Lane = self._of_thread.lane
        except AttributeError:
            lane = self._of_thread.lane = self.shared()
        return lane

    def _new_single(self) -> Lane:
        lane = self.shared()
        with self._engine.lock:
            self._single = self._single or lane
            return self._single

    def _new_for_task(self, task: Task[Any]) -> Lane:
        lane = self._of_task[task] = self.shared()
        task.add_done_callback(partial(_forget, self._of_task))
        return lane

    def shared(self) -> Lane:
        """A new lane on the least used of a bounded set of queues."""
        engine = self._engine
        engine.check_open()
        if len(self._shared) < SHARED_QUEUES:
            # The work of a thread or task that has ended need not hold its queue, unless it is still running.
            for timeline in [timeline for timeline in self._shared if not timeline.users]:
                engine.poll(timeline, seal=True)
        with engine.lock:
            engine.check_not_ended()
            if len(self._shared) < SHARED_QUEUES and all(any(_load(timeline)) for timeline in self._shared):
                self._shared.append(Timeline(engine.driver, engine.driver.queue(QueueOptions())))
            lane = Lane(min(self._shared, key=_load))
            lane.timeline.users.add(weakref.ref(lane, lane.timeline.users.discard))
            return lane

    def dedicated(self, open_queue: Callable[[], Queue], owner: object = None) -> Lane:
        """A new lane with a queue of its own. `owner` is kept alive as long as the queue."""
        self._engine.check_open()
        self.reclaim()
        with self._engine.lock:
            self._engine.check_not_ended()
            lane = Lane(Timeline(self._engine.driver, open_queue()))
            self._dedicated[weakref.ref(lane, self._dropped.append)] = lane.timeline, owner
            return lane

    def reclaim(self) -> None:
        """Close the queues of a few streams that are gone, if their work is done."""
        for _ in range(min(len(self._dropped), SHARED_QUEUES)):
            with self._engine.lock:
                if not self._dropped or self._engine.ended:
                    return
                key = self._dropped[0]
                self._dropped.rotate(-1)
                timeline, _owner = self._dedicated[key]
            self._engine.poll(timeline, seal=True)
            with self._engine.lock:
                if timeline.unfinished or timeline.named_by or key not in self._dropped or self._engine.ended:
                    continue
                self._dropped.remove(key)
                del self._dedicated[key]
            timeline.close()  # It frees memory, which may wait for the whole device.

    def close(self, *, named_too: bool = False) -> None:
        """Close the queues, but those that a live export names. All work is done, and the engine has ended."""
        for timeline in list(self._shared):
            if named_too or not timeline.named_by:
                self._shared.remove(timeline)
                timeline.close()
        for key, (timeline, _owner) in list(self._dedicated.items()):
            if named_too or not timeline.named_by:
                del self._dedicated[key]
                timeline.close()


def _load(timeline: Timeline) -> tuple[int, int]:
    return len(timeline.users), len(timeline.unfinished)


def _forget(lanes: weakref.WeakKeyDictionary[Task[Any], Lane], task: Task[Any]) -> None:
    lanes.pop(task, None)
