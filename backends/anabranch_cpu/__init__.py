"""The cpu backend: it compiles kernels with LLVM so that items are SIMD lanes, and runs them on all cores.

- `backend.py` is the entry point. `compiler/` is the vectoriser, and `image.py` is what that hands to the driver.
- `driver.py`, `queues.py` and `interprocess.py` implement the driver interfaces, with `programs.py`, `memory.py` and
  `thread_pool.py`. Those set up the structs on which `native/` runs the queues and the threads, without the GIL.
- `llvm.py`, `processors.py` and `system.py` hold all that is known of llvmlite, processors and operating systems.
- `forking.py` keeps a fork out of LLVM.
"""

from anabranch.spi import Backend, hookimpl
from anabranch_cpu import forking  # noqa: F401  (It registers its hooks.)
from anabranch_cpu.backend import CpuBackend


@hookimpl
def anabranch_backends() -> list[Backend]:
    return [CpuBackend()]
