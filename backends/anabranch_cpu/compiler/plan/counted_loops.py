"""Builders of the counted loops with which a plan walks a range, one number or one strip at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch.spi import codegen, ir


@contextmanager
def counted_loop(
    b: codegen.Simplifier, start: ir.Value | int, stop: ir.Value | int, schedule: object = None
) -> Iterator[ir.Value]:
    """Builds a loop from a start that is not negative, and yields its counter."""
    start, stop = ir.as_value(start, ir.Type.I64), ir.as_value(stop, ir.Type.I64)
    counter = ir.Variable(ir.Type.I64, (0, max(b.facts.bounds(stop)[1] - 1, 0)))
    with b.inside() as body:
        yield counter
    b.emit(ir.For(counter, start, stop, (), (), body, schedule=schedule))


@contextmanager
def strip_mined(
    b: codegen.Simplifier, start: ir.Value, stop: ir.Value, length: ir.Value | int
) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Builds a loop over a range in strips of `length`, and yields the limits of each strip."""
    with counted_loop(b, 0, strip_count(b, b.sub(stop, start), length)) as number:
        low = b.add(start, b.mul(number, length))
        yield low, b.min(b.add(low, length), stop)


def strip_count(b: ir.Builder, total: ir.Value, length: ir.Value | int) -> ir.Value:
    """Returns how many strips of a positive `length` cover `total`. If that is negative, the count is not positive."""
    return b.op(ir.Opcode.QUOT, b.add(total, b.sub(ir.as_value(length, total.type), 1)), length)
