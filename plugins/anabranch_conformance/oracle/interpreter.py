"""Runs a launch item by item. The items of a group take turns, each running to its next barrier or group operation."""

from __future__ import annotations

import functools
import importlib
import inspect
import io
import itertools
import math
import traceback
from collections.abc import Callable, Generator, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch_conformance.oracle.arrays import HostArrays, TrackedArray, new_array, operand_of
from anabranch_conformance.oracle.instances import instantiate
from anabranch_conformance.oracle.library import library
from anabranch_conformance.oracle.memory import ATOMIC, READ, WRITE, Allocation, RunState, TrackedAllocation
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES, FaultError, UnspecifiedError, numbers_for
from anabranch_conformance.oracle.rewrite import FILENAME, translate

Coordinates = tuple[int, ...]
Index = int | Coordinates
SyncPoint = tuple[Any, ...]
"""The barrier or group operation that an item waits at: its name, its place in the source, and any operand."""

MOST_ITERATIONS = 300_000


@dataclass(frozen=True)
class Fault:
    """The line at which an item faulted. A device's report must hold one of the values, if there are any."""

    line: int
    values: tuple[int, ...]
    raised: type[BaseException] | None = None
    """The builtin class of exception that a `raise` named."""


@dataclass(frozen=True)
class RunResult:
    """The faults of a launch, by item, and the stores that they leave in doubt."""

    faults: dict[Index, Fault]
    doubtful: Callable[[NDArray[Any]], list[int]]
    """Gives the flat positions in an allocation whose stores a device may drop, as a fault may stop a whole group."""
    printed: str = ""
    """What the items printed, one item after another."""


def run(
    source: str,
    grid: Coordinates,
    arguments: Sequence[Any],
    group: Coordinates | None = None,
    capabilities: Set[str] = NUMERIC_CAPABILITIES,
    *,
    float_type: Any = None,
    approximate: bool = False,
) -> RunResult:
    """Runs the last function of `source` as such a device must, and updates the NumPy arrays in place.

    `float_type` is the kernel's option. With `approximate`, NumPy computes what each device may round in its own way,
    such as `exp` or an inverse. Without, those raise `UnspecifiedError`.
    """
    numbers = numbers_for(capabilities, float_type is not None and np.dtype(float_type) == np.float32, approximate)
    state = RunState(numbers)
    host = HostArrays(state)
    intrinsics = _Intrinsics(grid, group or (1,) * len(grid), state)
    code, name = translate(source)
    printed = io.StringIO()
    names = {**library(numbers), "ab": intrinsics, "count_iteration": _iteration_counter()}
    names["print"] = functools.partial(print, file=printed)
    with np.errstate(all="ignore"):
        exec(code, names)
        values = [instantiate(each, names, host.argument) for each in arguments]
        faults = _LaunchRunner(lambda: names[name](*values), intrinsics, state).run()
    host.write_back()
    return RunResult(faults, host.doubtful, printed.getvalue())


def _iteration_counter() -> Callable[[], None]:
    """Returns a function for each iteration to call, which refuses a launch that seems never to end."""
    iterations = itertools.count()

    def count_iteration() -> None:
        if next(iterations) > MOST_ITERATIONS:
            raise UnspecifiedError("the loops run for too long")

    return count_iteration


def _all_coordinates(shape: Coordinates) -> list[Coordinates]:
    return list(itertools.product(*map(range, shape)))


def _as_index(coordinates: Coordinates) -> Index:
    return coordinates[0] if len(coordinates) == 1 else coordinates


