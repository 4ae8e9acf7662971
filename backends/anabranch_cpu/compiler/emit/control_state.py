"""The state of control flow that the emitters of statements and of loops share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.faults import FaultEmitter
from anabranch_cpu.compiler.emit.lanes import Vector, scalar_type
from anabranch_cpu.compiler.emit.value_map import StackSlots, ValueMap
from anabranch_cpu.compiler.plan_ir import ItemCheck, ItemSchedule


class ControlState:
    """The masked region that code is being written in, and the lanes that have faulted."""

    def __init__(self, values: ValueMap, kernel: ir.Kernel, faults: FaultEmitter) -> None:
        self.values = values
        self.faults = faults
        self.used = {value for statement in kernel.body.walk() for value in statement.uses()}
        """The values that some statement of the plan uses."""
        self.opaque = _counters_off_the_fast_path(kernel.body)
        """The counters that are hidden from LLVM's strength reduction."""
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

    def define_counter(self, counter: ir.Variable, names: Vector) -> Vector:
        """Defines a loop's counter for one iteration, and returns the names that the body is to use."""
        if counter in self.opaque and not self.values.varies(counter):
            names = [self.values.f.opaque(scalar_type(counter.type), names[0])]
        self.values.define(counter, names)
        return names


def _counters_off_the_fast_path(region: ir.Region) -> set[ir.Value]:
    """Returns the counters of the general and scalar paths: item loops that have checks, and are not main."""
    counters: set[ir.Value] = set()
    for statement in region.statements:
        if isinstance(statement, ir.For) and isinstance(statement.schedule, ItemSchedule):
            inside = [] if statement.schedule.is_main else list(statement.body.walk())
            loops = [each for each in inside if isinstance(each, ir.For)]
            if any(isinstance(each, ItemCheck) for each in inside) and not any(loop.schedule for loop in loops):
                counters.update(loop.counter for loop in (statement, *loops))
        else:
            counters.update(*map(_counters_off_the_fast_path, statement.regions))
    return counters
