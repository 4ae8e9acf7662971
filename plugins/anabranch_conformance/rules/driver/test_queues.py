"""Queues run in order, and marks tell how far they are. These rules call the driver directly, and need no kernel."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from anabranch import spi
from anabranch_conformance.support.bare_driver import random_bytes, wait_for

SIZE = 4096
ROUNDS = range(1, 5)
"""A race may go the right way by luck, so each rule has several tries."""


@pytest.fixture
def buffer(bare):
    return bare.buffer_with(np.zeros(SIZE, np.uint8))


def marked_read(bare, queue, buffer, seed, **options):
    """Returns a mark behind slow work, and a check that all of that work is done."""
    bare.keep_busy(queue)
    bare.write(queue, buffer, 0, random_bytes(SIZE, seed))
    found = bare.read(queue, buffer, 0, SIZE)
    return queue.mark(spi.MarkOptions(**options)), lambda: np.array_equal(found, random_bytes(SIZE, seed))


@pytest.mark.parametrize("priority", [0, 1, -1])
def test_a_queue_runs_its_work_in_order(bare, buffer, priority):
    queue, other, reads = bare.queue(priority=priority), bare.allocate(SIZE), []
    bare.keep_busy(queue)
    for seed in ROUNDS:
        bare.write(queue, buffer, 0, random_bytes(SIZE, seed))
        queue.copy(other, 0, buffer, 0, SIZE)
        reads.append(bare.read(queue, other, 0, SIZE))
    bare.finish(queue)
    np.testing.assert_array_equal(reads, [random_bytes(SIZE, seed) for seed in ROUNDS])


@pytest.mark.parametrize("blocking", [False, True])
def test_a_mark_is_not_reached_before_its_work_is_done(bare, buffer, blocking):
    for seed in ROUNDS:
        mark, is_done = marked_read(bare, bare.first, buffer, seed, blocking=blocking)
        wait_for(mark)
        assert is_done()


def test_polling_alone_reaches_a_mark_and_not_too_early(bare, buffer):
    for seed in ROUNDS:
        mark, is_done = marked_read(bare, bare.first, buffer, seed)
        wait_for(mark, step=0)
        assert is_done()


def test_a_mark_stays_reached_after_more_work_and_after_its_queue_is_closed(bare, buffer):
    queue = bare.queue()
    mark, _ = marked_read(bare, queue, buffer, 1)
    wait_for(mark)
    bare.keep_busy(queue)
    assert mark.wait(0)
    bare.close_queue(queue)
    assert mark.wait(0)
    bare.first.wait(mark)
    np.testing.assert_array_equal(bare.contents(buffer, SIZE), random_bytes(SIZE, 1))


def test_many_threads_may_wait_for_one_mark(bare, buffer):
    mark, is_done = marked_read(bare, bare.first, buffer, 1)
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(lambda _: wait_for(mark) or is_done(), range(4)))


def test_a_wait_holds_a_queue_back_until_the_mark_is_reached(bare, buffer):
    writer, reader = bare.queue(), bare.queue()
    for seed in ROUNDS:
        mark, _ = marked_read(bare, writer, buffer, seed)
        reader.wait(mark)
        found = bare.read(reader, buffer, 0, SIZE)
        bare.finish(reader)
        np.testing.assert_array_equal(found, random_bytes(SIZE, seed))


def test_a_mark_right_behind_a_wait_passes_that_wait_on(bare, buffer):
    writer, relay = bare.queue(), bare.queue()
    for seed in ROUNDS:
        mark, is_done = marked_read(bare, writer, buffer, seed)
        relay.wait(mark)
        bare.finish(relay)
        assert is_done()


def test_a_queue_keeps_each_of_several_waits(bare):
    waiter, writers = bare.queue(), [(bare.queue(), bare.allocate(SIZE)) for _ in range(2)]
    for seed in ROUNDS:
        mark, is_done = marked_read(bare, *writers[seed % 2], seed)
        marks = [mark, writers[1 - seed % 2][0].mark(spi.MarkOptions())]
        for each in marks if seed > 2 else marks[::-1]:
            waiter.wait(each)
        bare.finish(waiter)
        assert is_done()
