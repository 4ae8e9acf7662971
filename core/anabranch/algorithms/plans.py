"""Plans: the work that a small call submits, recorded once and repeated for all calls with the same signature.

Choosing kernels and making views costs far more than a small call's launches. A plan is a generated function that does
neither: it leases the scratch memory, and submits commands whose parameters were packed when it was recorded.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, NamedTuple, Self, TypeAlias

from anabranch.errors import FlowError, user_site
from anabranch.kernels.compiled import specialisation_of
from anabranch.kernels.launch import Launch
from anabranch.kernels.specialisation import Specialisation
from anabranch.runtime.arrays import views
from anabranch.runtime.arrays.array import Array, array_of, view_of
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.handles.devices import pool_of
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.commands import Command
from anabranch.runtime.scheduling.recording import Recording
from anabranch.runtime.scheduling.submission import submit
from anabranch.runtime.scheduling.timelines import Work
from anabranch.spi import CopyCommand

Plan: TypeAlias = Callable[..., Array | None]
"""A function of a call's arrays, which returns its result, or None if it cannot take them and has done nothing."""


class _Step(NamedTuple):
    """A launch or a copy, less its offsets. Memories are numbered: first the operands, and then the new arrays."""

    command: Command
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    buffers: tuple[int, ...]
    grid: tuple[int, ...] | None
    """None for a copy."""
    nbytes: int
    """The size of a launch's parameter block, or of what is copied."""


class Trace(Recording):
    """The work of one call, which is recorded and never run."""

    def __init__(self, operands: Sequence[View]) -> None:
        super().__init__(operands[0].lease().engine, user_site())
        self.operands = operands
        self.steps: list[_Step] = []
        self.numbers: list[int] = []
        """All that may depend on the operands' offsets: each parameter block as one integer, and a copy's two ends."""
        self.sizes: list[int] = []
        """The bytes of each new array."""
        self.guards: list[Specialisation] = []
        """The kernels that a user's function is compiled into, which go stale when its globals change."""
        self.memories = {view.span[0]: number for number, view in enumerate(operands)}

    def __enter__(self) -> Self:
        current.enter(self, place=self.operands[0].storage.context, flow=self)
        return self

    @guarded
    def __exit__(self, *_details: object) -> None:
        self.stop()
        current.leave(self)

    def made(self, allocation: Allocation) -> None:
        self.memories[allocation] = len(self.memories)
        self.sizes.append(_lease_of(allocation).nbytes)

    def add(self, engine: object, work: Work) -> None:
        command, reads, writes, _, args = work
        if any(span[0] not in self.memories for span in (*reads, *writes)):
            raise FlowError("a plan cannot hold a launch that prints", code="not-recordable")
        held = {id(_lease_of(span[0]).buffer): self.memories[span[0]] for span in (*reads, *writes)}
        if isinstance(args, CopyCommand):
            grid, buffers, nbytes = None, (args.dst, args.src), args.nbytes
            self.numbers += args.dst_at, args.src_at
        else:
            grid, buffers, nbytes = args[0], args[1], len(args[2])
            self.numbers.append(int.from_bytes(args[2], "little"))
        read, written = (tuple({self.memories[span[0]]: 0 for span in spans}) for spans in (reads, writes))
        self.steps.append(_Step(command, read, written, tuple(held[id(each)] for each in buffers), grid, nbytes))


def depend_on(launch: Launch, args: Sequence[object]) -> None:
    """Make the plan that is being recorded, if any, last only while this launch would run the same code."""
    if isinstance(trace := current.recording(), Trace):
        trace.guards.append(specialisation_of(launch.compile(*args)))


def _lease_of(allocation: Allocation) -> Any:
    return allocation.lease()


def make_plan(run: Callable[[Sequence[Array]], Array], operands: Sequence[View]) -> Plan | None:
    """The plan of a call, or None if it waits or prints. `run` makes the call on arrays like these, which lie apart.

    The call is traced again with each operand moved by one element, which shows how the parameters follow its offset.
    """
    traces = []
    for moved in (None, *operands):
        given = [
            view.with_layout(view.layout._replace(offset=view.offset + 1)) if view is moved else view
            for view in operands
        ]
        try:
            with Trace(given) as trace:
                result = view_of(run(list(map(array_of, given))))
        except FlowError:
            return None
        traces.append(trace)
    if any(trace.steps != traces[0].steps or trace.sizes != traces[0].sizes for trace in traces):
        return None  # An index has come to need 64 bits.
    return _PlanWriter(traces, result).finish()


