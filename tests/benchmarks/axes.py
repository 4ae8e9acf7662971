"""Time grids of four to eight axes beside the same work on three.

python tests/benchmarks/axes.py [DEVICE ...]
"""

import math
import sys

import numpy as np
from timing import Bars, Run, medians
from workloads import uniform

import anabranch as ab

SHAPES = [(32, 32, 64, 64), (8, 16, 16, 32, 64), (4, 8, 128, 320, 3), (64, 64, 64, 4, 4), (4, 4, 8, 8, 8, 8, 8, 8)]


@ab.kernel
def axpy(x, y, out):
    i = ab.index()
    out[i] = 2 * x[i] + y[i]


def run_of(shape: tuple[int, ...], flat: list[ab.Array]) -> Run:
    """A launch and its wait, once its output is known to be right."""
    x, y, out = (array.reshape(shape) for array in flat)
    out[...] = 0
    axpy[shape](x, y, out)
    np.testing.assert_allclose(out.numpy(), 2 * x.numpy() + y.numpy(), rtol=1e-6)
    return lambda: (axpy[shape](x, y, out), ab.synchronize(out.device))


def main() -> None:
    bars = Bars()
    for device in sys.argv[1:] or ["cpu"]:
        for shape in SHAPES:
            three = (math.prod(shape[:-2]), *shape[-2:])
            # Both get the same memory, since where an array lies changes its time by more than the bar allows.
            flat = [ab.asarray(uniform(math.prod(shape), seed=seed), device=device) for seed in range(3)]
            seconds = medians({"all": run_of(shape, flat), "three": run_of(three, flat)})
            name = f"{device} {shape!s:26} {seconds['all'] * 1e3:6.2f} ms  time over that on three axes"
            bars.at_most(name, seconds["all"] / seconds["three"], 1.1)
    bars.exit()


if __name__ == "__main__":
    main()
