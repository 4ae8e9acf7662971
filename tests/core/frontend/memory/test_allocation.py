"""Arrays that are made in loops: generated kernels against plain Python, and the memories that they take."""

import itertools
import random
import types

import needs
import numpy as np
import pytest
from frontend_rig import statements, target, translate

import anabranch as ab
from anabranch import codegen, ir

HELPERS = """
from typing import NamedTuple

class Pair(NamedTuple):
    left: object
    right: object

def made(seed):
    new = ab.private(2, np.int32)
    new[0], new[1] = seed % 13, seed % 7
    return new

def mixed(p, q):
    new = ab.private(2, np.int32)
    new[0] = (p[1] + 2 * q[0] + 1) % 101
    new[1] = (3 * p[0] + q[1]) % 101
    return new

def row(p, at):
    new = ab.private((2, 2), np.int32)
    for k in range(2):
        new[k, 0] = p[1] + k
        new[k, 1] = p[0]
    return new[at % 2]

def repeated(p, count):
    own = mixed(p, p)
    for _ in range(count % 3):
        own = mixed(own, p)
    return own

def searched(p, q):
    for _ in range(p[0] % 4):
        p = mixed(p, q)
        if p[1] % 3 == 0:
            return p
    return p
"""


class Program:
    """A random kernel that makes, aliases, changes and reads arrays. With few names, most have no alias."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.names = list("abcd"[: self.dice.randint(1, 4)])
        self.has_pair = self.dice.random() < 0.3
        self.aliasing = self.dice.choice((0, 0.1, 0.5))
        self.numbers = itertools.count()
        self.arrays = self.names + ["pair.left", "pair[1]"] * self.has_pair

    def text(self):
        lines = ["i = ab.index()", "seen = 0", *(f"{name} = made(i + {at})" for at, name in enumerate(self.names))]
        lines += ["pair = Pair(made(i * i), made(5))"] * self.has_pair
        lines += self.block(0, in_loop=False) + self.loop(0) + self.block(1, in_loop=False)
        kept = self.dice.sample(self.arrays, self.dice.randint(1, len(self.arrays)))
        lines += [f"{self.dice.choice(kept)}[0] += 1", *map(self.read, kept), "out[i] = seen"]
        return HELPERS + "\ndef kernel(out):\n" + "\n".join(self.indented(lines))

    def indented(self, lines):
        return [f"    {line}" for line in lines]

    def read(self, array):
        return f"seen = (seen * 5 + int({array}[0]) + 3 * int({array}[1])) % 10007"

    def array(self):
        p, q = self.dice.choices(self.arrays, k=2)
        if self.dice.random() < self.aliasing:
            return self.dice.choice([p, p, f"({p} if {self.condition()} else {q})", f"searched({p}, {q})"])
        return self.dice.choice([f"mixed({p}, {q})"] * 4 + ["made(seen)", f"row({p}, i)", f"repeated({p}, i)"])

    def condition(self):
        return f"({self.dice.choice(self.arrays)}[0] + i) % {self.dice.randint(2, 3)} == 0"

    def block(self, depth, in_loop):
        return [line for _ in range(self.dice.randint(1, 3)) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        dice, name, other = self.dice, self.dice.choice(self.names), self.dice.choice(self.names)
        choices = [
            *[lambda: [f"{name} = {self.array()}"]] * 4,
            lambda: [f"{name}, {other} = {other}, {self.array()}"],
            lambda: [f"{dice.choice(self.arrays)}[i % 2] += 1"],
            lambda: [self.read(dice.choice(self.arrays))],
            lambda: ["new = ab.private(2, np.int32)", "new[0] = 4", f"new[1] = {other}[0] + 1", f"{name} = new"],
        ]
        if self.has_pair:
            choices += [lambda: [f"pair = Pair({dice.choice(['pair.right', self.array()])}, {self.array()})"]] * 2
        if in_loop:
            jump = dice.choice(["break", "break", "continue", "continue", "out[i] = seen; return"])
            choices.append(lambda: [f"if {self.condition()}:", f"    {name} = {self.array()}", f"    {jump}"])
        if depth < 2:
            choices.append(lambda: [f"if {self.condition()}:", *self.indented(self.block(depth + 1, in_loop))])
            choices.append(lambda: self.loop(depth))
        return dice.choice(choices)()

    def loop(self, depth):
        k, name = f"k{next(self.numbers)}", self.dice.choice(self.names)
        head = self.dice.choice(
            [
                [f"for {k} in range(4):"],
                [f"for {k} in range(i % 6):"],
                [f"for {k} in range(i % 6):"],
                [f"{k} = 0", f"while {k} < 5 and {self.array()}[0] % 7:", f"    {k} += 1"],
                [f"for {name} in ({self.array()}, {self.array()}):"],
            ]
        )
        tail = ["else:", f"    {name} = {self.array()}"] * (self.dice.random() < 0.2)
        return [*head, *self.indented(self.block(depth + 1, in_loop=True)), *tail]


def in_python(text, count):
    out, items = np.zeros(count, np.int32), iter(range(count))
    names = {"np": np, "ab": types.SimpleNamespace(private=np.empty, index=lambda: next(items))}
    exec(text, names)
    for _ in range(count):
        names["kernel"](out)
    return out.tolist()


@pytest.mark.parametrize("seed", range(30))
def test_generated_programs_do_what_python_does(device, seed):
    text, out = Program(seed).text(), np.zeros(70, np.int32)
    ab.kernel_from_source(text)[out.size](out)
    assert out.tolist() == in_python(text, out.size), text


def sizes(kernel):
    return [memory.size for memory in kernel.memories if memory.space in (ir.Space.PRIVATE, ir.Space.SHARED)]


PRODUCT = """
def loaded(m):
    new = ab.private((3, 3), np.float32)
    for r in range(3):
        for c in range(3):
            new[r, c] = m[r, c]
    return new

