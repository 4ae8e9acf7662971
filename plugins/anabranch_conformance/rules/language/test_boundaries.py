"""The ends of a row. A backend may run its interior on a faster path, and must not be off by one about where."""

import itertools

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import Case, check

pytestmark = pytest.mark.usefixtures("device")

WIDTH = 200
# Near both ends of the row, and of vectors of any width.
SHIFTS = (-2, -1, 0, 1, 2, -15, -16, -17, -63, -64, -65, 7, 8, 9, 71, 72, 73, 135, 136, 137)


def clamped(x, j):
    return x[min(max(j, 0), len(x) - 1)]


def clamped_by_branches(x, j):
    if j < 0:
        j = 0
    elif j >= len(x):
        j = len(x) - 1
    return x[j]


def zero_outside(x, j):
    return x[j] if 0 <= j < len(x) else 0


def periodic(x, j):
    return x[j % len(x)] + j // len(x)


def negative_from_the_end(x, j):
    return x[j - len(x) if j >= len(x) else j]


def mirrored(x, j):
    last = len(x) - 1
    return x[last - abs(last - abs(j))]


def backwards(x, j):
    return x[max(len(x) - 1 - j, 0) % len(x)] if len(x) - j > 3 else -1


def every_other(x, j):
    return x[min(2 * j, len(x) - 1) // 2] + x[(-2 * j) % len(x)]


def at_one_item(x, j):
    return 7 if j == 1 or j == len(x) - 2 else x[0] * (j != 70)


@pytest.mark.parametrize(
    "read",
    [
        clamped,
        clamped_by_branches,
        zero_outside,
        periodic,
        negative_from_the_end,
        mirrored,
        backwards,
        every_other,
        at_one_item,
    ],
)
def test_a_window_at_the_ends_of_a_row(read):
    @ab.kernel
    def convolve(out, x, shift, radius):
        j = ab.index()
        total = 0
        for k in range(-radius, radius + 1):
            total = 3 * total + read(x, j + shift - k)
        out[j] = total

    padded = np.random.default_rng(0).permutation(3 * WIDTH).astype(np.int32)
    x, values = ab.asarray(padded)[WIDTH : 2 * WIDTH], padded[WIDTH : 2 * WIDTH].tolist()
    for shift, radius in itertools.product(SHIFTS, (0, 2)):
        out = np.zeros(WIDTH, np.int32)
        convolve[WIDTH](out, x, shift, radius)
        weights = [(3 ** (radius - k), shift - k) for k in range(-radius, radius + 1)]
        expected = [sum(weight * read(values, j + step) for weight, step in weights) for j in range(WIDTH)]
        assert out.tolist() == expected, f"shift {shift}, radius {radius}"


@pytest.mark.needs("int64")
@pytest.mark.parametrize(
    ("cast", "limit"), [("np.int32", 2**31), ("np.uint32", 2**32), ("int", 2**31), ("int", 2**32), ("int", 2**63)]
)
def test_a_sum_that_crosses_a_limit_inside_a_row(cast, limit):
    uses = ["if at < start:\n        out[j] = x[j]", "out[j] = x[at % len(x)]"]
    for sign, use in itertools.product("+-", uses):
        lines = ["def cross(out, x, base):", f"j, start = ab.index(), {cast}(base)", f"at = start {sign} j", use]
        for distance in (1, 64, 65, 130):
            base = limit - distance if sign == "+" else distance - limit
            arguments = {"out": np.zeros(WIDTH, np.int32), "x": np.arange(1, 1000, dtype=np.int32), "base": base}
            check(Case("\n    ".join(lines), (WIDTH,), arguments))


EARLY_EXITS = {
    "remainder": lambda i, k: i % 256 == 0,
    "mask": lambda i, k: (k - i) & 0xFFFF == 0,
    "equal": lambda i, k: i == k,
    "wrapped": lambda i, k: np.int32(i) + np.int32(k) + np.int32(2_147_483_000) > 0,
}


@pytest.mark.parametrize("name", EARLY_EXITS)
def test_a_kernel_that_begins_with_a_test_of_its_index(name):
    """A backend may turn a kernel's first `if` into the bounds of a loop over items, and these are easy to misread."""
    holds = EARLY_EXITS[name]

    @ab.kernel(checked=False)
    def mark(out, k):
        if holds(ab.index(), k):
            out[ab.index()] = 1

    mark[70_000](out := np.zeros(70_000, np.int32), 5)
    np.testing.assert_array_equal(out, holds(np.arange(70_000), 5))
