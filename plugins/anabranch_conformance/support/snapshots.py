"""Copies of a launch's arguments, in which arrays that overlapped still do."""

from __future__ import annotations

import copy
import dataclasses
from array import ArrayType
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import anabranch as ab
from anabranch_conformance.support.internals import place_of

_ALIGNMENT = 16
_HOST_MEMORY = (1, 3, 11)
"""DLPack's device types for plain and pinned host memory."""


class _SavedArray(NamedTuple):
    """An array's values, and the bytes from `start` to `stop` that it spans in some memory."""

    values: NDArray[Any]
    memory: object
    first: int
    strides: tuple[int, ...]
    start: int
    stop: int


class ArgumentSnapshot:
    """The arguments of a launch, from which copies can be made: NumPy arrays, which any device takes and updates."""

    def __init__(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._args, self._kwargs = args, kwargs
        self._originals: dict[str, _SavedArray] = {}
        self._rebuild(self._keep)

    def restore(self) -> tuple[list[Any], dict[str, Any], dict[str, NDArray[Any]]]:
        """Returns fresh arguments, and the arrays among them under names such as "argument 2"."""
        arrays: dict[str, NDArray[Any]] = {}
        for names in self._overlapping():
            start = min(self._originals[name].start for name in names) // _ALIGNMENT * _ALIGNMENT
            memory = np.zeros(max(self._originals[name].stop for name in names) - start, np.uint8)
            for name in names:
                values, _, first, strides, *_ = self._originals[name]
                arrays[name] = np.ndarray(values.shape, values.dtype, memory, first - start, strides)
                arrays[name][unrepeated(values)] = values[unrepeated(values)]
                arrays[name].flags.writeable = values.flags.writeable
        args, kwargs = self._rebuild(lambda name, array: arrays[name])
        return args, kwargs, {name: arrays[name] for name in self._originals}

    def _keep(self, name: str, array: Any) -> None:
        """Saves an array's values, and where it lies in memory."""
        if not isinstance(array, np.ndarray):
            array = _imported(array) if _is_offered(array) else _shown(array)
        if isinstance(array, ab.Array):
            values, (memory, first) = array.numpy(), place_of(array)
        else:
            values, memory, first = array, "host", array.ctypes.data
        reaches = [stride * (length - 1) for stride, length in zip(array.strides, array.shape, strict=True)]
        reaches = reaches if values.size else []
        start = first + sum(reach for reach in reaches if reach < 0)
        stop = first + sum(reach for reach in reaches if reach > 0) + values.itemsize
        self._originals[name] = _SavedArray(values, memory, first, tuple(array.strides), start, stop)

    def _overlapping(self) -> list[list[str]]:
        """Returns the arrays' names, in groups whose spans of bytes overlap."""
        groups: list[list[str]] = []
        open_groups: dict[object, tuple[list[str], int]] = {}
        for name, original in sorted(self._originals.items(), key=lambda entry: entry[1].start):
            names, stop = open_groups.get(original.memory, ([], original.start))
            if original.start >= stop:
                groups.append(names := [])
            names.append(name)
            open_groups[original.memory] = names, max(stop, original.stop)
        return groups

    def _rebuild(self, replace: Callable[[str, Any], Any]) -> tuple[list[Any], dict[str, Any]]:
        """Returns the arguments with `replace(name, array)` for each array, also inside tuples and dataclasses."""

        def visit(name: str, value: Any) -> Any:
            if _is_array(value):
                return replace(name, value)
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                return visit_fields(name, value)
            if not isinstance(value, tuple):
                return value
            parts = [visit(f"{name}[{position}]", part) for position, part in enumerate(value)]
            return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)

        def visit_fields(name: str, record: Any) -> Any:
            changed = record
            for field in dataclasses.fields(record):
                old = getattr(record, field.name, None)
                if (new := visit(f"{name}.{field.name}", old)) is not old:
                    changed = copy.copy(record) if changed is record else changed
                    object.__setattr__(changed, field.name, new)
            return changed

        args = [visit(f"argument {position}", value) for position, value in enumerate(self._args, 1)]
        return args, {name: visit(f"argument {name}", value) for name, value in self._kwargs.items()}


def unrepeated(array: NDArray[Any]) -> tuple[Any, ...]:
    """Returns the index that cuts each broadcast axis to one element."""
    return *(slice(None) if stride else slice(1) for stride in array.strides), ...


def _is_array(value: object) -> bool:
    """Returns whether a value is an array of any library. A masked array is left for the launch to refuse."""
    if isinstance(value, type | tuple | np.generic | np.ma.MaskedArray):
        return False
    is_buffer = isinstance(value, memoryview | bytearray | ArrayType)
    return is_buffer or _is_offered(value) or hasattr(type(value), "__array__") or hasattr(value, "__array_interface__")


def _is_offered(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def _shown(array_like: Any) -> NDArray[Any]:
    """Returns the array that an object gives NumPy. As in a launch, it is read-only if it is a copy."""
    array = np.asarray(array_like).view()
    if array.size and not np.may_share_memory(array, np.asarray(array_like)):
        array.flags.writeable = False
    return array


def _imported(array: Any) -> ab.Array | NDArray[Any]:
    """Returns another library's array as a launch sees it.

    Host memory comes as a NumPy array, whoever owns it, so that overlaps are found.
    """
    if not isinstance(array, ab.Array):
        on_host = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _HOST_MEMORY
        array = ab.from_dlpack(array, device="cpu" if on_host else None)
    if "dlpack" in array.device.capabilities and array.__dlpack_device__()[0] in _HOST_MEMORY:
        exportable = array.view(np.uint16) if array.dtype.name == "bfloat16" else array
        shared: NDArray[Any] = np.from_dlpack(exportable).view(array.dtype)
        return shared
    ours: ab.Array = array
    return ours
