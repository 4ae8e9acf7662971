"""`map_blocks` on Dask's local schedulers."""

import dataclasses
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.ndimage

import anabranch as ab
from anabranch_dask import map_blocks

IMAGE = np.random.default_rng(0).integers(0, 100, (23, 17)).astype(np.float64)
CROSS = np.array([[0, 1, 0], [2, 3, 4], [0, 5, 0]], np.float64)


@pytest.fixture(autouse=True)
def on_cpu():
    with ab.device("cpu"), dask.config.set(scheduler="synchronous"):
        yield


@ab.kernel
def correlate(x, weights, out):
    i, j = ab.index()
    for di in range(3):
        for dj in range(3):
            if 0 <= i + di - 1 < x.shape[0] and 0 <= j + dj - 1 < x.shape[1]:
                out[i, j] += weights[di, dj] * x[i + di - 1, j + dj - 1]


@ab.kernel
def apply(function: ab.Const, x, out):
    out[ab.index()] = function(x[ab.index()])


@ab.kernel
def copy(x, out):
    out[ab.index()] = x[ab.index()]


@pytest.mark.parametrize("depth", [1, (1, 2), {0: 4, 1: 1}], ids=str)
@pytest.mark.parametrize(
    ("boundary", "mode"),
    [("none", "constant"), ("reflect", "reflect"), ("periodic", "wrap"), ("nearest", "nearest"), (0, "constant")],
)
def test_halos_match_scipy(depth, boundary, mode):
    x = da.from_array(IMAGE, chunks=(7, 5))
    result = map_blocks(correlate, x, CROSS, dtype=np.float64, depth=depth, boundary=boundary)
    np.testing.assert_array_equal(result.compute(), scipy.ndimage.correlate(IMAGE, CROSS, mode=mode))


@pytest.mark.parametrize(("source", "target"), [(ab.bfloat16, ab.complex64), (ab.float16, ab.bfloat16)])
def test_halves_and_complex_numbers(source, target):
    result = map_blocks(copy, da.from_array(IMAGE.astype(source), chunks=9), dtype=target, depth=1).compute()
    assert (result.dtype, result.tolist()) == (target, IMAGE.tolist())


def test_it_is_lazy_and_knows_its_shape_and_type():
    def never():
        raise AssertionError("computed")

    x = da.concatenate([da.from_delayed(dask.delayed(never)(), (4,), np.int16)] * 2)
    result = map_blocks(copy, x, dtype=ab.float32, device="no-such-backend")
    assert (result.chunks, result.dtype, result.name.split("-")[0]) == (((4, 4),), np.float32, "copy")


@pytest.mark.parametrize("shape", [(9,), (5, 4), (3, 4, 5), (0, 3)])
@pytest.mark.parametrize("device", [None, "sim", ab.device("cpu")], ids=str)
def test_shapes_layouts_and_devices(shape, device):
    host = np.arange(np.prod(shape), dtype=">i4").reshape(shape).T[::-1]
    result = map_blocks(copy, da.from_array(host, chunks=3), dtype="int64", device=device)
    np.testing.assert_array_equal(result.compute(scheduler="threads"), host.astype(np.int64), strict=True)


class Pair(NamedTuple):
    left: object
    right: object

    def product(self, i, j):
        return self.left[i, j] * self.right[j]


@dataclasses.dataclass(frozen=True)
class Factors:
    left: object
    right: object
    name: str = "unused"

    product = Pair.product


@pytest.mark.parametrize("holder", [Pair, Factors])
def test_arrays_are_aligned_broadcast_and_found_inside_tuples(holder):
    @ab.kernel
    def combine(pair, mean, table, shift, out):
        i, j = ab.index()
        out[i, j] = pair.product(i, j) - mean + table[1] + shift

    x, row = da.from_array(IMAGE, chunks=(7, 5)), da.arange(17, chunks=4)
    result = map_blocks(combine, holder(x, row), x.mean(), ab.asarray([1, 2]), np.float32(0.5), dtype=float)
    np.testing.assert_allclose(result.compute(), IMAGE * np.arange(17) - IMAGE.mean() + 2.5, rtol=1e-13)


def test_blocks_of_unknown_size():
    x = da.arange(10, chunks=3)
    assert map_blocks(apply, abs, -x[x % 4 == 1], dtype=int).compute().tolist() == [1, 5, 9]


def test_globals_and_arrays_are_taken_at_the_call_and_named_in_the_keys():
    gain, extra, x = 1, np.zeros(1), da.ones(4, chunks=2)

    @ab.kernel
    def scale(x, extra, out):
        out[ab.index()] = gain * x[ab.index()] + extra[0]

    results = [map_blocks(scale, x, extra, dtype=float)]
    assert map_blocks(scale, x, extra, dtype=float).name == results[0].name
    gain = 2
    results.append(map_blocks(scale, x, extra, dtype=float))
    extra[0] = 10
    results.append(map_blocks(scale, x, extra, dtype=float))
    gain = extra[0] = 99
    assert [each[0] for each in dask.compute(*results)] == [1, 2, 12]


def test_a_kernel_may_write_to_its_block_but_not_to_what_all_blocks_share():
    @ab.kernel
    def scribble(x, target, out):
        target[ab.index()] += 1
        out[ab.index()] = x[ab.index()] + target[ab.index()]

    ones, twos = (da.from_array(np.full(4, value), chunks=2).persist() for value in (1, 2))
    for _ in range(2):
        assert map_blocks(scribble, ones, twos, dtype=int).compute().tolist() == [4] * 4
    with pytest.raises(ab.LaunchError, match="writes to target") as caught:
        map_blocks(scribble, ones, np.zeros(2), dtype=int).compute()
    assert "map_blocks(scribble, ones, np.zeros(2)" in caught.value.location.text


X = da.ones((4, 4), chunks=2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: map_blocks(abs, X, dtype=float), "takes a kernel"),
        (lambda: map_blocks(copy, X, X, dtype=float), "and then `out`"),
        (lambda: map_blocks(copy, np.ones(3), dtype=float), "needs a Dask array"),
        (lambda: map_blocks(copy, X.sum(), dtype=float), "1 to 8 dimensions"),
        (lambda: map_blocks(copy, X[(None,) * 7], dtype=float), "1 to 8 dimensions"),
        (lambda: map_blocks(correlate, X, da.ones((3, 3)), dtype=float), "do not match"),
        (lambda: map_blocks(copy, X, dtype=object), "object.* is not supported"),
        (lambda: map_blocks(copy, X.astype("m8[s]"), dtype=float), r"timedelta64\[s\] is not supported"),
        (lambda: map_blocks(copy, X, dtype=float, depth=-1), "not negative"),
        (lambda: map_blocks(copy, X, dtype=float, depth=1.5), "not negative"),
        (lambda: map_blocks(copy, X, dtype=float, depth={2: 1}), "no axis 2"),
        (lambda: map_blocks(copy, X, dtype=float, depth=9), "larger than"),
        (lambda: map_blocks(copy, X, dtype=float, depth=1, boundary="wrap"), "no boundary 'wrap'"),
        (lambda: map_blocks(copy, X, dtype=float, device=0), "named by a spec"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_mistakes_are_refused_at_the_call(call, cause):
    with pytest.raises(ab.Error, match=cause) as caught:
        call()
    assert caught.value.location[:2] == (__file__, call.__code__.co_firstlineno)
