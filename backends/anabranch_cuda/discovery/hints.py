"""Advice on how to get CUDA on the platform that this process runs on."""

from __future__ import annotations

import os
import platform
import sys

from anabranch.spi import pip_install

_JETSON_FILE = "/etc/nv_tegra_release"
_MACHINES = ("x86_64", "amd64", "aarch64", "arm64")


def without_cuda() -> tuple[str, str] | None:
    """The reason that CUDA cannot be had on this platform and what to use instead, or None if it can."""
    if sys.platform == "darwin":
        return "macOS has no CUDA", "use the webgpu backend for this machine's GPU, or the cpu backend"
    return None


def install_hint() -> str:
    """Advice on installing CuPy and NVRTC."""
    machine, newer = platform.machine(), pip_install("anabranch[cuda13]")
    if sys.platform not in ("linux", "win32") or machine.lower() not in _MACHINES:
        return f"CuPy has no wheel for {sys.platform} on {machine}: build it from source, or use another backend"
    if sys.platform == "win32" and machine.lower() == "arm64":
        return newer
    return f"{newer}, or {pip_install('anabranch[cuda12]')} for a driver before 580 or a GPU before Turing"


def driver_hint() -> str:
    """Advice on installing NVIDIA's driver."""
    if os.path.exists(_JETSON_FILE):
        return "install JetPack, which has the driver of a Jetson"
    where = " in Windows, and not inside WSL" if "microsoft" in platform.release().lower() else ""
    return (
        f"install NVIDIA's driver{where}: 580 or later for the cupy of anabranch[cuda13], or 525 for anabranch[cuda12]"
    )
