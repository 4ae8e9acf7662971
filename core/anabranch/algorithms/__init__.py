"""Reductions, scans, sorting and selection, as in NumPy. They are kernels, so they run on every device."""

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
