"""Kernels with groups. They have no race: shared arrays are written only between two barriers, and read elsewhere."""

from __future__ import annotations

import math
from collections.abc import Callable, Set

from anabranch_conformance.fuzzer.generated_kernel import Draft, Program, Shape
from anabranch_conformance.fuzzer.grammar.expressions import expression, loaded, some_kind
from anabranch_conformance.fuzzer.grammar.loops import constant_range, enter, uniform_range
from anabranch_conformance.fuzzer.grammar.scope import Cells, Dice, Scope, Source, Tally
from anabranch_conformance.fuzzer.grammar.statements import atomic, body, exact_addend, merge, statements, store
from anabranch_conformance.fuzzer.grammar.tree import KINDS, Node, block, kind_of, node, spelling, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES

_GROUPS: tuple[Shape, ...] = (
    *((size,) for size in (1, 3, 4, 7, 8, 16, 20, 32, 33, 48, 64, 65, 100, 128, 256)),
    *((1, 16), (2, 2), (3, 5), (4, 8), (8, 8), (2, 33), (16, 4), (7, 1), (16, 16), (3, 64)),
    *((2, 2, 2), (2, 3, 4), (4, 4, 4), (2, 1, 17), (3, 2, 16)),
)
_BARRIER = statement("ab.barrier()")


def group_program(
    seed: int,
    *,
    may_fault: bool,
    capabilities: Set[str] = NUMERIC_CAPABILITIES,
    small: bool = False,
    largest_group: int = 256,
) -> Program:
    dice = Dice(2 * seed + may_fault, capabilities, small)
    group = dice.choice([shape for shape in _GROUPS if math.prod(shape) <= largest_group])
    counts = [1] * len(group)
    for _ in range(dice.choice((1, 2)) if math.prod(group) > 64 else dice.randint(1, 4)):
        counts[dice.randrange(len(group))] += 1
    grid = tuple(count * size for count, size in zip(counts, group, strict=True))
    writer = _GroupWriter(Draft(dice, grid, may_fault=may_fault), group, counts)
    return writer.write()


