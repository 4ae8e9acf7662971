"""What is tiled on cpu at the usual thresholds, and that it gives what the launches give one by one."""

import re

import numpy as np
import pytest

import anabranch as ab
from anabranch.runtime.handles.devices import engine_of

SHAPE = (601, 515)


@pytest.fixture(autouse=True)
def on_cpu(monkeypatch):
    """The plans are those for two threads with 1 MiB of cache each, whatever this machine has."""
    with ab.device("cpu") as device:
        driver = engine_of(device.context).driver
        monkeypatch.setattr(driver, "threads", 2)
        monkeypatch.setattr(driver, "cache_bytes", 1 << 20)
        yield


@ab.kernel
def clamped(a, out):
    y, x = ab.index()
    out[y, x] = a[max(y - 2, 0), x] + 3 * a[min(y + 1, len(a) - 1), x]


@ab.kernel
def periodic(a, out):
    y, x = ab.index()
    out[y, x] = a[y - 1, x] + 3 * a[(y + 1) % len(a), x - 1]


@ab.kernel
def flat(a, out, width):
    i = ab.index()
    if i // width == 0 or i + width >= len(a):
        return
    out[i] = a[i - width] + 3 * a[i + width]


@ab.kernel
def product(a, b, out):
    i, j = ab.index()
    total = np.int32(0)
    for k in range(len(b)):
        total += a[i, k] * b[k, j]
    out[i, j] = total


@ab.kernel
def count(a, bins):
    ab.atomic_add(bins, a[ab.index()] & 15, 1)


def numbers(shape=SHAPE):
    return ab.asarray(np.random.default_rng(0).integers(0, 1000, shape, np.int32))


def chain(a, stages, kernel=clamped):
    for _ in range(stages):
        kernel[a.shape](a, a := ab.empty(a.shape, a.dtype))
    return a


def explained(program, shape=SHAPE):
    """What `explain` says of a program, after a check that fusing changes nothing in two runs."""
    results = []
    for fuse in (False, True):
        given = numbers(shape)
        with ab.flow(run=False, fuse=fuse) as flow:
            result = program(given)
        flow.replay(2)
        results.append((given.numpy(), result.numpy()))
    np.testing.assert_equal(*results)
    return flow.explain()


def steps(text):
    return int(re.search(r"Replayed: (\d+) step", text)[1])


def test_a_chain_of_stencils_is_one_step_with_no_temporaries():
    text = explained(lambda a: chain(a, 4))
    assert steps(text) == 1
    assert "only in cache" in text
    assert "Arrays dropped, which saves 3.5 MiB:\n  3.5 MiB in 3 arrays, first used by clamped" in text
    assert "not merged" not in text


def test_a_temporary_that_is_used_at_both_ends_stays_in_memory():
    text = explained(lambda a: chain(a, 3, periodic))
    assert "tiled, in" in text
    assert "only in cache" not in text


@pytest.mark.parametrize("spelling", ["swapped", "copied back", "flat"])
def test_time_steps_are_tiled_in_place(spelling):
    def program(u):
        v = ab.zeros(u.shape, u.dtype)
        for _ in range(4):
            if spelling == "flat":
                flat[u.size](u.reshape(-1), v.reshape(-1), u.shape[1])
            else:
                periodic[u.shape](u, v)
            if spelling == "copied back":
                ab.copy(u, v)
            else:
                u, v = v, u
        return u

    text = explained(program)
    assert steps(text) == 1
    assert "times]" not in text


def test_the_bytes_of_a_step_are_counted_once_for_all_its_phases():
    u, v = numbers(), numbers()
    with ab.flow(run=False) as flow:
        periodic[u.shape](u, v)
        periodic[u.shape](v, u)
    flow.replay()
    assert len(flow._ready.once.program.steps) > 1
    recorded, replayed = re.findall(r"with (.*) of reads and writes", flow.explain())
    assert recorded == replayed


def test_a_long_loop_is_cut_into_groups():
    a = numbers()
    with ab.flow(run=False) as flow:
        b = ab.empty(a.shape, a.dtype)
        for _ in range(150):
            periodic[a.shape](a, b)
            periodic[a.shape](b, a)
    flow.replay()
    assert 4 <= steps(flow.explain()) <= 60


def test_a_product_runs_whole():
    def program(a):
        out = ab.empty(a.shape, a.dtype)
        product[a.shape](chain(a, 2), a, out)
        return chain(out, 2)

    text = explained(program, (384, 384))
    assert steps(text) == 3
    assert "not tiled, since its items run in blocks" in text


def test_small_steps_of_any_kind_become_one():
    def program(a):
        bins = ab.zeros(16, ab.int32)
        count[a.shape](chain(chain(a, 2, periodic), 2), bins)
        ab.copy(a[1], bins)
        return chain(a, 1)

    text = explained(program, (18, 16))
    assert steps(text) == 1
    assert "only in cache" in text


def test_a_fault_in_a_strip_has_its_own_kernel_and_item():
    @ab.kernel
    def checked(a, out):
        y, x = ab.index()
        out[y, x] = a[y, x]
        assert y != 300 or x != 7

    a = numbers()
    with ab.flow(run=False) as flow:
        checked[a.shape](chain(a, 2), b := ab.empty(a.shape, a.dtype))
        result = chain(b, 2)
    flow.replay()
    with pytest.raises(ab.KernelError, match=r"(?s)checked.*\(300, 7\)|\(300, 7\).*checked"):
        result.numpy()
    assert "tiled, in" in flow.explain()
