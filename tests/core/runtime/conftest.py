import contextlib

import pytest
from runtime_rig import CudaLikeDriver, HostDriver, PlainDriver, make_device

import anabranch as ab


@contextlib.contextmanager
def rigged(driver):
    """Make the driver's device current, and check afterwards that closing its context leaves nothing behind."""
    device = make_device(driver)
    with device:
        yield driver
    driver.hook = None
    for gate in driver.gates:
        gate.open()
    device.context.close()
    assert not driver.queues
    assert isinstance(driver, HostDriver) or not driver.buffers


@pytest.fixture(params=[PlainDriver, HostDriver], ids=["plain", "host"])
def rig(request):
    with rigged(request.param()) as driver:
        yield driver


@pytest.fixture
def host_rig():
    with rigged(HostDriver()) as driver:
        yield driver


@pytest.fixture
def cuda_rig():
    with rigged(CudaLikeDriver()) as driver:
        yield driver


@pytest.fixture
def cpu():
    with ab.Context("cpu") as context:
        yield context
    context.close()
