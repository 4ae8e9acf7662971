"""Reads another library's `__cuda_array_interface__`, which is a plain dict that nothing has checked."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from anabranch import dtypes
from anabranch.errors import Error, UnsupportedError

_ADDRESSES = 1 << 63


def read(obj: Any) -> tuple[dict[str, Any], np.dtype[Any], int | None]:
    """The interface's data, shape and strides; its dtype; and the stream to wait for, if any."""
    try:
        return _checked(obj.__cuda_array_interface__, obj)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        if isinstance(error, Error):
            raise
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        message = f"the __cuda_array_interface__ of this {type(obj).__name__} cannot be used: {problem}"
        raise UnsupportedError.also(BufferError)(message, code="cannot-share") from None


def _checked(given: Any, obj: Any) -> tuple[dict[str, Any], np.dtype[Any], int | None]:
    address, readonly = given["data"]
    shape = tuple(map(operator.index, given["shape"]))
    dtype = np.dtype(given["typestr"])
    if dtype == "V2" and str(getattr(obj, "dtype", "")).endswith("bfloat16"):  # The interface has no name for it.
        dtype = dtypes.resolve("bfloat16")
    strides = None if given.get("strides") is None else tuple(map(operator.index, given["strides"]))
    stream = None if given.get("stream") is None else operator.index(given["stream"])
    address = operator.index(address or 0)
    if given.get("mask") is not None:
        raise ValueError("it has a mask")
    if min(shape, default=0) < 0 or (strides is not None and len(strides) != len(shape)):
        raise ValueError(f"its shape is {shape}, and its strides are {strides}")
    if stream is not None and stream <= 0:
        raise ValueError(f"its stream is {stream}, where the legacy default stream is spelled 1")
    if 0 not in shape:
        span = dtype.itemsize
        for axis, extent in enumerate(shape):
            span = span * extent if strides is None else span + abs(strides[axis]) * (extent - 1)
        if not 0 < address < _ADDRESSES - span:
            raise ValueError(f"it describes {span:,} bytes at address {address:#x}")
    return {"data": (address, bool(readonly)), "shape": shape, "strides": strides}, dtype, stream
