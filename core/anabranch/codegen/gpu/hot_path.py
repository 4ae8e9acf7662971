"""The hot path of a short kernel as straight-line code, whose statements can be interleaved with other items'.

A branch that nearly all items take the same way, such as a check or a stencil's test of the border, becomes a guess: an
`ir.Check` with no site. Every store comes after the last guess, so an item whose guess is wrong can start again in the
kernel's own body. Any other branch becomes selects, and a branch around each of its accesses and costly operations.
"""

from __future__ import annotations

from collections.abc import Sequence

from anabranch import ir
from anabranch.codegen.analysis.uniformity import launch_invariants
from anabranch.codegen.analysis.uses import use_counts
from anabranch.codegen.optimise.dead_code import remove_dead_code
from anabranch.codegen.optimise.simplifier import Simplifier
from anabranch.codegen.rewriter import Rewriter
from anabranch.ir import Opcode

_MOST_STATEMENTS = 48
"""A longer body waits for its arithmetic, and gains more from many threads."""
_NO_SITE = -1
_BORDER = 64
"""A coordinate is taken to be further than this from its least value."""
_OF_RANGES = ir.COMPARISONS | set(map(Opcode, ("add", "sub", "mul", "neg", "min", "max", "convert")))
_COSTLY = frozenset(map(Opcode, ("div", "sqrt", "quot", "rem")))


class _NotStreamingError(Exception):
    """The hot path has a loop, a maths function, a barrier or a statement of a backend's own."""


def hot_path(kernel: ir.Kernel) -> list[ir.Statement] | None:
    """Return the statements of the hot path, or None if it does more than stream data through cheap arithmetic."""
    try:
        guessed = _Guesser(kernel).run()
    except _NotStreamingError:
        return None
    remove_dead_code(guessed.body)
    uses, invariant = use_counts(guessed.body), set[object](launch_invariants(guessed))
    statements = [each for each in guessed.body.walk() if each not in invariant and not _is_private_store(each)]
    if sum(not isinstance(each, ir.Check) for each in statements) > _MOST_STATEMENTS:
        return None
    for access in (each for each in statements if isinstance(each, ir.Access)):
        if access.memory.space is ir.Space.PRIVATE or (isinstance(access, ir.Atomic) and uses[access]):
            return None
    return _with_stores_last(_Flattener(guessed).run().body)


def _is_private_store(statement: ir.Statement) -> bool:
    """Whether it stores to private memory. On a path that loads none, as is usual for a fault's note, that is idle."""
    return isinstance(statement, ir.Store) and statement.memory.space is ir.Space.PRIVATE


class _Guesser(Simplifier):
    """Replaces each branch that has a likely side by a guess, and that side."""

    def rewrite(self, old: ir.Statement) -> None:
        is_cheap = isinstance(old, ir.Op) and old.opcode not in ir.MATHS
        if not is_cheap and type(old) not in (ir.If, ir.Load, ir.Store, ir.Atomic):
            raise _NotStreamingError
        super().rewrite(old)

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        condition = self.get(old.condition)
        outcome = False if old.unlikely else _likely_outcome(old, condition)
        if outcome is None or self.facts.truth(condition) is not None:
            return super().rewrite_if(old)
        self.emit(ir.Check(condition if outcome else self.not_(condition), _NO_SITE, ()))
        self.facts.assume(condition, outcome)
        return self.splice(old.then if outcome else old.otherwise)


def _likely_outcome(branch: ir.If, condition: ir.Value) -> bool | None:
    """Return the way that most items go, if the condition picks a region of the grid. Neighbours then go together."""
    found, pending = set[ir.Value](), [condition]
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            if isinstance(value, ir.Op) and (value.opcode in _OF_RANGES or value.args[0].type is ir.Type.BOOL):
                pending += value.args
            elif not isinstance(value, ir.Const | ir.Field | ir.Coordinate):
                return None
    then, otherwise = (sum(isinstance(each, ir.Access) for each in side.walk()) for side in branch.regions)
    if not then + otherwise or not any(isinstance(value, ir.Coordinate) for value in found):
        return None
    inside = _away_from_borders(condition)
    return then > otherwise if inside is None and then != otherwise else inside


def _away_from_borders(condition: ir.Value) -> bool | None:
    """Return the outcome of a test of coordinates for an item in the middle of the grid, where its form shows that."""
    match (condition.opcode, *condition.args) if isinstance(condition, ir.Op) else ():
        case (Opcode.EQ | Opcode.NE as opcode, _, _):
            return opcode is Opcode.NE
        case (Opcode.LT | Opcode.LE, ir.Const(value=limit), _) if limit <= _BORDER:
            return True
        case (Opcode.LT | Opcode.LE, _, ir.Const(value=limit)) if limit <= _BORDER:
            return False
        case (Opcode.NOT, ir.Value() as negated):
            outcome = _away_from_borders(negated)
            return None if outcome is None else not outcome
        case (Opcode.AND | Opcode.OR as opcode, ir.Value() as one, ir.Value() as other):
            outcomes, deciding = {_away_from_borders(one), _away_from_borders(other)}, opcode is Opcode.OR
            return deciding if deciding in outcomes else None if None in outcomes else not deciding
    return None


class _Flattener(Rewriter):
    """Runs both sides of each branch. What must not, or should not, run on the wrong side gets a branch of its own."""

    _reached: ir.Value | None = None
    """Whether the item reaches the statement at hand, if not every item does."""

    def rewrite_if(self, old: ir.If) -> Sequence[ir.Value]:
        outer, condition, sides = self._reached, self.get(old.condition), []
        for side, taken in zip(old.regions, (condition, self.not_(condition)), strict=True):
            self._reached = taken if outer is None else self.and_(outer, taken)
            sides.append(self.splice(side))
        self._reached = outer
        return [self.select(condition, *pair) for pair in zip(*sides, strict=True)]

    def rewrite(self, old: ir.Statement) -> None:
        copy, is_free = super().rewrite, isinstance(old, ir.Op) and old.opcode not in _COSTLY
        if _is_private_store(old):
            return
        if self._reached is None or is_free or isinstance(old, ir.If):
            copy(old)
        elif isinstance(old, ir.Check):
            self.clone(old, (self.or_(self.not_(self._reached), self.get(old.condition)),))
        elif isinstance(old, ir.Op | ir.Load):

            def value() -> list[ir.Value]:
                copy(old)
                return [self.new[old]]

            (self.new[old],) = self.if_(self._reached, value, lambda: [ir.Const(0, old.type)])
        else:
            self.if_(self._reached, lambda: copy(old))


def _with_stores_last(body: ir.Region) -> list[ir.Statement] | None:
    """Return the statements with each store put off until a load may need it, or None if one precedes a guess."""
    ordered: list[ir.Statement] = []
    waiting: list[ir.Statement] = []
    has_stored = False
    for statement in body.statements:
        effects = ir.Region([statement]).effects()
        if effects.stops and has_stored:
            return None
        if effects.writes:
            waiting.append(statement)
            continue
        if any(map(ir.Region(waiting).effects().may_change, effects.reads or ())):
            ordered, waiting, has_stored = ordered + waiting, [], True
        ordered.append(statement)
    return ordered + waiting
