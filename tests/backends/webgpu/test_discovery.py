"""What is reported for each kind of adapter and for each requirement that can be missing, and how a process ends."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import anabranch as ab

pytestmark = pytest.mark.usefixtures("webgpu")
REASON = "import anabranch as ab; print([b.reason for b in ab.backends() if b.name == 'webgpu'][0])"


def python(code, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "XDG_RUNTIME_DIR"} | variables
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def found_among(monkeypatch, *adapters):
    import wgpu
    from anabranch_webgpu.backend import WebGpuBackend
    from anabranch_webgpu.discovery import targets

    handles = [
        SimpleNamespace(
            info={"device": name, "adapter_type": kind, "backend_type": api},
            features=set(features),
            limits=targets.PORTABLE_LIMITS,
        )
        for name, kind, api, *features in adapters
    ]
    monkeypatch.delenv("ANABRANCH_WEBGPU_PORTABLE", raising=False)
    monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", lambda: handles)
    return WebGpuBackend().devices()


def test_real_gpus_beat_the_cpu_backend_and_software_is_used_only_by_name(monkeypatch):
    found = found_among(
        monkeypatch,
        ("Microsoft Basic Render Driver", "CPU", "D3D12"),
        ("Virtual", "Unknown", "Vulkan"),
        ("Built in", "IntegratedGPU", "Metal"),
        ("Card", "DiscreteGPU", "OpenGL"),
        ("Card", "DiscreteGPU", "Vulkan"),
    )
    assert [(each.name, each.kind, each.priority > 100, each.priority < 0) for each in found] == [
        ("Card (Vulkan)", "gpu", True, False),
        ("Built in (Metal)", "gpu", True, False),
        ("Microsoft Basic Render Driver (D3D12)", "cpu", False, True),
        ("Virtual (Vulkan)", "gpu", False, True),
    ]


def test_auto_passes_over_this_machines_software_adapter(webgpu):
    assert ab.device("auto") != webgpu


@pytest.mark.parametrize(
    ("features", "gained"),
    [
        ([], set()),
        (["shader-f64"], set()),
        (["shader-int64", "shader-int64-atomic-min-max"], {"int64"}),
        (["shader-int64", "shader-f64", "shader-int64-atomic-all-ops"], {"int64", "float64", "atomics64"}),
    ],
)
def test_capabilities_follow_the_adapters_features(monkeypatch, features, gained):
    (found,) = found_among(monkeypatch, ("Card", "DiscreteGPU", "Vulkan", *features))
    assert found.target.capabilities == {"small-ints", "timing", *gained}


def test_without_wgpu_the_reason_says_what_to_install():
    assert "pip install wgpu" in python(f"import sys; sys.modules['wgpu'] = None; {REASON}")


def test_without_an_adapter_the_reason_says_what_to_install(tmp_path):
    missing = str(tmp_path / "none.json")
    assert "mesa-vulkan-drivers" in python(REASON, VK_ICD_FILENAMES=missing, VK_DRIVER_FILES=missing)


@pytest.mark.parametrize(("system", "words"), [("linux", "apt install"), ("win32", "Direct3D"), ("darwin", "macOS")])
def test_the_hint_fits_the_platform(monkeypatch, system, words):
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(ab.BackendUnavailableError) as caught:
        found_among(monkeypatch)
    assert words in caught.value.hint
    assert ("apt" in caught.value.hint) == (system == "linux")


def test_a_failed_search_for_adapters_and_a_refused_device_are_our_errors(monkeypatch):
    import wgpu
    from anabranch_webgpu.backend import WebGpuBackend

    def fail(*args, **options):
        raise RuntimeError("the loader is broken")

    backend = WebGpuBackend()
    monkeypatch.setattr(type(backend._adapters[0].handle), "request_device_sync", fail)
    monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", fail)
    for start in (lambda: backend.open(0), WebGpuBackend().devices):
        with pytest.raises(ab.BackendUnavailableError, match=r"the loader is broken\nhelp: "):
            start()


def test_other_devices_and_the_portable_target_do_not_load_wgpu():
    code = """
import sys, numpy as np, anabranch as ab
ab.device("cpu")
fill = ab.kernel_from_source("def fill(a):\\n    a[ab.index()] = 1")
assert "@compute" in fill[4].compile(np.zeros(4, np.int32), target="webgpu:portable").source
print("wgpu" in sys.modules)
"""
    assert python(code) == "False\n"


def test_an_unknown_target_names_the_one_there_is():
    with pytest.raises(ab.UnsupportedError, match="webgpu:portable"):
        ab.kernel_from_source("def f(a):\n    a[0] = 1")[1].compile(np.zeros(1, np.int32), target="webgpu:metal")


def test_a_process_that_forks_and_ends_with_work_queued_prints_nothing(webgpu):
    code = f"""
import os, sys, warnings, anabranch as ab
before = dict(os.environ)
ab.set_default_device({str(webgpu)!r})
a, stream = ab.ones(1000, ab.float32), ab.Stream()
assert a.numpy().all() and dict(os.environ) == before
warnings.simplefilter("ignore", DeprecationWarning)
if os.fork() == 0:
    try:
        ab.device("webgpu")
    except ab.BackendUnavailableError as error:
        print("spawn" in str(error))
    sys.exit()
print(os.wait()[1])
with ab.flow() as flow:
    a[...] = 2
flow.replay(times=200)
event = stream.record()
"""
    assert python(code).split() == ["True", "0"]
