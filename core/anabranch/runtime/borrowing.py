"""Host memory that queued copies have borrowed. It is ordered as arrays are, so that copies may pass through it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anabranch.runtime import reporting
from anabranch.runtime.ordering import Span
from anabranch.runtime.storage import Allocation, Lease


def span_of(host: np.ndarray[Any, Any], partner: Lease) -> Span:
    """Where the array lies in the access maps of the context of `partner`, the other side of the copy."""
    pool = partner.context._pool
    start, stop = byte_bounds(host)
    if exposed := pool.exposed_at(start, stop):
        lease, base = exposed
        return lease.allocation, start - base, stop - base
    allocation = Allocation(partner)
    allocation.accesses = pool.foreign_accesses
    return allocation, start, stop


def await_turn(host: np.ndarray[Any, Any], partner: Lease, *, writing: bool) -> None:
    """Wait for the queued work that the host would conflict with, if it used the array now."""
    engine = partner.engine
    engine.check_open()
    allocation, start, stop = span_of(host, partner)
    with engine.lock:
        engine.index()
        segments = allocation.accesses.overlapping(start, stop)
    for batch in [batch for each in segments for batch in (each.writer, *(each.readers if writing else ()))]:
        if batch is not None and not batch.done:
            with reporting.Waiting(engine, "download" if writing else "upload"):
                engine.wait(batch)
