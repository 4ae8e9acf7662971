"""Arguments, results and memory of fused functions."""

import collections
import copy
import dataclasses
import functools
import gc
import inspect
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import needs
import numpy as np
import pytest

import anabranch as ab
from anabranch.programs.fusion import pipeline
from anabranch.runtime.cache import disk_cache


@ab.kernel
def add(out, a, amount):
    i = ab.index()
    out[i] = a[i] + amount


@ab.kernel
def divide(out, a):
    i = ab.index()
    out[i] = 100 // a[i]


def plus(a, amount=1):
    out = ab.empty_like(a)
    add[a.size](out, a, amount)
    return out


def count(n=4):
    return ab.arange(n, dtype=ab.int32)


def listed(array):
    return array.numpy().tolist()


@ab.fuse
def chain(a, length=3):
    """Add one, so many times."""
    for _ in range(length):
        a = plus(a)
    return a


@pytest.fixture
def unfused(monkeypatch):
    """Leaves each launch a step, as the fuser does with those that it cannot merge."""
    monkeypatch.setattr(pipeline, "fuse", lambda program: program)


class Pair(NamedTuple):
    first: object
    second: object


@dataclasses.dataclass
class State:
    u: object
    amount: int


def test_arguments_and_results_may_be_nested():
    @ab.fuse
    def step(state, more, *, last):
        made = plus(state.u, state.amount)
        return State(made, 5), {"pair": Pair(more["x"][0], [made, made[1:], None]), 1: 2.5}, last[::2]

    for start in (0, 10):
        u, x, last = plus(count(), start), count(), plus(count(), start)
        state, named, part = step(State(u, 2), collections.OrderedDict(x=[x]), last=last)
        same, view, nothing = named["pair"].second
        assert (type(state), state.amount, type(named["pair"]), named[1], nothing) == (State, 5, Pair, 2.5, None)
        assert named["pair"].first is x
        assert same is state.u
        view[...], last[...] = -1, 7
        assert (listed(state.u), listed(part)) == ([start + 2, -1, -1, -1], [7, 7])


def test_results_from_host_data_are_new_each_time():
    make = ab.fuse()(lambda: (ab.arange(3), ab.zeros(2), ab.empty(0)))
    for _ in range(2):
        first, second, empty = make()
        assert (listed(first), listed(second), listed(empty)) == ([0, 1, 2], [0, 0], [])
        first[...], second[...] = 5, 5


def test_a_call_with_no_arrays_follows_the_current_device():
    model = count()
    make = ab.fuse(lambda: ab.ones(model.shape))
    for name in ("cpu", "sim", "cpu"):
        with ab.device(name):
            assert make().device is ab.device(name)


def test_each_context_has_its_own_recording_and_can_be_dropped():
    step = ab.fuse(lambda a: plus(a, ab.asarray([1, 2], ab.int32)[1]))
    context = ab.Context()
    for place in (None, context, "sim"):
        a = ab.arange(4, dtype=ab.int32, device=place)
        assert step(a).context is a.context
    assert listed(step(count())) == [2, 3, 4, 5]
    with pytest.raises(ab.ContextError):
        ab.fuse(lambda a, b: None)(a, count())
    context = weakref.ref(context)
    assert context() is None


def test_the_same_array_twice_and_a_closure_array_as_an_argument():
    shared, hidden = count(), count()
    unseen = functools.cache(lambda: held.pop())
    held = [hidden]
    unseen()

    def step(a, b):
        add[4](a, a, 1)
        add[4](shared, shared, 10)
        add[4](unseen(), unseen(), 100)
        return plus(b, a is b)

    def outcomes(function):
        shared[...], hidden[...] = 0, 0
        x, y = count(), count()
        pairs = [(hidden, x), (x, y), (x, x), (x, x[:]), (x, shared), (shared[:], y), (y, hidden), (y, x)] * 2
        return [listed(function(*pair)) for pair in pairs], *map(listed, (x, y, shared, hidden))

    assert outcomes(ab.fuse(step)) == outcomes(step)


def test_rows_share_a_recording_and_a_wider_view_is_still_checked():
    recordings = []

    @ab.fuse
    def step(row):
        recordings.append(1)
        return plus(row), row.view(ab.int64)

    whole = count(64)
    for t in range(0, 60, 2):
        made, wide = step(whole[t : t + 4])
        assert listed(made) == listed(plus(wide.view(ab.int32))) == list(range(t + 1, t + 5))
    assert len(recordings) == 1
    with pytest.raises(ValueError, match="aligned"):
        step(whole[1:5])


def test_released_and_read_only_arguments_are_refused_after_others_were_taken():
    step, a, host = ab.fuse(lambda a: add[4](a, a, 1)), count(), np.zeros(4, np.int32)
    step(a), step(host)
    a.release()
    host.flags.writeable = False
    with pytest.raises(ab.ScopeError, match="released"):
        step(a)
    with pytest.raises(ab.LaunchError, match="read-only"):
        step(host)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("items", [8, 1 << 18])
def test_other_libraries_arrays_give_what_plain_calls_give(library, items):
    wrap = np.asarray if library == "numpy" else needs.module("torch").from_numpy

    def step(a, b):
        divide[items](quotients := ab.empty(items, ab.int32), a)
        add[items](b, quotients[::-1], 1)
        return b, plus(quotients)

    def outcomes(function):
        whole, seen = np.arange(3 * items + 4, dtype=np.int32) % 50 + 1, []
        exported = np.from_dlpack(ab.ones(items, ab.int32))
        for start in (items, items + 1, 2 * items, 3, 3, 0, items):
            for a in (whole[:items], whole[1 : 2 * items : 2], exported):
                b = wrap(whole[start : start + items])
                same, made = function(wrap(a), b)
                seen += same is b, whole.sum(), made.numpy().sum()
        whole[2] = 0
        with pytest.raises(ZeroDivisionError):
            function(wrap(whole[:items]), wrap(whole[items : 2 * items]))
        return seen

    assert outcomes(ab.fuse(step)) == outcomes(step)


