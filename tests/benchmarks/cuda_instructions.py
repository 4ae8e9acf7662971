"""Counts the instructions of generated kernels for sm_90, with checks on, beside twins in CUDA C. It needs no GPU.

Both go through the same NVRTC. The backend launches ours on the stand-in for CuPy, which needs g++, so the code that is
counted is that which a real launch would choose. Each launch's disassembly is then interpreted, by sass.py, on inputs
that are in range, and its output must match the cpu's. The figure is the instructions that all warps issue, times 32,
over the items. So it has the prologue, every iteration, and both sides of a branch at which a warp parts.
"""

import argparse
import ctypes
import os
import re
import sys
import tempfile
from pathlib import Path

import further_workloads as further
import numpy as np
import sass
import wider_workloads as wider
import workloads as headline
from group_workloads import GROUPS, group_sums, tiled_matmul
from timing import Bars, geometric_mean
from wider_workloads import doubles, integers, work
from workloads import F, Workload, uniform

import anabranch as ab

TESTS = Path(__file__).resolve().parents[1]
N, SHEET, SQUARE = 4096, (16, 1024), (64, 64)


def keep_large(x, y, out):
    i = ab.index()
    if x[i] > 0.5:
        out[i] = x[i] * y[i]


def histogram(x, low, scale, out):
    i = ab.index()
    place = int((x[i] - low) * scale)
    if 0 <= place < out.shape[0]:
        ab.atomic_add(out, place, 1)


def embed(table, rows, out):
    i, j = ab.index()
    out[i, j] = table[rows[i], j]


def saxpy(count, extra=0):
    return Workload(headline.saxpy, (count,), (F(2), uniform(count + extra), uniform(count + extra, seed=1)))


