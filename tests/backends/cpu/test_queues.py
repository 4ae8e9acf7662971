"""Order, overlap, marks and graphs on the cpu driver."""

import gc
import random
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cpu_rig import PATIENCE, PLAIN, Rig, arguments, finish, words

from anabranch.spi import CopyCommand, LaunchCommand, MarkOptions
from anabranch_cpu.image import UNBOUNDED

TIMED = MarkOptions(timing=True)
BLOCKING = MarkOptions(blocking=True)


@pytest.fixture(params=[1, 2, 5])
def rig(request):
    rig = Rig(request.param)
    yield rig
    rig.close()


def test_work_runs_in_order_whichever_thread_runs_it(rig):
    queue, chance = rig.queue(), random.Random(1)
    programs = [rig.load("mix", cost=cost, granule=8) for cost in (1, 20_000, 10**7, UNBOUNDED)]
    got, want = words(3000), words(3000)
    for n in range(3000):
        size = chance.choice([1, 7, 300, 3000])
        queue.launch(chance.choice(programs), *arguments(size, got, n=n))
        want[:size] = want[:size] * 3 + n
        if chance.random() < 0.3:
            finish(queue)
            assert np.array_equal(got, want)
    finish(queue)
    assert np.array_equal(got, want)


def test_a_tiny_launch_runs_at_once_but_never_overtakes(rig):
    queue, tiny, a = rig.queue(), rig.load("mix", cost=1), words(1)
    queue.launch(tiny, *arguments(1, a, n=1))
    assert a[0] == 1
    release = rig.gate(queue)
    queue.launch(tiny, *arguments(1, a, n=1))
    assert not queue.mark(PLAIN).wait(0.01)
    assert a[0] == 1
    release()
    finish(queue)
    assert a[0] == 4


def test_a_queue_runs_while_others_are_busy_or_held(rig):
    busy, held, free = rig.queue(), rig.queue(), rig.queue()
    program, a, b = rig.load("mix"), words(1000), words(1000)
    release = rig.gate(busy)
    held.wait(busy.mark(PLAIN))
    held.launch(program, *arguments(1000, a, n=1))
    free.launch(program, *arguments(1000, b, n=2))
    finish(free)
    assert not held.mark(BLOCKING).wait(0.01)
    assert not a.any()
    assert (b == 2).all()
    release()
    finish(held)
    assert (a == 1).all()


def test_a_chain_through_several_queues_keeps_its_order(rig):
    queues, chance = [rig.queue() for _ in range(4)], random.Random(2)
    program, got, want = rig.load("mix"), words(100), words(100)
    mark = queues[0].mark(PLAIN)
    for n in range(3000):
        queue = chance.choice(queues)
        queue.wait(mark)
        queue.launch(program, *arguments(100, got, n=n))
        mark = queue.mark(PLAIN)
        want = want * 3 + n
    assert mark.wait(PATIENCE)
    assert np.array_equal(got, want)


def test_no_wake_up_is_lost_as_threads_fall_asleep(rig):
    """A lost one would leave a wait to run into its timeout."""

    def client(queue):
        chance, a = random.Random(id(queue) % 7), words(64)
        for n in range(1, 500):
            queue.launch(program, *arguments(64, a, scratch))
            start = time.monotonic()
            assert queue.mark(chance.choice([PLAIN, BLOCKING])).wait(PATIENCE)
            assert time.monotonic() - start < PATIENCE
            assert (a == n).all()
            time.sleep(chance.uniform(0, 300e-6))

    program, scratch = rig.load("count"), words(64)
    with ThreadPoolExecutor(3) as clients:
        list(clients.map(client, [rig.queue() for _ in range(3)]))


def test_many_waiters_with_any_timeouts_each_wake_at_their_own_mark(rig):
    queue, program, a = rig.queue(), rig.load("count"), words(2)
    release, marks = rig.gate(queue), []
    for _ in range(12):
        queue.launch(program, *arguments(1, a, a[1:]))
        marks.append(queue.mark(BLOCKING))

    def waiter(index):
        while not marks[index].wait([1e-6, 1e-4, float("inf")][index % 3]):
            pass
        return a[0] > index

    with ThreadPoolExecutor(12) as waiters:
        results = waiters.map(waiter, range(12))
        assert not marks[0].wait(0.05)
        release()
        assert all(results)


