"""The headline kernels at sizes for a GPU: several times its cache, and enough items for every processor."""

import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks"))
import workloads as w
from group_workloads import group_sums, tiled_matmul
from workloads import F, Workload


def races(is_tiny):
    """For each name, a function that makes the workload."""
    long, side, matrix, bodies = (1024, 32, 32, 32) if is_tiny else (1 << 26, 8192, 2048, 1 << 16)
    image, square, random = (side, side), (matrix, matrix), np.random.default_rng(0)

    def uniform(shape, low=0.0, high=1.0):
        return random.random(shape, F) * F(high - low) + F(low)

    def options():
        return F(0.02), F(0.3), uniform(long, 5, 30), uniform(long, 1, 100), uniform(long, 0.25, 10), np.zeros(long, F)

    def blurring():
        return uniform((5, 5), 0, 0.08), random.integers(0, 256, image, np.uint8), np.zeros(image, F)

    def masses():
        return (*(uniform(bodies) for _ in range(3)), uniform(bodies, 0, 1 / bodies), np.zeros((3, bodies), F))

    def matrices():
        return uniform(square), uniform(square), np.zeros(square, F)

    return {
        "saxpy": lambda: Workload(w.saxpy, (long,), (F(2), uniform(long), uniform(long))),
        "stencil": lambda: Workload(w.stencil, image, (uniform(image), np.zeros(image, F))),
        "black_scholes": lambda: Workload(w.black_scholes, (long,), options()),
        "mandelbrot": lambda: Workload(
            w.mandelbrot, image, (F(2.5 / side), 256, np.zeros(image, np.int32)), outliers=0.01
        ),
        "nbody": lambda: Workload(w.nbody, (bodies,), masses(), math="fast", tolerance=1e-2),
        "gaussian_blur": lambda: Workload(w.gaussian_blur, image, blurring()),
        "matmul": lambda: Workload(w.matmul, square, matrices()),
        "tiled_matmul": lambda: Workload(tiled_matmul, square, matrices()),
        "group_sums": lambda: Workload(group_sums, (long,), (uniform(long), np.zeros(long // 256, F))),
    }
