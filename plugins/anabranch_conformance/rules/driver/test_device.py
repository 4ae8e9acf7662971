"""The device is there, opens, and describes itself as the library expects."""

import anabranch as ab
from anabranch import spi


def test_the_device_opens_and_describes_itself(device):
    assert ab.device(str(device)) is device
    assert device.name.strip()
    assert device.kind in ("cpu", "gpu")
    assert not device.capabilities - spi.CAPABILITIES, "it claims capabilities that do not exist"
    assert min(device.limits.group_size, device.limits.shared_bytes, device.limits.allocation_bytes) > 0
    ab.Context(device).close()
