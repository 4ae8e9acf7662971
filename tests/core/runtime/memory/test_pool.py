"""Memory is reused, counted, limited and given back."""

import gc

import numpy as np
import pytest
from runtime_rig import Gate, PlainDriver, increment, make_device, numbers

import anabranch as ab
from anabranch.runtime.memory import pool

MIB = 1 << 20


def block(mebibytes=1, **options):
    return ab.empty(mebibytes * MIB, ab.uint8, **options)


def test_one_stream_reuses_memory_without_waiting(rig):
    numbers()
    Gate()
    for _ in range(100):
        increment[8](numbers())
    assert rig.calls["allocate"] == 2  # The array's, and the fault records.
    assert rig.calls["block"] == 0


def test_memory_freed_behind_another_stream_does_not_pile_up(rig):
    consumer = ab.Stream()
    Gate(consumer)
    for _ in range(100):
        a = numbers()
        with consumer:
            increment[8](a)
    assert rig.calls["allocate"] <= 12


def test_a_shortage_waits_for_pending_frees(rig):
    ab.current_device().context.memory_limit = 3 * MIB
    with ab.Stream():
        gate = Gate()
        block(2)[...] = 1
    rig.hook = lambda name: name == "block" and gate.open()
    assert block(3).nbytes == 3 * MIB
    assert gate.is_open


def test_a_full_device_trims_its_other_contexts_and_collects_cycles(rig):
    rig.capacity = 4 * MIB
    other = ab.Context()
    block(2, device=other)
    gc.disable()
    try:
        cycle = [block(2)]
        cycle.append(cycle)
        del cycle
        kept = block(4)
    finally:
        gc.enable()
    with pytest.raises(ab.OutOfMemoryError, match="the rig is full"):
        block()
    assert kept.context.memory() == (4 * MIB, 0, 4 * MIB)
    other.close()


def test_arrays_of_ever_new_sizes_do_not_grow_the_cache_without_bound(rig, monkeypatch):
    monkeypatch.setattr(pool, "_CACHE_ALLOWANCE", 0)
    for size in range(1, 40):
        block(size)
    assert sum(rig.buffers.values()) <= 2 * 40 * MIB


def test_a_cache_that_others_keep_filling_is_no_reason_to_run_out(rig):
    """After each trim an array is made and dropped, as by a busy thread."""
    context = ab.Context(ab.current_device(), memory_limit=32 << 10)
    held = [ab.empty(1024, ab.uint8, device=context) for _ in range(32)]
    del held[-8:]
    refills = iter(range(4))

    def dispose_and_refill(wait, dispose=context._pool._dispose):
        dispose(wait=wait)
        if next(refills, None) is not None:
            context._pool._dispose = dispose
            ab.empty(2048, ab.uint8, device=context)
            context._pool._dispose = dispose_and_refill

    context._pool._dispose = dispose_and_refill
    assert ab.empty(8192, ab.uint8, device=context).size == 8192
    assert next(refills, None) is None
    context.close()


def test_many_odd_sizes_fit_under_a_limit(rig):
    ab.current_device().context.memory_limit = 10_010_000
    assert len([ab.empty(1_000_000, ab.uint8) for _ in range(10)]) == 10


def test_exported_memory_outlives_its_array_and_its_context(host_rig):
    context = ab.Context()
    a = numbers(device=context)
    host = np.from_dlpack(a)
    a.release()
    assert (ab.zeros(8, ab.int32, device=context).numpy() == 0).all()
    context.close()
    assert list(host_rig.buffers) == [host.ctypes.data]
    assert host.tolist() == list(range(8))
    del a, host, context
    ab.Context("cpu").close()
    assert not host_rig.buffers


def test_what_a_device_lacks_is_refused_by_name():
    device = make_device(PlainDriver(), without={"float64", "int64", "small-ints"}, allocation_bytes=1024)
    for dtype, capability in ((ab.float64, "float64"), (ab.uint64, "int64"), (ab.int16, "small-ints")):
        with pytest.raises(ab.UnsupportedError, match=capability):
            ab.empty(1, dtype, device=device)
    for options in ({"timing": True}, {"interprocess": True}):
        with pytest.raises(ab.UnsupportedError, match=next(iter(options))):
            ab.Event(device, **options)
    with pytest.raises(ab.UnsupportedError, match="1,024"):
        ab.empty(257, ab.float32, device=device)
    assert ab.empty(256, ab.float32, device=device).nbytes == 1024
    device.context.close()


@pytest.mark.parametrize("length", [0, 5000])
def test_a_buffer_that_a_queued_launch_never_touches_is_not_freed_under_it(rig, length):
    """The rig refuses to free a buffer that queued work was given."""
    measure = ab.kernel_from_source("def measure(out, model):\n    out[0] = len(model)")
    out = ab.ones(1, ab.int32)
    measure[1](out, ab.empty(length, ab.int32))
    out.context.trim()
    assert out.item() == length
