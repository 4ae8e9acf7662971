"""Tells whether the machine may have a GPU, as far as can be known with no driver started."""

from __future__ import annotations

import os
import sys

_DEVICE_FILES = ("dri", "dxg", "galcore", "kfd", "kgsl", "mali", "nvgpu", "nvhost", "nvidia", "pvr")
"""How the names begin of the files through which Linux's GPU drivers reach their hardware. WSL has "dxg"."""
_NVIDIA_DRIVER = "/proc/driver/nvidia"
"""On a machine with no display, NVIDIA's files may not be in /dev until something has used the GPU."""


def may_be_present() -> bool:
    if sys.platform != "linux" or os.path.isdir(_NVIDIA_DRIVER):
        return True
    try:
        return any(name.startswith(_DEVICE_FILES) for name in os.listdir("/dev"))
    except OSError:
        return True
