"""Time all that a user waits for before a kernel runs on cpu: the import, a first compile, and a hit in the disk cache.

    python tests/benchmarks/startup.py [NAME...]

A kernel is timed from its definition to the end of its first launch, of one item, with both libraries already warm.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
from filter_workloads import FILTER_WORKLOADS
from rivals import numba_version
from timing import Bars
from workloads import WORKLOADS, Workload

import anabranch as ab

IMPORT = "import time, numpy; start = time.perf_counter(); import anabranch; print(time.perf_counter() - start)"
REPEATS = 3
KERNELS = WORKLOADS | FILTER_WORKLOADS


def warm_up(x, out):
    i = ab.index()
    out[i] = np.sqrt(x[i]) + 1.0


def import_seconds():
    """The time that `import anabranch` adds to NumPy's, with bytecode cached as it is in an installed package."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        times = [float(subprocess.check_output([sys.executable, "-c", IMPORT], env=environment)) for _ in range(10)]
    return statistics.median(times[1:])  # The first run writes the bytecode.


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def first_launches(work):
    """Seconds for Numba, for us with an empty cache, and for us with the kernel in the disk cache."""
    grid = (1,) * len(work.grid)
    args = [ab.asarray(value) if isinstance(value, np.ndarray) else value for value in work.args]
    ab.synchronize()

    def ours():
        ab.kernel(math=work.math)(work.body)[grid](*args)
        ab.synchronize()

    compiles, hits = [], []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["ANABRANCH_CACHE_DIR"] = folder
            compiles.append(seconds(ours))
            hits.append(seconds(ours))
    rivals = [numba_version(work, fastmath=work.math == "fast") for _ in range(REPEATS)]
    theirs = [seconds(lambda rival=rival: rival(*work.args, *grid)) for rival in rivals]
    return tuple(map(statistics.median, (theirs, compiles, hits)))


def main(names):
    first_launches(Workload(warm_up, (1,), (np.ones(1), np.ones(1))))
    ratios, hits = [], []
    for name in names:
        theirs, ours, hit = first_launches(KERNELS[name]())
        ratios.append(ours / theirs)
        hits.append(hit)
        compiles = f"Numba {theirs * 1e3:6.1f} ms  ours {ours * 1e3:6.1f} ms ({ours / theirs:.2f})"
        print(f"{name:18} {compiles}  from the cache {hit * 1e3:5.2f} ms")
    bars = Bars()
    bars.at_most("compile time over Numba's, at worst", max(ratios), 0.15)
    bars.at_most("ms for a hit in the disk cache, at worst", max(hits) * 1e3, 10)
    bars.at_most("ms that the import adds to NumPy's", import_seconds() * 1e3, 50)
    bars.exit()


if __name__ == "__main__":
    with ab.device("cpu"):
        main(sys.argv[1:] or KERNELS)
