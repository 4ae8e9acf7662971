"""What streams, events and copies do while their work is held back."""

import asyncio
import gc
import logging
import queue
import threading
import weakref

import numpy as np
import pytest
from runtime_rig import PATIENCE, Gate, PlainDriver, increment, make_device, numbers

import anabranch as ab
from anabranch.runtime.arrays import transfers
from anabranch.runtime.scheduling.timelines import DEPTH


def gated():
    a, gate = numbers(), Gate()
    increment[8](a)
    return a, gate


@pytest.mark.parametrize("waitable", [ab.current_stream, lambda: ab.Event().record()])
def test_a_timeout_leaves_the_work_queued(rig, waitable):
    a, gate = gated()
    pending = waitable()
    assert not pending.done
    with pytest.raises(TimeoutError) as caught:
        pending.synchronize(timeout=0.01)
    assert isinstance(caught.value, ab.Error)
    assert caught.value.location.filename == __file__
    assert "0.01 seconds" in str(caught.value)
    gate.open()
    pending.synchronize(PATIENCE)
    assert pending.done
    assert a.numpy()[0] == 1


def test_an_event_covers_only_what_came_before_it(rig):
    a = numbers()
    early = ab.Event().record()
    Gate()
    increment[8](a)
    early.synchronize(PATIENCE)
    assert not early.record().done


def test_a_stream_waits_for_the_record_made_before_the_wait(rig):
    first, second = ab.Stream(), ab.Stream()
    with first:
        _, gate = gated()
    event = first.record()
    second.wait(event)
    with first:
        gated()
    event.record(first)
    assert not second.done
    gate.open()
    second.synchronize(PATIENCE)
    assert not event.done


def test_a_stream_of_another_context_is_waited_for_on_the_device(rig):
    other = ab.Context()
    with other:
        _, gate = gated()
    waiter = ab.Stream()
    waiter.wait(ab.current_stream(other))
    assert not waiter.done
    gate.open()
    waiter.synchronize(PATIENCE)
    other.close()


def test_an_event_of_another_device_is_waited_for_on_the_host(rig):
    a, gate = gated()
    event = ab.Event().record()
    rig.hook = lambda name: name == "block" and gate.open()
    ab.Stream("cpu").wait(event)
    assert gate.is_open
    assert event.done
    assert a.numpy()[0] == 1


def test_options_reach_the_driver(rig):
    assert ab.Stream(priority=3)._state.timeline.queue.options.priority == 3
    assert ab.Event(blocking=True).record()._latest.mark.options.blocking


def test_a_waiting_thread_holds_up_no_other(rig):
    a, gate = gated()
    waiting, results = threading.Event(), []
    rig.hook = lambda name: name == "block" and waiting.set()
    thread = threading.Thread(target=lambda: results.append(a.numpy()[0]))
    thread.start()
    with ab.Stream():
        assert waiting.wait(PATIENCE)
        assert numbers().numpy()[7] == 7
    assert not results
    gate.open()
    thread.join(PATIENCE)
    assert results == [1]


def test_the_depth_of_a_queue_is_bounded(rig):
    a, gate = gated()
    launched_when_blocked = []

    def open_once_blocked(name):
        if name == "block" and not gate.is_open:
            launched_when_blocked.append(rig.calls["launch"])
            gate.open()

    rig.hook = open_once_blocked
    for _ in range(2 * DEPTH):
        increment[8](a)
    assert DEPTH // 2 < launched_when_blocked[0] <= DEPTH + 1
    assert a.numpy()[0] == 2 * DEPTH + 1


def test_callbacks_run_in_order_on_a_thread_that_may_use_the_library(rig, caplog):
    a, gate = gated()
    event, calls = ab.Event().record(), queue.Queue()
    event.add_done_callback(lambda done: 1 / 0)
    event.add_done_callback(lambda done: calls.put((done, threading.current_thread(), a.numpy()[0])))
    event.add_done_callback(lambda done: calls.put("last"))
    assert calls.empty()
    with caplog.at_level(logging.ERROR):
        gate.open()
        done, thread, value = calls.get(timeout=PATIENCE)
    assert (done, value) == (event, 1)
    assert thread is not threading.current_thread()
    assert calls.get(timeout=PATIENCE) == "last"
    assert "ZeroDivisionError" in caplog.text


def test_await_does_not_block_the_loop_and_can_be_cancelled(rig):
    async def main():
        with ab.Stream() as stuck:
            gated()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stuck, 0.01)
        still_waiting = asyncio.ensure_future(stuck)
        a, gate = gated()
        asyncio.get_running_loop().call_soon(gate.open)
        await ab.Event().record()
        assert not still_waiting.done()
        return a.numpy()[0]

    assert asyncio.run(main()) == 1


@pytest.mark.parametrize("size", [8, 1 << 16])
def test_host_data_is_read_before_the_call_returns_although_the_stream_is_stuck(rig, size):
    _, gate = gated()
    host = np.arange(size, dtype=np.int32)
    a = ab.asarray(host)
    host[:] = 0
    gate.open()
    assert (a.numpy() == np.arange(size)).all()


def test_an_idle_stream_reads_large_host_data_in_place(rig):
    host, sources = np.ones(1 << 16), []
    write = rig.inner_queue.write
    rig.inner_queue = _Spy(rig.inner_queue, write=lambda dst, at, data: (sources.append(data), write(dst, at, data)))
    ab.asarray(host)
    assert np.shares_memory(np.asarray(sources[-1]), host)


class _Spy:
    def __init__(self, inner, **methods):
        self.__dict__.update(methods, _inner=inner)

    def __getattr__(self, name):
        return getattr(self._inner, name)


def test_copies_of_host_data_do_not_pile_up(rig, monkeypatch):
    monkeypatch.setattr(transfers, "_STAGING", 1 << 20)
    target, host = ab.empty(1 << 16), np.ones(1 << 16)
    _, gate = gated()
    rig.hook = lambda name: name == "block" and gate.open()
    target[...] = host
    target[...] = host
    assert not gate.is_open
    target[...] = host
    assert gate.is_open


def test_copy_borrows_host_memory_and_does_not_wait(rig):
    a, gate = gated()
    source, result = np.full(8, 3, np.int32), np.zeros(8, np.int32)
    alive = weakref.ref(source)
    ab.copy(a, source)
    event = ab.copy(result, a)
    del source
    assert alive() is not None
    assert not event.done
    assert not result.any()
    gate.open()
    event.synchronize()
    assert (result == 3).all()
    assert alive() is None


def test_a_dropped_context_is_cleaned_up_only_after_its_work():
    driver = PlainDriver()
    device = make_device(driver)
    with ab.Context(device) as context:
        _, gate = gated()
    alive = weakref.ref(context)
    del context, _
    gc.collect()
    assert alive() is None
    ab.Context("cpu").close()
    assert driver.buffers
    gate.open()
    ab.Context("cpu").close()
    assert not driver.buffers
    assert not driver.queues
