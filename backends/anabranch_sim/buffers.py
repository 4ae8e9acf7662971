"""Simulated memory, which remembers for each byte whether anything has written it."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import anabranch as ab

JUNK = 0x7FFF_7FFF_7FFF_7FFF
"""The contents of unset memory: a NaN as either float, and far out of range as an index."""


def misuse(message: str) -> ab.Error:
    """Returns the error for a call that the driver interface forbids."""
    return ab.Error.also(RuntimeError)(
        message, code="sim-misuse", note="this breaks the driver interface's rules, and could crash a real device"
    )


class TrackedBytes(NamedTuple):
    """A range of memory. `written` is 0xFF for each byte of `data` that has been written, and otherwise 0."""

    data: NDArray[np.uint8]
    written: NDArray[np.uint8]

    @classmethod
    def unset(cls, nbytes: int) -> TrackedBytes:
        """Returns new memory that nothing has written."""
        return cls(np.full(-(-nbytes // 8), JUNK, np.uint64).view(np.uint8)[:nbytes], np.zeros(nbytes, np.uint8))

    @classmethod
    def of(cls, host: Any) -> TrackedBytes:
        """Returns a view of host memory, all of which counts as written."""
        data = np.frombuffer(host, np.uint8)
        return cls(data, np.broadcast_to(np.uint8(0xFF), data.shape))


class SimBuffer:
    """One allocation. Work takes `contents` when it is queued, so recycling does not affect what is queued."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.users: dict[object, Container[object]] = {}
        """The work that uses it, and the queue of each. Ctrl-C may have kept one from ever getting there."""
        self._contents: TrackedBytes | None = TrackedBytes.unset(nbytes)

    @property
    def contents(self) -> TrackedBytes:
        if self._contents is None:
            raise misuse("a buffer was used after it was freed")
        return self._contents

    def span(self, at: int, nbytes: int) -> TrackedBytes:
        if nbytes <= 0 or at < 0 or at + nbytes > self.nbytes:
            raise misuse(f"a copy of {nbytes} bytes at {at} is empty, or outside its buffer of {self.nbytes} bytes")
        data, written = self.contents
        return TrackedBytes(data[at : at + nbytes], written[at : at + nbytes])

    def recycle(self) -> None:
        """Makes every byte count as unset again."""
        self._contents = TrackedBytes(self.contents.data, np.zeros(self.nbytes, np.uint8))

    def free(self) -> None:
        if self._contents is None:
            raise misuse("a buffer was freed twice")
        if any(work in queued for work, queued in list(self.users.items())):
            raise misuse("a buffer was freed while queued work still uses it")
        self._contents = None
