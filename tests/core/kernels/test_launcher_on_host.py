"""A second launch on NumPy arrays takes a launcher of its own, which must do all that the first launch did."""

import collections
import gc
import random
import warnings
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from runtime_rig import Gate, HostDriver, assign, increment, make_device, numbers

import anabranch as ab
from anabranch.kernels import foreign_arrays
from anabranch.runtime.scheduling import inline, tracker


class General(np.ndarray):
    """A subclass, which always goes the general way."""


@pytest.fixture(autouse=True)
def cpu():
    with ab.Context("cpu") as context:
        yield context
    context.close()


@pytest.fixture
def general(monkeypatch):
    """A list that grows with each launch that goes the general way."""
    launches, admit = [], foreign_arrays.ForeignArrays.admit
    monkeypatch.setattr(foreign_arrays.ForeignArrays, "admit", lambda self: launches.append(1) or admit(self))
    return launches


@ab.kernel
def accumulate(out, x):
    """One item, so that its result is defined however the arrays overlap."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 3 * out[i, j] + x[i, j] + 1


def random_view(chance):
    """A function that makes the same view of any 1,024 bytes."""
    shape = chance.choice([(2, 3)] * 8 + [(1, 3), (2, 1), (3, 4)])
    strides = [4 * chance.choice(steps) for steps in ([3, 3, 4, 8, -5, 0], [1, 1, 1, 2, -1, 0])]
    start, oddity = 4 * chance.randrange(100, 130), chance.randrange(24)
    strides[0] += oddity == 0
    dtype = {1: np.dtype("i4").newbyteorder(), 2: np.dtype("i4", metadata={})}.get(oddity, np.dtype("i4"))

    def view(memory):
        array = np.ndarray(shape, dtype, memory, start + (oddity == 3), strides)
        array.flags.writeable = oddity not in (4, 5)
        return array

    return view


def outcome(views, cls):
    memory = np.arange(256, dtype=np.int32)
    try:
        accumulate[1](*(view(memory).view(cls) for view in views))
    except ab.Error as error:
        return error.code, error.message, error.location, error.related, memory.tolist()
    return "done", memory.tolist()


def test_it_agrees_with_the_general_way_on_random_views(general):
    chance, seen = random.Random(0), collections.Counter()
    for _ in range(400):
        views = random_view(chance), random_view(chance)
        before = len(general)
        found = outcome(views, np.ndarray)
        seen[found[0], len(general) == before] += 1
        assert found == outcome(views, General)
    assert seen["done", True] > 40
    assert min(seen["index-out-of-range", True], seen["read-only-argument", False], seen["done", False]) > 5


class Pair(NamedTuple):
    source: object
    spare: object


@ab.kernel(tune=[{"group": 1}, {"group": 2}])
def from_pair(out, pair, shift):
    out[ab.index()] = pair.source[ab.index()] + shift


@pytest.mark.parametrize("wrap", [np.asarray, ab.asarray, ab.from_dlpack])
def test_new_arrays_of_any_length_take_it_in_tuples_and_beside_ours(general, wrap):
    for size in range(2, 12):
        out, source = np.zeros(size + 2, np.int32), np.arange(size + 2, dtype=np.int32)
        from_pair[2](out[size:], Pair(wrap(source[size:]), np.zeros(size)), shift=size)
        assert out.tolist() == [0] * size + [2 * size, 2 * size + 1]
    assert len(general) == 1


@pytest.mark.parametrize("wrap", [np.asarray, ab.from_dlpack])
def test_an_overlap_of_one_element_is_noticed(general, wrap):
    kernel = ab.kernel_from_source("def late(out, x):\n    first = x[1]\n    out[0] = 7\n    out[1] = first + x[1]")
    for start in (2, 1, 2, 1):
        memory = np.ones(4, np.int32)
        kernel[1](memory[start:][:2], wrap(memory[:2]))
        assert memory[start + 1] == (8 if start == 1 else 2)
    assert len(general) == 2


def test_a_view_of_our_own_array_aliases_it():
    kernel = ab.kernel_from_source("def late(out, x):\n    first = x[0]\n    out[0] = 7\n    out[1] = first + x[0]")
    ours = ab.ones(2, ab.int32)
    kernel[1](np.ones(2, np.int32), ours)
    kernel[1](shared := np.from_dlpack(ours), ours)
    assert shared.tolist() == [7, 8]


def test_an_array_that_warns_of_writes_is_read_only():
    increment[1, 2](np.zeros((1, 2), np.int32))
    broadcast, _ = np.broadcast_arrays(np.zeros(2, np.int32), np.zeros((1, 2)))
    with warnings.catch_warnings(action="ignore"), pytest.raises(ab.LaunchError, match="read-only"):
        increment[1, 2](broadcast)


def test_a_large_array_of_short_rows_does_not_share_code_with_another():
    for columns in (3, 3, 2, 3):
        increment[4, 2](array := np.zeros((1 << 14, columns), np.int32))
        assert array.sum() == array[:4, :2].sum() == 8


def test_a_fault_is_raised_once_at_the_launch_and_taints_what_is_ours(general):
    assign[8](ours := numbers(), host := np.ones(8, np.int32))
    with pytest.raises(IndexError) as caught:
        assign[8](ours, host[:4])
    assert caught.value.related[0][1].lineno == caught.tb.tb_lineno
    ab.synchronize()
    with pytest.raises(IndexError):
        ours.numpy()
    assign[8](ours, host)
    assert (ours.numpy().sum(), len(general) <= 1) == (8, True)


def test_a_fault_is_raised_even_if_another_wait_takes_it_first(monkeypatch):
    def submit(*args):
        original(*args)
        with pytest.raises(IndexError):
            ab.synchronize()

    kernel, host, original = increment.with_options(), np.zeros(4, np.int32), inline.submit
    kernel[4](host)
    kernel[4](host)
    monkeypatch.setattr(inline, "submit", submit)
    with pytest.raises(IndexError, match="out of"):
        kernel[5](host)


def test_an_earlier_fault_of_the_stream_or_of_its_input_is_raised():
    assign[8](host := np.ones(8, np.int32), ours := numbers())
    for stream in (ab.current_stream(), ab.Stream()):
        with stream:
            increment[9](ours)
        with pytest.raises(IndexError):
            assign[8](host, ours)
        ours[...] = 1


def test_it_is_refused_in_a_flow_and_in_a_closed_context():
    increment[8](host := np.zeros(8, np.int32))
    with pytest.raises(ab.FlowError, match="NumPy"), ab.flow():
        increment[8](host)
    with ab.Context("cpu") as context, pytest.raises(ab.ContextError, match="closed"):  # noqa: PT012
        context.close()
        increment[8](host)
    assert host.sum() == 8


@pytest.mark.parametrize("place", [ab.Stream, ab.Context])
@pytest.mark.parametrize("pending", ["writes", "reads"])
def test_it_comes_after_work_on_the_same_memory(general, place, pending):
    with make_device(HostDriver()):  # It runs nothing until it is waited for.
        assign[4](out := np.zeros(4, np.int32), host := np.zeros(4, np.int32))
        with place():
            later = ab.zeros(4, ab.int32)
            if pending == "writes":
                increment[4](ab.from_dlpack(host))
            else:
                assign[4](later, ab.from_dlpack(out))
                host += 1
        before = len(general)
        assign[4](out, host)
        assert (out.tolist(), later.numpy().tolist(), len(general)) == ([1] * 4, [0] * 4, before)


def test_after_ctrl_c_its_work_keeps_its_arrays_and_its_order(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    with make_device(HostDriver()):
        assign[4](out := np.zeros(4, np.int32), np.zeros(4, np.int32))
        gate, held = Gate(), weakref.ref(source := np.ones(4, np.int32))
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(tracker, "wait_for_mark", interrupt)
            assign[4](out, source)
        del source
        gc.collect()
        assert held() is not None
        gate.open()
        with ab.Stream():
            assert ab.asarray(out).numpy().tolist() == [1] * 4
        ab.synchronize()
        assert held() is None


def test_an_empty_array_is_not_taken_for_a_full_one():
    for _ in range(2):
        increment[1](host := np.zeros(1, np.int32))
    with pytest.raises(IndexError):
        increment[1](host[:0])
    assert host[0] == 1


def test_a_finished_launch_keeps_no_array():
    for _ in range(3):
        increment[4](host := np.zeros(4, np.int32))
        held = weakref.ref(host)
    del host
    assert held() is None


def test_elements_that_share_memory_may_still_be_written():
    for _ in range(2):
        assign[3](np.zeros(6, np.int32)[::2], np.ones(3, np.int32))
        assign[3](as_strided(one := np.zeros(1, np.int32), (3,), (0,)), np.ones(3, np.int32))
        assert one[0] == 1
