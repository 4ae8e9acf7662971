"""The pass "privatise-atomics", which spares a kernel without groups most of its atomics on one element.

In a large launch, only the first threads do anything: each runs up to 256 items, gathers their operands in a variable,
and makes one atomic at its end. The launch keeps its shape, so a backend need not know.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

from anabranch import ir
from anabranch.codegen.analysis.polynomials import Polynomials
from anabranch.codegen.analysis.uniformity import among_all_items, launch_invariants
from anabranch.codegen.analysis.uses import use_counts
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.scalar_replacement import promote_private_arrays
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.codegen.rewriter import Rewriter, copied_if
from anabranch.ir import Opcode, Type
from anabranch.ir.kernel import version_branch
from anabranch.ir.types import UNSIGNED_BY_SIZE

_MOST_ITEMS = 256, 3
"""The most items that one thread runs, as a rule and with low thresholds."""
_FEWEST_THREADS = {True: (1 << 14, 2), False: (1 << 18, 2)}
"""The threads that must be left, by whether items are short. Long ones gain more from a full device."""
_SHORT_STATEMENTS = 64
_RUN = 32, 2
"""The number of neighbouring threads that take neighbouring items, so that a warp's accesses stay together."""
_UNROLLED_STATEMENTS = 400
_MOST_ATOMICS = 24


def privatise_atomics(kernel: ir.Kernel) -> ir.Kernel:
    """Return the kernel with fewer atomics, if it has some on an element that is the same for the whole launch."""
    uniformity = among_all_items(kernel)
    if not any(uniformity.is_uniform(atomic.index) for atomic in _atomics(kernel.body)):
        return kernel
    unroller = Simplifier(kernel)
    unroller.unroll = _UNROLLED_STATEMENTS  # as in `for k in range(3): total[k] += v[k]`
    unrolled = unroller.run()
    remove_dead_code(unrolled.body)
    threads = _Threads(unrolled)
    result = threads.run_all()
    if not threads.has_changed:
        return kernel
    has_versions, result = version_branch(result) is not None, promote_private_arrays(result)
    remove_dead_code(result.body)
    if has_versions and isinstance(last := result.body.statements[-1], ir.If):
        last.chooses_version = True
    return result


def _atomics(region: ir.Region) -> list[ir.Atomic]:
    return [
        each
        for each in region.walk()
        if isinstance(each, ir.Atomic) and each.kind not in ("exchange", "cas") and each.memory.space is ir.Space.GLOBAL
    ]


@dataclasses.dataclass
class _Cells:
    """The private variables of one atomic."""

    total: ir.Memory
    """The operands so far. If the atomic's result is used, it is instead what the element was last known to be."""
    flags: ir.Memory
    """Whether the thread has reached the atomic, and whether it had before the present item."""
    in_order: bool
    """Whether a thread's first item must add its floats one by one, since it may be the only item that adds any."""


