"""Indices as sums, by which accesses are found to be a constant distance apart."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from anabranch.spi import ir

_MOST_TERMS = 32


class IndexSum(NamedTuple):
    """An index as its variable terms, each with a factor, and its constant."""

    terms: frozenset[tuple[ir.Value, int]]
    constant: int


def as_sum(index: ir.Value) -> IndexSum:
    terms: Counter[ir.Value] = Counter()
    constant, pending = 0, [(index, 1)]
    for _ in range(_MOST_TERMS):
        if not pending:
            return IndexSum(frozenset(terms.items()), constant)
        match pending.pop():
            case ir.Const(value=number), factor:
                constant += factor * int(number)
            case ir.Op(opcode=ir.Opcode.ADD, args=addends), factor:
                pending += [(addend, factor) for addend in addends]
            case ir.Op(opcode=ir.Opcode.MUL, args=(value, ir.Const(value=number))), factor:
                pending.append((value, factor * int(number)))
            case value, factor:
                terms[value] += factor
    return IndexSum(frozenset({(index, 1)}), 0)
