"""Stages: the steps of a program as the fuser sees them, each with what its launch does to each array."""

from __future__ import annotations

import functools
import itertools
import math
import struct
import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from anabranch import ir
from anabranch.programs.fusion.memo import remembered
from anabranch.programs.fusion.rules import Rule
from anabranch.programs.steps import RECORDS, Program, Step
from anabranch.runtime.cache.compilation import compile_kernel
from anabranch.runtime.scheduling.allocation import Allocation, Span, Spans
from anabranch.runtime.scheduling.commands import KernelCode, LoadedKernel
from anabranch.transforms import boxes
from anabranch.transforms.addresses import Address
from anabranch.transforms.boxes import Box
from anabranch.transforms.specialising import is_watched, specialise, steering_fields
from anabranch.transforms.summaries import Footprint, Summary

_MOST_SHAPES = 24
"""The most shapes for which one kernel is analysed. Each may cost a compile, so the smallest of the rest are left."""
_ALIASED = "it uses memory that is also written under another name"
_COPIES_UNSET = "it is a copy, which on this device may read unset memory"

_APART = Rule("foreign-overlap", "Memory that is written has one name, so other libraries' arrays do not overlap")


@dataclass(frozen=True, eq=False)
class Stage:
    """A launch or a copy. Its `summary` is None if nothing is known of it but its spans, and `reason` says why."""

    step: Step | None
    """None if it has been rewritten, and is yet to be compiled."""
    summary: Summary | None
    slots: tuple[Allocation, ...]
    fields: tuple[Any, ...]
    reads: Spans
    writes: Spans
    origins: tuple[int, ...]
    reason: str = ""
    code: KernelCode | None = None
    shifts: tuple[int, ...] = ()
    """How many elements each slot's accesses have moved, if any has been put in another array's memory."""

    @property
    def known(self) -> Summary:
        """The summary, of a stage that has one."""
        assert self.summary is not None
        return self.summary

    @functools.cached_property
    def bases(self) -> tuple[int, ...]:
        """The value of each of the summary's bases."""
        fields, shifts = self.fields, self.shifts or (0,) * len(self.slots)
        return tuple([sum([fields[at] * by for at, by in terms], shifts[slot]) for slot, terms in self.known.bases])

    @functools.cached_property
    def addresses(self) -> dict[Allocation, dict[Address, bool]]:
        """Its addresses in each allocation, with their bases added, and whether it writes at each."""
        found: dict[Allocation, dict[Address, bool]] = {}
        for statement, (base, address, _, _) in self.known.accesses.items():
            own = found.setdefault(self.slots[self.known.bases[base].slot], {})
            address = Address(address.start + self.bases[base], address.axes, address.others)
            own[address] = own.get(address, False) or not isinstance(statement, ir.Load)
        return found

    @property
    def is_plain_copy(self) -> bool:
        """Whether it only copies bytes, to memory that nothing can read under another name."""
        return self.step is not None and self.step.kernel is None and self.reason != _ALIASED

    def element(self, allocation: Allocation) -> ir.Type:
        return self.known.kernel.abi.slots[self.slots.index(allocation)].element

    @functools.cached_property
    def uses(self) -> dict[Allocation, Footprint]:
        """The bytes that it may use of each allocation, counted as spans count them."""
        found: defaultdict[Allocation, tuple[list[Box], list[Box], list[Box]]] = defaultdict(lambda: ([], [], []))
        spanned: defaultdict[tuple[Allocation, int], list[Box]] = defaultdict(list)
        for use, spans in enumerate((self.reads, self.writes)):
            for allocation, start, stop in spans:
                spanned[allocation, use] += [boxes.interval(start, stop)] * (start < stop)
        if self.summary is None:
            for (allocation, use), whole in spanned.items():
                found[allocation][use].extend(whole)
            if self.is_plain_copy:
                found[self.slots[0]][2].extend(spanned[self.slots[0], 1])
        else:
            for base, value, footprint in zip(self.summary.bases, self.bases, self.summary.footprints, strict=True):
                allocation = self.slots[base.slot]
                distance = allocation.base + value * self.summary.kernel.abi.slots[base.slot].element.nbytes
                for use, relative in enumerate(footprint):
                    for box in relative:
                        box, whole = box.moved(distance), spanned[allocation, use]
                        is_inside = use == 2 or any(span.covers(box) for span in whole)
                        found[allocation][use].extend([box] if is_inside else whole)
        return {allocation: Footprint(*lists) for allocation, lists in found.items()}

    @property
    def may_fault(self) -> bool:
        return self.summary.may_fault if self.summary else self.step.may_fault if self.step else RECORDS in self.slots


