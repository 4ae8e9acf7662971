"""The elements of arrays, as symbolic values: their dtypes, loads, stores and casts.

Array code treats an element as any `Symbolic`, so this is the one place that knows which dtypes there are.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from anabranch import dtypes, ir
from anabranch.frontend.memory import indexing
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers import arithmetic, complex_arithmetic, halves, promotion
from anabranch.frontend.numbers.complex_arithmetic import Complex, Operand
from anabranch.frontend.numbers.representation import Integer, Number, Scalar, scalar
from anabranch.frontend.values.scalars import complex_values
from anabranch.frontend.values.scalars.complex_values import SymbolicComplex
from anabranch.frontend.values.scalars.number_values import SymbolicNumber, as_dtype, spelled_dtype
from anabranch.frontend.values.symbolic import Symbolic, Translator

DType: TypeAlias = np.dtype[Any]

_ELEMENT = "an element of an array"


def is_element(value: Symbolic) -> bool:
    """Whether a value is one number, of any kind. A 0-d array is not."""
    return isinstance(value, SymbolicNumber | SymbolicComplex)


def dtype_of(cx: Translator, value: Symbolic) -> DType:
    """The dtype of an array that is made of this number."""
    if isinstance(value, SymbolicComplex):
        return value.dtype(cx)
    return promotion.type_of(cx, value.as_number(cx, _ELEMENT)).dtype


def resolve(cx: Translator, dtype: Symbolic) -> DType:
    """The dtype that a dtype, a scalar class or a name spells."""
    return spelled_dtype(cx, dtype)


def convert(cx: Translator, value: Symbolic, dtype: DType) -> Symbolic:
    """The number as it would be read from an array of this dtype, once it had been stored there."""
    number = complex_values.operand(cx, value, _ELEMENT)
    if dtype.kind == "c":
        common = promotion.NumberType(promotion.require_dtype(cx, dtype, "this"), False)
        return SymbolicComplex(complex_arithmetic.converted(cx, number, common))
    return as_dtype(cx, _real(cx, number, "an array", dtype), dtype)


def load(cx: Translator, place: StridedView) -> Symbolic:
    """The value of a 0-d view."""
    if place.dtype.kind == "c":
        real, imag = (indexing.load(cx, part) for part in part_views(cx, place))
        return SymbolicComplex(Complex(real, imag))
    if dtypes.is_half(place.dtype):
        bits = promotion.coerce(cx, indexing.load(cx, _storage(place, place.parts)), ir.Type.I32)
        return SymbolicNumber(halves.from_bits(cx, bits, place.dtype))
    return SymbolicNumber(indexing.load(cx, place))


def store(cx: Translator, place: StridedView, value: Symbolic) -> None:
    """Write a number to a 0-d view."""
    for part, number in split(cx, place, value):
        if dtypes.is_half(part.dtype):
            part, number = _storage(part, part.parts), scalar(halves.to_bits(cx, number, part.dtype), weak=False)
        indexing.store(cx, part, number)


def split(cx: Translator, place: StridedView, value: Symbolic) -> list[tuple[StridedView, Number]]:
    """The real places of a 0-d view, each with its share of a number: two if the view is complex, and otherwise one."""
    number = complex_values.operand(cx, value, f"an element of `{place.name}`")
    if place.dtype.kind == "c":
        return list(zip(part_views(cx, place), complex_arithmetic.parts_of(number), strict=True))
    return [(place, _real(cx, number, f"`{place.name}`", place.dtype))]


def from_parts(parts: list[Scalar]) -> Symbolic:
    """The number that is made of a real one for each of the places that `split` gave."""
    return SymbolicComplex(Complex(parts[0], parts[1])) if len(parts) == 2 else SymbolicNumber(parts[0])


def part_views(cx: Translator, view: StridedView) -> tuple[StridedView, StridedView]:
    """The views `.real` and `.imag` of a complex view. Their offsets and strides count floats."""

    def part(offset: Integer) -> StridedView:
        return _storage(view, (view.which, offset, *view.shape, *strides, *view.indices))

    first, *strides = [indexing.multiply(cx, count, 2) for count in (view.offset, *view.strides)]
    return part(first), part(promotion.require_integer(cx, arithmetic.binary(cx, "+", first, 1), "an offset"))


def outlined(cx: Translator, outline: dict[str, object], dtype: DType) -> object:
    """An array's entry in an `ir.Breakpoint`, given its layout. It is hidden from a debugger that would misread it."""
    if promotion.stored_type(dtype).dtype == dtype:
        return outline
    return outline | {"dtype": dtype.name} if cx.target.ir_version >= 3 else None


def _storage(view: StridedView, parts: tuple[Integer, ...]) -> StridedView:
    return StridedView(tuple(base.storage for base in view.bases), view.ndim, parts)


def _real(cx: Translator, number: Operand, array: str, dtype: DType) -> Number:
    """The number for an array of a real dtype, which must not drop an imaginary part."""
    if not isinstance(number, Complex):
        return number
    value = SymbolicComplex(number)
    if dtype.kind == "b":
        return scalar(value.truth(cx))
    raise cx.error(
        code="bad-operand",
        message=f"{value.describe()} cannot be stored in {array}, whose dtype is {dtype}",
        hint=f"{complex_values.TAKE_A_PART}, or give the array a complex dtype",
    )
