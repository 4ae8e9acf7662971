"""Translates PyOpenCL's errors into the library's own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

import anabranch as ab

_status = cl.status_code
_EXHAUSTED = (_status.MEM_OBJECT_ALLOCATION_FAILURE, _status.OUT_OF_HOST_MEMORY, _status.INVALID_BUFFER_SIZE)
_TOO_LARGE = (_status.INVALID_WORK_GROUP_SIZE, _status.INVALID_WORK_ITEM_SIZE, _status.INVALID_GLOBAL_WORK_SIZE)


def translate_error(error: cl.Error, action: str) -> ab.Error:
    """The error for a call that the driver refused. `action` completes "OpenCL could not ..."."""
    message, note = f"OpenCL could not {action}", str(error)
    if error.code in (*_EXHAUSTED, _status.OUT_OF_RESOURCES):
        hint = "release arrays that you no longer need; for a kernel with group=, try a smaller one"
        return ab.OutOfMemoryError(f"{message}: out of memory or resources", code="opencl-memory", note=note, hint=hint)
    if error.code in _TOO_LARGE:
        return ab.UnsupportedError(
            f"{message}: the group or the grid is too large for the device",
            code="opencl-launch-size",
            note=note,
            hint="use a smaller group, with most of its items along the last axis",
        )
    return ab.DeviceLostError(message, code="opencl-failed", note=note)


@contextmanager
def translating_errors(action: str) -> Iterator[None]:
    """Raise what PyOpenCL raises in the block as `translate_error` gives it."""
    try:
        yield
    except cl.Error as error:
        raise translate_error(error, action) from None


@contextmanager
def translating_open_errors(device: str) -> Iterator[None]:
    """Raise what PyOpenCL raises while the named device is opened as `BackendUnavailableError`."""
    try:
        yield
    except cl.Error as error:
        raise ab.BackendUnavailableError(
            f"OpenCL could not open {device}",
            code="no-opencl-device",
            note=str(error),
            hint="see whether another process has filled the device or holds it, update its driver, or choose another "
            "device; `anabranch devices` lists them",
        ) from None
