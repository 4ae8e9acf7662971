"""Flows: work that is recorded once, and submitted as one unit any number of times."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from anabranch.errors import FlowError, NestedFlowError, OutOfMemoryError, OutsideFlowError, locate, user_site
from anabranch.programs.repeats import Repeats
from anabranch.programs.replay import without_buffers
from anabranch.programs.runs import Runner
from anabranch.programs.steps import Note, Program, steps_of
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.base.validation import as_count
from anabranch.runtime.handles.devices import Context, ContextBound, DeviceLike, engine_of, resolve, state_of
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.recording import Recording
from anabranch.runtime.scheduling.submission import current_stream_state


class Flow(ContextBound):
    """The launches, copies and fills of a `with` block, recorded for replay. Get one from `ab.flow`."""

    def __init__(self, context: Context, run: bool, fuse: bool = True) -> None:
        self._context = context
        self._engine = engine_of(context)
        self._run, self._fuse = run, fuse
        self._recording: Recording | None = None
        self._recorded: Program | None = None
        """Its steps, once the block has run to its end."""
        self._ready: Runner | Repeats | None = None
        """What runs it: a runner of the steps as recorded, until the first replay fuses them."""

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
        program = Program(backend=state_of(self.device).backend, engine=self._engine, steps=steps_of(work), sizes=sizes)
        self._recorded = program
        self._ready = Runner(self._context, list(map(without_buffers, work)), program, leases)
        del held  # The runner has taken them over.
        if self._run:
            self._submit(self._ready, 1)

    def replay(self, times: int = 1) -> None:
        """Do what the block did, that many times, on the current stream. It does not wait."""
        times = as_count(times, "a flow is replayed a whole number of times, zero or more", "bad-replay-count")
        current.refuse_in_flow("replaying a flow")
        ready = self._checked("replay")
        if not times:
            return
        if self._fuse and isinstance(ready, Runner):
            # One assignment, so Ctrl-C leaves the flow fused or not. Threads that race here each make a valid result.
            self._ready = ready = _fused(ready)
        self._submit(ready, times)

    def explain(self) -> str:
        """Say which launches its replays merge, which arrays they drop, and why they leave the rest.

        Before the first replay it tells what that would do now, and changes nothing.
        """
        from anabranch.programs.explanation import explain

        ready, recorded = self._checked("explain"), self._recorded
        assert recorded is not None
        if isinstance(ready, Repeats):
            repeated = {runs: runner.program for runs, runner in ready.runners.items() if runs > 1}
            return explain(ready.once.recorded, recorded, ready.once.program, repeated)
        if self._fuse:
            return explain(ready.recorded, recorded, _fused_program(ready))
        notes = [Note((), "the flow was made with fuse=False")]
        return explain(ready.recorded, recorded, replace(recorded, unseen=frozenset(recorded.sizes), notes=notes))

    def _checked(self, action: str) -> Runner | Repeats:
        if self._ready is None:
            message = f"this flow has nothing to {action}, because its `with` block has not run to its end"
            raise FlowError(message, code="flow-state", hint="record a new flow")
        self._engine.check_open()
        return self._ready

    def _submit(self, ready: Runner | Repeats, times: int) -> None:
        assert self._recording is not None
        assert self._recorded is not None
        self._recording.about_to_run()
        if self._recorded.steps:
            ready.submit(times, user_site(), current_stream_state(self._engine))
        for record_event in self._recording.after_run:
            record_event()

    def __repr__(self) -> str:
        steps = self._recorded.steps if self._recorded else self._recording.work if self._recording else ()
        return f"<Flow of {len(steps)} steps on {self.device}>"


def _fused_program(runner: Runner) -> Program:
    from anabranch.programs.fusion import pipeline

    program = runner.program
    return pipeline.fuse(replace(program, unseen=runner.sole_holder_of(program.sizes)))


def _fused(runner: Runner) -> Repeats:
    """What takes the place of a runner of recorded steps. The arrays that it has no need of go with that runner."""
    program = _fused_program(runner)
    try:
        once = runner.running(program)
    except OutOfMemoryError:
        note = Note((), "there was no room for the scratch memory of the fused steps")
        once = runner.running(replace(runner.program, unseen=program.unseen, notes=[note]))
    return Repeats(runner.program, once)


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
        if block.parent is None:
            raise OutsideFlowError(
                "a fused function is being recorded, and it has no Flow",
                code="outside-flow",
                hint="call ab.current_flow() only inside `with ab.flow():`",
            )
        block = block.parent
    return block.owner
