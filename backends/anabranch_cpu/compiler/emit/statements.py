"""Statements and control flow. Uniform branches and loops stay real ones, and the others become masks."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import cast

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.atomics import emit_atomic
from anabranch_cpu.compiler.emit.faults import Faults
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector
from anabranch_cpu.compiler.emit.loads_stores import emit_load, emit_record, emit_store
from anabranch_cpu.compiler.emit.loops import LoopEmitter
from anabranch_cpu.compiler.emit.operations import emit_operation
from anabranch_cpu.compiler.emit.privatised_atomics import Tally, find_tallied
from anabranch_cpu.compiler.emit.tile_copies import emit_transfer
from anabranch_cpu.compiler.emit.value_map import Cell, Values
from anabranch_cpu.compiler.emit.worklists import emit_append
from anabranch_cpu.compiler.plan_ir import (
    Append,
    Guess,
    Headcount,
    ItemCheck,
    Record,
    Steps,
    Transfer,
    lane_uniformity,
)


class Statements:
    def __init__(self, values: Values, kernel: ir.Kernel, bases: Mapping[ir.Memory, str], faults: Faults) -> None:
        self.values = values
        self.f = values.f
        self.math = kernel.math
        self.bases = bases
        self.faults = faults
        self.used = {value for statement in kernel.body.walk() for value in statement.uses()}
        self.exit = ""
        """Where to go once every lane that is on has faulted: the end of the innermost masked region."""
        self.faulted = Cell(values, ir.Type.BOOL, varies=False)
        """The lanes of this step that have faulted."""
        self.tallies: dict[ir.Atomic, Tally] = {}
        self.give_up = ""
        """Where to go when a guess is wrong."""

    def region(self, region: ir.Region) -> None:
        statements = iter(region.statements)
        for statement in statements:
            if isinstance(statement, Record) and self.values.mask is None:
                fields = cast("list[ir.Access]", list(itertools.islice(statements, statement.fields)))
                emit_record(self.values, fields, self.bases[fields[0].memory])
            else:
                self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        values = self.values
        match statement:
            case ir.Op():
                emit_operation(values, statement, self.math)
            case ir.Load():
                emit_load(values, statement, self.bases[statement.memory])
            case ir.Store():
                emit_store(values, statement, self.bases[statement.memory])
            case Append():
                emit_append(values, statement, self.bases[statement.memory])
            case ir.Atomic() if statement in self.tallies:
                self.tallies[statement].add()
            case ir.Atomic():
                emit_atomic(values, statement, self.bases[statement.memory])
            case Transfer():
                emit_transfer(values, statement, self.bases)
            case Headcount(args=(condition,)):
                bits = values.lanes.bits(values.lanes.both(values.mask, values.vector(condition)))
                values.define(statement, [self.f.call("i64", "llvm.ctpop.i64", ("i64", bits))])
            case Guess():
                self.guess(statement)
            case ItemCheck():
                self.check(statement)
            case ir.Barrier():
                failed = self.f.load("i1", self.faults.group_failed)
                self.f.leave_unless(self.f.value(f"xor i1 {failed}, true"), self.exit, likely=True)
            case ir.For(schedule=Steps() as steps):
                self.item_loop(statement, steps)
            case ir.If() | ir.Loop():
                self.control(statement)

    @contextmanager
    def masked(self, mask: Vector | None, exit: str) -> Iterator[None]:
        outer = self.values.mask, self.exit
        self.values.mask, self.exit = mask, exit
        yield
        self.values.mask, self.exit = outer

    def item_loop(self, loop: ir.For, steps: Steps) -> None:
        values, f = self.values, self.f
        outer = values.lanes, values.uniformity
        start, stop = values.scalar(loop.start), values.scalar(loop.stop)
        values.lanes, values.uniformity = Lanes(f, values.processor, steps), lane_uniformity(loop)
        last_start = f.value(f"sub i64 {stop}, {1 if steps.masked else steps.items}")
        position, again, top, following = f.slot("i64", start), f.label("again"), f.label("step"), f.label("next")
        self.tallies = {atomic: Tally(values, atomic) for atomic in find_tallied(loop, self.used, self.math)}
        reached, self.give_up = f.slot("i64", stop), f.label("give_up")
        with f.when(f.value(f"icmp slt i64 {start}, {stop}")) as end:
            f.enter(again)
            f.enter(top)
            first = f.load("i64", position)
            values.define(loop.counter, [first])
            self.faulted = Cell(values, ir.Type.BOOL, varies=True)
            self.faulted.write(["zeroinitializer"] * steps.parts)
            with self.masked(self.lanes_before(first, stop, steps) if steps.masked else None, following):
                self.region(loop.body)
            f.enter(following)
            after = f.value(f"add nsw i64 {first}, {steps.items}")
            f.store("i64", after, position)
            f.leave_unless(f.value(f"icmp sgt i64 {after}, {last_start}"), top)
            if steps.overlaps:
                f.store("i64", last_start, position)
                f.leave_unless(f.value(f"icmp sge i64 {after}, {stop}"), again)
            f.jump(end)
            f.place(self.give_up)
            f.store("i64", f.load("i64", position), reached)
        for atomic, tally in self.tallies.items():
            tally.flush(self.bases[atomic.memory])
        for result in loop.results:
            values.define(result, [f.load("i64", reached)])
        values.lanes, values.uniformity = outer

    def lanes_before(self, first: str, stop: str, steps: Steps) -> Vector:
        f, lanes = self.f, self.values.lanes
        left = f.call("i64", "llvm.smin.i64", ("i64", f.value(f"sub i64 {stop}, {first}")), ("i64", str(steps.items)))
        return [lanes.flags(lanes.below(left, "i64", part)) for part in range(steps.parts)]

    def guess(self, guess: Guess) -> None:
        values, lanes = self.values, self.values.lanes
        if values.varies(guess.condition):
            holds = lanes.all_of(values.vector(guess.condition), among=values.mask)
        else:
            holds = values.scalar(guess.condition)
        self.f.leave_unless(holds, self.give_up, likely=True)

    def check(self, check: ItemCheck) -> None:
        values, f, lanes = self.values, self.f, self.values.lanes
        if not values.varies(check.condition):
            with f.when(f.value(f"xor i1 {values.scalar(check.condition)}, true"), likely=False):
                self.fault(check, values.mask)
                f.leave(self.exit)
            return
        passing = values.vector(check.condition)
        failing, survivors = lanes.without(values.mask, passing), Cell(values, ir.Type.BOOL, varies=True)
        survivors.write(values.full_mask())
        with f.when(lanes.any(failing), likely=False):
            self.fault(check, failing)
            left = lanes.both(values.mask, passing)
            survivors.write(left)
            f.leave_unless(lanes.any(left), self.exit)
        values.mask = survivors.read()

    def fault(self, check: ItemCheck, failing: Vector | None) -> None:
        lanes = self.values.lanes
        self.faults.note(check, "0" if failing is None else lanes.first(lanes.bits(failing)))
        if failing is not None:
            self.faulted.write(lanes.each("or", self.faulted.read(), failing))

    def loses_lanes(self, statement: ir.Statement, diverged: bool = False) -> bool:
        """Whether a fault in a statement may stop some of the lanes that entered it, and not the rest."""
        if isinstance(statement, ir.Check):
            return not isinstance(statement, Guess) and (diverged or self.values.varies(statement.condition))
        if not isinstance(statement, ir.If | ir.Loop) or isinstance(getattr(statement, "schedule", None), Steps):
            return False
        diverged = diverged or self.values.uniformity.diverges(statement)
        return any(self.loses_lanes(s, diverged) for region in statement.regions for s in region.statements)

    def drop_faulted_lanes(self) -> None:
        self.values.mask = self.values.lanes.without(self.values.mask, self.faulted.read())

    def control(self, statement: ir.If | ir.Loop) -> None:
        values = self.values
        mask, diverges, loses_lanes = values.mask, values.uniformity.diverges(statement), self.loses_lanes(statement)
        results = [Cell.like(values, result) for result in statement.results]
        if isinstance(statement, ir.If):
            (self.masked_if if diverges else self.uniform_if)(statement, results)
        else:
            LoopEmitter(self, statement, results, diverges, loses_lanes).emit()
        values.mask = mask
        if loses_lanes:
            self.drop_faulted_lanes()
            self.f.leave_unless(values.lanes.any(values.full_mask()), self.exit, likely=True)
        for result, cell in zip(statement.results, results, strict=True):
            values.define(result, cell.read())

    def uniform_if(self, branch: ir.If, results: Sequence[Cell]) -> None:
        f, mask = self.f, self.values.mask
        otherwise, end = f.label("else"), f.label("end")
        f.leave_unless(self.values.scalar(branch.condition), otherwise, False if branch.unlikely else None)
        for side, following in ((branch.then, otherwise), (branch.otherwise, end)):
            self.values.mask = mask
            self.region(side)
            for cell, value in zip(results, side.yields, strict=True):
                cell.assign(value)
            f.jump(end)
            f.place(following)

    def masked_if(self, branch: ir.If, results: Sequence[Cell]) -> None:
        values, lanes = self.values, self.values.lanes
        condition = values.vector(branch.condition)
        sides = [(branch.otherwise, lanes.without, None), (branch.then, lanes.both, False if branch.unlikely else None)]
        if branch.otherwise.statements and not branch.unlikely:
            sides.reverse()
        for number, (side, choose, likely) in enumerate(sides):
            # The first side sets every lane of the results, and the second overwrites its own.
            if not side.statements and (number == 0 or not results):
                for cell, value in zip(results, side.yields, strict=True):
                    cell.assign(value)
                continue
            mask = choose(values.mask, condition)
            with self.f.when(lanes.any(mask), likely) as end, self.masked(mask, end):
                self.region(side)
                for cell, value in zip(results, side.yields, strict=True):
                    cell.assign(value, mask if number else None)
