"""When a flow fuses, what it tells the fuser that nobody holds, and what it gives back."""

import dataclasses
import functools
import gc
import threading

import numpy as np
import pytest
from runtime_rig import PATIENCE, Gate, PlainDriver, assign, increment, make_device, numbers, python

import anabranch as ab
from anabranch.programs import repeats
from anabranch.programs.fusion import pipeline

N = 1024


@ab.kernel
def double(a, out):
    i = ab.index()
    out[i] = 2 * a[i]


@ab.kernel
def look_up(table, keys, out):
    i = ab.index()
    out[i] = table[keys[i]]


@pytest.fixture(autouse=True)
def context():
    with ab.Context("cpu") as context:
        yield context
    context.close()


@pytest.fixture
def fused(monkeypatch):
    """Each program that the fuser is given."""
    given, fuse = [], pipeline.fuse
    monkeypatch.setattr(pipeline, "fuse", lambda program: given.append(program) or fuse(program))
    return given


def chain(**options):
    """A flow that writes four times `x` through a temporary, which is given in a list."""
    x, out = numbers(N), ab.zeros(N, ab.int32)
    with ab.flow(**options) as flow:
        between = [ab.empty(N, ab.int32)]
        double[N](x, between[0])
        double[N](between[0], out)
    return flow, x, between, out


def test_a_flow_that_is_never_replayed_imports_no_fuser():
    script = """
        assert "anabranch.programs.steps" not in sys.modules
        with ab.flow() as flow:
            ab.zeros(4).copy()
        flow.replay(0)
        with ab.flow(fuse=False) as unfused:
            ab.zeros(4).copy()
        unfused.replay(2)
        print("anabranch.programs.fusion" in sys.modules)
        flow.replay()
        print("anabranch.programs.fusion" in sys.modules)
    """
    result = python(script)
    assert result.stdout.split() == ["False", "True"], result.stderr


@pytest.mark.parametrize(("fuse", "saved"), [(True, 4 * N), (False, 0)])
def test_the_first_replay_gives_back_an_array_that_nothing_needs(context, fuse, saved):
    flow, x, between, out = chain(fuse=fuse)
    between.clear()
    before = context.memory().in_use
    x[...] = 5
    flow.replay()
    assert saved <= before - context.memory().in_use < saved + N  # The fault records may go too.
    newcomer = ab.full(N, 7, ab.int32)
    flow.replay(2)
    assert (set(out.numpy().tolist()), set(newcomer.numpy().tolist())) == ({20}, {7})


def _in_a_cycle(array):
    cycle = [array]
    cycle.append(cycle)
    return lambda: cycle[0].numpy()


def _in_a_flow(array):
    seen = ab.empty_like(array)
    with ab.flow(run=False) as reader:
        assign[N](seen, array)
    return lambda: reader.replay() or seen.numpy()


def _in_a_capsule(array):
    class Holder:
        capsule = array.__dlpack__()

        def __dlpack__(self, **_):
            return self.capsule

    return lambda: np.from_dlpack(Holder())


HOLDERS = {
    "array": lambda array: array.numpy,
    "view": lambda array: array[::2].numpy,
    "cycle": _in_a_cycle,
    "flow": _in_a_flow,
    "capsule": _in_a_capsule,
    "numpy": lambda array: np.from_dlpack(array).copy,
    "round trip": lambda array: ab.from_dlpack(np.from_dlpack(array)).numpy,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_array_that_is_held_in_any_way_keeps_its_contents(fused, holder):
    flow, x, between, _ = chain()
    read = HOLDERS[holder](between.pop())
    x[...] = 5
    flow.replay()
    ab.synchronize()
    assert (len(fused[0].sizes), fused[0].unseen, set(read().tolist())) == (1, frozenset(), {10})


def test_only_what_the_flow_made_for_this_process_is_unseen(fused):
    given = ab.zeros(N, ab.int32)
    with ab.flow() as flow:
        released, shared = ab.zeros(N, ab.int32), ab.empty(2 * N, ab.int32, interprocess=True)
        assign[N](given, released)
        assign[N](shared, released)
    released.release()
    del given, shared
    flow.replay()
    assert ([fused[0].sizes[at] for at in fused[0].unseen], fused[0].blank) == ([4 * N], frozenset())


def test_an_unseen_array_may_carry_from_run_to_run():
    out = ab.zeros(N, ab.int32)
    with ab.flow(run=False) as flow:
        count = ab.empty(N, ab.int32)
        increment[N](count)
        assign[N](out, count)
    count[...] = 10
    del count
    flow.replay(3)
    assert set(out.numpy().tolist()) == {13}


def test_queued_work_still_reads_an_array_that_is_dropped():
    device = make_device(PlainDriver())
    with device:
        flow, x, between, out = chain()
        with ab.Stream():
            gate = Gate()
            copied = between.pop().copy()
        x[...] = 5
        flow.replay()
        others = [ab.full(N, 7, ab.int32) for _ in range(12)]
        gate.open()
        assert (copied.numpy().tolist(), set(out.numpy().tolist())) == (list(range(0, 2 * N, 2)), {20})
        assert {value for other in others for value in other.numpy().tolist()} == {7}
    device.context.close()


def test_explaining_before_the_first_replay_settles_nothing(context):
    flow, _, between, out = chain(run=False)
    assert "held elsewhere" in flow.explain()
    between.clear()
    before = context.memory().in_use
    assert "dropped, which saves 4.0 KiB" in flow.explain()
    assert (context.memory().in_use, set(out.numpy().tolist())) == (before, {0})
    flow.replay()
    assert context.memory().in_use <= before - 4 * N


def test_ctrl_c_while_it_fuses_leaves_it_as_it_was(monkeypatch, fused):
    flow, _, between, out = chain(run=False)

    def interrupted(program):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "fuse", interrupted)
        with pytest.raises(KeyboardInterrupt):
            flow.replay()
    with pytest.raises(ab.FlowError, match="has not run"):
        between.pop().numpy()
    gc.collect()
    flow.replay()
    assert (len(fused[0].unseen), out.numpy().tolist()) == (1, list(range(0, 4 * N, 4)))


