import needs
import pytest

import anabranch as ab


@pytest.fixture
def webgpu():
    """Mesa's software adapter, made current."""
    found = [device for device in ab.devices() if device.backend == "webgpu" and "llvmpipe" in device.name]
    needs.device("webgpu")
    needs.that(found, "there is no software WebGPU adapter (on Debian: apt-get install mesa-vulkan-drivers)")
    with found[0]:
        yield found[0]
        ab.synchronize()
