"""DLPack capsules, made and consumed by NumPy.

NumPy knows only host memory, but it never touches the data while it exchanges it. So memory on a device passes as a
host array with the device fields changed, and no deleter has to be written in Python, where it could crash at exit.
Such an array must never be read unless the memory is the host's.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from anabranch.runtime.base.drivers import DLPACK_HOST

READ_ONLY, IS_COPIED = 1, 2

_HOST = (DLPACK_HOST, 0)
_DEVICE_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * ctypes.sizeof(ctypes.c_void_p)}
"""Where the tensor lies in each kind of capsule. It begins with its data pointer and its device, after any flags."""

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ArrayInterface:
    """Memory as NumPy's array interface gives it, with whatever keeps it alive."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__ = interface
        self.owner = owner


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
    capsule = np.asarray(memory).__dlpack__(max_version=max_version)
    _device_field(capsule)[:] = [*device]
    if copied and (flags := _flags_field(capsule)) is not None:
        flags.value |= IS_COPIED
    return capsule


def consume(capsule: object) -> ArrayInterface:
    """The capsule's memory, which the result owns."""
    field = _device_field(capsule)
    has_data = bool(ctypes.c_void_p.from_address(_tensor_of(capsule)))
    device = field[0], field[1]
    field[:] = [*_HOST]
    try:
        owner = [np.from_dlpack(_Offer(capsule))]
    finally:
        field[:] = [*device]
    if owner[0].size and not has_data:  # NumPy has put uninitialised memory in its place.
        raise BufferError("it has a shape but no memory")
    return ArrayInterface(owner[0].__array_interface__, _Opaque(owner.pop()))


class _Opaque:
    """Holds an array where no `repr` in a traceback or debugger will read it."""

    __slots__ = ("_held",)

    def __init__(self, held: object) -> None:
        self._held = held
