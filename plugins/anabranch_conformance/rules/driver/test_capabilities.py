"""Each capability that a device claims is there, and each that it does not claim is refused by name.

These are short probes, so that no claim goes untested. The rules that go deeper are marked with `needs`.
"""

import time

import numpy as np
import pytest

import anabranch as ab
from anabranch import spi
from anabranch_conformance.probing import check_values
from anabranch_conformance.support.capabilities import require
from anabranch_conformance.support.internals import backend_of, driver_of

pytestmark = pytest.mark.usefixtures("device")


@ab.kernel
def triple(a):
    a[ab.index()] *= 3


def check_tripled(values, dtype):
    host = np.array(values, dtype)
    triple[host.size - 1](array := ab.asarray(host))
    np.testing.assert_array_equal(array.numpy(), [*(host * 3)[:-1], host[-1]])


def float64(device):
    check_tripled([1 + 2**-40, 1e300, 5], np.float64)


def int64(device):
    check_tripled([2**40 + 1, -(2**60), 5], np.int64)


def small_ints(device):
    for dtype in (np.uint8, np.int16):
        check_tripled([1, 100, 7, 5], dtype)


def atomics64(device):
    @ab.kernel
    def add(total, amount):
        ab.atomic_add(total, 0, amount)

    total = np.zeros(1, np.int64 if "int64" in device.capabilities else np.float64)
    add[100](total, total.dtype.type(2**32 - 1))
    assert total[0] == 100 * (2**32 - 1)


def ieee_specials(device):
    inf, nan = np.float32("inf"), np.float32("nan")
    expected = {"x / zero": inf, "big * big": inf, "zero / zero": nan, "nan == nan": False, "x / -zero": -inf}
    check_values(expected | {"-zero": -0.0}, x=np.float32(1), zero=np.float32(0), big=np.float32(1e30), nan=nan)


def strict_math(device):
    @ab.kernel(math="strict")
    def compute(out, a, b):
        i = ab.index()
        out[0, i], out[1, i], out[2, i] = a[i] * b[i] - b[i], a[i] / b[i], np.sqrt(a[i])

    a, b = np.random.default_rng(0).uniform(0.5, 2, (2, 500)).astype(np.float32)
    compute[500](out := np.zeros((3, 500), np.float32), a, b)
    np.testing.assert_array_equal(out, [a * b - b, a / b, np.sqrt(a)])


def timing(device):
    began, start = time.perf_counter(), ab.Event(timing=True).record()
    ab.ones(1 << 16, ab.int32).numpy()
    assert 0 < ab.Event(timing=True).record().elapsed_since(start) < time.perf_counter() - began + 1e-3


def graphs(device):
    assert isinstance(driver_of(device), spi.GraphDriver)
    array = ab.ones(4, ab.int32)
    with ab.flow() as flow:
        triple[4](array)
    flow.replay(times=2)
    assert array.numpy().tolist() == [27] * 4


def dlpack(device):
    assert isinstance(driver_of(device), spi.AddressedDriver)
    array = ab.ones(4, ab.int32)
    assert type(array.__dlpack__()).__name__ == "PyCapsule"


def interprocess(device):
    array = ab.empty(4, ab.int32, interprocess=True)
    array[...] = 3
    assert ab.Array.open(array.export()).numpy().tolist() == [3] * 4


def native_source(device):
    assert isinstance(backend_of(device), spi.NativeBackend)
    assert isinstance(driver_of(device), spi.NativeDriver)


PROBES = {
    probe.__name__.replace("_", "-"): probe
    for probe in (
        *(float64, int64, small_ints, atomics64, ieee_specials, strict_math),
        *(timing, graphs, dlpack, interprocess, native_source),
    )
}


@pytest.mark.parametrize("capability", sorted(spi.CAPABILITIES))
def test_a_claimed_capability_is_there(device, capability):
    require(device, capability)
    PROBES[capability](device)


@pytest.mark.parametrize("capability", ["atomics64", "float64", "int64", "interprocess", "small-ints", "timing"])
def test_a_capability_is_refused_exactly_when_it_is_not_claimed(device, capability):
    try:
        PROBES[capability](device)
    except ab.UnsupportedError as refusal:
        lacking = {name for name in spi.CAPABILITIES - device.capabilities if name in refusal.message}
    else:
        lacking = set()
    assert bool(lacking) == (capability not in device.capabilities)
