"""What a statement does besides computing values, which decides what may move past it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from anabranch.ir.values import Memory

Memories: TypeAlias = tuple[Memory, ...] | None
"""None stands for all memory."""


class Effects(NamedTuple):
    """The memory that is read and written, and whether the item may wait for its group, or be stopped."""

    reads: Memories = ()
    writes: Memories = ()
    synchronises: bool = False
    stops: bool = False

    def may_read(self, memory: Memory) -> bool:
        return _reaches(self.reads, memory)

    def may_change(self, memory: Memory) -> bool:
        """Whether a load may give another value afterwards. After a barrier, other items' stores show too."""
        return self.synchronises or _reaches(self.writes, memory)


PURE = Effects()
ALL = Effects(None, None, synchronises=True, stops=True)


def combined(effects: Iterable[Effects]) -> Effects:
    """The effects of several statements together."""
    reads, writes, synchronises, stops = zip(PURE, *(each for each in effects if each is not PURE), strict=True)
    return Effects(_union(reads), _union(writes), any(synchronises), any(stops))


def _reaches(memories: Memories, memory: Memory) -> bool:
    return memories is None or any(each is memory or (each.may_alias and memory.may_alias) for each in memories)


def _union(parts: tuple[Memories, ...]) -> Memories:
    return None if None in parts else tuple({memory: None for part in parts for memory in part or ()})
