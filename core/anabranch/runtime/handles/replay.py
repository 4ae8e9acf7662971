"""The command that replays a flow."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeAlias

from anabranch.runtime.base.drivers import host_bytes
from anabranch.runtime.faults import records
from anabranch.runtime.faults.fault import Fault
from anabranch.runtime.faults.log import FaultLog
from anabranch.runtime.faults.records import RECORD_BYTES
from anabranch.runtime.handles.devices import Context, engine_of, pool_of
from anabranch.runtime.scheduling.allocation import Span, Spans
from anabranch.runtime.scheduling.commands import Command, LoadedKernel, StepIssuer
from anabranch.runtime.scheduling.recording import Recording
from anabranch.runtime.scheduling.timelines import Batch, Work
from anabranch.spi import Buffer, CopyCommand, GraphDriver, LaunchCommand, PinningDriver, Queue

ReplayArgs: TypeAlias = tuple[int, memoryview]
"""How many times to run, and host bytes for the fault records of those runs."""

MOST_REPORTED_STEPS = 4096
"""The most steps of a replay that are reported singly. More are one report, or an observer would slow it 100-fold."""


class Replay(Command):
    """A recording's work, frozen as one command: a driver's graph if it has those, and otherwise a list of steps."""

    kind = "replay"

    def __init__(self, context: Context, recording: Recording) -> None:
        self._work = work = [step[0].unwrapped(step) for step in recording.work]
        self._engine = engine_of(context)
        self._print_log = self._engine.print_log if any(map(operator.is_not, work, recording.work)) else None
        checked = [step for step, (command, *_) in enumerate(work) if getattr(command, "sites", ())]
        self._positions = {step: position for position, step in enumerate(checked)}
        self.record_bytes = len(checked) * RECORD_BYTES
        self._zeros = memoryview(bytes(self.record_bytes))
        self._records: Buffer = None
        self.reads = _merge(span for each in work for span in each[1])
        self.writes = _merge(span for each in recording.work for span in each[2])
        self.on_write = [hook for allocation, _, _ in self.writes if (hook := allocation.on_write) is not None]
        if checked:
            # As the flow writes its records, its replays follow one another, even on different streams.
            lease = pool_of(context).lease(context, self.record_bytes)
            recording.leases.add(lease)
            self._records = lease.buffer
            self.writes += ((lease.allocation, 0, self.record_bytes),)
        self._commands: list[LaunchCommand | CopyCommand] = [
            command.frozen(args, self._records, self._positions.get(step, 0))
            if isinstance(command, LoadedKernel)
            else args
            for step, (command, _, _, _, args) in enumerate(work)
        ]
        driver = self._engine.driver
        self._pinning = driver if isinstance(driver, PinningDriver) else None
        self._graph = (driver, driver.graph(self._commands)) if isinstance(driver, GraphDriver) else None
        self.most_times = 1 if self._graph is None else 1 << 30
        """How many runs may be one submission. In a loop of the core's, each command deepens the queue."""

    def issue(self, batch: Batch, position: int, args: ReplayArgs, issue_step: StepIssuer | None = None) -> None:
        times, fetched = args
        queue = batch.timeline.queue
        if self._print_log is not None:
            self._print_log.begin(batch)
        if self.record_bytes:
            batch.has_own_fault_records, batch.is_light = True, False
            queue.write(self._records, 0, self._zeros)
        if issue_step is not None:
            for step, command in list(zip(self._work, self._commands, strict=True)) * times:
                issue_step(step, partial(_issue, queue, command))
        elif self._graph is None:
            for command in self._commands:
                _issue(queue, command)
        else:
            driver, graph = self._graph
            driver.replay(queue, graph, times)
        if self.record_bytes:
            queue.read(self._records, 0, fetched)

    def issue_in_steps(self, batch: Batch, position: int, args: ReplayArgs, issue_step: StepIssuer) -> None:
        self.issue(batch, position, args, issue_step if args[0] * len(self._work) <= MOST_REPORTED_STEPS else None)

    def report_fields(self, args: ReplayArgs) -> dict[str, Any]:
        return {"runs": args[0]}

    def arguments(self, times: int) -> ReplayArgs:
        if self._print_log is not None:
            self._engine.throttle_printing()
        if self._pinning is None or not self.record_bytes:
            return times, memoryview(bytearray(self.record_bytes))
        fetched = host_bytes(self._pinning, self.record_bytes)
        fetched[:] = self._zeros  # If the driver fails before it fills them, they must not look like faults.
        return times, fetched

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        times, fetched = work[4]
        if not fault_log.tainted and not (self.record_bytes and any(records.claims(fetched))):
            return
        faults: dict[int, Fault] = {}
        for step, at in self._positions.items():
            kernel = self._work[step][0]
            if isinstance(kernel, LoadedKernel) and (record := records.decode(fetched, at)) is not None:
                faults[step] = kernel.fault(record, self._work[step], batch)
                fault_log.add(faults[step])
        # A second round carries taints from the end of one run to the start of the next.
        for _ in range(min(times, 2)):
            for step, (_, reads, writes, _, _) in enumerate(self._work):
                fault_log.propagate(reads, writes, faults.get(step))


def _issue(queue: Queue, command: LaunchCommand | CopyCommand) -> None:
    if isinstance(command, LaunchCommand):
        queue.launch(*command)
    else:
        queue.copy(*command)


def _merge(spans: Iterable[Span]) -> Spans:
    """The same bytes in as few spans as can be."""
    merged: list[Span] = []
    for allocation, start, stop in sorted(set(spans), key=lambda span: (id(span[0]), span[1])):
        if merged and merged[-1][0] is allocation and start <= merged[-1][2]:
            _, start, end = merged.pop()
            stop = max(stop, end)
        merged.append((allocation, start, stop))
    return tuple(merged)
