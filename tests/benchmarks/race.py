"""Time the cpu backend beside Numba, OpenCL C on PoCL and hand-vectorised C, on the same work, in one run.

    python tests/benchmarks/race.py [--headline] [--json FILE] [NAME...]

Numba runs with and without fastmath, and PoCL with several shapes of work-group: the best time of each counts.
Every output is checked before it is timed.
"""

import argparse
import ctypes
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from further_workloads import FURTHER_WORKLOADS
from rivals import Pocl, build_ceiling, c_value, numba_version
from timing import Bars, Run, best_of, geometric_mean, medians
from wider_workloads import WIDER_WORKLOADS
from workloads import WORKLOADS, Workload

import anabranch as ab

ALL = WORKLOADS | WIDER_WORKLOADS | FURTHER_WORKLOADS
MEMORY_BOUND = ("saxpy", "stencil")
# The compute-bound kernels whose loop over items Numba leaves scalar.
SCALAR_32_BIT = ("black_scholes", "mandelbrot", "gaussian_blur", "matmul", "bilateral", "gelu", "polar", "hash_rounds")
SCALAR_64_BIT = ("haversine", "kepler", "collatz", "julia", "damped_wave", "random_walk")

Times = dict[str, dict[str, float]]


def check(name: str, got: np.ndarray, want: np.ndarray, work: Workload) -> None:
    """Exit if more outputs differ than the workload allows."""
    agrees = np.isclose(got, want, rtol=work.tolerance, atol=work.tolerance) if work.tolerance else got == want
    if 1 - agrees.mean() > work.outliers:
        raise SystemExit(f"{work.body.__name__}: {name} differs in {1 - agrees.mean():.2%} of its outputs")


def our_run(work: Workload, **options: Any) -> tuple[Run, Callable[[], np.ndarray]]:
    """A run of the workload on the cpu backend, and a function that gives its output."""
    on_device = [ab.asarray(a, device="cpu") if isinstance(a, np.ndarray) else a for a in work.args]
    launch = ab.kernel(math=work.math, **options)(work.body)[work.grid]
    return lambda: (launch(*on_device), ab.synchronize("cpu")), on_device[-1].numpy


def host_run(work: Workload, function: Any, convert: Callable[[Any], Any]) -> tuple[Run, Callable[[], np.ndarray]]:
    """A run of a rival's function on converted copies of the arguments, and a function that gives its output."""
    args = [a.copy() if isinstance(a, np.ndarray) else a for a in work.args]
    values = [convert(a) for a in (*args, *work.grid)]
    return lambda: function(*values), lambda: args[-1]


def race(work: Workload, ceiling: ctypes.CDLL, pocl: Pocl) -> dict[str, float]:
    """Seconds for each contender, once its output is known to be right."""
    pocl_runs, pocl_output = pocl.runs(work)
    pocl_runs[0]()
    expected = pocl_output()
    entries = {"ours": our_run(work), "unchecked": our_run(work, checked=False)}
    if work.numba:
        entries["numba"] = host_run(work, numba_version(work, fastmath=False), lambda a: a)
        entries["fastmath"] = host_run(work, numba_version(work, fastmath=True), lambda a: a)
    if hasattr(ceiling, work.body.__name__):
        entries["c"] = host_run(work, getattr(ceiling, work.body.__name__), c_value)
    for name, (run, output) in entries.items():
        run()
        check(name, output(), expected, work)
    runs = {name: run for name, (run, _) in entries.items()} | {"pocl": best_of(pocl_runs)}
    if work.numba:
        runs["numba"] = best_of([runs["numba"], runs.pop("fastmath")])
    return medians(runs)


def over_best_rival(seconds: dict[str, float]) -> float:
    """Our speed over that of the faster of Numba and PoCL."""
    return min(seconds["pocl"], seconds.get("numba", seconds["pocl"])) / seconds["ours"]


def check_headline_bars(bars: Bars, times: Times) -> None:
    gains = {name: times[name]["numba"] / times[name]["ours"] for name in WORKLOADS}
    behind = {name: times[name]["ours"] / times[name]["c"] for name in WORKLOADS}
    bars.at_least("headline: speed over Numba's, geometric mean", geometric_mean(gains.values()), 2.4)
    bars.at_least("headline: speed over Numba's, worst", min(gains.values()), 0.85)
    for name in ("black_scholes", "mandelbrot"):
        bars.at_least(f"speed over Numba's, {name}", gains[name], 6)
    bars.at_most("headline: time over the C's, geometric mean", geometric_mean(behind.values()), 1.2)
    for name in MEMORY_BOUND:
        bars.at_most(f"time over the C's, {name}", behind[name], 1.1)


def check_other_bars(bars: Bars, times: Times) -> None:
    gains = {name: seconds["numba"] / seconds["ours"] for name, seconds in times.items() if "numba" in seconds}
    bars.at_least("speed over Numba's, geometric mean", geometric_mean(gains.values()), 3)
    for name in sorted(times, key=lambda name: over_best_rival(times[name])):
        bars.at_least(f"speed over the better rival's, {name}", over_best_rival(times[name]), 0.9)
        if over_best_rival(times[name]) >= 0.9:
            break
    for names, bar in ((SCALAR_32_BIT, 4), (SCALAR_64_BIT, 2)):
        for name in names:
            bars.at_least(f"speed over Numba's scalar code, {name}", gains[name], bar)
    checks = geometric_mean(seconds["ours"] / seconds["unchecked"] for seconds in times.values())
    bars.at_most("time over that with checked=False, geometric mean", checks, 1.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ALL))
    parser.add_argument("--headline", action="store_true", help="run only the kernels that are also written in C")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the seconds here, for chart.py")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ALL):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    ceiling, pocl, bars, times = build_ceiling(), Pocl(), Bars(), {}
    for name in options.names or (WORKLOADS if options.headline else ALL):
        times[name] = seconds = race(ALL[name](), ceiling, pocl)
        row = "  ".join(f"{who} {value * 1e3:8.3f}" for who, value in seconds.items())
        print(f"{name:15} {over_best_rival(seconds):6.2f}x the better rival; ms: {row}", flush=True)
    if options.json:
        options.json.write_text(json.dumps(times, indent=1))
    if times.keys() >= WORKLOADS.keys():
        check_headline_bars(bars, times)
    if times.keys() == ALL.keys():
        check_other_bars(bars, times)
    bars.exit()


if __name__ == "__main__":
    main()
