"""Shapes of work that a backend may treat specially, and that generated kernels are too small to reach."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.support.capabilities import require_dtypes

pytestmark = pytest.mark.usefixtures("device")


def numbers(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)


def launched(kernel, grid, *args):
    """Returns the arrays as the launch leaves them."""
    held = [ab.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    kernel[grid](*held)
    return [arg.numpy() for arg in held if isinstance(arg, ab.Array)]


@ab.kernel
def running_sums(first, a, out, totals):
    i = ab.index()
    total = 0
    if i % 5 != 3:
        for k in range(first, a.shape[1]):
            total += int(a[i, k])
            out[i, k] = total
    totals[i] = total


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_each_item_walks_its_own_row(device, dtype):
    require_dtypes(device, dtype)
    for first, shape in [(0, (150, 37)), (3, (70, 64)), (0, (64, 1)), (9, (65, 5))]:
        a, before = numbers(shape, dtype), numbers(shape, dtype, seed=1)
        _, out, totals = launched(running_sums, len(a), first, a, before, np.zeros(len(a), np.int32))
        walked, expected = np.arange(len(a)) % 5 != 3, before.copy()
        expected[walked, first:] = np.cumsum(a[walked, first:].astype(np.int64), axis=1).astype(dtype)
        np.testing.assert_array_equal(out, expected)
        np.testing.assert_array_equal(totals, a[:, first:].astype(np.int64).sum(axis=1) * walked)


@ab.kernel
def double_rows(a):
    i = ab.index()
    for k in range(a.shape[1]):
        a[i, k] = 2 * a[i, k] + k


@ab.kernel
def accumulate_rows(a):
    i = ab.index()
    for k in range(1, a.shape[1]):
        a[i, k] += a[i, k - 1]


def test_a_row_is_updated_in_place():
    a = numbers((130, 41), np.int32)
    np.testing.assert_array_equal(launched(double_rows, len(a), a)[0], 2 * a + np.arange(41))


def test_a_walk_reads_what_its_last_pass_wrote():
    a = numbers((130, 41), np.int32)
    np.testing.assert_array_equal(launched(accumulate_rows, len(a), a)[0], np.cumsum(a, axis=1))


@ab.kernel
def reverse_channels(pixels, out):
    i = ab.index()
    channels = pixels.shape[1]
    for channel in range(channels):
        if channel == 0 or pixels[i, 0] < 90:
            out[i, channel] = pixels[i, channels - 1 - channel]


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 3), (np.float32, 2), (np.int16, 4), (np.float64, 7)])
def test_many_short_rows_with_an_item_for_each(device, dtype, channels):
    require_dtypes(device, dtype)
    pixels = numbers((33001 // channels, channels), dtype)
    before = numbers(pixels.shape, dtype, seed=1)
    written = (pixels[:, :1] < 90) | (np.arange(channels) == 0)
    _, out = launched(reverse_channels, len(pixels), pixels, before)
    np.testing.assert_array_equal(out, np.where(written, pixels[:, ::-1], before))


@ab.kernel
def shift_channels(a, gains, out):
    plane, i, j = ab.index()
    out[plane, i, j] += a[plane, i - 1, j] * gains[j] + i


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_many_short_rows_with_an_item_for_each_element(channels):
    a = numbers((2, 16501 // channels, channels), np.int32)
    gains, before = numbers(channels, np.int32), numbers(a.shape, np.int32, seed=1)
    *_, out = launched(shift_channels, a.shape, a, gains, before)
    np.testing.assert_array_equal(out, before + np.roll(a, 1, axis=1) * gains + np.arange(a.shape[1])[:, None])


def test_a_fault_among_many_short_rows_names_its_item():
    a = ab.zeros((1, 11000, 3), np.int32)
    shift_channels[1, 11001, 3](a, ab.zeros(3, np.int32), ab.zeros_like(a))
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert caught.value.item[:2] == (0, 11000)
    assert caught.value.values == (11000, 11000)


def test_a_kernel_that_met_short_rows_still_takes_other_shapes():
    for shape in [(11000, 3), (11000, 4), (50, 3), (50, 20), (11000, 3)]:
        a = numbers(shape, np.int32)
        np.testing.assert_array_equal(launched(double_rows, len(a), a)[0], 2 * a + np.arange(shape[1]))


@ab.kernel
def stir_some(values, out, count):
    i = ab.index()
    if values[i] == 7:
        total = i % 100
        for k in range(40):
            total = (total * 5 + k) % 1009 % 503
        out[i] = total % 100
        ab.atomic_add(count, 0, 1)


@pytest.mark.parametrize("dtype", [pytest.param(np.uint8, marks=pytest.mark.needs("small-ints")), np.int32])
def test_a_costly_branch_that_few_items_take_and_then_many(dtype):
    values = np.random.default_rng(0).integers(0, 60, 20_011).astype(dtype)
    values[9_000:9_500] = values[-3:] = 7
    out, count, total = np.zeros_like(values), np.zeros(1, np.int32), np.arange(values.size) % 100
    stir_some[values.size](values, out, count)
    for k in range(40):
        total = (total * 5 + k) % 1009 % 503
    np.testing.assert_array_equal(out, np.where(values == 7, total % 100, 0))
    assert count[0] == np.count_nonzero(values == 7)


@ab.kernel
def add_turned(a, b, out):
    plane, i, j = ab.index()
    out[plane, i, j] += a[plane, j, i] - b[i, j]


@pytest.mark.parametrize("shape", [(2, 131, 203), (3, 1, 9001), (1, 700, 17), (1, 5, 65)])
def test_items_that_go_down_columns_each_run_once(shape):
    planes, h, w = shape
    a, b, before = numbers((planes, w, h), np.int32), numbers((w, h), np.int32, 1), numbers(shape, np.int32, 2)
    *_, out = launched(add_turned, shape, a, ab.asarray(b).T, before)
    np.testing.assert_array_equal(out, before + a.transpose(0, 2, 1) - b.T)
