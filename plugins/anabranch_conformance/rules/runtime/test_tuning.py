"""Tuning changes no result. Each configuration here computes the same values."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

I = np.int32  # noqa: E741
PARTS = [{"PARTS": 1}, {"PARTS": 2}]


@pytest.fixture(autouse=True)
def _no_winner_is_known(monkeypatch, tmp_path):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))


def add(source, out, PARTS: ab.Const[int]):
    i = ab.index()
    amount = source[i]
    for _ in range(PARTS):
        out[i] += amount // PARTS


def test_a_kernel_that_updates_in_place_does_so_once():
    kernel, x, y = ab.kernel(add, tune=PARTS), ab.full(100, 2, I), ab.arange(100, dtype=I)
    for launches in (1, 2):
        kernel[100](x, y)
        np.testing.assert_array_equal(y.numpy(), np.arange(100) + 2 * launches)


def test_arguments_may_share_memory():
    whole, expected = ab.asarray(np.arange(0, 800, 2, dtype=I)), np.arange(0, 800, 2)
    kernel = ab.kernel(add, tune=PARTS)
    kernel[50](whole[399:299:-2], whole[398:298:-2])
    expected[398:298:-2] += expected[399:299:-2]
    kernel[150](whole[100::2], whole[100::2])
    expected[100::2] *= 2
    np.testing.assert_array_equal(whole.numpy(), expected)


def test_numpy_arguments_are_updated_once():
    kernel, y = ab.kernel(add, tune=PARTS), np.zeros(21, I)
    for launches in (1, 2):
        kernel[20](np.full(20, 4, I), y[1:])
        assert y.tolist() == [0, *[4 * launches] * 20]


def test_each_trial_of_an_atomic_kernel_starts_from_the_real_contents():
    @ab.kernel(tune=[{"group": 4}, {"group": 8}], checked=False)
    def append(count, out):
        out[ab.atomic_add(count, 0, 1)] = ab.index()

    count, out = ab.zeros(1, I), ab.zeros(64, I)
    append[64](count, out)
    assert (count.item(), sorted(out.numpy())) == (64, list(range(64)))


def test_cover_rounds_the_grid_up_for_the_group_that_is_chosen():
    @ab.kernel(tune=[{"group": (2, 2), "TILE": 2}, {"group": (4, 4), "TILE": 4}])
    def count(TILE: ab.Const[int], out):
        i, j = ab.index()
        assert ab.group_size()[0] == TILE
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j] += 1

    out = ab.zeros((5, 7), I)
    count.cover(5, 7)(out)
    count.cover(out.shape)(out=out)
    np.testing.assert_array_equal(out.numpy(), np.full((5, 7), 2))


def test_configurations_that_do_not_fit_are_passed_over(device):
    def which(out, WORDS: ab.Const[int] = 4):
        row = ab.shared(WORDS, I)
        row[ab.local_index()] = WORDS
        out[ab.index()] = row[ab.local_index()] + ab.group_size()

    too_many = 2 * device.limits.group_size
    unfit = [{"group": too_many}, {"group": 4, "WORDS": device.limits.shared_bytes}, {"group": too_many - 1}]
    out = ab.zeros(too_many, I)
    ab.kernel(which, tune=[*unfit, {"group": (2, 2)}, {"group": 2}])[too_many](out)
    assert set(out.numpy()) == {6}
    with pytest.raises(ab.UnsupportedError, match="group"):
        ab.kernel(which, tune=unfit)[too_many](out)


def test_a_fault_is_raised_once_and_by_the_real_launch():
    x, y = ab.ones(8, I), ab.zeros(8, I)
    ab.kernel(add, tune=PARTS)[9](x, y)
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert (caught.value.item, getattr(caught.value, "__notes__", [])) == (8, [])


def test_tuning_does_not_collect_an_earlier_fault():
    x, y = ab.full(8, 2, I), ab.zeros(8, I)
    ab.kernel(add)[9](x, ab.zeros(8, I), 1)
    ab.kernel(add, tune=PARTS)[8](x, y)
    with pytest.raises(ab.KernelError):
        ab.synchronize()
    assert y.numpy().tolist() == [2] * 8


def test_a_flow_records_one_launch_and_runs_nothing_early():
    kernel, y = ab.kernel(add, tune=PARTS), ab.zeros(8, I)
    with ab.flow(run=False) as flow:
        kernel[8](ab.full(8, 2, I), y)
    assert not y.numpy().any()
    flow.replay(3)
    assert y.numpy().tolist() == [6] * 8


def test_threads_may_meet_at_the_first_launch(device):
    kernel, gate = ab.kernel(add, tune=PARTS), threading.Barrier(3)
    x, y = ab.full(64, 2, I), ab.zeros(64, I)

    def launch(_):
        gate.wait(60)
        kernel[64](x, y)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(launch, range(3)))
    assert y.numpy().tolist() == [6] * 64


def test_scratch_copies_are_given_back_and_need_not_fit(device):
    context = ab.Context(device)
    x, y = ab.full(1 << 14, 2, I, device=context), ab.zeros(1 << 14, I, device=context)
    context.synchronize()
    before, kernel = context.memory().in_use, ab.kernel(add, tune=PARTS)
    kernel[8](x, y)
    context.synchronize()
    assert context.memory().in_use == before
    context.memory_limit = before
    kernel[32](x, y)
    assert y[:33].numpy().tolist() == [*[4] * 8, *[2] * 24, 0]
    context.close()
