"""Skips a rule on a device that lacks a capability, and says which capabilities each dtype needs."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

import numpy as np

import anabranch as ab
from anabranch.spi import codegen

DTYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
INTEGERS = tuple(name for name in DTYPES if "int" in name)
FLOATS = ("float32", "float64")

relied_on: set[str] = set()
"""The capabilities that the running rule has asked for and got. The report says which claims were tested."""


def require(device: ab.Device, *capabilities: str) -> None:
    """Skips the running test unless `device` has all the capabilities."""
    unknown = set(capabilities) - codegen.CAPABILITIES
    if unknown:
        raise ValueError(f"there is no capability named {min(unknown)!r}")
    missing = sorted(set(capabilities) - set(device.capabilities))
    if missing:
        import pytest  # The generated kernels use this module, and can run without it.

        pytest.skip(f"{device} lacks the capability {', '.join(missing)}")
    relied_on.update(capabilities)


def require_extension(part: object, extension: type) -> None:
    """Skips the running test unless a backend or a driver has an extension that no capability stands for."""
    if not isinstance(part, extension):
        import pytest

        pytest.skip(f"{type(part).__name__} lacks the extension {extension.__name__}")


def require_dtypes(device: ab.Device, *dtypes: Any) -> None:
    """Skips the running test unless `device` has arrays of all the dtypes."""
    require(device, *(capability for dtype in dtypes for capability in needed_for(dtype)))


def needed_for(dtype: Any) -> set[str]:
    """Returns the capabilities that an array of `dtype` needs."""
    resolved = np.dtype(dtype)
    if resolved.kind == "c":
        return needed_for(np.finfo(resolved).dtype)
    if resolved.itemsize == 8:
        return {"float64" if resolved.kind == "f" else "int64"}
    return {"small-ints"} if resolved.itemsize < 4 else set()


def supported_dtypes(device: ab.Device) -> tuple[str, ...]:
    """Returns the names of the dtypes that `device` has arrays of."""
    return dtypes_with(device.capabilities)


def dtypes_with(capabilities: Set[str]) -> tuple[str, ...]:
    """Returns the names of the dtypes that a device with these capabilities has arrays of."""
    return tuple(name for name in DTYPES if needed_for(name) <= capabilities)
