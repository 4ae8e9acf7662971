"""Time `anabranch_dask.map_blocks` for each block, beside Dask's own with the same sum in NumPy.

    python tests/benchmarks/dask_cost.py

The blocks are tiny, so nearly all the time is overhead. The cluster has one worker process with one thread.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from timing import Bars, medians

import anabranch as ab
from anabranch_dask import map_blocks

BLOCKS = 200


@ab.kernel
def double(x, out):
    i = ab.index()
    out[i] = x[i] + x[i]


def double_in_numpy(x):
    return x + x


def microseconds_a_block(scheduler) -> tuple[float, float]:
    """Our time for one block, and that of Dask with NumPy."""
    x = da.arange(BLOCKS * 64, chunks=64, dtype=np.float64)
    runs = {
        "ours": lambda: map_blocks(double, x, dtype=x.dtype, device="cpu").compute(scheduler=scheduler),
        "dask": lambda: x.map_blocks(double_in_numpy, dtype=x.dtype).compute(scheduler=scheduler),
    }
    np.testing.assert_array_equal(runs["ours"](), runs["dask"]())
    seconds = medians(runs)
    return seconds["ours"] / BLOCKS * 1e6, seconds["dask"] / BLOCKS * 1e6


def main() -> None:
    figures = {"synchronous": microseconds_a_block("synchronous")}
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        figures["cluster"] = microseconds_a_block(client)
    for name, (ours, theirs) in figures.items():
        print(f"{name:12} {ours:7.0f} µs a block; Dask with NumPy {theirs:7.0f} µs; added {ours - theirs:5.0f} µs")
    bars = Bars()
    bars.at_most("time on a cluster over Dask with NumPy", figures["cluster"][0] / figures["cluster"][1], 1.5)
    bars.exit()


if __name__ == "__main__":
    main()
