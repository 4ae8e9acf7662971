"""Finds a loop over `range(p[i], p[i + 1])`, and the part of it that is the same whichever item runs it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.index_sums import as_sum

_MOST_STAGED = 4
_LARGEST_REST = 40
"""The most statements that an iteration may have left. They are unrolled."""


class RaggedLoop(NamedTuple):
    """The first loop of an item's body. Nothing is written before it ends, so a block of items may be given up."""

    before: list[ir.Statement]
    loop: ir.For
    after: list[ir.Statement]
    shared: list[ir.Statement]
    """The statements of `before` and of the loop that do not depend on the item, or on an earlier iteration."""
    rest: list[ir.Statement]
    """What is left of an iteration, once the shared statements that depend on the counter are taken out."""
    staged: Sequence[ir.Value]
    """The values that the rest needs from those."""


def find_ragged_loop(body: ir.Region, column: ir.Value) -> RaggedLoop | None:
    """Returns the body's ragged loop, if all of its memory traffic that follows the counter can be staged."""
    place = next((place for place, statement in enumerate(body.statements) if not _is_plain(statement)), 0)
    before, loops, after = body.statements[:place], body.statements[place : place + 1], body.statements[place + 1 :]
    if not loops or not isinstance(loop := loops[0], ir.For) or loop.proceed or loop.counter.type is not ir.Type.I64:
        return None
    if not (limits := _adjacent_limits(loop, body, column)):
        return None
    if not all(_is_plain(statement) or isinstance(statement, ir.If) for statement in loop.body.walk()):
        return None
    statements = [*before, *loop.body.statements]
    own = _depending_on([column, *loop.carried], statements)
    shared = [statement for statement in statements if statement not in own]
    taken = _depending_on([loop.counter], shared)
    rest = ir.Region([statement for statement in loop.body.statements if statement not in taken])
    # A check on what moves may be the reason that a later, shared load has none.
    moving = _depending_on([loop.counter, *loop.carried, *limits], [*before, *loop.body.walk()])
    if any(statement in moving for statement in rest.walk() if isinstance(statement, ir.Load | ir.Check)):
        return None
    used = {*loop.body.yields, *(value for statement in rest.walk() for value in statement.uses())}
    staged = [value for value in taken if isinstance(value, ir.Op | ir.Load) and value in used]
    if not 0 < len(staged) <= _MOST_STAGED or sum(1 for _ in rest.walk()) > _LARGEST_REST:
        return None
    return RaggedLoop(before, loop, after, shared, rest.statements, staged)


def _is_plain(statement: ir.Statement) -> bool:
    is_shared_load = isinstance(statement, ir.Load) and statement.memory.space is not ir.Space.PRIVATE
    return is_shared_load or isinstance(statement, ir.Op | ir.Check)


def _adjacent_limits(loop: ir.For, body: ir.Region, column: ir.Value) -> tuple[ir.Value, ...]:
    """Returns the loads of a loop's limits, if each item starts where the one before stops."""
    start, stop = (
        limit.args[0] if isinstance(limit, ir.Op) and limit.opcode is ir.Opcode.CONVERT else limit
        for limit in (loop.start, loop.stop)
    )
    if not (isinstance(start, ir.Load) and isinstance(stop, ir.Load) and start.memory is stop.memory):
        return ()
    first, second = as_sum(start.index), as_sum(stop.index)
    if not start.type.is_integer or first.terms != second.terms or first.constant + 1 != second.constant:
        return ()
    moves_by_one = codegen.Uniformity(body, {column: 1}).stride(start.index) == 1
    return (start, stop) if moves_by_one and not body.effects().may_change(start.memory) else ()


def _depending_on(seeds: Iterable[ir.Value], statements: Sequence[ir.Statement]) -> dict[ir.Statement | ir.Value, None]:
    """Returns, in order, the seeds and the statements and results that depend on them, or on any branch."""
    found: dict[ir.Statement | ir.Value, None] = dict.fromkeys(seeds)
    for statement in statements:
        # A check's other arguments are only for its message.
        uses = [statement.condition] if isinstance(statement, ir.Check) else statement.uses()
        if statement.regions or any(value in found for value in uses):
            found.update(dict.fromkeys([statement, *statement.defines()]))
    return found
