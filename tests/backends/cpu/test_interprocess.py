"""Memory and events that the cpu driver shares between processes."""

import contextlib
import gc
import os

import pytest
from cpu_rig import PATIENCE, PLAIN, Rig, finish, python, run_cleanly, words_at

import anabranch as ab
from anabranch_cpu import system

pytestmark = pytest.mark.skipif(not system.CAN_SHARE, reason="this system has no anonymous shared files")

# Fills a shared buffer behind a gate, records an event, and opens the gate when it reads a line.
_EXPORTER = """
    rig = Rig()
    queue, buffer, event = rig.queue(), rig.driver.allocate_shared(800), rig.driver.shared_event()
    release = rig.gate(queue)
    queue.launch(rig.load("mix"), *arguments(100, words_at(buffer, 100), n=9))
    event.record(queue)
    print(rig.driver.export_buffer(buffer).hex(), event.export().hex(), flush=True)
    input()
    release()
    input()
"""


@pytest.fixture
def rig():
    rig = Rig()
    yield rig
    rig.close()


@pytest.fixture
def exporter():
    with python(_EXPORTER) as process:
        try:
            process.buffer, process.event = map(bytes.fromhex, process.stdout.readline().split())
            yield process
        finally:
            process.kill()


def test_an_event_orders_work_across_processes(rig, exporter):
    buffer, nbytes = rig.driver.open_buffer(exporter.buffer)
    mark, queue, got = rig.driver.open_event(exporter.event).latest(), rig.queue(), bytearray(800)
    queue.wait(mark)
    queue.read(buffer, 0, memoryview(got))
    assert nbytes == 800
    assert not mark.wait(0.01)
    assert not queue.mark(PLAIN).wait(0.01)
    print(file=exporter.stdin, flush=True)
    finish(queue)
    assert memoryview(got).cast("q").tolist() == [9] * 100
    exporter.kill()
    exporter.wait()
    assert mark.wait(0)
    assert words_at(buffer, 100).sum() == 900
    rig.driver.free(buffer)


def test_no_wait_hangs_on_a_killed_recorder_even_before_it_is_reaped(rig, exporter):
    event, queue = rig.driver.open_event(exporter.event), rig.queue()
    queue.wait(event.latest())
    exporter.kill()
    with pytest.raises(ab.DeviceLostError):
        event.latest().wait(PATIENCE)
    finish(queue)
    exporter.wait()
    with pytest.raises(ab.DeviceLostError):
        rig.driver.open_buffer(exporter.buffer)
    event.record(queue)
    assert event.latest().wait(PATIENCE)


def test_a_mark_stands_for_one_record_though_later_ones_finish_first(rig):
    event, slow, quick = rig.driver.shared_event(), rig.queue(), rig.queue()
    opened = rig.driver.open_event(event.export())
    assert opened.latest().wait(0)
    release = rig.gate(slow)
    event.record(slow)
    first = opened.latest()
    for _ in range(2000):
        opened.record(quick)
    assert event.latest().wait(0)
    event.close()
    gc.collect()
    assert not first.wait(0.01)
    release()
    assert first.wait(PATIENCE)


def test_what_is_not_a_handle_is_refused(rig):
    event, buffer = rig.driver.shared_event(), rig.driver.allocate_shared(8)
    handle = rig.driver.export_buffer(buffer)
    damaged = handle[:6] + bytes([handle[6] ^ 1]) + handle[7:]
    for wrong in (b"", b"junk", handle[:-1], handle + b"\0", damaged, event.export()):
        with pytest.raises(ValueError, match="not the handle"):
            rig.driver.open_buffer(wrong)
    rig.driver.free(buffer)


def test_a_freed_buffer_cannot_be_opened_though_another_takes_its_descriptor(rig):
    buffer = rig.driver.allocate_shared(8)
    handle = rig.driver.export_buffer(buffer)
    rig.driver.free(buffer)
    other = rig.driver.allocate_shared(8)
    with pytest.raises(ab.DeviceLostError):
        rig.driver.open_buffer(handle)
    rig.driver.free(other)


def test_closing_leaves_no_descriptor(rig):
    gc.collect()
    queue, before = rig.queue(), len(os.listdir("/proc/self/fd"))
    buffer = rig.driver.allocate_shared(8)
    opened, _ = rig.driver.open_buffer(rig.driver.export_buffer(buffer))
    with contextlib.closing(rig.driver.shared_event()) as event:
        event.record(queue)
    rig.driver.free(buffer)
    rig.driver.free(opened)
    assert len(os.listdir("/proc/self/fd")) == before


def test_a_python_without_memfd_create_shares_too():
    run_cleanly("""
        import importlib
        from anabranch_cpu import system

        vars(os).pop("memfd_create", None)
        assert importlib.reload(system).CAN_SHARE
        descriptor = system.create_shared_file("name", 100)
        assert os.fstat(descriptor).st_size == 100
        assert not os.get_inheritable(descriptor)
    """)
