"""A fused function is recorded once for each signature, and replayed on each call's own arrays."""

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("device")


@ab.kernel
def add(out, a, amount):
    i = ab.index()
    out[i] = a[i] + amount


@ab.kernel
def lookup(out, table, at):
    i = ab.index()
    out[i] = table[at[i]]


def plus(a, amount):
    out = ab.empty_like(a)
    add[a.size](out, a, amount)
    return out


def count(n=8):
    return ab.arange(n, dtype=ab.int32)


def test_each_call_has_its_own_arguments_and_results():
    recordings = []

    @ab.fuse
    def step(a, total):
        recordings.append(a.shape)
        add[a.size](total, total, 1)
        return plus(plus(a, 1), 10)

    total, arrays = ab.zeros(8, ab.int32), [plus(count(), 100 * k) for k in range(3)]
    results = [step(a, total) for a in arrays]
    assert [result.numpy().tolist() for result in results] == [list(range(k + 11, k + 19)) for k in (0, 100, 200)]
    assert total.numpy().tolist() == [3] * 8
    assert recordings == [(8,)]


def test_views_at_any_offset_and_overlap_give_what_plain_calls_give():
    def step(a, b):
        b[...] = plus(a, 1)
        return plus(a, 0), a[1:]

    fused, outcomes = ab.fuse(step), []
    for function in (step, fused):
        whole, other, seen = count(24), count(24), []
        for t in range(12):
            for b in (other[t : t + 4], whole[t + 2 : t + 6], whole[20:]):
                seen += [each.numpy().tolist() for each in function(whole[t : t + 4], b)]
        outcomes.append((seen, whole.numpy().tolist(), other.numpy().tolist()))
    assert outcomes[0] == outcomes[1]


def test_numpy_arrays_are_taken_as_by_a_launch():
    @ab.fuse
    def step(a, out):
        add[a.size](out, plus(a, 1), 1)
        return out

    step(count(), count())  # Copies of NumPy's arrays may have this signature, and must still be written back.
    for start in (0, 10):
        host = np.arange(start, start + 12, dtype=np.int32)
        out = host[2:10]
        assert step(host[:8], out) is out
        assert (host - start).tolist() == [0, 1, *range(2, 10), 10, 11]
        assert step(host[:8], apart := np.zeros(8, np.int32)) is apart
        assert (apart - host[:8]).tolist() == [2] * 8


def test_a_fault_has_its_own_kernel_and_taints_only_what_depends_on_it():
    @ab.fuse
    def step(table, at):
        found = ab.empty_like(at)
        lookup[at.size](found, table, at)
        return plus(found, 1), plus(at, 1)

    table, good, bad = count(), count(), ab.asarray([0, 1, 2, 3, 4, 99, 6, 7], ab.int32)
    step(table, good)[0].numpy()
    with ab.Stream():
        dependent, independent = step(table, bad)
    assert independent.numpy()[5] == 100
    with pytest.raises(IndexError, match="99") as caught:
        dependent.numpy()
    assert caught.value.location.text == "table[at[i]]"
    assert step(table, good)[0].numpy().tolist() == list(range(1, 9))


def test_calls_on_several_streams_keep_their_order():
    @ab.fuse
    def step(a):
        return plus(plus(a, 1)[::-1], ab.asarray([1, 2], ab.int32)[1])

    a, streams = count(), [ab.Stream() for _ in range(3)]
    for t in range(12):
        with streams[t % 3]:
            a = step(a)
    assert a.numpy().tolist() == list(range(36, 44))
