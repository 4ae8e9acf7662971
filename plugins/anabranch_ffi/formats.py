"""Reads a shared library's bytes, before the system's loader runs any of it."""

from __future__ import annotations

import mmap
import re
import struct
from pathlib import Path

_ELF = b"\x7fELF"
_MAGIC = (_ELF, b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def is_library(head: bytes) -> bool:
    """Whether a file begins as an ELF, PE or Mach-O file does."""
    return head.startswith(_MAGIC)


def candidate_names(path: Path) -> list[str]:
    """The names that may be functions. Raises `ValueError` for a truncated file, on which a loader would crash."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[:6] == _ELF + b"\x02\x01" and _elf_end(content) > len(content):
            raise ValueError("it is truncated")
        return sorted({name.decode() for name in re.findall(rb"__tvm_ffi_(\w+)\0", content)})


def _elf_end(content: mmap.mmap) -> int:
    """The offset at which the last segment of a 64-bit, little-endian ELF file ends."""
    try:
        table, step, count = struct.unpack_from("<32xQ14xHH", content)
        return max((sum(struct.unpack_from("<8xQ16xQ", content, table + step * at)) for at in range(count)), default=0)
    except (struct.error, OverflowError):
        return len(content) + 1
