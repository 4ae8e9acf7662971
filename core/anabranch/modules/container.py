"""The bytes of a module file: a header, a manifest in JSON, and blobs. docs/module-format.md is the specification."""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple, NoReturn

from anabranch.errors import ModuleError

MAGIC = b"\x89ANB\r\n\x1a\n"
VERSION = 2
"""The newest version. A file has the oldest that can hold it."""
MANIFEST_LIMIT = 32 << 20
FILE_LIMIT = 1 << 30

_LEAD = struct.Struct("<8sI")
_FIELDS = struct.Struct("<8sIIQ32s32s")
HEADER_BYTES = _FIELDS.size + hashlib.sha256().digest_size
_COPY_AGAIN = "copy or export the file again"


class Contents(NamedTuple):
    """A file's parsed manifest, and its blobs joined together."""

    manifest: Any
    data: bytes


def pack(manifest: object, blobs: Sequence[bytes], version: int) -> bytes:
    """The bytes of the file that holds a manifest and its blobs."""
    text, data = json.dumps(manifest, separators=(",", ":"), allow_nan=False).encode(), b"".join(blobs)
    _check_limits("the module", len(text), HEADER_BYTES + len(text) + len(data))
    fields = _FIELDS.pack(MAGIC, version, len(text), len(data), _digest(text), _digest(data))
    return b"".join([fields, _digest(fields), text, data])


def unpack(file: BinaryIO, size: int, name: str) -> Contents:
    """Read a file of `size` bytes that begins as ours do. Only its header is read until the sizes agree."""
    header = file.read(HEADER_BYTES)
    if len(header) >= _LEAD.size and (version := _LEAD.unpack_from(header)[1]) > VERSION:
        raise ModuleError(
            f"{name} has version {version} of the module format, which is newer than version {VERSION}",
            code="module-too-new",
            hint="upgrade anabranch",
        )
    if len(header) < HEADER_BYTES:
        raise _truncated(name, len(header), f"at least {HEADER_BYTES}")
    _verify(name, "header", header[: _FIELDS.size], header[_FIELDS.size :])
    _, version, text_bytes, data_bytes, text_digest, data_digest = _FIELDS.unpack_from(header)
    if version < 1:
        raise malformed(name, f"there is no version {version} of the format")
    whole = HEADER_BYTES + text_bytes + data_bytes
    _check_limits(name, text_bytes, max(whole, size))
    if size < whole:
        raise _truncated(name, size, str(whole))
    if size > whole:
        message = f"{name} is oversized: it has {size} bytes, and its header gives its size as {whole}"
        raise ModuleError(message, code="module-too-large", hint=_COPY_AGAIN)
    text = _verify(name, "manifest", file.read(text_bytes), text_digest)
    data = _verify(name, "data", file.read(data_bytes), data_digest)
    try:
        return Contents(json.loads(text.decode(), parse_constant=_refuse_constant), data)
    except (ValueError, RecursionError) as error:
        raise malformed(name, f"its manifest is not JSON that can be read: {error}") from None


def malformed(name: str, cause: str) -> ModuleError:
    """The error for a file that is whole, but breaks a rule of the format."""
    return ModuleError(f"{name} is malformed: {cause}", code="module-malformed", hint="export the module again")


def _check_limits(name: str, manifest_bytes: int, file_bytes: int) -> None:
    for part, size, limit in (("manifest", manifest_bytes, MANIFEST_LIMIT), ("size", file_bytes, FILE_LIMIT)):
        if size > limit:
            message = f"{name} is too large: its {part} is {size} bytes, and the limit is {limit >> 20} MiB"
            raise ModuleError(message, code="module-too-large", hint="split the module into several files")


def _truncated(name: str, size: int, expected: str) -> ModuleError:
    message = f"{name} is truncated: it has {size} bytes of {expected}"
    return ModuleError(message, code="module-truncated", hint=_COPY_AGAIN)


def _verify(name: str, part: str, content: bytes, digest: bytes) -> bytes:
    if _digest(content) != digest:
        message = f"{name} is damaged or altered: the checksum of its {part} does not match"
        raise ModuleError(message, code="module-damaged", hint=_COPY_AGAIN)
    return content


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")
