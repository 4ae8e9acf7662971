"""Prints the rows of the tables of docs/linear-algebra.md. Its argument is the number of matrices of each kind."""

import sys

import anabranch as ab
from anabranch_conformance.support.maths import matrices


def show(measure, dtypes, sizes):
    for dtype in dtypes:
        for size in sizes:
            errors = measure(size, dtype, int(sys.argv[1]))
            print(f"| {dtype} | {size} | {' | '.join(f'{error:.1f}' for error in errors.values())} |")


if __name__ == "__main__":
    with ab.device("cpu"):
        show(matrices.decomposition_errors, ("float32", "float64"), (2, 3))
        show(matrices.elimination_errors, ("float32", "float64", "complex64"), (2, 3, 4, 8))
