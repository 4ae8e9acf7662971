"""The webgpu backend: Metal, Vulkan and Direct3D 12, through wgpu."""

from anabranch.spi import Backend, hookimpl
from anabranch_webgpu.backend import WebGpuBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    return [WebGpuBackend()]
