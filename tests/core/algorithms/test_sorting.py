"""The sorts that only large arrays reach: by samples and networks on a CPU, and in chunks of tiles on a GPU."""

import numpy as np
import pytest

import anabranch as ab
from anabranch.algorithms import networks, radix_tiles, sample_sort


def any_bits(random, shape, dtype):
    return random.integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]


def with_edges(random, values, share):
    """The values, with some replaced by the two zeros and NaNs of several payloads, or by the extreme integers."""
    size = values.itemsize
    edges = np.array(
        [0, 1 << 8 * size - 1, (1 << 8 * size - 1) - 1, (1 << 8 * size) - 1, (1 << 8 * size) - 2], f"u{size}"
    )
    return np.where(
        random.random(values.shape) < share, random.choice(edges, values.shape), values.view(edges.dtype)
    ).view(values.dtype)


def generated(random, shape, dtype):
    """Rows of every degree of repetition, in order or not."""
    values = any_bits(random, shape, dtype)
    pool = values.reshape(-1)[: random.choice([1, 2, 10, 200, 3000, 10**6])]
    choices = random.zipf(1.3, shape) if random.random() < 0.3 else random.integers(0, len(pool), shape)
    values = with_edges(random, pool[choices % len(pool)], random.choice([0, 1e-4, 0.3]))
    return np.sort(values)[..., :: random.choice([1, -1])].copy() if random.random() < 0.2 else values


def assert_sorted(got, host, axis=-1):
    assert got.numpy().tobytes() == np.sort(host, axis, stable=True).tobytes()


@pytest.fixture
def cpu(monkeypatch):
    """The device, taken to have vectors that are worth a network whatever the processor."""
    monkeypatch.setattr(networks, "lanes_for", lambda keys: 64 // keys.dtype.itemsize)
    with ab.device("cpu"):
        yield


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize("dtype", ["float32", "uint64"])
def test_sorting_by_samples_keeps_every_bit_in_its_stable_place(dtype):
    random = np.random.default_rng(0)
    for shape in [(600, 32), (70, 257), (5, 4096), (3, 8193), (1, 32_768), (1, 32_769), (3, 70_001)] * 6:
        host = generated(random, shape, dtype)
        array = ab.asarray(host)
        assert sample_sort.suits(array)
        assert_sorted(ab.algorithms.sort(array), host)
    assert_sorted(ab.algorithms.sort(array.T, 0), host.T, 0)
    assert_sorted(ab.algorithms.sort(array, out=array), host)


@pytest.mark.usefixtures("cpu")
def test_a_sample_that_says_nothing_costs_only_time(monkeypatch):
    monkeypatch.setattr(sample_sort, "_sort_whole", lambda call, sample, ranking: sample.__setitem__(..., 0))
    host = with_edges(random := np.random.default_rng(1), random.random((2, 300_000), np.float32), 0.01)
    assert_sorted(ab.algorithms.sort(ab.asarray(host)), host)


def test_chunks_of_several_tiles_have_no_race(monkeypatch):
    monkeypatch.setattr(radix_tiles, "_GROUPS", 2)
    host = np.random.default_rng(2).integers(-128, 128, 5000, np.int8)
    got = ab.algorithms.argsort(ab.asarray(host, device="sim"))
    np.testing.assert_array_equal(got.numpy(), np.argsort(host, stable=True))
