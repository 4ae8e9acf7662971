"""Finds the stores that a kernel makes whatever its data, and the items and iterations that make them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from anabranch import ir
from anabranch.codegen.analysis.linear_facts import LinearFacts
from anabranch.codegen.analysis.pattern_matching import conjuncts, operands_of

Condition = tuple[ir.Value, bool]


class _Path(NamedTuple):
    """A store's element, and all that decides whether it is reached."""

    memory: ir.Memory
    terms: frozenset[tuple[ir.Value, int]]
    constant: int
    conditions: frozenset[Condition] = frozenset()
    loops: frozenset[ir.For] = frozenset()


def certain_stores(kernel: ir.Kernel, facts: LinearFacts) -> Iterator[tuple[ir.Store, dict[ir.Value, ir.Bounds]]]:
    """Yield stores, each with bounds on coordinates and counters for all of which its element is sure to be written.

    The kernel has no checks, its coordinates have the bounds of the grid, and `facts` has the sums of its integers.
    """
    for path, store in _paths(kernel.body, facts).items():
        ranges = LinearFacts()
        variables: list[ir.Value] = [*kernel.index, *(loop.counter for loop in path.loops)]
        simple = [part for condition in path.conditions for part in conjuncts(*condition)]
        # An inequality bounds a variable only at an end of its range, so the others go first.
        simple.sort(key=lambda part: bool(operands_of(part[0], ir.Opcode.NE if part[1] else ir.Opcode.EQ)))
        if all(_assume(ranges, facts, variables, *part) for part in simple):
            bounds = {variable: ranges.bounds(variable) for variable in variables}
            is_linear = all(term in bounds or isinstance(term, ir.Field) for term, _ in path.terms)
            if is_linear and all(low <= high for low, high in bounds.values()):
                yield store, bounds


def _paths(region: ir.Region, facts: LinearFacts) -> dict[_Path, ir.Store]:
    found: dict[_Path, ir.Store] = {}

    def add(path: _Path, store: ir.Store) -> None:
        for condition, holds in path.conditions:  # What is stored on both sides of a branch is stored.
            if path._replace(conditions=path.conditions ^ {(condition, holds), (condition, not holds)}) in found:
                return add(path._replace(conditions=path.conditions - {(condition, holds)}), store)
        found[path] = store
        return None

    for statement in region.statements:
        if isinstance(statement, ir.Store) and statement.memory.space is ir.Space.GLOBAL:
            terms, constant = facts.sum(statement.index)
            add(_Path(statement.memory, frozenset(terms.items()), constant), statement)
        elif isinstance(statement, ir.If):
            negated = operands_of(statement.condition, ir.Opcode.NOT)
            for side, holds in zip(statement.regions, (not negated, bool(negated)), strict=True):
                condition = negated[0] if negated else statement.condition, holds
                for path, store in _paths(side, facts).items():
                    add(path._replace(conditions=path.conditions | {condition}), store)
        elif isinstance(statement, ir.For) and _runs_whole(statement):
            for path, store in _paths(statement.body, facts).items():
                add(path._replace(loops=path.loops | {statement}), store)
    return found


def _runs_whole(loop: ir.For) -> bool:
    """Whether the counter takes every value within its bounds."""
    start, stop = loop.start, loop.stop
    is_known = isinstance(start, ir.Const) and isinstance(stop, ir.Const)
    return is_known and loop.proceed is None and loop.counter.bounds == (start.value, stop.value - 1)  # type: ignore[attr-defined]


def _assume(ranges: LinearFacts, facts: LinearFacts, variables: list[ir.Value], test: ir.Value, holds: bool) -> bool:
    """Narrow a variable to where a comparison of it with a constant holds. Returns False for any other condition."""
    if not (isinstance(test, ir.Op) and test.opcode in ir.COMPARISONS and test.args[0].type.is_integer):
        return False
    terms, constant = facts.difference(*test.args)
    if len(terms) != 1:
        return False
    ((variable, factor),) = terms.items()
    if variable not in variables or abs(factor) != 1:
        return False
    limit = ir.Const(-constant * factor, ir.Type.I64)
    operands = (variable, limit) if factor > 0 else (limit, variable)
    ranges.assume(ir.Op(test.opcode, operands, ir.Type.BOOL), holds)
    return ranges.compare(test.opcode, *operands) is holds
