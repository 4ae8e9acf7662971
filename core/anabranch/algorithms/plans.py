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
from anabranch.frontend import Dependency
from anabranch.kernels.compiled import specialisation_of
from anabranch.kernels.launch import Launch
from anabranch.kernels.launcher import listed
from anabranch.runtime.arrays import views
from anabranch.runtime.arrays.array import VIEW_ATTRIBUTE, Array, array_of, view_of
from anabranch.runtime.arrays.transfers import settle_spans
from anabranch.runtime.arrays.views import View
from anabranch.runtime.base.drivers import is_host_addressed
from anabranch.runtime.base.guarded_exit import guarded
from anabranch.runtime.handles.devices import pool_of
from anabranch.runtime.memory import host_borrows
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.allocation import Allocation
from anabranch.runtime.scheduling.commands import Command, LoadedKernel
from anabranch.runtime.scheduling.inline import run_inline
from anabranch.runtime.scheduling.recording import Recording
from anabranch.runtime.scheduling.submission import submit
from anabranch.runtime.scheduling.timelines import Work
from anabranch.spi import AddressedDriver, CopyCommand

Plan: TypeAlias = Callable[..., Array | None]
"""A function of a call's context and arrays. It returns the result, or does nothing and returns None."""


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
        self.dependencies: list[Dependency] = []
        """The values that a user's function has had compiled in."""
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
        found = specialisation_of(launch.compile(*args)).dependencies
        trace.dependencies += [each for each in found if not _is_ours(each.holder)]


def _is_ours(holder: object) -> bool:
    """Whether a function, a class or a module's globals are of this package, and so never change."""
    module = holder.get("__name__") if type(holder) is dict else getattr(holder, "__module__", None)
    return isinstance(module, str) and module.startswith(f"{__package__}.")


def _lease_of(allocation: Allocation) -> Any:
    return allocation.lease()


