"""The elements of arrays, as symbolic values: their dtypes, loads, stores and casts.

Array code treats an element as any `Symbolic`, so this is the one place that knows which dtypes there are.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from anabranch import ir
from anabranch.frontend.memory import indexing
from anabranch.frontend.memory.strided_views import StridedView
from anabranch.frontend.numbers import promotion
from anabranch.frontend.values.host_objects import element_type
from anabranch.frontend.values.number_values import SymbolicNumber, number_value
from anabranch.frontend.values.symbolic import Symbolic, Translator

DType: TypeAlias = np.dtype[Any]


def is_element(value: Symbolic) -> bool:
    """Whether a value is one number, of any kind. A 0-d array is not."""
    return isinstance(value, SymbolicNumber)


def dtype_of(cx: Translator, value: Symbolic) -> DType:
    """The dtype of an array that is made of this number."""
    return promotion.type_of(cx, value.as_number(cx, "an element of an array")).dtype


def resolve(cx: Translator, dtype: Symbolic) -> DType:
    """The dtype that a dtype, a scalar class or a name spells."""
    return element_type(cx, dtype).dtype


def convert(cx: Translator, value: Symbolic, dtype: DType) -> Symbolic:
    """The number as it would be read from an array of this dtype, once it had been stored there."""
    return number_value(promotion.cast(cx, value.as_number(cx, "an element of an array"), ir.Type.of(dtype)))


def load(cx: Translator, place: StridedView) -> Symbolic:
    """The value of a 0-d view."""
    return SymbolicNumber(indexing.load(cx, place))


def store(cx: Translator, place: StridedView, value: Symbolic) -> None:
    """Write a number to a 0-d view."""
    indexing.store(cx, place, value.as_number(cx, f"an element of `{place.name}`"))
