"""The command that runs a program's steps, and accounts for them as the recorded work that they do."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, cast

from anabranch.programs.reports import as_work
from anabranch.programs.steps import RECORDS, Step, record_positions
from anabranch.runtime.base.drivers import host_bytes
from anabranch.runtime.faults import records
from anabranch.runtime.faults.fault import Fault
from anabranch.runtime.faults.log import FaultLog
from anabranch.runtime.faults.records import RECORD_BYTES, FaultRecord
from anabranch.runtime.faults.stages import stage_of
from anabranch.runtime.scheduling.allocation import Allocation, Span, Spans
from anabranch.runtime.scheduling.commands import Command, LoadedKernel, StepIssuer
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.timelines import Batch, Work
from anabranch.spi import Buffer, CopyCommand, GraphDriver, LaunchCommand, PinningDriver, Queue, WatchingDriver
from anabranch.spi.extensions import Graph

MOST_REPORTED_STEPS = 4096
"""The most steps of a replay that are reported singly. More are one report, or an observer would slow it 100-fold."""
_MOST_ROUNDS = 64
"""The most runs of one submission that taints are followed through. They nearly always settle in two."""


class Binding(NamedTuple):
    """The memory that a replay runs on."""

    commands: Sequence[LaunchCommand | CopyCommand]
    """Each step, bound."""
    records: Buffer
    """The buffer of `RECORDS`, if any step names it."""
    graph: Graph | None = None
    """The commands as a driver's graph. Without one they are queued singly, and a submission is one run."""
    actual: Mapping[Allocation, tuple[Allocation, int]] | None = None
    """The memory that each recorded allocation stands for, if not itself, and what to add to a span's ends there.

    Those that it lacks begin with no taint.
    """


ReplayArgs: TypeAlias = tuple[Binding, int, memoryview]
"""What to run on, how many times, and host bytes for the fault records of those runs, which begin as these are."""


