"""Flows: work that is recorded once, and submitted as one unit any number of times."""

from __future__ import annotations

from typing import Self

from anabranch.errors import FlowError, NestedFlowError, OutsideFlowError, locate, user_site
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.base.validation import as_count
from anabranch.runtime.handles.devices import Context, ContextBound, DeviceLike, engine_of, resolve
from anabranch.runtime.handles.replay import Replay
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.recording import Recording
from anabranch.runtime.scheduling.submission import current_stream_state, submit


class Flow(ContextBound):
    """The launches, copies and fills of a `with` block, recorded for replay. Get one from `ab.flow`."""

    def __init__(self, context: Context, run: bool) -> None:
        self._context = context
        self._engine = engine_of(context)
        self._run = run
        self._recording: Recording | None = None
        self._replay: Replay | None = None
        self._complete = False

    def __enter__(self) -> Self:
        outer = current.recording()
        if outer is not None:
            raise NestedFlowError(
                "a flow cannot be opened inside another",
                code="nested-flow",
                related=[("the outer flow was opened here", locate(outer.site))],
                hint="submit the work directly, and the outer flow records it",
            )
        if self._recording is not None:
            raise FlowError(
                "a flow records only once", code="flow-state", hint="call replay(), or make a new ab.flow()"
            )
        self._engine.check_open()
        self._recording = Recording(self._engine, user_site())
        current.enter(self, place=self._context, flow=self._recording, site=self._recording.site)
        return self

    @guarded
    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        recording = self._recording
        assert recording is not None
        recording.stop()
        current.leave(self)
        if kind is not None:
            recording.work.clear()
            recording.leases.clear()
            return
        self._replay = Replay(self._context, recording) if recording.work else None
        self._complete = True
        if self._run:
            self.replay()

    def replay(self, times: int = 1) -> None:
        """Do what the block did, that many times, on the current stream. It does not wait."""
        times = as_count(times, "a flow is replayed a whole number of times, zero or more", "bad-replay-count")
        current.refuse_in_flow("replaying a flow")
        recording, replay, engine = self._recording, self._replay, self._engine
        if recording is None or not self._complete:
            message = "this flow has nothing to replay, because its `with` block has not run to its end"
            raise FlowError(message, code="flow-state", hint="record a new flow")
        engine.check_open()
        if not times:
            return
        recording.about_to_run()
        site, stream = user_site(), current_stream_state(engine)
        for notify in () if replay is None else replay.on_write:
            notify()
        while replay is not None and times:
            now = times if times < replay.most_times else replay.most_times
            submit(engine, replay, replay.reads, replay.writes, site, replay.arguments(now), stream)
            times -= now
        for record_event in recording.after_run:
            record_event()

    def __repr__(self) -> str:
        steps = 0 if self._recording is None else len(self._recording.work)
        return f"<Flow of {steps} steps on {self.device}>"


def flow(device: DeviceLike = None, *, run: bool = True) -> Flow:
    """A flow to use in `with`. It runs once when the block ends, unless `run` is false or the block raises."""
    return Flow(resolve(device), run)


def current_flow() -> Flow:
    """The flow that this thread or task is recording."""
    recording, block = current.recording(), current.innermost()
    if recording is None:
        raise OutsideFlowError(
            "no flow is being recorded", code="outside-flow", hint="do this inside `with ab.flow():`"
        )
    while not isinstance(block.owner, Flow):
        assert block.parent is not None
        block = block.parent
    return block.owner
