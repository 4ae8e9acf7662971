"""What is given up is really given back: device memory, host memory, threads, files and Python objects."""

import gc
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

MIB = 1 << 20


@ab.kernel
def increment(a):
    a[ab.index()] += 1


def counted(what, folder):
    """The system's count where it gives one, which takes in a driver's own threads."""
    return len(os.listdir(folder)) if os.path.isdir(folder) else what


def resident_bytes():
    status = Path("/proc/self/statm")
    if not status.exists():
        pytest.skip("this system does not tell how much memory a process holds")
    gc.collect()
    return int(status.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def growth(measure, action, times):
    """How much `measure` grows in `times` calls, the lesser of two spells: a cache fills once, and a leak goes on."""
    readings = [measure()]
    for _ in range(2):
        for _ in range(times):
            action()
        readings.append(measure())
    return min(np.diff(readings))


def test_freed_buffers_and_finished_transfers_do_not_leak_memory(device, bare):
    data = np.ones(4 * MIB, np.uint8)

    def use_a_buffer():
        bare.contents(bare.holding(data), data.size)
        bare.free_all()

    assert growth(resident_bytes, use_a_buffer, 16) < 8 * data.size
    if device.kind == "gpu" and not keeps_buffers_on_the_host(bare):
        for _ in range(100):  # This is six times the largest allocation, so a leak ends in OutOfMemoryError.
            bare.allocate(device.limits.allocation_bytes // 64 * 4)
            bare.free_all()


def keeps_buffers_on_the_host(bare):
    before, size = resident_bytes(), min(64 * MIB, ab.current_device().limits.allocation_bytes // 8 * 8)
    buffer = bare.allocate(size)
    bare.first.copy(buffer, 0, buffer, size // 2, size // 2)
    bare.finish(bare.first)
    return resident_bytes() - before > size // 4


def test_closed_queues_do_not_leak_threads_or_files(bare):
    def use_a_queue():
        queue = bare.queue()
        bare.keep_busy(queue)
        bare.close_queue(queue)
        bare.free_all()

    def handles():
        return counted(threading.active_count(), "/proc/self/task") + counted(0, "/dev/fd")

    assert growth(handles, use_a_queue, 10) < 5


def test_launches_events_and_streams_do_not_leak_objects():
    array = ab.zeros(8, ab.int32)

    def work():
        with ab.Stream() as stream:
            increment[8](array)
            stream.record().synchronize()

    def objects():
        ab.synchronize()
        gc.collect()
        return len(gc.get_objects())

    assert growth(objects, work, 200) < 100
    assert array.numpy().tolist() == [400] * 8


def test_scopes_and_flows_do_not_leak_arrays():
    with ab.Context() as context:
        for _ in range(20):
            with ab.scope():
                increment[8](ab.zeros(8, ab.int32))
            with ab.flow() as flow:
                increment[8](ab.zeros(8, ab.int32))
            flow.replay()
        del flow
        context.synchronize()
        gc.collect()
        context.trim()
        assert context.memory()[:2] == (0, 0)
