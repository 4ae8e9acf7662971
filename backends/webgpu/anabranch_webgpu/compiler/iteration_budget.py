"""Counts the passes of loops as Mesa's llvmpipe does.

It runs items in vectors, and allows each vector 65,535 passes of all its loops together; after that, every loop ends
early. A loop also takes one pass to find that it is over, even in a branch that no item of the vector took.
"""

from __future__ import annotations

import math

from anabranch.spi import ir
from anabranch_webgpu.compiler.memory_plan import LARGEST_UNSPILLED

MOST_KEPT = 1_000
"""Values that last across a pause. Restoring and saving one take up to two passes each."""
_CAP = 65_535
WIDEST_VECTOR = 16
_SHORT_LOOPS = 1_000
"""The most passes that a kernel with long loops spends in its short ones, which never pause."""


class Passes:
    """Which of a kernel's loops must be able to pause, and how many passes an item may make between pauses."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._loops = [statement for statement in kernel.body.walk() if isinstance(statement, ir.Loop)]
        self.long: set[ir.Statement] = set()
        # Clearing, restoring and saving memory are loops too.
        self._room = _CAP - 16 - 3 * sum(_words_per_item(kernel, memory) for memory in kernel.memories)
        if self.within(kernel.body) > self._room:
            self.long = {loop for loop in self._loops if self._of(loop) > _SHORT_LOOPS}
            if not self.long or self.within(kernel.body) > _SHORT_LOOPS:
                self.long = set(self._loops)
        # The items of a vector may each be busy in a different loop, and may overrun by one sweep of the kernel.
        lanes, sweep = WIDEST_VECTOR if len(self.long) > 1 else 1, self.within(kernel.body)
        fuel = int((self._room - 4 * MOST_KEPT - 2 * sweep) // lanes - sweep)
        self.fuel = kernel.threshold(fuel, min(fuel, 24))

    def within(self, *regions: ir.Region) -> float:
        """The most passes that one run of the regions takes, if each long loop in them makes only one."""
        return sum(self._of(statement) for region in regions for statement in region.statements if statement.regions)

    def _of(self, statement: ir.Statement) -> float:
        inner = self.within(*statement.regions)
        if not isinstance(statement, ir.Loop):
            return inner
        return (1 + inner) * (1 if statement in self.long else 1 + _most_trips(statement))


def _most_trips(loop: ir.Loop) -> float:
    if isinstance(loop, ir.For) and loop.start.bounds and loop.stop.bounds:
        return max(loop.stop.bounds[1] - loop.start.bounds[0], 0)
    return math.inf


def _words_per_item(kernel: ir.Kernel, memory: ir.Memory) -> int:
    if memory.space is ir.Space.SHARED:
        return 2 + memory.size * memory.element.nbytes // 4 // math.prod(kernel.group or ())
    return 2 * min(memory.size, LARGEST_UNSPILLED) if memory.space is ir.Space.PRIVATE else 0
