"""Loop fission at barriers: splits a group kernel into scalar code for the group and parallel regions for its items.

A value that outlives its parallel region is recomputed where that is cheap, and otherwise spilled to shared memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.group_reductions import combine

_LONGEST_RECOMPUTED = 16
_LiveOuts = Sequence[tuple[ir.Memory, ir.Value]]
"""The values that a parallel region stores at its end, each with its memory."""


class ParallelRegion(ir.Statement):
    """Barrier-free code that each item of the group runs. It uses only local and group coordinates."""

    def __init__(self, body: ir.Region) -> None:
        self.body = body
        self.regions = (body,)


class _ParallelRegionBuilder(codegen.Rewriter):
    """Builds the body of one `ParallelRegion`, and moves its private arrays to shared memory."""

    def __init__(self, fission: BarrierFission) -> None:
        super().__init__(fission.kernel)
        self.fission = fission
        self.item: ir.Value = ir.Const(0, ir.Type.I64)
        """The item's row-major place in its group."""
        for local, size in zip(self.kernel.local_index, fission.shape, strict=True):
            self.item = self.add(self.mul(self.item, size), local)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if not isinstance(old, ir.Access) or old.memory.space is not ir.Space.PRIVATE:
            super().rewrite_effect(old)
            return
        memory = self.fission.expand_private(old.memory)
        index = self.add(self.mul(self.convert(self.get(old.index), ir.Type.I64), self.fission.size), self.item)
        if isinstance(old, ir.Load):
            self.new[old] = self.load(memory, index)
        else:
            self.store(memory, index, self.get(old.args[1]))


