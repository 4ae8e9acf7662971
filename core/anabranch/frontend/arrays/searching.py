"""`np.searchsorted`."""

from __future__ import annotations

from typing import Any

import numpy as np

from anabranch.frontend.arrays.elementwise import map_over
from anabranch.frontend.arrays.operands import as_array, call, operand, with_methods
from anabranch.frontend.values.host_objects import HostObject
from anabranch.frontend.values.methods import Handler
from anabranch.frontend.values.ndarrays.lazy_arrays import LazyArray
from anabranch.frontend.values.ndarrays.ndarray import Read
from anabranch.frontend.values.scalars import elements
from anabranch.frontend.values.symbolic import Symbolic, Translator

_LEFT = HostObject("left")


def bisect(a: np.ndarray[Any, Any], v: Any, is_right: bool) -> int:
    """The place for `v` in a sorted array, whose NaNs come last. It is written in the kernel language."""
    low, high = 0, len(a)
    while low < high:
        middle = low + ((high - low) >> 1)
        x = a[middle]
        goes_after = (x <= v) | (v != v) if is_right else (x < v) | ((v != v) & (x == x))
        low, high = (middle + 1, high) if goes_after else (low, middle)
    return low


def _search_sorted(cx: Translator, a: Symbolic, v: Symbolic, side: Symbolic = _LEFT) -> Symbolic:
    array = as_array(cx, a).kept(cx)
    if array.ndim != 1 or side.host not in ("left", "right"):
        raise cx.error(code="bad-call", message="`searchsorted` takes a 1-D array, and the side 'left' or 'right'")
    array = array.for_loop(cx)

    def search(number: Symbolic) -> Symbolic:
        number = elements.convert(cx, number, elements.dtype_of(cx, number))  # NumPy makes an array of it first
        return elements.convert(cx, call(cx, bisect, array, number, side.host == "right"), cx.int_type.dtype)

    found = map_over(cx, search, [operand(cx, v)])
    if isinstance(found, LazyArray):
        found.reads = (*found.reads, *[Read(view, False) for view, _ in array.reads])
    return found


FUNCTIONS: dict[object, Handler] = with_methods({"searchsorted": _search_sorted})
