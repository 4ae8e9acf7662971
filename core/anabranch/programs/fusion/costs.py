"""What merging costs: the launches that are faster apart, on each kind of device. Nothing here decides a result."""

from __future__ import annotations

import math

from anabranch import ir
from anabranch.programs.fusion.stages import Stage
from anabranch.spi import Target
from anabranch.transforms.summaries import Summary

MOST_BUFFERS = 16
MOST_SCALARS = 64
"""With the offsets, these fit in the 1,024 bytes of parameters that every device allows."""

_LONGEST_WINDOW = 17
"""The most iterations of a loop over memory. A backend has its own ways with longer ones, which merging would hide."""
_MOST_TAPS = 128
_MOST_PRIVATE_BYTES = 256
_FEW_ITEMS = 1 << 12, 16
_FEW_IN_A_GRAPH = 1 << 8, 16
"""On a processor, a step of a graph takes only tens of nanoseconds."""
_LIGHT = 16
"""The most statements that can lose their vectors, and still gain by saving a pass over memory."""
_FEW_ACCESSES = 3
_LONG = 64
_DIVISIONS = frozenset({ir.Opcode.SQRT, ir.Opcode.DIV})
_FUNCTION = 4
"""The latency of a maths function."""
_MOST_LATENCY = 4 * _FUNCTION
_PAST_THE_CACHE = 1 << 23


def why_alone(stage: Stage, target: Target) -> str:
    """Why a stage is never merged with another, or "" if it may be."""
    if (summary := stage.summary) is None:
        return stage.reason
    if summary.kernel.group:
        return "it has groups"
    for statement, access in summary.accesses.items():
        if max(access.trips, default=0) > _LONGEST_WINDOW or math.prod(access.trips) > _MOST_TAPS:
            return "it loops over long runs of elements"
        if isinstance(statement, ir.Atomic) and access.values and has_vectors(target):
            return "it has atomics on scattered elements"
    if summary.private_bytes > _MOST_PRIVATE_BYTES:
        return "it has large private arrays"
    return ""


def has_vectors(target: Target) -> bool:
    """Whether items are the lanes of a processor's vectors, as long as a compiler can make them so."""
    return not (target.lockstep or target.debug)


def makes_own_checks(target: Target) -> bool:
    """Whether the backend has checks of its own, which are far quicker than branches but end the whole item."""
    return "check" in target.operations and not target.debug


def spoils_vectors(summary: Summary, target: Target) -> bool:
    """Whether all that shares a kernel with this is likely to be slower.

    A backend that leaves its checks to the core leaves its vectors to a driver, and those give up at any loop.
    """
    if not has_vectors(target) or makes_own_checks(target):
        return has_vectors(target) and summary.has_checks
    return (
        summary.has_checks or bool(summary.kernel.group) or not summary.kinds.isdisjoint({ir.For, ir.While, ir.Atomic})
    )


def needs_vectors(summary: Summary, target: Target) -> bool:
    """Whether it has vectors when it runs alone, and does too much to do without."""
    is_heavy = summary.size > _LIGHT or (len(summary.accesses) > _FEW_ACCESSES and not makes_own_checks(target))
    return is_heavy and not is_small(summary, target) and not spoils_vectors(summary, target)


def is_long(summary: Summary, target: Target) -> bool:
    """Whether it fills a processor's registers by itself, and computes too much to gain by a pass less."""
    return summary.size > _LONG and has_vectors(target) and not is_small(summary, target)


def clash(one: Summary, other: Summary, target: Target) -> bool:
    """Whether one kernel for two launches would have worse vectors than each has alone."""
    return any(
        (needs_vectors(a, target) and spoils_vectors(b, target)) or (a.size > _LIGHT and is_long(b, target))
        for a, b in ((one, other), (other, one))
    )


def latency(summary: Summary, target: Target) -> int:
    """About how long an item waits for its slow operations, in divisions, if that matters.

    A processor hides such waits by overlapping several items, but only while the code for each is short.
    """
    if is_small(summary, target) or not has_vectors(target):
        return 0
    waits = (count * (_FUNCTION if each in ir.MATHS else each in _DIVISIONS) for each, count in summary.opcodes.items())
    return min(sum(waits), _FUNCTION)


def most_latency(summary: Summary, quick_stages: int) -> int:
    """The latency that a kernel may have in series, given what it saves on the stages that have none."""
    saved = _MOST_LATENCY if math.prod(summary.grid) >= _PAST_THE_CACHE else 2 * quick_stages
    return min(_FUNCTION + saved, _MOST_LATENCY)


def is_small(summary: Summary, target: Target) -> bool:
    """Whether its launch costs more than its items."""
    is_quick = has_vectors(target) and "graphs" in target.capabilities
    return math.prod(summary.grid) <= summary.kernel.threshold(*(_FEW_IN_A_GRAPH if is_quick else _FEW_ITEMS))
