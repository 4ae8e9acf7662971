"""Builds a kernel from the grammar's productions, with or without groups."""

from __future__ import annotations

import math
from collections.abc import Iterable

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs, Shape, mentioned
from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.arguments import ArgumentSet
from anabranch_conformance.fuzzer.grammar.expressions import INEXACT, expression, placeholders, reinterpreted, some_type
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.scope import BlockScope, HelperFunction, InputArray, OwnedCells
from anabranch_conformance.fuzzer.grammar.statements import declaration, merge, statements, store_into
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, cast_name, loaded_type, node, statement
from anabranch_conformance.samples import Buffer

_WORK = 4000
"""The rough limit on items times loop iterations, which bounds the oracle's time."""


class GrammarBuilder:
    """The scope, arguments, helpers and lines of a kernel that is being written."""

    def __init__(self, rng: KernelRandom, grid: Shape) -> None:
        fault_chance = rng.choice((0.03, 0.1, 0.25)) if rng.may_fault else 0.0
        if rng.chance(0.5):  # Such kernels look like real ones, whose indices stay near the item's own.
            rng.avoid(*indices.FAR_STEPS)
        if not rng.numbers.is_ieee:
            rng.avoid(*INEXACT if not rng.numbers.rounds_exactly else (), reinterpreted)
        self.rng = rng
        self.grid = grid
        self.scope = BlockScope(rng, trip_budget=min(max(_WORK // math.prod(grid), 6), 40), fault_chance=fault_chance)
        self.arguments = ArgumentSet(self.scope, grid)
        self.definitions: list[SourceNode] = []
        self.lines: list[SourceNode] = []

    def unpack(self, call: str, prefix: str, bounds: Iterable[tuple[int, int]], uniform: int) -> list[SourceNode]:
        """Names the parts of an intrinsic's result. The first `uniform` of them are uniform."""
        names = [self.scope.fix(prefix, each, uniform=axis < uniform) for axis, each in enumerate(bounds)]
        self.lines.append(statement(f"{', '.join(map(str, names))} = {call}"))
        return names

    def name_position(self) -> None:
        """Names the item's index and the grid's size, in a kernel without groups.

        All but the last coordinate are uniform along a row.
        """
        grid = self.grid
        self.scope.coordinates = self.unpack("ab.index()", "i", [(0, size - 1) for size in grid], len(grid) - 1)
        self.unpack("ab.grid_size()", "size", [(1, size) for size in grid], len(grid))

    def add_arguments(self) -> None:
        """Adds a random set of scalars, inputs, tables and outputs."""
        rng, arguments, scope = self.rng, self.arguments, self.scope
        arguments.add_int(-3, 3)
        arguments.add_int(1, rng.choice((3, 6, 40, 100)))
        for add, counts in (
            (arguments.add_huge_int, (0, 0, 1, 2)),
            (arguments.add_scalar, (1, 2)),
            (arguments.add_source, (1, 2, 3)),
            (arguments.add_atomic_target, (0, 0, 0, 0, 1)),
            (self._add_table, (0, 0, 0, 1)),
        ):
            for _ in range(rng.choice(counts)):
                add()
        in_place = rng.chance(0.5)
        scope.cells += [
            arguments.add_cells(arguments.some_dtype(), readable=in_place) for _ in range(rng.randint(1, 2))
        ]
        if in_place and rng.chance(0.3):
            scope.cells.append(arguments.add_alias(scope.cells[0]))
        if rng.chance(0.08):
            scope.cells.append(arguments.add_interleaved())

    def _add_table(self) -> None:
        rng = self.rng
        name, length = rng.name("TABLE"), rng.choice((2, 5, 16, 40))
        dtype = self.arguments.some_dtype()
        values = (
            Buffer(dtype, (length,), self.arguments.safe_fill(dtype, "small"), rng.getrandbits(30)).build().tolist()
        )
        text = f"np.array({values}, np.{'bool_' if dtype == 'bool' else dtype})"
        self.definitions.append(statement(f"{name} = {tuple(values) if loaded_type(dtype) is int else text}"))
        self.scope.sources.append(InputArray(name, dtype, (length,), is_table=True))

    def add_helper(self) -> None:
        """Defines a helper function.

        It takes a few values, and under their own names whatever it uses of the kernel's.
        """
        rng, outer = self.rng, self.scope
        results = tuple(some_type(outer) for _ in range(rng.choice((0, 1, 1, 1, 2))))
        scope = outer.inner(results=results, trip_budget=min(outer.trip_budget, 5), depth=2)
        parameters = [scope.declare(some_type(scope)), scope.fix("p", rng.any_int)]
        lines = statements(scope, rng.randint(1, 3))
        values = [_blend(scope, type_) for type_ in results]
        known = [*map(str, outer.fixed), *self.arguments.arrays, *self.arguments.scalars]
        passed = mentioned(dict.fromkeys(known), " ".join(map(str, lines + values)))
        name = rng.name("helper")
        signature = ", ".join([*map(str, parameters), *passed])
        # The last statement is outside the block, so that shrinking cannot leave a path with no result.
        ending = f"\n    return {placeholders(len(values), start=1)}" if results else ""
        self.definitions.append(statement(f"def {name}({signature}):\n{{0}}{ending}", block(lines), *values))
        call = f"{name}({', '.join([placeholders(len(parameters)), *passed])})"
        outer.helpers.append(HelperFunction(call, tuple(parameter.type_ for parameter in parameters), results))

    def add_private_array(self) -> None:
        name, slots, dtype = self.rng.name("private"), self.rng.choice((1, 2, 4, 7)), self.arguments.some_dtype()
        self.lines.append(self.allocate(name, "private", (slots,), dtype))
        inside = self.scope.inner()
        counter = inside.fix("k", (0, slots - 1))
        fill = f"for {counter} in range({slots}):\n    {name}[{counter}] = {{0}}"
        self.lines.append(statement(fill, expression(inside, loaded_type(dtype), 1)))
        self.scope.cells.append(OwnedCells(name + "[{0}]", dtype, slots))

    @staticmethod
    def allocate(name: str, space: str, shape: Shape, dtype: str) -> SourceNode:
        """Returns the statement that makes a shared or private array."""
        return statement(f"{name} = ab.{space}({shape}, np.{'bool_' if dtype == 'bool' else dtype})")

    def begin(self) -> None:
        """Adds the first helpers and variables."""
        rng = self.rng
        for _ in range(rng.some_count(0, 0, 0, 1, 2)):
            self.add_helper()
        self.lines += [declaration(self.scope) for _ in range(rng.some_count(1, 2, 3))]
        if rng.chance(0.03 if rng.small else 0.15):
            self.add_private_array()

    def finish(self, grids: Iterable[Shape], group: Shape | None = None) -> GeneratedKernel:
        """Returns the kernel, with a launch for each grid.

        Every variable ends in an output, so that no wrong value stays unseen.
        """
        kept, folded = self.scope.variables[-4:], self.scope.variables[:-4]
        self.lines += [merge(self.rng.choice(kept), variable) for variable in folded]
        for variable in kept:
            cells = self.arguments.add_cells(self.arguments.dtype_for(variable.type_), readable=False)
            self.lines.append(store_into(self.scope, cells, variable))
        tree = block([*self.definitions, statement("def kernel(PARAMETERS):\n{0}", block(self.lines))])
        launches = [
            LaunchInputs(
                grid, {**self.arguments.arrays, **{name: draw() for name, draw in self.arguments.scalars.items()}}
            )
            for grid in grids
        ]
        return GeneratedKernel(tree, tuple(launches), group, self.rng.features)


def _blend(scope: BlockScope, type_: type) -> SourceNode:
    """Returns an expression that depends on the latest variable."""
    template = "({0} != bool({1}))" if type_ is bool else f"({{0}} + {cast_name(type_)}({{1}}))"
    return node(type_, template, expression(scope, type_, 1), scope.variables[-1])
