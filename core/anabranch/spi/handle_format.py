"""The sealed bytes by which a driver names shared memory or a shared event to another process."""

from __future__ import annotations

import struct
import zlib
from typing import Any, Literal


class HandleFormat:
    """The layout of an `InterprocessDriver`'s handles, sealed so that stray bytes are not taken for one.

    A handle is its kind, the driver's own fields, and a checksum. That finds mistakes and damage, but not forgery.
    The core itself refuses another backend's handles. `fields` is a `struct` format with no byte order, such as
    `"qq64s"`, and packs as `struct` does. `device` names the device in errors, such as `"a CUDA device"`.
    """

    def __init__(self, fields: str, device: str) -> None:
        self._layout = struct.Struct(f"<5s{fields}")
        self._device = device

    def pack(self, kind: Literal["array", "event"], *fields: Any) -> bytes:
        """The handle of that kind with those fields, for `export_buffer` or `SharedEvent.export` to return."""
        return _sealed(self._layout.pack(kind.encode(), *fields))

    def unpack(self, kind: Literal["array", "event"], handle: bytes) -> tuple[Any, ...]:
        """The fields of a handle of that kind. Raises `ValueError` if its length, kind or checksum is wrong."""
        body = handle[: self._layout.size]
        if len(body) < self._layout.size or handle != _sealed(body) or not body.startswith(kind.encode()):
            raise ValueError(f"this is not the handle of an {kind} on {self._device}")
        return self._layout.unpack(body)[1:]


def _sealed(body: bytes) -> bytes:
    return body + zlib.crc32(body).to_bytes(4, "little")
