"""A flow records work, and submits it as one unit."""

import asyncio
import contextvars
import gc
import threading

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")


@ab.kernel
def add(a, amount):
    a[ab.index()] += amount


@ab.kernel
def lookup(out, table, at):
    out[ab.index()] = table[at]


def zeros(shape=4):
    return ab.zeros(shape, ab.int32)


def values(array):
    return set(array.numpy().ravel().tolist())


def test_it_runs_once_at_the_end_and_then_on_each_replay():
    a, b = zeros(), zeros()
    with ab.flow() as flow:
        assert ab.current_flow() is flow
        add[4](a, 1)
        b[...] = a
        add[4](b, 100)
    assert (values(a), values(b)) == ({1}, {101})
    flow.replay()
    flow.replay(times=0)
    flow.replay(times=20)
    assert (values(a), values(b)) == ({22}, {122})


def test_without_run_it_waits_for_a_replay():
    a = zeros()
    with ab.flow(run=False) as flow:
        add[4](a, 1)
        made = a.copy()
    assert values(a) == {0}
    for read in (made.numpy, made[1:].copy, lambda: add[4](a, made[0])):
        with pytest.raises(ab.FlowError, match="has not run"):
            read()
    flow.replay()
    assert values(made) == {1}


def test_an_array_made_in_a_flow_can_be_given_its_input_before_the_first_run():
    with ab.flow(run=False) as flow:
        a = ab.empty(4, ab.int32)
        add[4](a, 1)
    a[...] = 5
    assert values(a) == {5}
    flow.replay()
    assert values(a) == {6}


def test_an_empty_flow_does_nothing():
    with ab.flow() as flow:
        nothing = zeros(0)
    flow.replay(3)
    assert nothing.numpy().size == 0


def test_host_values_stay_as_recorded_and_arrays_are_read_anew():
    a, step, host = zeros(), zeros(()), np.arange(4, dtype=np.int32)
    with ab.flow() as flow:
        a[...] = host
        fresh = ab.asarray(host)
        add[4](fresh, step)
        copied = ab.copy(a[:2], fresh[2:])
    host[:] = -1
    step[...] = 10
    flow.replay(2)
    copied.synchronize()
    assert (a.numpy().tolist(), fresh.numpy().tolist()) == ([12, 13, 2, 3], [10, 11, 12, 13])


def test_a_replay_allocates_nothing_and_is_ordered_with_other_streams():
    with ab.Context() as context:
        a = zeros()
        with ab.flow(fuse=False) as flow:
            add[4](a, ab.ones((), ab.int32))
        before = context.memory()
        for stream in [ab.Stream(), ab.Stream()] * 3:
            with stream:
                flow.replay(2)
            add[4](a, 100)
        assert context.memory() == before
        assert values(a) == {613}


def test_it_keeps_its_kernels_and_memory():
    def record(out):
        @ab.kernel
        def double(dst, src):
            i = ab.index()
            dst[i] += 2 * src[i]

        scratch = ab.full(4, 3, ab.int32)
        with ab.flow(run=False) as flow:
            double[4](out, scratch)
        scratch.release()
        return flow

    out = zeros()
    flow = record(out)
    gc.collect()
    out.context.trim()
    others = [zeros() for _ in range(4)]
    flow.replay(2)
    del flow
    out.context.trim()
    assert values(out) == {12}
    assert all(values(other) == {0} for other in others)


def test_if_the_block_raises_none_of_it_runs():
    a, made = zeros(), []

    def fail():
        with flow:
            add[4](a, 1)
            a[...] = np.ones(4, np.int32)
            made.append(zeros())
            raise KeyError

    flow = ab.flow()
    with pytest.raises(KeyError):
        fail()
    for use in (flow.replay, flow.__enter__, made[0].numpy):
        with pytest.raises(ab.FlowError):
            use()
    add[4](a, 10)
    with ab.flow():
        add[4](a, 100)
    assert values(a) == {110}


