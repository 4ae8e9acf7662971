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


def run_of(shape: tuple[int, ...], device: str) -> Run:
    """A launch and its wait, once its output is known to be right."""
    x, y = uniform(shape), uniform(shape, seed=1)
    arrays = [ab.asarray(array, device=device) for array in (x, y, np.zeros_like(x))]
    axpy[shape](*arrays)
    np.testing.assert_allclose(arrays[-1].numpy(), 2 * x + y, rtol=1e-6)
    return lambda: (axpy[shape](*arrays), ab.synchronize(device))


def main() -> None:
    bars = Bars()
    for device in sys.argv[1:] or ["cpu"]:
        for shape in SHAPES:
            three = (math.prod(shape[:-2]), *shape[-2:])
            seconds = medians({"all": run_of(shape, device), "three": run_of(three, device)})
            name = f"{device} {shape!s:26} {seconds['all'] * 1e3:6.2f} ms  time over that on three axes"
            bars.at_most(name, seconds["all"] / seconds["three"], 1.1)
    bars.exit()


if __name__ == "__main__":
    main()
