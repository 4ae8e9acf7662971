"""The contract between the compiler and the driver: the contents of a `Binary`."""

from __future__ import annotations

import json
from typing import NamedTuple

_HEADING = b"anabranch: two versions\n"
"""The first line of a binary with two versions. A line of JSON with the other fields follows, and then the code."""


class OpenClBinary(NamedTuple):
    """A device's own binary. If that is the quick version of a kernel, the checked version comes with it as source."""

    code: bytes
    launch_test: str | None = None
    """The text of the `LaunchTest` that chooses between the two versions."""
    checked_source: str = ""

    def pack(self) -> bytes:
        """The bytes for `Binary.code`."""
        return self.code if self.launch_test is None else _HEADING + json.dumps(self[1:]).encode() + b"\n" + self.code

    @classmethod
    def unpack(cls, packed: bytes) -> OpenClBinary:
        """The inverse of `pack`."""
        if not packed.startswith(_HEADING):
            return cls(packed)
        _, metadata, code = packed.split(b"\n", 2)
        return cls(code, *json.loads(metadata))
