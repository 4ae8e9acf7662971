"""The priorities by which "auto" ranks OpenCL devices, and the highest that can be hoped for with no driver started."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path

DISCRETE_GPU, INTEGRATED_GPU, OTHER = 210, 200, 50

_VENDORS = Path("/etc/OpenCL/vendors")
_LOADER_SETTINGS = ("OCL_ICD_FILENAMES", "OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH")


def ceiling(has_gpu: bool) -> int:
    """The highest priority that a device may have, found without starting a driver."""
    if any(name in os.environ for name in _LOADER_SETTINGS):  # A driver of the user's choice may be anything.
        return DISCRETE_GPU
    return DISCRETE_GPU if has_gpu and not _has_only_pips_driver() else OTHER


def _has_only_pips_driver() -> bool:
    """Whether the only driver is the PoCL that pip installs.

    The loader in PyOpenCL's Linux wheel looks in the system's folder and its own, where pip puts PoCL for CPUs.
    """
    spec = importlib.util.find_spec("pyopencl")
    if sys.platform != "linux" or spec is None or spec.origin is None or any(_VENDORS.glob("*.icd")):
        return False
    folder = Path(spec.origin).with_name(".libs")
    return any(folder.glob("libOpenCL*")) and all(each.name == "pocl.icd" for each in folder.glob("*.icd"))


def registered_drivers() -> list[Path]:
    """The files that name drivers to Linux's loader."""
    folder = Path(os.environ.get("OCL_ICD_VENDORS") or _VENDORS)
    return sorted(folder.glob("*.icd")) if sys.platform == "linux" else []
