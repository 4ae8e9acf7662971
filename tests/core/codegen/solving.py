"""Loop-free IR at its real widths as terms of z3, so that a claim can be proved for every input."""

import operator

import z3

from anabranch import ir
from anabranch.ir import Opcode, Type

_MEANINGS = {
    Opcode.ADD: operator.add,
    Opcode.SUB: operator.sub,
    Opcode.MUL: operator.mul,
    Opcode.NEG: operator.neg,
    Opcode.ABS: lambda a: z3.If(a < 0, -a, a),
    Opcode.MIN: lambda a, b: z3.If(a < b, a, b),
    Opcode.MAX: lambda a, b: z3.If(a < b, b, a),
    Opcode.FLOORDIV: operator.truediv,  # z3's division of integers floors, for a positive divisor.
    Opcode.QUOT: lambda a, b: z3.If(a < 0, -(-a / b), a / b),
    Opcode.MOD: operator.mod,
    Opcode.SHL: lambda a, b: a * 2 ** b.as_long(),
    Opcode.SHR: lambda a, b: a / 2 ** b.as_long(),
    Opcode.WRAP: lambda a, b: z3.If(a < 0, a + b, a),
    Opcode.EQ: operator.eq,
    Opcode.NE: operator.ne,
    Opcode.LT: operator.lt,
    Opcode.LE: operator.le,
    Opcode.SELECT: z3.If,
    Opcode.CONVERT: lambda a: a,
    Opcode.AND: z3.And,
    Opcode.OR: z3.Or,
    Opcode.NOT: z3.Not,
}
_MAY_WRAP = {Opcode.ADD, Opcode.SUB, Opcode.MUL, Opcode.NEG, Opcode.ABS, Opcode.SHL, Opcode.WRAP, Opcode.CONVERT}


class Solver:
    """A value that nothing defines is an input, which may be anything within its bounds."""

    def __init__(self):
        self._facts = []
        self._terms = {}

    def term(self, value):
        if isinstance(value, ir.Const):
            return z3.BoolVal(value.value) if value.type is Type.BOOL else z3.IntVal(value.value)
        if value not in self._terms:
            self._terms[value] = (
                self._operation(value) if isinstance(value, ir.Op) else self._unknown(value.bounds, value.type)
            )
        return self._terms[value]

    def _unknown(self, bounds, type):
        number, (low, high) = z3.FreshInt(), bounds or (type.lowest, type.highest)
        self.assume(low <= number, number <= high)
        return number

    def _operation(self, op):
        args = list(map(self.term, op.args))
        if op.opcode is Opcode.AND and op.type is not Type.BOOL:
            mask = args[1].as_long()
            assert mask >= 0 == mask & (mask + 1) or mask < 0 == -mask & (-mask - 1)
            return args[0] % (mask + 1) if mask >= 0 else args[0] - args[0] % -mask
        exact = _MEANINGS[op.opcode](*args)
        if op.opcode not in _MAY_WRAP:
            return exact
        low, high, size = op.type.lowest, op.type.highest, 2**op.type.bits
        if op.opcode in (Opcode.MUL, Opcode.SHL, Opcode.CONVERT):
            return z3.If(z3.And(low <= exact, exact <= high), exact, (exact - low) % size + low)
        return z3.If(exact < low, exact + size, z3.If(exact > high, exact - size, exact))

    def trace(self, region, reached=None):
        """What a region does: when all its checks pass, and what it stores, with when each store is made."""
        reached, passes, stored = z3.BoolVal(True) if reached is None else reached, [], []
        for statement in region.statements:
            if isinstance(statement, ir.Check):
                passes.append(z3.Implies(reached, self.term(statement.condition)))
            elif isinstance(statement, ir.Store):
                stored.append((reached, self.term(statement.index)))
            elif isinstance(statement, ir.If):
                condition = self.term(statement.condition)
                for side, taken in ((statement.then, condition), (statement.otherwise, z3.Not(condition))):
                    inner = self.trace(side, z3.And(reached, taken))
                    passes, stored = [*passes, inner[0]], stored + inner[1]
                for result, *sides in zip(
                    statement.results, statement.then.yields, statement.otherwise.yields, strict=True
                ):
                    self._terms[result] = z3.If(condition, *map(self.term, sides))
            elif isinstance(statement, ir.For):  # Any one iteration stands for them all.
                counter = self._terms.setdefault(statement.counter, self._unknown(None, statement.counter.type))
                is_inside = z3.And(self.term(statement.start) <= counter, counter < self.term(statement.stop))
                inner = self.trace(statement.body, z3.And(reached, is_inside))
                passes, stored = [*passes, inner[0]], stored + inner[1]
        return z3.And(passes), stored

    def same_counters(self, one, other):
        """Makes two copies of some code be in the same iteration of each loop."""
        loops = [[s for s in region.walk() if isinstance(s, ir.For)] for region in (one, other)]
        for first, second in zip(*loops, strict=True):
            self._terms[first.counter] = self._terms[second.counter] = self._unknown(None, first.counter.type)

    def assume(self, *facts):
        self._facts += facts

    def prove_alike(self, original, changed):
        """Under what was assumed, which must be possible, both pass their checks or neither, and store at one index."""
        self.same_counters(original, changed)
        (passes, stored), (now_passes, now_stored) = self.trace(original), self.trace(changed)
        assert self._example(z3.BoolVal(True)) is not None, "the assumptions can never hold"
        (reached, index), (now_reached, now_index) = *stored, *now_stored
        alike = z3.And(
            passes == now_passes,
            z3.Implies(passes, z3.And(reached == now_reached, z3.Implies(reached, index == now_index))),
        )
        assert self._example(z3.Not(alike)) is None

    def _example(self, condition):
        """Inputs that meet the condition, or None if there are none. A search that goes astray starts again."""
        for seed in range(30):
            solver = z3.Solver()
            solver.set(rlimit=1_000_000 * (1 + seed), random_seed=seed)
            solver.add(*self._facts, condition)
            if (verdict := solver.check()) != z3.unknown:
                return solver.model() if verdict == z3.sat else None
        raise AssertionError("z3 could not decide")
