"""Time kernels that use NumPy's arrays beside the same sums written out in scalars, in one run.

python tests/benchmarks/small_arrays.py [DEVICE]
"""

import functools
import math
import sys

import numpy as np
from timing import Bars, medians
from workloads import F

import anabranch as ab

kernel = ab.kernel(float_type=F)
SMOOTHING = np.outer([1, 2, 1], [1, 2, 1]).astype(F) / 16


@kernel
def drift(x, v, out, dt):
    p = ab.index()
    out[p] = x[p] + dt * v[p] / np.linalg.norm(v[p])


@kernel
def drift_scalars(x, v, out, dt):
    p = ab.index()
    a, b, c = v[p, 0], v[p, 1], v[p, 2]
    speed = math.sqrt(a * a + b * b + c * c)
    out[p, 0], out[p, 1], out[p, 2] = x[p, 0] + dt * a / speed, x[p, 1] + dt * b / speed, x[p, 2] + dt * c / speed


@kernel
def deform(f, c, out, dt):
    p = ab.index()
    out[p] = (np.eye(3) + dt * c[p]) @ f[p]


@kernel
def deform_scalars(f, c, out, dt):
    p = ab.index()
    rows = (
        (1 + dt * c[p, 0, 0], dt * c[p, 0, 1], dt * c[p, 0, 2]),
        (dt * c[p, 1, 0], 1 + dt * c[p, 1, 1], dt * c[p, 1, 2]),
        (dt * c[p, 2, 0], dt * c[p, 2, 1], 1 + dt * c[p, 2, 2]),
    )
    for i in (0, 1, 2):
        for j in (0, 1, 2):
            out[p, i, j] = rows[i][0] * f[p, 0, j] + rows[i][1] * f[p, 1, j] + rows[i][2] * f[p, 2, j]


@kernel
def gravity(x, out):
    i = ab.index()
    total = np.zeros(3)
    for j in range(len(x)):
        d = x[j] - x[i]
        square = d @ d + 1e-3
        total += d * (1 / (square * np.sqrt(square)))
    out[i] = total


@kernel
def gravity_scalars(x, out):
    i = ab.index()
    a = b = c = 0.0
    for j in range(len(x)):
        dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
        square = dx * dx + dy * dy + dz * dz + 1e-3
        pull = 1 / (square * math.sqrt(square))
        a, b, c = a + dx * pull, b + dy * pull, c + dz * pull
    out[i, 0], out[i, 1], out[i, 2] = a, b, c


def lorenz(y):
    slope = np.empty(3)
    slope[0] = 10 * (y[1] - y[0])
    slope[1] = y[0] * (28 - y[2]) - y[1]
    slope[2] = y[0] * y[1] - 8 / 3 * y[2]
    return slope


@kernel
def runge_kutta(start, out, h):
    i = ab.index()
    y = start[i]
    for _ in range(50):
        k1 = lorenz(y)
        k2 = lorenz(y + h / 2 * k1)
        k3 = lorenz(y + h / 2 * k2)
        k4 = lorenz(y + h * k3)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    out[i] = y


def lorenz_scalars(x, y, z):
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


@kernel
def runge_kutta_scalars(start, out, h):
    i = ab.index()
    x, y, z = start[i, 0], start[i, 1], start[i, 2]
    for _ in range(50):
        x1, y1, z1 = lorenz_scalars(x, y, z)
        x2, y2, z2 = lorenz_scalars(x + h / 2 * x1, y + h / 2 * y1, z + h / 2 * z1)
        x3, y3, z3 = lorenz_scalars(x + h / 2 * x2, y + h / 2 * y2, z + h / 2 * z2)
        x4, y4, z4 = lorenz_scalars(x + h * x3, y + h * y3, z + h * z3)
        x += h / 6 * (x1 + 2 * x2 + 2 * x3 + x4)
        y += h / 6 * (y1 + 2 * y2 + 2 * y3 + y4)
        z += h / 6 * (z1 + 2 * z2 + 2 * z3 + z4)
    out[i, 0], out[i, 1], out[i, 2] = x, y, z


@kernel
def rotate(q, v, out):
    i = ab.index()
    twice = 2 * np.cross(q[i, 1:], v[i])
    out[i] = v[i] + q[i, 0] * twice + np.cross(q[i, 1:], twice)


