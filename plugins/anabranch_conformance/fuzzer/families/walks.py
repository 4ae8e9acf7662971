"""Kernels in which data drives the loops and the indices, and items read back what they have written.

Their integers have one main type, and meet small constants, so that the data reaches the very edge of each guard.
"""

from __future__ import annotations

from collections.abc import Callable, Set

import numpy as np

from anabranch_conformance.fuzzer.generated_kernel import Draft, Program
from anabranch_conformance.fuzzer.grammar.expressions import expression
from anabranch_conformance.fuzzer.grammar.indices import COMPARISONS
from anabranch_conformance.fuzzer.grammar.scope import Dice, Scope, Source
from anabranch_conformance.fuzzer.grammar.statements import merge, statements
from anabranch_conformance.fuzzer.grammar.tree import Node, block, converted, kind_of, node, number, spelling, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES
from anabranch_conformance.samples import Buffer, View

_FORMULAS = (
    *("({0} + {1})", "({0} - {1})", "({0} + {2})", "({0} - {2})", "({2} - {0})", "({0} * {2})", "({0} * {1})"),
    *("({0} & {1})", "({0} | {1})", "({0} ^ {1})", "({0} & {2})", "({0} | {2})", "({0} & 7)", "({0} & 255)", "(~{0})"),
    *("min({0}, {1})", "max({0}, {1})", "min({0}, {4})", "max({0}, {4})", "min(max({0}, {4}), {4} + 7)"),
    *("abs({0})", "(-{0})", "({0} // {3})", "({0} % {3})", "({0} % {3} - {2})"),
    *("({0} >> {2})", "({0} << {2})", "({0} >> ({1} & 3))", "({0} << ({1} & 3))"),
    *("({0} // ({1} % 4 + 1))", "({0} % ({1} % 4 + 1))", "({0} // ({1} | 1))", "({0} % ({1} | 1))"),
    *("({0} // {3} * {3} + {0} % {3})", "({0} // {3} * {3} + {1} % {3})", "({0} // 4 * {3} + ({0} & 3) + {1})"),
    *("({0} if {0} < {1} else {1})", "({1} if {0} <= {1} else {0})", "({0} + {2} if {0} < {2} else {0})"),
)
_SHRINKING = ("{0} //= 9", "{0} >>= 5", "{0} = {0} // 16 - 1", "{0} %= {1} + 1", "{0} -= 1 + {0} // 2 + {0} // 3")
_GUARDS = (
    "{0} >= 0 and {0} < {1}",
    "0 <= {0} < {1}",
    "0 <= {0} <= {1} - 1",
    "not ({0} < 0 or {0} >= {1})",
    "-{1} <= {0} < {1}",
    "{0} > -1 and {1} > {0}",
)


def walk_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    dice = Dice(2 * seed + may_fault, capabilities, small)
    width = dice.randint(40, 140)
    return _Writer(Draft(dice, (width,), may_fault=may_fault)).write()


