"""Grouping: how many launches run together, which temporaries are folded, and the sizes of bands and strips.

A group grows from its last launch backwards, for as long as that pays. Nothing here decides what is legal, except which
memory may be folded.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anabranch.programs.fusion.rules import Rule
from anabranch.programs.fusion.tiling import footprints
from anabranch.programs.fusion.tiling.footprints import Footprint, Ints
from anabranch.programs.fusion.tiling.placement import BANDS, SERIAL, Placed, Placer, Runs, Version
from anabranch.programs.fusion.tiling.tasks import Launch, Strips

_SHORTEST_CUT = 8
"""A group of fewer launches is not cut just for outgrowing the cache."""
_LONGEST = 64
"""The length at which a group ends, once no temporary is alive."""
_FINEST_STRIPS = 1 << 12
_BARRIER_SECONDS = 2e-6
_SAVED_SECONDS_PER_BYTE = 0.05e-9
_MOST_WASTE = 0.15
"""The most that a launch may lose to repeated work and to idle threads, as a fraction of its time."""
_SPARE_WASTE = 0.02
"""What may be lost where little is gained: for more bands than threads, or on memory that is in the shared cache."""
_SHARED_CACHE_BYTES = 16 << 20
_MOST_BANDS_PER_THREAD = 8
_SHORTEST_BAND_SECONDS = 50e-6

_BORN = Rule("tile-births", "Folded memory holds nothing from before its group")
_DEAD = Rule("tile-deaths", "Folded memory holds nothing that is needed after its group")
_SHARED = Rule("tile-atomics", "Memory on which there are atomics is not folded, since each task has its own window")


class Member(NamedTuple):
    """A step as far as its plan depends on it. Memory is numbered in the order in which the group meets it."""

    footprint: Footprint
    memories: tuple[int | None, ...]
    """That of each slot, or None if the slot is unused."""
    born: frozenset[int]
    dead: frozenset[int]
    """With `born`, as in `Lifetimes`, of memory that may be folded."""
    seconds: float
    is_small: bool


Members = Callable[[int], Member | None]
"""The member at each position from the end of a group, or None where the group must stop."""


class Plan(NamedTuple):
    """How to run the launches of a group."""

    memories: Sequence[Sequence[Hashable]]
    """For each launch in order, the memory in each slot: a `Version` if it is folded."""
    windows: Sequence[Version]
    phases: Sequence[Sequence[Ints]]
    """The rows of each task of each phase."""
    scratch_bytes: int
    strips: int


class _Versions:
    """Follows the lives of folded memory, from the last launch to the first."""

    def __init__(self, unfolded: set[int]) -> None:
        self._real = set(unfolded)
        self.alive: dict[int, Version] = {}
        """The versions whose births are yet to come."""

    def memories(self, member: Member, position: int) -> list[Hashable]:
        for memory in member.memories:
            if memory is not None and memory not in self.alive:
                # Memory that later launches keep in place passes through the cache anyway.
                if memory not in self._real and (memory in member.dead or _DEAD.holds(False)):
                    self.alive[memory] = Version(memory, position)
                else:
                    self._real.add(memory)
        found: list[Hashable] = [None if each is None else self.alive.get(each, each) for each in member.memories]
        for memory in member.born:
            self.alive.pop(memory, None)
        return found


class _Entry(NamedTuple):
    """A launch in a group, and the state of the group if it began there."""

    launch: Launch
    member: Member
    overhead: float
    """The seconds of its pieces that are repeated, or that are outside the bands."""
    to_unfold: set[int]
    alive: dict[int, int]
    """The bytes of each folded memory that is not yet born."""
    skew_bytes: float
    """About how many bytes the launches' leads keep in cache."""


