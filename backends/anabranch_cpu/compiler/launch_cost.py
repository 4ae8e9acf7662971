"""Bounds the time of an item whose loops take their lengths from the launch, so that a brief launch is known for one.

The bound is a polynomial in the magnitudes of the launch's parameters, and is written as the function `image.COST`.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import TypeAlias

from anabranch.spi import ir
from anabranch_cpu.compiler.emit.function_writer import FunctionWriter
from anabranch_cpu.compiler.emit.lanes import literal, scalar_type
from anabranch_cpu.compiler.plan.cost_model import item_picoseconds
from anabranch_cpu.image import COST, UNBOUNDED

Opcode = ir.Opcode
Polynomial: TypeAlias = Counter[tuple[int, ...]]
"""The coefficient of each product of parameters, which are named by their positions."""

_MOST_STEPS = 200
_LARGEST_USEFUL_BOUND = 1 << 16
_AT_MOST_THEIR_SUM = frozenset({Opcode.ADD, Opcode.SUB, Opcode.MIN, Opcode.MAX, Opcode.WRAP, Opcode.SELECT})
_AT_MOST_THE_FIRST = frozenset({Opcode.NEG, Opcode.ABS, Opcode.FLOORDIV, Opcode.QUOT, Opcode.REM})


class _UnboundedError(Exception):
    """A loop's length depends on data, or on more than is worth following."""


def cost_function(kernel: ir.Kernel) -> str:
    """Returns the LLVM text of `image.COST`, or nothing if the kernel has no such bound."""
    try:
        picoseconds = _Bounder(kernel).time(kernel.body)
    except _UnboundedError:
        return ""
    f, total = FunctionWriter(), "0.0"
    for factors, coefficient in picoseconds.items():
        term = literal(ir.Const(min(coefficient * math.prod(kernel.group or ()), 1 << 100) / 1000, ir.Type.F64))
        for position in factors:
            type = kernel.fields[position].type
            field = f.load(scalar_type(type), f.offset("i8", "%params", kernel.field_offsets[position]))
            number = f.value(f"{'s' if type.is_signed else 'u'}itofp {scalar_type(type)} {field} to double")
            is_negative, opposite = f.value(f"fcmp olt double {number}, 0.0"), f.value(f"fneg double {number}")
            magnitude = f.value(f"select i1 {is_negative}, double {opposite}, double {number}")
            term = f.value(f"fmul double {term}, {magnitude}")
        total = f.value(f"fadd double {total}, {term}")
    f.store("double", total, "%cost")
    return f.function(f"@{COST}", "ptr %params, ptr %cost", exported=True) + "\n"


class _Bounder:
    """Finds polynomials that bound the time of regions, and the magnitude of integers."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._positions = dict[ir.Value, int]((field, position) for position, field in enumerate(kernel.fields))
        self._loops = dict[ir.Value, ir.For]((s.counter, s) for s in kernel.body.walk() if isinstance(s, ir.For))
        self._steps = 0

    def time(self, region: ir.Region) -> Polynomial:
        total, bounded = Polynomial(), ir.Region()
        for statement in region.statements:
            if not statement.regions or item_picoseconds(ir.Region([statement])) != UNBOUNDED:
                bounded.statements.append(statement)
            elif isinstance(statement, ir.If):
                total += self.time(statement.then) + self.time(statement.otherwise)
            elif isinstance(statement, ir.For):
                total += self._product(self._magnitude(statement.counter), self.time(statement.body))
            else:
                raise _UnboundedError
        return total + Polynomial({(): item_picoseconds(bounded)})

    def _magnitude(self, value: ir.Value) -> Polynomial:
        """Returns a bound on an integer's magnitude. That on a loop's counter also bounds its trip count."""
        self._step()
        if value in self._loops:
            return self._magnitude(self._loops[value].start) + self._magnitude(self._loops[value].stop)
        if isinstance(value, ir.Const) or (value.bounds and max(map(abs, value.bounds)) <= _LARGEST_USEFUL_BOUND):
            return Polynomial({(): max(map(abs, value.bounds or (1,)))})
        if value in self._positions or isinstance(value, ir.Coordinate):  # The grid's extents are the first fields.
            return Polynomial({(value.axis if isinstance(value, ir.Coordinate) else self._positions[value],): 1})
        if not isinstance(value, ir.Op) or not value.type.is_signed:
            raise _UnboundedError
        args = [arg for arg in value.args if arg.type.is_integer]
        if value.opcode in _AT_MOST_THEIR_SUM:
            return sum(map(self._magnitude, args), Polynomial())
        if value.opcode is Opcode.MUL:
            return self._product(*map(self._magnitude, args))
        if args and (value.opcode in _AT_MOST_THE_FIRST or value.opcode is Opcode.CONVERT):
            return self._magnitude(args[0])
        raise _UnboundedError

    def _product(self, one: Polynomial, other: Polynomial) -> Polynomial:
        product = Polynomial()
        for factors, coefficient in one.items():
            for more, scale in other.items():
                self._step()
                product[tuple(sorted(factors + more))] += coefficient * scale
        return product

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _UnboundedError
