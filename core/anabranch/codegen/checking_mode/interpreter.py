"""An interpreter for the IR after any pass, which asserts each value's bounds and each access's range."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from anabranch import ir

Data: TypeAlias = Any
"""A value for each lane, as an array, or one NumPy scalar for them all."""
Mask: TypeAlias = NDArray[np.bool_]
Fault: TypeAlias = tuple[tuple[int, ...], int, tuple[int, ...]]
"""An item, the site of the check that it failed, and that check's values."""

_LANES = 512
_COMBINED: dict[str, Any] = {
    **dict.fromkeys(("add", "sum", "cumsum"), np.add),
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


class BrokenClaimError(Exception):
    """The error for a claim of the IR that is false. If it is `absolute`, no mistake of the user's can explain it."""

    def __init__(self, message: str, statement: ir.Statement | None, absolute: bool) -> None:
        super().__init__(message)
        self.where = statement.where if statement else None
        self.absolute = absolute


class UnknownStatementError(Exception):
    """The error for a backend's own statement that the interpreter cannot run."""


class Interpreter:
    """Runs the result of a pass in the checking mode, and asserts each value's bounds and each access's range.

    It runs a batch of items in step, as the lanes of NumPy arrays. A value's data is an array with an entry for each
    lane, or one NumPy scalar for them all. Give a `Pass` a subclass if its result has statements of your own (override
    `execute`), or is not launched as one item for each point of the grid (override `launch`).
    """

    def __init__(
        self,
        kernel: ir.Kernel,
        fields: Sequence[float],
        buffers: Mapping[ir.Memory, NDArray[Any]],
        most_passes: float = math.inf,
    ) -> None:
        """Prepare one launch, with a number for each field and a flat array for each global memory.

        A loop with more than `most_passes` iterations is reported as one that does not end.
        """
        self.kernel = kernel
        """The kernel that is run."""
        self.grid = tuple(int(extent) for extent in fields[: kernel.abi.ndim])
        """The launch's extent on each axis."""
        self.mask: Mask = np.ones(1, bool)
        """A bool for each lane, true for those that are on. It is replaced, and never changed in place."""
        self._alive = self.mask
        self._faults: set[Fault] = set()
        self._fields = fields
        self._most_iterations = most_passes
        self._max_trip_count = 0
        self._data: dict[ir.Value, Data] = {}
        self._functions: dict[ir.Op, Any] = {}
        self._statement: ir.Statement | None = None
        self._cells = dict(buffers)
        self._starts: dict[ir.Memory, Data] = {}
        """The index at which each lane's part of a shared or private memory begins."""
        for memory in kernel.memories:
            if memory.space is ir.Space.CONSTANT:
                self._cells[memory] = np.frombuffer(memory.data, memory.element.dtype.newbyteorder("<"))
        self._allocate(ir.Space.SHARED, np.int64(0))
        self._allocate(ir.Space.PRIVATE, np.int64(0))

    def launch(self) -> None:
        """Run every item of the grid, a batch of whole groups at a time. The fields are already defined."""
        kernel, group = self.kernel, self.kernel.group or (1,) * self.kernel.ndim
        counts, size = [extent // length for extent, length in zip(self.grid, group, strict=True)], math.prod(group)
        total, batch = math.prod(self.grid), max(_LANES // size, 1) * size
        for first in range(0, total, batch):
            numbers = np.arange(first, min(first + batch, total))
            groups, locals = np.unravel_index(numbers // size, counts), np.unravel_index(numbers % size, group)
            items = [outer * length + inner for outer, length, inner in zip(groups, group, locals, strict=True)]
            with self.lanes(numbers.size):
                self._allocate(ir.Space.SHARED, (numbers - first) // size)
                places = (kernel.index, items), (kernel.group_index, groups), (kernel.local_index, locals)
                for coordinate, place in (pair for each in places for pair in zip(*each, strict=False)):
                    self.define(coordinate, place.astype(coordinate.type.dtype))
                self.run_items()

    def run_items(self) -> None:
        """Run the body for one batch of items, whose coordinates are defined."""
        self.run(self.kernel.body)

    @contextmanager
    def lanes(self, count: int) -> Iterator[None]:
        """Run a `with` block with `count` lanes, all on, each with private memory of its own."""
        outer = self.mask, self._alive
        self.mask = self._alive = np.ones(count, bool)
        self._allocate(ir.Space.PRIVATE, np.arange(count) if count > 1 else np.int64(0))
        try:
            yield
        finally:
            self.mask, self._alive = outer

    def _allocate(self, space: ir.Space, owners: Data) -> None:
        """Make fresh memories of one space. `owners` says which copy each lane uses."""
        for memory in self.kernel.memories:
            if memory.space is space:
                self._cells[memory] = np.zeros((owners.max() + 1) * memory.size, memory.element.dtype)
                self._starts[memory] = owners * memory.size

    def refute(self, message: str, *, absolute: bool = True) -> NoReturn:
        """Report that something which the IR claims is false at the current statement, and end the run.

        Unless it is `absolute`, the pass is not blamed if the kernel itself races or reads unset memory.
        """
        raise BrokenClaimError(message, self._statement, absolute)

    def get(self, value: ir.Value) -> Data:
        """Return a value's data."""
        if value not in self._data:
            if isinstance(value, ir.Coordinate):  # It is another name for one of the kernel's.
                return self._data[self.kernel.index[value.axis]]
            assert isinstance(value, ir.Const)
            self._data[value] = value.type.dtype.type(value.value)
        return self._data[value]

    def active(self, data: Data) -> list[Any]:
        """Return the Python number that the data holds for each lane that is on."""
        return (data[self.mask] if type(data) is np.ndarray else np.full(np.count_nonzero(self.mask), data)).tolist()  # type: ignore[no-any-return]

    def define(self, value: ir.Value, data: Data) -> None:
        """Give a value its data, and refute its `bounds` if a lane that is on lies outside them."""
        self._data[value] = data
        if value.bounds:
            numbers = data[self.mask].tolist() if type(data) is np.ndarray else [int(data)]
            if min(numbers) < value.bounds[0] or max(numbers) > value.bounds[1]:
                wrong = min(numbers) if min(numbers) < value.bounds[0] else max(numbers)
                self.refute(f"a value that is said to lie in {list(value.bounds)} is {wrong}")

    def run(self, region: ir.Region) -> list[Data] | None:
        """Run a region, and return the data of its yields, or None if no lane got to its end."""
        for statement in region.statements:
            self._statement = statement
            if type(statement) is ir.Op:
                function = self._functions.get(statement) or self._functions.setdefault(
                    statement, ir.evaluator(statement)
                )
                self.define(statement, function(*map(self.get, statement.args)))
                continue
            self.execute(statement)
            if not np.count_nonzero(self.mask):
                return None
        return list(map(self.get, region.yields))

    def execute(self, statement: ir.Statement) -> None:
        """Run a statement that is not an operation, for the lanes that are on."""
        match statement:
            case _ if type(statement).__module__ != ir.Statement.__module__:
                raise UnknownStatementError
            case ir.Load():
                self.define(
                    statement, self.load(statement.memory, self.get(statement.index)).astype(statement.type.dtype)
                )
            case ir.Store():
                self.store(statement.memory, self.get(statement.index), self.get(statement.value))
            case ir.Atomic():
                self._atomic(statement)
            case ir.Check():
                self.check(statement.condition, statement.site, self.kernel.index, statement.values)
            case ir.Barrier() | ir.Collective():
                self._synchronise(statement)
            case ir.If():
                self._branch(statement)
            case ir.Loop():
                self._loop(statement)

    def _places(self, memory: ir.Memory, index: Data) -> Data:
        """Return the index of each lane's element in the memory's cells. Lanes that are off get the first."""
        size = memory.size or self._cells[memory].size
        if type(index) is np.ndarray:
            index = np.where(self.mask, index, 0)
        for extreme in (index.min(), index.max()) if type(index) is np.ndarray else (index,):
            if not 0 <= extreme < size:
                self.refute(f"element {extreme} of {memory.name!r} is used, and it has {size}", absolute=False)
        return index + self._starts[memory] if memory in self._starts else index

    def load(self, memory: ir.Memory, index: Data) -> Data:
        """Return the element at `index` for each lane, and refute an index that is out of range."""
        return self._cells[memory][self._places(memory, index)]

    def store(self, memory: ir.Memory, index: Data, data: Data) -> None:
        """Write the element at `index` for each lane that is on, and refute an index that is out of range."""
        places, data, _ = np.broadcast_arrays(self._places(memory, index), data, self.mask)
        self._cells[memory][places[self.mask]] = data[self.mask].astype(memory.element.dtype)

    def _atomic(self, atomic: ir.Atomic) -> None:
        cells, olds = self._cells[atomic.memory], np.zeros(self.mask.size, atomic.type.dtype)
        places = self._places(atomic.memory, self.get(atomic.index))
        _, places, *operands = np.broadcast_arrays(self.mask, places, *map(self.get, atomic.operands))
        for lane in np.flatnonzero(self.mask):
            old = olds[lane] = cells[places[lane]]
            new = operands[-1][lane]
            if atomic.kind == "cas":
                new = new if old.tobytes() == operands[0][lane].tobytes() else old
            elif atomic.kind in ("min", "max"):
                new = new if (new < old if atomic.kind == "min" else new > old) else old
            elif atomic.kind != "exchange":
                new = _COMBINED[atomic.kind](old, new)
            cells[places[lane]] = new
        self.define(atomic, olds if olds.size > 1 else olds[0])

    def check(self, condition: ir.Value, site: int, item: Sequence[ir.Value], values: Sequence[ir.Value]) -> None:
        """Stop the lanes for which `condition` is false, and record their faults. `item` holds their coordinates."""
        passing = self.mask & self.get(condition)
        if np.count_nonzero(passing) < np.count_nonzero(self.mask):
            self.mask = self.mask & ~passing
            for numbers in zip(*(self.active(self.get(value)) for value in (*item, *values)), strict=True):
                self._faults.add((numbers[: len(item)], site, numbers[len(item) :]))
            self.mask, self._alive = passing, self._alive & ~self.mask

    def _synchronise(self, statement: ir.Barrier | ir.Collective) -> None:
        """Run a barrier or a collective. Lanes are in step anyway, but a group in which one has faulted stops here."""
        size = math.prod(self.kernel.group or ())
        self._alive = np.repeat(self._alive.reshape(-1, size).all(axis=1), size)
        self.mask = self.mask & self._alive
        arrived = self.mask.reshape(-1, size)
        if (arrived.any(axis=1) != arrived.all(axis=1)).any():
            self.refute("only some items of a group reach a barrier", absolute=False)
        if isinstance(statement, ir.Collective) and self.mask.any():
            operands = np.broadcast_to(self.get(statement.args[0]), self.mask.shape).reshape(-1, size)
            running = _COMBINED[statement.kind].accumulate(operands, axis=1, dtype=statement.type.dtype)
            self.define(statement, running.ravel() if statement.kind == "cumsum" else np.repeat(running[:, -1], size))

    def _branch(self, branch: ir.If) -> None:
        entering, condition, results = self.mask, self.get(branch.condition), None
        for region, taken in ((branch.then, condition), (branch.otherwise, ~condition)):
            self.mask = entering & taken
            if np.count_nonzero(self.mask) and (yields := self.run(region)) is not None:
                results = self._blended(yields, results)
        self._leave(branch, entering, results)

    def _loop(self, loop: ir.Loop) -> None:
        entering, results, iterations = self.mask, None, 0
        carried: list[Data] | None = list(map(self.get, loop.inits))
        continues: Data = np.True_
        while carried is not None:
            self._statement, self._max_trip_count = loop, max(self._max_trip_count, iterations)
            if iterations > self._most_iterations:
                self.refute(f"a loop has not ended after {iterations} passes", absolute=False)
            if isinstance(loop, ir.For):
                counter = self.get(loop.start) + loop.counter.type.dtype.type(iterations)
                continues = continues & (counter < self.get(loop.stop))
            else:
                self._define_all(loop.carried, carried)
                if (tested := self.run(loop.regions[0])) is None:
                    break
                (continues,) = tested
            staying, self.mask = self.mask & continues, self.mask & ~continues
            if np.count_nonzero(self.mask):
                results = self._blended(carried, results)
            self.mask = staying
            if not np.count_nonzero(staying):
                break
            if isinstance(loop, ir.For):
                self._define_all((loop.counter, *loop.carried), (counter, *carried))
            carried, iterations = self.run(loop.body), iterations + 1
            if isinstance(loop, ir.For) and loop.proceed is not None and carried is not None:
                continues = self.get(loop.proceed)
        self._leave(loop, entering, results)

    def _blended(self, latest: list[Data], others: list[Data] | None) -> list[Data]:
        """Return the latest values for the lanes that are on, and the others for the rest."""
        if others is None:
            return latest
        return [np.where(self.mask, one, other) for one, other in zip(latest, others, strict=True)]

    def _leave(self, statement: ir.If | ir.Loop, entering: Mask, results: list[Data] | None) -> None:
        """End a branch or a loop: turn on again the lanes that entered and have not faulted, and define its results."""
        self._statement, self.mask = statement, entering & self._alive
        if results is not None and np.count_nonzero(self.mask):
            self._define_all(statement.results, results)

    def _define_all(self, values: Sequence[ir.Value], data: Sequence[Data]) -> None:
        for value, each in zip(values, data, strict=True):
            self.define(value, each)


def interpret(interpreter: Interpreter) -> tuple[set[Fault], int]:
    """Run an interpreter's launch, and return the faults and the largest trip count of any loop."""
    with np.errstate(all="ignore"):
        for field, number in zip(interpreter.kernel.fields, interpreter._fields, strict=False):
            interpreter.define(field, field.type.dtype.type(number))
        interpreter.launch()
    return interpreter._faults, interpreter._max_trip_count
