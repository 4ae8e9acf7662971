"""Counts the iterations of loops as Mesa's llvmpipe does.

It runs items in vectors, and allows each vector 65,535 iterations of all its loops together; after that, every loop
ends
early. A loop also takes one iteration to find that it is over, even in a branch that no item of the vector took.
"""

from __future__ import annotations

import math

from anabranch.spi import ir
from anabranch_webgpu.compiler.memory_plan import LARGEST_UNSPILLED

MOST_KEPT = 1_000
"""The most values that may last across a pause. Restoring and saving one take up to two iterations each."""
_CAP = 65_535
WIDEST_VECTOR = 16
"""The most items that llvmpipe runs as the lanes of one vector."""
_SHORT_LOOPS = 1_000
"""The most iterations that a kernel with long loops spends in its short ones, which never pause."""


class IterationBudget:
    """Finds which of a kernel's loops must be able to pause, and how many iterations may come between pauses."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._loops = [statement for statement in kernel.body.walk() if isinstance(statement, ir.Loop)]
        self.long: set[ir.Statement] = set()
        """The loops that must be able to pause."""
        # Clearing, restoring and saving memory are loops too.
        self._available = _CAP - 16 - 3 * sum(_words_per_item(kernel, memory) for memory in kernel.memories)
        if self.within(kernel.body) > self._available:
            self.long = {loop for loop in self._loops if self._of(loop) > _SHORT_LOOPS}
            if not self.long or self.within(kernel.body) > _SHORT_LOOPS:
                self.long = set(self._loops)
        # The items of a vector may each be busy in a different loop, and may overrun by one run of the kernel.
        lanes, one_run = WIDEST_VECTOR if len(self.long) > 1 else 1, self.within(kernel.body)
        fuel = int((self._available - 4 * MOST_KEPT - 2 * one_run) // lanes - one_run)
        self.fuel = kernel.threshold(fuel, min(fuel, 24))
        """The iterations that an item may make between pauses."""

    def within(self, *regions: ir.Region) -> float:
        """The most iterations that one run of the regions takes, if each long loop in them makes only one."""
        return sum(self._of(statement) for region in regions for statement in region.statements if statement.regions)

    def _of(self, statement: ir.Statement) -> float:
        """The most iterations that one run of a branch or a loop takes."""
        inner = self.within(*statement.regions)
        if not isinstance(statement, ir.Loop):
            return inner
        return (1 + inner) * (1 if statement in self.long else 1 + _largest_trip_count(statement))


def _largest_trip_count(loop: ir.Loop) -> float:
    if isinstance(loop, ir.For) and loop.start.bounds and loop.stop.bounds:
        return max(loop.stop.bounds[1] - loop.start.bounds[0], 0)
    return math.inf


def _words_per_item(kernel: ir.Kernel, memory: ir.Memory) -> int:
    """The iterations that an item spends in clearing, restoring or saving its share of a memory."""
    if memory.space is ir.Space.SHARED:
        return 2 + memory.nbytes // 4 // math.prod(kernel.group or ())
    return 2 * min(memory.size, LARGEST_UNSPILLED) if memory.space is ir.Space.PRIVATE else 0