class _PlanWriter:
    """Writes a plan. Memory `n` has the lease `l{n}` and the span `s{n}`, and if it is an array, the view `v{n}`."""

    def __init__(self, traces: list[Trace], result: View) -> None:
        self.trace, *self.moved = traces
        self.result, self.returned = result, traces[-1].memories[result.span[0]]
        self.operands = range(len(self.trace.operands))
        self.lines = [f"def plan({', '.join(f'a{number}' for number in self.operands)}):"]
        self.namespace: dict[str, Any] = {"__name__": __name__}
        self.positions = itertools.count()

    def constant(self, value: object) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def finish(self) -> Plan:
        self.guard()
        steps, live = self.trace.steps, {*self.operands, self.returned}
        if self.returned not in self.operands:
            n, layout = self.returned, map(self.constant, (self.result.shape, self.result.dtype))
            self.lines.append(f"v{n} = {self.constant(views.allocate)}(l0.context, {', '.join(layout)})")
            self.lines.append(f"l{n}, s{n} = v{n}.storage.lease, v{n}.span")
        kept, last_uses = set(live), {number: at for at, step in enumerate(steps) for number in step.buffers}
        for at, step in enumerate(steps):
            for n in sorted({*step.buffers} - live):
                nbytes = self.constant(self.trace.sizes[n - len(self.operands)])
                self.lines.append(f"l{n} = {self.constant(pool_of)}(l0.context).lease(l0.context, {nbytes})")
                self.lines.append(f"s{n} = l{n}.allocation, 0, {nbytes}")
                live.add(n)
            self.submit(step)
            self.lines += [f"del l{n}" for n in sorted({*step.buffers} - kept) if last_uses[n] == at]
        for n in self.operands:
            if self.trace.operands[n].signature.foreign and any(n in step.writes for step in steps):
                self.lines.append(f"if l{n}.allocation.on_write is not None: l{n}.allocation.on_write()")
        n = self.returned
        self.lines.append(f"return a{n}" if n in self.operands else f"return {self.constant(array_of)}(v{n})")
        exec(_compile(tuple(self.lines)), self.namespace)
        plan: Plan = self.namespace.pop("plan")
        return plan

    def guard(self) -> None:
        """Refuse arrays that are released, of several contexts, or not apart."""
        for n in self.operands:
            self.lines += [f"v{n} = {self.constant(view_of)}(a{n})", f"l{n}, s{n} = v{n}.storage.lease, v{n}.span"]
        conditions = ["engine is not None", f"engine.driver is {self.constant(self.trace.engine.driver)}"]
        conditions += ["not engine.ended", *(f"l{n}.engine is engine" for n in self.operands[1:])]
        for m, n in itertools.combinations(self.operands, 2):
            conditions.append(f"l{m} is not l{n}")
            if self.trace.operands[m].signature.foreign:
                conditions.append(f"not {self.constant(views.overlap)}(v{m}, v{n})")
        conditions += [f"{self.constant(each.changed)}() is None" for each in dict.fromkeys(self.trace.guards)]
        self.lines += ["engine = l0.engine", f"if not ({' and '.join(conditions)}): return None"]
        self.lines.append(f"site = {self.constant(user_site)}()")

    def submit(self, step: _Step) -> None:
        reads, writes = ("".join(f"s{n}, " for n in numbers) for numbers in (step.reads, step.writes))
        buffers = [f"l{n}.buffer" for n in step.buffers]
        if step.grid is None:
            ends = ", ".join(f"{buffer}, {self.number(None)}" for buffer in buffers)
            args = f"{self.constant(CopyCommand)}({ends}, {self.constant(step.nbytes)})"
        else:
            args = f"({self.constant(step.grid)}, ({', '.join(buffers)},), {self.number(step.nbytes)})"
        command = self.constant(step.command)
        self.lines.append(f"{self.constant(submit)}(engine, {command}, ({reads}), ({writes}), site, {args})")

    def number(self, nbytes: int | None) -> str:
        """The text of the next of the trace's numbers, as so many bytes if that is given."""
        at = next(self.positions)
        number = self.trace.numbers[at]
        slopes = {n: slope for n, moved in enumerate(self.moved) if (slope := moved.numbers[at] - number)}
        base = number - sum(slope * self.trace.operands[n].offset for n, slope in slopes.items())
        text = " + ".join([self.constant(base), *(f"{self.constant(slopes[n])} * v{n}.offset" for n in slopes)])
        if nbytes is None:
            return text
        usual = [f"v{n}.offset == {self.constant(self.trace.operands[n].offset)}" for n in slopes] or ["True"]
        packed = self.constant(number.to_bytes(nbytes, "little"))
        return f"{packed} if {' and '.join(usual)} else ({text}).to_bytes({nbytes}, 'little')"


@functools.lru_cache(maxsize=64)
def _compile(lines: tuple[str, ...]) -> CodeType:
    return compile("\n    ".join(lines), "<anabranch plan>", "exec")
