"""The handles that processes exchange, and whether the process that made one is still there."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple, TypeAlias

import anabranch as ab
from anabranch.spi import HandleFormat

HandleKind: TypeAlias = Literal["array", "event"]

_FORMAT = HandleFormat("qqqq8s64s", "a CUDA device")


class IpcHandle(NamedTuple):
    """The fields of an interprocess handle.

    CUDA says nothing when an exporter dies, so a handle names it: by its process ID, start time and PID namespace.
    """

    pid: int
    started: int
    namespace: int
    nbytes: int
    token: bytes
    """Random bytes, since CUDA may give the same handle again to another resource."""
    raw: bytes
    """CUDA's own handle."""

    @classmethod
    def new(cls, raw: bytes, nbytes: int = 0) -> IpcHandle:
        """A handle that this process exports, around CUDA's own."""
        return cls(os.getpid(), _start_time(os.getpid()) or 0, _namespace(), nbytes, os.urandom(8), raw)

    def pack(self, kind: HandleKind) -> bytes:
        return _FORMAT.pack(kind, *self)

    @classmethod
    def unpack(cls, kind: HandleKind, packed: bytes) -> IpcHandle:
        return cls(*_FORMAT.unpack(kind, packed))

    @property
    def is_ours(self) -> bool:
        """Whether this process is the exporter."""
        return (self.pid, self.namespace) == (os.getpid(), _namespace())

    def exporter_lives(self) -> bool:
        """Whether the exporter is running. True too if it cannot be seen from here, as from another container."""
        return not self.started or self.namespace != _namespace() or _start_time(self.pid) == self.started

    def exporter_lost_error(self, kind: HandleKind, note: str | None = None) -> ab.Error:
        """The error for a handle whose exporter has ended, or has given up what it names."""
        return ab.DeviceLostError(
            f"process {self.pid} exported this {kind}, but has ended, has given it up, or is out of reach",
            code="cuda-peer-lost",
            note=note,
            hint="keep the exporter and its context open until the others have finished, and open it on the same GPU",
        )


def _namespace() -> int:
    """The number of this process's PID namespace, or zero if it is not known."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def _start_time(pid: int) -> int | None:
    """When a process began, in ticks since boot, plus one. None if it has ended, even if it is not yet reaped."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if not fields or fields[0] in (b"Z", b"X") else int(fields[19]) + 1