class _Writer:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.dice, (self.width,) = draft, draft.dice, draft.grid
        dice, scope = self.dice, draft.scope
        draft.name_position()
        draft.arguments.add_int(-3, 3)
        self.item = scope.coordinates[0]
        self.dtype = dice.choice([each for each in ("int32", "int32", "uint32", "int64") if each in dice.dtypes])
        self.kind = int if dice.chance(0.25) else kind_of(self.dtype)
        self.links = self._array("links", (self.width,), "chains")
        self.table = self._array("table", (dice.choice((3, 8, 11, 24)),), dice.choice(("small", "shuffled")))
        self.data = [self._array("data", (self.width,), dice.choice(("small", "small", "edges", "wide"))) for _ in "ab"]
        scope.sources += [Source(name, self.dtype, (self.width,)) for name in self.data]
        self.fields = dice.randint(2, 4)
        is_flat = dice.chance(0.5)
        records = self._array("records", (self.width * self.fields,) if is_flat else (self.width, self.fields), "small")
        self.field = f"{records}[{self.fields} * {self.item} + {{}}]" if is_flat else f"{records}[{self.item}, {{}}]"
        self.stack = ""

    def _array(self, prefix: str, shape: tuple[int, ...], fill: str) -> str:
        """It has no padding, so that a guard page may come straight after it."""
        name = self.dice.name(prefix)
        self.draft.arguments.arrays[name] = View(Buffer(self.dtype, shape, fill, self.dice.getrandbits(30)))
        return name

    def write(self) -> Program:
        draft, scope = self.draft, self.draft.scope
        for name in self.data:
            draft.lines.append(self._declare(scope, self._element(name, self.item)))
        if self.dice.chance(0.2):
            self.stack = self.dice.name("stack")
            draft.lines.append(draft.allocate(self.stack, "private", (4,), self.dtype))
            draft.lines.append(statement(f"for slot in range(4):\n    {self.stack}[slot] = slot"))
        draft.lines += self._steps(scope, self.dice.randint(2, 4) if self.dice.small else self.dice.randint(3, 7))
        return draft.finish([draft.grid, (self.dice.randint(17, self.width),)])

    def _steps(self, scope: Scope, count: int) -> list[Node]:
        nests = 1 / (1 + scope.depth) ** 2 if scope.depth < 3 else 0
        repeats = nests if scope.trips >= 4 else 0
        productions: dict[Callable[[Scope], Node], float] = {
            self.formula: 5,
            self.reassignment: 3,
            self.lookup: 3,
            self.record_updates: 2,
            self.stack_update: 3 * bool(self.stack),
            self.any_statement: 0.5,
            self.way_out: 2 * scope.in_loop,
            self.guarded: 6 * nests,
            self.list_walk: 3 * repeats,
            self.descent: 3 * repeats,
            self.search: 1.5 * repeats,
            self.bisection: 1 * repeats,
            self.row_loop: 3 * repeats,
        }
        return [self.dice.pick(productions)(scope) for _ in range(count)]

    def _block(self, inside: Scope, *first: Node, last: Node | None = None) -> Node:
        outer = list(inside.variables)
        lines = [*first, *self._steps(inside, self.dice.choice((1, 1, 2, 3)))]
        lines += [merge(self.dice.choice(outer), inner) for inner in inside.variables[len(outer) :]]
        return block(lines if last is None else [*lines, last])

    def _loop_scope(self, scope: Scope, *driving: Node, in_loop: bool = False) -> Scope:
        """Only the loop itself may assign what drives it. `continue` is for loops that have advanced already."""
        variables = [each for each in scope.variables if each not in driving]
        return scope.inner(trips=scope.trips // 6, variables=variables, in_loop=in_loop)

    def _declare(self, scope: Scope, value: Node) -> Node:
        return statement(f"{scope.declare(value.kind)} = {{0}}", value)

    def _element(self, array: str, index: Node) -> Node:
        return converted(self.kind, node(kind_of(self.dtype), f"{array}[{{0}}]", index))

    def _value(self, scope: Scope, kind: type | None = None) -> Node:
        kind = kind or self.kind
        integers = [each for each in scope.values if each.kind is kind or self.dice.chance(0.1)]
        usable = [each for each in integers if each.kind in (int, np.int32, np.uint32, np.int64)]
        return converted(kind, self.dice.recent(usable or scope.fixed))

    def _small(self, low: int = 0) -> Node:
        return number(self.dice.choice((low, low, 1, 2, 3, 4, 5, 8, 10, 12)))

    def _computed(self, scope: Scope, kind: type) -> Node:
        if self.dice.chance(0.1):
            return expression(scope, kind, 1)
        first = self._computed(scope, kind) if self.dice.chance(0.3) else self._value(scope, kind)
        limit = converted(kind, self._small())  # The oracle would take a bare one for a run-time int, which is wider.
        return node(
            kind, self.dice.choice(_FORMULAS), first, self._value(scope, kind), self._small(), self._small(1), limit
        )

    def _test(self, scope: Scope) -> Node:
        dice = self.dice
        if dice.chance(0.25):
            template = dice.choice(("({0} and {1})", "({0} or {1})", "(not {0})", "({0} != {1})", "({0} & {1})"))
            return node(bool, template, self._test(scope), self._test(scope))
        left = self._computed(scope, self.kind) if dice.chance(0.3) else self._value(scope)
        right = dice.choice(
            (self._small(), number(dice.randint(-4, 1)), self._value(scope), self._computed(scope, self.kind))
        )
        if scope.compared and dice.chance(0.4):  # It may or may not follow from the earlier one.
            left, right = dice.choice(scope.compared)
            left = node(left.kind, dice.choice(("{0}", "({0} + 1)", "({0} - 1)")), left)
        scope.compared.append((left, right))
        return node(bool, f"({{0}} {dice.choice(COMPARISONS)} {{1}})", *dice.sample((left, right), 2))

    def formula(self, scope: Scope) -> Node:
        return self._declare(scope, self._computed(scope, self.kind if self.dice.chance(0.8) else int))

    def reassignment(self, scope: Scope) -> Node:
        variable = self.dice.choice(scope.variables)
        value = self._computed(scope, self.kind) if variable.kind is not int else self._computed(scope, int)
        symbol = "=" if variable.kind is bool else self.dice.choice(("=", "+="))
        return statement(f"{variable} {symbol} {{0}}", converted(variable.kind, value))

    def any_statement(self, scope: Scope) -> Node:
        return statements(scope, 1)[0]

    def way_out(self, scope: Scope) -> Node:
        return statement(f"if {{0}}:\n    {self.dice.choice(('break', 'continue'))}", self._test(scope))

    def guarded(self, scope: Scope) -> Node:
        result = statement("if {0}:\n{1}", self._test(scope), self._block(scope.inner()))
        return result.followed_by("\nelse:\n", self._block(scope.inner())) if self.dice.chance(0.4) else result

    def _in_range(self, scope: Scope, index: Node, array: str) -> Node:
        """A guard that keeps an index in range, unless the kernel is meant to fault."""
        length = self.draft.arguments.arrays[array].buffer.shape[0]
        limit = self.dice.choice((number(length), node(int, f"len({array})")))
        template = self.dice.choice(
            ("0 <= {0} <= {1}", "-{1} - 1 <= {0} < {1}", "{0} < {1}") if scope.risks() else _GUARDS
        )
        return node(bool, template, index, limit)

    def lookup(self, scope: Scope) -> Node:
        index = self._computed(scope, self.kind) if self.dice.chance(0.3) else self._value(scope)
        found = merge(self.dice.choice(scope.variables), self._element(self.table, index))
        return statement("if {0}:\n{1}", self._in_range(scope, index, self.table), block([found]))

    def record_updates(self, scope: Scope) -> Node:
        """Each field is used, in any order, and then some are used again."""
        dice, lines = self.dice, []
        fields = [
            *dice.sample(range(self.fields), self.fields),
            *dice.choices(range(self.fields), k=dice.randint(1, 4)),
        ]
        for number_ in fields:
            place = self.field.format(number_)
            read = node(kind_of(self.dtype), self.field.format(dice.choice((number_, dice.randrange(self.fields)))))
            value = converted(read.kind, self._value(scope))
            choices = [statement(f"{place} = {{0}}", dice.choice((value, read))), statement(f"{place} += {{0}}", value)]
            lines.append(dice.choice([*choices, merge(dice.choice(scope.variables), read)]))
        return statement("if True:\n{0}", block(lines))

    def stack_update(self, scope: Scope) -> Node:
        slot = self.dice.choice((number(self.dice.randrange(4)), node(self.kind, "({0} & 3)", self._value(scope))))
        if self.dice.chance(0.5):
            return merge(self.dice.choice(scope.variables), self._element(self.stack, slot))
        return statement(f"{self.stack}[{{0}}] = {{1}}", slot, converted(kind_of(self.dtype), self._value(scope)))

    def _driver(self, scope: Scope, start: Node) -> tuple[Node, Node]:
        """A new variable, and its first assignment."""
        line = self._declare(scope, start)
        return scope.variables[-1], line

    def _while(self, scope: Scope, first: Node, test: Node, advance: Node, *driving: Node) -> Node:
        dice = self.dice
        advances_first = dice.chance(0.3)
        inside = self._loop_scope(scope, *driving, in_loop=advances_first)
        leave = [statement("if not ({0}):\n    break", test)] if dice.chance(0.2) else []
        body = self._block(inside, *leave, advance) if advances_first else self._block(inside, *leave, last=advance)
        return statement("{0}\nwhile {1}:\n{2}", first, node(bool, "True") if leave else test, body)

    def list_walk(self, scope: Scope) -> Node:
        """Each link leads to an earlier node, or to the sentinel."""
        is_anywhere = self.dice.chance(0.3)
        at, first = self._driver(scope, self._value(scope) if is_anywhere else self._element(self.links, self.item))
        tests = (
            ("{0} > 0", "{0} != 0") if self.dtype == "uint32" else ("{0} >= 0", "{0} != -1", "{0} > 0", "not {0} < 0")
        )
        test = node(bool, f"0 < {{0}} < len({self.links})" if is_anywhere else self.dice.choice(tests), at)
        return self._while(scope, first, test, statement(f"{at} = {{0}}", self._element(self.links, at)), at)

    def descent(self, scope: Scope) -> Node:
        at, first = self._driver(scope, self._value(scope))
        if self.kind is not np.uint32 and self.dice.chance(0.25):
            return self._while(scope, first, node(bool, "{0} < -2", at), statement(f"{at} = {at} // 16 + 1"), at)
        limit = self.dice.choice((self._small(), number(1000)))
        test = node(
            bool, self.dice.choice(("{0} > {1}", "{1} < {0}", "{0} >= {1} + 1")), at, number(16 + limit.bounds[0])
        )
        return self._while(scope, first, test, statement(self.dice.choice(_SHRINKING).format(at, limit)), at)

    def search(self, scope: Scope) -> Node:
        at, first = self._driver(scope, node(self.kind, "({0} % 5)", self._value(scope)))
        differs = node(
            bool, f"{{0}} {self.dice.choice(COMPARISONS)} {{1}}", self._element(self.table, at), self._value(scope)
        )
        test = node(bool, "({0}) and {1}", self._in_range(scope, at, self.table), differs)
        return self._while(scope, first, test, statement(f"{at} += {self.dice.randint(1, 3)}"), at)

    def bisection(self, scope: Scope) -> Node:
        key = self._value(scope)
        low, first = self._driver(scope, node(self.kind, f"{spelling(self.kind)}({self.item} & 1)"))
        high, second = self._driver(scope, converted(self.kind, node(int, f"len({self.table})")))
        middle = self.dice.choice(
            (f"({low} + {high}) // 2", f"{low} + ({high} - {low}) // 2", f"({low} + {high}) >> 1")
        )
        halve = f"if {self.table}[{middle}] < {{0}}:\n    {low} = ({middle}) + 1\nelse:\n    {high} = {middle}"
        start = statement("{0}\n{1}", first, second)
        return self._while(scope, start, node(bool, f"{low} < {high}"), statement(halve, key), low, high)

    def row_loop(self, scope: Scope) -> Node:
        dice = self.dice
        start = node(
            int, dice.choice(("int({0}) % 5", "int({0}) % 5 - 2", "min(max(int({0}), -2), 3)", "0")), self._value(scope)
        )
        count = node(
            int,
            dice.choice(("int({0}) % 6", "max(min(int({0}), 5), -1)", "(int({0}) & 3) + 1", "3")),
            self._value(scope),
        )
        inside = self._loop_scope(scope, in_loop=True)
        counter = inside.fix("k", (-3, 10))
        inside.values.append(counter)
        limits = dice.choice(("{0}, {0} + {1}", "{0}, {0} + {1}", "{1}", "{0} + {1}, {0}, -1"))
        tally = merge(dice.choice(inside.variables), dice.choice((counter, number(1), self._value(inside))))
        return statement(f"for {counter} in range({limits}):\n{{2}}", start, count, self._block(inside, tally))
