"""Arrays as the oracle's kernels see them: indices are checked, and races and unset reads are refused."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch_conformance.oracle.numbers import FLOAT_TYPES, FaultError, Numbers, UnspecifiedError

READ, WRITE, ATOMIC = range(3)
_CONFLICTS = {READ: (WRITE, ATOMIC), WRITE: (READ, WRITE, ATOMIC), ATOMIC: (READ, WRITE)}
_SEVERAL = -1


@dataclass(slots=True)
class RunState:
    """The group, phase and item that are running.

    Without groups each item is a group of its own. A phase ends at a barrier or with its group.
    """

    numbers: Numbers
    group: int = 0
    phase: int = 0
    item: int = 0
    unconfirmed: list[tuple[TrackedAllocation, int]] = field(default_factory=list)
    """The group's stores since it last synchronised with all its items alive. A device may drop them if one faults."""


class TrackedAllocation:
    """The elements of one allocation, and who has touched each. An element that was never set is None."""

    def __init__(self, type_: type, cells: list[Any], state: RunState) -> None:
        self.type_ = type_
        self.cells = cells
        self.doubtful: set[int] = set()
        self._state = state
        self._is_plain = state.numbers.is_ieee or type_ not in FLOAT_TYPES
        self._touched: list[dict[int, tuple[int, int, int]]] = [{}, {}, {}]

    def load(self, address: int, access: int = READ) -> Any:
        self._note(address, access)
        value = self.cells[address]
        if value is None:
            raise UnspecifiedError("a read of memory that was never written")
        return value if self._is_plain else self._state.numbers.cast(self.type_, value)

    def store(self, address: int, value: Any, access: int = WRITE) -> None:
        self._note(address, access)
        self.cells[address] = self._state.numbers.cast(self.type_, value)
        self._state.unconfirmed.append((self, address))

    def _note(self, address: int, access: int) -> None:
        """Refuses an access that races, and records it: the first group to make it, and who did in the latest phase."""
        now = self._state
        for other in _CONFLICTS[access]:
            if address in self._touched[other]:
                group, phase, item = self._touched[other][address]
                if group != now.group or (phase == now.phase and item != now.item):
                    raise UnspecifiedError("a race between items")
        group, phase, item = self._touched[access].get(address, (now.group, now.phase, now.item))
        alone = phase != now.phase or item == now.item
        self._touched[access][address] = (group, now.phase, now.item if alone else _SEVERAL)


class TrackedArray:
    """A strided view of an allocation. The offset and the strides count elements."""

    def __init__(
        self, allocation: TrackedAllocation, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> None:
        self.allocation = allocation
        self.offset = offset
        self.shape = shape
        self.strides = strides
        self.ndim = len(shape)
        self.size = math.prod(shape)

    @classmethod
    def unset(cls, shape: int | tuple[int, ...], dtype: Any, state: RunState) -> TrackedArray:
        """Returns a new array of which no element has been written."""
        lengths = shape if isinstance(shape, tuple) else (shape,)
        allocation = TrackedAllocation(np.dtype(dtype).type, [None] * math.prod(lengths), state)
        return cls(allocation, 0, lengths, tuple(math.prod(lengths[axis + 1 :]) for axis in range(len(lengths))))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if index.__class__ is int and self.ndim == 1 and 0 <= index < self.size:  # The commonest access by far.
            return self.allocation.load(self.offset + index * self.strides[0])
        used = len(index) if isinstance(index, tuple) else 1
        if used < self.ndim:
            return TrackedArray(self.allocation, self.address(index), self.shape[used:], self.strides[used:])
        return self.allocation.load(self.address(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        self.allocation.store(self.address(index), value)

    def address(self, index: Any) -> int:
        """Returns the position in the allocation that an index stands for, or faults if it is out of range."""
        address = self.offset
        outside = []
        for axis, part in enumerate(index if isinstance(index, tuple) else (index,)):
            position, length = operator.index(part), self.shape[axis]
            if -length <= position < length:
                address += position % length * self.strides[axis]
            else:
                outside.append(position)
        if outside:
            raise FaultError(*outside)
        return address


class HostArrays:
    """The launch's NumPy arrays as tracked ones, in which views of one array share their elements."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._tracked: dict[int, tuple[NDArray[Any], TrackedAllocation]] = {}

    def track(self, view: NDArray[Any]) -> TrackedArray:
        base = view.base if isinstance(view.base, np.ndarray) else view
        if id(base) not in self._tracked:
            type_ = base.dtype.type
            cells = list(base.ravel("K")) if base.itemsize >= 4 else base.ravel("K").tolist()
            self._tracked[id(base)] = base, TrackedAllocation(type_, cells, self._state)
        offset = (view.ctypes.data - base.ctypes.data) // view.itemsize
        strides = tuple(stride // view.itemsize for stride in view.strides)
        return TrackedArray(self._tracked[id(base)][1], offset, view.shape, strides)

    def doubtful(self, base: NDArray[Any]) -> list[int]:
        return sorted(self._tracked[id(base)][1].doubtful)

    def write_back(self) -> None:
        """Copies the results into the NumPy arrays."""
        for base, allocation in self._tracked.values():
            base.ravel("K")[:] = np.array(allocation.cells, base.dtype)
