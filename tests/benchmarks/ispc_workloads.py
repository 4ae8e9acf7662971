"""Compute-bound, byte and gather kernels as a user would write them. twins.ispc has each of them in ISPC."""

import math

import numpy as np
from further_workloads import FURTHER_WORKLOADS
from wider_workloads import WIDER_WORKLOADS, integers, sparse_product, work
from workloads import WORKLOADS, F, uniform

import anabranch as ab


def ray_march(step, out):
    i, j = ab.index()
    dx, dy = F(j) * step - 0.5, F(i) * step - 0.5
    scale = 1.0 / math.sqrt(dx * dx + dy * dy + 1.0)
    t = F(0.0)
    for _ in range(64):
        x, y, z = t * dx * scale, t * dy * scale, t * scale - 3.0
        ring = math.sqrt(x * x + z * z) - 1.0
        distance = min(math.sqrt(ring * ring + y * y) - 0.3, y + 1.0)
        if distance < 0.001 or t > 20.0:
            break
        t += distance
    out[i, j] = t


def life_clamped(cells, out):
    y, x = ab.index()
    h, w = cells.shape
    n = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if dx != 0 or dy != 0:
                n += int(cells[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)])
    out[y, x] = n == 3 or (n == 2 and cells[y, x] != 0)


def life_bordered(a, out):
    i, j = ab.index()
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        n = a[i - 1, j - 1] + a[i - 1, j] + a[i - 1, j + 1] + a[i, j - 1] + a[i, j + 1]
        n += a[i + 1, j - 1] + a[i + 1, j] + a[i + 1, j + 1]
        if a[i, j] == 1:
            out[i, j] = 1 if 2 <= n <= 3 else 0
        elif n == 3:
            out[i, j] = 1
        else:
            out[i, j] = 0


def life_of_bools(alive, out):
    i, j = ab.index()
    h, w = alive.shape
    n = 0
    for di in (-1, 0, 1):
        for dj in (-1, 0, 1):
            if (di != 0 or dj != 0) and 0 <= i + di < h and 0 <= j + dj < w and alive[i + di, j + dj]:
                n += 1
    out[i, j] = n == 3 or (alive[i, j] and n == 2)


def blend(a, b, alpha, out):
    i = ab.index()
    out[i] = (a[i] * alpha[i] + b[i] * (255 - alpha[i]) + 127) // 255


def motion_mask(a, b, level, out):
    i, j = ab.index()
    out[i, j] = 255 if abs(a[i, j] - b[i, j]) > level else 0


def apply_curve(curve, image, out):
    i, j = ab.index()
    out[i, j] = curve[image[i, j]]


def dilate(image, out):
    i, j = ab.index()
    h, w = image.shape
    top = 0
    for di in range(-2, 3):
        for dj in range(-2, 3):
            top = max(top, image[min(max(i + di, 0), h - 1), min(max(j + dj, 0), w - 1)])
    out[i, j] = top


def spring_forces(neighbours, points, out):
    i = ab.index()
    total = 0.0
    for k in range(neighbours.shape[1]):
        j = neighbours[i, k]
        dx, dy, dz = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
        total += (math.sqrt(dx * dx + dy * dy + dz * dz) - 0.1) ** 2
    out[i] = total


def sparse_rows(rows, shortest, longest, dtype):
    """A product with a square matrix of at least 20,000 columns, whose rows have lengths in this range."""
    lengths, width = shortest + integers(rows, longest + 1 - shortest, np.int64), max(rows, 20000)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    matrix = starts, integers(starts[-1], width, np.int32), uniform(starts[-1], dtype=dtype)
    return work(sparse_product, (rows,), *matrix, uniform(width, dtype=dtype), out=dtype)


def image(seed=0, levels=256, dtype=np.uint8):
    return integers(IMAGE, levels, dtype, seed)


def on_bytes(body, *inputs, out=np.uint8):
    return work(body, inputs[-1].shape, *inputs, out=out, tolerance=0)


IMAGE = (1080, 1920)
_EARLIER = WORKLOADS | WIDER_WORKLOADS | FURTHER_WORKLOADS
COMPUTE_BOUND = {
    **{name: _EARLIER[name] for name in ("mandelbrot", "black_scholes", "nbody", "hash_rounds")},
    "ray_march": lambda: work(ray_march, (600, 600), F(1 / 600), outliers=0.01),
}
BYTES = {
    **{name: _EARLIER[name] for name in ("life", "sobel", "greyscale")},
    "life_clamped": lambda: on_bytes(life_clamped, image(levels=2)),
    "life_bordered": lambda: on_bytes(life_bordered, image(levels=2)),
    "life_of_bools": lambda: on_bytes(life_of_bools, image(levels=2, dtype=bool), out=bool),
    "blend": lambda: on_bytes(blend, *(image(seed).ravel() for seed in range(3))),
    "motion_mask": lambda: work(motion_mask, IMAGE, image(), image(1), 40, out=np.uint8, tolerance=0),
    "apply_curve": lambda: on_bytes(apply_curve, integers(256, 256, np.uint8), image()),
    "dilate": lambda: on_bytes(dilate, image()),
}
GATHERS = {
    **{name: _EARLIER[name] for name in ("sparse_product", "interpolate", "rotate_image", "binary_search")},
    "sparse_short": lambda: sparse_rows(100000, 3, 9, np.float64),
    "sparse_long": lambda: sparse_rows(5000, 100, 300, F),
    "spring_forces": lambda: work(spring_forces, (50000,), integers((50000, 24), 50000, np.int32), uniform((50000, 3))),
}
ISPC_WORKLOADS = COMPUTE_BOUND | BYTES | GATHERS
