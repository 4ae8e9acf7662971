"""Moves work out of loops."""

from __future__ import annotations

from anabranch import ir


def hoist_from_loops(region: ir.Region) -> None:
    """Move invariant operations, and loads that every pass makes, ahead of each loop. It works in place."""
    statements: list[ir.Statement] = []
    for statement in region.statements:
        for inner in statement.regions:
            hoist_from_loops(inner)
        if isinstance(statement, ir.Loop):
            varying = set(statement.defines())
            hoisted: list[ir.Statement] = []
            for inner in statement.regions:
                _take(inner, varying, hoisted, _steady_loads(statement))
            if isinstance(statement, ir.For) and any(isinstance(moved, ir.Load) for moved in hoisted):
                statements += _if_entered(statement, hoisted)
                continue
            statements += hoisted
        statements.append(statement)
    region.statements = statements


def _take(region: ir.Region, varying: set[ir.Value], hoisted: list[ir.Statement], loads: set[ir.Statement]) -> None:
    kept: list[ir.Statement] = []
    for statement in region.statements:
        if (isinstance(statement, ir.Op) or statement in loads) and varying.isdisjoint(statement.args):
            hoisted.append(statement)
            continue
        kept.append(statement)
        varying.update(statement.defines())
        for inner in statement.regions:
            _take(inner, varying, hoisted, loads)
    region.statements = kept


def _steady_loads(loop: ir.Loop) -> set[ir.Statement]:
    """The loads that the first pass is sure to make, from memory that the loop leaves alone."""
    inside = list(loop.body.walk())
    if not isinstance(loop, ir.For) or any(isinstance(s, ir.Barrier | ir.Collective) for s in inside):
        return set()
    written = {s.memory for s in inside if isinstance(s, ir.Store | ir.Atomic)}
    if any(memory.may_alias for memory in written):
        written |= {s.memory for s in inside if isinstance(s, ir.Load) and s.memory.may_alias}
    loads: set[ir.Statement] = set()
    for statement in loop.body.statements:
        if any(isinstance(s, ir.Check) for s in ir.Region([statement]).walk()):
            break
        if isinstance(statement, ir.Load) and statement.memory not in written:
            loads.add(statement)
    return loads


def _if_entered(loop: ir.For, hoisted: list[ir.Statement]) -> list[ir.Statement]:
    """The hoisted statements and the loop, run only if the loop has a first pass."""
    entered = ir.Op(ir.Opcode.LT, (loop.start, loop.stop), ir.Type.BOOL)
    results, loop.results = loop.results, tuple(ir.Variable(result.type, result.bounds) for result in loop.results)
    guard = ir.If(entered, ir.Region([*hoisted, loop], loop.results), ir.Region([], loop.inits))
    guard.results = results
    entered.where = guard.where = loop.where
    return [entered, guard]
