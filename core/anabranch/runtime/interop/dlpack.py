"""DLPack capsules, made and consumed by NumPy.

NumPy knows only host memory, but it never touches the data while it exchanges it. So memory on a device passes as a
host array with the device fields changed, and no deleter has to be written in Python, where it could crash at exit.
Such an array must never be read unless the memory is the host's. In the same way, bfloat16 passes as uint16.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from anabranch import dtypes
from anabranch.runtime.base.drivers import DLPACK_HOST

READ_ONLY, IS_COPIED = 1, 2

_HOST = (DLPACK_HOST, 0)
_UINT16, _BFLOAT16 = b"\1\x10", b"\4\x10"
"""The code of each type's kind, and its bits."""
_DEVICE_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}
"""Where the tensor lies in each kind of capsule. It begins with its data pointer and its device, after any flags."""

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ArrayInterface:
    """Memory as NumPy's array interface gives it, with whatever keeps it alive."""

    def __init__(self, interface: dict[str, Any], dtype: np.dtype[Any], owner: object) -> None:
        self.__array_interface__ = interface
        self.dtype = dtype
        """The interface cannot name bfloat16."""
        self.owner = owner

    def array(self) -> np.ndarray[Any, Any]:
        """A NumPy array of the memory, which must be the host's."""
        array = np.asarray(self)
        return array if array.dtype is self.dtype else array.view(self.dtype)


class _Offer:
    """Hands NumPy a capsule that has been made already."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_options: object) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _HOST


def _tensor_of(capsule: object) -> int:
    name = _name_of(capsule)
    if name not in _DEVICE_OFFSETS:
        raise BufferError("it is not an unused DLPack capsule")
    return int(_pointer_of(capsule, name)) + _DEVICE_OFFSETS[name]


def _device_field(capsule: object) -> ctypes.Array[ctypes.c_int32]:
    return (ctypes.c_int32 * 2).from_address(_tensor_of(capsule) + ctypes.sizeof(ctypes.c_void_p))


def _type_field(capsule: object) -> ctypes.Array[ctypes.c_char]:
    return (ctypes.c_char * 2).from_address(_tensor_of(capsule) + ctypes.sizeof(ctypes.c_void_p) + 12)


def _flags_field(capsule: object) -> ctypes.c_uint64 | None:
    return None if _name_of(capsule) == b"dltensor" else ctypes.c_uint64.from_address(_tensor_of(capsule) - 8)


def flags_of(capsule: object) -> int | None:
    """The capsule's flags, or None if it is of the older form, which has none."""
    field = _flags_field(capsule)
    return None if field is None else field.value


def produce(
    memory: ArrayInterface | np.ndarray[Any, Any],
    device: tuple[int, int],
    max_version: tuple[int, int] | None,
    *,
    copied: bool = False,
) -> object:
    """A capsule of the memory, which says that it is on this device."""
    if dtypes.is_bfloat16(memory.dtype):
        capsule = np.asarray(memory).view(np.uint16).__dlpack__(max_version=max_version)
        _type_field(capsule).raw = _BFLOAT16
    else:
        capsule = np.asarray(memory).__dlpack__(max_version=max_version)
    _device_field(capsule)[:] = [*device]
    if copied and (flags := _flags_field(capsule)) is not None:
        flags.value |= IS_COPIED
    return capsule


def consume(capsule: object) -> ArrayInterface:
    """The capsule's memory, which the result owns."""
    field, element = _device_field(capsule), _type_field(capsule)
    has_data = bool(ctypes.c_void_p.from_address(_tensor_of(capsule)))
    device, given = (field[0], field[1]), element.raw
    field[:], element.raw = [*_HOST], _UINT16 if given == _BFLOAT16 else given
    try:
        owner = [np.from_dlpack(_Offer(capsule))]
    finally:
        field[:], element.raw = [*device], given
    if owner[0].size and not has_data:  # NumPy has put uninitialised memory in its place.
        raise BufferError("it has a shape but no memory")
    dtype = dtypes.resolve("bfloat16") if given == _BFLOAT16 else owner[0].dtype
    return ArrayInterface(owner[0].__array_interface__, dtype, _Opaque(owner.pop()))


class _Opaque:
    """Holds an array where no `repr` in a traceback or debugger will read it."""

    __slots__ = ("_held",)

    def __init__(self, held: object) -> None:
        self._held = held
