"""The seven headline kernels, as a user would write them, with their inputs. ceiling.c has each of them in C."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import anabranch as ab

F = np.float32


@dataclass
class Workload:
    """A kernel body and its launch. The body begins with `... = ab.index()`, and its last argument is the output."""

    body: Callable[..., None]
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    math: str = "default"
    tolerance: float = 1e-3
    outliers: float = 0.0  # the share of outputs that rounding may send down another branch
    float32: bool = True  # whether Numba gets the float literals as float32
    numba: bool = True  # whether Numba can run it, since it has no atomics on a CPU
    border: int = 0  # the body is one `if` that skips this border; Numba gets it as loop bounds, as its users write it


def saxpy(a, x, y):
    i = ab.index()
    y[i] = a * x[i] + y[i]


def stencil(u, out):
    i, j = ab.index()
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def normal_cdf(x):
    return 0.5 + 0.5 * math.erf(x * 0.7071067811865476)


def black_scholes(rate, sigma, spot, strike, years, call):
    i = ab.index()
    spread = sigma * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * sigma * sigma) * years[i]) / spread
    call[i] = spot[i] * normal_cdf(d1) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d1 - spread)


def mandelbrot(step, limit, out):
    i, j = ab.index()
    cr = F(j) * step - 2.0
    ci = F(i) * step - 1.25
    zr = 0.0
    zi = 0.0
    n = 0
    while n < limit and zr * zr + zi * zi <= 4.0:
        zr, zi = zr * zr - zi * zi + cr, 2.0 * zr * zi + ci
        n += 1
    out[i, j] = n


def nbody(x, y, z, mass, out):
    i = ab.index()
    ax = 0.0
    ay = 0.0
    az = 0.0
    for k in range(x.shape[0]):
        dx = x[k] - x[i]
        dy = y[k] - y[i]
        dz = z[k] - z[i]
        r2 = dx * dx + dy * dy + dz * dz + 0.01
        pull = mass[k] / (r2 * math.sqrt(r2))
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    out[0, i] = ax
    out[1, i] = ay
    out[2, i] = az


def gaussian_blur(weights, image, out):
    i, j = ab.index()
    h, w = image.shape
    total = 0.0
    for di in range(5):
        for dj in range(5):
            total += weights[di, dj] * F(image[min(max(i + di - 2, 0), h - 1), min(max(j + dj - 2, 0), w - 1)])
    out[i, j] = total


def matmul(a, b, out):
    i, j = ab.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


def uniform(shape, low=0.0, high=1.0, seed=0, dtype=F):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


M = 1 << 20
WORKLOADS = {
    "saxpy": lambda: Workload(saxpy, (16 * M,), (F(2), uniform(16 * M), uniform(16 * M, seed=1))),
    "stencil": lambda: Workload(stencil, (4096, 4096), (uniform((4096, 4096)), np.zeros((4096, 4096), F)), border=1),
    "black_scholes": lambda: Workload(
        black_scholes,
        (4 * M,),
        (
            F(0.02),
            F(0.3),
            uniform(4 * M, 5, 30),
            uniform(4 * M, 1, 100, 1),
            uniform(4 * M, 0.25, 10, 2),
            np.zeros(4 * M, F),
        ),
    ),
    "mandelbrot": lambda: Workload(
        mandelbrot, (1024, 1024), (F(2.5 / 1024), 256, np.zeros((1024, 1024), np.int32)), outliers=0.01
    ),
    "nbody": lambda: Workload(
        nbody,
        (4096,),
        (*(uniform(4096, seed=s) for s in range(4)), np.zeros((3, 4096), F)),
        math="fast",
        tolerance=1e-2,
    ),
    "gaussian_blur": lambda: Workload(
        gaussian_blur,
        (2048, 2048),
        (uniform((5, 5), 0, 0.08), uniform((2048, 2048), 0, 256, dtype=np.uint8), np.zeros((2048, 2048), F)),
    ),
    "matmul": lambda: Workload(
        matmul, (500, 500), (uniform((500, 500)), uniform((500, 500), seed=1), np.zeros((500, 500), F))
    ),
}
