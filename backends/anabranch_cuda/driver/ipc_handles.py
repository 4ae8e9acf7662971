"""The handles that processes exchange, and whether the process that made one is still there."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple, TypeAlias

import anabranch as ab
from anabranch.spi import HandleFormat

Kind: TypeAlias = Literal["array", "event"]

_FORMAT = HandleFormat("qqqq8s64s", "a CUDA device")


class Handle(NamedTuple):
    """CUDA says nothing when an exporter dies, so a handle names it: by number, start time and namespace of numbers."""

    pid: int
    started: int
    namespace: int
    nbytes: int
    token: bytes
    """Random, since CUDA's handle may come round again for something else."""
    raw: bytes

    @classmethod
    def new(cls, raw: bytes, nbytes: int = 0) -> Handle:
        return cls(os.getpid(), _start_time(os.getpid()) or 0, _namespace(), nbytes, os.urandom(8), raw)

    def pack(self, kind: Kind) -> bytes:
        return _FORMAT.pack(kind, *self)

    @classmethod
    def unpack(cls, kind: Kind, packed: bytes) -> Handle:
        return cls(*_FORMAT.unpack(kind, packed))

    @property
    def is_ours(self) -> bool:
        return (self.pid, self.namespace) == (os.getpid(), _namespace())

    def exporter_lives(self) -> bool:
        """True too if it cannot be seen from here, as from another container."""
        return not self.started or self.namespace != _namespace() or _start_time(self.pid) == self.started

    def gone(self, kind: Kind, note: str | None = None) -> ab.Error:
        return ab.DeviceLostError(
            f"process {self.pid} exported this {kind}, but has ended, has given it up, or is out of reach",
            code="cuda-peer-lost",
            note=note,
            hint="keep the exporter and its context open until the others have finished, and open it on the same GPU",
        )


def _namespace() -> int:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def _start_time(pid: int) -> int | None:
    """In ticks since boot, plus one. None if the process has ended, whether or not its parent has noticed."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if not fields or fields[0] in (b"Z", b"X") else int(fields[19]) + 1
