"""What the enclosing `with` blocks have made current: a device, streams, a scope and a flow."""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from anabranch.errors import CallSite, FlowError, fallback_site, locate

if TYPE_CHECKING:
    from asyncio import Task

    from anabranch.runtime.discovery.device_state import Device
    from anabranch.runtime.handles.devices import Context
    from anabranch.runtime.handles.replay import Recording
    from anabranch.runtime.handles.streams import Stream
    from anabranch.runtime.scheduling.engine import Engine

F = TypeVar("F", bound=Callable[..., None])


class Frame:
    """One `with` block, and all that holds inside it. That never changes, so threads and tasks can share it."""

    __slots__ = ("alarm", "flow", "owner", "parent", "place", "scope", "site", "streams")

    def __init__(
        self,
        owner: object = None,
        parent: Frame | None = None,
        place: Device | Context | None = None,
        streams: dict[Engine, Stream] | None = None,
        scope: Any = None,
        flow: Recording | None = None,
        site: CallSite | None = None,
    ) -> None:
        self.owner = owner
        self.parent = parent
        self.place = place
        self.streams = streams or {}
        self.scope = scope
        self.flow = flow
        self.site = site
        """Where the innermost flow or scope was opened."""
        self.alarm: object = None
        """Ends the block if its `with` statement is left while it is still open."""


_frame = ContextVar("anabranch.frame", default=Frame())  # noqa: B039 (frames are immutable)
current = _frame.get


def enter(
    owner: object,
    *,
    place: Device | Context,
    stream: Stream | None = None,
    scope: Any = None,
    flow: Recording | None = None,
    site: CallSite | None = None,
) -> None:
    """Begin the `with` block of `owner`, as the last step of its `__enter__`. What is not given is inherited."""
    outer = current()
    streams = outer.streams if stream is None else {**outer.streams, stream._engine: stream}
    scope = outer.scope if scope is None else scope
    frame = Frame(owner, outer, place, streams, scope, flow or outer.flow, site or outer.site)
    frame.alarm = _latest.claim(owner)
    _frame.set(frame)
    if site is not None:
        fallback_site.set(site)


def leave(owner: object) -> None:
    """Restore what held before the innermost block of `owner`, even if a suspended generator left others open."""
    frame = innermost = current()
    while frame.parent is not None:
        if frame.owner is owner:
            if innermost.site is not frame.parent.site:
                fallback_site.set(frame.parent.site)
            _frame.set(frame.parent)
            frame.alarm = None
            return
        frame = frame.parent


class _Latest(threading.local):
    """The `__exit__` that this thread last looked up, as a `with` statement does just before it enters."""

    lookup: tuple[int, weakref.ref[Any]] | None = None
    """The identity of its object, and a weak reference to it."""

    def claim(self, owner: object) -> object:
        """An alarm that goes off when that `__exit__` is dropped, if it is this object's."""
        lookup, self.lookup = self.lookup, None
        try:
            # No variable holds the method, since a traceback would then keep it alive.
            return weakref.ref(lookup[1](), _end_unended) if lookup and lookup[0] == id(owner) else None
        except TypeError:  # It is gone already, so no `with` statement looked it up.
            return None


_latest = _Latest()


class _GuardedExit:
    """A method that binds to an object whose life is that of the `with` statement which looked it up."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.__wrapped__ = function

    def __get__(self, owner: object, kind: object = None) -> Callable[..., None]:
        if owner is None:
            return self.__wrapped__
        bound_exit = functools.partial(self.__wrapped__, owner)
        _latest.lookup = id(owner), weakref.ref(bound_exit)
        return bound_exit

    # To tools that read a class's members, it is the function that it wraps.
    __class__ = property(lambda self: FunctionType)

    def __call__(self, *args: object) -> None:
        self.__wrapped__(*args)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


def guarded(exit_method: F) -> F:
    """Decorates the `__exit__` of a block, so that Ctrl-C cannot leave the block current.

    Python may raise `KeyboardInterrupt` before a method's first line, where no `try` can catch it. But the `with`
    statement then drops the bound method, and that is noticed. `__exit__` is called again if it had not got as far as
    `leave`, so its steps before that must bear repeating.
    """
    return cast(F, _GuardedExit(exit_method))


def _end_unended(alarm: object) -> None:
    frame: Any = current()
    while frame is not None and frame.alarm is not alarm:
        frame = frame.parent
    if frame is not None:
        type(frame.owner).__exit__(frame.owner, KeyboardInterrupt, KeyboardInterrupt(), None)


def _find_running_loop() -> object:
    """A program that never imported asyncio has no loop, and does not pay for the import."""
    global running_loop
    found = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    if found is None:
        return None
    running_loop = found
    return found()


running_loop: Callable[[], object] = _find_running_loop
"""The thread's event loop, or None. Every launch asks, so this becomes asyncio's own function once that exists."""


def running_task() -> Task[Any] | None:
    loop = running_loop()
    return None if loop is None else sys.modules["asyncio.tasks"].current_task(loop)


def recording() -> Recording | None:
    """The open flow of this very thread or task."""
    flow = current().flow
    return flow if flow is not None and flow.is_callers() else None


def refuse_in_flow(action: str) -> None:
    """Raise `FlowError` if a flow is recording."""
    if current().flow is not None and (flow := recording()) is not None:
        raise FlowError(
            f"{action} is not allowed inside a flow",
            code="not-recordable",
            note="a flow records launches, copies and fills, and none of them runs until its block ends",
            hint="do this before or after the `with` block",
            related=[("the flow was opened here", locate(flow.site))],
        )