class _Intrinsics:
    """The object that a kernel knows as `ab`. It holds the position of the running item."""

    def __init__(self, grid: Coordinates, group: Coordinates, state: RunState) -> None:
        self.grid = grid
        self.group = group
        self.group_at: Coordinates = ()
        self.local_at: Coordinates = ()
        self.shared_arrays: dict[str, TrackedArray] = {}
        self._state = state

    def __getattr__(self, name: str) -> Any:
        """Returns a dtype, such as `ab.float32`."""
        return getattr(importlib.import_module("ml_dtypes" if name == "bfloat16" else "numpy"), name)

    def _atomic(self, operation: str, array: TrackedArray, index: Any, *operands: Any, is_used: bool = True) -> Any:
        """Does an atomic operation on an element or on each of a row, and returns what was there."""
        numbers, place = self._state.numbers, array.view(index)
        columns = [operand_of(operand, place.shape) for operand in operands]
        olds = [
            self._update(operation, place.allocation, address, values, is_used)
            for address, *values in zip(place.flat_addresses(), *columns, strict=True)
        ]
        return new_array(numbers, place.allocation.type_, place.shape, olds) if place.ndim else olds[0]

    def _update(self, operation: str, allocation: Allocation, address: int, operands: list[Any], is_used: bool) -> Any:
        """Does an atomic operation on one element, and returns the old value.

        That value depends on the order of the items, so an atomic whose result is used races as a plain update would.
        """
        numbers = self._state.numbers
        commutes = not is_used and operation not in ("exchange", "cas")
        old = allocation.load(address, ATOMIC if commutes else READ)
        *expected, new = (numbers.cast(allocation.type_, operand) for operand in operands)
        if operation == "cas":
            new = new if old.tobytes() == expected[0].tobytes() else old
        elif operation != "exchange":
            new = library(numbers)[operation](old, new)
        allocation.store(address, new, ATOMIC if commutes else WRITE)
        return old

    atomic_exchange = functools.partialmethod(_atomic, "exchange")
    atomic_cas = functools.partialmethod(_atomic, "cas")
    atomic_add = functools.partialmethod(_atomic, "Add")
    atomic_sub = functools.partialmethod(_atomic, "Sub")
    atomic_and = functools.partialmethod(_atomic, "BitAnd")
    atomic_or = functools.partialmethod(_atomic, "BitOr")
    atomic_xor = functools.partialmethod(_atomic, "BitXor")
    atomic_min = functools.partialmethod(_atomic, "min")
    atomic_max = functools.partialmethod(_atomic, "max")

    def index(self) -> Index:
        axes = zip(self.group_at, self.group, self.local_at, strict=True)
        return _as_index(tuple(group * size + local for group, size, local in axes))

    def grid_size(self) -> Index:
        return _as_index(self.grid)

    def local_index(self) -> Index:
        return _as_index(self.local_at)

    def group_index(self) -> Index:
        return _as_index(self.group_at)

    def group_size(self) -> Index:
        return _as_index(self.group)

    def private(self, shape: Index, dtype: Any) -> TrackedArray:
        return new_array(self._state.numbers, np.dtype(dtype).type, shape)

    def shared(self, place: str, shape: Index, dtype: Any) -> TrackedArray:
        if place not in self.shared_arrays:
            cells = [None] * math.prod(shape if isinstance(shape, tuple) else (shape,))
            allocation = TrackedAllocation(np.dtype(dtype).type, cells, self._state)
            self.shared_arrays[place] = TrackedArray.whole(allocation, shape)
        return self.shared_arrays[place]


class _LaunchRunner:
    """Runs the groups of a launch in turn, and collects their faults."""

    def __init__(self, call: Callable[[], Any], intrinsics: _Intrinsics, state: RunState) -> None:
        self._call = call
        self._ab = intrinsics
        self._state = state
        self._locals = _all_coordinates(intrinsics.group)
        self._faults: dict[Index, Fault] = {}

    def run(self) -> dict[Index, Fault]:
        groups = tuple(total // size for total, size in zip(self._ab.grid, self._ab.group, strict=True))
        for self._state.group, self._ab.group_at in enumerate(_all_coordinates(groups)):
            self._state.phase += 1
            self._state.unconfirmed.clear()
            self._ab.shared_arrays.clear()
            faults_before = len(self._faults)
            self._run_group()
            if len(self._faults) > faults_before and len(self._locals) > 1:
                for allocation, address in self._state.unconfirmed:
                    allocation.doubtful.add(address)
        return self._faults

    def _item(self) -> Generator[SyncPoint, Any, None]:
        """Runs one item, as a generator that yields at each barrier or group operation."""
        result = self._call()
        if inspect.isgenerator(result):
            yield from result

    def _run_group(self) -> None:
        items = [self._item() for _ in self._locals]
        answers: dict[int, Any] = dict.fromkeys(range(len(items)))
        while answers:
            arrivals, finished = {}, False
            for number, answer in answers.items():
                self._state.item, self._ab.local_at = number, self._locals[number]
                try:
                    arrivals[number] = items[number].send(answer)
                except StopIteration:
                    finished = True
                except (FaultError, AssertionError, IndexError) as error:
                    self._faults[self._ab.index()] = _describe(error)
            if len({arrival[:2] for arrival in arrivals.values()}) + finished > 1:
                raise UnspecifiedError("the items of a group part ways at a barrier")
            answers = dict(zip(arrivals, self._synchronise(list(arrivals.values())), strict=True)) if arrivals else {}

    def _synchronise(self, arrivals: list[SyncPoint]) -> list[Any]:
        """Carries out the barrier or group operation that the items wait at, and returns each item's result."""
        name = arrivals[0][0]
        all_alive = len(arrivals) == len(self._locals)
        if all_alive:
            self._state.unconfirmed.clear()
        if name == "barrier":
            self._state.phase += 1
            return [None] * len(arrivals)
        if not all_alive:
            raise UnspecifiedError("a group operation after a fault")
        combine = library(self._state.numbers)[{"group_min": "min", "group_max": "max"}.get(name, "Add")]
        running = list(itertools.accumulate((arrival[2] for arrival in arrivals), combine))
        return running if name == "group_cumsum" else running[-1:] * len(running)


def _describe(error: Exception) -> Fault:
    """Returns the fault that an exception stands for, at the innermost line of the kernel's source."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILENAME]
    if isinstance(error, FaultError):
        return Fault(lines[-1], error.args, error.raised)
    return Fault(lines[-1], ())
