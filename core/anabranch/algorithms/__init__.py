"""Reductions, scans, sorting and selection, as in NumPy. They are kernels, so they run on every device.

Each takes its arguments through `calls`, sees its array as `lines`, and cuts those into chunks that suit the device
(`chunking`). `chunked_reduce` and `radix` have the kernels that several of them share.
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
