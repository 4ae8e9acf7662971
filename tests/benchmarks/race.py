"""Time the cpu backend beside Numba and hand-vectorised C, on the same work, in one run.

    python tests/benchmarks/race.py [--wider] [NAME...]

Numba runs with and without fastmath, and its better time counts. Every output is checked before it is timed.
"""

import argparse
import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from rivals import build_ceiling, c_value, numba_version
from timing import Bars, Run, geometric_mean, medians
from wider_workloads import WIDER_WORKLOADS
from workloads import WORKLOADS, Workload

import anabranch as ab


def check(name: str, got: np.ndarray, want: np.ndarray, work: Workload) -> None:
    wrong = 1 - np.isclose(got, want, rtol=work.tolerance, atol=work.tolerance).mean()
    if wrong > work.outliers:
        raise SystemExit(f"{work.body.__name__}: {name} differs from Numba in {wrong:.2%} of its outputs")


def race(work: Workload, ceiling: ctypes.CDLL) -> dict[str, float]:
    """Seconds for each contender, once its output is known to be right."""
    runs: dict[str, Run] = {}
    outputs: dict[str, Callable[[], np.ndarray]] = {}

    def enter(name: str, function: Callable[..., object], convert: Callable[[Any], Any]) -> None:
        args = [a.copy() if isinstance(a, np.ndarray) else a for a in work.args]
        values = [convert(a) for a in (*args, *work.grid)]
        runs[name], outputs[name] = lambda: function(*values), lambda: args[-1]

    enter("numba", numba_version(work, fastmath=False), lambda a: a)
    enter("fastmath", numba_version(work, fastmath=True), lambda a: a)
    if hasattr(ceiling, work.body.__name__):
        enter("c", getattr(ceiling, work.body.__name__), c_value)
    held = [ab.asarray(a, device="cpu") if isinstance(a, np.ndarray) else a for a in work.args]
    launch = ab.kernel(math=work.math)(work.body)[work.grid]
    runs["ours"], outputs["ours"] = lambda: (launch(*held), ab.synchronize("cpu")), held[-1].numpy
    for run in runs.values():
        run()
    for name in outputs.keys() - {"numba", "fastmath"}:
        check(name, outputs[name](), outputs["numba"](), work)
    seconds = medians(runs)
    seconds["numba"] = min(seconds["numba"], seconds.pop("fastmath"))
    return seconds


def hold_to_bars(times: dict[str, dict[str, float]]) -> None:
    bars = Bars()
    gains = {name: seconds["numba"] / seconds["ours"] for name, seconds in times.items()}
    bars.at_least("speed over Numba's, geometric mean", geometric_mean(gains.values()), 2.4)
    bars.at_most("time over the C's, geometric mean", geometric_mean(t["ours"] / t["c"] for t in times.values()), 1.4)
    for name in ("black_scholes", "mandelbrot"):
        bars.at_least(f"speed over Numba's, {name}", gains[name], 6)
    bars.at_least("speed over Numba's, worst", min(gains.values()), 0.85)
    bars.exit()


def main() -> None:
    workloads = WORKLOADS | WIDER_WORKLOADS
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(workloads))
    parser.add_argument("--wider", action="store_true", help="run the wider set, which has no C")
    options = parser.parse_args()
    if unknown := set(options.names) - set(workloads):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    ceiling, times = build_ceiling(), {}
    for name in options.names or (WIDER_WORKLOADS if options.wider else WORKLOADS):
        times[name] = seconds = race(workloads[name](), ceiling)
        row = "  ".join(f"{who} {value * 1e3:8.3f} ms" for who, value in seconds.items())
        print(f"{name:15} {row}  {seconds['numba'] / seconds['ours']:6.2f}x Numba", flush=True)
    print(f"geometric mean: {geometric_mean(t['numba'] / t['ours'] for t in times.values()):.2f}x Numba")
    if times.keys() == WORKLOADS.keys():
        hold_to_bars(times)


if __name__ == "__main__":
    main()
