"""Fuses across the runs of `replay(times=n)`, so that successive time steps merge as if the block had a loop."""

from __future__ import annotations

import dataclasses

from anabranch.codegen import settings
from anabranch.errors import OutOfMemoryError
from anabranch.programs.fusion import pipeline
from anabranch.programs.fusion.rules import Rule
from anabranch.programs.runs import Runner, traffic, whole_steps
from anabranch.programs.steps import Program

_MOST_RUNS = 16
_MOST_STEPS = 64
"""The most runs that are fused together, and the most recorded steps in all of them."""
_MOST_COUNTS = 2
"""How many numbers of runs are ever tried for one flow."""
WORTH_FUSING = 256 << 20
"""The bytes that repeated runs must have moved, or be about to, for the time that fusing takes to be worth spending."""
_STEP_BYTES = 16 << 10
"""The cost of a step that moves nothing, in the bytes that could be moved instead."""
_CACHED_BYTES, _CACHE_SPEED = 4 << 20, 16
"""Steps that move no more than this are taken to stay in a cache, where bytes count for so many times less."""

_FAULTLESS_RUNS = Rule("faultless-runs", "Runs are fused together only if none can fault, since they share records")
_LEFT_FOR_ONE_RUN = Rule("left-for-one-run", "Runs that are fused together write each array that a single run keeps")


class Repeats:
    """The multiples of a fused flow that have been found to take fewer steps."""

    def __init__(self, recorded: Program, once: Runner) -> None:
        self._recorded, self._once = recorded, once
        self.runners = {1: once}
        """By the number of runs that each does, most first. It is replaced and never changed."""
        self._most_runs = min(_MOST_RUNS, _MOST_STEPS // len(recorded.steps)) if once.program.steps else 0
        if self._most_runs > 1 and not _FAULTLESS_RUNS.holds(not once.replay.may_fault):
            self._most_runs = 0
        steps = whole_steps(once.program)
        moved, count = traffic(steps), len(steps)
        self._run_bytes = (moved if moved > _CACHED_BYTES * count else moved // _CACHE_SPEED) + _STEP_BYTES * count
        self._moved = WORTH_FUSING if settings.current().low_thresholds else 0
        self._prepared = 0

    def shares(self, times: int) -> list[tuple[Runner, int]]:
        """The runners that together do so many runs, each with the times to submit it."""
        if self._most_runs > 1 and times != self._prepared:
            self._moved += times * self._run_bytes
            if self._moved >= WORTH_FUSING:
                self._prepare(times)
                self._prepared = times
        shares = []
        for runs, runner in self.runners.items():
            if times >= runs:
                shares.append((runner, times // runs))
                times %= runs
        return shares

    def _prepare(self, times: int) -> None:
        """Fuse the number of runs that suits `times` best, unless that has been done."""
        runs = min(range(self._most_runs, 0, -1), key=lambda runs: sum(divmod(times, runs)), default=1)
        if runs in self.runners or runs > times:
            return
        runner = self._fused(runs)
        if runner is not None:
            self.runners = dict(sorted({**self.runners, runs: runner}.items(), reverse=True))
        if runner is None or len(self.runners) > _MOST_COUNTS:
            self._most_runs = 0

    def _fused(self, runs: int) -> Runner | None:
        """So many runs as one program, if that takes fewer steps, and none of the arrays that were dropped."""
        once, recorded = self._once, self._recorded
        steps = [
            dataclasses.replace(step, origins=(run * len(recorded.steps) + step.origins[0],))
            for run in range(runs)
            for step in recorded.steps
        ]
        dropped = recorded.sizes.keys() - once.leases.keys()
        unseen = frozenset(at for at in once.program.unseen if _LEFT_FOR_ONE_RUN.holds(at in dropped))
        program = pipeline.fuse(dataclasses.replace(recorded, steps=steps, unseen=unseen))
        if len(program.steps) >= runs * len(once.program.steps) or any(dropped & {*s.slots} for s in program.steps):
            return None
        try:
            return once.running(program, runs)
        except OutOfMemoryError:
            return None
