"""Compare the configuration that tuning picks with the best one, and a tuned launch with a plain one.

    python tests/benchmarks/tuning.py [--device NAME]

Each configuration is timed again here, apart from the tuner and for much longer, as a kernel of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from unittest import mock

import numpy as np
from timing import Bars, medians

import anabranch as ab

F = np.float32
BURST = 2_000


def matmul(a, b, out, picked, TILE: ab.Const[int]):
    i, j = ab.index()
    y, x = ab.local_index()
    left = ab.shared((TILE, TILE), F)
    right = ab.shared((TILE, TILE), F)
    total = 0.0
    for tile in range(a.shape[1] // TILE):
        left[y, x] = a[i, tile * TILE + x]
        right[y, x] = b[tile * TILE + y, j]
        ab.barrier()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        ab.barrier()
    out[i, j] = total
    if i == 0 and j == 0:
        picked[0] = TILE


def transpose(a, b, out, picked, TILE: ab.Const[int]):
    i, j = ab.index()
    y, x = ab.local_index()
    block = ab.shared((TILE, TILE), F)
    block[y, x] = a[j - x + y, i - y + x]
    ab.barrier()
    out[i, j] = block[x, y]
    if i == 0 and j == 0:
        picked[0] = TILE


def accumulate(a, b, out, picked, TILE: ab.Const[int]):
    """Updates `out` in place, so tuning must run it on a copy."""
    i, j = ab.index()
    out[i, j] = 0.5 * out[i, j] + a[i, j] * b[j, i]
    if i == 0 and j == 0:
        picked[0] = TILE


def scale(x, BY: ab.Const[int]):
    x[ab.index()] *= BY


SIDES = {matmul: 256, transpose: 1024, accumulate: 1024}
TILES = (2, 4, 8, 16, 32)


def tuned_run(body):
    """The arguments, the tile that was picked, and the seconds that the first launch took."""
    shape = (SIDES[body],) * 2
    args = *(ab.asarray(np.random.default_rng(n).random(shape, F)) for n in range(3)), ab.zeros(1, np.int32)
    kernel = ab.kernel(body, tune=[{"group": (tile, tile), "TILE": tile} for tile in TILES])
    start = time.perf_counter()
    kernel[shape](*args)
    return args, args[-1].item(), time.perf_counter() - start


def judge_pick(body, device):
    """The tile that tuning picked, and its time over that of the best tile."""
    args, pick, seconds = tuned_run(body)

    def run(tile):
        launch = ab.kernel(body, group=(tile, tile))[args[0].shape]
        return lambda: (launch(*args, tile), ab.synchronize())

    times = medians({tile: run(tile) for tile in TILES if tile * tile <= device.limits.group_size})
    listed = "  ".join(f"{tile}: {each * 1e3:.3f}" for tile, each in times.items())
    print(f"{body.__name__:11} picked {pick:2} in {seconds:.2f} s;  ms by tile  {listed}", flush=True)
    return pick, times[pick] / min(times.values())


def launch_costs():
    """Seconds for one tiny launch of a plain kernel, and of a tuned one."""
    x, plain, tuned = ab.ones(16, F), ab.kernel(scale), ab.kernel(scale, tune=[{"BY": 1}, {"BY": 1, "group": None}])

    def plain_burst():
        for _ in range(BURST):
            plain[16](x, 1)
        ab.synchronize()

    def tuned_burst():
        for _ in range(BURST):
            tuned[16](x)
        ab.synchronize()

    plain_burst()
    tuned_burst()
    return {name: each / BURST for name, each in medians({"plain": plain_burst, "tuned": tuned_burst}).items()}


def as_second_process():
    """Print each pick and the time of its first launch, and exit with an error if any trial runs."""
    with mock.patch(
        "anabranch.kernels.tuning.trials.fastest", side_effect=SystemExit("the second process tuned again")
    ):
        for body in SIDES:
            _, pick, seconds = tuned_run(body)
            print(pick, f"{seconds:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--second", action="store_true", help=argparse.SUPPRESS)
    options, bars = parser.parse_args(), Bars()
    ab.set_default_device(options.device)
    if options.second:
        return as_second_process()
    with tempfile.TemporaryDirectory() as os.environ["ANABRANCH_CACHE_DIR"]:
        picks, slowdowns = zip(*(judge_pick(body, ab.current_device()) for body in SIDES), strict=True)
        second = subprocess.check_output([sys.executable, *sys.argv, "--second"], text=True).split()
        costs = launch_costs()
    print(f"a second process timed nothing; its first launches took {', '.join(second[1::2])} s")
    print(f"a launch takes {costs['plain'] * 1e6:.2f} µs, and a tuned one {costs['tuned'] * 1e6:.2f} µs")
    bars.at_most("picks that differ in the second process", sum(map(int.__ne__, picks, map(int, second[::2]))), 0)
    bars.at_most("the pick's time over the best, at worst", max(slowdowns), 1.1)
    bars.at_most("a tuned launch over a plain one", costs["tuned"] / costs["plain"], 1.5)
    return bars.exit()


if __name__ == "__main__":
    main()
