"""Items that differ at the end of a branch with a barrier, which PoCL alone would make follow their group's first."""

import numpy as np
import pytest

import anabranch as ab

X = (np.arange(48) * 7 % 5 + 1).astype(np.int32)


@pytest.fixture(autouse=True)
def opencl():
    with ab.device("opencl"):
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
