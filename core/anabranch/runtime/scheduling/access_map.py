"""The history of one buffer: for each range of it, the batch that last wrote there and those that have read since."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from anabranch.runtime.scheduling.timelines import Batch, Timeline

_START, _STOP = itemgetter(0), itemgetter(1)
_FEW_SEGMENTS = 16


class Segment(NamedTuple):
    """A range of bytes that all have the same history."""

    start: int
    stop: int
    writer: Batch | None
    readers: tuple[Batch, ...]
    """The batches that have read it since the write: at most one for each timeline."""


_segment: Callable[[tuple[int, int, Batch | None, tuple[Batch, ...]]], Segment] = partial(tuple.__new__, Segment)
"""A quick constructor, which skips the class's own `__new__`, a Python function."""


class AccessMap:
    """The disjoint segments of one buffer, in order. Each change is one assignment, so an interrupt cannot spoil it."""

    __slots__ = ("_latest", "_prune_at", "_segments")

    def __init__(self) -> None:
        self._segments: list[Segment] = []
        self._latest: dict[Timeline, Batch] = {}
        self._prune_at = _FEW_SEGMENTS

    def unfinished(self) -> list[Batch]:
        """The last access of each timeline that may still be using the buffer."""
        return [batch for batch in self._latest.values() if not batch.done]

    def is_clear_for(self, timeline: Timeline) -> bool:
        """Whether work on this timeline is already sure to follow every access, and so has no hazard here."""
        for batch in self._latest.values():
            if batch.timeline is not timeline and not timeline.follows(batch):
                return False
        return True

    def overlapping(self, start: int, stop: int) -> list[Segment]:
        return self._segments[self._locate(start, stop)]

    def note_write(self, start: int, stop: int, batch: Batch) -> None:
        self._note(batch)
        if start == stop:
            return
        segments, written = self._segments, _segment((start, stop, batch, ()))
        if not segments or (start <= segments[0].start and segments[-1].stop <= stop):
            self._segments = [written]
        else:
            self._replace(self._locate(start, stop), [written])

    def note_read(self, start: int, stop: int, batch: Batch) -> None:
        self._note(batch)
        if start == stop:
            return
        if len(self._segments) == 1 and (whole := self._segments[0]).start == start and whole.stop == stop:
            self._segments = [_read(whole, start, stop, batch)]
            return
        place = self._locate(start, stop)
        pieces: list[Segment] = []
        at = start
        for old in self._segments[place]:
            if at < old.start:
                _extend(pieces, Segment(at, old.start, None, (batch,)))
            at = min(old.stop, stop)
            _extend(pieces, _read(old, max(old.start, start), at, batch))
        if at < stop:
            _extend(pieces, Segment(at, stop, None, (batch,)))
        self._replace(place, pieces)

    def _locate(self, start: int, stop: int) -> slice:
        first = bisect_right(self._segments, start, key=_STOP)
        return slice(first, bisect_left(self._segments, stop, first, key=_START))

    def _replace(self, place: slice, pieces: list[Segment]) -> None:
        """Put `pieces` in place of the segments that they overlap, keeping the ends that stick out."""
        if place.start < place.stop:
            head, tail = self._segments[place.start], self._segments[place.stop - 1]
            if head.start < pieces[0].start:
                pieces.insert(0, head._replace(stop=pieces[0].start))
            if tail.stop > pieces[-1].stop:
                pieces.append(tail._replace(start=pieces[-1].stop))
        self._segments[place] = pieces

    def _note(self, batch: Batch) -> None:
        if batch.timeline not in self._latest:
            self._latest = {other.timeline: other for other in self.unfinished()}
        self._latest[batch.timeline] = batch
        if len(self._segments) > self._prune_at:
            self._segments = [segment for segment in self._segments if _is_live(segment)]
            self._prune_at = 2 * len(self._segments) + _FEW_SEGMENTS


def _read(old: Segment, start: int, stop: int, batch: Batch) -> Segment:
    """A part of a segment, once the batch has read it."""
    readers: tuple[Batch, ...] = (batch,)
    for reader in old.readers:
        if reader.timeline is not batch.timeline and not reader.done:
            readers += (reader,)
    return _segment((start, stop, None if old.writer is None or old.writer.done else old.writer, readers))


def _is_live(segment: Segment) -> bool:
    return any(batch is not None and not batch.done for batch in (segment.writer, *segment.readers))


def _extend(pieces: list[Segment], piece: Segment) -> None:
    if pieces and pieces[-1][2:] == piece[2:]:
        pieces[-1] = pieces[-1]._replace(stop=piece.stop)
    else:
        pieces.append(piece)
