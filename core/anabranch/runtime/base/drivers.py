"""Helpers for a driver's relation to host memory: using it in place, and pinning it."""

from __future__ import annotations

from functools import lru_cache

from anabranch.spi import AddressedDriver, Driver, PinningDriver

DLPACK_HOST = 1


@lru_cache(maxsize=16)
def is_host_addressed(driver: Driver) -> bool:
    """Whether the driver's buffers are host memory, which the host can use in place."""
    return isinstance(driver, AddressedDriver) and driver.dlpack_device[0] == DLPACK_HOST


def host_bytes(driver: Driver, nbytes: int) -> memoryview:
    """Host memory that the driver can fill without blocking, if it has any."""
    return driver.pinned(nbytes)[:nbytes] if isinstance(driver, PinningDriver) else memoryview(bytearray(nbytes))
