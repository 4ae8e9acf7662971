"""The state of control flow that the emitters of statements and of loops share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.faults import FaultEmitter
from anabranch_cpu.compiler.emit.lanes import Vector
from anabranch_cpu.compiler.emit.value_map import StackSlots, ValueMap


class ControlState:
    """The masked region that code is being written in, and the lanes that have faulted."""

    def __init__(self, values: ValueMap, kernel: ir.Kernel, faults: FaultEmitter) -> None:
        self.values = values
        self.faults = faults
        self.used = {value for statement in kernel.body.walk() for value in statement.uses()}
        """The values that some statement of the plan uses."""
        self.exit = ""
        """The label to jump to once every active lane has faulted: the end of the innermost masked region."""
        self.faulted = StackSlots(values, ir.Type.BOOL, varies=False)
        """The lanes of this step that have faulted."""

    @contextmanager
    def masked(self, mask: Vector | None, exit: str) -> Iterator[None]:
        """Sets the mask and the exit label for the code that the block writes."""
        outer = self.values.mask, self.exit
        self.values.mask, self.exit = mask, exit
        yield
        self.values.mask, self.exit = outer

    def drop_faulted_lanes(self) -> None:
        self.values.mask = self.values.lanes.without(self.values.mask, self.faulted.read())
