"""The element types that arrays and kernels support. They are NumPy's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch.errors import UnsupportedError

bool_ = np.bool_
int8 = np.int8
int16 = np.int16
int32 = np.int32
int64 = np.int64
uint8 = np.uint8
uint16 = np.uint16
uint32 = np.uint32
uint64 = np.uint64
float32 = np.float32
float64 = np.float64

SUPPORTED: tuple[np.dtype[Any], ...] = tuple(
    np.dtype(scalar) for scalar in (bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64)
)
_BY_LAYOUT = {(dtype.kind, dtype.itemsize): dtype for dtype in SUPPORTED}
_HINT = f"use one of {', '.join(dtype.name for dtype in SUPPORTED)}"
_DtypeError = UnsupportedError.also(TypeError)


def resolve(dtype: Any) -> np.dtype[Any]:
    """Return the supported dtype, in native byte order, that `dtype` names, or raise `UnsupportedError`."""
    try:
        asked = np.dtype(dtype)
    except (TypeError, ValueError):
        raise _DtypeError(f"{dtype!r} is not a dtype", code="unsupported-dtype", hint=_HINT) from None
    found = _BY_LAYOUT.get((asked.kind, asked.itemsize))
    if found is None:
        raise _DtypeError(f"the dtype {asked} is not supported", code="unsupported-dtype", hint=_HINT)
    return found
