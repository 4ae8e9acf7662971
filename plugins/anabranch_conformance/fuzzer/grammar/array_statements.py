"""Statements on arrays: stores, aliases, and variables that go round loops and through branches."""

from __future__ import annotations

from collections.abc import Callable

from anabranch_conformance.fuzzer.grammar.array_expressions import computed, condition, expression, operand
from anabranch_conformance.fuzzer.grammar.array_scope import (
    LONG,
    SHORT,
    ArrayScope,
    NamedArray,
    Shape,
    depends_on_data,
    kind_of,
    longest,
)
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement

SHAPES = ((3,), (3,), (3,), (2,), (4,), (9,), (3, 3), (3, 3), (2, 3), (4, 4), (1, 3), (9, 9), (LONG,))
_OTHER_SHAPES: tuple[Shape, ...] = ((), (), ("n",), ("m",), ("m",), ("m", 3), (2, "m"), ("n", 2), (0,), (1,), (3, LONG))


class ArrayStatements:
    """Writes statements in a scope, with variables of the given shapes.

    `output` gives a new place in an output, for a shape and a dtype.
    """

    def __init__(
        self, scope: ArrayScope, shapes: list[tuple[int, ...]], output: Callable[[Shape, str], str], tally: NamedArray
    ) -> None:
        self.scope, self.rng = scope, scope.rng
        self._shapes, self._output, self._tally = shapes, output, tally
        self._depth = self.rng.choice((0, 0, 1, 2 if self.rng.small else 3))
        self._nesting = 0

    def body(self) -> SourceNode:
        """Returns the kernel's statements. Where expressions are plain there are more, so that names meet often."""
        return self.block(self.rng.some_count(3, 5, 8) + 2 * (not self._depth))

    def block(self, count: int) -> SourceNode:
        """Returns statements, and then stores of the variables that they made."""
        with self.scope.nested():
            outer = len(self.scope.variables)
            lines = [self._new_variable() for _ in range(2 * (not self._nesting))]
            lines += [self._statement() for _ in range(count)]
            made = self.scope.variables[outer:]
            return block(
                [*lines, *(statement(f"{self._output(each.shape, each.dtype)} = {each.text}") for each in made)]
            )

    def _statement(self) -> SourceNode:
        simple = {self.observe: 3, self.store: 3, self.update: 3, self.overlap: 3, self.shift: 1, self.atomic: 0.7}
        holders = {self.define: 2, self.alias: 2, self.pack: 2, self.enclose: 1}
        names = {**holders, self.rebind: 2 + 4 * self._nesting, self.swap: 1 + 2 * self._nesting}
        compound = {self.branch: 2.5, self.loop: 3, self.over_rows: 0.7, self.dwindle: 0.5} if self._nesting < 2 else {}
        costly = {self.chain: 0.7, self.triangle: 1} if not self._nesting else {}
        while True:
            production = self.rng.pick({**simple, **names, **compound, **costly})
            if line := production():
                return line
            self.rng.features[production.__name__] -= 1

    def _shape(self) -> Shape:
        return self.rng.choice(self.rng.choice((self._shapes, self._shapes, SHAPES, _OTHER_SHAPES, _OTHER_SHAPES)))

    def _dtype(self) -> str:
        return self.rng.choice(self.scope.dtypes[:1] * 2 + self.scope.dtypes)

    def _place(self, shape: Shape, dtype: str | None = None) -> tuple[str, NamedArray] | None:
        """Returns a view that may be written, and the array that it is part of."""
        sources = [each for each in self.scope.arrays if each.is_writable and dtype in (None, each.dtype)]
        return self.scope.view(shape, sources)

    def _add(self, text: str, shape: tuple[int, ...], dtype: str, is_variable: bool = True) -> str:
        array = NamedArray(text, shape, dtype)
        self.scope.arrays += [array] * bool(shape)
        self.scope.variables += [array] * is_variable
        return text

    def _symbol(self, dtype: str) -> str:
        divides = kind_of(dtype) == "float" and self.scope.numbers.is_ieee
        return self.rng.choice("++-*" + "/" * divides + "^" * (kind_of(dtype) == "int"))

    # Stores

    def observe(self) -> SourceNode:
        shape, dtype = self._shape(), self._dtype()
        wide = self.rng.choice([dtype, dtype, "bool", *(each for each in self.scope.dtypes if "complex" not in each)])
        value = computed(self.scope, shape, wide, self._depth + 1)
        return statement(f"{self._output(shape, dtype)} = {{0}}", value)

    def _write(self, is_update: bool) -> SourceNode | None:
        scope, shape = self.scope, self._shape()
        if not (found := self._place(shape)):
            return None
        place, dtype = found[0], found[1].dtype
        with scope.nested():
            if depends_on_data(shape):  # The sides must not overlap, as no temporary could have this length.
                scope.arrays, scope.is_lazy = [each for each in scope.arrays if not each.is_writable], True
                scope.variables = []
            value = operand(scope, shape, dtype, self._depth)
        if not is_update and shape[:1] in ((2,), (3,), (4,)) and not depends_on_data(shape) and self.rng.chance(0.3):
            rows = [expression(scope, shape[1:], dtype, self._depth) for _ in range(longest(shape[0]))]
            return statement(f"{place}[...] = {', '.join(f'{{{at}}}' for at in range(len(rows)))}", *rows)
        if not is_update:
            return statement(f"{place if place.endswith(']') else place + '[...]'} = {{0}}", value)
        place += "[...]" * place.endswith(".T")
        if shape and not depends_on_data(shape) and self.rng.chance(0.15):
            scope.helpers.add("add_to")
            return statement(f"add_to({place}, {{0}})", value)
        return statement(f"{place} {self._symbol(dtype)}= {{0}}", value)

    def store(self) -> SourceNode | None:
        return self._write(is_update=False)

    def update(self) -> SourceNode | None:
        return self._write(is_update=True)

    def overlap(self) -> SourceNode:
        """Returns a store whose right side reads the array that it writes."""
        array = self.rng.choice([each for each in self.scope.arrays if each.is_writable])
        v, shape, symbol = array.text, array.shape, self._symbol(array.dtype)
        forms = [f"{v}[1:] = {v}[:-1]", f"{v}[:-1] {symbol}= {v}[1:]", f"{v}[::-1] = {v}", f"{v} {symbol}= {v}[0]"]
        forms += [f"{v} {symbol}= {v}[::-1]", f"{v}[...] = {v} * {v}[-1:]", f"{v}[0], {v}[-1] = {v}[-1], {v}[0]"]
        forms += [f"{v}[:] = {v} - {v}.sum(axis=0)", f"{v} {symbol}= {v}"]
        if len(shape) == 2 and shape[0] == shape[1]:
            forms += [f"{v}[...] = {v}.T", f"{v} {symbol}= {v}.T", f"{v}[0] = {v}[:, -1]", f"{v}[:] = {v} @ {v}"]
        if len(shape) == 1 and shape[0] <= SHORT and self.rng.chance(0.2):
            return statement(f"{v}[:] = {{0}} @ {v}", expression(self.scope, shape * 2, array.dtype, 1))
        return statement(self.rng.choice(forms))

    def shift(self) -> SourceNode | None:
        """Returns a store of one view to another, which may be of the same memory under any name."""
        shapes: list[Shape] = [*self._shapes, (2,), (2, 2), ("n",)]
        shape = self.rng.choice(shapes)
        target = self._place(shape)
        source = target and self._place(shape, target[1].dtype)
        return statement(f"{target[0]}[...] = {source[0]}") if target and source else None

    def chain(self) -> SourceNode | None:
        """Returns a product of three, whose inner product does not fit in registers. Few items compute it."""
        rng, dtype = self.rng, self._dtype()
        if kind_of(dtype) == "storage":
            return None
        inner, last = rng.choice((1, 2, 3, "n", SHORT)), rng.choice(((), (2,), (SHORT,)))
        shapes: list[Shape] = [(SHORT, inner), (inner, SHORT), (SHORT, *last)]
        shape, text = (
            shapes[-1],
            rng.choice(("{0} @ {1} @ {2}", "np.dot({0} @ {1} + 1, {2})", "({2}.T @ ({0} @ {1})).T")),
        )
        factors = [expression(self.scope, each, dtype, min(self._depth, 1)) for each in shapes]
        found = self._place(shape, dtype) if rng.chance(0.5) else None
        place = f"{found[0]}[...]" if found else self._output(shape, dtype)
        return statement(f"if i % 16 == n:\n    {place} = {text}", *factors)

    def atomic(self) -> SourceNode:
        (rows, length), name = self._tally.shape, self.rng.choice(("add", "sub"))
        value = operand(self.scope, (length,), self._tally.dtype, 1)
        return statement(f"ab.atomic_{name}({self._tally.text}, key % {rows}, {{0}})", value)

    # Names

    def _new_variable(self) -> SourceNode:
        return (self.alias() if self.rng.chance(0.25) else None) or self.define()

    def define(self) -> SourceNode:
        shape, dtype = self.rng.choice([*self._shapes * 3, ()]), self._dtype()
        value = computed(self.scope, shape, dtype, self._depth)
        return statement(f"{self._add(self.rng.name('y'), shape, dtype)} = {{0}}", value)

    def alias(self) -> SourceNode | None:
        shape = self.rng.choice(self._shapes)
        found = self._place(shape)
        return found and statement(f"{self._add(self.rng.name('w'), shape, found[1].dtype)} = {found[0]}")

    def pack(self) -> SourceNode | None:
        """Returns a tuple or a list of a view and a new array, through which later statements may write."""
        shape, name = self.rng.choice(self._shapes), self.rng.name("pair")
        if not (found := self._place(shape)):
            return None
        value = computed(self.scope, shape, found[1].dtype, self._depth)
        for position in range(2):
            self._add(f"{name}[{position}][...]", shape, found[1].dtype, is_variable=False)
        opening, closing = self.rng.choice((("(", ")"), ("[", "]")))
        return statement(f"{name} = {opening}{found[0]}, {{0}}{closing}", value)

    def enclose(self) -> SourceNode | None:
        """Returns a closure that gives whichever array a variable holds when it is called."""
        held, name = self.rng.choice(self.scope.variables), self.rng.name("get")
        if not held.shape:
            return None
        self._add(f"{name}()[...]", held.shape, held.dtype, is_variable=False)
        return statement(f"{name} = lambda: {held.text}")

    def rebind(self) -> SourceNode | None:
        rng, scope = self.rng, self.scope
        old = rng.choice(scope.variables)
        y, shape, dtype = old.text, old.shape, old.dtype
        if kind_of(dtype) != "storage" and rng.chance(0.4):
            return statement(f"{y} = {y} {self._symbol(dtype)} {{0}}", operand(scope, shape, dtype, self._depth))
        found = self._place(shape, dtype)
        if not found or rng.chance(0.5):
            return statement(f"{y} = {{0}}", computed(scope, shape, dtype, self._depth))
        form = rng.choice((found[0], found[0], f"{found[0]} if {{0}} else {y}", f"either({{0}}, {y}, {found[0]})"))
        scope.helpers |= {"either"} if "either" in form else set()
        return statement(f"{y} = {form}", *[condition(scope)] * ("{0}" in form))

    def swap(self) -> SourceNode | None:
        """Returns a swap of two variables, or a step in which one keeps what the other held."""
        a, b = self.rng.sample(self.scope.variables, 2)
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return None
        if self.rng.chance(0.5):
            return statement(f"{a.text}, {b.text} = {b.text}, {a.text}")
        return statement(f"{a.text}, {b.text} = {b.text}, {{0}}", computed(self.scope, a.shape, a.dtype, self._depth))

    # Control flow

    def _body(self, counter: str | None = None) -> SourceNode:
        with self.scope.nested():
            self.scope.counters += [counter] if counter else []
            self._nesting += 1
            body = self.block(self.rng.randint(1, 3))
            self._nesting -= 1
            if counter and self.rng.chance(0.25):
                lines = list(body.children)
                jump = statement(f"if {{0}}:\n    {self.rng.choice(('break', 'continue'))}", condition(self.scope))
                lines.insert(self.rng.randint(0, len(lines)), jump)
                return block(lines)
            return body

    def branch(self) -> SourceNode:
        result = statement("if {0}:\n{1}", condition(self.scope), self._body())
        return result.followed_by("\nelse:\n", self._body()) if self.rng.chance(0.4) else result

    def loop(self) -> SourceNode:
        counter, count = self.rng.name("k"), self.rng.choice(("2", "3", "n", "n + 1", "key % 4", "key % 4"))
        return statement(f"for {counter} in range({count}):\n{{0}}", self._body(counter))

    def over_rows(self) -> SourceNode | None:
        array = self.rng.choice([each for each in self.scope.arrays if each.is_writable])
        if len(array.shape) != 2 or array.shape[0] > 4:
            return None
        with self.scope.nested():
            counter, row = self.rng.name("k"), self._add(self.rng.name("row"), array.shape[1:], array.dtype, False)
            return statement(f"for {counter}, {row} in enumerate({array.text}):\n{{0}}", self._body(counter))

    def triangle(self) -> SourceNode | None:
        """Returns a short loop that keeps arrays whose shapes depend on its counter, as elimination does."""
        rng, size = self.rng, self.rng.randint(2, 4)
        found = self._place((size, size))
        if not found or kind_of(dtype := found[1].dtype) == "storage":
            return None
        a, k, part = rng.name("square"), rng.name("k"), rng.name("part")
        symbol, total = self._symbol(dtype), self._output((size,), dtype)
        first, *uses = rng.choice(
            (
                (
                    f"{a}[{k} + 1:, {k}] {symbol} {a}[{k}, {k}]",
                    f"{a}[{k} + 1:, {k}:] -= np.outer({part}, {a}[{k}, {k}:])",
                ),
                (f"{a}[{k}, :{k}] {symbol} {a}[:{k}, {k}]", f"{a}[:{k}, -1] = {part}[::-1]"),
                (f"{a}[{k}:, {k}:].copy()", f"{a}[{k}:, {k}:] {symbol}= {part}.T"),
                (f"np.ones({k} + 1, {a}.dtype)", f"{part} {symbol}= {a}[{k}, :{k} + 1]", f"{a}[:{k} + 1, 0] = {part}"),
            )
        )
        lines = [statement(line) for line in (f"{part} = {first}", *uses, f"{total}[{k}] = {part}.sum()")]
        if rng.chance(0.3):
            jump = statement(f"if {{0}}:\n    {rng.choice(('break', 'continue'))}", condition(self.scope))
            lines.insert(rng.randint(0, len(lines)), jump)
        counts = (f"range({size})", f"range(len({a}) - 1)", f"range({size - 1}, -1, -1)", f"reversed(range(1, {size}))")
        return statement(f"{a} = {found[0]}\nfor {k} in {rng.choice(counts)}:\n{{0}}", block(lines))

    def dwindle(self) -> SourceNode:
        """Returns a loop round which a view goes, with another start, length or step each time."""
        rng, view = self.rng, self.rng.name("rest")
        array = rng.choice([each for each in self.scope.arrays if each.is_writable])
        cut = rng.choice(("1 + key % 2:", ":-1", "1::2", "-2::-1", f":len({view}) // 2", "-2::-1 - key % 3"))
        work = (f"{view} += 1", f"{view}[0] += {view}[-1]", f"{view}[...] = {view}.sum()", f"{view} *= {view}")
        lines = [statement(rng.choice(work)), statement(f"{view} = {view}[{cut}]")]
        return statement(f"{view} = {array.text}\nwhile len({view}):\n{{0}}", block(lines))