def test_waiting_gives_up_the_gil(rig):
    queue = rig.queue()
    opener = threading.Timer(0.02, rig.gate(queue))
    opener.start()
    finish(queue)
    opener.join()


def test_marks_outlive_their_queue(rig):
    first = rig.queue()
    rig.gate(first)()
    mark = first.mark(PLAIN)
    assert mark.wait(PATIENCE)
    first.close()
    second = rig.queue()
    rig.gate(second)
    assert mark.wait(0)
    assert not second.mark(PLAIN).wait(0)


def test_timed_marks_measure_the_work_between_them(rig):
    queue, before = rig.queue(), time.perf_counter()
    start = queue.mark(TIMED)
    release = rig.gate(queue)
    for _ in range(100):
        queue.mark(TIMED)  # dropped before it is reached
    end = queue.mark(TIMED)
    gc.collect()
    assert not end.wait(0.02)
    release()
    assert end.wait(PATIENCE)
    assert 0.02 <= end.seconds_since(start) <= time.perf_counter() - before
    assert start.seconds_since(end) == -end.seconds_since(start)


@pytest.mark.parametrize("nbytes", [1, 4097, 1_000_003, 20_000_001])
def test_copies_move_exactly_their_bytes(rig, nbytes):
    queue, buffer = rig.queue(), rig.driver.allocate(2 * nbytes + 5)
    data, got = np.random.default_rng(0).bytes(nbytes), bytearray(nbytes + 2)
    edge = memoryview(b"\xff")
    queue.write(buffer, 1, memoryview(data))
    queue.write(buffer, nbytes + 2, edge)
    queue.write(buffer, 2 * nbytes + 3, edge)
    queue.copy(buffer, nbytes + 3, buffer, 1, nbytes)
    queue.read(buffer, nbytes + 2, memoryview(got))
    finish(queue)
    rig.driver.free(buffer)
    assert got == b"\xff" + data + b"\xff"


@pytest.mark.parametrize("cost", [1, 100_000, UNBOUNDED])
@pytest.mark.parametrize("times", [1, 3, 500])
def test_a_replay_repeats_its_commands_in_order(rig, cost, times):
    queue, a, b, want = rig.queue(), words(200), words(200), words(200)
    launch = LaunchCommand(rig.load("mix", cost=cost, granule=4), *arguments(200, a, b, n=5))
    graph = rig.driver.graph([launch, CopyCommand(b.ctypes.data, 0, a.ctypes.data, 8, 199 * 8)])
    assert not a.any()
    rig.driver.replay(queue, graph, times)
    finish(queue)
    for _ in range(times):
        want[:199] = want[1:] * 3 + 5
    assert np.array_equal(b, want)


def test_a_long_replay_does_not_hold_up_the_caller(rig):
    queue, a = rig.queue(), words(2)
    graph = rig.driver.graph([LaunchCommand(rig.load("count", cost=1), *arguments(1, a, a[1:]))])
    release = rig.gate(queue)
    rig.driver.replay(queue, graph, 2_000_000)
    assert a[0] == 0
    release()
    finish(queue)
    assert a[0] == 2_000_000


def test_finished_commands_are_freed(rig):
    queue, program, a = rig.queue(), rig.load("mix"), words(8)
    launch = arguments(8, a)
    tracemalloc.start()
    try:
        for _ in range(40):
            for _ in range(200):
                queue.launch(program, *launch)
                queue.mark(TIMED)
            finish(queue)
        finish(queue)  # A queue lets go of finished commands at its next mark.
        gc.collect()  # Without the GIL, the old tables of a shared dict are freed only now.
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 200_000


@pytest.mark.parametrize("wrong", [((1,), [None, 0], bytes(8)), (("1",), [0, 0], bytes(8)), ((1,), [0, 0], None)])
def test_arguments_of_the_wrong_type_raise_and_run_nothing(rig, wrong):
    queue = rig.queue()
    with pytest.raises(TypeError):
        queue.launch(rig.load("mix"), *wrong)
    assert queue.mark(PLAIN).wait(0)
