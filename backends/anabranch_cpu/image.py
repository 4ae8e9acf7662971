"""The contract between the cpu compiler and the cpu driver: a kernel's entry point, and the contents of a `Binary`."""

from __future__ import annotations

import struct
from typing import NamedTuple

ENTRY = "anabranch_kernel"
"""The entry point: `void anabranch_kernel(char *params, char **buffers, int64 begin, int64 end, char *scratch)`.

It runs the units `begin <= n < end` in row-major order, and any non-empty range is valid. A unit is a group if the
kernel has groups, and otherwise an item. `params` and `buffers` are aligned to 8 bytes. `scratch` belongs to the
calling thread, and is aligned to 64.
"""

ENTER, LEAVE = "anabranch_enter", "anabranch_leave"
"""The functions that a thread calls before its first call of `ENTRY` in a launch, and after its last, if there are any.

They have the same signature, and get the range of all units. Between them the kernel keeps data in `scratch`.
"""

COST = "anabranch_cost"
"""`void anabranch_cost(char *params, double *cost)`, which gives the most nanoseconds that a unit takes."""

BY_PARAMETERS = -1
"""The `cost` of a kernel that has the function `COST`."""

UNBOUNDED = 0
"""The `cost` of a kernel with a loop whose length is not known until it runs."""

_HEADER = struct.Struct("<qqq???")


class Image(NamedTuple):
    """A compiled kernel: its object code, and the figures by which the driver divides a launch among threads."""

    object_code: bytes
    granule: int
    """Ranges that begin a multiple of this many units into a row run fastest."""
    cost: int
    """Roughly the most picoseconds that one unit takes with its data in cache, or one of the two above."""
    scratch_bytes: int
    """The size of the `scratch` memory that each thread needs."""
    has_tables: bool = False
    """Whether the code has `ENTER` and `LEAVE`."""
    splits_short_rows: bool = False
    """Whether a row that is shorter than a granule runs as fast in any pieces, so that threads may share it."""
    has_blocks: bool = False
    """Whether a call may run other units than its own, though the calls of a whole launch still run each once."""

    def pack(self) -> bytes:
        """The bytes for `Binary.code`."""
        return _HEADER.pack(*self[1:]) + self.object_code

    @classmethod
    def unpack(cls, code: bytes) -> Image:
        """The inverse of `pack`."""
        return cls(code[_HEADER.size :], *_HEADER.unpack_from(code))
