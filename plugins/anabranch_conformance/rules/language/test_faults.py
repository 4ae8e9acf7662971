"""A fault names its line, item and values, stops that item alone, and leaves the device usable."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.comparing import read_after_fault
from anabranch_conformance.probing import ROW, faulting_line

pytestmark = pytest.mark.usefixtures("device")

TABLE = (10, 20, 30)
CULPRITS = (0, 37, 64, ROW - 1)


def fault_of(kernel, grid, *arguments):
    with pytest.raises(ab.KernelError) as caught:  # noqa: PT012
        kernel[grid](*arguments)
        ab.synchronize()
    return caught.value


def load(x, n):
    return x[n]


def store(x, n):
    if n != 1:
        x[n] = 99
    return 0


def atomic(x, n):
    return ab.atomic_or(x, n, 0) * 0


def table(x, n):
    return TABLE[n]


def private(x, n):
    cells = ab.private(2, ab.int32)
    cells[0], cells[1] = 1, 2
    return cells[n]


def unused_load(x, n):
    x[n]
    return 0


def floor_division(x, n):
    return 7 // n


def remainder(x, n):
    return 7 % n


def power(x, n):
    return 2**n


def range_step(x, n):
    for _ in range(0, 3, n):
        pass
    return 0


def assertion(x, n):
    assert n > 0, "n must be positive"
    return 0


@pytest.mark.parametrize(
    ("operation", "bad_values", "text"),
    [
        (load, (5, -6, 2**31 - 1, -(2**31)), "x[n]"),
        (store, (5, -6), "x[n] = 99"),
        (atomic, (5, -6), "atomic_or"),
        (table, (3, -4), "TABLE[n]"),
        (private, (2, -3), "cells[n]"),
        (unused_load, (5,), "x[n]"),
        (floor_division, (0,), "7 // n"),
        (remainder, (0,), "7 % n"),
        (power, (-1,), "2**n"),
        (range_step, (0,), "range(0, 3, n)"),
        (assertion, (0,), "assert n > 0"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fault_stops_its_item_and_no_other(operation, bad_values, text):
    @ab.kernel
    def run(progress, x, operands):
        i = ab.index()
        progress[i] = 1
        operation(x, operands[i])
        progress[i] = 2

    padded = ab.zeros(15, ab.int32)
    for culprit, bad in zip(CULPRITS, bad_values * 4, strict=False):
        progress, operands = ab.zeros(ROW, ab.int32), np.ones(ROW, np.int32)
        operands[culprit] = bad
        fault = fault_of(run, ROW, progress, padded[5:10], ab.asarray(operands))
        assert text in faulting_line(fault)
        assert fault.item == culprit
        assert bad == 0 or bad in fault.values
        assert read_after_fault(progress).tolist() == [2 - (i == culprit) for i in range(ROW)]
        assert not read_after_fault(padded).any()
    run[ROW](progress, padded[5:10], ab.ones(ROW, ab.int32))
    assert set(progress.numpy().tolist()) == {2}


@pytest.mark.needs("int64")
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_an_index_is_checked_in_all_its_64_bits(dtype):
    @ab.kernel
    def gather(out, x, at):
        i = ab.index()
        out[i] = x[at[i]]

    extremes = (2**64 - 1, 2**63) if dtype == "uint64" else (-(2**32), -(2**63))
    for bad in (2**32, 2**32 + 1, 2**62, *extremes):
        at = np.zeros(ROW, dtype)
        at[40] = bad
        fault = fault_of(gather, ROW, ab.zeros(ROW, ab.int32), ab.zeros(4, ab.int32), ab.asarray(at))
        assert (fault.item, bad in fault.values) == (40, True)


def test_each_axis_is_checked_apart_and_the_item_is_a_tuple():
    @ab.kernel
    def shift(out, x):
        i, j, k = ab.index()
        out[i, j, k] = x[i, j, k + (i == 1 and j == 0)]

    out = ab.zeros((3, 2, 70), ab.int32)
    fault = fault_of(shift, out.shape, out, ab.ones(out.shape, ab.int32))
    assert (fault.item, 70 in fault.values) == ((1, 0, 69), True)
    assert np.argwhere(read_after_fault(out) == 0).tolist() == [[1, 0, 69]]


def test_a_grid_larger_than_its_array():
    @ab.kernel
    def fill(out):
        out[ab.index()] = 1

    for length in (0, 1, 63, 64, ROW - 1):
        padded = ab.zeros(2 * ROW, ab.int32)
        fault = fault_of(fill, ROW, padded[:length])
        assert length <= fault.item < ROW
        assert fault.item in fault.values
        assert read_after_fault(padded).tolist() == [1] * length + [0] * (2 * ROW - length)


def test_stores_before_a_fault_in_a_loop_stay():
    @ab.kernel
    def prefix(out, x):
        i = ab.index()
        for k in range(4):
            out[i] += x[i + k]

    out = ab.zeros(ROW, ab.int32)
    assert fault_of(prefix, ROW, out, ab.ones(ROW, ab.int32)).item >= ROW - 3
    assert read_after_fault(out).tolist() == [4] * (ROW - 3) + [3, 2, 1]


def test_the_first_fault_of_an_item_is_the_one_reported():
    @ab.kernel
    def run(out, n):
        first = 1 // n
        out[100] = first

    assert faulting_line(fault_of(run, 1, ab.zeros(1, ab.int32), 0)) == "first = 1 // n"


def test_a_fault_ends_a_loop_that_only_it_could_end():
    @ab.kernel
    def search(out, x):
        i = ab.index()
        k = i
        while x[k] == 0:
            k += 1
        out[i] = k

    assert ROW in fault_of(search, ROW, ab.zeros(ROW, ab.int32), ab.zeros(ROW, ab.int32)).values


def test_code_that_does_not_run_does_not_fault():
    @ab.kernel
    def run(out, empty, zero):
        i = ab.index()
        if out[i] > 0:
            out[i] = empty[0] + 1 // zero
        for _ in range(zero):
            out[i] = empty[i]
        out[i] = 5 if zero == 0 else i % zero

    out = ab.zeros(ROW, ab.int32)
    run[ROW](out, ab.zeros(0, ab.int32), 0)
    assert set(out.numpy().tolist()) == {5}


def test_a_fault_shows_its_message_and_the_launch():
    @ab.kernel
    def run(n):
        assert n > 0, "n must be positive"

    text = str(fault_of(run, 1, 0))
    assert "n must be positive" in text
    assert "kernel[grid](*arguments)" in text


def test_what_a_faulted_launch_wrote_cannot_be_read_until_it_is_written_again():
    @ab.kernel
    def copy(out, x):
        out[ab.index()] = x[ab.index()]

    out, x = ab.zeros(4, ab.int32), ab.ones(3, ab.int32)
    fault_of(copy, 4, out, x)
    ab.synchronize()
    assert x.numpy().tolist() == [1, 1, 1]
    with pytest.raises(ab.KernelError):
        out.numpy()
    out[...] = 2
    assert out.numpy().tolist() == [2] * 4


def test_a_fault_in_a_group_does_not_hang_its_barriers():
    @ab.kernel(group=16)
    def rotate(out, divisors):
        i, local = ab.index(), ab.local_index()
        ring = ab.shared(16, ab.int32)
        ring[local] = -1
        for turn in range(3):
            ab.barrier()
            ring[local] = 12 // (divisors[i] - turn)
            ab.barrier()
            out[i] += ring[local - 1]

    divisors = np.full(48, 4, np.int32)
    divisors[21] = 1
    out = ab.zeros(48, ab.int32)
    fault = fault_of(rotate, 48, out, ab.asarray(divisors))
    assert (fault.item, "12 //" in faulting_line(fault)) == (21, True)
    found = read_after_fault(out)
    assert set(found[:16]) | set(found[32:]) == {13}
    assert found[21] == 3
    assert found[16:32].min() >= 3  # The rest of its group may stop early.


def test_a_fault_in_a_group_does_not_hang_a_loop_that_the_group_steers():
    @ab.kernel(group=16)
    def count_down(out, x):
        i = ab.index()
        left = 3
        while ab.group_max(left) > 0:
            left -= x[i]
        out[i] = 1

    for length in (47, 32):
        out = ab.zeros(48, ab.int32)
        assert fault_of(count_down, 48, out, ab.ones(length, ab.int32)).item >= length
        found = read_after_fault(out)
        assert found[:32].all()
        assert not found[length:].any()


def test_a_whole_group_that_faults_on_the_bound_of_its_loop():
    @ab.kernel(group=8)
    def repeat(out, trips):
        for _ in range(trips[ab.group_index()]):
            ab.barrier()
            out[ab.index()] += 1

    out = ab.zeros(24, ab.int32)
    assert fault_of(repeat, 24, out, ab.full(2, 3, ab.int32)).item >= 16
    assert read_after_fault(out).tolist() == [3] * 16 + [0] * 8
