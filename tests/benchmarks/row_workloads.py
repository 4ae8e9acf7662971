"""Kernels written as the body of a `prange` loop is: each item loops along a row, or has an expression on rows."""

import math
from collections.abc import Callable

import numpy as np
from workloads import Workload

import anabranch as ab

F = np.float32


def row_axpy(a, x, y):
    i = ab.index()
    for j in range(x.shape[1]):
        y[i, j] = a * x[i, j] + y[i, j]


def row_stencil(u, out):
    i = ab.index()
    if 0 < i < u.shape[0] - 1:
        for j in range(1, u.shape[1] - 1):
            out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def periodic_stencil(u, out):
    i = ab.index()
    n, m = u.shape
    for j in range(m):
        out[i, j] = u[(i - 1) % n, j] + u[(i + 1) % n, j] + u[i, (j - 1) % m] + u[i, (j + 1) % m] - 4.0 * u[i, j]


def ikj_product(a, b, c):
    i = ab.index()
    for j in range(b.shape[1]):
        c[i, j] = 0.0
    for k in range(a.shape[1]):
        for j in range(b.shape[1]):
            c[i, j] += a[i, k] * b[k, j]


def ijk_product(a, b, c):
    i = ab.index()
    for j in range(b.shape[1]):
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


def plane_heat(u, out):
    i = ab.index()
    if 0 < i < u.shape[0] - 1:
        for j in range(1, u.shape[1] - 1):
            for k in range(1, u.shape[2] - 1):
                around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                out[i, j, k] = 0.4 * u[i, j, k] + 0.1 * (around + u[i, j, k - 1] + u[i, j, k + 1])


def row_expression(x, y, out):
    i = ab.index()
    out[i, :] = 2.0 * x[i, :] + y[i, :] * y[i, :]


def row_differences(x, out):
    i = ab.index()
    out[i, 1:-1] = x[i, 2:] - 2.0 * x[i, 1:-1] + x[i, :-2]


def centre_rows(x, out):
    i = ab.index()
    out[i, :] = x[i, :] - x[i, :].sum() * 0.001


def flat_rows(width, x, bias, out):
    i = ab.index()
    for j in range(width):
        out[i * width + j] = max(x[i * width + j] + bias[j], 0.0)


def chunks(size, x, out):
    i = ab.index()
    for j in range(i * size, min((i + 1) * size, x.shape[0])):
        out[j] = math.sqrt(x[j]) + 1.0


def eliminate(pivot, a):
    i = ab.index()
    if i > pivot:
        factor = a[i, pivot] * 0.001
        for j in range(pivot + 1, a.shape[1]):
            a[i, j] -= factor * a[pivot, j]


def embed(table, words, out):
    i = ab.index()
    for j in range(table.shape[1]):
        out[i, j] = table[words[i], j]


def sparse_times_dense(starts, columns, values, dense, out):
    i = ab.index()
    out[i, :] = 0.0
    for p in range(starts[i], starts[i + 1]):
        for j in range(dense.shape[1]):
            out[i, j] += values[p] * dense[columns[p], j]


def row_filter(image, weights, out):
    i = ab.index()
    for j in range(out.shape[1]):
        total = 0.0
        for dy in range(weights.shape[0]):
            for dx in range(weights.shape[1]):
                total += image[i + dy, j + dx] * weights[dy, dx]
        out[i, j] = total


def row_pixels(image, out):
    i = ab.index()
    for j in range(image.shape[1]):
        for c in range(3):
            out[i, j, c] = min(image[i, j, c] + 40, 255)


def row_lookup(table, image, out):
    i = ab.index()
    for j in range(image.shape[1]):
        out[i, j] = table[image[i, j]]


def row_softmax(x, out):
    i = ab.index()
    top = x[i, 0]
    for j in range(x.shape[1]):
        top = max(top, x[i, j])
    total = 0.0
    for j in range(x.shape[1]):
        e = math.exp(x[i, j] - top)
        out[i, j] = e
        total += e
    for j in range(x.shape[1]):
        out[i, j] /= total


def relax_rows(u, out, change):
    i = ab.index()
    largest = 0.0
    for j in range(1, u.shape[1] - 1):
        new = 0.5 * (u[i, j - 1] + u[i, j + 1])
        largest = max(largest, abs(new - u[i, j]))
        out[i, j] = new
    change[i] = largest


def count_above(x, counts):
    i = ab.index()
    count = 0
    for j in range(x.shape[1]):
        if x[i, j] > 0.5:
            count += 1
    counts[i] = count


def running_sums(x, out):
    i = ab.index()
    total = 0.0
    for j in range(x.shape[1]):
        total += x[i, j]
        out[i, j] = total


def row_distances(points, out):
    i = ab.index()
    for j in range(points.shape[0]):
        total = 0.0
        for d in range(points.shape[1]):
            total += (points[i, d] - points[j, d]) ** 2
        out[i, j] = math.sqrt(total)


def two_row_table(a, b, table):
    i = ab.index()
    for p in range(a.shape[1]):
        for j in range(1, b.shape[0]):
            table[i, (p + 1) % 2, j] = abs(a[i, p] - b[j]) + min(table[i, p % 2, j], table[i, p % 2, j - 1])


