"""Seeded data for the algorithms."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anabranch_conformance.samples import edge_values

Array: TypeAlias = NDArray[Any]
Inputs: TypeAlias = dict[str, Any]
"""A kernel's arguments, by name."""

UNSET = 77
"""The value in an output before the launch. It is not 0, so that a lost store shows."""


class Draw:
    """Draws the arguments of one launch. Arrays have the case's dtype, and the grid has `n` items."""

    def __init__(self, random: np.random.Generator, dtype: str, n: int) -> None:
        self.random = random
        self.dtype = dtype
        self.n = n
        self.grid: tuple[int, ...] = (n,)
        self.least, self.most = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def number(self, low: int, high: int) -> int:
        """Returns an int from `low` to `high`, both included, as for all ranges here."""
        return int(self.random.integers(low, high, endpoint=True))

    def plane(self) -> tuple[int, ...]:
        """Makes the grid a few rows of `n` items, and gives its shape."""
        self.grid = (self.number(2, 4), self.n)
        return self.grid

    def array(self, values: ArrayLike) -> Array:
        """Returns the values in the case's dtype. In an unsigned array, -1 becomes the largest value."""
        return np.array(values, np.int64).astype(self.dtype)

    def ints(self, low: int, high: int, *shape: int) -> Array:
        """Returns random integers in a range, which is cut to the dtype's."""
        return self.array(self.random.integers(max(low, self.least), min(high, self.most), shape, endpoint=True))

    def values(self, *shape: int) -> Array:
        """Returns small numbers that repeat, with the dtype's edge values among them."""
        return self.mix(self.ints(-20, 40, *shape), self.random.choice(edge_values(self.dtype), shape), 0.25)

    def sizes(self, bits: int, *shape: int) -> Array:
        """Returns numbers that are not negative, with as many of each bit length up to `bits`."""
        return self.array(self.random.integers(0, 2**bits, shape) >> self.random.integers(0, bits + 1, shape))

    def mix(self, usual: Array, others: ArrayLike, share: float) -> Array:
        """Returns `usual` with about `share` of its elements taken from `others`."""
        return np.where(self.random.random(usual.shape) < share, others, usual).astype(usual.dtype)

    def queries(self, keys: Array) -> Array:
        """Returns a value to look up for each item. About half are among the keys."""
        return self.mix(self.values(self.n), self.random.choice(keys, self.n), 0.5)

    def quarters(self, low: int, high: int, *shape: int) -> Array:
        """Returns floats whose sums and products need no rounding, and so suit a device without `strict-math`."""
        return (self.random.integers(4 * low, 4 * high, shape, endpoint=True) / 4).astype(np.float32)

    def text(self, alphabet: bytes, *shape: int) -> Array:
        return self.array(self.random.choice(list(alphabet), shape))

    def starts(self, longest: int, rows: int | None = None) -> Array:
        """Returns where each of some rows of uneven length begins, and where the last ends.

        The first is a longest one.
        """
        lengths = self.random.integers(0, longest + 1, (rows or self.n) - 1)
        return self.array(np.cumsum([0, longest, *lengths]))

    def packed(self, rows: list[Any]) -> tuple[Array, Array]:
        """Returns the starts of the rows, and their elements end to end."""
        starts = np.cumsum([0, *map(len, rows)])
        return np.array(starts, np.int32 if self.most < 2**16 else self.dtype), self.array([x for r in rows for x in r])

    def out(self, *shape: int) -> Array:
        """Returns an output, of the grid's shape unless another is given."""
        return np.full(shape or self.grid, UNSET, self.dtype)
