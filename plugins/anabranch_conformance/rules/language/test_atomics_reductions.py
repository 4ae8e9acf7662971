"""Reductions such as `total[0] += v` count every item, and keep their result where only one item makes them."""

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")


def count_up(cells, at, amount):
    cells[at] += amount


@ab.kernel
def tally(x, n, sums, bits, extremes, moments, number):
    i, j = ab.index()
    value, whole = x[i, j], n[i, j]
    sums[0] += value
    sums[1] -= value
    if value > 0:
        count_up(sums, 2, value)
        number += 1
    sums[3] = value + sums[3] + 1
    bits[0] |= 1 << (whole & 15)
    bits[1] &= ~(1 << (whole & 15))
    bits[2] ^= whole
    bits[3] = max(bits[3], i + j)
    bits[4] = min(whole, bits[4])
    extremes[0] = max(extremes[0], value)
    extremes[1] = min(value, extremes[1])
    extremes[2] = np.maximum(extremes[2], value)
    for k in range(len(moments)):
        moments[k] += k * value


def test_reductions_count_every_item():
    shape = (30, 147)
    n = np.random.default_rng(0).integers(-50, 50, shape, np.int32)
    x = n.astype(np.float32)
    sums, extremes, moments = np.ones(4, np.float32), np.zeros(3, np.float32), np.zeros(3, np.float32)
    bits, number = np.int32([0, -1, 0, 0, 0]), np.array(5, np.int32)
    tally[shape](x, n, sums, bits, extremes, moments, number)
    total, seen = n.sum(), np.bitwise_or.reduce(1 << (n & 15), None)
    assert (sums - 1).tolist() == [total, -total, n[n > 0].sum(), total + n.size]
    assert bits.tolist() == [seen, ~seen, np.bitwise_xor.reduce(n, None), sum(shape) - 2, n.min()]
    assert extremes.tolist() == [n.max(), n.min(), n.max()]
    assert moments.tolist() == [0, total, 2 * total]
    assert number == 5 + (n > 0).sum()


def test_a_thread_that_runs_several_items_runs_each_once(monkeypatch):
    monkeypatch.setenv("ANABRANCH_OPTIMISER", "low-thresholds")

    @ab.kernel
    def run(seen, total, highest):
        place = ab.index()
        seen[place] += 1
        total[0] += seen[place]
        highest[0] = np.maximum(highest[0], place[0] + place[1] + place[2])

    for shape in ((5, 7, 23), (23, 7, 1)):
        seen, total, highest = np.zeros(shape, np.int32), np.zeros(1, np.int32), np.zeros(1, np.float32)
        run[shape](seen, total, highest)
        assert (seen.min(), seen.max(), total[0], highest[0]) == (1, 1, seen.size, sum(shape) - 3)


def alone(x, wide, sums, row, whole, extremes):
    for k in range(len(x)):
        sums[0] += x[k]
        row[k % 2] -= x[k]
    sums[1] += x[0]
    sums[1] += x[1]
    sums[2] += wide[0]
    sums[3] -= np.float32(0)
    whole[0] += wide[1]
    whole[1] = max(whole[1], np.int64(wide[2]))
    extremes[0] = max(x[0], extremes[0])
    extremes[1] = max(extremes[1], np.float32(np.nan))
    extremes[2] = np.maximum(extremes[2], np.float32(np.nan))
    extremes[3] = np.fmin(extremes[3], x[0])
    extremes[4] = min(np.float32(0), extremes[4])


