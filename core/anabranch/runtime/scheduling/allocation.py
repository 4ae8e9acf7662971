"""Memory as the scheduler sees it, and the spans of it that work reads and writes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

from anabranch.errors import CallSite
from anabranch.runtime.faults.log import Taintable
from anabranch.runtime.scheduling.access_map import AccessMap


class PendingFlow:
    """A flow that has not run, as the allocations made inside it refer to it."""

    __slots__ = ("__weakref__", "site")

    def __init__(self, site: CallSite | None) -> None:
        self.site = site


class Allocation(Taintable):
    """The scheduler's record of one piece of memory. It lasts until the last work on that memory is done."""

    __slots__ = ("accesses", "base", "lease", "on_write", "owner", "pending_flow")

    accesses: AccessMap

    def __init__(self, lease: object) -> None:
        self.lease: weakref.ref[Any] = weakref.ref(lease)
        """The pool's `Lease`, which queued work does not keep alive."""
        self.base = 0
        """Where the buffer begins in `accesses`. Foreign memory may overlap, so it all shares one map, by address."""
        self.owner: object = None
        """The object that keeps foreign memory alive."""
        self.on_write: Callable[[], object] | None = None
        """Tells the owner of foreign memory that a write has been submitted."""
        self.taints = ()
        self.pending_flow: PendingFlow | None = None
        """The flow that made it, until that flow runs or something else writes it. Till then it cannot be read."""


Span: TypeAlias = tuple[Allocation, int, int]
"""The bytes that bound a view: the first, and one past the last. An empty span only keeps its buffer alive."""
Spans: TypeAlias = tuple[Span, ...]
