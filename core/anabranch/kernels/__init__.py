"""Kernels as users hold them: binding arguments, specialising and launching."""

from anabranch.kernels.definition import Kernel, kernel, kernel_from_source

__all__ = ["Kernel", "kernel", "kernel_from_source"]
