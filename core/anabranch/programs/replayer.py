"""What a flow becomes when its block ends: steps that run as recorded, until the first replay fuses them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from anabranch.errors import OutOfMemoryError
from anabranch.programs.replay import without_buffers
from anabranch.programs.runs import Runner
from anabranch.programs.steps import Note, Program, steps_of
from anabranch.runtime.handles.devices import Context, engine_of, state_of
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.recording import Recording

if TYPE_CHECKING:  # It imports the fuser.
    from anabranch.programs.repeats import Repeats


class Replayer:
    """A flow's recorded work, and the runners that do it.

    It has no lock, which an observer or Ctrl-C could leave another thread waiting for. Each change is one assignment,
    and threads that race to make it each have a result that is valid, on the same memory.
    """

    def __init__(self, context: Context, recording: Recording, fuse: bool) -> None:
        """The recording holds the leases of the work, which this takes over."""
        work, self._algorithms = recording.work, recording.algorithms
        spans = (span for each in work for span in (*each[1], *each[2]))
        leases: dict[Allocation, Any] = {span[0]: span[0].lease() for span in spans}
        self.recorded = Program(
            backend=state_of(context.device).backend,
            engine=engine_of(context),
            steps=steps_of(work),
            sizes={at: leases[at].nbytes for at in recording.made_here if at in leases},
        )
        self.once = Runner(context, list(map(without_buffers, work)), self.recorded, leases)
        """What does one run. When it is replaced, the arrays that the next has no need of go back to the pool."""
        self._fuse = fuse
        self._repeats: Repeats | None = None

    def shares(self, times: int) -> Sequence[tuple[Runner, int]]:
        """The runners that together do so many runs, each with the times to submit it. It fuses what is due."""
        once = self.once
        if once.program is self.recorded and self._fuse:
            self.once = once = self._fused(once)
        if times == 1 or not self._fuse:
            return ((once, times),)
        if self._repeats is None:
            from anabranch.programs.repeats import Repeats

            self._repeats = Repeats(self.recorded, once)
        return self._repeats.shares(times)

    def explain(self) -> str:
        from anabranch.programs.explanation import explain, labels_of

        once, recorded = self.once, self.recorded
        labels = labels_of(once.recorded, self._algorithms)
        if not self._fuse:
            return explain(labels, recorded, replace(recorded, notes=[Note((), "the flow has fuse=False")]))
        after = self._fused_program(once) if once.program is recorded else once.program
        runners = {} if self._repeats is None else self._repeats.runners
        repeated = {runs: runners[runs].program for runs in runners if runs > 1}
        return explain(labels, recorded, after, repeated, held=recorded.sizes.keys() - after.unseen)

    def _fused_program(self, once: Runner) -> Program:
        from anabranch.programs.fusion import pipeline

        return pipeline.fuse(replace(self.recorded, unseen=once.sole_holder_of(self.recorded.sizes)))

    def _fused(self, once: Runner) -> Runner:
        program = self._fused_program(once)
        try:
            return once.running(program)
        except OutOfMemoryError:
            note = Note((), "there was no room for the scratch memory of the fused steps")
            return once.running(replace(self.recorded, unseen=program.unseen, notes=[note]))
