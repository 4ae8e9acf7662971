"""A second set of kernels as a user would write them, chosen for their variety before any was timed."""

import math

import numpy as np
from workloads import F, M, Workload, uniform

import anabranch as ab


def triad(a, b, c, out):
    i = ab.index()
    out[i] = b[i] + a * c[i]


def heat3d(u, out):
    i, j, k = ab.index()
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1 and 0 < k < u.shape[2] - 1:
        near = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k] + u[i, j, k - 1] + u[i, j, k + 1]
        out[i, j, k] = 0.4 * u[i, j, k] + 0.1 * near


def life(cells, out):
    i, j = ab.index()
    h, w = cells.shape
    alive = 0
    for di in range(-1, 2):
        for dj in range(-1, 2):
            alive += cells[(i + di) % h, (j + dj) % w]
    out[i, j] = 1 if alive == 3 or (alive == 4 and cells[i, j] == 1) else 0


def box_filter(image, radius, out):
    i, j = ab.index()
    h, w = image.shape
    total = 0.0
    for y in range(max(i - radius, 0), min(i + radius + 1, h)):
        for x in range(max(j - radius, 0), min(j + radius + 1, w)):
            total += image[y, x]
    out[i, j] = total


def bilateral(image, radius, out):
    i, j = ab.index()
    h, w = image.shape
    total = 0.0
    weights = 0.0
    for di in range(-radius, radius + 1):
        for dj in range(-radius, radius + 1):
            if 0 <= i + di < h and 0 <= j + dj < w:
                change = image[i + di, j + dj] - image[i, j]
                weight = math.exp(-50.0 * change * change - 0.1 * F(di * di + dj * dj))
                total += weight * image[i + di, j + dj]
                weights += weight
    out[i, j] = total / weights


def greyscale(rgb, out):
    i, j = ab.index()
    out[i, j] = (77 * rgb[i, j, 0] + 150 * rgb[i, j, 1] + 29 * rgb[i, j, 2]) >> 8


