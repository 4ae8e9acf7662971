"""Emits statements and control flow. Uniform branches and loops stay real ones, and divergent ones become masks."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import cast

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.atomics import emit_atomic
from anabranch_cpu.compiler.emit.control_state import ControlState
from anabranch_cpu.compiler.emit.faults import FaultEmitter
from anabranch_cpu.compiler.emit.lane_reductions import emit_lane_reduction
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector
from anabranch_cpu.compiler.emit.loads_stores import (
    are_adjacent,
    emit_interleaved,
    emit_load,
    emit_prefetch,
    emit_store,
    streams_beside_gathers,
)
from anabranch_cpu.compiler.emit.loops import LoopEmitter
from anabranch_cpu.compiler.emit.operations import emit_operation, holds_in_last_lane, serial_sums
from anabranch_cpu.compiler.emit.privatised_atomics import PrivatisedAtomic, emit_deferred, find_privatisable
from anabranch_cpu.compiler.emit.tile_copies import emit_tile_copy
from anabranch_cpu.compiler.emit.update_tables import Tables
from anabranch_cpu.compiler.emit.value_map import StackSlots, ValueMap
from anabranch_cpu.compiler.emit.widths import short_operations
from anabranch_cpu.compiler.emit.worklists import emit_append
from anabranch_cpu.compiler.plan_ir import (
    DeferredAtomic,
    InterleavedAccess,
    ItemCheck,
    ItemSchedule,
    LaneCount,
    LaneReduction,
    SpeculativeCheck,
    TileCopy,
    WorklistAppend,
    has_small_stride,
    is_position,
    lane_uniformity,
)


class StatementEmitter:
    """Emits the regions of one plan, and hands each kind of statement to the module that knows it."""

    def __init__(
        self, values: ValueMap, kernel: ir.Kernel, bases: Mapping[ir.Memory, str], faults: FaultEmitter, tables: Tables
    ) -> None:
        self.values = values
        self.f = values.f
        self.math = kernel.math
        self.prefetched: set[ir.Load] = set()
        self.unfused = serial_sums(kernel)
        self.bases = bases
        self.state = ControlState(values, kernel, faults)
        self.privatised: dict[ir.Atomic, PrivatisedAtomic] = {}
        """The accumulators of the present item loop's privatised atomics."""
        self.lasting: list[PrivatisedAtomic] = []
        """The accumulators that are flushed as the call ends."""
        self.tables = tables
        self.bailout = ""
        """The label to jump to when a speculative check fails."""

    def region(self, region: ir.Region) -> None:
        statements = iter(region.statements)
        for statement in statements:
            if isinstance(statement, InterleavedAccess):
                self.record(cast("list[ir.Access]", list(itertools.islice(statements, statement.fields))))
            else:
                self.statement(statement)

    def record(self, fields: list[ir.Access]) -> None:
        """Emits the accesses of an `InterleavedAccess`: together, unless they are adjacent and a lane is inactive."""
        values, first = self.values, fields[0]
        if values.mask is None or not are_adjacent(values, fields):
            emit_interleaved(values, fields, self.bases[first.memory])
            return
        end = self.f.label("end")
        if isinstance(first, ir.Store) and not has_small_stride(first, len(fields)):
            # As a rule the mask is only that of checks that have passed, and scatters are slow.
            with self.f.when(values.lanes.all_of(values.mask), likely=True):
                emit_interleaved(values, fields, self.bases[first.memory])
                self.f.leave(end)
        for field in fields:
            self.statement(field)
        self.f.enter(end)

    def statement(self, statement: ir.Statement) -> None:
        values = self.values
        match statement:
            case ir.Op():
                emit_operation(values, statement, "strict" if statement in self.unfused else self.math)
            case ir.Load():
                if statement in self.prefetched:
                    emit_prefetch(values, statement, self.bases[statement.memory])
                emit_load(values, statement, self.bases[statement.memory])
            case ir.Store():
                emit_store(values, statement, self.bases[statement.memory])
            case WorklistAppend():
                emit_append(values, statement, self.bases[statement.memory])
            case ir.Atomic() if statement in self.privatised:
                self.privatised[statement].add(self.bases[statement.memory])
            case DeferredAtomic(memory=memory, kind=kind) if (memory, kind) in self.tables:
                emit_deferred(values, statement, self.bases[memory], self.tables[memory, kind])
            case ir.Atomic():
                emit_atomic(values, statement, self.bases[statement.memory])
            case TileCopy():
                emit_tile_copy(values, statement, self.bases)
            case LaneCount(args=(condition,)):
                bits = values.lanes.bits(values.lanes.both(values.mask, values.vector(condition)))
                values.define(statement, [self.f.call("i64", "llvm.ctpop.i64", ("i64", bits))])
            case LaneReduction():
                emit_lane_reduction(values, statement, self.math)
            case SpeculativeCheck():
                self.speculative_check(statement)
            case ItemCheck():
                self.check(statement)
            case ir.Barrier():
                failed = self.f.load("i1", self.state.faults.group_failed)
                self.f.leave_unless(self.f.value(f"xor i1 {failed}, true"), self.state.exit, likely=True)
            case ir.For(schedule=ItemSchedule() as schedule):
                self.item_loop(statement, schedule)
            case ir.If() | ir.Loop():
                self.control(statement)

    def item_loop(self, loop: ir.For, schedule: ItemSchedule) -> None:
        """Emits a loop over items, a step in each iteration. Its result is the first item that did not run."""
        values, f = self.values, self.f
        outer = values.lanes, values.uniformity, values.widths, self.privatised, self.bailout, self.state.faulted
        start, stop = values.scalar(loop.start), values.scalar(loop.stop)
        values.lanes, values.uniformity = Lanes(f, values.processor, schedule), lane_uniformity(loop)
        values.widths = short_operations(loop.body) if values.lanes.are_short else {}
        self.prefetched |= streams_beside_gathers(values, loop)
        last_start = f.value(f"sub i64 {stop}, {1 if schedule.masked else schedule.items}")
        position, again, top, following = f.slot("i64", start), f.label("again"), f.label("step"), f.label("next")
        privatisable = find_privatisable(loop, self.state.used, self.math)
        self.privatised = {atomic: PrivatisedAtomic(values, atomic, loop.counter) for atomic in privatisable}
        reached, self.bailout = f.slot("i64", stop), f.label("give_up")
        carried = {each: StackSlots(values, each.type, False) for each in loop.carried if not is_position(loop, each)}
        self.carry(loop, carried, loop.inits)
        with f.when(f.value(f"icmp slt i64 {start}, {stop}")) as end:
            f.enter(again)
            f.enter(top)
            first = f.load("i64", position)
            (item,) = self.state.define_counter(loop.counter, [first])
            for variable, slots in carried.items():
                values.define(variable, slots.read())
            self.state.faulted = StackSlots(values, ir.Type.BOOL, varies=True)
            self.state.faulted.write(["zeroinitializer"] * schedule.parts)
            with self.state.masked(self.lanes_before(item, stop, schedule) if schedule.masked else None, following):
                self.region(loop.body)
                self.carry(loop, carried, loop.body.yields)
            f.enter(following)
            after = f.value(f"add nsw i64 {first}, {schedule.items}")
            f.store("i64", after, position)
            f.leave_unless(f.value(f"icmp sgt i64 {after}, {last_start}"), top)
            if schedule.overlaps:
                f.store("i64", last_start, position)
                f.leave_unless(f.value(f"icmp sge i64 {after}, {stop}"), again)
            f.jump(end)
            f.place(self.bailout)
            f.store("i64", f.load("i64", position), reached)
        for accumulator in self.privatised.values():
            if accumulator.lasts:
                self.lasting.append(accumulator)
            else:
                accumulator.flush()
        for result, variable in zip(loop.results, loop.carried, strict=True):
            values.define(result, carried[variable].read() if variable in carried else [f.load("i64", reached)])
        values.lanes, values.uniformity, values.widths, self.privatised, self.bailout, self.state.faulted = outer

    def carry(self, loop: ir.For, carried: Mapping[ir.Variable, StackSlots], latest: Sequence[ir.Value]) -> None:
        for variable, slots in carried.items():
            slots.assign(latest[loop.carried.index(variable)])

    def lanes_before(self, first: str, stop: str, schedule: ItemSchedule) -> Vector:
        """Returns the mask of the items before `stop`, in the step that begins at `first`."""
        f, lanes = self.f, self.values.lanes
        left = f.call(
            "i64", "llvm.smin.i64", ("i64", f.value(f"sub i64 {stop}, {first}")), ("i64", str(schedule.items))
        )
        return [lanes.flags(lanes.below(left, "i64", part)) for part in range(schedule.parts)]

    def speculative_check(self, check: SpeculativeCheck) -> None:
        values, lanes = self.values, self.values.lanes
        if not values.varies(check.condition):
            holds = values.scalar(check.condition)
        elif not (holds := holds_in_last_lane(values, check.condition)):
            holds = lanes.all_of(values.vector(check.condition), among=values.mask)
        self.f.leave_unless(holds, self.bailout, likely=True)

    def check(self, check: ItemCheck) -> None:
        """Emits a check. Lanes that fail it record a fault, and are masked off for the rest of the step."""
        values, f, lanes = self.values, self.f, self.values.lanes
        if not values.varies(check.condition):
            with f.when(f.value(f"xor i1 {values.scalar(check.condition)}, true"), likely=False):
                self.fault(check, values.mask)
                f.leave(self.state.exit)
            return
        passing = values.vector(check.condition)
        failing, survivors = lanes.without(values.mask, passing), StackSlots(values, ir.Type.BOOL, varies=True)
        survivors.write(values.full_mask())
        with f.when(lanes.any(failing), likely=False):
            self.fault(check, failing)
            left = lanes.both(values.mask, passing)
            survivors.write(left)
            f.leave_unless(lanes.any(left), self.state.exit)
        values.mask = survivors.read()

    def fault(self, check: ItemCheck, failing: Vector | None) -> None:
        """Emits the recording of the first failing lane's fault. None stands for every lane."""
        lanes = self.values.lanes
        self.state.faults.note(check, "0" if failing is None else lanes.first(lanes.bits(failing)))
        if failing is not None:
            self.state.faulted.write(lanes.each("or", self.state.faulted.read(), failing))

    def loses_lanes(self, statement: ir.Statement, diverged: bool = False) -> bool:
        """Whether a fault in a statement may stop some of the lanes that entered it, and not the rest."""
        if isinstance(statement, ir.Check):
            return not isinstance(statement, SpeculativeCheck) and (diverged or self.values.varies(statement.condition))
        if not isinstance(statement, ir.If | ir.Loop) or isinstance(getattr(statement, "schedule", None), ItemSchedule):
            return False
        diverged = diverged or self.values.uniformity.diverges(statement)
        return any(self.loses_lanes(s, diverged) for region in statement.regions for s in region.statements)

    def control(self, statement: ir.If | ir.Loop) -> None:
        """Emits a branch, or a loop that is not an item loop, and defines its results."""
        values = self.values
        mask, diverges, loses_lanes = values.mask, values.uniformity.diverges(statement), self.loses_lanes(statement)
        carried = statement.carried if isinstance(statement, ir.Loop) else statement.results
        results = [StackSlots.shortest(values, *pair) for pair in zip(statement.results, carried, strict=True)]
        if isinstance(statement, ir.If):
            (self.masked_if if diverges else self.uniform_if)(statement, results)
        else:
            LoopEmitter(self.state, self.region, statement, results, diverges, loses_lanes).emit()
        values.mask = mask
        if loses_lanes:
            self.state.drop_faulted_lanes()
            self.f.leave_unless(values.lanes.any(values.full_mask()), self.state.exit, likely=True)
        for result, slots in zip(statement.results, results, strict=True):
            slots.give(result)

    def uniform_if(self, branch: ir.If, results: Sequence[StackSlots]) -> None:
        f, mask = self.f, self.values.mask
        otherwise, end = f.label("else"), f.label("end")
        f.leave_unless(self.values.scalar(branch.condition), otherwise, False if branch.unlikely else None)
        for side, following in ((branch.then, otherwise), (branch.otherwise, end)):
            self.values.mask = mask
            self.region(side)
            for slots, value in zip(results, side.yields, strict=True):
                slots.assign(value)
            f.jump(end)
            f.place(following)

    def masked_if(self, branch: ir.If, results: Sequence[StackSlots]) -> None:
        values, lanes = self.values, self.values.lanes
        condition = values.vector(branch.condition)
        sides = [(branch.otherwise, lanes.without, None), (branch.then, lanes.both, False if branch.unlikely else None)]
        if branch.otherwise.statements and not branch.unlikely:
            sides.reverse()
        for number, (side, choose, likely) in enumerate(sides):
            # The first side sets every lane of the results, and the second overwrites its own.
            if not side.statements and (number == 0 or not results):
                for slots, value in zip(results, side.yields, strict=True):
                    slots.assign(value)
                continue
            mask = choose(values.mask, condition)
            with self.f.when(lanes.any(mask), likely) as end, self.state.masked(mask, end):
                self.region(side)
                for slots, value in zip(results, side.yields, strict=True):
                    slots.assign(value, mask if number else None)
