"""Counts the launches of `ab.algorithms` on a GPU, and their instructions for sm_90. It needs no GPU.

    python tests/benchmarks/algorithms_on_cuda.py [--show] [NAME...]

Launches, and copies, are those that a flow records for 16M float32 values. Instructions are counted for each element
of a smaller array, as cuda_instructions.py counts them, and the interpreted result must match NumPy's.
"""

import re
import sys
import tempfile

import numpy as np
from cuda_instructions import Counter
from timing import Bars

import anabranch as ab

CASES = {"sum": (1 << 18, 2, 10), "cumsum": (17_920, 5, 100), "sort": (17_920, 13, 1100)}
"""For each, the elements that are interpreted, and the most launches and instructions that are acceptable."""


def launches(name):
    with ab.Context("sim"):
        values = ab.empty(1 << 24, ab.float32)
        with ab.flow(run=False) as flow:
            getattr(ab.algorithms, name)(values)
    return int(re.search(r"(\d+) steps", repr(flow))[1])


def main():
    bars = Bars()
    with tempfile.TemporaryDirectory() as folder:
        counter, device = Counter(folder), ab.device("cuda:1")
        for name in [each for each in sys.argv[1:] if each != "--show"] or CASES:
            size, most_launches, most_instructions = CASES[name]
            bars.at_most(f"launches of {name}", launches(name), most_launches)
            host = np.random.default_rng(0).random(size, np.float32)
            got = getattr(ab.algorithms, name)(ab.asarray(host, device=device)).numpy()
            assert np.allclose(got, getattr(np, name)(host.astype(np.float64)), 1e-5), f"{name} is wrong"
            issued = 32 * counter.take("--show" in sys.argv) / size
            bars.at_most(f"instructions of {name}, for each element", issued, most_instructions)
        device.context.close()
    bars.exit()


if __name__ == "__main__":
    main()
