"""Streams: work that runs in order."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from anabranch.errors import Error, UnsupportedError, user_site
from anabranch.runtime.base.process_bound import ProcessBound
from anabranch.runtime.discovery.device_state import Device, DeviceLike
from anabranch.runtime.handles.devices import Context, resolve
from anabranch.runtime.scheduling import current, waiter
from anabranch.runtime.scheduling.commands import SIGNAL
from anabranch.runtime.scheduling.completion import Point
from anabranch.runtime.scheduling.hazards import Spans
from anabranch.runtime.scheduling.stream_state import Lane
from anabranch.runtime.scheduling.submission import current_lane, enqueue
from anabranch.runtime.scheduling.timelines import Batch
from anabranch.spi import ExternalStreamDriver, QueueOptions

if TYPE_CHECKING:
    from anabranch.runtime.handles.events import Event


class Stream(ProcessBound):
    """A stream with a driver queue of its own. Higher `priority` is a hint to run sooner. `with` makes it current."""

    __slots__ = ("__weakref__", "_context", "_engine", "_lane", "_retired")

    def __init__(self, device: DeviceLike = None, *, priority: int = 0) -> None:
        try:
            options = QueueOptions(priority=operator.index(priority))
        except TypeError:
            raise Error.also(TypeError)(f"a priority is an integer, not {priority!r}", code="bad-priority") from None
        context = resolve(device)
        engine = context._engine
        self._attach(context, engine.lanes.dedicated(partial(engine.driver.queue, options)))

    @classmethod
    def from_external(cls, obj: Any, device: DeviceLike = None) -> Stream:
        """Another library's stream, given as an object with `__cuda_stream__`, which is kept alive."""
        context = resolve(device)
        driver = context._engine.driver
        if not isinstance(driver, ExternalStreamDriver):
            raise UnsupportedError(f"{context.device} cannot use another library's streams", code="no-external-streams")
        protocol = getattr(obj, "__cuda_stream__", None)
        if protocol is None:
            raise Error.also(TypeError)(f"{type(obj).__name__} has no __cuda_stream__", code="not-a-stream")
        _version, handle = protocol() if callable(protocol) else protocol
        lane = context._engine.lanes.dedicated(partial(driver.external_queue, handle), obj)
        lane.exposed = True
        return _stream_on(context, lane)

    def _attach(self, context: Context, lane: Lane) -> None:
        self._context = context
        self._engine = context._engine
        self._lane = lane
        self._retired = False
        """Set when its scope ends. Code that inherited the stream then goes back to the one before."""
        lane.handle = weakref.ref(self)

    @property
    def id(self) -> int:
        """A number that no other stream of this process has had."""
        return self._lane.id

    @property
    def context(self) -> Context:
        return self._context

    @property
    def device(self) -> Device:
        return self._engine.device

    @property
    def done(self) -> bool:
        """Whether all the work submitted so far has finished. It neither waits nor raises a fault."""
        return self._point("asking whether a stream is done").reach(0.0)

    def record(self) -> Event:
        """A new event, recorded here."""
        from anabranch.runtime.handles.events import Event  # Each of the two classes uses the other.

        return Event(self._context).record(self)

    def wait(self, event_or_stream: Event | Stream) -> None:
        """Hold later work back until that is reached. The host waits only if it belongs to another device."""
        self._engine.check_open()
        if not hasattr(type(event_or_stream), "_point"):
            message = f"a stream waits for an Event or a Stream, not {type(event_or_stream).__name__}"
            raise Error.also(TypeError)(message, code="not-a-stream")
        point = event_or_stream._point("making a stream wait")
        batch = point.batch
        if point.engine.driver is not self._engine.driver:
            point.block("other device")
        elif batch is not None and point.engine is self._engine:
            self._signal(lambda waiter: waiter.timeline.wait_for(batch, waiter))
        elif (mark := point.mark if batch is None else batch.mark) is not None:
            self._signal(lambda waiter: waiter.timeline.queue.wait(mark), point.holds)

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait for the work submitted so far, and raise any fault of this stream that nobody has collected."""
        self._point("waiting").synchronize(timeout)

    def __await__(self) -> Generator[Any, None, None]:
        return waiter.reach(self._point("waiting")).__await__()

    def __enter__(self) -> Self:
        self._engine.check_open()
        if current.recording() is not None and self._lane is not current_lane(self._engine):
            current.refuse_in_flow("using another stream")
        current.enter(self, place=self._context, stream=self)
        return self

    @current.guarded
    def __exit__(self, *exception: object) -> None:
        current.leave(self)

    @property
    def __cuda_stream__(self) -> Callable[[], tuple[int, int]]:
        """The CUDA stream protocol. Only streams that other libraries can use have it."""
        driver = self._engine.driver
        if not isinstance(driver, ExternalStreamDriver):
            raise AttributeError(f"a stream on {self.device} has no __cuda_stream__")

        def describe() -> tuple[int, int]:
            self._engine.check_open()
            self._lane.exposed = True
            return 0, driver.stream_handle(self._lane.timeline.queue)

        return describe

    def __repr__(self) -> str:
        return f"<Stream {self.id} on {self.device}>"

    def _signal(self, action: Callable[[Batch], object], holds: Spans = ()) -> Batch:
        return enqueue(self._engine, SIGNAL, holds, (), user_site(), action, self._lane)

    def _point(self, action: str) -> Point:
        """The present end of the stream."""
        current.refuse_in_flow(action)
        self._engine.check_open(waiting=True)
        if self._lane.exposed and not self._engine.ended:  # No batch covers another library's work.
            return Point(self._engine, self._signal(lambda batch: None))
        return Point(self._engine, self._lane.last)

    @property
    def _settled(self) -> bool:
        """Whether it is done, with no fault left to raise."""
        return Point(self._engine, self._lane.last).reach(0.0) and self.id not in self._engine.ledger.uncollected

    def _drain(self) -> None:
        """Wait for the work submitted so far, and raise nothing."""
        if self._lane.last is not None and self._engine.ended is None:
            self._engine.check_open()
            self._engine.wait(self._lane.last)


def _stream_on(context: Context, lane: Lane) -> Stream:
    """The one `Stream` object of a lane."""
    with context._engine.lock:
        stream = None if lane.handle is None else lane.handle()
        if stream is None:
            stream = Stream.__new__(Stream)
            stream._attach(context, lane)
        return stream


def current_stream(device: DeviceLike = None) -> Stream:
    """The innermost `with stream:` or scope of that context, or else what the stream policy gives."""
    context = resolve(device)
    context._engine.check_open()
    return _stream_on(context, current_lane(context._engine))


def shared_stream(context: Context) -> Stream:
    """A new stream on the context's bounded set of queues."""
    return _stream_on(context, context._engine.lanes.shared())
