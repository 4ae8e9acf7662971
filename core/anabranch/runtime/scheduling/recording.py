"""Records the work of a flow's `with` block, in place of queueing it."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Literal, TypeAlias

from anabranch.errors import CallSite, ContextError, FlowError, locate
from anabranch.runtime.base import event_loop
from anabranch.runtime.scheduling.allocation import Allocation, PendingFlow
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.timelines import Work

Obstacle: TypeAlias = Literal["values", "numpy", "foreign array", "unknown size", "other"]
"""What keeps an action from being recorded, which decides the way out of a fused function's error."""


def _caller() -> object:
    return event_loop.running_task() or threading.current_thread()


class Recording:
    """The work of one `with` block, and the memory that it uses."""

    is_of_function = False
    """Whether it records a fused function, whose arrays get their memory only when it is called."""

    def __init__(self, engine: Engine, site: CallSite | None) -> None:
        self.engine = engine
        self.site = site
        self.work: list[Work] = []
        self.leases: set[object] = set()
        """The leases that keep its memory from the pool for as long as it can be replayed."""
        self.after_run: list[Callable[[], object]] = []
        """Calls that record the events which `ab.copy` returned."""
        self.made_here: list[Allocation] = []
        """The arrays that the block made."""
        self.algorithms: list[tuple[str, range]] = []
        """Each call of an algorithm, as its name and the positions of its work, in the order in which they ended."""
        self._owner: object = _caller()
        self._pending: PendingFlow | None = None

    def is_callers(self) -> bool:
        """Whether it is open, and the caller is the thread or task that opened it."""
        return self._owner is not None and self._owner is _caller()

    def stop(self) -> None:
        self._owner = None

    def refusal(self, action: str, obstacle: Obstacle = "other") -> FlowError:
        """The error for something that cannot be recorded."""
        return FlowError(
            f"{action} is not allowed inside a flow",
            code="not-recordable",
            note="a flow records launches, copies and fills, and none of them runs until its block ends",
            hint="do this before or after the `with` block",
            related=[("the flow was opened here", locate(self.site))],
        )

    def add(self, engine: object, work: Work) -> None:
        if engine is not self.engine:
            raise ContextError(
                f"a flow of a context on {self.engine.device} cannot record work of another context",
                code="mixed-contexts",
                related=[("the flow was opened here", locate(self.site))],
                hint="open it with ab.flow(array.context)",
            )
        self.engine.check_open()
        self.leases.update(filter(None, (span[0].lease() for span in (*work[1], *work[2]))))
        self.work.append(work)

    def made(self, allocation: Allocation) -> None:
        """Note a new array, of which reads are refused until the flow has run."""
        if self._pending is None:
            self._pending = PendingFlow(self.site)
            with self.engine.lock:
                self.engine.pending_flows.add(weakref.ref(self._pending, self.engine.pending_flows.discard))
                self.engine.end_batch()
        allocation.pending_flow = self._pending
        self.made_here.append(allocation)

    def about_to_run(self) -> None:
        """Allow reads of the arrays that it made."""
        if self._pending is not None:
            for allocation in self.made_here:
                allocation.pending_flow = None
            self._pending = None
