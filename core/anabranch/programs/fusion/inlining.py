"""The pass that computes an array's elements where they are read, as in a reduction, so that it is never stored."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence

from anabranch import ir
from anabranch.programs.fusion import costs
from anabranch.programs.fusion.binding import Binder
from anabranch.programs.fusion.clustering import Cluster, math_agrees
from anabranch.programs.fusion.liveness import lifetimes
from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.stages import Stage, summary_of
from anabranch.programs.steps import Note, Program
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.spi import Target
from anabranch.transforms.addresses import Address, row_major_strides, unravelled
from anabranch.transforms.splicing import Recomputed
from anabranch.transforms.summaries import Access, Summary

_LARGEST = 400
"""The most statements that a reader may grow to."""
_MOST_READERS = 4
_ROUND_TRIP = 12
"""About how many operations it is worth to save storing an element and loading it again."""
_LOAD = 4
"""The same, for one more array that is read."""
_SHORT_ROW = 64
"""The longest rows that neighbouring items can each walk, and still share the cache well."""
_ABOUT_ONCE = 1.7
"""The most reads of each element that count as one. They are counted without regard to branches."""

_UNCHANGED = Rule("inputs-unchanged", "What is computed later than it was recorded has the same inputs")
_WHOLE = Rule("computed-elements", "A launch is inlined only where each element that is read is one that it wrote")
_IN_ORDER = Rule("item-of-element", "A launch is inlined only if the place of an element says which item wrote it")


def inline_producers(program: Program, stages: Sequence[Stage], notes: list[Note]) -> list[Stage]:
    """The stages, with each that only computes a temporary made part of those that read it, if merging cannot."""
    target, lives, result = program.engine.target, lifetimes(program, stages), list(stages)
    readers: defaultdict[Allocation, set[int]] = defaultdict(set)
    """Those that read what each allocation holds at this point, up to its next write."""
    dies: dict[Allocation, bool] = {}
    next_write: defaultdict[Allocation, int] = defaultdict(lambda: len(stages))
    first_write = {span[0]: position for position, stage in reversed(list(enumerate(stages))) for span in stage.writes}
    inlined = set()
    for position, stage in reversed(list(enumerate(stages))):
        output, reading = _output(stage, target), {position}
        if output is not None and dies.get(output) and len(readers[output]) <= _MOST_READERS:
            consumers = [result[reader] for reader in readers[output]]
            last_read = (each for each in lives[position].dead if any(map(_is_large, stage.addresses[each])))
            is_link = any(first_write.get(each, position) < position for each in last_read)
            changed = min(next_write[allocation] for allocation in stage.uses)
            if _UNCHANGED.holds(max(readers[output]) < changed) and _pays(stage, output, consumers, target, is_link):
                reading = readers[output]
                for reader in reading:
                    result[reader] = _inlined(stage, output, result[reader], target)
                inlined.add(position)
        for allocation, (reads, writes, _) in stage.uses.items():
            if writes:
                next_write[allocation] = position
                readers.pop(allocation, None)
                dies.pop(allocation, None)
            if reads:
                dies.setdefault(allocation, not writes and allocation in lives[position].dead)
                readers[allocation] |= reading
    # On a debug target a producer still runs, less its store, so that what is found in it names its own item.
    return [stage for position, stage in enumerate(result) if target.debug or position not in inlined]


def _output(stage: Stage, target: Target) -> Allocation | None:
    """The array that a stage fills, if all that it does is store one element for each item, in the items' order."""
    if costs.why_alone(stage, target) or stage.known.has_checks:
        return None
    summary = stage.known
    stores = [(each, access) for each, access in summary.accesses.items() if not isinstance(each, ir.Load)]
    if len(stores) != 1:
        return None
    ((store, access),) = stores
    output = stage.slots[summary.bases[access.base].slot]
    is_in_order = access.address.factors == row_major_strides(summary.shape) and not access.values
    is_plain = store in summary.kernel.body.statements and not stage.uses[output].reads
    return output if is_plain and stage.step is not None and _IN_ORDER.holds(is_in_order) else None


def _loads(consumer: Stage, producer: Stage, output: Allocation) -> list[tuple[Access, Address]]:
    """A consumer's loads of what a producer writes, each with the number of the item that wrote the element."""
    summary, (store,) = consumer.known, producer.addresses[output]
    return [
        (access, access.address._replace(start=access.address.start + consumer.bases[access.base] - store.start))
        for access in summary.accesses.values()
        if consumer.slots[summary.bases[access.base].slot] is output
    ]