class Replay(Command):
    """Steps as one command. It holds no memory: each submission has a `Binding`, and the spans that go with that."""

    kind = "replay"

    def __init__(self, engine: Engine, recorded: Sequence[Work], steps: Sequence[Step], runs: int = 1) -> None:
        self.engine, self.steps = engine, steps
        self.runs = runs
        """How many runs of the recorded work the steps do."""
        self._work = [work[0].unwrapped(work) for work in recorded]
        self._print_log = engine.print_log if any(map(operator.is_not, self._work, recorded)) else None
        self._positions = record_positions(recorded)
        self.record_bytes = len(self._positions) * RECORD_BYTES if any(RECORDS in s.slots for s in steps) else 0
        """The size of `RECORDS`, or zero if no step names it."""
        self.may_fault = any(step.may_fault for step in steps)
        self._zeros = memoryview(bytes(self.record_bytes if self.may_fault else 0))
        self._pinning = engine.driver if isinstance(engine.driver, PinningDriver) else None
        self._reported: Sequence[Work] = ()
        # Recorded spans count too, since taints follow them.
        self.reads = _merged([*(s for work in recorded for s in work[1]), *(s for step in steps for s in step.reads)])
        self.writes = _merged([*(s for work in recorded for s in work[2]), *(s for step in steps for s in step.writes)])
        """With `reads`, the spans to submit, less any on memory that was dropped."""
        if self.record_bytes:
            # As the steps write their records, submissions that share those follow one another, whatever their streams.
            self.writes += ((RECORDS, 0, self.record_bytes if self.may_fault else 0),)

    def bind(self, buffers: Mapping[Allocation, Buffer]) -> Binding:
        """A binding to submit many times, which is a graph if the driver has those."""
        commands, driver = [step.bound(buffers) for step in self.steps], self.engine.driver
        graph = driver.graph(commands) if commands and isinstance(driver, GraphDriver) else None
        return Binding(commands, buffers.get(RECORDS), graph)

    def arguments(self, binding: Binding, times: int = 1) -> ReplayArgs:
        """The arguments of one submission. It may wait, so call it without the engine's lock."""
        if self._print_log is not None:
            self.engine.throttle_printing()
        if not self.may_fault:
            return binding, times, self._zeros
        if self._pinning is None:
            return binding, times, memoryview(bytearray(self.record_bytes))
        fetched = host_bytes(self._pinning, self.record_bytes)
        fetched[:] = self._zeros  # If the driver fails before it fills them, they must not look like faults.
        return binding, times, fetched

    def issue(self, batch: Batch, position: int, args: ReplayArgs, issue_step: StepIssuer | None = None) -> None:
        binding, times, fetched = args
        queue = batch.timeline.queue
        if self._print_log is not None:
            self._print_log.begin(batch)
        if self.may_fault:
            batch.has_own_fault_records, batch.is_light = True, False
            queue.write(binding.records, 0, fetched)
        if issue_step is not None:
            self._reported = self._reported or [as_work(step, self._work) for step in self.steps]
            for step, command in list(zip(self._reported, binding.commands, strict=True)) * times:
                issue_step(step, partial(_issue, queue, command))
        elif binding.graph is None:
            for command in binding.commands:
                _issue(queue, command)
        else:
            cast(GraphDriver, self.engine.driver).replay(queue, binding.graph, times)
        if self.may_fault:
            queue.read(binding.records, 0, fetched)

    def issue_in_steps(self, batch: Batch, position: int, args: ReplayArgs, issue_step: StepIssuer) -> None:
        self.issue(batch, position, args, issue_step if args[1] * len(self.steps) <= MOST_REPORTED_STEPS else None)

    def report_fields(self, args: ReplayArgs) -> dict[str, Any]:
        return {"runs": args[1] * self.runs}

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        binding, times, fetched = work[4]
        faulted = self.may_fault and any(records.claims(fetched))
        if not fault_log.tainted and not faulted:
            return
        faults = self._faults(fetched, batch) if faulted else {}
        for fault in faults.values():
            fault_log.add(fault)
        spans = [(each[1], each[2]) for each in self._work]
        if binding.actual is not None:
            actual = collections.defaultdict(lambda: (Allocation(self), 0), binding.actual)

            def place(spans: Spans) -> Spans:
                return tuple([(actual[at][0], low + actual[at][1], high + actual[at][1]) for at, low, high in spans])

            spans = [(place(reads), place(writes)) for reads, writes in spans]
        written = {span[0] for _, writes in spans for span in writes}
        taints = [at.taints for at in written]
        for _ in range(min(times * self.runs, _MOST_ROUNDS)):
            for origin, (reads, writes) in enumerate(spans):
                fault_log.propagate(reads, writes, faults.get(origin))
            before, taints = taints, [at.taints for at in written]
            if taints == before:
                break

    def _faults(self, fetched: memoryview, batch: Batch) -> dict[int, Fault]:
        """The fault of each recorded launch that had one, in their order."""
        faults: dict[int, Fault] = {}
        for holder, at in self._positions.items():
            if (record := records.decode(fetched, at)) is not None:
                origin, record = self._blamed(holder, record)
                work = self._work[origin]
                faults.setdefault(origin, cast(LoadedKernel, work[0]).fault(record, work, batch))
        return dict(sorted(faults.items()))

    def _blamed(self, holder: int, record: FaultRecord) -> tuple[int, FaultRecord]:
        """The launch whose fault is in the record of `holder`, and the fault as that launch would have recorded it.

        It is the holder's own, except that a merged kernel has its findings in the record of the last origin with one.
        """
        driver = self.engine.driver
        if not isinstance(driver, WatchingDriver) or record.site != self._finding_site(holder):
            return holder, record
        if (stage := stage_of(driver.finding(record.values[0]).location)) is None:
            return holder, record
        for step in self.steps:
            sites = {origin: site for origin in step.origins if (site := self._finding_site(origin)) is not None}
            if [*sites][-1:] == [holder] and stage < len(step.origins) and (origin := step.origins[stage]) in sites:
                return origin, record._replace(site=sites[origin])
        return holder, record

    def _finding_site(self, origin: int) -> int | None:
        sites = getattr(self._work[origin % len(self._work)][0], "sites", ())
        return next((number for number, site in enumerate(sites) if site.kind == "finding"), None)


def without_buffers(work: Work) -> Work:
    """Recorded work with only the arguments that faults and reports need, so that it keeps no memory alive."""
    command, reads, writes, site, args = work
    kept = CopyCommand(None, 0, None, 0, args.nbytes) if isinstance(args, CopyCommand) else (args[0], (), b"")
    return command, reads, writes, site, kept


def _merged(spans: Iterable[Span]) -> Spans:
    """The same bytes in as few spans as can be."""
    result: list[Span] = []
    for allocation, start, stop in sorted(set(spans), key=lambda span: (id(span[0]), span[1])):
        if result and result[-1][0] is allocation and start <= result[-1][2]:
            _, start, end = result.pop()
            stop = max(stop, end)
        result.append((allocation, start, stop))
    return tuple(result)


def _issue(queue: Queue, command: LaunchCommand | CopyCommand) -> None:
    if isinstance(command, LaunchCommand):
        queue.launch(*command)
    else:
        queue.copy(*command)
