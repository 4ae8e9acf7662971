"""Writes the function that makes a call from a trace: guards, leases, one submission, and the result.

As in a launcher, nothing loops over the arguments. The buffers that it leases are numbered after those of the inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from anabranch.errors import user_site
from anabranch.kernels.launcher import function_of, listed
from anabranch.programs.functions import trees
from anabranch.programs.functions.inputs import InputWriter
from anabranch.programs.functions.sharing import share_buffers
from anabranch.programs.functions.submitting import CallReplay
from anabranch.programs.functions.tracing import Result, Trace, Variable
from anabranch.programs.steps import RECORDS
from anabranch.runtime.arrays.array import VIEW_ATTRIBUTE
from anabranch.runtime.arrays.storage import Storage
from anabranch.runtime.arrays.views import View, view_maker
from anabranch.runtime.handles.devices import pool_of
from anabranch.runtime.scheduling.allocation import Allocation, Spans
from anabranch.runtime.scheduling.inline import run_all_inline
from anabranch.runtime.scheduling.submission import submit

Call: TypeAlias = Callable[..., Any]
"""A function of `args` and `kwargs`. It returns the result, or does nothing and returns `MISSING`.

With a third argument, the values of its writer's `found`, it has no guards.
"""


class CallWriter(InputWriter):
    """Writes the call of a trace, whose program has been fused."""

    def __init__(self, trace: Trace, replay: CallReplay) -> None:
        super().__init__(trace)
        self.replay = replay
        self.storages: dict[Allocation, str] = {}
        """The storage of each new array that is returned."""
        self.shifts = {group.name: f"s{n}" for n, group in enumerate(trace.groups) if group.origin is not None}

    def finish(self, positional: int, keywords: list[str]) -> Call:
        """The call, which takes so many arguments by position, and then these by keyword."""
        trace = self.trace
        returned = [each.name for each in trace.leaves if type(each) is Variable and each.name not in self.namespace]
        self.found |= {variable: trace.watch.objects[variable] for variable in returned}
        self.guard_inputs()
        scratch = self.lease_buffers()
        if trace.work:
            self.run(scratch)
        self.body += [f"{variable}v.storage.release()" for variable in trace.released]
        self.body.append(f"return {self.result(trace.structure, iter(trace.leaves), {})}")
        other_keywords = f"[*kwargs] != {keywords!r}" if keywords else "kwargs"
        text = (
            "def call(args, kwargs, found):",
            "if found is None:",
            f"    if len(args) != {positional} or {other_keywords}: return MISS",
            "    try:",
            *(f"        {line}" for line in self.lines),
            "    except (AttributeError, KeyError, ValueError):",  # Something has been deleted.
            "        return MISS",
            f"else: {listed(self.found)} = found",
            *self.body,
        )
        return function_of(text, "<anabranch call>", self.namespace | {"__name__": __name__}, (None,))

    def lease_buffers(self) -> list[str]:
        """Lease the results and the temporaries. It returns a span for each buffer that a temporary uses."""
        trace, replay, name = self.trace, self.replay, self.constant
        if (records := replay.records) is not None:
            self.buffers[RECORDS], self.places[RECORDS] = f"{name(records)}.buffer", (name(records.allocation), "0")
        sizes = {at: nbytes for at, nbytes in replay.sizes.items() if at not in trace.kept}
        results = {each.name: each for each in trace.leaves if type(each) is Result and each.name in sizes}
        # A debugger tells of reads of memory that nothing has written, so it must see each array's own.
        capacities, places = share_buffers(replay.steps, sizes, results, reuse=not replay.engine.target.debug)
        first, lease = len(trace.groups), name(pool_of(trace.context).lease)
        for n, nbytes in enumerate(capacities, first):
            self.body.append(f"b{n} = (l{n} := {lease}(context, {name(nbytes)})).buffer")
        self.buffers |= {at: f"b{first + place}" for at, place in places.items()}
        for n, (at, result) in enumerate(results.items(), first):
            self.places[at], self.storages[at] = (f"l{n}.allocation", "0"), f"m{n}"
            self.body.append(f"m{n} = {name(Storage)}(l{n}, {result.readonly}, {name(result.made)})")
        lent = sorted({place for at, place in places.items() if at not in results})
        return [f"(l{first + place}.allocation, 0, {name(capacities[place])})" for place in lent]

    def run(self, scratch: list[str]) -> None:
        name, replay, inline = self.constant, self.replay, "(0, b'')"
        if replay.may_run_inline:
            launches = listed(
                f"({name(step.kernel.handle)}, {name(step.grid)}, {listed(map(self.buffers.__getitem__, step.slots))}, "
                f"{name(step.params)})"
                for step in replay.steps
                if step.kernel is not None
            )
            inline = f"{name(run_all_inline)}({self.engine}, {launches}, {name(replay.host_records)})"
        actual = ", ".join(f"{name(at)}: ({to}, {distance})" for at, (to, distance) in self.places.items())
        buffers = ", ".join(f"{name(at)}: {self.buffers[at]}" for at in replay.named)
        args = f"{name(replay.arguments_for)}({{{buffers}}}, {{{actual}}}, stopped)"
        reads, writes = listed(self.spans(replay.reads)), listed([*self.spans(replay.writes), *scratch])
        self.body.append(f"if (stopped := {inline}) is not None:")
        self.queue(f"{name(submit)}({self.engine}, {name(replay)}, {reads}, {writes}, {name(user_site)}(), {args})")

    def queue(self, submission: str) -> None:
        """Write the block for when the steps have not all run at once."""
        self.body.append(f"    {submission}")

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
            self.body.append(f"{variable} = {name(object.__new__)}({name(leaf.kind)})")
            self.body.append(f"{variable}.{VIEW_ATTRIBUTE} = {self.view(leaf)}")
        return made[id(leaf)]

    def view(self, result: Result) -> str:
        name, layout, kept = self.constant, self.constant(result.layout), self.trace.kept.get(result.name)
        if result.name in self.storages:
            return f"{name(view_maker(result.dtype, result.layout, result.readonly))}({self.storages[result.name]})"
        if result.name in self.shifts:
            layout += f"._replace(offset={layout}.offset + {self.shifts[result.name]} // {result.dtype.itemsize})"
        return f"{name(View)}({name(kept) if kept else f'{result.source}v.storage'}, {name(result.dtype)}, {layout})"
