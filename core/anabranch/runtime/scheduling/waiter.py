"""Waits in the background, for `await` and for callbacks.

One thread watches the marks. A second runs the users' callbacks, so that a slow one delays no `await`. Both start on
first use, and sleep while there is nothing to do.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from anabranch.runtime.base import forking, interrupts
from anabranch.runtime.scheduling.completion import Completion
from anabranch.runtime.scheduling.tracker import note_interrupt
from anabranch.spi import interrupt_safe

if TYPE_CHECKING:
    from asyncio import Future
    from queue import SimpleQueue

_SHORTEST_WAIT, _LONGEST_WAIT = 0.0002, 0.005
"""Bounds on a wait for one mark, during which the thread sees neither the others nor new requests."""
_EXIT_PATIENCE = 5.0


class _Watch:
    """A request to call something once a completion is reached."""

    __slots__ = ("action", "completion")

    def __init__(self, completion: Completion, action: Callable[[], object]) -> None:
        self.completion = completion
        self.action: Callable[[], object] | None = action
        """The call to make once the completion is reached, or never can be. None if nobody cares any more."""

    def settle(self, deadline: float) -> bool:
        """Wait until the deadline, and call the action if it is due. Returns whether the watch is over."""
        with contextlib.suppress(Exception):  # Whoever waits for the completion next gets the same error.
            if self.action is not None and not self.completion.reach(deadline):
                return False
        if (action := self.action) is not None:
            action()
        return True


_Waitlists: TypeAlias = dict[object, deque[_Watch]]


class _Service:
    """The two threads, and the queues that feed them."""

    def __init__(self) -> None:
        from queue import SimpleQueue

        self.watches: SimpleQueue[_Watch | None] = SimpleQueue()
        self.callbacks: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.watching = threading.Thread(target=self._watch, name="anabranch-watcher", daemon=True)
        # Without the GIL a thread inherits its starter's context, and callbacks would run in that one's `with` blocks.
        afresh = contextvars.Context().run
        self.calling = threading.Thread(target=afresh, args=(self._call_back,), name="anabranch-callbacks", daemon=True)
        self.watching.start()
        self.calling.start()

    def _watch(self) -> None:
        waitlists: _Waitlists = {}
        patience, accepting = _SHORTEST_WAIT, True
        while accepting or waitlists:
            if not waitlists or not self.watches.empty():
                accepting &= self._accept(waitlists)
                patience = _SHORTEST_WAIT
            elif _advance(waitlists, patience):
                patience = _SHORTEST_WAIT
            else:
                patience = min(2 * patience, _LONGEST_WAIT)
                if not accepting:  # Another process may never record, and must not hold up this one's exit.
                    waitlists = {
                        key: waitlist for key, waitlist in waitlists.items() if waitlist[0].completion.batch is not None
                    }
        self.callbacks.put(None)

    def _accept(self, waitlists: _Waitlists) -> bool:
        """Put the next request in its waitlist, which is kept in the order that the device will reach them."""
        watch = self.watches.get()
        if watch is None:
            return False
        batch = watch.completion.batch
        waitlist = waitlists.setdefault(watch if batch is None else batch.timeline, deque())
        position = len(waitlist)
        while position and _number(waitlist[position - 1]) > _number(watch):
            position -= 1
        waitlist.insert(position, watch)
        return True

    def _call_back(self) -> None:
        while (callback := self.callbacks.get()) is not None:
            run_callback(callback)
            del callback  # It holds an event, and so a context.


def _number(watch: _Watch) -> int:
    return 0 if watch.completion.batch is None else watch.completion.batch.number


def _advance(waitlists: _Waitlists, patience: float) -> bool:
    """Poll the head of each waitlist, waiting a little in all. Returns whether any watch ended."""
    deadline = time.monotonic() + patience
    progressed = False
    for key, waitlist in list(waitlists.items()):
        while waitlist and waitlist[0].settle(0.0 if progressed else deadline):
            waitlist.popleft()
            progressed = True
        if not waitlist:
            del waitlists[key]
    return progressed


_service: _Service | None = None
_starting = interrupt_safe(threading.RLock())


def _running() -> _Service:
    global _service
    with _starting:
        _service = _service or _Service()
        return _service


def run_callback(callback: Callable[[], object]) -> None:
    """Call a user's callback, and log whatever it raises."""
    try:
        callback()
    except (Exception, SystemExit):
        import logging

        logging.getLogger("anabranch").exception("an event's callback raised")


def call_when_reached(completion: Completion, callback: Callable[[], object]) -> None:
    service = _running()
    service.watches.put(_Watch(completion, partial(service.callbacks.put, callback)))


async def reach(completion: Completion) -> None:
    """Wait for the completion without blocking the event loop, and raise its faults."""
    if not completion.reach(0.0):
        import asyncio

        future = asyncio.get_running_loop().create_future()
        watch = _Watch(completion, partial(wake, future))
        _running().watches.put(watch)
        try:
            await future
        except asyncio.CancelledError as cancellation:
            if interrupts.is_ctrl_c(cancellation):
                note_interrupt()
            raise
        finally:
            watch.action = None
        completion.reach()  # It has been reached, or this raises why it cannot be.
    completion.raise_faults()


def wake(future: Future[None]) -> None:
    """Resolve a future from any thread."""
    with contextlib.suppress(RuntimeError):  # The loop has closed.
        future.get_loop().call_soon_threadsafe(_resolve, future)


def _resolve(future: Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def finish() -> None:
    """Run the callbacks that are still to come, at exit."""
    if _service is not None:
        _service.watches.put(None)
        _service.watching.join()
        _service.calling.join(_EXIT_PATIENCE)


@forking.in_child
def _after_fork() -> None:
    global _service, _starting
    _service, _starting = None, interrupt_safe(threading.RLock())
