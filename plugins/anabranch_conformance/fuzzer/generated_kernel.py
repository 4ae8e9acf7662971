"""A generated kernel with its launches, and the parts that kernels with and without groups have in common."""

from __future__ import annotations

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from anabranch_conformance.comparing import Case, Setting
from anabranch_conformance.fuzzer.grammar import indices
from anabranch_conformance.fuzzer.grammar.arguments import Arguments
from anabranch_conformance.fuzzer.grammar.expressions import INEXACT, expression, holes, reinterpreted, some_kind
from anabranch_conformance.fuzzer.grammar.scope import Cells, Dice, Helper, Scope, Source
from anabranch_conformance.fuzzer.grammar.statements import declaration, merge, statements, store_into
from anabranch_conformance.fuzzer.grammar.tree import Node, block, kind_of, node, spelling, statement
from anabranch_conformance.samples import Buffer

Shape = tuple[int, ...]
_PARAMETERS = "PARAMETERS"
_WORK = 4000
"""Roughly the most that items times loop trips may come to, which bounds the oracle's time."""


@dataclass(frozen=True)
class Launch:
    grid: Shape
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Program:
    """Compiling costs more than running, so a kernel is launched a few times, on other grids and scalars."""

    tree: Node
    launches: tuple[Launch, ...]
    group: Shape | None
    features: Counter[str]
    setting: Setting = field(default_factory=Setting)

    def cases(self) -> list[Case]:
        text = textwrap.dedent(str(self.tree)) + "\n"
        names = mentioned(self.launches[0].arguments, text[text.index(_PARAMETERS) :])
        source = text.replace(_PARAMETERS, ", ".join(names))
        return [
            Case(source, each.grid, {name: each.arguments[name] for name in names}, self.group, self.setting)
            for each in self.launches
        ]


def mentioned(names: Iterable[str], text: str) -> list[str]:
    words = set(re.findall(r"\w+", text))
    return [name for name in names if name in words]


