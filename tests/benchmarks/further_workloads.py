"""A third set of kernels as a user would write them, atomics among them, also chosen before any was timed."""

import math

import numpy as np
from wider_workloads import doubles, integers, work
from workloads import F, M, Workload, uniform

import anabranch as ab


def gray_scott(u, v, out):
    i, j = ab.index()
    h, w = u.shape
    around = u[(i - 1) % h, j] + u[(i + 1) % h, j] + u[i, (j - 1) % w] + u[i, (j + 1) % w]
    out[i, j] = u[i, j] + 0.16 * (around - 4.0 * u[i, j]) - u[i, j] * v[i, j] ** 2 + 0.035 * (1.0 - u[i, j])


def sobel(image, out):
    i, j = ab.index()
    if 0 < i < image.shape[0] - 1 and 0 < j < image.shape[1] - 1:
        across = 0
        down = 0
        for d in range(-1, 2):
            across += (2 - abs(d)) * (int(image[i + d, j + 1]) - int(image[i + d, j - 1]))
            down += (2 - abs(d)) * (int(image[i + 1, j + d]) - int(image[i - 1, j + d]))
        out[i, j] = min(abs(across) + abs(down), 255)


def softmax(a, out):
    i = ab.index()
    top = a[i, 0]
    for k in range(a.shape[1]):
        top = max(top, a[i, k])
    total = 0.0
    for k in range(a.shape[1]):
        total += math.exp(a[i, k] - top)
    for k in range(a.shape[1]):
        out[i, k] = math.exp(a[i, k] - top) / total


def matvec(a, x, out):
    i = ab.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * x[k]
    out[i] = total


def ragged_maximum(starts, values, out):
    i = ab.index()
    top = -1.0
    for k in range(starts[i], starts[i + 1]):
        top = max(top, values[k])
    out[i] = top


def normalise(points, out):
    i = ab.index()
    length = math.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2)
    for axis in range(3):
        out[i, axis] = points[i, axis] / length


def interpolate(table, x, out):
    i = ab.index()
    place = x[i] * (table.shape[0] - 1)
    k = min(int(place), table.shape[0] - 2)
    out[i] = table[k] + (place - k) * (table[k + 1] - table[k])


def julia(step, out):
    i, j = ab.index()
    x = j * step - 1.5
    y = i * step - 1.5
    count = 0
    for _ in range(200):
        x, y = x * x - y * y - 0.8, 2.0 * x * y + 0.156
        if x * x + y * y > 4.0:
            break
        count += 1
    out[i, j] = count


def split_mix(seeds, out):
    i = ab.index()
    z = seeds[i] + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    out[i] = z ^ (z >> np.uint64(31))


def random_walk(steps, out):
    i = ab.index()
    state = 3 * i + 1
    position = 0
    for _ in range(steps):
        state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
        position += 1 if state >> 31 else -1
    out[i] = position


def common_divisor(a, b, out):
    i = ab.index()
    x = a[i]
    y = b[i]
    while y != 0:
        x, y = y, x % y
    out[i] = x


def damped_wave(t, out):
    i = ab.index()
    out[i] = math.exp(-0.1 * t[i]) * math.cos(3.0 * t[i]) + math.log(1.0 + t[i])


def count_values(values, out):
    i = ab.index()
    ab.atomic_add(out, values[i], 1)


def deposit(cells, charge, out):
    i = ab.index()
    ab.atomic_add(out, cells[i], charge[i])


def count_inside(x, y, out):
    i = ab.index()
    if x[i] * x[i] + y[i] * y[i] < 1.0:
        ab.atomic_add(out, 0, 1)


def ragged_rows(rows):
    lengths = np.minimum(np.random.default_rng(0).pareto(1.5, rows) * 12, 5000).astype(np.int64)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return starts, uniform(starts[-1])


def atomic_work(body, *args):
    """A workload with an item for each element of its first argument, which Numba cannot run."""
    return Workload(body, args[0].shape, args, numba=False)


SHEET = (1000, 1000)
FURTHER_WORKLOADS = {
    "gray_scott": lambda: work(gray_scott, SHEET, uniform(SHEET), uniform(SHEET, seed=1)),
    "sobel": lambda: work(sobel, (1999, 2001), integers((1999, 2001), 256, np.uint8), out=np.uint8, border=1),
    "softmax": lambda: Workload(softmax, (8000,), (uniform((8000, 200), -4, 4), np.zeros((8000, 200), F))),
    "matvec": lambda: work(matvec, (2000,), doubles((2000, 2000)), doubles(2000), out=float, float32=False),
    "ragged_maximum": lambda: work(ragged_maximum, (100000,), *ragged_rows(100000)),
    "normalise": lambda: Workload(normalise, (M,), (uniform((M, 3), 1, 2), np.zeros((M, 3), F))),
    "interpolate": lambda: work(interpolate, (2 * M,), doubles(1000), doubles(2 * M), out=float, float32=False),
    "julia": lambda: work(julia, (700, 700), 3 / 700, out=np.int32, float32=False, outliers=0.01),
    "split_mix": lambda: work(split_mix, (M,), integers(M, 1 << 62, np.uint64), out=np.uint64, tolerance=0),
    "random_walk": lambda: work(random_walk, (M // 8,), 100, out=np.int32, tolerance=0),
    "common_divisor": lambda: work(
        common_divisor, (M // 4,), *(integers(M // 4, 10**6, np.int32, seed) for seed in (0, 1)), out=np.int32
    ),
    "damped_wave": lambda: work(damped_wave, (M,), doubles(M, 0, 50), out=float, float32=False, tolerance=1e-9),
    "count_values": lambda: atomic_work(count_values, integers(M, 256, np.uint8), np.zeros(256, np.int32)),
    "deposit": lambda: atomic_work(deposit, integers(M, 1 << 16, np.int32), uniform(M), np.zeros(1 << 16, F)),
    "count_inside": lambda: atomic_work(count_inside, uniform(M), uniform(M, seed=1), np.zeros(1, np.int32)),
}
