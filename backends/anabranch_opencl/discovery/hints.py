"""Advice on what to install on this platform."""

from __future__ import annotations

import platform
import sys

from anabranch.spi import pip_install


def for_pyopencl() -> str:
    """Advice on installing PyOpenCL."""
    command = pip_install("anabranch[opencl]")
    if _pip_has_pocl():
        return f"{command}, or 'anabranch[pocl]' to get a driver for the CPU with it"
    if sys.platform == "win32" and platform.machine() == "ARM64":
        return f"{command}, which needs a C++ compiler on Windows for Arm"
    return command


def for_driver() -> str:
    """Advice on installing an OpenCL driver."""
    makers = "install the OpenCL driver of your GPU's maker"
    if _pip_has_pocl():
        return f"{makers}, or {pip_install('anabranch[pocl]')} to run on the CPU"
    if sys.platform == "darwin":
        return 'macOS has its own OpenCL driver, so there is none to install; choose another device, such as "cpu"'
    if sys.platform == "win32":
        return "install your GPU's graphics driver from its maker, since that has OpenCL in it"
    return f"{makers}, or your system's PoCL to run on the CPU (on Debian and Ubuntu, `apt install pocl-opencl-icd`)"


def _pip_has_pocl() -> bool:
    """Whether pip can install PoCL, whose only wheel is for x86-64 Linux with glibc."""
    return sys.platform == "linux" and platform.machine() == "x86_64" and platform.libc_ver()[0] == "glibc"
