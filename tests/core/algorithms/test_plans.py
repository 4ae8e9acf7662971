"""A call that recurs is run from a plan, which must act as the call itself does."""

import numpy as np
import pytest

import anabranch as ab
from anabranch.algorithms import calls

WARM = 4
SCALE = 1
HOST = np.random.default_rng(0).integers(0, 50, (WARM + 2, 200), np.int32)


@pytest.fixture(autouse=True)
def on_cpu():
    with ab.device("cpu"):
        yield


@pytest.fixture
def unplanned(monkeypatch):
    """A list that grows with each call that has no plan."""
    seen, enter = [], calls.Call.__enter__
    monkeypatch.setattr(calls.Call, "__enter__", lambda call: seen.append(call.name) or enter(call))
    monkeypatch.delenv("ANABRANCH_OPTIMISER", raising=False)
    return seen


def warm(call):
    for _ in range(WARM):
        call()


CALLS = {
    "sum": lambda library, x, out: library.sum(x, out=out[0, ...]),
    "a converted result": lambda library, x, out: library.argmax(x[::-1], out=out[3, ...]),
    "a copy and scratch": lambda library, x, out: library.cumsum(x.reshape(10, 20).T, out=out[::-1]),
    "a new result": lambda library, x, out: library.max(x.reshape(2, 100), 1),
    "sort": lambda library, x, out: library.sort(x),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_plan_follows_the_offsets_of_its_arrays(unplanned, name):
    x, outs, wanted = ab.asarray(HOST), ab.zeros(HOST.shape, ab.int32), np.zeros_like(HOST)
    for row in range(len(HOST)):
        unplanned.clear()
        got = CALLS[name](ab.algorithms, x[row], outs[~row])
        np.testing.assert_array_equal(got.numpy(), CALLS[name](np, HOST[row], wanted[~row]))
    assert not unplanned
    np.testing.assert_array_equal(outs.numpy(), wanted)


def test_arguments_that_are_equal_and_mean_otherwise_have_their_own_plans():
    x = ab.asarray(np.float32([-0.0, -0.0]))
    for initial in [0.0] * WARM + [-0.0] * WARM:
        assert np.signbit(ab.algorithms.reduce(np.add, x, initial).item()) == np.signbit(initial)
    for axis, wrong in ((0, 0.0), ((0,), (0.0,))):
        warm(lambda axis=axis: ab.algorithms.sum(x, axis))
        with pytest.raises(TypeError):
            ab.algorithms.sum(x, wrong)


def test_a_plan_refuses_what_the_call_does():
    x, out = ab.asarray(HOST[0]), ab.empty(200, ab.int32)
    warm(lambda: ab.algorithms.cumsum(x, out=out))
    with pytest.raises(ab.ContextError):
        ab.algorithms.cumsum(x, out=ab.empty(200, ab.int32, device=ab.Context()))
    out.release()
    with pytest.raises(ab.ScopeError):
        ab.algorithms.cumsum(x, out=out)


@pytest.mark.parametrize(
    "share", [lambda host: ab.asarray(host).__getitem__, lambda host: lambda at: ab.from_dlpack(host[at])]
)
def test_a_plan_is_not_for_arrays_that_overlap(share):
    part = share(np.ones(600, np.int32))
    apart = share(np.ones(200, np.int32))(np.s_[:])
    warm(lambda: ab.algorithms.cumsum(part(np.s_[:200]), out=apart))
    got = ab.algorithms.cumsum(part(np.s_[:200]), out=part(np.s_[1:201]))
    assert got.numpy().tolist() == list(range(1, 201))


def test_a_plan_goes_stale_with_the_function(unplanned, monkeypatch):
    x, modulus = ab.asarray(np.int32([1, 2, 3])), 100

    def total():
        return ab.algorithms.reduce(lambda a, b: (a + b + SCALE) % modulus, x, 0).item()

    warm(total)
    unplanned.clear()
    assert (total(), unplanned) == (9, [])
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert total() == 12
    warm(total)
    modulus = 7
    assert total() == 5


def test_a_fault_from_a_plan_is_at_the_call(unplanned):
    x, out = ab.asarray(HOST[0]), ab.empty(50, ab.int64)
    warm(lambda: ab.algorithms.bincount(x, out=out))
    x[7] = 50
    unplanned.clear()
    (call := lambda: ab.algorithms.bincount(x, out=out))()
    with pytest.raises(ab.KernelError, match="the number 50") as caught:
        ab.synchronize()
    assert (caught.value.location[:2], unplanned) == ((__file__, call.__code__.co_firstlineno), [])


def test_calls_that_wait_or_print_are_made_each_time(capfd):
    def noisy(a, b):
        print("joined")
        return a + b

    for row in HOST:
        np.testing.assert_array_equal(ab.algorithms.bincount(ab.asarray(row)).numpy(), np.bincount(row))
        assert ab.algorithms.scan(noisy, ab.asarray(row[:2]))[1].item() == row[:2].sum()
    assert capfd.readouterr().out == "joined\n" * len(HOST)


def test_a_plan_joins_a_flow_and_a_scope_and_keeps_no_memory():
    with ab.Context("cpu") as context:
        x = ab.zeros((10, 20), ab.int32)
        before = context.memory().in_use
        warm(lambda: ab.algorithms.cumsum(x.T))
        assert context.memory().in_use == before
        with ab.scope():
            assert ab.algorithms.cumsum(x.T).scope is not None
        with ab.flow(run=False) as flow:
            sums = ab.algorithms.cumsum(x.T)
        x[...] = 1
        flow.replay()
        assert sums.numpy().tolist() == list(range(1, 201))


def test_numpys_arrays_are_read_before_a_plan_returns():
    host, out = np.ones(200, np.int32), ab.empty((), ab.int64)
    for value in range(WARM + 2):
        host[...] = value
        totals = ab.algorithms.sum(host), ab.algorithms.sum(host, None, None, out)
        host[...] = -1
        assert [each.item() for each in totals] == [200 * value] * 2


def test_a_plan_takes_any_numpy_array_of_its_layout(unplanned):
    for row in HOST:
        unplanned.clear()
        assert ab.algorithms.argmax(row[::-2]).item() == row[::-2].argmax()
    assert not unplanned
    misaligned = np.frombuffer(bytes(1) + HOST[0].tobytes(), np.int32, offset=1)[::-2]
    assert ab.algorithms.argmax(misaligned).item() == HOST[0, ::-2].argmax()
    with pytest.raises(ab.FlowError), ab.flow():
        ab.algorithms.argmax(HOST[0, ::-2])
