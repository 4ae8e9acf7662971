"""The latch that opens when a child has finished."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from anabranch.runtime.scheduling.waiter import wake
from anabranch.spi import Mark, interrupt_safe

if TYPE_CHECKING:
    from asyncio import Future


class Latch(Mark):
    """A gate that opens once. It is not a `threading.Event`, whose condition a Ctrl-C can leave locked."""

    def __init__(self) -> None:
        self.is_open = False
        self._gate = interrupt_safe(threading.Lock())
        self._gate.acquire()
        self._futures: set[Future[None]] = set()

    def open(self) -> None:
        self.is_open = True
        self._gate.release()
        for future in self._futures.copy():
            wake(future)

    def wait(self, timeout: float) -> bool:
        if not self.is_open and self._gate.acquire(timeout=timeout):
            self._gate.release()
        return self.is_open

    async def opened(self) -> None:
        import asyncio

        future = asyncio.get_running_loop().create_future()
        self._futures.add(future)
        try:
            if not self.is_open:
                await future
        finally:
            self._futures.discard(future)
