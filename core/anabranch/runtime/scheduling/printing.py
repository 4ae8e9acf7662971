"""Submits the launches of kernels that print, each with its context's print log."""

from __future__ import annotations

from typing import Any

from anabranch.errors import CallSite
from anabranch.runtime.faults.log import FaultLog
from anabranch.runtime.scheduling.allocation import Spans
from anabranch.runtime.scheduling.commands import Command
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.print_log import PrintLog
from anabranch.runtime.scheduling.submission import submit
from anabranch.runtime.scheduling.timelines import Batch, Work


class PrintingLaunch(Command):
    """A launch that prints. The log is the last of its buffers and of its writes."""

    __slots__ = ("kernel", "log", "name")

    kind = "launch"

    def __init__(self, kernel: Command, log: PrintLog) -> None:
        self.kernel = kernel
        self.log = log
        self.name = kernel.name

    def issue(self, batch: Batch, position: int, args: Any) -> None:
        self.log.begin(batch, is_shown=not self.kernel.is_trial)
        self.kernel.issue(batch, position, args)

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        self.kernel.log_faults(fault_log, batch, position, self.unwrapped(work))

    def report_fields(self, args: Any) -> dict[str, Any]:
        return self.kernel.report_fields(args)

    def unwrapped(self, work: Work) -> Work:
        """The work as the kernel's own, without the log among its writes, which no fault taints."""
        _, reads, writes, site, args = work
        return self.kernel, reads, writes[:-1], site, args


def submit_printing(
    engine: Engine, command: Command, reads: Spans, writes: Spans, site: CallSite | None, args: Any
) -> Batch | None:
    """`submit`, for the launch of a kernel that prints."""
    engine.check_open()
    with engine.lock:
        log = engine.print_log = engine.print_log or PrintLog(engine.driver)
    engine.throttle_printing()
    grid, buffers, params = args
    args = grid, (*buffers, log.buffer), params
    return submit(engine, PrintingLaunch(command, log), reads, (*writes, log.span), site, args)
