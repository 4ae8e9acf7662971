"""Kernels in which data drives the loops and the indices, and items read back what they have written.

Their integers have one main type, and meet small constants, so that the data reaches the very edge of each guard.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from anabranch_conformance.fuzzer.builders.grammar_builder import GrammarBuilder
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel
from anabranch_conformance.fuzzer.grammar.expressions import expression
from anabranch_conformance.fuzzer.grammar.indices import COMPARISONS
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.scope import BlockScope, InputArray
from anabranch_conformance.fuzzer.grammar.statements import merge, statements
from anabranch_conformance.fuzzer.grammar.tree import (
    SourceNode,
    block,
    cast_name,
    converted,
    loaded_type,
    node,
    number,
    statement,
)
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


def generate(rng: KernelRandom) -> GeneratedKernel:
    width = rng.randint(40, 140)
    return _WalkWriter(GrammarBuilder(rng, (width,))).write()


class _WalkWriter:
    """Writes one kernel over linked lists, a table, two arrays of data and a record for each item."""

    def __init__(self, builder: GrammarBuilder) -> None:
        self.builder, self.rng, (self.width,) = builder, builder.rng, builder.grid
        rng, scope = self.rng, builder.scope
        builder.name_position()
        builder.arguments.add_int(-3, 3)
        self.item = scope.coordinates[0]
        self.dtype = rng.choice([each for each in ("int32", "int32", "uint32", "int64") if each in rng.dtypes])
        self.type_ = int if rng.chance(0.25) else loaded_type(self.dtype)
        self.links = self._array("links", (self.width,), "chains")
        self.table = self._array("table", (rng.choice((3, 8, 11, 24)),), rng.choice(("small", "shuffled")))
        self.data = [self._array("data", (self.width,), rng.choice(("small", "small", "edges", "wide"))) for _ in "ab"]
        scope.sources += [InputArray(name, self.dtype, (self.width,)) for name in self.data]
        self.fields = rng.randint(2, 4)
        is_flat = rng.chance(0.5)
        records = self._array("records", (self.width * self.fields,) if is_flat else (self.width, self.fields), "small")
        self.field = f"{records}[{self.fields} * {self.item} + {{}}]" if is_flat else f"{records}[{self.item}, {{}}]"
        self.stack = ""

    def _array(self, prefix: str, shape: tuple[int, ...], fill: str) -> str:
        """Adds an array with no padding, so that a guard page may come straight after it. Returns its name."""
        name = self.rng.name(prefix)
        self.builder.arguments.arrays[name] = View(Buffer(self.dtype, shape, fill, self.rng.getrandbits(30)))
        return name

    def write(self) -> GeneratedKernel:
        builder, scope = self.builder, self.builder.scope
        for name in self.data:
            builder.lines.append(self._declare(scope, self._element(name, self.item)))
        if self.rng.chance(0.2):
            self.stack = self.rng.name("stack")
            builder.lines.append(builder.allocate(self.stack, "private", (4,), self.dtype))
            builder.lines.append(statement(f"for slot in range(4):\n    {self.stack}[slot] = slot"))
        builder.lines += self._steps(scope, self.rng.randint(2, 4) if self.rng.small else self.rng.randint(3, 7))
        return builder.finish([builder.grid, (self.rng.randint(17, self.width),)])

    def _steps(self, scope: BlockScope, count: int) -> list[SourceNode]:
        nests = 1 / (1 + scope.depth) ** 2 if scope.depth < 3 else 0
        repeats = nests if scope.trip_budget >= 4 else 0
        productions: dict[Callable[[BlockScope], SourceNode], float] = {
            self.formula: 5,
            self.reassignment: 3,
            self.lookup: 3,
            self.record_updates: 2,
            self.stack_update: 3 * bool(self.stack),
            self.any_statement: 0.5,
            self.early_exit: 2 * scope.in_loop,
            self.guarded: 6 * nests,
            self.list_walk: 3 * repeats,
            self.descent: 3 * repeats,
            self.search: 1.5 * repeats,
            self.bisection: 1 * repeats,
            self.row_loop: 3 * repeats,
        }
        return [self.rng.pick(productions)(scope) for _ in range(count)]

    def _block(self, inside: BlockScope, *first: SourceNode, last: SourceNode | None = None) -> SourceNode:
        outer = list(inside.variables)
        lines = [*first, *self._steps(inside, self.rng.choice((1, 1, 2, 3)))]
        lines += [merge(self.rng.choice(outer), inner) for inner in inside.variables[len(outer) :]]
        return block(lines if last is None else [*lines, last])

    def _loop_scope(self, scope: BlockScope, *driving: SourceNode, in_loop: bool = False) -> BlockScope:
        """Returns the scope of a loop's body, which may not assign the `driving` variables.

        `in_loop` allows `continue`, which is for loops that have advanced already.
        """
        variables = [each for each in scope.variables if each not in driving]
        return scope.inner(trip_budget=scope.trip_budget // 6, variables=variables, in_loop=in_loop)

    def _declare(self, scope: BlockScope, value: SourceNode) -> SourceNode:
        return statement(f"{scope.declare(value.type_)} = {{0}}", value)

    def _element(self, array: str, index: SourceNode) -> SourceNode:
        return converted(self.type_, node(loaded_type(self.dtype), f"{array}[{{0}}]", index))

    def _value(self, scope: BlockScope, type_: type | None = None) -> SourceNode:
        type_ = type_ or self.type_
        integers = [each for each in scope.values if each.type_ is type_ or self.rng.chance(0.1)]
        usable = [each for each in integers if each.type_ in (int, np.int32, np.uint32, np.int64)]
        return converted(type_, self.rng.recent(usable or scope.fixed))

    def _small(self, low: int = 0) -> SourceNode:
        return number(self.rng.choice((low, low, 1, 2, 3, 4, 5, 8, 10, 12)))

    def _computed(self, scope: BlockScope, type_: type) -> SourceNode:
        if self.rng.chance(0.1):
            return expression(scope, type_, 1)
        first = self._computed(scope, type_) if self.rng.chance(0.3) else self._value(scope, type_)
        limit = converted(type_, self._small())  # The oracle would take a bare one for a run-time int, which is wider.
        return node(
            type_, self.rng.choice(_FORMULAS), first, self._value(scope, type_), self._small(), self._small(1), limit
        )

    def _test(self, scope: BlockScope) -> SourceNode:
        rng = self.rng
        if rng.chance(0.25):
            template = rng.choice(("({0} and {1})", "({0} or {1})", "(not {0})", "({0} != {1})", "({0} & {1})"))
            return node(bool, template, self._test(scope), self._test(scope))
        left = self._computed(scope, self.type_) if rng.chance(0.3) else self._value(scope)
        right = rng.choice(
            (self._small(), number(rng.randint(-4, 1)), self._value(scope), self._computed(scope, self.type_))
        )
        if scope.compared and rng.chance(0.4):  # It may or may not follow from the earlier one.
            left, right = rng.choice(scope.compared)
            left = node(left.type_, rng.choice(("{0}", "({0} + 1)", "({0} - 1)")), left)
        scope.compared.append((left, right))
        return node(bool, f"({{0}} {rng.choice(COMPARISONS)} {{1}})", *rng.sample((left, right), 2))

    def formula(self, scope: BlockScope) -> SourceNode:
        return self._declare(scope, self._computed(scope, self.type_ if self.rng.chance(0.8) else int))

    def reassignment(self, scope: BlockScope) -> SourceNode:
        variable = self.rng.choice(scope.variables)
        value = self._computed(scope, self.type_) if variable.type_ is not int else self._computed(scope, int)
        symbol = "=" if variable.type_ is bool else self.rng.choice(("=", "+="))
        return statement(f"{variable} {symbol} {{0}}", converted(variable.type_, value))

    def any_statement(self, scope: BlockScope) -> SourceNode:
        return statements(scope, 1)[0]

    def early_exit(self, scope: BlockScope) -> SourceNode:
        return statement(f"if {{0}}:\n    {self.rng.choice(('break', 'continue'))}", self._test(scope))

    def guarded(self, scope: BlockScope) -> SourceNode:
        result = statement("if {0}:\n{1}", self._test(scope), self._block(scope.inner()))
        return result.followed_by("\nelse:\n", self._block(scope.inner())) if self.rng.chance(0.4) else result

    def _in_range(self, scope: BlockScope, index: SourceNode, array: str) -> SourceNode:
        """Returns a guard that keeps an index in range, unless the kernel is meant to fault."""
        length = self.builder.arguments.arrays[array].buffer.shape[0]
        limit = self.rng.choice((number(length), node(int, f"len({array})")))
        template = self.rng.choice(
            ("0 <= {0} <= {1}", "-{1} - 1 <= {0} < {1}", "{0} < {1}") if scope.omits_guard() else _GUARDS
        )
        return node(bool, template, index, limit)

    def lookup(self, scope: BlockScope) -> SourceNode:
        index = self._computed(scope, self.type_) if self.rng.chance(0.3) else self._value(scope)
        found = merge(self.rng.choice(scope.variables), self._element(self.table, index))
        return statement("if {0}:\n{1}", self._in_range(scope, index, self.table), block([found]))

    def record_updates(self, scope: BlockScope) -> SourceNode:
        """Returns a use of each field, in any order, and then of some again."""
        rng, lines = self.rng, []
        fields = [
            *rng.sample(range(self.fields), self.fields),
            *rng.choices(range(self.fields), k=rng.randint(1, 4)),
        ]
        for number_ in fields:
            place = self.field.format(number_)
            read = node(loaded_type(self.dtype), self.field.format(rng.choice((number_, rng.randrange(self.fields)))))
            value = converted(read.type_, self._value(scope))
            choices = [statement(f"{place} = {{0}}", rng.choice((value, read))), statement(f"{place} += {{0}}", value)]
            lines.append(rng.choice([*choices, merge(rng.choice(scope.variables), read)]))
        return statement("if True:\n{0}", block(lines))

    def stack_update(self, scope: BlockScope) -> SourceNode:
        slot = self.rng.choice((number(self.rng.randrange(4)), node(self.type_, "({0} & 3)", self._value(scope))))
        if self.rng.chance(0.5):
            return merge(self.rng.choice(scope.variables), self._element(self.stack, slot))
        return statement(f"{self.stack}[{{0}}] = {{1}}", slot, converted(loaded_type(self.dtype), self._value(scope)))

    def _loop_variable(self, scope: BlockScope, start: SourceNode) -> tuple[SourceNode, SourceNode]:
        """Declares a variable, and returns it with its first assignment."""
        line = self._declare(scope, start)
        return scope.variables[-1], line

    def _while(
        self, scope: BlockScope, first: SourceNode, test: SourceNode, advance: SourceNode, *driving: SourceNode
    ) -> SourceNode:
        rng = self.rng
        advances_first = rng.chance(0.3)
        inside = self._loop_scope(scope, *driving, in_loop=advances_first)
        leave = [statement("if not ({0}):\n    break", test)] if rng.chance(0.2) else []
        body = self._block(inside, *leave, advance) if advances_first else self._block(inside, *leave, last=advance)
        return statement("{0}\nwhile {1}:\n{2}", first, node(bool, "True") if leave else test, body)

    def list_walk(self, scope: BlockScope) -> SourceNode:
        """Returns a loop along a list, in which each link leads to an earlier node or to the sentinel."""
        is_anywhere = self.rng.chance(0.3)
        at, first = self._loop_variable(
            scope, self._value(scope) if is_anywhere else self._element(self.links, self.item)
        )
        tests = (
            ("{0} > 0", "{0} != 0") if self.dtype == "uint32" else ("{0} >= 0", "{0} != -1", "{0} > 0", "not {0} < 0")
        )
        test = node(bool, f"0 < {{0}} < len({self.links})" if is_anywhere else self.rng.choice(tests), at)
        return self._while(scope, first, test, statement(f"{at} = {{0}}", self._element(self.links, at)), at)

    def descent(self, scope: BlockScope) -> SourceNode:
        at, first = self._loop_variable(scope, self._value(scope))
        if self.type_ is not np.uint32 and self.rng.chance(0.25):
            return self._while(scope, first, node(bool, "{0} < -2", at), statement(f"{at} = {at} // 16 + 1"), at)
        limit = self.rng.choice((self._small(), number(1000)))
        test = node(
            bool, self.rng.choice(("{0} > {1}", "{1} < {0}", "{0} >= {1} + 1")), at, number(16 + limit.bounds[0])
        )
        return self._while(scope, first, test, statement(self.rng.choice(_SHRINKING).format(at, limit)), at)

    def search(self, scope: BlockScope) -> SourceNode:
        at, first = self._loop_variable(scope, node(self.type_, "({0} % 5)", self._value(scope)))
        differs = node(
            bool, f"{{0}} {self.rng.choice(COMPARISONS)} {{1}}", self._element(self.table, at), self._value(scope)
        )
        test = node(bool, "({0}) and {1}", self._in_range(scope, at, self.table), differs)
        return self._while(scope, first, test, statement(f"{at} += {self.rng.randint(1, 3)}"), at)

    def bisection(self, scope: BlockScope) -> SourceNode:
        key = self._value(scope)
        low, first = self._loop_variable(scope, node(self.type_, f"{cast_name(self.type_)}({self.item} & 1)"))
        high, second = self._loop_variable(scope, converted(self.type_, node(int, f"len({self.table})")))
        middle = self.rng.choice((f"({low} + {high}) // 2", f"{low} + ({high} - {low}) // 2", f"({low} + {high}) >> 1"))
        halve = f"if {self.table}[{middle}] < {{0}}:\n    {low} = ({middle}) + 1\nelse:\n    {high} = {middle}"
        start = statement("{0}\n{1}", first, second)
        return self._while(scope, start, node(bool, f"{low} < {high}"), statement(halve, key), low, high)

    def row_loop(self, scope: BlockScope) -> SourceNode:
        rng = self.rng
        start = node(
            int, rng.choice(("int({0}) % 5", "int({0}) % 5 - 2", "min(max(int({0}), -2), 3)", "0")), self._value(scope)
        )
        count = node(
            int,
            rng.choice(("int({0}) % 6", "max(min(int({0}), 5), -1)", "(int({0}) & 3) + 1", "3")),
            self._value(scope),
        )
        inside = self._loop_scope(scope, in_loop=True)
        counter = inside.fix("k", (-3, 10))
        inside.values.append(counter)
        limits = rng.choice(("{0}, {0} + {1}", "{0}, {0} + {1}", "{1}", "{0} + {1}, {0}, -1"))
        accumulate = merge(rng.choice(inside.variables), rng.choice((counter, number(1), self._value(inside))))
        return statement(f"for {counter} in range({limits}):\n{{2}}", start, count, self._block(inside, accumulate))
