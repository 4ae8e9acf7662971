"""Arrays of more than 2**31 elements. This needs 8 GB of memory, so run it by hand:

pytest tests/release/huge_arrays.py --device cpu --device opencl
"""

import numpy as np
import pytest

import anabranch as ab

ROWS, COLUMNS = 2**15 + 1, 2**16 + 3
SIZE = ROWS * COLUMNS
PERIOD = 251
PLACES = [0, 2**30, 2**31 - 1, 2**31, SIZE - 1]


@ab.kernel
def count(out):
    i = ab.index()
    out[i] = i % PERIOD


@ab.kernel
def count_wrong(values, wrong):
    i, j = ab.index()
    if values[i, j] != (i * COLUMNS + j) % PERIOD:
        ab.atomic_add(wrong, 0, 1)


@pytest.fixture
def huge(device):
    if device.limits.allocation_bytes < SIZE or not {"int64", "small-ints"} <= device.capabilities:
        pytest.skip(f"{device} cannot hold {SIZE} bytes in one array")
    with ab.Context(device) as context:
        array = ab.empty(SIZE, ab.uint8)
        count[SIZE](array)
        yield array
    context.close()


def test_kernels_reach_every_element(huge):
    assert [huge[at].item() for at in PLACES] == [at % PERIOD for at in PLACES]
    huge[2**31 + 1] = 255
    count_wrong[ROWS, COLUMNS](huge.reshape(ROWS, COLUMNS), wrong := ab.zeros(1, ab.int32))
    assert wrong.item() == 1


def test_a_fault_names_its_item_and_index_in_full(huge):
    count[SIZE + 1](huge)
    with pytest.raises(ab.KernelError) as caught:
        ab.synchronize()
    assert (caught.value.item, caught.value.values) == (SIZE, (SIZE, SIZE))


def test_fills_copies_and_transfers(huge):
    mirrored = huge[::-1].copy()
    assert [mirrored[-1 - at].item() for at in PLACES] == [at % PERIOD for at in PLACES]
    host = huge.numpy()
    huge[...] = 7
    assert [huge[at].item() for at in PLACES] == [7] * len(PLACES)
    ab.copy(huge, host).synchronize()
    np.testing.assert_array_equal(huge[:: 2**20 + 1].numpy(), np.arange(0, SIZE, 2**20 + 1) % PERIOD)
    assert huge[-1].item() == host[-1] == (SIZE - 1) % PERIOD


def test_reductions(huge):
    periods, rest = divmod(SIZE, PERIOD)
    assert ab.algorithms.sum(huge).item() == periods * sum(range(PERIOD)) + sum(range(rest))
    counts = ab.algorithms.bincount(huge).numpy()
    np.testing.assert_array_equal(counts, periods + (np.arange(PERIOD) < rest))
    huge[2**31 + 1] = 255
    assert ab.algorithms.argmax(huge).item() == 2**31 + 1
