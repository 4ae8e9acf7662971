"""Loop-invariant code motion (LICM): hoists work that is the same in every iteration ahead of its loop."""

from __future__ import annotations

from anabranch import ir
from anabranch.codegen.analysis.intervals import bounds_anywhere


def hoist_from_loops(region: ir.Region) -> None:
    """Move loop-invariant operations, and invariant loads that every iteration makes, ahead of each loop, in place."""
    statements: list[ir.Statement] = []
    for statement in region.statements:
        for inner in statement.regions:
            hoist_from_loops(inner)
        if isinstance(statement, ir.Loop):
            varying, loads = set(statement.defines()), _invariant_loads(statement)
            hoisted = ir.Builder()
            for inner in statement.regions:
                _move_invariants(inner, varying, hoisted, loads)
            if isinstance(statement, ir.For) and not loads.isdisjoint(hoisted.current.statements):
                statements += _if_entered(statement, hoisted.current.statements)
                continue
            statements += hoisted.current.statements
        statements.append(statement)
    region.statements = statements


def _move_invariants(region: ir.Region, varying: set[ir.Value], hoisted: ir.Builder, loads: set[ir.Statement]) -> None:
    """Move to `hoisted` the operations, and those of `loads`, that use no varying value. The rest join `varying`."""
    kept: list[ir.Statement] = []
    for statement in region.statements:
        if (isinstance(statement, ir.Op) or statement in loads) and varying.isdisjoint(statement.args):
            hoisted.current.statements.append(statement)
            if isinstance(statement, ir.Op) and statement.bounds:
                # It leaves behind the guards and checks that its bounds may have come from.
                hoisted.claim(statement, bounds_anywhere(statement))
            continue
        kept.append(statement)
        varying.update(statement.defines())
        if not isinstance(statement, ir.Loop):  # What an inner loop has kept depends on that loop.
            for inner in statement.regions:
                _move_invariants(inner, varying, hoisted, loads)
    region.statements = kept


def _invariant_loads(loop: ir.Loop) -> set[ir.Statement]:
    """Return the loads that the first iteration is sure to make, from memory that the loop leaves alone."""
    loads: set[ir.Statement] = set()
    if not isinstance(loop, ir.For) or not any(isinstance(each, ir.Load) for each in loop.body.statements):
        return loads
    effects = loop.body.effects()
    for statement in loop.body.statements:
        if effects.stops and (ir.Region([statement]).effects() if statement.regions else statement.effects).stops:
            break
        if isinstance(statement, ir.Load) and not effects.may_change(statement.memory):
            loads.add(statement)
    return loads


def _if_entered(loop: ir.For, hoisted: list[ir.Statement]) -> list[ir.Statement]:
    """Return the hoisted statements and the loop inside a branch, so that they run only if it has an iteration."""
    entered = ir.Op(ir.Opcode.LT, (loop.start, loop.stop), ir.Type.BOOL)
    results, loop.results = loop.results, tuple(ir.Variable(result.type, result.bounds) for result in loop.results)
    guard = ir.If(entered, ir.Region([*hoisted, loop], loop.results), ir.Region([], loop.inits))
    guard.results = results
    entered.where = guard.where = loop.where
    return [entered, guard]
