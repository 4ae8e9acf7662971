"""Just enough of CuPy's arrays, streams and RawKernel to try the scripts in tests/gpu. The backend uses none of it."""

import contextlib
import ctypes
import functools
import importlib
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from cupy_stand_in import ABSENT, driver, memory, nvrtc, runtime, state, streams

_entered = threading.local()


def _dlpack():
    """Not imported with the stand-in, since some rules look at what importing the library loads."""
    return importlib.import_module("anabranch.runtime.interop.dlpack")


def _stream():
    return getattr(_entered, "stream", 0) or runtime.streamLegacy


def _order(producer, consumer):
    event = runtime.eventCreateWithFlags(runtime.eventDisableTiming)
    runtime.eventRecord(event, producer)
    runtime.streamWaitEvent(consumer, event)
    runtime.eventDestroy(event)


def _destroy(stream):
    """As in CuPy, a stream goes with its object. Its work still runs."""
    with state.changed:
        streams.streams.pop(stream).is_destroyed = True


class Device:
    def __init__(self, device=None):
        self.id = device

    def __enter__(self):
        runtime.setDevice(self.id)

    def __exit__(self, *exception):
        pass


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        self.ptr = runtime.streamCreateWithPriority(int(non_blocking), 0)
        weakref.finalize(self, _destroy, self.ptr).atexit = False

    @classmethod
    def from_external(cls, obj):
        stream = cls.__new__(cls)
        stream.ptr, stream.owner = obj.__cuda_stream__()[1], obj
        return stream

    def __cuda_stream__(self):
        return 0, self.ptr

    def __enter__(self):
        _entered.stream = self.ptr

    def __exit__(self, *exception):
        _entered.stream = 0


class ndarray:
    """Contiguous only."""

    def __init__(self, interface, owner):
        self._interface, self._owner = {**interface, "strides": None, "version": 3}, owner
        self.data = SimpleNamespace(ptr=interface["data"][0])

    @property
    def __cuda_array_interface__(self):
        return {**self._interface, "stream": _stream()}

    def __dlpack_device__(self):
        kind = 13 if memory.find(self.data.ptr).is_managed else 2
        return kind, runtime.pointerGetAttributes(self.data.ptr).device

    def __dlpack__(self, *, stream=None, max_version=None):
        _order(_stream(), stream or runtime.streamLegacy)
        dlpack = _dlpack()
        described = dlpack.ArrayInterface(self._interface, np.dtype(self._interface["typestr"]), self)
        return dlpack.produce(described, self.__dlpack_device__(), max_version)


def malloc_managed(size):
    block = memory.Block(size)
    block.is_managed = True
    return block.address


@contextlib.contextmanager
def using_allocator(allocator=None):
    _entered.allocator = allocator
    yield
    del _entered.allocator


def asarray(a):
    if not isinstance(a, np.ndarray):
        interface = a.__cuda_array_interface__
        runtime.streamSynchronize(interface["stream"])
        return ndarray(interface, a)
    address = getattr(_entered, "allocator", runtime.malloc)(a.nbytes)
    runtime.streamSynchronize(_stream())
    runtime.memcpyAsync(address, a.ctypes.data, a.nbytes, runtime.memcpyDefault, _stream())
    array = ndarray({"data": (address, False), "shape": a.shape, "typestr": a.dtype.str}, None)
    # As in CuPy's pool, the memory may have a new owner at once.
    block = state.look_up(memory.blocks, address, "allocation")
    weakref.finalize(array, ctypes.memset, block.host, 0xA5, a.nbytes).atexit = False
    return array


def asnumpy(a):
    host = np.empty(a._interface["shape"], a._interface["typestr"])
    runtime.streamSynchronize(_stream())
    runtime.memcpyAsync(host.ctypes.data, a.data.ptr, host.nbytes, runtime.memcpyDefault, _stream())
    return host


def from_dlpack(array):
    taken = _dlpack().consume(array.__dlpack__(stream=_stream(), max_version=(1, 0)))
    return ndarray(taken.__array_interface__, taken)


class RawKernel:
    def __init__(self, code, name, options=()):
        self._code, self._name, self._options = code, name, options

    @functools.cached_property
    def _function(self):
        state.require("cuda-headers" not in ABSENT, "CuPy compiles source only where CUDA's headers are installed")
        program = nvrtc.createProgram(self._code, "raw.cu", [], [])
        nvrtc.compileProgram(program, [f"-arch=sm_{state.current().arch}", *self._options, "-ftz=true"])
        cubin = nvrtc.getCUBIN(program) + b"\0"
        nvrtc.destroyProgram(program)
        return driver.moduleGetFunction(driver.moduleLoadData(cubin), self._name)

    def __call__(self, grid, block, args):
        state.require(all(isinstance(arg, ndarray | np.generic) for arg in args), "a Python number packs as 64 bits")
        values = [np.array(arg.data.ptr if isinstance(arg, ndarray) else arg) for arg in args]
        table = np.array([value.ctypes.data for value in values])
        sizes = *(*grid, 1, 1)[:3], *(*block, 1, 1)[:3]
        driver.launchKernel(self._function, *sizes, 0, _stream(), table.ctypes.data, 0)


class RawModule:
    """Only of a cubin."""

    def __init__(self, code=None, *, path=None):
        self._module = driver.moduleLoadData(Path(path).read_bytes())

    def get_function(self, name):
        kernel = RawKernel(None, name)
        kernel._function = driver.moduleGetFunction(self._module, name)
        return kernel
