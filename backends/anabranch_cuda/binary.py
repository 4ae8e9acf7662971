"""The contract between the compiler and the driver: the contents of a `Binary`, and the size of a block."""

from __future__ import annotations

import json
from typing import NamedTuple

BLOCK_SIZE = 256
"""The most threads in a block that the driver chooses."""

_MARKER = b"\0anabranch-launch:"


class CudaBinary(NamedTuple):
    """NVRTC's output, and what a launch must know about it."""

    code: bytes
    """A cubin, or PTX for a GPU that is newer than the compiler."""
    shared_bytes: int = 0
    """The dynamic shared memory that each block needs."""
    items_per_thread: int = 1
    symbol: str | None = None
    """The linker's name for a native entry point."""
    private_bytes: int = 0
    """The private arrays of one thread, if they outgrow the stack that it starts with."""

    def pack(self) -> bytes:
        """The bytes for `Binary.code`. Most kernels need no metadata, and so are a plain cubin."""
        return self.code if self == CudaBinary(self.code) else self.code + _MARKER + json.dumps(self[1:]).encode()

    @classmethod
    def unpack(cls, packed: bytes) -> CudaBinary:
        """The inverse of `pack`. Raises `ValueError` or `TypeError` for damaged bytes."""
        # NVRTC's output ends with a zero byte, and JSON never does.
        if packed.endswith(b"\0"):
            return cls(packed)
        code, _, details = packed.rpartition(_MARKER)
        return cls(code, *json.loads(details))