class Planner:
    """Makes plans for one device. With `is_eager`, it tiles all that it legally can, in the smallest strips."""

    def __init__(self, threads: int, cache_bytes: int, is_eager: bool = False) -> None:
        self._threads, self._cache_bytes, self._is_eager = threads, cache_bytes, is_eager
        self._overlaps = functools.cache(footprints.overlaps)

    def in_sequence(self, members: Members) -> Plan | None:
        """The plan that runs small steps whole, one after another, if there are several."""
        following: Iterator[Member | None] = map(members, range(3 if self._is_eager else 4 * _LONGEST))
        run, unfolded = list(itertools.takewhile(bool, following)), set[int]()
        while len(run) > 1:
            versions, once = _Versions(unfolded), Runs(*np.zeros((3, 1), np.int64))
            launches = [Launch(m.footprint, versions.memories(m, at), once) for at, m in enumerate(run) if m][::-1]
            strips = Strips(launches, 1)
            large = {v.memory for v, window in strips.windows.items() if window.nbytes > self._cache_bytes // 4}
            if not large and _BORN.holds(not versions.alive):
                return _plan(launches, strips, np.array([SERIAL]), 1)
            unfolded |= large | versions.alive.keys()
        return None

    def in_tiles(self, members: Members) -> Plan | None:
        """The plan for as many of the members as are worth tiling together, if any are."""
        bands, unfolded, longest = 3 if self._is_eager else max(self._threads, 2), set[int](), math.inf
        while True:
            entries = self._grown(members, bands, unfolded, longest)
            if not _is_worth_tiling(entries):
                return None
            problems = set[int]().union(*(entry.to_unfold for entry in entries))
            if not problems:
                longest = len(entries)
                problems = self._oversized(entries) if _BORN.holds(not entries[-1].alive) else set(entries[-1].alive)
            if not problems:
                break
            unfolded |= problems
        if (more := bands * self._spare_bands(entries, bands)) > bands:
            finer = self._grown(members, more, unfolded, longest, is_settled=True)
            if len(finer) == longest and not any(entry.to_unfold for entry in finer) and not self._oversized(finer):
                entries, bands = finer, more
        launches = [entry.launch for entry in entries[::-1]]
        count = self._strip_count(launches, bands)
        return _plan(launches, Strips(launches, count), Placer(bands, self._overlaps).phases, count)

    def _grown(
        self, members: Members, bands: int, unfolded: set[int], longest: float, is_settled: bool = False
    ) -> list[_Entry]:
        """The launches that pay, last first, if all that dies among them is folded except for `unfolded`."""
        placer, versions, entries = Placer(bands, self._overlaps), _Versions(unfolded), list[_Entry]()
        leads: dict[Hashable, tuple[float, float, int]] = {}
        skew, is_spent = 0.0, False
        while len(entries) < longest and (member := members(len(entries))):
            footprint, memories = member.footprint, versions.memories(member, len(entries))
            if (placed := placer.place(footprint, memories, member.is_small)) is None:
                break
            for accesses in footprint.accesses if not member.is_small else ():
                least, most, nbytes = leads.get(memories[accesses.slot], (placed.lead, placed.lead, 0))
                now = min(least, placed.lead), max(most, placed.lead), max(nbytes, accesses.nbytes)
                leads[memories[accesses.slot]] = now
                # A window also keeps about as much behind its reader as its writer is ahead.
                sides = 1 + isinstance(memories[accesses.slot], Version)
                skew += sides * ((now[1] - now[0]) * now[2] - (most - least) * nbytes)
            overhead, pays = self._judged(member, placed, placer, any(isinstance(m, Version) for m in memories))
            if not (self._is_eager or is_settled or (pays and skew <= 4 * self._cache_bytes)):
                is_spent = len(entries) >= 2 * _SHORTEST_CUT
                break
            alive = {memory: leads.get(version, (0, 0, 0))[2] for memory, version in versions.alive.items()}
            launch = Launch(footprint, memories, placed.runs)
            entries.append(_Entry(launch, member, overhead, _to_unfold(launch, placed.is_legal), alive, skew))
            is_full = len(entries) >= _LONGEST or (len(entries) >= _SHORTEST_CUT and skew > self._cache_bytes / 2)
            is_spent = len(entries) >= 2 * _SHORTEST_CUT and skew > self._cache_bytes and len(alive) == 1
            if longest == math.inf and (is_spent or (is_full and not alive)):
                break
            is_spent = False
        return self._cut(entries) if is_spent and entries[-1].alive else entries

    def _judged(self, member: Member, placed: Placed, placer: Placer, is_folded: bool) -> tuple[float, bool]:
        """A placed launch's overhead, and whether it gains more than it loses."""
        cuts, runs = member.footprint.cuts, placed.runs
        shares = np.bincount(runs.task, np.diff(cuts)[runs.piece] / cuts[-1], len(placer.phases))
        phases = [shares[placer.phases == phase] for phase in range(BANDS + 1)]
        waste = sum(max(each.max() * self._threads, each.sum()) for each in phases) - 1
        early = shares.sum() - phases[BANDS].sum()
        nbytes = sum(each.nbytes for each in member.footprint.accesses)
        most = _MOST_WASTE if is_folded or nbytes > _SHARED_CACHE_BYTES else _SPARE_WASTE
        gain = _BARRIER_SECONDS + min(most * member.seconds, _SAVED_SECONDS_PER_BYTE * nbytes)
        overhead = (shares.sum() - 1 + early) * member.seconds
        return overhead, member.is_small or (waste * member.seconds <= gain and early <= 0.5)

    def _cut(self, entries: list[_Entry]) -> list[_Entry]:
        """The end of a chain that is too long, as far as fits in the cache, and cut where the least must be stored."""
        fitting = max(sum(entry.skew_bytes <= self._cache_bytes / 4 for entry in entries), _SHORTEST_CUT)
        return entries[: min(range(fitting, fitting // 2, -1), key=lambda n: sum(entries[n - 1].alive.values()))]

    def _oversized(self, entries: Sequence[_Entry]) -> set[int]:
        """The folded memory whose window would not be much smaller than itself, as when it is used at both ends."""
        launches = [entry.launch for entry in entries[::-1]]
        sizes = {each.memories[a.slot]: a.nbytes for each in launches for a in each.footprint.accesses}
        limits = {
            memory: min(max(size // 4, self._cache_bytes // 8), 4 * self._cache_bytes) for memory, size in sizes.items()
        }
        windows = Strips(launches, _FINEST_STRIPS).windows
        return {version.memory for version, window in windows.items() if window.nbytes > limits[version]}

    def _spare_bands(self, entries: Sequence[_Entry], bands: int) -> int:
        """The factor by which there had best be more bands."""
        if self._is_eager or self._threads == 1:
            return 1
        seconds, overhead = sum(entry.member.seconds for entry in entries), sum(entry.overhead for entry in entries)
        # There is one seam fewer than there are bands.
        affordable = (1 + (bands - 1) * _SPARE_WASTE * seconds / max(overhead, 1e-12)) / bands
        return int(min(affordable, seconds / bands / _SHORTEST_BAND_SECONDS, _MOST_BANDS_PER_THREAD))

    def _strip_count(self, launches: Sequence[Launch], bands: int) -> int:
        """Enough strips to stay in cache, but few enough that sliding the windows is a small part of the work."""
        if self._is_eager:
            return 4 * bands
        sizes = {each.memories[a.slot]: a.nbytes for each in launches for a in each.footprint.accesses}
        real = sum(nbytes for memory, nbytes in sizes.items() if not isinstance(memory, Version))
        halos, count = Strips(launches, _FINEST_STRIPS).scratch_bytes, 16 * bands
        folded = (Strips(launches, count).scratch_bytes - halos) * count
        strip_bytes = min(max(self._cache_bytes / 4, 4 * halos), max(2 * self._cache_bytes - halos, halos))
        return bands * max(round(max(real, folded) / strip_bytes / bands), 1)


def _to_unfold(launch: Launch, is_legal: bool) -> set[int]:
    """The folded memory that a launch cannot use as such. If it is not legal, that is first what it writes."""

    def folded(slots: Iterable[int]) -> set[int]:
        return {each.memory for slot in slots if isinstance(each := launch.memories[slot], Version)}

    atomic = folded(launch.footprint.atomic_slots)
    found = set() if _SHARED.holds(not atomic) else atomic
    if not is_legal:
        written = folded(each.slot for each in launch.footprint.accesses if each.writes)
        found |= written or folded(range(len(launch.memories)))
    return found


def _is_worth_tiling(entries: Sequence[_Entry]) -> bool:
    """Whether several of the launches are not small, and any two use the same memory."""
    launches = [entry.launch for entry in entries]
    uses = [memory for each in launches for memory in {each.memories[a.slot] for a in each.footprint.accesses}]
    return sum(not entry.member.is_small for entry in entries) > 1 and len(set(uses)) < len(uses)


def _plan(launches: Sequence[Launch], strips: Strips, phases: Ints, count: int) -> Plan:
    by_phase = itertools.groupby(strips.tasks().items(), lambda item: phases[item[0]])
    tasks = [[rows for _, rows in each] for _, each in by_phase]
    return Plan([each.memories for each in launches], list(strips.windows), tasks, strips.scratch_bytes, count)
