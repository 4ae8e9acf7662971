"""Kernels that are slow on any device, for rules in which a missing wait must give a wrong value."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import anabranch as ab

_TRIP_COUNTS = tuple(1 << 2 * power for power in range(14))
_TRIES = 3
"""How often each launch is timed, since other work on the machine can make any one look slow."""


def late_index(iterations: int, zero: int) -> Any:
    """Returns the item's index, after a loop. `zero` is an argument, so that no compiler can drop the loop."""
    i = ab.index()
    state = np.uint32(i)
    for _ in range(iterations):
        state = (state * np.uint32(69069) + np.uint32(1)) ^ (state >> np.uint32(7))
    return i + int(state & np.uint32(zero))


@ab.kernel
def slow_copy(dst: Any, src: Any, iterations: int, zero: int = 0) -> None:
    dst[ab.index()] = src[late_index(iterations, zero)]


def iterations_for(seconds: float, run: Callable[[int], object]) -> int:
    """Returns a trip count for which `run`, which waits for its work, takes `seconds` longer than for 1."""

    def timed(iterations: int) -> float:
        start = time.perf_counter()
        run(iterations)
        return time.perf_counter() - start

    enough = min(timed(1) for _ in range(_TRIES)) + seconds
    for iterations in _TRIP_COUNTS[1:]:
        if all(timed(iterations) > enough for _ in range(_TRIES)):
            return iterations
    raise AssertionError(
        f"a loop of {_TRIP_COUNTS[-1]:,} turns takes under {seconds:g} s, so nothing would show a missing wait: "
        "it was dropped or cut short, or the wait for it returned early"
    )
