"""The algorithms on halves and complex numbers. `sim` takes the paths of a GPU, and compiles quickly."""

import operator

import numpy as np
import pytest

import anabranch as ab
from anabranch import algorithms

HALVES = pytest.mark.parametrize("dtype", [ab.float16, ab.bfloat16])
WHOLE = np.random.default_rng(0).integers(-3, 9, 2000)


@pytest.fixture(autouse=True)
def device():
    with ab.device("sim"):
        yield


def assert_holds(array, expected, dtype):
    assert array.dtype == dtype
    np.testing.assert_array_equal(array.numpy().astype(complex), np.asarray(expected).astype(dtype).astype(complex))


@HALVES
def test_halves_are_combined_in_float32_and_rounded_once(dtype):
    halves = ab.asarray(WHOLE, dtype)
    assert_holds(algorithms.sum(halves), WHOLE.sum(), dtype)
    assert_holds(algorithms.sum(halves, dtype=ab.float32), WHOLE.sum(), np.float32)
    assert_holds(algorithms.cumsum(halves), WHOLE.cumsum(), dtype)
    assert_holds(algorithms.scan(operator.add, halves, out=ab.empty(2000, ab.float32)), WHOLE.cumsum(), np.float32)
    assert_holds(algorithms.reduce(operator.add, ab.asarray([2048, 1], dtype), -2048.0), 1, dtype)
    assert_holds(algorithms.bincount(WHOLE[:40] % 2, halves[:40]), np.bincount(WHOLE[:40] % 2, WHOLE[:40]), float)


@pytest.mark.parametrize(
    ("initial", "dtype"), [(np.float16(1), np.float32), (np.int8(1), ab.bfloat16), (1j, np.complex64)]
)
def test_bfloat16_is_promoted_as_float16_is(initial, dtype):
    assert_holds(algorithms.reduce(operator.add, ab.ones(2, ab.bfloat16), initial), 2 + initial, dtype)


@pytest.mark.parametrize(("spec", "dtype", "length"), [("cpu", ab.float16, 1 << 16), ("sim", ab.bfloat16, 300)])
def test_halves_are_sorted_and_selected_with_every_bit_kept(spec, dtype, length):
    special = np.array([0.0, -0.0, np.nan, -np.inf, np.inf, 0.0], dtype).view(np.uint16)
    bits = np.concatenate([special, np.random.default_rng(0).permutation(1 << 16)[:length].astype(np.uint16)])
    with np.errstate(invalid="ignore"):
        order = np.argsort(bits.view(dtype).astype(np.float32), stable=True)
    halves = ab.asarray(bits.view(dtype), device=spec)
    assert algorithms.sort(halves).view(ab.uint16).numpy().tolist() == bits[order].tolist()
    assert algorithms.argsort(halves[:6]).numpy().tolist() == [3, 0, 1, 5, 4, 2]
    assert algorithms.compress(bits % 2, halves).numpy().tobytes() == bits[bits % 2 == 1].tobytes()


@HALVES
def test_the_extremes_of_halves(dtype):
    host = np.float32([[0.5, -2, 7, -2], [1, np.nan, np.inf, 0]])
    for name in ("min", "argmax"):
        expected = getattr(np, name)(host, 1)
        assert_holds(getattr(algorithms, name)(host.astype(dtype), 1), expected, dtype if name == "min" else int)


@pytest.mark.parametrize(("spec", "dtype"), [("cpu", ab.complex64), ("sim", ab.complex128)])
def test_complex_numbers(spec, dtype):
    host = (WHOLE + 1j * WHOLE[::-1]).astype(dtype)
    numbers, turns = ab.asarray(host, device=spec), ab.asarray(1j ** (WHOLE % 4), dtype, device=spec)
    assert_holds(algorithms.sum(numbers), host.sum(), dtype)
    assert_holds(algorithms.reduce(operator.mul, turns, 2j), 2j * 1j ** (WHOLE.sum() % 4), dtype)
    assert_holds(algorithms.compress(numbers, numbers), host[host != 0], dtype)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        *((getattr(algorithms, name), "unsupported-dtype") for name in ("min", "argmax", "sort", "argsort")),
        (algorithms.bincount, "bad-argument"),
        (lambda z: algorithms.bincount([0, 1], z), "bad-argument"),
        (lambda z: algorithms.bincount(z.view(ab.bfloat16)), "bad-argument"),
        (lambda z: algorithms.cumsum(z, dtype=ab.float32), "bad-argument"),
        (lambda z: algorithms.sum(z, out=ab.empty(())), "bad-out"),
        (lambda z: algorithms.compress([1, 1], z, out=ab.empty(2)), "bad-out"),
    ],
)
def test_what_makes_no_sense_is_refused(call, code):
    with pytest.raises(TypeError) as caught:
        call(ab.ones(2, ab.complex64))
    assert (caught.value.code, caught.value.location.filename) == (code, __file__)


def test_the_hint_for_ordering_complex_numbers_works():
    numbers = ab.asarray(np.complex64([3, 9, 1 + 5j]))[::2]
    with pytest.raises(TypeError) as caught:
        algorithms.max(numbers)
    assert algorithms.max(eval(caught.value.hint.partition("pass ")[2], {"a": numbers, "ab": ab})).item() == 3


@ab.kernel
def draw(float16, bfloat16, normal_half, normal_complex):
    i = ab.index()
    float16[i] = ab.random.uniform(1, i, dtype=float16.dtype)
    bfloat16[i] = ab.random.uniform(1, i, dtype=bfloat16.dtype)
    normal_half[i] = ab.random.normal(1, i, dtype=ab.bfloat16)
    normal_complex[i] = ab.random.normal(1, i, dtype=normal_complex.dtype)


def test_random_halves_and_complex_numbers():
    results = [np.zeros(300, dtype) for dtype in (ab.float16, ab.bfloat16, ab.float32, ab.complex64)]
    draw[300](*results)
    uniform, normal = (np.array([f(1, i) for i in range(300)]) for f in (ab.random.uniform, ab.random.normal))
    for result, steps in zip(results, (2**11, 2**8), strict=False):
        assert result.tolist() == (np.floor(uniform * steps) / steps).tolist()
        assert ab.random.uniform(1, 7, dtype=result.dtype) == result[7]
    assert results[2].tolist() == normal.astype(ab.bfloat16).tolist()
    np.testing.assert_allclose(results[3].real, normal / np.sqrt(2), atol=1e-6)
    assert abs(results[3].imag.var() - 0.5) < 0.15
    assert abs(np.corrcoef(results[3].real, results[3].imag)[0, 1]) < 0.2