def conflict(one: Stage | Step, other: Stage | Step) -> bool:
    """Whether the order of two pieces of work may matter."""
    pairs = itertools.chain(
        itertools.product(one.writes, (*other.reads, *other.writes)), itertools.product(one.reads, other.writes)
    )
    return any(itertools.starmap(_overlap, pairs))


def _overlap(one: Span, other: Span) -> bool:
    return max(one[1], other[1]) < min(one[2], other[2]) and one[0].accesses is other[0].accesses


class _Launch(NamedTuple):
    """A step as a launch of known code. Launches with the same `key` differ only in scalars and offsets."""

    code: KernelCode
    fields: tuple[Any, ...]
    key: Hashable


def stages_of(program: Program) -> list[Stage]:
    """A stage for each step. Launches of one kernel on arrays of the same shapes share a summary.

    An integer argument that decides an index or a branch is compiled in if they agree on it, and is else bounded.
    """
    aliased, elements = _aliased(program.steps), _elements(program.steps)
    launches = [_launch_of(step, program, aliased, elements) for step in program.steps]
    alike: defaultdict[Hashable, list[_Launch]] = defaultdict(list)
    for launch in launches:
        if isinstance(launch, _Launch):
            alike[launch.key].append(launch)
    shapes: defaultdict[ir.Kernel, int] = defaultdict(int)
    summaries = {}
    for key, each in sorted(alike.items(), key=lambda item: -len(item[1]) * _items(item[1][0])):
        code = each[0].code
        shapes[code.kernel] += 1
        if shapes[code.kernel] <= _MOST_SHAPES:
            summaries[key] = summary_of(code, each[0].fields, [launch.fields for launch in each])
    stages = []
    for step, launch in zip(program.steps, launches, strict=True):
        rest = step.reads, step.writes, step.origins
        if isinstance(launch, str) or launch.key not in summaries:
            reason = launch if isinstance(launch, str) else "it is launched on arrays of too many shapes"
            stages.append(Stage(step, None, step.slots, (), *rest, reason))
        else:
            stages.append(Stage(step, summaries[launch.key], step.slots, launch.fields, *rest, code=launch.code))
    return stages


def _items(launch: _Launch) -> int:
    return int(math.prod(launch.fields[: launch.code.kernel.ndim]))


class _Analyses:
    """What has been found out about one kernel. It holds no reference to the kernel's code, and lasts as long."""

    def __init__(self, code: KernelCode) -> None:
        kernel = code.kernel
        count = len(kernel.fields) - (kernel.fault_offset is not None)
        self.geometry = [at for at in range(count) if at not in code.offsets and at not in code.scalars]
        self.steering = sorted(steering_fields(kernel) & code.scalars)
        self.stops_for_user = any(isinstance(each, ir.Print | ir.Breakpoint) for each in kernel.body.walk())


_analyses: weakref.WeakKeyDictionary[KernelCode, _Analyses] = weakref.WeakKeyDictionary()


def _analyses_of(code: KernelCode) -> _Analyses:
    return _analyses.get(code) or _analyses.setdefault(code, _Analyses(code))


def summary_of(code: KernelCode, first: Sequence[Any], launches: Sequence[Sequence[Any]] = ()) -> Summary:
    """The summary for launches with fields like the first's. If they are given, it holds only for their scalars."""
    analyses = _analyses_of(code)
    known = {at: (first[at], first[at]) for at in analyses.geometry}
    for at in analyses.steering if launches else ():
        known[at] = min(each[at] for each in launches), max(each[at] for each in launches)
    grid = tuple(first[: code.kernel.ndim])
    return remembered((code, *known.values()), lambda: Summary(specialise(code.kernel, grid, known), grid))


