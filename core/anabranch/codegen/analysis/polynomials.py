"""Values as polynomials, which shows when two indices are the same element and when they cannot be."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import TypeAlias

from anabranch import ir
from anabranch.codegen.analysis.pattern_matching import operands_of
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
        self._stops: dict[int, ir.Value] = {}
        """The limit of each counter that starts at 0, by its atom."""
        effects = region.effects()._replace(synchronises=False)
        for statement in region.walk():
            if isinstance(statement, ir.Op):
                self._known[statement] = self._of_operation(statement)
            elif isinstance(statement, ir.For) and not self.of(statement.start):
                self._stops[self.monomial(statement.counter)[0]] = statement.stop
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
            if op.opcode is Opcode.MUL and self._is_needless_step(one, op.args[1]):
                result = one
            elif op.opcode is Opcode.MUL:
                result = _sum((tuple(sorted(a + b)), m * n) for a, m in one for b, n in other)
            else:
                result = _sum([*one, *(other if op.opcode is Opcode.ADD else _negated(other))])
            if len(result) <= _MOST_TERMS and all(len(term) <= 4 and abs(n) <= op.type.highest for term, n in result):
                return result
        return self._atom((op.opcode, op.type, op.args[0].type, args))

    def _is_needless_step(self, index: Polynomial, step: ir.Value) -> bool:
        """Return whether `step` is broadcasting's `min(extent - 1, 1)`, and is 0 only if the index is 0 too."""
        less_one = _beside_one(step, Opcode.MIN)
        extent = less_one and _beside_one(less_one, Opcode.SUB)
        match list(index):
            case [((atom,), _)] if extent and atom in self._stops:
                return self._is_one_only_with(extent, self._stops[atom])
        return False

    def _is_one_only_with(self, extent: ir.Value, stop: ir.Value) -> bool:
        """Return whether an extent is `stop`, or the result of broadcasting that with others."""
        if self.of(extent) == self.of(stop):
            return True
        match operands_of(extent, Opcode.SELECT):
            case test, other, own if _beside_one(test, Opcode.EQ) is own:
                return self._is_one_only_with(own, stop) or self._is_one_only_with(other, stop)
        return False


def _beside_one(result: ir.Value, opcode: Opcode) -> ir.Value | None:
    """Return the first operand of such an operation, if its second is 1."""
    match operands_of(result, opcode):
        case value, ir.Const(value=1):
            return value
    return None


def _negated(polynomial: Polynomial) -> list[tuple[Monomial, int]]:
    return [(monomial, -coefficient) for monomial, coefficient in polynomial]


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    total: Counter[Monomial] = Counter()
    for monomial, coefficient in terms:
        total[monomial] += coefficient
    return frozenset(term for term in total.items() if term[1])
