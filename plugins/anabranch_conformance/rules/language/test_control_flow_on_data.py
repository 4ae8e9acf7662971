"""Loops and indices that data drives, and reads after writes: what a guard proves in one place may be false outside."""

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.support.capabilities import require_dtypes

pytestmark = pytest.mark.usefixtures("device")


@ab.kernel
def list_lengths(head, following, out):
    i = ab.index()
    node, length = head[i], 0
    while node >= 0 and length < 1000:  # With a limit, a wrong guard is a wrong answer and not a hang.
        length += 1
        node = following[node]
    out[i] = length


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_walk_along_a_list_ends_at_its_sentinel(device, dtype):
    require_dtypes(device, dtype)
    nodes = np.arange(300, dtype=dtype)
    following, out = np.where(nodes % 7 == 6, -1, nodes + 1).astype(dtype), np.zeros(295, np.int32)
    list_lengths[295](nodes[:295] - 1, following, out)
    assert out.tolist() == [0, *(7 - node % 7 for node in range(294))]


@ab.kernel
def guarded_lookup(x, table, out):
    i = ab.index()
    v = x[i]
    while v > 1000:
        v -= 77
    if v >= 0 and v < 100:
        out[i] = table[v]


def test_a_guard_after_a_loop_keeps_an_index_out():
    x = np.resize(np.array([-2_000_000_000, 5, 1001, -1, 99, 100], np.int32), 200)
    table, out = np.arange(1, 101, dtype=np.int32), np.zeros(200, np.int32)
    guarded_lookup[200](x, table, out)
    assert out.tolist() == np.resize([0, 6, 0, 0, 100, 0], 200).tolist()


@ab.kernel
def update_records(p, t, out):
    i = ab.index()
    p[i, 0] = t[i]
    p[i, 1] += 1
    out[i] = p[i, 0]


@pytest.mark.parametrize("rows", [1000, 20_000])
def test_a_field_of_a_record_reads_as_it_was_just_written(rows):
    p, t, out = np.full((rows, 2), 7, np.int32), np.arange(rows, dtype=np.int32), np.zeros(rows, np.int32)
    update_records[rows](p, t, out)
    np.testing.assert_array_equal(out, t)
    np.testing.assert_array_equal(p, np.stack([t, np.full(rows, 8)], axis=1))
