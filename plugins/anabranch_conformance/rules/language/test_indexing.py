"""Grids, indices, and arguments that are views of any stride or that overlap."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import ROW
from anabranch_conformance.support.capabilities import DTYPES, require_dtypes
from anabranch_conformance.support.heartbeat import run_with_scaled_timeout

pytestmark = pytest.mark.usefixtures("device")

WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 257, 1000]
VIEWS = [
    np.s_[:, :],
    np.s_[1:, 3:],
    np.s_[::2, ::3],
    np.s_[::-1, :],
    np.s_[:, ::-1],
    np.s_[-2::-2, -3::-2],
    np.s_[:, 5:6],
]


def numbered(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)


@ab.kernel
def add_into(out, x):
    i, j = ab.index()
    out[i, j] += x[i, j]


def test_each_item_of_a_row_runs_exactly_once():
    @ab.kernel
    def count(out):
        i = ab.index()
        out[i] += i + ab.grid_size()

    for width in WIDTHS:
        out = ab.zeros(width + 70, ab.int32)
        count[width](out)
        assert out.numpy().tolist() == [*range(width, 2 * width), *[0] * 70]


def test_nothing_is_stored_past_the_end_of_a_row():
    @ab.kernel
    def mark(out):
        i, j = ab.index()
        out[i, j] = 1000 * i + j + 1

    for width in WIDTHS:
        out, expected = ab.zeros((4, width + 70), ab.int32), np.zeros((4, width + 70), np.int32)
        mark[3, width](out)
        expected[:3, :width] = np.add.outer(1000 * np.arange(3), np.arange(width)) + 1
        np.testing.assert_array_equal(out.numpy(), expected)


def test_three_dimensions():
    @ab.kernel
    def number(out):
        i, j, k = ab.index()
        _, height, width = ab.grid_size()
        out[ab.index()] += (i * height + j) * width + k + 1

    for shape in [(1, 1, 1), (2, 3, 70), (70, 3, 2), (3, 70, 1), (5, 7, 16)]:
        out = ab.zeros(shape, ab.int32)
        number[shape](out)
        np.testing.assert_array_equal(out.numpy(), numbered(*shape))


def test_negative_indices_count_from_the_end():
    def rotate(out, x, shift):
        i, j = ab.index()
        out[i - len(out), -1 - j] = x[-1 - i][j - shift] + x[-1, -x.shape[1]]

    x = numbered(3, ROW)
    for checked in (True, False):
        kernel = ab.kernel(checked=checked)(rotate)
        for shift in (0, 1, 77, ROW):
            out = np.zeros_like(x)
            kernel[x.shape](out, x, shift)
            np.testing.assert_array_equal(out, np.roll(x, shift, axis=1)[::-1, ::-1] + x[-1, 0])


def test_the_attributes_of_an_array_and_of_its_rows():
    @ab.kernel
    def describe(out, x):
        depth, height, width = x.shape
        row = x[1][2]
        out[0], out[1], out[2], out[3], out[4], out[5] = depth, height, width, x.size, x.ndim, len(x)
        out[6], out[7], out[8], out[9] = len(row), x[1].size, x.shape[-1], row[-1]

    out, x = np.zeros(10, np.int32), numbered(2, 3, 8)
    describe[1](out, ab.asarray(x)[:, :, ::2])
    assert out.tolist() == [2, 3, 4, 24, 3, 2, 4, 12, 4, x[1, 2, 6]]


@pytest.mark.parametrize("transposed", [False, True])
def test_views_of_any_stride(transposed):
    for view in VIEWS:
        expected, x = numbered(5, ROW), numbered(5, ROW) * 1000
        out = ab.asarray(expected)
        views = [each[view].T if transposed else each[view] for each in (out, ab.asarray(x))]
        add_into[views[0].shape](*views)
        expected[view] += x[view]
        np.testing.assert_array_equal(out.numpy(), expected)


def test_a_host_array_of_any_layout_is_updated_in_place():
    x = numbered(4, ROW)
    for out in (np.zeros_like(x, order="F"), np.zeros_like(x)[:, ::-1], np.zeros(x.shape, ">i4")):
        add_into[x.shape](out, x)
        np.testing.assert_array_equal(out, x)


def test_a_broadcast_input():
    out, row = np.zeros((4, ROW), np.int32), numbered(ROW)
    add_into[out.shape](out, np.broadcast_to(row, out.shape))
    add_into[out.shape](out, np.broadcast_to(numbered(4, 1), out.shape))
    np.testing.assert_array_equal(out, row + numbered(4, 1))


def test_a_store_is_seen_through_another_argument():
    @ab.kernel
    def run(a, b, out):
        i = ab.index()
        before = b[i]
        a[i] = before + 5
        out[i] = b[i] - before

    a, out = ab.asarray(numbered(ROW)), ab.zeros(ROW, ab.int32)
    for b, change in [(a.copy(), 0), (a, 5), (a[::-1][::-1], 5), (a.copy(), 0)]:
        run[ROW](a, b, out)
        assert set(out.numpy().tolist()) == {change}
    host = numbered(ROW)
    run[ROW](host, host[:], out)
    assert set(out.numpy().tolist()) == {5}


def test_interleaved_views_of_one_array():
    expected = numbered(3, 2 * ROW)
    both = ab.asarray(expected)
    add_into[3, ROW](both[:, ::2], both[:, 1::2])
    expected[:, ::2] += expected[:, 1::2]
    np.testing.assert_array_equal(both.numpy(), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gathers_scatters_and_masked_stores_leave_their_neighbours_alone(device, dtype):
    require_dtypes(device, dtype)

    @ab.kernel
    def shuffle(out, x, order):
        i = ab.index()
        out[0, i] = x[order[i]]
        out[1, order[i]] = x[i]
        if order[i] % 3:
            out[2, i] = x[-1 - i]

    random = np.random.default_rng(0)
    x, order = random.integers(0, 2 if dtype == "bool" else 100, ROW).astype(dtype), random.permutation(ROW)
    out = np.ones((3, ROW), dtype)
    shuffle[ROW](out, x, order.astype(np.int32))
    np.testing.assert_array_equal(out, [x[order], x[np.argsort(order)], np.where(order % 3, x[::-1], 1)])


@pytest.mark.needs("int64")
def test_indices_of_every_integer_type():
    @ab.kernel
    def pick(out, x):
        i = ab.index()
        out[np.uint64(i)] = x[np.int32(-1 - i)] + x[np.uint32(i)] + x[np.int64(-1 - i)] + x[np.uint8(i)]

    out = np.zeros(ROW, np.int32)
    pick[ROW](out, numbered(ROW))
    assert set(out.tolist()) == {2 * ROW + 2}


@pytest.mark.needs("int64")
def test_more_items_than_32_bits_can_count(device):
    @ab.kernel
    def last(out, n):
        i = ab.index()
        if i >= n - 1:
            out[0] = i

    out = np.zeros(1, np.int64)
    run_with_scaled_timeout(lambda count: last[count](out, count), 2**31 + 3)
    assert out[0] == 2147483650
