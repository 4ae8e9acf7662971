"""Kernels with groups. They have no race: shared arrays are written only between two barriers, and read elsewhere."""

from __future__ import annotations

import math
from collections.abc import Callable

from anabranch_conformance.fuzzer.builders.grammar_builder import GrammarBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, Shape
from anabranch_conformance.fuzzer.grammar.expressions import expression, loaded, some_type
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.loops import constant_range, enter, uniform_range
from anabranch_conformance.fuzzer.grammar.scope import AtomicTarget, BlockScope, InputArray, OwnedCells
from anabranch_conformance.fuzzer.grammar.statements import atomic, body, exact_addend, merge, statements, store
from anabranch_conformance.fuzzer.grammar.tree import TYPES, SourceNode, block, cast_name, loaded_type, node, statement

_GROUPS: tuple[Shape, ...] = (
    *((size,) for size in (1, 3, 4, 7, 8, 16, 20, 32, 33, 48, 64, 65, 100, 128, 256)),
    *((1, 16), (2, 2), (3, 5), (4, 8), (8, 8), (2, 33), (16, 4), (7, 1), (16, 16), (3, 64)),
    *((2, 2, 2), (2, 3, 4), (4, 4, 4), (2, 1, 17), (3, 2, 16)),
)
_BARRIER = statement("ab.barrier()")


def generate(rng: KernelRandom) -> GeneratedKernel:
    group = rng.choice([shape for shape in _GROUPS if math.prod(shape) <= rng.largest_group])
    counts = [1] * len(group)
    for _ in range(rng.choice((1, 2)) if math.prod(group) > 64 else rng.randint(1, 4)):
        counts[rng.randrange(len(group))] += 1
    grid = tuple(count * size for count, size in zip(counts, group, strict=True))
    writer = _GroupWriter(GrammarBuilder(rng, grid), group, counts)
    return writer.write()


