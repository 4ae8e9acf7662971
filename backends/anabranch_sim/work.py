"""The commands that a queue holds. Each can be interrupted, and then stepped again."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence

import numpy as np

import anabranch as ab
from anabranch_sim import interpreter
from anabranch_sim.buffers import SimBuffer, TrackedBytes
from anabranch_sim.debugger import Debugger
from anabranch_sim.interpreter import DebuggerStop, InterpreterEvent
from anabranch_sim.launch import SimLaunch
from anabranch_sim.signals import deferred_signals


class Work(ABC):
    """A queued command, and the buffers that it uses."""

    def __init__(self, buffers: Sequence[SimBuffer] = ()) -> None:
        self.buffers = buffers
        self.queued_at = time.perf_counter()
        self.number = 0
        """The command's place among all that the device was given."""

    @abstractmethod
    def step(self) -> bool:
        """Does a short turn of the work, and returns whether it is finished."""


class Copy(Work):
    """A copy, a write or a read. Unset bytes stay unset in a device buffer."""

    def __init__(self, dst: TrackedBytes, src: TrackedBytes, buffers: Sequence[SimBuffer]) -> None:
        super().__init__(buffers)
        self._dst = dst
        self._src = src

    def step(self) -> bool:
        self._dst.data[:] = self._src.data
        if self._dst.written.flags.writeable:  # Host memory keeps no such record.
            self._dst.written[:] = self._src.written
        return True


class Run(Work):
    """A launch. Printing and debugging happen here, outside the interpreter, so that their failures cannot harm it."""

    def __init__(self, launch: SimLaunch, buffers: Sequence[SimBuffer]) -> None:
        super().__init__(buffers)
        self.launch = launch
        self._interpreter = interpreter.run(launch)
        self._events: deque[InterpreterEvent] = deque()
        self._finished = False
        self._debugging = True
        self._failure: BaseException | None = None

    def step(self) -> bool:
        stop = self._advance()
        if stop is not None and stop.point.stops and self._debugging:
            # If the user quits, the exception goes to the waiter, and the rest of the launch stops nowhere.
            self._debugging = False
            Debugger(stop, self._next_stop, self._events.clear).visit()
            self._debugging = True
        else:
            self._events.clear()
        return self._finished

    def _next_stop(self) -> DebuggerStop | None:
        while (stop := self._advance()) is None and not self._finished:
            pass
        return stop

    def _advance(self) -> DebuggerStop | None:
        """Goes on to the next event, and returns it if it is a stop. That stays pending until `_events` is cleared."""
        if not self._events:
            self._resume()
        event = self._events[0] if self._events else None
        if isinstance(event, DebuggerStop):
            return event
        self._events.clear()
        if event is not None:
            print(event, end="")
        return None

    def _resume(self) -> None:
        """Runs the interpreter up to its next event. If it has ever failed, the device is lost."""
        if self._failure is None:
            with deferred_signals(), np.errstate(all="ignore"):
                try:
                    self._events.append(next(self._interpreter))
                except StopIteration:
                    self._finished = True
                except BaseException as error:
                    self._failure = error
        if self._failure is not None:
            name = self.launch.program.kernel.name
            raise ab.DeviceLostError(
                f"the simulator cannot finish a launch of {name}: {self._failure}", code="sim-failed"
            ) from self._failure
