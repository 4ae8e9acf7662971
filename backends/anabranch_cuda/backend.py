"""The `Backend` of cuda. CuPy is loaded only when a method needs it."""

from __future__ import annotations

from collections.abc import Sequence

from anabranch.spi import Binary, DeviceInfo, Driver, NativeBackend, NativeKernel, OfflineBackend, Target, ir
from anabranch_cuda.discovery import requirements


class CudaBackend(OfflineBackend, NativeBackend):
    """Lists NVIDIA's GPUs, compiles for any architecture that NVRTC knows, and opens drivers."""

    name = "cuda"
    spi_version = 1
    native_prelude = """\
#define KERNEL extern "C" __global__
#define DEVICE __device__
#define GLOBAL
#define SHARED __shared__
#define BARRIER __syncthreads()
#define LOCAL_ID(d) ((d) == 0 ? threadIdx.x : (d) == 1 ? threadIdx.y : threadIdx.z)
#define LOCAL_SIZE(d) ((d) == 0 ? blockDim.x : (d) == 1 ? blockDim.y : blockDim.z)
#define GLOBAL_ID(d) (((d) == 0 ? blockIdx.x : (d) == 1 ? blockIdx.y : blockIdx.z) * LOCAL_SIZE(d) + LOCAL_ID(d))
#define SCRATCH_PARAMETER(type, name)
#define SCRATCH(type, name) extern __shared__ type name[]
"""

    def devices(self) -> Sequence[DeviceInfo]:
        count = requirements.count_devices()
        requirements.require_nvrtc()
        from anabranch_cuda.discovery.targets import describe_devices

        with requirements.translating_start_errors():
            return describe_devices(count)

    def target(self, arch: str) -> Target:
        requirements.require_nvrtc()
        from anabranch_cuda.discovery.targets import offline_target

        return offline_target(arch)

    def compile(self, kernel: ir.Kernel, target: Target) -> Binary:
        from anabranch_cuda.compiler.build import compile_kernel

        return compile_kernel(kernel, target)

    def native_type(self, type: ir.Type) -> str:
        from anabranch_cuda.compiler.dialect import CudaC

        return CudaC.types[type]

    def compile_native(self, kernel: NativeKernel, target: Target) -> Binary:
        from anabranch_cuda.compiler.native_source import compile_native

        return compile_native(kernel, target)

    def open(self, index: int) -> Driver:
        from anabranch_cuda.driver.driver import CudaDriver

        return CudaDriver(index)