def brighten(image, out):
    i, j = ab.index()
    out[i, j] = min(image[i, j] * 3 // 2 + 10, 255)


def haversine(lat, lon, out):
    i = ab.index()
    a = math.sin(0.5 * (lat[i] - 0.9)) ** 2 + 0.62 * math.cos(lat[i]) * math.sin(0.5 * lon[i]) ** 2
    out[i] = 12742.0 * math.asin(math.sqrt(a))


def gelu(x, out):
    i = ab.index()
    out[i] = 0.5 * x[i] * (1.0 + math.tanh(0.7978845608 * (x[i] + 0.044715 * x[i] ** 3)))


def polar(x, y, out):
    i = ab.index()
    out[i] = math.atan2(y[i], x[i]) + math.pow(x[i] * x[i] + y[i] * y[i], 0.3)


def kepler(mean, eccentricity, out):
    i = ab.index()
    angle = mean[i]
    for _ in range(30):
        step = (angle - eccentricity[i] * math.sin(angle) - mean[i]) / (1.0 - eccentricity[i] * math.cos(angle))
        angle -= step
        if abs(step) < 1e-10:
            break
    out[i] = angle


def collatz(out):
    i = ab.index()
    n = i + 1
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    out[i] = steps


def hash_rounds(keys, rounds, out):
    i = ab.index()
    h = keys[i]
    for _ in range(rounds):
        h = np.uint32((h ^ (h >> np.uint32(16))) * np.uint32(0x7FEB352D))
        h = np.uint32((h ^ (h >> np.uint32(15))) * np.uint32(0x846CA68B))
    out[i] = h


def lookup(table, keys, out):
    i = ab.index()
    out[i] = table[keys[i]]


def rotate_image(image, cosine, sine, out):
    i, j = ab.index()
    h, w = image.shape
    y = cosine * F(i - h // 2) - sine * F(j - w // 2) + F(h // 2)
    x = sine * F(i - h // 2) + cosine * F(j - w // 2) + F(w // 2)
    row = int(math.floor(y))  # noqa: RUF046
    column = int(math.floor(x))  # noqa: RUF046
    if 0 <= row < h - 1 and 0 <= column < w - 1:
        down = y - F(row)
        across = x - F(column)
        upper = image[row, column] * (1.0 - across) + image[row, column + 1] * across
        lower = image[row + 1, column] * (1.0 - across) + image[row + 1, column + 1] * across
        out[i, j] = upper * (1.0 - down) + lower * down


def binary_search(edges, x, out):
    i = ab.index()
    low = 0
    high = edges.shape[0]
    while low < high:
        middle = (low + high) // 2
        if edges[middle] < x[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = low


def sparse_product(starts, columns, entries, x, out):
    i = ab.index()
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += entries[k] * x[columns[k]]
    out[i] = total


def row_sums(a, out):
    i = ab.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k]
    out[i] = total


def nearest_centre(points, centres, out):
    i = ab.index()
    best = 0
    least = 1e30
    for c in range(centres.shape[0]):
        distance = 0.0
        for d in range(points.shape[1]):
            distance += (points[i, d] - centres[c, d]) ** 2
        if distance < least:
            best = c
            least = distance
    out[i] = best


def move_particles(dt, velocity, position):
    i, axis = ab.index()
    position[i, axis] += dt * velocity[i, axis]


def transpose(a, out):
    i, j = ab.index()
    out[i, j] = a[j, i]


def rare_branch(x, out):
    i = ab.index()
    value = x[i]
    if value > 0.99:
        for _ in range(20):
            value = math.sqrt(value * value + 0.5)
    out[i] = value


def fir(signal, taps, out):
    i = ab.index()
    total = 0.0
    for k in range(taps.shape[0]):
        total += taps[k] * signal[i + k]
    out[i] = total


def small_grid(a, b, out):
    i, j = ab.index()
    out[i, j] = math.sqrt(a[i, j] * a[i, j] + b[i, j] * b[i, j])


def integers(shape, high, dtype, seed=0):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)


def sparse_matrix(rows):
    starts = np.concatenate([[0], np.cumsum(integers(rows, 40, np.int64))]).astype(np.int32)
    return starts, integers(starts[-1], rows, np.int32), uniform(starts[-1])


def doubles(shape, low=0.0, high=1.0, seed=0):
    return uniform(shape, low, high, seed, np.float64)


def work(body, grid, *inputs, out=F, **options):
    """A workload whose output has the grid's shape and the dtype `out`."""
    return Workload(body, grid, (*inputs, np.zeros(grid, out)), **options)


WIDER_WORKLOADS = {
    "triad": lambda: work(triad, (8 * M,), 3.0, doubles(8 * M), doubles(8 * M, seed=1), out=float, float32=False),
    "heat3d": lambda: work(heat3d, (200, 200, 200), uniform((200, 200, 200)), border=1),
    "life": lambda: work(life, (2000, 2000), integers((2000, 2000), 2, np.uint8), out=np.uint8),
    "box_filter": lambda: work(box_filter, (1000, 1000), uniform((1000, 1000)), 3),
    "bilateral": lambda: work(bilateral, (512, 512), uniform((512, 512)), 3),
    "greyscale": lambda: work(greyscale, (2000, 2000), integers((2000, 2000, 3), 256, np.uint8), out=np.uint8),
    "brighten": lambda: work(brighten, (3000, 3000), integers((3000, 3000), 256, np.uint8), out=np.uint8),
    "haversine": lambda: work(
        haversine, (M,), doubles(M, -1.5, 1.5), doubles(M, -3, 3, 1), out=float, float32=False, tolerance=1e-9
    ),
    "gelu": lambda: work(gelu, (2 * M,), uniform(2 * M, -5, 5)),
    "polar": lambda: work(polar, (M,), uniform(M, -5, 5), uniform(M, -5, 5, 1)),
    "kepler": lambda: work(
        kepler, (M // 4,), doubles(M // 4, 0, 6), doubles(M // 4, 0, 0.8, 1), out=float, float32=False, tolerance=1e-8
    ),
    "collatz": lambda: work(collatz, (M // 4,), out=np.int32),
    "hash_rounds": lambda: work(hash_rounds, (M,), integers(M, 1 << 32, np.uint32), 16, out=np.uint32, tolerance=0),
    "lookup": lambda: work(lookup, (4 * M,), uniform(4096), integers(4 * M, 4096, np.int32)),
    "rotate_image": lambda: work(rotate_image, (1500, 1500), uniform((1500, 1500)), F(0.8), F(0.6), outliers=0.001),
    "binary_search": lambda: work(binary_search, (M // 2,), np.sort(uniform(10000)), uniform(M // 2), out=np.int32),
    "sparse_product": lambda: work(sparse_product, (100000,), *sparse_matrix(100000), uniform(100000)),
    "row_sums": lambda: work(row_sums, (4000,), uniform((4000, 1000))),
    "nearest_centre": lambda: work(
        nearest_centre, (100000,), uniform((100000, 8)), uniform((32, 8), seed=1), out=np.int32, outliers=0.001
    ),
    "move_particles": lambda: work(move_particles, (M, 3), F(0.1), uniform((M, 3))),
    "transpose": lambda: work(transpose, (2000, 2000), uniform((2000, 2000))),
    "rare_branch": lambda: work(rare_branch, (4 * M,), uniform(4 * M)),
    "fir": lambda: work(fir, (M,), uniform(M + 63), uniform(64)),
    "small_grid": lambda: work(small_grid, (101, 37), uniform((101, 37)), uniform((101, 37), seed=1)),
}
