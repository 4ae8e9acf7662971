"""A failing driver, Ctrl-C or a finaliser at any point leaves no lock held and no finished data harmed."""

import asyncio
import contextlib
import gc
import itertools
import sys
import threading

import numpy as np
import pytest
from runtime_rig import PATIENCE, assign, increment, numbers

import anabranch as ab
from anabranch.algorithms.calls import Call
from anabranch.runtime.arrays import transfers


class InjectedError(ab.DeviceLostError):
    pass


def workload(source):
    """Touches each part of the core, and returns a value that depends on all of it."""
    a = ab.zeros(8, ab.int32)
    with ab.Stream():
        assign[8](a, source)
        event = ab.Event().record()
    ab.current_stream().wait(event)
    with ab.flow() as flow:
        increment[4](a[::2])
    flow.replay()
    return a[::-1].numpy().tolist()


EXPECTED = [7, 8, 5, 6, 3, 4, 1, 2]


def assert_unharmed(source):
    results = []
    thread = threading.Thread(target=lambda: results.append(source.numpy().tolist()), daemon=True)
    thread.start()
    thread.join(PATIENCE)
    assert results == [list(range(8))]
    assert workload(source) == EXPECTED


def test_a_failure_of_each_driver_call_reaches_the_user(rig):
    source = numbers()
    workload(source)
    for failing in itertools.count():
        source.context.trim()
        countdown = itertools.count(failing, -1)

        def fail_once(name, countdown=countdown):
            if next(countdown) == 0:
                raise InjectedError(name)

        rig.hook = fail_once
        with contextlib.suppress(InjectedError):
            assert workload(source) == EXPECTED
            assert next(countdown) >= 0, "the failure was swallowed"
            break
        rig.hook = None
        assert_unharmed(source)
    assert failing > 15


@contextlib.contextmanager
def at_call(number, action):
    """Act at the start or end of the runtime's nth call, which is where Python handles signals and collects garbage."""
    countdown = itertools.count(number, -1)
    runtime = ab.runtime.__path__[0]

    def profile(frame, event, _arg):
        if event in ("call", "c_return") and frame.f_code.co_filename.startswith(runtime) and next(countdown) == 0:
            action()

    sys.setprofile(profile)
    try:
        yield countdown
    finally:
        sys.setprofile(None)


def interrupt():
    raise KeyboardInterrupt


def count_calls(source):
    with at_call(-1, None) as countdown:
        workload(source)
    return -next(countdown)


def test_ctrl_c_at_any_point(cpu):
    source = numbers()
    workload(source)
    interrupted = 0
    for number in range(0, count_calls(source), 2):
        try:
            with at_call(number, interrupt):
                workload(source)
        except KeyboardInterrupt:
            interrupted += 1
        assert_unharmed(source)
    assert interrupted > 200
    del source
    gc.collect()
    cpu.trim()
    assert cpu.memory()[:2] == (0, 0)


@pytest.mark.parametrize(("failure", "waits"), [(KeyboardInterrupt, 0), (ValueError, 1)])
def test_an_algorithm_waits_for_what_it_borrowed_unless_it_is_interrupted(cpu, monkeypatch, failure, waits):
    settled = []
    monkeypatch.setattr(transfers, "settle", lambda *args: settled.append(args))
    call = Call("sum", out=None)
    call.input(np.ones(8))
    with pytest.raises(failure), call:
        raise failure
    assert len(settled) == waits


def test_a_finaliser_at_any_point_is_served_or_refused(cpu):
    source, counter, stream = numbers(), numbers(), ab.current_stream()
    workload(source)
    ran, refused = [], []

    def finalise():
        spare.release()
        with contextlib.suppress(ab.FlowError):
            for use in (stream.synchronize, numbers, cpu.trim, count):
                try:
                    use()
                except ab.ContextError as error:
                    refused.append(error.code)

    def count():
        increment[8](counter)
        ran.append(counter.numpy()[0])

    for number in range(0, count_calls(source), 2):
        spare = numbers()
        with at_call(number, finalise):
            assert workload(source) == EXPECTED
    assert len(ran) > 100
    assert set(refused) == {"reentrant-call"}
    assert ran == list(range(1, len(ran) + 1))


def test_a_lost_device_is_reported_to_every_waiter(rig):
    async def wait(event):
        await event

    def lose(name):
        if name in ("poll", "block"):
            raise InjectedError("gone")

    a = ab.asarray(np.ones(3))
    event = ab.Event().record()
    rig.hook = lose
    for action in (a.numpy, ab.synchronize, event.synchronize, lambda: event.done, lambda: asyncio.run(wait(event))):
        with pytest.raises(ab.DeviceLostError):
            action()
