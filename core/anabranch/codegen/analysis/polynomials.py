"""Values as polynomials, which shows when two indices are the same element and when they cannot be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeAlias

from anabranch import ir
from anabranch.ir import Opcode

Monomial: TypeAlias = tuple[int, ...]
"""A product of atoms, by their numbers in ascending order. The empty one is 1."""
Polynomial: TypeAlias = frozenset[tuple[Monomial, int]]
"""A sum of monomials, each with a coefficient that is not 0."""

_MOST_TERMS = 32


class Polynomials:
    """The polynomial of each value of a region. Values whose polynomials are equal are equal wherever both are seen.

    Whatever is not a sum or a product of integers is an *atom*. Atoms that are computed alike get one number.
    """

    def __init__(self, region: ir.Region) -> None:
        self._atoms: dict[Hashable, int] = {}
        self._known: dict[ir.Value, Polynomial] = {}
        effects = region.effects()._replace(synchronises=False)
        for statement in region.walk():
            if isinstance(statement, ir.Op):
                self._known[statement] = self._of_operation(statement)
            elif isinstance(statement, ir.Load) and not effects.may_change(statement.memory):
                self._known[statement] = self._atom((statement.memory, self.of(statement.index)))

    def of(self, value: ir.Value) -> Polynomial:
        if isinstance(value, ir.Const):
            if value.type.is_integer:
                return _sum([((), int(value.value))])
            return self._atom((value.type, repr(value.value)))
        return self._known[value] if value in self._known else self._atom(value)

    def difference(self, one: ir.Value, other: ir.Value) -> Polynomial:
        return _sum([*self.of(one), *_negated(self.of(other))])

    def monomial(self, atom: ir.Value) -> Monomial:
        """Return the monomial that is just this field, coordinate or variable."""
        ((monomial, _),) = self._atom(atom)
        return monomial

    def _atom(self, key: Hashable) -> Polynomial:
        return frozenset({((self._atoms.setdefault(key, len(self._atoms)),), 1)})

    def _of_operation(self, op: ir.Op) -> Polynomial:
        args = tuple(map(self.of, op.args))
        if op.type.is_integer and op.opcode in (Opcode.ADD, Opcode.SUB, Opcode.MUL):
            one, other = args
            if op.opcode is Opcode.MUL:
                result = _sum((tuple(sorted(a + b)), m * n) for a, m in one for b, n in other)
            else:
                result = _sum([*one, *(other if op.opcode is Opcode.ADD else _negated(other))])
            if len(result) <= _MOST_TERMS and all(len(term) <= 4 and abs(n) <= op.type.highest for term, n in result):
                return result
        return self._atom((op.opcode, op.type, op.args[0].type, args))


def _negated(polynomial: Polynomial) -> list[tuple[Monomial, int]]:
    return [(monomial, -coefficient) for monomial, coefficient in polynomial]


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    total: Counter[Monomial] = Counter()
    for monomial, coefficient in terms:
        total[monomial] += coefficient
    return frozenset(term for term in total.items() if term[1])
