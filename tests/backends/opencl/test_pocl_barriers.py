"""Items that differ where they leave a branch or loop with a barrier. PoCL alone would make them follow the first."""

import needs
import numpy as np
import pytest

import anabranch as ab

X = (np.arange(48) * 7 % 5 + 1).astype(np.int32)


@pytest.fixture(autouse=True)
def opencl():
    with needs.device("opencl"):
        yield


def test_each_side_of_a_branch_has_a_barrier():
    @ab.kernel(group=16, checked=False)
    def either(out, x, reverses):
        i, t = ab.index(), ab.local_index()
        row = ab.shared(16, np.int32)
        if reverses:
            row[t] = x[i]
            ab.barrier()
            if row[15 - t] > 2 and x[i] % 2:
                out[i] = 1
        else:
            row[t] = 2 * x[i]
            ab.barrier()
            if row[t ^ 1] > 4:
                out[i] = 1

    rows = X.reshape(3, 16)
    for reverses, expected in ((True, (rows[:, ::-1] > 2) & (rows % 2)), (False, rows[:, np.arange(16) ^ 1] > 2)):
        out = np.zeros(48, np.int32)
        either[48](out, X, reverses)
        np.testing.assert_array_equal(out, expected.ravel())


def test_the_fault_of_an_item_other_than_a_groups_first_is_reported():
    """The choice between the checked body and the quick one is such a branch."""

    @ab.kernel(group=16)
    def total(out, x):
        out[ab.index()] = ab.group_sum(x[ab.index()])

    with pytest.raises(ab.KernelError) as caught:
        total[48](np.zeros(48, np.int32), X[:47])
    assert caught.value.item == 47


def test_items_differ_before_a_break_and_after_the_loop():
    @ab.kernel(group=4, checked=False)
    def leave(out, x, n, last):
        i, t = ab.index(), ab.local_index()
        found = False
        for k in range(n):
            ab.barrier()
            if k == last:
                if x[i] > 2:
                    out[i] += 4
                found = True
                break
            if x[i] > 2:
                out[i] += 1
        if found and t == 1:
            out[i] += 16

    for last, expected in ((1, 5 * (X > 2) + 16 * (np.arange(48) % 4 == 1)), (7, 3 * (X > 2))):
        out = np.zeros(48, np.int32)
        leave[48](out, X, 3, last)
        np.testing.assert_array_equal(out, expected)


def test_the_fault_of_a_later_item_in_a_loop_with_a_barrier_is_reported():
    @ab.kernel(group=4)
    def look_up(out, table, indices, n):
        i = ab.index()
        for _ in range(n):
            out[i] += table[indices[i]]
            ab.barrier()

    with pytest.raises(ab.KernelError) as caught:
        look_up[12](np.zeros(12, np.int32), X[:11], np.arange(12), 1)
    assert caught.value.item == 11


def test_items_differ_at_the_start_of_an_iteration():
    @ab.kernel(group=4, checked=False)
    def iterate(out, x, n, chosen):
        i, k = ab.index(), -1
        while True:
            k += 1
            if k >= n:
                break
            if ab.group_index() == chosen:
                if x[i] & 1:
                    out[i] += 1
            elif ab.local_index() == 3:
                out[i] += 10
            ab.barrier()
            if k == chosen and ab.local_index() == 3:
                out[i] += 100

    out, i = np.zeros(8, np.int32), np.arange(8)
    iterate[8](out, i, 3, 1)
    np.testing.assert_array_equal(out, np.where(i >= 4, 3 * (i & 1), 30 * (i == 3)) + 100 * (i % 4 == 3))


def test_items_differ_after_a_branch_whose_test_comes_again():
    @ab.kernel(group=16, checked=False)
    def again(out, x, m):
        i = ab.index()
        if m != 0:
            ab.barrier()
        if m == 0:
            if x[i] & 1:
                out[i] += 1
        elif x[i + m] & 1:
            out[i] += 2

    out = np.zeros(32, np.int32)
    again[32](out, X, 1)
    np.testing.assert_array_equal(out, 2 * (X[1:33] & 1))
