"""Storage: an array's hold on its memory, which ends when the array is released."""

from __future__ import annotations

from anabranch.errors import CallSite, ScopeError, locate, user_site
from anabranch.runtime.arrays import ownership
from anabranch.runtime.handles.devices import Context
from anabranch.runtime.memory.lease import RELEASED, Lease
from anabranch.runtime.scheduling import current


class Storage(ownership.Owned):
    """An array's hold on its memory, shared by all its views."""

    __slots__ = ("_released_at", "context", "lease", "made", "readonly")

    def __init__(self, lease: Lease, readonly: bool = False, made: CallSite | None = None) -> None:
        self.lease = lease
        self.context: Context = lease.context
        self.readonly = readonly
        self.made = made or user_site()
        self._released_at: CallSite | None = None
        self.scope = None
        scope = current.innermost().scope
        if scope is not None:
            ownership.move(self, scope)

    @property
    def released(self) -> bool:
        return self.lease is RELEASED

    def release(self, site: CallSite | None = None) -> None:
        """Give the memory back, once queued work, flows and exports are done with it. It takes no lock."""
        if self.lease is not RELEASED:
            self._released_at = site or user_site()
            self.lease = RELEASED

    def usable_lease(self) -> Lease:
        """The lease. It raises if the array is released or its context is closed."""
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
