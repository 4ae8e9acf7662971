"""Kernels whose indices or loop limits come from data, as a user would write them. indirect.cl has each by hand."""

import math

import numpy as np
from further_workloads import interpolate, ragged_maximum, ragged_rows
from wider_workloads import binary_search, doubles, integers, rotate_image, sparse_matrix, sparse_product, work
from workloads import F, M, Workload, uniform

import anabranch as ab


def sparse_slices(starts, columns, entries, x, out):
    i = ab.index()
    begin, end = starts[i], starts[i + 1]
    out[i] = np.dot(entries[begin:end], x[columns[begin:end]])


def sparse_while(starts, columns, entries, x, out):
    i = ab.index()
    k, end, total = starts[i], starts[i + 1], 0.0
    while k < end:
        total += entries[k] * x[columns[k]]
        k += 1
    out[i] = total


def sparse_in_place(starts, columns, entries, x, out):
    i = ab.index()
    out[i] = 0.0
    for k in range(starts[i], starts[i + 1]):
        out[i] += entries[k] * x[columns[k]]


def sparse_by_fours(starts, columns, entries, x, out):
    i, lane = ab.index()
    total = 0.0
    for k in range(starts[i] + lane, starts[i + 1], 4):
        total += entries[k] * x[columns[k]]
    out[i, lane] = total


def segment_sums(starts, values, out):
    i = ab.index()
    total = 0
    for k in range(starts[i], starts[i + 1]):
        total += values[k]
    out[i] = total


def scale_segments(starts, factors, values, out):
    i = ab.index()
    for k in range(starts[i], starts[i + 1]):
        out[k] = values[k] * factors[i]


def neighbour_energy(counts, neighbours, points, out):
    i = ab.index()
    energy = 0.0
    for k in range(counts[i]):
        j = neighbours[i, k]
        dx, dy, dz = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
        energy += 1.0 / (dx * dx + dy * dy + dz * dz + 0.01)
    out[i] = energy


def embedding_bags(starts, words, table, out):
    i, j = ab.index()
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += table[words[k], j]
    out[i, j] = total


def back_projection(cosines, sines, sinogram, out):
    i, j = ab.index()
    y, x = F(i - out.shape[0] // 2), F(j - out.shape[1] // 2)
    total = 0.0
    for angle in range(sinogram.shape[0]):
        place = x * cosines[angle] + y * sines[angle] + F(sinogram.shape[1] // 2)
        k = int(place)
        total += sinogram[angle, k] + (place - F(k)) * (sinogram[angle, k + 1] - sinogram[angle, k])
    out[i, j] = total


def guarded_projection(cosines, sines, sinogram, out):
    i, j = ab.index()
    y, x = F(i - out.shape[0] // 2), F(j - out.shape[1] // 2)
    total = 0.0
    for angle in range(sinogram.shape[0]):
        k = int(x * cosines[angle] + y * sines[angle] + F(sinogram.shape[1] // 2))
        if 0 <= k < sinogram.shape[1]:
            total += sinogram[angle, k]
    out[i, j] = total


def interpolate_rows(table, x, out):
    i = ab.index()
    total = 0.0
    for column in range(x.shape[1]):
        place = x[i, column] * F(len(table) - 1)
        k = min(max(int(place), 0), len(table) - 2)
        total += table[k] + (place - F(k)) * (table[k + 1] - table[k])
    out[i] = total


def march_rays(density, steps, out):
    i, j = ab.index()
    z, y, x = 0.0, F(i) * 0.2, F(j) * 0.2
    light = 1.0
    for _ in range(steps):
        light *= 1.0 - density[int(z), int(y), int(x)]
        if light < 0.5:
            break
        z, y, x = z + 0.5, y + 0.0625, x + 0.03125
    out[i, j] = light


def sample_image(image, ys, xs, out):
    i = ab.index()
    row, column = int(math.floor(ys[i])), int(math.floor(xs[i]))  # noqa: RUF046
    down, across = ys[i] - F(row), xs[i] - F(column)
    upper = image[row, column] * (1.0 - across) + image[row, column + 1] * across
    lower = image[row + 1, column] * (1.0 - across) + image[row + 1, column + 1] * across
    out[i] = upper * (1.0 - down) + lower * down


def find_roots(parents, out):
    i = ab.index()
    node = i
    while parents[node] != node:
        node = parents[node]
    out[i] = node


ROWS = 100_000


def sparse(body, grid=(ROWS,)):
    return work(body, grid, *sparse_matrix(ROWS), uniform(ROWS))


def segments():
    starts, columns, entries = sparse_matrix(ROWS)
    return Workload(scale_segments, (ROWS,), (starts, uniform(ROWS), entries, np.zeros(len(columns), F)))


def bags():
    starts, words, _ = sparse_matrix(2000)
    return work(embedding_bags, (2000, 64), starts, words, uniform((2000, 64)))


def projections(body, bins, **options):
    angles = np.linspace(0, np.pi, 60, dtype=F)
    return work(body, (200, 200), np.cos(angles), np.sin(angles), uniform((60, bins)), **options)


def neighbours():
    lists = integers(50_000, 49, np.int32), integers((50_000, 48), 50_000, np.int32)
    return work(neighbour_energy, (50_000,), *lists, uniform((50_000, 3)))


INDIRECT_WORKLOADS = {
    "sparse_product": lambda: sparse(sparse_product),
    "sparse_slices": lambda: sparse(sparse_slices),
    "sparse_while": lambda: sparse(sparse_while),
    "sparse_in_place": lambda: sparse(sparse_in_place),
    "sparse_by_fours": lambda: sparse(sparse_by_fours, (ROWS, 4)),
    "segment_sums": lambda: work(segment_sums, (ROWS,), *sparse_matrix(ROWS)[:2], out=np.int32),
    "ragged_maximum": lambda: work(ragged_maximum, (ROWS,), *ragged_rows(ROWS)),
    "scale_segments": segments,
    "neighbour_energy": neighbours,
    "embedding_bags": bags,
    "interpolate": lambda: work(interpolate, (M,), doubles(1000), doubles(M), out=float),
    "interpolate_rows": lambda: work(interpolate_rows, (20_000,), uniform(1000), uniform((20_000, 50))),
    "back_projection": lambda: projections(back_projection, 300),
    "guarded_projection": lambda: projections(guarded_projection, 200, outliers=0.01),
    "march_rays": lambda: work(march_rays, (200, 200), uniform((64, 64, 64), 0, 0.02), 100, outliers=0.001),
    "sample_image": lambda: work(sample_image, (M,), uniform((256, 256)), uniform(M, 0, 254), uniform(M, 0, 254, 1)),
    "rotate_image": lambda: work(rotate_image, (1000, 1000), uniform((1000, 1000)), F(0.8), F(0.6), outliers=0.001),
    "binary_search": lambda: work(binary_search, (M // 8,), np.sort(uniform(10000)), uniform(M // 8), out=np.int32),
    "find_roots": lambda: work(find_roots, (M // 4,), np.arange(M // 4, dtype=np.int32) // 3, out=np.int32),
}
