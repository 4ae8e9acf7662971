"""Kernels in CUDA C. CuPy would compile them only where CUDA's headers are installed, and always with -ftz=true."""

import contextlib
import tempfile
from pathlib import Path

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from anabranch_cuda.compiler.build import build


class Kernel:
    """Built with NVRTC's defaults, unless `options` say otherwise."""

    def __init__(self, device, source, name, options=()):
        built = build(source, device._state.target, options)
        assert built.code is not None, built.log
        runtime.setDevice(device.index)
        self._code, self._name = built.code, name
        self._function = driver.moduleGetFunction(driver.moduleLoadData(built.code), name)

    def bound(self, blocks, threads, args, stream=0):
        """A function that launches it. Each argument is a NumPy scalar, or a CuPy array that the caller keeps."""
        values = [np.array(arg if isinstance(arg, np.generic) else np.uint64(arg.data.ptr)) for arg in args]
        table = np.array([value.ctypes.data for value in values], np.uint64)
        call = self._function, *(*blocks, 1, 1)[:3], *(*threads, 1, 1)[:3], 0, stream, table.ctypes.data, 0
        return lambda held=(values, table): driver.launchKernel(*call)

    @contextlib.contextmanager
    def raw(self):
        """The same code, as CuPy's `RawKernel`, which reads it from a file."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.cubin")
            path.write_bytes(self._code)
            yield cupy.RawModule(path=str(path)).get_function(self._name)
