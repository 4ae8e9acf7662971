"""`ab_device` and `assert_same`, for people who test their own kernels."""

import dataclasses
from typing import NamedTuple

import needs
import numpy as np
import pytest
from conformance_rig import run_python
from faulty_backends.base import Backend
from faulty_backends.compilers import multiplies_by_the_reciprocal, truncates

import anabranch as ab
from anabranch.runtime.discovery.device_state import DeviceState
from anabranch_conformance import assert_same
from anabranch_conformance.support.snapshots import ArgumentSnapshot

THEIR_TESTS = """
import pytest
import anabranch as ab

@ab.kernel
def overrun(out):
    out[5] = 1

def test_current(ab_device):
    assert ab.current_device() is ab_device

@pytest.mark.parametrize("ab_device", ["sim"], indirect=True)
def test_fault_left_behind(ab_device):
    overrun[1](ab.zeros(1))
"""


def device_with(name, part):
    backend = Backend(name, part)
    return ab.Device(DeviceState(backend, 0, backend.devices()[0]))


@ab.kernel
def halve(out, x, divisor=2):
    i = ab.index()
    out[i] = x[i] // divisor


@ab.kernel
def divide(out, x, divisor):
    out[ab.index()] = x[ab.index()] / divisor


def test_the_fixture_runs_a_test_on_every_device_or_on_those_named(tmp_path):
    (tmp_path / "test_theirs.py").write_text(THEIR_TESTS)
    listed = run_python(tmp_path, "-m", "pytest", "--collect-only", "-q").stdout
    assert all(f"test_current[{device}]" in listed for device in ab.devices())
    output = run_python(tmp_path, "-m", "pytest", "-rA", "--ab-device", "sim").stdout
    assert "2 passed, 1 error" in output
    assert "ERROR test_theirs.py::test_fault_left_behind[sim]" in output


def test_devices_that_agree_pass_and_the_callers_arrays_stay_as_they_are():
    host, held = np.zeros(9, np.int32), ab.zeros(9, ab.int32, device="sim")
    for out in (host, held):
        assert_same(halve, 9, out, x=np.arange(-4, 5, dtype=np.int32), divisor=3)
    assert not host.any()
    assert not held.numpy().any()


def test_a_difference_names_the_argument_the_devices_and_the_elements():
    devices = ["sim", device_with("c-like", truncates)]
    with pytest.raises(AssertionError) as caught:
        assert_same(halve, 3, np.zeros(3, np.int32), np.array([4, -3, 3], np.int32), devices=devices)
    assert str(caught.value) == "argument 1 differs between sim:0 and c-like:0: 1 of 3 elements\n  [1]: -2 and -1"


def test_floats_may_differ_by_rounding_unless_the_tolerance_is_zero():
    x = np.append(np.linspace(0, 9, 98), [np.nan, np.inf]).astype(np.float32)
    launch, devices = (divide, 100, np.zeros_like(x), x, 3.0), ["sim", device_with("r", multiplies_by_the_reciprocal)]
    assert_same(*launch, devices=devices)
    with pytest.raises(AssertionError, match="argument 1 differs"):
        assert_same(*launch, devices=devices, rtol=0)


def test_a_race_is_a_failure_and_leaves_no_fault_behind():
    @ab.kernel
    def racing(out):
        out[0] = ab.index()

    with pytest.raises(AssertionError, match="faults on sim:0"):
        assert_same(racing, 4, np.zeros(1, np.int32), devices=["cpu", "sim"])
    ab.synchronize("sim")


def test_a_device_that_lacks_a_capability_is_left_out_unless_it_was_named(monkeypatch):
    modest, sim = device_with("modest", {"capabilities": frozenset()}), ab.device("sim")
    launch = halve, 2, np.zeros(2, np.int64), np.ones(2, np.int64)
    with pytest.raises(ab.UnsupportedError):
        assert_same(*launch, devices=[sim, modest])
    monkeypatch.setattr(ab, "devices", lambda: [modest, sim, device_with("sound", None)])
    assert_same(*launch)
    monkeypatch.setattr(ab, "devices", lambda: [modest, sim])
    with pytest.raises(ValueError, match=r"(?s)nothing to compare.*modest:0.*int64"):
        assert_same(*launch)


