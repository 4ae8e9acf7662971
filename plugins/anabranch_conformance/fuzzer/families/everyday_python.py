"""Everyday Python: loops over arrays, lists, comprehensions, closures, `match`, records, enums, `raise` and `print`.

Every number is a Python int, so that a variable has one type whichever path sets it. Some arguments are records and
enums, and the kernel may be a method.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.array_scope import JITTED
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, node, statement
from anabranch_conformance.oracle.instances import Instance
from anabranch_conformance.samples import Buffer, View

_DEFINITIONS = """\
import dataclasses, enum, itertools, typing

class Side(enum.IntEnum):
    LEFT = -1
    MIDDLE = 0
    RIGHT = 2

class Colour(enum.Enum):
    RED = 1
    BLUE = 5

@dataclasses.dataclass(frozen=True)
class Span:
    low: int
    high: int = 7

    def __add__(self, shift):
        return Span(self.low + shift, self.high + shift)

    def __contains__(self, x):
        return self.low <= x < self.high

    @property
    def length(self):
        return self.high - self.low

class Pair(typing.NamedTuple):
    x: int
    y: int

    def __matmul__(self, other):
        return self.x * other.y - self.y * other.x

    def __lt__(self, other):
        return self.y < other.y

@dataclasses.dataclass(frozen=True)
class Model:
    cells: np.ndarray
    span: Span
    side: Side
    colour: Colour

    def step(self, i, x):
        self.cells[i, 0] += x % 9
        return int(self.cells[i, 1]) * self.side

class PlainModel:
    step = Model.step

    def __init__(self, cells, span, side, colour):
        self.cells, self.span, self.side, self.colour = cells, span, side, colour

@Jitted
def clamp(x, span=Span(-3)):
    return min(max(x, span.low), span.high)