class _GroupWriter:
    """Writes one kernel with groups."""

    def __init__(self, builder: GrammarBuilder, group: Shape, counts: list[int]) -> None:
        self._builder = builder
        self._rng = builder.rng
        self._group = group
        self._size = math.prod(group)
        self._shared: list[tuple[InputArray, OwnedCells]] = []
        scope = builder.scope
        scope.coordinates = builder.unpack("ab.index()", "i", [(0, length - 1) for length in builder.grid], uniform=0)
        builder.unpack("ab.group_index()", "g", [(0, count - 1) for count in counts], uniform=len(group))
        self._local = builder.unpack("ab.local_index()", "l", [(0, size - 1) for size in group], uniform=0)
        self._rank = scope.fix("rank", (0, self._size - 1))
        terms = [f"{local} * {math.prod(group[axis + 1 :])}" for axis, local in enumerate(self._local)]
        builder.lines.append(statement(f"{self._rank} = {' + '.join(terms)}"))

    def write(self) -> GeneratedKernel:
        builder, scope = self._builder, self._builder.scope
        builder.add_arguments()
        # A faulted item would leave its shared cells unset, so they are filled before anything can fault.
        for _ in range(self._rng.some_count(1, 1, 2)):
            self._add_shared_array(scope.inner(fault_chance=0.0, cells=[]))
        builder.lines.append(_BARRIER)
        builder.begin()
        if self._rng.chance(0.1):  # It lasts across barriers, which a backend may have to arrange.
            builder.add_private_array()
        scope.sources += [source for source, _ in self._shared] * 2
        builder.lines += self._steps(scope, 1 if self._rng.small else self._rng.randint(2, 5))
        scope.results = ()
        builder.lines += statements(scope, self._rng.some_count(0, 1))
        return builder.finish([builder.grid] if self._rng.small else [builder.grid, self._group], self._group)

    def _add_shared_array(self, scope: BlockScope) -> None:
        rng, size, rank = self._rng, self._size, self._rank
        name, dtype = rng.name("shared"), self._builder.arguments.some_dtype()
        index, shape, slots = rng.choice(
            (
                (f"{rank}", (size,), 1),
                (f"{size - 1} - {rank}", (size,), 1),
                (f"{{0}}, {rank}", (2, size), 2),
                (f"{rank} * 3 + {{0}}", (3 * size,), 3),
                (", ".join(map(str, self._local)), self._group, 1),
                (", ".join(map(str, self._local[::-1])), self._group[::-1], 1),
            )
        )
        cells = OwnedCells(f"{name}[{index}]", dtype, slots)
        self._shared.append((InputArray(name, dtype, shape, is_shared=True), cells))
        self._builder.lines.append(self._builder.allocate(name, "shared", shape, dtype))
        for slot in range(slots):
            self._builder.lines.append(
                statement(cells.template.format(slot) + " = {0}", expression(scope, loaded_type(dtype), 1))
            )

    def _steps(self, scope: BlockScope, count: int) -> list[SourceNode]:
        """Returns statements that all items of a group reach together."""
        nests = scope.nesting_weight(3)
        productions: dict[Callable[[BlockScope], list[SourceNode]], float] = {
            self.item_work: 4,
            self.exchange: 5,
            self.shared_atomics: 1.5,
            self.tree_reduction: 1,
            self.collective: 0 if scope.fault_chance else 4,
            self.uniform_branch: 3 * nests,
            self.uniform_loop: 5 * nests * (scope.trip_budget >= 2),
            self.uniform_exit: 1.5 if scope.in_loop else 0.3 * bool(scope.depth),
        }
        return [line for _ in range(count) for line in self._rng.pick(productions)(scope)]

    def _nested(self, scope: BlockScope) -> SourceNode:
        outer = list(scope.variables)
        lines = self._steps(scope, self._rng.some_count(1, 2, 3))
        return block([*lines, *(merge(self._rng.choice(outer), inner) for inner in scope.variables[len(outer) :])])

    def _divergent_scope(self, scope: BlockScope, source: InputArray | None = None) -> BlockScope:
        """Returns a scope in which items diverge, so none may leave an enclosing loop.

        `source` is not to be read there.
        """
        divergent = scope.inner(in_loop=False, depth=max(scope.depth, 1) + 1)
        if self._rng.chance(0.6):
            divergent.coordinates = list(self._local)
        if source is not None:
            divergent.sources = [other for other in scope.sources if other != source]
            divergent.seen = []
        return divergent

    def _read(self, scope: BlockScope, source: InputArray) -> SourceNode:
        divergent = self._divergent_scope(scope)
        divergent.sources, divergent.cells = [source], []
        return merge(
            self._rng.choice(scope.variables), loaded(divergent, loaded_type(source.dtype), self._rng.randint(0, 1))
        )

    def item_work(self, scope: BlockScope) -> list[SourceNode]:
        return list(body(self._divergent_scope(scope)).children)

    def exchange(self, scope: BlockScope) -> list[SourceNode]:
        """Returns writes to a shared array between two barriers, and then a read of it."""
        source, cells = self._rng.choice(self._shared)
        divergent = self._divergent_scope(scope, source)
        divergent.cells = [cells]
        writes = [store(divergent), *(body(divergent).children if self._rng.chance(0.4) else ())]
        return [_BARRIER, *writes, _BARRIER, self._read(scope, source)]

    def shared_atomics(self, scope: BlockScope) -> list[SourceNode]:
        """Returns atomics on a shared array of integers.

        Floats are left out, as their cells may hold anything and sums of those depend on the order.
        """
        source, _ = self._rng.choice(self._shared)
        if "int" not in source.dtype or not self._builder.arguments.has_atomics(source.dtype):
            return self.exchange(scope)
        divergent = self._divergent_scope(scope, source)
        divergent.atomic_targets = [AtomicTarget(source, self._builder.arguments.some_atomic(source.dtype))]
        return [_BARRIER, atomic(divergent), *body(divergent).children, _BARRIER, self._read(scope, source)]

    def tree_reduction(self, scope: BlockScope) -> list[SourceNode]:
        name, reach, rank, size = self._rng.name("tree"), self._rng.name("reach"), self._rank, self._size
        type_ = some_type(scope, TYPES[:-1])
        if scope.fault_chance:
            return self.exchange(scope)
        lines = (
            f"{name} = ab.shared({size}, np.{self._builder.arguments.dtype_for(type_)})",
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
        value = expression(scope.inner(), type_, 1)
        return [statement("\n".join([*lines, f"{scope.declare(type_)} = {cast_name(type_)}({name}[0])"]), value)]

    def collective(self, scope: BlockScope) -> list[SourceNode]:
        type_, operation = some_type(scope, TYPES[:-1]), self._rng.choice(("sum", "min", "max", "cumsum"))
        result = node(type_, f"{cast_name(type_)}(ab.group_{operation}({{0}}))", exact_addend(scope.inner(), type_))
        name = SourceNode(type_, self._rng.name("total"))
        scope.values.append(name)
        if operation != "cumsum":
            scope.uniform.append(name)
        return [statement(f"{name} = {{0}}", result), merge(self._rng.choice(scope.variables), name)]

    def uniform_branch(self, scope: BlockScope) -> list[SourceNode]:
        parts = [expression(scope.uniform_part(), bool, 1), self._nested(scope.inner())]
        if self._rng.chance(0.5):
            return [statement("if {0}:\n{1}", *parts)]
        return [statement("if {0}:\n{1}\nelse:\n{2}", *parts, self._nested(scope.inner()))]

    def uniform_loop(self, scope: BlockScope) -> list[SourceNode]:
        trips = min(scope.trip_budget, self._rng.randint(2, 4))
        header, inside = self._rng.choice((constant_range, uniform_range, _uniform_while))(scope, trips)
        return [header.followed_by("\n", self._nested(inside))]

    def uniform_exit(self, scope: BlockScope) -> list[SourceNode]:
        jump = self._rng.choice(["return"] + ["break", "continue"] * 3 * scope.in_loop)
        return [statement(f"if {{0}}:\n    {jump}", expression(scope.uniform_part(), bool, 1))]


def _uniform_while(scope: BlockScope, trips: int) -> tuple[SourceNode, BlockScope]:
    test = expression(scope.uniform_part(), bool, 1)
    counter, inside = enter(scope, trips, (1, trips), uniform=True)
    return statement(
        f"{counter} = 0\nwhile {counter} < {trips} and ({counter} < 1 or {{0}}):\n    {counter} += 1", test
    ), inside
