"""A lookup at an index made of the item's position and of scalars, in a table that is just long enough, or just not.

A compiler that works out such an index's range ahead of the items, and is wrong by one, then misses a fault or a wrap.
"""

from __future__ import annotations

import re
import textwrap
from typing import Any

import numpy as np

from anabranch_conformance import oracle
from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.indices import COMPARISONS
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, node, number, statement
from anabranch_conformance.samples import Buffer, View

_LONGEST = 3000
_NEED = f"""
def need(so_far, index):
    index = min(max(index, {-2 * _LONGEST}), {2 * _LONGEST})
    return max(int(so_far), index + 1, -index)
"""
_FORMULAS = (
    *(
        "({0} + {1})",
        "({0} + {1})",
        "({0} - {1})",
        "({1} - {0})",
        "({0} * {1})",
        "({0} * {1})",
        "({0} * {2})",
        "(-{0})",
    ),
    *("({0} // {3})", "({0} % {3})", "({0} // ({1} | 1))", "({0} % ({1} | 1))", "({0} % max({1}, 1))", "abs({0})"),
    *("({0} & {2})", "({0} & {3})", "({0} >> {4})", "({0} << {4})", "min({0}, {1})", "max({0}, {1})"),
    *("(({0} - {4}) * ({1} % 4))", "(({0} % 4) * ({1} - {4}))", "(({0} % 8 - 1) * ({1} % 4))", "({0} * ({1} % 4 - 1))"),
    *("(({0} + 9) // ({0} % 3 + 1) - 9)", "(({0} - 5) * ({0} % 4))", "(({0} % 4) * ({0} - 5))"),
    *("int(np.int32({0}))", "int(np.int32({0}) + np.int32({1}))", "int(np.uint32({0}) - np.uint32({1}))"),
)


def generate(rng: KernelRandom) -> GeneratedKernel:
    rng.features["tight_fit"] += 1
    while True:
        if kernel := _TightFitWriter(rng).write():
            return kernel