def test_each_replay_has_faults_of_its_own():
    out, table, at = zeros(), zeros(), zeros(())
    with ab.flow() as flow:
        add[4](table, 1)
        lookup[4](out, table, at)
    at[...] = 77
    flow.replay(3)
    with pytest.raises(IndexError, match=r"(?s)77.*lookup\[4\]\(out, table, at\)"):
        ab.synchronize()
    assert values(table) == {4}
    with pytest.raises(ab.KernelError):
        out.numpy()
    flow.replay()
    at[...] = 0
    flow.replay()
    with pytest.raises(ab.KernelError):
        ab.synchronize()
    assert values(out) == {6}


@pytest.mark.parametrize(
    "misuse",
    [
        lambda a, stream, event: a.numpy(),
        lambda a, stream, event: a[0].item(),
        lambda a, stream, event: a.to(ab.Context()),
        lambda a, stream, event: a.__dlpack__(),
        lambda a, stream, event: ab.copy(np.zeros(4, np.int32), a),
        lambda a, stream, event: add[4](np.zeros(4, np.int32), 1),
        lambda a, stream, event: ab.synchronize(),
        lambda a, stream, event: ab.current_stream().synchronize(),
        lambda a, stream, event: ab.current_stream().wait(event),
        lambda a, stream, event: stream.__enter__(),
        lambda a, stream, event: stream.record(),
        lambda a, stream, event: event.record(),
        lambda a, stream, event: event.synchronize(),
        lambda a, stream, event: ab.scope().__enter__(),
    ],
)
def test_what_cannot_be_recorded_is_refused_and_the_flow_goes_on(misuse):
    a, stream, event = zeros(), ab.Stream(), ab.Event()
    with ab.flow():
        with pytest.raises(ab.FlowError, match=r"with ab\.flow\(\)") as caught:
            misuse(a, stream, event)
        add[4](a, 1)
    assert caught.value.location.lineno == misuse.__code__.co_firstlineno
    assert values(a) == {1}


def test_work_of_another_context_is_refused():
    a = zeros()
    with ab.flow(ab.Context()), pytest.raises(ab.ContextError):
        add[4](a, 1)


def test_nesting_shows_both_lines():
    outer, inner = ab.flow(), ab.flow()
    with outer:  # noqa: SIM117 (each has a line of its own)
        with pytest.raises(ab.NestedFlowError, match=r"(?s)inner\.__enter__.*with outer"):
            inner.__enter__()
    with pytest.raises(ab.OutsideFlowError):
        ab.current_flow()


def test_neither_a_thread_nor_a_task_inherits_it():
    a, seen = zeros(), []

    def unrecorded():
        add[4](a, 1)
        seen.append(values(a))

    async def child():
        unrecorded()

    async def main():
        with ab.flow():
            add[4](a, 100)
            thread = threading.Thread(target=contextvars.copy_context().run, args=(unrecorded,))
            thread.start()
            thread.join()
            await asyncio.create_task(child())

    asyncio.run(main())
    assert (seen, values(a)) == ([{1}, {2}], {102})


@pytest.mark.parametrize("times", [-1, 1.5, None])
def test_times_is_a_count(times):
    with ab.flow() as flow:
        pass
    with pytest.raises(ab.Error, match="whole number"):
        flow.replay(times)


@ab.kernel
def measure(out, model):
    out[ab.index()] += model.shape[0]


@pytest.mark.parametrize("length", [0, 1 << 16])
def test_it_keeps_an_array_that_is_only_measured(length):
    out, model = zeros(), zeros(length)
    with ab.flow() as flow:
        measure[4](out, model)
    held = out.context.memory().in_use
    del model
    out.context.trim()
    assert out.context.memory().in_use == held
    flow.replay(times=2)
    assert values(out) == {3 * length}


def test_an_array_of_a_flow_that_has_not_run_may_be_measured():
    out = zeros()
    with ab.flow(run=False) as flow:
        model = zeros(7)
    measure[4](out, model)
    flow.replay()
    assert values(out) == {7}
