"""Checks a device's clock against the host's.

OpenCL's times are meant to be nanoseconds, but a driver may give the ticks of another clock, as Apple's is reported to.
"""

from __future__ import annotations

import time
from collections.abc import Callable

NANOSECOND = 1e-9

_QUICK_CHECK, _MEASUREMENT = 0.002, 0.04
"""The lengths of the measurements, in seconds. The first is enough to trust a sound clock."""
_TOLERANCE = 1.2


def seconds_per_tick(read: Callable[[], int]) -> float:
    """A nanosecond, unless two measurements rule that out and agree on another unit. `read` asks the idle device."""
    least, most = 0.0, float("inf")
    for seconds in (_QUICK_CHECK, _MEASUREMENT, _MEASUREMENT / 2):
        low, high = _bounds(read, seconds)
        least, most = max(least, low), min(most, high)
        if low / _TOLERANCE <= NANOSECOND <= high * _TOLERANCE or least > most * _TOLERANCE:
            return NANOSECOND
    return (least + most) / 2


def _bounds(read: Callable[[], int], seconds: float) -> tuple[float, float]:
    """The least and the most that a tick can be, since the device reads its clock at some time within each call."""
    before, first, after = time.perf_counter(), read(), time.perf_counter()
    time.sleep(seconds)
    inner, ticks, outer = time.perf_counter() - after, read() - first, time.perf_counter() - before
    return (inner / ticks, outer / ticks) if ticks > 0 else (NANOSECOND, NANOSECOND)
