"""What only large arrays show: the error of a long sum, the bound on scratch memory, and the last of the chunkings."""

import operator

import numpy as np
import pytest

import anabranch as ab


@pytest.mark.parametrize("period", [np.float32([0.1]), np.random.default_rng(0).random(10_000, np.float32)])
def test_a_float32_sum_of_a_hundred_million_values(period):
    context = ab.Context("cpu")
    values = ab.empty((10**8 // period.size, period.size), ab.float32, device=context)
    values[...] = period
    want = period.sum(dtype=np.float64) * len(values)
    assert ab.algorithms.sum(values).item() == pytest.approx(want, rel=1e-5)
    context.close()


def test_on_a_cpu_running_sums_of_positive_numbers_never_fall():
    values = np.random.default_rng(0).random(1 << 20, np.float32) ** 40
    assert (np.diff(ab.algorithms.cumsum(ab.asarray(values, device="cpu")).numpy()) >= 0).all()


@pytest.mark.parametrize("dtype", ["int8", "float32", "int64"])
def test_sorting_rows_of_several_chunks(dtype):
    host = (np.random.default_rng(0).standard_normal((2, 600_001)) * 20).round(1).astype(dtype)
    array = ab.asarray(host, device="cpu")
    np.testing.assert_array_equal(ab.algorithms.argsort(array).numpy(), np.argsort(host, stable=True), strict=True)
    np.testing.assert_array_equal(ab.algorithms.sort(array.T, 0).numpy(), np.sort(host.T, 0), strict=True)


def test_weights_in_several_chunks():
    labels, weights = np.random.default_rng(0).integers(0, 100, (2, 300_001))
    got = ab.algorithms.bincount(ab.asarray(labels, device="cpu"), weights)
    np.testing.assert_array_equal(got.numpy(), np.bincount(labels, weights), strict=True)


def test_the_shapes_for_a_gpu_at_sizes_that_sim_is_too_slow_for(monkeypatch):
    monkeypatch.setattr(ab.device("cpu"), "kind", "gpu")
    host = np.random.default_rng(0).integers(0, 70_000, 3_300_001, np.int32)
    array, skewed = ab.asarray(host, device="cpu"), np.minimum(host, 5000)
    for got, want in [
        (ab.algorithms.cumsum(array), np.cumsum(host)),
        (ab.algorithms.argmax(array), np.argmax(host)),
        (ab.algorithms.reduce(operator.xor, array, 0), np.bitwise_xor.reduce(host)),
        (ab.algorithms.argsort(array), np.argsort(host, stable=True)),
        (ab.algorithms.bincount(array), np.bincount(host)),
        (ab.algorithms.bincount(skewed, array), np.bincount(skewed, host)),
        (ab.algorithms.compress(host % 3, array), np.compress(host % 3, host)),
    ]:
        np.testing.assert_array_equal(got.numpy(), want, strict=True)


def rows_of(length):
    return lambda x: x[: x.size - x.size % length].reshape(-1, length)


LAYOUTS = {
    "flat": lambda x: x,
    "ragged": lambda x: rows_of(100)(x)[:, :99],
    "columns": lambda x: rows_of(100)(x).T,
    **{f"rows of {length}": rows_of(length) for length in (1, 33, 65, 257, 4097)},
}
CALLS = {
    "sum": lambda x: ab.algorithms.sum(x),
    "sum of rows": lambda x: ab.algorithms.sum(x, -1),
    "argmax": lambda x: ab.algorithms.argmax(x, -1),
    "reduce": lambda x: ab.algorithms.reduce(operator.or_, x, 0),
    "cumsum": lambda x: ab.algorithms.cumsum(x, -1),
    "scan": lambda x: ab.algorithms.scan(max, x),
    "sort": lambda x: ab.algorithms.sort(x),
    "argsort": lambda x: ab.algorithms.argsort(x),
}
FLAT_CALLS = {
    "bincount": lambda x: ab.algorithms.bincount(x),
    "weights": lambda x: ab.algorithms.bincount(x, x),
    "compress": lambda x: ab.algorithms.compress(x, x),
    "compress rows": lambda x: ab.algorithms.compress(x, x[:, None], 0),
}
TWO_INPUTS = ("weights", "compress", "compress rows")
CASES = [(call, layout) for call in CALLS for layout in LAYOUTS] + [(call, "flat") for call in FLAT_CALLS]


@pytest.mark.parametrize(
    ("spec", "dtype", "size"), [("cpu", "uint8", 1 << 18), ("cpu", "int64", 1 << 17), ("sim", "uint8", 1 << 15)]
)
@pytest.mark.parametrize(("call", "layout"), CASES)
def test_scratch_is_at_most_twice_the_input_and_output_and_is_released(spec, dtype, size, call, layout):
    context = ab.Context(spec)
    x = LAYOUTS[layout](ab.asarray(np.arange(size) % 101, dtype, device=context))
    before = context.memory().in_use
    result = (CALLS | FLAT_CALLS)[call](x)
    context.synchronize()
    memory, given = context.memory(), x.nbytes * (2 if call in TWO_INPUTS else 1)
    assert memory.peak - memory.in_use <= 2 * (given + result.nbytes)
    result.release()
    assert context.memory().in_use == before
    context.close()
