"""Prints the rows of the table of docs/maths.md for the functions that are written in the kernel language.

It needs mpmath. Its argument is the number of points for each entry.
"""

import math
import sys

import numpy as np
from mpmath import mp, mpf

import anabranch as ab
from anabranch_conformance.support.maths import points


def log_gamma(x):
    return mp.log(abs(mp.gamma(x))) if x < 0 else mp.loggamma(x)


def log_of_sum(x, y, log_of_base=1):
    return max(x, y) + mp.log1p(mp.exp(max(-abs(x - y) * log_of_base, -2000))) / log_of_base


# The call, its true value, the arguments that count, and the size below which a result's last place gets no smaller.
ROWS = {
    "`gamma`": ("math.gamma(x)", lambda x, y: mp.gamma(x), lambda x: abs(x) < 200, 0),
    "`lgamma`, above 0": ("math.lgamma(x)", lambda x, y: log_gamma(x), lambda x: x > 0, 0),
    "`lgamma`, below 0": ("math.lgamma(x)", lambda x, y: log_gamma(x), lambda x: x < 0, 1),
    "`logaddexp`": ("np.logaddexp(x, y)", log_of_sum, np.isfinite, 1),
    "`logaddexp2`": ("np.logaddexp2(x, y)", lambda x, y: log_of_sum(x, y, mp.ln2), np.isfinite, 1),
    "`sinc`": ("np.sinc(x)", lambda x, y: mp.sincpi(x), lambda x: abs(x) < 1e30, 1),
}


def worst_error(call, truth, counts, floor, dtype, count):
    info = np.finfo(dtype)
    x, y = points.spread("fmod", dtype, count)
    kept = counts(x) & np.isfinite(x) & np.isfinite(y) & ((x > 0) | (x != np.rint(x)))
    x, y, out = x[kept], y[kept], np.empty(kept.sum(), dtype)
    source = f"def apply(out, xs, ys):\n    i = ab.index()\n    x, y = xs[i], ys[i]\n    out[i] = {call}\n"
    ab.kernel_from_source(source)[len(x)](out, x, y)
    worst = 0.0
    for got, *args in zip(out.tolist(), x.tolist(), y.tolist(), strict=True):
        true = truth(*map(mpf, args))
        if abs(true) <= float(info.max) or got != math.copysign(math.inf, true):
            place = mp.frexp(max(abs(true), floor, float(info.tiny)))[1] - 1 - info.nmant
            worst = max(worst, math.inf if math.isnan(got) else float(mp.ldexp(abs(got - true), -place)))
    return worst


if __name__ == "__main__":
    with ab.device("cpu"), mp.workdps(30):
        for name, row in ROWS.items():
            errors = [worst_error(*row, dtype, int(sys.argv[1])) for dtype in ("float32", "float64")]
            print(f"| {name} | {errors[0]:.2f} | {errors[1]:.2f} |")