def _pays(producer: Stage, output: Allocation, consumers: Sequence[Stage], target: Target, is_link: bool) -> bool:
    """Whether to inline a producer. If it `is_link`, it reads another temporary, and may merge with its writer."""
    if not all(_can_take(consumer, producer, output) for consumer in consumers):
        return False
    summary, evaluations, is_strided = producer.known, 0, False
    inputs = max(sum(_is_large(each.address) for each in summary.accesses.values()) - 1, 1)
    # Readers may end up in different launches, as on either side of a reduction, and can as well read the one input.
    is_shared = len(consumers) > 1 and inputs == 1 and not is_link
    if not (is_shared or any(Cluster(producer, target).refusal(consumer) for consumer in consumers)):
        return False
    for consumer in consumers:
        loads, own = _loads(consumer, producer, output), consumer.known
        if own.size + len(loads) * summary.size > _LARGEST:
            return False
        may_gather = own.has_checks and not target.debug  # There even the library's own kernels have checks.
        if may_gather or (costs.needs_vectors(summary, target) and costs.spoils_vectors(own, target)):
            return False
        if not costs.why_alone(consumer, target) and costs.clash(summary, own, target):
            return False
        for access, item in loads:
            # Dividing to find the item is cheap only beside a GPU's memory.
            if costs.has_vectors(target) and unravelled(item, summary.shape) is None:
                return False
            evaluations += _evaluations(own, access)
            walks_row = any(abs(term.factor) == 1 for term in item.others)
            is_strided |= any(abs(factor) > (_SHORT_ROW if walks_row else 1) for factor in item.factors[-1:])
    times = evaluations / math.prod(summary.grid)
    work = summary.size - len(summary.accesses) + _LOAD * (inputs - 1)
    if (is_strided and inputs > 1) or ((is_strided or is_link) and times > _ABOUT_ONCE):
        return False
    return times <= _ABOUT_ONCE or ((summary.is_flat or times < 3) and (times - 1) * max(work, 0.5) <= _ROUND_TRIP)


def _is_large(address: Address) -> bool:
    """Whether each item has elements of its own. Those that are broadcast stay in cache."""
    return all(address.factors) or bool(address.others)


def _evaluations(summary: Summary, access: Access) -> int:
    """About how often a launch makes an access. Groups often leave items idle, so there each index counts once."""
    _, axes, others = access.address
    if summary.kernel.group:
        return math.prod(high - low + 1 for factor, low, high in (*axes, *others) if factor)
    return math.prod([*(high - low + 1 for _, low, high in axes), *access.trips])


def _can_take(consumer: Stage, producer: Stage, output: Allocation) -> bool:
    summary = consumer.summary
    if summary is None or not math_agrees(summary.math, producer.known.math):
        return False
    shared = consumer.addresses.keys() & producer.addresses.keys()
    written = producer.uses[output].overwrites
    return (
        all(consumer.element(each) is producer.element(each) for each in shared)
        and _WHOLE.holds(all(any(each.covers(box) for each in written) for box in consumer.uses[output].reads))
        and len(consumer.slots) + len(producer.slots) <= costs.MOST_BUFFERS
        and len(summary.used_fields) + len(producer.known.used_fields) <= costs.MOST_SCALARS
    )


def _inlined(producer: Stage, output: Allocation, consumer: Stage, target: Target) -> Stage:
    def bases_of(stage: Stage) -> list[int]:
        return [at for at, base in enumerate(stage.known.bases) if stage.slots[base.slot] is output]

    binder, (store,), summary = Binder(), producer.addresses[output], consumer.known
    inner = binder.piece(producer, dict.fromkeys(bases_of(producer)))
    places = {at: Recomputed(inner, consumer.bases[at] - store.start) for at in bases_of(consumer)}
    origins = consumer.origins if target.debug else tuple(sorted({*producer.origins, *consumer.origins}))
    grid = summary.shape or (1,) if summary.is_flat else summary.grid
    made = binder.stage([binder.piece(consumer, places)], grid, origins, consumer if consumer.may_fault else None)
    assert made.code is not None
    return dataclasses.replace(made, summary=summary_of(made.code, made.fields))
