"""One stream waits for another on a conflict, and only then."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runtime_rig import PATIENCE, Gate, assign, increment, numbers

import anabranch as ab
from anabranch.runtime.scheduling import hazards
from anabranch.runtime.scheduling.access_map import AccessMap
from anabranch.runtime.scheduling.timelines import Batch


def settled(*arrays):
    ab.synchronize()
    return arrays


def test_one_stream_needs_no_wait_and_few_marks(rig):
    a, b = numbers(), numbers()
    for _ in range(300):
        increment[8](a)
        assign[8](b, a)
    assert rig.calls["wait"] == 0
    assert rig.calls["mark"] < 25
    assert rig.calls["read"] <= rig.calls["mark"]
    assert b.numpy()[0] == 300


def test_readers_do_not_wait_for_each_other(rig):
    source, *outputs = settled(numbers(), numbers(), numbers(), numbers())
    for output in outputs:
        with ab.Stream():
            assign[8](output, source)
    assert rig.calls["wait"] == 0


def test_disjoint_slices_do_not_wait_and_overlap(rig):
    (a,) = settled(numbers(100))
    streams = [ab.Stream(), ab.Stream()]
    Gate(streams[0])
    for start in range(0, 100, 5):
        with streams[start % 2]:
            increment[5](a[start : start + 5])
    streams[1].synchronize(PATIENCE)
    assert rig.calls["wait"] == 0
    assert not streams[0].done


def test_a_chain_waits_once(rig):
    a, b, c = settled(numbers(), numbers(), numbers())
    first, second = ab.Stream(), ab.Stream()
    with first:
        increment[8](a)
        increment[8](b)
    with second:
        for _ in range(5):
            assign[8](c, b)
            assign[8](c, a)
            increment[8](a)
        assert c.numpy()[0] == 5
    assert rig.calls["wait"] == 1


def test_finished_work_is_not_waited_for(rig):
    a = numbers()
    ab.current_stream().synchronize()
    with ab.Stream():
        increment[8](a)
    assert rig.calls["wait"] == 0


def test_a_wait_covers_the_conflict_and_not_what_came_after(rig):
    a, b = settled(numbers(), numbers())
    with ab.Stream() as first:
        increment[8](a)
        increment[8](b)
        Gate()
        increment[8](b)
    with ab.Stream() as second:
        increment[8](a)
    second.synchronize(PATIENCE)
    assert not first.done


def read_after_write():
    (a,) = settled(numbers())
    with ab.Stream():
        increment[8](a)
    return a.numpy()[0] == 1


def write_after_read():
    a, b = settled(numbers(), numbers())
    with ab.Stream():
        assign[8](b, a)
    a[...] = 7
    a.numpy()
    ab.synchronize()
    return b.numpy()[0] == 0


def write_after_write():
    (a,) = settled(numbers())
    with ab.Stream():
        a[...] = 1
    a[...] = 2
    ab.current_stream().synchronize()
    ab.synchronize()
    return a.numpy()[0] == 2


def reuse_of_freed_memory():
    a, b = settled(numbers(), numbers())
    with ab.Stream():
        assign[8](b, a)
        del a
        again = ab.empty(8, ab.int32)
    again[...] = 7
    again.numpy()
    ab.synchronize()
    return b.numpy()[0] == 0


@pytest.mark.parametrize("rule", [read_after_write, write_after_read, write_after_write, reuse_of_freed_memory])
def test_each_rule_is_needed_and_enough(rig, monkeypatch, rule):
    assert rule()
    off = (lambda accesses: AccessMap()) if rule is reuse_of_freed_memory else (lambda segment: ())
    monkeypatch.setattr(hazards, rule.__name__, off)
    assert not rule()


def test_a_new_array_does_not_queue_behind_another_streams_use_of_freed_memory(rig):
    a, b = settled(numbers(), numbers())
    with ab.Stream() as slow:
        Gate()
        assign[8](b, a)
    del a
    assert ab.full(8, 7, ab.int32).numpy()[0] == 7
    assert not slow.done


def test_imports_of_the_same_memory_are_ordered(host_rig):
    host = np.zeros(8, np.int32)
    whole, tail, out = ab.from_dlpack(host), ab.from_dlpack(host[4:]), numbers(4)
    with ab.Stream():
        increment[8](whole)
    assign[4](out, tail)
    assert out.numpy().tolist() == [1] * 4


def test_a_numpy_argument_over_an_exported_array_comes_after_its_pending_work(host_rig):
    a = numbers()
    host = np.from_dlpack(a)
    with ab.Stream():
        a[...] = 5
    increment[4](host[2:6])
    assert host.tolist() == [5, 5, 6, 6, 6, 6, 5, 5]


@pytest.mark.parametrize("dtype", [np.int32, np.int64], ids=["borrowed", "converted"])
def test_a_copy_from_host_memory_follows_a_copy_into_it(rig, dtype):
    a, b = settled(numbers(), ab.zeros(8, dtype))
    host = np.zeros(8, np.int32)
    with ab.Stream():
        ab.copy(host, a)
    with ab.Stream():
        ab.copy(b, host)
        assert b.numpy().tolist() == list(range(8))


@pytest.mark.parametrize("step", [1, -1], ids=["borrowed", "rearranged"])
def test_a_copy_into_host_memory_follows_a_copy_from_it(rig, step):
    a, b = settled(numbers(), ab.zeros(8, ab.int32))
    host = np.full(8, 5, np.int32)
    with ab.Stream():
        ab.copy(b, host)
    with ab.Stream():
        ab.copy(host[::step], a).synchronize()
    assert b.numpy().tolist() == [5] * 8
    assert host[::step].tolist() == list(range(8))


def test_copies_through_disjoint_host_memory_do_not_wait(rig):
    a, b = settled(numbers(), numbers())
    host = np.zeros((2, 8), np.int32)
    for row, array in enumerate((a, b)):
        with ab.Stream():
            ab.copy(host[row], array)
    assert rig.calls["wait"] == 0


def test_a_copy_from_an_exported_array_follows_its_pending_work(host_rig):
    a, b = settled(numbers(), numbers())
    shared = np.from_dlpack(a)
    with ab.Stream():
        increment[8](a)
    with ab.Stream():
        ab.copy(b, shared)
        assert b.numpy().tolist() == list(range(1, 9))


@given(
    st.lists(st.tuples(st.sampled_from("rrwd"), st.integers(0, 2), st.integers(0, 60), st.integers(1, 20)), max_size=80)
)
def test_the_access_map_agrees_with_a_record_of_each_byte(steps):
    accesses, timelines = AccessMap(), [object() for _ in range(3)]
    writers, readers, batches = [None] * 80, [{} for _ in range(80)], []
    for action, which, start, length in steps:
        if action == "d":
            for batch in batches:
                batch.done |= batch.timeline is timelines[which]
            continue
        batches.append(batch := Batch(timelines[which], which, len(batches), 0))
        (accesses.note_write if action == "w" else accesses.note_read)(start, start + length, batch)
        for byte in range(start, start + length):
            writers[byte] = batch if action == "w" else writers[byte]
            readers[byte] = {} if action == "w" else {**readers[byte], which: batch}

    def live(found):
        return {batch for batch in found if batch is not None and not batch.done}

    for byte in range(80):
        segments = accesses.overlapping(byte, byte + 1)
        assert len(segments) <= 1
        assert live(segment.writer for segment in segments) == live([writers[byte]])
        assert live(reader for segment in segments for reader in segment.readers) == live(readers[byte].values())
