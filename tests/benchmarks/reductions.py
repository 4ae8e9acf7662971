"""Time reductions by `+=` and `max` in a kernel, beside ab.algorithms, on 16M float32 values.

    python tests/benchmarks/reductions.py [--device SPEC]

Every result is checked before it is timed. The bars are for cpu.
"""

import argparse

import numpy as np
from timing import Bars, medians

import anabranch as ab

SIDE = 4096


@ab.kernel
def add_up(x, total):
    total[0] += x[ab.index()]


@ab.kernel
def greatest(x, total):
    total[0] = max(total[0], x[ab.index()])


@ab.kernel
def greatest_or_nan(x, total):
    total[0] = np.maximum(total[0], x[ab.index()])


CASES = {
    "+=": (add_up, "sum", (-1,)),
    "+= on two axes": (add_up, "sum", (SIDE, SIDE)),
    "max": (greatest, "max", (-1,)),
    "np.maximum": (greatest_or_nan, "max", (-1,)),
}


def race(kernel, algorithm, x, expected):
    total = ab.zeros(1, ab.float32)
    kernel[x.shape](x, total)
    if not np.isclose(total.numpy()[0], expected, rtol=1e-4):
        raise SystemExit(f"{kernel} differs from NumPy")
    runs = {
        "kernel": lambda: (kernel[x.shape](x, ab.zeros(1, ab.float32)), ab.synchronize()),
        "algorithm": lambda: (algorithm(x), ab.synchronize()),
    }
    return medians(runs, rounds=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    values, bars = np.random.default_rng(0).random(SIDE * SIDE, np.float32), Bars()
    with ab.device(parser.parse_args().device) as device:
        for name, (kernel, function, shape) in CASES.items():
            expected = getattr(np, function)(values.astype(np.float64))
            seconds = race(kernel, getattr(ab.algorithms, function), ab.asarray(values.reshape(shape)), expected)
            print(f"{name:15}", *(f"{who} {value * 1e3:8.2f} ms" for who, value in seconds.items()), flush=True)
            if device.backend == "cpu":
                bars.at_most(
                    f"time over ab.algorithms.{function}'s, {name}", seconds["kernel"] / seconds["algorithm"], 1.25
                )
    bars.exit()


if __name__ == "__main__":
    main()
