"""Each kernel that must be slow still has its loop in the machine code, ahead of the access that it is to delay."""

import importlib.metadata
import re
import runpy
import shutil
import subprocess

import needs
import numpy as np
import pytest
from cuda_rig import ROOT

import anabranch as ab
from anabranch_conformance.support.slow_kernels import slow_copy
from anabranch_conformance.support.slow_work import slow_ir_kernel
from anabranch_cuda.backend import CudaBackend

pytestmark = [pytest.mark.usefixtures("nvrtc"), pytest.mark.parametrize("arch", ["sm_75", "sm_90"])]

ROW = np.zeros(64, np.int32)
MULTIPLIER = hex(69069)


@pytest.fixture
def is_slow(tmp_path):
    """Whether a cubin has a loop around the multiplication, ahead of its first load or other access."""
    wheels = importlib.metadata.distributions(name="nvidia-cuda-nvdisasm")
    found = [file.locate() for wheel in wheels for file in wheel.files if file.stem == "nvdisasm"]
    program = next(iter(found), None) or shutil.which("nvdisasm")
    needs.that(program, "nvdisasm is not installed (pip install nvidia-cuda-nvdisasm)")

    def judge(cubin, access="LDG"):
        (tmp_path / "cubin").write_bytes(cubin)
        sass = subprocess.run([program, "-c", tmp_path / "cubin"], capture_output=True, text=True, check=True).stdout
        assert access in sass
        loops = re.finditer(r"(?ms)^(\.L_\w+):(?=(.*BRA[^;]*`\(\1\)))", sass)
        starts = [loop.start() for loop in loops if MULTIPLIER in loop[2]]
        return bool(starts) and min(starts) < sass.index(access)

    return judge


@pytest.fixture
def exchange(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/gpu")
    return runpy.run_path(str(ROOT / "tests/gpu/exchange.py"))


@pytest.mark.parametrize("items", [1, 64])
def test_that_of_the_rules(is_slow, arch, items):
    assert is_slow(slow_copy[items].compile(ROW, ROW.copy(), 5, target=f"cuda:{arch}").binary)


def test_that_of_the_rules_for_a_bare_driver(is_slow, arch):
    target = CudaBackend().target(arch)
    assert is_slow(CudaBackend().compile(slow_ir_kernel(target), target).code, "STG")


def test_those_of_the_exchange(is_slow, exchange, arch):
    from anabranch_cuda.compiler.build import build

    assert is_slow(exchange["slow_increment"][64].compile(ROW, 5, target=f"cuda:{arch}").binary)
    assert is_slow(build(exchange["SLOW_SUCCESSORS"], CudaBackend().target(arch), []).code)


def test_a_loop_that_nvrtc_sees_through_is_found_wanting(is_slow, arch):
    @ab.kernel
    def seemingly_slow(dst, src, iterations):
        delay = np.uint32(1)
        for _ in range(iterations):
            delay = (delay * np.uint32(69069)) | np.uint32(1)
        dst[ab.index()] = src[ab.index() + 1 - int(delay & np.uint32(1))]

    compiled = seemingly_slow[64].compile(ROW, ROW.copy(), 5, target=f"cuda:{arch}")
    assert ("69069" in compiled.source, is_slow(compiled.binary)) == (True, False)
