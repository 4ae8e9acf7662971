"""Time generated, checked kernels beside hand-written OpenCL C, and a launch beside PyOpenCL's own.

    python tests/benchmarks/opencl_race.py [--device opencl:N] [NAME...]

The hand-written kernel gets the best of several work-group sizes. Outputs are compared before anything is timed.
"""

import argparse
from pathlib import Path

import numpy as np
import pyopencl as cl
from group_workloads import GROUPS, group_sums, tiled_matmul
from indirect_workloads import INDIRECT_WORKLOADS
from timing import Bars, geometric_mean, medians
from wider_workloads import integers, lookup
from workloads import WORKLOADS, F, M, Workload, saxpy, uniform

import anabranch as ab

BURST = 2_000


SQUARE = (512, 512)
RACES = WORKLOADS | {
    "tiled_matmul": lambda: Workload(tiled_matmul, SQUARE, (uniform(SQUARE), uniform(SQUARE, seed=1), uniform(SQUARE))),
    "group_sums": lambda: Workload(group_sums, (4 * M,), (uniform(4 * M), np.zeros(4 * M // 256, F))),
    "lookup": lambda: Workload(lookup, (4 * M,), (uniform(4096), integers(4 * M, 4096, np.int32), np.zeros(4 * M, F))),
}
ALL_RACES = RACES | INDIRECT_WORKLOADS


class ByHand:
    """The hand-written kernels, run through plain PyOpenCL on the same device."""

    def __init__(self, device):
        found = [each for platform in cl.get_platforms() for each in platform.get_devices()]
        self.context = cl.Context([next(each for each in found if device.name.startswith(each.name.strip()))])
        self.queue = cl.CommandQueue(self.context)
        files = (Path(__file__).with_name(name) for name in ("by_hand.cl", "wider.cl", "indirect.cl"))
        self.program = cl.Program(self.context, "".join(file.read_text() for file in files)).build()

    def bind(self, name, args):
        """The kernel, typed for these arguments, and their values for it. It may take only the first few."""
        kernel = cl.Kernel(self.program, name)
        args = args[: kernel.num_args]
        kinds = [None if isinstance(a, np.ndarray) else np.int32 if isinstance(a, int) else F for a in args]
        kernel.set_scalar_arg_dtypes(kinds)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return kernel, [
            a if kind else cl.Buffer(self.context, flags, hostbuf=a) for a, kind in zip(args, kinds, strict=True)
        ]

    def runs(self, work):
        """One run for each size of work-group, and a function that gives their output."""
        extents = [a.shape[-1] for a in work.args if isinstance(a, np.ndarray)]
        kernel, values = self.bind(work.body.__name__, (*work.args, *work.grid, *extents))

        def run(local):
            padded = (
                work.grid[::-1]
                if local is None
                else [n + -n % size for n, size in zip(work.grid[::-1], local, strict=True)]
            )
            return lambda: kernel(self.queue, tuple(padded), local, *values).wait()

        def output():
            host = np.empty_like(work.args[-1])
            cl.enqueue_copy(self.queue, host, values[len(work.args) - 1])
            return host

        choices = [None, (256,)] if len(work.grid) == 1 else [None, (256, 1), (16, 16)]
        return {
            f"by hand {local}": run(local) for local in ([GROUPS[work.body]] if work.body in GROUPS else choices)
        }, output


def race(work, by_hand):
    """Our seconds, and the hand-written kernel's."""
    on_device = [ab.asarray(a) if isinstance(a, np.ndarray) else a for a in work.args]
    launch = ab.kernel(math=work.math, group=GROUPS.get(work.body))(work.body)[work.grid]
    runs, output = by_hand.runs(work)
    next(iter(runs.values()))()
    launch(*on_device)
    wrong = 1 - np.isclose(on_device[-1].numpy(), output(), rtol=work.tolerance, atol=work.tolerance).mean()
    if wrong > work.outliers:
        raise SystemExit(f"{work.body.__name__}: the two differ in {wrong:.2%} of their outputs")
    for run in runs.values():
        run()
    seconds = medians({**runs, "ours": lambda: (launch(*on_device), ab.synchronize())}, rounds=3)
    return seconds.pop("ours"), min(seconds.values())


def launch_costs(by_hand):
    """The seconds for one of a run of tiny launches that ends by waiting for the device: ours, and PyOpenCL's."""
    items = 16
    kernel, x, y = ab.kernel(saxpy), ab.ones(items, F), ab.zeros(items, F)
    theirs, (_, their_x, their_y, _) = by_hand.bind("saxpy", (1.0, x.numpy(), y.numpy(), items))

    def our_burst():
        for _ in range(BURST):
            kernel[items](1.0, x, y)
        ab.synchronize()

    def their_burst():
        queue = by_hand.queue
        for _ in range(BURST):
            theirs(queue, (items,), None, 1.0, their_x, their_y, items)
        queue.finish()

    our_burst()
    their_burst()
    if (y.numpy() != BURST).any():
        raise SystemExit("some launches did not run")
    seconds = medians({"ours": our_burst, "theirs": their_burst})
    return seconds["ours"] / BURST, seconds["theirs"] / BURST


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*ALL_RACES, "launch"]))
    parser.add_argument("--device", default="opencl")
    options = parser.parse_args()
    if unknown := set(options.names) - {*ALL_RACES, "launch"}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    ratios, bars = {}, Bars()
    with ab.device(options.device) as device:
        print(device.name)
        by_hand = ByHand(device)
        for name in options.names or [*ALL_RACES, "launch"]:
            ours, theirs = launch_costs(by_hand) if name == "launch" else race(ALL_RACES[name](), by_hand)
            ratios[name] = ours / theirs
            print(
                f"{name:18} ours {ours * 1e3:9.4f} ms  by hand {theirs * 1e3:9.4f} ms  {ours / theirs:5.2f}x",
                flush=True,
            )
    if "launch" in ratios:
        bars.at_most("a launch over PyOpenCL's", ratios.pop("launch"), 2)
    if ratios.keys() >= INDIRECT_WORKLOADS.keys():
        bars.at_most("indices from data, geometric mean", geometric_mean(map(ratios.get, INDIRECT_WORKLOADS)), 1.25)
    for name in ("sparse_product", "interpolate"):
        if name in ratios:
            bars.at_most(f"{name} over the hand-written", ratios[name], 1.25)
    if ratios.keys() >= RACES.keys():
        bars.at_most("time over the hand-written, geometric mean", geometric_mean(map(ratios.get, RACES)), 1.25)
        bars.at_most("the same, for the headline kernels alone", geometric_mean(map(ratios.get, WORKLOADS)), 1.25)
    bars.exit()


if __name__ == "__main__":
    main()
