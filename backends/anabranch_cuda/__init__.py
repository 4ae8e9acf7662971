"""The cuda backend: NVIDIA GPUs, through CuPy's bindings and NVRTC."""

from anabranch.spi import Backend, hookimpl
from anabranch_cuda.backend import CudaBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    return [CudaBackend()]
