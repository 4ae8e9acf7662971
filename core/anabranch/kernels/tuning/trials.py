"""Times configurations against each other, with no effect that the kernel could see."""

from __future__ import annotations

import contextvars
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from anabranch.errors import OutOfMemoryError, UnsupportedError, user_site
from anabranch.kernels.arguments import Arguments
from anabranch.kernels.binding import Values
from anabranch.kernels.foreign_arrays import replaced
from anabranch.kernels.grids import Grid
from anabranch.kernels.launch import Dispatcher
from anabranch.kernels.launcher import make_launcher
from anabranch.kernels.specialisation import Specialisation
from anabranch.kernels.tuning.progress import ProgressBar
from anabranch.kernels.tuning.scratch import Scratch
from anabranch.runtime.faults.log import FaultLog
from anabranch.runtime.handles.devices import Context, engine_of, state_of
from anabranch.runtime.handles.streams import Event, Stream, drain
from anabranch.runtime.scheduling.commands import Command, LoadedKernel
from anabranch.runtime.scheduling.timelines import Batch, Work

_FEWEST_ROUNDS = 3
_MOST_ROUNDS = 200
_SECONDS = 0.25
"""How long the rounds go on, between those two counts."""
_HOPELESS = 1.5
"""The ratio to the leader's best time at which a configuration drops out, after the fewest rounds."""


class Candidate(NamedTuple):
    """A configuration that seems to fit, and the launch that it would make."""

    number: int
    dispatcher: Dispatcher
    grid: Grid
    values: Values
    arguments: Arguments
    specialisation: Specialisation


def fastest(candidates: Sequence[Candidate], context: Context) -> Candidate | None:
    """The fastest candidate, or None if each one faults. If the device refuses them all, raises the first refusal."""
    title = f"tuning {candidates[0].dispatcher.source.name} on {context.device}"
    with ProgressBar(title, len(candidates) * (1 + _FEWEST_ROUNDS) + 1) as display:
        # With no scope current, none adopts the scratch arrays.
        return contextvars.Context().run(_race, candidates, context, display)


def _race(candidates: Sequence[Candidate], context: Context, display: ProgressBar) -> Candidate | None:
    with Stream(context) as stream:
        scratch = Scratch(candidates[0].arguments, {path for each in candidates for path in each.specialisation.writes})
        runners, refusals = [], []
        for candidate in candidates:
            try:
                runners.append(_Runner(candidate, scratch, stream))
            except (UnsupportedError, OutOfMemoryError) as refusal:  # A group may need more registers than there are.
                refusals.append(refusal)
            display.advance()
        if not runners:
            raise refusals[0]
        deadline = time.perf_counter() + _SECONDS
        # They take turns, so that a busy spell on the machine costs each alike.
        for rounds in range(1, _MOST_ROUNDS + 1):
            runners = [runner for runner in runners if not runner.faulted]
            if len(runners) < 2:
                break
            for runner in runners:
                runner.times.append(runner.run())
                display.advance()
            if rounds >= _FEWEST_ROUNDS:
                lead = min(min(runner.times) for runner in runners)
                runners = [runner for runner in runners if min(runner.times) <= _HOPELESS * max(lead, 1e-5)]
                if time.perf_counter() > deadline:
                    break
    sound = [runner for runner in runners if not runner.faulted]
    return min(sound, key=_Runner.score).candidate if sound else None


class _Runner:
    """Runs one candidate's trials, and keeps their times."""

    def __init__(self, candidate: Candidate, scratch: Scratch, stream: Stream) -> None:
        """Compile, and run once, since a driver may leave part of its compiling until then."""
        self.candidate = candidate
        self.times: list[float] = []
        self._scratch = scratch
        self._stream = stream
        self._has_timer = "timing" in stream.device.capabilities
        self._values = replaced(candidate.values, scratch.views)
        dispatcher, driver = candidate.dispatcher, engine_of(stream.context).driver
        arguments = Arguments(dispatcher.source, self._values)
        with dispatcher.showing_launch():
            found = dispatcher.specialise(
                candidate.grid, arguments, state_of(stream.device).backend, engine_of(stream.context).target
            )
            self._trial = _Trial(found.loaded(driver))
        pack = self._trial.kernel.pack
        self._launcher = make_launcher(found.writer(arguments), driver, self._trial, pack, None, candidate.grid)
        self.run()

    @property
    def faulted(self) -> bool:
        return bool(self._trial.fault_log.uncollected)

    def run(self) -> float:
        stream = self._stream
        self._scratch.refresh()
        if self._has_timer:
            start, end = Event(stream.context, timing=True), Event(stream.context, timing=True)
            start.record(stream)
            self._launch()
            if (seconds := end.record(stream).elapsed_since(start)) > 0:
                return seconds
            self._has_timer = False  # A timer that stands still would make this the winner.
            self._scratch.refresh()
        drain(stream)
        began = time.perf_counter()
        self._launch()
        drain(stream)
        return time.perf_counter() - began

    def score(self) -> float:
        """The lower quartile: noise mostly adds time, and yet one lucky run should not decide."""
        return sorted(self.times)[len(self.times) // 4] if self.times else 0.0

    def _launch(self) -> None:
        self._launcher(self.candidate.grid, self._values, user_site(), trusted=True)


class _Trial(Command):
    """A launch whose faults go to a log of its own, where no wait of the user's can find them."""

    __slots__ = ("fault_log", "kernel", "name")

    kind = "launch"
    is_trial = True

    def __init__(self, kernel: LoadedKernel) -> None:
        self.kernel = kernel
        self.name = f"{kernel.name} (tuning)"
        self.fault_log = FaultLog()

    def report_fields(self, args: Any) -> dict[str, Any]:
        return self.kernel.report_fields(args)

    def issue(self, batch: Batch, position: int, args: Any) -> None:
        self.kernel.issue(batch, position, args)

    def log_faults(self, fault_log: FaultLog, batch: Batch, position: int, work: Work) -> None:
        self.kernel.log_faults(self.fault_log, batch, position, work)
