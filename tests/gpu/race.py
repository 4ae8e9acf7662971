"""Time generated, checked kernels beside hand-written CUDA through CuPy, numba-cuda, and the card's copy bandwidth.

    python tests/gpu/race.py [--device cuda:N] [--tiny] [NAME...]

Each rival gets the best of several block shapes. Outputs are compared before anything is timed. A failure stops no
other workload.
"""

import argparse
import faulthandler
import multiprocessing
import sys
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cupy
import numpy as np
from cupy.cuda import runtime
from gpu_workloads import F, races
from group_workloads import GROUPS  # gpu_workloads has put this folder on the path
from hand_written import Kernel
from timing import Bars, geometric_mean, medians

import anabranch as ab

SOURCE = Path(__file__).with_name("by_hand.cu").read_text()
PATIENCE = 50
"""After this many seconds a workload has hung."""


class Clock:
    """Seconds for one of a burst of calls that ends by waiting for the device. With tiny inputs it only makes them."""

    def __init__(self, is_tiny):
        self.is_tiny = is_tiny

    def times(self, calls, burst=20):
        def timed(name, call):
            def run():
                for _ in range(1 if self.is_tiny else burst):
                    call()
                ab.synchronize() if name == "ours" else runtime.deviceSynchronize()

            run()
            return run

        runs = {name: timed(name, call) for name, call in calls.items()}
        if self.is_tiny:
            return dict.fromkeys(runs, float("nan"))
        return {name: seconds / burst for name, seconds in medians(runs, rounds=3).items()}


