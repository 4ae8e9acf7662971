"""Advice on what to install on this platform."""

from __future__ import annotations

import sys


def for_wgpu(is_absent: bool) -> str:
    """Advice for a wgpu that is absent, or else broken."""
    return "pip install wgpu" if is_absent else "uninstall wgpu, and install this backend again"


def for_driver() -> str:
    """Advice on installing a driver for Vulkan, Metal or Direct3D 12."""
    if sys.platform == "darwin":
        return 'Metal comes with macOS, so there is no driver to install; choose another device, such as "cpu"'
    if sys.platform == "win32":
        return "install your GPU's graphics driver from its maker, since that has Direct3D 12 and Vulkan in it"
    return (
        "install your GPU's Vulkan driver; on Debian and Ubuntu, `apt install mesa-vulkan-drivers libvulkan1` "
        "has those for AMD and Intel, and one for the CPU"
    )