def test_threads_may_race_to_the_first_replay(monkeypatch):
    total = ab.ones(N, ab.int32)
    with ab.flow(run=False) as flow:
        doubled = ab.empty_like(total)
        double[N](total, doubled)
        assign[N](total, doubled)
    del doubled
    together, fuse = threading.Barrier(3), pipeline.fuse
    monkeypatch.setattr(pipeline, "fuse", lambda program: (together.wait(PATIENCE), fuse(program))[1])
    threads = [threading.Thread(target=flow.replay) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    flow.replay()
    assert set(total.numpy().tolist()) == {16}


def test_runs_are_fused_together_only_once_that_can_pay(fused):
    a = ab.zeros(N, ab.int32)
    with ab.flow(run=False) as flow:
        increment[N](a)
    flow.replay(100)
    assert [len(program.steps) for program in fused] == [1]
    flow.replay(100_000)
    assert [len(program.steps) for program in fused] == [1, 16]
    assert "Steps for 16 runs at a time:\n  16 x increment" in flow.explain()
    assert set(a.numpy().tolist()) == {100_100}


def test_any_number_of_runs_is_made_of_at_most_two_multiples(fused, monkeypatch):
    monkeypatch.setattr(repeats, "WORTH_FUSING", 0)
    a, counts = ab.zeros(N, ab.int32), [6, 6, 1, 20, 2, 5, 13, 37]
    with ab.flow(run=False) as flow:
        increment[N](a)
    for times in counts:
        flow.replay(times)
    assert ([len(program.steps) for program in fused], set(a.numpy().tolist())) == ([1, 6, 10], {sum(counts)})


def test_runs_that_are_fused_together_leave_what_a_single_run_reads(monkeypatch):
    monkeypatch.setattr(repeats, "WORTH_FUSING", 0)
    x, out = ab.ones(N, ab.int32), ab.zeros(N, ab.int32)
    with ab.flow() as flow:
        delayed = ab.empty_like(x)
        assign[N](out, delayed)
        assign[N](delayed, x)
    del delayed
    x[...] = 5
    flow.replay(2)
    flow.replay()
    assert ("2 runs at a time" in flow.explain(), set(out.numpy().tolist())) == (True, {5})


def test_runs_that_gain_nothing_are_tried_once(fused, monkeypatch):
    proved = functools.partial(dataclasses.replace, may_fault=False)
    monkeypatch.setattr(repeats, "WORTH_FUSING", 0)
    monkeypatch.setattr(pipeline, "PASSES", [lambda program: program.with_steps(list(map(proved, program.steps)))])
    flow, *_ = chain()
    for times in 4, 5, 6:
        flow.replay(times)
    assert ([len(program.steps) for program in fused], "at a time" in flow.explain()) == ([2, 8], False)


def test_runs_that_may_fault_are_not_fused_together(fused, monkeypatch):
    monkeypatch.setattr(repeats, "WORTH_FUSING", 0)
    table, keys = numbers(N), numbers(N)
    with ab.flow(run=False) as flow:
        look_up[N](table, keys, keys)
    flow.replay(8)
    assert len(fused) == 1
