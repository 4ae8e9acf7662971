"""What observers are told, and that they can do no harm."""

import asyncio
import collections
import gc
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import needs
import numpy as np
import pytest
from runtime_rig import PATIENCE, Gate, increment, numbers

import anabranch as ab
from anabranch import spi
from anabranch.programs import replay
from anabranch.runtime.base import reporting
from anabranch.runtime.discovery import device_state, plugins
from anabranch.runtime.discovery.observers import ObserverSet
from anabranch.runtime.scheduling import engine, timing


class Log(spi.Observer):
    def __init__(self, timing=False, react=None):
        self.timing, self.react, self.reports = timing, react, []

    def observe(self, report):
        self.reports.append(report)
        if self.react is not None:
            self.react(report)

    def of(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]


@pytest.fixture
def install():
    """Makes its arguments the observers, and returns the first."""
    plugins.discover()

    def install(*observers):
        ObserverSet(observers).install()
        return observers[0]

    yield install
    ObserverSet(()).install()
    reporting.deliver()


def test_the_hook_supplies_observers_and_a_wrong_one_breaks_only_its_plugin():
    def entry_point(name, observer):
        plugin = types.ModuleType(name)
        plugin.anabranch_observers = spi.hookimpl(lambda: [observer])
        return types.SimpleNamespace(name=name, load=lambda: plugin)

    log = Log()
    loaded = plugins.load([entry_point("wrong", print), entry_point("sound", log)])
    assert loaded.observers == (log,)
    assert [(found.name, "Observer" in found.problem) for found in loaded.backends] == [("wrong", True)]


def test_a_launch_is_reported_with_all_the_axes_of_its_grid(install):
    log = install(Log())
    with ab.device("sim"):
        ab.kernel_from_source("def idle(): pass")[2, 3, 4, 5]()
        ab.synchronize()
    assert [work.grid for work in log.of(spi.WorkQueued)] == [(2, 3, 4, 5)]


def test_each_kind_of_work_is_reported_with_its_line(rig, install):
    log = install(Log())
    a = numbers()
    increment[8](a)
    a[:2] = 0
    a.copy().numpy()
    queued = log.of(spi.WorkQueued)
    assert [(work.kind, work.name, work.grid, work.nbytes) for work in queued] == [
        ("upload", "upload", None, 32),
        ("launch", "increment", (8,), None),
        ("fill", "fill", None, None),
        ("copy", "copy", None, 32),
        ("download", "download", None, 32),
    ]
    assert queued[1].origin.location.text == "increment[8](a)"
    assert {(work.stream, work.origin.thread) for work in queued} == {
        (ab.current_stream().id, threading.get_native_id())
    }
    assert [(done.work, done.timed) for done in log.of(spi.WorkDone)] == [(work, False) for work in queued]


def test_only_the_waits_that_ordering_added_are_reported(rig, install):
    a, b = numbers(), numbers()
    ab.synchronize()
    log, streams = install(Log()), [ab.Stream(), ab.Stream()]
    with streams[0]:
        increment[8](a)
    with streams[1]:
        increment[8](b)
        a.copy().numpy()
    first, independent, dependent, _ = log.of(spi.WorkQueued)
    assert (first.waits_for, independent.waits_for, dependent.waits_for) == ((), (), (first.id,))
    finished = [done.work for done in log.of(spi.WorkDone)]
    assert finished.index(first) < finished.index(dependent)


@pytest.mark.parametrize("spec", ["cpu", "opencl", "sim"])
def test_device_times_follow_the_order_of_the_work_on_the_hosts_clock(spec, install, monkeypatch):
    monkeypatch.setattr(timing, "_ANCHOR_SECONDS", 1e-4)
    with ab.Context(needs.device(spec)):
        a, streams = numbers(), [ab.Stream(), ab.Stream()]
        increment[8](a)
        ab.synchronize()
        log, begun = install(Log(timing=True)), time.perf_counter()
        for turn in range(20):
            with streams[turn % 2]:
                increment[8](a)
        log.catch_up()
    done = log.of(spi.WorkDone)
    assert [each.timed for each in done] == [True] * 20
    assert all(each.work.time <= each.start + 1e-6 and each.start <= each.end for each in done)
    assert begun <= done[0].start < done[-1].end <= time.perf_counter()
    assert [each.start for each in done] == sorted(each.start for each in done)


def test_the_time_is_the_devices_and_not_that_of_the_call(cpu, install):
    a = ab.zeros(1 << 23, ab.int32)
    increment[a.size](a)
    ab.synchronize()
    log = install(Log(timing=True))
    start = ab.Event(timing=True).record()
    for _ in range(10):
        increment[a.size](a)
    whole = ab.Event(timing=True).record().elapsed_since(start)
    log.catch_up()
    assert 0.2 * whole < sum(done.end - done.start for done in log.of(spi.WorkDone)) <= whole


@pytest.mark.parametrize(("times", "steps"), [(2, 4), (3, 0)])
def test_a_replay_shows_its_steps_unless_they_are_many(cpu, install, monkeypatch, times, steps):
    monkeypatch.setattr(replay, "MOST_REPORTED_STEPS", 4)
    a = numbers()
    log = install(Log(timing=True))
    with ab.flow(run=False, fuse=False) as flow:
        increment[8](a)
        increment[9](a)
    assert not log.of(spi.WorkQueued)
    flow.replay(times)
    log.catch_up()
    *parts, whole = log.of(spi.WorkDone)
    assert (whole.work.kind, whole.work.runs) == ("replay", times)
    assert [(part.work.name, part.work.part_of) for part in parts] == [("increment", whole.work.id)] * steps
    assert all(whole.start <= part.start <= part.end <= whole.end for part in parts)
    with pytest.raises(ab.KernelError):
        ab.synchronize()


