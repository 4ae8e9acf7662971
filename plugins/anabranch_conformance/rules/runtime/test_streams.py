"""Work gives the result of running in the order it was submitted, whatever the streams."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.support.slow_kernels import iterations_for, slow_copy

pytestmark = pytest.mark.usefixtures("device")

SIZE = 256


@ab.kernel
def fill(out, value):
    out[ab.index()] = value


@pytest.fixture
def slowly(device):
    """Copies slowly enough on this device that work queued next on another stream would overtake it."""
    scratch, source = holding(0), holding(0)

    def run(iterations):
        slow_copy[SIZE](scratch, source, iterations)
        ab.synchronize()

    iterations = iterations_for(0.002, run)
    return lambda dst, src: slow_copy[dst.size](dst, src, iterations)


@pytest.fixture
def policy():
    before = ab.stream_policy()
    yield ab.set_stream_policy
    ab.set_stream_policy(before)


def holding(value):
    array = ab.full(SIZE, value, ab.int32)
    ab.synchronize()
    return array


def values(array):
    return set(array.numpy().tolist())


def test_a_read_follows_a_write(slowly):
    source, target = holding(1), holding(0)
    with ab.Stream():
        slowly(target, source)
    assert values(target[::2]) == {1}


def test_a_write_follows_every_read(slowly):
    source, targets = holding(1), [holding(0), holding(0)]
    for target in targets:
        with ab.Stream():
            slowly(target, source)
    source[-1] = 2
    assert [values(target) for target in targets] == [{1}, {1}]


def test_a_write_follows_a_write(slowly):
    source, target = holding(1), holding(0)
    with ab.Stream():
        slowly(target, source)
    target[...] = 2
    ab.synchronize()
    assert values(target) == {2}


@pytest.mark.parametrize("allocate_on_the_reader", [False, True])
def test_freed_memory_is_not_reused_too_early(slowly, allocate_on_the_reader):
    source, target, reader = holding(1), holding(0), ab.Stream()
    with reader:
        slowly(target, source)
    del source
    with reader if allocate_on_the_reader else ab.current_stream():
        fresh = ab.empty(SIZE, ab.int32)
    fresh[...] = 2
    assert (values(fresh), values(target)) == ({2}, {1})


def test_threads_that_share_a_kernel_keep_their_own_arguments(device):
    def work(number):
        out = ab.empty(8, ab.int32, device=device)
        seen = set()
        for iteration in range(300):
            fill[8](out, number)
            seen |= values(out) if iteration % 50 == 0 else set()
        return seen | values(out)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [{0}, {1}, {2}, {3}]


@ab.kernel
def increment(a):
    a[ab.index()] += 1


def test_threads_that_share_an_array_lose_no_update():
    total, stream = ab.zeros(8, ab.int32), ab.Stream()

    def work(number):
        for _ in range(100):
            with stream if number % 2 else ab.current_stream(total.context):
                increment[8](total)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert values(total) == {400}


def test_leaving_a_block_restores_exactly_what_was_before(policy):
    default, outer, inner = ab.current_stream(), ab.Stream(), ab.Stream(priority=1)
    with outer:
        with pytest.raises(KeyError), inner, outer, inner:
            raise KeyError
        assert ab.current_stream() is outer
    assert ab.current_stream() is default
    policy("single")
    assert ab.current_stream() is not default
    assert len({default.id, outer.id, inner.id, ab.current_stream().id}) == 4


def test_an_override_belongs_to_its_own_context(device):
    default, ours, theirs = ab.current_stream(), ab.Stream(), ab.Stream(ab.Context())
    with theirs:
        assert (ab.current_stream(), ab.current_stream(device)) == (theirs, default)
        with ours:
            assert (ab.current_stream(), ab.current_stream(theirs.context)) == (ours, theirs)


@pytest.mark.parametrize(("name", "distinct"), [("per-task", 5), ("per-thread", 2), ("single", 1)])
def test_the_policy_says_who_gets_a_stream(device, policy, name, distinct):
    policy(name)
    ids = [ab.current_stream().id]

    async def child():
        ids.append(ab.current_stream().id)

    async def parent():
        before = ab.current_stream()
        await asyncio.gather(child(), child())
        assert ab.current_stream() is before
        ids.append(before.id)

    asyncio.run(parent())
    thread = threading.Thread(target=lambda: ids.append(ab.current_stream(device).id))
    thread.start()
    thread.join()
    assert (ab.stream_policy(), len(ids), len(set(ids))) == (name, 5, distinct)


def test_a_stream_can_be_polled_waited_for_and_awaited(slowly):
    source, target, result = holding(1), holding(0), np.zeros(SIZE, np.int32)

    async def awaited(stream):
        await stream

    def polled(stream):
        while not stream.done:
            pass

    for wait in (polled, ab.Stream.synchronize, lambda stream: asyncio.run(awaited(stream))):
        result[:] = 0
        with ab.Stream() as stream:
            slowly(target, source)
            ab.copy(result, target)
        waiter = ab.Stream()
        waiter.wait(stream)
        wait(waiter)
        assert result.all()
        assert stream.done


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: ab.set_stream_policy("per-process"),
        lambda: ab.Stream(priority="high"),
        lambda: ab.current_stream().wait(None),
        lambda: ab.current_stream().synchronize(timeout=-1),
        lambda: ab.current_stream().synchronize(timeout=float("nan")),
        lambda: ab.current_stream().synchronize(timeout="1"),
    ],
)
def test_a_misuse_points_at_its_line(misuse):
    with pytest.raises(ab.Error) as caught:
        misuse()
    assert isinstance(caught.value, TypeError | ValueError)
    assert caught.value.location.lineno == misuse.__code__.co_firstlineno