"""
_HEADING = """\
def kernel(PARAMETERS):
    i = ab.index()
    key = int(keys[i])
    u, v = i, key
    xs = [key, i, n]
    span = Span(key)
{0}
    out[i] = u, v, xs[0], xs[1], xs[2], span.length"""
_FIXED_ROWS = (
    "rows[i]",
    "rows[i, ::-1]",
    "rows[i, 1:4]",
    "tiles[i, 1]",
    "tiles[i, :, 0]",
    "xs",
    "(u, 3, v)",
    "range(4)",
)
_ROWS = (*_FIXED_ROWS, "rows[i, : key % 7]", "rows[i, n::2]", "range(key % 4)")


def generate(rng: KernelRandom) -> GeneratedKernel:
    items = rng.choice((7, 37, 70))
    dtype = rng.choice([each for each in ("int32", "int32", "int64", "int16") if each in rng.dtypes])
    dtypes = {"keys": "uint32", "rows": dtype, "tiles": dtype, "out": "int32"}
    shapes = {"keys": (items,), "rows": (items, rng.choice((5, 20))), "tiles": (items, 2, 3), "out": (items, 6)}
    arrays = {name: View(Buffer(dtypes[name], shapes[name], "small", rng.getrandbits(30))) for name in shapes}
    model, class_name = rng.choice((("model", "Model"), ("self", "Model"), ("self", "PlainModel")))
    body = _PythonWriter(rng, model).block(rng.some_count(4, 6, 9))
    tree = block([statement(JITTED), statement(_DEFINITIONS), statement(_HEADING, body)])
    cells = rng.choice((arrays["rows"], View(Buffer(dtype, (items, 3), "small", rng.getrandbits(30)))))
    colours = [Instance("Colour", {"value": rng.choice((1, 5))}) for _ in range(2)]  # Another would compile again.

    def launch(n: int) -> LaunchInputs:
        spans = [Instance("Span", {"low": rng.randint(-5, 5), "high": rng.randint(0, 20)}) for _ in range(2)]
        sides = [Instance("Side", {"value": rng.choice((-1, 0, 2))}) for _ in range(2)]
        held = Instance(class_name, {"cells": cells, "span": spans[0], "side": sides[0], "colour": colours[0]})
        others = {"n": n, "bounds": spans[1], "side": sides[1], "colour": colours[1]}
        return LaunchInputs((items,), {model: held, **arrays, **others})

    return GeneratedKernel(tree, tuple(map(launch, rng.sample(range(4), 2))), None, rng.features)


class _PythonWriter:
    """Writes statements on the ints `u` and `v`, the list `xs`, the record `span` and the item's rows.

    `model` is the name of the argument that holds an array, a record and enums.
    """

    def __init__(self, rng: KernelRandom, model: str) -> None:
        self.rng = rng
        self._model = model
        self._values = ["u", "v", "key", "i", "n", "xs[0]", "xs[-1]", "xs[key % 3]", "span.low", "int(rows[i, 2])"]
        self._functions: list[str] = []
        self._with_nonlocal: set[str] = set()
        self._lists = ["xs"]
        self._nesting = 0
        self._in_loop = False

    @contextmanager
    def _nested(self, *values: str) -> Iterator[None]:
        before = self._values, list(self._functions), list(self._lists), self._in_loop
        self._values = [*self._values, *values * 4]
        yield
        self._values, self._functions, self._lists, self._in_loop = before

    @contextmanager
    def _inner_scope(self, variable: str) -> Iterator[None]:
        """Enters a comprehension or a nested function, which may not call a function that assigns a `nonlocal`."""
        with self._nested(variable):
            self._functions = [name for name in self._functions if name not in self._with_nonlocal]
            yield

    # Expressions

    def value(self, depth: int = 2) -> SourceNode:
        if depth <= 0 or self.rng.chance(0.2):
            return node(int, self.rng.choice(self._values))
        productions = {self.arithmetic: 3, self.folded: 3, self.comprehension: 2, self.call: 2, self.record: 1.5}
        return self.rng.pick(
            {
                **productions,
                self.function_of_ints: 1.5,
                self.function_of_floats: 0.7,
                self.enumerated: 1,
                self.typed: 0.7,
                self.passed: 2.5,
            }
        )(depth - 1)

    def _filled(self, depth: int, *forms: str) -> SourceNode:
        """Returns one of the forms, with an int in each of its placeholders."""
        form = self.rng.choice(forms)
        return node(int, form, *(self.value(depth) for at in range(3) if f"{{{at}}}" in form))

    def _test(self) -> SourceNode:
        return node(bool, self.rng.choice(("{0} & 1", "{0} % 3 == 0", "{0} > 4", "{0} in span")), self.value(0))

    def arithmetic(self, depth: int) -> SourceNode:
        return self._filled(depth, "({0} + {1})", "({0} - {1})", "({0} * 3 + {1})", "({0} ^ {1})", "({0} * {1} % 1009)")

    def folded(self, depth: int) -> SourceNode:
        """Returns a builtin's result over a generator expression, or over a row itself."""
        rng, x = self.rng, self.rng.name("x")
        if rng.chance(0.25):
            return node(int, f"int({rng.choice(('sum(', 'min(', 'max(', 'max(*'))}{rng.choice(_FIXED_ROWS)}))")
        name = rng.choice(("sum", "sum", "any", "all", "min", "max"))
        may_be_empty = name not in ("min", "max")
        with self._inner_scope(f"int({x})"):
            term = self._test() if name in ("any", "all") else self.value(depth)
            tests = [self._test()] * (may_be_empty and rng.chance(0.4))
        clauses = f"for {x} in {rng.choice(_ROWS if may_be_empty else _FIXED_ROWS)}{' if {1}' * len(tests)}"
        return node(int, f"int({name}({{0}} {clauses}))", term, *tests)

    def comprehension(self, depth: int) -> SourceNode:
        x = self.rng.name("x")
        with self._inner_scope(f"int({x})"):
            term = self.value(depth)
        clause = f"{{0}} for {x} in {self.rng.choice(_FIXED_ROWS)}"
        forms = (f"[{clause}][key % 2]", f"tuple({clause})[-1]", f"list({clause})[1]", f"max(*[{clause}], 0)")
        return node(int, self.rng.choice(forms), term)

    def call(self, depth: int) -> SourceNode:
        if self._functions and self.rng.chance(0.8):
            return self._filled(depth, f"{self.rng.choice(self._functions)}({{0}})")
        x = self.rng.name("x")
        with self._inner_scope(x):
            result = self.value(depth)
        return node(int, f"(lambda {x}: {{0}})({{1}})", result, self.value(0))

    def record(self, depth: int) -> SourceNode:
        spans = ("(span + {0}).high", "Span({0}, high={1}).length", "int({0} in span)", "int(span == Span({0}))")
        return self._filled(depth, *spans, "(Pair({0}, u) @ Pair(v, {1}))", "int(Pair(u, {0}) < Pair(v, {1}))")

    def function_of_ints(self, depth: int) -> SourceNode:
        forms = ("math.gcd({0} % 999, {1} % 60)", "math.isqrt({0} % 99999)", "({0}).bit_count()", "({0}).bit_length()")
        return self._filled(depth, *forms, "round({0} % 9999, -1)")

    def function_of_floats(self, depth: int) -> SourceNode:
        x = "({0} % 99 * 0.125)"
        ints = (f"math.frexp({x})[1]", f"math.ldexp({x}, {{1}} % 9)", f"8 * math.modf({x})[0]")
        tests = (f"math.isclose({x}, 5, rel_tol=0.25)", f"math.nextafter({x} + 1, 0) < 4", f"np.heaviside({x} - 4, 1)")
        return self._filled(depth, *(f"int({each})" for each in (*ints, *tests)))

    def enumerated(self, depth: int) -> SourceNode:
        colour, side = "(Colour.RED if {0} & 1 else Colour.BLUE)", "(Side.LEFT if {0} & 1 else Side.RIGHT)"
        return self._filled(depth, f"{colour}.value", f"int({colour} is Colour.RED)", f"({side} * {{1}})")

    def passed(self, depth: int) -> SourceNode:
        """Returns a use of a record or an enum that the launch gave."""
        model = self._model
        span, side, colour = self.rng.choice(
            (("bounds", "side", "colour"), (f"{model}.span", f"{model}.side", f"{model}.colour"))
        )
        spans = (f"({span} + {{0}}).high", f"int({{0}} in {span})", f"(span if {{0}} & 1 else {span}).length")
        sides = (f"({side} * {{0}})", f"int({side} is Side.LEFT)", f"({side} if {{0}} & 1 else Side.RIGHT).value")
        colours = (f"({{0}} if {colour} is Colour.RED else {{1}})", f"({colour} if {{0}} & 1 else Colour.BLUE).value")
        calls = (f"clamp({{0}}, {span})", "clamp({0})", f"{model}.step(i, {{0}})", f"int({model}.cells[i, key % 3])")
        return self._filled(depth, *spans, *sides, *colours, *calls * 2)

    def typed(self, depth: int) -> SourceNode:
        tests = ("isinstance(u, int)", "isinstance(rows[i], np.ndarray)", "type(xs) is tuple", "hasattr(span, 'low')")
        return self._filled(depth, *(f"({{0}} if {test} else {{1}})" for test in tests))

    # Statements

    def block(self, count: int, *values: str, is_loop: bool = False) -> SourceNode:
        with self._nested(*values):
            self._in_loop |= is_loop
            self._nesting += 1
            lines = [self._statement() for _ in range(count)]
            self._nesting -= 1
        return block(lines)

    def _statement(self) -> SourceNode:
        simple = {self.assign: 5, self.change_list: 3, self.define: 2, self.jump: self._in_loop, self.report: 0.5}
        compound = {self.loop: 4, self.match: 1.5, self.walrus: 1.5} if self._nesting < 3 else {}
        return self.rng.pick({**simple, **compound, self.fail: 4 * self.rng.may_fault})()

    def _body(self, *values: str, is_loop: bool = False) -> SourceNode:
        return self.block(self.rng.randint(1, 2), *values, is_loop=is_loop)

    def assign(self) -> SourceNode:
        numbers = ("u = {0}", "v = {0}", "u += {0}", "v ^= {0}", "u, v = v, {0}")
        others = ("rows[i, key % 5] = {0} % 99", "tiles[i, 1, 0] += {0} % 9", "span += {0}", "span = Span(u, {0})")
        passed = (f"{self._model}.cells[i, 1] = {{0}} % 99", "span = bounds if {0} & 1 else span")
        return statement(self.rng.choice((*numbers * 2, *others, *passed)), self.value())

    def change_list(self) -> SourceNode:
        rng = self.rng
        xs = rng.choice(self._lists)
        if rng.chance(0.25):
            self._lists.append(name := rng.name("ys"))
            self._values = [*self._values, f"{name}[0]", f"{name}[1]"]
            return statement(f"{name} = {rng.choice((xs, xs, f'list({xs})', f'{xs}[::-1]'))}")
        forms = (f"{xs}[0] = {{0}}", f"{xs}[key % 3] += {{0}}", f"{xs}[1], {xs}[2] = {{0}}, {xs}[1]")
        return statement(rng.choice((*forms, f"{xs} = [{{0}}, *{xs}[:2]]")), self.value(1))

    def define(self) -> SourceNode:
        """Returns a nested function, which must see its variables as they are when it is called."""
        rng = self.rng
        name, x = rng.name("f"), rng.name("x")
        with self._inner_scope(x):
            result = self.value(1)
        self._functions.append(name)
        forms = (
            f"{name} = lambda {x}: {{0}}",
            f"{name} = lambda {x}, u=u: {{0}}",
            f"def {name}({x}):\n    if {x} & 2:\n        return {{0}}\n    return {x} + v",
            f"def {name}({x}):\n    rows[i, 0] += 1\n    return {{0}}",
            f"def {name}({x}):\n    nonlocal v\n    v += {x} & 3\n    return {{0}}",
            f"def {name}({x}):\n    xs[{x} % 3] += 1\n    return {{0}}",
            f"def {name}({x}):\n    for y in xs:\n        if y > {x}:\n            return {{0}}\n    return -1",
        )
        if "nonlocal" in (form := rng.choice(forms)):
            self._with_nonlocal.add(name)
        return statement(form, result)

    def jump(self) -> SourceNode:
        return statement(f"if {{0}}:\n    {self.rng.choice(('break', 'continue'))}", self._test())

    def report(self) -> SourceNode:
        line = self.rng.choice(
            ("print(i, {0})", "print('item', i, {0} > 3, sep=':')", "print(f'{{i}} has {{u}}', {0})")
        )
        return statement(f"if i % 16 == n:\n    {line}", self.value(1))

    def fail(self) -> SourceNode:
        raised = self.rng.choice(("ValueError('no')", "KeyError", "OverflowError(f'{{u / 4}} is too much')"))
        return statement(f"if {{0}} % 7 == 3:\n    raise {raised}", self.value(1))

    def loop(self) -> SourceNode:
        rng = self.rng
        x, y, row, other = rng.name("x"), rng.name("x"), rng.choice(_ROWS), rng.choice(_ROWS)
        singles = (row, f"reversed({row})", f"({y} * 2 for {y} in {row})")
        pairs = (f"enumerate({row})", f"enumerate({row}, n)", f"zip({row}, {other})", f"zip(reversed({row}), {other})")
        grids = ("np.ndindex(tiles[i].shape)", "np.ndindex(n, key % 3)", "itertools.product(range(n), (-1, 1))")
        if rng.chance(0.35):
            head, names = f"{x} in {rng.choice(singles)}", [x]
        else:
            head, names = f"{x}, {y} in {rng.choice((*pairs, *grids, 'tiles[i].T'))}", [x, y]
        result = statement(f"for {head}:\n{{0}}", self._body(*(f"int({name})" for name in names), is_loop=True))
        return result.followed_by("\nelse:\n", self._body()) if rng.chance(0.2) else result

    def match(self) -> SourceNode:
        rest = self.rng.name("x")
        subject, *patterns = self.rng.choice(
            (
                ("{0} % 5 - 1", "0", "-1 | 2", "_"),
                ("{0} % 4", "Side.MIDDLE", "Side.RIGHT if key > 5", "3"),
                ("Colour.RED if {0} & 1 else Colour.BLUE", "Colour.BLUE", "Colour.RED"),
                ("{0} % 3", "1", f"{rest} if {rest} < n"),
            )
        )
        cases = [statement(f"case {pattern}:\n{{0}}", self._body()) for pattern in patterns]
        return statement(f"match {subject}:\n{{1}}", self.value(1), block(cases))

    def walrus(self) -> SourceNode:
        x = self.rng.name("x")
        test = self.rng.choice((f"({x} := {{0}}) & 1", f"key > 3 and ({x} := {{0}}) % 3", f"({x} := {{0}}) > (u := v)"))
        return statement(f"if {test}:\n{{1}}", self.value(1), self._body(*[x] * ("and" not in test)))
