"""What is reported for each kind of GPU, and for each requirement that can be missing."""

import json
import platform
import subprocess
import sys

import pytest

import anabranch as ab
from anabranch_cuda.backend import CudaBackend
from anabranch_cuda.discovery import hints, requirements

pytestmark = pytest.mark.usefixtures("nvrtc")


def gpu(major, minor, shared_kib=227):
    return {
        "name": b"Card",
        "major": major,
        "minor": minor,
        "totalGlobalMem": 1 << 33,
        "sharedMemPerBlock": 48 << 10,
        "sharedMemPerBlockOptin": shared_kib << 10,
        "integrated": 0,
    }


@pytest.fixture
def devices_with(monkeypatch):
    from cupy.cuda import runtime

    def find(*gpus, status=0, version=13000):
        monkeypatch.setattr(runtime, "getDeviceCount", lambda: runtime.check_status(status) or len(gpus))
        monkeypatch.setattr(runtime, "getDeviceProperties", gpus.__getitem__)
        monkeypatch.setattr(runtime, "driverGetVersion", lambda: version)
        return CudaBackend().devices()

    return find


def test_each_gpu_gets_code_that_it_can_run_and_keeps_its_number(devices_with, nvrtc):
    found = devices_with(gpu(3, 5, 0), gpu(7, 5, 64), gpu(9, 4), gpu(99, 0))
    arches = ["sm_35", "sm_75", "sm_90", f"compute_{max(nvrtc.getSupportedArchs())}"]
    assert [each.target.arch for each in found] == arches
    assert [each.priority for each in found] == [-1, 300, 300, 300]
    assert [each.target.limits.shared_bytes >> 10 for each in found[1:3]] == [63, 226]


def test_a_gpu_newer_than_the_compiler_gets_ptx(devices_with):
    from anabranch_cuda.compiler.build import build

    code = build('extern "C" __global__ void k() {}', devices_with(gpu(99, 0))[0].target, []).code
    assert (b".entry k" in code, code.index(b"\0")) == (True, len(code) - 1)


@pytest.mark.parametrize(
    ("gpus", "details", "code", "words"),
    [
        ((), {"status": 35, "version": 0}, "no-cuda-driver", "no NVIDIA driver(.|\n)*install NVIDIA's driver"),
        ((), {"status": 35, "version": 12040}, "no-cuda-driver", r"supports CUDA 12(.|\n)*anabranch\[cuda12\]"),
        ((), {"status": 803}, "no-cuda-driver", "DriverMismatch"),
        ((), {"status": 3}, "no-cuda-driver", "spawn"),
        ((), {"status": 100}, "no-cuda-device", "finds no GPU(.|\n)*CUDA_VISIBLE_DEVICES"),
        ((gpu(3, 5),), {}, "no-cuda-device", r"sm_35(.|\n)*anabranch\[cuda12\]"),
    ],
)
def test_what_is_wrong_with_the_driver_or_the_gpu_is_named(devices_with, gpus, details, code, words):
    with pytest.raises(ab.BackendUnavailableError, match=words) as caught:
        devices_with(*gpus, **details)
    assert caught.value.code == code


def test_a_missing_compiler_is_named(devices_with, nvrtc, monkeypatch):
    def fail():
        raise RuntimeError("CuPy failed to load libnvrtc.so.13")

    monkeypatch.setattr(nvrtc, "getVersion", fail)
    for attempt in (lambda: devices_with(gpu(9, 0)), lambda: CudaBackend().target("sm_90")):
        with pytest.raises(ab.BackendUnavailableError, match=r"libnvrtc.so.13\n.*pip install.*nvidia-cuda-nvrtc"):
            attempt()


def test_a_compiler_that_loads_and_cannot_compile_is_named(devices_with, nvrtc, monkeypatch):
    def fail(program, options):
        raise nvrtc.NVRTCError(7)

    monkeypatch.setattr(nvrtc, "getVersion", lambda: (13, 99))
    monkeypatch.setattr(nvrtc, "compileProgram", fail)
    for attempt in (lambda: devices_with(gpu(9, 0)), lambda: CudaBackend().target("sm_90")):
        with pytest.raises(ab.BackendUnavailableError, match=r"BUILTIN_OPERATION_FAILURE.*\n.*to be reinstalled"):
            attempt()


