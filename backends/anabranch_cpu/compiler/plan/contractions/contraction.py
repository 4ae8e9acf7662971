"""Recognises a contraction, and takes it apart into what runs for each row, for each column and for each item."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.contractions.launch_proof import LaunchProof, without_guards
from anabranch_cpu.compiler.plan.contractions.promotion import promote_elements
from anabranch_cpu.compiler.plan.contractions.slicing import Varies, backward_slice, inputs, variation

_LARGEST = 600
"""The most statements in a kernel that is blocked."""


class Contraction(NamedTuple):
    """The parts of a contraction. Each region stands alone, given the coordinates and what is said of it here."""

    launch: ir.Region
    """Yields whether the launch may be blocked, the loop's first counter, its trip count, and the grid's extents."""
    loop: ir.For
    """The loop, for its variables and its place in the source."""
    prologue: ir.Region
    """All that an item does before the loop. It yields the first values of the carried variables."""
    row_operands: ir.Region
    """Yields what the core needs that depends on the row and not on the column, given the loop's counter."""
    column_operands: ir.Region
    """The same, for the column."""
    common: ir.Region
    """Computes what the core needs that is the same for all rows and columns, given the loop's counter."""
    core: ir.Region
    """The operations of the loop that each item must do for itself. It yields the next carried values."""
    epilogue: ir.Region
    """All that an item does after the loop, given the loop's results."""


def find_contraction(kernel: ir.Kernel) -> Contraction | None:
    """Returns the parts of a kernel, if it is a contraction. The kernel is left as it is."""
    if kernel.ndim < 2 or kernel.group is not None or not kernel.optimise:
        return None
    statements, guards = without_guards(kernel.body)
    if not (parts := _around_loop(statements)) or not _is_candidate(kernel, *parts):
        return None
    before, loop, after = parts
    proof = LaunchProof(kernel, statements)
    if not (proof.pass_guards(guards) and (limits := proof.limits(loop))):
        return None
    if not proof.pass_checks(list(ir.Region([*before, loop]).walk())):
        return None
    proof.pass_checks(after)  # One that is left stops only its own item, since the loop is over by then.
    launch = proof.builder.current
    launch.yields = (proof.test(), *limits, *proof.extents.values())

    parts = _around_loop(proof.unchecked().statements)
    assert parts
    before, loop, after = parts
    if (promoted := promote_elements(kernel, before, loop)) is None:
        return None
    # This forwards a first value that was just stored, and makes selects of the branches that held stores.
    body = codegen.Simplifier(kernel).copy_of(ir.Region([*before, *promoted, *after]))
    codegen.remove_dead_code(body)
    return _taken_apart(kernel, launch, *parts) if (parts := _around_loop(body.statements)) else None


def _around_loop(statements: Sequence[ir.Statement]) -> tuple[list[ir.Statement], ir.For, list[ir.Statement]] | None:
    """Returns the statements before the only loop among them, that loop, and those after it."""
    loops = [statement for statement in statements if isinstance(statement, ir.Loop)]
    if len(loops) != 1 or not isinstance(loop := loops[0], ir.For) or loop.proceed is not None:
        return None
    position = statements.index(loop)
    return list(statements[:position]), loop, list(statements[position + 1 :])


def _is_candidate(kernel: ir.Kernel, before: list[ir.Statement], loop: ir.For, after: list[ir.Statement]) -> bool:
    """Whether the loop is the only one, and reads along both a row's data and a column's."""
    everything = list(ir.Region([*before, loop, *after]).walk())
    if len(everything) > _LARGEST or sum(isinstance(statement, ir.Loop) for statement in everything) > 1:
        return False
    for access in ir.Region([*before, loop]).walk():
        if isinstance(access, ir.Atomic) or (isinstance(access, ir.Access) and access.memory.space is ir.Space.PRIVATE):
            return False
    varies = variation(kernel, before, loop)
    read = {varies[value] for s in loop.body.statements if ir.Region([s]).effects().reads for value in s.defines()}
    return {Varies.BY_ROW | Varies.BY_ITERATION, Varies.BY_COLUMN | Varies.BY_ITERATION} <= read


def _taken_apart(
    kernel: ir.Kernel, launch: ir.Region, before: list[ir.Statement], loop: ir.For, after: list[ir.Statement]
) -> Contraction | None:
    varies = variation(kernel, before, loop)

    def part_of_item(value: ir.Value) -> Varies:
        return varies.get(value, Varies.NEVER) & Varies.BY_ITEM

    own = [s for s in loop.body.statements if any(part_of_item(value) == Varies.BY_ITEM for value in s.defines())]
    core = ir.Region(own, loop.body.yields)
    # A ragged block also runs the core for items that do not exist, so it must not touch memory.
    if not loop.carried or not all(isinstance(statement, ir.Op | ir.If) for statement in core.walk()):
        return None
    defined = {*loop.carried, *(value for statement in core.walk() for value in statement.defines())}
    operands = [v for v in dict.fromkeys([*(v for s in own for v in inputs(s)), *core.yields]) if v not in defined]
    if any(part_of_item(operand) == Varies.BY_ITEM for operand in operands):
        return None
    rows, columns, common = (
        backward_slice([*before, *loop.body.statements], [v for v in operands if part_of_item(v) == part])
        for part in (Varies.BY_ROW, Varies.BY_COLUMN, Varies.NEVER)
    )
    prologue = ir.Region(before, loop.inits)
    recomputed = backward_slice(before, [value for statement in after for value in inputs(statement)])
    # These run after the whole prologue, and more than once.
    again = ir.Region([s for region in (rows, columns, common, recomputed) for s in region.statements]).effects()
    if again.writes != () or any(map(again.may_read, prologue.effects().writes or ())):
        return None
    if not (rows.yields and columns.yields):
        return None
    return Contraction(launch, loop, prologue, rows, columns, common, core, ir.Region(recomputed.statements + after))