def copy_until(x, out):
    i = ab.index()
    for j in range(x.shape[1]):
        if x[i, j] > 0.9999:
            break
        out[i, j] = x[i, j] + 1.0


def _random(*shape: int, dtype: type = F) -> np.ndarray:
    return np.random.default_rng(shape).random(shape).astype(dtype)


def _rows(body: Callable[..., None], *args: object, items: int = 0) -> Workload:
    """A launch with an item for each row of the output."""
    is_double = any(getattr(arg, "dtype", None) == np.float64 for arg in args)
    return Workload(body, (items or len(args[-1]),), args, float32=not is_double)


def _same_shape(body: Callable[..., None], inputs: int, *shape: int, dtype: type = F) -> Workload:
    return _rows(body, *(_random(*shape, dtype=dtype) + k for k in range(inputs)), np.zeros(shape, dtype))


def _axpy(*shape: int, dtype: type = F) -> Workload:
    return _rows(row_axpy, dtype(0.5), _random(*shape, dtype=dtype), _random(*shape, dtype=dtype))


def _bytes(*shape: int) -> np.ndarray:
    return (_random(*shape) * 255).astype(np.uint8)


def _sparse(width: int) -> Workload:
    starts, columns = np.arange(0, 200_001, 10), (_random(200_000) * 1999).astype(np.int32)
    return _rows(sparse_times_dense, starts, columns, _random(200_000), _random(2000, width), _random(20_000, width))


ROW_WORKLOADS: dict[str, Callable[[], Workload]] = {
    "row_axpy": lambda: _axpy(1000, 1000),
    "row_axpy_float64": lambda: _axpy(2000, 2000, dtype=np.float64),
    "row_axpy_few": lambda: _axpy(4, 250_000),
    "row_axpy_short": lambda: _axpy(25_000, 40),
    "row_stencil": lambda: _same_shape(row_stencil, 1, 1000, 1000),
    "row_stencil_float64": lambda: _same_shape(row_stencil, 1, 2048, 2048, dtype=np.float64),
    "periodic_stencil": lambda: _same_shape(periodic_stencil, 1, 1000, 1000),
    "ikj_product": lambda: _same_shape(ikj_product, 2, 500, 500),
    "ikj_float64": lambda: _same_shape(ikj_product, 2, 256, 256, dtype=np.float64),
    "ikj_small": lambda: _same_shape(ikj_product, 2, 100, 100),
    "ijk_product": lambda: _same_shape(ijk_product, 2, 300, 300),
    "plane_heat": lambda: _same_shape(plane_heat, 1, 100, 100, 100),
    "plane_heat_few": lambda: _same_shape(plane_heat, 1, 8, 400, 400),
    "row_expression": lambda: _same_shape(row_expression, 2, 1000, 1000),
    "row_expression_few": lambda: _same_shape(row_expression, 2, 2, 500_000),
    "row_differences": lambda: _same_shape(row_differences, 1, 1000, 1000),
    "centre_rows": lambda: _same_shape(centre_rows, 1, 1000, 1000),
    "flat_rows": lambda: _rows(flat_rows, 500, _random(10**6) - F(1), _random(500), _random(10**6), items=2000),
    "flat_rows_short": lambda: _rows(flat_rows, 4, _random(10**6) - F(1), _random(4), _random(10**6), items=250_000),
    "chunks": lambda: _rows(chunks, 130_000, _random(10**6), _random(10**6), items=8),
    "eliminate": lambda: _rows(eliminate, 10, _random(1000, 1000, dtype=np.float64)),
    "embed": lambda: _rows(embed, _random(5000, 128), (_random(8000) * 4999).astype(int), _random(8000, 128)),
    "sparse_times_dense": lambda: _sparse(64),
    "sparse_times_narrow": lambda: _sparse(20),
    "row_filter": lambda: _rows(row_filter, _random(604, 804), _random(5, 5), _random(600, 800)),
    "row_pixels": lambda: _rows(row_pixels, _bytes(1080, 1920, 3), _bytes(1080, 1920, 3)),
    "row_lookup": lambda: _rows(row_lookup, _random(256), _bytes(1000, 1000), _random(1000, 1000)),
    "row_softmax": lambda: _same_shape(row_softmax, 1, 1000, 1000),
    "row_softmax_few": lambda: _same_shape(row_softmax, 1, 8, 50_000),
    "relax_rows": lambda: _rows(relax_rows, _random(1000, 1000), _random(1000, 1000), _random(1000)),
    "count_above": lambda: _rows(count_above, _random(1000, 1000), np.zeros(1000, int)),
    "running_sums": lambda: _same_shape(running_sums, 1, 1000, 1000),
    "running_sums_few": lambda: _same_shape(running_sums, 1, 6, 100_000),
    "two_row_table": lambda: _rows(two_row_table, _random(400, 100), _random(500), _random(400, 2, 500)),
    "copy_until": lambda: _same_shape(copy_until, 1, 1000, 1000),
    "row_distances": lambda: _rows(row_distances, _random(1000, 3), _random(1000, 1000)),
}
