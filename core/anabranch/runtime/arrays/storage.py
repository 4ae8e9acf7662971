"""The three lifetimes of an array's memory.

A `Storage` lasts until the array is released, a `Lease` until nobody can submit work on the memory or touch it from
outside, and an `Allocation` until that work is done.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from anabranch.errors import CallSite, ScopeError, locate, user_site
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.hazards import AccessMap
from anabranch.spi import Buffer

if TYPE_CHECKING:
    from anabranch.runtime.faults.log import Taint
    from anabranch.runtime.handles.devices import Context
    from anabranch.runtime.scheduling.engine import Engine


class Unrun:
    """Stands for a flow that has not run, in the allocations made inside it."""

    __slots__ = ("__weakref__", "site")

    def __init__(self, site: CallSite | None) -> None:
        self.site = site


class Allocation:
    """What queued work knows of the memory that it uses."""

    __slots__ = ("__weakref__", "accesses", "base", "lease", "on_write", "owner", "taints", "unborn")

    accesses: AccessMap

    def __init__(self, lease: Lease) -> None:
        self.lease = weakref.ref(lease)
        self.base = 0
        """Where the buffer begins in `accesses`. Foreign memory may overlap, so it all shares one map, by address."""
        self.owner: object = None
        """What keeps foreign memory alive."""
        self.on_write: Callable[[], object] | None = None
        """Tells the owner of foreign memory that a write has been submitted."""
        self.taints: tuple[Taint, ...] = ()
        self.unborn: Unrun | None = None


class Lease:
    """The right to use a buffer. The pool takes the buffer back when the last reference to this goes."""

    __slots__ = ("__weakref__", "allocation", "buffer", "context", "engine", "foreign", "nbytes", "shared")

    buffer: Buffer

    def __init__(self, context: Context, engine: Engine, nbytes: int) -> None:
        self.context = context
        self.engine = engine
        self.nbytes = nbytes
        self.allocation = Allocation(self)
        self.foreign = False
        self.shared = False
        """Whether other processes can open it."""


RELEASED = Lease(cast("Context", None), cast("Engine", None), 0)
"""The lease of every released array. It belongs to no engine, so the check that engines agree also catches it."""


class Storage:
    """An array's hold on its memory, shared by all its views."""

    __slots__ = ("__weakref__", "_released_at", "context", "lease", "made", "readonly", "scope")

    def __init__(self, lease: Lease, *, readonly: bool = False, made: CallSite | None = None) -> None:
        self.lease = lease
        self.context = lease.context
        self.readonly = readonly
        self.made = made or user_site()
        self._released_at: CallSite | None = None
        self.scope: Any = None
        scope = current.current().scope
        if scope is not None:
            scope._adopt(self)

    @property
    def released(self) -> bool:
        return self.lease is RELEASED

    def release(self, site: CallSite | None = None) -> None:
        """Give the memory back, once queued work, flows and exports are done with it. It takes no lock."""
        if self.lease is not RELEASED:
            self._released_at = site or user_site()
            self.lease = RELEASED

    def usable_lease(self) -> Lease:
        lease = self.lease
        if lease is RELEASED:
            places = (("it was made here", self.made), ("and released here", self._released_at))
            raise ScopeError(
                "this array has been released",
                code="released-array",
                related=[(caption, locate(site)) for caption, site in places],
                hint="to use an array after its scope ends, pass it to the scope's keep()",
            )
        if lease.engine.ended:
            lease.engine.check_not_ended()
        return lease
