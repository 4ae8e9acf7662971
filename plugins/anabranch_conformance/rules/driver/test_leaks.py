"""Freed resources are really given back: device memory, host memory, threads, files and Python objects."""

import gc
import os
import threading
import time

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch_conformance.support import heartbeat
from anabranch_conformance.support.bare_driver import affine_kernel, random_bytes
from anabranch_conformance.support.capabilities import require_extension
from anabranch_conformance.support.memory_use import allocated, available_bytes, memory_readings, resident_bytes

pytestmark = pytest.mark.usefixtures("device")

MIB = 1 << 20


@ab.kernel
def increment(a):
    a[ab.index()] += 1


def counted(what, folder):
    """Returns the system's count where it gives one, which takes in a driver's own threads."""
    return len(os.listdir(folder)) if os.path.isdir(folder) else what


def handles():
    return counted(threading.active_count(), "/proc/self/task") + counted(0, "/dev/fd")


def growth(measure, action, times):
    """Returns how much `measure` grows in `times` calls.

    It is the lesser of two rounds: a cache fills once, and a leak goes on.
    """
    readings = [measure()]
    for _ in range(2):
        for _ in range(times):
            action()
        readings.append(measure())
    return min(np.diff(readings))


def test_freed_buffers_and_finished_transfers_do_not_leak_memory(bare):
    data = np.ones(4 * MIB, np.uint8)

    def use_a_buffer():
        bare.contents(bare.buffer_with(data), data.size)
        bare.free_all()

    assert growth(resident_bytes, use_a_buffer, 16) < 8 * data.size


def leaking(use, nbytes):
    """Returns the readings that rise with each round of calls to `use`, and not in between.

    `use` takes and gives up `nbytes`.
    """
    use()
    suspects = set(memory_readings())
    for times in (4, 8, 4, 16, 8):
        before, began = memory_readings(), time.monotonic()
        for _ in range(times):
            use()
        after = memory_readings()
        suspects = {name for name in suspects if after.get(name, 0) - before.get(name, 0) > 0.6 * times * nbytes}
        suspects &= before.keys() & after.keys()
        if not suspects:
            break
        time.sleep(time.monotonic() - began)
        idle = memory_readings()
        suspects = {name for name in suspects if idle.get(name, 0) - after[name] < 0.4 * times * nbytes}
    return sorted(suspects)


def test_freed_buffers_do_not_stay_in_any_process_of_the_host(device, bare):
    data = random_bytes(min(8 * MIB, device.limits.allocation_bytes // 4 * 4))

    def use_a_buffer():
        bare.buffer_with(data)
        bare.free_all()

    assert not leaking(use_a_buffer, data.size)


def test_freed_memory_can_be_allocated_again(device, bare):
    """The host cannot see a device's own memory, but a leak there ends in OutOfMemoryError."""
    limit = device.limits.allocation_bytes
    piece = min(limit // 16 * 4, 256 * MIB)
    began, before = time.monotonic(), available_bytes()
    allocated(device, bare.allocate, piece)
    for number in range(min(max(6 * limit, 64 << 30) // piece, 2000)):
        bare.free_all()
        bare.write(bare.first, bare.allocate(piece), 0, random_bytes(4))
        heartbeat.beat()
        if available_bytes() < min(before // 2, 8 * piece):
            pytest.skip(f"the host lacks the memory, after {number * piece >> 20:,} MiB were allocated and freed")
        if number * piece > 6 * limit and time.monotonic() - began > 0.5:  # Past that, it goes on only if it is cheap.
            break


def test_pinned_memory_is_given_up_with_its_last_view(bare):
    require_extension(bare.driver, spi.PinningDriver)
    assert not leaking(lambda: np.frombuffer(bare.driver.pinned(8 * MIB), np.uint8).fill(1), 8 * MIB)


@pytest.mark.needs("interprocess")
def test_shared_buffers_and_events_are_given_back(bare):
    driver, data = bare.driver, random_bytes(8 * MIB)

    def share():
        shared, event = driver.allocate_shared(data.size), driver.shared_event()
        opened, _ = driver.open_buffer(driver.export_buffer(shared))
        bare.first.write(opened, 0, data.data)
        bare.finish(bare.first)
        driver.open_event(event.export()).close()
        event.close()
        driver.free(opened)
        driver.free(shared)

    assert not leaking(share, data.size)


def test_closed_queues_do_not_leak_threads_or_files(bare):
    def use_a_queue():
        queue = bare.queue()
        bare.keep_busy(queue)
        bare.close_queue(queue)
        bare.free_all()

    assert growth(handles, use_a_queue, 10) < 5


def objects():
    ab.synchronize()
    gc.collect()
    return len(gc.get_objects())


def test_programs_that_are_dropped_do_not_leak_objects_threads_or_files(bare):
    binary = bare.compile(kernel := affine_kernel(bare.target, 3))

    def use_a_program():
        bare.apply(program := bare.load(kernel, binary))
        bare.free_all()
        bare.unload(program)

    for _ in range(10):  # This fills a driver's small caches.
        use_a_program()
    assert growth(handles, use_a_program, 4) < 2
    assert growth(objects, use_a_program, 10) < 20  # PyOpenCL itself keeps a weak reference for each kernel.


def test_launches_events_and_streams_do_not_leak_objects():
    array = ab.zeros(8, ab.int32)

    def work():
        with ab.Stream() as stream:
            increment[8](array)
            stream.record().synchronize()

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