def make_plan(run: Callable[[Sequence[Array]], Array], operands: Sequence[View], on_host: bool) -> Plan | None:
    """The plan of a call, or None if it waits or prints. `run` makes the call on arrays like these, which lie apart.

    The call is traced again with each operand moved by one element, which shows how the parameters follow its offset.
    With `on_host`, the one operand is borrowed, and the plan is for NumPy's arrays like its owner.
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
    return _PlanWriter(traces, result, on_host).finish()


class _PlanWriter:
    """Writes a plan. Memory `n` has the buffer `b{n}` and the span `s{n}`, and may have a lease `l{n}` and a view."""

    def __init__(self, traces: list[Trace], result: View, on_host: bool) -> None:
        self.trace, *moved = traces
        self.moved = [] if on_host else moved  # NumPy's arrays of one layout differ in their buffers instead.
        self.on_host = on_host
        self.result, self.returned = result, traces[-1].memories[result.span[0]]
        self.operands = range(len(self.trace.operands))
        self.lines = [f"def plan(context, {', '.join(f'a{number}' for number in self.operands)}):"]
        self.namespace: dict[str, Any] = {"__name__": __name__}
        self.positions = itertools.count()

    def constant(self, value: object) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def require(self, *conditions: str) -> None:
        self.lines.append(f"if not ({' and '.join(conditions)}): return None")

    def finish(self) -> Plan:
        name, steps, n = self.constant, self.trace.steps, self.returned
        self.lines += [f"pool = {name(pool_of)}(context)", "engine = pool.engine"]
        fresh = [f"{name(each.holds)}()" for each in self.trace.dependencies]
        self.require(f"engine.driver is {name(self.trace.engine.driver)}", "not engine.ended", *fresh)
        if self.on_host:
            self.borrow()
        else:
            self.take_arrays()
        self.lines.append(f"site = {name(user_site)}()")
        if n not in self.operands:
            shape, dtype = name(self.result.shape), name(self.result.dtype)
            self.take_view(n, f"{name(views.allocate)}(context, {shape}, {dtype}, made=site)")
            self.lines.append(f"b{n} = l{n}.buffer")
        self.submit_all({*self.operands, n})
        for m, operand in enumerate(self.trace.operands):
            if operand.signature.foreign and any(m in step.writes for step in steps):
                self.lines.append(f"if l{m}.allocation.on_write is not None: l{m}.allocation.on_write()")
        if self.on_host:
            self.lines.append(f"if not engine.wait_lightly(batch): {name(settle_spans)}(engine, (s0,), site)")
        self.lines.append(f"return a{n}" if n in self.operands else f"return {name(array_of)}(v{n})")
        exec(_compile(tuple(self.lines)), self.namespace)
        plan: Plan = self.namespace.pop("plan")
        return plan

    def take_view(self, n: int, view: str) -> None:
        self.lines += [f"v{n} = {view}", f"l{n}, s{n} = v{n}.storage.lease, v{n}.span"]

    def take_arrays(self) -> None:
        """Refuse arrays that are released, of several contexts, or not apart."""
        for n in self.operands:
            self.take_view(n, f"a{n}.{VIEW_ATTRIBUTE}")
        conditions = [f"l{n}.engine is engine" for n in self.operands]
        for m, n in itertools.combinations(self.operands, 2):
            conditions.append(f"l{m} is not l{n}")
            if self.trace.operands[m].signature.foreign:
                conditions.append(f"not {self.constant(views.overlap)}(v{m}, v{n})")
        self.require(*conditions)
        self.lines += [f"b{n} = l{n}.buffer" for n in self.operands]

    def borrow(self) -> None:
        """Use a NumPy array in place, if it is aligned and no flow is open."""
        name, (view,), driver = self.constant, self.trace.operands, self.trace.engine.driver
        assert isinstance(driver, AddressedDriver)
        nbytes = name(view.span[2] - view.span[1])
        self.lines.append(f"start = a0.ctypes.data - {name(view.byte_offset)}")
        self.require(f"not start % {view.dtype.itemsize}", f"(loan := {name(host_borrows.lend)}(pool, a0)) is not None")
        self.lines.append(f"s0, b0 = (loan, start, start + {nbytes}), {name(driver.borrow)}(start, {nbytes})")
        self.require(f"{name(host_borrows.clear_the_way)}(pool, (s0,), ())")

    def submit_all(self, kept: set[int]) -> None:
        """Submit the steps. Scratch memory is held from its first use to its last."""
        live, last_uses = set(kept), {n: at for at, step in enumerate(self.trace.steps) for n in step.buffers}
        for at, step in enumerate(self.trace.steps):
            for n in sorted({*step.buffers} - live):
                nbytes = self.constant(self.trace.sizes[n - len(self.operands)])
                self.lines.append(f"l{n} = pool.lease(context, {nbytes})")
                self.lines.append(f"b{n}, s{n} = l{n}.buffer, (l{n}.allocation, 0, {nbytes})")
                live.add(n)
            self.submit(step)
            self.lines += [f"del l{n}" for n in sorted({*step.buffers} - kept) if last_uses[n] == at]

    def submit(self, step: _Step) -> None:
        reads, writes = (listed(f"s{n}" for n in numbers) for numbers in (step.reads, step.writes))
        name, command, first = self.constant, self.constant(step.command), ""
        if step.grid is None:
            ends = ", ".join(f"b{n}, {self.number(None)}" for n in step.buffers)
            self.lines.append(f"args = {name(CopyCommand)}({ends}, {name(step.nbytes)})")
        else:
            buffers, params = listed(f"b{n}" for n in step.buffers), self.number(step.nbytes)
            self.lines.append(f"args = grid, buffers, params = {name(step.grid)}, {buffers}, {params}")
            if is_host_addressed(self.trace.engine.driver) and type(step.command) is LoadedKernel and not self.on_host:
                first = f"if not {name(run_inline)}(engine, {command}, {writes}, site, grid, buffers, params): "
        self.lines.append(f"{first}batch = {name(submit)}(engine, {command}, {reads}, {writes}, site, args)")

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
