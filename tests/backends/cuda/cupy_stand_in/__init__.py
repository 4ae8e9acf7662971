"""A strict stand-in for CuPy's `runtime` and `driver` modules, on a machine with no GPU.

The real NVRTC compiles each kernel, and any warning about generated code is a violation. When its cubin is loaded, g++
compiles the same source for the host. Streams are threads, device addresses are not the host's, and whatever CUDA
leaves undefined is a `Violation`. It has two GPUs: an sm_75 and an sm_90.

CUPY_STAND_IN names a folder, which the processes of one test share, for compiled code and the file `violations`.
CUPY_STAND_IN_WITHOUT lists what the machine lacks: Python packages, and `cuda-headers`.
"""

import os
import sys

ABSENT = os.environ.get("CUPY_STAND_IN_WITHOUT", "").split()


def install():
    sys.modules.update(dict.fromkeys(name for name in ABSENT if name.isidentifier()))
    import cupy.cuda

    from cupy_stand_in import arrays, driver, nvrtc, runtime

    for name, module in (("driver", driver), ("nvrtc", nvrtc), ("runtime", runtime)):
        setattr(cupy.cuda, name, module)
        sys.modules[f"cupy.cuda.{name}"] = module
    cupy.cuda.Device, cupy.cuda.Stream = arrays.Device, arrays.Stream
    cupy.cuda.malloc_managed, cupy.cuda.using_allocator = arrays.malloc_managed, arrays.using_allocator
    for name in ("RawKernel", "RawModule", "asarray", "asnumpy", "from_dlpack"):
        setattr(cupy, name, getattr(arrays, name))
