"""Runs a launch: item after item, or in each group from one meeting to the next."""

from __future__ import annotations

import functools
import inspect
import itertools
import traceback
from collections.abc import Callable, Generator, Sequence, Set
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch_conformance.oracle.library import library
from anabranch_conformance.oracle.memory import ATOMIC, READ, WRITE, Clock, HostMemory, Memory
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES, FaultError, UnspecifiedError, numbers_for
from anabranch_conformance.oracle.rewrite import FILENAME, translate

Point = tuple[int, ...]
Index = int | Point
Meeting = tuple[Any, ...]
"""What an item waits at: the operation's name, its place in the source, and the item's value if it takes one."""

MOST_TRIPS = 300_000


@dataclass(frozen=True)
class Fault:
    """The line at which an item faulted. A device's report must hold one of the values, if there are any."""

    line: int
    values: tuple[int, ...]


@dataclass(frozen=True)
class Outcome:
    faults: dict[Index, Fault]
    doubtful: Callable[[NDArray[Any]], list[int]]
    """The flat positions in an allocation whose stores a device may drop, as a fault may stop a whole group."""


def run(
    source: str,
    grid: Point,
    arguments: Sequence[Any],
    group: Point | None = None,
    capabilities: Set[str] = NUMERIC_CAPABILITIES,
) -> Outcome:
    """Runs the last function of `source` as such a device must, and updates the NumPy arrays in place."""
    numbers = numbers_for(capabilities)
    clock = Clock(numbers)
    host = HostMemory(clock)
    intrinsics = _Intrinsics(grid, group or (1,) * len(grid), clock)
    code, name = translate(source)
    numpy = SimpleNamespace(**vars(library(numbers)["np"]), array=lambda *spec: host.lend(np.array(*spec)))
    names = {**library(numbers), "ab": intrinsics, "np": numpy, "count_trip": _trip_counter()}
    exec(code, names)
    with np.errstate(all="ignore"):
        values = [
            host.lend(each) if isinstance(each, np.ndarray) else numbers.cast(type(each), each) for each in arguments
        ]
        faults = _Launch(lambda: names[name](*values), intrinsics, clock).run()
    host.write_back()
    return Outcome(faults, host.doubtful)


def _trip_counter() -> Callable[[], None]:
    trips = itertools.count()

    def count_trip() -> None:
        if next(trips) > MOST_TRIPS:
            raise UnspecifiedError("the loops run for too long")

    return count_trip


def _points(shape: Point) -> list[Point]:
    return list(itertools.product(*map(range, shape)))


def _as_index(point: Point) -> Index:
    return point[0] if len(point) == 1 else point


class _Intrinsics:
    """What a kernel knows as `ab`."""

    def __init__(self, grid: Point, group: Point, clock: Clock) -> None:
        self.grid = grid
        self.group = group
        self.group_at: Point = ()
        self.local_at: Point = ()
        self.shared_arrays: dict[str, Memory] = {}
        self._clock = clock

    def _atomic(self, operation: str, array: Memory, index: Any, *operands: Any, is_used: bool = True) -> Any:
        """An old value depends on the order of the items, so an atomic that gives one races as a plain update would."""
        numbers, storage, address = self._clock.numbers, array.storage, array.address(index)
        commutes = not is_used and operation not in ("exchange", "cas")
        old = storage.load(address, ATOMIC if commutes else READ)
        *expected, new = (numbers.cast(storage.kind, operand) for operand in operands)
        if operation == "cas":
            new = new if old.tobytes() == expected[0].tobytes() else old
        elif operation != "exchange":
            new = library(numbers)[operation](old, new)
        storage.store(address, new, ATOMIC if commutes else WRITE)
        return old

    atomic_exchange = functools.partialmethod(_atomic, "exchange")
    atomic_cas = functools.partialmethod(_atomic, "cas")
    atomic_add = functools.partialmethod(_atomic, "Add")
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

    def private(self, shape: Index, dtype: Any) -> Memory:
        return Memory.unset(shape, dtype, self._clock)

    def shared(self, place: str, shape: Index, dtype: Any) -> Memory:
        if place not in self.shared_arrays:
            self.shared_arrays[place] = Memory.unset(shape, dtype, self._clock)
        return self.shared_arrays[place]


class _Launch:
    def __init__(self, call: Callable[[], Any], intrinsics: _Intrinsics, clock: Clock) -> None:
        self._call = call
        self._ab = intrinsics
        self._clock = clock
        self._locals = _points(intrinsics.group)
        self._faults: dict[Index, Fault] = {}

    def run(self) -> dict[Index, Fault]:
        groups = tuple(total // size for total, size in zip(self._ab.grid, self._ab.group, strict=True))
        for self._clock.group, self._ab.group_at in enumerate(_points(groups)):
            self._clock.phase += 1
            self._clock.unconfirmed.clear()
            self._ab.shared_arrays.clear()
            faults_before = len(self._faults)
            self._run_group()
            if len(self._faults) > faults_before and len(self._locals) > 1:
                for storage, address in self._clock.unconfirmed:
                    storage.doubtful.add(address)
        return self._faults

    def _item(self) -> Generator[Meeting, Any, None]:
        result = self._call()
        if inspect.isgenerator(result):
            yield from result

    def _run_group(self) -> None:
        items = [self._item() for _ in self._locals]
        answers: dict[int, Any] = dict.fromkeys(range(len(items)))
        while answers:
            meetings, finished = {}, False
            for number, answer in answers.items():
                self._clock.item, self._ab.local_at = number, self._locals[number]
                try:
                    meetings[number] = items[number].send(answer)
                except StopIteration:
                    finished = True
                except (FaultError, AssertionError, IndexError) as error:
                    self._faults[self._ab.index()] = _describe(error)
            if len({meeting[:2] for meeting in meetings.values()}) + finished > 1:
                raise UnspecifiedError("the items of a group part ways at a barrier")
            answers = dict(zip(meetings, self._meet(list(meetings.values())), strict=True)) if meetings else {}

    def _meet(self, meetings: list[Meeting]) -> list[Any]:
        """What each item gets back."""
        name = meetings[0][0]
        all_alive = len(meetings) == len(self._locals)
        if all_alive:
            self._clock.unconfirmed.clear()
        if name == "barrier":
            self._clock.phase += 1
            return [None] * len(meetings)
        if not all_alive:
            raise UnspecifiedError("a group operation after a fault")
        combine = library(self._clock.numbers)[{"group_min": "min", "group_max": "max"}.get(name, "Add")]
        running = list(itertools.accumulate((meeting[2] for meeting in meetings), combine))
        return running if name == "group_cumsum" else running[-1:] * len(running)


def _describe(error: Exception) -> Fault:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILENAME]
    return Fault(lines[-1], error.args if isinstance(error, FaultError) else ())
