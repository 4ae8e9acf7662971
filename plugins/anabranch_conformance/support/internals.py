"""The suite's only uses of the core's private names. It can have them because it ships with the core."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anabranch as ab
from anabranch import spi


def philox_block() -> Callable[..., Any]:
    """Returns the helper for one block of Philox4x32-10, for which there are published answers."""
    return ab.random._philox


def driver_of(device: ab.Device) -> spi.Driver:
    """Returns the open driver. The first rules call it directly, so that no pool or ordering can hide its faults."""
    return device._state.open()


def backend_of(device: ab.Device) -> spi.Backend:
    return device._state.backend


def target_of(device: ab.Device) -> spi.Target:
    return device._state.target


def place_of(array: ab.Array) -> tuple[object, int]:
    """Returns the identity of the memory that an array views, and the byte in it at which its first element lies."""
    allocation = array._view.span[0]
    return id(allocation.accesses), allocation.base + array._view.byte_offset
