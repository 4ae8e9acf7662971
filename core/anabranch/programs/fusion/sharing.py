"""Lends a chain's results to its temporaries, so that one too long for a kernel still needs no more memory."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from anabranch import ir
from anabranch.programs.fusion.clustering import finest_shape
from anabranch.programs.fusion.liveness import Lifetimes
from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.stages import Stage
from anabranch.programs.steps import Program
from anabranch.runtime.scheduling.allocation import Allocation, Span, Spans
from anabranch.transforms.addresses import Address, Shape, items_may_meet

_MOST_LENDERS = 16

_READS_FIRST = Rule("loads-first", "A launch reads one array and writes another in its place only if it loads first")
_UNUSED = Rule("lent-while-unused", "An array is lent only between its last read and the write that renews it")


class _Life(NamedTuple):
    """The uses of an array in a cluster, if each item uses just one element of it, which no other item does."""

    allocation: Allocation
    positions: list[int]
    address: Address
    element: ir.Type


def share_memory(
    program: Program, stages: Sequence[Stage], lives: Sequence[Lifetimes], cuts: Sequence[int]
) -> list[Stage]:
    """A cluster's stages, with temporaries that cross its cuts moved into arrays that are not in use meanwhile."""
    stages, found = list(stages), _lives(stages, finest_shape(stages))
    gaps: dict[Allocation, tuple[_Life, int, int, Stage]] = {}
    """For each array that can be lent: from which stage, until which, and the stage that then overwrites it."""
    temporaries = {at for at, uses, _, _ in found if at in lives[uses[0]].born and at in lives[uses[-1]].dead}
    for life in sorted(found, key=lambda life: (life.allocation in temporaries, -life.positions[-1])):
        allocation, first, last = life.allocation, life.positions[0], life.positions[-1]
        is_temporary = allocation in temporaries
        if is_temporary and bisect.bisect(cuts, first) == bisect.bisect(cuts, last):
            continue
        lenders = (gap for gap in gaps.values() if _fits(life, stages, *gap))
        if is_temporary and allocation in program.unseen and (gap := next(lenders, None)):
            lender, since, _, writer = gap
            span = next(span for span in writer.writes if span[0] is lender.allocation)
            for position in life.positions:
                stages[position] = _moved(stages[position], allocation, span, lender.address.start - life.address.start)
            gaps[lender.allocation] = lender, since, first, writer
        elif len(gaps) < _MOST_LENDERS:
            for before, position in zip([-1, *life.positions], life.positions, strict=False):
                if allocation in lives[position].born and allocation not in lives[position].dead:
                    gaps[allocation] = life, before, position, stages[position]
    return stages


def _lives(stages: Sequence[Stage], shape: Shape) -> list[_Life]:
    found: dict[Allocation, _Life] = {}
    irregular = set()
    for position, stage in enumerate(stages):
        for allocation, addresses in stage.addresses.items():
            address, *others = {each.over(stage.known.shape, shape) for each in addresses}
            life = found.setdefault(allocation, _Life(allocation, [], address, stage.element(allocation)))
            life.positions.append(position)
            if others or address != life.address or address.others or items_may_meet(address, address):
                irregular.add(allocation)
    return [life for allocation, life in found.items() if allocation not in irregular]


def _fits(life: _Life, stages: Sequence[Stage], lender: _Life, since: int, until: int, writer: Stage) -> bool:
    """Whether a temporary can live in an array that is unused from one stage until another."""
    first, last, nbytes = life.positions[0], life.positions[-1], life.element.nbytes
    if (life.element, life.address.axes) != (lender.element, lender.address.axes):
        return False
    box = lender.address.box(nbytes).moved(lender.allocation.base)
    is_after = since < first or (since == first and _hands_over(stages[first], lender.allocation))
    is_before = last < until or (last == until and _hands_over(stages[last], life.allocation))
    return _UNUSED.holds(is_after and is_before) and any(
        each.covers(box) for each in writer.uses[lender.allocation].overwrites
    )


def _hands_over(stage: Stage, outgoing: Allocation) -> bool:
    """Whether an item is done with an array by its first store: it has made all its loads, and never writes that."""
    accesses = stage.known.accesses
    is_load = [isinstance(statement, ir.Load) for statement in accesses]
    is_plain = not any(access.trips or isinstance(each, ir.Atomic) for each, access in accesses.items())
    is_only_read = not stage.uses[outgoing].writes
    return _READS_FIRST.holds(is_plain and is_load == sorted(is_load, reverse=True) and is_only_read)


def _moved(stage: Stage, allocation: Allocation, span: Span, distance: int) -> Stage:
    def spans(old: Spans) -> Spans:
        return tuple(span if each[0] is allocation else each for each in old)

    shifts = stage.shifts or (0,) * len(stage.slots)
    return dataclasses.replace(
        stage,
        step=None,
        slots=tuple(span[0] if each is allocation else each for each in stage.slots),
        shifts=tuple(
            distance if each is allocation else shift for each, shift in zip(stage.slots, shifts, strict=True)
        ),
        reads=spans(stage.reads),
        writes=spans(stage.writes),
    )
