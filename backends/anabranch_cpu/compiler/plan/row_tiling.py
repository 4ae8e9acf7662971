"""The pass "tile-row-walks": speeds up loops in which each item walks along a row of its own, as in `a[i, k]`.

Taken as they come, such accesses are gathers. Instead, a piece of each lane's row is moved whole, and transposed to or
from a tile of private memory, where the loop finds it as plain vectors. No operation changes its order.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan_ir import (
    ItemSchedule,
    SpeculativeCheck,
    TileCopy,
    has_small_stride,
    lane_uniformity,
    trip_count,
)
from anabranch_cpu.processors import Processor

_LEAST_TRIP_COUNT = 3


def tile_row_walks(kernel: ir.Kernel, processor: Processor) -> ir.Kernel:
    """Returns the plan with its row walks tiled."""
    walks: dict[ir.For, tuple[int, list[ir.Access]]] = {}
    for items in kernel.body.walk():
        if isinstance(items, ir.For) and isinstance(items.schedule, ItemSchedule) and items.schedule.lanes > 1:
            loops = [inner for inner in items.body.walk() if isinstance(inner, ir.For)]
            uniformity = lane_uniformity(items) if loops else None
            for loop in loops:
                if uniformity and (accesses := row_walks(loop, uniformity, processor)):
                    walks[loop] = items.schedule.lanes, accesses
    if not walks:
        return kernel
    tiled = _Tiler(kernel, walks).run()
    codegen.remove_dead_code(tiled.body)
    return tiled


def row_walks(loop: ir.For, uniformity: codegen.Uniformity, processor: Processor) -> list[ir.Access]:
    """Returns the gathers and scatters of a loop that move on by one element in each iteration, and can be tiled."""
    walks = row_walks_ignoring_checks(loop, uniformity, processor)
    if not walks or not loop.body.effects().stops:
        return walks
    # Only a load that no check guards is sure to be in range in the iterations that a failed check prevents.
    unguarded = itertools.takewhile(lambda each: not ir.Region([each]).effects().stops, loop.body.statements)
    return [load for load in unguarded if load in walks and isinstance(load, ir.Load) and _only_bails_out(loop)]


def _only_bails_out(loop: ir.For) -> bool:
    return all(isinstance(check, SpeculativeCheck) for check in loop.body.walk() if check.effects.stops)


def row_walks_ignoring_checks(loop: ir.For, uniformity: codegen.Uniformity, processor: Processor) -> list[ir.Access]:
    """Returns what `row_walks` would once the loop's checks are dropped."""
    if loop.proceed or uniformity.diverges(loop) or (trip_count(loop) or _LEAST_TRIP_COUNT) < _LEAST_TRIP_COUNT:
        return []
    inside = list(loop.body.walk())
    unknown = {value: None for s in (loop, *inside) if not isinstance(s, ir.Op) for value in s.defines()}
    operations = ir.Region([s for s in loop.body.statements if isinstance(s, ir.Op)])
    progress = codegen.Uniformity(operations, {**unknown, loop.counter: 1})
    return [
        access
        for access in loop.body.statements
        if isinstance(access, ir.Load | ir.Store)
        and access.memory.space is not ir.Space.PRIVATE
        and processor.masks_memory(access.memory.element.bits)
        and not has_small_stride(access, uniformity.stride(access.index))
        and progress.stride(access.index) == 1
        and not any(_conflict(access, other, loop) for other in inside)
    ]


def _conflict(access: ir.Access, other: ir.Statement, loop: ir.For) -> bool:
    """Whether moving `access` to the start or the end of its tile could change what `other` sees or does."""
    is_seen = isinstance(access, ir.Store) and other.effects.may_read(access.memory)
    if other is access or not (is_seen or other.effects.may_change(access.memory)):
        return False
    load, store = (access, other) if isinstance(access, ir.Load) else (other, access)
    order = [s for s in loop.body.statements if s is load or s is store]
    if not (isinstance(load, ir.Load) and isinstance(store, ir.Store) and order == [load, store]):
        return True
    return load.memory is not store.memory or load.index is not store.index


class _Tiler(codegen.Rewriter):
    """Copies a plan, and splits each loop in `walks` into a loop over tiles and a loop within one."""

    def __init__(self, kernel: ir.Kernel, walks: dict[ir.For, tuple[int, list[ir.Access]]]) -> None:
        super().__init__(kernel)
        self.walks = walks
        self.places: dict[ir.Statement, tuple[ir.Memory, ir.Value]] = {}

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        return self.claim(super().rewrite_op(old), old.bounds)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if old not in self.places:
            super().rewrite_effect(old)
        elif isinstance(old, ir.Load):
            self.new[old] = self.load(*self.places[old])
        else:
            self.store(*self.places[old], self.get(old.args[1]))

    def rewrite_for(self, old: ir.For) -> Sequence[ir.Value]:
        if old not in self.walks:
            return super().rewrite_for(old)
        size, accesses = self.walks[old]
        tiles = [self.allocate(ir.Space.PRIVATE, access.memory.element, size, "tile") for access in accesses]
        start, stop, *inits = self.get_all(old.args)

        def run_tile(first: ir.Value, *carried: ir.Value) -> Sequence[ir.Value]:
            left = self.convert(self.sub(stop, first), ir.Type.U64 if stop.type.bits == 64 else ir.Type.U32)
            count = self.convert(self.min(left, size), first.type)
            self.new[old.counter] = first
            self.splice(ir.Region(_index_arithmetic(old, accesses)))
            copies = [TileCopy(a, tile, self.get(a.index), count) for a, tile in zip(accesses, tiles, strict=True)]

            def run_iteration(place: ir.Value, *carried: ir.Value) -> Sequence[ir.Value]:
                self.bind([old.counter, *old.carried], [self.add(first, place), *carried])
                self.places.update((access, (tile, place)) for access, tile in zip(accesses, tiles, strict=True))
                return self.splice(old.body)

            self.current.statements += [copy for copy in copies if copy.is_load]
            results = self.for_(0, count, run_iteration, carried)
            self.current.statements += [copy for copy in copies if not copy.is_load]
            return [self.add(first, count), *results]

        return self.while_(lambda first, *_: self.lt(first, stop), run_tile, [start, *inits])[1:]


def _index_arithmetic(loop: ir.For, accesses: list[ir.Access]) -> list[ir.Statement]:
    """Returns the operations of the loop's body that the indices of the accesses need."""
    needed = {access.index for access in accesses}
    for statement in reversed(loop.body.statements):
        if isinstance(statement, ir.Op) and statement in needed:
            needed.update(statement.args)
    return [statement for statement in loop.body.statements if isinstance(statement, ir.Op) and statement in needed]
