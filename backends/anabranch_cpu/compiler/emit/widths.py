"""Chooses the integers of an item loop that are held in 8 or 16 bits, which puts more lanes in a register.

An integer is short if its bounds allow it, or if only its low bits are ever read, as when it is stored as a byte.
"""

from __future__ import annotations

from typing import NamedTuple

from anabranch.spi import ir

Opcode = ir.Opcode
_WHOLE = 64
_MODULAR = frozenset(map(Opcode, ("add", "sub", "mul", "neg", "not", "and", "or", "xor", "select", "convert")))
"""The operations whose low bits need only the low bits of their operands."""
_ORDERED = ir.COMPARISONS | {Opcode.MIN, Opcode.MAX, Opcode.ABS}
_LARGEST_CONSTANT = {Opcode.SHL: 15, Opcode.SHR: 15, Opcode.QUOT: 32767, Opcode.REM: 32767}
"""The operations that are short only if their second operand is a positive constant."""


class Width(NamedTuple):
    """The lanes that hold a short integer, and how they are extended to its type."""

    bits: int
    is_signed: bool


def width_of(*values: ir.Value, least: int = 8) -> Width | None:
    """Returns the shortest lanes that hold all these integers, if any do."""
    bounds = [value.bounds for value in values if value.bounds and value.type.is_integer]
    if len(bounds) < len(values):
        return None
    low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
    for bits in (8, 16):
        if bits >= least and 0 <= low <= high < 1 << bits:
            return Width(bits, is_signed=False)
        if bits >= least and -(1 << bits - 1) <= low <= high < 1 << bits - 1:
            return Width(bits, is_signed=True)
    return None


def short_operations(body: ir.Region) -> dict[ir.Op, Width]:
    """Returns the width in which each operation is made, for those that can be short."""
    statements = list(body.walk())
    read_bits: dict[ir.Value, int] = {}
    """How many low bits of a value its users read. Each of them comes later, or has a region that yields it."""
    for statement in statements:
        if statement.regions:
            read_bits.update(dict.fromkeys(statement.uses(), _WHOLE))
    widths: dict[ir.Op, Width] = {}
    for statement in reversed(statements):
        reads = [_WHOLE] * len(statement.args)
        if isinstance(statement, ir.Store):
            reads[1] = statement.memory.element.bits
        elif isinstance(statement, ir.Op) and (width := _width(statement, read_bits.get(statement, _WHOLE))):
            widths[statement] = width
            if _is_modular(statement):
                reads = [width.bits] * len(reads)
        for arg, bits in zip(statement.args, reads, strict=True):
            read_bits[arg] = max(read_bits.get(arg, 0), bits)
    return widths


def _is_modular(op: ir.Op) -> bool:
    return op.opcode in _MODULAR or op.opcode is Opcode.SHL


def _width(op: ir.Op, read_bits: int) -> Width | None:
    last = op.args[-1]
    if last.type.is_float or op.type.is_float:
        return None
    # Processors neither multiply, divide nor shift vectors of bytes.
    least = 16 if op.opcode is Opcode.MUL or op.opcode in _LARGEST_CONSTANT else 8
    if op.opcode in _LARGEST_CONSTANT:
        if not (isinstance(last, ir.Const) and 0 < last.value <= _LARGEST_CONSTANT[op.opcode]):
            return None
    elif op.opcode not in _MODULAR and op.opcode not in _ORDERED:
        return None
    if not _is_modular(op):
        return width_of(*op.args, *([op] if op.type.is_integer else []), least=least)
    if read_bits == 16 and any(isinstance(arg, ir.Const) for arg in op.args):
        least = 16  # Its operand has to be extended if its result is not, and may have been already.
    exact, bits = width_of(op, least=least), max(read_bits, least)
    if exact and exact.bits <= bits:
        return exact
    return Width(bits, is_signed=False) if bits <= 16 and op.type.is_integer else None
