"""The scalar types of the IR."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

_LARGEST_FLOAT32 = 3.4028234663852886e38


class Type(enum.Enum):
    """A scalar type. A value has one of `BOOL`, `I32`, `U32`, `I64`, `U64`, `F32` and `F64`.

    `I8`, `U8`, `I16` and `U16` exist only in memory: a load gives an `I32`, and a store keeps the low bits of one.
    """

    BOOL = "bool"
    """True or false. An element is a byte, stored as 0 or 1, and true if not 0."""
    I8 = "int8"
    """A signed 8-bit integer, in memory only."""
    I16 = "int16"
    """A signed 16-bit integer, in memory only."""
    I32 = "int32"
    """A signed 32-bit integer."""
    I64 = "int64"
    """A signed 64-bit integer."""
    U8 = "uint8"
    """An unsigned 8-bit integer, in memory only."""
    U16 = "uint16"
    """An unsigned 16-bit integer, in memory only."""
    U32 = "uint32"
    """An unsigned 32-bit integer."""
    U64 = "uint64"
    """An unsigned 64-bit integer."""
    F32 = "float32"
    """An IEEE 754 float of 32 bits."""
    F64 = "float64"
    """An IEEE 754 float of 64 bits."""

    def __init__(self, name: str) -> None:
        self.dtype: np.dtype[Any] = np.dtype(name)
        """The NumPy dtype."""
        self.nbytes: int = self.dtype.itemsize
        """The size in bytes."""
        self.bits: int = 8 * self.nbytes
        """The size in bits, which is 8 for a bool."""
        self.is_float: bool = self.dtype.kind == "f"
        """Whether this is `F32` or `F64`."""
        self.is_integer: bool = self.dtype.kind in "iu"
        """Whether this is an integer type, which `BOOL` is not."""
        self.is_signed: bool = self.dtype.kind == "i"
        """Whether this is a signed integer type."""
        self.lowest: int = -(1 << self.bits - 1) if self.is_signed else 0
        """The least value of an integer type or of `BOOL`."""
        self.highest: int = self.lowest + (1 << self.bits) - 1 if self.is_integer else 1
        """The greatest value of an integer type or of `BOOL`."""

    __hash__ = object.__hash__  # Enum's own hash is written in Python, and the passes hash types all the time.

    @classmethod
    def of(cls, dtype: Any) -> Type:
        """Return the type of a NumPy dtype, or of anything that `np.dtype` takes."""
        return cls(np.dtype(dtype).name)

    @property
    def loaded(self) -> Type:
        """The type of the value that a load from such an element gives, and that a store to it takes."""
        return Type.I32 if self.is_integer and self.nbytes < 4 else self

    def coerce(self, number: float) -> bool | int | float:
        """Return a Python number as this type holds it: integers wrap, and floats round."""
        if self.is_integer:
            return (int(number) - self.lowest) % (1 << self.bits) + self.lowest
        if not self.is_float:
            return bool(number)
        if self.bits == 64:
            return float(number)
        if -_LARGEST_FLOAT32 <= number <= _LARGEST_FLOAT32:  # Silencing NumPy's warning costs more than the rounding.
            return float(np.float32(number))
        with np.errstate(over="ignore"):
            return float(np.float32(number))

    def __str__(self) -> str:
        return self._name_.lower()

    __repr__ = __str__


UNSIGNED_BY_SIZE = {4: Type.U32, 8: Type.U64}
"""The unsigned type that holds the bits of a number of each size in bytes."""
