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
from typing import Any, NamedTuple

from anabranch.errors import OutOfMemoryError, UnsupportedError
from anabranch.runtime.base import reporting
from anabranch.runtime.memory.lease import Lease
from anabranch.runtime.scheduling import hazards
from anabranch.runtime.scheduling.access_map import AccessMap
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.submission import current_stream_state
from anabranch.runtime.scheduling.timelines import Timeline
from anabranch.runtime.scheduling.tracker import wait_for_mark
from anabranch.spi import AddressedDriver, Buffer, ExternalStreamDriver, Mark, WatchingDriver
from anabranch.spi.observers import MemoryChanged

_GRANULE = 256
_CACHE_ALLOWANCE = 256 << 20
"""The bytes that the cache may always hold. Beyond that, it may hold as much as arrays have ever used at once."""
_CANDIDATES = 8
"""How many blocks of a size may be busy on other streams before it is better to queue behind one than to grow."""

_CACHE_IS_FULL = "its cache is full"
_ADDRESS = attrgetter("address")


class MemoryUse(NamedTuple):
    """A context's memory in bytes: held by arrays, kept for reuse, and the most that arrays have held at once."""

    in_use: int
    cached: int
    peak: int


class Block:
    """A buffer or other resource of the driver's, which is given up once its lease is gone and its work is done."""

    __slots__ = ("accesses", "address", "buffer", "consumers", "dispose", "lease", "nbytes", "reusable")

    def __init__(self, nbytes: int, dispose: Callable[[Any], object], *, reusable: bool) -> None:
        self.buffer: Buffer = None
        self.nbytes = nbytes
        self.dispose = dispose
        self.reusable = reusable
        self.accesses = AccessMap()
        self.lease: weakref.ref[Lease] | None = None
        self.address = 0
        """The buffer's address while another library may hold it, and otherwise 0."""
        self.consumers: frozenset[int | None] = frozenset()
        """The streams on which other libraries may have queued work that uses it. None is one that was not named."""


