"""Completions: what an event records, and what every wait of the user's is for."""

from __future__ import annotations

from anabranch.errors import Error
from anabranch.runtime.base import reporting
from anabranch.runtime.base.validation import deadline_after
from anabranch.runtime.scheduling.allocation import Spans
from anabranch.runtime.scheduling.commands import Readback
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.timelines import Batch
from anabranch.runtime.scheduling.tracker import wait_for_mark
from anabranch.spi import Mark


class Completion:
    """A point in a stream, which is reached once both its mark and its batch are. With neither, it is already."""

    __slots__ = ("batch", "engine", "holds", "mark", "readback")

    def __init__(
        self, engine: Engine, batch: Batch | None = None, mark: Mark | None = None, readback: Readback | None = None
    ) -> None:
        self.engine = engine
        self.batch = batch
        self.mark = mark
        """A mark besides the batch's own: one that is timed, or blocking, or another process's."""
        self.readback = readback
        self.holds: Spans = ()
        """The memory that a queue which waits for the mark must keep alive."""
        if batch is not None:
            engine.seal(batch)

    def reach(self, deadline: float | None = None) -> bool:
        """Wait until the deadline, on the monotonic clock. Returns whether it is reached; raises no fault."""
        if self.mark is not None and not wait_for_mark(self.mark, deadline):
            return False
        return self.batch is None or self.engine.wait(self.batch, deadline)

    def raise_faults(self) -> None:
        if self.batch is not None:
            self.engine.raise_faults(self.batch, () if self.readback is None else self.readback.taints)

    def has_faults(self) -> bool:
        """Whether `raise_faults` would raise. They stay for a later wait."""
        if self.batch is None:
            return False
        taints = () if self.readback is None else self.readback.taints
        with self.engine.lock:
            return bool(self.engine.fault_log.in_reach(self.batch.position, taints))

    def block(self, reason: str, deadline: float | None = None) -> bool:
        """Like `reach`, but observers hear of the wait."""
        if not reporting.active:
            return self.reach(deadline)
        with self.engine.waiting(reason):
            return self.reach(deadline)

    def synchronize(self, timeout: float | None = None) -> None:
        """Wait, and raise the faults that concern this wait."""
        reason = "synchronize" if self.readback is None else "download"
        if not self.block(reason, None if timeout is None else deadline_after(timeout)):
            message = f"the work did not finish within {timeout} seconds"
            raise Error.also(TimeoutError)(message, code="timeout", note="it is still queued, and can be waited for")
        self.raise_faults()
