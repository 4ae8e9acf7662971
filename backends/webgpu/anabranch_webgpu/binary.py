"""A compiled kernel, and the bindings that its text and the driver agree on."""

from __future__ import annotations

import base64
import json
import struct
from typing import NamedTuple

import anabranch as ab
from anabranch.spi import Binary

LAUNCH_BINDING, TABLES_BINDING, SAVED_BINDING, FIRST_BUFFER_BINDING = range(4)

FREE_GROUP_SIZE = 128
"""The items in a workgroup, for a kernel that leaves its shape to the driver."""

HEADER = struct.Struct("<3Q3III4x")
"""What comes before the parameter block: the members of `HEADER_MEMBERS`."""
HEADER_MEMBERS = (
    *(f"first{axis}{half}" for axis in range(3) for half in ("", "_high")),  # the first workgroup of this dispatch
    *(f"shift{axis}" for axis in range(3)),  # log2 of the shape of a workgroup, if the driver chose it
    "resuming",
    "zero",  # which no compiler can know to be zero
    "padding",
)


def starts_format(count: int) -> str:
    """What follows the header: the first word of each packed slot, padded so that the parameter block stays aligned."""
    return f"<{count}I{4 * (count % 2)}x"


class Shader(NamedTuple):
    text: str
    slots: tuple[int, ...]
    """The launch's buffers that it uses. Each has the binding `FIRST_BUFFER_BINDING + slot`."""
    tables: bytes
    saved_bytes: int
    """The scratch memory that one workgroup needs, for its large private arrays and in order to pause."""
    pauses: bool
    packed: tuple[int, ...] = ()
    """The slots that share one buffer, which has the binding of the first. Only that one is among `slots`."""
    has_loops: bool = True

    def to_binary(self) -> Binary:
        fields = {**self._asdict(), "tables": base64.b64encode(self.tables).decode()}
        return Binary(code=json.dumps(fields).encode(), source=self.text)

    @classmethod
    def from_binary(cls, binary: Binary) -> Shader:
        try:
            fields = json.loads(binary.code)
            fields |= {"slots": tuple(fields["slots"]), "packed": tuple(fields.get("packed", ()))}
            return cls(**{**fields, "tables": base64.b64decode(fields["tables"])})
        except (ValueError, KeyError, TypeError) as error:
            raise ab.CompileError("this is not code for webgpu", code="webgpu-refused", note=str(error)) from None
