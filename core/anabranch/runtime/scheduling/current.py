"""The current device, streams, scope and flow, as the enclosing `with` blocks have set them."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from anabranch.errors import CallSite, OutsideFlowError, fallback_site
from anabranch.runtime.base import guarded_exit
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.recording import Obstacle, Recording
from anabranch.runtime.scheduling.stream_state import StreamState


class WithBlock:
    """One `with` block, and all that holds inside it. That never changes, so threads and tasks can share it."""

    __slots__ = ("alarm", "flow", "owner", "parent", "place", "scope", "site", "streams")

    def __init__(
        self,
        owner: object = None,
        parent: WithBlock | None = None,
        place: Any = None,
        streams: dict[Engine, StreamState] | None = None,
        scope: Any = None,
        flow: Recording | None = None,
        site: CallSite | None = None,
    ) -> None:
        self.owner = owner
        """The object of the `with` statement."""
        self.parent = parent
        self.place = place
        """The current `Device` or `Context`."""
        self.streams = streams or {}
        self.scope = scope
        """The innermost `Scope`."""
        self.flow = flow
        self.site = site
        """Where the innermost flow or scope was opened."""
        self.alarm: object = None
        """Ends the block if its `with` statement is left while it is still open."""


_innermost = ContextVar("anabranch.with_block", default=WithBlock())  # noqa: B039 (it is immutable)
innermost = _innermost.get
"""The innermost `WithBlock` of this thread or task."""


def enter(
    owner: object,
    *,
    place: object,
    stream: tuple[Engine, StreamState] | None = None,
    scope: Any = None,
    flow: Recording | None = None,
    site: CallSite | None = None,
) -> None:
    """Begin the `with` block of `owner`, as the last step of its `__enter__`. What is not given is inherited."""
    outer = innermost()
    streams = outer.streams if stream is None else {**outer.streams, stream[0]: stream[1]}
    scope = outer.scope if scope is None else scope
    block = WithBlock(owner, outer, place, streams, scope, flow or outer.flow, site or outer.site)
    block.alarm = guarded_exit.watch(owner, _end_interrupted)
    _innermost.set(block)
    if site is not None:
        fallback_site.set(site)


def leave(owner: object) -> None:
    """Restore what held before the innermost block of `owner`, even if a suspended generator left others open."""
    block = start = innermost()
    while block.parent is not None:
        if block.owner is owner:
            if start.site is not block.parent.site:
                fallback_site.set(block.parent.site)
            _innermost.set(block.parent)
            block.alarm = None
            return
        block = block.parent


def _end_interrupted(alarm: object) -> None:
    """End the block whose `with` statement Ctrl-C left without doing so."""
    block: Any = innermost()
    while block is not None and block.alarm is not alarm:
        block = block.parent
    if block is not None:
        type(block.owner).__exit__(block.owner, KeyboardInterrupt, KeyboardInterrupt(), None)


def recording() -> Recording | None:
    """The flow that this very thread or task is recording, if any."""
    flow = innermost().flow
    return flow if flow is not None and flow.is_callers() else None


def refuse_in_flow(action: str, obstacle: Obstacle = "other") -> None:
    """Raise `FlowError` if a flow is recording."""
    if innermost().flow is not None and (flow := recording()) is not None:
        raise flow.refusal(action, obstacle)


def require_flow() -> None:
    """Raise `OutsideFlowError` unless a flow is recording."""
    if recording() is None:
        raise OutsideFlowError(
            "no flow is being recorded", code="outside-flow", hint="do this inside `with ab.flow():`"
        )
