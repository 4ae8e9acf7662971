"""Fuses across the runs of `replay(times=n)`, so that successive time steps merge as if the block had a loop."""

from __future__ import annotations

import dataclasses

from anabranch.errors import CallSite, OutOfMemoryError
from anabranch.programs.runs import Runner, traffic
from anabranch.programs.steps import Program
from anabranch.runtime.scheduling.stream_state import StreamState

_MOST_RUNS = 16
_MOST_STEPS = 64
"""The most runs that are fused together, and the most recorded steps in all of them."""
_MOST_COUNTS = 2
"""How many numbers of runs are ever tried for one flow."""
WORTH_FUSING = 256 << 20
"""The bytes that repeated runs must have moved, or be about to, for the time that fusing takes to be worth spending."""
_STEP_BYTES = 16 << 10
"""The cost of a step that moves nothing, in the bytes that could be moved instead."""


class Repeats:
    """A fused flow, and those multiples of it that have been found to take fewer steps."""

    def __init__(self, recorded: Program, once: Runner) -> None:
        self._recorded = dataclasses.replace(recorded, unseen=once.program.unseen)
        self.once = once
        self.runners = {1: once}
        """By the number of runs that each does, most first. It is replaced and never changed."""
        # Runs that share a fault record must keep their order, so that the record holds the first fault.
        is_hopeful = once.program.steps and not once.replay.may_fault
        self._most_runs = min(_MOST_RUNS, _MOST_STEPS // len(recorded.steps)) if is_hopeful else 0
        self._run_bytes = traffic(once.program) + _STEP_BYTES * len(once.program.steps)
        self._moved = 0

    def submit(self, times: int, site: CallSite | None, stream: StreamState) -> None:
        if times > 1 and self._most_runs > 1:
            self._moved += times * self._run_bytes
            if self._moved >= WORTH_FUSING:
                self._prepare(times)
        for runs, runner in self.runners.items():
            if times >= runs:
                runner.submit(times // runs, site, stream)
                times %= runs

    def _prepare(self, times: int) -> None:
        """Fuse the number of runs that suits `times` best, unless that has been done."""
        runs = min(range(2, self._most_runs + 1), key=lambda runs: sum(divmod(times, runs)))
        if runs in self.runners:
            return
        runner = self._fused(runs)
        if runner is not None:
            self.runners = dict(sorted({**self.runners, runs: runner}.items(), reverse=True))
        if runner is None or len(self.runners) > _MOST_COUNTS:
            self._most_runs = 0

    def _fused(self, runs: int) -> Runner | None:
        """So many runs as one program, if that takes fewer steps, and none of the arrays that were dropped."""
        from anabranch.programs.fusion import pipeline

        once, recorded = self.once, self._recorded
        steps = [
            dataclasses.replace(step, origins=(run * len(recorded.steps) + step.origins[0],))
            for run in range(runs)
            for step in recorded.steps
        ]
        program = pipeline.fuse(recorded.with_steps(steps))
        dropped = recorded.sizes.keys() - once.leases.keys()
        if len(program.steps) >= runs * len(once.program.steps) or any(dropped & {*s.slots} for s in program.steps):
            return None
        try:
            return once.running(program, runs)
        except OutOfMemoryError:
            return None
