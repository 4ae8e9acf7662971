"""The opencl backend: AMD, Intel and every other device with OpenCL 1.2 or later.

Each part imports only those below it:

- `backend` is what the core calls first. It imports the rest when it is needed.
- `driver/` runs binaries on an open device.
- `compiler/` makes binaries of IR or of hand-written source, with the device's own compiler.
- `discovery/` finds PyOpenCL and the devices, and describes them.
- `binary` is what the compiler and the driver agree on. `error_translation` and `pyopencl_internals` wrap PyOpenCL.
"""

from anabranch.spi import Backend, hookimpl
from anabranch_opencl.backend import OpenClBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    """The plugin hook through which the core finds this backend."""
    return [OpenClBackend()]
