"""The best that "auto" may hope for from OpenCL, before any driver starts."""

import sys
from types import SimpleNamespace

import pytest

from anabranch_opencl.backend import OpenClBackend
from anabranch_opencl.discovery import priorities

WHEEL = ["pyopencl/.libs/libOpenCL-1.so", "pyopencl/.libs/pocl.icd"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere any machine may have a GPU's driver")
@pytest.mark.parametrize(
    ("has_gpu", "files", "setting", "may_win"),
    [
        (True, WHEEL, None, False),
        (True, [*WHEEL, "vendors/maker.icd"], None, True),
        (True, [*WHEEL, "pyopencl/.libs/maker.icd"], None, True),
        (True, [], None, True),
        (False, ["vendors/maker.icd"], None, False),
        (False, WHEEL, "OCL_ICD_VENDORS", True),
    ],
)
def test_only_a_gpu_with_a_driver_can_beat_the_cpu(monkeypatch, tmp_path, has_gpu, files, setting, may_win):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    spec = SimpleNamespace(origin=tmp_path / "pyopencl/__init__.py")
    monkeypatch.setattr(priorities.importlib.util, "find_spec", lambda name: spec)
    monkeypatch.setattr(priorities, "_VENDORS", tmp_path / "vendors")
    for name in priorities._LOADER_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    if setting:
        monkeypatch.setenv(setting, str(tmp_path))
    assert OpenClBackend().priority_ceiling(has_gpu) == (210 if may_win else 50)
