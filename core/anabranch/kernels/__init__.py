"""Kernels as users hold them: binding arguments, specialising and launching."""

from anabranch.kernels.definition import Kernel, kernel, kernel_from_source
from anabranch.kernels.native.variants import Native

__all__ = ["Kernel", "Native", "kernel", "kernel_from_source"]
