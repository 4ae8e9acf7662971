"""Recognises a contraction, and takes it apart into what runs for each row, for each column and for each item."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from anabranch.spi import Location, codegen, ir
from anabranch_cpu.compiler.plan.contractions.launch_proof import LaunchProof, without_guards
from anabranch_cpu.compiler.plan.contractions.lifting import column_steps, lift_columns
from anabranch_cpu.compiler.plan.contractions.promotion import promote_elements
from anabranch_cpu.compiler.plan.contractions.variation import Varies, variation
from anabranch_cpu.compiler.plan.slicing import backward_slice, defined_in, inputs

_LARGEST = 600
"""The most statements in a kernel that is blocked."""

Axes = tuple[ir.Value, ...]
"""The coordinates of an item, which end with its row and its column. They may be one more than the kernel has."""


class Contraction(NamedTuple):
    """The parts of a contraction. Each region stands alone, given the coordinates and what is said of it here."""

    axes: Axes
    launch: ir.Region
    """Yields whether the launch may be blocked, the loop's first counter, its trip count, and the axes' extents."""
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
    column_loop: Location | None = None
    """The place of the loop that the last axis stands for, if it is not the grid's."""


def find_contraction(kernel: ir.Kernel) -> Contraction | None:
    """Returns the parts of a kernel, if it is a contraction. The kernel is left as it is."""
    if kernel.group is not None or not kernel.optimise:
        return None
    lifted = lift_columns(kernel)
    axes: Axes = (*kernel.index, lifted.column) if lifted else kernel.index
    statements, guards = without_guards(lifted.body if lifted else kernel.body)
    if len(axes) not in (2, 3) or not (parts := _around_loop(statements)) or not _is_candidate(axes, *parts):
        return None
    before, loop, after = parts
    proof = LaunchProof(kernel, axes, statements)
    if not (
        all(proof.add_axis(axes[-1], limits) for limits in (lifted.limits if lifted else ()))
        and all(proof.pass_guard(*guard) for guard in guards)
        and (iterations := proof.iterations(loop.args[:2]))
        and proof.pass_checks(list(ir.Region(statements if lifted else [*before, loop]).walk()))
    ):
        return None
    proof.pass_checks(after)  # One that is left stops only its own item, since the loop is over by then.
    body = _simplified(kernel, proof.unchecked())
    if lifted:
        if (steps := column_steps(body, lifted.column)) is None:
            return None
        for step in steps:
            proof.require(proof.builder.ne(step, 0))
    launch = proof.builder.current
    launch.yields = (proof.test(), *iterations, *proof.extents.values())
    if not (parts := _around_loop(body.statements)):
        return None
    before, loop, after = parts
    if (promoted := promote_elements(kernel, variation(axes, before, loop), loop)) is None:
        return None
    if promoted != [loop]:
        # This forwards a first value that was just stored, and makes selects of the branches that held stores.
        parts = _around_loop(_simplified(kernel, ir.Region([*before, *promoted, *after])).statements)
    contraction = parts and _taken_apart(axes, launch, *parts)
    return contraction._replace(column_loop=lifted.where) if contraction and lifted else contraction


def _simplified(kernel: ir.Kernel, region: ir.Region) -> ir.Region:
    simplified = codegen.Simplifier(kernel).copy_of(region)
    codegen.remove_dead_code(simplified)
    return simplified


def _around_loop(statements: Sequence[ir.Statement]) -> tuple[list[ir.Statement], ir.For, list[ir.Statement]] | None:
    """Returns the statements before the only loop among them, that loop, and those after it."""
    loops = [statement for statement in statements if isinstance(statement, ir.Loop)]
    if len(loops) != 1 or not isinstance(loop := loops[0], ir.For) or loop.proceed is not None:
        return None
    position = statements.index(loop)
    return list(statements[:position]), loop, list(statements[position + 1 :])


def _is_candidate(axes: Axes, before: list[ir.Statement], loop: ir.For, after: list[ir.Statement]) -> bool:
    """Whether the loop is the only one, and reads along both a row's data and a column's."""
    everything = list(ir.Region([*before, loop, *after]).walk())
    if len(everything) > _LARGEST or sum(isinstance(statement, ir.Loop) for statement in everything) > 1:
        return False
    for access in ir.Region([*before, loop]).walk():
        if isinstance(access, ir.Atomic) or (isinstance(access, ir.Access) and access.memory.space is ir.Space.PRIVATE):
            return False
    varies = variation(axes, before, loop)
    read = {varies[value] for s in loop.body.statements if ir.Region([s]).effects().reads for value in s.defines()}
    return {Varies.BY_ROW | Varies.BY_ITERATION, Varies.BY_COLUMN | Varies.BY_ITERATION} <= read


def _taken_apart(
    axes: Axes, launch: ir.Region, before: list[ir.Statement], loop: ir.For, after: list[ir.Statement]
) -> Contraction | None:
    varies = variation(axes, before, loop)

    def part_of_item(value: ir.Value) -> Varies:
        return varies.get(value, Varies.NEVER) & Varies.BY_ITEM

    own = [s for s in loop.body.statements if any(part_of_item(value) == Varies.BY_ITEM for value in s.defines())]
    core = ir.Region(own, loop.body.yields)
    # A ragged block also runs the core for items that do not exist, so it must not touch memory.
    if not loop.carried or not all(isinstance(statement, ir.Op | ir.If) for statement in core.walk()):
        return None
    defined = {*loop.carried, *defined_in(*own)}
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
    return Contraction(
        axes, launch, loop, prologue, rows, columns, common, core, ir.Region(recomputed.statements + after)
    )
