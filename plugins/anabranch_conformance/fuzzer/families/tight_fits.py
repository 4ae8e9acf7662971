"""A lookup at an index made of the item's position and of scalars, in a table that is just long enough, or just not.

A compiler that works out such an index's range ahead of the items, and is wrong by one, then misses a fault or a wrap.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Set
from typing import Any

import numpy as np

from anabranch_conformance import oracle
from anabranch_conformance.fuzzer.generated_kernel import Launch, Program
from anabranch_conformance.fuzzer.grammar.indices import COMPARISONS
from anabranch_conformance.fuzzer.grammar.scope import Dice
from anabranch_conformance.fuzzer.grammar.tree import Node, block, node, number, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES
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


def tight_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    dice = Dice(2 * seed + may_fault, capabilities, small)
    dice.used["tight_fit"] += 1
    while True:
        if program := _Writer(dice, may_fault).write():
            return program


class _Writer:
    def __init__(self, dice: Dice, may_fault: bool) -> None:
        self.dice, self.may_fault = dice, may_fault
        self.group = (dice.choice((4, 16, 32)),) if dice.chance(0.25) else None
        self.moving = ["i", "i", *(("ab.local_index()",) * 3 + ("ab.group_index()",) if self.group else ())]
        self.unsigned = np.uint64 if "uint64" in dice.dtypes else np.uint32

    def _steady(self) -> Node:
        choices = ("n", "n", "m", "m", "huge", "int(unsigned)", "ab.grid_size()", "(n & 3)", "(m % 4 - 1)")
        return node(int, self.dice.choice(choices)) if self.dice.chance(0.7) else number(self.dice.randint(-3, 9))

    def _index(self, depth: int) -> Node:
        dice = self.dice
        if depth == 0:
            return node(int, dice.choice(self.moving))
        first = self._index(depth - 1)
        second = self._steady() if dice.chance(0.7) else self._index(dice.randrange(depth))
        if dice.chance(0.12):
            return node(int, "({0} if {1} else {2})", first, self._test(), second)
        if dice.chance(0.1):
            formula = dice.choice(("int(unsigned + {})", "int(min(unsigned, {}))", "int({} % (unsigned | 1))"))
            return node(int, formula.format(f"np.{self.unsigned.__name__}({{0}})"), first)
        factor, divisor = dice.choice((-2, -1, 2, 3, 5, 6)), dice.choice((2, 3, 4, 5, 7, 8, 12, 63, 64, 100))
        constants = map(number, (factor, divisor, dice.choice((1, 2, 3))))
        return node(int, dice.choice(_FORMULAS), first, second, *constants)

    def _test(self) -> Node:
        dice = self.dice
        if dice.chance(0.25):
            template = dice.choice(("({0} and {1})", "({0} or {1})", "({0} & {1})", "({0} if {1} else {2})"))
            return node(bool, template, *(self._test() for _ in range(template.count("{"))))
        sides = self._index(dice.randint(0, 1)), self._steady()
        if dice.chance(0.15):
            return node(bool, dice.choice(("(n * 0.5 < m)", "({0} % 3 == 0)")), sides[0])
        return node(bool, f"({{0}} {dice.choice(COMPARISONS)} {{1}})", *dice.sample(sides, 2))

    def write(self) -> Program | None:
        """None if the index is too large for any table."""
        dice, header = self.dice, node(bool, "if True")
        meets = self.group is not None and dice.chance(0.5)
        if meets:  # The items that fault must not leave the others waiting.
            header = node(bool, dice.choice(("if n != 0", "for k in range(n)", "for k in range(n, 3)")))
        elif dice.chance(0.25):
            header = node(bool, "if {0}", self._test())
        elif dice.chance(0.3):
            start, stop = dice.choice(
                (("n", "n + 3"), ("0", "n"), ("i + n", "i + 2"), ("i", "min(i + 3, m)"), ("i // 2", "i // 2 + n"))
            )
            header = node(bool, f"for k in range({start}, {stop})")
            self.moving += ["k"] * 6
        index = self._index(dice.choice((1, 2, 2, 3)))
        lookup = statement("out[i] += table[{0}]", index)
        if dice.chance(0.2):  # A second check, of which only the tighter matters.
            lookup = statement("{0}\nout[i] += table[{1}]", lookup, node(int, f"{{0}} {dice.choice('+-')} 1", index))
        inside = dice.sample([lookup, statement("ab.barrier()")], 2) if meets else [lookup]
        lines = [*[lookup] * (meets and dice.chance(0.5)), statement("{0}:\n{1}", header, block(inside))]
        lines += [statement("out[i] += 1")] * dice.chance(0.3)
        if dice.chance(0.25):  # Only its lower limit is known ahead, and that may be negative.
            lines.append(statement("out[i] += short[max(int(short[i % 8]) - 7, n)]"))
        tree = block([statement("def kernel(PARAMETERS):\n    i = ab.index()\n{0}", block(lines))])
        launches = [launch for _ in range(6 if dice.small else 12) if (launch := self._launch(tree))]
        return Program(tree, tuple(launches), self.group, dice.used) if launches else None

    def _launch(self, tree: Node) -> Launch | None:
        dice = self.dice
        low, high = dice.any_int
        size = (
            self.group[0] * dice.randint(1, 3)
            if self.group
            else dice.choice((dice.randint(1, 20), dice.randint(65, 140)))
        )
        scalars = {
            "n": dice.randint(-3, 4),
            "m": dice.choice((dice.randint(-9, 9), dice.randint(-size, size))),
            "huge": dice.numbers.wrap(
                int, dice.choice((0, 0, low, high // 2, 2**31, 2**32)) + dice.randint(-size, size)
            ),
            "unsigned": dice.numbers.cast(self.unsigned, dice.randint(-size, size)),
        }
        length = self._needed(tree, size, scalars) - (dice.choice((0, 1, 1, 1, 2)) if self.may_fault else 0)
        if length > _LONGEST and not self.may_fault:
            return None
        shapes = {"table": max(length, 1), "short": 8, "out": size}
        arrays = {name: View(Buffer("int32", (shapes[name],), "shuffled", seed)) for seed, name in enumerate(shapes)}
        return Launch((size,), {**arrays, **scalars})

    def _needed(self, tree: Node, size: int, scalars: dict[str, Any]) -> int:
        """The least length of the table, which the oracle finds by running the kernel with `need` for each lookup."""
        body = re.sub(r"\+= table\[(.*)\]", r"= need(out[i], \1)", textwrap.dedent(str(tree)))
        source = _NEED + re.sub(r"\+= .*", "+= 0", body).replace("PARAMETERS", ", ".join(["out", *scalars]))
        needs = np.zeros(size, np.int32)
        oracle.run(source, (size,), [needs, *scalars.values()], self.group, self.dice.numbers.capabilities)
        return int(needs.max())