class _GroupWriter:
    def __init__(self, draft: Draft, group: Shape, counts: list[int]) -> None:
        self._draft = draft
        self._dice = draft.dice
        self._group = group
        self._size = math.prod(group)
        self._shared: list[tuple[Source, Cells]] = []
        scope = draft.scope
        scope.coordinates = draft.unpack("ab.index()", "i", [(0, length - 1) for length in draft.grid], uniform=0)
        draft.unpack("ab.group_index()", "g", [(0, count - 1) for count in counts], uniform=len(group))
        self._local = draft.unpack("ab.local_index()", "l", [(0, size - 1) for size in group], uniform=0)
        self._rank = scope.fix("rank", (0, self._size - 1))
        terms = [f"{local} * {math.prod(group[axis + 1 :])}" for axis, local in enumerate(self._local)]
        draft.lines.append(statement(f"{self._rank} = {' + '.join(terms)}"))

    def write(self) -> Program:
        draft, scope = self._draft, self._draft.scope
        draft.add_arguments()
        # A faulted item would leave its shared cells unset, so they are filled before anything can fault.
        for _ in range(self._dice.some(1, 1, 2)):
            self._add_shared_array(scope.inner(risk=0.0, cells=[]))
        draft.lines.append(_BARRIER)
        draft.begin()
        if self._dice.chance(0.1):  # It lasts across barriers, which a backend may have to arrange.
            draft.add_private_array()
        scope.sources += [source for source, _ in self._shared] * 2
        draft.lines += self._steps(scope, 1 if self._dice.small else self._dice.randint(2, 5))
        scope.results = ()
        draft.lines += statements(scope, self._dice.some(0, 1))
        return draft.finish([draft.grid] if self._dice.small else [draft.grid, self._group], self._group)

    def _add_shared_array(self, scope: Scope) -> None:
        dice, size, rank = self._dice, self._size, self._rank
        name, dtype = dice.name("shared"), self._draft.arguments.some_dtype()
        index, shape, slots = dice.choice(
            (
                (f"{rank}", (size,), 1),
                (f"{size - 1} - {rank}", (size,), 1),
                (f"{{0}}, {rank}", (2, size), 2),
                (f"{rank} * 3 + {{0}}", (3 * size,), 3),
                (", ".join(map(str, self._local)), self._group, 1),
                (", ".join(map(str, self._local[::-1])), self._group[::-1], 1),
            )
        )
        cells = Cells(f"{name}[{index}]", dtype, slots)
        self._shared.append((Source(name, dtype, shape, is_shared=True), cells))
        self._draft.lines.append(self._draft.allocate(name, "shared", shape, dtype))
        for slot in range(slots):
            self._draft.lines.append(
                statement(cells.template.format(slot) + " = {0}", expression(scope, kind_of(dtype), 1))
            )

    def _steps(self, scope: Scope, count: int) -> list[Node]:
        """Statements that all items of a group reach together."""
        nests = scope.room_to_nest(3)
        productions: dict[Callable[[Scope], list[Node]], float] = {
            self.item_work: 4,
            self.exchange: 5,
            self.shared_atomics: 1.5,
            self.tree_reduction: 1,
            self.collective: 0 if scope.risk else 4,
            self.uniform_branch: 3 * nests,
            self.uniform_loop: 5 * nests * (scope.trips >= 2),
            self.uniform_exit: 1.5 if scope.in_loop else 0.3 * bool(scope.depth),
        }
        return [line for _ in range(count) for line in self._dice.pick(productions)(scope)]

    def _nested(self, scope: Scope) -> Node:
        outer = list(scope.variables)
        lines = self._steps(scope, self._dice.some(1, 2, 3))
        return block([*lines, *(merge(self._dice.choice(outer), inner) for inner in scope.variables[len(outer) :])])

    def _apart(self, scope: Scope, source: Source | None = None) -> Scope:
        """Where items go their own ways, so none may leave an enclosing loop. `source` is not to be read."""
        apart = scope.inner(in_loop=False, depth=max(scope.depth, 1) + 1)
        if self._dice.chance(0.6):
            apart.coordinates = list(self._local)
        if source is not None:
            apart.sources = [other for other in scope.sources if other != source]
            apart.seen = []
        return apart

    def _read(self, scope: Scope, source: Source) -> Node:
        apart = self._apart(scope)
        apart.sources, apart.cells = [source], []
        return merge(self._dice.choice(scope.variables), loaded(apart, kind_of(source.dtype), self._dice.randint(0, 1)))

    def item_work(self, scope: Scope) -> list[Node]:
        return list(body(self._apart(scope)).children)

    def exchange(self, scope: Scope) -> list[Node]:
        source, cells = self._dice.choice(self._shared)
        apart = self._apart(scope, source)
        apart.cells = [cells]
        writes = [store(apart), *(body(apart).children if self._dice.chance(0.4) else ())]
        return [_BARRIER, *writes, _BARRIER, self._read(scope, source)]

    def shared_atomics(self, scope: Scope) -> list[Node]:
        """Floats are left out, as their cells may hold anything and sums of those depend on the order."""
        source, _ = self._dice.choice(self._shared)
        if "int" not in source.dtype or not self._draft.arguments.has_atomics(source.dtype):
            return self.exchange(scope)
        apart = self._apart(scope, source)
        apart.tallies = [Tally(source, self._draft.arguments.some_atomic(source.dtype))]
        return [_BARRIER, atomic(apart), *body(apart).children, _BARRIER, self._read(scope, source)]

    def tree_reduction(self, scope: Scope) -> list[Node]:
        name, reach, rank, size = self._dice.name("tree"), self._dice.name("reach"), self._rank, self._size
        kind = some_kind(scope, KINDS[:-1])
        if scope.risk:
            return self.exchange(scope)
        lines = (
            f"{name} = ab.shared({size}, np.{self._draft.arguments.dtype_for(kind)})",
            "ab.barrier()",
            f"{name}[{rank}] = {{0}}",
            "ab.barrier()",
            f"{reach} = {2 ** (size - 1).bit_length() // 2}",
            f"while {reach} > 0:",
            f"    if {rank} < {reach} and {rank} + {reach} < {size}:",
            f"        {name}[{rank}] += {name}[{rank} + {reach}]",
            "    ab.barrier()",
            f"    {reach} //= 2",
        )
        value = expression(scope.inner(), kind, 1)
        return [statement("\n".join([*lines, f"{scope.declare(kind)} = {spelling(kind)}({name}[0])"]), value)]

    def collective(self, scope: Scope) -> list[Node]:
        kind, operation = some_kind(scope, KINDS[:-1]), self._dice.choice(("sum", "min", "max", "cumsum"))
        result = node(kind, f"{spelling(kind)}(ab.group_{operation}({{0}}))", exact_addend(scope.inner(), kind))
        name = Node(kind, self._dice.name("total"))
        scope.values.append(name)
        if operation != "cumsum":
            scope.uniform.append(name)
        return [statement(f"{name} = {{0}}", result), merge(self._dice.choice(scope.variables), name)]

    def uniform_branch(self, scope: Scope) -> list[Node]:
        parts = [expression(scope.uniform_part(), bool, 1), self._nested(scope.inner())]
        if self._dice.chance(0.5):
            return [statement("if {0}:\n{1}", *parts)]
        return [statement("if {0}:\n{1}\nelse:\n{2}", *parts, self._nested(scope.inner()))]

    def uniform_loop(self, scope: Scope) -> list[Node]:
        trips = min(scope.trips, self._dice.randint(2, 4))
        header, inside = self._dice.choice((constant_range, uniform_range, _uniform_while))(scope, trips)
        return [header.followed_by("\n", self._nested(inside))]

    def uniform_exit(self, scope: Scope) -> list[Node]:
        way = self._dice.choice(["return"] + ["break", "continue"] * 3 * scope.in_loop)
        return [statement(f"if {{0}}:\n    {way}", expression(scope.uniform_part(), bool, 1))]


def _uniform_while(scope: Scope, trips: int) -> tuple[Node, Scope]:
    test = expression(scope.uniform_part(), bool, 1)
    counter, inside = enter(scope, trips, (1, trips), uniform=True)
    return statement(
        f"{counter} = 0\nwhile {counter} < {trips} and ({counter} < 1 or {{0}}):\n    {counter} += 1", test
    ), inside
