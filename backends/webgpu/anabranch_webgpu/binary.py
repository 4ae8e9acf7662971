"""The contract between the compiler and the driver: the contents of a `Binary`, its bindings and its launch header."""

from __future__ import annotations

import base64
import json
import struct
from typing import NamedTuple

import anabranch as ab
from anabranch.spi import Binary

LAUNCH_BINDING, TABLES_BINDING, SCRATCH_BINDING, FIRST_BUFFER_BINDING = range(4)

DEFAULT_GROUP_SIZE = 128
"""The items in a workgroup, for a kernel that leaves its shape to the driver."""

HEADER = struct.Struct("<3Q3III4x")
"""The layout of `HEADER_MEMBERS`, which come before the parameter block."""
HEADER_MEMBERS = (
    *(f"first{axis}{half}" for axis in range(3) for half in ("", "_high")),  # the first workgroup of this dispatch
    *(f"shift{axis}" for axis in range(3)),  # log2 of the shape of a workgroup, if the driver chose it
    "resuming",
    "zero",  # which no compiler can know to be zero
    "padding",
)


def starts_format(count: int) -> str:
    """The `struct` format of what follows the header: the first word of each of `count` packed slots.

    It is padded so that the parameter block stays aligned.
    """
    return f"<{count}I{4 * (count % 2)}x"


class Shader(NamedTuple):
    """A compiled kernel: its WGSL text, and what a launch must know about it."""

    text: str
    slots: tuple[int, ...]
    """The launch's buffers that it uses. Each has the binding `FIRST_BUFFER_BINDING + slot`."""
    tables: bytes
    """The contents of its constant tables, which share one buffer."""
    saved_bytes: int
    """The scratch memory that one workgroup needs, for its large private arrays and in order to pause."""
    pauses: bool
    """Whether it may stop in a long loop, and need another dispatch."""
    packed: tuple[int, ...] = ()
    """The slots that share one buffer, which has the binding of the first. Only that one is among `slots`."""
    has_loops: bool = True

    def to_binary(self) -> Binary:
        fields = {**self._asdict(), "tables": base64.b64encode(self.tables).decode()}
        return Binary(code=json.dumps(fields).encode(), source=self.text)

    @classmethod
    def from_binary(cls, binary: Binary) -> Shader:
        """The inverse of `to_binary`. Raises `CompileError` for any other bytes."""
        try:
            fields = json.loads(binary.code)
            fields |= {"slots": tuple(fields["slots"]), "packed": tuple(fields.get("packed", ()))}
            return cls(**{**fields, "tables": base64.b64decode(fields["tables"])})
        except (ValueError, KeyError, TypeError) as error:
            raise ab.CompileError("this is not code for webgpu", code="webgpu-refused", note=str(error)) from None