RACES = {
    "saxpy": lambda: saxpy(N + 3),
    "saxpy_float4": lambda: saxpy(N),
    "saxpy_unaligned": lambda: saxpy(4 * N + 3, extra=1),
    "triad": lambda: work(wider.triad, (N,), np.float64(3), doubles(N), doubles(N, seed=1), out=float),
    "keep_large": lambda: work(keep_large, (N,), uniform(N), uniform(N, seed=1)),
    "greyscale": lambda: work(wider.greyscale, SHEET, integers((*SHEET, 3), 256, np.uint8), out=np.uint8),
    "gelu": lambda: work(wider.gelu, (N,), uniform(N, -5, 5)),
    "black_scholes": lambda: work(
        headline.black_scholes, (N,), F(0.02), F(0.3), uniform(N, 5, 30), uniform(N, 1, 100, 1), uniform(N, 1, 9, 2)
    ),
    "stencil": lambda: work(headline.stencil, SHEET, uniform(SHEET)),
    "odd_stencil": lambda: work(headline.stencil, (201, 203), uniform((201, 203))),
    "gray_scott": lambda: work(further.gray_scott, SHEET, uniform(SHEET), uniform(SHEET, seed=1)),
    "transpose": lambda: work(wider.transpose, SQUARE, uniform(SQUARE)),
    "gaussian_blur": lambda: work(headline.gaussian_blur, SQUARE, uniform((5, 5)), integers(SQUARE, 256, np.uint8)),
    "box_filter": lambda: work(wider.box_filter, SQUARE, uniform(SQUARE), 3),
    "bilateral": lambda: work(wider.bilateral, SQUARE, uniform(SQUARE), 3),
    "fir": lambda: work(wider.fir, (N,), uniform(N + 63), uniform(64)),
    "row_sums": lambda: work(wider.row_sums, (256,), uniform((256, 200))),
    "matmul": lambda: work(headline.matmul, SQUARE, uniform(SQUARE), uniform(SQUARE, seed=1)),
    "tiled_matmul": lambda: work(tiled_matmul, SQUARE, uniform(SQUARE), uniform(SQUARE, seed=1)),
    "group_sums": lambda: Workload(group_sums, (N,), (uniform(N), np.zeros(N // 256, F))),
    "nbody": lambda: Workload(
        headline.nbody, (256,), (*(uniform(256, seed=s) for s in range(4)), np.zeros((3, 256), F)), math="fast"
    ),
    "mandelbrot": lambda: Workload(
        headline.mandelbrot, SQUARE, (F(0.04), 64, np.zeros(SQUARE, np.int32)), outliers=0.01
    ),
    "lookup": lambda: work(wider.lookup, (N,), uniform(500), integers(N, 500, np.int32)),
    "count_values": lambda: further.atomic_work(
        further.count_values, integers(N, 99, np.int32), np.zeros(99, np.int32)
    ),
    "deposit": lambda: further.atomic_work(further.deposit, integers(N, 99, np.int32), uniform(N), np.zeros(99, F)),
    "histogram": lambda: further.atomic_work(histogram, uniform(N), F(0), F(64), np.zeros(64, np.int32)),
    "embed": lambda: work(embed, (256, 64), uniform((50, 64)), integers(256, 50, np.int64)),
    "rotate_image": lambda: work(wider.rotate_image, SQUARE, uniform(SQUARE), F(0.8), F(0.6), outliers=0.01),
    "interpolate": lambda: work(further.interpolate, (N,), uniform(500), uniform(N)),
    "binary_search": lambda: work(wider.binary_search, (N,), np.sort(uniform(1000)), uniform(N, seed=1), out=np.int32),
    "sparse_product": lambda: work(wider.sparse_product, (1024,), *wider.sparse_matrix(1024), uniform(1024)),
}
EXTENTS = {"interpolate": 0, "binary_search": 0, "row_sums": 0, "fir": 1, "histogram": 3}
"""The twins that also take the last extent of an argument, with its position."""


class Counter:
    """Takes over the stand-in's launches, and runs their disassembly in its memory."""

    def __init__(self, folder):
        os.environ["CUPY_STAND_IN"] = os.environ["ANABRANCH_CACHE_DIR"] = folder
        sys.path.append(str(TESTS / "backends/cuda"))
        import cupy_stand_in

        cupy_stand_in.install()
        self.driver, self.launches = cupy_stand_in.driver, []
        load, get_function, images, self.kernels = self.driver.moduleLoadData, self.driver.moduleGetFunction, {}, {}

        def remember_image(image):
            images[module := load(image)] = image
            return module

        def remember_kernel(module, name):
            self.kernels[function := get_function(module, name)] = images[module], name
            return function

        self.driver.moduleLoadData, self.driver.moduleGetFunction = remember_image, remember_kernel
        self.driver.launchKernel = self._launch

    def _launch(self, function, *sizes_and_more):
        from cupy.cuda import runtime

        *sizes, _, stream, table, _ = sizes_and_more
        runtime.streamSynchronize(stream)
        lengths, parameters = [length or 8 for length in self.driver._functions[function].sizes], b""
        for length, address in zip(lengths, (ctypes.c_uint64 * len(lengths)).from_address(table), strict=True):
            parameters += bytes(-len(parameters) % min(length, 8)) + ctypes.string_at(address, length)
        text = sass.disassemble(*self.kernels[function])
        self.launches.append(sass.Launch(text, sizes[:3], sizes[3:], parameters, self._find))
        self.launches[-1].run()

    def _find(self, address):
        from cupy_stand_in import memory

        block = memory.find(address)
        return block.address, np.frombuffer((ctypes.c_ubyte * block.nbytes).from_address(block.host), np.uint8)

    def take(self, is_shown):
        """The instructions that were issued since the last call."""
        launches, self.launches = self.launches, []
        for launch in launches if is_shown else ():
            print(*(f"{n:8} {line}" for n, line in zip(launch.issued, launch.lines, strict=True) if n), "", sep="\n")
        return sum(sum(launch.issued) for launch in launches)


def run_ours(job, device):
    """The output. An argument that is one longer than the grid is passed without its first element."""
    args = [ab.asarray(arg.copy(), device=device) if isinstance(arg, np.ndarray) else arg for arg in job.args]
    if job.body is headline.saxpy:
        args[1:] = [arg[-job.grid[0] :] for arg in args[1:]]
    ab.kernel(job.body, math=job.math, group=GROUPS.get(job.body))[job.grid](*args)
    return args[-1].numpy()


def run_twin(name, job, device):
    """The output of the twin of that name, or else of that with the name of our kernel."""
    import cupy
    from cupy.cuda import runtime

    sys.path.append(str(TESTS / "gpu"))
    from hand_written import Kernel

    text = (TESTS / "gpu/by_hand.cu").read_text() + (TESTS / "benchmarks/cuda_twins.cu").read_text()
    name = name if f"KERNEL {name}(" in text else job.body.__name__
    source = re.sub(rf"(?ms)^KERNEL (?!{name}\().*?^}}", "", text)
    kernel = Kernel(device, source, name, ["--use_fast_math"] * (job.math == "fast"))
    args = [arg[-job.grid[0] :] if job.body is headline.saxpy and arg.ndim else arg for arg in job.args]
    args += [*job.grid, *([args[EXTENTS[name]].shape[-1]] if name in EXTENTS else [])]
    args = [cupy.asarray(a) if isinstance(a, np.ndarray) else np.int32(a) if type(a) is int else a for a in args]
    threads = GROUPS.get(job.body, (256,) if len(job.grid) == 1 else (64, 4))
    items = 4 if name == "saxpy_float4" else 1
    kernel.bound([-(-extent // items // n) for extent, n in zip(job.grid[::-1], threads, strict=True)], threads, args)()
    runtime.deviceSynchronize()
    return cupy.asnumpy(args[len(job.args) - 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RACES))
    parser.add_argument("--show", action="store_true", help="list the instructions that ran, with their counts")
    options = parser.parse_args()
    if unknown := set(options.names) - set(RACES):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    ratios, bars = {}, Bars()
    with tempfile.TemporaryDirectory() as folder:
        counter = Counter(folder)
        device = ab.device("cuda:1")
        for name in options.names or RACES:
            job, counts = RACES[name](), []
            right = run_ours(job, "cpu")
            for run in (run_ours, lambda job, device, name=name: run_twin(name, job, device)):
                wrong = ~np.isclose(run(job, device), right, job.tolerance, job.tolerance)
                counts.append(32 * counter.take(options.show) / np.prod(job.grid))
                assert wrong.mean() <= job.outliers, f"the output of {name} is wrong"
            ratios[name] = counts[0] / counts[1]
            print(f"{name:16} ours {counts[0]:8.1f}  by hand {counts[1]:8.1f}  {ratios[name]:5.2f}x", flush=True)
        device.context.close()
    bars.at_most("instructions over the hand-written, geometric mean", geometric_mean(ratios.values()), 1.2)
    bars.at_most("the same, for the worst kernel", max(ratios.values()), 2)
    bars.exit()


if __name__ == "__main__":
    main()
