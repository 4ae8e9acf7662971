"""Totals that every item adds to with `+=` and its kin, on grids of one to eight axes.

Each item also stores its coordinates, so that one which is left out, run twice or misplaced shows.
"""

from __future__ import annotations

import math

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement
from anabranch_conformance.samples import Buffer, View


def generate(rng: KernelRandom) -> GeneratedKernel:
    return _ReductionWriter(rng).write()


class _ReductionWriter:
    """Writes one kernel, in which `at` is the item's index and `key` is an int from 0 to 23 that is data."""

    def __init__(self, rng: KernelRandom) -> None:
        self.rng = rng
        outer = [rng.choice((1, 1, 2, 2, 3)) for _ in range(rng.choice((0, 0, 1, 2, 3, 4, 5, 6, 7)))]
        self.grid = (*outer, max(rng.choice((3, 150, 700)) // math.prod(outer), 1))
        self.arguments: dict[str, View] = {}

    def write(self) -> GeneratedKernel:
        rng, axes = self.rng, range(len(self.grid))
        keys, places = self._array("uint32", self.grid, "small"), self._array("int32", self.grid, "ramp")
        lines = [self._guarded(self._total()) for _ in range(rng.some_count(2, 3, 5))]
        if rng.chance(0.3):
            lines.insert(rng.randrange(len(lines)), statement("if key == 5:\n    return"))
        if rng.may_fault:
            lines.insert(rng.randint(0, len(lines)), statement("assert key != 20 + n"))
        weighed = " + ".join(f"{3 * axis + 1} * c{axis}" for axis in axes)
        sizes = f"ab.grid_size(){f'[{rng.choice(axes)}]' * (len(axes) > 1)}"
        heading = [
            f"at = {', '.join(f'c{axis}' for axis in axes)} = ab.index()",
            f"key = int({keys}[at])",
            f"{places}[at] += {weighed} + 100 * {sizes}",
        ]
        tree = block([statement("def kernel(PARAMETERS):\n{0}", block([*map(statement, heading), *lines]))])
        smaller = tuple(rng.randint(1, length) for length in self.grid)
        launches = [LaunchInputs(grid, {**self.arguments, "n": rng.randint(0, 3)}) for grid in (self.grid, smaller)]
        return GeneratedKernel(tree, tuple(launches), None, rng.features)

    def _array(self, dtype: str, shape: tuple[int, ...], fill: str) -> str:
        name, is_transposed = self.rng.name("a"), len(shape) > 1 and self.rng.chance(0.3)
        buffer = Buffer(dtype, shape[::-1] if is_transposed else shape, fill, self.rng.getrandbits(30))
        self.arguments[name] = View(buffer, (), is_transposed)
        return name

    def _total(self) -> SourceNode:
        """Returns the updates of a new total. Floats are quarters, whose sums are the same in any order."""
        rng = self.rng
        wide = ["int64", "uint64", "float64"] * ("atomics64" in rng.capabilities)
        usable = [each for each in ("int32", "int32", "uint32", "float32", "float32", *wide) if each in rng.dtypes]
        dtype = rng.choice([*usable, "complex64"])
        fill = rng.choice(("small", "wide")) if "int" in dtype else "quarters"
        value = f"{self._array(dtype, self.grid, fill)}[at]"
        productions = {self.element: 4, self.whole_parameter: 2, self.in_loop: 2, self.row: 1}
        return rng.pick(productions)(dtype, fill, value)

    def _update(self, place: str, dtype: str, value: str) -> str:
        symbols = ["+", "+", "+", "-", *"|&^" * ("int" in dtype)]
        forms = [f"{place} {symbol}= {value}" for symbol in symbols]
        if place.endswith("]") and ":" not in place and "complex" not in dtype:
            forms += [f"{place} = max({place}, {value})", f"{place} = min({value}, {place})"]
        return self.rng.choice(forms)

    def element(self, dtype: str, fill: str, value: str) -> SourceNode:
        shape, index = self.rng.choice((((1,), "0"), ((4,), "n"), ((4,), "-1"), ((2, 4), "1, 3 - n"), ((), "()")))
        return statement(self._update(f"{self._array(dtype, shape, fill)}[{index}]", dtype, value))

    def whole_parameter(self, dtype: str, fill: str, value: str) -> SourceNode:
        total = self._array(dtype, (), fill)
        return statement("\n".join([f"{total} += {value}", f"{total} -= key"][: self.rng.randint(1, 2)]))

    def in_loop(self, dtype: str, fill: str, value: str) -> SourceNode:
        k = self.rng.name("k")
        count, index = self.rng.choice((("key % 4", "0"), ("3", k), ("n + 1", k), ("n", "n")))
        update = self._update(f"{self._array(dtype, (4,), fill)}[{index}]", dtype, f"{value} + {k}")
        return statement(f"for {k} in range({count}):\n{{0}}", block([self._guarded(statement(update))]))

    def row(self, dtype: str, fill: str, value: str) -> SourceNode:
        total = self._array(dtype, (2, 3), fill)
        return statement(f"{total}[n % 2, :] += np.array([{value}, key, 1], np.{dtype})")

    def _guarded(self, line: SourceNode) -> SourceNode:
        guard = self.rng.choice(("", "", "", "key & 1", "key == 7", "n != 2", "c0 > 0"))
        return statement(f"if {guard}:\n{{0}}", block([line])) if guard else line
