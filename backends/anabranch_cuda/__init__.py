"""The cuda backend: NVIDIA GPUs, through CuPy's bindings and NVRTC.

Each part imports only those below it:

- `backend` is what the core calls first. It imports the rest when it is needed.
- `driver/` runs binaries on an open GPU.
- `compiler/` makes binaries of IR or of hand-written source, and needs no GPU.
- `discovery/` finds CuPy, NVRTC and the GPUs, and describes them.
- `binary` is what the compiler and the driver agree on.
"""

from anabranch.spi import Backend, hookimpl
from anabranch_cuda.backend import CudaBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    """The plugin hook through which the core finds this backend."""
    return [CudaBackend()]