class _Threads(Rewriter):
    """Builds the body of a thread that runs several items."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self.has_changed = False
        self._uses = use_counts(kernel.body)
        self._polynomials = Polynomials(kernel.body)
        self._invariant = launch_invariants(kernel)
        self._cells: dict[ir.Atomic, _Cells] = {}

    def run_all(self) -> ir.Kernel:
        body = self.kernel.body
        if branch := version_branch(self.kernel):
            self.splice(ir.Region(body.statements[:-1]))
            then, otherwise = (self.region(functools.partial(self._thread, side)) for side in branch.regions)
            self.emit(copied_if(branch, self.get(branch.condition), then, otherwise))
        else:
            self._thread(body)
        return dataclasses.replace(self.kernel, body=self.current, memories=tuple(self.memories))

    def _may_meet(self, atomic: ir.Atomic, other: ir.Access) -> bool:
        difference = self._polynomials.difference(atomic.index, other.index)
        is_apart = other.memory is atomic.memory and [term for term, _ in difference] == [()]
        return atomic.effects.may_read(other.memory) and not is_apart

    def _choose(self, body: ir.Region) -> None:
        accesses = [each for each in body.walk() if isinstance(each, ir.Access)]
        looped = {inner for loop in body.walk() if isinstance(loop, ir.Loop) for inner in ir.Region([loop]).walk()}
        self._cells = {}
        for atomic in [each for each in _atomics(body) if each.index in self._invariant][:_MOST_ATOMICS]:
            met = [other for other in accesses if self._may_meet(atomic, other)]
            adds_floats = atomic.kind == "add" and atomic.type.is_float
            commutes = all(
                isinstance(other, ir.Atomic)
                and (other.memory, other.kind, self._uses[other]) == (atomic.memory, atomic.kind, 0)
                for other in met
            )
            may_gather = commutes and not (adds_floats and self.kernel.math == "strict")
            if may_gather or (self._uses[atomic] and atomic.kind in ("min", "max")):
                total = self.allocate(ir.Space.PRIVATE, atomic.type, 1, "total")
                flags = self.allocate(ir.Space.PRIVATE, Type.BOOL, 2, "flags")
                self._cells[atomic] = _Cells(total, flags, adds_floats and (atomic in looped or len(met) > 1))

    def _thread(self, body: ir.Region) -> None:
        for place in self.kernel.index:
            self.new.pop(place, None)
        self._choose(body)
        if not self._cells:
            self.splice(body)
            return
        self.has_changed = True
        for atomic, cells in self._cells.items():
            self.store(cells.total, 0, _identity(atomic))
            self.store(cells.flags, 0, False)

        def item() -> None:
            for cells in self._cells.values():
                self.store(cells.flags, 1, self.load(cells.flags, 0))
            self.splice(body)

        self._each_item(self._items_per_thread(body), self.kernel.ndim - 1, item)()
        for atomic, cells in self._cells.items():
            if not self._uses[atomic]:
                self._flush(atomic, self.load(cells.total, 0))

    def _items_per_thread(self, body: ir.Region) -> ir.Value:
        statements = list(body.walk())
        is_short = len(statements) <= _SHORT_STATEMENTS and not any(isinstance(each, ir.For) for each in statements)
        items = functools.reduce(self.mul, (self.convert(extent, Type.F32) for extent in self.kernel.grid))
        wanted = self.mul(items, 1 / self.kernel.threshold(*_FEWEST_THREADS[is_short]))
        most = self.kernel.threshold(*_MOST_ITEMS)
        count = self.convert(self.select(self.lt(wanted, most), wanted, most), self.index_type)
        return self.min(self.max(count, 1), most)

    def _each_item(self, wanted: ir.Value, axis: int, inner: Callable[[], None]) -> Callable[[], None]:
        """Return a function that builds loops around `inner`, over up to `wanted` items of the axes up to this one."""
        if axis < 0:
            return inner
        thread, extent = self.kernel.index[axis], self.kernel.grid[axis]
        run = self.kernel.threshold(*_RUN) if axis == self.kernel.ndim - 1 else 1
        runs = self.op(Opcode.QUOT, self.add(extent, run - 1), run)
        count = self.min(wanted, runs)
        tile = self.op(Opcode.QUOT, thread, run)
        if self.kernel.wide or self.index_type is Type.I32:  # An idle thread's first item could overflow.
            tile = self.min(tile, self.add(self.op(Opcode.QUOT, runs, count), 1))
        first = self.add(self.mul(self.mul(tile, count), run), self.op(Opcode.REM, thread, run))

        def step(number: ir.Value) -> None:
            self.new[thread] = item = self.add(first, self.mul(number, run))
            self.if_(self.lt(item, extent), inner)

        def loop() -> None:
            self.if_(self.lt(first, extent), lambda: self.for_(0, count, step))

        return self._each_item(self.op(Opcode.QUOT, wanted, count), axis - 1, loop)

    def rewrite_effect(self, old: ir.Statement) -> None:
        if isinstance(old, ir.Store | ir.Atomic):
            for atomic, cells in self._cells.items():
                if atomic is not old and self._uses[atomic] and self._may_meet(atomic, old):
                    self.store(cells.flags, 0, False)
        if not isinstance(old, ir.Atomic) or old not in self._cells:
            super().rewrite_effect(old)
            return
        cells, operand = self._cells[old], self.get(old.operands[0])
        before = self.load(cells.total, 0)

        def gather() -> None:
            self.store(cells.total, 0, self._combined(old, before, operand))

        def update() -> Sequence[ir.Value]:
            return [self.atomic(old.kind, old.memory, self.get(old.index), operand)]

        if self._uses[old]:
            # An operand that would not have changed the element then counts as having come then.
            is_needed = self.or_(self.not_(self.load(cells.flags, 0)), self._beats(old, before, operand))
            (self.new[old],) = self.if_(is_needed, update, lambda: [before])
            self.store(cells.total, 0, self._combined(old, self.new[old], operand))
        elif cells.in_order:
            self.if_(self.load(cells.flags, 1), gather, lambda: update()[:0])
        else:
            gather()
        self.store(cells.flags, 0, True)

    def _beats(self, atomic: ir.Atomic, element: ir.Value, operand: ir.Value) -> ir.Value:
        return self.lt(operand, element) if atomic.kind == "min" else self.lt(element, operand)

    def _combined(self, atomic: ir.Atomic, element: ir.Value, operand: ir.Value) -> ir.Value:
        if atomic.kind in ("min", "max"):
            return self.select(self._beats(atomic, element, operand), operand, element)
        return self.op(Opcode(atomic.kind), element, operand)

    def _flush(self, atomic: ir.Atomic, total: ir.Value) -> None:
        """Make the real atomic, unless it would change nothing: its index may be out of range if no item reached it."""

        def update() -> None:
            self.atomic(atomic.kind, atomic.memory, self._recomputed(atomic.index), total)

        self.where, bits = atomic.where, UNSIGNED_BY_SIZE[total.type.nbytes]
        self.if_(self.ne(self.bitcast(total, bits), self.bitcast(_identity(atomic), bits)), update)

    def _recomputed(self, value: ir.Value) -> ir.Value:
        """Return a value that is made of fields, computed again at the present place."""
        needed, copies = {value}, dict[ir.Value, ir.Value]()
        operations = [op for op in self.kernel.body.walk() if isinstance(op, ir.Op) and op in self._invariant]
        for op in reversed(operations):
            needed.update(op.args if op in needed else ())
        for op in filter(needed.__contains__, operations):
            copies[op] = self.emit(ir.Op(op.opcode, tuple(copies.get(arg, arg) for arg in op.args), op.type, op.exact))
        return copies.get(value, value)


def _identity(atomic: ir.Atomic) -> ir.Const:
    """Return the operand with which an atomic changes no element."""
    type = atomic.type
    if type.is_float:
        return ir.Const({"add": -0.0, "min": math.inf, "max": -math.inf}[atomic.kind], type)
    return ir.Const({"min": type.highest, "max": type.lowest, "and": -1}.get(atomic.kind, 0), type)
