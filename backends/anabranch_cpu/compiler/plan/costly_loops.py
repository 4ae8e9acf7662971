"""Short loops with maths functions in them, such as the window of a bilateral filter.

Unrolling one gains nothing, since the functions take far longer than the loop does, and each copy is slow to compile.
So `loops_to_keep` leaves it rolled. The pass "tabulate" then takes out what unrolling would have folded or shared: a
function of the counters alone, such as the weight of a tap, is computed ahead of the items into a table.
"""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.slicing import defined_in
from anabranch_cpu.compiler.plan_ir import ItemSchedule, trip_count

_MOST_VARYING_COPIES = 4, 2
"""The most copies of maths functions on vectors that unrolling a loop may make."""
_MOST_UNIFORM_COPIES = 24, 4
"""The same for a function that all items agree on. Its copies are hoisted if the whole nest is unrolled."""
_MOST_ENTRIES = 1024
_DIVISIONS = frozenset(map(ir.Opcode, ("quot", "rem", "floordiv", "mod")))

Loops = frozenset[ir.For]
_NO_LOOPS: Loops = frozenset()


def _is_maths(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Op) and statement.opcode in ir.MATHS


def loops_to_keep(kernel: ir.Kernel, body: ir.Region, column: ir.Value) -> set[ir.For]:
    """Returns the loops of an item's body that are better not unrolled, however short they are."""
    statements = list(body.walk())
    depth = {loop: number for number, loop in enumerate(statements) if isinstance(loop, ir.For)}
    if not depth or not any(map(_is_maths, statements)):
        return set()
    uniformity, changes_in = codegen.Uniformity(body, {column: 1}), defaultdict[ir.Value, Loops](frozenset)
    _find_dependences(body, changes_in)
    kept, gaining, copies = set[ir.For](), set[ir.For](), Counter[ir.For]()
    for statement in statements:
        if isinstance(statement, ir.Op) and statement.opcode in ir.MATHS:
            loops = sorted(changes_in[statement], key=depth.__getitem__)
            if not uniformity.is_uniform(statement):
                for outer, loop in enumerate(loops):
                    copies[loop] += math.prod(trip_count(each) or _MOST_ENTRIES for each in loops[outer:])
            elif math.prod(trip_count(loop) or 1 for loop in loops) > kernel.threshold(*_MOST_UNIFORM_COPIES):
                kept.update(loops)
        # Unrolling folds or hoists a division, gives an inner loop a constant length, and a record its fields.
        elif isinstance(statement, ir.Op) and statement.opcode in _DIVISIONS:
            gaining |= changes_in[statement if uniformity.is_uniform(statement) else statement.args[1]]
        elif isinstance(statement, ir.For):
            gaining |= changes_in[statement.start] ^ changes_in[statement.stop]
        elif isinstance(statement, ir.Access) and changes_in[statement.index]:
            innermost = max(changes_in[statement.index], key=depth.__getitem__)
            if (trip_count(innermost) or _MOST_ENTRIES) <= abs(uniformity.stride(statement.index) or 0):
                gaining.add(innermost)
    kept.update(loop for loop, count in copies.items() if count > kernel.threshold(*_MOST_VARYING_COPIES))
    return kept - gaining


def _find_dependences(region: ir.Region, changes_in: defaultdict[ir.Value, Loops]) -> None:
    """Records, for each value of a region, the enclosing counted loops from whose variables it is computed."""
    for statement in region.statements:
        own = _NO_LOOPS
        if isinstance(statement, ir.For):
            own = frozenset([statement])
            changes_in[statement.counter] = changes_in[statement.start] | own
            for variable, first in zip(statement.carried, statement.inits, strict=True):
                changes_in[variable] = changes_in[first] | own
        for inner in statement.regions:
            _find_dependences(inner, changes_in)
        loops = _NO_LOOPS.union(*map(changes_in.__getitem__, statement.uses())) - own
        for value in statement.results if isinstance(statement, ir.If | ir.Loop) else statement.defines():
            changes_in[value] = loops


@dataclass(eq=False)
class _Nest:
    """Operations that depend on the counters of the same loops, and on nothing else inside their item loop."""

    loops: list[ir.For]
    """The loops, outermost first."""
    steps: list[ir.Op]
    """The operations that compute `wanted`, in order."""
    wanted: list[ir.Op] = field(default_factory=list)
    """The operations that each get a table."""

    @functools.cached_property
    def key(self) -> Hashable:
        """A value that is equal for nests whose tables would be, as those of two paths are."""
        numbers = {value: at for at, value in enumerate([*(loop.counter for loop in self.loops), *self.steps])}

        def keys(values: Sequence[ir.Value]) -> Hashable:
            return tuple(repr(each) if isinstance(each, ir.Const) else numbers.get(each, each) for each in values)

        steps = tuple((op.opcode, op.type, op.exact, keys(op.args)) for op in self.steps)
        return tuple(keys((loop.start, loop.stop)) for loop in self.loops), steps, keys(self.wanted)


def tabulate(kernel: ir.Kernel) -> ir.Kernel:
    """Replaces maths functions of nothing but the counters of short loops by tables, which are filled beforehand."""
    fills: dict[ir.Statement, list[_Nest]] = {}
    reads: list[tuple[_Nest, _Nest]] = []
    for loops, is_main in sorted(_item_loops(kernel.body, ()), key=lambda found: not found[1]):
        for nest, is_guarded in _nests(loops[-1]) if is_main or fills else ():
            filled = next((each for loop in loops for each in fills.get(loop, ()) if each.key == nest.key), None)
            if not filled and is_main:
                inputs = {arg for op in nest.steps for arg in op.args} - {*nest.steps, *(s.counter for s in nest.loops)}
                place = next(loop for loop in loops if inputs.isdisjoint(defined_in(loop)))
                # Few items may pass a guard, so its table pays only if that is filled once.
                if not is_guarded or place is loops[0]:
                    fills.setdefault(place, []).append(filled := nest)
            if filled:
                reads.append((nest, filled))
    if not fills:
        return kernel
    kernel = _Tabulator(kernel, fills, reads).run()
    codegen.remove_dead_code(kernel.body)
    return kernel


