"""Races and reads of unset memory, in real kernels."""

import re

import numpy as np
import pytest

import anabranch as ab


@pytest.fixture(autouse=True)
def on_sim():
    with ab.device("sim"):
        yield
        ab.synchronize()


def found(code):
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert caught.value.code == code, caught.value
    return caught.value


@ab.kernel
def shift(image):
    row, column = ab.index()
    value = image[row, column + 1]
    image[row, column] = value


@ab.kernel(group=8)
def reverse(x, out, wait: ab.Const[bool]):
    tile = ab.shared(8, ab.float64)
    k = ab.local_index()
    tile[k] = x[ab.index()]
    if wait:
        ab.barrier()
    out[ab.index()] = tile[7 - k]


@ab.kernel
def assign(out, x):
    out[ab.index()] = x[ab.index()]


def test_a_race_names_both_items_both_lines_and_the_element():
    shift[1, 2](ab.zeros((4, 3))[2:])
    error = found("race")
    assert (error.item, error.values) == ((0, 1), (0, 1))
    assert re.match(r"race on image\[0, 1\]: item \(0, 1\) writes it .* item \(0, 0\) reads it", error.message)
    assert error.location.text.startswith("image[row, column]")
    for line in ("image[row, column] = value", "value = image[row, column + 1]", "shift[1, 2]("):
        assert line in str(error)


def test_a_missing_barrier_is_a_race_on_shared_memory():
    x, out = ab.arange(32.0), ab.empty(32)
    reverse[32](x, out, False)
    assert "ab.barrier()" in found("race").hint
    reverse[32](x, out, True)
    np.testing.assert_array_equal(out.numpy(), np.arange(32.0).reshape(4, 8)[:, ::-1].ravel())


def test_a_barrier_orders_a_group_but_not_two():
    @ab.kernel(group=4)
    def neighbour(x, out, distance):
        i = ab.index()
        x[i] = i
        ab.barrier()
        out[i] = x[i ^ distance]

    x, out = ab.zeros(8), ab.zeros(8)
    neighbour[8](x, out, 1)
    assert out.numpy().tolist() == [1, 0, 3, 2, 5, 4, 7, 6]
    neighbour[8](x, out, 4)
    assert "different groups" in found("race").note


def test_a_race_between_the_first_and_last_of_many_items():
    @ab.kernel
    def ends(x):
        i = ab.index()
        x[i % len(x)] = i

    ends[200_001](ab.zeros(200_000))
    assert {"0", "200000"} == set(re.findall(r"item (\d+)", found("race").message))


def test_overlapping_arguments_race_only_where_items_meet():
    x = ab.arange(10.0)
    assign[10](x, x)
    assign[5](x[::2], x[1::2])
    assert x.numpy().tolist() == [1, 1, 3, 3, 5, 5, 7, 7, 9, 9]
    assign[9](x[1:], x[:-1])
    found("race")


def test_stores_race_only_if_their_bits_differ():
    @ab.kernel
    def flag(out, x):
        out[0] = x[ab.index()]

    out = ab.zeros(1)
    flag[3](out, ab.full(3, np.nan))
    assert np.isnan(out.item())
    flag[3](out, ab.asarray([0.0, -0.0, 0.0]))
    found("race")


def test_atomics_race_only_with_plain_accesses():
    @ab.kernel
    def count(total, slots, peek):
        slots[ab.atomic_add(total, 0, 1)] = ab.index()
        if peek and ab.index() == 5:
            slots[-1] = total[0]

    slots = ab.empty(101, ab.int64)
    count[100](ab.zeros(1, ab.int64), slots, False)
    assert sorted(slots[:100].numpy()) == list(range(100))
    count[100](ab.zeros(1, ab.int64), slots, True)
    assert "atomically updates" in found("race").message


def test_a_contended_compare_and_swap_loop_is_no_race():
    @ab.kernel
    def add(total):
        seen = ab.atomic_add(total, 0, 0)
        while True:
            old = ab.atomic_cas(total, 0, seen, seen + ab.index())
            if old == seen:
                break
            seen = old

    total = ab.zeros(1, ab.int64)
    add[1000](total)
    assert total.item() == sum(range(1000))


@pytest.mark.parametrize("checked", [True, False])
def test_findings_reach_the_waiter_from_flows_and_unchecked_kernels(checked):
    with ab.flow(run=False) as flow:
        shift.with_options(checked=checked)[2, 2](ab.zeros((2, 3)))
    for _ in range(2):
        flow.replay(times=3)
        found("race")


@pytest.mark.parametrize("index", [8, -9, 1 << 40])
def test_an_unchecked_access_out_of_range_is_reported(index):
    @ab.kernel(checked=False)
    def poke(x, k):
        x[k] = 1

    poke[1](ab.zeros(8), index)
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert caught.value.location.text.startswith("x[k]")


def test_an_unset_element_stays_unset_through_copies_and_read_backs():
    x = ab.empty((3, 4))
    x[:2] = 1.0
    x[2, :3] = np.arange(3.0)
    assert x[:, ::-1].numpy()[0].tolist() == [1, 1, 1, 1]
    for source, last in ((x, 11), (x.copy(), 11), (x.T.copy(), 11), (x[::-1].copy(), 3)):
        assign[12](ab.empty(12), source.reshape(12))
        assert found("unset-read").message.startswith(f"item {last} reads x[{last}]")


def test_recycled_memory_is_unset():
    with ab.Context("sim") as context:
        out, old = ab.empty(100), ab.ones(100)
        context.synchronize()
        del old
        new = ab.empty(100)
        assert new.numpy()[0] == 1, "the pool must have handed the same memory out again"
        assign[100](out, new)
        found("unset-read")


def test_shared_and_private_memory_start_unset_in_every_group():
    @ab.kernel(group=2)
    def forgetful(out, shared):
        tile, own = ab.shared(2, ab.int32), ab.private((2, 2), ab.int32)
        if ab.group_index() == 0:
            tile[ab.local_index()] = 1
            own[1, 0] = 1
        out[ab.index()] = tile[ab.local_index()] if shared else own[1, 0]

    forgetful[4](ab.empty(4), True)
    assert re.match(r"item [23] reads tile\[[01]\]", found("unset-read").message)
    forgetful[4](ab.empty(4), False)
    assert re.match(r"item [23] reads own\[1, 0\]", found("unset-read").message)


def test_an_atomic_on_unset_memory_is_reported():
    @ab.kernel
    def count(total):
        ab.atomic_add(total, 0, 1)

    count[4](ab.empty(1, ab.int32))
    assert "total[0]" in found("unset-read").message


def test_a_fault_in_a_group_is_not_mistaken_for_what_follows_from_it():
    reverse[16](ab.zeros(15), ab.empty(16), True)
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert (caught.value.item, caught.value.values) == (15, (15, 15))
