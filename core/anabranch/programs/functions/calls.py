"""Writes the function that makes a call from a trace: guards, leases, and one submission.

As in a launcher, nothing loops over the arguments. An input `t` has the view `tv` and the lease `tl`. Memory `n` of the
program has the buffer `bn` and the lease `ln`, and begins `sn` bytes into that.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any, TypeAlias

from anabranch.errors import user_site
from anabranch.frontend import Dependency
from anabranch.kernels.launcher import listed, still_holds
from anabranch.programs.functions import trees
from anabranch.programs.functions.sharing import share_buffers
from anabranch.programs.functions.submitting import CallReplay
from anabranch.programs.functions.tracing import Group, Result, Trace, Variable
from anabranch.programs.steps import RECORDS, Program
from anabranch.runtime.arrays.array import VIEW_ATTRIBUTE, view_of
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.arrays.views import View
from anabranch.runtime.handles.devices import engine_of, pool_of, resolve
from anabranch.runtime.scheduling.allocation import Allocation, Spans
from anabranch.runtime.scheduling.inline import run_all_inline
from anabranch.runtime.scheduling.submission import submit

Call: TypeAlias = Callable[..., Any]
"""A function of `args` and `kwargs`. It returns the result, or does nothing and returns `MISSING`.

With a third argument, the values of `CallWriter.found`, it has no guards.
"""


class CallWriter:
    """Writes the call of a trace, whose program has been fused."""

    def __init__(self, trace: Trace, program: Program) -> None:
        self.trace, self.program, self.constant = trace, program, trace.watch.constant
        self.replay = CallReplay(trace.context, trace.work, program)
        self.guards, self.require, self.lines = trace.watch.lines, trace.watch.require, list[str]()
        self.found: dict[str, Any] = {"context": trace.context}
        """The variables that the guards leave, with their values in the call that was recorded."""
        self.buffers: dict[Allocation, str] = {}
        self.places: dict[Allocation, tuple[str, str]] = {}
        """For the memory that outlasts the call, its allocation, and what to add to the ends of a span."""
        self.results = [each for each in trace.leaves if type(each) is Result]

    def finish(self, positional: int, keywords: list[str]) -> Call:
        """The call, which takes so many arguments by position, and then these by keyword."""
        watch = self.trace.watch
        returned = [each.name for each in self.trace.leaves if type(each) is Variable]
        self.found |= {variable: watch.objects[variable] for variable in returned if variable not in watch.namespace}
        self.guard_inputs()
        for dependency in dependencies_of(self.trace):
            self.require(still_holds(dependency, self.constant))
        scratch = self.lease_buffers()
        self.run(scratch)
        self.lines += [f"{variable}v.storage.release()" for variable in self.trace.released]
        self.lines.append(f"return {self.result(self.trace.structure, iter(self.trace.leaves), {})}")
        other_keywords = f"[*kwargs] != {keywords!r}" if keywords else "kwargs"
        text = (
            "if found is None:",
            f"    if len(args) != {positional} or {other_keywords}: return MISS",
            "    try:",
            *(f"        {line}" for line in self.guards),
            "    except (AttributeError, KeyError, ValueError):",  # Something has been deleted.
            "        return MISS",
            f"else: {listed(self.found)} = found",
            *self.lines,
        )
        # Each call has its own copy of the code, since the interpreter tunes code to the globals that it runs with.
        return FunctionType(
            _compile(text).replace(), self.trace.watch.namespace | {"__name__": __name__}, None, (None,)
        )

    def guard_inputs(self) -> None:
        """Check that the arrays are alive, in this context, and share memory in the same way."""
        trace, name = self.trace, self.constant
        engine, grouped = name(self.program.engine), {each.variable for g in trace.groups for each in g.members}
        for variable, _ in trace.watch.inputs:
            if variable not in grouped:
                self.require(f"{variable}v.storage.lease.engine is not {engine}")
        for n, group in enumerate(trace.groups):
            self.guard_group(n, group)
        others = [lease for at, lease in trace.held.items() if at not in trace.recording.made_here]
        others = [lease for lease in others if lease not in [group.lease for group in trace.groups]]
        leases = [*(f"l{n}" for n in range(len(trace.groups))), *map(name, others)]
        if len(leases) > 4:
            self.require(f"len({{{', '.join(leases)}}}) == {len(leases)}")
        else:
            self.require(*(f"{first} is not {second}" for first, second in itertools.combinations(leases, 2)))
        hulls = {f"l{n}.allocation.base + s{n}": _hull(g) for n, g in enumerate(trace.groups) if g.lease.foreign}
        for at, lease in trace.held.items():
            if getattr(lease, "foreign", False):
                hulls[f"{name(at.base)}"] = (at.base, 0, lease.nbytes)
        if len(hulls) > 1:
            bases, ranges = [hull[0] for hull in hulls.values()], [hull[1:] for hull in hulls.values()]
            self.require(f"{name(_overlaps)}({listed(hulls)}, {name(ranges)}) == {name(_overlaps(bases, ranges))}")
        if trace.current is None:
            self.guards.append("context = l0.context")
        else:
            self.require(f"{name(engine_of)}(context := {name(resolve)}()) is {name(engine_of(trace.current))}")
            self.guards += ["context = l0.context"] * bool(trace.groups)
        self.require(f"not {engine}.ended")

    def guard_group(self, n: int, group: Group) -> None:
        name, lease = self.constant, group.lease
        views = {f"{variable}v": view_of(array) for variable, array in group.members}
        first, *rest = views
        self.found |= {**views, f"l{n}": lease, f"s{n}": group.origin or 0}
        self.require(
            f"(l{n} := {first}.storage.lease).engine is {name(self.program.engine)}",
            *(f"{v}.storage.lease is l{n}" for v in rest),
            *([f"l{n} is {name(lease)}"] if group.is_pinned else []),
            *(
                f"{a.variable} is not {b.variable}"
                for a, b in itertools.combinations(group.members[:16], 2)
                if view_of(a.array).layout == view_of(b.array).layout
            ),
        )
        self.buffers[group.name] = f"b{n}"
        distance = f"l{n}.allocation.base - {name(group.name.base)} + s{n}" if lease.foreign else f"s{n}"
        self.places[group.name] = f"l{n}.allocation", distance
        used = [
            slot.element.dtype.itemsize
            for step in self.trace.program.steps
            if step.kernel is not None
            for at, slot in zip(step.slots, step.kernel.abi.slots, strict=True)
            if at is group.name
        ]
        widest = max([*used, *(each.dtype.itemsize for each in self.results if each.name is group.name)], default=1)
        is_widened = widest > max(view.dtype.itemsize for view in views.values())
        if is_widened and lease.foreign:
            self.require(f"l{n}.allocation.base % {widest} == {lease.allocation.base % widest}")
        if group.origin is None:
            self.require(*(f"{v}.offset == {name(view.offset)}" for v, view in views.items()))
            self.guards.append(f"s{n} = 0")
            self.lines.append(f"b{n} = l{n}.buffer")
            return
        shifts = [
            f"{v}.offset * {view.dtype.itemsize} - {name(view.byte_offset - group.origin)}" for v, view in views.items()
        ]
        self.require(f"(s{n} := {shifts[0]}) >= 0", *(f"{shift} == s{n}" for shift in shifts[1:]))
        self.require(*[f"not s{n} % {widest}"] * is_widened)
        driver: Any = self.program.engine.driver
        moved = f"{name(driver.borrow)}({name(driver.address)}(l{n}.buffer) + s{n}, {name(_hull(group)[2])})"
        self.lines.append(f"b{n} = {moved} if s{n} else l{n}.buffer")

    def lease_buffers(self) -> list[str]:
        """Lease the results and the temporaries. It returns a span for each buffer that a temporary uses."""
        trace, program, name = self.trace, self.program, self.constant
        for at, lease in trace.held.items():
            if at in trace.recording.made_here:
                lease.context = None  # A copy of host data must not keep the context open.
            self.buffers[at], self.places[at] = f"{name(lease)}.buffer", (name(at), "0")
        if (records := self.replay.records) is not None:
            self.buffers[RECORDS], self.places[RECORDS] = f"{name(records)}.buffer", (name(records.allocation), "0")
        sizes = {at: nbytes for at, nbytes in program.sizes.items() if at not in trace.held and at not in trace.kept}
        results = list(dict.fromkeys(each.name for each in self.results if each.name in sizes))
        # A debugger tells of reads of memory that nothing has written, so it must see each array's own.
        capacities, places = share_buffers(program.steps, sizes, results, reuse=not program.engine.target.debug)
        first, lease = len(trace.groups), name(pool_of(trace.context).lease)
        for n, nbytes in enumerate(capacities, first):
            self.lines.append(f"b{n} = (l{n} := {lease}(context, {name(nbytes)})).buffer")
        self.buffers |= {at: f"b{first + place}" for at, place in places.items()}
        for n, at in enumerate(results, first):
            self.places[at] = f"l{n}.allocation", "0"
            result = next(each for each in self.results if each.name is at)
            self.lines.append(f"m{n} = {name(Storage)}(l{n}, readonly={result.readonly}, made={name(result.made)})")
        self.storages = {at: f"m{n}" for n, at in enumerate(results, first)}
        self.storages |= {at: name(storage) for at, storage in trace.kept.items()}
        lent = sorted({place for at, place in places.items() if at not in self.storages})
        return [f"(l{first + place}.allocation, 0, {name(capacities[place])})" for place in lent]

    def run(self, scratch: list[str]) -> None:
        name, replay, steps, engine = self.constant, self.replay, self.program.steps, self.program.engine
        if not self.trace.work:
            return
        for n, group in enumerate(self.trace.groups):
            if group.lease.foreign and any(span[0] is group.name for span in replay.writes):
                self.lines.append(f"if l{n}.allocation.on_write is not None: l{n}.allocation.on_write()")
        self.lines += [f"{name(at.on_write)}()" for at, _, _ in replay.writes if at in self.trace.held and at.on_write]
        actual = ", ".join(f"{name(at)}: ({to}, {distance})" for at, (to, distance) in self.places.items())
        args = f"{name(replay.arguments_for)}({listed(self.buffers[at] for at in replay.named)}, {{{actual}}}, stopped)"
        reads, writes = listed(self.spans(replay.reads)), listed([*self.spans(replay.writes), *scratch])
        queue = f"{name(submit)}({name(engine)}, {name(replay)}, {reads}, {writes}, {name(user_site)}(), {args})"
        inline = "(0, b'')"
        if replay.may_run_inline:
            launches = listed(
                f"({name(step.kernel.handle)}, {name(step.grid)}, {listed(map(self.buffers.__getitem__, step.slots))}, "
                f"{name(step.params)})"
                for step in steps
                if step.kernel is not None
            )
            inline = f"{name(run_all_inline)}({name(engine)}, {launches}, {name(replay.host_records)})"
        self.lines.append(f"if (stopped := {inline}) is not None: {queue}")

    def spans(self, spans: Spans) -> Iterator[str]:
        for at, start, stop in spans:
            if at in self.places:
                to, distance = self.places[at]
                yield f"({to}, {self.constant(start)} + {distance}, {self.constant(stop)} + {distance})"

    def result(self, node: trees.Node | None, leaves: Iterator[Any], made: dict[int, str]) -> str:
        """An expression for a part of the result. `made` has the variable of each array so far."""
        name = self.constant
        if node is not None:
            items = listed([self.result(child, leaves, made) for child in node.children])
            return items if node.kind is tuple else f"{name(trees.builder(node))}({items})"
        leaf = next(leaves)
        if type(leaf) is not Result:
            return leaf.name if type(leaf) is Variable else name(leaf)
        if id(leaf) not in made:
            made[id(leaf)] = variable = f"r{len(made)}"
            storage, layout = self.storages.get(leaf.name, f"{leaf.source}v.storage"), name(leaf.layout)
            for n, group in enumerate(self.trace.groups):
                if group.name is leaf.name and group.origin is not None:
                    offset = f"{name(leaf.layout.offset)} + s{n} // {leaf.dtype.itemsize}"
                    layout = f"{layout}._replace(offset={offset})"
            self.lines.append(f"{variable} = {name(object.__new__)}({name(leaf.kind)})")
            self.lines.append(f"{variable}.{VIEW_ATTRIBUTE} = {name(View)}({storage}, {name(leaf.dtype)}, {layout})")
        return made[id(leaf)]


def dependencies_of(trace: Trace) -> list[Dependency]:
    """The values that are compiled into the kernels that were launched."""
    kernels = dict.fromkeys(step.kernel for step in trace.program.steps if step.kernel is not None)
    found = {(id(each.holder), each.key, id(each.value)): each for kernel in kernels for each in kernel.watched}
    return list(found.values())


def _hull(group: Group) -> tuple[int, int, int]:
    """Where the group's named memory begins, and from there the bytes that bound its views."""
    base = group.lease.allocation.base + (group.origin or 0)
    spans = [view_of(each.array).span for each in group.members]
    return base, min(span[1] for span in spans) - base, max(span[2] for span in spans) - base


def _overlaps(bases: Sequence[int], ranges: Sequence[tuple[int, int]]) -> list[tuple[int, int, int]]:
    """The pairs of these ranges of other libraries' memory that overlap, each with the distance between them."""
    return [
        (m, n, bases[m] - bases[n])
        for m, n in itertools.combinations(range(len(bases)), 2)
        if bases[m] + ranges[m][0] < bases[n] + ranges[n][1] and bases[n] + ranges[n][0] < bases[m] + ranges[m][1]
    ]


@functools.lru_cache(maxsize=64)
def _compile(lines: tuple[str, ...]) -> CodeType:
    module = compile("\n    ".join(("def call(args, kwargs, found):", *lines)), "<anabranch call>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))
