"""The interpreter for plans, with which the optimiser's checking mode tests each pass from "plan" on."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan_ir import (
    DeferredAtomic,
    GroupSchedule,
    InterleavedAccess,
    ItemCheck,
    ItemSchedule,
    LaneCount,
    LaneReduction,
    SpeculativeCheck,
    TileCopy,
    WorklistAppend,
    is_position,
    lane_uniformity,
)


class _BailoutError(Exception):
    """A speculative check has failed, which ends its item loop."""


class _GroupFaultedError(Exception):
    """A barrier was reached after a fault, which ends the group."""


class PlanInterpreter(codegen.Interpreter):
    """Runs a plan a step at a time, and verifies the strides and schedules that the emitter relies on."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._strides: codegen.Uniformity | None = None
        self._uniformities: dict[ir.For, codegen.Uniformity] = {}
        self._has_faulted = False
        self._record: list[int] = []
        """The index at which each lane's record begins, during an `InterleavedAccess`."""
        self._fields_left = self._record_size = 0

    def launch(self) -> None:
        """Runs all units in two uneven parts, the later one first, since threads may divide them anywhere."""
        units = math.prod(self.grid) // math.prod(self.kernel.group or ())
        for limits in reversed(list(itertools.pairwise(sorted({0, units * 5 // 7, units})))):
            for field, limit in zip(self.kernel.fields[-2:], limits, strict=True):
                self.define(field, np.int64(limit))
            self.run(self.kernel.body)

    def define(self, value: ir.Value, data: Any) -> None:
        super().define(value, data)
        if self._strides is not None and (stride := self._strides.stride(value)) is not None:
            self._require_stride(data, stride)

    def _require_stride(self, data: Any, stride: int) -> None:
        if stride or type(data) is np.ndarray:
            if data.dtype == bool:  # NumPy subtracts no bools.
                data = data.astype(np.int64)
            firsts = (data - (np.arange(self.mask.size) * stride).astype(data.dtype) if stride else data)[self.mask]
            if firsts.tobytes() != firsts[:1].tobytes() * firsts.size:
                self.refute(f"a value that is said to grow by {stride} from lane to lane is {self.active(data)}")

    def execute(self, statement: ir.Statement) -> None:
        match statement:
            case ir.For(schedule=ItemSchedule() as schedule):
                self._run_steps(statement, schedule)
            case ir.For(schedule=GroupSchedule()):
                self._run_groups(statement)
            case ir.Barrier():
                if self._has_faulted:
                    raise _GroupFaultedError
            case ItemCheck():
                self._has_faulted |= not all(self.active(self.get(statement.condition)))
                self.check(statement.condition, statement.site, statement.item, statement.operands)
            case SpeculativeCheck():
                if not all(self.active(self.get(statement.condition))):
                    raise _BailoutError
            case LaneCount():
                self.define(statement, np.int64(sum(self.active(self.get(statement.args[0])))))
            case LaneReduction():
                self._reduce(statement)
            case WorklistAppend():
                self._append(statement)
            case DeferredAtomic():
                self._update_record(statement)
            case TileCopy():
                self._copy_tile(statement)
            case InterleavedAccess():
                self._fields_left = self._record_size = statement.fields
            case ir.Access() if self._fields_left:
                self._require_field(statement)
                super().execute(statement)
            case _:
                super().execute(statement)

    def _run_steps(self, loop: ir.For, schedule: ItemSchedule) -> None:
        start, stop, count = int(self.get(loop.start)), int(self.get(loop.stop)), schedule.items
        firsts, reached = list(range(start, stop, count)), stop
        if firsts and firsts[-1] + count > stop and not schedule.masked:
            if not schedule.overlaps or len(firsts) == 1:
                self.refute(f"{stop - start} items are said to be whole steps of {count}")
            firsts[-1] = stop - count
        carried = list(map(self.get, loop.inits))
        self._strides = self._uniformities.get(loop) or self._uniformities.setdefault(loop, lane_uniformity(loop))
        for first in firsts:
            with self.lanes(count):
                items = np.arange(first, first + count)
                self.mask = items < stop
                super().define(loop.counter, items if count > 1 else items[0])
                for variable, data in zip(loop.carried, carried, strict=True):
                    if not is_position(loop, variable):
                        self.define(variable, data)
                try:
                    carried = self.run(loop.body) or carried
                except _BailoutError:
                    reached = first
                    break
        self._strides = None
        for result, variable, data in zip(loop.results, loop.carried, carried, strict=True):
            self.define(result, np.int64(reached) if is_position(loop, variable) else data)

    def _reduce(self, reduction: LaneReduction) -> None:
        first, operands = (np.array(self.active(self.get(arg)), reduction.type.dtype) for arg in reduction.args)
        numbers = np.append(first[:1], operands)
        if reduction.kind != "sum" and (np.isnan(numbers) | (numbers == 0) & np.signbit(numbers)).any():
            self.refute("the operands of a minimum or a maximum are said to have an order, and have none")
        combine = {"sum": np.add, "min": np.minimum, "max": np.maximum}[reduction.kind]
        self.define(reduction, combine.accumulate(numbers, dtype=numbers.dtype)[-1])

    def _run_groups(self, loop: ir.For) -> None:
        for number in range(self.get(loop.start), self.get(loop.stop)):
            self._has_faulted = False
            self.define(loop.counter, np.int64(number))
            try:
                self.run(loop.body)
            except _GroupFaultedError:
                continue

    def _append(self, append: WorklistAppend) -> None:
        numbers, conditions = (self.active(self.get(operand)) for operand in append.operands)
        length = self.load(append.memory, np.int64(0))
        for number in itertools.compress(numbers, conditions):
            length += 1
            self.store(append.memory, length, np.int32(number))
        self.store(append.memory, np.int64(0), length)
        self.load(append.memory, length + self.mask.size)  # A whole vector may be stored there.

    def _update_record(self, atomic: DeferredAtomic) -> None:
        strides, self._strides = self._strides, None  # The analysis has not seen what is made here.
        for field, operand in enumerate(atomic.operands):
            index = ir.Variable(atomic.index.type)
            self.define(index, self.get(atomic.index) + field)
            self.execute(ir.Atomic(atomic.kind, atomic.memory, index, [operand]))
        self._strides = strides

    def _copy_tile(self, copy: TileCopy) -> None:
        first, count = map(self.get, copy.args)
        for place in np.arange(self.active(count)[0]):
            ends = (copy.memory, first + place), (copy.tile, place)
            source, target = ends if copy.is_load else ends[::-1]
            self.store(*target, self.load(*source))

    def _require_field(self, access: ir.Access) -> None:
        index, field = self.get(access.index), self._record_size - self._fields_left
        if isinstance(access, ir.Store):
            self._require_stride(index, self._record_size)
        self._record = self._record if field else self.active(index)
        if self.active(index - field) != self._record:
            self.refute(f"an access is said to be to field {field} of a record, and is not")
        self._fields_left -= 1
