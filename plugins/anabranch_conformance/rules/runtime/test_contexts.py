"""Contexts keep separate pools and streams, and account for their memory."""

import contextvars
import gc
import weakref

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")

KIB = 1024


def kibibytes(count, **options):
    return ab.zeros(count * KIB // 4, ab.int32, **options)


def test_with_makes_a_context_current_and_nothing_more(device):
    with ab.Context() as context:
        array = kibibytes(1)
        assert ab.current_device() is context.device is device
        assert ab.current_stream().context is ab.Event().context is array.context is context
        assert kibibytes(1, device=device).context is device.context
    assert kibibytes(1).context is device.context
    assert not array.numpy().any()


def test_blocks_that_interleave_in_two_tasks_do_not_disturb_each_other(device):
    context, first, second = ab.Context(), contextvars.copy_context(), contextvars.copy_context()
    first.run(context.__enter__)
    second.run(context.__enter__)
    first.run(context.__exit__, None, None, None)
    assert first.run(ab.current_stream).context is device.context
    assert second.run(ab.current_stream).context is context


def test_memory_is_counted_cached_and_trimmed():
    with ab.Context() as context:
        first, second = kibibytes(64), kibibytes(128)
        assert context.memory() == (192 * KIB, 0, 192 * KIB)
        view = first[1:]
        del first
        second.release()
        assert context.memory() == (64 * KIB, 128 * KIB, 192 * KIB)
        del view
        again = kibibytes(128)
        assert context.memory() == (again.nbytes, 64 * KIB, 192 * KIB)
        context.trim()
        assert context.memory().cached == 0


def test_a_limit_counts_the_cache_and_leaves_the_context_usable():
    with ab.Context(memory_limit=256 * KIB) as context:
        kept = kibibytes(64)
        for size in (192, 128, 160, 192):
            kibibytes(size)
            assert sum(context.memory()[:2]) <= context.memory_limit
        with pytest.raises(ab.OutOfMemoryError) as caught:
            kibibytes(193)
        assert isinstance(caught.value, MemoryError)
        kibibytes(32)
        context.memory_limit = 64 * KIB
        assert context.memory()[:2] == (64 * KIB, 0)
        context.memory_limit = None
        assert kibibytes(512).size
        assert not kept.numpy().any()


@pytest.mark.parametrize("limit", [-1, 1.5, "1 GB"])
def test_a_limit_is_a_number_of_bytes(limit):
    with pytest.raises(ab.Error, match="memory limit"):
        ab.Context(memory_limit=limit)


def test_an_assignment_brings_values_from_another_context():
    target, source = ab.zeros(4, ab.int32), ab.arange(2, dtype=ab.int32, device=ab.Context())
    target[::-2] = source
    assert target.numpy().tolist() == [0, 1, 0, 0]


def test_closing_finishes_the_work_and_refuses_more():
    result = np.ones(256, np.int32)
    with ab.Context() as context:
        array, stream, event = kibibytes(1), ab.Stream(), ab.Event()
        with ab.flow() as flow:
            array[::2] = 0
        ab.copy(result, array)
    context.close()
    context.close()
    assert not result.any()
    uses = [array.numpy, array.copy, stream.synchronize, event.record, flow.replay, context.memory, context.__enter__]
    for use in (*uses, lambda: kibibytes(1, device=context), lambda: ab.Stream(context), context.synchronize):
        with pytest.raises(ab.ContextError, match="closed"):
            use()
    array.release()


@pytest.mark.parametrize("make", [lambda device: kibibytes(1, device=device), ab.Stream, ab.Event])
def test_what_belongs_to_a_context_keeps_it_alive(make):
    member = make(ab.Context())
    context = weakref.ref(member.context)
    gc.collect()
    context().synchronize()
    del member
    assert context() is None
