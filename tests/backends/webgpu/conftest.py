import os

import pytest

import anabranch as ab


@pytest.fixture
def webgpu():
    """Mesa's software adapter, made current."""
    found = [device for device in ab.devices() if device.backend == "webgpu" and "llvmpipe" in device.name]
    if not found:
        reasons = [backend.reason for backend in ab.backends() if backend.name == "webgpu"]
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"there is no software WebGPU adapter: {reasons}")
    with found[0]:
        yield found[0]
        ab.synchronize()
