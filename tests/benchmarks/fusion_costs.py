"""Measure what `ab.fuse` costs on cpu: the host time of a call, the memory peak, and the time to record and fuse.

    python tests/benchmarks/fusion_costs.py [calls] [memory] [growth]

The time of a call is that of a run of calls that ends by waiting for the device, divided by their number.
"""

import math
import sys
import time
from unittest import mock

from timing import Bars, medians

import anabranch as ab
from anabranch.runtime.cache import disk_cache

ITEMS = 64
BURST = 2_000
STAGE = """
def stage{n}(x, y):
    i = ab.index()
    y[i] = x[i] * GAIN + OFFSET
"""


@ab.kernel
def stage(x, y, gain):
    i = ab.index()
    y[i] = x[i] * gain + 1


@ab.kernel
def smooth(u, v):
    i = ab.index() + 1
    v[i] = (u[i - 1] + u[i] + u[i + 1]) / 3


@ab.kernel
def shrink(x, y):
    i = ab.index()
    y[i] = x[i] - x[i + 1] + x[i + 2]


@ab.kernel
def divide(x, y):
    i = ab.index()
    y[i] = 100 // x[i]


DISTINCT = [ab.kernel_from_source(STAGE.format(n=n), {"GAIN": 1 / (n + 2), "OFFSET": n}) for n in range(10)]


def chain(x, length=10):
    for _ in range(length):
        y = ab.empty_like(x)
        stage[x.size](x, y, 0.5)
        x = y
    return x


def distinct_chain(x):
    for kernel in DISTINCT:
        y = ab.empty_like(x)
        kernel[x.size](x, y)
        x = y
    return x


def stencils(x):
    for _ in range(10):
        y = ab.empty(x.size - 2, x.dtype)
        shrink[y.size](x, y)
        x = y
    return x


def divisions(x):
    for _ in range(10):
        y = ab.empty_like(x)
        divide[x.size](x, y)
        x = y
    return x


def time_loop(u, length):
    u, v = u.copy(), u.copy()
    for _ in range(length):
        smooth[u.size - 2](u, v)
        u, v = v, u
    return u


def calls(bars):
    x, y, rows = ab.ones(ITEMS, ab.float32), ab.ones(ITEMS, ab.float32), list(ab.ones((BURST, ITEMS), ab.float32))

    def launches(x, y):
        def burst():
            for _ in rows:
                stage[ITEMS](x, y, 0.5)
            ab.synchronize()

        return burst

    def calls_of(function, arrays):
        fused = ab.fuse(function)

        def burst():
            for array in arrays:
                fused(array)
            ab.synchronize()

        return burst

    runs = {
        "a launch": launches(x, y),
        "a launch on NumPy's arrays": launches(x.numpy(), y.numpy()),
        "ten stages on NumPy's arrays": calls_of(chain, [x.numpy()] * BURST),
        "ten stages": calls_of(chain, [x] * BURST),
        "ten stages, on each row in turn": calls_of(chain, rows),
        "ten kernels with two globals each": calls_of(distinct_chain, [x] * BURST),
        "ten stencils": calls_of(stencils, [x] * BURST),
        "ten stages that may fault": calls_of(divisions, [ab.ones(ITEMS, ab.int32)] * BURST),
    }
    for run in runs.values():
        run()
    seconds = medians(runs)
    launch = {"NumPy" in name: seconds.pop(name) for name in list(seconds) if name.startswith("a launch")}
    print(f"a launch: {launch[False] / BURST * 1e6:.2f} us, and on NumPy's arrays {launch[True] / BURST * 1e6:.2f} us")
    for name, taken in seconds.items():
        bars.at_most(f"{name}, {taken / BURST * 1e6:.2f} us, in launches", taken / launch["NumPy" in name], 4)


def memory(bars):
    for length in (2, 10, 100, 1000):
        with ab.Context() as context:
            x = ab.ones(1 << 20, ab.float32)
            ab.fuse(chain)(x, length).numpy()
            bars.at_most(f"peak of {length} stages, over input and output", context.memory().peak / (2 * x.nbytes), 1)


def growth(bars):
    """The first call of a new function. Shorter ones are repeated, so that their best has nothing to compile."""
    for function in (chain, time_loop):
        x, seconds, compiled = ab.ones(4096, ab.float32), {}, {}
        for length in (100, 100, 100, 1000, 1000, 10_000):
            with mock.patch.object(disk_cache, "load", wraps=disk_cache.load) as compiles:
                start = time.process_time()
                ab.fuse(function)(x, length)
                seconds[length] = min(time.process_time() - start, seconds.get(length, math.inf))
            compiled.setdefault(length, compiles.call_count)
        print(function.__name__, {length: f"{taken * 1e3:.0f} ms" for length, taken in seconds.items()})
        for length in (1000, 10_000):
            each = seconds[length] / length / (seconds[100] / 100)
            bars.at_most(f"{function.__name__}: time for each of {length} launches, over each of 100", each, 2)
        if function is time_loop:
            bars.at_most("time_loop: compiles for 1,000 and 10,000 steps", compiled[1000] + compiled[10_000], 0)


if __name__ == "__main__":
    ab.set_default_device("cpu")
    results = Bars()
    for part in (calls, memory, growth):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(results)
    results.exit()
