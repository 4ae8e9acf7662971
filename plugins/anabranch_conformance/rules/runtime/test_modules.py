"""Kernels that are kept by name, or shipped in a module file."""

from typing import NamedTuple

import numpy as np
import pytest

import anabranch as ab
from anabranch_conformance.probing import faulting_line
from anabranch_conformance.support.capabilities import require
from anabranch_conformance.support.internals import backend_of

pytestmark = pytest.mark.usefixtures("device")

WEIGHTS = np.array([3, 5, 7], np.int32)
NATIVE_TWICE = """
KERNEL void twice(GLOBAL int *x, int n) {
    int i = GLOBAL_ID(0);
    if (i < n) x[i] *= 2;
}
"""


class Span(NamedTuple):
    low: int
    high: int = 40

    def clamp(self, value):
        return min(max(value, self.low), self.high)


def weighted(value, i):
    return value * WEIGHTS[i % 3]


@ab.kernel
def shape_up(x: ab.In[ab.int32], out, low: ab.Const[int] = 4):
    i = ab.index()
    out[i] = Span(low).clamp(weighted(x[i], i))


@ab.kernel(group=4)
def group_totals(x, out):
    out[ab.index()] = ab.group_sum(x[ab.index()])


@ab.kernel
def gather(x, where, out):
    i = ab.index()
    out[i] = x[where[i]]


def shaped_up(x, low=4):
    return np.clip(x * np.resize(WEIGHTS, len(x)), low, 40)


def shipped(tmp_path, kernel, compiled=()):
    module = ab.Module("rules")
    module.add(kernel, "it")
    module.export(tmp_path / "rules.abm", compiled)
    return ab.load_module(tmp_path / "rules.abm")["it"]


@pytest.fixture
def compiles(tmp_path_factory, monkeypatch):
    """Gives whether a call compiles anything, which would leave an entry in an empty cache."""

    def check(call):
        cache = tmp_path_factory.mktemp("cache")
        with monkeypatch.context() as patch:
            patch.setenv("ANABRANCH_CACHE_DIR", str(cache))
            call()
        return any(path.is_file() for path in cache.rglob("*"))

    return check


def test_a_kernel_is_found_through_imports_and_runs():
    inner, outer = ab.Module("inner"), ab.Module("outer")
    outer.import_module(inner)
    inner.add(shape_up)
    x, out = np.arange(9, dtype=np.int32), ab.zeros(9, ab.int32)
    outer["shape_up"][9](ab.asarray(x), out)
    np.testing.assert_array_equal(out.numpy(), shaped_up(x))


def test_the_algorithms_are_in_the_system_library():
    assert ab.system_library["sum"](ab.arange(10, dtype=ab.int32)).item() == 45


def test_a_loaded_kernel_has_its_helpers_tables_types_and_defaults(tmp_path):
    loaded = shipped(tmp_path, shape_up)
    x, out = np.arange(9, dtype=np.int32), np.zeros(9, np.int32)
    loaded[9](x, out)
    np.testing.assert_array_equal(out, shaped_up(x))
    loaded[9](x, out, low=20)
    np.testing.assert_array_equal(out, shaped_up(x, 20))
    with pytest.raises(ab.LaunchError, match="int32"):
        loaded[9](x.astype(np.float32), out)


def test_a_loaded_kernel_has_its_group(tmp_path):
    out = np.zeros(8, np.int32)
    shipped(tmp_path, group_totals)[8](np.arange(8, dtype=np.int32), out)
    assert out.tolist() == [6] * 4 + [22] * 4


def test_a_stored_binary_is_used_where_it_fits_and_nowhere_else(tmp_path, compiles):
    x, out = np.arange(9, dtype=np.int32), np.zeros(9, np.int32)
    shape_up[9](x, out)
    loaded = shipped(tmp_path, shape_up, [shape_up[9].compile(x, out)])
    out[:] = 0
    assert not compiles(lambda: loaded[9](x, out))
    np.testing.assert_array_equal(out, shaped_up(x))
    assert compiles(lambda: loaded[9](x, out, 13))
    np.testing.assert_array_equal(out, shaped_up(x, 13))


@pytest.mark.parametrize("with_binary", [False, True])
def test_a_fault_in_a_loaded_kernel_shows_its_line(tmp_path, with_binary):
    args = np.arange(4, dtype=np.int32), np.array([0, 9, 1], np.int32), np.zeros(3, np.int32)
    loaded = shipped(tmp_path, gather, [gather[3].compile(*args)] if with_binary else [])
    with pytest.raises(ab.KernelError) as caught:
        loaded[3](*args)
    assert faulting_line(caught.value) == "out[i] = x[where[i]]"
    assert caught.value.item == 1


def test_a_loaded_kernel_is_recorded_in_a_flow(tmp_path):
    loaded = shipped(tmp_path, gather)
    a, b, turn = ab.arange(4, dtype=ab.int32), ab.zeros(4, ab.int32), ab.asarray([1, 2, 3, 0], ab.int32)
    with ab.flow() as flow:
        loaded[4](a, turn, b)
        a[...] = b
    del loaded
    flow.replay(times=2)
    assert a.numpy().tolist() == [3, 0, 1, 2]


def test_native_source_is_shipped_with_its_binary(device, tmp_path, compiles):
    require(device, "native-source")

    @ab.kernel(native={device.backend: backend_of(device).native_prelude + NATIVE_TWICE})
    def twice(x: ab.Array[ab.int32], n: ab.int32): ...

    x = np.arange(5, dtype=np.int32)
    twice[5](x, 5)
    loaded = shipped(tmp_path, twice, [twice[5].compile(x, 5)])
    assert not compiles(lambda: loaded[5](x, 5))
    shipped(tmp_path, twice)[5](x, 5)
    assert x.tolist() == [0, 8, 16, 24, 32]