class Pool:
    """The memory of one context. It is guarded by the engine's lock, which it lets go of to allocate, free or wait."""

    def __init__(self, engine: Engine, limit: int | None) -> None:
        self.engine = engine
        self.limit = limit
        self.foreign_accesses = AccessMap()
        self.exported: dict[bytes, Lease] = {}
        """The memory and events that other processes may have opened, by handle. They live until the context closes."""
        self.opened: weakref.WeakValueDictionary[bytes, Lease] = weakref.WeakValueDictionary()
        self._in_use = self._cached = self._peak = 0
        self._lent: dict[weakref.ref[Lease], Block] = {}
        self._returned: deque[weakref.ref[Lease]] = deque()
        self._bins: dict[int, list[Block]] = {}
        self._evicted: dict[Block, None] = {}
        self._quarantine: dict[Block, list[Mark]] = {}
        """Returned blocks that consumers' queued work may still use, oldest first, with the marks behind that work."""
        self.addressed: list[Block] = []
        """The blocks that other libraries may hold, by address."""
        self._foreign: set[weakref.ref[Allocation]] = set()
        self._checking_driver = engine.driver if isinstance(engine.driver, WatchingDriver) else None
        engine.notice_frees = self.use

    def use(self) -> MemoryUse:
        with self.engine.lock:
            self._collect()
            return MemoryUse(self._in_use, self._cached, self._peak)

    def lease(
        self,
        context: object,
        nbytes: int,
        allocate: Callable[[int], Buffer] | None = None,
        wanting: Lease | None = None,
    ) -> Lease:
        """A lease on uninitialised memory: a new one, or that which is `wanting` it.

        With an `allocate` of its own, the memory is neither from the cache nor for it.
        """
        engine = self.engine
        if engine.ended or engine.is_reentered():
            engine.check_open()
        size = self.size_for(nbytes)
        lease = wanting or Lease(context, engine, nbytes)
        timeline = current_stream_state(engine).timeline if engine.has_work else None
        with engine.lock:
            if engine.ended:
                engine.check_not_ended()
            self._collect()
            reused = allocate is None and self._reuse(lease, size, timeline)
        if self._quarantine:
            self._end_quarantine(max(_CACHE_ALLOWANCE, self._peak))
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
            while (refusal := self._grow(lease, block, allocate)) is _CACHE_IS_FULL:
                self.trim()
            if refusal is None:
                return
        raise OutOfMemoryError(
            f"{self.engine.device} has no room for {lease.nbytes:,} more bytes",
            code="out-of-memory",
            note=f"arrays of this context hold {self._in_use:,} bytes, and {refusal}",
            hint="release arrays that you no longer need, or work in smaller pieces",
        )

    def adopt(self, context: object, handle: Any, dispose: Callable[[Any], object], nbytes: int = 0) -> Lease:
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
        return bool(self._foreign or self.addressed)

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
                insort(self.addressed, block, key=_ADDRESS)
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
            self._end_quarantine(max(_CACHE_ALLOWANCE, self._peak))

    def exposed_at(self, start: int, stop: int) -> tuple[Lease, int] | None:
        """The lease whose exposed buffer holds these addresses, and where that buffer begins."""
        if not self.addressed:
            return None
        with self.engine.lock:
            position = bisect_right(self.addressed, start, key=_ADDRESS)
            block = self.addressed[position - 1] if position else None
            lease = block.lease() if block is not None and block.lease is not None else None
            if block is None or lease is None or stop > block.address + lease.nbytes:
                return None
            return lease, block.address

    def shed(self, wanted: int = 0) -> None:
        """Cut the cache to a sensible size, with room for `wanted` bytes under the limit. It waits for nothing."""
        with self.engine.lock:
            self._collect()
            allowed = max(_CACHE_ALLOWANCE, self._peak)
            if self.limit is not None:
                allowed = min(allowed, self.limit - self._in_use - wanted)
            if self._cached > allowed:
                self._evict(self._cached - sum(block.nbytes for block in self._evicted) - allowed)
        self._dispose(wait=False)

    def trim(self) -> None:
        """Wait for pending frees, and give the whole cache back to the driver."""
        with self.engine.lock:
            self.engine.retire_if_empty()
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

    def size_for(self, nbytes: int) -> int:
        """The size of block for a request.

        There are eight to each doubling, so that similar arrays share blocks. Under a limit, none is padded much.
        """
        most = self.engine.target.limits.allocation_bytes
        if nbytes > most:
            raise UnsupportedError.also(OutOfMemoryError)(
                f"an array of {nbytes:,} bytes is larger than the {most:,} that {self.engine.device} allows",
                code="allocation-too-large",
                hint="split it into several arrays",
            )
        step = _GRANULE if self.limit is not None or nbytes < 16 * _GRANULE else 1 << nbytes.bit_length() - 4
        size = nbytes + -nbytes % step or _GRANULE
        return size if size < most else most

    def _reuse(self, lease: Lease, size: int, timeline: Timeline | None) -> bool:
        """Lend a cached block, if one suits. With no timeline to wait, any does."""
        if not (blocks := self._bins.get(size)):
            return False
        position = -1 if timeline is None else self._choose(blocks, timeline)
        if position is None:
            return False
        block = blocks.pop(position)
        self._cached -= size
        block.accesses = hazards.reuse_of_freed_memory(block.accesses)
        lease.buffer = block.buffer
        self._lend(block, lease)
        if self._checking_driver is not None:
            self._checking_driver.recycle(block.buffer)
        return True

    def _choose(self, blocks: list[Block], timeline: Timeline) -> int | None:
        """The newest block that will not make this timeline wait for another; or else the oldest, if many are busy."""
        newest = len(blocks) - 1
        if len(self.engine.busy) <= (timeline in self.engine.busy):
            return newest
        self.engine.update_access_maps()
        for position in range(newest, max(newest - _CANDIDATES, -1), -1):
            if hazards.reuse_of_freed_memory(blocks[position].accesses).is_clear_for(timeline):
                return position
        return 0 if len(blocks) >= _CANDIDATES or newest * blocks[0].nbytes >= _CACHE_ALLOWANCE else None

    def _grow(self, lease: Lease, block: Block, allocate: Callable[[int], Buffer]) -> str | None:
        """Get the block a buffer, or say why not. It counts from before the call, so racing threads keep the limit."""
        with self.engine.lock:
            self.engine.check_not_ended()
            self._collect()
            if self.limit is not None and self._in_use + self._cached + block.nbytes > self.limit:
                fits = self._in_use + block.nbytes <= self.limit
                return _CACHE_IS_FULL if fits else f"its memory limit is {self.limit:,}"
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
        """Free, as a last resort, arrays in unreachable cycles and the caches of the device's other contexts."""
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
        if self._in_use > self._peak:
            self._peak = self._in_use
        if reporting.active:
            self._report()
        return key

    def _report(self) -> None:
        if reporting.is_wanted():
            engine = self.engine
            change = MemoryChanged(engine.device, engine.number, self._in_use, self._cached, time.perf_counter())
            reporting.posted.append(change)

    def _collect(self) -> None:
        """Take back the blocks whose leases are gone."""
        while self._returned:
            block = self._lent.pop(self._returned.popleft(), None)
            if block is None:
                continue
            self._in_use -= block.nbytes
            if block.address:
                del self.addressed[bisect_right(self.addressed, block.address, key=_ADDRESS) - 1]
                block.address = 0
            if block.buffer is None:
                continue
            self._cached += block.nbytes
            self._cache_block(block)
            if reporting.active and not self._returned:
                self._report()

    def _cache_block(self, block: Block) -> None:
        if block.consumers:
            self._quarantine[block] = []
        elif block.reusable:
            self._bins.setdefault(block.nbytes, []).append(block)
        else:
            self._evicted[block] = None

    def _end_quarantine(self, allowed: int | None) -> None:
        """Cache the blocks whose consumers are done. It waits while over `allowed` bytes remain, or else for all."""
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
                with self.engine.waiting("memory"):
                    for mark in marks:
                        wait_for_mark(mark, None)
            nbytes -= block.nbytes
            with self.engine.lock:
                if self._quarantine.get(block) is marks:  # Else another thread has cached it.
                    del self._quarantine[block]
                    block.consumers = frozenset()
                    self._cache_block(block)
        self._dispose(wait=False)

    def _recount(self) -> None:
        """Mend the totals, which Ctrl-C can catch halfway through a change."""
        self._returned += [key for key in self._lent if key() is None]
        self._collect()
        self._in_use = sum(block.nbytes for block in self._lent.values())
        binned = sum(size * len(blocks) for size, blocks in self._bins.items())
        self._cached = binned + sum(block.nbytes for block in (*self._evicted, *self._quarantine))

    def _evict(self, nbytes: int) -> None:
        """Mark at least this much of the cache to be given up, from the sizes that were first cached."""
        for size in list(self._bins):
            blocks = self._bins[size]
            while blocks and nbytes > 0:
                self._evicted[blocks.pop()] = None
                nbytes -= size
            if not blocks:
                del self._bins[size]

    def _dispose(self, *, wait: bool) -> None:
        """Give up the evicted blocks, if their work is done or may be waited for."""
        if not self._evicted:
            return
        with self.engine.lock:
            self.engine.update_access_maps()
            users = {block: block.accesses.unfinished() for block in self._evicted}
        for batch in {batch for batches in users.values() for batch in batches}:
            if not self.engine.wait(batch, 0.0) and wait:
                with self.engine.waiting("memory"):
                    self.engine.wait(batch)
        for block in [block for block, batches in users.items() if all(batch.done for batch in batches)]:
            with self.engine.lock:
                if self._evicted.pop(block, False) is False:
                    continue
                self._cached -= block.nbytes
                self._report()
            block.dispose(block.buffer)


pools: dict[weakref.ref[Any], Pool] = {}
"""Every pool that holds anything, under a weak reference to its `Context`. Work may outlive that."""
