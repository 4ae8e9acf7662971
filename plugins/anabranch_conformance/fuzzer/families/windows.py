"""Sums over small windows, with maths functions of the data, of the place in the window, and of the row.

A compiler may unroll such a loop, or compute ahead of the items what does not depend on them. Each device rounds the
functions in its own way, so the sums are compared within a tolerance.
"""

from __future__ import annotations

import textwrap

from anabranch_conformance.fuzzer.generated_kernel import GeneratedKernel, LaunchInputs
from anabranch_conformance.fuzzer.grammar.kernel_random import KernelRandom
from anabranch_conformance.fuzzer.grammar.tree import block, statement
from anabranch_conformance.samples import Buffer, View

_FUNCTIONS = ("math.exp(-abs({0}))", "math.cos({0})", "math.log(2 + abs({0}))", "0.5 ** abs({0})")
_OF_PLACE = ("(dy * dy + dx * dx) / 8", "dx / (n + 1)", "dy * 0.3 - dx", "dy / 4", "dx * 0.5 + i", "dx * a[0, n] / 16")
_GUARDS = ("", "", "if dx != dy:", "if j % 3 != n:", "if dx + n > 0:")


def generate(rng: KernelRandom) -> GeneratedKernel:
    dtype = rng.choice([each for each in ("float32", "float64") if each in rng.dtypes])
    rows, columns = rng.choice((1, 3)), rng.randint(70, 90)
    arrays = {
        "a": View(Buffer(dtype, (rows, columns), "quarters", rng.getrandbits(30))),
        "out": View(Buffer(dtype, (rows, columns), "zeros", 0)),
    }
    lines = ["total = 0.0", *(_window(rng) for _ in range(rng.some_count(1, 1, 2))), "out[i, j] = total"]
    heading = "def kernel(PARAMETERS):\n    i, j = ab.index()\n    h, w = a.shape\n{0}"
    tree = block([statement(heading, block([statement(line) for line in lines]))])
    launch = LaunchInputs((rows, columns), {**arrays, "n": rng.randint(0, 3)})
    float_type, tolerance = ("float32", 1e-3) if dtype == "float32" else (None, 1e-10)
    return GeneratedKernel(tree, (launch,), None, rng.features, float_type=float_type, tolerance=tolerance)


def _window(rng: KernelRandom) -> str:
    """Returns two loops that add weighted neighbours to `total`."""
    columns = ("min(max(j + dx, 0), w - 1)", "(j + dx) % w", *["j + dx"] * (2 * rng.may_fault))
    weights = [rng.choice(_FUNCTIONS).format(rng.choice(_OF_PLACE)) for _ in range(rng.choice((1, 1, 2)))]
    if rng.chance(0.5):
        weights.append(rng.choice(_FUNCTIONS).format("value - a[i, j] / 16"))
    tap = f"value = a[min(max(i + dy, 0), h - 1), {rng.choice(columns)}] / 16\nweight = {' * '.join(weights)}\n"
    tap += rng.choice(("total += weight * value", "total += weight * value + weight", "total = total / 2 + weight"))
    if rng.chance(0.2):
        tap += "\nif dx > n and j % 2:\n    break"
    headings = [f"for {name} in {_range(rng)}:" for name in ("dy", "dx")]
    rng.shuffle(headings)
    for heading in filter(None, (rng.choice(_GUARDS), *headings)):
        tap = f"{heading}\n{textwrap.indent(tap, '    ')}"
    return tap


def _range(rng: KernelRandom) -> str:
    return rng.choice(("range(-3, 4)", "range(-2, 3)", "range(1, 7)", "range(3)", "range(4, -5, -2)", "range(-1, n)"))
