"""Memory, threads, queues and the work done for each launch do not grow with use."""

import asyncio
import gc
import sys
import threading
import time

import pytest
from runtime_rig import Gate, increment, numbers

import anabranch as ab
from anabranch.runtime.scheduling.stream_state import SHARED_QUEUES


def growth(action):
    """How many more blocks Python holds after the action than before."""
    gc.collect()
    before = sys.getallocatedblocks()
    action()
    gc.collect()
    return sys.getallocatedblocks() - before


def test_a_million_launches(cpu):
    a = numbers()

    def launch(times):
        for _ in range(times):
            increment[8](a)

    launch(1000)
    assert growth(lambda: launch(999_000)) < 5000
    assert a.numpy()[0] == 1_000_000


def test_two_streams_that_take_turns_on_ever_new_slices(cpu):
    a, streams = ab.zeros(30_000, ab.int32), [ab.Stream(), ab.Stream()]

    def launch(starts):
        for start in starts:
            with streams[start % 2]:
                increment[2](a[start : start + 2])

    launch(range(1000))
    assert growth(lambda: launch(range(1000, 29_999))) < 20_000
    assert (a.numpy()[1:-1] == 2).all()


def test_ten_thousand_threads(cpu):
    a = numbers()

    def run(count):
        for _ in range(count):
            thread = threading.Thread(target=increment[8], args=(a,))
            thread.start()
            thread.join()

    run(100)
    assert growth(lambda: run(9900)) < 5000
    assert len(cpu._engine.streams._shared) <= 3
    assert a.numpy()[0] == 10_000


def test_ten_thousand_tasks(cpu):
    a, threads = numbers(), threading.active_count()

    async def request():
        increment[8](a)
        await asyncio.sleep(0)
        await ab.current_stream()

    async def serve(count):
        await asyncio.gather(*(request() for _ in range(count)))

    asyncio.run(serve(100))
    assert growth(lambda: asyncio.run(serve(9900))) < 5000
    assert len(cpu._engine.streams._shared) <= SHARED_QUEUES
    assert threading.active_count() <= threads + 2
    assert a.numpy()[0] == 10_000


def test_the_queues_of_dropped_streams_are_closed(rig):
    a = numbers()
    for _ in range(200):
        with ab.Stream():
            increment[8](a)
    assert len(rig.queues) <= 4
    assert a.numpy()[0] == 200


def test_a_loop_that_always_faults(cpu):
    a = numbers()

    def overrun(times):
        for _ in range(times):
            increment[9](a)

    overrun(1000)
    assert growth(lambda: overrun(20_000)) < 5000
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert "20992 more launches faulted." in caught.value.__notes__
    ab.synchronize()


def calls_made(action):
    count = 0

    def profile(*_):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


def test_a_launch_does_no_more_work_among_many_pending_slices(rig):
    def cost(slices):
        a = ab.zeros(2000, ab.int32)
        ab.synchronize()
        with ab.Stream():
            gate = Gate()
            for start in range(0, 2 * slices, 2):
                increment[1](a[start : start + 1])
        with ab.Stream():
            free = a[1:2]
            increment[1](free)
            calls = calls_made(lambda: increment[1](free))
        gate.open()
        return calls

    assert cost(1000) == cost(2)


def test_an_idle_process_uses_no_processor_time(cpu):
    called = threading.Event()
    increment[1 << 22](ab.zeros(1 << 22, ab.int32))
    ab.Event().record().add_done_callback(lambda event: called.set())
    assert called.wait(60)
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - start < 0.01
