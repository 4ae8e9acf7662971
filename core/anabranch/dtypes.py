"""The element types that arrays and kernels support. They are NumPy's own, and `bfloat16` is that of `ml_dtypes`."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from anabranch import lazy_names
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
float16 = np.float16
float32 = np.float32
float64 = np.float64
complex64 = np.complex64
complex128 = np.complex128

if TYPE_CHECKING:
    bfloat16: type[np.generic]
else:
    lazy_names.defer(__name__, {"ml_dtypes": ("bfloat16",)})

_IN_NUMPY = (
    *(bool_, int8, int16, int32, int64, uint8, uint16, uint32, uint64),
    *(float16, float32, float64, complex64, complex128),
)
_BY_LAYOUT = {(dtype.kind, dtype.itemsize): dtype for dtype in map(np.dtype, _IN_NUMPY)}
_HINT = f"use one of {', '.join(dtype.name for dtype in _BY_LAYOUT.values())}, bfloat16"
_DtypeError = UnsupportedError.also(TypeError)


def resolve(dtype: Any) -> np.dtype[Any]:
    """Return the supported dtype, in native byte order, that `dtype` names, or raise `UnsupportedError`."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes  # noqa: F401  (It teaches NumPy the name.)
    try:
        asked = np.dtype(dtype)
    except (TypeError, ValueError):
        raise _DtypeError(f"{dtype!r} is not a dtype", code="unsupported-dtype", hint=_HINT) from None
    found = _BY_LAYOUT.get((asked.kind, asked.itemsize))
    if found is not None:
        return found
    if is_bfloat16(asked):
        native: np.dtype[Any] = np.dtype(asked.type)
        return native
    raise _DtypeError(f"the dtype {asked} is not supported", code="unsupported-dtype", hint=_HINT)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Whether this is bfloat16, whose `kind` and `str` are those of two raw bytes. It imports nothing."""
    return dtype.type.__name__ == "bfloat16"


def is_half(dtype: np.dtype[Any]) -> bool:
    """Whether this is float16 or bfloat16, which are only stored."""
    return dtype.itemsize == 2 and kind(dtype) == "f"


def kind(dtype: np.dtype[Any]) -> str:
    """NumPy's letter for the kind of a dtype, with `f` for bfloat16 too."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def stored_as(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    """The type of the IR that holds an element of a supported dtype in memory, and how many of those it takes."""
    if dtype.kind == "c":
        return _BY_LAYOUT["f", dtype.itemsize // 2], 2
    return _BY_LAYOUT["u", 2] if is_half(dtype) else dtype, 1


@cache
def capability(dtype: np.dtype[Any]) -> str | None:
    """The capability that a device needs for arrays of a supported dtype, if any."""
    stored, _ = stored_as(dtype)
    if stored.itemsize == 4:
        return None
    return "small-ints" if stored.itemsize < 4 else "float64" if stored.kind == "f" else "int64"


def to_bfloat16(values: Any) -> np.ndarray[Any, Any]:
    """Real numbers as bfloat16, rounded once. `ml_dtypes` goes through float32, and so rounds wider types twice.

    Here each earlier step rounds to an odd number if it is inexact, which the last step cannot take for a tie.
    """
    exact = np.asarray(values)
    if exact.dtype.kind in "iu":
        size = np.where(exact < 0, np.negative(exact.astype(uint64)), exact.astype(uint64))
        size = np.where(size >> 53, (size | (size & 0x7FF) + 0x7FF) >> 11 << 11, size)
        exact = np.copysign(size, exact, dtype=float64)
    with np.errstate(all="ignore"):
        near = exact.astype(float32)
        odd = (near.view(uint32) - (np.abs(near) > np.abs(exact))) | (near != exact)
        return np.asarray(odd).view(float32).astype(resolve("bfloat16"))
