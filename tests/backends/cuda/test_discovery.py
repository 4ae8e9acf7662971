"""What is reported for each kind of GPU, and for each thing that can be missing."""

import json
import subprocess
import sys

import pytest

import anabranch as ab
from anabranch_cuda.backend import CudaBackend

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
    from anabranch_cuda.compiling import build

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


@pytest.mark.parametrize(
    ("prelude", "words"),
    [
        ("sys.modules['cupy'] = None", "the cupy package is not installed; pip install 'anabranch[cuda13]'"),
        ("from anabranch_cuda import requirements; requirements._DRIVER_LIBRARY = 'absent'", "no NVIDIA driver"),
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
