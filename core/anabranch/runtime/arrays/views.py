"""A view: storage, a dtype and a layout, with all that a launch needs worked out in advance."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from anabranch import ir
from anabranch.codegen import settings
from anabranch.errors import ContextError, Error, locate
from anabranch.runtime.arrays.storage import Lease, Storage
from anabranch.runtime.base import layouts
from anabranch.runtime.base.layouts import Layout, Shape
from anabranch.runtime.handles import ipc
from anabranch.runtime.handles.devices import Context
from anabranch.runtime.scheduling import current
from anabranch.runtime.scheduling.engine import Engine
from anabranch.runtime.scheduling.hazards import Span

DType: TypeAlias = np.dtype[Any]


class Kind(NamedTuple):
    """All about a view that compiled code may depend on. Equal kinds are one object."""

    dtype: DType
    ndim: int
    unit: bool
    """Whether the last stride may be taken to be one element."""
    wide: bool
    readonly: bool
    foreign: bool
    """Whether it may overlap memory that has another lease."""
    empty: bool
    short_row: int


_kinds: dict[tuple[Any, ...], Kind] = {}


@lru_cache(maxsize=1024)
def _measure(dtype: DType, layout: Layout, readonly: bool, foreign: bool, low: bool) -> tuple[int, int, int, Kind]:
    """A view's size, the bytes that bound it, and its kind."""
    _, shape, strides = layout
    size, (start, stop) = math.prod(shape), layouts.bounds(layout)
    unit = not shape or strides[-1] == 1 or shape[-1] <= 1
    wide = max((stop, size, *shape, *map(abs, strides))) > ir.NARROW_LIMIT
    key = (
        dtype,
        len(shape),
        unit,
        wide,
        readonly,
        foreign,
        not size,
        layouts.short_row(shape, strides, low_threshold=low),
    )
    return size, start * dtype.itemsize, stop * dtype.itemsize, _kinds.get(key) or _kinds.setdefault(key, Kind(*key))


class View:
    __slots__ = ("_dtype", "_kind", "_layout", "_offset", "_shape", "_size", "_span", "_storage", "_strides")

    _storage: Storage
    _dtype: DType
    _layout: Layout
    _offset: int
    _shape: Shape
    _strides: Shape
    _size: int
    _span: Span
    _kind: Kind

    @classmethod
    def _over(cls, storage: Storage, dtype: DType, layout: Layout) -> Self:
        lease = storage.usable_lease()
        view = object.__new__(cls)
        view._storage, view._dtype, view._layout = storage, dtype, layout
        view._offset, view._shape, view._strides = layout
        low = len(layout.shape) > 1 and settings.current().low_thresholds
        view._size, start, stop, view._kind = _measure(dtype, layout, storage.readonly, lease.foreign, low)
        allocation = lease.allocation
        view._span = allocation, allocation.base + start, allocation.base + stop
        return view

    @classmethod
    def _allocate(cls, context: Context, shape: Shape, dtype: DType, *, interprocess: bool = False) -> Self:
        """A new contiguous array, not initialised."""
        require_dtype(context, dtype)
        allocate = ipc.interprocess_driver(context, "an interprocess array").allocate_shared if interprocess else None
        lease = context._pool.lease(context, math.prod(shape) * dtype.itemsize, allocate)
        lease.shared = interprocess
        flow = current.recording()
        if flow is not None and flow.engine is lease.engine:
            flow.made(lease)
        return cls._over(Storage(lease), dtype, layouts.contiguous(shape))

    def _with_layout(self, layout: Layout) -> Self:
        return self._over(self._storage, self._dtype, layout)

    def _lease(self) -> Lease:
        """Raises if the array is released or its context is closed. Hold the result while submitting work."""
        return self._storage.usable_lease()

    def _writable_lease(self) -> Lease:
        if self._storage.readonly:
            raise Error.also(ValueError)("this array is read-only", code="read-only-array", hint="write to its .copy()")
        return self._storage.usable_lease()

    @property
    def _contiguous(self) -> bool:
        return layouts.is_contiguous(self._shape, self._strides)

    @property
    def _byte_offset(self) -> int:
        return self._offset * self._dtype.itemsize


def supports_dtype(context: Context, dtype: DType) -> bool:
    return dtype.itemsize == 4 or _capability_for(dtype) in context._engine.target.capabilities


def require_dtype(context: Context, dtype: DType) -> None:
    if not supports_dtype(context, dtype):
        context.device._require(_capability_for(dtype), f"an array of {dtype.type.__name__}")


def _capability_for(dtype: DType) -> str:
    return "small-ints" if dtype.itemsize < 4 else "float64" if dtype.kind == "f" else "int64"


def overlap(a: View, b: View) -> bool:
    """Whether the ranges that bound two views of one context share any memory."""
    (first, a_start, a_stop), (second, b_start, b_stop) = a._span, b._span
    return first.accesses is second.accesses and max(a_start, b_start) < min(a_stop, b_stop)


def common_engine(views: Iterable[View]) -> Engine | None:
    """The one engine of these usable arrays, or None if there are no arrays."""
    first: View | None = None
    for view in views:
        context = view._lease().context
        first = view if first is None else first
        if context is not first._storage.context:
            other = first._storage.context
            where = "two contexts on " if other.device is context.device else f"{other.device} and "
            places = (("one was made here", first._storage.made), ("and the other here", view._storage.made))
            raise ContextError(
                f"arrays of {where}{context.device} cannot be used together",
                code="mixed-contexts",
                related=[(caption, locate(site)) for caption, site in places],
                hint="copy one across with a.to(b.context)",
            )
    return None if first is None else first._storage.context._engine
