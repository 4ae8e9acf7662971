"""On the real drivers, a failure of any call or a Ctrl-C at any moment reaches the user, and harms nothing."""

import contextlib
import gc
import itertools
import random
import signal
import sys
import threading

import needs
import numpy as np
import pytest
from runtime_rig import PATIENCE, assign, increment, numbers

import anabranch as ab
from anabranch import spi
from anabranch.runtime.scheduling import current
from anabranch.runtime.scopes import tasks, workers

EXPECTED = [10, 9, 8, 7, 6, 5, 4, 3]


class InjectedError(ab.Error):
    pass


@pytest.fixture(params=["cpu", "opencl", "sim"])
def context(request):
    with ab.Context(needs.device(request.param)) as context:
        yield context
    gc.collect()
    context.trim()
    assert context.memory()[:2] == (0, 0)
    context.close()


def workload(source):
    a, host = ab.zeros(8, ab.int32), np.zeros(8, np.int32)
    with ab.Stream():
        assign[8](a, source)
        event = ab.Event(timing=True).record()
    ab.current_stream().wait(event)
    with ab.flow() as flow:
        increment[8](a)
    flow.replay()
    with ab.scope() as scope:
        a[...] = scope.spawn(a[::-1].copy).result(PATIENCE)
    ab.copy(host, a).synchronize()
    increment[8](host)
    a.context.trim()
    return host.tolist()


def assert_unharmed(source):
    """On another thread, which a lock that this one still held would stop."""
    results = []

    def check():
        with source.context:
            results.extend([source.numpy().tolist(), workload(source)])

    thread = threading.Thread(target=check, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    assert results == [list(range(8)), EXPECTED]


def driver_methods(context):
    """Each method of the driver interface that this backend implements, as a class and a name."""
    queue = ab.current_stream(context)._state.timeline.queue
    for instance in (context._engine.driver, queue, queue.mark(spi.MarkOptions())):
        interfaces = [base for base in type(instance).__mro__ if base.__module__.startswith("anabranch.spi")]
        for name in sorted({name for base in interfaces for name in base.__abstractmethods__}):
            yield type(instance), name


@pytest.mark.parametrize("when", ["instead", "after"])
def test_a_failure_of_each_call_in_turn(context, monkeypatch, when):
    """A call fails instead of taking effect, or after it has.

    The calls of each method are counted apart, since the number of polls differs from run to run.
    """
    countdowns, failed = {}, set()

    def failing(method):
        def call(*args):
            if method not in countdowns or next(countdowns[method]) != 0:
                return method(*args)
            if when == "after" or method.__name__ in ("close", "free"):  # Nobody would ask again.
                method(*args)
            failed.add(method.__name__)
            raise InjectedError(method.__qualname__)

        return call

    source, methods = numbers(), []
    assert workload(source) == EXPECTED
    for owner, name in list(driver_methods(context)):
        if when == "instead" or name not in ("allocate", "queue"):  # What they made would be the test's own leak.
            methods.append(getattr(owner, name))
            monkeypatch.setattr(owner, name, failing(methods[-1]))
    for method in methods:
        for number in itertools.count():
            countdowns[method] = itertools.count(number, -1)
            with contextlib.suppress(InjectedError):
                assert workload(source) == EXPECTED
                assert next(countdowns.pop(method)) >= 0, "the failure was swallowed"
                break
            countdowns.clear()
            assert_unharmed(source)
    assert failed >= {"launch", "copy", "write", "read", "mark", "wait", "free", "close"}


@pytest.mark.parametrize("step", ["compile", "load"])
def test_a_failed_build_is_tried_again(context, monkeypatch, tmp_path, step):
    def fail(*args):
        raise InjectedError(step)

    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    kernel, a = increment.with_options(), numbers()
    with monkeypatch.context() as patch:
        patch.setattr(context.device._state.backend if step == "compile" else context._engine.driver, step, fail)
        with pytest.raises(InjectedError):
            kernel[8](a)
    kernel[8](a)
    assert a.numpy().tolist() == list(range(1, 9))


@pytest.fixture
def lost(monkeypatch):
    """Makes SIGALRM a Ctrl-C. Python drops one that comes in a finaliser, and this is the list for those."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs an interval timer")
    monkeypatch.setattr(workers, "IDLE_SECONDS", 2 * PATIENCE)  # A worker that misses its call must not recover.
    monkeypatch.setattr(tasks, "pool", workers.WorkerPool())
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield []
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, handler)
    monkeypatch.setattr(workers, "IDLE_SECONDS", 0)
    for _ in range(workers.MOST_RUNNING):
        tasks.pool._wakes.put(None)


def is_interrupted(function, lost):
    before = current.innermost()
    # Some versions of pytest put their own hook in place after the fixtures have run.
    hook, sys.unraisablehook = sys.unraisablehook, lambda unraisable: lost.append(repr(unraisable.object))
    try:
        function()
    except KeyboardInterrupt:
        assert current.innermost() is before
        return True
    finally:
        sys.unraisablehook = hook
    return False


def test_ctrl_c_at_every_place(context, lost):
    """Once at the start of each function and after each native call, be it ours, a backend's or another library's."""
    source, struck = numbers(), set()
    assert workload(source) == EXPECTED

    def strike(frame, event, _arg):
        place = frame.f_code, frame.f_lasti
        if event in ("call", "c_return") and frame.f_globals is not globals() and place not in struck:
            struck.add(place)
            sys.setprofile(None)
            signal.raise_signal(signal.SIGALRM)

    def work():
        sys.setprofile(strike)
        try:
            assert workload(source) == EXPECTED
        finally:
            sys.setprofile(None)

    for number in itertools.count(1):
        before = len(lost)
        interrupted = is_interrupted(work, lost)
        if len(struck) < number:
            break
        assert interrupted or len(lost) > before, "the interrupt was swallowed"
        assert_unharmed(source)
    assert len(struck) > 300


def test_ctrl_c_at_random_moments(context, lost):
    chance, source = random.Random(1), numbers()
    assert workload(source) == EXPECTED

    def work():
        before = len(lost)
        signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 4e-3))
        for _ in range(1000):
            assert workload(source) == EXPECTED
            if len(lost) > before:
                return
        pytest.fail("the interrupt was swallowed")

    interrupted = 0
    for _ in range(100):
        interrupted += is_interrupted(work, lost)
        assert_unharmed(source)
    assert interrupted > 85
