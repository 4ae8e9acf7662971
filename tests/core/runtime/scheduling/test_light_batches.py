"""Work that is done at once on cpu is forgotten, and needs no mark. Nothing else about it changes."""

import contextlib
import itertools
import sys
import threading

import numpy as np
import pytest
from runtime_rig import assign, increment, numbers

import anabranch as ab
from anabranch import spi
from anabranch.runtime.discovery.observers import ObserverSet
from anabranch.runtime.faults.fault import Fault
from anabranch.runtime.handles.devices import engine_of
from anabranch_cpu.queues import CpuQueue

pytestmark = pytest.mark.usefixtures("cpu")


@ab.kernel
def add_slowly(a, times):
    """Its loop has no bound, so it runs on the queue's thread."""
    while times > 0:
        times -= 1 + (a[ab.index()] < 0)
    a[ab.index()] += 1


WAITS = {
    "context": lambda a: ab.synchronize(),
    "stream": lambda a: ab.current_stream().synchronize(),
    "numpy": lambda a: a.numpy(),
    "item": lambda a: a[0].item(),
}
LAUNCHES = {"inline": lambda a, size: increment[size](a), "queued": lambda a, size: add_slowly[size](a, 7001)}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
@pytest.mark.parametrize("launch", LAUNCHES.values(), ids=LAUNCHES)
def test_a_wait_needs_no_mark_and_still_raises_each_fault_once(monkeypatch, launch, wait):
    a, marks, mark = numbers(), [], CpuQueue.mark
    shared = np.from_dlpack(a)
    launch(a, 8)
    ab.current_stream().record().synchronize()
    monkeypatch.setattr(CpuQueue, "mark", lambda *args: marks.append(1) or mark(*args))
    for count in range(2, 200):
        launch(a, 8)
        wait(a)
        assert shared[0] == count
    assert len(marks) < 20  # A stall of the machine may end a batch.
    for _ in range(2):
        launch(a, 9)
        increment[8](numbers())
        with pytest.raises(IndexError):
            wait(a)
        ab.synchronize()
        with pytest.raises(IndexError):
            a.numpy()
        a[...] = 0
        wait(a)


@pytest.mark.parametrize("dtype", ["bool", "i1", "f2", "f8", "c16"])
def test_a_read_in_place_is_a_fresh_copy_of_any_view(dtype):
    host = (np.arange(60) % 7).astype(dtype).reshape(3, 4, 5)
    for array in (ab.asarray(host), ab.from_dlpack(host[::-1].copy()[::-1])):
        for key in (..., np.s_[1:], np.s_[::-1, 1:, ::-2], np.s_[2, 3, 4, ...], np.s_[1, None, :1, 2], np.s_[:0]):
            found = array[key].numpy()
            assert (found.flags.c_contiguous, found.flags.owndata, found.dtype) == (True, True, host.dtype)
            assert (found.shape, found.tolist()) == (host[key].shape, host[key].tolist())


@pytest.mark.parametrize("launch", LAUNCHES.values(), ids=LAUNCHES)
def test_tainted_memory_slows_only_the_work_that_uses_it(cpu, launch):
    increment[9](spoilt := numbers())
    with pytest.raises(IndexError):
        ab.synchronize()
    increment[8](sound := numbers())
    assert not engine_of(cpu).has_work
    assert sound[0].item() == 1
    with pytest.raises(IndexError):
        spoilt.numpy()
    launch(spoilt, 8)
    ab.synchronize()
    assert spoilt.numpy().size == 8


def test_the_fault_of_an_inline_launch_belongs_to_the_current_stream():
    a, other = numbers(), ab.Stream()
    increment[8](numbers())
    with other:
        increment[9](a)
    ab.current_stream().synchronize()
    with pytest.raises(IndexError) as caught:
        other.synchronize()
    assert "increment[9](a)" in str(caught.value)
    ab.synchronize()
    with pytest.raises(IndexError):
        a.numpy()


def test_ctrl_c_anywhere_in_a_launch_that_faults_blames_no_later_one():
    def strike(frame, event, _arg):
        if event in ("call", "c_return") and frame.f_globals is not globals() and next(places) == chosen:
            raise KeyboardInterrupt

    increment[8](numbers())
    for chosen in itertools.count():  # noqa: B007
        with ab.Context("cpu") as context:
            increment[8](a := numbers())
            places = itertools.count()
            sys.setprofile(strike)
            try:
                increment[9](a)
            except KeyboardInterrupt:
                with contextlib.suppress(IndexError):
                    ab.synchronize()
            else:
                break
            finally:
                sys.setprofile(None)
            increment[8](sound := numbers())
            assert sound[0].item() == 1
        context.close()
    assert chosen > 10
    with pytest.raises(IndexError):
        context.close()


def test_a_small_upload_is_ordered_with_queued_work():
    a, out = numbers(), numbers()
    for value in range(20):
        a[...] = np.full(8, value, np.int32)
        add_slowly[8](a, 70_001)
        assign[8](out, a)
        a[2:] = np.arange(6, dtype=np.int32)
        assert (out.numpy().tolist(), a.numpy().tolist()) == ([value + 1] * 8, [value + 1] * 2 + list(range(6)))


def test_a_read_waits_for_another_stream_and_never_sees_half_a_launch():
    a, interval = ab.zeros(4096, ab.int32), sys.getswitchinterval()

    def write():
        for _ in range(300):
            add_slowly[4096](a, 1)
            increment[4096](a)
            ab.synchronize(a.context)

    sys.setswitchinterval(1e-5)
    try:
        (writer := threading.Thread(target=write)).start()
        while writer.is_alive():
            assert np.ptp(a.numpy()) == 0
    finally:
        sys.setswitchinterval(interval)
        writer.join()
    assert a[0].item() == 600


def test_streams_that_take_turns_leave_nothing_behind(cpu):
    a, streams = numbers(), [ab.Stream(), ab.Stream()]
    ab.synchronize()
    for stream in streams * 3:
        with stream:
            increment[8](a)
    assert (len(engine_of(cpu).busy), engine_of(cpu).has_work, a[0].item()) == (1, False, 6)


def test_flows_still_refuse_waits_and_reads():
    a = numbers()
    ab.synchronize()
    with ab.flow(run=False):
        made = ab.zeros(1)
        for wait in WAITS.values():
            with pytest.raises(ab.FlowError):
                wait(a)
    with pytest.raises(ab.FlowError, match="has not run"):
        made.item()


def test_observers_that_start_later_hear_of_everything():
    class Log(spi.Observer):
        def observe(self, report):
            heard.append(getattr(report, "kind", None) or getattr(report, "reason", None))

    a, host, heard = numbers(), np.zeros(8, np.int32), []
    increment[8](host)
    increment[8](host)
    ObserverSet([Log()]).install()
    try:
        ab.synchronize()
        a.numpy()
        a[...] = host
        increment[8](host)
    finally:
        ObserverSet(()).install()
    assert list(filter(None, heard)) == ["synchronize", "download", "download", "upload", "launch", "download"]


def test_a_fault_whose_error_cannot_be_made_is_not_raised_for_ever(monkeypatch):
    increment[9](numbers())
    monkeypatch.setattr(Fault, "error", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ab.synchronize()
    ab.synchronize()
