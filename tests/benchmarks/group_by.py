"""Time atomics into small tables on cpu, beside a serial Numba loop that makes plain updates.

    python tests/benchmarks/group_by.py [--rounds N] [WORD ...]

It runs the cases whose names hold any of the words, or all. Every result is checked before it is timed.
Set ANABRANCH_NUM_THREADS=1 to compare one thread with one.
"""

import argparse
import functools

import numba
import numpy as np
from timing import Bars, geometric_mean, medians

import anabranch as ab

ITEMS = 4_000_000
random = np.random.default_rng(0)


@ab.kernel
def sums(key, value, table):
    i = ab.index()
    ab.atomic_add(table, key[i], value[i])


@numba.njit
def serial_sums(key, value, table):
    for i in range(len(key)):
        table[key[i]] += value[i]


@ab.kernel
def counts(key, table):
    ab.atomic_add(table, key[ab.index()], 1)


@numba.njit
def serial_counts(key, table):
    for i in range(len(key)):
        table[key[i]] += 1


@ab.kernel
def means(key, value, total, count):
    i = ab.index()
    ab.atomic_add(total, key[i], value[i])
    ab.atomic_add(count, key[i], 1)


@numba.njit
def serial_means(key, value, total, count):
    for i in range(len(key)):
        total[key[i]] += value[i]
        count[key[i]] += 1


@ab.kernel
def extremes(key, value, least, most):
    i = ab.index()
    ab.atomic_min(least, key[i], value[i])
    ab.atomic_max(most, key[i], value[i])


@numba.njit
def serial_extremes(key, value, least, most):
    for i in range(len(key)):
        least[key[i]] = min(least[key[i]], value[i])
        most[key[i]] = max(most[key[i]], value[i])


@ab.kernel
def filtered(key, value, table):
    i = ab.index()
    if value[i] > 0:
        ab.atomic_add(table, key[i], value[i])


@numba.njit
def serial_filtered(key, value, table):
    for i in range(len(key)):
        if value[i] > 0:
            table[key[i]] += value[i]


@ab.kernel
def centres(key, points, total, count):
    i = ab.index()
    for d in range(points.shape[1]):
        ab.atomic_add(total, (key[i], d), points[i, d])
    ab.atomic_add(count, key[i], 1)


@numba.njit
def serial_centres(key, points, total, count):
    for i in range(len(key)):
        for d in range(points.shape[1]):
            total[key[i], d] += points[i, d]
        count[key[i]] += 1


@ab.kernel
def plane(x, y, table):
    i = ab.index()
    ab.atomic_add(table, (int(x[i] * table.shape[0]), int(y[i] * table.shape[1])), 1)


@numba.njit
def serial_plane(x, y, table):
    for i in range(len(x)):
        table[int(x[i] * table.shape[0]), int(y[i] * table.shape[1])] += 1


@ab.kernel
def by_rows(image, table):
    y = ab.index()
    for x in range(image.shape[1]):
        ab.atomic_add(table, image[y, x], 1)


@numba.njit
def serial_by_rows(image, table):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            table[image[y, x]] += 1


def keys(groups, items=ITEMS, dtype="i4", order="uniform"):
    drawn = (random.zipf(1.5, items) - 1) % groups if order == "skewed" else random.integers(0, groups, items)
    return (np.sort(drawn) if order == "sorted" else drawn).astype(dtype)


def values(shape=ITEMS, dtype="f4"):
    """Small whole numbers, whose sums are exact in any order."""
    return random.integers(-3, 4, shape).astype(dtype)


def group_sum(groups, value="f4", key="i4", order="uniform", items=ITEMS):
    return sums, serial_sums, [keys(groups, items, key, order), values(items, value)], [np.zeros(groups, value)]


def group_count(groups, key):
    return counts, serial_counts, [keys(groups, dtype=key)], [np.zeros(groups, "i8")]


def two_tables(kernel, serial, second):
    return kernel, serial, [keys(1000), values()], [np.zeros(1000, "f4"), np.zeros(1000, second)]


def k_means(width, dtype):
    items = 2 * ITEMS // width
    tables = [np.zeros((20, width), dtype), np.zeros(20, "i4")]
    return centres, serial_centres, [keys(20, items), values((items, width), dtype)], tables


case = functools.partial
CASES = {
    **{f"sum, {groups:,} groups": case(group_sum, groups) for groups in (4, 100, 1000, 10_000, 100_000)},
    **{f"sum, float64 by int64, {n:,} groups": case(group_sum, n, "f8", "i8") for n in (16, 1000, 100_000)},
    "sum, int32 by uint8": case(group_sum, 256, "i4", "u1"),
    "sum, int64 by int32": case(group_sum, 1000, "i8"),
    **{f"sum, {order} keys": case(group_sum, 1000, order=order) for order in ("sorted", "skewed")},
    **{f"sum, {items:,} items": case(group_sum, 1000, items=items) for items in (100_000, 16_000_000)},
    **{f"sum, 100,000 items, {n:,} groups": case(group_sum, n, items=100_000) for n in (10_000, 100_000)},
    "count of bytes": case(group_count, 256, "u1"),
    "count, 5,000 groups": case(group_count, 5000, "i8"),
    "sum and count": case(two_tables, means, serial_means, "i4"),
    "min and max": case(two_tables, extremes, serial_extremes, "f4"),
    "under a condition": lambda: (filtered, serial_filtered, *group_sum(1000)[2:]),
    "k-means, 3 columns": case(k_means, 3, "f4"),
    "k-means, 8 columns": case(k_means, 8, "f8"),
    "k-means, 50 columns": case(k_means, 50, "f4"),
    "2-D histogram": lambda: (plane, serial_plane, [*random.random((2, ITEMS))], [np.zeros((64, 100), "i4")]),
    "an item for each row": lambda: (
        by_rows,
        serial_by_rows,
        [keys(256, dtype="u1").reshape(2000, -1)],
        [np.zeros(256, "i4")],
    ),
}


def race(name, rounds):
    kernel, serial, inputs, tables = CASES[name]()
    launch, arrays = kernel[len(inputs[0])], [ab.asarray(each.copy()) for each in (*inputs, *tables)]
    launch(*arrays)
    serial(*inputs, *tables)
    if not all(
        np.array_equal(ours.numpy(), theirs) for ours, theirs in zip(arrays[len(inputs) :], tables, strict=True)
    ):
        raise SystemExit(f"{name} differs from Numba")
    runs = {"ours": lambda: (launch(*arrays), ab.synchronize()), "numba": lambda: serial(*inputs, *tables)}
    return medians(runs, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("words", nargs="*", default=[""])
    options, bars, speeds = parser.parse_args(), Bars(), []
    with ab.device("cpu"):
        for name in CASES:
            if any(word in name for word in options.words):
                seconds = race(name, options.rounds)
                speeds.append(seconds["numba"] / seconds["ours"])
                bars.at_least(f"{name}, {seconds['ours'] * 1e3:.2f} ms, speed over Numba's", speeds[-1], 1.0)
    bars.at_least("geometric mean", geometric_mean(speeds), 1.0)
    bars.exit()


if __name__ == "__main__":
    main()
