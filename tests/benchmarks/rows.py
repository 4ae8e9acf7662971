"""Time kernels whose items loop along rows, on the cpu backend, beside the same body under Numba's prange.

    python tests/benchmarks/rows.py [NAME...]

Numba runs with and without fastmath, and its better time counts. Every output is checked before it is timed.
"""

import sys

from race import check, host_run, our_run
from rivals import numba_version
from row_workloads import ROW_WORKLOADS
from timing import Bars, geometric_mean, medians
from workloads import Workload


def race(work: Workload) -> tuple[float, float]:
    """Our seconds, and Numba's."""
    entries = {mode: host_run(work, numba_version(work, mode == "fast"), lambda a: a) for mode in ("numba", "fast")}
    entries["ours"] = our_run(work)
    for name, (run, output) in entries.items():
        run()
        check(name, output(), entries["numba"][1](), work)
    seconds = medians({name: run for name, (run, _) in entries.items()})
    return seconds["ours"], min(seconds["numba"], seconds["fast"])


def main() -> None:
    bars, gains = Bars(), {}
    for name in sys.argv[1:] or ROW_WORKLOADS:
        ours, numba = race(ROW_WORKLOADS[name]())
        gains[name] = numba / ours
        print(f"{name:20} {gains[name]:6.2f}x Numba; ms: ours {ours * 1e3:8.3f}  numba {numba * 1e3:8.3f}", flush=True)
    bars.at_least("speed over Numba's, geometric mean", geometric_mean(gains.values()), 1.0)
    bars.at_least(f"speed over Numba's, worst, {min(gains, key=gains.__getitem__)}", min(gains.values()), 0.85)
    bars.exit()


if __name__ == "__main__":
    main()
