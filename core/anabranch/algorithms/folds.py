"""`Fold`, which tells the kernels of reductions and scans how to combine values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np

from anabranch.algorithms import plans
from anabranch.algorithms.chunking import compiled
from anabranch.runtime.base.layouts import DType, Shape


def unchanged(value: Any) -> Any:
    return value


class Fold(NamedTuple):
    """A reduction's function and dtype. A commutative one may override the last four methods, to carry a state."""

    combine: Callable[[Any, Any], Any]
    """An associative function."""
    dtype: DType
    enter: Callable[[Any], Any] = unchanged
    """A function applied to each element, before the conversion to `dtype`."""
    commutative: bool = False

    def value(self, element: Any) -> Any:
        return self.dtype.type(self.enter(element))

    def join(self, left: Any, right: Any) -> Any:
        """Combine two values, rounded or wrapped at every step, as they are between chunks."""
        return self.dtype.type(self.combine(left, right))

    def read(self, source: Any, target: Any, place: Any, position: int) -> Any:
        """The state of an element of the input, or one that an earlier launch wrote."""
        return self.value(source[0][place])

    def merge(self, left: Any, right: Any) -> Any:
        return self.join(left, right)

    def write(self, target: Any, place: Any, state: Any) -> None:
        target[0][place] = state

    def stored_as(self, length: int) -> tuple[DType, ...]:
        """The arrays that hold states between launches. The last has only the first, which is the result."""
        return (self.dtype,)


def launch(body: Callable[..., None], grid: Shape, group: Shape, *args: Any) -> None:
    """Launch a kernel that takes a fold. Its indices depend on extents alone, so only a user's function can fault."""
    fold = next(each for each in args if isinstance(each, Fold))
    is_ours = fold.commutative or fold.combine is operator.add
    launching = compiled(body, *group, checked=not is_ours)[grid]
    launching(*args)
    if not isinstance(fold.combine, BuiltinFunctionType | np.ufunc):
        plans.depend_on(launching, args)
