"""The arrays that a function sees while it is recorded, which have no memory, and the recording that makes them."""

from __future__ import annotations

import gc
import weakref
from typing import Self

from anabranch.errors import CallSite, ContextError, FlowError, locate, user_site
from anabranch.frontend import Dependency
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.handles.devices import Context, engine_of, pool_of
from anabranch.runtime.memory.lease import RELEASED, Lease
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.access_map import AccessMap
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.commands import Command
from anabranch.runtime.scheduling.recording import Obstacle, Recording
from anabranch.runtime.scheduling.timelines import Work

_WAYS_OUT: dict[Obstacle, str] = {
    "values": "return the array, and read it after the call; or move the choice into a kernel, where `if` works",
    "numpy": "make arrays with ab.empty_like and its kin, and compute in a kernel or with ab.algorithms; "
    "or return the array, and read it after the call",
    "foreign array": "make it an argument of the fused function, or an ab.Array that is made outside it; "
    "for a temporary or a result, use ab.empty",
    "unknown size": "pass out=, or do this outside the fused function",
    "other": "do this before or after the call",
}


class StandIn(Storage):
    """Storage with no buffer. Only the caller that is recording may use it, unless it has been given one since."""

    __slots__ = ("lease_unchecked", "recording")

    def __init__(self, lease: Lease, recording: FunctionRecording, readonly: bool, made: CallSite | None) -> None:
        self.recording: FunctionRecording | None = recording
        super().__init__(lease, readonly, made)

    @property
    def lease(self) -> Lease:
        if self.recording is not None and not self.recording.is_callers():
            raise FlowError(
                f"this array exists only inside the fused function {self.recording.name}, and in its thread",
                code="escaped-array",
                related=[("it was made here", locate(self.made))],
                hint="return it from the function, and use that result",
            )
        return self.lease_unchecked

    @lease.setter
    def lease(self, lease: Lease) -> None:
        self.lease_unchecked = lease

    @property
    def released(self) -> bool:
        return self.lease_unchecked is RELEASED

    def release(self, site: CallSite | None = None) -> None:
        if self.recording is None or self.recording.is_callers():
            super().release(site)


class FunctionRecording(Recording):
    """The work of one call of a fused function, as a `with` block."""

    is_of_function = True

    def __init__(self, name: str, context: Context) -> None:
        super().__init__(engine_of(context), user_site())
        self.name = name
        self.context = context
        self.sizes: dict[Allocation, int] = {}
        """The bytes of each array that the function made."""
        self.dependencies: dict[Command, list[Dependency]] = {}
        """The values that are compiled into each kernel that it launched."""
        self._made: list[weakref.ref[StandIn]] = []

    def __enter__(self) -> Self:
        self.engine.check_open()
        current.enter(self, place=self.context, flow=self, site=self.site)
        return self

    @guarded
    def __exit__(self, *_details: object) -> None:
        self.stop()
        current.leave(self)

    def refusal(self, action: str, obstacle: Obstacle = "other") -> FlowError:
        return FlowError(
            f"{action} is not allowed inside the fused function {self.name}",
            code="not-recordable",
            note="it is recorded once and then replayed, so its arrays hold nothing while its Python runs",
            hint=_WAYS_OUT[obstacle],
            related=[("it was called here", locate(self.site))],
        )

    def add(self, engine: object, work: Work) -> None:
        self._require_own(engine)
        super().add(engine, work)
        if (command := work[0].unwrapped(work)[0]) not in self.dependencies:
            self.dependencies[command] = [reference() for reference in getattr(command, "watched", ())]

    def _require_own(self, engine: object) -> None:
        if engine is not self.engine:
            raise ContextError(
                f"the fused function {self.name} runs in a context on {self.engine.device}, and this needs another",
                code="mixed-contexts",
                hint="pass it an array of that context, or call it inside `with array.context:`",
            )

    def made(self, allocation: Allocation) -> None:
        """Note the one kind of array that has memory: the copy of some host data."""
        self.made_here.append(allocation)

    def lease_without_memory(self, nbytes: int) -> Lease:
        lease = Lease(self.context, self.engine, nbytes)
        lease.buffer, lease.allocation.accesses = object(), AccessMap()
        return lease

    def new_storage(self, context: Context, nbytes: int, interprocess: bool, made: CallSite | None) -> StandIn:
        """The storage of an array that the function makes."""
        self._require_own(engine_of(context))
        if interprocess:
            raise self.refusal("making an interprocess array")
        pool_of(self.context).size_for(nbytes)
        lease = self.lease_without_memory(nbytes)
        self.sizes[lease.allocation] = nbytes
        self._made.append(weakref.ref(storage := StandIn(lease, self, False, made)))
        return storage

    def kept(self, others: list[weakref.ref[StandIn]], generation: int) -> list[StandIn]:
        """Those of its storages, and of some others, that something still holds."""
        references = [*self._made, *others]
        if any(reference() for reference in references):
            gc.collect(generation)
        return [storage for reference in references if (storage := reference()) is not None]