class _TightFitWriter:
    """Writes one kernel, and sizes its table for each launch."""

    def __init__(self, rng: KernelRandom) -> None:
        self.rng = rng
        self.group = (rng.choice((4, 16, 32)),) if rng.chance(0.25) else None
        self.moving = ["i", "i", *(("ab.local_index()",) * 3 + ("ab.group_index()",) if self.group else ())]
        self.unsigned = np.uint64 if "uint64" in rng.dtypes else np.uint32

    def _uniform(self) -> SourceNode:
        """Returns an int that is the same for all items."""
        choices = ("n", "n", "m", "m", "huge", "int(unsigned)", "ab.grid_size()", "(n & 3)", "(m % 4 - 1)")
        return node(int, self.rng.choice(choices)) if self.rng.chance(0.7) else number(self.rng.randint(-3, 9))

    def _index(self, depth: int) -> SourceNode:
        rng = self.rng
        if depth == 0:
            return node(int, rng.choice(self.moving))
        first = self._index(depth - 1)
        second = self._uniform() if rng.chance(0.7) else self._index(rng.randrange(depth))
        if rng.chance(0.12):
            return node(int, "({0} if {1} else {2})", first, self._test(), second)
        if rng.chance(0.1):
            formula = rng.choice(("int(unsigned + {})", "int(min(unsigned, {}))", "int({} % (unsigned | 1))"))
            return node(int, formula.format(f"np.{self.unsigned.__name__}({{0}})"), first)
        factor, divisor = rng.choice((-2, -1, 2, 3, 5, 6)), rng.choice((2, 3, 4, 5, 7, 8, 12, 63, 64, 100))
        constants = map(number, (factor, divisor, rng.choice((1, 2, 3))))
        return node(int, rng.choice(_FORMULAS), first, second, *constants)

    def _test(self) -> SourceNode:
        rng = self.rng
        if rng.chance(0.25):
            template = rng.choice(("({0} and {1})", "({0} or {1})", "({0} & {1})", "({0} if {1} else {2})"))
            return node(bool, template, *(self._test() for _ in range(template.count("{"))))
        sides = self._index(rng.randint(0, 1)), self._uniform()
        if rng.chance(0.15):
            return node(bool, rng.choice(("(n * 0.5 < m)", "({0} % 3 == 0)")), sides[0])
        return node(bool, f"({{0}} {rng.choice(COMPARISONS)} {{1}})", *rng.sample(sides, 2))

    def write(self) -> GeneratedKernel | None:
        """Returns the kernel, or None if its index is too large for any table."""
        rng, header = self.rng, node(bool, "if True")
        has_barrier = self.group is not None and rng.chance(0.5)
        if has_barrier:  # The items that fault must not leave the others waiting.
            header = node(bool, rng.choice(("if n != 0", "for k in range(n)", "for k in range(n, 3)")))
        elif rng.chance(0.25):
            header = node(bool, "if {0}", self._test())
        elif rng.chance(0.3):
            start, stop = rng.choice(
                (("n", "n + 3"), ("0", "n"), ("i + n", "i + 2"), ("i", "min(i + 3, m)"), ("i // 2", "i // 2 + n"))
            )
            header = node(bool, f"for k in range({start}, {stop})")
            self.moving += ["k"] * 6
        index = self._index(rng.choice((1, 2, 2, 3)))
        lookup = statement("out[i] += table[{0}]", index)
        if rng.chance(0.2):  # A second check, of which only the tighter matters.
            lookup = statement("{0}\nout[i] += table[{1}]", lookup, node(int, f"{{0}} {rng.choice('+-')} 1", index))
        inside = rng.sample([lookup, statement("ab.barrier()")], 2) if has_barrier else [lookup]
        lines = [*[lookup] * (has_barrier and rng.chance(0.5)), statement("{0}:\n{1}", header, block(inside))]
        lines += [statement("out[i] += 1")] * rng.chance(0.3)
        if rng.chance(0.25):  # Only its lower limit is known ahead, and that may be negative.
            lines.append(statement("out[i] += short[max(int(short[i % 8]) - 7, n)]"))
        tree = block([statement("def kernel(PARAMETERS):\n    i = ab.index()\n{0}", block(lines))])
        launches = [launch for _ in range(6 if rng.small else 12) if (launch := self._launch(tree))]
        return GeneratedKernel(tree, tuple(launches), self.group, rng.features) if launches else None

    def _launch(self, tree: SourceNode) -> LaunchInputs | None:
        rng = self.rng
        low, high = rng.any_int
        size = (
            self.group[0] * rng.randint(1, 3) if self.group else rng.choice((rng.randint(1, 20), rng.randint(65, 140)))
        )
        scalars = {
            "n": rng.randint(-3, 4),
            "m": rng.choice((rng.randint(-9, 9), rng.randint(-size, size))),
            "huge": rng.numbers.wrap(int, rng.choice((0, 0, low, high // 2, 2**31, 2**32)) + rng.randint(-size, size)),
            "unsigned": rng.numbers.cast(self.unsigned, rng.randint(-size, size)),
        }
        length = self._needed(tree, size, scalars) - (rng.choice((0, 1, 1, 1, 2)) if self.rng.may_fault else 0)
        if length > _LONGEST and not self.rng.may_fault:
            return None
        shapes = {"table": max(length, 1), "short": 8, "out": size}
        arrays = {name: View(Buffer("int32", (shapes[name],), "shuffled", seed)) for seed, name in enumerate(shapes)}
        return LaunchInputs((size,), {**arrays, **scalars})

    def _needed(self, tree: SourceNode, size: int, scalars: dict[str, Any]) -> int:
        """Returns the table's least length, by running the kernel on the oracle with `need` for each lookup."""
        body = re.sub(r"\+= table\[(.*)\]", r"= need(out[i], \1)", textwrap.dedent(str(tree)))
        source = _NEED + re.sub(r"\+= .*", "+= 0", body).replace("PARAMETERS", ", ".join(["out", *scalars]))
        needs = np.zeros(size, np.int32)
        oracle.run(source, (size,), [needs, *scalars.values()], self.group, self.rng.numbers.capabilities)
        return int(needs.max())
