"""Converts the numbers among a launch's arguments for its parameter block."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import numpy as np

from anabranch import dtypes, ir
from anabranch.errors import LaunchError
from anabranch.frontend import ScalarType
from anabranch.ir import halves

NUMBERS = (bool, int, float, complex, np.bool_, np.number)

_PYTHON_TYPES = {
    bool: ScalarType(ir.Type.BOOL),
    int: ScalarType(ir.Type.I64, weak=True),
    float: ScalarType(ir.Type.F64, weak=True),
    complex: ScalarType(ir.Type.F64, weak=True, dtype=np.dtype(complex)),
}


def is_number(value: object) -> bool:
    """Whether a value is one of the `NUMBERS`, or is passed as one: a bfloat16, or a member of a `Flag`."""
    return isinstance(value, (*NUMBERS, enum.Flag)) or (
        isinstance(value, np.generic) and dtypes.is_bfloat16(value.dtype)
    )


def scalar_type(cls: type) -> ScalarType:
    """The type in a kernel of a class of numbers."""
    if issubclass(cls, enum.Enum) and issubclass(cls, int | float | enum.Flag):
        return _PYTHON_TYPES[float if issubclass(cls, float) else int]._replace(kind=cls)
    if cls is np.bool_:
        return ScalarType(ir.Type.BOOL, kind=cls)
    if issubclass(cls, np.generic):
        dtype = dtypes.resolve(cls)
        if dtypes.is_half(dtype):
            return ScalarType(ir.Type.F32, dtype=dtype)
        return ScalarType(ir.Type.of(dtypes.stored_as(dtype)[0]), dtype=dtype if dtype.kind == "c" else None)
    return next(found for python_type, found in _PYTHON_TYPES.items() if issubclass(cls, python_type))


class Conversion(NamedTuple):
    """The conversion of an argument to the type that its parameter has, and on to the type of its field."""

    name: str
    declared: ir.Type
    field: ir.Type
    half: np.dtype[Any] | None = None
    """The half that the number is rounded to first, if any."""

    def is_packing(self, cls: type) -> bool:
        """Whether packing a number of this class either does what `apply` does, or fails."""
        given = scalar_type(cls).type
        if not issubclass(cls, NUMBERS) and issubclass(cls, enum.Flag):
            return False
        if self.half is not None:
            return cls is self.half.type
        if self.declared.is_float:
            return cls is int or given.is_float
        if self.declared.is_integer and self.declared.bits >= 32:
            return given.is_integer
        return given is self.declared and cls is not np.bool_

    def rounds(self, cls: type) -> bool:
        """Whether the processor converts a number of this class to or from a float on the way."""
        given = scalar_type(cls).type
        return (given.is_float or self.field.is_float) and not given is self.field is ir.Type.F64

    def apply(self, value: Any) -> float:
        if isinstance(value, enum.Flag):
            value = value.value
        if self.declared is ir.Type.BOOL:
            return bool(value)
        try:
            if self.half is not None:
                return float(halves.nearest(value.item() if isinstance(value, np.generic) else value, self.half))
            if self.declared.is_float:
                return self.field.coerce(float(value))
            number = int(value)
        except (OverflowError, ValueError):
            raise self._refusal(value, self.declared) from None
        for type in (self.declared, self.field):
            if not type.lowest <= number <= type.highest:
                raise self._refusal(value, type)
        return number

    def _refusal(self, value: Any, type: ir.Type) -> LaunchError:
        huge = isinstance(value, int) and value.bit_length() > 128
        shown = f"an integer of {value.bit_length()} bits" if huge else value
        return LaunchError.also(OverflowError)(
            f"the argument {self.name} is {shown}, which does not fit {type.dtype}",
            code="argument-range",
            note=None if type is self.declared else "this device has no 64-bit integers",
            hint="pass a NumPy scalar that holds it, such as np.uint64(...), or annotate the parameter with its type",
        )
