"""What the enclosing `with` blocks have made current: a device, streams, a scope and a flow."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from anabranch.errors import FlowError, locate

if TYPE_CHECKING:
    from asyncio import Task

    from anabranch.runtime.contexts import Context
    from anabranch.runtime.devices import Device
    from anabranch.runtime.engine import Engine
    from anabranch.runtime.recordings import Recording
    from anabranch.runtime.streams import Stream


class Frame:
    """One `with` block, and all that holds inside it. Frames never change, so threads and tasks can share them."""

    __slots__ = ("flow", "owner", "parent", "place", "scope", "streams")

    def __init__(
        self,
        owner: object = None,
        parent: Frame | None = None,
        place: Device | Context | None = None,
        streams: dict[Engine, Stream] | None = None,
        scope: Any = None,
        flow: Recording | None = None,
    ) -> None:
        self.owner = owner
        self.parent = parent
        self.place = place
        self.streams = streams or {}
        self.scope = scope
        self.flow = flow


_frame = ContextVar("anabranch.frame", default=Frame())  # noqa: B039 (frames are immutable)
current = _frame.get


def enter(
    owner: object,
    *,
    place: Device | Context,
    stream: Stream | None = None,
    scope: Any = None,
    flow: Recording | None = None,
) -> None:
    """Begin the `with` block of `owner`. What is not given is inherited."""
    outer = current()
    streams = outer.streams if stream is None else {**outer.streams, stream._engine: stream}
    _frame.set(Frame(owner, outer, place, streams, outer.scope if scope is None else scope, flow or outer.flow))


def leave(owner: object) -> None:
    """Restore what held before the innermost block of `owner`, even if a suspended generator left others open."""
    frame = current()
    while frame.parent is not None:
        if frame.owner is owner:
            _frame.set(frame.parent)
            return
        frame = frame.parent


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
