"""Short loops over tables and private arrays are unrolled, and compute what they did."""

import random
import types

import numpy as np
import pytest
from frontend_rig import translate

import anabranch as ab
from anabranch import codegen, ir
from anabranch.codegen.optimise.scalar_replacement import promote_private_arrays
from anabranch.codegen.optimise.unrolling import unroll_table_loops

TABLES = {"T": (2, 0, 3, 1), "PAIRS": ((0, 1), (1, -1), (-1, 0)), "W": np.float32([0.5, 0.25, 2, 4])}


def unrolled(body):
    kernel = promote_private_arrays(unroll_table_loops(codegen.simplify(translate(body, names=TABLES).kernel)))
    ir.verify(kernel)
    loops = [statement for statement in kernel.body.walk() if isinstance(statement, ir.Loop)]
    return len(loops), [memory.space for memory in kernel.memories if memory.space is not ir.Space.GLOBAL]


@pytest.mark.parametrize(
    ("body", "loops", "spaces"),
    [
        ("for q in range(3):\n    a, b = PAIRS[q]\n    m[i + a, b] += W[T[q]]", 0, []),
        (
            "f = ab.private((2, 4), np.float32)\nfor k in range(n[i]):\n    for a in range(2):\n"
            "        for b in range(3, -1, -1):\n            if x[k] > b: f[a, b] += x[k]\nx[i] = f[1, 2]",
            1,
            [],
        ),
        ("for q in range(4): x[i] += W[n[q]]", 1, ["constant"]),
        ("for q in range(4): x[i] += x[q] * W[i]", 1, ["constant"]),
        ("f = ab.private(4, np.int32)\nfor q in range(4): f[q] = q\nn[i] = f[n[i]]", 0, ["private"]),
        ("f = ab.private(99, np.int32)\nfor q in range(99): f[q] = q\nn[i] = f[3]", 1, ["private"]),
    ],
)
def test_what_is_unrolled_and_what_stays_in_memory(body, loops, spaces):
    assert unrolled(body) == (loops, spaces)


def test_deep_nests_do_not_explode():
    heads = "".join(f"{'    ' * depth}for q{depth} in range(4):\n" for depth in range(12))
    uses = " + ".join(f"W[q{depth}] * x[q{depth}]" for depth in range(12))
    loops, _ = unrolled(f"{heads}{'    ' * 12}x[i] = x[i] * 0.5 + {uses}")
    assert 8 <= loops < 12


def statements(rng, depth, counters):
    def index():
        return rng.choice([*counters * 2, *(f"T[{each}]" for each in counters), "0", "1", "-1", "2"])

    def value():
        return f"({rng.choice(['f', 'g', 'T'])}[{index()}] * 3 + {rng.choice(['f[0]', 'g[3]', 'i', 't'])}) % 101"

    for _ in range(rng.randint(1, 3)):
        name = f"q{depth}"
        simple = [f"f[{index()}] = {value()}", f"g[{index()}] += {value()} % 3", f"t = {value()}"]
        heads = [f"for {name} in range({rng.choice(['4', '1, 3', '3, 0, -2'])}):", f"if {value()} > 40:"]
        heads += [f"for _ in range({value()} % 3):", "while g[1] % 4:", "while bumped(f) % 3:"][
            : 3 if rng.random() < 0.2 else 2
        ]
        if depth == 3 or rng.random() < 0.4:
            yield rng.choice(simple)
            continue
        yield (head := rng.choice(heads))
        yield from (f"    {line}" for line in statements(rng, depth + 1, counters + [name] * (name in head)))
        if head.startswith("if"):
            yield from ("else:", f"    {rng.choice(simple)}")
        elif head.startswith("while") or rng.random() < 0.2:
            yield "    fuel[i] -= 1"
            yield f"    if fuel[i] < 0 or {value()} > 70: break"


@pytest.mark.parametrize("seed", range(12))
def test_random_kernels_match_plain_python(seed):
    body = "\n    ".join(line for part in range(2) for line in statements(random.Random(2 * seed + part), 0, []))
    text = f"""
def bumped(f):
    f[2] += 1
    return f[2]
def program(out, fuel):
    i, t, f, g = ab.index(), 0, ab.private(4, np.int32), ab.private(4, np.int32)
    for q in range(4): f[q], g[q] = i + q, i * q
    {body}
    for q in range(4): out[i, q] = f[q] + 1000 * g[q] + t
"""
    got, want, fuel = np.zeros((19, 4), np.int32), np.zeros((19, 4), np.int32), np.full(19, 9, np.int32)
    with ab.device("cpu"):
        ab.kernel_from_source(text, TABLES)[19](got, fuel.copy())
    names = TABLES | {"np": np, "ab": types.SimpleNamespace(index=iter(range(19)).__next__, private=np.empty)}
    exec(text, names)
    for _ in range(19):
        names["program"](want, fuel)
    assert got.tolist() == want.tolist(), text


def test_an_index_past_the_end_is_still_a_fault(device):
    text = (
        "def k(x):\n    f = ab.private(4, np.int32)\n    for q in range(5):\n        f[q] = x[q] = q\n    x[0] = f[1]"
    )
    with pytest.raises(ab.KernelError) as caught:
        ab.kernel_from_source(text)[1](np.zeros(5, np.int32))
    assert caught.value.values == (4, 4)
