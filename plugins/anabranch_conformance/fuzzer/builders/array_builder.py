"""Builds a kernel in which each item computes with small arrays of its own, and perhaps with one of its group's."""

from __future__ import annotations

from dataclasses import replace

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.array_expressions import expression
from anabranch_conformance.fuzzer.grammar.array_scope import (
    HELPERS,
    JITTED,
    LONG,
    SHORT,
    ArrayScope,
    NamedArray,
    Shape,
    longest,
    spelled,
)
from anabranch_conformance.fuzzer.grammar.array_statements import SHAPES, ArrayStatements
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement
from anabranch_conformance.oracle.numbers import numbers_for
from anabranch_conformance.samples import Buffer, View

_PART_DTYPES = {"complex64": "float32", "complex128": "float64"}
_HEADING = """\
def kernel(PARAMETERS):
    i = ab.index()
    key = int(keys[i])
    m = key % 6
    m_or_1 = m if i & 1 else 1
{0}"""


class ArrayBuilder:
    """The arguments of a kernel on arrays of the given dtypes, of which the first is the commonest."""

    def __init__(self, rng: KernelRandom, dtypes: list[str]) -> None:
        self.rng = rng
        has_groups = rng.small and rng.chance(0.25)  # PoCL can take minutes over a large kernel with barriers.
        self._group = min(rng.choice((2, 3, 4, 8)), rng.largest_group) if has_groups else None
        self._items = self._group * rng.randint(2, 3) if self._group else rng.choice((5, 19, 37))
        self._shapes: list[tuple[int, ...]] = rng.sample(SHAPES, rng.randint(1, 2))
        self._narrows = not {"float64", "complex128"}.intersection(dtypes) and rng.chance(0.5)
        self._scope = ArrayScope(rng, numbers_for(rng.capabilities, self._narrows), dtypes)
        self._arguments = {"keys": View(Buffer("uint32", (self._items,), "small", rng.getrandbits(30)))}
        self._outputs: dict[str, tuple[int, int]] = {}
        """The rows and columns that each item has in the output of each dtype."""

    def build(self) -> GeneratedKernel:
        rng, scope = self.rng, self._scope
        largest = (SHORT, SHORT, LONG)  # A view of any shape can be taken from this.
        for dtype in scope.dtypes:
            scope.arrays.append(NamedArray(self._add("table", dtype, largest), largest, dtype, is_writable=False))
            if "complex" not in dtype:
                name = scope.sorted_tables[dtype] = rng.name("sorted")
                self._arguments[name] = View(Buffer(dtype, (LONG,), "sorted", rng.getrandbits(30)))
        for dtype in (scope.dtypes[0], *scope.dtypes):
            self._add_own(dtype)
        tally = NamedArray(self._add("tally", "int32", (4, 3)), (4, 3), "int32")
        statements = ArrayStatements(scope, self._shapes, self._output, tally)
        body = self._phases(statements, self._group) if self._group else statements.body()
        for dtype, lengths in self._outputs.items():
            self._arguments[f"out_{dtype}"] = View(Buffer(dtype, (self._items, *lengths), "ramp", 0))
        helpers = ["@Jitted\n" * rng.chance(0.3) + HELPERS[name] for name in sorted(scope.helpers)]
        definitions = [JITTED] * any(each.startswith("@") for each in helpers) + helpers
        tree = block([*map(statement, definitions), statement(_HEADING, body)])
        launches = tuple(LaunchInputs((self._items,), {**self._arguments, "n": n}) for n in rng.sample(range(4), 2))
        group = (self._group,) if self._group else None
        return GeneratedKernel(tree, launches, group, +rng.features, float_type="float32" if self._narrows else None)

    def _phases(self, statements: ArrayStatements, group: int) -> SourceNode:
        """Returns statements on a shared array, with barriers between the phases so that none races.

        In a phase each item has its own row, or one item has every row, or all items read every row.
        """
        rng, scope = self.rng, self._scope
        row, dtype = rng.choice(self._shapes), rng.choice(scope.dtypes)
        shape, barrier = (group, *row), statement("ab.barrier()")
        start = f"tile = ab.shared({shape}, {spelled(dtype)})\nlocal = ab.local_index()\ntile[local] = {{0}}"
        first = statement(start, expression(scope, row, dtype, 1))
        own = NamedArray(rng.choice(("tile[local]", "tile[-1 - local]")), row, dtype)
        whole, read_only = NamedArray("tile", shape, dtype), NamedArray("tile", shape, dtype, is_writable=False)
        lines: list[SourceNode] = []
        for array in rng.sample((own, whole, read_only), rng.choice((1, 1, 2))):
            lines.append(barrier)
            with scope.nested():
                scope.arrays += [array] * len(scope.arrays)
                phase = statements.block(2)
            lines += [statement(f"if local == n % {group}:\n{{0}}", phase)] if array is whole else phase.children
        if rng.chance(0.25):
            lines = [statement("for _ in range(1 + n % 2):\n{0}", block(lines))]
        return block([first, *lines, barrier, statement(f"{self._output(row, dtype)} = tile[(local + 1) % {group}]")])

    def _add(self, prefix: str, dtype: str, shape: tuple[int, ...]) -> str:
        rng, name = self.rng, self.rng.name(prefix)
        fills = ("small", "small", "small", "wide", "edges") if rng.numbers.is_ieee else ("quarters",)
        fill = rng.choice(("small", "small", "wide") if "int" in dtype else fills[: 3 if "complex" in dtype else None])
        self._arguments[name] = View(Buffer(dtype, shape, fill, rng.getrandbits(30)))
        return name

    def _add_own(self, dtype: str) -> None:
        """Adds an array with a part for each item. It may be strided, and may be passed twice."""
        rng = self.rng
        usual = rng.choice(self._shapes)
        shape = rng.choice((usual, usual, (3, *usual), (3, *usual), rng.choice((*SHAPES, (5, 7), (20,), (2, 3, 4)))))
        step = rng.choice((1, 1, 1, -1, 2))
        names = [self._add("a", dtype, (self._items, *shape[:-1], shape[-1] * abs(step)))]
        others = (slice(None),) * len(shape)
        view = self._arguments[names[0]] = replace(self._arguments[names[0]], slices=(*others, slice(None, None, step)))
        if rng.chance(0.3):
            names.append(rng.name("alias"))
            self._arguments[names[1]] = replace(view, slices=(*others, slice(None, None, rng.choice((step, -step)))))
        self._scope.arrays += [NamedArray(f"{name}[i]", shape, dtype) for name in names]
        if (part := _PART_DTYPES.get(dtype, "")) in self._scope.dtypes:
            self._scope.arrays.append(NamedArray(f"{names[0]}[i].{rng.choice(('real', 'imag'))}[...]", shape, part))

    def _output(self, shape: Shape, dtype: str) -> str:
        """Returns a part of an output that no other statement writes."""
        first, columns = self._outputs.get(dtype, (0, 1))
        rows = longest(shape[0]) if len(shape) == 2 else 1
        self._outputs[dtype] = first + rows, max([columns, *map(longest, shape[-1:])])
        row = f"{first}:{first} + {shape[0]}" if len(shape) == 2 else first
        return f"out_{dtype}[i, {row}, {f':{shape[-1]}' if shape else 0}]"
