"""The few things that the suite takes from behind the public interface, as it ships with the core."""

from __future__ import annotations

import anabranch as ab
from anabranch import spi


def driver_of(device: ab.Device) -> spi.Driver:
    """The open driver. The first rules call it directly, so that no pool or ordering can hide its faults."""
    return device._open()


def backend_of(device: ab.Device) -> spi.Backend:
    return device._backend


def target_of(device: ab.Device) -> spi.Target:
    return device._target


def place_of(array: ab.Array) -> tuple[object, int]:
    """The memory that an array is a view of, and the byte in it at which its first element lies."""
    allocation = array._span[0]
    return id(allocation.accesses), allocation.base + array._byte_offset