class Draft:
    """A kernel being written."""

    def __init__(self, dice: Dice, grid: Shape, *, may_fault: bool) -> None:
        risk = dice.choice((0.03, 0.1, 0.25)) if may_fault else 0.0
        if dice.chance(0.5):  # Such kernels look like real ones, whose indices stay near the item's own.
            dice.avoid(*indices.FAR_STEPS)
        if not dice.numbers.is_ieee:
            dice.avoid(*INEXACT if not dice.numbers.rounds_exactly else (), reinterpreted)
        self.dice = dice
        self.grid = grid
        self.scope = Scope(dice, trips=min(max(_WORK // math.prod(grid), 6), 40), risk=risk)
        self.arguments = Arguments(self.scope, grid)
        self.definitions: list[Node] = []
        self.lines: list[Node] = []

    def unpack(self, call: str, prefix: str, bounds: Iterable[tuple[int, int]], uniform: int) -> list[Node]:
        """Names the parts of an intrinsic's result. The first `uniform` of them are uniform."""
        names = [self.scope.fix(prefix, each, uniform=axis < uniform) for axis, each in enumerate(bounds)]
        self.lines.append(statement(f"{', '.join(map(str, names))} = {call}"))
        return names

    def name_position(self) -> None:
        """For a kernel without groups, where all but the last coordinate are the same along a row."""
        grid = self.grid
        self.scope.coordinates = self.unpack("ab.index()", "i", [(0, size - 1) for size in grid], len(grid) - 1)
        self.unpack("ab.grid_size()", "size", [(1, size) for size in grid], len(grid))

    def add_arguments(self) -> None:
        dice, arguments, scope = self.dice, self.arguments, self.scope
        arguments.add_int(-3, 3)
        arguments.add_int(1, dice.choice((3, 6, 40, 100)))
        for add, counts in (
            (arguments.add_huge_int, (0, 0, 1, 2)),
            (arguments.add_scalar, (1, 2)),
            (arguments.add_source, (1, 2, 3)),
            (arguments.add_tally, (0, 0, 0, 0, 1)),
            (self._add_table, (0, 0, 0, 1)),
        ):
            for _ in range(dice.choice(counts)):
                add()
        in_place = dice.chance(0.5)
        scope.cells += [
            arguments.add_cells(arguments.some_dtype(), readable=in_place) for _ in range(dice.randint(1, 2))
        ]
        if in_place and dice.chance(0.3):
            scope.cells.append(arguments.add_alias(scope.cells[0]))
        if dice.chance(0.08):
            scope.cells.append(arguments.add_interleaved())

    def _add_table(self) -> None:
        dice = self.dice
        name, length = dice.name("TABLE"), dice.choice((2, 5, 16, 40))
        dtype = self.arguments.some_dtype()
        values = Buffer(dtype, (length,), self.arguments.tame(dtype, "small"), dice.getrandbits(30)).build().tolist()
        text = f"np.array({values}, np.{'bool_' if dtype == 'bool' else dtype})"
        self.definitions.append(statement(f"{name} = {tuple(values) if kind_of(dtype) is int else text}"))
        self.scope.sources.append(Source(name, dtype, (length,), is_table=True))

    def add_helper(self) -> None:
        """It takes a few values, and under their own names whatever it uses of the kernel's."""
        dice, outer = self.dice, self.scope
        results = tuple(some_kind(outer) for _ in range(dice.choice((0, 1, 1, 1, 2))))
        scope = outer.inner(results=results, trips=min(outer.trips, 5), depth=2)
        parameters = [scope.declare(some_kind(scope)), scope.fix("p", dice.any_int)]
        lines = statements(scope, dice.randint(1, 3))
        values = [_blend(scope, kind) for kind in results]
        known = [*map(str, outer.fixed), *self.arguments.arrays, *self.arguments.scalars]
        passed = mentioned(dict.fromkeys(known), " ".join(map(str, lines + values)))
        name = dice.name("helper")
        signature = ", ".join([*map(str, parameters), *passed])
        # The last statement is outside the block, so that shrinking cannot leave a path with no result.
        ending = f"\n    return {holes(len(values), start=1)}" if results else ""
        self.definitions.append(statement(f"def {name}({signature}):\n{{0}}{ending}", block(lines), *values))
        call = f"{name}({', '.join([holes(len(parameters)), *passed])})"
        outer.helpers.append(Helper(call, tuple(parameter.kind for parameter in parameters), results))

    def add_private_array(self) -> None:
        name, slots, dtype = self.dice.name("private"), self.dice.choice((1, 2, 4, 7)), self.arguments.some_dtype()
        self.lines.append(self.allocate(name, "private", (slots,), dtype))
        inside = self.scope.inner()
        counter = inside.fix("k", (0, slots - 1))
        fill = f"for {counter} in range({slots}):\n    {name}[{counter}] = {{0}}"
        self.lines.append(statement(fill, expression(inside, kind_of(dtype), 1)))
        self.scope.cells.append(Cells(name + "[{0}]", dtype, slots))

    @staticmethod
    def allocate(name: str, space: str, shape: Shape, dtype: str) -> Node:
        return statement(f"{name} = ab.{space}({shape}, np.{'bool_' if dtype == 'bool' else dtype})")

    def begin(self) -> None:
        dice = self.dice
        for _ in range(dice.some(0, 0, 0, 1, 2)):
            self.add_helper()
        self.lines += [declaration(self.scope) for _ in range(dice.some(1, 2, 3))]
        if dice.chance(0.03 if dice.small else 0.15):
            self.add_private_array()

    def finish(self, grids: Iterable[Shape], group: Shape | None = None) -> Program:
        """Every variable ends in an output, so that nothing that went wrong stays unseen."""
        kept, folded = self.scope.variables[-4:], self.scope.variables[:-4]
        self.lines += [merge(self.dice.choice(kept), variable) for variable in folded]
        for variable in kept:
            cells = self.arguments.add_cells(self.arguments.dtype_for(variable.kind), readable=False)
            self.lines.append(store_into(self.scope, cells, variable))
        tree = block([*self.definitions, statement(f"def kernel({_PARAMETERS}):\n{{0}}", block(self.lines))])
        launches = [
            Launch(grid, {**self.arguments.arrays, **{name: draw() for name, draw in self.arguments.scalars.items()}})
            for grid in grids
        ]
        return Program(tree, tuple(launches), group, self.dice.used)


def _blend(scope: Scope, kind: type) -> Node:
    """An expression that depends on the latest variable."""
    template = "({0} != bool({1}))" if kind is bool else f"({{0}} + {spelling(kind)}({{1}}))"
    return node(kind, template, expression(scope, kind, 1), scope.variables[-1])
