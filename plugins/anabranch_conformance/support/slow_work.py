"""Work of a chosen length for a bare driver, so that no verdict on a wait depends on how fast the machine is."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from anabranch import spi
from anabranch.spi import ir
from anabranch_conformance.support.bare_driver import BareDriver, builder

WORK_SECONDS = (0.1, 0.4, 1.6, 3.2)
"""The length of the work in each try of a rule about time.

A busy machine may spoil a try, and a fault spoils them all.
"""
_MOST_ITERATIONS = 2**31 - 1
_SHORT_LOOP = 1 << 15
"""The trip count for each of many items, on a device where one long loop takes no time.

llvmpipe cuts a loop short after 65,535 iterations.
"""
_LONGEST_LAUNCH = 0.5
"""The most seconds for one launch. A display's watchdog ends a launch after two."""

_calibrations: dict[spi.Driver, tuple[spi.Binary, int, float]] = {}
"""For each driver: the slow kernel's code, the most iterations for one item, and the iterations in a second."""


class SlowWork:
    """Launches that keep a queue busy for a chosen time."""

    def __init__(self, bare: BareDriver) -> None:
        self._bare = bare
        self._buffer = bare.buffer_with(np.ones(4, np.uint8))
        kernel = slow_ir_kernel(bare.target)
        binary, self._loop, self._rate = _calibrations.get(bare.driver) or (bare.compile(kernel), 0, 0.0)
        self._program = bare.load(kernel, binary)
        if not self._rate:
            self._measure()
        _calibrations[bare.driver] = binary, self._loop, self._rate

    def queue(self, queue: spi.Queue, seconds: float) -> None:
        """Queues about `seconds` of work."""
        most = min(math.ceil(self._rate * _LONGEST_LAUNCH), _MOST_ITERATIONS)
        launches, iterations = divmod(int(seconds * self._rate), most)
        for count in [*[most] * launches, iterations]:
            self._launch(queue, count)

    def mark(self, seconds: float, **options: Any) -> spi.Mark:
        """Returns a mark in the first queue, behind `seconds` of work."""
        self.queue(self._bare.first, seconds)
        return self._bare.first.mark(spi.MarkOptions(**options))

    def _launch(self, queue: spi.Queue, iterations: int) -> None:
        queue.launch(
            *self._program.command(max(iterations // self._loop, 1), [self._buffer], min(iterations, self._loop))
        )

    def _measure(self) -> None:
        """Finds how many iterations the device does in a second."""

        def seconds(iterations: int) -> float:
            start = time.perf_counter()
            self._launch(self._bare.first, iterations)
            self._bare.finish(self._bare.first)
            return time.perf_counter() - start

        for loop in (_MOST_ITERATIONS, _SHORT_LOOP):
            self._loop = loop
            overhead = min(seconds(1) for _ in range(3))
            for iterations in (1 << power for power in range(6, 31, 2)):
                if seconds(iterations) > (enough := 0.02 + 4 * overhead) and (taken := seconds(iterations)) > enough:
                    self._rate = iterations / taken
                    return
        raise AssertionError(
            f"{iterations:,} dependent multiplications took no time, so the launch or its mark is at fault"
        )


def slow_ir_kernel(target: spi.Target) -> ir.Kernel:
    """Returns a kernel that is one long loop.

    Its result is stored and has no closed form, so no compiler can drop it.
    """
    b = builder(target, "slow")
    data, iterations = b.buffer("data", ir.Type.U32), b.field("iterations", ir.Type.I32)

    def iteration(_: ir.Value, state: ir.Value) -> list[ir.Value]:
        return [b.xor(b.add(b.mul(state, 69069), 1), b.shr(state, 7))]

    b.store(data, 0, b.for_(0, iterations, iteration, [b.load(data, 0)])[0])
    return b.finish()
