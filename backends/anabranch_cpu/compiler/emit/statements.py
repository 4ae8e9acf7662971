"""Statements and control flow. Uniform branches and loops stay real ones, and the others become masks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.atomics import emit_atomic
from anabranch_cpu.compiler.emit.faults import Faults
from anabranch_cpu.compiler.emit.lanes import Lanes, Vector, scalar_type
from anabranch_cpu.compiler.emit.memory import Accessor
from anabranch_cpu.compiler.emit.operations import emit_operation
from anabranch_cpu.compiler.emit.transfers import emit_transfer
from anabranch_cpu.compiler.emit.values import Cell, Values
from anabranch_cpu.compiler.schedule import Groups, Steps, Transfer, lane_uniformity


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

    def region(self, region: ir.Region) -> None:
        for statement in region.statements:
            self.statement(statement)

    def statement(self, statement: ir.Statement) -> None:
        values = self.values
        match statement:
            case ir.Op():
                emit_operation(values, statement, self.math)
            case ir.Load():
                Accessor(values, statement, self.bases[statement.memory]).load(statement)
            case ir.Store():
                Accessor(values, statement, self.bases[statement.memory]).store(statement.value)
            case ir.Atomic():
                emit_atomic(values, statement, self.bases[statement.memory])
            case Transfer():
                emit_transfer(values, statement, self.bases)
            case ir.Check():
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
        with f.when(f.value(f"icmp slt i64 {start}, {stop}")):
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
        values.lanes, values.uniformity = outer

    def lanes_before(self, first: str, stop: str, steps: Steps) -> Vector:
        f, lanes = self.f, self.values.lanes
        left = f.call("i64", "llvm.smin.i64", ("i64", f.value(f"sub i64 {stop}, {first}")), ("i64", str(steps.items)))
        return [lanes.flags(lanes.below(left, "i64", part)) for part in range(steps.parts)]

    def check(self, check: ir.Check) -> None:
        values, f, lanes = self.values, self.f, self.values.lanes
        if values.varies(check.condition):
            failing: Vector | None = lanes.without(values.mask, values.vector(check.condition))
            assert failing is not None
            fails = lanes.any(failing)
        else:
            failing, fails = values.mask, f.value(f"xor i1 {values.scalar(check.condition)}, true")
        survivors = Cell(values, ir.Type.BOOL, varies=True) if values.varies(check.condition) else None
        if survivors:
            survivors.write(values.mask or [lanes.all_on] * lanes.parts)
        with f.when(fails, likely=False):
            self.faults.note(check, "0" if failing is None else lanes.first(lanes.bits(failing)))
            if failing is not None:
                self.faulted.write(lanes.each("or", self.faulted.read(), failing))
            if survivors:
                left = lanes.both(values.mask, values.vector(check.condition))
                survivors.write(left)
            f.leave_unless(lanes.any(left) if survivors else "false", self.exit)
        if survivors:
            values.mask = survivors.read()

    def loses_lanes(self, statement: ir.Statement, diverged: bool = False) -> bool:
        """Whether a fault in a statement may stop some of the lanes that entered it, and not the rest."""
        if isinstance(statement, ir.Check):
            return diverged or self.values.varies(statement.condition)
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
            _LoopEmitter(self, statement, results, diverges, loses_lanes).emit()
        values.mask = mask
        if loses_lanes:
            self.drop_faulted_lanes()
            self.f.leave_unless(values.lanes.any(values.mask or []), self.exit, likely=True)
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


class _LoopEmitter:
    """In a loop that lanes leave at different times, `results` keep what each lane had when it was last on.

    So the carried values need no blending, and those that the remaining lanes agree on stay scalars.
    """

    def __init__(
        self, statements: Statements, loop: ir.Loop, results: Sequence[Cell], diverges: bool, loses_lanes: bool
    ) -> None:
        self.statements = statements
        self.values = values = statements.values
        self.f = values.f
        self.loop = loop
        self.loses_lanes = loses_lanes
        self.results = results
        self.carried = [Cell.like(values, variable) for variable in loop.carried] if diverges else results
        self.running = Cell(values, ir.Type.BOOL, varies=True) if diverges else None
        self.top, self.end = self.f.label("loop"), self.f.label("done")

    def emit(self) -> None:
        for cell, init in zip(self.carried, self.loop.inits, strict=True):
            cell.assign(init)
        with self.statements.masked(self.values.mask, self.end if self.running else self.statements.exit):
            if isinstance(self.loop, ir.For):
                self.emit_for(self.loop)
            elif isinstance(self.loop, ir.While):
                self.emit_while(self.loop)
        self.f.place(self.end)

    def emit_while(self, loop: ir.While) -> None:
        self.go_round()
        self.begin_pass()
        self.statements.region(loop.head)
        self.keep_results(loop.carried, self.values.mask)
        self.leave_unless(loop.condition)
        self.statements.region(loop.body)
        self.carry()
        self.go_round()

    def emit_for(self, loop: ir.For) -> None:
        values, counter = self.values, Cell.like(self.values, loop.counter)
        counter.assign(loop.start)
        self.keep_results(loop.inits, None)
        self.leave_unless_below(counter.read(), loop)
        self.go_round()
        self.begin_pass()
        values.define(loop.counter, counter.read())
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
        self.go_round()

    def run_body(self, loop: ir.For) -> None:
        if not isinstance(loop.schedule, Groups):
            self.statements.region(loop.body)
            return
        following = self.f.label("next_group")
        self.f.store("i1", "false", self.statements.faults.group_failed)
        with self.statements.masked(None, following):
            self.statements.region(loop.body)
        self.f.enter(following)

    def go_round(self) -> None:
        if self.running:
            self.running.write(self.values.mask or [self.values.lanes.all_on] * self.values.lanes.parts)
        self.f.jump(self.top)

    def begin_pass(self) -> None:
        self.f.place(self.top)
        if self.running:
            self.values.mask = self.running.read()
        elif self.loses_lanes:
            self.statements.drop_faulted_lanes()
        for variable, cell in zip(self.loop.carried, self.carried, strict=True):
            self.values.define(variable, cell.read())

    def carry(self) -> None:
        for cell, value in zip(self.carried, self.loop.body.yields, strict=True):
            cell.assign(value)

    def keep_results(self, latest: Sequence[ir.Value], mask: Vector | None) -> None:
        if self.running:
            for result, cell, value in zip(self.loop.results, self.results, latest, strict=True):
                if result in self.statements.used:
                    cell.assign(value, mask)

    def leave_unless(self, condition: ir.Value) -> None:
        if self.values.varies(condition):
            self.narrow_to(self.values.vector(condition))
        else:
            self.f.leave_unless(self.values.scalar(condition), self.end)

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
        self.values.mask = self.values.lanes.both(self.values.mask, staying)
        self.f.leave_unless(self.values.lanes.any(self.values.mask), self.end)
