"""Writes the first part of a call: it checks how the arrays share memory, and finds the buffer of each.

An input `t` has the view `tv`. Group `n` has the lease `ln` and the buffer `bn`, which begins `sn` bytes into that.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from typing import Any

from anabranch.kernels.launcher import listed, still_holds
from anabranch.programs.functions.guards import Guards
from anabranch.programs.functions.tracing import Group, Result, Trace
from anabranch.runtime.arrays.array import view_of
from anabranch.runtime.handles.devices import engine_of, resolve
from anabranch.runtime.scheduling.allocation import Allocation


class InputWriter(Guards):
    """The guards of a trace's watch, and after them those of its memory and its kernels."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace, self.lines, self.namespace = trace, list(trace.watch.lines), trace.watch.namespace
        self.engine = self.constant(trace.recording.engine)
        self.body: list[str] = []
        """The lines that follow the guards."""
        self.found: dict[str, Any] = {"context": trace.context}
        """The variables that the guards leave, with their values in the call that was recorded."""
        self.buffers: dict[Allocation, str] = {}
        self.places: dict[Allocation, tuple[str, str]] = {}
        """For the memory that outlasts the call, its allocation, and what to add to the ends of a span."""
        self.leases: list[str] = []
        self.addresses: dict[str, tuple[int, int, int]] = {}
        """For other libraries' memory, how a call finds where it begins, and its `Group.hull`."""
        self.written = {span[0] for work in trace.work for span in work[2]}
        self.widest: dict[Allocation, int] = collections.defaultdict(int)
        """The size of the largest element as which each memory is used, and to which it must be aligned."""
        uses = [(each.name, each.dtype) for each in trace.leaves if type(each) is Result]
        for step in trace.program.steps:
            slots = step.kernel.abi.slots if step.kernel is not None else ()
            uses += [(at, slot.element.dtype) for at, slot in zip(step.slots, slots, strict=False)]
        for at, dtype in uses:
            self.widest[at] = max(self.widest[at], dtype.itemsize)

    def guard_inputs(self) -> None:
        """Check that the arrays are alive, in this context, and share memory in the same way."""
        trace, name = self.trace, self.constant
        grouped = {each.variable for group in trace.groups for each in group.members}
        for variable, _ in trace.watch.inputs:
            if variable not in grouped:
                self.require(f"{variable}v.storage.lease.engine is not {self.engine}")
        for n, group in enumerate(trace.groups):
            self.buffers[group.name] = f"b{n}"
            self.guard_group(n, group)
        self.find_context()
        copies = set(trace.recording.made_here)
        for at, lease in trace.held.items():
            self.buffers[at], self.places[at] = f"{name(lease)}.buffer", (name(at), "0")
            self.leases += [name(lease)] * (at not in copies)
            if getattr(lease, "foreign", False):
                self.addresses[name(at.base)] = at.base, 0, lease.nbytes
            if at in self.written and at.on_write is not None:
                self.body.append(f"{name(at.on_write)}()")
        if len(self.leases) > 4:
            self.require(f"len({{{', '.join(self.leases)}}}) == {len(self.leases)}")
        else:
            self.require(*(f"{first} is not {second}" for first, second in itertools.combinations(self.leases, 2)))
        if len(hulls := list(self.addresses.values())) > 1:
            pairs = [(m, n, hulls[m][1:], hulls[n][1:]) for m, n in itertools.combinations(range(len(hulls)), 2)]
            then = _overlaps([hull[0] for hull in hulls], pairs)
            self.require(f"{name(_overlaps)}({listed(self.addresses)}, {name(pairs)}) == {name(then)}")
        self.require(f"not {self.engine}.ended", *(still_holds(each, name) for each in trace.dependencies))

    def find_context(self) -> None:
        if self.trace.current is not None:
            name, engine = self.constant, engine_of(self.trace.current)
            self.require(f"{name(engine_of)}(context := {name(resolve)}()) is {name(engine)}")
        self.lines += [f"context = {lease}.context" for lease in self.leases[:1]]

    def guard_group(self, n: int, group: Group) -> None:
        name, lease, widest = self.constant, group.lease, self.widest[group.name]
        views = {f"{variable}v": view_of(array) for variable, array in group.members}
        first, *rest = views
        self.found |= {**views, f"l{n}": lease, f"s{n}": group.origin or 0}
        self.leases.append(f"l{n}")
        self.require(
            f"(l{n} := {first}.storage.lease).engine is {self.engine}", *(f"{v}.storage.lease is l{n}" for v in rest)
        )
        if group.is_pinned:
            self.require(f"l{n} is {name(lease)}")
        if len({view.layout for view in views.values()}) < len(views):  # The function may ask whether `a is b`.
            self.require(f"len({{{', '.join(f'id({each.variable})' for each in group.members)}}}) == {len(views)}")
        self.places[group.name] = f"l{n}.allocation", f"s{n}"
        is_widened = widest > max(view.dtype.itemsize for view in views.values())
        if lease.foreign:
            self.places[group.name] = f"l{n}.allocation", f"l{n}.allocation.base + s{n} - {name(group.name.base)}"
            self.addresses[f"l{n}.allocation.base + s{n}"] = group.hull
            if is_widened:
                self.require(f"l{n}.allocation.base % {widest} == {lease.allocation.base % widest}")
            if group.name in self.written:
                self.body.append(f"if l{n}.allocation.on_write is not None: l{n}.allocation.on_write()")
        if group.origin is None:
            self.require(*(f"{v}.offset == {name(view.offset)}" for v, view in views.items()))
            self.lines.append(f"s{n} = 0")
            self.body.append(f"b{n} = l{n}.buffer")
            return
        shifts = [
            f"{v}.offset * {view.dtype.itemsize} - {name(view.byte_offset - group.origin)}" for v, view in views.items()
        ]
        self.require(f"(s{n} := {shifts[0]}) >= 0", *(f"{shift} == s{n}" for shift in shifts[1:]))
        if is_widened:
            self.require(f"not s{n} % {widest}")
        driver: Any = lease.engine.driver
        moved = f"{name(driver.borrow)}({name(driver.address)}(l{n}.buffer) + s{n}, {name(group.hull[2])})"
        self.body.append(f"b{n} = {moved} if s{n} else l{n}.buffer")


def _overlaps(bases: Sequence[int], pairs: Sequence[tuple[int, int, Any, Any]]) -> list[tuple[int, int, int]]:
    """The pairs of ranges of other libraries' memory that overlap, each with the distance between them."""
    found = []
    for m, n, (start, stop), (other_start, other_stop) in pairs:
        if other_start - stop < (distance := bases[m] - bases[n]) < other_stop - start:
            found.append((m, n, distance))
    return found
