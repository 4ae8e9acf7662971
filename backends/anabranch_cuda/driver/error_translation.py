"""Translates CuPy's errors into the library's own."""

from __future__ import annotations

from cupy.cuda import driver, runtime

import anabranch as ab

CUDA_ERRORS = (runtime.CUDARuntimeError, driver.CUDADriverError)

NOT_READY = 600
_OUT_OF_MEMORY = 2
_OUT_OF_RESOURCES = 701
_STICKY = frozenset({214, 220, 226, 700, 702, 709, 710, *range(714, 720), 721, 810, 911})
"""After one of these, every call on the device fails until the process ends."""


def status_of(error: Exception) -> int:
    """CUDA's status code in an error of CuPy's, or zero."""
    return int(getattr(error, "status", 0))


def is_sticky(error: Exception) -> bool:
    """Whether the error has crashed the device for the rest of the process."""
    return status_of(error) in _STICKY


def translate_error(error: Exception, action: str) -> ab.Error:
    """The error for a call that CUDA refused. `action` completes "CUDA could not ..."."""
    message, note = f"CUDA could not {action}", str(error)
    if is_sticky(error):
        return ab.DeviceLostError(
            f"{message}: earlier work has crashed the device",
            code="cuda-lost",
            note=note,
            hint="restart the process; suspect native code, checked=False, another library, or a display's watchdog",
        )
    if status_of(error) == _OUT_OF_MEMORY:
        return ab.OutOfMemoryError(f"{message}: out of memory", code="cuda-memory", note=note)
    if status_of(error) == _OUT_OF_RESOURCES:
        message = f"{message}: a group needs more than the device has"
        return ab.UnsupportedError(message, code="cuda-launch-size", note=note, hint="use a smaller group")
    return ab.DeviceLostError(message, code="cuda-failed", note=note)
