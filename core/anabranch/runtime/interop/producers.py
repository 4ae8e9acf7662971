"""Takes the memory that another library's array offers through DLPack, and finds whether it may be written."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from anabranch.errors import Error, UnsupportedError
from anabranch.runtime.base.drivers import DLPACK_HOST
from anabranch.runtime.interop import dlpack, frameworks
from anabranch.runtime.interop.dlpack import ArrayInterface

_HOST_MEMORY = {DLPACK_HOST, 3, 11}
"""Besides plain host memory, that which CUDA or ROCm has pinned."""
_VERSION = (1, 0)
_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)


def is_offered(obj: Any) -> bool:
    """Whether an object offers its memory through DLPack or CUDA's array interface."""
    if isinstance(obj, type):  # It has its instances' methods.
        return False
    return hasattr(type(obj), "__dlpack__") or hasattr(obj, "__dlpack_device__") or has_only_cuda_interface(obj)


def has_only_cuda_interface(obj: Any) -> bool:
    name = "__cuda_array_interface__"
    return not hasattr(obj, "__dlpack__") and (hasattr(type(obj), name) or hasattr(obj, name))


def offers_numpy(obj: Any) -> bool:
    """Whether NumPy gets an array from the object, with no need to iterate over it."""
    return hasattr(type(obj), "__array__") or hasattr(obj, "__array_interface__") or is_buffer(obj)


def is_buffer(obj: Any) -> bool:
    """Whether the object has Python's buffer protocol, which NumPy prefers to its own."""
    try:
        memoryview(obj).release()
    except _REFUSALS:
        return False
    return True


def dlpack_device_of(obj: Any) -> tuple[int, int]:
    """The DLPack device that the object says it is on."""
    if not (hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__")):
        frameworks.refuse_tracer(obj)
        hint = "use ab.asarray to copy other data"
        raise Error.also(TypeError)(f"{type(obj).__name__} does not support DLPack", code="bad-data", hint=hint)
    try:
        kind, number = obj.__dlpack_device__()
    except _REFUSALS as error:
        raise _refusal(obj, error) from error
    return int(kind), int(number)


def host_array(obj: Any, *, in_place: bool = False) -> np.ndarray[Any, Any] | None:
    """A NumPy array over the memory that `take` gives, or None if that is on a device."""
    if isinstance(obj, np.ndarray):
        return obj
    if has_only_cuda_interface(obj):
        frameworks.refuse_tracer(obj)
        return None
    return take(obj, in_place=in_place).array() if dlpack_device_of(obj)[0] in _HOST_MEMORY else None


def take(obj: Any, stream: int | None = None, *, in_place: bool = False) -> ArrayInterface:
    """The object's memory. If writes must reach it `in_place`, a copy that its producer made is read-only."""
    options = {} if stream is None else {"stream": stream}
    try:
        source = frameworks.exportable(obj)
        try:
            capsule = source.__dlpack__(max_version=_VERSION, **options)
        except TypeError:  # The producer is older than that argument.
            capsule = source.__dlpack__(**options)
        flags = dlpack.flags_of(capsule)
        memory = dlpack.consume(capsule)
    except _REFUSALS as error:
        if isinstance(error, Error):
            raise
        raise _refusal(obj, error) from error
    if flags is None:
        readonly = _is_read_only_elsewhere(obj)
    else:
        readonly = bool(flags & dlpack.READ_ONLY or (in_place and flags & dlpack.IS_COPIED))
    interface = memory.__array_interface__
    interface["data"] = interface["data"][0], readonly or frameworks.why_unwritable(obj) is not None
    return memory


def _is_read_only_elsewhere(obj: Any) -> bool:
    """Whether another interface says that the array is read-only.

    A capsule of the older form cannot say so, and mutable arrays use it as JAX's immutable ones do.
    """
    with contextlib.suppress(Exception):  # An array may lack an interface that its class has, and say so in any way.
        if dlpack_device_of(obj)[0] not in _HOST_MEMORY:
            return bool(obj.__cuda_array_interface__["data"][1])
        return offers_numpy(obj) and not np.asarray(obj).flags.writeable
    return False


def _refusal(obj: object, error: Exception) -> Error:
    message = f"this {type(obj).__name__} cannot be shared through DLPack: {error}"
    hint = f"convert it from {getattr(obj, 'dtype', 'its dtype')} to a dtype that kernels have, such as float32"
    return UnsupportedError.also(BufferError)(
        message, code="cannot-share", hint=hint if "dtype" in str(error) else None
    )
