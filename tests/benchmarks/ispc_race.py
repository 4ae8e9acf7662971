"""Time compute-bound, byte and gather kernels on one thread of the cpu backend, beside their twins in ISPC.

    python tests/benchmarks/ispc_race.py [NAME...]

It needs `ispc` and `gcc` on the path, and an x86-64 processor with AVX2. Each twin is built for every gang size of the
processor, and the best time of any of them counts. Every output is checked before it is timed.
"""

import argparse
import ctypes
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ispc_workloads import ISPC_WORKLOADS
from race import check, our_run
from rivals import c_value
from timing import Bars, Run, best_of, geometric_mean, medians
from workloads import Workload

from anabranch_cpu.processors import Processor

AVX2_TARGETS = ("avx2-i32x8", "avx2-i32x16", "avx2-i16x16", "avx2-i8x32")
AVX512_TARGETS = ("avx512skx-i32x8", "avx512skx-i32x16", "avx512skx-i16x32", "avx512skx-i8x64", "avx2-i32x16")


def build_twins(target: str, folder: str) -> ctypes.CDLL:
    """Compile twins.ispc for one target, and load it."""
    source, built = Path(__file__).with_name("twins.ispc"), f"{folder}/{target}"
    subprocess.run(["ispc", "-O3", "--pic", "--woff", f"--target={target}", source, "-o", f"{built}.o"], check=True)
    subprocess.run(["gcc", "-shared", f"{built}.o", "-o", f"{built}.so"], check=True)
    return ctypes.CDLL(f"{built}.so")


def aligned(argument: Any) -> Any:
    """A copy of an array that begins on a cache line, as ours do."""
    if not isinstance(argument, np.ndarray):
        return argument
    room = np.empty(argument.nbytes + 64, np.uint8)
    copy = room[-room.ctypes.data % 64 :][: argument.nbytes].view(argument.dtype).reshape(argument.shape)
    copy[...] = argument
    return copy


def twin_runs(work: Workload, libraries: dict[str, ctypes.CDLL], expected: np.ndarray) -> dict[str, Run]:
    """A run for each target and each way to write the twin, once its output is known to be right."""
    args = [aligned(argument) for argument in work.args]
    extents = [*work.grid, *(argument.shape[-1] for argument in args if isinstance(argument, np.ndarray))]
    values, name, runs = [c_value(value) for value in (*args, *extents)], work.body.__name__, {}
    for target, library in libraries.items():
        stem = f"{name}_f64" if args[-1].dtype == np.float64 and hasattr(library, f"{name}_f64") else name
        for twin in (stem, f"{stem}_2", f"{stem}_3"):
            if function := getattr(library, twin, None):
                args[-1][...] = work.args[-1]
                function(*values)
                check(f"{twin} for {target}", args[-1], expected, work)
                runs[f"{twin} for {target}"] = lambda function=function: function(*values)
    return runs


def race(work: Workload, libraries: dict[str, ctypes.CDLL]) -> tuple[dict[str, float], str]:
    """Seconds for ours and for the best twin, and which that is."""
    ours, output = our_run(work)
    ours()
    twins = twin_runs(work, libraries, output())
    best = best_of(list(twins.values()))
    return medians({"ours": ours, "ispc": best}), next(name for name, run in twins.items() if run is best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ISPC_WORKLOADS))
    options = parser.parse_args()
    if unknown := set(options.names) - set(ISPC_WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    os.environ["ANABRANCH_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        targets = AVX512_TARGETS if Processor.chosen().vector_bytes == 64 else AVX2_TARGETS
        libraries = {target: build_twins(target, folder) for target in targets}
    bars, gains = Bars(), {}
    for name in options.names or ISPC_WORKLOADS:
        seconds, twin = race(ISPC_WORKLOADS[name](), libraries)
        gains[name] = seconds["ispc"] / seconds["ours"]
        row = "  ".join(f"{who} {value * 1e3:8.3f}" for who, value in seconds.items())
        print(f"{name:15} {gains[name]:6.2f}x ISPC; ms: {row}  ({twin})", flush=True)
    bars.at_least("speed over ISPC's, geometric mean", geometric_mean(gains.values()), 1.1)
    bars.at_least("speed over ISPC's, worst", min(gains.values()), 0.8)
    bars.exit()


if __name__ == "__main__":
    main()
