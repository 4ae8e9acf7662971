"""Merges the grid's last two axes: if the last is short, so that no lane is idle, and if no item can tell."""

from __future__ import annotations

import dataclasses
import functools

from anabranch.spi import codegen, ir
from anabranch_cpu.compiler.plan.index_sums import as_sum

_LONG_ROW = 64
"""From this known length on, rows are merged only if no item can tell."""


def flatten_short_rows(kernel: ir.Kernel) -> tuple[ir.Kernel, int]:
    """Returns the kernel, with one axis fewer if the grid allows, and the factor for its last extent.

    Packed arrays of the grid's shape then have an index that is affine in the merged coordinate.
    """
    low, width = kernel.grid[-1].bounds or (0, 1)
    if kernel.ndim == 1 or kernel.group is not None or low != width or not kernel.optimise:
        return kernel, 1
    *outer, row, column = kernel.index
    rows = (kernel.grid[-2].bounds or (1, ir.NARROW_LIMIT))[1]
    merged = ir.Coordinate("item", row.axis, row.type, (0, rows * width - 1))
    b = codegen.Simplifier(kernel)
    b.new[row] = b.op(ir.Opcode.FLOORDIV, merged, width)
    b.new[column] = b.op(ir.Opcode.MOD, merged, width)
    b.splice(kernel.body)
    codegen.remove_dead_code(b.current)
    if width >= _LONG_ROW and not {b.new[row], b.new[column]}.isdisjoint(b.current.statements):
        return kernel, 1  # Spans would end with the rows all the same, and would take a division to find.
    return dataclasses.replace(kernel, body=b.current, index=(*outer, merged)), width


def join_packed_rows(b: codegen.Simplifier, extents: list[ir.Value]) -> list[ir.Value]:
    """Returns the extents to walk: those of one long row for the last two, if the launch's rows lie end to end.

    That is for a kernel which uses its last two coordinates only to index arrays with, and so spares it the work at
    the start of each row. Its checks on the column are changed in place, to pass throughout the long row.
    """
    body, index = b.kernel.body, b.kernel.index
    if len(extents) < 2 or not b.kernel.optimise or not all(map(_is_simple, body.walk())):
        return extents
    *outer, rows, columns = extents
    conditions: list[tuple[ir.Value, ir.Value, int]] = []
    """An extent, a stride, and the ratio that they must have. With a ratio of 0, a length that must cover it."""
    limits: dict[ir.Op, ir.Value] = {}
    places: set[ir.Value] = set(index[-2:])
    """The coordinates, and the sums and products that are made of them."""
    for statement in body.walk():
        uses = [statement.condition] if isinstance(statement, ir.Check) else statement.uses()
        if isinstance(statement, ir.Check) and not _is_coordinate_check(statement.condition, index):
            return extents  # Its fault would name the wrong item.
        if isinstance(statement, ir.Op) and _is_coordinate_check(statement, index):
            coordinate, length = statement.args
            conditions.append((extents[index.index(coordinate)], length, 0))
            limits.update({statement: length} if coordinate is index[-1] else {})
        elif places.isdisjoint(uses):
            continue
        elif isinstance(statement, ir.Op) and statement.opcode in (ir.Opcode.ADD, ir.Opcode.MUL):
            places.add(statement)
        elif isinstance(statement, ir.Access) and places.isdisjoint(uses[1:]):
            if not (strides := _strides(statement.index, index, places)):
                return extents
            conditions.append((columns, *strides))
        else:
            return extents
    items = b.mul(rows, columns)
    holds = [b.eq(b.mul(count, step), limit) if step else b.le(count, limit) for count, limit, step in conditions]
    most = min(b.facts.bounds(length)[1] for length in (columns, *limits.values()))
    is_packed, longest = functools.reduce(b.and_, holds, b.le(items, most)), b.min(items, most)
    for comparison, length in limits.items():
        comparison.args = (index[-1], b.select(is_packed, longest, length))
    return [*outer, b.select(is_packed, 1, rows), b.select(is_packed, longest, columns)]


def _is_simple(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Op | ir.Load | ir.Store | ir.Check | ir.If)


def _is_coordinate_check(condition: ir.Value, index: tuple[ir.Value, ...]) -> bool:
    """Whether a condition is that a coordinate is less than a parameter of the launch."""
    if not isinstance(condition, ir.Op) or condition.opcode is not ir.Opcode.LT:
        return False
    return condition.args[0] in index and isinstance(condition.args[1], ir.Field)


def _strides(element: ir.Value, index: tuple[ir.Value, ...], places: set[ir.Value]) -> tuple[ir.Value, int] | None:
    """Returns `n` and `c`, if the element's place is `row * n + column * c` and more that depends on neither."""
    terms = {value: factor for value, factor in as_sum(element).terms if value in places}
    step = terms.pop(index[-1], 0)
    match list(terms.items()):
        case [(ir.Op(opcode=ir.Opcode.MUL, args=(row, ir.Field() as stride)), 1)] if row is index[-2] and step > 0:
            return stride, step
    return None