def test_the_steps_of_replays_do_not_pile_up(rig, install, monkeypatch):
    monkeypatch.setattr(engine, "_MOST_REPORTED", 20)
    a = numbers()
    with ab.flow(run=False, fuse=False) as flow:
        for _ in range(4):
            increment[8](a)
    log = install(Log())
    flow.replay(30)
    assert len(log.of(spi.WorkQueued)) == 150
    assert len(log.of(spi.WorkDone)) >= 130


def test_compiles_say_whether_the_cache_had_them(cpu, install, tmp_path, monkeypatch):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))
    log, a = install(Log()), numbers()
    for _ in range(2):
        kernel = ab.kernel_from_source("def negate(a):\n    a[ab.index()] *= -1")
        kernel[8](a)
        kernel[8](a)
    compiles = log.of(spi.Compiled)
    assert [(each.name, each.backend, each.cached) for each in compiles] == [
        ("negate", "cpu", each) for each in (False, True)
    ]
    assert compiles[0].origin.location.text == "kernel[8](a)"


def test_waits_are_reported_but_polls_and_awaits_are_not(rig, install):
    async def wait():
        await ab.current_stream()

    a = numbers()
    log, gate = install(Log()), Gate()
    increment[8](a)
    assert not ab.current_stream().done
    with pytest.raises(TimeoutError):
        ab.current_stream().synchronize(0.02)
    gate.open()
    asyncio.run(wait())
    a.numpy()
    ab.synchronize()
    waits = log.of(spi.HostWaited)
    assert [each.reason for each in waits] == ["synchronize", "download", "synchronize"]
    assert waits[0].end - waits[0].start >= 0.02
    assert waits[1].origin.location.text == "a.numpy()"


def test_memory_is_followed(cpu, install):
    log = install(Log())
    a = ab.empty(1024, ab.uint8)
    del a
    ab.synchronize()
    cpu.trim()
    assert [(each.in_use, each.cached) for each in log.of(spi.MemoryChanged)] == [(1024, 0), (0, 1024), (0, 0)]


def test_an_observer_that_is_not_active_costs_nothing(rig, install):
    a, log = numbers(), Log(timing=True)
    log.active = False
    install(log)
    for _ in range(40):  # Past the first batches, which are short.
        increment[8](a)
    assert not a.context._engine.batch.needs_slow_path
    log.start()
    increment[8](a)
    log.stop()
    increment[8](a)
    assert not a.context._engine.batch.needs_slow_path
    assert a.numpy()[0] == 42
    assert [type(report) for report in log.reports] == [spi.WorkQueued]


def test_one_that_raises_is_stopped_and_harms_nothing(cpu, install, caplog):
    broken, sound = Log(react=lambda report: 1 / 0), Log()
    install(broken, sound)
    a = numbers()
    increment[8](a)
    assert a.numpy().tolist() == list(range(1, 9))
    assert (len(broken.reports), broken.active, len(sound.of(spi.WorkDone))) == (1, False, 3)
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]


def test_one_may_use_the_library_and_is_not_told_of_that(cpu, install):
    counter, a = numbers(), numbers()

    def react(report):
        increment[8](counter)
        counter.copy().numpy()

    log = install(Log(timing=True, react=react))
    increment[8](a)
    log.catch_up()
    log.stop()
    assert [work.kind for work in log.of(spi.WorkQueued)] == ["launch"]
    assert counter.numpy()[0] == len(log.reports)


def test_reports_of_many_threads_come_one_at_a_time_and_in_order(cpu, install):
    inside = threading.Lock()

    def react(report):
        assert inside.acquire(blocking=False)
        time.sleep(0)
        inside.release()

    a = numbers()
    log = install(Log(timing=True, react=react))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: increment[8](a), range(300), timeout=PATIENCE))
    log.catch_up()
    assert log.active
    states = collections.Counter()
    for report in log.of(spi.WorkQueued | spi.WorkDone):
        work, due = (report, 0) if isinstance(report, spi.WorkQueued) else (report.work, 1)
        assert states[work.id] == due
        assert all(states[other] == due + 1 for other in work.waits_for)
        states[work.id] += 1
    assert list(states.values()) == [2] * 300
    assert np.array_equal(a.numpy(), np.arange(300, 308))


def test_none_is_called_under_the_lock_that_opening_a_device_needs(rig, install):
    device, was_held = ab.current_device(), []
    install(Log(react=lambda report: was_held.append(device_state.registry.lock._is_owned())))
    device.context.close()
    with ab.Context():
        increment[8](numbers())
    gc.collect()
    was_held.clear()
    assert device.context.memory().in_use == 0  # A new primary context reaps the dropped one, whose work is reported.
    assert set(was_held) == {False}


def test_one_may_launch_the_kernel_that_is_being_tuned(cpu, install, tmp_path, monkeypatch):
    monkeypatch.setenv("ANABRANCH_CACHE_DIR", str(tmp_path))

    @ab.kernel(tune=[{"UNUSED": 1}, {"UNUSED": 2}])
    def seven(out, UNUSED: ab.Const[int]):
        out[ab.index()] = 7

    mine, observers, first = numbers(), numbers(), threading.Semaphore()

    def react(report):
        if isinstance(report, spi.WorkQueued) and "tuning" in report.name and first.acquire(blocking=False):
            seven[8](observers)

    install(Log(react=react))
    thread = threading.Thread(target=seven[8], args=(mine,), daemon=True)
    thread.start()
    thread.join(PATIENCE)
    assert not thread.is_alive()
    assert mine.numpy().tolist() == observers.numpy().tolist() == [7] * 8
