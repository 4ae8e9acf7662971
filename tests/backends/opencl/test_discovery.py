"""What is reported for each kind of device, and for each requirement that can be missing."""

import json
import math
import platform
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import needs
import pytest

import anabranch as ab
from anabranch.spi import codegen, ir
from anabranch_opencl.backend import OpenClBackend

cl = needs.module("pyopencl", "anabranch[opencl]")
LaunchShapes = needs.module("anabranch_opencl.driver.launch_shapes").LaunchShapes
FP = cl.device_fp_config


def gpu(**changes):
    """A stand-in for a `cl.Device`, with no more than OpenCL 1.2 demands."""
    details = {
        "name": "Card ",
        "platform": SimpleNamespace(name="Maker", vendor="Maker", version="OpenCL 1.2"),
        "type": cl.device_type.GPU,
        "version": "OpenCL 1.2",
        "opencl_c_version": "OpenCL C 1.2 ",
        "driver_version": "1",
        "profile": "FULL_PROFILE",
        "extensions": "",
        "available": True,
        "compiler_available": True,
        "endian_little": True,
        "host_unified_memory": False,
        "single_fp_config": FP.INF_NAN | FP.ROUND_TO_NEAREST,
        "max_compute_units": 8,
        "max_work_group_size": 256,
        "max_work_item_sizes": [256, 256, 64],
        "local_mem_size": 32768,
        "max_mem_alloc_size": 1 << 27,
        "global_mem_size": 1 << 29,
        "profiling_timer_resolution": 1000,
    }
    return SimpleNamespace(**details | changes)


@pytest.fixture
def backend_with(monkeypatch):
    def make(*platforms):
        listed = [
            SimpleNamespace(name="Maker", get_devices=each if callable(each) else each.copy) for each in platforms
        ]
        monkeypatch.setattr(cl, "get_platforms", lambda: listed)
        return OpenClBackend()

    return make


def broken_driver():
    cl.Context([])


def test_pocl_is_here_and_auto_prefers_the_cpu_backend_to_it():
    needs.device("opencl")
    found = [device for device in ab.devices() if "Portable Computing Language" in device.name]
    needs.that(found, "PoCL is not installed")
    assert {"float64", "int64", "atomics64", "strict-math", "timing"} <= found[0].capabilities
    assert found[0]._state.priority < ab.device("cpu")._state.priority


def test_every_usable_device_of_every_platform_is_listed_and_real_gpus_beat_the_cpu(backend_with):
    first = [gpu(name="Processor", type=cl.device_type.CPU), gpu(opencl_c_version="OpenCL C 1.1")]
    found = backend_with(first, broken_driver, [gpu(name="Built in", host_unified_memory=True), gpu()]).devices()
    assert [(each.name, each.kind) for each in found] == [
        ("Processor (Maker)", "cpu"),
        ("Built in (Maker)", "gpu"),
        ("Card (Maker)", "gpu"),
    ]
    assert found[0].priority < ab.device("cpu")._state.priority < found[1].priority < found[2].priority < 300


def test_capabilities_and_limits_are_the_devices_own(backend_with):
    rich = gpu(extensions="cl_khr_fp64 cl_khr_int64_base_atomics", single_fp_config=0xBF)
    least, most, embedded = (each.target for each in backend_with([gpu(), rich, gpu(profile="EMBEDDED")]).devices())
    assert least.capabilities == {"int64", "native-source", "small-ints", "timing"}
    assert most.capabilities - least.capabilities == {"float64", "atomics64", "ieee-specials", "strict-math"}
    assert embedded.capabilities == {"small-ints", "timing"}
    assert embedded.operations.isdisjoint(ir.MATHS)
    assert 28 * 1024 < least.limits.shared_bytes <= 32768 - codegen.shared_bytes_reserved(least.limits.group_size)


@pytest.mark.parametrize(
    ("platforms", "code", "words"),
    [
        ([], "no-opencl-driver", "ICD"),
        ([[]], "no-opencl-device", "Maker has none"),
        ([broken_driver], "no-opencl-device", "INVALID_VALUE"),
        ([[gpu(compiler_available=False)]], "no-opencl-device", "has no compiler"),
        (
            [[gpu(version="OpenCL 3.0 PoCL HSTR: pthread-x86_64-unknown-linux-gnu-generic")]],
            "no-opencl-device",
            "newer than PoCL",
        ),
    ],
)
def test_what_is_missing_is_named(backend_with, platforms, code, words):
    with pytest.raises(ab.BackendUnavailableError, match=words) as caught:
        backend_with(*platforms).devices()
    assert caught.value.code == code
    assert "install" in caught.value.hint


