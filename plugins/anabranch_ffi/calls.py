"""Calls a foreign function with our arrays, in order with other work."""

from __future__ import annotations

from typing import Any

import numpy as np
import tvm_ffi

import anabranch as ab

_HOST = 1
"""DLPack's device type for host memory."""
_DLPACK_VERSION = (1, 0)


class ForeignFunction:
    """A function of the TVM FFI ABI. Each array that it is given counts as both read and written."""

    def __init__(self, name: str, function: tvm_ffi.Function) -> None:
        self.__name__ = name
        self._function = function

    def __call__(self, *args: Any) -> Any:
        exported = _ExportedArrays()
        converted = [exported.convert(each) for each in args]
        try:
            if exported.stream is None:
                return _import_result(self._call(converted))
            with tvm_ffi.use_raw_stream(tvm_ffi.device(*exported.dlpack_device), exported.handle):
                return _import_result(self._call(converted), exported.stream.context)
        finally:
            exported.finish()

    def _call(self, args: list[Any]) -> Any:
        """Call the function, and turn an error that it raises into one of ours that is the same builtin too."""
        try:
            return self._function(*args)
        except Exception as error:
            if type(error).__module__ != "builtins" or not hasattr(error, "__tvm_ffi_error__"):
                raise
            message = str(error.args[0]) if error.args else ""
            note = f"raised by the foreign function {self.__name__}"
            raise ab.Error.also(type(error))(message, code="foreign-error", note=note) from error

    def __repr__(self) -> str:
        return f"<foreign function {self.__name__}>"


class _ExportedArrays:
    """The arrays of one call. Exporting an array orders the call after the work that is pending on it."""

    def __init__(self) -> None:
        self.stream: ab.Stream | None = None
        self.handle = 0
        self.dlpack_device = (_HOST, 0)
        self._tensors: dict[int, tvm_ffi.Tensor] = {}
        self._on_stream: list[ab.Array[Any]] = []
        self._copied: list[tuple[ab.Array[Any], np.ndarray[Any, Any], np.ndarray[Any, Any]]] = []

    def convert(self, value: Any) -> Any:
        """An argument as TVM FFI takes it, with each array inside it exported once."""
        if isinstance(value, ab.Array):
            if id(value) not in self._tensors:
                self._tensors[id(value)] = tvm_ffi.from_dlpack(self._export(value))
            return self._tensors[id(value)]
        if isinstance(value, tuple | list) and not isinstance(value, tvm_ffi.Shape):
            return [self.convert(item) for item in value]
        if isinstance(value, dict):
            return {key: self.convert(item) for key, item in value.items()}
        return value.item() if isinstance(value, np.generic) else value

    def finish(self) -> None:
        """Order later work after the call, and copy back what it changed in copies on the host."""
        for array in self._on_stream:
            # An export counts as a write on the current stream, which is now behind what the function queued.
            array.__dlpack__(stream=self.handle, max_version=_DLPACK_VERSION)
        changes = [(array, after, _bits(before) != _bits(after)) for array, before, after in self._copied]
        for number, (array, after, changed) in enumerate(each for each in changes if each[2].any()):
            # Views may overlap, so a later one must leave what an earlier one has just brought back.
            array[...] = np.where(changed, after, array.numpy()) if number else after

    def _export(self, array: ab.Array[Any]) -> Any:
        """An array's memory for DLPack, or a copy on the host if its device lacks `dlpack`."""
        dlpack_device = array.__dlpack_device__()
        if "dlpack" not in array.device.capabilities:
            before = array.numpy()
            self._copied.append((array, before, before.copy()))
            after = self._copied[-1][2]
            if after.dtype.name == "bfloat16":  # NumPy cannot export it.
                return ab.from_dlpack(after, device="cpu").__dlpack__(max_version=_DLPACK_VERSION)
            return after
        stream = ab.current_stream(array.context)
        if dlpack_device[0] == _HOST or not hasattr(stream, "__cuda_stream__"):
            return array.__dlpack__(max_version=_DLPACK_VERSION)
        if self.stream is None:
            self.stream, self.handle, self.dlpack_device = stream, stream.__cuda_stream__()[1], dlpack_device
        elif self.stream.context is not array.context:
            raise ab.ContextError(
                "a foreign function gets one stream, so its arrays on GPUs must be of one context",
                code="mixed-contexts",
                hint="copy one across with a.to(b.context)",
            )
        self._on_stream.append(array)
        return array.__dlpack__(stream=self.handle, max_version=_DLPACK_VERSION)


def _bits(host: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The array viewed as its elements' bits, so that NaNs and signed zeros compare exactly."""
    return host.view(f"{'u' if host.itemsize <= 8 else 'V'}{host.itemsize}")


def _import_result(result: Any, context: ab.Context | None = None) -> Any:
    """The function's result, with a tensor turned into an `ab.Array`."""
    if not isinstance(result, tvm_ffi.Tensor):
        return result
    return ab.from_dlpack(result, device="cpu" if result.__dlpack_device__()[0] == _HOST else context)
