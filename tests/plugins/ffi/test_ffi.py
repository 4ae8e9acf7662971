"""The ffi plugin, on libraries that the system's C compiler builds."""

import runpy
import subprocess
import sys
from pathlib import Path

import needs
import numpy as np
import pytest

import anabranch as ab

needs.installed("tvm_ffi", "anabranch[ffi]")
needs.program("cc", "gcc")

EXAMPLE = Path(__file__).parents[3] / "docs/examples/ffi"
F = np.float32


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    builder, folder = runpy.run_path(str(EXAMPLE / "filters.py"))["build"], tmp_path_factory.mktemp("ffi")
    return lambda source, name: builder(source, folder / name)


@pytest.fixture(scope="module")
def library(build):
    return build(EXAMPLE / "filters.c", "filters.so")


@pytest.fixture(scope="module")
def filters(library):
    return ab.load_module(library)


@pytest.fixture(scope="module")
def probes(build):
    return ab.load_module(build(Path(__file__).with_name("probes.c"), "probes.so.1"))


@pytest.fixture
def device(request):
    with ab.device(getattr(request, "param", "cpu")) as chosen:
        yield chosen


@ab.kernel
def ramp(x, step):
    x[ab.index()] += step * ab.index()


def run(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


def test_the_example_runs():
    noisy, smooth, refusal = run(EXAMPLE / "filters.py")
    assert int(noisy.split()[-1]) > 100
    assert smooth == "crossings when smooth: 10"
    assert refusal == "refused: the weight must be above 0, and at most 1"


def test_a_library_is_a_module_of_its_exported_functions(filters, probes):
    assert (list(filters), sorted(probes)) == (["smooth"], ["echo", "number", "stream_of"])
    assert filters["smooth"] is filters.get_function("smooth")
    assert [filters.get_function(name) for name in ("crossings", "smooth\0", "", "\ud800")] == [None] * 4
    with pytest.raises(ab.ModuleError, match="smooth"):
        filters["smoth"]


@pytest.mark.parametrize("device", ["cpu", "sim", "opencl"], indirect=True)
def test_a_call_is_ordered_between_kernels_on_other_streams(filters, device):
    x, before, after = ab.zeros(8, F), ab.Stream(), ab.Stream()
    with before:
        ramp[8](x, 4)
    filters["smooth"](x[6::-2], F(0.5))
    with after:
        ramp[8](x, 1)
    assert (x.numpy() - np.arange(8)).tolist() == [7, 4, 14, 12, 20, 20, 24, 28]


@pytest.mark.parametrize("device", ["cpu", "sim"], indirect=True)
def test_writes_through_overlapping_views_are_all_kept(probes, device):
    x = ab.zeros(4, F)
    probes["number"](x[1:], x, x[2:], x[3])
    assert x.numpy().tolist() == [2, 1, 3, 4]


@pytest.mark.parametrize("device", ["cpu", "sim"], indirect=True)
@pytest.mark.parametrize("dtype", ["bfloat16", "complex128"])
def test_halves_and_complex_numbers_pass_both_ways(probes, device, dtype):
    x = ab.zeros(8, F)
    probes["number"](x.view(dtype))
    assert x.numpy().tolist() == [1] + [0] * 7
    assert probes["echo"](x.view(dtype)).dtype == dtype


def test_values_pass_both_ways(probes, device):
    echo, x = probes["echo"], ab.ones(3, F)
    assert [echo(value) for value in (1, 2.5, "text", None, True, np.int8(-3))] == [1, 2.5, "text", None, True, -3]
    same = echo(x)
    same[...] = 7
    assert x.numpy().tolist() == [7, 7, 7]
    assert np.from_dlpack(echo((1, [x]))[1][0]).tolist() == [7, 7, 7]


def test_an_error_in_c_is_the_builtin_and_ours_at_the_users_line(filters, device):
    with pytest.raises(TypeError, match="float32 vector") as caught:
        filters["smooth"](ab.zeros(3, np.int32), 0.5)
    assert (caught.value.code, caught.value.location.filename) == ("foreign-error", __file__)


def test_a_fault_a_flow_or_a_released_array_stops_the_call(probes, device):
    x = ab.zeros(2, F)
    with pytest.raises(ab.FlowError), ab.flow():
        probes["number"](x)
    assert not x.numpy().any()
    ramp[3](x, 1)
    with pytest.raises(ab.KernelError):
        probes["number"](x)
    x.release()
    with pytest.raises(ab.ScopeError):
        probes["number"](x)


def test_a_library_that_others_loaded_is_found_and_until_then_nothing_is_imported(library):
    script = """
import ctypes, sys, numpy as np, anabranch as ab
print(ab.system_library.get_function("filters.crossings"), "tvm_ffi" in sys.modules)
ctypes.CDLL(sys.argv[1])
print(ab.system_library["filters.crossings"](np.array([1, -1, 1], np.float32)))
"""
    assert run("-c", script, library) == ["None False", "2"]


def test_without_the_package_the_error_says_what_to_install(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm_ffi", None)
    with pytest.raises(ab.ModuleError, match=r"anabranch\[ffi\]"):
        ab.load_module(library)


@pytest.mark.parametrize("kept", [4, 40, 100, 5000])
def test_a_truncated_library_is_refused(library, tmp_path, kept):
    (tmp_path / "cut.so").write_bytes(library.read_bytes()[:kept])
    with pytest.raises(ab.ModuleError, match=r"cut\.so"):
        ab.load_module(tmp_path / "cut.so")


def test_a_missing_symbol_is_found_at_loading(build, tmp_path):
    (tmp_path / "needy.c").write_text("int absent(void); int __tvm_ffi_needy(void) { return absent(); }")
    with pytest.raises(ab.ModuleError, match="absent"):
        ab.load_module(build(tmp_path / "needy.c", "needy.so"))
