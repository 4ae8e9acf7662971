"""Measure how time on cpu changes with a second core, and with ten times the items.

    python tests/benchmarks/scaling.py

The number of threads is fixed when the device opens, so each count has a process of its own. They take turns.
"""

import json
import os
import subprocess
import sys

import numpy as np
from race import ALL, our_run
from timing import Bars, medians
from workloads import F, M, Workload, saxpy, stencil, uniform

EVEN = ("black_scholes", "nbody", "matmul", "bilateral", "haversine")
UNEVEN = ("mandelbrot", "julia", "collatz", "kepler")
TURNS = 3
OUT_OF_CACHE = {
    "saxpy": lambda k: Workload(saxpy, (k * 32 * M,), (F(2), np.ones(k * 32 * M, F), np.ones(k * 32 * M, F))),
    "stencil": lambda k: Workload(
        stencil, (k * 8000, 4000), (np.tile(uniform((8000, 4000)), (k, 1)), np.zeros((k * 8000, 4000), F))
    ),
}


def seconds_with(threads: int) -> dict[str, float]:
    """Seconds for each workload, in a process with that many threads."""
    environment = {**os.environ, "ANABRANCH_NUM_THREADS": str(threads)}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--child"], env=environment))


def main() -> None:
    bars, turns = Bars(), [(seconds_with(1), seconds_with(2)) for _ in range(TURNS)]
    for name in EVEN + UNEVEN:
        one, two = (min(turn[side][name] for turn in turns) for side in (0, 1))
        bars.at_least(f"speed on two cores over that on one, {name}", one / two, 1.8)
    for name, work in OUT_OF_CACHE.items():
        seconds = medians({str(factor): our_run(work(factor))[0] for factor in (1, 10)})
        bars.at_most(f"time for ten times the items, {name}", seconds["10"] / seconds["1"], 11)
    bars.exit()


if __name__ == "__main__":
    if sys.argv[1:] == ["--child"]:
        print(json.dumps(medians({name: our_run(ALL[name]())[0] for name in EVEN + UNEVEN}, rounds=3)))
    else:
        main()