@pytest.mark.parametrize(("factor", "agrees"), [(2, True), (3, False)])
def test_native_source_is_compared_with_the_python_body(factor, agrees, opencl):
    source = f"__kernel void double_it(__global int *a) {{ a[get_global_id(0)] *= {factor}; }}"

    @ab.kernel(native={"opencl": source}, group=4)
    def double_it(a):
        a[ab.index()] *= 2

    if agrees:
        assert_same(double_it, 4, np.ones(4, np.int32), devices=opencl)
    else:
        with pytest.raises(AssertionError, match=r"between opencl:\d and opencl:\d \(native\)"):
            assert_same(double_it, 4, np.ones(4, np.int32), devices=opencl)


@pytest.fixture
def opencl():
    return needs.device("opencl")


class Pair(NamedTuple):
    left: object
    right: object


@pytest.mark.parametrize("make", [np.array, lambda data: ab.asarray(data, device="sim")], ids=["host", "device"])
def test_copies_overlap_as_the_originals_do(make):
    whole, other = make(np.arange(12, dtype=np.int32)), make(np.arange(12, dtype=np.int32))
    (pair, number, empty), keywords, _ = ArgumentSnapshot(
        (Pair(whole[2::3], whole[::-1]), 5, whole[:0]), {"z": other}
    ).restore()
    pair.left[...] = -1
    assert pair.right.tolist() == [-1, 10, 9, -1, 7, 6, -1, 4, 3, -1, 1, 0]
    assert (number, empty.shape, keywords["z"].tolist()) == (5, (0,), list(range(12)))


@pytest.mark.parametrize(
    ("misuse", "kind"),
    [
        (lambda out: assert_same(print, 1, out), TypeError),
        (lambda out: assert_same(halve, 1, out, out, rtol=-1), ValueError),
        (lambda out: assert_same(halve, 1, out), ab.LaunchError),
        (lambda out: assert_same(halve, 1, out, out, devices=["nonesuch"]), ab.BackendUnavailableError),
    ],
)
def test_a_misuse_is_no_assertion_error(misuse, kind):
    with pytest.raises(kind):
        misuse(np.zeros(1, np.int32))


@pytest.mark.parametrize(("dtype", "near"), [("float16", 2**-10), ("bfloat16", 2**-7), ("complex64", 1e-6j)])
def test_halves_and_complex_numbers_may_differ_by_rounding_only(dtype, near):
    @ab.kernel
    def differ(out, x, offset):
        out[0], out[1] = x[0] + offset, np.nan

    def compare(offset):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ArgumentSnapshot, "restore", lambda self: restore(self, offset))
            assert_same(differ, 1, ab.zeros(2, dtype), ab.ones(1, dtype), 0 * offset, devices=["cpu", "sim"])

    def restore(snapshot, offset, original=ArgumentSnapshot.restore):
        """Gives `sim` another offset, as if it had computed another result."""
        args, kwargs, arrays = original(snapshot)
        return [*args[:2], offset * (ab.current_device().backend == "sim")], kwargs, arrays

    compare(near)
    with pytest.raises(AssertionError, match="1 of 2 elements"):
        compare(1000 * near)


@dataclasses.dataclass(frozen=True)
class Holder:
    out: object


def test_the_arrays_of_a_dataclass_are_copied():
    holder = Holder(np.ones(2))
    (restored,), _, arrays = ArgumentSnapshot((holder,), {}).restore()
    assert restored.out is arrays["argument 1.out"]
    assert (restored.out.tolist(), np.shares_memory(restored.out, holder.out)) == ([1, 1], False)
