"""A device with only 32-bit types and small groups, as the weakest GPUs are."""

import dataclasses
import operator

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch.runtime.discovery.device_state import DeviceState
from anabranch_sim.backend import TARGET, SimBackend


@pytest.fixture(scope="module", autouse=True)
def modest():
    limits = spi.Limits(group_size=12, shared_bytes=4096, allocation_bytes=1 << 30)
    target = dataclasses.replace(TARGET, capabilities=frozenset(), limits=limits)
    device = ab.Device(DeviceState(SimBackend(), 0, spi.DeviceInfo(name="modest", kind="gpu", target=target)))
    with device:
        yield
    device.context.close()


HOST = np.random.default_rng(0).integers(0, 40, 700, np.int32)


@pytest.mark.parametrize(
    ("call", "dtype"),
    [
        (lambda library: library.sum(HOST), np.int32),
        (lambda library: library.cumsum(HOST.astype(np.uint32)), np.uint32),
        (lambda library: library.min(HOST.astype(np.float32) - 9), np.float32),
        (lambda library: library.argmax(HOST), np.int32),
        (lambda library: library.argsort(-HOST.astype(np.float32), stable=True), np.int32),
        (lambda library: library.bincount(HOST), np.int32),
        (lambda library: library.bincount(HOST, HOST), np.float32),
        (lambda library: library.compress(HOST > 20, HOST), np.int32),
    ],
)
def test_results_take_the_widest_types_that_there_are(call, dtype):
    np.testing.assert_array_equal(call(ab.algorithms).numpy(), call(np).astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("initial", "dtype"), [(0.5, np.float32), (np.float32(0.5), np.float32), (np.uint32(3), np.int32)]
)
def test_an_initial_value_that_numpy_would_promote_to_64_bits(initial, dtype):
    total = ab.algorithms.reduce(operator.add, HOST, initial)
    assert (total.dtype, total.item()) == (dtype, HOST.sum() + initial)


def test_random_numbers_are_the_same_without_64_bit_products():
    @ab.kernel
    def draw(words):
        i = ab.index()
        words[i] = ab.random.bits(0xFEDCBA9876543210, i - 50, np.uint32(i - 50), 3)

    draw[100](words := np.zeros(100, np.uint32))
    assert words.tolist() == [ab.random.bits(0xFEDCBA9876543210, i, i % 2**32, 3) for i in range(-50, 50)]
