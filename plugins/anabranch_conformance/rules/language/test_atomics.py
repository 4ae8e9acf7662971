"""Atomics on arguments and on shared arrays. Items that hit one address all count, also within one vector."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import refusal
from anabranch_conformance.support.capabilities import require, require_dtypes

pytestmark = pytest.mark.usefixtures("device")

ITEMS, BINS = 600, 5


@pytest.fixture(params=["int32", "uint32", "int64", "uint64", "float32", "float64"])
def dtype(request, device):
    require_dtypes(device, request.param)
    if request.param.endswith("64"):
        require(device, "atomics64")
    return np.dtype(request.param)


def operands(dtype):
    """Returns integers that use all their bits, or small whole floats, whose sums do not depend on the order."""
    random = np.random.default_rng(0)
    if dtype.kind == "f":
        return random.integers(-999, 999, ITEMS).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, ITEMS, dtype)


def combine_numbers(cells, at, value):
    ab.atomic_add(cells, (0, at), value)
    ab.atomic_min(cells, (1, at), value)
    ab.atomic_max(cells[2], at - BINS, value)


def combine_integers(cells, at, value):
    combine_numbers(cells, at, value)
    bit = cells.dtype.type(1) << (value & 63)
    ab.atomic_and(cells, (3, at), ~bit)
    ab.atomic_or(cells, (4, at), bit)
    ab.atomic_xor(cells, (5, at), value)


def combined(start, bins, values):
    cells = start.copy()
    updates = [(np.add, values), (np.minimum, values), (np.maximum, values)]
    if values.dtype.kind != "f":
        bits = values.dtype.type(1) << (values & 63)
        updates += [(np.bitwise_and, ~bits), (np.bitwise_or, bits), (np.bitwise_xor, values)]
    for row, (ufunc, operand) in enumerate(updates):
        ufunc.at(cells[row], bins, operand)
    return cells


def test_commutative_atomics_on_arguments_and_shared_arrays(dtype):
    combine, kind = combine_numbers if dtype.kind == "f" else combine_integers, dtype.type

    @ab.kernel(group=60)
    def run(whole, per_group, bins, values):
        i, local, group = ab.index(), ab.local_index(), ab.group_index()
        cells = ab.shared((6, BINS), kind)
        if local < 6 * BINS:
            cells[local // BINS, local % BINS] = per_group[group, local // BINS, local % BINS]
        ab.barrier()
        combine(whole, bins[i], values[i])
        combine(cells, bins[i], values[i])
        ab.barrier()
        if local < 6 * BINS:
            per_group[group, local // BINS, local % BINS] = cells[local // BINS, local % BINS]

    values, bins = operands(dtype), np.random.default_rng(1).integers(0, BINS, ITEMS, np.int32)
    start = values[: 6 * BINS].reshape(6, BINS)
    whole, per_group = start.copy(), np.tile(start, (ITEMS // 60, 1, 1))
    run[ITEMS](whole, per_group, bins, values)
    np.testing.assert_array_equal(whole, combined(start, bins, values))
    groups = zip(bins.reshape(-1, 60), values.reshape(-1, 60), strict=True)
    np.testing.assert_array_equal(per_group, [combined(start, *group) for group in groups])


def test_items_that_meet_at_one_address_each_get_another_old_value(dtype):
    @ab.kernel
    def meet(cells, old):
        i = ab.index()
        old[0, i] = ab.atomic_add(cells, 0, 1)
        old[1, i] = ab.atomic_exchange(cells, 1, i + 1)
        old[2, i] = ab.atomic_cas(cells, 2, 0, i + 1)

    cells, old = np.zeros(3, dtype), np.zeros((3, ITEMS), dtype)
    meet[ITEMS](cells, old)
    assert sorted([*old[0], cells[0]]) == sorted([*old[1], cells[1]]) == list(range(ITEMS + 1))
    assert old[2].tolist() == [0 if i + 1 == cells[2] else cells[2] for i in range(ITEMS)]
    assert cells[2] > 0


def test_each_atomic_returns_the_old_value():
    @ab.kernel
    def chain(cells, old):
        i = ab.index()
        old[i, 0] = ab.atomic_add(cells, i, 5)
        old[i, 1] = ab.atomic_min(cells, i, 7)
        old[i, 2] = ab.atomic_max(cells, i, 14)
        old[i, 3] = ab.atomic_and(cells, i, 7)
        old[i, 4] = ab.atomic_or(cells, i, 3)
        old[i, 5] = ab.atomic_xor(cells, i, 9)
        old[i, 6] = ab.atomic_cas(cells, i, 13, 1)
        old[i, 7] = ab.atomic_cas(cells, i, 14, 2)
        old[i, 8] = cells[i]

    old = np.zeros((70, 9), np.int32)
    chain[70](np.full(70, 10, np.int32), old)
    np.testing.assert_array_equal(old, [[10, 15, 7, 14, 6, 7, 14, 14, 2]] * 70)


@pytest.mark.needs("ieee-specials")
@pytest.mark.parametrize("dtype", ["float32", "float64"], indirect=True)
def test_a_minimum_or_maximum_never_stores_a_nan_and_never_replaces_one(dtype):
    def extremes(cells, value):
        for at in range(3):
            ab.atomic_min(cells, (0, at), value if at < 2 else np.nan)
            ab.atomic_max(cells, (1, at), value if at < 2 else -np.nan)

    @ab.kernel
    def alone(cells, values):
        extremes(cells, values[ab.index()])

    @ab.kernel(group=ITEMS // 10)
    def grouped(start, out, old, values):
        local, cells = ab.local_index(), ab.shared((2, 3), start.dtype)
        if local < 6:
            cells[local // 3, local % 3] = start[local // 3, local % 3]
        ab.barrier()
        extremes(cells, values[local])
        old[0, local], old[1, local] = ab.atomic_min(cells, (0, 1), local), ab.atomic_max(cells, (1, 2), values[0])
        ab.barrier()
        if local < 6:
            out[local // 3, local % 3] = cells[local // 3, local % 3]

    def expected(values):
        return [[np.nanmin(values), np.nan, 5], [np.nanmax(values), np.nan, 5]]

    values, start = operands(dtype), np.array([[0, np.nan, 5], [0, -np.nan, 5]], dtype)
    values[::3], values[1::7] = np.nan, -np.nan
    alone[ITEMS](cells := start.copy(), values)
    np.testing.assert_array_equal(cells, expected(values))
    old = np.zeros((2, ITEMS // 10), dtype)
    grouped[ITEMS // 10](start, cells, old, values)
    np.testing.assert_array_equal(cells, expected(values[: ITEMS // 10]))
    np.testing.assert_array_equal(old.T, [[np.nan, 5]] * (ITEMS // 10))


def test_only_the_items_that_reach_an_atomic_count():
    @ab.kernel
    def compact(kept, count, x):
        i = ab.index()
        for _ in range(x[i] % 3):
            kept[ab.atomic_add(count, 0, 1)] = x[i]

    x = np.arange(ITEMS + 1, dtype=np.int32)
    kept, count = np.zeros(ITEMS, np.int32), np.zeros(1, np.int32)
    compact[x.size](kept, count, x)
    assert count[0] == ITEMS
    np.testing.assert_array_equal(np.sort(kept), np.repeat(x, x % 3))


def test_a_compare_and_swap_loop():
    @ab.kernel
    def multiply(product):
        seen, assumed = np.uint32(1), np.uint32(0)
        while seen != assumed:
            assumed = seen
            seen = ab.atomic_cas(product, 0, assumed, assumed * 3)

    product = np.ones(1, np.uint32)
    multiply[200](product)
    assert product[0] == pow(3, 200, 2**32)


def test_no_update_is_lost_under_contention():
    @ab.kernel
    def count(whole, real):
        i = ab.index()
        ab.atomic_add(whole, i % 2, 1)
        ab.atomic_add(real, 0, 1)

    whole, real = np.zeros(2, np.int32), np.zeros(1, np.float32)
    count[100_001](whole, real)
    assert (whole.tolist(), real[0]) == ([50_001, 50_000], 100_001)


@pytest.mark.needs("small-ints")
@pytest.mark.parametrize(
    "body",
    ["ab.atomic_add(small, 0, 1)  # here", "ab.atomic_xor(real, 0, 1)  # here", "ab.atomic_add(i, 0, 1)  # here"],
)
def test_an_atomic_on_the_wrong_kind_of_array_is_refused(body):
    refusal(body, small=np.int16(0), real=np.float32(0))
