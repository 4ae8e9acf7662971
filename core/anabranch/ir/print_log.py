"""The print log: the buffer of `U32` words through which kernels print, on a target that has no `ir.Print`.

| Words | Hold |
|---|---|
| `USED` | How many words of entries have been reserved, which may be more than there is room for |
| `DROPPED`, and the next | How many entries found no room, low word first |
| From `FIRST_ENTRY` | Entries: the kernel's key, the position of its `Line`, and the values, low word first |

If an entry found no room, a key of 0 follows the last one that did, unless that ends the log.
"""

from __future__ import annotations

from typing import NamedTuple

from anabranch.ir.types import Type

NBYTES = 1 << 20
WORDS = NBYTES // 4
USED, DROPPED, FIRST_ENTRY = 0, 1, 4


class Line(NamedTuple):
    """The form of the entries of one `print`."""

    template: str
    """Its text, as a template of `messages`."""
    types: tuple[Type, ...]
    """The type of each value. One of 64 bits takes two words, and any other one."""
    coordinates: int
    """How many of the first values name the item, so that the pieces of a line can be joined. They are not shown."""
