"""The webgpu backend: Metal, Vulkan and Direct3D 12, through wgpu.

Each part imports only those below it:

- `backend` is what the core calls first. It imports the rest when it is needed.
- `driver/` runs shaders on an open device.
- `compiler/` writes WGSL for IR, and needs no adapter.
- `discovery/` finds wgpu's adapters, and describes them.
- `binary` is what the compiler and the driver agree on.
"""

from anabranch.spi import Backend, hookimpl
from anabranch_webgpu.backend import WebGpuBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    """The plugin hook through which the core finds this backend."""
    return [WebGpuBackend()]
