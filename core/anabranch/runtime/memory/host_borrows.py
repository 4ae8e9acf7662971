"""Host memory that queued work uses in place. It has hazards as arrays do, and the host waits its turn to use it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anabranch.runtime.memory.lease import Lease
from anabranch.runtime.memory.pool import Pool, pools
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.access_map import AccessMap
from anabranch.runtime.scheduling.allocation import Allocation, Span, Spans


def span_of(host: np.ndarray[Any, Any], pool: Pool, partner: Lease) -> Span:
    """The array's span in the pool's access maps. `partner` is the other side of the copy."""
    start, stop = byte_bounds(host)
    if exposed := pool.exposed_at(start, stop):
        lease, base = exposed
        return lease.allocation, start - base, stop - base
    allocation = Allocation(partner)
    pool.admit(allocation)
    return allocation, start, stop


def lend(pool: Pool, owner: object) -> Allocation | None:
    """An allocation for the host memory that one launch uses, whose spans are addresses; or None inside a flow."""
    if current.innermost().flow is not None:
        return None
    allocation = Allocation(pool)
    allocation.owner = owner
    pool.admit(allocation)
    return allocation


def clear_the_way(pool: Pool, reads: Spans, writes: Spans) -> bool:
    """Wait for other contexts' work at these spans' addresses. False means that one is in the pool's own memory."""
    if pool.addressed and any(pool.exposed_at(start, stop) for _, start, stop in reads + writes):
        return False
    for other in busy_pools(pool):
        for spans, writing in ((reads, False), (writes, True)):
            for _, start, stop in spans:
                await_range(other, start, stop, writing=writing)
    return True


def overlaps(host: np.ndarray[Any, Any], span: Span, pool: Pool) -> bool:
    """Whether the array's bounds meet a span of that pool, as they can once memory has been imported or exported."""
    if not pool.shares_memory:
        return False
    accesses, start, stop = _locate(pool, *byte_bounds(host))
    return accesses is span[0].accesses and max(start, span[1]) < min(stop, span[2])


def busy_pools(apart_from: Pool | None = None) -> list[Pool]:
    """The pools whose queued work may be using memory that the host can reach."""
    return [
        pool
        for pool in list(pools.values())
        if pool is not apart_from and pool.shares_memory and pool.engine.has_work and not pool.engine.ended
    ]


def await_turn(host: np.ndarray[Any, Any], *, writing: bool, apart_from: Pool | None = None) -> None:
    """Wait for the queued work of any context that would conflict with a use of the array now."""
    for pool in busy_pools(apart_from):
        await_range(pool, *byte_bounds(host), writing=writing)


def await_range(pool: Pool, start: int, stop: int, *, writing: bool) -> None:
    """Wait for the queued work of one context that would conflict with a use of these addresses now."""
    engine = pool.engine
    if start == stop or engine.is_reentered():  # A finaliser may use any context but the one that it interrupted.
        return
    accesses, start, stop = _locate(pool, start, stop)
    with engine.lock:
        engine.update_access_maps()
        segments = accesses.overlapping(start, stop)
    for batch in [batch for each in segments for batch in (each.writer, *(each.readers if writing else ()))]:
        if batch is not None and not batch.done:
            with engine.waiting("download" if writing else "upload"):
                engine.wait(batch)


def _locate(pool: Pool, start: int, stop: int) -> tuple[AccessMap, int, int]:
    if exposed := pool.exposed_at(start, stop):
        lease, base = exposed
        return lease.allocation.accesses, start - base, stop - base
    return pool.foreign_accesses, start, stop