class BarrierFission(codegen.Rewriter):
    """Splits one kernel. `new` holds the values of the group's scalar code, which are all uniform."""

    def __init__(self, kernel: ir.Kernel, vector_bytes: int) -> None:
        super().__init__(kernel)
        self.shape = kernel.group or ()
        self.size = math.prod(self.shape)
        self._vector_bytes = vector_bytes
        self._uniformity = codegen.Uniformity.in_group(kernel)
        self._defined_in: dict[ir.Value, _ParallelRegionBuilder | None] = {}
        """The parallel region that defines each value, or None while that region is still being collected."""
        self._spills: dict[ir.Value | ir.Memory, ir.Memory] = {}
        """The shared memory that holds each spilled value or private array."""
        self._recomputable: dict[ir.Value, int] = dict.fromkeys((*kernel.index, *kernel.local_index), 0)
        """The values that may be recomputed in a later region, and how many operations that takes."""
        self._pending: list[ir.Statement] = []
        """The statements of the parallel region that is being collected."""
        self._origins = [self.mul(group, size) for group, size in zip(kernel.group_index, self.shape, strict=True)]
        for axis, size in enumerate(self.shape):
            if size == 1:
                self.bind(
                    [kernel.index[axis], kernel.local_index[axis]], [self._origins[axis], ir.Const(0, ir.Type.I64)]
                )

    def split(self) -> ir.Region:
        """Returns the group's code."""
        self._region(self.kernel.body, ())
        return self.current

    def expand_private(self, private: ir.Memory) -> ir.Memory:
        """Returns the shared memory that holds every item's copy of a private array."""
        if private not in self._spills:
            self._spills[private] = self.allocate(
                ir.Space.SHARED, private.element, private.size * self.size, private.name
            )
        return self._spills[private]

    def _region(self, region: ir.Region, variables: Sequence[ir.Value]) -> list[ir.Value]:
        """Splits a region that yields to `variables`, and returns the yields for those that are uniform."""
        for statement in region.statements:
            if codegen.synchronises(statement):
                self._split_at(statement)
            elif isinstance(statement, ir.Op) and all(map(self._is_available, statement.args)):
                self.where, self.exact = statement.where, statement.exact
                args = tuple(map(self._uniform, statement.args))
                self.new[statement] = self.operation(statement.opcode, args, statement.type)
            else:
                self._add_to_parallel_region(statement)
        return self._yield_to(variables, region.yields)

    def _is_available(self, value: ir.Value) -> bool:
        """Whether the group's scalar code can use a value without ending the parallel region."""
        return self._uniformity.is_uniform(value) and self._defined_in.get(value, self) is not None

    def _add_to_parallel_region(self, statement: ir.Statement) -> None:
        self._pending.append(statement)
        self._defined_in.update(dict.fromkeys(statement.defines()))
        if isinstance(statement, ir.Op) and not statement.type.is_float:
            lengths = [0 if self._uniformity.is_uniform(arg) else self._recomputable.get(arg) for arg in statement.args]
            if None not in lengths and (length := 1 + sum(filter(None, lengths))) <= _LONGEST_RECOMPUTED:
                self._recomputable[statement] = length

    def _yield_to(self, variables: Sequence[ir.Value], values: Sequence[ir.Value]) -> list[ir.Value]:
        """Ends the parallel region, stores the values of the varying variables, and returns the others'."""
        pairs = list(zip(variables, values, strict=True))
        self._end_parallel_region(
            [(self._spills[variable], value) for variable, value in pairs if variable in self._spills]
        )
        return [self._uniform(value) for variable, value in pairs if variable not in self._spills]

    def _end_parallel_region(self, live_outs: _LiveOuts = ()) -> None:
        body, self._pending = ir.Region(self._pending, tuple(value for _, value in live_outs)), []
        parallel = _ParallelRegionBuilder(self)
        for value in _free_values(body):
            self._make_available(value, parallel)
        for (memory, _), value in zip(live_outs, parallel.splice(body), strict=True):
            parallel.store(memory, parallel.item, value)
        self._defined_in.update((value, parallel) for statement in body.statements for value in statement.defines())
        if body.statements or live_outs:
            self.emit(ParallelRegion(parallel.current))
            self.emit(ir.Barrier())

    def _make_available(self, value: ir.Value, parallel: _ParallelRegionBuilder) -> None:
        """Makes a value from earlier code available in a parallel region."""
        if value in parallel.new:
            return
        if self._uniformity.is_uniform(value):
            parallel.new[value] = self._uniform(value)
        elif isinstance(value, ir.Coordinate):
            local = self.kernel.local_index[value.axis]
            parallel.new[value] = local if value is local else parallel.add(self._origins[value.axis], local)
        elif isinstance(value, ir.Op) and value in self._recomputable:
            for arg in value.args:
                self._make_available(arg, parallel)
            parallel.new[value] = parallel.rewrite_op(value)
        else:
            parallel.new[value] = self._reload(value, parallel, parallel.item)

    def _uniform(self, value: ir.Value) -> ir.Value:
        return self._reload(value, self, 0) if value in self._defined_in else self.get(value)

    def _reload(self, value: ir.Value, builder: ir.Builder, index: ir.Operand) -> ir.Value:
        """Loads a value that a parallel region defines, and has that region spill it if it does not yet."""
        if value not in self._spills:
            definer, is_uniform = self._defined_in[value], self._uniformity.is_uniform(value)
            assert definer is not None
            self._spills[value] = self.allocate(ir.Space.SHARED, value.type, 1 if is_uniform else self.size, "kept")
            definer.store(self._spills[value], 0 if is_uniform else definer.item, definer.get(value))
        return builder.claim(builder.load(self._spills[value], index), value.bounds)

    def _spill_varying(self, variables: Iterable[ir.Variable]) -> list[ir.Variable]:
        """Allocates memory for the variables that vary, and returns the rest."""
        uniform = []
        for variable in variables:
            if self._uniformity.is_uniform(variable):
                uniform.append(variable)
            else:
                self._spills[variable] = self.allocate(ir.Space.SHARED, variable.type, self.size, "carried")
        return uniform

    def _split_at(self, statement: ir.Statement) -> None:
        """Handles a barrier, a group operation, or a branch or loop that holds one."""
        if isinstance(statement, ir.Collective):
            memory = self.allocate(ir.Space.SHARED, statement.type, self.size, statement.kind)
            self._end_parallel_region([(memory, statement.args[0])])
            combine(self, statement.kind, memory, self._vector_bytes if self.kernel.optimise else memory.element.nbytes)
            if self._uniformity.is_uniform(statement):
                self.new[statement] = self.load(memory, 0)
            else:
                self._spills[statement] = memory
        elif isinstance(statement, ir.If):
            self._branch(statement)
        elif isinstance(statement, ir.Loop):
            self._loop(statement)
        else:
            self._end_parallel_region()

    def _branch(self, old: ir.If) -> None:
        self._end_parallel_region()
        uniform = self._spill_varying(old.results)
        results = self.if_(
            self._uniform(old.condition),
            lambda: self._region(old.then, old.results),
            lambda: self._region(old.otherwise, old.results),
        )
        self.bind(uniform, results)

    def _loop(self, old: ir.Loop) -> None:
        uniform = self._spill_varying(old.carried)
        inits = self._yield_to(old.carried, old.inits)
        carried = self.fresh(uniform)
        new: ir.Loop
        if isinstance(old, ir.For):
            start, stop, (counter,) = self._uniform(old.start), self._uniform(old.stop), self.fresh([old.counter])
            with self.inside() as body:
                body.yields = tuple(self._region(old.body, old.carried))
                proceed = old.proceed and self._uniform(old.proceed)
            new = ir.For(counter, start, stop, carried, inits, body, proceed)
        else:
            assert isinstance(old, ir.While)
            head = self.region(lambda: self._region(old.head, [ir.Variable(ir.Type.BOOL)]))
            new = ir.While(carried, inits, head, self.region(lambda: self._region(old.body, old.carried)))
        results = iter(self.emit(new).results)
        for variable, result in zip(old.carried, old.results, strict=True):
            if variable in self._spills:
                self._spills[result] = self._spills[variable]
            else:
                self.new[result] = next(results)


def _free_values(region: ir.Region) -> list[ir.Value]:
    """Returns the values that a region uses and does not define."""
    used = dict.fromkeys(region.yields)
    defined: set[ir.Value] = set()
    for statement in region.walk():
        used.update(dict.fromkeys(statement.uses()))
        defined.update(statement.defines())
    return [value for value in used if value not in defined]
