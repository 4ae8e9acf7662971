"""What a queue holds. Any of it can be interrupted, and then stepped again."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence

import numpy as np

import anabranch as ab
from anabranch_sim import interpreter
from anabranch_sim.buffers import Buffer, Bytes
from anabranch_sim.debugger import Debugger
from anabranch_sim.interpreter import Event, Stop
from anabranch_sim.launch import Launch
from anabranch_sim.signals import deferred_signals


class Work(ABC):
    def __init__(self, buffers: Sequence[Buffer] = ()) -> None:
        self.buffers = buffers
        self.queued_at = time.perf_counter()
        self.number = 0
        """Its place among all the work that the device was given."""

    @abstractmethod
    def step(self) -> bool:
        """Do a short turn of the work, and say whether it is finished."""


class Copy(Work):
    def __init__(self, dst: Bytes, src: Bytes, buffers: Sequence[Buffer]) -> None:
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

    def __init__(self, launch: Launch, buffers: Sequence[Buffer]) -> None:
        super().__init__(buffers)
        self.launch = launch
        self._interpreter = interpreter.run(launch)
        self._events: deque[Event] = deque()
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

    def _next_stop(self) -> Stop | None:
        while (stop := self._advance()) is None and not self._finished:
            pass
        return stop

    def _advance(self) -> Stop | None:
        """Go on to the next event. A stop stays pending until `_events` is cleared."""
        if not self._events:
            self._resume()
        event = self._events[0] if self._events else None
        if isinstance(event, Stop):
            return event
        self._events.clear()
        if event is not None:
            print(event, end="")
        return None

    def _resume(self) -> None:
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
