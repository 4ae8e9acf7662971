"""Arrays of halves and complex numbers, and `astype` and `view`."""

import pickle

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.support.capabilities import require

pytestmark = pytest.mark.usefixtures("device")

NEEDS = {"float16": ["small-ints"], "bfloat16": ["small-ints"], "complex64": [], "complex128": ["float64"]}
DIGITS = {"float16": 11, "bfloat16": 8}


def dtype_on(device, name):
    require(device, *NEEDS[name])
    return getattr(ab, name)


def assert_same_bits(array, expected):
    assert (array.dtype, array.shape) == (expected.dtype, expected.shape)
    assert array.numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", NEEDS)
def test_every_bit_survives_copies_fills_pickles_and_dlpack(device, name):
    host = np.random.default_rng(0).integers(0, 256, 16 * 301, np.uint8).view(dtype_on(device, name))
    array = ab.asarray(host)
    array[5:8] = host[5:8] = 1.5 - 2j if name.startswith("complex") else -1.5
    assert_same_bits(array[::-3], host[::-3])
    assert_same_bits(pickle.loads(pickle.dumps(array)), host)
    assert_same_bits(ab.from_dlpack(host[1:]), host[1:])

    class Capsule:
        __dlpack__, __dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    assert_same_bits(ab.from_dlpack(Capsule()), host)


@pytest.mark.parametrize("name", NEEDS)
def test_a_device_has_a_dtype_if_it_has_its_capability(device, name):
    if device.capabilities.issuperset(NEEDS[name]):
        assert ab.empty(1, name).dtype == getattr(ab, name)
        return
    for make in (lambda: ab.empty(1, name), lambda: ab.empty(4, ab.int32).view(name)):
        with pytest.raises(ab.UnsupportedError, match=NEEDS[name][0]):
            make()


@pytest.mark.parametrize("name", DIGITS)
def test_every_half_becomes_a_float32_and_comes_back(device, name):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype_on(device, name))
    wide = ab.asarray(halves).astype(ab.float32)
    with np.errstate(invalid="ignore"):
        expected, back = halves.astype(np.float32), wide.astype(name).numpy().astype(np.float32)
    for found in (wide.numpy(), back):
        assert np.array_equal(np.isnan(found), nans := np.isnan(expected))
        assert found[~nans].tobytes() == expected[~nans].tobytes()


@pytest.mark.needs("float64")
@pytest.mark.parametrize("name", DIGITS)
def test_a_float64_is_rounded_to_a_half_once(device, name):
    """Each lies at a tie, or so near it that a float32 would be at it."""
    dtype, step = dtype_on(device, name), 2.0 ** (1 - DIGITS[name])
    host = 1 + step * np.array([0.5, 0.5 + 2**-30, 1.5 - 2**-30, 1.5])
    expected = (1 + step * np.array([0, 1, 1, 2])).astype(dtype)
    assert_same_bits(ab.asarray(host).astype(dtype), expected)
    assert_same_bits(ab.asarray(host, dtype), expected)
    assert_same_bits(ab.full(3, host[1].item(), dtype), expected[[1, 1, 1]])


def test_conversions_between_real_and_complex():
    numbers = np.complex64([1 + 2j, -3.5j, 0, 7])
    assert_same_bits(ab.asarray(numbers.real).astype(ab.complex64), numbers.real.astype(np.complex64))
    with pytest.warns(np.exceptions.ComplexWarning) as caught:
        assert_same_bits(ab.asarray(numbers).astype(ab.float32), numbers.real)
    assert caught[0].filename == __file__


def test_views_of_other_dtypes_share_memory_and_are_ordered_in_a_flow():
    parts = ab.asarray(np.arange(12, dtype=np.float32).reshape(3, 4))
    with ab.flow(run=False) as flow:
        parts.view(ab.complex64)[1:] = 1 - 2j
        result = parts.astype(ab.float32).view(ab.uint32)
    flow.replay()
    assert_same_bits(result, np.float32([range(4), [1, -2] * 2, [1, -2] * 2]).view(np.uint32))
