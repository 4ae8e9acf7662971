"""The elements behind the oracle's arrays. Races and reads of what was never set are refused."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from anabranch_conformance.oracle.numbers import (
    COMPLEX_TYPES,
    FLOAT_TYPES,
    PART_TYPES,
    Numbers,
    UnspecifiedError,
    is_half,
)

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


class Allocation:
    """The elements of one of an item's own arrays. An element that was never set is None."""

    def __init__(self, type_: type, cells: list[Any], numbers: Numbers) -> None:
        self.type_ = type_
        self.cells = cells
        self.numbers = numbers
        self._is_plain = numbers.is_ieee or not (type_ in FLOAT_TYPES or type_ in COMPLEX_TYPES or is_half(type_))

    def load(self, address: int, access: int = READ) -> Any:
        self._note(address, access)
        value = self.cells[address]
        if value is None:
            raise UnspecifiedError("a read of memory that was never written")
        return value if self._is_plain else self.numbers.cast(self.type_, value)

    def store(self, address: int, value: Any, access: int = WRITE) -> None:
        self._note(address, access)
        self.cells[address] = self.numbers.cast(self.type_, value)

    def _note(self, address: int, access: int) -> None:
        """Does nothing, since no other item can reach the elements."""


class Parts(Allocation):
    """The real or the imaginary parts of the elements of another allocation."""

    def __init__(self, whole: Allocation, name: str) -> None:
        super().__init__(PART_TYPES[whole.type_], whole.cells, whole.numbers)
        self._whole, self._name = whole, name

    def load(self, address: int, access: int = READ) -> Any:
        return getattr(self._whole.load(address, access), self._name)

    def store(self, address: int, value: Any, access: int = WRITE) -> None:
        old = self.cells[address]
        if old is None:
            raise UnspecifiedError("one part of a complex number that was never written")
        parts = {"real": old.real, "imag": old.imag, self._name: self.numbers.real(self.type_, value)}
        self._whole.store(address, complex(**parts), access)


class TrackedAllocation(Allocation):
    """The elements of an allocation that items share, and who has touched each."""

    def __init__(self, type_: type, cells: list[Any], state: RunState) -> None:
        super().__init__(type_, cells, state.numbers)
        self.doubtful: set[int] = set()
        self._state = state
        self._touched: list[dict[int, tuple[int, int, int]]] = [{}, {}, {}]

    def store(self, address: int, value: Any, access: int = WRITE) -> None:
        super().store(address, value, access)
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
