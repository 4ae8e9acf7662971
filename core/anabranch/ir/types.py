"""The scalar types of the IR."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np


class Type(enum.Enum):
    """A scalar type. The 8- and 16-bit integers are storage types: memory holds them, and no value has them."""

    BOOL = "bool"
    I8 = "int8"
    I16 = "int16"
    I32 = "int32"
    I64 = "int64"
    U8 = "uint8"
    U16 = "uint16"
    U32 = "uint32"
    U64 = "uint64"
    F32 = "float32"
    F64 = "float64"

    def __init__(self, name: str) -> None:
        self.dtype: np.dtype[Any] = np.dtype(name)
        self.nbytes: int = self.dtype.itemsize
        self.bits: int = 8 * self.nbytes
        self.is_float: bool = self.dtype.kind == "f"
        self.is_integer: bool = self.dtype.kind in "iu"
        self.is_signed: bool = self.dtype.kind == "i"
        self.lowest: int = -(1 << self.bits - 1) if self.is_signed else 0
        """With `highest`, the range of an integer type or of bool."""
        self.highest: int = self.lowest + (1 << self.bits) - 1 if self.is_integer else 1

    __hash__ = object.__hash__  # Enum's own hash is written in Python, and the passes hash types all the time.

    @classmethod
    def of(cls, dtype: Any) -> Type:
        return cls(np.dtype(dtype).name)

    @property
    def loaded(self) -> Type:
        """The type of the value that a load from such an element gives, and that a store to it takes."""
        return Type.I32 if self.is_integer and self.nbytes < 4 else self

    def coerce(self, number: float) -> bool | int | float:
        """The Python number of this type nearest to `number`: integers wrap, and floats round."""
        if self.is_integer:
            return (int(number) - self.lowest) % (1 << self.bits) + self.lowest
        if self is Type.BOOL:
            return bool(number)
        if self is Type.F64:
            return float(number)
        with np.errstate(over="ignore"):
            return float(np.float32(number))

    def __str__(self) -> str:
        return self._name_.lower()

    __repr__ = __str__
