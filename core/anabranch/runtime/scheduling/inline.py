"""Runs a short launch at once, with no record of it, when its context has no other work.

Nothing is then ahead of it on any stream, and it is done before the lock is let go. So it has no hazards, and its
stream matters only if it faults.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from anabranch.errors import CallSite
from anabranch.runtime.faults.fault import Fault
from anabranch.runtime.faults.log import Taint
from anabranch.runtime.faults.records import BLANK, FaultRing, decode
from anabranch.runtime.scheduling.allocation import Spans
from anabranch.runtime.scheduling.commands import SIGNAL, LoadedKernel
from anabranch.runtime.scheduling.current import innermost
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.submission import current_stream_state, submit
from anabranch.runtime.scheduling.timelines import Batch
from anabranch.spi import Buffer

_PAUSE = 32
"""How many launches of a kernel are not offered to the queue after it has found one too long."""


def run_inline(
    engine: Engine,
    kernel: LoadedKernel,
    writes: Spans,
    site: CallSite | None,
    grid: tuple[int, ...],
    buffers: tuple[Buffer, ...],
    params: bytes,
) -> bool | Fault:
    """Run the launch and return True or its fault, or do nothing and return False. A fault taints `writes`."""
    if kernel.inline_pause > 0:
        kernel.inline_pause -= 1
        return False
    batch = engine.batch
    if batch is None or batch.work or innermost().flow is not None or engine.is_reentered():
        return False
    with engine.lock:
        # A batch has no capacity once another has begun, or an observer, a pending flow or a close needs attention.
        if not (batch.is_light and batch.capacity) or batch.work or engine.fault_log.tainted:
            return False
        timeline = batch.timeline
        queue, ring = timeline.inline, timeline.ring
        if queue is None:
            return False
        if ring is None:
            ring = timeline.ready_ring()
        if kernel.sites:
            buffers += ring.slot
            params += kernel.record_fields[0]
        try:
            if not queue.run(kernel.handle, grid, buffers, params):
                kernel.inline_pause = _PAUSE
                return False
            if not ring.claims[0]:
                return True
            fault = _take_fault(engine, batch, kernel, ring, writes, site, grid)
        except BaseException:  # Ctrl-C must not leave the record to a later launch.
            ring.first[:] = BLANK
            raise
    submit(engine, SIGNAL, (), (), site, lambda own: _enlist(engine, fault, own))
    return fault


def run_all_inline(engine: Engine, launches: Sequence[tuple[Any, ...]], records: Any) -> tuple[int, bytes] | None:
    """Run complete launches while they are short. `records` is their fault records as a `ctypes` array, or None.

    It returns None if all have run without a fault. Otherwise it returns how many have, and what they left in the
    records, and the caller must submit the rest.
    """
    batch = engine.batch
    if batch is None or batch.work or engine.is_reentered():
        return 0, b""
    with engine.lock:
        queue, done = batch.timeline.inline, 0
        if queue is None or not (batch.is_light and batch.capacity) or batch.work or engine.fault_log.tainted:
            return 0, b""
        if records is not None:
            records.raw = blank = bytes(len(records))
        for program, grid, buffers, params in launches:
            if not queue.run(program, grid, buffers, params):
                break
            done += 1
        else:
            if records is None or records.raw == blank:
                return None
        return done, b"" if records is None else records.raw


def raise_fault(engine: Engine, fault: Fault) -> None:
    """Raise as a read-back of the launch's results would: even if another thread's wait has taken the fault."""
    engine.raise_faults(current_stream_state(engine).last, [Taint(0, 0, fault, direct=True)])


def _take_fault(
    engine: Engine,
    batch: Batch,
    kernel: LoadedKernel,
    ring: FaultRing,
    writes: Spans,
    site: CallSite | None,
    grid: tuple[int, ...],
) -> Fault:
    """The fault in the first record. It taints at once, so that no other thread can read past it."""
    record = decode(ring.first, 0)
    assert record is not None
    ring.first[:] = BLANK
    fault = kernel.fault(record, (kernel, (), writes, site, (grid, (), b"")), batch)
    engine.fault_log.propagate((), writes, fault)
    return fault


def _enlist(engine: Engine, fault: Fault, batch: Batch) -> None:
    """Give a fault to the stream of this batch, unless a read-back has raised it already."""
    if not fault.raised:
        fault.position = batch.position
        engine.fault_log.add(fault)
