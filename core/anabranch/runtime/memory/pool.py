"""A context's memory: whole buffers, lent to arrays, and cached by size when they come back."""

from __future__ import annotations

import gc
import time
import weakref
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from anabranch.errors import OutOfMemoryError, UnsupportedError
from anabranch.runtime.arrays.storage import Allocation, Lease
from anabranch.runtime.base import reporting
from anabranch.runtime.scheduling import hazards
from anabranch.runtime.scheduling.engine import Engine, wait_for_mark
from anabranch.runtime.scheduling.hazards import AccessMap
from anabranch.runtime.scheduling.submission import current_lane
from anabranch.runtime.scheduling.timelines import Timeline
from anabranch.spi import AddressedDriver, Buffer, ExternalStreamDriver, Mark, WatchingDriver
from anabranch.spi.observers import MemoryChanged

if TYPE_CHECKING:
    from anabranch.runtime.handles.devices import Context

_GRANULE = 256
_PLENTY = 256 << 20
"""The cache may always hold this much, and otherwise as much as arrays have ever used at once."""
_CANDIDATES = 8
"""With this many blocks of a size still busy on other streams, it is better to queue behind one than to grow."""

_CACHE_IN_THE_WAY = "its cache is full"
_ADDRESS = attrgetter("address")


class MemoryUse(NamedTuple):
    """Bytes: held by arrays, kept for reuse, and the most that arrays have held at once."""

    in_use: int
    cached: int
    peak: int


class Block:
    """Something of the driver's that must be given up once its lease is gone and its work is done."""

    __slots__ = ("accesses", "address", "buffer", "consumers", "dispose", "lease", "nbytes", "reusable")

    def __init__(self, nbytes: int, dispose: Callable[[Any], object], *, reusable: bool) -> None:
        self.buffer: Buffer = None
        self.nbytes = nbytes
        self.dispose = dispose
        self.reusable = reusable
        self.accesses = AccessMap()
        self.lease: weakref.ref[Lease] | None = None
        self.address = 0
        """Set while another library may hold the address."""
        self.consumers: frozenset[int | None] = frozenset()
        """The streams on which other libraries may have queued work that uses it. None is one that was not named."""