def product(p, q):
    new = ab.private((3, 3), np.float32)
    for r in range(3):
        for c in range(3):
            new[r, c] = 0
            for k in range(3):
                new[r, c] += p[r, k] * q[k, c]
    return new
"""


@pytest.mark.parametrize("step", ["F = product(F, M)", "F, M = M, product(F, M)", "F = product(product(F, M), F)"])
def test_a_small_array_that_a_loop_replaces_costs_what_variables_do(step):
    body = f"F, M = loaded(m), loaded(m)\nfor _ in range(n[i]):\n    {step}\nx[i] = F[0, 1]"
    kernel = codegen.prepare(translate(body, PRODUCT, checked=False).kernel, target())
    (loop,) = [statement for statement in kernel.body.walk() if isinstance(statement, ir.Loop)]
    assert sizes(kernel) == []
    assert {statement.opcode for statement in loop.body.walk()} <= {ir.Opcode.ADD, ir.Opcode.MUL}


def test_a_small_array_with_an_alias_still_stays_out_of_memory():
    body = "F = M = loaded(m)\nfor _ in range(n[i]):\n    F = product(F, M)\nx[i] = F[0, 1]"
    assert 9 not in sizes(codegen.prepare(translate(body, PRODUCT).kernel, target()))


@pytest.mark.parametrize("space", ["private", "shared"])
@pytest.mark.parametrize(
    ("step", "count"),
    [
        ("t = {new}; t[0] = p[0]; p[1] = t[0]", 3),
        ("p, q = q, p", 2),
        ("x[i] += p[0]; p = {new}; p[0] = 1", 3),
        ("t = {new}; t[0] = p[0]; p = t", 4),
        ("t = {new}; t[0] = p[0]; p, q = q, t", 5),
    ],
)
def test_a_call_has_more_than_one_memory_only_for_older_arrays_that_are_live(space, step, count):
    new = f"ab.{space}(100, np.float32)"
    body = f"p, q = {new}, {new}\nfor _ in range(n[0]):\n    {step.format(new=new)}\nx[i] = p[0] + q[0]"
    translation = translate(body, group=(8,))
    assert sizes(translation.kernel) == [100] * count
    assert len(statements(translation, ir.Barrier)) == (space == "shared" and count > 3)


def test_swapping_small_arrays_copies_nothing():
    body = "p, q = ab.private(2, int), ab.private(2, int)\nfor _ in range(i):\n    p, q = q, p\np[0] = q[0] = 1"
    assert not statements(translate(body), ir.Load)


def test_the_shared_limit_counts_older_arrays_and_says_so():
    body = "p = x\nfor _ in range(n[0]):\n    t = ab.shared(3000, np.float32)\n    t[i] = p[i]\n    p = t"
    with pytest.raises(ab.UnsupportedError, match=r"24000 bytes.*each `t` that the loop keeps"):
        translate(body, group=(4,))


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_the_private_limit_counts_each_call_once(device):
    def step(old):
        new = ab.private(6000, np.float32)
        new[0] = old[0] + 1
        return new

    @ab.kernel
    def run(out):
        kept = ab.private(6000, np.float32)
        kept[0] = 0
        for _ in range(ab.index()):
            kept = step(kept)
        out[ab.index()] = kept[0]

    out = np.zeros(300, np.float32)
    with needs.device(device):
        run[300](out)
    assert out.tolist() == list(range(300))


def test_sim_reports_only_the_unset_elements_that_the_kernel_reads():
    @ab.kernel
    def run(out, at):
        kept = ab.private(2, ab.int32)
        kept[0] = kept[1] = 1
        for _ in range(3):
            half = ab.private(2, ab.int32)
            half[0] = kept[0] * 2
            kept = half
        out[0] = kept[at]

    out = np.zeros(1, np.int32)
    with ab.device("sim"):
        run[1](out, 0)
        assert out[0] == 8
        with pytest.raises(ab.KernelError, match=r"half\[1\], which was never written") as caught:
            run[1](out, 1)
    assert caught.value.location.text == "kept[at]"
