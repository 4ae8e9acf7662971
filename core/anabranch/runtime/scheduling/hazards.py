"""Hazards between streams: where a read waits for a write, and a write waits for a read or another write.

`find` applies the rules here to new work, and `submission` then has its timeline wait for each batch that was found.

Work can only conflict with that of another timeline. So a timeline's accesses are entered in the maps late, when
another timeline or the pool first needs them, and work that has finished by then is never entered at all.
"""

from __future__ import annotations

from collections.abc import Iterable

from anabranch.runtime.scheduling.access_map import AccessMap, Segment
from anabranch.runtime.scheduling.allocation import Span, Spans
from anabranch.runtime.scheduling.timelines import Batch, Timeline


def read_after_write(segment: Segment) -> Iterable[Batch | None]:
    """The batch that a read waits for: the last writer."""
    return (segment.writer,)


def write_after_read(segment: Segment) -> Iterable[Batch | None]:
    """The batches that a write waits for: all that have read since the last write."""
    return segment.readers


def write_after_write(segment: Segment) -> Iterable[Batch | None]:
    """The other batch that a write waits for: the last writer."""
    return (segment.writer,)


def reuse_of_freed_memory(accesses: AccessMap) -> AccessMap:
    """The history that a freed block's next owner starts with: all of it, so that the other rules apply.

    It changes nothing, and is a function so that tests can switch it off, as they do each of the others.
    """
    return accesses


def enter_accesses(batch: Batch) -> None:
    """Enter in the access maps whatever work of the batch is not yet there."""
    fresh = batch.work[batch.indexed :]
    read: set[Span] = set()
    written: set[Span] = set()
    for work in fresh:
        read.update(work[1])
        written.update(work[2])
    for allocation, start, stop in read - written:
        allocation.accesses.note_read(start, stop, batch)
    for allocation, start, stop in written:
        allocation.accesses.note_write(start, stop, batch)
    batch.indexed += len(fresh)


def find(timeline: Timeline, reads: Spans, writes: Spans) -> Iterable[Batch]:
    """The batches that new work on `timeline` must wait for: at most one of each other timeline."""
    latest: dict[Timeline, Batch] = {}
    for spans, rules in ((reads, (read_after_write,)), (writes, (write_after_read, write_after_write))):
        for allocation, start, stop in spans:
            if start == stop or allocation.accesses.is_clear_for(timeline):
                continue
            segments = allocation.accesses.overlapping(start, stop)
            for batch in (batch for segment in segments for rule in rules for batch in rule(segment)):
                if batch is not None and not timeline.follows(batch):
                    known = latest.get(batch.timeline)
                    latest[batch.timeline] = batch if known is None or known.number < batch.number else known
    return latest.values()
