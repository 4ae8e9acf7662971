"""Flows: work that is recorded once, and submitted as one unit any number of times."""

from __future__ import annotations

import dataclasses
from typing import Self

from anabranch.errors import FlowError, NestedFlowError, locate, user_site
from anabranch.programs.replay import without_buffers
from anabranch.programs.runs import Leases, Runner, held_only_by
from anabranch.programs.steps import Program, steps_of
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.base.validation import as_count
from anabranch.runtime.handles.devices import Context, ContextBound, DeviceLike, engine_of, resolve, state_of
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.recording import Recording
from anabranch.runtime.scheduling.submission import current_stream_state
from anabranch.runtime.scheduling.timelines import Work


class Flow(ContextBound):
    """The launches, copies and fills of a `with` block, recorded for replay. Get one from `ab.flow`."""

    def __init__(self, context: Context, run: bool, fuse: bool = True) -> None:
        self._context = context
        self._engine = engine_of(context)
        self._run, self._fuse = run, fuse
        self._recording: Recording | None = None
        self._work: list[Work] = []
        self._program: Program | None = None
        self._recorded: tuple[Leases, Runner | None] | None = None
        self._runners: dict[int, Runner] = {}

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
        work, recording.work = recording.work, []
        held, recording.leases = recording.leases, set()
        if kind is not None:
            return
        leases = {span[0]: span[0].lease() for each in work for span in (*each[1], *each[2])}
        sizes = {at: leases[at].nbytes for at in recording.made_here if at in leases}
        backend = state_of(self.device).backend
        program = Program(backend=backend, engine=self._engine, steps=steps_of(work), sizes=sizes)
        self._work = list(map(without_buffers, work))
        runner = Runner(self._context, self._work, program, leases) if self._run or not self._fuse else None
        del held
        self._recorded = (leases if runner is None else runner.leases), runner
        if runner is not None and not self._fuse:
            self._runners[1] = runner
        self._program = program
        if runner is not None and self._run:
            self._submit(runner, 1)

    def replay(self, times: int = 1) -> None:
        """Do what the block did, that many times, on the current stream. It does not wait."""
        times = as_count(times, "a flow is replayed a whole number of times, zero or more", "bad-replay-count")
        current.refuse_in_flow("replaying a flow")
        self._check_complete("replay")
        if times:
            self._submit(self._runners.get(1) or self._first_runner(), times)

    def explain(self) -> str:
        """Say which launches are merged and which arrays dropped, and why the rest are not."""
        from anabranch.programs.explanation import explain

        self._check_complete("explain")
        assert self._program is not None
        return explain(self._work, self._program, self._fused())

    def _check_complete(self, action: str) -> None:
        if self._program is None:
            message = f"this flow has nothing to {action}, because its `with` block has not run to its end"
            raise FlowError(message, code="flow-state", hint="record a new flow")
        self._engine.check_open()

    def _fused(self) -> Program:
        from anabranch.programs.fusion import pipeline

        recorded, program = self._recorded, self._program
        if 1 in self._runners:
            return self._runners[1].program
        assert recorded is not None
        assert program is not None
        return pipeline.fuse(dataclasses.replace(program, unseen=held_only_by([recorded[0]], program.sizes)))

    def _first_runner(self) -> Runner:
        """Threads that race here each fuse the flow, and all use the first result."""
        recorded, program = self._recorded, self._fused()
        if recorded is not None:
            self._runners.setdefault(1, Runner(self._context, self._work, program, recorded[0]))
            self._recorded = None
        return self._runners[1]

    def _submit(self, runner: Runner, times: int) -> None:
        recording = self._recording
        assert recording is not None
        recording.about_to_run()
        if self._work:
            runner.submit(times, user_site(), current_stream_state(self._engine))
        for record_event in recording.after_run:
            record_event()

    def __repr__(self) -> str:
        steps = 0 if self._recording is None else len(self._recording.work or self._work)
        return f"<Flow of {steps} steps on {self.device}>"


def flow(device: DeviceLike = None, *, run: bool = True, fuse: bool = True) -> Flow:
    """A flow to use in `with`. It runs once when the block ends, unless `run` is false or the block raises.

    Its replays merge launches and drop arrays that nobody else holds, unless `fuse` is false.
    """
    return Flow(resolve(device), run, fuse)


def current_flow() -> Flow:
    """The flow that this thread or task is recording."""
    current.require_flow()
    block = current.innermost()
    while not isinstance(block.owner, Flow):
        assert block.parent is not None
        block = block.parent
    return block.owner
