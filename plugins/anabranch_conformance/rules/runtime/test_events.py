"""Events mark points in streams, within a process and between processes."""

import asyncio
import queue
import subprocess
import sys
import time

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

TIMEOUT = 60


def queue_read_back(device=None):
    """Returns a host array that holds ones once the current stream has reached this point."""
    result = np.zeros(1 << 16, np.int32)
    ab.copy(result, ab.ones(result.size, ab.int32, device=device))
    return result


def test_an_event_that_was_never_recorded_is_done():
    event, stream = ab.Event(), ab.Stream()
    stream.wait(event)
    event.synchronize(timeout=0)
    stream.synchronize(TIMEOUT)
    assert event.done


@pytest.mark.parametrize("blocking", [False, True])
def test_a_wait_covers_the_latest_record(blocking):
    event = ab.Event(blocking=blocking)
    for stream in (ab.Stream(), ab.Stream()):
        with stream:
            result = queue_read_back()
        assert event.record(stream) is event
        event.synchronize()
        assert event.done
        assert result.all()


def test_fire_records_and_waits():
    result = queue_read_back()
    ab.Event().fire()
    assert result.all()


def test_an_event_can_be_awaited():
    async def main():
        result = queue_read_back()
        await ab.current_stream().record()
        return result.all()

    assert asyncio.run(main())


def test_callbacks_get_the_event_once_it_is_done():
    calls, result = queue.Queue(), queue_read_back()
    event = ab.Event().record()
    for _ in range(2):
        event.add_done_callback(lambda done: calls.put((done, done.done, result.all())))
        assert calls.get(timeout=TIMEOUT) == (event, True, True)


@pytest.mark.parametrize("elsewhere", [ab.Context, lambda: ab.Context("cpu")], ids=["context", "cpu"])
def test_waits_cross_contexts_and_backends_both_ways(device, elsewhere):
    for source, waiter in ((device, elsewhere()), (elsewhere(), device)):
        result, stream = queue_read_back(source), ab.Stream(waiter)
        stream.wait(ab.Event(source).record())
        stream.synchronize()
        assert result.all()


@pytest.mark.needs("timing")
def test_timed_events_give_seconds():
    began = time.perf_counter()
    start = ab.Event(timing=True).record()
    queue_read_back()
    end = ab.Event(timing=True).record()
    assert 0 < end.elapsed_since(start) < time.perf_counter() - began + 1e-3
    for untimed in (ab.Event().record(), ab.Event(timing=True)):
        with pytest.raises(ValueError, match="untimed-event"):
            end.elapsed_since(untimed)


@pytest.mark.parametrize(
    ("misuse", "kind"),
    [
        (lambda: ab.Event().record(ab.Stream(ab.Context())), ab.ContextError),
        (lambda: ab.Event().fire(ab.Stream(ab.Context())), ab.ContextError),
        (lambda: ab.Event().record("stream"), TypeError),
        (lambda: ab.Event().add_done_callback(None), TypeError),
        (lambda: ab.Event(timing=True, interprocess=True), ValueError),
        (lambda: ab.Event().export(), ValueError),
        (lambda: ab.Event.open(b"junk"), ValueError),
        (lambda: ab.Array.open("junk"), TypeError),
    ],
)
def test_a_misuse_points_at_its_line(misuse, kind):
    with pytest.raises(kind) as caught:
        misuse()
    assert caught.value.location.lineno == misuse.__code__.co_firstlineno


def peer(device, script):
    prelude = f"import sys, anabranch as ab; ab.set_default_device({str(device)!r})\n"
    return subprocess.Popen(
        [sys.executable, "-c", prelude + script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


@pytest.mark.needs("interprocess")
def test_another_process_shares_a_view_and_orders_its_work_with_events(device):
    array = ab.empty(8, ab.int32, interprocess=True)
    ready, finished = ab.Event(interprocess=True), ab.Event(interprocess=True)
    array[...] = np.arange(8)
    handles = " ".join(each.export().hex() for each in (array[::-2], ready.record(), finished))
    script = """
view, ready, finished = map(bytes.fromhex, input().split())
view = ab.Array.open(view)
ab.current_stream().wait(ab.Event.open(ready))
view[...] = view[::-1]
ab.Event.open(finished).record()
"""
    del ready
    array.context.trim()
    with peer(device, script) as child:
        child.communicate(handles, timeout=TIMEOUT)
    assert child.returncode == 0
    finished.synchronize(TIMEOUT)
    assert array.numpy().tolist() == [0, 7, 2, 5, 4, 3, 6, 1]


@pytest.mark.needs("interprocess")
def test_a_process_may_open_its_own_handles_but_not_damaged_ones():
    array = ab.empty(8, ab.int32, interprocess=True)
    handle = array.export()
    with ab.Stream():
        array[...] = 3
    assert ab.Array.open(handle).numpy().tolist() == [3] * 8
    for damaged in (
        handle[:30],
        handle[:-1],
        handle.replace(b"[8]", b"[8000000]"),
        ab.Event(interprocess=True).export(),
    ):
        with pytest.raises(ValueError, match="bad-handle"):
            ab.Array.open(damaged)


@pytest.mark.needs("interprocess")
def test_a_wait_on_a_dead_exporter_does_not_hang(device, tmp_path):
    (tmp_path / "exporter.py").write_text("""
import anabranch as ab
from anabranch_conformance.support.slow_kernels import slow_copy

slow_copy[1](ab.empty(1, ab.int32), ab.empty(1, ab.int32), 1 << 50)
print(ab.Event(interprocess=True).record().export().hex(), flush=True)
input()
""")
    with peer(device, f"import runpy; runpy.run_path({str(tmp_path / 'exporter.py')!r})") as child:
        try:
            event = ab.Event.open(bytes.fromhex(child.stdout.readline()))
            assert not event.done
        finally:
            child.kill()
    with pytest.raises(ab.DeviceLostError):
        event.synchronize(TIMEOUT)
    assert ab.ones(1, ab.int32).item() == 1
