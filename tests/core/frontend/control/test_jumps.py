"""Branches, loops and jumps, which the IR does not have, behave as in Python."""

import random
import textwrap

import numpy as np
import pytest

import anabranch as ab
from anabranch import frontend
from anabranch.frontend.syntax import statement_frame

INPUTS = [(a, b) for a in range(-2, 7) for b in range(-1, 4)]


def assert_like_python(*texts):
    """Each text defines `function(a, b)`. One kernel calls them all."""
    functions = tuple(frontend.define(text, {}) for text in texts)

    @ab.kernel
    def call_each(out, first, second):
        i, row = ab.index(), 0
        for function in functions:
            out[row, i] = function(int(first[i]), int(second[i]))
            row += 1  # noqa: SIM113

    out = np.zeros((len(texts), len(INPUTS)), np.int64)
    call_each[len(INPUTS)](out, *np.array(INPUTS).T)
    for text, function, row in zip(texts, functions, out, strict=True):
        assert row.tolist() == [function(a, b) for a, b in INPUTS], text


def assert_seeds_like_python(device, seeds):
    """A build by a driver has a high fixed cost, whereas cpu takes its fast path only in a short kernel."""
    texts = [Writer(seed).function() for seed in seeds]
    for together in zip(texts) if device.backend == "cpu" else [texts]:
        assert_like_python(*together)


class Writer:
    """Writes a random function of `a` and `b` that is full of jumps, and always ends."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.loops = 0

    def term(self):
        return self.rng.choice(["a", "b", "c", "d", "p[0]", "p[1]", "0", "1", "3"])

    def value(self):
        return self.rng.choice([self.term(), f"({self.term()} + 2 * {self.term()} + 1) % 11"])

    def test(self):
        simple = f"{self.term()} {self.rng.choice(['<', '>', '!=', '=='])} {self.term()}"
        return self.rng.choice([simple, simple, f"{simple} and {self.term()}", f"{simple} or not {self.term()}"])

    def block(self, depth, in_loop):
        lines = [self.statement(depth, in_loop) for _ in range(self.rng.randint(1, 3))]
        if self.rng.random() < 0.3:
            lines.append(self.jump(in_loop))
        return textwrap.indent("\n".join(lines), "    ")

    def jump(self, in_loop):
        return self.rng.choice([f"return {self.value()}", *["break", "continue"] * 2 * in_loop])

    def statement(self, depth, in_loop):
        kind = self.rng.randrange(8 if depth else 4)
        if kind < 2:
            return f"{self.rng.choice('abcd')} = {self.value()}"
        if kind == 2:
            return f"p = ({self.value()}, {self.value()})"
        if kind == 3:
            return f"if {self.test()}: {self.jump(in_loop)}"
        orelse = f"\nelse:\n{self.block(depth - 1, in_loop)}" * self.rng.randrange(2)
        if kind < 6:
            elif_ = f"\nelif {self.test()}:\n{self.block(depth - 1, in_loop)}" * (kind == 5)
            return f"if {self.test()}:\n{self.block(depth - 1, in_loop)}{elif_}{orelse}"
        return f"{self.loop_heading()}\n{self.block(depth - 1, True)}{orelse}"

    def loop_heading(self):
        self.loops += 1
        fuel, target = f"fuel{self.loops}", self.rng.choice("cdk")
        return self.rng.choice(
            [
                f"for {target} in range({self.term()}):",
                f"for {target} in range(3):",
                f"for {target} in range({self.term()}, 0, {self.rng.choice(['-1', '-2'])}):",
                f"for {target} in ({self.term()}, 2):",
                f"{fuel} = 0\nwhile {fuel} < 3 and ({self.test()}):\n    {fuel} += 1",
                f"{fuel} = 0\nwhile True:\n    {fuel} += 1\n    if {fuel} > 3: break",
            ]
        )

    def function(self):
        body = "\n".join(["c, d, p = 0, a, (1, b)", *(self.statement(3, False) for _ in range(3))])
        result = "return a + 13 * (b + 13 * (c + 13 * (d + 13 * (p[0] + 13 * p[1]))))"
        return f"def function(a, b):\n{textwrap.indent(body, '    ')}\n    {result}\n"


@pytest.mark.parametrize("seed", range(0, 25, 5))
def test_random_jumps(device, seed):
    assert_seeds_like_python(device, range(seed, seed + 5))


@pytest.mark.parametrize("seed", range(25, 40, 5))
def test_random_jumps_chained_by_flags(device, seed, monkeypatch):
    monkeypatch.setattr(statement_frame, "_NESTING_BY_CHOICE", 0)
    assert_seeds_like_python(device, range(seed, seed + 5))


def test_more_guards_than_can_be_nested(device):
    guards = "".join(f"    b += a\n    if (a * 5 + b) % 97 == {k}: return b + {k}\n" for k in range(60))
    assert_like_python(f"def function(a, b):\n{guards}    return -b\n")


def test_variables_made_between_guards_outlive_them(device):
    guards = "".join(f"v{k} = a * {k} + b\nif v{k} == 40: break\nb += v{k} % 2\n" for k in range(30))
    body = textwrap.indent(f"{guards}a = ({' + '.join(f'v{k}' for k in range(30))}) % 7", " " * 8)
    assert_like_python(f"def function(a, b):\n    for k in range(2):\n{body}\n    return a + 9 * b\n")


def test_more_elifs_than_can_be_nested(device):
    actions = ["b += {0}", "break", "a -= 1; continue", "return {0}", "b, a = a, {0} % 5"]
    chain = "".join(f"        elif a * 7 + b + k == {k}: {actions[k % 5].format(k)}\n" for k in range(45))
    assert_like_python(
        f"def function(a, b):\n    for k in range(3):\n        if a < -1: a = 0\n{chain}"
        "        else: b -= 1\n        b += 1\n    return a * 100 + b\n"
    )


def test_a_loop_inside_loops_past_the_fresh_starts(device):
    """Each level changes a type, so the innermost loops start from remembered types."""
    lines = [f"t{level} = 0\nfor k{level} in range(2):" for level in range(6)]
    body = "t5 += a / 2 + t0"
    for level in reversed(range(6)):
        body = f"{lines[level]}\n{textwrap.indent(body, '    ')}" + f"\nt{level - 1} += t{level} % 7" * bool(level)
    assert_like_python(f"def function(a, b):\n{textwrap.indent(body, '    ')}\n    return int(2 * t0)\n")


def test_types_that_go_round_in_a_circle_settle(device):
    assert_like_python(
        "def function(a, b):\n    p, q, r = 0, 1, 2\n    for k in range(a):\n        p, q, r = q, r / 2, p\n"
        "    return int(64 * (p + q + r))\n"
    )


def test_arrays_can_be_swapped_and_chosen(device):
    @ab.kernel
    def bounce(left, right, turns):
        i = ab.index()
        source, target = left, right
        for _ in range(turns[i]):
            target[i] = source[i] + 1
            source, target = target, source
        (left if i % 2 else right)[i] += 100

    left, right = np.zeros(4, np.int32), np.zeros(8, np.int32)[::2]
    bounce[4](left, right, np.arange(4))
    assert (left.tolist(), right.tolist()) == ([0, 100, 2, 102], [100, 1, 101, 3])