def _item_loops(region: ir.Region, around: tuple[ir.Loop, ...]) -> Iterator[tuple[tuple[ir.Loop, ...], bool]]:
    """Yields each item loop that has a maths function, after the loops that enclose it, and whether it is main."""
    for statement in region.statements:
        if isinstance(statement, ir.For) and isinstance(statement.schedule, ItemSchedule):
            if any(map(_is_maths, statement.body.walk())):
                yield (*around, statement), statement.schedule.is_main
        else:
            for inner in statement.regions:
                yield from _item_loops(inner, (*around, statement) if isinstance(statement, ir.Loop) else around)


def _nests(item_loop: ir.Loop) -> Iterator[tuple[_Nest, bool]]:
    """Yields what an item loop could read from tables, and whether an item might not compute all of it."""
    inside, statements = defined_in(item_loop), list(item_loop.body.walk())
    made_from: dict[ir.Value, Loops] = {}
    costly, used, guarded = set[ir.Value](), set[ir.Value](), set[ir.Statement]()
    for statement in statements:
        if isinstance(statement, ir.Op) and all(arg in made_from or arg not in inside for arg in statement.args):
            is_costly = _is_maths(statement) or not costly.isdisjoint(statement.args)
            if not is_costly or statement.type is not ir.Type.BOOL:
                made_from[statement] = _NO_LOOPS.union(*(made_from.get(arg, ()) for arg in statement.args))
                costly.update([statement] * is_costly)
                continue
        used.update(statement.uses())
        if isinstance(statement, ir.For) and trip_count(statement) and statement.schedule is None:
            made_from[statement.counter] = frozenset([statement])
        if statement.regions and not (
            isinstance(statement, ir.For) and trip_count(statement) and not statement.proceed
        ):
            guarded.update(ir.Region([statement]).walk())
    nests: dict[Loops, _Nest] = {}
    for op in statements:
        if isinstance(op, ir.Op) and op in costly and op in used and (loops := made_from[op]):
            ordered = [loop for loop in statements if isinstance(loop, ir.For) and loop in loops]
            nests.setdefault(loops, _Nest(ordered, [])).wanted.append(op)
    for nest in nests.values():
        needed = set[ir.Value](nest.wanted)
        for op in reversed(statements):
            if isinstance(op, ir.Op) and op in needed:
                needed.update(op.args)
                nest.steps.insert(0, op)
        if _entries(nest.loops) <= _MOST_ENTRIES:
            yield nest, not guarded.isdisjoint(nest.wanted)


def _entries(loops: Sequence[ir.For]) -> int:
    return math.prod(trip_count(loop) or 0 for loop in loops)


class _Tabulator(codegen.Rewriter):
    """Copies a plan, and fills tables ahead of the loops in `fills`. Each pair of `reads` is a reader and a filler."""

    def __init__(
        self, kernel: ir.Kernel, fills: dict[ir.Statement, list[_Nest]], reads: list[tuple[_Nest, _Nest]]
    ) -> None:
        super().__init__(kernel)
        self._fills = fills
        self._tables: dict[ir.Op, tuple[ir.Memory, _Nest]] = {}
        for nest, filled in reads:
            for op, first in zip(nest.wanted, filled.wanted, strict=True):
                if op is first:
                    self._tables[op] = self.allocate(ir.Space.SHARED, op.type, _entries(nest.loops), "weights"), nest
                else:
                    self._tables[op] = self._tables[first][0], nest

    def rewrite(self, old: ir.Statement) -> None:
        for nest in self._fills.get(old, ()):
            self._fill(nest, nest.loops)
        super().rewrite(old)

    def rewrite_op(self, old: ir.Op) -> ir.Value:
        if old not in self._tables:
            return self.claim(super().rewrite_op(old), old.bounds)
        table, nest = self._tables[old]
        return self.claim(self.load(table, self._position(nest)), old.bounds)

    def _fill(self, nest: _Nest, loops: Sequence[ir.For]) -> None:
        """Builds a copy of each of `loops`, and in the innermost the stores to the nest's tables."""
        if loops:
            (counter,) = self.fresh([loops[0].counter])
            body = self.region(lambda: self._fill(nest, loops[1:]))
            self.emit(ir.For(counter, loops[0].start, loops[0].stop, (), (), body))
            return
        for op in nest.steps:  # They get no bounds, which may have come from guards that stay behind.
            self.new[op] = self.emit(ir.Op(op.opcode, self.get_all(op.args), op.type, op.exact))
        for op in nest.wanted:
            self.store(self._tables[op][0], self._position(nest), self.new[op])

    def _position(self, nest: _Nest) -> ir.Value:
        """Returns the place in the nest's tables for the present values of its counters."""
        position: ir.Value = ir.Const(0, ir.Type.I64)
        for loop in nest.loops:
            counter, start = (self.convert(value, ir.Type.I64) for value in (self.get(loop.counter), loop.start))
            position = self.add(self.mul(position, trip_count(loop) or 0), self.sub(counter, start))
        return position
