"""The arrays of a kernel, and strided views of them."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from anabranch import ir
from anabranch.errors import CompileError
from anabranch.frontend.model.signature import Path
from anabranch.frontend.numbers.promotion import stored_type
from anabranch.frontend.numbers.representation import Integer


class BaseArray:
    """An array that views are taken of: an argument, a shared or private array, or a table."""

    def __init__(self, name: str, memory: ir.Memory, dtype: np.dtype[Any], ndim: int, path: Path | None = None) -> None:
        self.name = name
        self.memory = memory
        self.dtype = dtype
        """The dtype that the kernel sees. The offsets and strides of views count whole elements of it."""
        self.origin = self
        """The array that was declared: this one, unless it is the `storage` of another."""
        self.ndim = ndim
        self.path = path
        self.weak = False
        """Whether its elements are Python numbers."""
        self.read_only = self.is_table
        self.has_rows = True
        """False for an `np.matrix`, whose rows are not what those of an array are."""
        self.number = 0
        """The number that tells it from the kernel's other base arrays."""

    @property
    def element(self) -> ir.Type:
        """The IR's type for the dtype. A table's memory may be of another type, which the device has."""
        element = stored_type(self.dtype)
        assert element.dtype == self.dtype, "halves and complex numbers are reached through `elements`"
        return element

    @functools.cached_property
    def storage(self) -> BaseArray:
        """The same array, with the same `number`, as the bits of its halves or the parts of its complex numbers."""
        storage = copy.copy(self)
        storage.dtype = stored_type(self.dtype).dtype
        return storage

    @property
    def is_table(self) -> bool:
        return self.memory.space is ir.Space.CONSTANT


class StridedView:
    """An array, or a part of one. After a join, which of several `bases` it views may be known only at run time.

    `parts` holds its integers: the base's number, the offset, the shape, the strides, and for a debug target the
    indices that led to it.
    """

    __slots__ = ("bases", "ndim", "parts")

    def __init__(self, bases: tuple[BaseArray, ...], ndim: int, parts: tuple[Integer, ...]) -> None:
        self.bases = bases
        self.ndim = ndim
        self.parts = parts

    @property
    def element(self) -> ir.Type:
        return self.bases[0].element

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.bases[0].dtype

    @property
    def origins(self) -> tuple[BaseArray, ...]:
        """The declared arrays whose memory it may view."""
        return tuple(base.origin for base in self.bases)

    @property
    def name(self) -> str:
        return " or ".join(dict.fromkeys(base.name for base in self.bases))

    @property
    def which(self) -> Integer:
        """The number of the base array."""
        return self.parts[0]

    @property
    def offset(self) -> Integer:
        return self.parts[1]

    @property
    def shape(self) -> tuple[Integer, ...]:
        return self.parts[2 : 2 + self.ndim]

    @property
    def strides(self) -> tuple[Integer, ...]:
        return self.parts[2 + self.ndim : 2 + 2 * self.ndim]

    @property
    def indices(self) -> tuple[Integer, ...]:
        return self.parts[2 + 2 * self.ndim :]


def whole(base: BaseArray, shape: Sequence[int]) -> StridedView:
    """The view of all of a row-major array whose shape is constant."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return StridedView((base,), len(shape), (base.number, 0, *shape, *strides))


class ArrayRegistry:
    """The arrays that one translation has made. They are kept when a loop is translated again."""

    def __init__(self) -> None:
        self._count = 0
        self.tables: dict[tuple[ir.Type, bytes], ir.Memory] = {}
        """The memory of each constant table, by its contents."""
        self.pools: dict[Hashable, list[BaseArray]] = {}
        """The arrays of each call of `ab.private` or `ab.shared`."""
        self.spares: set[ir.Memory] = set()
        """Private memories that only hold an older array, and do not count against the limit."""
        self.shared_choices: dict[ir.Statement, tuple[ir.Value, CompileError]] = {}
        """By its barrier, each run-time choice of a shared array's memory, and the error if items may disagree."""

    def add(self, base: BaseArray) -> BaseArray:
        """Give a new array its number."""
        base.number = self._count
        self._count += 1
        return base
