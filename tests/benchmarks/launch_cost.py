"""Time a tiny launch on cpu, beside a call of a Numba parallel function on its OpenMP layer.

    python tests/benchmarks/launch_cost.py

Each time is that of a run of launches that ends by waiting for the device, divided by their number.
"""

import itertools
import os

import numpy as np
from timing import Bars, medians

import anabranch as ab

os.environ.setdefault("NUMBA_THREADING_LAYER", "omp")

ITEMS = 16
BURST = 5_000
FLOW_LAUNCHES = 100
FLAT = 1.25
"""The most that a cost may grow and still count as flat."""


@ab.kernel
def saxpy(a, x, y):
    i = ab.index()
    y[i] = a * x[i] + y[i]


def vectors(dtype=np.float32, shape=ITEMS):
    return ab.ones(shape, dtype), ab.zeros(shape, dtype)


def numba_calls():
    """A burst of calls of the same function under Numba."""
    import numba

    @numba.njit(parallel=True)
    def rival(a, x, y):
        for i in numba.prange(x.size):
            y[i] = a * x[i] + y[i]

    def burst():
        for x, y in arguments:
            rival(1.0, x, y)

    arguments = [(np.ones(ITEMS, np.float32), np.zeros(ITEMS, np.float32))] * BURST
    return burst


def in_turn(pairs):
    """The arguments of a whole burst, which cycle through these pairs of arrays."""
    return list(itertools.islice(itertools.cycle(pairs), BURST))


def launches(*pairs):
    """A burst of launches on these pairs of arrays in turn."""
    arguments, context = in_turn(pairs), getattr(pairs[0][0], "context", None)

    def burst():
        for x, y in arguments:
            saxpy[ITEMS](1.0, x, y)
        ab.synchronize(context)

    return burst


def replays(x, y):
    """A burst of launches that are replayed from a flow."""
    with ab.flow(run=False, fuse=False) as flow:
        for _ in range(FLOW_LAUNCHES):
            saxpy[ITEMS](1.0, x, y)

    def burst():
        flow.replay(times=BURST // FLOW_LAUNCHES)
        ab.synchronize()

    return burst


def live_pairs(arrays):
    """Pairs of arrays, all written, in a context of their own. `arrays` is the number of arrays in all."""
    with ab.Context():
        return [vectors() for _ in range(arrays // 2)]


def launches_on_slices(count, run):
    """Launches on the slices of one array, in runs of that length. The last of each run is on another stream."""
    with ab.Context() as context:
        xs, ys = vectors(shape=(count, 2 * ITEMS))
        other, elsewhere = ab.Stream(), vectors()
    slices = itertools.cycle([(xs[row, :ITEMS], ys[row, :ITEMS]) for row in range(count)])
    runs = [list(itertools.islice(slices, run - 1)) for _ in range(BURST // run)]

    def burst():
        for arguments in runs:
            for x, y in arguments:
                saxpy[ITEMS](1.0, x, y)
            with other:
                saxpy[ITEMS](1.0, *elsewhere)
        context.synchronize()

    return burst


def main():
    launched, replayed, few, many = vectors(), vectors(), live_pairs(10), live_pairs(100_000)
    bursts = {
        "Numba": numba_calls(),
        "launch": launches(launched),
        "replayed launch": replays(*replayed),
        "launch, four signatures in turn": launches(*map(vectors, ("f4", "f8", "i4", "i8"))),
        "launch on NumPy arrays": launches((np.ones(ITEMS, np.float32), np.zeros(ITEMS, np.float32))),
        "10 live arrays": launches(*few),
        "100,000 live arrays": launches(*many[:5]),
    }
    flat = [("100,000 live arrays", "10 live arrays")]
    for run in (2, 100, BURST):
        flat.append((f"1,000 slices in runs of {run}", f"1 slice in runs of {run}"))
        bursts |= dict(zip(flat[-1], (launches_on_slices(1000, run), launches_on_slices(1, run)), strict=True))
    for burst in bursts.values():
        burst()
    if any((y.numpy() != BURST).any() for _, y in (launched, replayed)):
        raise SystemExit("some launches did not run")
    seconds = medians(bursts)
    for name, value in seconds.items():
        print(f"{name:32} {value / BURST * 1e6:7.3f} µs")
    bars = Bars()
    bars.at_most("launch over Numba", seconds["launch"] / seconds["Numba"], 1)
    bars.at_most("replayed launch over Numba", seconds["replayed launch"] / seconds["Numba"], 0.1)
    for name, base in flat:
        bars.at_most(f"{name} over {base}", seconds[name] / seconds[base], FLAT)
    bars.exit()


if __name__ == "__main__":
    with ab.device("cpu"):
        main()
