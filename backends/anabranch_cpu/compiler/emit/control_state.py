"""The state of control flow that the emitters of statements and of loops share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.faults import FaultEmitter
from anabranch_cpu.compiler.emit.lanes import Vector
from anabranch_cpu.compiler.emit.value_map import StackSlots, ValueMap


class ControlState:
    def __init__(self, values: ValueMap, kernel: ir.Kernel, faults: FaultEmitter) -> None:
        self.values = values
        self.faults = faults
        self.used = {value for statement in kernel.body.walk() for value in statement.uses()}
        self.exit = ""
        self.faulted = StackSlots(values, ir.Type.BOOL, varies=False)

    @contextmanager
    def masked(self, mask: Vector | None, exit: str) -> Iterator[None]:
        outer = self.values.mask, self.exit
        self.values.mask, self.exit = mask, exit
        yield
        self.values.mask, self.exit = outer

    def drop_faulted_lanes(self) -> None:
        self.values.mask = self.values.lanes.without(self.values.mask, self.faulted.read())
