import subprocess
import sys

import pytest
from cuda_rig import ROOT, StandIn, require_nvrtc


@pytest.fixture
def stand_in(tmp_path_factory):
    return StandIn(tmp_path_factory.getbasetemp() / "cupy-stand-in")


@pytest.fixture(scope="session")
def packed(tmp_path_factory):
    """The folder for a machine with a GPU."""
    folder = tmp_path_factory.mktemp("packed")
    subprocess.run([sys.executable, ROOT / "tests/gpu/pack.py", folder], check=True, capture_output=True)
    return folder


@pytest.fixture
def nvrtc():
    require_nvrtc()
    from cupy.cuda import nvrtc

    return nvrtc
