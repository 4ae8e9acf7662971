"""Numbers as integers that compare alike, and the folds that find extremes with them.

Only a float's bits are used. That is quicker, and some devices treat tiny floats as zero or assume there is no NaN.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from anabranch import dtypes
from anabranch.algorithms.calls import position_dtype
from anabranch.algorithms.folds import Fold
from anabranch.runtime.arrays.array import Array
from anabranch.runtime.base.layouts import DType


def _integers_for(dtype: Any) -> Any:
    """The signed and the unsigned type in which a kernel can hold the bits of an element."""
    return (np.int64, np.uint64) if dtype.itemsize == 8 else (np.int32, np.uint32)


def ordinal(element: Any, dtype: Any) -> Any:
    """An unsigned integer in NumPy's order: the two zeros are equal, and so are all NaNs, which come last."""
    (signed, unsigned), top = _integers_for(dtype), 8 * dtype.itemsize - 1
    if dtype.kind != "f":
        return unsigned(element) + (unsigned(1) << top) if dtype.kind == "i" else unsigned(element)
    bits = element.view(signed)
    number = _signed_size(bits & np.iinfo(signed).max, bits >> top, dtype.type(np.inf).view(signed))
    return unsigned(number) ^ (unsigned(1) << top)


class Order(NamedTuple):
    """How the keys of a sort compare. Halves are sorted as int16, which takes no conversions and keeps every bit."""

    dtype: DType
    infinity: int = 0
    """For halves, the bits of infinity."""

    def ordinal(self, key: Any) -> Any:
        if not self.infinity:
            return ordinal(key, self.dtype)
        return np.uint32(_signed_size(key & 0x7FFF, key >> 15, self.infinity) + 0x8000)

    def digit(self, key: Any, shift: int, radix: int) -> int:
        return int(np.uint32(self.ordinal(key) >> (shift & 8 * self.dtype.itemsize - 1)) & (radix - 1))


def with_order(keys: Array) -> tuple[Array, Order]:
    """The keys as a sort reads them, and their order."""
    if not dtypes.is_half(keys.dtype):
        return keys, Order(keys.dtype)
    return keys.view(np.int16), Order(np.dtype(np.int16), int(np.array(np.inf, keys.dtype).view(np.int16)))


class Ranking(NamedTuple):
    """The order of numbers of 32 or 64 bits, as signed integers. A number is given by its bits, as one of those."""

    dtype: DType

    @property
    def signed(self) -> DType:
        return np.dtype(np.int64 if self.dtype.itemsize == 8 else np.int32)

    def of_nan(self) -> Any:
        return self.dtype.type(np.inf).view(self.signed) + 1

    def rank(self, bits: Any) -> Any:
        """The two zeros have one rank, and so have all NaNs, which come last."""
        if self.dtype.kind != "f":
            return self.bits(bits)
        return _signed_size(bits & np.iinfo(bits.dtype).max, bits >> 8 * bits.dtype.itemsize - 1, self.of_nan() - 1)

    def bits(self, rank: Any) -> Any:
        """The bits of a number that has this rank."""
        top = rank.dtype.type(np.iinfo(rank.dtype).min)
        if self.dtype.kind == "f":
            return top - rank if rank < 0 else rank
        return rank ^ top if self.dtype.kind == "u" else rank


def _signed_size(size: Any, sign: Any, infinity: Any) -> Any:
    """A float's size bits, negated if `sign` is -1. Every NaN is one more than infinity."""
    return infinity + 1 if size > infinity else (size ^ sign) - sign


def _mirror_negatives(bits: Any) -> Any:
    """From a float's sign and size to an integer in the same order, and back."""
    return bits ^ ((bits >> (8 * bits.dtype.itemsize - 1)) & np.iinfo(bits.dtype).max)


class FloatExtreme(Fold):
    """The fold for the least or greatest float, as `combine` is `min` or `max`. A state is its bits, in order."""

    def read(self, source: Any, target: Any, place: Any, position: int) -> Any:
        return _mirror_negatives(source[0][place].view(_integers_for(self.dtype)[0])) + self._turn()

    def merge(self, left: Any, right: Any) -> Any:
        return self.combine(left, right)

    def write(self, target: Any, place: Any, state: Any) -> None:
        target[0][place] = _mirror_negatives(state - self._turn()).view(self.dtype)

    def _turn(self) -> int:
        """The offset that wraps all NaNs, which lie at both ends of the order, round to the end that wins."""
        nans = (1 << int(np.finfo(self.dtype).nmant)) - 1
        return nans if self.combine is min else -nans


class Position(Fold):
    """The fold for the first least or greatest element. A state is an ordinal (the greatest wins) and a place."""

    def read(self, source: Any, target: Any, place: Any, position: int) -> Any:
        if len(source) > 1:
            return source[1][place], source[0][place]
        element = source[0][place]
        if self.combine is max:
            rank = ordinal(element, self.dtype)
        else:
            rank = ordinal(-element, self.dtype) if self.dtype.kind == "f" else ~ordinal(element, self.dtype)
        return rank, target[0].dtype.type(position)

    def merge(self, left: Any, right: Any) -> Any:
        return right if (right[0] > left[0]) | ((right[0] == left[0]) & (right[1] < left[1])) else left

    def write(self, target: Any, place: Any, state: Any) -> None:
        target[0][place] = state[1]
        if len(target) > 1:
            target[1][place] = state[0]

    def stored_as(self, length: int) -> tuple[DType, ...]:
        return position_dtype(length), np.dtype(_integers_for(self.dtype)[1])
