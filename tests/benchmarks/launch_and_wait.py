"""Time small launches on other libraries' arrays, waits and read-backs on cpu, in calls of a Numba parallel function.

    python tests/benchmarks/launch_and_wait.py [ROUNDS [WORD...]]

Each statement is timed as it is written here. With words, only those that hold one of them are.
"""

import itertools
import sys
import timeit

import numpy as np
import torch
from launch_cost import BURST, ITEMS, numba_calls, saxpy
from timing import Bars, medians

import anabranch as ab

CALLS = 500


@ab.kernel
def double(x):
    x[ab.index()] *= 2


@ab.kernel
def mix(a, b, c, d, e, out):
    i = ab.index()
    out[i] = a[i] * b[i] + c[i] * d[i] + e[i]


@ab.kernel
def transpose(x, out):
    i, j = ab.index()
    out[i, j] = x[j, i]


@ab.kernel
def row_sums(x, out):
    i = ab.index()
    total = 0.0
    for j in range(x.shape[1]):
        total += x[i, j]
    out[i] = total


@ab.kernel
def halve(x):
    """No launch can tell how long its loop is, so it runs on the stream's thread."""
    i = ab.index()
    while x[i] > 1:
        x[i] /= 2


ON_ARRAYS = {
    "two arrays": "saxpy[16](1.0, x, y)",
    "other arrays each time": "saxpy[16](1.0, *next(pairs))",
    "slices of 200 lengths": "n, p, q = next(slices); saxpy[n](1.0, p, q)",
    "strided": "saxpy[16](1.0, strided, y)",
    "one array": "double[16](y)",
    "six arrays": "mix[16](a, b, c, d, x, y)",
    "two axes": "transpose[square.shape](square, other)",
    "with one of ours": "saxpy[16](1.0, ours, y)",
    "a loop in the kernel": "row_sums[4](square, y)",
    "a while loop": "halve[16](y)",
    "10,000 items": "saxpy[10_000](1.0, long_x, long_y)",
}
NUMPY_ONLY = {"read-only": "saxpy[16](1.0, frozen, y)", "views made each time": "saxpy[16](1.0, square.ravel(), y[:])"}
WAITS = {
    "ab.synchronize()": "saxpy[16](1.0, x, y); ab.synchronize()",
    "stream.synchronize()": "saxpy[16](1.0, x, y); stream.synchronize()",
    "two axes, and a wait": "transpose[4, 4](square, other); ab.synchronize()",
    "a loop in the kernel, and a wait": "row_sums[4](square, y); ab.synchronize()",
    "a while loop, and a wait": "halve[16](y); ab.synchronize()",
}
OTHERS = {
    "a launch alone": "saxpy[16](1.0, x, y)",
    "item": "one.item()",
    "numpy": "x.numpy()",
    "empty": "ab.empty(16, np.float32)",
    "zeros": "ab.zeros(16, np.float32)",
    "asarray": "ab.asarray(host)",
    "there and back": "p = ab.asarray(host); double[16](p); p.numpy()",
}


def names(convert):
    """What the statements use, with arrays of one library."""

    def zeros(*shape):
        return convert(np.zeros(shape, np.float32))

    x, y, frozen = zeros(256), zeros(256), np.zeros(ITEMS, np.float32)
    frozen.flags.writeable = False
    return globals() | {
        "saxpy": saxpy,
        **{name: zeros(ITEMS) for name in "abcdxy"},
        "pairs": itertools.cycle([(zeros(ITEMS), zeros(ITEMS)) for _ in range(200)]),
        "slices": itertools.cycle([(n, x[n // 8 :][:n], y[:n]) for n in range(2, 202)]),
        "strided": x[::2],
        "square": zeros(4, 4),
        "other": zeros(4, 4),
        "long_x": zeros(10_000),
        "long_y": zeros(10_000),
        "one": zeros(1),
        "frozen": frozen,
        "host": np.zeros(ITEMS, np.float32),
        "ours": ab.zeros(ITEMS, np.float32),
        "stream": ab.current_stream(),
    }


def main(rounds="5", *words):
    bursts = {"Numba": numba_calls()}
    for kind, convert, statements in (
        ("NumPy", np.asarray, ON_ARRAYS | NUMPY_ONLY),
        ("PyTorch", torch.from_numpy, ON_ARRAYS),
        ("ours", ab.asarray, WAITS | OTHERS),
    ):
        space = names(convert)
        for name, statement in statements.items():
            if not words or any(word in f"{kind}, {name}" for word in words):
                timer = timeit.Timer(statement, "import gc; gc.enable()", globals=space)
                bursts[f"{kind}, {name}"] = lambda timer=timer: timer.timeit(CALLS)
    for burst in bursts.values():
        burst()
    seconds = {name: total / CALLS for name, total in medians(bursts, int(rounds)).items()}
    unit = seconds["Numba"] = seconds["Numba"] * CALLS / BURST
    for name, value in seconds.items():
        print(f"{name:40} {value * 1e6:7.2f} µs {value / unit:6.2f} calls")
    bars = Bars()
    for label, value in seconds.items():
        kind, _, name = label.partition(", ")
        if kind == "NumPy":
            bars.at_most(f"{label}, in calls", value / unit, 4)
        elif kind == "PyTorch" and f"NumPy, {name}" in seconds:
            bars.at_most(f"{label}, over NumPy", value / seconds[f"NumPy, {name}"], 1.5)
        elif name in WAITS:
            bars.at_most(f"{label}, in calls", value / unit, 2)
    bars.exit()


if __name__ == "__main__":
    with ab.device("cpu"):
        main(*sys.argv[1:])
