"""Emits every loop but the item loops: the kernel's own, and the plan's loops over groups, rows and spans."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.control_state import ControlState
from anabranch_cpu.compiler.emit.lanes import Vector, scalar_type
from anabranch_cpu.compiler.emit.value_map import StackSlots
from anabranch_cpu.compiler.plan_ir import GroupSchedule


class LoopEmitter:
    """Emits one `ir.For` or `ir.While`.

    In a divergent loop, which lanes leave at different times, `results` keep what each lane had when it was last
    active. So the carried values need no blending, and those that the remaining lanes agree on stay scalars.
    """

    def __init__(
        self,
        state: ControlState,
        emit_region: Callable[[ir.Region], None],
        loop: ir.Loop,
        results: Sequence[StackSlots],
        diverges: bool,
        loses_lanes: bool,
    ) -> None:
        self.state = state
        self.emit_region = emit_region
        self.values = values = state.values
        self.f = values.f
        self.loop = loop
        self.loses_lanes = loses_lanes
        self.results = results
        self.carried = [StackSlots.shortest(values, variable) for variable in loop.carried] if diverges else results
        self.running = StackSlots(values, ir.Type.BOOL, varies=True) if diverges else None
        """The lanes that are still in a divergent loop, or None if the loop is uniform."""
        self.header, self.end = self.f.label("loop"), self.f.label("done")

    def emit(self) -> None:
        for slots, init in zip(self.carried, self.loop.inits, strict=True):
            slots.assign(init)
        with self.state.masked(self.values.mask, self.end if self.running else self.state.exit):
            if isinstance(self.loop, ir.For):
                self.emit_for(self.loop)
            elif isinstance(self.loop, ir.While):
                self.emit_while(self.loop)
        self.f.place(self.end)

    def emit_while(self, loop: ir.While) -> None:
        self.jump_to_header()
        self.begin_iteration()
        self.emit_region(loop.head)
        self.keep_results(loop.carried, self.values.mask)
        self.leave_unless(loop.condition)
        self.emit_region(loop.body)
        self.carry()
        self.jump_to_header()

    def emit_for(self, loop: ir.For) -> None:
        values, counter = self.values, StackSlots.like(self.values, loop.counter)
        counter.assign(loop.start)
        self.keep_results(loop.inits, None)
        self.leave_unless_below(counter.read(), loop)
        self.jump_to_header()
        self.begin_iteration()
        self.state.define_counter(loop.counter, counter.read())
        self.run_body(loop)
        self.keep_results(loop.body.yields, values.mask)
        self.carry()
        if loop.proceed is not None:
            self.leave_unless(loop.proceed)
        element = scalar_type(loop.counter.type)
        step = f"{values.lanes.of(element)} splat ({element} 1)" if values.varies(loop.counter) else f"{element} 1"
        following = [self.f.value(f"add {step}, {name}") for name in counter.read()]
        counter.write(following)
        self.leave_unless_below(following, loop)
        self.jump_to_header()

    def run_body(self, loop: ir.For) -> None:
        if not isinstance(loop.schedule, GroupSchedule):
            self.emit_region(loop.body)
            return
        following = self.f.label("next_group")
        self.f.store("i1", "false", self.state.faults.group_failed)
        with self.state.masked(None, following):
            self.emit_region(loop.body)
        self.f.enter(following)

    def jump_to_header(self) -> None:
        if self.running:
            self.running.write(self.values.full_mask())
        self.f.jump(self.header)

    def begin_iteration(self) -> None:
        self.f.place(self.header)
        if self.running:
            self.values.mask = self.running.read()
        elif self.loses_lanes:
            self.state.drop_faulted_lanes()
        for variable, slots in zip(self.loop.carried, self.carried, strict=True):
            slots.give(variable)

    def carry(self) -> None:
        """Assigns the carried variables for the next iteration."""
        for slots, value in zip(self.carried, self.loop.body.yields, strict=True):
            slots.assign(value)

    def keep_results(self, latest: Sequence[ir.Value], mask: Vector | None) -> None:
        """Updates the results of a divergent loop, in the lanes of `mask`."""
        if self.running:
            for result, slots, value in zip(self.loop.results, self.results, latest, strict=True):
                if result in self.state.used:
                    slots.assign(value, mask)

    def leave_unless(self, condition: ir.Value) -> None:
        values = self.values
        if not values.varies(condition):
            self.f.leave_unless(values.scalar(condition), self.end)
        elif (
            isinstance(condition, ir.Op)
            and condition.opcode is ir.Opcode.AND
            and not all(map(values.varies, condition.args))
        ):
            for part in sorted(condition.args, key=values.varies):  # a scalar branch is cheaper than a broadcast
                self.leave_unless(part)
        else:
            self.narrow_to(values.vector(condition))

    def leave_unless_below(self, counter: Vector, loop: ir.For) -> None:
        values, lanes, type = self.values, self.values.lanes, loop.counter.type
        stride = values.uniformity.stride(loop.counter)
        if stride == 0 and values.uniformity.is_uniform(loop.stop):
            below = self.f.value(f"icmp slt {scalar_type(type)} {counter[0]}, {values.scalar(loop.stop)}")
            self.f.leave_unless(below, self.end)
            return
        counters = counter if stride is None else lanes.spread(type, counter[0], stride)
        pairs = zip(counters, values.vector(loop.stop), strict=True)
        self.narrow_to([lanes.flags(self.f.value(f"icmp slt {lanes.type(type)} {a}, {b}")) for a, b in pairs])

    def narrow_to(self, staying: Vector) -> None:
        """Masks off all lanes but `staying`, and leaves the loop if none is left."""
        self.values.mask = self.values.lanes.both(self.values.mask, staying)
        self.f.leave_unless(self.values.lanes.any(self.values.mask), self.end)
