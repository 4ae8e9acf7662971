"""llvmpipe ends every loop once a vector of items has made 65,535 iterations. Kernels pause and resume before that."""

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("webgpu")
LONG = 70_000


def count_to(out, limits):
    i = ab.index()
    state = np.uint32(i)
    for k in range(limits[i]):
        state = state * np.uint32(3) + np.uint32(k)
    out[i] = state


def counted(limits):
    states = []
    for state, limit in enumerate(limits):
        for k in range(limit):
            state = (state * 3 + k) % 2**32
        states.append(state)
    return states


def test_each_item_runs_its_loop_to_the_end():
    limits = np.array([0, LONG, 5, 3 * LONG, 1], np.int32)
    out = np.zeros(5, np.uint32)
    ab.kernel(count_to)[5](out, limits)
    assert out.tolist() == counted(limits.tolist())


def test_the_driver_does_cut_short_a_loop_that_cannot_pause(monkeypatch, tmp_path):
    """When this fails, Mesa has lifted its cap, and the other tests here prove less than they did."""
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("anabranch_webgpu.compiler.dialect.make_pausable", lambda kernel, target: (kernel, None))

    @ab.kernel
    def unpaused(out, limits):
        count_to(out, limits)

    out = np.zeros(1, np.uint32)
    unpaused[1](out, np.array([LONG], np.int32))
    assert out.tolist() != counted([LONG])


def test_items_that_are_busy_in_different_loops_at_different_times():
    @ab.kernel
    def take_turns(out, n):
        i = ab.index()
        total, weight = 0, 0.5
        for turn in range(8):
            left = n if turn == i % 8 else 1
            while left > 0:
                left -= 1
                total += turn + 1
                if total == -1:
                    break
            if i & 1:
                for _ in range(n if turn == 7 - i % 8 else 0):
                    weight += 1
        out[i] = total + int(2 * weight)

    out, n = np.zeros(20, np.int32), 20_000
    take_turns[20](out, n)
    assert out.tolist() == [36 + (n - 1) * (i % 8 + 1) + 1 + 2 * n * (i & 1) for i in range(20)]


def test_constant_loops_that_are_long_only_together():
    @ab.kernel
    def cube(out, step):
        total = 0
        for i in range(50):
            for j in range(50):
                for k in range(50):
                    total = (total ^ step) + (i == j) + k
        out[0] = total

    out = np.zeros(1, np.int32)
    cube[1](out, 0)
    assert out[0] == 2500 + 2500 * 1225


def test_no_effect_is_repeated_and_private_arrays_last():
    @ab.kernel
    def accumulate(out, events, n):
        i = ab.index()
        few, many = ab.private(3, np.int8), ab.private(100, np.uint16)
        for k in range(100):
            few[k % 3], many[k] = -1, k
        ab.atomic_add(events, 0, 1)
        for k in range(n):
            ab.atomic_add(events, 1, 1)
            few[k % 3] += 1
            many[k % 100] += i
        out[i] += few[1] + many[99]

    out, events = np.zeros(3, np.int32), np.zeros(2, np.int32)
    accumulate[3](out, events, LONG)
    assert events.tolist() == [3, 3 * LONG]
    assert out.tolist() == [int(np.int32(LONG // 3 - 1).astype(np.int8)) + 99 + 700 * i for i in range(3)]


def test_a_group_pauses_together_and_keeps_its_shared_memory():
    @ab.kernel(group=20)
    def pass_round(out, rounds, wait):
        place = ab.local_index()
        ring = ab.shared(20, np.int32)
        ring[place] = ab.index()
        for step in range(rounds):
            ab.barrier()
            value = ring[(place + 1) % 20]
            for _ in range(wait if step == 3 and ab.index() == 27 else 1):
                value += 1
            ab.barrier()
            ring[place] = value
        out[ab.index()] = ring[place]

    out, rounds = np.zeros(40, np.int32), 33_000
    pass_round[40](out, rounds, LONG)
    expected = np.arange(40) + rounds
    expected[20 + (7 + 4) % 20] += LONG - 1
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("group", [None, 4])
def test_a_fault_after_a_pause_has_its_item_and_values(group):
    @ab.kernel(group=group)
    def overrun(a, n):
        i, total = ab.index(), 0
        for k in range(n + (i == 2)):
            total += a[k]
        if group:
            total = ab.group_sum(total)
        a[i] = 0 * total

    with pytest.raises(ab.KernelError) as caught:
        overrun[4](np.zeros(LONG, np.int32), LONG)
    assert (caught.value.item, caught.value.values) == (2, (LONG, LONG))


def test_a_grid_that_the_scratch_buffer_cannot_hold_at_once():
    @ab.kernel
    def annotate(out, n):
        i, j = ab.index()
        notes = ab.private(4096, np.int32)
        notes[j] = i
        for _ in range(n if i == 69 and j == 70 else j % 3):
            notes[j] += 1
        out[i, j] = notes[j]

    out = np.zeros((70, 90), np.int32)
    annotate[out.shape](out, LONG)
    expected = np.add.outer(np.arange(70), np.arange(90) % 3)
    expected[69, 70] = 69 + LONG
    np.testing.assert_array_equal(out, expected)


def test_a_group_too_large_for_the_scratch_buffer_is_refused():
    @ab.kernel(group=1024)
    def hoard(out):
        notes = ab.private(16_000, np.int32)
        notes[out[0]] = 1
        out[ab.index()] = notes[0]

    with pytest.raises(ab.UnsupportedError, match="smaller group"):
        hoard[1024](np.zeros(1024, np.int32))
