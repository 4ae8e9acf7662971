"""Submits a program on the memory of one call: at once while its steps are short, and otherwise as one replay."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from anabranch.programs.replay import Binding, Replay, ReplayArgs
from anabranch.programs.steps import RECORDS, Buffers, Program
from anabranch.runtime.base.drivers import is_host_addressed
from anabranch.runtime.handles.devices import Context, pool_of
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.commands import StepIssuer
from anabranch.runtime.scheduling.timelines import Batch, Work
from anabranch.spi import AddressedDriver, Buffer

_MOST_INLINE = 32
"""The most steps that are run singly. More are quicker as a graph."""
_KEPT_BINDINGS = 8

Stopped: TypeAlias = tuple[int, bytes]
"""How many steps have been run at once, and the fault records as those left them."""


class CallReplay(Replay):
    """The replay of a fused function. Its first steps may have been run already."""

    def __init__(self, context: Context, recorded: Sequence[Work], program: Program) -> None:
        super().__init__(program.engine, recorded, program.steps)
        driver: Any = self.engine.driver
        self.sizes = program.sizes
        self.named = list(dict.fromkeys(at for step in self.steps for at in step.slots))
        """The memory that each call has a buffer for."""
        log = self.engine.print_log
        self.may_run_inline = (
            is_host_addressed(driver)
            and len(self.steps) <= _MOST_INLINE
            and all(step.kernel is not None for step in self.steps)
            and not (log is not None and any(span[0] is log.span[0] for span in self.writes))
        )
        self.records, self.host_records = None, None
        if self.record_bytes:  # They are no array's memory, so the pool does not count them.
            self.records = pool_of(context).adopt(None, driver.allocate(self.record_bytes), driver.free)
            if self.may_fault and self.may_run_inline:
                self.host_records = (ctypes.c_char * self.record_bytes).from_address(
                    driver.address(self.records.buffer)
                )
        self._may_recur = len(self.steps) > 1 and bool(self.named) and isinstance(driver, AddressedDriver)
        self._bindings: dict[tuple[Buffer, ...], Binding | None] = {}

    def arguments_for(
        self, buffers: Buffers, actual: Mapping[Allocation, tuple[Allocation, int]], stopped: Stopped
    ) -> ReplayArgs:
        """The arguments of a submission, which has a buffer for each of `named`, in that order."""
        done, records = stopped
        if self._may_recur and not done and (known := self._recurring(buffers)) is not None:
            args = self.arguments(Binding(known.commands, known.records, known.graph, actual))
        else:
            commands = [step.bound(buffers) for step in self.steps[done:]]
            args = self.arguments(Binding(commands, buffers.get(RECORDS), None, actual))
        if records:
            args[2][:] = records
        return args

    def _recurring(self, buffers: Buffers) -> Binding | None:
        """The binding of buffers that have come before, as the pool's do, if they are addresses and hold nothing."""
        key = tuple(buffers.values())
        if type(key[0]) is not int:
            return None
        known = self._bindings.get(key)
        if known is None:
            if key in self._bindings:
                known = self.bind(buffers)
            elif len(self._bindings) >= _KEPT_BINDINGS:
                self._bindings.clear()
            self._bindings[key] = known
        return known

    def issue_in_steps(self, batch: Batch, position: int, args: ReplayArgs, issue_step: StepIssuer) -> None:
        if len(args[0].commands) == len(self.steps):
            super().issue_in_steps(batch, position, args, issue_step)
        else:  # An observer has come since the first steps were run.
            self.issue(batch, position, args)
