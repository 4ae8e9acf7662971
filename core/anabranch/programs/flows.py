"""Flows: work that is recorded once, and submitted as one unit any number of times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from anabranch.errors import FlowError, NestedFlowError, OutsideFlowError, locate, user_site
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.base.validation import as_count
from anabranch.runtime.handles.devices import Context, ContextBound, DeviceLike, engine_of, resolve
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.recording import Recording
from anabranch.runtime.scheduling.submission import current_stream_state

if TYPE_CHECKING:  # The first flow imports them.
    from anabranch.programs.replayer import Replayer
    from anabranch.programs.runs import Runner


class Flow(ContextBound):
    """The launches, copies and fills of a `with` block, recorded for replay. Get one from `ab.flow`."""

    def __init__(self, context: Context, run: bool, fuse: bool = True) -> None:
        self._context = context
        self._engine = engine_of(context)
        self._run, self._fuse = run, fuse
        self._recording: Recording | None = None
        self._ready: Replayer | None = None

    def __enter__(self) -> Self:
        outer = current.recording()
        if outer is not None:
            inside, opened = "another", "the outer flow was opened here"
            if outer.is_of_function:
                inside, opened = "a fused function", "that was called here"
            raise NestedFlowError(
                f"a flow cannot be opened inside {inside}",
                code="nested-flow",
                related=[(opened, locate(outer.site))],
                hint="submit the work directly, and it is recorded with the rest",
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
        try:
            if kind is None:
                from anabranch.programs.replayer import Replayer

                self._ready = Replayer(self._context, recording, self._fuse)
        finally:
            recording.work.clear()
            recording.leases.clear()
        if self._run and self._ready is not None:
            self._engine.check_open()
            self._submit([(self._ready.once, 1)])

    def replay(self, times: int = 1) -> None:
        """Do what the block did, that many times, on the current stream. It does not wait."""
        times = as_count(times, "a flow is replayed a whole number of times, zero or more", "bad-replay-count")
        current.refuse_in_flow("replaying a flow")
        if self._ready is None:
            raise _incomplete("replay")
        self._engine.check_open()
        if times:
            self._submit(self._ready.shares(times))

    def explain(self) -> str:
        """Say which launches its replays merge, which arrays they drop, and why they leave the rest.

        Before the first replay it tells what that would do now, and changes nothing.
        """
        if self._ready is None:
            raise _incomplete("explain")
        self._engine.check_open()
        return self._ready.explain()

    def _submit(self, shares: Sequence[tuple[Runner, int]]) -> None:
        recording = self._recording
        assert recording is not None
        recording.about_to_run()
        site, stream = user_site(), current_stream_state(self._engine)
        for runner, times in shares:
            runner.submit(times, site, stream)
        for record_event in recording.after_run:
            record_event()

    def __repr__(self) -> str:
        steps = self._ready.recorded.steps if self._ready else self._recording.work if self._recording else ()
        return f"<Flow of {len(steps)} steps on {self.device}>"


def _incomplete(action: str) -> FlowError:
    message = f"this flow has nothing to {action}, because its `with` block has not run to its end"
    return FlowError(message, code="flow-state", hint="record a new flow")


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
