"""Reductions, scans, sorting and selection, as in NumPy. They are kernels, so they run on every device.

Each takes its arguments through `calls`, sees its array as `lines`, and cuts those into chunks that suit the device
(`chunking`). A small call that recurs skips all that (`plan_cache`, `plans`).

| Kernels for | Are in |
|---|---|
| Reductions and scans, which a `folds.Fold` describes | `chunked_reduce` in order, and `braids` in any order |
| Radix sorts | `radix`, and for a GPU `radix_tiles` |
| `sort` on a CPU with wide vectors | `sample_sort`, which hands its buckets to `duplicates` and `networks` |
"""

from anabranch.algorithms.counting import bincount
from anabranch.algorithms.reductions import argmax, argmin, max, min, reduce, sum
from anabranch.algorithms.scanning import cumsum, scan
from anabranch.algorithms.selecting import compress
from anabranch.algorithms.sorting import argsort, sort

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "bincount",
    "compress",
    "cumsum",
    "max",
    "min",
    "reduce",
    "scan",
    "sort",
    "sum",
]