class Pool:
    """Guarded by the engine's lock, which it lets go of to allocate, free or wait."""

    def __init__(self, engine: Engine, limit: int | None) -> None:
        self.engine = engine
        self.limit = limit
        self.foreign_accesses = AccessMap()
        self.exported: dict[bytes, Lease] = {}
        """What other processes may have opened, by handle. It lives until the context closes."""
        self.opened: weakref.WeakValueDictionary[bytes, Lease] = weakref.WeakValueDictionary()
        self._in_use = self._cached = self._peak = 0
        self._lent: dict[weakref.ref[Lease], Block] = {}
        self._returned: deque[weakref.ref[Lease]] = deque()
        self._bins: dict[int, list[Block]] = {}
        self._leaving: dict[Block, None] = {}
        self._quarantine: dict[Block, list[Mark]] = {}
        """Returned blocks that consumers' queued work may still use, oldest first, with the marks behind that work."""
        self._addressed: list[Block] = []
        self._foreign: set[weakref.ref[Allocation]] = set()
        self._watcher = engine.driver if isinstance(engine.driver, WatchingDriver) else None
        engine.look_at_memory = self.use

    def use(self) -> MemoryUse:
        with self.engine.lock:
            self._collect()
            return MemoryUse(self._in_use, self._cached, self._peak)

    def lease(self, context: Context, nbytes: int, allocate: Callable[[int], Buffer] | None = None) -> Lease:
        """Uninitialised memory. If it needs an `allocate` of its own, it is neither taken from the cache nor kept."""
        engine = self.engine
        engine.check_open()
        size = self._size_for(nbytes)
        lease = Lease(context, engine, nbytes)
        timeline = current_lane(engine).timeline
        with engine.lock:
            engine.check_not_ended()
            self._collect()
            reused = allocate is None and self._reuse(lease, size, timeline)
        if self._quarantine:
            self._end_quarantine(max(_PLENTY, self._peak))
            with engine.lock:
                reused = reused or (allocate is None and self._reuse(lease, size, timeline))
        if not reused:
            self._provide(lease, Block(size, engine.driver.free, reusable=allocate is None), allocate)
        if reporting.posted:
            reporting.deliver()
        return lease

    def _provide(self, lease: Lease, block: Block, allocate: Callable[[int], Buffer] | None) -> None:
        """Get new memory, with more and more effort."""
        allocate = allocate or self.engine.driver.allocate
        for relieve in (partial(self.shed, block.nbytes), self.trim, self._trim_everything):
            relieve()
            # Other threads may fill the cache as fast as it is trimmed, and that is no reason to fail.
            while (refusal := self._grow(lease, block, allocate)) is _CACHE_IN_THE_WAY:
                self.trim()
            if refusal is None:
                return
        raise OutOfMemoryError(
            f"{self.engine.device} has no room for {lease.nbytes:,} more bytes",
            code="out-of-memory",
            note=f"arrays of this context hold {self._in_use:,} bytes, and {refusal}",
            hint="release arrays that you no longer need, or work in smaller pieces",
        )

    def adopt(self, context: Context, handle: Any, dispose: Callable[[Any], object], nbytes: int = 0) -> Lease:
        """A lease on something that the pool did not allocate, and does not count."""
        self.shed()
        lease, block = Lease(context, self.engine, nbytes), Block(0, dispose, reusable=False)
        lease.buffer = block.buffer = handle
        with self.engine.lock:
            self._lend(block, lease)
        return lease

    @property
    def shares_memory(self) -> bool:
        """Whether its arrays or its work hold another's memory in place, or another may hold its own."""
        return bool(self._foreign or self._addressed)

    def admit(self, allocation: Allocation) -> None:
        """Order the uses of another's memory by address, with all other such memory."""
        allocation.accesses = self.foreign_accesses
        self._foreign.add(weakref.ref(allocation, self._foreign.discard))

    def expose(self, lease: Lease) -> int:
        """The buffer's address, for another library. It stays valid while the lease lives, even past `close`."""
        assert isinstance(self.engine.driver, AddressedDriver)
        address = self.engine.driver.address(lease.buffer)
        with self.engine.lock:
            block = self._lent.get(lease.allocation.lease)
            if block is not None and not block.address and not lease.foreign:
                block.address = address
                insort(self._addressed, block, key=_ADDRESS)
        return address

    def note_consumer(self, lease: Lease, stream: int | None) -> None:
        """Keep the memory from its next use until the work that another library queues on that stream is done.

        A consumer lets go of an export as soon as it has queued its work, and so long before that has run.
        """
        with self.engine.lock:
            self._collect()
            if lease.foreign and lease.allocation.lease not in self._lent:
                block = Block(0, id, reusable=False)  # To give it up is to drop it.
                block.buffer, block.accesses = [lease.allocation.owner], lease.allocation.accesses
                self._lend(block, lease)
                block.accesses = AccessMap()  # Our own work holds the owner through the allocation.
            if (lent := self._lent.get(lease.allocation.lease)) is not None:
                lent.consumers |= {stream}
        if self._quarantine:
            self._end_quarantine(max(_PLENTY, self._peak))

    def exposed_at(self, start: int, stop: int) -> tuple[Lease, int] | None:
        """The lease whose exposed buffer holds these addresses, and where that buffer begins."""
        if not self._addressed:
            return None
        with self.engine.lock:
            position = bisect_right(self._addressed, start, key=_ADDRESS)
            block = self._addressed[position - 1] if position else None
            lease = block.lease() if block is not None and block.lease is not None else None
            if block is None or lease is None or stop > block.address + lease.nbytes:
                return None
            return lease, block.address

    def shed(self, wanted: int = 0) -> None:
        """Cut the cache to a sensible size, with room for `wanted` bytes under the limit. It waits for nothing."""
        with self.engine.lock:
            self._collect()
            allowed = max(_PLENTY, self._peak)
            if self.limit is not None:
                allowed = min(allowed, self.limit - self._in_use - wanted)
            if self._cached > allowed:
                self._evict(self._cached - sum(block.nbytes for block in self._leaving) - allowed)
        self._dispose(wait=False)

    def trim(self) -> None:
        """Wait for pending frees, and give the whole cache back to the driver."""
        with self.engine.lock:
            self._recount()
        self._end_quarantine(None)
        with self.engine.lock:
            self._evict(self._cached)
        self._dispose(wait=True)
        if reporting.posted:
            reporting.deliver()

    def close(self) -> None:
        """Give up all but what other libraries still hold. The work is done."""
        with self.engine.lock:
            self.exported.clear()
            self._returned += [key for key, block in self._lent.items() if not block.address]
        self.trim()

    def _size_for(self, nbytes: int) -> int:
        """Eight sizes to each doubling, so that similar arrays share blocks. Under a limit, none is padded much."""
        most = self.engine.target.limits.allocation_bytes
        if nbytes > most:
            raise UnsupportedError.also(OutOfMemoryError)(
                f"an array of {nbytes:,} bytes is larger than the {most:,} that {self.engine.device} allows",
                code="allocation-too-large",
                hint="split it into several arrays",
            )
        step = _GRANULE if self.limit is not None else max(_GRANULE, 1 << max(nbytes.bit_length() - 4, 0))
        return min(max(nbytes + -nbytes % step, _GRANULE), most)

    def _reuse(self, lease: Lease, size: int, timeline: Timeline) -> bool:
        """Lend a cached block, if one suits."""
        blocks = self._bins.get(size, [])
        position = self._choose(blocks, timeline) if blocks else None
        if position is None:
            return False
        block = blocks.pop(position)
        self._cached -= size
        block.accesses = hazards.reuse_of_freed_memory(block.accesses)
        lease.buffer = block.buffer
        self._lend(block, lease)
        if self._watcher is not None:
            self._watcher.recycle(block.buffer)
        return True

    def _choose(self, blocks: list[Block], timeline: Timeline) -> int | None:
        """The newest block that will not make this timeline wait for another; or else the oldest, if many are busy."""
        newest = len(blocks) - 1
        if len(self.engine.busy) <= (timeline in self.engine.busy):
            return newest
        self.engine.index()
        for position in range(newest, max(newest - _CANDIDATES, -1), -1):
            if hazards.reuse_of_freed_memory(blocks[position].accesses).is_clear_for(timeline):
                return position
        return 0 if len(blocks) >= _CANDIDATES or newest * blocks[0].nbytes >= _PLENTY else None

    def _grow(self, lease: Lease, block: Block, allocate: Callable[[int], Buffer]) -> str | None:
        """Get the block a buffer, or say why not. It counts from before the call, so racing threads keep the limit."""
        with self.engine.lock:
            self.engine.check_not_ended()
            self._collect()
            if self.limit is not None and self._in_use + self._cached + block.nbytes > self.limit:
                fits = self._in_use + block.nbytes <= self.limit
                return _CACHE_IN_THE_WAY if fits else f"its memory limit is {self.limit:,}"
            peak = self._peak
            key = self._lend(block, lease)
        try:
            lease.buffer = block.buffer = allocate(block.nbytes)
        except BaseException as error:
            with self.engine.lock:
                if self._lent.pop(key, None) is not None:
                    self._in_use -= block.nbytes
                self._peak = max(peak, self._in_use)
                self._report()
            if isinstance(error, OutOfMemoryError):
                return f"the driver says: {error.message}"
            raise
        return None

    def _trim_everything(self) -> None:
        """The last resort: arrays in unreachable cycles, and the caches of the device's other contexts."""
        gc.collect()
        for pool in list(pools.values()):
            is_rival = self.limit is None and pool.engine.driver is self.engine.driver
            if pool is self or (is_rival and not pool.engine.is_reentered()):
                pool.trim()

    def _lend(self, block: Block, lease: Lease) -> weakref.ref[Lease]:
        lease.allocation.accesses = block.accesses
        block.lease = lease.allocation.lease = key = weakref.ref(lease, self._returned.append)
        self._lent[key] = block
        self._in_use += block.nbytes
        self._peak = max(self._peak, self._in_use)
        if reporting.active:
            self._report()
        return key

    def _report(self) -> None:
        if reporting.is_wanted():
            engine = self.engine
            change = MemoryChanged(str(engine.device), engine.number, self._in_use, self._cached, time.perf_counter())
            reporting.posted.append(change)

    def _collect(self) -> None:
        """Take back the blocks whose leases are gone."""
        while self._returned:
            block = self._lent.pop(self._returned.popleft(), None)
            if block is None:
                continue
            self._in_use -= block.nbytes
            if block.address:
                del self._addressed[bisect_right(self._addressed, block.address, key=_ADDRESS) - 1]
                block.address = 0
            if block.buffer is None:
                continue
            self._cached += block.nbytes
            self._shelve(block)
            if reporting.active and not self._returned:
                self._report()

    def _shelve(self, block: Block) -> None:
        if block.consumers:
            self._quarantine[block] = []
        elif block.reusable:
            self._bins.setdefault(block.nbytes, []).append(block)
        else:
            self._leaving[block] = None

    def _end_quarantine(self, allowed: int | None) -> None:
        """Shelve the blocks whose consumers are done. It waits while over `allowed` bytes remain, or else for all."""
        with self.engine.lock:
            held = list(self._quarantine.items())
            for block, marks in held:
                if not marks:
                    assert isinstance(self.engine.driver, ExternalStreamDriver)
                    marks += list(map(self.engine.driver.mark_consumer, block.consumers))
        nbytes = sum(block.nbytes for block, _ in held)
        for block, marks in held:
            if not all(wait_for_mark(mark, 0.0) for mark in marks):
                if allowed is not None and nbytes <= allowed:
                    break
                with reporting.Waiting(self.engine, "memory"):
                    for mark in marks:
                        wait_for_mark(mark, None)
            nbytes -= block.nbytes
            with self.engine.lock:
                if self._quarantine.get(block) is marks:  # Else another thread has shelved it.
                    del self._quarantine[block]
                    block.consumers = frozenset()
                    self._shelve(block)
        self._dispose(wait=False)

    def _recount(self) -> None:
        """Mend the totals, which Ctrl-C can catch halfway through a change."""
        self._returned += [key for key in self._lent if key() is None]
        self._collect()
        self._in_use = sum(block.nbytes for block in self._lent.values())
        binned = sum(size * len(blocks) for size, blocks in self._bins.items())
        self._cached = binned + sum(block.nbytes for block in (*self._leaving, *self._quarantine))

    def _evict(self, nbytes: int) -> None:
        """Mark at least this much of the cache to be given up, from the sizes that were first cached."""
        for size in list(self._bins):
            blocks = self._bins[size]
            while blocks and nbytes > 0:
                self._leaving[blocks.pop()] = None
                nbytes -= size
            if not blocks:
                del self._bins[size]

    def _dispose(self, *, wait: bool) -> None:
        """Give up the blocks that are leaving, if their work is done or may be waited for."""
        if not self._leaving:
            return
        with self.engine.lock:
            self.engine.index()
            users = {block: block.accesses.unfinished() for block in self._leaving}
        for batch in {batch for batches in users.values() for batch in batches}:
            if not self.engine.wait(batch, 0.0) and wait:
                with reporting.Waiting(self.engine, "memory"):
                    self.engine.wait(batch)
        for block in [block for block, batches in users.items() if all(batch.done for batch in batches)]:
            with self.engine.lock:
                if self._leaving.pop(block, False) is False:
                    continue
                self._cached -= block.nbytes
                self._report()
            block.dispose(block.buffer)


pools: dict[weakref.ref[Context], Pool] = {}
"""Every pool that holds anything. It outlives its context, because work may still be running."""