@pytest.mark.parametrize(
    ("prelude", "words"),
    [
        ("sys.modules['pyopencl'] = None", "pyopencl package is not installed; pip install 'anabranch[opencl]'"),
        # PyOpenCL's loader also looks inside the package, which it finds through PYOPENCL_HOME.
        (
            "import pyopencl; os.environ.update(OCL_ICD_VENDORS=sys.argv[1], PYOPENCL_HOME=sys.argv[1])",
            "no OpenCL driver (ICD) is installed; install",
        ),
    ],
)
def test_all_else_works_without_opencl(tmp_path, prelude, words):
    script = f"""
import json, os, sys
{prelude}
import anabranch as ab
assert ab.ones(3, device="auto").numpy().sum() == 3
try:
    ab.device("opencl")
except ab.BackendUnavailableError as error:
    print(json.dumps([error.message, *(each.reason for each in ab.backends() if each.name == "opencl")]))
"""
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, timeout=120)
    assert result.stderr == ""
    assert [words in text for text in json.loads(result.stdout)] == [True, True]


@pytest.mark.parametrize(
    ("grid", "local"),
    [
        ((10**6,), (256,)),
        ((100,), (64,)),
        ((1000, 1000), (32, 8)),
        ((10**6, 3), (4, 64)),
        ((2, 10**6), (256, 1)),
        ((10**6, 1, 1), (1, 1, 64)),
    ],
)
def test_a_gpu_gets_full_groups_that_fit_the_grid(grid, local):
    sizes = LaunchShapes(SimpleNamespace(is_cpu=False, handle=gpu()), ir.Abi("k", len(grid), None, (), ""), 1024)
    rounded, chosen = sizes[grid]
    assert chosen == local
    assert all(
        n <= whole < n + size and whole % size == 0 for n, whole, size in zip(grid[::-1], rounded, local, strict=True)
    )


def test_a_group_that_is_too_long_on_one_axis_is_refused():
    with pytest.raises(ab.UnsupportedError, match=r"\(64, 256, 256\)"):
        LaunchShapes(SimpleNamespace(is_cpu=False, handle=gpu()), ir.Abi("k", 3, (128, 1, 1), (), ""), 256)


@pytest.mark.parametrize("grid", [(10**6,), (1000, 1000), (5, 5, 5)])
@pytest.mark.parametrize("most", [1, 24, 100])
@pytest.mark.parametrize("is_cpu", [False, True])
def test_a_chosen_group_keeps_to_the_kernels_own_limit(grid, most, is_cpu):
    _, chosen = LaunchShapes(SimpleNamespace(is_cpu=is_cpu, handle=gpu()), ir.Abi("k", len(grid), None, (), ""), most)[
        grid
    ]
    assert 1 <= math.prod(chosen) <= most


def test_a_device_with_no_timer_claims_no_timing(backend_with):
    (found,) = backend_with([gpu(profiling_timer_resolution=0)]).devices()
    assert "timing" not in found.target.capabilities


def test_a_broken_device_hides_no_other_and_windowss_software_one_does_not_beat_the_cpu(backend_with):
    class Broken:
        available = property(lambda self: broken_driver())

    (found,) = backend_with([Broken(), gpu(name="Microsoft Basic Render Driver")]).devices()
    assert found.priority < ab.device("cpu")._state.priority


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux registers drivers in files")
def test_a_driver_that_is_registered_and_does_not_load_is_named(backend_with, monkeypatch, tmp_path):
    (tmp_path / "maker.icd").write_text("libmissing.so")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    with pytest.raises(ab.BackendUnavailableError, match=r"(?s)could be loaded.*maker\.icd"):
        backend_with().devices()


@pytest.mark.parametrize("step", ["Context", "CommandQueue"])
def test_a_device_that_cannot_be_opened_is_unavailable(backend_with, monkeypatch, step):
    with pytest.raises(cl.Error) as refusal:
        broken_driver()
    monkeypatch.setattr(cl, "Context", Mock())
    monkeypatch.setattr(cl, step, Mock(side_effect=refusal.value))
    with pytest.raises(ab.BackendUnavailableError, match=r"(?s)could not open Card.*INVALID_VALUE.*another device"):
        backend_with([gpu()]).open(0)


@pytest.mark.parametrize(
    ("system", "machine", "library", "words"),
    [
        ("linux", "x86_64", "glibc", "anabranch[pocl]"),
        ("linux", "x86_64", "musl", "your system's PoCL"),
        ("linux", "aarch64", "glibc", "your system's PoCL"),
        ("darwin", "arm64", "", "macOS"),
        ("darwin", "x86_64", "", "macOS"),
        ("win32", "AMD64", "", "graphics driver"),
    ],
)
def test_hints_fit_the_platform(backend_with, monkeypatch, system, machine, library, words):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "libc_ver", lambda: (library, ""))
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(ab.BackendUnavailableError) as no_driver:
        backend_with().devices()
    monkeypatch.setattr("anabranch_opencl.backend.import_pyopencl", Mock(side_effect=AttributeError("half there")))
    with pytest.raises(ab.BackendUnavailableError, match="half there") as no_package:
        OpenClBackend().devices()
    assert words in no_driver.value.hint
    assert ('"anabranch[opencl]"' if system == "win32" else "'anabranch[opencl]'") in no_package.value.hint
    assert ("[pocl]" in no_driver.value.hint + no_package.value.hint) == ("[pocl]" in words)
    assert "apt " not in no_driver.value.hint or system == "linux"
