"""Time `ab.algorithms` on 1,000 values on cpu, in calls of a tiny Numba parallel function on its OpenMP layer.

    python tests/benchmarks/small_calls.py [NAME...]

Each time is that of a run of calls that ends by waiting for the device, divided by their number.
"""

import sys

import launch_cost
import numpy as np
from timing import Bars, medians

import anabranch as ab
from anabranch import algorithms

BURST = 1_000
BARS = {"sum, out=": 4, "sum, item": 8}


def calls():
    """Each call, as a function of its number in the burst."""
    host = np.random.default_rng(0).random(1000, np.float32)
    x, whole, rows = ab.asarray(host), ab.asarray(host * 99, ab.int32), list(ab.asarray(np.tile(host, (BURST, 1))))
    total, place, table = ab.empty((), ab.float32), ab.empty((), ab.int64), x.reshape(10, 100)
    like_x, of_rows, of_columns = (ab.empty(size, ab.float32) for size in (1000, 10, 100))
    return {
        "sum, out=": lambda _: algorithms.sum(x, out=total),
        "sum, item": lambda _: algorithms.sum(x).item(),
        "sum of each row in turn, out=": lambda number: algorithms.sum(rows[number], out=total),
        "sum of int32, item": lambda _: algorithms.sum(whole).item(),
        "sum of NumPy's, item": lambda _: algorithms.sum(host).item(),
        "sum along rows, out=": lambda _: algorithms.sum(table, axis=1, out=of_rows),
        "sum along columns, out=": lambda _: algorithms.sum(table, axis=0, out=of_columns),
        "min, out=": lambda _: algorithms.min(x, out=total),
        "max, item": lambda _: algorithms.max(x).item(),
        "argmax, out=": lambda _: algorithms.argmax(x, out=place),
        "cumsum, out=": lambda _: algorithms.cumsum(x, out=like_x),
        "reduce, out=": lambda _: algorithms.reduce(lambda a, b: a + b, x, 0, out=total),
        "sort, out=": lambda _: algorithms.sort(x, out=like_x),
    }


def burst_of(call):
    def burst():
        for number in range(BURST):
            call(number)
        ab.synchronize()

    return burst


def main():
    chosen = {name: burst_of(call) for name, call in calls().items() if name in (sys.argv[1:] or [name])}
    bursts = {"Numba": launch_cost.numba_calls(), **chosen}
    for burst in bursts.values():
        burst()
    seconds, bars = medians(bursts, rounds=3), Bars()
    unit = seconds.pop("Numba") / launch_cost.BURST
    for name, value in seconds.items():
        print(f"{name:32} {value / BURST * 1e6:7.2f} µs {value / BURST / unit:6.1f} calls")
    for name in BARS.keys() & seconds.keys():
        bars.at_most(f"{name} over Numba", seconds[name] / BURST / unit, BARS[name])
    bars.exit()


if __name__ == "__main__":
    with ab.device("cpu"):
        main()
