"""Leases: the right to use a buffer."""

from __future__ import annotations

from typing import Any, cast

from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.engine import Engine
from anabranch.spi import Buffer


class Lease:
    """The right to use a buffer. The pool takes the buffer back when the last reference to this goes."""

    __slots__ = ("__weakref__", "allocation", "buffer", "context", "engine", "foreign", "nbytes", "shared")

    buffer: Buffer

    def __init__(self, context: object, engine: Engine, nbytes: int) -> None:
        self.context: Any = context
        """The `Context`, which stays open while this holds it."""
        self.engine = engine
        self.nbytes = nbytes
        self.allocation = Allocation(self)
        self.foreign = False
        """Whether the memory is another library's."""
        self.shared = False
        """Whether other processes can open it."""


RELEASED = Lease(None, cast(Engine, None), 0)
"""The lease of every released array. It belongs to no engine, so the check that engines agree also catches it."""
