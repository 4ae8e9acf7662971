"""The one way in for all work: it is recorded by the open flow, or else ordered and queued in one atomic step."""

from __future__ import annotations

from typing import Any

from anabranch.errors import CallSite, FlowError, locate
from anabranch.runtime.base import reporting
from anabranch.runtime.scheduling import hazards
from anabranch.runtime.scheduling.commands import Operation
from anabranch.runtime.scheduling.current import Frame, current
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.hazards import Spans
from anabranch.runtime.scheduling.stream_state import Lane
from anabranch.runtime.scheduling.timelines import Batch, Work


def current_lane(engine: Engine) -> Lane:
    """That of the innermost `with stream:` or open scope of the engine, or else what the policy gives."""
    frame: Frame | None = current()
    while frame is not None and (stream := frame.streams.get(engine)) is not None:
        if not stream._retired or frame.owner is stream:
            return stream._lane
        frame = frame.parent
    return engine.lanes.by_policy()


def submit(
    engine: Engine,
    operation: Operation,
    reads: Spans,
    writes: Spans,
    site: CallSite | None,
    args: Any,
    lane: Lane | None = None,
) -> Batch | None:
    """Queue work on the current stream and return its batch, or record it in the open flow and return None.

    Work for a given `lane` is never recorded. The caller holds the lease of each span until this returns.
    """
    if engine.is_reentered():
        engine.check_open()
    work = operation, reads, writes, site, args
    if lane is None:
        frame = current()
        if frame.flow is not None and frame.flow.is_callers():
            frame.flow.add(engine, work)
            return None
        lane = current_lane(engine) if frame.streams else engine.lanes.by_policy()
    while True:
        with engine.lock:
            batch = engine.batch
            if batch is None or batch.stream is not lane.id or (position := len(batch.work)) >= batch.room:
                batch, position = engine.open_batch(lane), 0
            if batch is not None:
                if batch.careful:
                    _issue_carefully(engine, batch, work)
                    break
                # Logged first: if the driver fails or Ctrl-C strikes, work that may be queued is still accounted for.
                batch.work.append(work)
                operation.issue(batch, position, args)
                return batch
        engine.make_room(lane.timeline)
    if reporting.posted:
        engine.stopwatch.keep_up(batch, work)
    return batch


def enqueue(
    engine: Engine, operation: Operation, reads: Spans, writes: Spans, site: CallSite | None, args: Any, lane: Lane
) -> Batch:
    """`submit`, for work that no flow records."""
    batch = submit(engine, operation, reads, writes, site, args, lane)
    assert batch is not None
    return batch


def _issue_carefully(engine: Engine, batch: Batch, work: Work) -> None:
    """For work that may have to wait for another timeline, be refused, or be reported."""
    operation, reads, writes, _, args = work
    if engine.unrun:
        _check_born(reads, writes)
    awaited = hazards.conflicts(batch.timeline, reads, writes)
    for other in awaited:
        batch.timeline.wait_for(other, batch)
    position = len(batch.work)
    batch.work.append(work)
    if reporting.active and reporting.is_wanted():
        engine.stopwatch.issue(batch, position, work, awaited)
    else:
        operation.issue(batch, position, args)


def _check_born(reads: Spans, writes: Spans) -> None:
    """An array made in a flow holds nothing until the flow runs, or something else writes it."""
    for allocation, start, stop in reads:
        if (flow := allocation.unborn) is not None and start < stop:
            raise FlowError(
                "this array was made in a flow that has not run",
                code="flow-not-run",
                hint="call the flow's replay() first",
                related=[("the flow was opened here", locate(flow.site))],
            )
    for allocation, _, _ in writes:
        allocation.unborn = None