def shapes(work):
    """The counts of blocks and of threads to try."""
    choices = [(128,), (256,), (512,)] if len(work.grid) == 1 else [(32, 8), (16, 16), (128, 2)]
    for block in [GROUPS[work.body][::-1]] if work.body in GROUPS else choices:
        yield tuple(-(-extent // size) for extent, size in zip(work.grid[::-1], block, strict=True)), block


def placed(work, upload):
    return [upload(arg) if isinstance(arg, np.ndarray) else arg for arg in work.args]


def by_hand(work, device):
    """A call for each shape of block, and a function that gives their output."""
    kernel = Kernel(device, SOURCE, work.body.__name__, ["--use_fast_math"] * (work.math == "fast"))
    held = placed(work, cupy.asarray)
    args = tuple(np.int32(arg) if isinstance(arg, int) else arg for arg in (*held, *work.grid))
    calls = {f"by hand {shape[1]}": kernel.bound(*shape, args) for shape in shapes(work)}
    return calls, lambda: cupy.asnumpy(held[-1])


def with_numba(work, index):
    import with_numba as kernels
    from numba import cuda

    kernel = getattr(kernels, work.body.__name__, None)
    if kernel is None:
        return {}, None
    cuda.select_device(index)
    held = placed(work, cuda.to_device)
    calls = {f"numba {shape[1]}": lambda launch=kernel[shape]: launch(*held) for shape in shapes(work)}
    return calls, held[-1].copy_to_host


def checked(work, expected, problems, calls, output):
    """The calls, once the output of the first has been compared with ours."""
    for name, call in list(calls.items())[:1]:
        call()
        wrong = 1 - np.isclose(output(), expected, rtol=work.tolerance, atol=work.tolerance).mean()
        if wrong > work.outliers:
            problems.append(f"ours and {name} differ in {wrong:.2%} of their outputs")
    return calls


def race(work, clock, device, problems):
    """Seconds by contender. "copy" moves as many bytes as the last argument has."""
    held = placed(work, ab.asarray)
    launch = ab.kernel(math=work.math, group=GROUPS.get(work.body))(work.body)[work.grid]
    launch(*held)
    expected = held[-1].numpy()
    theirs, output = by_hand(work, device)  # `output` also keeps the arrays alive.
    calls = {"ours": lambda: launch(*held), **checked(work, expected, problems, theirs, output)}
    try:
        rivals = checked(work, expected, problems, *with_numba(work, device.index))
        calls |= {} if clock.is_tiny else rivals  # Tiny inputs may be on Numba's simulator, where once is enough.
    except Exception as error:  # It has no bar, and is the part most likely to be missing.
        print(f"(no numba-cuda: {type(error).__name__}: {' '.join(str(error).split())[:200]})", flush=True)
    if work.body.__name__ == "saxpy":
        pair = cupy.asarray(expected), cupy.asarray(expected)
        copy = pair[0].data.ptr, pair[1].data.ptr, expected.nbytes, runtime.memcpyDefault, 0
        calls["copy"] = lambda: runtime.memcpyAsync(*copy)
    return best_of_each(clock.times(calls))


def launch_costs(clock, device):
    work = races(is_tiny=True)["saxpy"]()
    kernel, x, y = ab.kernel(work.body), ab.ones(16, F), ab.zeros(16, F)
    args = F(1), cupy.asarray(x.numpy()), cupy.asarray(y.numpy()), np.int32(16)
    with Kernel(device, SOURCE, "saxpy").raw() as raw:
        return clock.times(
            {"ours": lambda: kernel[16](1.0, x, y), "by hand": lambda: raw((1,), (32,), args)}, burst=2000
        )


def best_of_each(seconds):
    kinds = {name: name.partition(" (")[0] for name in seconds}
    return {kind: min(seconds[name] for name in kinds if kinds[name] == kind) for kind in kinds.values()}


def contest(name, spec, is_tiny):
    """One workload's seconds by contender, and what went wrong in it."""
    faulthandler.dump_traceback_later(PATIENCE * (10 if is_tiny else 1), exit=True)
    warnings.filterwarnings("ignore", ".*under-utilization")
    clock, device, problems = Clock(is_tiny), ab.device(spec), []
    with device, cupy.cuda.Device(device.index):
        seconds = (
            launch_costs(clock, device) if name == "launch" else race(races(is_tiny)[name](), clock, device, problems)
        )
    faulthandler.cancel_dump_traceback_later()
    return seconds, problems


def contests(names, spec, is_tiny):
    """Each name with its outcome. They run in a worker, which is replaced if it crashes, hangs or meets an error."""
    waiting = list(names)
    while waiting:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            while waiting:
                name = waiting.pop(0)
                try:
                    yield name, *worker.submit(contest, name, spec, is_tiny).result()
                except Exception as error:
                    traceback.print_exception(error)
                    yield name, {}, [f"{type(error).__name__}: {error}"]
                    break


def judge(name, seconds, bars):
    ratio = seconds["ours"] / seconds["by hand"]
    if name == "launch":
        bars.at_most("a launch over RawKernel's", ratio, 1)
    else:
        bars.at_most(f"{name} over the hand-written time", ratio, 1.1)
    if name == "saxpy":  # It moves three arrays, and a copy moves two.
        bars.at_least("saxpy's share of copy bandwidth", 1.5 * seconds["copy"] / seconds["ours"], 0.9)
    return ratio


def main():
    names = [*races(is_tiny=True), "launch"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="compare outputs on tiny inputs, and time nothing")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    sys.stdout.reconfigure(line_buffering=True)
    bars, ratios, failures = Bars(), {}, 0
    for name, seconds, problems in contests(options.names or names, options.device, options.tiny):
        for problem in problems:
            print(f"FAILED  {name}: {problem}")
        failures += len(problems)
        if seconds:
            print(f"{name:14}", *(f"{kind} {each * 1e6:9.2f} µs " for kind, each in seconds.items()))
        if seconds and not options.tiny:
            ratios[name] = judge(name, seconds, bars)
    if kernels := [ratio for name, ratio in ratios.items() if name != "launch"]:
        print(f"the geometric mean of ours over the hand-written time: {geometric_mean(kernels):.2f}")
    raise SystemExit(1 if failures or bars.missed else 0)


if __name__ == "__main__":
    main()
