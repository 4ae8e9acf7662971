"""Compiles the numbers of a launch into its kernel, which decides most of its checks and makes its indices linear."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from anabranch import ir
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.scalar_replacement import promote_private_arrays
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.codegen.optimise.unrolling import unroll_table_loops
from anabranch.ir.folding import reciprocal

_UNROLLED_STATEMENTS = 120
"""Enough for a loop over a pixel's channels, whose elements can then be kept in registers."""
_LOGIC = frozenset({ir.Opcode.AND, ir.Opcode.OR, ir.Opcode.NOT})


def steering_fields(kernel: ir.Kernel) -> frozenset[int]:
    """The positions of the integer fields that decide, without data, an index, a check, a branch or a trip count."""
    of_data: set[ir.Value] = set()
    sources: dict[ir.Value, Sequence[ir.Value]] = {}
    pending: list[ir.Value] = []
    for statement in kernel.body.walk():
        if isinstance(statement, ir.Op):
            sources[statement] = statement.args
            if any(arg.type.is_float or arg in of_data for arg in statement.args):
                of_data.add(statement)
            continue
        if isinstance(statement, ir.Value):
            of_data.add(statement)
        if isinstance(statement, ir.If):
            sides = zip(statement.then.yields, statement.otherwise.yields, strict=True)
            sources.update(zip(statement.results, sides, strict=True))
        if isinstance(statement, ir.Access | ir.Check | ir.If | ir.For):
            pending += statement.args[: 2 if isinstance(statement, ir.For) else 1]
    reached: set[ir.Value] = set()
    while pending:
        value = pending.pop()
        is_logic = isinstance(value, ir.Op) and value.opcode in _LOGIC and value.type is ir.Type.BOOL
        if value not in reached and (is_logic or value not in of_data):
            reached.add(value)
            pending += sources.get(value, ())
    return frozenset(at for at, field in enumerate(kernel.fields) if field in reached and field.type.is_integer)


def specialise(kernel: ir.Kernel, grid: Sequence[int], known: Mapping[int, ir.Bounds]) -> ir.Kernel:
    """The kernel, for launches over this grid in which the fields at some positions keep within known bounds."""
    fields = tuple(
        ir.Field(field.name, field.type, known[at]) if at in known else field for at, field in enumerate(kernel.fields)
    )
    counts = [extent // size for extent, size in zip(grid, kernel.group or grid, strict=True)]
    index, group_index = within(kernel.index, grid), within(kernel.group_index, counts)
    simplifier = _Specialiser(kernel)
    simplifier.unroll = _UNROLLED_STATEMENTS
    olds = (*kernel.fields, *kernel.index, *kernel.group_index, *kernel.local_index)
    simplifier.bind(olds, map(_constant_if_known, (*fields, *index, *group_index, *kernel.local_index)))
    made = dataclasses.replace(simplifier.run(), fields=fields, index=index, group_index=group_index)
    return made if is_watched(made) else promote_private_arrays(unroll_table_loops(tidied(made)))


class _Specialiser(Simplifier):
    """A simplifier that makes plain divisions of those by which a folded grid finds its axes, so that they cancel."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._quotients: dict[ir.Value, tuple[ir.Value, int]] = {}

    def operation(self, opcode: ir.Opcode, args: tuple[ir.Value, ...], type: ir.Type) -> ir.Value:
        match opcode, args:
            case ir.Opcode.SHR, (ir.Op(opcode=ir.Opcode.MUL, args=(number, ir.Const() as factor)), ir.Const() as shift):
                low, high = self.facts.bounds(number)
                if type is ir.Type.I64 and low >= 0 and high < ir.NARROW_LIMIT and factor.value > 0 < shift.value < 64:
                    divisor = max(round(2**shift.value / factor.value), 1)
                    if reciprocal(divisor) == (factor.value, shift.value):
                        quotient = self.op(ir.Opcode.FLOORDIV, number, divisor)
                        self._quotients[quotient] = number, divisor
                        return quotient
            case ir.Opcode.SUB, (number, ir.Op(opcode=ir.Opcode.MUL, args=(quotient, ir.Const() as factor))):
                if self._quotients.get(quotient) == (number, factor.value):
                    return self.op(ir.Opcode.MOD, number, factor)
        return super().operation(opcode, args, type)


def without_last_axis(kernel: ir.Kernel, extent: int) -> ir.Kernel:
    """The kernel with an axis fewer, whose items each do all that an item did at each place on that axis."""
    copier = Simplifier(kernel)
    for place in range(extent):
        copier.new[kernel.index[-1]] = ir.Const(place, kernel.index[-1].type)
        copier.splice(kernel.body)
    return dataclasses.replace(kernel, body=copier.current, index=kernel.index[:-1])


def within(coordinates: Sequence[ir.Coordinate], extents: Sequence[int]) -> tuple[ir.Coordinate, ...]:
    """The same coordinates, with the bounds that known extents give them."""
    return tuple(ir.Coordinate(old.kind, old.axis, old.type, (0, extents[old.axis] - 1)) for old in coordinates)


def tidied(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel, without dead code. A debug target keeps it: there a load may be a finding, and names its indices."""
    if not is_watched(kernel):
        remove_dead_code(kernel.body)
    return kernel


def is_watched(kernel: ir.Kernel) -> bool:
    """Whether a debug target reports the kernel's races and its reads of unset memory."""
    return any(site.kind == "finding" for site in kernel.sites)


def _constant_if_known(value: ir.Value) -> ir.Value:
    return ir.Const(value.bounds[0], value.type) if value.bounds and value.bounds[0] == value.bounds[1] else value
