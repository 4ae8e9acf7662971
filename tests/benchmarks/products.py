"""Time matrix products beside OpenBLAS, and other kernels of the same shape beside the plain product.

python tests/benchmarks/products.py [--rounds N] [NAME ...]

OpenBLAS chooses its instructions by `OPENBLAS_CORETYPE` if that is set, so leave it unset.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from timing import Bars, medians

import anabranch as ab


@ab.kernel
def plain(a, b, c):
    i, j = ab.index()
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[i, k] * b[k, j]
    c[i, j] = acc


@ab.kernel
def by_rows(a, b, c):
    i, j = ab.index()
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[i, k] * b[j, k]
    c[i, j] = acc


@ab.kernel
def in_place(a, b, c):
    i, j = ab.index()
    c[i, j] = 0
    for k in range(a.shape[1]):
        c[i, j] += a[i, k] * b[k, j]


@ab.kernel
def guarded(a, b, c):
    i, j = ab.index()
    if i < c.shape[0] and j < c.shape[1]:
        c[i, j] = np.dot(a[i], b[:, j])


@ab.kernel
def summed(a, b, c):
    i, j = ab.index()
    c[i, j] = (a[i] * b[j]).sum()


@ab.kernel
def whole_rows(a, b, c):
    i = ab.index()
    c[i, :] = 0
    for k in range(a.shape[1]):
        c[i, :] += a[i, k] * b[k, :]


@ab.kernel
def layer(x, weights, bias, out):
    i, j = ab.index()
    acc = bias[j]
    for k in range(x.shape[1]):
        acc += x[i, k] * weights[j, k]
    out[i, j] = max(acc, 0)


@ab.kernel
def scaled(a, b, c, alpha, beta, n):
    i, j = ab.index()
    acc = 0.0
    for k in range(n):
        acc += a[i, k] * b[k, j]
    c[i, j] = alpha * acc + beta * c[i, j]


@ab.kernel
def batched(a, b, c):
    n, i, j = ab.index()
    acc = 0.0
    for k in range(a.shape[2]):
        acc += a[n, i, k] * b[n, k, j]
    c[n, i, j] = acc


@ab.kernel
def covariance(x, mean, out):
    i, j = ab.index()
    acc = 0.0
    for k in range(x.shape[0]):
        acc += (x[k, i] - mean[i]) * (x[k, j] - mean[j])
    out[i, j] = acc


@ab.kernel
def distances(a, b, out):
    i, j = ab.index()
    acc = 0.0
    for k in range(a.shape[1]):
        acc += (a[i, k] - b[j, k]) ** 2
    out[i, j] = np.sqrt(acc)


@ab.kernel
def min_plus(a, b, out):
    i, j = ab.index()
    best = np.inf
    for k in range(a.shape[1]):
        best = min(best, a[i, k] + b[k, j])
    out[i, j] = best


@ab.kernel
def of_integers(a, b, c):
    i, j = ab.index()
    acc = 0
    for k in range(a.shape[1]):
        acc += a[i, k] * b[k, j]
    c[i, j] = acc


class Case(NamedTuple):
    """A launch whose last array is its output. `blas` is the two matrices whose product it is timed beside."""

    kernel: ab.Kernel
    args: tuple[Any, ...]
    blas: tuple[np.ndarray, np.ndarray]
    bar: float
    first_rows: Callable[[np.ndarray], np.ndarray] | None = None
    """What the output's first rows must be, given those of the first matrix. By default, the product's."""


def matrices(m, k, n, dtype=np.float32, batch=()):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-8, 9, (*batch, *shape)).astype(dtype) for shape in ((m, k), (k, n)))
    return a, b, np.zeros((*batch, m, n), dtype)


def product(kernel, *shape, dtype=np.float32, views="", bar=0.5, batch=()):
    """A kernel that computes `a @ b`. `views` names those of the two that are stored transposed."""
    a, b, c = matrices(*shape, dtype, batch)
    a, b = (np.asfortranarray(x) if name in views else x for name, x in (("a", a), ("b", b)))
    return Case(kernel, (a, b.T if kernel in (by_rows, summed) else b, c), (a, b), bar)


def other(name):
    """A kernel that is no product. Its bar allows for the instructions that it needs in place of one multiply-add."""
    a, b, c = matrices(1000, 1000, 1000)
    rows, mean = np.ascontiguousarray(b.T), np.ones(1000, np.float32)
    whole = tuple(x.astype(np.int32) for x in (a, b, c))
    return {
        "layer": Case(layer, (a, rows, b[0], c), (a, rows.T), 0.35, lambda a: np.maximum(a @ b + b[0], 0)),
        "scaled": Case(scaled, (a, b, c, 2.0, 0.5, 1000), (a, b), 0.5, lambda a: 2 * a @ b),
        "covariance": Case(covariance, (b, mean, c), (rows, b), 0.35, lambda a: (a - 1) @ (b - 1)),
        "distances": Case(distances, (a, rows, c), (a, b), 0.25, lambda a: np.linalg.norm(a[..., None] - b, axis=1)),
        "min_plus": Case(min_plus, (a, b, c), (a, b), 0.25, lambda a: (a[..., None] + b).min(axis=1)),
        "int32": Case(of_integers, whole, (a, b), 0.1),
    }[name]


CASES = {
    "f32 1000": lambda: product(plain, 1000, 1000, 1000),
    "f32 1024": lambda: product(plain, 1024, 1024, 1024),
    "f32 997": lambda: product(plain, 997, 997, 997),
    "f32 3000x700x450": lambda: product(plain, 3000, 700, 450),
    "f32 200x5000x900": lambda: product(plain, 200, 5000, 900),
    "f64 1000": lambda: product(plain, 1000, 1000, 1000, dtype=np.float64),
    "f64 1024": lambda: product(plain, 1024, 1024, 1024, dtype=np.float64),
    "f32 1000 b.T": lambda: product(plain, 1000, 1000, 1000, views="b", bar=0.35),
    "f32 1024 b[j,k]": lambda: product(by_rows, 1024, 1024, 1024, views="b", bar=0.35),
    "f64 1000 b.T": lambda: product(plain, 1000, 1000, 1000, dtype=np.float64, views="b", bar=0.35),
    "f64 997 b[j,k]": lambda: product(by_rows, 997, 997, 997, dtype=np.float64, views="b", bar=0.35),
    "f32 1024 a.T": lambda: product(plain, 1024, 1024, 1024, views="a", bar=0.35),
    "in place": lambda: product(in_place, 1000, 1000, 1000),
    "guarded np.dot": lambda: product(guarded, 1000, 1000, 1000),
    "sum of rows": lambda: product(summed, 1000, 1000, 1000, views="b", bar=0.35),
    "an item for each row": lambda: product(whole_rows, 1000, 1000, 1000),
    "batched 64x128": lambda: product(batched, 128, 128, 128, batch=(64,)),
    "small 100": lambda: product(plain, 100, 100, 100, bar=0.25),
    "shallow 2000x20x2000": lambda: product(plain, 2000, 20, 2000, bar=0.35),
    "narrow 20000x500x20": lambda: product(plain, 20000, 500, 20, bar=0.25),
    "flat 4x2000x2000": lambda: product(plain, 4, 2000, 2000, bar=0.35),
    **{
        name: lambda name=name: other(name)
        for name in ("layer", "scaled", "covariance", "distances", "min_plus", "int32")
    },
}


def time_case(case: Case, rounds: int) -> dict[str, float]:
    """Seconds for the kernel and for OpenBLAS, once the kernel's output is known to be right."""
    (a, b), out = case.blas, [arg for arg in case.args if isinstance(arg, np.ndarray)][-1]
    launch, theirs = case.kernel[len(out) if case.kernel is whole_rows else out.shape], a @ b
    launch(*case.args)
    expected = case.first_rows(a[:8]) if case.first_rows else theirs
    np.testing.assert_allclose(out[: len(expected)], expected, rtol=1e-6)
    # OpenBLAS's threads spin for a while after a product, so it gets rounds of its own, after the kernel's.
    time.sleep(0.3)
    ours = medians({"ours": lambda: launch(*case.args)}, rounds)
    return ours | medians({"blas": lambda: np.matmul(a, b, out=theirs)}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("names", nargs="*", help="run only the cases whose names hold one of these")
    options, bars = parser.parse_args(), Bars()
    with ab.device("cpu"):
        for name, make in CASES.items():
            if not options.names or any(part in name for part in options.names):
                seconds = time_case(case := make(), options.rounds)
                times = f"{seconds['ours'] * 1e3:7.2f} ms, OpenBLAS {seconds['blas'] * 1e3:6.2f} ms"
                bars.at_least(f"{name:22} {times}  speed over OpenBLAS's", seconds["blas"] / seconds["ours"], case.bar)
    bars.exit()


if __name__ == "__main__":
    main()
