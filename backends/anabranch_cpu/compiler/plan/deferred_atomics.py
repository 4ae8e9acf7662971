"""Finds the atomics that a thread may gather and make later, since nothing in the kernel can tell when they happen."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan import cost_model
from anabranch_cpu.compiler.plan.index_sums import IndexSum, as_sum
from anabranch_cpu.compiler.plan_ir import MOST_FIELDS, DeferredAtomic, may_be_gathered


class _Use(NamedTuple):
    """An access: its index if that is the same throughout a launch, and its kind if it could be gathered."""

    memory: ir.Memory
    place: IndexSum | None
    kind: ir.AtomicKind | None

    def avoids(self, other: _Use) -> bool:
        """Whether two accesses are certain to be to different elements."""
        if self.memory is not other.memory or self.place is None or other.place is None:
            return False
        return self.place.terms == other.place.terms and self.place.constant != other.place.constant


def deferrable_atomics(kernel: ir.Kernel) -> dict[ir.Statement, DeferredAtomic]:
    """Returns a `DeferredAtomic`, with the same arguments, for each atomic that may become one."""
    accesses = [s for s in kernel.body.walk() if isinstance(s, ir.Access) and s.memory.space is ir.Space.GLOBAL]
    if not kernel.optimise or not any(isinstance(access, ir.Atomic) for access in accesses):
        return {}
    used = {value for statement in kernel.body.walk() for value in statement.uses()}
    invariant = codegen.launch_invariants(kernel)
    among_items = codegen.Uniformity(
        kernel.body, dict.fromkeys((*kernel.index, *kernel.local_index, *kernel.group_index))
    )
    atomics = [access for access in accesses if isinstance(access, ir.Atomic) and access not in used]
    kinds: dict[ir.Access, ir.AtomicKind] = {a: a.kind for a in atomics if may_be_gathered(a, kernel.math)}
    uses = {a: _Use(a.memory, as_sum(a.index) if a.index in invariant else None, kinds.get(a)) for a in accesses}
    counts, looped = Counter(uses.values()), set(_in_loops(kernel.body))
    per_item = Counter[ir.Memory]()
    for statement, times in cost_model.weighted(kernel.body):
        if isinstance(statement, ir.Atomic):
            per_item[statement.memory] += int(times)
    found: dict[ir.Statement, DeferredAtomic] = {}
    for atomic in atomics:
        own = uses[atomic]
        met = [other for other in counts if atomic.effects.may_read(other.memory) and not own.avoids(other)]
        if own.kind and all((other.memory, other.kind) == (own.memory, own.kind) for other in met):
            found[atomic] = deferred = DeferredAtomic(atomic.kind, atomic.memory, atomic.index, atomic.operands)
            deferred.is_fixed, deferred.is_shared = own.place is not None, among_items.is_uniform(atomic.index)
            deferred.repeats = atomic in looped or sum(map(counts.__getitem__, met)) > 1
            deferred.per_item = per_item[atomic.memory]
    return found


def _in_loops(region: ir.Region) -> Iterator[ir.Statement]:
    for statement in region.statements:
        for inner in statement.regions:
            yield from inner.walk() if isinstance(statement, ir.Loop) else _in_loops(inner)


def combine_record_updates(plan: ir.Kernel) -> ir.Kernel:
    """The pass "combine-updates": makes one `DeferredAtomic` of those on consecutive elements, as of a row.

    Regions change in place.
    """
    if not any(isinstance(statement, DeferredAtomic) for statement in plan.body.walk()):
        return plan
    for region in [region for statement in plan.body.walk() for region in statement.regions]:
        latest: dict[ir.Memory, DeferredAtomic] = {}
        absorbed = set[ir.Statement]()
        for statement in region.statements:
            if isinstance(statement, DeferredAtomic):
                if (earlier := latest.get(statement.memory)) and _follows(earlier, statement):
                    absorbed.add(earlier)
                    statement.args = (*earlier.args, *statement.operands)
                latest[statement.memory] = statement
            elif statement.regions or statement.effects.stops:
                latest.clear()
        region.statements = [statement for statement in region.statements if statement not in absorbed]
    return dataclasses.replace(plan)


def _follows(earlier: DeferredAtomic, later: DeferredAtomic) -> bool:
    """Whether an atomic could be one more field of an earlier one's record."""
    if earlier.is_fixed or later.is_fixed or earlier.kind != later.kind or len(earlier.operands) == MOST_FIELDS:
        return False
    terms, constant = as_sum(earlier.index)
    return as_sum(later.index) == (terms, constant + len(earlier.operands))
