"""What a flow records, and the one operation that replays it."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from anabranch.errors import CallSite, ContextError, locate
from anabranch.runtime.arrays.storage import Allocation, Lease, Unrun
from anabranch.runtime.faults import records
from anabranch.runtime.faults.log import Fault, Ledger
from anabranch.runtime.faults.records import RECORD_BYTES
from anabranch.runtime.handles.devices import Context
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.commands import Operation, Program, StepIssuer
from anabranch.runtime.scheduling.hazards import Span, Spans
from anabranch.runtime.scheduling.timelines import Batch, Work
from anabranch.spi import Buffer, CopyCommand, GraphDriver, LaunchCommand, PinningDriver, Queue

if TYPE_CHECKING:
    from anabranch.runtime.handles.events import Event

ReplayArgs: TypeAlias = tuple[int, memoryview]
"""How many times to run, and host bytes for the fault records of those runs."""

MOST_REPORTED_STEPS = 4096
"""A replay of more steps in all is reported only as a whole, so that an observer does not slow it a hundredfold."""


def _caller() -> object:
    return current.running_task() or threading.current_thread()


class Recording:
    """The work of one `with` block, and the memory that it uses."""

    def __init__(self, context: Context, site: CallSite | None) -> None:
        self.engine = context._engine
        self.site = site
        self.work: list[Work] = []
        self.leases: set[Lease] = set()
        self.events: list[Event] = []
        """Those that `ab.copy` returned. They are recorded after each run."""
        self._owner: object = _caller()
        self._unrun: Unrun | None = None
        self._made: list[Allocation] = []

    def is_callers(self) -> bool:
        """Whether it is open, and the caller is the thread or task that opened it."""
        return self._owner is not None and self._owner is _caller()

    def stop(self) -> None:
        self._owner = None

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

    def made(self, lease: Lease) -> None:
        """Refuse reads of a new array until the flow has run."""
        if self._unrun is None:
            self._unrun = Unrun(self.site)
            with self.engine.lock:
                self.engine.unrun.add(weakref.ref(self._unrun, self.engine.unrun.discard))
                self.engine.interrupt_batch()
        lease.allocation.unborn = self._unrun
        self._made.append(lease.allocation)

    def about_to_run(self) -> None:
        if self._made:
            for allocation in self._made:
                allocation.unborn = None
            self._made, self._unrun = [], None


class Replay(Operation):
    """Recorded work, frozen."""

    kind = "replay"

    def __init__(self, context: Context, recording: Recording) -> None:
        self._work = work = recording.work
        checked = [step for step, (operation, *_) in enumerate(work) if getattr(operation, "sites", ())]
        self._positions = {step: position for position, step in enumerate(checked)}
        self.record_bytes = len(checked) * RECORD_BYTES
        self._zeros = memoryview(bytes(self.record_bytes))
        self._records: Buffer = None
        self.reads = _merge(span for each in work for span in each[1])
        self.writes = _merge(span for each in work for span in each[2])
        self.on_write = [hook for allocation, _, _ in self.writes if (hook := allocation.on_write) is not None]
        if checked:
            # As the flow writes its records, its replays follow one another, even on different streams.
            lease = context._pool.lease(context, self.record_bytes)
            recording.leases.add(lease)
            self._records = lease.buffer
            self.writes += ((lease.allocation, 0, self.record_bytes),)
        self._commands: list[LaunchCommand | CopyCommand] = [
            operation.command(args, self._records, self._positions.get(step, 0))
            if isinstance(operation, Program)
            else args
            for step, (operation, _, _, _, args) in enumerate(work)
        ]
        driver = context._engine.driver
        self._pinning = driver if isinstance(driver, PinningDriver) else None
        self._graph = (driver, driver.graph(self._commands)) if isinstance(driver, GraphDriver) else None
        self.most_times = 1 if self._graph is None else 1 << 30
        """How many runs may be one submission. In a loop of the core's, each command deepens the queue."""

    def issue(self, batch: Batch, position: int, args: ReplayArgs, issue_step: StepIssuer | None = None) -> None:
        times, fetched = args
        queue = batch.timeline.queue
        if self.record_bytes:
            batch.suspect = True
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

    def measures(self, args: ReplayArgs) -> dict[str, Any]:
        return {"runs": args[0]}

    def arguments(self, times: int) -> ReplayArgs:
        if self._pinning is None or not self.record_bytes:
            return times, memoryview(bytearray(self.record_bytes))
        fetched = records.host_bytes(self._pinning, self.record_bytes)
        fetched[:] = self._zeros  # If the driver fails before it fills them, they must not look like faults.
        return times, fetched

    def review(self, ledger: Ledger, batch: Batch, position: int, work: Work) -> None:
        times, fetched = work[4]
        if not ledger.tainted and not (self.record_bytes and any(records.claims(fetched))):
            return
        faults: dict[int, Fault] = {}
        for step, at in self._positions.items():
            program, _, _, site, _ = self._work[step]
            if isinstance(program, Program) and (record := records.decode(fetched, at)) is not None:
                faults[step] = Fault(program, record, site, batch)
                ledger.add(faults[step])
        # A second pass carries taints from the end of one run to the start of the next.
        for _ in range(min(times, 2)):
            for step, (_, reads, writes, _, _) in enumerate(self._work):
                ledger.propagate(reads, writes, faults.get(step))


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
