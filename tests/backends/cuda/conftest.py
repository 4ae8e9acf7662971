import pytest
from cuda_rig import StandIn, require_nvrtc


@pytest.fixture
def stand_in(tmp_path_factory):
    return StandIn(tmp_path_factory.getbasetemp() / "cupy-stand-in")


@pytest.fixture
def nvrtc():
    require_nvrtc()
    from cupy.cuda import nvrtc

    return nvrtc
