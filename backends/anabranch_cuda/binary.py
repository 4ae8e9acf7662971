"""The contract between the compiler and the driver: the contents of a `Binary`, and the size of a block."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

BLOCK_SIZE = 256
"""The most threads in a block that the driver chooses."""

_MARKER = b"\0anabranch-launch:"


class Entry(NamedTuple):
    """A function of a module, and what a launch must know about it. Slots and fields are given by their positions."""

    symbol: str
    """The linker's name for it."""
    items_per_thread: int = 1
    masks: Sequence[int] = ()
    """The bits that must be 0 in each slot's pointer, if it has vector accesses. A thread's items are then adjacent."""
    multiples: Sequence[tuple[int, int]] = ()
    """The fields that its vector accesses need to be multiples, each with of what."""
    shortest_row: int = 0
    """The least last extent of a grid for which its vector accesses pay."""
    shared_bytes: int = 0
    """The dynamic shared memory that each block needs."""


class CudaBinary(NamedTuple):
    """NVRTC's output, and what a launch must know about it."""

    code: bytes
    """A cubin, or PTX for a GPU that is newer than the compiler."""
    entries: Sequence[Entry]
    """The one with vector accesses, if there is one; the plain one; and then the checked one, if there is a `test`."""
    test: str | None = None
    """The text of the `LaunchTest` that a launch must pass for any but the checked entry."""
    offsets: Sequence[tuple[int, int, int]] = ()
    """The pointers that the host must move on: a slot, a field, and the bytes for each 1 in that field."""
    deciding: Sequence[int] = ()
    """The fields on which the choice of an entry, or a pointer, depends."""
    has_faults: bool = False
    """Whether the last slot is that of the fault record."""
    private_bytes: int = 0
    """The private arrays of one thread, if they outgrow the stack that it starts with."""

    def pack(self) -> bytes:
        """The bytes for `Binary.code`: the code, and then the rest, which tools that read a cubin pass over."""
        return self.code + _MARKER + json.dumps(self[1:]).encode()

    @classmethod
    def unpack(cls, packed: bytes) -> CudaBinary:
        """The inverse of `pack`. Raises `ValueError` or `TypeError` for damaged bytes."""
        code, _, details = packed.rpartition(_MARKER)
        entries, *rest = json.loads(details)
        return cls(code, [Entry(*entry) for entry in entries], *rest)
