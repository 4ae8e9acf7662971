"""Time `ab.algorithms.sort` on cpu beside `np.sort`, for four dtypes and several kinds of data.

    python tests/benchmarks/sorting.py [--sizes N...] [--dtypes NAME...] [--data NAME...] [--rounds N]

Both sides allocate their result, and ours is waited for. Every result is checked before it is timed.
"""

import argparse
import itertools

import numpy as np
from timing import Bars, geometric_mean, medians

import anabranch as ab

BAR = 0.8


def uniform(random, size, dtype):
    if dtype.kind == "f":
        return random.random(size)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype)


DATA = {
    "uniform": uniform,
    "normal": lambda random, size, _: random.standard_normal(size) * 1e6,
    "lognormal": lambda random, size, _: np.minimum(random.lognormal(8, 3, size), 2e9),
    "zipf": lambda random, size, _: np.minimum(random.zipf(1.3, size), 2e9),
    "half_zeros": lambda random, size, _: np.maximum(random.standard_normal(size) * 1e6, 0),
    "1000_values": lambda random, size, dtype: random.choice(uniform(random, 1000, dtype), size),
    "10_values": lambda random, size, _: random.integers(0, 10, size),
    "ascending": lambda random, size, _: np.arange(size),
}


def race(host, rounds):
    array = ab.asarray(host)
    if not np.array_equal(ab.algorithms.sort(array).numpy(), np.sort(host)):
        raise SystemExit("the result differs from NumPy's")
    runs = {"numpy": lambda: np.sort(host), "ours": lambda: (ab.algorithms.sort(array), ab.synchronize())}
    return medians(runs, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000_000, 1 << 24])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "int32", "float64", "int64"])
    parser.add_argument("--data", nargs="+", choices=DATA, default=list(DATA))
    parser.add_argument("--rounds", type=int, default=3)
    options, bars, gains = parser.parse_args(), Bars(), []
    for size, dtype, name in itertools.product(options.sizes, map(np.dtype, options.dtypes), options.data):
        seconds = race(DATA[name](np.random.default_rng(0), size, dtype).astype(dtype), options.rounds)
        gains.append(seconds["numpy"] / seconds["ours"])
        times = ", ".join(f"{who} {value * 1e3:.2f} ms" for who, value in seconds.items())
        bars.at_least(f"speed over NumPy's, {size:,} {dtype} {name} ({times})", gains[-1], BAR)
    bars.at_least("geometric mean", geometric_mean(gains), BAR)
    bars.exit()


if __name__ == "__main__":
    with ab.device("cpu"):
        main()
