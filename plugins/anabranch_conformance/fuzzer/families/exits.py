"""Loops and branches that hold a barrier, with work that only some items do next to each way out of them.

A compiler that runs a group's items in turn cuts the kernel at its barriers, and must not let one item choose for all.
"""

from __future__ import annotations

from collections.abc import Set

from anabranch_conformance.fuzzer.generated_kernel import Launch, Program
from anabranch_conformance.fuzzer.grammar.scope import Dice
from anabranch_conformance.fuzzer.grammar.tree import Node, block, statement
from anabranch_conformance.oracle.numbers import NUMERIC_CAPABILITIES
from anabranch_conformance.samples import Buffer, View

_LOOPS = ("for k in range(n):", "k = -1\nwhile k + 1 < n:\n    k += 1", "k = -1\nwhile True:\n    k += 1")
_FOR_ALL = ("k == m", "k == m", "found", "not found", "ab.group_index() == m")
_FOR_SOME = ("x[i] & 1", "x[i] & 2", "ab.local_index() == 3", "x[i + m] & 1")


def exit_program(
    seed: int, *, may_fault: bool, capabilities: Set[str] = NUMERIC_CAPABILITIES, small: bool = False
) -> Program:
    dice = Dice(2 * seed + may_fault, capabilities, small)
    group = dice.choice((4, 4, 16, 20))
    lines = [_meeting(dice, dice.some(0, 1), in_loop=False), *[_work(dice) for _ in range(dice.choice((0, 1, 1, 2)))]]
    tree = block([statement("def kernel(PARAMETERS):\n    i, k, found = ab.index(), 0, False\n{0}", block(lines))])
    lengths = {"out": 3 * group, "x": 3 * group + (0 if may_fault else 4)}
    arrays = {name: View(Buffer("int32", (size,), "small", dice.getrandbits(30))) for name, size in lengths.items()}
    launches = [Launch((3 * group,), {**arrays, "n": n, "m": m}) for n, m in ((3, 1), (3, 2), (2, 4), (0, 0))]
    return Program(tree, tuple(launches), (group,), dice.used)


def _work(dice: Dice) -> Node:
    """What only some items do."""
    some = statement(f"if {dice.choice(_FOR_SOME)}:\n    out[i] += {dice.randint(1, 99)}")
    if dice.chance(0.5):
        return some
    outer = statement(f"if {dice.choice(_FOR_ALL)}:\n{{0}}", block([some]))
    return outer.followed_by("\nelse:\n", block([_work(dice)])) if dice.chance(0.3) else outer


def _way_out(dice: Dice, in_loop: bool) -> Node:
    way = dice.choice(("return", *("break", "break", "continue") * in_loop))
    before = dice.sample((statement("found = True"), _work(dice)), dice.randint(1, 2))
    return statement(f"if {dice.choice(_FOR_ALL)}:\n{{0}}", block([*before, statement(way)]))


def _meeting(dice: Dice, depth: int, *, in_loop: bool) -> Node:
    """A loop or a branch that has a barrier. One loop never holds another, as they share a counter."""
    is_loop = not in_loop and dice.chance(0.8)
    header = dice.choice(_LOOPS) if is_loop else f"if {dice.choice(('n > m', 'k != m', 'n == 3'))}:"
    if "True" in header:
        header += "\n    if k >= n:\n        break"
    in_loop |= is_loop
    lines = [_meeting(dice, depth - 1, in_loop=in_loop) if depth else statement("ab.barrier()")]
    lines += [_work(dice) for _ in range(dice.randint(0, 2))]
    lines += [_way_out(dice, in_loop)] * dice.chance(0.8)
    dice.shuffle(lines)
    return statement(header + "\n{0}", block(lines))
