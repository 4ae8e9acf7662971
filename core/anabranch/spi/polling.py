"""A mark that waits by polling, for a driver that has no wait with a timeout."""

from __future__ import annotations

import time
from abc import abstractmethod

from anabranch.spi.driver import Mark

_LONGEST_SLEEP = 1e-3
_SHARE_OF_AGE = 1 / 32


class PolledMark(Mark):
    """A `Mark` whose `wait` polls `is_reached`, for a driver that can only ask whether work is done.

    Each wait spins for its first `spin_seconds`, and then sleeps between polls. Pass zero for a mark whose
    `MarkOptions.blocking` is set. A subclass with an `__init__` of its own must call this one.
    """

    __slots__ = ("_made_at", "_spin_seconds")

    def __init__(self, spin_seconds: float = 0.0) -> None:
        self._spin_seconds = spin_seconds
        self._made_at = time.monotonic()

    @abstractmethod
    def is_reached(self) -> bool:
        """Whether the mark is reached, without waiting. Raises `DeviceLostError` if it never will be.

        Many threads may call it at once. Before it says yes, it makes the work's results visible to the host.
        """

    def sleep_seconds(self, age: float, waited: float) -> float:
        """How long to sleep before the next poll, given the seconds since the mark was made and since the wait began.

        The default is 1/32 of the age, which bounds how late a wait can end, and at most a millisecond.
        """
        return min(age * _SHARE_OF_AGE, _LONGEST_SLEEP)

    def wait(self, timeout: float) -> bool:
        """Poll until the mark is reached or `timeout` seconds have gone by, and return whether it is reached."""
        start = time.monotonic()
        while not self.is_reached():
            now = time.monotonic()
            waited = now - start
            if waited >= timeout:
                return False
            if not self._spin_seconds or waited > self._spin_seconds:
                time.sleep(min(self.sleep_seconds(now - self._made_at, waited), timeout - waited))
        return True