@pytest.mark.parametrize("call", ["getDeviceCount", "getDeviceProperties"])
def test_whatever_cupy_raises_while_the_driver_starts_is_our_error(devices_with, monkeypatch, call):
    from cupy.cuda import runtime

    def fail(*args):
        raise OSError("libcudart is damaged")

    devices_with(gpu(9, 0))
    monkeypatch.setattr(runtime, call, fail)
    with pytest.raises(ab.BackendUnavailableError, match=r"libcudart is damaged\n.*nvidia-smi"):
        CudaBackend().devices()


@pytest.mark.parametrize(
    "text", ["raise OSError('no DLL')", "raise SystemExit(1)", "import absent", "", "syntax error"]
)
def test_a_cupy_that_cannot_be_imported_is_our_error(monkeypatch, tmp_path, text):
    (tmp_path / "cupy.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.partition(".")[0] == "cupy"]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(requirements, "_driver_loads", lambda: True)
    for attempt in (CudaBackend().devices, lambda: CudaBackend().target("sm_90")):
        with pytest.raises(ab.BackendUnavailableError, match=r"cupy could not be loaded(.|\n)*uninstall every cupy"):
            attempt()


@pytest.mark.parametrize(
    ("system", "machine", "said", "unsaid"),
    [
        ("linux", "x86_64", "pip install 'anabranch[cuda13]', or pip install 'anabranch[cuda12]'", '"'),
        ("linux", "aarch64", "pip install 'anabranch[cuda13]', or pip install 'anabranch[cuda12]'", '"'),
        ("linux", "ppc64le", "no wheel for linux on ppc64le", "pip"),
        ("win32", "AMD64", 'pip install "anabranch[cuda13]", or pip install "anabranch[cuda12]"', "'"),
        ("win32", "ARM64", 'pip install "anabranch[cuda13]"', "cuda12"),
        ("darwin", "arm64", "use the webgpu backend", "pip"),
    ],
)
def test_the_hint_fits_the_platform(monkeypatch, system, machine, said, unsaid):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    for attempt in (CudaBackend().devices, lambda: CudaBackend().target("sm_90")):
        with monkeypatch.context() as patch, pytest.raises(ab.BackendUnavailableError) as caught:  # noqa: PT012
            patch.setattr(sys, "platform", system)
            attempt()
        assert (said in caught.value.hint, unsaid in caught.value.hint) == (True, False)


def test_the_driver_of_a_jetson_or_of_wsl_comes_from_elsewhere(devices_with, monkeypatch):
    monkeypatch.setattr(platform, "release", lambda: "6.6.87.2-microsoft-standard-WSL2")
    with pytest.raises(ab.BackendUnavailableError, match="driver in Windows"):
        devices_with(status=35, version=0)
    monkeypatch.setattr(hints, "_JETSON_FILE", __file__)
    with pytest.raises(ab.BackendUnavailableError, match="JetPack"):
        devices_with(status=35, version=0)


@pytest.mark.parametrize(("version", "is_told"), [((12, 8), False), ((12, 9), True), ((13, 0), True)])
def test_each_nvrtc_that_has_a_cache_is_told_to_leave_it(devices_with, nvrtc, monkeypatch, version, is_told):
    from anabranch_cuda.compiler.build import build

    target, given, compile = devices_with(gpu(9, 0))[0].target, [], nvrtc.compileProgram
    monkeypatch.setattr(nvrtc, "getVersion", lambda: version)
    monkeypatch.setattr(nvrtc, "compileProgram", lambda p, options: given.extend(options) or compile(p, options))
    build("", target, [])
    assert ("--no-cache" in given) == is_told


@pytest.mark.parametrize(
    ("prelude", "words"),
    [
        ("sys.modules['cupy'] = None", "the cupy package is not installed; pip install 'anabranch[cuda13]'"),
        (
            "from anabranch_cuda.discovery import requirements; requirements._DRIVER_LIBRARY = 'absent'",
            "no NVIDIA driver",
        ),
    ],
)
def test_all_else_works_without_cuda_and_does_not_wait_for_cupy(prelude, words):
    script = f"""
import json, sys
{prelude}
import anabranch as ab
assert ab.ones(3, device="auto").numpy().sum() == 3
assert sys.modules.get("cupy") is None
try:
    ab.device("cuda")
except ab.BackendUnavailableError as error:
    print(json.dumps([error.message, *(each.reason for each in ab.backends() if each.name == "cuda")]))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert result.stderr == ""
    assert [words in text for text in json.loads(result.stdout)] == [True, True]
