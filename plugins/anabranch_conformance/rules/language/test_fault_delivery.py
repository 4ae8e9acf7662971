"""A fault is raised once, to those who wait for it or depend on it, and to nobody else."""

import asyncio

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")


@ab.kernel
def lookup(out, table, at):
    out[ab.index()] = table[at]


def zeros():
    return ab.zeros(4, ab.int32)


def fault(out, at=99):
    lookup[out.size](out, zeros(), at)
    return out


async def awaited(waitable):
    await waitable


@pytest.mark.parametrize(
    "wait",
    [
        lambda stream: stream.synchronize(),
        lambda stream: stream.context.synchronize(),
        lambda stream: stream.record().synchronize(),
        lambda stream: ab.Event().fire(stream),
        lambda stream: asyncio.run(awaited(stream)),
    ],
    ids=["stream", "context", "event", "fire", "await"],
)
def test_the_first_wait_raises_and_the_stream_goes_on(wait):
    with ab.Stream() as stream:
        fault(zeros())
        later = ab.ones(4, ab.int32)
    while not stream.done:
        pass
    with pytest.raises(ab.KernelError, match=r"(?s)table\[at\].*lookup\[out\.size\]") as caught:
        wait(stream)
    assert isinstance(caught.value, IndexError)
    assert 99 in caught.value.values
    wait(stream)
    assert later.numpy().all()


def test_one_wait_reports_all_its_faults_with_the_first_as_the_error():
    fault(zeros(), 50)
    fault(zeros(), 60)
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert 50 in caught.value.values
    assert "60" in caught.value.__notes__[0]
    ab.synchronize()


def test_an_event_before_the_fault_does_not_see_it():
    zeros()
    before = ab.Event().record()
    fault(zeros())
    while not ab.current_stream().done:
        pass
    before.synchronize()
    with pytest.raises(ab.KernelError):
        ab.synchronize()


def test_independent_work_on_another_stream_never_sees_it():
    whole = ab.zeros(8, ab.int32)
    with ab.Stream() as stream:
        fault(whole[:4])
        sound = ab.ones(4, ab.int32)
    assert sound.numpy().all()
    assert not whole[4:].numpy().any()
    ab.current_stream().synchronize()
    with pytest.raises(ab.KernelError):
        stream.synchronize()


@pytest.mark.parametrize("finished_first", [False, True])
def test_a_read_back_that_depends_on_it_through_other_work_raises_once(finished_first):
    derived, first, second = zeros(), ab.Stream(), ab.Stream()
    with first:
        spoilt = fault(zeros())
    while finished_first and not first.done:
        pass
    with second:
        lookup[4](derived, spoilt.copy(), 0)
    with pytest.raises(ab.KernelError):
        derived.numpy()
    derived.numpy()
    first.synchronize()


def test_what_the_launch_wrote_raises_again_until_it_is_written():
    spoilt, host = fault(zeros()), np.zeros(4, np.int32)
    for read in (spoilt.numpy, spoilt[::-2].numpy, spoilt[0].item, lambda: ab.copy(host, spoilt).synchronize()):
        with pytest.raises(ab.KernelError):
            read()
        ab.synchronize()
    spoilt[...] = 5
    assert spoilt.numpy().tolist() == [5] * 4


def test_a_new_array_in_the_same_memory_is_sound():
    with pytest.raises(ab.KernelError):
        fault(zeros()).numpy()
    assert not any(array.numpy().any() for array in [zeros() for _ in range(3)])


def test_a_record_that_is_used_again_starts_clean():
    out, table = zeros(), zeros()
    with ab.Stream() as stream:
        for at in (70, 80):
            fault(out, at)
            with pytest.raises(ab.KernelError, match=str(at)):
                stream.synchronize()
            for _ in range(1100):
                lookup[1](out, table, 0)
            stream.synchronize()


def test_closing_a_context_raises_what_nobody_collected():
    with ab.Context() as context:
        fault(zeros())
    with pytest.raises(ab.KernelError):
        context.close()
    context.close()
