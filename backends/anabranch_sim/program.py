"""A loaded kernel, with all that can be worked out once instead of at each launch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from anabranch.spi import ir
from anabranch_sim.lanes import LaneSet, Varying

Instruction: TypeAlias = tuple[Any, Callable[[LaneSet], Varying] | None]
"""A statement and, if it is a pure operation, the function that computes it."""

_MOST_LANES = 1 << 14  # Beyond this, values fall out of the processor's cache.
_MOST_ELEMENTS = 1 << 23  # This bounds the host memory that a batch's values and its own arrays take.
_MOST_CONTENDING_LANES = 32  # Of lanes that retry a compare-and-swap in step, only one succeeds in each iteration.


class SimProgram:
    """A kernel prepared for the interpreter: each region as a list of instructions, with only `while` loops."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.group_size = math.prod(kernel.group or ())
        self.finding_site = next((n for n, site in enumerate(kernel.sites) if site.kind == "finding"), None)
        self.watched = self.finding_site is not None
        """Whether the kernel has a site for findings. Only then are races and unset reads reported."""
        self.instructions: dict[ir.Region, list[Instruction]] = {}
        self.constants: dict[ir.Value, Varying] = {}
        self.statements: list[ir.Statement] = []
        self._prepare(kernel.body)

        self.accesses = [statement for statement in self.statements if isinstance(statement, ir.Access)]
        self.access_numbers = {access: number for number, access in enumerate(self.accesses, 1)}
        self.changed = {access.memory for access in self.accesses if not isinstance(access, ir.Load)}
        self.breakpoints = [statement for statement in self.statements if isinstance(statement, ir.Breakpoint)]
        self.has_breakpoint = any(point.stops for point in self.breakpoints)
        self.sources: dict[ir.Access, list[ir.Load]] = {}
        """The loads whose unset elements each store would pass on, in a kernel that is not watched."""
        if not self.watched:
            self.sources = {store: list(_loads(store.value)) for store in self.accesses if isinstance(store, ir.Store)}
        self.batch_groups = self._batch_groups()

    def _prepare(self, region: ir.Region) -> None:
        instructions = self.instructions[region] = []
        self._note_constants(region.yields)
        for original in region.statements:
            statement = _as_while(original) if isinstance(original, ir.For) else original
            self.statements.append(statement)
            self._note_constants(statement.args)
            if isinstance(statement, ir.Access) and statement.subscript:
                self._note_constants(statement.subscript.indices)
            instructions.append((statement, _evaluator(statement) if isinstance(statement, ir.Op) else None))
            for inner in statement.regions:
                self._prepare(inner)

    def _note_constants(self, values: tuple[ir.Value, ...]) -> None:
        for value in values:
            if isinstance(value, ir.Const):
                self.constants[value] = value.type.dtype.type(value.value)

    def _batch_groups(self) -> int:
        """Returns how many groups run in lockstep. With no `group=`, each item is a group of its own."""
        if self.has_breakpoint:
            return 1
        private, shared = (
            sum(memory.size for memory in self.kernel.memories if memory.space is space)
            for space in (ir.Space.PRIVATE, ir.Space.SHARED)
        )
        elements = (len(self.statements) + private + 1) * self.group_size + shared
        swaps = any(isinstance(access, ir.Atomic) and access.kind == "cas" for access in self.accesses)
        return max(
            min((_MOST_CONTENDING_LANES if swaps else _MOST_LANES) // self.group_size, _MOST_ELEMENTS // elements), 1
        )


def _evaluator(op: ir.Op) -> Callable[[LaneSet], Varying]:
    function = ir.evaluator(op)
    match op.args:
        case (a,):
            return lambda lanes: function(lanes[a])
        case (a, b):
            return lambda lanes: function(lanes[a], lanes[b])
    return lambda lanes: function(*[lanes[arg] for arg in op.args])


def _as_while(loop: ir.For) -> ir.While:
    """Returns the same loop, with its counter and whether it may go on as two more carried values."""
    builder = ir.Builder()
    going, true = ir.Variable(ir.Type.BOOL), ir.Const(True, ir.Type.BOOL)
    with builder.inside() as head:
        in_range = builder.lt(loop.counter, loop.stop)
        head.yields = (in_range if loop.proceed is None else builder.and_(in_range, going),)
    with builder.inside(ir.Region(list(loop.body.statements))) as body:
        body.yields = (*loop.body.yields, builder.add(loop.counter, 1), loop.proceed or true)
    rewritten = ir.While((*loop.carried, loop.counter, going), (*loop.inits, loop.start, true), head, body)
    rewritten.results = loop.results
    return rewritten


def _loads(value: ir.Value) -> Iterator[ir.Load]:
    """Yields the loads that a value is computed from by pure operations."""
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        if isinstance(value, ir.Load):
            yield value
        elif isinstance(value, ir.Op):
            pending += set(value.args) - seen
            seen.update(value.args)
