"""Fault records: the device memory in which the first item of a launch to fault says why."""

from __future__ import annotations

import ctypes
import struct
from typing import NamedTuple

from anabranch import ir
from anabranch.runtime.base.drivers import host_bytes, is_host_addressed
from anabranch.spi import AddressedDriver, Driver, MirroringDriver, Queue

RECORD_BYTES = 4 * ir.FAULT_WORDS
BLANK = bytes(RECORD_BYTES)

_RECORD = struct.Struct(f"<I{4 * ir.FAULT_ITEM_WORD - 4}x{ir.FAULT_VALUE_WORD // 2 - 1}q{ir.FAULT_VALUES}q")


class FaultRecord(NamedTuple):
    """A decoded record: the check that failed, the item that failed it, and the values for its message."""

    site: int
    item: tuple[int, ...]
    values: tuple[int, ...]


def decode(records: memoryview, position: int) -> FaultRecord | None:
    """One of several records that are given as bytes, or None if it holds no fault."""
    claim, *numbers = _RECORD.unpack_from(records, position * RECORD_BYTES)
    return (
        FaultRecord(claim - 1, tuple(numbers[: -ir.FAULT_VALUES]), tuple(numbers[-ir.FAULT_VALUES :]))
        if claim
        else None
    )


def claims(records: memoryview) -> memoryview:
    """The first word of each record, which is zero unless something faulted."""
    return records.cast("I")[:: ir.FAULT_WORDS]


class FaultRing:
    """The ring of records that one queue uses. The host reads them in place if it can, and otherwise in a mirror."""

    __slots__ = ("_bytes", "_mirrored", "buffer", "claims", "first", "slot", "used")

    def __init__(self, driver: Driver, count: int) -> None:
        nbytes = count * RECORD_BYTES
        self.buffer, mirror = (
            driver.allocate_mirrored(nbytes) if isinstance(driver, MirroringDriver) else (driver.allocate(nbytes), None)
        )
        self.slot = (self.buffer,)
        """The buffer as a tuple, to append to those of a launch."""
        self.used: list[int] = []
        """The records that have been read, and are not yet zero again."""
        self._mirrored = mirror is None and not is_host_addressed(driver)
        """Whether the records must be copied to the mirror, since the kernels do not write to it."""
        if mirror is not None:
            self._bytes = mirror[:nbytes]
            self._bytes[:] = zeros(nbytes)
        elif isinstance(driver, AddressedDriver) and not self._mirrored:
            self._bytes = memoryview((ctypes.c_ubyte * nbytes).from_address(driver.address(self.buffer))).cast("B")
        else:
            self._bytes = host_bytes(driver, nbytes)
        self.claims = claims(self._bytes)
        """The first word of each record, which is zero unless something faulted."""
        self.first = self._bytes[:RECORD_BYTES]
        """The record that an inline launch uses."""

    def fetch(self, queue: Queue, first: int, count: int) -> None:
        """Make these records readable once the queue's next mark is reached."""
        if self._mirrored:
            at = first * RECORD_BYTES
            queue.read(self.buffer, at, self._bytes[at : at + count * RECORD_BYTES])

    def any_claimed(self, first: int, count: int) -> bool:
        return self.claims[first] != 0 if count == 1 else any(self.claims[first : first + count])

    def take(self, position: int) -> FaultRecord | None:
        """The record at this position if it holds a fault, in which case `wipe` will zero it."""
        if not self.claims[position]:
            return None
        self.used.append(position)
        return decode(self._bytes, position)

    def wipe(self, queue: Queue) -> None:
        """Zero the used records. They lie behind all unfinished work in the ring, so this is in time."""
        for position in self.used:
            queue.write(self.buffer, position * RECORD_BYTES, zeros(RECORD_BYTES))
            self.claims[position] = 0
        self.used.clear()


_zeros: dict[int, memoryview] = {}


def zeros(nbytes: int) -> memoryview:
    """Zero bytes that outlive any queued write. Only a few sizes are ever asked for."""
    return _zeros.get(nbytes) or _zeros.setdefault(nbytes, memoryview(bytes(nbytes)))