@pytest.mark.needs("float64", "int64", "ieee-specials")
def test_an_item_that_is_alone_leaves_what_python_does():
    @ab.kernel
    def run(chosen, *arrays):
        if chosen[ab.index()]:
            alone(*arrays)

    def arrays():
        # Added one by one, each is lost in rounding. The first of `wide` is lost only if it is rounded first.
        x, wide = np.full(8, 0.75, np.float32), np.array([1 + 2.0**-30, -0.5, 7])
        sums, row = np.float32([2**24, 2**24, 2**24, -0.0]), np.float32([2**25, -(2**24)])
        return x, wide, sums, row, np.int32([3, 5]), np.float32([np.nan, 1, 1, np.nan, -0.0])

    expected = arrays()
    alone(*expected)
    for items, item in ((500, 0), (500, 401)):
        run[items]((np.arange(items) == item).astype(np.int32), *(found := arrays()))
        assert [str(array.tolist()) for array in found] == [str(array.tolist()) for array in expected]


def test_items_of_a_group_that_take_turns_keep_their_order():
    @ab.kernel(group=64)
    def run(x, total):
        for turn in range(len(x)):
            if ab.local_index() == turn:
                total[0] += x[turn]
            ab.barrier()

    run[64](np.full(8, 0.75, np.float32), total := np.float32([2**24]))
    assert total[0] == 2**24


def test_views_of_one_array_and_atomic_sub():
    @ab.kernel
    def run(x, total, left):
        i = ab.index()
        total[0] += x[i]
        ab.atomic_sub(left, i % 2, x[i])

    whole = ab.asarray(np.arange(1003, dtype=np.uint32))
    run[1000](whole[3:], whole[:1], whole[1:3])
    evens, odds = sum(range(3, 1003, 2)), sum(range(4, 1003, 2))
    assert whole.numpy()[:3].tolist() == [evens + odds, (1 - evens) % 2**32, (2 - odds) % 2**32]


@pytest.mark.needs("small-ints")
def test_flags_are_reduced_and_small_integers_are_updated_by_one_item():
    @ab.kernel
    def run(x, flags, small):
        i = ab.index()
        flags[0] |= x[i] == 70
        flags[1] &= x[i] != 70
        flags[2] |= x[i] < 0
        if i == len(x) - 1:
            small[0] += x[i]

    run[300](np.arange(300, dtype=np.int32), flags := np.array([False, True, False]), small := np.uint8([3]))
    assert (flags.tolist(), small[0]) == ([True, False, False], (3 + 299) % 256)


def test_atomics_and_reductions_of_whole_rows():
    @ab.kernel
    def run(cells, v, rows, waves, long, claimed, olds, total):
        i = ab.index()
        ab.atomic_add(rows, cells[i], v[i])
        ab.atomic_sub(rows[:, 1:], cells[i], 1)
        ab.atomic_add(waves, cells[i] % 2, v[i, :2] * np.complex64(1j) + 1)
        ab.atomic_max(long, 1, v[:, 0] + np.float32(i))
        olds[i, 0] = ab.atomic_add(claimed, 0, (1, 2))
        olds[i, 1] = ab.atomic_cas(claimed, 1 + i, (0, 5), 7)
        total[:] += v[i]

    count, random = 150, np.random.default_rng(0)
    cells, v = random.integers(0, 40, count, np.int32), random.integers(-9, 9, (count, 3)).astype(np.float32)
    rows, waves, long = np.zeros((40, 3), np.float32), np.zeros((2, 2), np.complex64), np.zeros((2, count), np.float32)
    claimed, olds, total = np.zeros((count + 1, 2), np.int32), np.ones((count, 2, 2), np.int32), np.ones(3, np.float32)
    run[count](cells, v, rows, waves, long, claimed, olds, total)
    np.testing.assert_array_equal(rows, [(v - (0, 1, 1))[cells == cell].sum(0) for cell in range(40)])
    np.testing.assert_array_equal(waves, [(v[cells % 2 == odd, :2] * 1j + 1).sum(0) for odd in (0, 1)])
    np.testing.assert_array_equal(long, [np.zeros(count), v[:, 0] + count - 1])
    np.testing.assert_array_equal(np.sort(olds[:, 0], 0), np.outer(range(count), (1, 2)))
    assert not olds[:, 1].any()
    assert (claimed[1:] == (7, 0)).all()
    np.testing.assert_array_equal(total, 1 + v.sum(0))