def test_it_releases_what_the_function_releases_and_results_belong_to_the_scope():
    @ab.fuse
    def consume(a):
        made = plus(a)
        a.release()
        return made

    for _ in range(2):
        a = count()
        with ab.scope() as scope:
            made = consume(a)
            assert (made.scope, listed(made)) == (scope, [1, 2, 3, 4])
        assert "released" in repr(a)
        assert "released" in repr(made)


@pytest.mark.parametrize("length", [1, 5, 300])
def test_a_chain_peaks_at_its_input_and_output(length):
    with ab.Context() as context:
        a = count(1 << 12)
        assert listed(chain(a, length))[-1] == length + a.size - 1
        assert context.memory().peak == 2 * a.nbytes
        assert context.memory().in_use == a.nbytes


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("length", [5, 40])
def test_temporaries_that_remain_share_buffers_and_are_given_back(length):
    step = ab.fuse(chain.__wrapped__)
    with ab.Context() as context:
        a = count(1 << 12)
        for _ in range(6):
            assert listed(step(a, length))[0] == length
        assert (context.memory().peak, context.memory().in_use) == (3 * a.nbytes, a.nbytes)


@pytest.mark.usefixtures("unfused")
@pytest.mark.parametrize("items", [4, 1 << 20])
def test_a_fault_in_a_step_that_ran_at_once_is_delivered(items):
    @ab.fuse
    def step(a, other):
        out = ab.empty_like(a)
        divide[4](out, a)
        return out, plus(other)

    other = count(items)
    for start in (1, 0, 1):
        a = plus(count(), start)
        ab.synchronize()
        out, made = step(a, other)
        if not start:
            with pytest.raises(ZeroDivisionError):
                out.numpy()
        assert made[-1].item() == items


def test_a_longer_time_loop_compiles_nothing_more(monkeypatch):
    @ab.fuse
    def loop(u, steps):
        u, v = u.copy(), u.copy()
        for _ in range(steps):
            add[u.size - 1](v[1:], u, 1)
            u, v = v, u
        return u

    u, keys, load = count(512), [], disk_cache.load
    loop(u, 200)
    monkeypatch.setattr(disk_cache, "load", lambda key: keys.append(key) or load(key))
    assert loop(u, 400)[-1].item() == 511
    assert not keys


def test_inside_a_flow_or_itself_its_work_is_recorded():
    @ab.fuse
    def recursive(a, depth):
        return recursive(chain(a), depth - 1) if depth else a

    a = count()
    with ab.flow() as flow:
        a[...] = recursive(a, 2)
    flow.replay()
    assert listed(recursive(a, 1)) == [15, 16, 17, 18]


def test_algorithms_printing_and_kernels_for_flows(capsys):
    @ab.kernel(flow_only=True, tune=[{"group": 1}, {"group": None}])
    def show(total):
        print(total)

    step = ab.fuse(lambda a: show[1](ab.algorithms.sum(plus(a))))
    for start in range(5):
        ab.algorithms.sum(a := plus(count(), start))
        step(a)
    ab.synchronize()
    assert capsys.readouterr().out.split() == ["10", "14", "18", "22", "26"]


def test_threads_call_it_at_once():
    step, barrier = ab.fuse(lambda a: plus(plus(a)[::-1])), threading.Barrier(3)

    def work(start):
        a = ab.full(4, start, ab.int32, device="cpu")
        barrier.wait()
        for _ in range(200):
            a = step(a)
        return listed(a)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, (0, 1000, 2000))) == [[start + 400] * 4 for start in (0, 1000, 2000)]


def test_it_holds_no_argument_result_or_instance():
    class Model:
        def __init__(self):
            self.weights = count()

        @ab.fuse
        def step(self, a):
            return plus(self.weights, a[0]), self

    with ab.Context() as context:
        model = Model()
        assert model.step(count())[1] is model
        assert "1 step" in model.step.explain(count())
        gc.disable()
        try:
            del model
            assert context.memory().in_use == 0
        finally:
            gc.enable()


def test_it_looks_and_pickles_like_its_function():
    assert (chain.__name__, chain.__doc__) == ("chain", "Add one, so many times.")
    assert list(inspect.signature(chain).parameters) == ["a", "length"]
    assert pickle.loads(pickle.dumps(chain)) is copy.deepcopy(chain) is chain
    assert listed(pickle.loads(pickle.dumps(ab.fuse(plus)))(count())) == [1, 2, 3, 4]


def test_explain_does_not_list_results_as_held():
    assert "held" not in ab.fuse(chain).explain(count())


def test_explain_runs_nothing():
    a = count()
    assert "Replayed: 1 step" in ab.fuse(lambda a: add[4](a, chain(a), 1)).explain(a)
    assert listed(a) == [0, 1, 2, 3]


@ab.kernel
def around(x, out):
    i, j = ab.index()
    out[i, j] = x[i - 1, j] + x[(i + 1) % x.shape[0], j]


def test_temporaries_that_strips_cannot_fold_do_not_pile_up():
    def steps(x):
        for _ in range(12):
            around[x.shape](x, x := ab.empty_like(x))
        return x

    with ab.Context("cpu") as context:
        x = ab.asarray(np.arange(1 << 19, dtype=np.int32).reshape(1024, -1))
        result = ab.fuse(steps)(x)
        assert context.memory().peak <= 4 * x.nbytes
        assert "tiled" in ab.fuse(steps).explain(x)
        np.testing.assert_array_equal(result.numpy(), steps(x).numpy())
