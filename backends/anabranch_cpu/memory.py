"""The allocator of the device's memory, which is the host's. A buffer is its address."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable

import numpy as np

import anabranch as ab
from anabranch.spi import interrupt_safe
from anabranch_cpu import native, system
from anabranch_cpu.native import structs

_ALIGNMENT = 64
_MAPPED_BYTES = 128 << 10
"""The least size of an allocation with pages of its own, which go back to the system when it is freed."""

# Arrays that begin at the same place in a page compete for the same cache sets, and make loads wait for unrelated
# stores. So each mapped allocation begins a page and 17 cache lines further in than the one before.
_staggers = itertools.cycle(range(0, 16 * 5184, 5184))

Block = tuple[int, object]
"""An address, and the object that keeps the memory there alive."""


def private_block(nbytes: int) -> Block:
    """Allocates aligned memory that no other process can open."""
    address_of = native.load().address
    if nbytes < _MAPPED_BYTES:
        array = np.empty(nbytes + _ALIGNMENT, np.uint8)
        start = address_of(array)
        return start + -start % _ALIGNMENT, array
    stagger = next(_staggers)
    if nbytes < system.HUGE_PAGE_BYTES:
        pages = system.private_pages(stagger + nbytes)
        return address_of(pages) + stagger, pages
    pages = system.private_pages(system.HUGE_PAGE_BYTES + stagger + nbytes)
    start = address_of(pages)
    skipped = -start % system.HUGE_PAGE_BYTES
    system.prefer_huge_pages(pages, skipped, stagger + nbytes)
    return start + skipped + stagger, pages


class Allocator:
    """Keeps the device's blocks alive, and their sum within `capacity`, since systems promise more than they have."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._held = 0
        self._lock = interrupt_safe(threading.RLock())  # a finaliser may free while this thread allocates
        self._blocks: dict[int, tuple[object, int]] = {}
        structs.keep_forever(self._blocks)  # kernels may still be running while the interpreter shuts down

    def allocate(self, nbytes: int, make: Callable[[int], Block] = private_block) -> int:
        with self._lock:
            if self._held + nbytes > self._capacity:
                raise _out_of_memory(nbytes, f"{self._held:,} bytes are held, and there are {self._capacity:,} in all")
            try:
                address, owner = make(nbytes)
            except (MemoryError, OSError) as error:
                raise _out_of_memory(nbytes, f"the system said: {error}") from None
            self._blocks[address] = owner, nbytes
            self._held += nbytes
        return address

    def adopt(self, address: int, owner: object) -> None:
        """Keeps a block alive without counting it, since another process has allocated it."""
        self._blocks[address] = owner, 0

    def owner(self, address: int) -> object:
        return self._blocks[address][0]

    def free(self, address: int) -> None:
        with self._lock:
            _, nbytes = self._blocks.pop(address)
            self._held -= nbytes


def _out_of_memory(nbytes: int, reason: str) -> ab.Error:
    return ab.OutOfMemoryError(
        f"the cpu device has no room for {nbytes:,} bytes",
        code="cpu-memory",
        note=reason,
        hint="release arrays that are not needed, or work on smaller pieces",
    )
