"""The side effects of statements, which decide what a pass may move, merge or drop."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from anabranch.ir.values import Memory

Memories: TypeAlias = tuple[Memory, ...] | None
"""Some memories, or None for all memory."""


class Effects(NamedTuple):
    """The side effects of a statement or a region. `Effects()` has none."""

    reads: Memories = ()
    """The memories that may be read, or None for all."""
    writes: Memories = ()
    """The memories that may be written, or None for all."""
    synchronises: bool = False
    """Whether the item may wait for its group."""
    stops: bool = False
    """Whether the item may be stopped, as by a check that fails."""

    def may_read(self, memory: Memory) -> bool:
        """Return whether this memory, or one that may alias it, may be read."""
        return _reaches(self.reads, memory)

    def may_change(self, memory: Memory) -> bool:
        """Return whether a later load from this memory may give another value.

        After a barrier, other items' stores show too.
        """
        return self.synchronises or _reaches(self.writes, memory)


PURE = Effects()
ALL = Effects(None, None, synchronises=True, stops=True)


def combined(effects: Iterable[Effects]) -> Effects:
    """Return the effects of several statements together."""
    reads, writes, synchronises, stops = zip(*dict.fromkeys([PURE, *effects]), strict=True)
    return Effects(_union(reads), _union(writes), any(synchronises), any(stops))


def _reaches(memories: Memories, memory: Memory) -> bool:
    """Return whether any of the memories is this one, or may alias it."""
    return memories is None or any(each is memory or (each.may_alias and memory.may_alias) for each in memories)


def _union(parts: tuple[Memories, ...]) -> Memories:
    return None if None in parts else tuple({memory: None for part in parts for memory in part or ()})
