"""The bytes of a `Binary`: NVRTC's output, followed if need be by what a launch must know about it."""

from __future__ import annotations

import json
from typing import NamedTuple

_MARKER = b"\0anabranch-launch:"


class Image(NamedTuple):
    code: bytes
    """A cubin, or PTX for a GPU that is newer than the compiler."""
    shared_bytes: int = 0
    """Dynamic shared memory."""
    items_per_thread: int = 1
    symbol: str | None = None
    """The linker's name for a native entry point."""
    private_bytes: int = 0
    """The private arrays of one thread, if they outgrow the stack that it starts with."""

    def pack(self) -> bytes:
        return self.code if self == Image(self.code) else self.code + _MARKER + json.dumps(self[1:]).encode()

    @classmethod
    def unpack(cls, packed: bytes) -> Image:
        # NVRTC's output ends with a zero byte, and JSON never does.
        if packed.endswith(b"\0"):
            return cls(packed)
        code, _, details = packed.rpartition(_MARKER)
        return cls(code, *json.loads(details))
