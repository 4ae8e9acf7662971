"""`submit`, the one way in for queued work: the open flow records it, or else it is ordered and queued in one step."""

from __future__ import annotations

from typing import Any

from anabranch.errors import CallSite, FlowError, locate
from anabranch.runtime.base import reporting
from anabranch.runtime.scheduling import hazards
from anabranch.runtime.scheduling.allocation import Spans
from anabranch.runtime.scheduling.commands import Command
from anabranch.runtime.scheduling.current import WithBlock, innermost
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.stream_state import StreamState
from anabranch.runtime.scheduling.timelines import Batch, Work


def current_stream_state(engine: Engine) -> StreamState:
    """The engine's stream that the innermost `with stream:` or open scope chose, or else the policy's."""
    block: WithBlock | None = innermost()
    while block is not None and (stream := block.streams.get(engine)) is not None:
        if not stream.retired or (stream.handle is not None and block.owner is stream.handle()):
            return stream
        block = block.parent
    return engine.streams.by_policy()


def submit(
    engine: Engine,
    command: Command,
    reads: Spans,
    writes: Spans,
    site: CallSite | None,
    args: Any,
    stream: StreamState | None = None,
) -> Batch | None:
    """Queue work on the current stream and return its batch, or record it in the open flow and return None.

    Work for a given `stream` is never recorded. The caller holds the lease of each span until this returns.
    """
    if engine.is_reentered():
        engine.check_open()
    work = command, reads, writes, site, args
    if stream is None:
        block = innermost()
        if block.flow is not None and block.flow.is_callers():
            block.flow.add(engine, work)
            return None
        stream = current_stream_state(engine) if block.streams else engine.streams.by_policy()
    while True:
        with engine.lock:
            batch = engine.batch
            if batch is None or batch.stream is not stream.id or (position := len(batch.work)) >= batch.capacity:
                batch, position = engine.open_batch(stream), 0
            if batch is not None:
                if batch.needs_slow_path:
                    _issue_slow_path(engine, batch, work)
                    break
                # Logged first: if the driver fails or Ctrl-C strikes, work that may be queued is still accounted for.
                batch.work.append(work)
                command.issue(batch, position, args)
                if batch.is_light and not position:
                    engine.forget_finished(batch)
                return batch
        engine.throttle(stream.timeline)
    if reporting.posted:
        engine.deliver_reports(batch, work)
    return batch


def enqueue(
    engine: Engine, command: Command, reads: Spans, writes: Spans, site: CallSite | None, args: Any, stream: StreamState
) -> Batch:
    """Submit work to a given stream, so that no flow records it, and return its batch."""
    batch = submit(engine, command, reads, writes, site, args, stream)
    assert batch is not None
    return batch


def _issue_slow_path(engine: Engine, batch: Batch, work: Work) -> None:
    """Queue work that may have to wait for another timeline, be refused, or be reported."""
    command, reads, writes, _, args = work
    if engine.pending_flows:
        _check_flows_have_run(reads, writes)
    awaited = hazards.find(batch.timeline, reads, writes)
    for other in awaited:
        batch.timeline.wait_for(other, batch)
    position = len(batch.work)
    batch.work.append(work)
    if reporting.active and reporting.is_wanted():
        engine.timer.issue(batch, position, work, awaited)
    else:
        command.issue(batch, position, args)


def _check_flows_have_run(reads: Spans, writes: Spans) -> None:
    """Refuse to read an array made in a flow, which holds nothing until the flow runs or something else writes it."""
    for allocation, start, stop in reads:
        if (flow := allocation.pending_flow) is not None and start < stop:
            raise FlowError(
                "this array was made in a flow that has not run",
                code="flow-not-run",
                hint="call the flow's replay() first",
                related=[("the flow was opened here", locate(flow.site))],
            )
    for allocation, _, _ in writes:
        allocation.pending_flow = None
