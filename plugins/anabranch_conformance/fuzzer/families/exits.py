"""Loops and branches that hold a barrier, with work that only some items do next to each exit from them.

A compiler that runs a group's items in turn cuts the kernel at its barriers, and must not let one item choose for all.
"""

from __future__ import annotations

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import SourceNode, block, statement
from anabranch_conformance.samples import Buffer, View

_LOOPS = ("for k in range(n):", "k = -1\nwhile k + 1 < n:\n    k += 1", "k = -1\nwhile True:\n    k += 1")
_FOR_ALL = ("k == m", "k == m", "found", "not found", "ab.group_index() == m")
_FOR_SOME = ("x[i] & 1", "x[i] & 2", "ab.local_index() == 3", "x[i + m] & 1")


def generate(rng: KernelRandom) -> GeneratedKernel:
    group = rng.choice((4, 4, 16, 20))
    lines = [
        _around_barrier(rng, rng.some_count(0, 1), in_loop=False),
        *[_work(rng) for _ in range(rng.choice((0, 1, 1, 2)))],
    ]
    tree = block([statement("def kernel(PARAMETERS):\n    i, k, found = ab.index(), 0, False\n{0}", block(lines))])
    lengths = {"out": 3 * group, "x": 3 * group + (0 if rng.may_fault else 4)}
    arrays = {name: View(Buffer("int32", (size,), "small", rng.getrandbits(30))) for name, size in lengths.items()}
    launches = [LaunchInputs((3 * group,), {**arrays, "n": n, "m": m}) for n, m in ((3, 1), (3, 2), (2, 4), (0, 0))]
    return GeneratedKernel(tree, tuple(launches), (group,), rng.features)


def _work(rng: KernelRandom) -> SourceNode:
    """Returns a statement that only some items carry out."""
    some = statement(f"if {rng.choice(_FOR_SOME)}:\n    out[i] += {rng.randint(1, 99)}")
    if rng.chance(0.5):
        return some
    outer = statement(f"if {rng.choice(_FOR_ALL)}:\n{{0}}", block([some]))
    return outer.followed_by("\nelse:\n", block([_work(rng)])) if rng.chance(0.3) else outer


def _early_exit(rng: KernelRandom, in_loop: bool) -> SourceNode:
    """Returns a `break`, `continue` or `return` that the whole group takes or skips."""
    jump = rng.choice(("return", *("break", "break", "continue") * in_loop))
    before = rng.sample((statement("found = True"), _work(rng)), rng.randint(1, 2))
    return statement(f"if {rng.choice(_FOR_ALL)}:\n{{0}}", block([*before, statement(jump)]))


def _around_barrier(rng: KernelRandom, depth: int, *, in_loop: bool) -> SourceNode:
    """Returns a loop or a branch that holds a barrier. One loop never holds another, as they share a counter."""
    is_loop = not in_loop and rng.chance(0.8)
    header = rng.choice(_LOOPS) if is_loop else f"if {rng.choice(('n > m', 'k != m', 'n == 3'))}:"
    if "True" in header:
        header += "\n    if k >= n:\n        break"
    in_loop |= is_loop
    lines = [_around_barrier(rng, depth - 1, in_loop=in_loop) if depth else statement("ab.barrier()")]
    lines += [_work(rng) for _ in range(rng.randint(0, 2))]
    lines += [_early_exit(rng, in_loop)] * rng.chance(0.8)
    rng.shuffle(lines)
    return statement(header + "\n{0}", block(lines))