@kernel
def rotate_scalars(q, v, out):
    i = ab.index()
    w, a, b, c = q[i, 0], q[i, 1], q[i, 2], q[i, 3]
    x, y, z = v[i, 0], v[i, 1], v[i, 2]
    r, s, t = 2 * (b * z - c * y), 2 * (c * x - a * z), 2 * (a * y - b * x)
    out[i, 0] = x + w * r + (b * t - c * s)
    out[i, 1] = y + w * s + (c * r - a * t)
    out[i, 2] = z + w * t + (a * s - b * r)


@kernel
def smooth(image, out):
    i, j = ab.index()
    out[i, j] = (image[i : i + 3, j : j + 3] * SMOOTHING).sum()


@kernel
def smooth_scalars(image, out):
    i, j = ab.index()
    total = 0.0
    for a in range(3):
        for b in range(3):
            total += image[i + a, j + b] * SMOOTHING[a, b]
    out[i, j] = total


@kernel
def sparse(starts, columns, values, x, out):
    i = ab.index()
    s, e = starts[i], starts[i + 1]
    out[i] = np.dot(values[s:e], x[columns[s:e]])


@kernel
def sparse_scalars(starts, columns, values, x, out):
    i = ab.index()
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * x[columns[k]]
    out[i] = total


@kernel
def softmax(x, out):
    i = ab.index()
    out[i] = np.exp(x[i] - x[i].max())
    out[i] /= out[i].sum()


@kernel
def softmax_scalars(x, out):
    i = ab.index()
    most, total = x[i, 0], 0.0
    for k in range(x.shape[1]):
        most = np.maximum(most, x[i, k])
    for k in range(x.shape[1]):
        out[i, k] = math.exp(x[i, k] - most)
    for k in range(x.shape[1]):
        total += out[i, k]
    for k in range(x.shape[1]):
        out[i, k] /= total


def workloads():
    """For each name: both kernels, the grid, the arguments before the result, its shape, and those after it."""
    random, n = np.random.default_rng(0), 1 << 18

    def normal(*shape):
        return ab.asarray(random.normal(size=shape).astype(F))

    starts = np.r_[0, random.integers(8, 40, n // 4).cumsum()].astype(np.int32)
    matrix = ab.asarray(starts), ab.asarray(random.integers(0, 4096, starts[-1], np.int32)), normal(starts[-1])
    return {
        "drift": (drift, drift_scalars, n, [normal(n, 3), normal(n, 3)], (n, 3), [0.1]),
        "deform": (deform, deform_scalars, n, [normal(n, 3, 3), normal(n, 3, 3)], (n, 3, 3), [0.1]),
        "gravity": (gravity, gravity_scalars, 4096, [normal(4096, 3)], (4096, 3), []),
        "runge-kutta": (runge_kutta, runge_kutta_scalars, n // 4, [normal(n // 4, 3)], (n // 4, 3), [0.002]),
        "rotate": (rotate, rotate_scalars, n, [normal(n, 4), normal(n, 3)], (n, 3), []),
        "smooth": (smooth, smooth_scalars, (1024, 1024), [normal(1026, 1026)], (1024, 1024), []),
        "sparse": (sparse, sparse_scalars, n // 4, [*matrix, normal(4096)], (n // 4,), []),
        "softmax": (softmax, softmax_scalars, 8192, [normal(8192, 200)], (8192, 200), []),
    }


def run(launch, arguments):
    launch(*arguments)
    ab.synchronize()


def main():
    bars = Bars()
    for name, (*kernels, grid, inputs, shape, rest) in workloads().items():
        out, runs, results = ab.empty(shape, F), {}, []
        for style, each in zip(("arrays", "scalars"), kernels, strict=True):
            runs[style] = functools.partial(run, each[grid], (*inputs, out, *rest))
            runs[style]()
            results.append(out.numpy().copy())
        np.testing.assert_allclose(*results, rtol=1e-3, atol=1e-3)
        seconds = medians(runs)
        bars.at_most(
            f"{name}, {seconds['arrays'] * 1e3:.2f} ms, over scalars", seconds["arrays"] / seconds["scalars"], 1.1
        )
    bars.exit()


if __name__ == "__main__":
    with ab.device(sys.argv[1] if len(sys.argv) > 1 else "cpu"):
        main()
