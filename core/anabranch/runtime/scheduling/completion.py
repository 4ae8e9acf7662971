"""A point in a stream: what an event's record is, and what every wait is for."""

from __future__ import annotations

import numbers
import time

from anabranch.errors import Error
from anabranch.runtime.base import reporting
from anabranch.runtime.scheduling.commands import Readback
from anabranch.runtime.scheduling.engine import Engine, wait_for_mark
from anabranch.runtime.scheduling.hazards import Spans
from anabranch.runtime.scheduling.timelines import Batch
from anabranch.spi import Mark


class Point:
    """It is reached once both its mark and its batch are. With neither, it is reached already."""

    __slots__ = ("batch", "engine", "holds", "mark", "readback")

    def __init__(
        self, engine: Engine, batch: Batch | None = None, mark: Mark | None = None, readback: Readback | None = None
    ) -> None:
        self.engine = engine
        self.batch = batch
        self.mark = mark
        """One that is timed, or blocking, or another process's."""
        self.readback = readback
        self.holds: Spans = ()
        """What a queue that waits for the mark must keep alive."""
        if batch is not None:
            engine.seal(batch)

    def reach(self, deadline: float | None = None) -> bool:
        """Whether it is reached by the deadline, on the monotonic clock. It raises no fault."""
        if self.mark is not None and not wait_for_mark(self.mark, deadline):
            return False
        return self.batch is None or self.engine.wait(self.batch, deadline)

    def raise_faults(self) -> None:
        if self.batch is not None:
            self.engine.raise_faults((self.batch,), () if self.readback is None else self.readback.met)

    def block(self, reason: str, deadline: float | None = None) -> bool:
        """`reach`, as a wait that observers hear of."""
        if not reporting.active:
            return self.reach(deadline)
        with reporting.Waiting(self.engine, reason):
            return self.reach(deadline)

    def synchronize(self, timeout: float | None = None) -> None:
        reason = "synchronize" if self.readback is None else "download"
        if not self.block(reason, None if timeout is None else deadline_after(timeout)):
            message = f"the work did not finish within {timeout} seconds"
            raise Error.also(TimeoutError)(message, code="timeout", note="it is still queued, and can be waited for")
        self.raise_faults()


def deadline_after(timeout: object) -> float:
    message = f"a timeout is a number of seconds, zero or more, or None; not {timeout!r}"
    if not isinstance(timeout, numbers.Real):
        raise Error.also(TypeError)(message, code="bad-timeout")
    if not float(timeout) >= 0:
        raise Error.also(ValueError)(message, code="bad-timeout")
    return time.monotonic() + float(timeout)
