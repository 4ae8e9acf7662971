"""The programs of `fusion.py` that take time steps or reduce, with one plain kernel for each stage."""

import math

import numpy as np
from fusion_workloads import Program, multiply
from workloads import uniform

import anabranch as ab


@ab.kernel
def conduct(u, rate, out):
    i, j = ab.index()
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = u[i, j] + rate * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])


def heat(u, steps):
    """The heat equation with fixed borders, on two buffers that swap."""
    other = ab.empty(u.shape, ab.float32)
    ab.copy(other, u)
    for _ in range(steps):
        conduct[u.shape](u, 0.2, other)
        u, other = other, u
    return (u,)


@ab.kernel
def leap(now, courant, before):
    i, j, k = ab.index()
    a, b, c = now.shape
    around = (
        now[(i - 1) % a, j, k]
        + now[(i + 1) % a, j, k]
        + now[i, (j - 1) % b, k]
        + now[i, (j + 1) % b, k]
        + now[i, j, (k - 1) % c]
        + now[i, j, (k + 1) % c]
    )
    before[i, j, k] = 2 * now[i, j, k] - before[i, j, k] + courant * (around - 6 * now[i, j, k])


def wave(now, before, steps):
    """A periodic wave in three dimensions. Each step overwrites the older buffer."""
    for _ in range(steps):
        leap[now.shape](now, 0.25, before)
        now, before = before, now
    return now, before


@ab.kernel
def centre(x, total, out):
    i = ab.index()
    out[i] = x[i] - total[()] / x.size


@ab.kernel
def accumulate(x, total):
    total[0] += x[ab.index()]


@ab.kernel
def rescale(x, squares, out):
    i = ab.index()
    out[i] = x[i] / math.sqrt(squares[0] / x.size + 1e-5)


def standardise(x):
    """Gives a whole array a mean of 0 and a variance of 1."""
    n = x.size
    centred, squared, out = (ab.empty(n, ab.float32) for _ in range(3))
    squares = ab.zeros(1, ab.float32)
    centre[n](x, ab.algorithms.sum(x), centred)
    multiply[n](centred, centred, squared)
    accumulate[n](squared, squares)
    rescale[n](centred, squares, out)
    return (out,)


@ab.kernel
def lower(x, peaks, out):
    i, j = ab.index()
    out[i, j] = x[i, j] - peaks[i]


@ab.kernel
def exponential(x, out):
    i, j = ab.index()
    out[i, j] = math.exp(x[i, j])


@ab.kernel
def share(x, totals, out):
    i, j = ab.index()
    out[i, j] = x[i, j] / totals[i]


def softmax(x):
    """Normalises each row, with two reductions along it."""
    lowered, powers, out = (ab.empty(x.shape, ab.float32) for _ in range(3))
    lower[x.shape](x, ab.algorithms.max(x, axis=1), lowered)
    exponential[x.shape](lowered, powers)
    share[x.shape](powers, ab.algorithms.sum(powers, axis=1), out)
    return (out,)


@ab.kernel
def poisson(p, out):
    i, j = ab.index()
    h, w = p.shape
    up = p[i - 1, j] if i > 0 else 0.0
    down = p[i + 1, j] if i < h - 1 else 0.0
    left = p[i, j - 1] if j > 0 else 0.0
    right = p[i, j + 1] if j < w - 1 else 0.0
    out[i, j] = 4 * p[i, j] - up - down - left - right


@ab.kernel
def dot(a, b, total):
    i, j = ab.index()
    total[0] += a[i, j] * b[i, j]


@ab.kernel
def advance(y, sign, above, below, x):
    i, j = ab.index()
    y[i, j] += sign * above[0] / below[0] * x[i, j]


@ab.kernel
def turn(p, above, below, r):
    i, j = ab.index()
    p[i, j] = r[i, j] + above[0] / below[0] * p[i, j]


def conjugate_gradient(x, r, p, rr, steps):
    """Iterations on Poisson's equation, with no matrix. `rr` holds the squared norm of the residual `r`."""
    for _ in range(steps):
        q, pq, new_rr = ab.empty(p.shape, ab.float32), ab.zeros(1, ab.float32), ab.zeros(1, ab.float32)
        poisson[p.shape](p, q)
        dot[p.shape](p, q, pq)
        advance[p.shape](x, 1.0, rr, pq, p)
        advance[p.shape](r, -1.0, rr, pq, q)
        dot[p.shape](r, r, new_rr)
        turn[p.shape](p, new_rr, rr, r)
        ab.copy(rr, new_rr)
    return x, r, p, rr


def first_residual():
    r = uniform((2000, 2000)) - np.float32(0.5)
    return np.zeros_like(r), r, r.copy(), np.float32([np.sum(r * r)])


SOLVER_PROGRAMS = {
    "heat": Program(heat, lambda: (uniform((3000, 3000)),), steps=20),
    "wave": Program(wave, lambda: tuple(uniform((2, 200, 200, 200))), steps=8),
    "standardise": Program(standardise, lambda: (uniform(16_000_000),)),
    "softmax": Program(softmax, lambda: (uniform((8000, 1500)) * 8,)),
    "conjugate_gradient": Program(conjugate_gradient, first_residual, steps=4),
}