def _launch_of(
    step: Step, program: Program, aliased: set[Allocation], elements: Mapping[Allocation, set[ir.Type]]
) -> _Launch | str:
    """The step as a launch that can be analysed, or else the reason why it is not one."""
    if not _APART.holds(aliased.isdisjoint(step.slots)):
        return _ALIASED
    if step.kernel is None:
        return _copy_as_launch(step, program, elements)
    if (code := step.kernel.code) is None:
        return "it is native source"
    analyses, log = _analyses_of(code), program.engine.print_log
    if analyses.stops_for_user or (log is not None and log.span[0] in step.slots):
        return "it prints, or has a breakpoint"
    if len(set(step.slots)) < len(step.slots):
        return "it uses one array as two dtypes"
    if program.engine.target.debug and step.reads and not is_watched(code.kernel):
        return _COPIES_UNSET
    if not code.kernel.optimise:
        return "it was compiled with the optimiser off"
    return _Launch(code, step.fields, (code, *[step.fields[at] for at in analyses.geometry]))


def _copy_as_launch(step: Step, program: Program, elements: Mapping[Allocation, set[ir.Type]]) -> _Launch | str:
    """A copy of bytes as a copy of the elements that the program's kernels see in them."""
    (target, start, stop), (source, first, _), device = step.writes[0], step.reads[0], program.engine.target
    element, *others = elements[target] | elements[source] or {ir.Type.U32}
    numbers = stop - start, start - target.base, first - source.base
    if device.debug:
        return _COPIES_UNSET
    is_plain = element is not ir.Type.BOOL or source in program.blank  # A load of a bool makes any byte 0 or 1.
    if others or not is_plain or target is source or any(number % element.nbytes for number in numbers):
        return "it copies bytes"
    fields = tuple(number // element.nbytes for number in numbers)
    code = _copy_code(element, "int64" in device.capabilities, fields[0] + max(fields[1:]) > ir.NARROW_LIMIT)
    return _Launch(code, fields, (code, fields[0]))


@functools.cache
def _copy_code(element: ir.Type, has_int64: bool, wide: bool) -> KernelCode:
    b = ir.KernelBuilder("copy", 1, wide=wide, index_type=ir.Type.I64 if has_int64 else ir.Type.I32)
    target, source = (b.buffer(name, element) for name in ("target", "source"))
    to, start = (b.add(b.field(name, b.index_type, (0, b.limit)), b.index[0]) for name in ("to", "from"))
    b.store(target, to, b.load(source, start))
    return KernelCode(b.finish(), frozenset({1, 2}), frozenset())


def _elements(steps: Iterable[Step]) -> Mapping[Allocation, set[ir.Type]]:
    found: defaultdict[Allocation, set[ir.Type]] = defaultdict(set)
    for step in steps:
        if step.kernel is not None and step.kernel.code is not None:
            for allocation, slot in zip(step.slots, step.kernel.abi.slots, strict=True):
                found[allocation].add(slot.element)
    return found


def _aliased(steps: Sequence[Step]) -> set[Allocation]:
    """The allocations that share bytes with another, where one of them is written. Only foreign memory does."""
    written = {span[0] for step in steps for span in step.writes}
    spans = {span for step in steps for span in (*step.reads, *step.writes) if span[1] < span[2]}
    ordered = sorted(spans, key=lambda span: (id(span[0].accesses), span[1]))
    clusters = (cluster for cluster in _overlapping(ordered) if len(cluster) > 1 and not cluster.isdisjoint(written))
    return set().union(*clusters)


def _overlapping(ordered: Iterable[Span]) -> Iterator[set[Allocation]]:
    """The allocations of each run of spans that overlap."""
    cluster: set[Allocation] = set()
    space, end = None, 0
    for allocation, start, stop in ordered:
        if allocation.accesses is not space or start >= end:
            yield cluster
            cluster, space, end = set(), allocation.accesses, stop
        cluster.add(allocation)
        end = max(end, stop)
    yield cluster


_loaded: weakref.WeakKeyDictionary[KernelCode, weakref.WeakValueDictionary[Any, LoadedKernel]]
_loaded = weakref.WeakKeyDictionary()


def compiled(stage: Stage, program: Program) -> Step:
    """A stage that has code, as a launch of that code. It serves for a copy too."""
    code, engine = stage.code, program.engine
    assert code is not None
    known, kernel = _loaded.setdefault(code, weakref.WeakValueDictionary()), code.kernel
    if (loaded := known.get(engine.driver)) is None:
        binary = compile_kernel(kernel, program.backend, engine.target)
        loaded = known[engine.driver] = LoadedKernel(engine.driver, binary, kernel.abi, kernel.sites, code=code)
    params = struct.pack(kernel.abi.params_format, *stage.fields)
    grid = stage.fields[: kernel.ndim]
    return Step(loaded, grid, stage.slots, params, stage.reads, stage.writes, stage.origins, stage.may_fault)
